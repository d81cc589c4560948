"""Recognize units that mostly keep their arm while the allocation changes, and choose how to compare them.

Returning units then have the allocation of an earlier time. Since they differ from new ones, arms are
confounded with the kind of unit even at one time.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from banditstats.analysis.design import Design
from banditstats.analysis.thresholds import CHECK_ALPHA
from banditstats.arrays import Array, safe_divide
from banditstats.data.aggregation.cells import CellTable
from banditstats.data.aggregation.passes import LogProfile
from banditstats.data.reassignment import count_transitions
from banditstats.stats.strata import MAX_PERIODS, choose_stratum_count, split_by_traffic

# "previous arm" is a further stratum. "first arm" is intention to treat. "time" has the usual strata.
type ReassignmentMethod = Literal["previous arm", "first arm", "time"]

# Crossovers up to this multiple of the square root of the unit count cannot move an estimate by much of its
# standard error.
_NEGLIGIBLE_CROSSOVERS = 0.5
_MAX_RARE_CROSSOVER_RATE = 0.01  # of units; intention to treat dilutes an effect by about as much
_SAMPLE_TRIALS = 400_000
_MIN_KAPPA = 0.02  # Cohen's, of a row's arm and its unit's previous one
_LAG_ALPHA = 0.01
_MAX_REVERSE_RATE = 0.1  # of changes of arm, in a ramp that only admits further units


class Reassignment(NamedTuple):
    """One experiment's units, of which `crossover_count` were in several arms."""

    method: ReassignmentMethod
    unit_count: int
    crossover_count: int


class _Transitions(NamedTuple):
    """One experiment's trials, by cell. `previous_arm` is -1 where it is unknown."""

    arm: Array
    previous_arm: Array
    visit_number: Array
    time_index: Array
    trial_counts: Array
    arm_count: int

    def count_by_time(self, arm: Array, is_counted: Array, max_parts: int | None = None) -> Array:
        """Return the trials in the mask `is_counted`, with shape (time stratum, `arm`)."""
        bin_trials = np.bincount(self.time_index, self.trial_counts)
        part_count = max_parts or choose_stratum_count(bin_trials.sum(), self.arm_count)
        bin_part = split_by_traffic(bin_trials, part_count)
        keys = bin_part[self.time_index] * self.arm_count + np.maximum(arm, 0)
        counts = np.bincount(keys, self.trial_counts * is_counted, (bin_part[-1] + 1) * self.arm_count)
        return counts.reshape(-1, self.arm_count)


def _read_transitions(table: CellTable, cells: slice) -> _Transitions:
    arm_indices = {label: index for index, label in enumerate(table.arms.labels)}
    columns = {name: values[cells] for name, values in table.columns.items()}
    return _Transitions(
        arm=table.arms.codes[cells],
        previous_arm=np.array([arm_indices.get(label, -1) for label in columns["previous_arm"].tolist()]),
        visit_number=columns["visit_number"],
        time_index=np.unique(columns["time_bin"], return_inverse=True)[1],
        trial_counts=columns["trial_count"],
        arm_count=len(arm_indices),
    )


def _is_sticky(transitions: _Transitions) -> bool:
    """Return whether units keep their arm more often than rows of the same time would by chance."""
    is_returning = transitions.previous_arm >= 0
    current = transitions.count_by_time(transitions.arm, is_returning)
    previous = transitions.count_by_time(transitions.previous_arm, is_returning)
    totals = current.sum(axis=1)
    expected = safe_divide((current * previous).sum(axis=1), totals, 0)
    excess = transitions.trial_counts[transitions.arm == transitions.previous_arm].sum() - expected.sum()
    standard_error = np.sqrt(safe_divide(expected * (totals - expected), totals, 0).sum())
    min_excess = max(-special.ndtri(CHECK_ALPHA) * standard_error, _MIN_KAPPA * (totals - expected).sum())
    return bool(excess > min_excess)


def _has_lag(transitions: _Transitions) -> bool:
    """Return whether second visits have another allocation than first visits of the same time."""
    first = transitions.count_by_time(transitions.arm, transitions.visit_number == 1)
    second = transitions.count_by_time(transitions.arm, transitions.visit_number == 2)
    totals = (first + second).sum(axis=1, keepdims=True)
    allocation = safe_divide(first + second, totals, 0)
    second_totals = second.sum(axis=1, keepdims=True)
    excess = (second - second_totals * allocation).sum(axis=0)
    information = safe_divide(second_totals * (totals - second_totals), totals - 1, 0)
    variance = (information * allocation * (1 - allocation)).sum(axis=0)
    chi_square = safe_divide(excess**2, variance, 0).max()
    return bool(special.chdtrc(1, chi_square) * (transitions.arm_count - 1) < _LAG_ALPHA)


def _has_reverse_changes(transitions: _Transitions) -> bool:
    """Return whether units both enter and leave an arm in the same period."""
    is_change = (transitions.previous_arm >= 0) & (transitions.previous_arm != transitions.arm)
    entries = transitions.count_by_time(transitions.arm, is_change, MAX_PERIODS)
    exits = transitions.count_by_time(transitions.previous_arm, is_change, MAX_PERIODS)
    return bool(np.minimum(entries, exits).sum() > _MAX_REVERSE_RATE * entries.sum())


def _choose_method(
    transitions: _Transitions, *, is_by_unit: bool, needs_unit_trials: bool
) -> ReassignmentMethod | None:
    if not _is_sticky(transitions):
        return None
    if needs_unit_trials:
        return "first arm"
    if _has_lag(transitions) or _has_reverse_changes(transitions):
        return "previous arm"
    # The ramp admits further hash buckets, so arms are comparable at each time. Given the previous arm they
    # are not, since a unit that was away for longer is likelier to have been admitted meanwhile.
    return "time" if is_by_unit else None


def find_reassignments(profile: LogProfile, design: Design, *, is_per_unit: bool) -> dict[str, Reassignment]:
    """Return the experiments of `design` whose reassigned units would bias it, by name.

    Only an experiment with both crossovers and a changing allocation costs a query.
    """
    counts = design.units and design.units.unit_counts
    if not counts or design.has_unit_effects or design.is_crossover or design.is_propensity_weighted:
        return {}
    is_candidate = design.strata.is_adaptive & (
        counts.crossover > _NEGLIGIBLE_CROSSOVERS * np.sqrt(counts.total)
    )
    if not is_candidate.any():
        return {}
    rows = design.rows
    indices = {rows.groups[index].experiment: index for index in np.flatnonzero(is_candidate).tolist()}
    sampling_interval = int(rows.sum_by_group(rows.trial_counts)[is_candidate].min() // _SAMPLE_TRIALS)
    table = count_transitions(profile, list(indices), sampling_interval)
    is_rare = design.is_by_unit & (counts.crossover <= _MAX_RARE_CROSSOVER_RATE * counts.total)
    reassignments = {}
    for group, cells in zip(table.groups, table.get_group_slices(), strict=True):
        index = indices[group.experiment]
        method = _choose_method(
            _read_transitions(table, cells),
            is_by_unit=design.is_by_unit,
            needs_unit_trials=is_per_unit or is_rare[index],
        )
        if method:
            reassignments[group.experiment] = Reassignment(
                method, int(counts.total[index]), int(counts.crossover[index])
            )
    return reassignments
