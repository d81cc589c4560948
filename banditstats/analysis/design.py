"""The design of each experiment: its randomization unit, its time strata, and whether it needs weights."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Protocol, Self

import numpy as np

from banditstats.analysis.clustering import (
    UnitAnalysis,
    choose_unit_analysis,
    has_few_single_row_units,
    has_few_units,
    is_randomized_by_unit,
)
from banditstats.analysis.propensities import find_contextual_assignment
from banditstats.analysis.stratification import Stratification, stratify
from banditstats.arrays import Array, safe_divide
from banditstats.data.aggregation.statistics import CellClusters, ClusterKey, SufficientStatistics, Weighting
from banditstats.metrics.inputs import MetricInputs
from banditstats.stats.strata import MAX_PERIODS, MAX_STRATA

_MAX_BATCH_VALUES = 2_000_000  # of the moments of one batch, which bounds the memory of its comparisons


class Aggregator(Protocol):
    """A further pass over a log. Its result has the same groups as the statistics of the rows."""

    def __call__(
        self,
        *,
        by_unit: bool,
        weighting: Weighting = Weighting.NONE,
        clusters: ClusterKey | None = None,
        needed_groups: Array | None = None,
    ) -> SufficientStatistics:
        """Return the statistics with a unit or a row as a trial, and with cells split by any `clusters`.

        Groups other than `needed_groups` may have no cells.
        """
        ...


@dataclasses.dataclass(frozen=True, slots=True)
class Design:
    """A batch of experiments, or of segments, that have as many arms and are estimated in the same way.

    Attributes:
        group_indices: Their indices among all groups of the log.
        rows: The statistics with a row as a trial.
        units: The statistics with a unit as a trial. None if no unit has several rows.
        strata: Of the units if they are the randomization unit, and otherwise of the rows.
        weighted_strata: The same trials with weights, if the log has sampling weights or its propensities
            depend on context.
        is_crossover: Whether units change arms by design, as in a paired test or a stepped wedge.
        is_switchback: Whether `units` are blocks of time, and not the units of the log.
    """

    group_indices: Array
    rows: SufficientStatistics
    units: SufficientStatistics | None
    strata: Stratification
    weighted_strata: Stratification | None = None
    is_crossover: bool = False
    is_switchback: bool = False

    @property
    def is_by_unit(self) -> bool:
        """Whether the unit is the randomization unit."""
        return self.strata.statistics.is_by_unit

    @property
    def weighting(self) -> Weighting:
        """The weights with which arms are compared."""
        return self.compared_strata.statistics.weighting

    @property
    def is_propensity_weighted(self) -> bool:
        """Whether propensities depend on context, so that trials are weighted by their inverse."""
        return Weighting.INVERSE_PROPENSITY in self.weighting

    @property
    def has_sampling_weights(self) -> bool:
        """Whether the estimates are of a population, from which the log is a weighted sample."""
        return Weighting.SAMPLING in self.weighting

    @property
    def has_blocks(self) -> bool:
        """Whether arms are compared within the values of some columns."""
        return self.strata.statistics.blocks is not None

    @property
    def clusters(self) -> CellClusters | None:
        """The clusters of `compared_strata`, if variances come from a jackknife."""
        return self.compared_strata.statistics.clusters

    @property
    def has_unit_effects(self) -> bool:
        """Whether each unit is compared with itself."""
        return self.clusters is not None and self.clusters.has_effects

    @property
    def compared_strata(self) -> Stratification:
        """The strata within which arms are compared."""
        return self.weighted_strata or self.strata

    @property
    def assigned_counts(self) -> Array:
        """The randomized trials, with shape (experiment, arm)."""
        return self.strata.statistics.sum_by_arm(self.strata.statistics.trial_counts)

    def compute_mean_cluster_size(self) -> Array:
        """Return, by experiment, the size of the average row's unit: the design effect of row counts."""
        if not self.is_by_unit:
            return np.ones(len(self.group_indices))
        statistics = self.strata.statistics
        products = statistics.sum_by_group(next(iter(statistics.metrics.values())).moments.products)
        return np.asarray(np.maximum(safe_divide(products[:, 1, 1], products[:, 0, 1], 1), 1))

    def select_observed(self, inputs: MetricInputs) -> Self:
        """Return the design of the trials that have a value of one metric, with time strata of their own.

        Otherwise the arms would seem to get no traffic in the periods whose windows are still open.
        """
        rows = self.rows
        if not rows.has_unobserved_trials or (rows.metrics[inputs].moments.weight == rows.trial_counts).all():
            return self
        weighted = self.weighted_strata
        return dataclasses.replace(
            self,
            rows=rows.select_observed(inputs),
            units=self.units and self.units.select_observed(inputs),
            strata=stratify(self.strata.statistics.select_observed(inputs)),
            weighted_strata=weighted and _stratify_weighted(weighted.statistics.select_observed(inputs)),
        )

    def select(self, groups: Array) -> Self:
        """Return the design of `groups`, which are increasing indices into this batch."""
        if len(groups) == len(self.group_indices):
            return self
        weighted = self.weighted_strata
        return dataclasses.replace(
            self,
            group_indices=self.group_indices[groups],
            rows=self.rows.select(groups),
            units=self.units and self.units.select(groups),
            strata=stratify(self.strata.statistics.select(groups)),
            weighted_strata=weighted and _stratify_weighted(weighted.statistics.select(groups)),
        )


