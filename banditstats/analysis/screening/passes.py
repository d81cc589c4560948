"""The two passes of the screen: every column on a sample, and then the doubtful ones on all rows."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.analysis.screening import balance, row_order
from banditstats.analysis.screening.category_rules import may_hide_bias
from banditstats.analysis.screening.category_table import CategoryTable
from banditstats.analysis.screening.finding_list import FindingList, SignificanceLevels
from banditstats.analysis.screening.precedence import ColumnTables, apply_rules, is_doubtful
from banditstats.analysis.screening.profiles import (
    ColumnProfile,
    bin_numbers,
    merge_rare_values,
    profile_column,
    profile_row_order,
)
from banditstats.analysis.screening.propensities import clear_logged_propensities
from banditstats.analysis.screening.suspects import Cleared, ColumnFinding
from banditstats.analysis.screening.trials import ScreenedTrials
from banditstats.analysis.screening.value_rules import (
    ValueTable,
)
from banditstats.arrays import Array
from banditstats.data.names import find_control_index, get_natural_sort_key
from banditstats.data.relation import LogRelation
from banditstats.data.screening.aggregation import GroupingKey, aggregate_columns
from banditstats.data.screening.cells import Cells, Coding, encode_numbers
from banditstats.data.screening.columns import SpareColumn, TrialUnit
from banditstats.data.screening.sample import RowSample

_LOG_ALPHA = 1e-4  # for one column, shared between the experiments of a portfolio
_MIN_ALPHA = 1e-6
# A thinner sample clears no column. A stride may skip an arm, and a range of sorted rows may have only one.
_MIN_SAMPLED_TRIALS = 1_000
_MIN_SAMPLED_ARM_VARIANCE = 100  # summed over the trials; 200 trials of an even split have it
_MIN_SAMPLED_TRIALS_PER_BLOCK = 10
# Of a column with many values, so many rows or so many values are summed, whichever is more.
_MIN_SUMMED_ROWS = 50_000
_MIN_SUMMED_ROWS_PER_EXPERIMENT = 200
_MIN_SUMMED_VALUES = 500

type FindingsByExperiment = dict[str, ColumnFinding]


class ScreenConfig(NamedTuple):
    """What the screen knows about a log, apart from its rows.

    Attributes:
        is_weighted: Whether the named experiment's propensities account for any column that predicts the arm.
        control: The control arm that the user named.
        experiment_count: Of the whole log. A sample may lack some.
        reward_count: The rewards that share the level of the tests against the log's first one.
    """

    is_weighted: Callable[[str], bool]
    control: str | None
    experiment_count: int
    reward_count: int = 1


class _Candidate(NamedTuple):
    """A column after the first pass.

    Attributes:
        column: None for the row order.
        profile: Its content in the sample.
        findings: On the sample, until those on all rows replace them.
        needs_all_rows: Whether the sample is inconclusive.
        value_fraction: The proportion of its values to sum over all rows.
        is_reward_predictor_only: Whether the sole doubt is an imbalance too small for the sample to show.
    """

    column: SpareColumn | None
    profile: ColumnProfile
    findings: FindingsByExperiment
    needs_all_rows: bool = False
    value_fraction: float = 1
    is_reward_predictor_only: bool = False


class ScreenResult(NamedTuple):
    """The findings on each column by name, and on the row order. An absent experiment has no trials."""

    columns: dict[str, FindingsByExperiment]
    row_order: FindingsByExperiment


def _categorize(trials: ScreenedTrials, coding: Coding, profile: ColumnProfile) -> CategoryTable:
    if profile.edges is None:
        return CategoryTable(trials, merge_rare_values(coding, trials.cells.trials))
    return CategoryTable(trials, bin_numbers(coding, profile.edges), is_binned=True)


@dataclasses.dataclass(frozen=True)
class Screen:
    """The screen of some columns of one log.

    Attributes:
        log: After its first pass.
        sample: Has the columns.
        unit: The rows that are one trial, if not each row.
        config: What the analysis has found out.
    """

    log: LogRelation
    sample: RowSample
    unit: TrialUnit | None
    config: ScreenConfig

    @property
    def _levels(self) -> SignificanceLevels:
        return SignificanceLevels(
            max(_LOG_ALPHA / self.config.experiment_count, _MIN_ALPHA), self.config.reward_count
        )

    @functools.cached_property
    def _trials(self) -> ScreenedTrials:
        return self._prepare_trials(self.sample.cells, self.sample.experiments, self.sample.arms)

    @functools.cached_property
    def _is_sample_thin(self) -> bool:
        """Whether the sample has too few trials to compare: in an experiment, a block or a stratum."""
        cells = self.sample.cells
        row_count = cells.row_counts.sum()
        if self.log.schema.experiment or row_count < _MIN_SAMPLED_TRIALS:
            return True
        has_small_blocks = row_count < _MIN_SAMPLED_TRIALS_PER_BLOCK * (cells.block_index.max() + 1)
        return bool(has_small_blocks or self._trials.arm_counts.variance.sum() < _MIN_SAMPLED_ARM_VARIANCE)

    def _prepare_trials(self, cells: Cells, experiments: Sequence[str], arms: list[str]) -> ScreenedTrials:
        @functools.cache
        def find_control(arm_indices: frozenset[int]) -> int:
            labels = sorted((arms[index] for index in arm_indices), key=get_natural_sort_key)
            control = (
                self.config.control if self.config.control in labels else labels[find_control_index(labels)]
            )
            return arms.index(control)

        experiment_arms: list[set[int]] = [set() for _ in experiments]
        for key in np.unique(cells.experiment_index * len(arms) + cells.arm_index).tolist():
            experiment_arms[key // len(arms)].add(key % len(arms))
        control_index = [find_control(frozenset(indices)) if indices else 0 for indices in experiment_arms]
        is_totals = self.log.schema.trials is not None and self.unit is None
        return ScreenedTrials(cells, np.array(control_index), is_totals)

    def _classify(
        self, tables: ColumnTables, profile: ColumnProfile, experiments: Sequence[str]
    ) -> FindingList:
        is_weighted = np.array(list(map(self.config.is_weighted, experiments)))
        return apply_rules(tables, profile, is_weighted, self._levels)

    def _choose_value_fraction(self, coding: Coding) -> float:
        """Return the proportion of a column's values to sum. Their number is Chao's (1984) estimate."""
        frequencies = np.bincount(
            np.bincount(coding.codes, self.sample.cells.row_counts).astype(int), minlength=3
        )
        value_count = frequencies[1:].sum() + frequencies[1] ** 2 / (2 * (frequencies[2] + 1))
        row_count = max(_MIN_SUMMED_ROWS, _MIN_SUMMED_ROWS_PER_EXPERIMENT * self.config.experiment_count)
        return float(min(max(row_count / self.log.estimated_row_count, _MIN_SUMMED_VALUES / value_count), 1))

    def _screen_sample(
        self, column: SpareColumn | None, coding: Coding, profile: ColumnProfile
    ) -> _Candidate:
        trials = self._trials
        experiments = self.sample.experiments
        if profile.is_row_number and not self._is_interleaved.any():  # the index of a file sorted by arm
            return _Candidate(column, profile, dict.fromkeys(experiments, Cleared("unique_id")))
        values = ValueTable(trials, coding) if profile.may_be_id else None
        tables = ColumnTables(
            values, _categorize(trials, coding, profile), has_single_rows=not trials.is_totals
        )
        findings = self._classify(tables, profile, experiments)
        candidate = _Candidate(column, profile, dict(zip(experiments, findings.findings, strict=True)))
        if self.sample.is_complete:
            return candidate
        is_inconclusive = self._is_sample_thin or is_doubtful(tables, profile, findings)
        if not is_inconclusive and (findings.is_settled or not may_hide_bias(tables.categories, profile)):
            return candidate
        return candidate._replace(
            needs_all_rows=True,
            value_fraction=self._choose_value_fraction(coding),
            is_reward_predictor_only=not is_inconclusive,
        )

    def _screen_row_order(self) -> _Candidate | None:
        if row_order.follows_time(self.sample.cells.time) or not self._is_interleaved.any():
            return None
        if self.sample.is_complete:
            positions = row_order.compute_progress(self._trials)
        elif self._trials.is_totals:  # a sample separates the arms of one day
            return None
        else:
            positions = self.sample.positions + 1
        return self._screen_sample(None, encode_numbers(positions), profile_row_order(positions))

    @functools.cached_property
    def _is_interleaved(self) -> Array:
        return row_order.find_interleaved_experiments(self._trials)

    def _drop_balanced(self, candidates: list[_Candidate]) -> list[_Candidate]:
        """Return `candidates` without those that row counts clear, if that may spare the full scan."""
        columns = [
            (candidate.column, candidate.profile)
            for candidate in candidates
            if candidate.column and candidate.is_reward_predictor_only
        ]
        # The rows of a unit are not independent, so their counts would nearly always seem unbalanced.
        if self.unit or not columns or len(columns) < len(candidates):
            return candidates
        if not balance.can_test_balance(self.log, columns):
            return candidates
        balanced_names = balance.find_balanced_columns(self.log, columns)
        return [candidate for candidate in candidates if candidate.profile.name not in balanced_names]

    def _screen_all_rows(self, candidates: Sequence[_Candidate]) -> None:
        """Replace the findings of `candidates` with those on all rows."""
        keys: list[GroupingKey] = []
        for column, profile, _, _, value_fraction, _ in candidates:
            if profile.edges is not None:
                keys.append(GroupingKey(column, edges=profile.edges))
            if profile.edges is None or profile.may_be_id:
                keys.append(GroupingKey(column, value_fraction=value_fraction))
        experiments, arms, coded_tables = aggregate_columns(
            self.log, self.sample, keys, self.unit, self.config.experiment_count
        )
        remaining_tables = iter(coded_tables)
        for _, profile, findings, _, value_fraction, _ in candidates:
            cells, coding = next(remaining_tables)
            trials = self._prepare_trials(cells, experiments, arms)
            categories = CategoryTable(
                trials, merge_rare_values(coding, cells.trials), is_binned=profile.edges is not None
            )
            if profile.edges is not None and profile.may_be_id:
                cells, coding = next(remaining_tables)
                trials = self._prepare_trials(cells, experiments, arms)
            if not len(categories.coding.codes):
                continue
            values = ValueTable(trials, coding) if profile.may_be_id and len(coding.codes) else None
            results = self._classify(ColumnTables(values, categories, value_fraction), profile, experiments)
            findings.update(zip(experiments, results.findings, strict=True))

    def run(self, columns: Sequence[SpareColumn], *, with_row_order: bool) -> ScreenResult:
        """Return the findings on `columns`. All rows are counted once and summed once at most."""
        sample = self.sample
        candidates = []
        for column in columns:
            coding = sample.columns[column.name].coding
            candidates.append(self._screen_sample(column, coding, profile_column(column, sample)))
        order = self._screen_row_order() if with_row_order else None
        doubtful = [candidate for candidate in candidates if candidate.needs_all_rows]
        # A worker would number the rows of its own file only.
        if order and order.needs_all_rows and self.log.executor is None:
            doubtful.append(order)
        if doubtful := self._drop_balanced(doubtful):
            self._screen_all_rows(doubtful)
        order_findings = {}
        if order:
            interleaved = [sample.experiments[index] for index in np.flatnonzero(self._is_interleaved)]
            order_findings = {name: order.findings[name] for name in interleaved}
        findings = {candidate.profile.name: candidate.findings for candidate in candidates}
        clear_logged_propensities(sample, self._trials, findings)
        return ScreenResult(findings, order_findings)
