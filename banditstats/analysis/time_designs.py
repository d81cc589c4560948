"""Give switchbacks, and experiments with reassigned units, the rows and the design that they need."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.analysis.aggregator import create_aggregator
from banditstats.analysis.checks.allocation import check_sample_ratio
from banditstats.analysis.checks.findings import Check, ExcessiveCrossover
from banditstats.analysis.checks.strata import check_blocks
from banditstats.analysis.checks.time_findings import ReassignedUnits, RecurringSchedule, SwitchbackBlocks
from banditstats.analysis.checks.units import check_crossover
from banditstats.analysis.design import Aggregator, Design, add_clusters, infer_designs
from banditstats.analysis.reassignment import Reassignment, ReassignmentMethod, find_reassignments
from banditstats.analysis.settings import Settings
from banditstats.analysis.stratification import stratify
from banditstats.analysis.switchback import Switchback, find_switchbacks
from banditstats.data import reassignment as reassignment_rows
from banditstats.data import switchback as switchback_rows
from banditstats.data.aggregation.passes import LogProfile
from banditstats.data.aggregation.rewriting import select_experiments
from banditstats.data.aggregation.statistics import AggregationSpec, ClusterKey, Weighting
from banditstats.data.switchback import Schedule
from banditstats.durations import parse_duration
from banditstats.errors import InputError


class LogPart(NamedTuple):
    """Experiments whose further passes read the same rows.

    Attributes:
        profile: The rows.
        designs: The experiments, in batches.
        settings: With the planned size in this part's trials.
        checks: By the name of each experiment, the findings on its design. Empty for ordinary experiments.
    """

    profile: LogProfile
    designs: Sequence[Design]
    settings: Settings
    checks: Mapping[str, Sequence[Check]] = {}

    def get_checks(self, design: Design) -> list[Sequence[Check]]:
        """Return the findings of each experiment of `design`, which is one of `designs`."""
        return [self.checks.get(name, ()) for name in _list_experiments(design)]


def _list_experiments(design: Design) -> list[str]:
    return [group.experiment for group in design.rows.groups]


def _create_batch_aggregator(profile: LogProfile, design: Design) -> Aggregator:
    return create_aggregator(profile, AggregationSpec(tuple(design.rows.metrics)), design.rows.groups)


def _parse_washout(profile: LogProfile, switchbacks: Iterable[Switchback]) -> float | None:
    """Return the option `washout` in the unit of the blocks' length."""
    option = profile.log.source.options.washout
    if option is None:
        return None
    washout = parse_duration("washout", option, has_dates=profile.time_binning.encoding.is_dated)
    for switchback in switchbacks:
        length = switchback.schedule.grid.length
        if washout >= length:
            unit = "seconds" if profile.time_binning.encoding.is_dated else "steps"
            raise InputError(
                f"washout must be shorter than a block, which has {length:,g} {unit}, got {option!r}."
            )
        if not switchback.has_times_within_blocks:
            raise InputError(
                f"washout={option!r} needs times within a block, but the log has one time for each block."
            )
    return washout


def _convert_planned_size(settings: Settings, design: Design) -> Settings:
    """Return `settings` with a planned size in blocks, if it is nearer to the number of rows so far."""
    block_count = design.assigned_counts.sum(axis=1).mean()
    row_count = design.rows.sum_by_group(design.rows.trial_counts).mean()
    if settings.planned_size is None or settings.planned_size <= math.sqrt(block_count * row_count):
        return settings
    return dataclasses.replace(
        settings, monitoring=max(round(settings.planned_size * block_count / row_count), 2)
    )


def _check_block_split(switchback: Switchback, arms: Sequence[str], settings: Settings) -> list[Check]:
    """Return the test of a declared split on the arms' numbers of blocks, or nothing without one."""
    if settings.split in (None, "fixed"):
        return []
    counts = np.bincount(switchback.blocks.arm, minlength=len(arms))
    weights = np.array([settings.planned_weights.get(arm, 1.0) for arm in arms])
    return [check_sample_ratio(arms, counts, weights, "declared")]


def _check_named_strata(profile: LogProfile, design: Design, checks: Mapping[str, list[Check]]) -> None:
    """Append to `checks` the finding on the columns of `strata`, without the strata that the design adds."""
    if columns := profile.log.source.schema.columns_by_option.get("strata"):
        for index, name in enumerate(_list_experiments(design)):
            checks[name].append(check_blocks(design.rows, index, columns))


def _build_switchback_part(
    profile: LogProfile, inferred: Design, switchbacks: Mapping[str, Switchback], settings: Settings
) -> LogPart:
    """The experiments of `inferred` have one `Schedule`."""
    names = _list_experiments(inferred)
    schedule = switchbacks[names[0]].schedule
    numbered = switchback_rows.number_blocks(profile, schedule, names)
    rows = inferred.rows
    washout_counts: Mapping[str, int] = {}
    if washout := _parse_washout(profile, (switchbacks[name] for name in names)):
        switches = [switch for name in names for switch in switchbacks[name].list_switches(name)]
        washout_counts = switchback_rows.count_washout_rows(numbered, switches, washout)
        numbered = switchback_rows.exclude_washout(numbered, switches, washout)
        rows = _create_batch_aggregator(numbered, inferred)(by_unit=False)

    stratified = switchback_rows.stratify_blocks(numbered, schedule)
    aggregate = _create_batch_aggregator(stratified, inferred)
    blocks = aggregate(by_unit=True, clusters=schedule.cluster_key)
    design = Design(inferred.group_indices, rows, blocks, stratify(blocks), is_switchback=True)
    if inferred.has_sampling_weights:
        weighted = aggregate(by_unit=True, weighting=Weighting.SAMPLING, clusters=schedule.cluster_key)
        design = dataclasses.replace(design, weighted_strata=stratify(weighted))

    finding_type = RecurringSchedule if schedule.layout.cluster_kind == "slot" else SwitchbackBlocks
    checks: dict[str, list[Check]] = {}
    for name, arms in zip(names, rows.arms, strict=True):
        finding = finding_type(
            block_count=len(switchbacks[name].blocks.arm),
            block_length=schedule.grid.length,
            is_dated=profile.time_binning.encoding.is_dated,
            layout=schedule.layout,
            region_columns=profile.log.source.schema.columns_by_option.get(schedule.region_source or "", []),
            washout=washout,
            washout_row_count=washout_counts.get(name, 0),
        )
        checks[name] = [finding, *_check_block_split(switchbacks[name], arms, settings)]
    _check_named_strata(profile, inferred, checks)
    return LogPart(stratified, [design], _convert_planned_size(settings, design), checks)


