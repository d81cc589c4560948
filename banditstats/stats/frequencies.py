"""Always-valid limits for the count of an event whose probability depends on the earlier steps.

For each tilt θ, the likelihood ratio of odds that are e^θ times the stated odds is a martingale. By Ville's
inequality it exceeds 1/α with probability at most α, however often it is evaluated.
"""

import math
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, safe_divide

# Shape (tilt, 1). Large tilts detect gross departures early, and small tilts detect slight ones late.
_TILTS = 8 / 2.0 ** np.arange(12)[:, None]
# The relative error of probabilities that come from quadrature.
_PROBABILITY_TOLERANCE = 2e-3


class FrequencyTest(NamedTuple):
    """Cumulative counts of an event, each with shape (checkpoint,).

    Attributes:
        steps: The number of steps up to each checkpoint.
        trials: The number of those steps at which the event was possible.
        observed: The number of times that it occurred.
        expected: The sum of its probabilities.
        low: The lower limit for `observed`.
        high: The upper limit for `observed`.
    """

    steps: Array
    trials: Array
    observed: Array
    expected: Array
    low: Array
    high: Array

    @property
    def is_outside_limits(self) -> Array:
        """A mask of the checkpoints at which `observed` violates a limit."""
        return (self.observed < self.low) | (self.observed > self.high)

    @property
    def passes(self) -> bool:
        """Whether `observed` is within the limits at every checkpoint."""
        return not self.is_outside_limits.any()

    @property
    def max_relative_deviation(self) -> float:
        """The largest deviation from `expected`, as a multiple of the distance to the limit on that side."""
        deviation = self.observed - self.expected
        allowed_deviation = np.where(deviation > 0, self.high - self.expected, self.expected - self.low)
        return float(safe_divide(np.abs(deviation), allowed_deviation, 0).max())

    def get_accepted_range(self, checkpoint_index: int = -1) -> tuple[int, int]:
        """Return the smallest and the largest count that pass at a checkpoint, by default the last."""
        min_count = max(math.ceil(self.low[checkpoint_index]), 0)
        max_count = math.floor(min(self.high[checkpoint_index], self.trials[checkpoint_index]))
        return min_count, max_count


def compare_frequencies(
    is_possible: Array, has_occurred: Array, probabilities: Array, checkpoints: Array, alpha: float
) -> FrequencyTest:
    """Return the cumulative count of an event with its limits.

    Between two checkpoints, the mean probability replaces those of the individual steps. By concavity, that
    can only widen the limits.

    Args:
        is_possible: A mask of the steps to count, with shape (step,).
        has_occurred: A mask of the steps at which the event occurred.
        probabilities: The event's probability at each step, given the earlier steps.
        checkpoints: Increasing step counts, of which the last is the number of steps.
        alpha: The probability that the count violates a limit at any checkpoint.
    """
    window_starts = np.append(0, checkpoints[:-1])
    trials = np.add.reduceat(is_possible, window_starts, dtype=float)
    observed = np.add.reduceat(has_occurred & is_possible, window_starts, dtype=float)
    expected = np.add.reduceat(probabilities * is_possible, window_starts, dtype=float)
    mean_probability = np.minimum(safe_divide(expected, trials, 0), 1)
    log_threshold = np.log(2 * len(_TILTS) / alpha)  # Bonferroni over the tilts and both sides

    def compute_limits(tilts: Array) -> Array:
        cumulants = trials * np.log1p(mean_probability * np.expm1(tilts))
        return np.asarray((cumulants.cumsum(axis=1) + log_threshold) / tilts)

    margin = _PROBABILITY_TOLERANCE * np.minimum(expected, trials - expected).cumsum()
    return FrequencyTest(
        steps=checkpoints,
        trials=trials.cumsum(),
        observed=observed.cumsum(),
        expected=expected.cumsum(),
        low=compute_limits(-_TILTS).max(axis=0) - margin,
        high=compute_limits(_TILTS).min(axis=0) + margin,
    )
