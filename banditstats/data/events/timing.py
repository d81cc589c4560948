"""The time scale that assignments and events share, and `as_of` and windows on that scale."""

import datetime
import math
from collections.abc import Sequence
from typing import NamedTuple

from banditstats.data import sql
from banditstats.data.aggregation.time_encoding import TimeEncoding
from banditstats.data.events.event_table import EventTable
from banditstats.data.events.report import AgeWindow
from banditstats.data.options import Timestamp
from banditstats.data.relation import LogRelation
from banditstats.errors import InputError
from banditstats.metrics.windows import Window

SECONDS_PER_DAY = 86_400


class JoinTiming(NamedTuple):
    """How the times of the tables are compared.

    Attributes:
        assignment_time_sql: An assignment's time, in seconds or steps. A constant if there is none.
        event_time_sqls: An event's time in each table, likewise.
        has_assignment_times: Whether the assignments have a time column.
        is_dated: Whether the times are seconds, and not steps.
        as_of: The option `as_of`, in seconds or steps.
    """

    assignment_time_sql: str
    event_time_sqls: Sequence[str]
    has_assignment_times: bool
    is_dated: bool
    as_of: float | None

    def is_comparable(self, events: EventTable) -> bool:
        """Return whether both the assignments and `events` have a time column."""
        return self.has_assignment_times and events.time_field is not None

    def build_is_late_sql(self, time: str) -> str:
        """Return SQL, never NULL, for whether `time` is after `as_of`."""
        return "false" if self.as_of is None else f"coalesce({time} > {sql.format_double(self.as_of)}, false)"

    def measure_window(self, window: Window | None, events: EventTable) -> AgeWindow | None:
        """Return `window` in seconds or steps. Raise `InputError` if the times do not allow it."""
        if window is None:
            return None
        if not self.is_comparable(events):
            raise InputError(
                "window needs the time of each assignment and each event. Name the column with time."
            )
        start, end = window.compute_bounds(has_dates=self.is_dated)
        return AgeWindow(start, end, window.includes_end)


def floor_to_day(time: str) -> str:
    """Return SQL for the midnight that starts the day of `time`, in seconds."""
    return f"(floor(({time}) / {sql.format_double(SECONDS_PER_DAY)}) * {SECONDS_PER_DAY})"


def _to_datetime(as_of: Timestamp) -> datetime.datetime:
    moment = datetime.datetime.fromisoformat(str(as_of).strip())
    return moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)


def _measure_as_of(as_of: Timestamp, encoding: TimeEncoding) -> float:
    """Return `as_of` in seconds or steps. Raise `ValueError` if it is not a time of the log's kind."""
    try:
        number = float(str(as_of))
    except ValueError:
        number = math.nan
    if encoding.is_dated:
        number_encoding = TimeEncoding.from_range(number, number, has_dates=False)
        if number_encoding.is_dated:
            return number / number_encoding.ticks_per_second
        return _to_datetime(as_of).timestamp()
    if math.isfinite(number):
        return number
    if encoding.kind == "digits":
        return float(_to_datetime(as_of).strftime("%Y%m%d"))
    raise ValueError(as_of)


def _parse_as_of(as_of: Timestamp, encoding: TimeEncoding | None, tables: Sequence[EventTable]) -> float:
    if encoding is None or any(events.time_field is None for events in tables):
        raise InputError("as_of needs the time of each assignment and each event. Name the column with time.")
    try:
        return _measure_as_of(as_of, encoding)
    except ValueError:
        expected = 'a date or time such as "2026-03-01" or "2026-03-01 12:00"'
        if not encoding.is_dated:
            expected = "a number, since the times are steps and not dates"
        raise InputError(f"as_of must be {expected}, got {as_of!r}.") from None


def infer_timing(assignments: LogRelation, tables: Sequence[EventTable]) -> JoinTiming:
    """Return the timing of the join. Raise `InputError` if the times or `as_of` cannot be compared."""
    encoding = None
    time_sql = "instant" if assignments.has_time else "0"
    if assignments.schema.timestamp is not None:
        profile = assignments.sample_profile
        encoding = TimeEncoding.from_range(profile.min_time, profile.max_time, assignments.has_dates)
        time_sql = encoding.seconds_sql

    event_time_sqls = []
    for events in tables:
        event_encoding = events.infer_time_encoding()
        if encoding and event_encoding and encoding.is_dated != event_encoding.is_dated:
            raise InputError(
                "One table's times are dates and the other's are not, so they cannot be compared. Use the"
                " same kind of time in both."
            )
        event_time_sqls.append((event_encoding or TimeEncoding()).seconds_sql if events.time_field else "0")

    as_of = assignments.options.as_of
    return JoinTiming(
        assignment_time_sql=time_sql,
        event_time_sqls=event_time_sqls,
        has_assignment_times=encoding is not None,
        is_dated=encoding is not None and encoding.is_dated,
        as_of=None if as_of is None else _parse_as_of(as_of, encoding, tables),
    )
