"""Sufficient statistics: the small tables of sums that replace a log's rows.

A *cell* holds the trials of one group (an experiment, or a segment of one), one arm, one time bin and one
*block* (a combination of values of the columns in `strata`). Arrays "by cell" have the cells along their
first axis, sorted by group.
"""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from banditstats.arrays import Array, reduce_by_group, sum_by_group
from banditstats.metrics.inputs import MetricInputs
from banditstats.stats.moments import Moments

NO_TIME = -1  # the bin index of trials without a time


class GroupKey(NamedTuple):
    """An experiment, or one segment of it. A log of one experiment has the name ""."""

    experiment: str = ""
    segment: str = ""


class Weighting(enum.Flag):
    """The factors of a trial's weight."""

    NONE = 0
    SAMPLING = enum.auto()
    INVERSE_PROPENSITY = enum.auto()


class Blocks(NamedTuple):
    """The blocks of a log with `strata`."""

    labels: Sequence[str]  # of the whole log
    indices: Array  # by cell, into `labels`


class ClusterKey(NamedTuple):
    """The clusters of a log: sets of trials that may be correlated. The default is the log's units."""

    sql: str = "unit"  # on a row; the rows where any other expression is NULL form one cluster
    has_effects: bool = False  # whether each has a fixed effect, so that it is compared with itself


class CellClusters(NamedTuple):
    """The clusters of statistics in which each cell lies within one."""

    indices: Array  # by cell; not negative, and distinct within a group
    key: ClusterKey | None = None  # of the pass that found them

    @property
    def has_effects(self) -> bool:
        """Whether each cluster is compared with itself."""
        return self.key is not None and self.key.has_effects


class AggregationSpec(NamedTuple):
    """The statistics that one pass over a log computes."""

    inputs: tuple[MetricInputs, ...]
    by_unit: bool = False  # a unit's rows in one arm are one trial
    weighting: Weighting = Weighting.NONE
    by_segment: bool = False
    clusters: ClusterKey | None = None  # cells are split by these too


@dataclasses.dataclass(frozen=True, slots=True)
class MetricStatistics:
    """One metric's sums, by cell.

    Attributes:
        moments: Of the vector (1, values − center, covariates). For units, of (1, row count, sums of the
            centered values, means of the covariates).
        center: What was subtracted from each value, so that its squares keep their precision.
        zero_counts: Trials whose first value is 0.
        one_counts: Trials whose first value is 1.
        cube_sums: The sum of the cubes of the centered first value.
        minimum: The smallest first value.
        maximum: The largest first value.
        covariates: The column behind each covariate term at the end of the vector.
        knots: For a quantile, the thresholds of its indicators, with shape (group, knot).
    """

    moments: Moments
    center: Array
    zero_counts: Array
    one_counts: Array
    cube_sums: Array
    minimum: Array
    maximum: Array
    covariates: tuple[str, ...] = ()
    knots: Array | None = None

    def select(self, cells: Array, groups: Array) -> Self:
        """Return the statistics of `cells`, which are all the cells of `groups`."""
        return dataclasses.replace(
            self,
            moments=self.moments[cells],
            zero_counts=self.zero_counts[cells],
            one_counts=self.one_counts[cells],
            cube_sums=self.cube_sums[cells],
            minimum=self.minimum[cells],
            maximum=self.maximum[cells],
            knots=None if self.knots is None else self.knots[groups],
        )


class PropensityStatistics(NamedTuple):
    """The propensities of the chosen arm, by cell. The two sums are 0 unless they are the weights."""

    trial_counts: Array  # of trials that have a propensity
    minimum: Array
    maximum: Array
    max_below_one: Array
    inverse_sums: Array
    inverse_square_sums: Array


class UnitCounts(NamedTuple):
    """Counts of units, by group. A unit that was in two arms counts once here, but is two trials."""

    total: Array
    returning: Array  # with several rows
    crossover: Array  # in several arms
    sequential: Array  # with at least four rows, whose arms follow one another in time
    impurity: Array  # the sum over units of rows × the Gini impurity of their arms; 0 without crossovers


