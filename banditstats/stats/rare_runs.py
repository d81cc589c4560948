"""Intervals for a mean over repetitions that allow for outcomes which few or none of them had.

Each end is Gaffke's bound: a quantile of the Dirichlet-weighted mean of the sample and one added extreme
value. For two-valued data that is the Clopper-Pearson bound, and for constant data the rule of three.
"""

import numpy as np
from scipy import special

from banditstats.arrays import Array, ArrayOrFloat
from banditstats.stats.intervals import Interval

# With fewer distinct runs than this, many resamples have no variance, and the bootstrap-t pivot diverges.
_MIN_DISTINCT_RUNS = 10
_MIN_DISTINCT_PROPORTION = 0.25
_MIN_SKEWNESS = 1e-3  # the gamma distribution is normal at this skewness, and undefined at 0


def find_nearly_constant_rows(values: Array) -> Array:
    """Return a mask of the rows of `values` (rows, repetitions) in which nearly all repetitions are equal."""
    repetition_count = values.shape[-1]
    middle_index = repetition_count // 2
    median = np.partition(values, middle_index, axis=-1)[:, [middle_index]]
    distinct_counts = (np.abs(values - median) > 1e-9 * np.abs(median)).sum(-1)
    min_distinct_count = min(_MIN_DISTINCT_RUNS, _MIN_DISTINCT_PROPORTION * repetition_count)
    return np.asarray(distinct_counts < min_distinct_count)


def _compute_upper_bound(values: Array, highest: ArrayOrFloat, tail_probability: float) -> Array:
    """Return Gaffke's upper bound for each row, from a shifted gamma with the same three moments."""
    largest = np.maximum(highest, values.max(-1))
    augmented = np.column_stack([values, largest])
    sample_size = augmented.shape[-1]
    mean = augmented.mean(-1)
    scale = np.maximum(np.ptp(augmented, axis=-1), 1e-300)  # keeps third powers finite
    deviations = (augmented - mean[:, None]) / scale[:, None]
    squares = deviations * deviations
    variance = squares.mean(-1) / (sample_size + 1)
    third_moment = 2 * (squares * deviations).mean(-1) / ((sample_size + 1) * (sample_size + 2))
    skewness = third_moment / np.maximum(variance, 1e-100) ** 1.5
    shape = 4 / np.maximum(np.abs(skewness), _MIN_SKEWNESS) ** 2
    probability = np.where(skewness < 0, tail_probability, 1 - tail_probability)
    z_score = np.abs(special.gammaincinv(shape, probability) - shape) / np.sqrt(shape)
    return np.asarray(np.minimum(mean + z_score * np.sqrt(variance) * scale, largest))


def compute_rare_run_interval(
    values: Array, alpha: float, lowest: ArrayOrFloat, highest: ArrayOrFloat
) -> Interval:
    """Return an interval for the mean of each row of `values` (rows, repetitions).

    Args:
        values: One value for each repetition.
        alpha: Two-sided error rate.
        lowest: Finite lower limit of an unobserved repetition's value, for each row.
        highest: Finite upper limit, likewise.
    """
    mean = values.mean(-1)
    low = -_compute_upper_bound(-values, -lowest, alpha / 2)
    high = _compute_upper_bound(values, highest, alpha / 2)
    return Interval(mean, np.minimum(low, mean), np.maximum(high, mean))
