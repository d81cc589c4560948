"""A time of the event join, in words."""

import numpy as np

from banditstats.stats.block_grid import DAY


def format_time(time: float, *, is_dated: bool) -> str:
    """Return the UTC date of `time` in Unix seconds or, unless `is_dated`, its step number."""
    if not is_dated:
        return f"step {time:,.15g}"
    day = np.datetime64(int(time // DAY), "D").item()
    return f"{day.day} {day:%b %Y}"