def _infer_first_arm_designs(profile: LogProfile, inferred: Design, settings: Settings) -> list[Design]:
    aggregate = _create_batch_aggregator(profile, inferred)
    designs = infer_designs(
        aggregate(by_unit=False),
        aggregate,
        may_repeat_units=True,
        is_per_unit=settings.per == "unit",
        weighting=inferred.weighting,
    )
    return [
        dataclasses.replace(design, group_indices=inferred.group_indices[design.group_indices])
        for design in designs
    ]


def _cluster_rows_by_unit(profile: LogProfile, inferred: Design) -> Design:
    by_row = dataclasses.replace(
        inferred, group_indices=np.arange(len(inferred.group_indices)), strata=stratify(inferred.rows)
    )
    clustered = add_clusters(by_row, _create_batch_aggregator(profile, inferred), ClusterKey())
    return dataclasses.replace(clustered, group_indices=inferred.group_indices)


def _count_trials(designs: Iterable[Design]) -> dict[str, float]:
    return {
        name: count
        for design in designs
        for name, count in zip(
            _list_experiments(design), design.rows.sum_by_group(design.rows.trial_counts), strict=True
        )
    }


def _build_reassignment_part(
    profile: LogProfile, inferred: Design, reassignments: Mapping[str, Reassignment], settings: Settings
) -> LogPart:
    """The experiments of `inferred` have one `ReassignmentMethod`."""
    names = _list_experiments(inferred)
    method = reassignments[names[0]].method
    if method == "first arm":
        rewritten = reassignment_rows.assign_first_arm(profile, names)
        designs = _infer_first_arm_designs(rewritten, inferred, settings)
    else:
        rewrite = (
            reassignment_rows.stratify_by_previous_arm if method == "previous arm" else select_experiments
        )
        rewritten = rewrite(profile, names)
        designs = [_cluster_rows_by_unit(rewritten, inferred)]

    [column] = profile.log.source.schema.columns_by_option["unit"]
    all_trials = _count_trials([inferred])
    included_trials = _count_trials(designs)
    checks: dict[str, list[Check]] = {}
    for name, crossover in zip(names, check_crossover(inferred, column, None, settings), strict=True):
        finding = ReassignedUnits(column, reassignments[name], all_trials[name] - included_trials[name])
        checks[name] = [crossover if isinstance(crossover, ExcessiveCrossover) else finding]
    _check_named_strata(profile, inferred, checks)
    return LogPart(rewritten, designs, settings, checks)


def _validate_washout(profile: LogProfile, has_switchback: bool, settings: Settings) -> None:
    washout = profile.log.source.options.washout
    if washout is None or has_switchback:
        return
    if settings.per == "unit":
        raise InputError(
            'washout cannot be combined with per="unit": the trials of a switchback are its blocks.'
        )
    raise InputError(
        f"washout={washout!r} is for a switchback, and this log is none. A switchback has a time column,"
        " and all traffic is in one arm at a time, in blocks of equal length with at least three switches."
        " If regions were switched separately, name their column with strata or unit."
    )


def _partition_batch(
    design: Design, keys: Mapping[str, Schedule | ReassignmentMethod]
) -> Iterator[tuple[Schedule | ReassignmentMethod | None, Design]]:
    """Yield the experiments with each of `keys`, which is by name, and with None those that it lacks."""
    indices = defaultdict(list)
    for index, name in enumerate(_list_experiments(design)):
        indices[keys.get(name)].append(index)
    for key, groups in indices.items():
        yield key, design.select(np.array(groups))


def split_by_time_design(profile: LogProfile, designs: Iterable[Design], settings: Settings) -> list[LogPart]:
    """Return the experiments of `designs` by the rows that they need. Ordinary ones keep their designs.

    Raises:
        InputError: If the option `washout` is set, and no experiment is a switchback that it suits.
    """
    is_per_unit = settings.per == "unit"
    parts = []
    ordinary = []
    for design in designs:
        switchbacks = {} if is_per_unit else find_switchbacks(profile, design)
        reassignments = {}
        if len(switchbacks) < len(design.group_indices):
            reassignments = find_reassignments(profile, design, is_per_unit=is_per_unit)
        keys: dict[str, Schedule | ReassignmentMethod] = {
            name: reassignment.method for name, reassignment in reassignments.items()
        }
        keys |= {name: switchback.schedule for name, switchback in switchbacks.items()}
        for key, batch in _partition_batch(design, keys):
            if key is None:
                ordinary.append(batch)
            elif isinstance(key, Schedule):
                parts.append(_build_switchback_part(profile, batch, switchbacks, settings))
            else:
                parts.append(_build_reassignment_part(profile, batch, reassignments, settings))
    _validate_washout(profile, any(part.designs[0].is_switchback for part in parts), settings)
    return [LogPart(profile, ordinary, settings), *parts] if ordinary else parts
