"""Recognize the switchbacks among a log's experiments, from their cells."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from banditstats.analysis.design import Design
from banditstats.arrays import Array, safe_divide
from banditstats.data.aggregation.passes import LogProfile
from banditstats.data.aggregation.statistics import NO_TIME, SufficientStatistics
from banditstats.data.aggregation.time_encoding import TimeEncoding
from banditstats.data.switchback import RegionSource, Schedule, Switch, aggregate_by_unit_and_time
from banditstats.stats.block_grid import MIN_SWITCHES, BlockSequence, Exposures, find_block_sequence
from banditstats.stats.block_layout import choose_layout
from banditstats.stats.block_schedule import is_scheduled

_MAX_MIXING_RATIO = 0.5  # of the changes of arm between consecutive trials, to those of per-row randomization
_MAX_ARMS = 20
_MAX_ALLOCATION = 0.88
_MAX_REGIONS = 500
_MIN_REGION_TRIALS = 20
_MIN_CROSSOVER_RATE = 0.5  # of units that are regions
_MIN_REGIONAL_TIMES = 8  # with fewer blocks in each region, comparing regions with themselves has more power
_COUNTER_TOLERANCE = 0.02
_SCHEDULE_ALPHA = 1e-4
# Among few blocks, tests at that level could not tell a switchback from a bandit or a rollout.
_MAX_SHORT_BLOCKS = 40
_SHORT_SCHEDULE_ALPHA = 0.02
_DECLARED_SCHEDULE_ALPHA = 1e-6


class Switchback(NamedTuple):
    """One experiment's switchback. `region_labels` are indexed by the regions of `blocks`."""

    schedule: Schedule
    blocks: BlockSequence
    region_labels: Mapping[int, str]
    has_times_within_blocks: bool

    def list_switches(self, experiment: str) -> list[Switch]:
        """Return the blocks that start with a change of arm."""
        blocks = self.blocks
        regions = blocks.region[blocks.is_switch].tolist()
        numbers = blocks.number[blocks.is_switch].tolist()
        return [
            Switch(experiment, self.region_labels[region], number)
            for region, number in zip(regions, numbers, strict=True)
        ]


def _find_unmixed_groups(statistics: SufficientStatistics, cell_region: Array | None) -> Array:
    """Return the groups in which consecutive trials rarely differ in arm. Only those are searched."""
    group_count = len(statistics.groups)
    bin_counts = np.ones(group_count, int)
    np.maximum.at(bin_counts, statistics.group_index, statistics.bin_index + 2)
    bin_offsets = np.cumsum(bin_counts) - bin_counts
    cell_bin = bin_offsets[statistics.group_index] + statistics.bin_index + 1
    bin_group = np.repeat(np.arange(group_count), bin_counts)
    if cell_region is not None:
        codes, cell_bin = np.unique(cell_region * len(bin_group) + cell_bin, return_inverse=True)
        bin_group = bin_group[codes % len(bin_group)]
    timed_trials = statistics.trial_counts * (statistics.bin_index != NO_TIME)
    trials = np.bincount(cell_bin, timed_trials, len(bin_group))
    first_arm_trials = np.bincount(cell_bin, timed_trials * (statistics.arm_index == 0), len(bin_group))
    allocation = safe_divide(first_arm_trials, trials, 0)
    previous = np.roll(allocation, 1)
    changes = 2 * first_arm_trials * (1 - allocation) + allocation + previous - 2 * allocation * previous
    total = np.bincount(bin_group, trials, group_count)
    first_arm_total = np.bincount(bin_group, first_arm_trials, group_count)
    expected_changes = 2 * safe_divide(first_arm_total * (total - first_arm_total), total, 0)
    is_unmixed = np.bincount(bin_group, changes, group_count) < _MAX_MIXING_RATIO * expected_changes
    return np.flatnonzero(is_unmixed & (bin_counts > MIN_SWITCHES + 1))


def _list_exposures(
    statistics: SufficientStatistics, group: int, cell_region: Array | None, encoding: TimeEncoding
) -> Exposures:
    cells = statistics.find_cells(np.array([group]))
    cells = cells[(statistics.bin_index[cells] != NO_TIME) & (statistics.trial_counts[cells] > 0)]
    exposures = Exposures(
        region=np.zeros(len(cells), int) if cell_region is None else cell_region[cells],
        arm=statistics.arm_index[cells],
        start=encoding.to_seconds(statistics.min_time[cells]),
        end=encoding.to_seconds(statistics.max_time[cells]),
        trial_counts=statistics.trial_counts[cells],
        reward_sums=next(iter(statistics.metrics.values())).moments.products[cells, 0, 1],
    )
    return exposures.select(np.lexsort((exposures.arm, exposures.start + exposures.end, exposures.region)))


