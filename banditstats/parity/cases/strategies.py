"""Compare each strategy with its R reference: step by step, on generated states, and in distribution."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from banditstats import strategies
from banditstats.arrays import Array
from banditstats.engine.trace import trace_decisions
from banditstats.environments.synthetic import Bernoulli, Gaussian, StationaryEnvironment
from banditstats.parity.bridge import RSession
from banditstats.parity.case import Case, Measurement, RegretCurve, get_strategy_tolerance
from banditstats.parity.r_source import format_r_call, get_r_function_name
from banditstats.parity.states import BanditState, generate_states
from banditstats.simulation.options import create_jobs
from banditstats.simulation.study import simulate
from banditstats.strategies import Strategy
from banditstats.strategies.records import FORCED_SCORE_THRESHOLD

_TRACE_STEP_COUNT = 3_000
# Quadrature in R is slow, so it runs on a subset of the steps and states.
_QUADRATURE_STEP_COUNT = 30
_QUADRATURE_STATE_STRIDE = 6

_SIMULATION_RATES = (0.25, 0.45, 0.6)
_SIMULATION_HORIZON = 200
_R_REPETITIONS = 150
_PYTHON_REPETITIONS = 4_096
_MAX_STANDARD_ERRORS = 4
_CURVE_STEP_INTERVAL = 20

# At least one instance of each built-in strategy and schedule that has an R reference.
EXAMPLE_STRATEGIES: tuple[Strategy, ...] = (
    strategies.Uniform(),
    strategies.Greedy(),
    strategies.EpsilonGreedy(0.1),
    strategies.EpsilonGreedy(strategies.InverseSqrtDecay(2)),
    strategies.EpsilonGreedy(strategies.LinearDecay(steps=120)),
    strategies.EpsilonGreedy(strategies.GeometricDecay(0.9, 0.99)),
    strategies.ExploreThenCommit(50),
    strategies.Optimistic(2),
    strategies.Softmax(0.1),
    strategies.UCB1(),
    strategies.UCB2(),
    strategies.UCB1Tuned(),
    strategies.UCB1Normal(),
    strategies.KLUCB(c=3),
    strategies.BayesUCB(),
    strategies.MOSS(),
    strategies.IMED(),
    strategies.Thompson(),
    strategies.Exp3(0.2),
    strategies.Exp3Mean(0.2),
    strategies.DiscountedUCB(0.99),
    strategies.DiscountedThompson(discount=0.99, floor=0.05, prior=(2, 3)),
    strategies.SlidingWindowUCB(60),
    strategies.GradientBandit(0.3),
    strategies.TsallisINF(),
    strategies.TopTwoThompson(0.6),
    strategies.SuccessiveHalving(),
)
_REAL_REWARD_TYPES = (
    strategies.UCB1Normal,
    strategies.BayesUCB,
    strategies.Thompson,
    strategies.TopTwoThompson,
)
_KNOWN_SD_TYPES = (strategies.BayesUCB, strategies.Thompson)

# R expressions in `rule` and `state`.
_R_SCORES = "rule$compute_scores(state)"
_R_PROBABILITIES = "probabilities(rule, state)"
_R_FIRST_TIE_PROBABILITIES = 'probabilities(rule, state, ties = "first")'
_R_ARGMAX = f"which.max({_R_SCORES})"


def _measure_step_by_step(
    strategy: Strategy, environment: StationaryEnvironment, session: RSession
) -> Measurement:
    """Replay a compiled run in R. Random scores cannot match, so only their probabilities are compared."""
    [job] = create_jobs(
        environment, strategy, horizon=_TRACE_STEP_COUNT, repetitions=1, rng=1, ties="first"
    ).values()
    trace = trace_decisions(job)
    python_values: dict[str, Array] = {}  # by R expression, each with a row for each measured step
    if strategy.traits.has_probability_formula:
        measured_steps = np.unique(np.geomspace(1, _TRACE_STEP_COUNT, _QUADRATURE_STEP_COUNT).astype(int))
        python_values[_R_PROBABILITIES] = trace.probabilities[measured_steps - 1]
    else:
        measured_steps = np.arange(1, _TRACE_STEP_COUNT + 1)
        # An arm without a reward in the window must be played: its score is huge here, and infinite in R.
        is_forced = strategy.traits.has_sliding_window & (trace.scores > FORCED_SCORE_THRESHOLD)
        python_values[_R_SCORES] = np.where(is_forced, np.inf, trace.scores)
        python_values[_R_FIRST_TIE_PROBABILITIES] = trace.probabilities
        if (trace.probabilities.max(axis=1) == 1).all():
            python_values[_R_ARGMAX] = trace.arm + 1
    r_code = f"""
        rule <- {format_r_call(strategy)}
        measure <- function(state) c({", ".join(python_values)})
        t(replay_history(rule, arms, rewards, arm_count, binary, measure, measured_steps, propensities))
    """
    r_values = session.evaluate_numeric(
        r_code,
        arms=trace.arm + 1,
        rewards=trace.reward,
        arm_count=len(environment.labels),
        binary=isinstance(environment, Bernoulli),
        measured_steps=measured_steps,
        propensities=trace.probabilities[np.arange(_TRACE_STEP_COUNT), trace.arm],
    )
    return Measurement(
        np.column_stack(list(python_values.values())), r_values, get_strategy_tolerance(strategy)
    )


def _adapt_to_halving(state: BanditState) -> BanditState:
    """Return `state` at 70% of its horizon, with distinct means, since ties are eliminated at random."""
    adapted_state = state.copy()
    adapted_state["means"] = 0.9 * state["means"] + 1e-3 * np.sqrt(np.arange(len(state["means"])))
    adapted_state["horizon"] = state["pulls"].sum() // 0.7 + 1
    return adapted_state


def _adapt_to_epochs(strategy: strategies.UCB2, state: BanditState) -> tuple[BanditState, BanditState]:
    """Return `state` for Python and for R, with each arm at the end of an epoch or one play before it.

    Python's memory holds the pulls at which the epoch ends, and R's holds the epoch's number.
    """
    epochs = np.floor(np.log(np.maximum(state["pulls"], 1)) / np.log1p(strategy.alpha))
    epoch_ends = np.ceil((1 + strategy.alpha) ** epochs)
    is_before_end = state["memory"] < 0  # the generated memory serves as a coin flip
    pulls = np.where(state["pulls"] > 0, epoch_ends - is_before_end, 0)
    python_state = BanditState(means=state["means"], pulls=pulls, memory=epoch_ends, horizon=state["horizon"])
    r_state = BanditState(means=state["means"], pulls=pulls, memory=epochs, horizon=state["horizon"])
    return python_state, r_state


def _adapt_state(strategy: Strategy, state: BanditState) -> tuple[BanditState, BanditState]:
    """Return a state that is valid for `strategy`, in Python's representation and in R's."""
    if isinstance(strategy, strategies.UCB2):
        return _adapt_to_epochs(strategy, state)
    if isinstance(strategy, strategies.SuccessiveHalving):
        state = _adapt_to_halving(state)
    return state, state


def _measure_generated_states(strategy: Strategy, session: RSession) -> Measurement:
    python_methods: dict[str, Callable[..., Array]] = {}  # by R expression
    states = generate_states()
    if strategy.traits.has_probability_formula:
        states = states[::_QUADRATURE_STATE_STRIDE]
    else:
        python_methods[_R_SCORES] = strategy.scores
    # Successive halving's probabilities need a thousand draws, and its scores show the eliminated arms.
    if not isinstance(strategy, strategies.SuccessiveHalving):
        python_methods[_R_PROBABILITIES] = strategy.probabilities
    r_code = f"""
        rule <- {format_r_call(strategy)}
        state <- new_state(means, pulls, memory = memory, horizon = horizon)
        c({", ".join(python_methods)})
    """
    python_values: list[Array] = []
    r_values = []
    for state in states:
        python_state, r_state = _adapt_state(strategy, state)
        python_values += [method(**python_state) for method in python_methods.values()]
        r_values.append(session.evaluate_numeric(r_code, **r_state))
    return Measurement(
        np.concatenate(python_values), np.concatenate(r_values), get_strategy_tolerance(strategy)
    )


def _measure_mean_regret(strategy: Strategy, session: RSession) -> Measurement:
    """Compare the mean final regret of independent simulations in both languages."""
    study = simulate(
        Bernoulli(_SIMULATION_RATES),
        strategy,
        horizon=_SIMULATION_HORIZON,
        repetitions=_PYTHON_REPETITIONS,
        rng=1,
    )
    python_regret = study.regret_of(strategy.label)
    r_regret = session.evaluate_numeric(
        f"set.seed(seed); t(simulate_regret({format_r_call(strategy)}, rates, horizon, repetitions))",
        seed=sum(strategy.label.encode()),
        rates=_SIMULATION_RATES,
        horizon=_SIMULATION_HORIZON,
        repetitions=_R_REPETITIONS,
    ).reshape(_SIMULATION_HORIZON, _R_REPETITIONS)
    python_means = python_regret.mean(axis=1)
    r_means = r_regret.mean(axis=1)[study.steps - 1]
    standard_errors = python_regret.std(axis=1, ddof=1) * np.sqrt(
        1 / _R_REPETITIONS + 1 / _PYTHON_REPETITIONS
    )
    is_plotted = study.steps % _CURVE_STEP_INTERVAL == 0
    curve = RegretCurve(
        strategy=strategy.label,
        step=study.steps[is_plotted],
        python=python_means[is_plotted],
        r=r_means[is_plotted],
        error=standard_errors[is_plotted],
    )
    scale = max(1, min(python_means[-1], r_means[-1]))  # as in compute_differences
    tolerance = _MAX_STANDARD_ERRORS * standard_errors[-1] / scale
    return Measurement(python_means[-1], r_means[-1], tolerance, curve=curve)


def _build_case(
    group: str,
    title: str,
    strategy: Strategy,
    measure: Callable[..., Measurement],
    *arguments: StationaryEnvironment,
) -> Case:
    return Case(
        group=group,
        title=title,
        measure=functools.partial(measure, strategy, *arguments),
        call=get_r_function_name(type(strategy)),
        basis="transcribed",
    )


def _build_step_case(title: str, strategy: Strategy, environment: StationaryEnvironment) -> Case:
    return _build_case("Step by step", title, strategy, _measure_step_by_step, environment)


def list_strategy_cases(strategy: Strategy) -> list[Case]:
    """Return the cases of a built-in strategy that is not contextual."""
    label = strategy.label
    cases = [_build_step_case(label, strategy, Bernoulli([0.12, 0.3, 0.2, 0.27]))]
    if type(strategy) in _REAL_REWARD_TYPES:
        cases.append(
            _build_step_case(f"{label}, real rewards", strategy, Gaussian([10, 10.5, 11], sd=[1, 3, 2]))
        )
    # The exact type excludes subclasses, and isinstance narrows the static type.
    if isinstance(strategy, _KNOWN_SD_TYPES) and type(strategy) in _KNOWN_SD_TYPES:
        seven_arms = Gaussian([-100, 0, 0.2, 0.4, 0.6, 0.8, 1], sd=[1, 1, 1, 3, 1, 1, 1])
        cases.append(_build_step_case(f"{label}, seven arms", strategy, seven_arms))
        cases.append(
            _build_step_case(f"{label}, known sd", dataclasses.replace(strategy, sd=2.0), seven_arms)
        )
    cases.append(_build_case("Generated states", label, strategy, _measure_generated_states))
    cases.append(_build_case("In distribution", label, strategy, _measure_mean_regret))
    return cases
