"""Parse an option that is a length of time."""

import datetime
import re

from banditstats.errors import InputError, validate_float

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"\s*(\d+\.?\d*)\s*(s|m|min|h|d|w)(?:ec(?:ond)?|ute|our|ay|eek)?s?\s*", re.IGNORECASE)
_STEP_COUNT = re.compile(r"\d+\.?\d*")


def parse_duration(option: str, duration: str | float | datetime.timedelta, *, has_dates: bool) -> float:
    """Return `duration`, the value of `option`, in seconds if `has_dates`, and otherwise in steps."""
    has_unit = True
    if isinstance(duration, datetime.timedelta):
        length = duration.total_seconds()
    elif match := _DURATION.fullmatch(str(duration)):
        length = float(match[1]) * _SECONDS_PER_UNIT[match[2].lower()]
    elif _STEP_COUNT.fullmatch(str(duration)):
        length = float(duration)
        has_unit = False
    else:
        raise InputError(f'{option} must be a length such as "7d", "36h" or "30min", got {duration!r}.')
    if has_dates and not has_unit:
        raise InputError(f'{option} must be a length with its unit, such as "7d", got {duration!r}.')
    if has_unit and not has_dates:
        raise InputError(
            f"{option} must be a plain number, since the times are steps and not dates, got {duration!r}."
        )
    return validate_float(option, length, above=0)
