"""Contextual strategies: their speed against a plain loop, and their regret against Vowpal Wabbit."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import banditstats as bs
from benchmarks import plain_linear, rivals
from benchmarks.engine_speed import measure_speedup

STRATEGIES = [bs.LinUCB(), bs.LinThompson(), bs.LogisticUCB(), bs.LogisticThompson()]
HORIZON = 5_000
_PLAIN_LOOP_WIDTH = 0.3
_VOWPAL_WABBIT_OPTIONS = (
    "--epsilon 0.05",
    "--squarecb",
    "--regcbopt",
    "--bag 5",
    "--cover 3",
    "--softmax --lambda 10",
)


class _ProblemSize(NamedTuple):
    arm_count: int
    feature_count: int
    repetitions: int


_PROBLEM_SIZES = (
    _ProblemSize(arm_count=3, feature_count=5, repetitions=192),
    _ProblemSize(arm_count=5, feature_count=17, repetitions=32),
    _ProblemSize(arm_count=10, feature_count=10, repetitions=192),
    _ProblemSize(arm_count=10, feature_count=30, repetitions=32),
    _ProblemSize(arm_count=3, feature_count=50, repetitions=32),
    _ProblemSize(arm_count=10, feature_count=100, repetitions=4),
)


def _bind_plain_loop(
    strategy: bs.Strategy, contexts: np.ndarray, means: np.ndarray
) -> Callable[[int, int], np.ndarray]:
    """Return the baseline for `strategy`, as a function of the horizon and the number of repetitions."""
    is_thompson = isinstance(strategy, bs.LinThompson | bs.LogisticThompson)
    features = np.column_stack([np.ones(len(contexts)), contexts])
    rng = np.random.default_rng(0)

    def run_plain_loop(horizon: int, repetitions: int) -> np.ndarray:
        return plain_linear.simulate_regrets(
            is_thompson, features, means, horizon, repetitions, _PLAIN_LOOP_WIDTH, rng
        )

    return run_plain_loop


def time_context() -> pd.DataFrame:
    """Measure the speedup over the plain linear loop, by arms × features. Logistic strategies included."""
    speedups_by_size = {}
    for arm_count, feature_count, repetitions in _PROBLEM_SIZES:
        contexts, means = plain_linear.create_problem(arm_count, feature_count)
        environment = bs.Contextual(contexts, means)
        speedups_by_size[f"{arm_count} × {feature_count}"] = {
            strategy.label: measure_speedup(
                strategy, environment, HORIZON, repetitions, _bind_plain_loop(strategy, contexts, means)
            )
            for strategy in STRATEGIES
        }
    speedups = pd.DataFrame(speedups_by_size)
    linear_speedups = speedups.loc[["LinUCB", "LinThompson"]].to_numpy()
    geometric_mean = np.exp(np.log(linear_speedups).mean())
    print(f"linear: geometric mean {geometric_mean:.1f}, minimum {linear_speedups.min():.1f}")
    return speedups


def _measure_vowpal_wabbit_regrets(features: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Return the regret of each exploration algorithm, on raw and on standardized features."""
    standardized = (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 1e-300)
    features_by_scaling = {"raw": features, "scaled": standardized}
    return {
        f"VW {options}, {scaling}": rivals.run_measurement(
            "vowpal_wabbit_mistakes",
            options=options,
            features=features_by_scaling[scaling].tolist(),
            labels=labels.tolist(),
            horizon=HORIZON,
        )
        for options, scaling in itertools.product(_VOWPAL_WABBIT_OPTIONS, features_by_scaling)
    }


def time_classification() -> pd.DataFrame:
    """Measure regret over 5,000 steps with defaults, in percent of uniform play's, on scikit-learn's data."""
    from sklearn import datasets

    loaders = {
        "digits": datasets.load_digits,
        "wine": datasets.load_wine,
        "breast_cancer": datasets.load_breast_cancer,
    }
    percentages = {}
    for name, load_dataset in loaders.items():
        features, labels = load_dataset(return_X_y=True)
        study = bs.simulate(bs.Contextual.from_labels(features, labels), STRATEGIES, horizon=HORIZON, rng=1)
        regrets = dict(zip(study.summary.strategy, study.summary.regret, strict=True))
        regrets |= _measure_vowpal_wabbit_regrets(features, labels)
        class_count = labels.max() + 1
        uniform_regret = HORIZON * (1 - 1 / class_count)
        percentages[name] = pd.Series(regrets) / uniform_regret * 100
    return pd.DataFrame(percentages)
