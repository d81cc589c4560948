"""The tables that the screen tests: sampled rows and sums over all rows, in one form."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.data.relation import LogRelation
from banditstats.data.text.value_formats import MISSING_VALUE_MARKERS

_ZERO_LABELS = frozenset(("0", "0.0", "0.00", "0,0", "0,00", "false", "no", "n"))
_BLANK_LABELS = frozenset(MISSING_VALUE_MARKERS)
_MAX_MARKER_LENGTH = max(map(len, _ZERO_LABELS | _BLANK_LABELS))

ZERO_REWARD_CLASS = 0


class Cells(NamedTuple):
    """Trials with equal keys. Each array is by cell.

    Attributes:
        experiment_index: Into the names that the cells come with.
        arm_index: Into the arm labels of the whole log.
        block_index: Equal where the values of the stratum columns are equal.
        time: Increases with the time. NaN for none.
        reward_class: `ZERO_REWARD_CLASS` for a reward of 0, and otherwise a quantile bin.
        row_counts: The log's rows. A row of totals is shared between its successes and its failures.
        trials: Rows, units or the counts of totals.
        reward_sums: Of the first reward, less a constant.
        reward_square_sums: Of its square.
    """

    experiment_index: Array
    arm_index: Array
    block_index: Array
    time: Array
    reward_class: Array
    row_counts: Array
    trials: Array
    reward_sums: Array
    reward_square_sums: Array


class Coding(NamedTuple):
    """A column's categories. Each array is by cell.

    Attributes:
        codes: Non-negative, and equal exactly where the categories are equal.
        numbers: The value or the index of its bin, or NaN.
        is_blank: Whether the cell is empty, or has a marker such as NA.
        is_zero: Whether it is blank, 0 or false.
    """

    codes: Array
    numbers: Array
    is_blank: Array
    is_zero: Array


class CodedCells(NamedTuple):
    """Cells, and one column's category in each."""

    cells: Cells
    coding: Coding


def take_cells[T: (Cells, Coding)](table: T, indices: Array) -> T:
    """Return the cells `indices` of `table`."""
    return type(table)(*(column[indices] for column in table))


def factorize(labels: Array) -> tuple[Array, list[str | None]]:
    """Return each label's index into the distinct labels, and those in order of first appearance."""
    # A database returns a column of only NULL as NaN.
    values = labels.tolist() if labels.dtype == object else [None] * len(labels)
    codes = dict(zip(dict.fromkeys(values), itertools.count()))
    return np.fromiter(map(codes.__getitem__, values), np.int64, len(values)), list(codes)


def encode_labels(codes: Array, labels: Sequence[str | None], numbers: Array) -> Coding:
    """Return the coding for the result of `factorize`. All blank labels become one category."""
    is_blank = np.zeros(len(labels), bool)
    is_zero = np.zeros(len(labels), bool)
    for index, label in enumerate(labels):
        if label is None or len(label) <= _MAX_MARKER_LENGTH:
            lowercase = (label or "").lower()
            is_blank[index] = lowercase in _BLANK_LABELS
            is_zero[index] = lowercase in _ZERO_LABELS
    is_blank_cell = is_blank[codes]
    return Coding(
        codes=np.where(is_blank_cell, 0, codes + 1),
        numbers=np.where(np.isfinite(numbers) & ~is_blank_cell, numbers, np.nan),
        is_blank=is_blank_cell,
        is_zero=is_zero[codes] | is_blank_cell,
    )


def encode_numbers(numbers: Array) -> Coding:
    """Return the coding in which each distinct number is a category."""
    is_blank = ~np.isfinite(numbers)
    finite_numbers = np.where(is_blank, np.nan, numbers)
    codes = np.unique(finite_numbers, return_inverse=True)[1]
    return Coding(codes, finite_numbers, is_blank, is_blank | (numbers == 0))


def compute_bin_codes(numbers: Array, edges: Array) -> Array:
    """Return 0 for zero, and otherwise 1 plus the number of `edges` below each number."""
    return np.where(numbers == 0, 0, 1 + np.searchsorted(edges, numbers))


def has_success_counts(log: LogRelation) -> bool:
    """Return whether a row's reward is a number of successes among its trials."""
    return log.schema.trials is not None and log.schema.dispersion is None


def build_trial_sql(log: LogRelation) -> dict[str, str]:
    """Return SQL for what the screen needs of each row, by name. `mean` is the first reward per trial."""
    schema = log.schema
    reward = log.build_reward_sql(next(iter(schema.rewards.values())))
    expressions = {
        "arm": "arm",
        "trials": "trials",
        "mean": f"{reward} / nullif(trials, 0)" if has_success_counts(log) else reward,
    }
    optional_expressions = {
        "experiment": schema.experiment and "experiment",
        "block": log.block_sql,
        "instant": "instant" if log.has_time else None,
        "variance": schema.variance_sql,
    }
    return expressions | {name: text for name, text in optional_expressions.items() if text}


def build_is_trial_sql(trial_sql: Mapping[str, str]) -> str:
    """Return SQL for whether a row has an arm, trials and a reward."""
    return f"arm IS NOT NULL AND trials > 0 AND {trial_sql['mean']} IS NOT NULL"


def split_successes(cells: Cells, successes: Array) -> tuple[Cells, Array]:
    """Return cells for the failures and the successes of totals, and the original cell of each."""
    origins = np.repeat(np.arange(len(successes)), 2)
    successes = np.clip(successes, 0, cells.trials)
    trials = np.column_stack([cells.trials - successes, successes]).ravel()
    reward_class = np.tile([ZERO_REWARD_CLASS, 1], len(successes))
    halves = take_cells(cells, origins)
    split = halves._replace(
        reward_class=reward_class,
        row_counts=halves.row_counts / 2,
        trials=trials,
        reward_sums=trials * reward_class,
        reward_square_sums=trials * reward_class,
    )
    return split, origins