def _stratify_weighted(statistics: SufficientStatistics) -> Stratification:
    """Inverse propensities already correct for time, and need long strata for their sums to be stable."""
    is_propensity_weighted = Weighting.INVERSE_PROPENSITY in statistics.weighting
    return stratify(statistics, MAX_PERIODS if is_propensity_weighted else MAX_STRATA)


def partition_groups(*keys: Array) -> list[Array]:
    """Return the increasing indices of the groups with each combination of `keys`."""
    table = np.column_stack(keys).astype(float)
    if (table == table[0]).all():
        return [np.arange(len(table))]
    _, batch_index = np.unique(table, axis=0, return_inverse=True)
    order = np.argsort(batch_index, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(batch_index[order])) + 1)


def _partition_by_shape(rows: SufficientStatistics) -> list[Array]:
    """Return batches of bounded size whose groups have as many arms, and the same quantile knots."""
    arm_counts = np.array([len(arms) for arms in rows.arms])
    values_per_cell = max(metric.moments.products[0].size for metric in rows.metrics.values())
    group_values = np.bincount(rows.group_index, minlength=len(arm_counts)) * values_per_cell
    chunk_index = (np.cumsum(group_values) - group_values) // _MAX_BATCH_VALUES
    knots = [metric.knots for metric in rows.metrics.values() if metric.knots is not None]
    return partition_groups(arm_counts, chunk_index, *knots)


def aggregate_compared(
    design: Design, aggregate: Aggregator, weighting: Weighting, clusters: ClusterKey | None
) -> Design:
    """Return `design` with the statistics that it compares read again, with weights or by cluster."""
    if not (weighting or clusters):
        return design
    if clusters:
        statistics = aggregate(
            by_unit=design.is_by_unit,
            weighting=weighting,
            clusters=clusters,
            needed_groups=design.group_indices,
        )
    else:
        statistics = aggregate(by_unit=design.is_by_unit, weighting=weighting)
    statistics = statistics.select(design.group_indices)
    if weighting:
        return dataclasses.replace(design, weighted_strata=_stratify_weighted(statistics))
    return dataclasses.replace(design, strata=stratify(statistics))


def add_clusters(design: Design, aggregate: Aggregator, clusters: ClusterKey) -> Design:
    """Return `design` with the same trials and weights, and with a jackknife over `clusters`."""
    return aggregate_compared(design, aggregate, design.weighting, clusters)


