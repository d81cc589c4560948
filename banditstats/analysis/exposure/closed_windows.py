"""Decide on the units whose window has closed, where one arm's outcomes come sooner."""

import dataclasses
import datetime
from collections.abc import Sequence
from typing import NamedTuple

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.exposure.findings import ClosedWindowUsed, UnsettledEffect


class WindowRequest(NamedTuple):
    """A value for the option `window`, and the finding that belongs to the analysis under it."""

    window: float | datetime.timedelta
    finding: Check


def find_window_request(checks: Sequence[Check]) -> WindowRequest | None:
    """Return the window that one experiment's `checks` call for, if any."""
    for check in checks:
        if isinstance(check, UnsettledEffect) and (age := check.window):
            window = datetime.timedelta(seconds=age.length) if age.is_dated else age.length
            if check.reason == "speed":
                return WindowRequest(window, ClosedWindowUsed(check.split, age))
            return WindowRequest(window, dataclasses.replace(check, is_window_used=True))
    return None