@dataclasses.dataclass(frozen=True, slots=True)
class SufficientStatistics:
    """The trials of one or more groups, summed by cell. A group may have no cells.

    Attributes:
        groups: In natural order.
        arms: Each group's arm labels, in natural order. An arm may have no cells.
        group_index: By cell, an index into `groups`. It never decreases.
        arm_index: By cell, an index into the group's arms.
        bin_index: By cell, the rank of its time bin within the group, or `NO_TIME`.
        min_time: By cell, the earliest time, as the log stores it.
        max_time: By cell, the latest time.
        trial_counts: By cell.
        metrics: Each metric's statistics, by its inputs.
        propensities: None if the log has none.
        is_by_unit: Whether a trial is a unit, and not a row.
        unit_counts: Given for whole experiments, if `is_by_unit`.
        blocks: None unless the log has columns to stratify by.
        weighting: Of the metrics' moments.
        clusters: If set, comparisons take their variance from a jackknife over these.
        has_unobserved_trials: Whether some metric has no value by design in some trials, as while a window
            is open. Those trials still count for the allocation.
    """

    groups: Sequence[GroupKey]
    arms: Sequence[tuple[str, ...]]
    group_index: Array
    arm_index: Array
    bin_index: Array
    min_time: Array
    max_time: Array
    trial_counts: Array
    metrics: Mapping[MetricInputs, MetricStatistics]
    propensities: PropensityStatistics | None
    is_by_unit: bool
    unit_counts: UnitCounts | None
    blocks: Blocks | None = None
    weighting: Weighting = Weighting.NONE
    clusters: CellClusters | None = None
    has_unobserved_trials: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The number of groups and of arms. Use it only where all groups have as many arms."""
        return len(self.groups), len(self.arms[0])

    def compute_series_offsets(self) -> Array:
        """Return the index of each group's first series, and then the series count.

        A series is one arm of one group. Unlike `sum_by_arm`, this suits groups with unequal numbers of arms.
        """
        return np.cumsum([0, *map(len, self.arms)])

    def sum_by_arm(self, values: Array) -> Array:
        """Return sums with shape (group, arm, ...) of `values` by cell."""
        group_count, arm_count = self.shape
        sums = sum_by_group(self.group_index * arm_count + self.arm_index, values, group_count * arm_count)
        return sums.reshape(group_count, arm_count, *values.shape[1:])

    def reduce_by_arm(self, reducer: np.ufunc, values: Array) -> Array:
        """Return the `np.fmin` or `np.fmax` of `values` by cell, with shape (group, arm)."""
        group_count, arm_count = self.shape
        keys = self.group_index * arm_count + self.arm_index
        return reduce_by_group(reducer, keys, values, group_count * arm_count).reshape(self.shape)

    def sum_by_group(self, values: Array) -> Array:
        """Return sums with shape (group, ...) of `values` by cell."""
        return sum_by_group(self.group_index, values, len(self.groups))

    def find_cells(self, groups: Array) -> Array:
        """Return the indices of the cells of `groups`, in that order."""
        starts = np.searchsorted(self.group_index, groups, side="left")
        counts = np.searchsorted(self.group_index, groups, side="right") - starts
        return np.asarray(np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum()))

    def select_observed(self, inputs: MetricInputs) -> Self:
        """Return the statistics of one metric, in which only the trials that have its value count.

        Every cell stays, so that arrays by cell keep their shape. An empty cell loses its time bin.
        """
        metric = self.metrics[inputs]
        weights = metric.moments.weight
        # Sums of weights are no counts, so a weighted cell counts as a whole.
        trial_counts = self.trial_counts * (weights > 0) if self.weighting else weights
        return dataclasses.replace(
            self,
            bin_index=np.where(weights > 0, self.bin_index, NO_TIME),
            trial_counts=trial_counts,
            metrics={inputs: metric},
            has_unobserved_trials=False,
        )

    def select(self, groups: Array) -> Self:
        """Return the statistics of `groups`, which are increasing indices."""
        if len(groups) == len(self.groups):
            return self
        cells = self.find_cells(groups)
        propensities = self.propensities
        unit_counts = self.unit_counts
        return dataclasses.replace(
            self,
            groups=[self.groups[index] for index in groups.tolist()],
            arms=[self.arms[index] for index in groups.tolist()],
            group_index=np.searchsorted(groups, self.group_index[cells]),
            arm_index=self.arm_index[cells],
            bin_index=self.bin_index[cells],
            min_time=self.min_time[cells],
            max_time=self.max_time[cells],
            trial_counts=self.trial_counts[cells],
            metrics={inputs: metric.select(cells, groups) for inputs, metric in self.metrics.items()},
            propensities=propensities and PropensityStatistics(*(column[cells] for column in propensities)),
            unit_counts=unit_counts and UnitCounts(*(column[groups] for column in unit_counts)),
            blocks=self.blocks and self.blocks._replace(indices=self.blocks.indices[cells]),
            clusters=self.clusters and self.clusters._replace(indices=self.clusters.indices[cells]),
        )


class ExpectedAssignments(NamedTuple):
    """What the columns of every arm's propensity predict, on one experiment's rows that have them all."""

    arms: tuple[str, ...]
    expected_counts: Array
    observed_counts: Array


class DuplicateRows(NamedTuple):
    """One experiment's rows that equal an earlier row in every column, among those that were searched."""

    arm_counts: Array
    sampling_interval: int  # one row in this many was searched


@dataclasses.dataclass(frozen=True, slots=True)
class ExperimentProfile:
    """What the first pass found about the rows of each experiment.

    Attributes:
        statistics: With a row as a trial, and an experiment as a group.
        row_counts: By cell.
        filled_counts: For each reward column, the rows that have a value or lack one by design, by cell.
        missing_propensity_counts: By cell.
        assignments: By experiment. None without a column for each arm's propensity.
        duplicates: By experiment. None where equal rows may well be different visitors.
        has_unique_units: Whether no unit has several rows, so that a pass by unit would add nothing.
        pending_counts: For each requested reward that has any, the units whose window is open, by cell.
    """

    statistics: SufficientStatistics
    row_counts: Array
    filled_counts: Mapping[str, Array]
    missing_propensity_counts: Array
    assignments: Sequence[ExpectedAssignments | None]
    duplicates: Sequence[DuplicateRows | None]
    has_unique_units: bool = False
    pending_counts: Mapping[str, Array] = dataclasses.field(default_factory=dict)

    def select(self, experiments: Array) -> Self:
        """Return the profile of `experiments`, which are increasing indices."""
        if len(experiments) == len(self.statistics.groups):
            return self
        cells = self.statistics.find_cells(experiments)
        return dataclasses.replace(
            self,
            statistics=self.statistics.select(experiments),
            row_counts=self.row_counts[cells],
            filled_counts={column: counts[cells] for column, counts in self.filled_counts.items()},
            pending_counts={name: counts[cells] for name, counts in self.pending_counts.items()},
            missing_propensity_counts=self.missing_propensity_counts[cells],
            assignments=[self.assignments[index] for index in experiments.tolist()],
            duplicates=[self.duplicates[index] for index in experiments.tolist()],
        )