def _split_by_unit_analysis(
    design: Design, units: SufficientStatistics, is_per_unit: bool
) -> Iterator[tuple[Design, UnitAnalysis]]:
    """`design` has rows as trials, and `units` has its groups."""
    assert units.unit_counts is not None
    has_repeated_units = units.unit_counts.returning > 0
    analyses = choose_unit_analysis(design.strata, units)
    is_sticky = is_randomized_by_unit(design.strata, units) & (analyses < UnitAnalysis.UNIT_EFFECTS)
    is_by_unit = has_repeated_units & (is_per_unit | is_sticky)
    for groups in partition_groups(has_repeated_units, is_by_unit, analyses * has_repeated_units):
        batch = design.select(groups)
        if not has_repeated_units[groups[0]]:
            yield from _split_single_row_units(batch)
            continue
        batch_units = units.select(groups)
        strata = stratify(batch_units) if is_by_unit[groups[0]] else batch.strata
        analysis = UnitAnalysis(analyses[groups[0]])
        is_crossover = analysis == UnitAnalysis.CROSSOVER
        yield (
            dataclasses.replace(batch, units=batch_units, strata=strata, is_crossover=is_crossover),
            analysis,
        )


def _split_single_row_units(design: Design) -> Iterator[tuple[Design, UnitAnalysis]]:
    is_few = has_few_single_row_units(design.rows)
    for groups in partition_groups(is_few):
        yield (
            design.select(groups),
            UnitAnalysis.JACKKNIFE if is_few[groups[0]] else UnitAnalysis.DELTA_METHOD,
        )


def infer_designs(
    rows: SufficientStatistics,
    aggregate: Aggregator,
    *,
    may_repeat_units: bool,
    is_per_unit: bool,
    weighting: Weighting = Weighting.NONE,
    has_unit: bool = False,
) -> Iterator[Design]:
    """Yield the experiments in batches of one design. A trial is one act of randomization.

    Args:
        rows: Of all experiments.
        aggregate: Called only if some experiment needs units or weights.
        may_repeat_units: Whether the log has a unit column that may have duplicates.
        is_per_unit: Whether the user asked for sums by unit, which makes the unit the trial.
        weighting: The weights that the user asked for. Inverse propensities are added where needed.
        has_unit: Whether the log has a unit column, even one without duplicates.
    """
    for indices in _partition_by_shape(rows):
        batch_rows = rows.select(indices)
        by_row = Design(indices, batch_rows, None, stratify(batch_rows))
        designs: Iterable[tuple[Design, UnitAnalysis]] = [(by_row, UnitAnalysis.DELTA_METHOD)]
        if may_repeat_units:
            designs = _split_by_unit_analysis(by_row, aggregate(by_unit=True).select(indices), is_per_unit)
        elif has_unit:
            designs = _split_single_row_units(by_row)
        for design, analysis in designs:
            is_contextual = find_contextual_assignment(design.strata)
            for groups in partition_groups(is_contextual):
                added = Weighting.INVERSE_PROPENSITY if is_contextual[groups[0]] else Weighting.NONE
                yield aggregate_compared(
                    design.select(groups), aggregate, weighting | added, analysis.clusters
                )


def inherit_designs(
    rows: SufficientStatistics, aggregate: Aggregator, parent: Design, segments: Array
) -> Iterator[Design]:
    """Yield `segments`, which are indices into `rows`, in batches with the design of their experiments."""
    parent_rows = rows.select(segments)
    for shape_groups in _partition_by_shape(parent_rows):
        has_repeated_units = np.zeros(len(shape_groups), bool)
        is_few = np.zeros(len(shape_groups), bool)
        if parent.units:
            units = aggregate(by_unit=True).select(segments[shape_groups])
            row_totals = parent_rows.sum_by_group(parent_rows.trial_counts)[shape_groups]
            has_repeated_units = units.sum_by_group(units.trial_counts) < row_totals
            is_few = has_few_units(units) & has_repeated_units & parent.is_by_unit
        for groups in partition_groups(has_repeated_units, is_few):
            indices = segments[shape_groups[groups]]
            batch_rows = rows.select(indices)
            batch_units = aggregate(by_unit=True).select(indices) if has_repeated_units[groups[0]] else None
            trials = batch_units if batch_units and parent.is_by_unit else batch_rows
            design = Design(indices, batch_rows, batch_units, stratify(trials))
            clusters = ClusterKey() if is_few[groups[0]] else None
            if parent.clusters:
                clusters = parent.clusters.key
            yield aggregate_compared(design, aggregate, parent.weighting, clusters)
