# /// script
# requires-python = "==3.14.*"
# dependencies = ["numpy", "pymab>=2.0.1", "river>=0.28", "vowpalwabbit>=9.11.9"]
# ///
"""Measurements of other libraries. pymab and Vowpal Wabbit have no build for Python 3.15 yet.

So uv runs this file in a subprocess, on the Python version above, and it imports nothing from banditstats.
"""

import json
import subprocess
import sys
import timeit
from collections.abc import Callable

import numpy as np

_TIMING_REPEATS = 3
_VOWPAL_WABBIT_RUNS = 3


def run_measurement(measurement: str, **arguments: object) -> float:
    """Return the result of one of `_MEASUREMENTS`, run in a subprocess. `arguments` are passed as JSON."""
    command = [sys.executable, "-m", "uv", "run", "--quiet", "--script", __file__, measurement]
    process = subprocess.run(
        command, input=json.dumps(arguments), stdout=subprocess.PIPE, text=True, check=True
    )
    return float(json.loads(process.stdout))


def _measure_throughput(run: Callable[[], object], step_count: int) -> float:
    """Return millions of steps per second, from the fastest of several calls of `run`."""
    return step_count / 1e6 / min(timeit.repeat(run, number=1, repeat=_TIMING_REPEATS))


def measure_pymab_speed(strategy: str, rates: list[float]) -> float:
    """Return pymab's millions of steps per second on Bernoulli arms."""
    import pymab
    from pymab import policies
    from pymab.distributions import BernoulliReward

    horizon = 5_000
    repetitions = 40
    policy_classes = {
        "epsilon": policies.EpsilonGreedyPolicy,
        "ucb1": policies.UCBPolicy,
        "thompson": policies.BernoulliThompsonSamplingPolicy,
    }
    experiment = pymab.Experiment(
        environment=pymab.BanditEnvironment(means=np.array(rates), reward_model=BernoulliReward()),
        policies={strategy: policy_classes[strategy](n_arms=len(rates))},
        config=pymab.ExperimentConfig(horizon=horizon, n_replicates=repetitions, seed=1),
    )
    return _measure_throughput(experiment.run, horizon * repetitions)


def measure_river_speed(strategy: str, rates: list[float]) -> float:
    """Return river's millions of steps per second on Bernoulli arms."""
    from river import bandit, proba

    horizon = 20_000
    prototypes = {
        "epsilon": bandit.EpsilonGreedy(0.1),
        "ucb1": bandit.UCB(1),
        "thompson": bandit.ThompsonSampling(proba.Beta()),
    }

    def run_policy() -> None:
        policy = prototypes[strategy].clone()
        for uniform_draw in np.random.default_rng(0).random(horizon).tolist():
            arm = policy.pull(range(len(rates)))
            policy.update(arm, uniform_draw < rates[arm])

    return _measure_throughput(run_policy, horizon)


def count_vowpal_wabbit_mistakes(
    options: str, features: list[list[float]], labels: list[int], horizon: int
) -> float:
    """Return the mean number of misclassified steps in a run with the exploration flags `options`."""
    import vowpalwabbit

    arm_count = max(labels) + 1
    context_lines = [
        "shared |x " + " ".join(f"{column}:{value:.4g}" for column, value in enumerate(row) if value)
        for row in features
    ]
    mistake_count = 0
    for seed in range(_VOWPAL_WABBIT_RUNS):
        rng = np.random.default_rng(seed)
        model = vowpalwabbit.Workspace(f"--cb_explore_adf -q xa --quiet --random_seed {seed} {options}")
        for row in rng.integers(len(labels), size=horizon):
            lines = [context_lines[row], *(f"|a arm{arm}" for arm in range(arm_count))]
            probabilities = np.array(model.predict(lines))
            arm = rng.choice(arm_count, p=probabilities / probabilities.sum())
            cost = -int(arm == labels[row])
            lines[1 + arm] = f"0:{cost}:{probabilities[arm]} {lines[1 + arm]}"
            model.learn(lines)
            mistake_count += int(arm != labels[row])
    return mistake_count / _VOWPAL_WABBIT_RUNS


_MEASUREMENTS: dict[str, Callable[..., float]] = {
    "pymab_speed": measure_pymab_speed,
    "river_speed": measure_river_speed,
    "vowpal_wabbit_mistakes": count_vowpal_wabbit_mistakes,
}

if __name__ == "__main__":
    measure = _MEASUREMENTS[sys.argv[1]]
    print(json.dumps(measure(**json.load(sys.stdin))))
