"""The `window` option of a metric: when events count, as offsets from the unit's assignment."""

import datetime
import math
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

from banditstats.durations import parse_duration
from banditstats.errors import InputError

type Offset = str | float
type WindowChoice = Offset | datetime.timedelta | Sequence[Offset | datetime.timedelta]

_SECONDS_PER_UNIT = {"d": 86_400, "h": 3_600, "min": 60}
_EXPECTED = 'a length such as "7d", "-14d" or a number of steps, or a pair such as ("7d", "8d")'


def _measure_offset(offset: Offset, *, has_dates: bool) -> float:
    """Return `offset` with its sign, in seconds if `has_dates`, and otherwise in steps."""
    if offset == 0:
        return 0.0
    if not isinstance(offset, str):
        return math.copysign(parse_duration("window", abs(offset), has_dates=has_dates), offset)
    length = parse_duration("window", offset.removeprefix("-"), has_dates=has_dates)
    return -length if offset.startswith("-") else length


class Window(NamedTuple):
    """Two offsets from the assignment. Each is 0, a text with a unit such as "-7d", or a number of steps.

    A positive length includes its end. A pair does not, so that adjacent windows share no event.
    """

    start: Offset
    end: Offset
    includes_end: bool = False

    @property
    def has_units(self) -> bool:
        """Whether it is measured in time, and not in steps."""
        return isinstance(self.start, str) or isinstance(self.end, str)

    @property
    def looks_back(self) -> bool:
        """Whether it ends by the time of assignment."""
        return _measure_offset(self.end, has_dates=self.has_units) <= 0

    def compute_bounds(self, *, has_dates: bool) -> tuple[float, float]:
        """Return the start and the end, in seconds if `has_dates`, and otherwise in steps.

        Raises:
            InputError: If it has units and the times are steps, or the reverse.
        """
        start = _measure_offset(self.start, has_dates=has_dates)
        return start, _measure_offset(self.end, has_dates=has_dates)


def _format_timedelta(offset: datetime.timedelta) -> str:
    seconds = offset.total_seconds()
    for unit, unit_seconds in _SECONDS_PER_UNIT.items():
        if seconds % unit_seconds == 0:
            return f"{seconds / unit_seconds:.0f}{unit}"
    return f"{seconds:f}".rstrip("0").removesuffix(".") + "s"


def _normalize_offset(offset: object) -> Offset:
    """Return `offset` as a literal, so that it can be written in a command. Zero has no unit."""
    if isinstance(offset, datetime.timedelta):
        offset = _format_timedelta(offset)
    if isinstance(offset, bool) or not isinstance(offset, str | Real):
        raise InputError(f"window must be {_EXPECTED}, got {offset!r}.")
    text = str(offset).strip().removeprefix("+")
    try:
        number = float(text)
    except ValueError:
        is_zero = text.lstrip("-").startswith("0") and not any(digit in text for digit in "123456789")
        return 0 if is_zero else text
    return int(number) if number.is_integer() else number


def to_window(choice: WindowChoice | None) -> Window | None:
    """Return a length or a pair as a `Window`. A negative length ends at the assignment.

    Raises:
        InputError: If `choice` has neither form, or does not end after it starts.
    """
    if choice is None:
        return None
    if isinstance(choice, str) or not isinstance(choice, Sequence):
        length = _normalize_offset(choice)
        window = Window(length, 0) if str(length).startswith("-") else Window(0, length, includes_end=True)
    elif len(choice) == 2:
        window = Window(_normalize_offset(choice[0]), _normalize_offset(choice[1]))
    else:
        raise InputError(f"window must be {_EXPECTED}, got {choice!r}.")
    try:
        start, end = window.compute_bounds(has_dates=window.has_units)
    except InputError as error:
        raise InputError(f"window must be {_EXPECTED}, got {choice!r}.") from error
    if start >= end:
        raise InputError(f"window must end after it starts, got {choice!r}.")
    return window


def shorten_window(window: Window | None) -> Offset | tuple[Offset, Offset] | None:
    """Return the shortest argument that denotes `window`: a length or a pair."""
    if window is None:
        return None
    if window.includes_end:
        return window.end
    return window.start if window.end == 0 else (window.start, window.end)
