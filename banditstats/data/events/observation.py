"""Estimate when observation ended, from a histogram of the events' times."""

from collections.abc import Sequence
from typing import NamedTuple

# Events after a long gap are outliers if they are at most 5 or 0.5% of their table, and never over 10%.
_MAX_OUTLIER_COUNT = 5
_MAX_OUTLIER_PROPORTION = 0.005
_MAX_SMALL_TABLE_OUTLIER_PROPORTION = 0.1
_MIN_GAP_BINS = 2
# A Poisson process at the rate of the 10 events before a gap has one this long with probability 3^-10.
_MIN_GAP_SPACINGS = 20
_RATE_EVENT_COUNT = 10


class TimeBin(NamedTuple):
    """The number of events in one interval, and the times of the first and the last."""

    first_time: float
    last_time: float
    event_count: int


class EventHistogram(NamedTuple):
    """The nonempty bins of one table's event times in ascending order, and the width of a bin."""

    bins: Sequence[TimeBin]
    bin_width: float

    @property
    def event_count(self) -> int:
        """The number of events in all bins."""
        return sum(time_bin.event_count for time_bin in self.bins)

    @property
    def last_time(self) -> float | None:
        """The time of the latest event."""
        return self.bins[-1].last_time if self.bins else None

    def has_stopped_before(self, time: float) -> bool:
        """Return whether the gap from the latest event to `time` is too long for the rate before it."""
        event_count = 0
        for time_bin in reversed(self.bins):
            event_count += time_bin.event_count
            if event_count >= _RATE_EVENT_COUNT:
                last_time = self.bins[-1].last_time
                spacing = max(last_time - time_bin.first_time, self.bin_width) / event_count
                return time - last_time > max(_MIN_GAP_BINS * self.bin_width, _MIN_GAP_SPACINGS * spacing)
        return False

    def drop_outliers(self) -> EventHistogram:
        """Return the histogram without the few events, if any, that follow a long gap."""
        max_outlier_count = min(
            max(_MAX_OUTLIER_COUNT, _MAX_OUTLIER_PROPORTION * self.event_count),
            _MAX_SMALL_TABLE_OUTLIER_PROPORTION * self.event_count,
        )
        regular = self
        outlier_count = 0
        for index in reversed(range(len(self.bins))):
            outlier_count += self.bins[index].event_count
            if outlier_count > max_outlier_count:
                break
            earlier = self._replace(bins=self.bins[:index])
            if earlier.has_stopped_before(self.bins[index].first_time):
                regular = earlier
        return regular


class Observation(NamedTuple):
    """When observation ended.

    Attributes:
        end: For the log as a whole. None if no event has a time.
        table_ends: For each table. It is earlier than `end` if the table's events clearly stopped earlier.
        outlier_count: The events that lie far beyond their table's end, and so close no window.
    """

    end: float | None
    table_ends: Sequence[float | None]
    outlier_count: int


def estimate_observation(histograms: Sequence[EventHistogram], as_of: float | None) -> Observation:
    """Return `as_of` as the end of observation, or else the time of the latest event that is no outlier."""
    if as_of is not None:
        return Observation(as_of, [as_of] * len(histograms), 0)
    regular = [histogram.drop_outliers() for histogram in histograms]
    end = max((histogram.last_time for histogram in regular if histogram.last_time is not None), default=None)
    table_ends = [
        histogram.last_time if end is not None and histogram.has_stopped_before(end) else end
        for histogram in regular
    ]
    event_count = sum(histogram.event_count for histogram in histograms)
    return Observation(end, table_ends, event_count - sum(histogram.event_count for histogram in regular))
