"""Find the step at which one strategy's mean regret falls below another's."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from banditstats.arrays import Array
from banditstats.stats.growth import GROWTH_CLASSES
from banditstats.stats.intervals import Interval

MAX_COMPARED_STRATEGIES = 24  # in the search for the main crossing, and in a figure
_VISIBLE_HORIZON_DIVISOR = 50  # a crossing before horizon / 50 cannot be seen on a linear axis


class Crossing(NamedTuple):
    """From `step` on, `strategy` has less mean regret than the one that it `overtakes`."""

    strategy: str
    overtakes: str
    step: int


class _RegretCurve(NamedTuple):
    steps: Array
    band: Interval

    def interpolate(self, steps: Array) -> Interval:
        return Interval(*(np.interp(steps, self.steps, values) for values in self.band))


def _find_crossing_step(challenger: _RegretCurve, incumbent: _RegretCurve) -> int | None:
    """Return the last step at which `challenger` falls below `incumbent`, if the bands show a reversal."""
    steps = np.union1d(challenger.steps, incumbent.steps)
    steps = steps[steps <= min(challenger.steps[-1], incumbent.steps[-1])]
    challenger_band = challenger.interpolate(steps)
    incumbent_band = incumbent.interpolate(steps)
    ends_lower = challenger_band.high[-1] < incumbent_band.low[-1]
    was_higher = (challenger_band.low > incumbent_band.high).any()
    if not (ends_lower and was_higher):
        return None
    advantage = incumbent_band.estimate - challenger_band.estimate
    last_index_behind = np.flatnonzero(advantage <= 0)[-1]
    segment = slice(last_index_behind, last_index_behind + 2)
    return round(float(np.interp(0, advantage[segment], steps[segment])))


def find_crossings(curves: pd.DataFrame) -> list[Crossing]:
    """Return the crossings in a table like `Study.curves`.

    A pair is listed only if the confidence bands put each of the two ahead at some step.
    """
    curves_by_label = {}
    for label, rows in curves.groupby("strategy", sort=False):
        steps, regret, low, high = rows[["step", "regret", "low", "high"]].to_numpy(float).T
        curves_by_label[str(label)] = _RegretCurve(steps, Interval(regret, low, high))
    crossings = []
    for challenger, incumbent in itertools.permutations(curves_by_label, 2):
        step = _find_crossing_step(curves_by_label[challenger], curves_by_label[incumbent])
        if step is not None:
            crossings.append(Crossing(strategy=challenger, overtakes=incumbent, step=step))
    return crossings


def find_main_crossing(curves: pd.DataFrame, growth: pd.DataFrame, labels: Iterable[str]) -> Crossing | None:
    """Return the crossing to highlight, among the first `MAX_COMPARED_STRATEGIES` of `labels`.

    It prefers one that is late enough to see, then one in which slower growth overtakes faster growth (as
    measured, then in theory), then the latest.
    """
    curves = curves[curves.strategy.isin(list(labels)[:MAX_COMPARED_STRATEGIES])]
    horizons = curves.groupby("strategy").step.max().to_dict()
    class_ranks = {name: rank for rank, name in enumerate(GROWTH_CLASSES)}
    growth = growth.set_index("strategy")
    measured_ranks = growth.growth.map(class_ranks)  # NaN if undetermined, which fails every comparison
    expected_ranks = measured_ranks
    if "theory" in growth:
        expected_ranks = measured_ranks.fillna(growth.theory.map(class_ranks))

    def compute_priority(crossing: Crossing) -> tuple[bool, bool, bool, int]:
        shared_horizon = min(horizons[crossing.strategy], horizons[crossing.overtakes])
        return (
            _VISIBLE_HORIZON_DIVISOR * crossing.step >= shared_horizon,
            measured_ranks[crossing.strategy] < measured_ranks[crossing.overtakes],
            expected_ranks[crossing.strategy] < expected_ranks[crossing.overtakes],
            crossing.step,
        )

    return max(find_crossings(curves), key=compute_priority, default=None)
