"""The speed of `simulate`, including its summary table, relative to the baseline in `plain_loop`."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

import banditstats as bs
from banditstats.arrays import Array
from benchmarks import plain_loop, rivals

type Rates = Sequence[float] | Array
type Baseline = Callable[[int, int], object]  # takes the horizon and the number of repetitions

# By their names in `plain_loop.STRATEGY_NAMES`.
MAIN_STRATEGIES = {
    "epsilon": bs.EpsilonGreedy(plain_loop.EPSILON),
    "ucb1": bs.UCB1(),
    "softmax": bs.Softmax(plain_loop.TEMPERATURE),
    "exp3": bs.Exp3(plain_loop.GAMMA),
    "thompson": bs.Thompson(),
    "klucb": bs.KLUCB(),
    "bayesucb": bs.BayesUCB(),
}
_COMMON_NAMES = ("epsilon", "ucb1", "thompson")
_SLOW_NAMES = ("klucb", "bayesucb")
CLICK_RATES = [0.02, 0.05, 0.08]

_TIME_BUDGET_SECONDS = 3
_MAX_RATIO_SAMPLES = 15


def measure_seconds(function: Callable[[], object], max_calls: int = 3) -> float:
    """Return the shortest duration of up to `max_calls` calls. Slow functions are called only twice."""
    durations: list[float] = []
    while len(durations) < max_calls and (len(durations) < 2 or sum(durations) < _TIME_BUDGET_SECONDS):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def _create_simulation(
    strategy: bs.Strategy, arms: Rates | bs.Environment, repetitions: int, **options: int
) -> Callable[[int], pd.DataFrame]:
    """Return a function of the horizon that simulates and summarises. Its kernel is already compiled."""
    environment = arms if isinstance(arms, bs.Environment) else bs.Bernoulli(arms)
    options = {"repetitions": repetitions, "rng": 1, "workers": 1} | options

    def run_simulation(horizon: int) -> pd.DataFrame:
        return bs.simulate(environment, strategy, horizon=horizon, **options).summary

    run_simulation(10)
    return run_simulation


def _measure_throughput(
    strategy: bs.Strategy,
    arms: Rates | bs.Environment,
    horizon: int,
    repetitions: int,
    max_calls: int = 3,
    **options: int,
) -> float:
    """Return the speed of `simulate` in millions of steps per second."""
    run_simulation = _create_simulation(strategy, arms, repetitions, **options)
    return horizon * repetitions / measure_seconds(lambda: run_simulation(horizon), max_calls) / 1e6


def _create_baseline(strategy_name: str, rates: Rates) -> Baseline:
    simulate_regrets = plain_loop.build_loop(strategy_name)
    rate_array = np.array(rates)
    generator = np.random.default_rng(0)
    return lambda horizon, repetitions: simulate_regrets(rate_array, horizon, repetitions, generator)


def measure_speedup(
    strategy: bs.Strategy, arms: Rates | bs.Environment, horizon: int, repetitions: int, baseline: Baseline
) -> float:
    """Return the median speedup of `simulate` over `baseline`.

    Their calls are interleaved, so that a change in the machine's load affects both.
    """
    run_simulation = _create_simulation(strategy, arms, repetitions)
    baseline(5, 1)  # compiles it
    baseline_repetitions = max(1, int(0.02 / measure_seconds(lambda: baseline(horizon, 1), max_calls=1)))
    start = time.monotonic()
    speedups: list[float] = []
    while len(speedups) < _MAX_RATIO_SAMPLES:
        baseline_seconds = measure_seconds(lambda: baseline(horizon, baseline_repetitions), max_calls=1)
        engine_seconds = measure_seconds(lambda: run_simulation(horizon), max_calls=1)
        speedups.append(baseline_seconds / baseline_repetitions * repetitions / engine_seconds)
        timeout_seconds = 2 if len(speedups) < 3 else 1
        if time.monotonic() - start >= timeout_seconds:
            break
    return float(np.median(speedups))


def _measure_speedup_table(horizon: int, rates_by_label: Mapping[str, Rates]) -> pd.DataFrame:
    """Return the speedups by strategy and label, each with enough repetitions to take about 50 ms."""

    def measure_cell(name: str, rates: Rates) -> float:
        strategy = MAIN_STRATEGIES[name]
        steps_per_second = 1e6 * _measure_throughput(
            strategy, rates, horizon=2_000, repetitions=64, max_calls=1
        )
        repetitions = 64 * int(np.clip(0.05 * steps_per_second / horizon / 64, 1, 16))
        return measure_speedup(strategy, rates, horizon, repetitions, _create_baseline(name, rates))

    speedups = pd.DataFrame(
        {
            label: {name: measure_cell(name, rates) for name in MAIN_STRATEGIES}
            for label, rates in rates_by_label.items()
        }
    )
    geometric_mean = np.exp(np.log(speedups).mean(axis=None))
    print(f"geometric mean {geometric_mean:.1f}, minimum {speedups.min(axis=None):.1f}")
    return speedups


def time_strategies() -> pd.DataFrame:
    """Return speedups over the plain loop at 5,000 steps, on click rates and on rates from 0.1 to 0.9."""
    rates_by_label = {}
    for arm_count in (2, 10, 100):
        rates_by_label[f"{arm_count} clicks"] = np.linspace(0.02, 0.08, arm_count)
        rates_by_label[f"{arm_count} wide"] = np.linspace(0.1, 0.9, arm_count)
    return _measure_speedup_table(5_000, rates_by_label)


def time_long_runs() -> pd.DataFrame:
    """Return speedups over the plain loop at 100,000 steps, on close and on distant rates."""
    rates_by_label = {
        "2 close": [0.5, 0.51],
        "5 distant": np.linspace(0.1, 0.9, 5),
        "25 close": np.linspace(0.04, 0.05, 25),
    }
    return _measure_speedup_table(100_000, rates_by_label)


def time_sizes() -> pd.DataFrame:
    """Return speedups over the plain loop on three arms, by repetitions × steps."""
    columns = {}
    for repetitions, horizon in ((1, 1_000), (1, 100_000), (30, 5_000), (200, 5_000), (10_000, 1_000)):
        columns[f"{repetitions:,} × {horizon:,}"] = {
            name: measure_speedup(
                strategy, CLICK_RATES, horizon, repetitions, _create_baseline(name, CLICK_RATES)
            )
            for name, strategy in MAIN_STRATEGIES.items()
            if horizon * repetitions < 10**7 or name not in _SLOW_NAMES
        }
    return pd.DataFrame(columns)


def _measure_slowdown(
    reference_name: str, strategy: bs.Strategy, arms: Rates | bs.Environment = CLICK_RATES, **options: int
) -> float:
    """Return the median slowdown against a main strategy on three Bernoulli arms, from interleaved calls."""
    measure = functools.partial(_measure_throughput, horizon=5_000, repetitions=512, max_calls=1)
    reference = MAIN_STRATEGIES[reference_name]
    slowdowns = [measure(reference, CLICK_RATES) / measure(strategy, arms, **options) for _ in range(5)]
    return float(np.median(slowdowns))


def time_relatives() -> pd.DataFrame:
    """Return the slowdown of each other strategy and option against the most similar main strategy."""
    strategies_by_reference = {
        "epsilon": [
            bs.Uniform(),
            bs.Greedy(),
            bs.Optimistic(),
            bs.ExploreThenCommit(600),
            bs.SuccessiveHalving(),
            bs.EpsilonGreedy(bs.InverseSqrtDecay()),
        ],
        "ucb1": [
            bs.UCB2(),
            bs.UCB1Tuned(),
            bs.UCB1Normal(),
            bs.MOSS(),
            bs.DiscountedUCB(),
            bs.SlidingWindowUCB(1_000),
        ],
        "klucb": [bs.IMED()],
        "exp3": [bs.Exp3Mean(), bs.GradientBandit(), bs.TsallisINF()],
        "thompson": [bs.DiscountedThompson(), bs.TopTwoThompson()],
    }
    rows = [
        (strategy.label, name, _measure_slowdown(name, strategy))
        for name, similar_strategies in strategies_by_reference.items()
        for strategy in similar_strategies
    ]
    for name in _COMMON_NAMES:
        strategy = MAIN_STRATEGIES[name]
        rows.append(("Gaussian arms", name, _measure_slowdown(name, strategy, bs.Gaussian([0, 0.1, 0.2]))))
        rows.append(("batch=500", name, _measure_slowdown(name, strategy, batch=500)))
        rows.append(("delay=500", name, _measure_slowdown(name, strategy, delay=500)))
    return pd.DataFrame(rows, columns=["case", "reference", "slowdown"])


def time_workers() -> pd.DataFrame:
    """Return millions of steps per second with one and with two workers, from the fastest of five calls."""
    rows = {}
    for name in _COMMON_NAMES:
        measure = functools.partial(
            _measure_throughput,
            MAIN_STRATEGIES[name],
            CLICK_RATES,
            horizon=50_000,
            repetitions=512,
            max_calls=5,
        )
        one_worker = measure(workers=1)
        two_workers = measure(workers=2)
        rows[name] = {"one": one_worker, "two": two_workers, "ratio": two_workers / one_worker}
    return pd.DataFrame(rows).T


def time_libraries() -> pd.DataFrame:
    """Return millions of steps per second on three arms, through each library's public interface."""
    horizon = 5_000
    baseline_repetitions = 100
    rows = {}
    for name in _COMMON_NAMES:
        baseline_seconds = measure_seconds(
            functools.partial(_create_baseline(name, CLICK_RATES), horizon, baseline_repetitions)
        )
        rows[name] = {
            "banditstats": _measure_throughput(
                MAIN_STRATEGIES[name], CLICK_RATES, horizon, repetitions=1_024
            ),
            "plain loop": horizon * baseline_repetitions / baseline_seconds / 1e6,
            "pymab": rivals.run_measurement("pymab_speed", strategy=name, rates=CLICK_RATES),
            "river": rivals.run_measurement("river_speed", strategy=name, rates=CLICK_RATES),
        }
    return pd.DataFrame(rows).T


def _measure_agent_microseconds(strategy: bs.Strategy) -> float:
    step_count = 5_000
    running_agent = bs.Agent(strategy, "ABC", rng=1)

    def run_steps() -> None:
        for step in range(step_count):
            running_agent.update(running_agent.select(), step % 9 == 0)

    return measure_seconds(run_steps) / step_count * 1e6


def time_agent() -> pd.DataFrame:
    """Return the microseconds that one `Agent.select` and one `Agent.update` take together."""
    return pd.DataFrame(
        {"µs": {name: _measure_agent_microseconds(MAIN_STRATEGIES[name]) for name in _COMMON_NAMES}}
    )
