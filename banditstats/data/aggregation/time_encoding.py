"""What the numbers in a time column stand for."""

from typing import Literal, NamedTuple, Self

import numpy as np

from banditstats.arrays import Array
from banditstats.data.sql import format_double

_TICKS_PER_SECOND = (1, 1e3, 1e6, 1e9)
# Numbers in these ranges are read as dates: Unix times from 1998 to 2103, and YYYYMMDD from 1990 to 2100.
_MIN_EPOCH_SECONDS = 9e8
_MAX_EPOCH_SECONDS = 4.2e9
_MIN_DATE_DIGITS = 19_900_101
_MAX_DATE_DIGITS = 21_001_231


class TimeEncoding(NamedTuple):
    """The meaning of a time column. Bins are defined on seconds, so they do not depend on the time unit.

    Attributes:
        kind: A step number, a Unix time, or the digits of a date (20260131).
        ticks_per_second: Of a Unix time.
    """

    kind: Literal["step", "epoch", "digits"] = "step"
    ticks_per_second: float = 1

    @classmethod
    def from_range(cls, min_time: float, max_time: float, has_dates: bool) -> Self:
        """Return the encoding of times in this range. With `has_dates`, the parser gave Unix seconds."""
        if has_dates:
            return cls("epoch")
        for ticks in _TICKS_PER_SECOND:
            if _MIN_EPOCH_SECONDS * ticks <= min_time <= max_time <= _MAX_EPOCH_SECONDS * ticks:
                return cls("epoch", ticks)
        return cls("digits" if _MIN_DATE_DIGITS <= min_time <= max_time <= _MAX_DATE_DIGITS else "step")

    @property
    def is_dated(self) -> bool:
        """Whether `to_seconds` returns real seconds."""
        return self.kind == "epoch"

    @property
    def seconds_sql(self) -> str:
        """The SQL equivalent of `to_seconds` on the column `instant`."""
        if self.ticks_per_second == 1:
            return "instant"
        return f"(instant / {format_double(self.ticks_per_second)})"

    def to_seconds(self, times: Array) -> Array:
        """Return Unix times in seconds, and other times unchanged."""
        return times / self.ticks_per_second

    def to_display_values(self, times: Array) -> Array:
        """Return times as datetimes if they stand for dates, and otherwise unchanged."""
        if self.kind == "epoch":
            return np.round(self.to_seconds(times) * 1e3).astype("datetime64[ms]")
        if self.kind == "step":
            return times
        try:
            dates = [f"{time // 10_000:.0f}-{time // 100 % 100:02.0f}-{time % 100:02.0f}" for time in times]
            return np.array(dates, "datetime64[ms]")
        except ValueError:  # step numbers can lie in the range of dates
            return times
