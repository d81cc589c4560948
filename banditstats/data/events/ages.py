"""Each reward's value at a few ages, which are times since the unit's assignment."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from banditstats.data.backends.base import SqlBackend
from banditstats.data.events.reducers import Reducer
from banditstats.data.events.report import AgeWindow

# Of an experiment's duration. Under steady traffic, a quarter of the units have reached the last.
_AGE_FRACTIONS = (0.05, 0.125, 0.25, 0.5, 0.75)
_MAX_FURTHER_AGES = 7  # for the older experiments of a portfolio
_MIN_AGE_RATIO = 1.4  # between those ages
_MAX_AGE_VALUES = 10_000_000  # units × columns, beyond which only the first reward gets ages
_ROUNDING_UNITS = (86_400, 3_600, 60, 1)
_MIN_UNITS_IN_RANGE = 6  # so that rounding leaves most of the ages distinct


class DurationRange(NamedTuple):
    """The shortest and the longest time for which an experiment was observed, in seconds or steps."""

    shortest: float
    longest: float


def estimate_durations(
    backend: SqlBackend, units: str, observation_end: float, *, has_experiment: bool
) -> DurationRange:
    """Return the durations of the experiments in the relation `units`.

    A duration is at most twice the mean age of the units, so that a small pilot or an outlying date does
    not move every age beyond the bulk of them.
    """
    rows = backend.fetch_rows(
        f"SELECT min(assigned_at), avg(assigned_at) FROM {units} AS assignments"
        f" WHERE assigned_at IS NOT NULL{' GROUP BY experiment' if has_experiment else ''}"
    )
    durations = [min(observation_end - first, 2 * (observation_end - float(mean))) for first, mean in rows]
    positive_durations = [duration for duration in durations if duration > 0] or [0]
    return DurationRange(min(positive_durations), max(positive_durations))


def format_age_column(column: str, index: int) -> str:
    """Return the name of the value of `column` at its age number `index`."""
    return f"{column} at age {index}"


def list_ages(age_inputs: Mapping[str, AgeWindow], column: str) -> list[float]:
    """Return the increasing ages at which the join computed `column`, in seconds or steps."""
    names = (format_age_column(column, index) for index in itertools.count())
    return [age_inputs[name].end for name in itertools.takewhile(age_inputs.__contains__, names)]


def _round_offset(offset: float, length: float, *, is_dated: bool) -> float:
    """Return `offset` as a positive multiple of the largest unit that suits a range of `length`."""
    units = _ROUNDING_UNITS if is_dated else (1,)
    decimal_unit = 10.0 ** math.floor(math.log10(length / _MIN_UNITS_IN_RANGE))
    unit = next((unit for unit in units if length >= _MIN_UNITS_IN_RANGE * unit), decimal_unit)
    return max(round(offset / unit), 1) * unit


def choose_ages(start: float, durations: DurationRange, *, is_dated: bool) -> list[float]:
    """Return round, increasing ages after `start`, of which each experiment has reached several."""
    longest = durations.longest - start
    if not longest > 0:
        return []
    shortest = max(durations.shortest - start, longest / 2**_MAX_FURTHER_AGES)
    further_count = min(int(math.log(longest / shortest, _MIN_AGE_RATIO)), _MAX_FURTHER_AGES)
    offsets = {_round_offset(fraction * shortest, shortest, is_dated=is_dated) for fraction in _AGE_FRACTIONS}
    for index in range(1, further_count + 1):
        length = shortest * (longest / shortest) ** (index / further_count)
        offsets.add(_round_offset(_AGE_FRACTIONS[-1] * length, length, is_dated=is_dated))
    return [start + offset for offset in sorted(offsets)]


def build_age_reducers(
    reducers: Sequence[Reducer], durations: DurationRange, unit_count: int, *, is_dated: bool
) -> list[Reducer]:
    """Return the further reducers for the rewards' `reducers`, of which the first decides."""
    is_small = unit_count * len(reducers) * len(_AGE_FRACTIONS) <= _MAX_AGE_VALUES
    age_reducers = []
    for reducer in reducers if is_small else reducers[:1]:
        window = reducer.window or AgeWindow(0, math.inf, includes_end=True)
        if reducer.source.reduction == "values" or window.start < 0:
            continue
        counted = DurationRange(*(min(duration, window.end) for duration in durations))
        age_reducers += [
            reducer._replace(name=format_age_column(reducer.name, index), window=window._replace(end=age))
            for index, age in enumerate(choose_ages(window.start, counted, is_dated=is_dated))
        ]
    return age_reducers