def _has_bandit_traffic(exposures: Exposures) -> bool:
    """Return whether there are many arms, or one has nearly all trials. It spares a bandit the search."""
    trial_counts = np.bincount(exposures.arm, exposures.trial_counts)
    return bool(len(trial_counts) > _MAX_ARMS or trial_counts.max() > _MAX_ALLOCATION * trial_counts.sum())


def _is_trial_counter(exposures: Exposures) -> bool:
    """Return whether the times number the trials. Blocks of so many trials are the batches of a bandit."""
    span = exposures.end.max() - exposures.start.min() + 1
    return bool(abs(span / exposures.trial_counts.sum() - 1) < _COUNTER_TOLERANCE)


def _choose_alpha(blocks: BlockSequence, is_declared: bool) -> float:
    if is_declared:
        return _DECLARED_SCHEDULE_ALPHA
    return _SHORT_SCHEDULE_ALPHA if len(blocks.arm) <= _MAX_SHORT_BLOCKS else _SCHEDULE_ALPHA


def _search_cells(
    profile: LogProfile, statistics: SufficientStatistics, region_source: RegionSource | None
) -> dict[str, Switchback]:
    """Return the switchbacks by experiment. With `region_source`, the blocks of `statistics` are regions."""
    encoding = profile.time_binning.encoding
    is_declared = profile.log.source.options.washout is not None
    regions = statistics.blocks if region_source else None
    cell_region = regions.indices if regions else None
    switchbacks = {}
    for group in _find_unmixed_groups(statistics, cell_region).tolist():
        exposures = _list_exposures(statistics, group, cell_region, encoding)
        if _has_bandit_traffic(exposures) or (encoding.kind == "step" and _is_trial_counter(exposures)):
            continue
        blocks = find_block_sequence(exposures, is_dated=encoding.is_dated)
        if blocks is None:
            continue
        # An arm that leads no block is a planned one without trials, or a mistyped label.
        numbered = blocks._replace(arm=np.unique(blocks.arm, return_inverse=True)[1])
        if not is_scheduled(numbered, _choose_alpha(blocks, is_declared)):
            continue
        time_count = len(np.unique(blocks.number))
        if region_source == "unit" and time_count < _MIN_REGIONAL_TIMES and not is_declared:
            continue
        layout = choose_layout(numbered, is_dated=encoding.is_dated)
        switchbacks[statistics.groups[group].experiment] = Switchback(
            schedule=Schedule(blocks.grid, layout, region_source),
            blocks=blocks,
            region_labels=dict(enumerate(regions.labels if regions else [""])),
            has_times_within_blocks=len(np.union1d(exposures.start, exposures.end)) > time_count,
        )
    return switchbacks


def _search_units(profile: LogProfile, design: Design, is_eligible: Array) -> dict[str, Switchback]:
    """Return the switchbacks whose regions are units. Only few large units that cross over cost a query."""
    counts = design.units and design.units.unit_counts
    if not counts:
        return {}
    rows = design.rows
    is_candidate = (
        is_eligible
        & (counts.total <= _MAX_REGIONS)
        & (counts.crossover >= _MIN_CROSSOVER_RATE * counts.total)
        & (rows.sum_by_group(rows.trial_counts) >= _MIN_REGION_TRIALS * counts.total)
    )
    if not is_candidate.any():
        return {}
    experiments = [rows.groups[index].experiment for index in np.flatnonzero(is_candidate).tolist()]
    statistics = aggregate_by_unit_and_time(profile, experiments, int(counts.total[is_candidate].sum()))
    return _search_cells(profile, statistics, "unit")


def find_switchbacks(profile: LogProfile, design: Design) -> dict[str, Switchback]:
    """Return the switchbacks among the experiments of `design`, by name."""
    rows = design.rows
    has_time = rows.sum_by_group(rows.bin_index >= MIN_SWITCHES) > 0
    if profile.log.source.schema.timestamp is None or not has_time.any():
        return {}
    switchbacks = _search_cells(profile, rows, None)
    if rows.blocks and len(switchbacks) < len(rows.groups):
        switchbacks = _search_cells(profile, rows, "strata") | switchbacks
    is_ordinary = np.array([group.experiment not in switchbacks for group in rows.groups])
    return switchbacks | _search_units(profile, design, is_ordinary & has_time)
