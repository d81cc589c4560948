"""How often, and whether, a unit had an event."""

import dataclasses
from typing import ClassVar

from banditstats.metrics.events import EventInput, Reduction
from banditstats.metrics.inputs import MetricInput, MetricInputs
from banditstats.metrics.mean import Average
from banditstats.metrics.windows import WindowChoice


class Occurrence(Average):
    """The mean of a value that is derived from the occurrence of events, and reads no column."""

    reduction: ClassVar[Reduction]

    @property
    def event_input(self) -> EventInput:
        """What it reads from each unit's events."""
        return self.select_events(self.reduction)

    @property
    def columns(self) -> tuple[str, ...]:
        """The derived column."""
        return (self.event_input.name,)

    @property
    def inputs(self) -> MetricInputs:
        """The values that it reads from each row."""
        return (MetricInput(self.event_input.name, event_input=self.event_input),)


@dataclasses.dataclass(frozen=True, repr=False)
class Count(Occurrence):
    """The mean number of times that a unit had an event.

    Args:
        event: A value of the column that the option `event` names. By default every event counts.
        window: When events count, as in `Mean`.
        table: The key in `events` of the table to read.

    Examples:
        >>> import banditstats as bs
        >>> print(bs.Count("purchase", window="7d"))
        Count(purchase, window='7d')
    """

    reduction = "count"

    event: str | None = None
    _: dataclasses.KW_ONLY
    window: WindowChoice | None = None
    table: str | None = None


@dataclasses.dataclass(frozen=True, repr=False)
class Conversion(Occurrence):
    """The proportion of assigned units that had an event at least once.

    Args:
        event: A value of the column that the option `event` names. By default any event counts.
        window: When events count, as in `Mean`. ("7d", "8d") gives day-7 retention.
        table: The key in `events` of the table to read.

    Examples:
        >>> import banditstats as bs
        >>> print(bs.Conversion("session", window=("7d", "8d")))
        Conversion(session, window=('7d', '8d'))
    """

    reduction = "any"

    event: str | None = None
    _: dataclasses.KW_ONLY
    window: WindowChoice | None = None
    table: str | None = None
