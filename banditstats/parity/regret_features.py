"""The features of regret curves on which two samples of runs are compared."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from banditstats import formatting as fmt
from banditstats.arrays import Array

_QUANTILE_LEVELS = np.array([0.01, 0.03, *np.arange(1, 10) / 10, 0.97, 0.99])


class FeatureSet(NamedTuple):
    """The input of one case.

    Attributes:
        title: The title of the case.
        features: Shape (feature, pooled run). The test compares their means.
        display_values: The values to summarize for the user, with the same shape.
        summarize: Reduces one sample's display values to a number.
        descriptions: What that number is, for each feature.
        values_per_run: The number of each run's regrets that enter the features.
    """

    title: str
    features: Array
    display_values: Array
    summarize: Callable[[Array], Any]
    descriptions: list[str]
    values_per_run: int


def _count_decimals(values: Array) -> int:
    """Return the number of decimals to which `values` were rounded, or 12 if they were not."""
    for decimals in range(7):
        if np.allclose(values, values.round(decimals), rtol=0, atol=1e-9):
            return decimals
    return 12


def _pool_regret(user_regret: Array, reference_regret: Array) -> Array:
    """Return both samples side by side, with nearly equal values made equal.

    Otherwise ranks would separate the samples by their rounding errors.
    """
    pooled_regret = np.hstack([user_regret, reference_regret.round(_count_decimals(user_regret))])
    for step_regret in pooled_regret:
        order = np.argsort(step_regret)
        sorted_regret = step_regret[order]
        tolerance = 1e-6 * np.abs(step_regret).max() + 1e-12
        is_distinct = np.diff(sorted_regret, prepend=-np.inf) > tolerance
        step_regret[order] = sorted_regret[is_distinct][is_distinct.cumsum() - 1]
    return pooled_regret


def build_feature_sets(user_regret: Array, reference_regret: Array, steps: Array) -> list[FeatureSet]:
    """Return the input of each case. Both regrets have shape (step, run), and the user's runs come first."""
    pooled_regret = _pool_regret(user_regret, reference_regret)
    final_regret = pooled_regret[-1]
    quantiles = np.quantile(final_regret, _QUANTILE_LEVELS, method="lower")
    cdf_indicators = (final_regret <= quantiles[:, None]).astype(float)
    return [
        FeatureSet(
            title="Mean regret along the curve",
            features=pooled_regret,
            display_values=pooled_regret,
            summarize=np.mean,
            descriptions=[f"The mean regret at step {step:,}" for step in steps],
            values_per_run=len(steps),
        ),
        FeatureSet(
            title="Typical regret along the curve",
            features=stats.rankdata(pooled_regret, axis=1),
            display_values=pooled_regret,
            summarize=np.median,
            descriptions=[f"The median regret at step {step:,}" for step in steps],
            values_per_run=len(steps),
        ),
        FeatureSet(
            title="Distribution of final regret",
            features=cdf_indicators,
            display_values=cdf_indicators,
            summarize=np.mean,
            descriptions=[
                f"The proportion of runs that end at {fmt.format_number(quantile)} or less"
                for quantile in quantiles
            ],
            values_per_run=1,
        ),
    ]
