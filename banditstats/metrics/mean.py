"""The mean of a column."""

import dataclasses

import numpy as np

from banditstats.arrays import Array
from banditstats.errors import InputError
from banditstats.metrics.base import Metric
from banditstats.metrics.caps import Cap, get_cap_levels, validate_cap
from banditstats.metrics.inputs import MetricInput, MetricInputs, Success
from banditstats.metrics.selection import SelectingMetric, validate_column
from banditstats.metrics.windows import WindowChoice


class Average(SelectingMetric):
    """The mean of one value."""

    @property
    def is_mean(self) -> bool:
        """Always true."""
        return True

    def value(self, *means: Array) -> Array:
        """Return the mean itself."""
        return means[0]

    def gradient(self, *means: Array) -> list[Array]:
        """Return 1."""
        return [np.ones_like(means[0])]


@dataclasses.dataclass(frozen=True, repr=False)
class Mean(Average):
    """A rate if the column is 0 or 1, and otherwise an average.

    Args:
        column: The column to average. On events, it is first summed for each unit, and is 0 without any.
        cap: Winsorize at this quantile of all arms together, such as 0.99, or at a lower and an upper one,
            such as (0.01, 0.99). Where that would clip most of the non-zero values of a sparse column, the
            quantile is taken among those values.
        success: For a column of labels, the one that counts as 1. Every other label counts as 0.
        event: Read only the events of this name.
        window: When events count: a length after assignment such as "7d", a negative one that looks back,
            or a pair (start, end), which excludes its end. By default the option `window`.
        table: The key in `events` of the table to read, if several have the column.

    Raises:
        InputError: If `cap` is not one or two quantiles or is given with `success`, or `window` is invalid.

    Examples:
        >>> import banditstats as bs
        >>> print(bs.Mean("revenue", event="purchase", window="7d"))
        Mean(revenue, event=purchase, window='7d')
    """

    column: str
    cap: Cap | None = None
    success: str | float | None = None
    _: dataclasses.KW_ONLY
    event: str | None = None
    window: WindowChoice | None = None
    table: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_column("Mean", self.column)
        object.__setattr__(self, "cap", validate_cap(self.cap))
        if self.cap is not None and self.success is not None:
            raise InputError(f"Mean({self.column!r}) takes cap or success, not both: a rate has no outliers.")

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return (self.column,)

    @property
    def inputs(self) -> MetricInputs:
        """The values that it reads from each row."""
        event_input = self.select_events("sum", self.column) if self.has_selection else None
        if self.success is not None:
            success = Success(self.column, str(self.success))
            return (MetricInput(str(self), event_input=event_input, success=success),)
        name = event_input.name if event_input else self.column
        return (MetricInput(name, cap=get_cap_levels(self.cap), event_input=event_input),)


def is_plain_column(metric: Metric) -> bool:
    """Return whether `metric` is the mean of a column with no options, which the column's name denotes."""
    if not isinstance(metric, Mean):
        return False
    return metric.cap is None and metric.success is None and not metric.has_selection
