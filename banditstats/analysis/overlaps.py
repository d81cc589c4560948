"""Tests on experiments that share units, for interaction and for dependent assignment."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from banditstats.analysis.comparison import ArmComparer
from banditstats.analysis.design import Design, partition_groups
from banditstats.analysis.estimation import find_binary_experiments, prepare_metric
from banditstats.analysis.pipeline import ScannedLog, infer_log_designs
from banditstats.analysis.segment_effects import compare_segments, compute_family_heterogeneity
from banditstats.analysis.segmentation import create_design_reader
from banditstats.analysis.settings import Settings
from banditstats.analysis.specs import MetricSpec
from banditstats.analysis.tables.grouped import GroupedColumns, create_empty_columns, merge_columns
from banditstats.analysis.tables.segments import COMPARISON_COLUMNS, build_comparison_columns
from banditstats.arrays import Array
from banditstats.data.aggregation.passes import LogProfile
from banditstats.data.aggregation.segments import aggregate_segments
from banditstats.data.overlaps import (
    MIN_SHARED_UNITS,
    ExperimentPair,
    JointAssignments,
    UnitAssignments,
    has_shared_units,
    parse_segment_label,
)

MAX_OVERLAP_ARMS = 20  # the table of a pair has the product of its arm counts
_MIN_EXPECTED_UNITS = 5  # Cochran's rule for a cell of a χ² test
_COLUMNS = (
    *("experiment", "other", "shared_units", "other_arm", *COMPARISON_COLUMNS),
    *("interaction_pvalue", "assignment_pvalue"),
)


@dataclasses.dataclass(frozen=True, eq=False)
class Overlaps:
    """The tests on all pairs of experiments that share units.

    Attributes:
        columns: A row for each ordered pair, arm of the other experiment and variant, on the first metric.
        pair_count: The unordered pairs that were tested.
        is_truncated: Whether further pairs were left out.
    """

    columns: dict[str, Array] = dataclasses.field(
        default_factory=lambda: create_empty_columns(_COLUMNS).columns
    )
    pair_count: int = 0
    is_truncated: bool = False


def _list_testable_designs(profile: LogProfile, settings: Settings) -> Iterator[Design]:
    """Yield the experiments in which a unit has one arm, since only there does the arm describe the unit."""
    for design in infer_log_designs(profile, settings):
        _, arm_count = design.rows.shape
        is_large = design.assigned_counts.sum(axis=1) >= MIN_SHARED_UNITS
        if (
            (design.is_by_unit or design.units is None)
            and 2 <= arm_count <= MAX_OVERLAP_ARMS
            and is_large.any()
        ):
            yield design.select(np.flatnonzero(is_large))


def _select_experiments(designs: Sequence[Design], names: set[str]) -> Iterator[Design]:
    for design in designs:
        groups = np.flatnonzero([group.experiment in names for group in design.rows.groups])
        if len(groups):
            yield design.select(groups)


def _compute_assignment_pvalues(table: JointAssignments, pair_count: int) -> Array:
    """Return, by pair, the p-value of Pearson's χ² test. Stratified expectations make it conservative."""
    pvalues = np.full(pair_count, np.nan)
    is_tested = table.expected_counts >= _MIN_EXPECTED_UNITS
    for pair_index in np.unique(table.pair_index[is_tested]).tolist():
        cells = is_tested & (table.pair_index == pair_index)
        expected = table.expected_counts[cells]
        statistic = ((table.observed_counts[cells] - expected) ** 2 / expected).sum()
        degrees_of_freedom = (len(set(table.arms[cells])) - 1) * (len(set(table.other_arms[cells])) - 1)
        if degrees_of_freedom:
            pvalues[pair_index] = special.chdtrc(degrees_of_freedom, statistic)
    return pvalues


def _create_comparers(design: Design, spec: MetricSpec, settings: Settings) -> Iterator[ArmComparer]:
    is_per_unit = settings.per == "unit"
    is_binary = find_binary_experiments(spec, design, is_per_unit=is_per_unit)
    for groups in partition_groups(is_binary):
        batch = design.select(groups)
        boundary = settings.create_boundary(batch.assigned_counts.sum(axis=1))
        data = prepare_metric(
            spec, batch, boundary, is_per_unit=is_per_unit, is_binary=bool(is_binary[groups[0]])
        )
        yield ArmComparer(data, np.array([settings.find_control(arms) for arms in batch.rows.arms]))


