"""The base class of metrics: a function of the means of some columns."""

import abc
import dataclasses

import numpy as np

from banditstats.arrays import Array
from banditstats.metrics.formatting import format_argument
from banditstats.metrics.inputs import MetricInput, MetricInputs

_RELATIVE_STEP = 1e-6  # of a central difference


class Metric(abc.ABC):
    """A smooth function of the means of some columns. Intervals follow by the delta method.

    A metric of your own needs `columns` and `value`.
    """

    @property
    @abc.abstractmethod
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads. A row counts only if it has them all."""

    @abc.abstractmethod
    def value(self, *means: Array) -> Array:
        """Return the metric, given an array of means for each column."""

    def gradient(self, *means: Array) -> list[Array]:
        """Return the partial derivative of `value` in each mean. By default, central differences."""
        slopes = []
        for index, mean in enumerate(means):
            step = _RELATIVE_STEP * np.where(mean == 0, 1, np.abs(mean))
            above = self.value(*means[:index], mean + step, *means[index + 1 :])
            below = self.value(*means[:index], mean - step, *means[index + 1 :])
            slopes.append((above - below) / (2 * step))
        return slopes

    @property
    def inputs(self) -> MetricInputs:
        """The values that it reads from each row."""
        return tuple(map(MetricInput, self.columns))

    @property
    def is_mean(self) -> bool:
        """Whether it is the mean of one value, and so a rate if that is always 0 or 1."""
        return False

    def bind_knots(self, knots: Array) -> Metric:
        """Return the metric for one experiment, given the knots of its quantile input."""
        return self

    def compute_slope(self, means: list[Array], half_width: Array) -> Array | None:
        """Return the factor from the scale of `gradient` to that of `value`, if the two differ."""
        return None

    def __str__(self) -> str:
        """Return the metric as it is written on the command line."""
        if not dataclasses.is_dataclass(self):
            return type(self).__name__
        arguments = []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.default is dataclasses.MISSING:
                arguments.append(format_argument(value))
            elif value != field.default:
                arguments.append(f"{field.name}={format_argument(value)}")
        return f"{type(self).__name__}({', '.join(arguments)})"
