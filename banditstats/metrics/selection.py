"""The base class of the built-in metrics, which may select their own events, window and table."""

import dataclasses
from collections.abc import Callable
from typing import ClassVar

from banditstats.errors import InputError
from banditstats.metrics.base import Metric
from banditstats.metrics.events import EventInput, Reduction
from banditstats.metrics.formatting import format_argument, format_call
from banditstats.metrics.windows import WindowChoice, shorten_window, to_window

SELECTION_OPTIONS = ("event", "window", "table")


def validate_name(option: str, name: object) -> str:
    """Return the name of an event or a table as text. An integer is accepted, since events may be codes."""
    if isinstance(name, bool) or not isinstance(name, str | int) or name == "":
        raise InputError(f"{option} must be one name, got {name!r}.")
    return str(name)


def validate_column(metric_name: str, column: object) -> None:
    """Raise `InputError` if `column` is a metric or a collection, and so not the name of a column."""
    if isinstance(column, Metric | list | tuple | set | dict | None):
        raise InputError(f"{metric_name} takes the name of one column, got {column!r}.")


class SelectingMetric(Metric):
    """A frozen dataclass with the fields `event`, `window` and `table`, which are stored as literals."""

    positional_count: ClassVar[int] = 1  # of the fields that are formatted without a keyword
    event: str | None
    window: WindowChoice | None
    table: str | None

    def __post_init__(self) -> None:
        object.__setattr__(self, "window", shorten_window(to_window(self.window)))
        for option in ("event", "table"):
            if (name := getattr(self, option)) is not None:
                object.__setattr__(self, option, validate_name(f"{option} of {type(self).__name__}", name))

    @property
    def has_selection(self) -> bool:
        """Whether it has an event, a window or a table of its own."""
        return any(getattr(self, option) is not None for option in SELECTION_OPTIONS)

    def select_events(self, reduction: Reduction, column: str | None = None) -> EventInput:
        """Return the input that applies `reduction` to the selected events."""
        return EventInput(reduction, column, self.event, to_window(self.window), self.table)

    def _list_arguments(self) -> dict[str, object]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields if field.repr}

    def _format(self, format_value: Callable[[object], str]) -> str:
        items = list(self._list_arguments().items())
        arguments = [value for _, value in items[: self.positional_count] if value is not None]
        return format_call(type(self).__name__, arguments, dict(items[self.positional_count :]), format_value)

    def __str__(self) -> str:
        """Return the metric as it is written on the command line."""
        return self._format(format_argument)

    def __repr__(self) -> str:
        """Return the metric as Python source."""
        return self._format(repr)
