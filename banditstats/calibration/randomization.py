"""Infer from a log's rows how it was randomized.

This reads the rows, and not the design that the analysis inferred, so that copies can expose a wrong design.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, combine_codes, safe_divide
from banditstats.calibration.blocks import (
    Assignments,
    Blocks,
    assign_blocks,
    compute_allocations,
)
from banditstats.calibration.schemes import (
    BinomialTotals,
    SchedulePermutation,
    Scheme,
    UnitKind,
    UnitPermutation,
)
from banditstats.calibration.switchback import find_time_blocks
from banditstats.data.aggregation.time_encoding import TimeEncoding
from banditstats.data.copies import MISSING_LABEL, LogRows
from banditstats.data.schema.fields import Schema
from banditstats.errors import InputError

_MIN_ROW_REDRAW_RATE = 0.9  # from here on, every row counts as randomized by itself
_MAX_SCHEDULE_REDRAW_RATE = 0.5
_MIN_SCHEDULE_UNITS = 6  # fewer units have under 720 permutations
_MIN_PANEL_COVERAGE = 0.8  # of the log's time range by a typical unit, and of all pairs of unit and time
_MIN_CROSSOVER_PROPORTION = 0.95  # of units, if the design gives every unit several arms
_MAX_WEIGHT_EXCESS_Z = 4


class _Redraws(NamedTuple):
    """How often a returning unit's arm was drawn again.

    Attributes:
        rate: The switches of arm over those expected if every row were randomized.
        episode_index: By row, its run of one unit's rows between two draws.
    """

    rate: float
    episode_index: Array


def _read_assignments(rows: LogRows, schema: Schema, encoding: TimeEncoding) -> Assignments:
    stratum_codes = [rows.columns[field.alias] - MISSING_LABEL for field in schema.strata]
    return Assignments(
        arm_index=rows.columns["arm"].astype(int),
        time=encoding.to_seconds(rows.columns.get("instant", np.full(rows.row_count, np.nan))),
        stratum_index=functools.reduce(combine_codes, stratum_codes, np.zeros(rows.row_count, int)),
        trial_counts=rows.trial_counts,
    )


def _find_propensities(rows: LogRows) -> Array | None:
    """Return every arm's propensity with shape (row, arm), if they vary and the log determines them."""
    arm_index = rows.columns["arm"]
    if rows.arm_propensities is not None:
        known = np.nan_to_num(rows.arm_propensities)
        propensities = safe_divide(known, known.sum(axis=1, keepdims=True))
    elif "propensity" in rows.columns and len(rows.labels["arm"]) == 2:
        chosen = np.minimum(rows.columns["propensity"], 1)
        weights = 1 / chosen[chosen > 0]
        # The mean weight estimates the number of arms on offer, which is larger if the log omits some.
        if (
            not len(weights)
            or weights.mean() > 2 + _MAX_WEIGHT_EXCESS_Z * weights.std() / len(weights) ** 0.5
        ):
            return None
        propensities = np.where(arm_index[:, None] == np.arange(2), chosen[:, None], 1 - chosen[:, None])
    else:
        return None
    is_constant = np.allclose(np.fmin.reduce(propensities), np.fmax.reduce(propensities), equal_nan=True)
    return None if is_constant else propensities


def _permute_units(
    rows: LogRows,
    assignments: Assignments,
    unit_index: Array,
    unit_kind: UnitKind,
    candidate_rows: Array | None = None,
) -> UnitPermutation:
    """Return the scheme for the units in `unit_index`, which has consecutive integers by row.

    A unit's logged assignment is that of its first row among `candidate_rows`, or else among all.
    """
    _, first_rows = np.unique(unit_index, return_index=True)
    if candidate_rows is not None:
        units, candidate_indices = np.unique(unit_index[candidate_rows], return_index=True)
        first_rows[units] = candidate_rows[candidate_indices]
    blocks = assign_blocks(assignments.select_units(first_rows))
    propensities = _find_propensities(rows)
    return UnitPermutation(
        unit_kind=unit_kind,
        unit_count=len(first_rows),
        row_block=blocks.block_index[unit_index],
        is_by_time=blocks.is_by_time,
        unit_index=unit_index,
        first_rows=first_rows,
        unit_block=blocks.block_index,
        propensities=None if propensities is None else propensities[first_rows],
    )


def _find_switchback(
    rows: LogRows, assignments: Assignments, region_index: Array, encoding: TimeEncoding
) -> Scheme | None:
    block_index = find_time_blocks(assignments, region_index, is_dated=encoding.is_dated)
    if block_index is None:
        return None
    # The first trials after a switch may be sessions in the previous arm, so they do not tell a block's arm.
    block_arm = compute_allocations(block_index, assignments).argmax(axis=1)
    typical_rows = np.flatnonzero(assignments.arm_index == block_arm[block_index])
    return _permute_units(rows, assignments, block_index, "time_block", typical_rows)


