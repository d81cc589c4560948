"""What kind of values a column holds, and how they are binned."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np

from banditstats.arrays import Array
from banditstats.data.names import is_arm_like, split_words
from banditstats.data.schema.column_sample import is_date_text, is_number_text
from banditstats.data.screening.cells import Coding, compute_bin_codes
from banditstats.data.screening.columns import SpareColumn
from banditstats.data.screening.sample import RowSample, SampledColumn
from banditstats.data.text.value_formats import BOOLEAN_WORDS, MISSING_VALUE_MARKERS
from banditstats.stats.association import compute_quantile_edges

type ValueKind = Literal["text", "number", "date"]

MAX_CATEGORIES = 32
_BIN_COUNT = 8
_PROBED_LABEL_COUNT = 30
_MIN_KIND_RATIO = 0.6  # of the probed labels, so that a few invalid cells do not change the kind
_MIN_MONOTONE_RATIO = 0.99  # of the steps between adjacent rows
_MAX_REPEATING_RATIO = 0.75  # distinct values per cell, up to which fractions and dates may be ids
_MIN_SEQUENCE_VALUES = 8
_ROW_NUMBER_TOLERANCE = 0.2  # of its mean step of 1, since a text file's row count is an estimate

# A number cannot be told from an outcome by its values. These words only ever make the screen stricter.
_TRAIT_WORDS = frozenset(
    (
        *(
            "segment",
            "cohort",
            "audience",
            "persona",
            "country",
            "region",
            "city",
            "locale",
            "language",
            "device",
        ),
        *(
            "platform",
            "browser",
            "os",
            "mobile",
            "age",
            "gender",
            "sex",
            "tenure",
            "recency",
            "vip",
            "income",
        ),
    )
)
_CODE_WORDS = frozenset(("id", "code", "tier", "plan", "type", "category", "channel", "source", "zip"))


@dataclasses.dataclass(frozen=True)
class ColumnProfile:
    """A column's content in the sample.

    Attributes:
        name: As in the header.
        kind: Flags count as numbers.
        value_count: The distinct sampled values.
        edges: The upper limits of its bins, if it is a number or a date with many values.
        may_be_id: Whether its distinct values are worth testing one by one.
        is_sequence: Whether it is a date, or a number that follows the row order.
        is_trait: Whether its name, or its role as a segment or covariate, says that it describes the unit.
        is_attribute: Whether it is unlike an outcome: a trait, a text label, a named code or a time.
        may_be_assignment_time: Whether it is the row order, or a date in a log that has no time.
        is_row_number: Whether it counts the rows in their stored order.
        has_arm_names: Whether its values are like the labels of arms.
    """

    name: str
    kind: ValueKind
    value_count: int
    edges: Array | None
    may_be_id: bool = False
    is_sequence: bool = False
    is_trait: bool = False
    is_attribute: bool = False
    may_be_assignment_time: bool = False
    is_row_number: bool = False
    has_arm_names: bool = False


def is_monotone(numbers: Array) -> bool:
    """Return whether the finite `numbers` nearly always rise, or nearly always fall, where they change."""
    steps = np.diff(numbers[np.isfinite(numbers)])
    rise_count = np.count_nonzero(steps > 0)
    fall_count = np.count_nonzero(steps < 0)
    return bool(max(rise_count, fall_count) > _MIN_MONOTONE_RATIO * (rise_count + fall_count))


def _infer_kind(column: SpareColumn, sampled: SampledColumn) -> ValueKind:
    if column.field.kind != "label":
        return "number" if column.field.kind == "number" else "date"
    probed_labels = sampled.labels[:: len(sampled.labels) // _PROBED_LABEL_COUNT + 1]
    labels = [label for label in probed_labels if label and label.lower() not in MISSING_VALUE_MARKERS]
    min_count = _MIN_KIND_RATIO * len(labels)
    if sum(map(is_date_text, labels)) > min_count:
        return "date"
    number_count = sum(is_number_text(label) or label.lower() in BOOLEAN_WORDS for label in labels)
    return "number" if number_count >= min_count else "text"


def _has_arm_names(labels: Sequence[str | None], arms: Sequence[str]) -> bool:
    if len(labels) > 2 * len(arms):
        return False
    return any(label in arms or is_arm_like(label) for label in labels if label and not is_number_text(label))


def _is_row_number(numbers: Array, positions: Array) -> bool:
    if len(numbers) < _MIN_SEQUENCE_VALUES or not (np.diff(numbers) > 0).all():
        return False
    return bool(abs((numbers[-1] - numbers[0]) / positions[-1] - 1) <= _ROW_NUMBER_TOLERANCE)


def profile_column(column: SpareColumn, sample: RowSample) -> ColumnProfile:
    """Return the profile of `column`, which `sample` has."""
    sampled = sample.columns[column.name]
    coding = sampled.coding
    kind = _infer_kind(column, sampled)
    value_count = int(np.count_nonzero(np.bincount(coding.codes)))
    numbers = coding.numbers[np.isfinite(coding.numbers)]
    has_bins = kind != "text" and value_count > _BIN_COUNT + 2  # zero and blank are bins of their own
    repeats = value_count <= _MAX_REPEATING_RATIO * np.count_nonzero(~coding.is_blank)
    is_integer = kind == "number" and bool((numbers == np.floor(numbers)).all())
    follows_rows = kind != "text" and value_count >= _MIN_SEQUENCE_VALUES and is_monotone(numbers)
    words = split_words(column.name)
    is_trait = column.is_declared or not _TRAIT_WORDS.isdisjoint(words)
    # Beside a time, another date may well be an outcome, such as that of the last visit.
    may_be_assignment_time = kind == "date" and bool(np.isnan(sample.cells.time).all())
    is_step = follows_rows and bool((sample.cells.trials == 1).all())  # in totals, it may number the rows
    is_code = kind == "text" or not _CODE_WORDS.isdisjoint(words)
    return ColumnProfile(
        name=column.name,
        kind=kind,
        value_count=value_count,
        edges=compute_quantile_edges(numbers[numbers != 0], _BIN_COUNT) if has_bins else None,
        may_be_id=kind == "text" or is_integer or bool(repeats),
        is_sequence=follows_rows or kind == "date",
        is_trait=is_trait,
        is_attribute=is_trait or is_code or is_step or may_be_assignment_time,
        may_be_assignment_time=may_be_assignment_time,
        is_row_number=is_integer and _is_row_number(numbers, sample.positions),
        has_arm_names=_has_arm_names(sampled.labels, sample.arms),
    )


def profile_row_order(positions: Array) -> ColumnProfile:
    """Return the profile of the row numbers `positions`, as if they were a column."""
    edges = compute_quantile_edges(positions, _BIN_COUNT)
    return ColumnProfile(
        "", "number", len(positions), edges, is_sequence=True, is_attribute=True, may_be_assignment_time=True
    )


def bin_numbers(coding: Coding, edges: Array) -> Coding:
    """Return the coding by bins. Zero has a bin of its own, and so have all cells without a number."""
    is_blank = np.isnan(coding.numbers)
    codes = compute_bin_codes(coding.numbers, edges)
    return Coding(
        np.where(is_blank, 0, codes + 1), np.where(is_blank, np.nan, codes), is_blank, is_blank | (codes == 0)
    )


def merge_rare_values(coding: Coding, trials: Array) -> Coding:
    """Return the coding with one category for all but the `MAX_CATEGORIES` most frequent values."""
    sizes = np.bincount(coding.codes, trials)
    if len(sizes) <= MAX_CATEGORIES:
        return coding
    codes = np.zeros(len(sizes), int)
    codes[np.argsort(-sizes, kind="stable")[:MAX_CATEGORIES]] = np.arange(1, MAX_CATEGORIES + 1)
    return coding._replace(codes=codes[coding.codes])
