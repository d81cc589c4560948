"""The randomization schemes. Each draws the columns in which a copy differs from its log."""

import abc
import dataclasses
import math
from typing import Literal, override

import numpy as np
from scipy import special

from banditstats.arrays import Array, combine_codes, safe_divide, take_per_row
from banditstats.data.copies import LogRows

type UnitKind = Literal["row", "trial", "unit", "episode", "schedule", "time_block"]

_MAX_LOG_COUNT = 20  # a count of assignments above its exponential is reported as infinite


def permute_within_blocks(block_index: Array, generator: np.random.Generator) -> Array:
    """Return, for each element of `block_index`, another's index: a uniform permutation of each block."""
    if not block_index.any():
        return generator.permutation(len(block_index))
    donor_index = np.empty(len(block_index), int)
    shuffled_order = np.argsort(block_index + generator.random(len(block_index)))
    donor_index[np.argsort(block_index, kind="stable")] = shuffled_order
    return donor_index


def _count_permutations(block_index: Array, labels: Array) -> float:
    """Return the number of distinct permutations of the integers `labels` within blocks."""
    log_orderings = special.gammaln(np.bincount(block_index) + 1).sum()
    log_repeats = special.gammaln(np.bincount(combine_codes(block_index, labels)) + 1).sum()
    log_count = log_orderings - log_repeats
    return math.inf if log_count > _MAX_LOG_COUNT else round(math.exp(log_count))


def _take_assignments(rows: LogRows, donor_rows: Array) -> dict[str, Array]:
    """Return the arms of `donor_rows`, with their propensities if the log has any."""
    return {
        alias: rows.columns[alias][donor_rows] for alias in ("arm", "propensity") if alias in rows.columns
    }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scheme(abc.ABC):
    """How a log's arms are drawn again.

    Attributes:
        unit_kind: What one draw assigns.
        unit_count: The number of those.
        row_block: By row, the set of rows that had the same allocation.
        is_by_time: Whether the copies follow changes of the allocation over time.
        is_within_unit: Whether each unit keeps its own arms, in another order.
    """

    unit_kind: UnitKind
    unit_count: int
    row_block: Array
    is_by_time: bool = False
    is_within_unit: bool = False

    @property
    def is_by_propensity(self) -> bool:
        """Whether arms are drawn from logged propensities."""
        return False

    def count_assignments(self, rows: LogRows) -> float:
        """Return the number of distinct copies of `rows`, or infinity if it is large."""
        return math.inf

    @abc.abstractmethod
    def draw_copy(self, rows: LogRows, generator: np.random.Generator) -> LogRows:
        """Return `rows` with arms that are independent of the rewards."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class UnitPermutation(Scheme):
    """Permutes the units' arms within blocks, which keeps each block's count of units in each arm.

    Attributes:
        unit_index: By row.
        first_rows: By unit, the row that gives its logged arm.
        unit_block: By unit.
        propensities: With shape (unit, arm). A unit whose row has no NaN draws its arm from these instead.
    """

    unit_index: Array
    first_rows: Array
    unit_block: Array
    propensities: Array | None = None

    @property
    @override
    def is_by_propensity(self) -> bool:
        return self.propensities is not None

    @override
    def count_assignments(self, rows: LogRows) -> float:
        if self.is_by_propensity:
            return math.inf
        return _count_permutations(self.unit_block, rows.columns["arm"][self.first_rows])

    @override
    def draw_copy(self, rows: LogRows, generator: np.random.Generator) -> LogRows:
        donor_rows = self.first_rows[permute_within_blocks(self.unit_block, generator)]
        columns = _take_assignments(rows, donor_rows)
        if self.propensities is not None:
            is_known = ~np.isnan(self.propensities[:, 0])
            upper_limits = self.propensities[:, :-1].cumsum(axis=1)
            arm_index = (generator.random((self.unit_count, 1)) >= upper_limits).sum(axis=1)
            np.copyto(columns["arm"], arm_index, where=is_known)
            np.copyto(columns["propensity"], take_per_row(self.propensities, arm_index), where=is_known)
        if self.unit_kind != "row":
            columns = {alias: column[self.unit_index] for alias, column in columns.items()}
        return rows.replace_columns(columns)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SchedulePermutation(Scheme):
    """Gives each unit another's whole sequence of arms over time, as a stepped wedge is randomized.

    Attributes:
        time_index: By row, the rank of its time.
        first_rows: By unit.
        unit_block: By unit.
    """

    time_index: Array
    first_rows: Array
    unit_block: Array

    @override
    def count_assignments(self, rows: LogRows) -> float:
        arm_index = rows.columns["arm"]
        is_change = np.diff(arm_index, prepend=-1) != 0
        is_change[self.first_rows] = True
        # A sum of random codes identifies a set of changes of arm.
        change_index = combine_codes(self.time_index, arm_index)
        codes = np.random.default_rng(0).random(change_index.max() + 1)[change_index]
        _, schedule_index = np.unique(
            np.bincount(rows.columns["unit"], codes * is_change), return_inverse=True
        )
        return _count_permutations(self.unit_block, schedule_index)

    @override
    def draw_copy(self, rows: LogRows, generator: np.random.Generator) -> LogRows:
        unit_index = rows.columns["unit"]
        donor_unit = permute_within_blocks(self.unit_block, generator)[unit_index]
        time_count = self.time_index.max() + 1
        sorted_keys = unit_index * time_count + self.time_index
        latest_rows = (
            np.searchsorted(sorted_keys, donor_unit * time_count + self.time_index, side="right") - 1
        )
        donor_rows = np.maximum(latest_rows, self.first_rows[donor_unit])
        return rows.replace_columns(_take_assignments(rows, donor_rows))


@dataclasses.dataclass(frozen=True, kw_only=True)
class BinomialTotals(Scheme):
    """Keeps each row's arm and trials, and draws its successes at the pooled rate of its block.

    Attributes:
        reward_aliases: The columns of successes.
    """

    reward_aliases: tuple[str, ...]

    @override
    def draw_copy(self, rows: LogRows, generator: np.random.Generator) -> LogRows:
        columns = {}
        for alias in self.reward_aliases:
            is_missing = np.isnan(rows.columns[alias])
            trial_counts = np.where(is_missing, 0, rows.trial_counts)
            block_successes = np.bincount(self.row_block, np.nan_to_num(rows.columns[alias]))
            block_rates = safe_divide(block_successes, np.bincount(self.row_block, trial_counts), 0)
            successes = generator.binomial(trial_counts.astype(np.int64), block_rates[self.row_block])
            columns[alias] = np.where(is_missing, np.nan, successes)
        return rows.replace_columns(columns)