def _estimate_redraws(
    unit_index: Array, assignments: Assignments, blocks: Blocks, generator: np.random.Generator
) -> _Redraws:
    """Model a unit as drawing its arm again at a constant rate, and sample the draws that kept the arm."""
    # Rows with equal times are sorted by arm, which would hide switches.
    order = np.lexsort((generator.random(len(unit_index)), assignments.time, unit_index))
    arm_index = assignments.arm_index[order]
    is_return = np.diff(unit_index, prepend=-1) == 0
    previous_arm = np.roll(arm_index, 1)
    is_switch = is_return & (arm_index != previous_arm)
    stay_probability = compute_allocations(blocks.block_index, assignments)[
        blocks.block_index[order], previous_arm
    ]
    rate = float(safe_divide(is_switch.sum(), (1 - stay_probability)[is_return].sum(), 1))
    unseen_probability = min(rate, 1) * stay_probability
    is_unseen_draw = generator.random(len(order)) * (1 - rate + unseen_probability) < unseen_probability
    episode_index = np.empty(len(order), int)
    episode_index[order] = np.cumsum(~is_return | is_switch | is_unseen_draw) - 1
    return _Redraws(rate, episode_index)


def _find_schedules(unit_index: Array, assignments: Assignments, redraw_rate: float) -> Scheme | None:
    """Return the scheme for units that are observed throughout, and whose arms are functions of time."""
    _, first_rows, row_counts = np.unique(unit_index, return_index=True, return_counts=True)
    times, time_index = np.unique(assignments.time, return_inverse=True)
    spans = time_index[first_rows + row_counts - 1] - time_index[first_rows] + 1
    if len(first_rows) < _MIN_SCHEDULE_UNITS or np.median(spans) < max(_MIN_PANEL_COVERAGE * len(times), 2):
        return None
    cell_index = combine_codes(unit_index, time_index)
    has_one_arm_per_cell = combine_codes(cell_index, assignments.arm_index).max() == cell_index.max()
    is_panel = cell_index.max() + 1 >= _MIN_PANEL_COVERAGE * len(first_rows) * len(times)
    if not has_one_arm_per_cell or not (is_panel or redraw_rate < _MAX_SCHEDULE_REDRAW_RATE):
        return None
    return SchedulePermutation(
        unit_kind="schedule",
        unit_count=len(first_rows),
        row_block=assign_blocks(assignments).block_index,
        time_index=time_index,
        first_rows=first_rows,
        unit_block=assignments.stratum_index[first_rows],
    )


def _infer_crossover_scheme(
    rows: LogRows,
    assignments: Assignments,
    crossover_proportion: float,
    encoding: TimeEncoding,
    generator: np.random.Generator,
) -> Scheme:
    """Return the scheme of a log in which some units have several arms."""
    unit_index = rows.columns["unit"]
    blocks = assign_blocks(assignments)
    redraws = _estimate_redraws(unit_index, assignments, blocks, generator)
    has_propensities = "propensity" in rows.columns
    if not has_propensities and (schedules := _find_schedules(unit_index, assignments, redraws.rate)):
        return schedules
    has_few_units = unit_index[-1] < _MIN_SCHEDULE_UNITS - 1
    if has_few_units and (switchback := _find_switchback(rows, assignments, unit_index, encoding)):
        return switchback
    scheme = _permute_units(rows, assignments, redraws.episode_index, "episode")
    if redraws.rate >= _MIN_ROW_REDRAW_RATE:
        scheme = _permute_units(rows, assignments, np.arange(rows.row_count), "row")
    if crossover_proportion < _MIN_CROSSOVER_PROPORTION or scheme.is_by_time or has_propensities:
        return scheme
    row_block = combine_codes(unit_index, assignments.stratum_index)
    return dataclasses.replace(
        scheme, is_within_unit=True, row_block=row_block, unit_block=row_block[scheme.first_rows]
    )


def _infer_totals_scheme(rows: LogRows, schema: Schema, assignments: Assignments) -> Scheme:
    if schema.dispersion:
        raise InputError(
            "Rows of means do not hold the single values that an A/A test reassigns, and values simulated"
            " from a mean and an sd would test only that assumption. Pass the log with a row for each trial,"
            " or name the column of clusters that were assigned whole with unit."
        )
    blocks = assign_blocks(assignments)
    return BinomialTotals(
        unit_kind="trial",
        unit_count=int(rows.trial_counts.sum()),
        row_block=blocks.block_index,
        is_by_time=blocks.is_by_time,
        reward_aliases=tuple(dict.fromkeys(field.alias for field in schema.rewards.values())),
    )


def infer_scheme(
    rows: LogRows, schema: Schema, encoding: TimeEncoding, generator: np.random.Generator
) -> Scheme:
    """Return the scheme that reproduces the log's randomization units and allocation.

    Raises:
        InputError: If the rows are means, and no unit or time block contains whole rows.
    """
    assignments = _read_assignments(rows, schema, encoding)
    row_index = np.arange(rows.row_count)
    unit_index = rows.columns.get("unit", row_index)
    is_switch = (np.diff(unit_index) == 0) & (np.diff(assignments.arm_index) != 0)
    unit_count = unit_index[-1] + 1
    crossover_proportion = len(np.unique(unit_index[1:][is_switch])) / unit_count
    has_clusters = unit_count < rows.row_count or (schema.unit is not None and schema.trials is not None)
    if has_clusters and not crossover_proportion:
        return _permute_units(rows, assignments, unit_index, "unit")
    region_candidates = [np.zeros(rows.row_count, int)]
    if schema.strata:
        region_candidates.append(assignments.stratum_index)
    for region_index in region_candidates:
        if switchback := _find_switchback(rows, assignments, region_index, encoding):
            return switchback
    if has_clusters:
        return _infer_crossover_scheme(rows, assignments, crossover_proportion, encoding, generator)
    if schema.trials:
        return _infer_totals_scheme(rows, schema, assignments)
    return _permute_units(rows, assignments, row_index, "row")
