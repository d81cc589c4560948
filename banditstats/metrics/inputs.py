"""The values that a metric reads from each row of a log."""

from collections.abc import Iterable
from typing import NamedTuple

from banditstats.metrics.events import EventInput


class Success(NamedTuple):
    """The label of a column that is read as 1. Every other label is read as 0."""

    column: str
    label: str


class MetricInput(NamedTuple):
    """One number that a metric reads from each row.

    Attributes:
        column: The column to read. With `event_input` or `success`, only the name of the derived value.
        cap: The lower and upper quantiles of all arms together at which the value is winsorized.
        quantile: If set, the value is replaced by indicators of being below, and at most, each knot near
            this quantile.
        event_input: If set, the value is computed from the unit's events.
        success: If set, the value is an indicator of one label.
    """

    column: str
    cap: tuple[float, float] | None = None
    quantile: float | None = None
    event_input: EventInput | None = None
    success: Success | None = None


# The inputs of one metric. A row counts for the metric only if it has them all.
MetricInputs = tuple[MetricInput, ...]


def collect_event_inputs(inputs: Iterable[MetricInput]) -> dict[str, EventInput]:
    """Return the event inputs among `inputs`, by the name of the derived column."""
    return {item.column: item.event_input for item in inputs if item.event_input}


def collect_successes(inputs: Iterable[MetricInput]) -> dict[str, Success]:
    """Return the indicator rewards among `inputs`, by name."""
    return {metric_input.column: metric_input.success for metric_input in inputs if metric_input.success}
