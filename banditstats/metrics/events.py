"""What a metric reads from a table of events: one number for each unit."""

import dataclasses
from typing import Literal

from banditstats.metrics.formatting import format_call
from banditstats.metrics.windows import Window, shorten_window

type Reduction = Literal["sum", "count", "any", "steps", "values"]

_METRIC_NAMES = {"sum": "Mean", "count": "Count", "any": "Conversion", "steps": "Funnel", "values": "Values"}


@dataclasses.dataclass(frozen=True)
class EventInput:
    """A selection of each unit's events, and how they are reduced.

    Attributes:
        reduction: "sum" adds `column`, and "count" counts the events. "any" is 1 if there is an event, and
            "steps" is 1 if all of `steps` occur in order. "values" keeps each value of `column`, for a
            quantile of events.
        column: The column that "sum" and "values" read.
        event: Only the events of this name are selected. None selects all.
        window: The offsets from the unit's assignment. None stands for the option `window`.
        table: A key of the option `events`. None stands for the table that has `column` or `event`.
        steps: The events of "steps", at least two.
    """

    reduction: Reduction
    column: str | None = None
    event: str | None = None
    window: Window | None = None
    table: str | None = None
    steps: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The name of the derived column in the table of units. Messages show it, so it reads as a metric."""
        subject = list(self.steps) or self.column or self.event
        keywords = {
            "event": self.event if self.column else None,
            "window": shorten_window(self.window),
            "table": self.table,
        }
        return format_call(_METRIC_NAMES[self.reduction], [] if subject is None else [subject], keywords)

    @property
    def looks_back(self) -> bool:
        """Whether the window ends by the time of assignment, so that the arm cannot affect the value."""
        return self.window is not None and self.window.looks_back
