"""A metric as a function of the mean vector of a trial, whether the trial is a row or a unit."""

import dataclasses
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, safe_divide
from banditstats.metrics.base import Metric

_RESIDUAL_SIGNS = np.array([-1.0, 1.0])


class _DecodedMeans(NamedTuple):
    column_means: list[Array]
    centered_means: Array  # (..., column)
    denominator: Array  # 1, or the mean number of rows of a unit


@dataclasses.dataclass(frozen=True)
class MetricEstimand:
    """A metric of means per row or per unit, on the vector that `MetricStatistics` describes.

    Attributes:
        metric: The function of the column means.
        center: What was subtracted from each column.
        is_by_unit: The vector has the unit's row count after its 1.
        is_per_row: Sums over a unit are divided by its row count, which makes each mean a ratio.
    """

    metric: Metric
    center: tuple[float, ...]
    is_by_unit: bool = False
    is_per_row: bool = False

    @property
    def _is_linear(self) -> bool:
        """Whether it is the mean of rows, which is the most common metric and needs no delta method."""
        return self.metric.is_mean and not self.is_by_unit

    @property
    def _first_value_index(self) -> int:
        return 2 if self.is_by_unit else 1

    @property
    def _denominator_index(self) -> int:
        return 1 if self.is_per_row else 0

    def _decode(self, means: Array) -> _DecodedMeans:
        row_count = means[..., self._first_value_index - 1]
        denominator = means[..., self._denominator_index]
        centered = safe_divide(means[..., self._first_value_index :], denominator[..., None])
        center_multiple = safe_divide(row_count, denominator)
        column_means = [
            centered[..., index] + center_multiple * center for index, center in enumerate(self.center)
        ]
        return _DecodedMeans(column_means, centered, denominator)

    def evaluate(self, means: Array) -> Array:
        """Return the metric at `means`, or NaN where it is undefined."""
        if self._is_linear:
            return np.where(means[..., 0] > 0, means[..., 1] + self.center[0], np.nan)
        with np.errstate(all="ignore"):
            value = self.metric.value(*self._decode(means).column_means)
        return np.where(np.isfinite(value), value, np.nan)

    def linearize(self, means: Array) -> Array:
        """Return the coefficients of a trial's influence on the metric, which is 0 at `means`."""
        if self._is_linear:
            return np.asarray(means[..., ::-1] * _RESIDUAL_SIGNS)
        decoded = self._decode(means)
        coefficients = np.zeros(means.shape)
        value_coefficients = coefficients[..., self._first_value_index :]
        with np.errstate(all="ignore"):
            for index, slope in enumerate(self.metric.gradient(*decoded.column_means)):
                value_coefficients[..., index] = slope / decoded.denominator
            coefficients[..., self._denominator_index] = -(value_coefficients * decoded.centered_means).sum(
                axis=-1
            )
            if self.is_by_unit and not self.is_per_row:  # each row of a unit adds the center again
                coefficients[..., 1] = value_coefficients @ self.center
                coefficients[..., 0] -= coefficients[..., 1] * means[..., 1]
        return np.where(np.isfinite(coefficients), coefficients, 0)

    def compute_slope(self, means: Array, half_width: Array) -> Array:
        """Return the factor from the scale of `linearize` to that of the metric, within `half_width`."""
        with np.errstate(all="ignore"):
            slope = self.metric.compute_slope(self._decode(means).column_means, half_width)
        return np.ones(half_width.shape) if slope is None else np.nan_to_num(slope)