def _build_rows(
    comparer: ArmComparer,
    segments: Sequence[Design],
    pairs: Sequence[ExperimentPair],
    assignment_pvalues: Array,
) -> GroupedColumns:
    """Return the rows of one metric, grouped by their index into `pairs`."""
    comparisons = compare_segments(comparer, segments, np.ones(len(comparer.control), int))
    assert comparisons is not None
    indices, other_arms = zip(*map(parse_segment_label, comparisons.labels), strict=True)
    pair_index = np.array(indices)
    experiments, others, unit_counts = np.array(pairs, object)[pair_index].T
    interaction = compute_family_heterogeneity(comparer, comparisons, pair_index)
    if comparer.data.design.is_propensity_weighted:  # a shared context makes sound assignments dependent
        assignment_pvalues = np.full(len(pairs), np.nan)
    columns = {
        "experiment": experiments,
        "other": others,
        "shared_units": unit_counts.astype(np.int64),
        "other_arm": np.array(other_arms, object),
        **build_comparison_columns(comparer, comparisons),
        "interaction_pvalue": np.minimum(interaction.pvalue * len(pairs), 1),
        "assignment_pvalue": np.minimum(assignment_pvalues[pair_index] * len(pairs), 1),
    }
    order = np.argsort(pair_index, kind="stable")
    return GroupedColumns(pair_index[order], {name: values[order] for name, values in columns.items()})


def _analyze_pairs(
    scanned: ScannedLog,
    settings: Settings,
    assignments: UnitAssignments,
    pairs: Sequence[ExperimentPair],
    designs: Sequence[Design],
) -> dict[str, Array]:
    """Compare each experiment's arms within the arms of the other, as if those were segments."""
    is_adaptive = any(design.strata.is_adaptive.any() for design in designs)
    joint_assignments = assignments.count_joint_assignments(pairs, by_period=is_adaptive)
    assignment_pvalues = _compute_assignment_pvalues(joint_assignments, len(pairs))
    group_count = len(pairs) * max(design.rows.shape[1] for design in designs)
    add_segment = functools.partial(assignments.add_segment, pairs)
    read_designs = create_design_reader(aggregate_segments(scanned.profile, add_segment, group_count))
    [spec] = scanned.specs
    parts = []
    for design in designs:
        segments = read_designs(design)
        for comparer in _create_comparers(design, spec, settings):
            parts.append(_build_rows(comparer, segments, pairs, assignment_pvalues))
    return merge_columns(parts).columns


def _select_first_metric(scanned: ScannedLog) -> ScannedLog:
    """A row is repeated for each other experiment of its unit, so all metrics would take too much memory."""
    spec = scanned.specs[0]
    experiments = scanned.profile.experiments
    rows = experiments.statistics
    rows = dataclasses.replace(rows, metrics={spec.metric.inputs: rows.metrics[spec.metric.inputs]})
    return ScannedLog(
        [spec], scanned.profile._replace(experiments=dataclasses.replace(experiments, statistics=rows))
    )


def analyze_overlaps(scanned: ScannedLog, settings: Settings) -> Overlaps:
    """Return the tests on the experiments of an open log that share units, with Bonferroni's correction."""
    prepared = scanned.profile.log
    if not has_shared_units(prepared.source):
        return Overlaps()
    scanned = _select_first_metric(scanned)
    designs = list(_list_testable_designs(scanned.profile, settings))
    experiments = [group.experiment for design in designs for group in design.rows.groups]
    if len(experiments) < 2:
        return Overlaps()
    # A unit's rows may be in different files, so the joins cannot run on each file by itself.
    log = dataclasses.replace(prepared.source, executor=None)
    scanned = scanned._replace(profile=scanned.profile._replace(log=prepared._replace(source=log)))
    with contextlib.closing(UnitAssignments(log, experiments)) as assignments:
        pairs, is_truncated = assignments.select_pairs()
        if not pairs:
            return Overlaps(is_truncated=is_truncated)
        paired_designs = list(_select_experiments(designs, {pair.experiment for pair in pairs}))
        columns = _analyze_pairs(scanned, settings, assignments, pairs, paired_designs)
    return Overlaps(columns, len(pairs) // 2, is_truncated)
