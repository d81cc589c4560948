"""Raise `InputError` for a log whose aggregates show that it cannot mean what it says."""

import itertools
from collections.abc import Mapping

import numpy as np

from banditstats.data.aggregation.statistics import NO_TIME, ExperimentProfile, SufficientStatistics
from banditstats.data.aggregation.time_encoding import TimeEncoding
from banditstats.data.names import fold_label, is_control, normalize_name
from banditstats.data.relation import LogRelation
from banditstats.data.schema.constraints import validate_cardinality
from banditstats.data.schema.fields import Field
from banditstats.data.schema.value_constraints import RowConstraint
from banditstats.data.sql import count_where, format_double, quote_literal
from banditstats.data.text.value_formats import MISSING_VALUE_MARKERS
from banditstats.errors import InputError, format_suggestion

# Counts look cumulative if they never fall over this many times, and end this many times higher.
_MIN_CUMULATIVE_TIMES = 3
_MIN_CUMULATIVE_GROWTH = 1.8
_MAX_BLANK_RATE = 0.25
_MIN_ZEROS_PER_BLANK = 0.25  # with fewer, the zeros are exceptions and the empty cells are the usual zeros
_NEAR_ZERO_COUNT = 2
_MAX_LISTED_LABELS = 20
_MAX_SINGLE_ROW_ARMS = 20
_MAX_EPOCH_SECONDS = 1e10
_SPREADSHEET_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
TOTAL_LABELS = ("total", "totals", "grandtotal", "subtotal", "sum")


def _are_blank_totals_ambiguous(log: LogRelation, field: Field) -> bool:
    """Return whether empty counts of successes, in rows that have trials, may stand for zeros."""
    aggregates = {
        "row_count": "count(*)",
        "blank_count": count_where(f"{field.alias} IS NULL"),
        "minimum": f"min({field.alias})",
    }
    table = log.aggregate({"arm": "arm"}, aggregates, "trials > 0")
    blank_count = table["blank_count"].sum()
    if blank_count > _MAX_BLANK_RATE * table["row_count"].sum():
        return True
    # Pivot tables leave zeros empty: counts come close to 0, and never reach it.
    return bool(blank_count and 0 < np.fmin.reduce(table["minimum"]) <= _NEAR_ZERO_COUNT)


def validate_missing_rewards(
    log: LogRelation, field: Field, row_count: float, filled_count: float, zero_count: float, is_binary: bool
) -> None:
    """Raise `InputError` for a reward with no values, or whose empty cells may well stand for zeros."""
    if not filled_count and log.options.missing != "zero" and log.schema.experiment is None:
        raise InputError(f"The column {field.column!r} has no values. Name another column with reward.")
    if log.options.missing or filled_count in (0, row_count) or log.schema.dispersion:
        return
    blank_count = row_count - filled_count
    if log.schema.trials:
        is_ambiguous = _are_blank_totals_ambiguous(log, field)
    else:
        has_few_zeros = zero_count < _MIN_ZEROS_PER_BLANK * blank_count
        is_ambiguous = has_few_zeros and (blank_count > _MAX_BLANK_RATE * row_count or is_binary)
    if is_ambiguous:
        zeros = "" if log.schema.trials else f" and 0 in {zero_count:,.0f}"
        raise InputError(
            f"The column {field.column!r} is empty in {blank_count:,.0f} of {row_count:,.0f} rows{zeros}. If"
            ' an empty cell means no reward, pass missing="zero"; if it means unknown, pass missing="drop".',
            missing="zero",
        )


def _validate_success(log: LogRelation, field: Field, success_count: float) -> None:
    """Raise `InputError` if the label that `success` names never occurs, which is usually a typo."""
    if field.success is None or success_count or log.schema.experiment is not None:
        return
    labels = sorted(log.sample.fetch_column_samples([field.column])[field.column].values)
    choices = format_suggestion(field.success, labels) if 0 < len(labels) <= _MAX_LISTED_LABELS else ""
    raise InputError(f"The column {field.column!r} never has success={field.success!r}.{choices}")


def _describe_non_arm(log: LogRelation, label: str, row_counts: Mapping[str, float]) -> str | None:
    """Return what `label` stands for, if that is likelier than an arm."""
    if row_counts[label] <= len(log.parser.tables) and normalize_name(label) in TOTAL_LABELS:
        return "a row of totals"
    if label in _SPREADSHEET_ERRORS:
        return "a spreadsheet's error"
    if label.lower() not in MISSING_VALUE_MARKERS:
        return None
    # A label such as "None" can name the control, if it is of a normal size and no other arm is the control.
    other_counts = {
        arm: count for arm, count in row_counts.items() if arm.lower() not in MISSING_VALUE_MARKERS
    }
    if len(other_counts) < 2:
        return None
    is_small = row_counts[label] < min(other_counts.values()) / 2
    return "a missing value" if is_small or any(map(is_control, other_counts)) else None


def validate_arms(log: LogRelation, row_counts: Mapping[str, float]) -> None:
    """Raise `InputError` if one experiment's arm labels, given with their row counts, cannot be meant."""
    field = log.schema.arm
    mapped_labels = set(map(str, log.options.labels or ()))
    validate_cardinality(field, len(row_counts))
    first_spellings: dict[str, str] = {}
    for arm in row_counts:
        first_spelling = first_spellings.setdefault(fold_label(arm), arm)
        if first_spelling != arm and mapped_labels.isdisjoint((first_spelling, arm)):
            problem = (
                f"differs from the arm {first_spelling!r} only in letter case or spelling. To merge them pass"
                f" labels={{{arm!r}: {first_spelling!r}}} (--label {arm}={first_spelling}); to keep both, map"
                " one to itself."
            )
            suggestion = {"labels": {arm: first_spelling}}
            log.raise_violation(RowConstraint(f"arm = {quote_literal(arm)}", field, problem, suggestion))
        if arm not in mapped_labels and (description := _describe_non_arm(log, arm, row_counts)):
            problem = (
                f"looks like {description}. To leave it out pass labels={{{arm!r}: None}} (--label {arm}=);"
                " to keep it, map it to itself."
            )
            log.raise_violation(
                RowConstraint(f"arm = {quote_literal(arm)}", field, problem, {"labels": {arm: None}})
            )
    if len(row_counts) > _MAX_SINGLE_ROW_ARMS and not log.schema.trials and max(row_counts.values()) == 1:
        raise InputError(
            f"Every row of {log.name} has its own value in {field.column!r}. It looks like an id: name"
            " another column with arm."
        )


def validate_epoch_unit(log: LogRelation, min_time: float, max_time: float) -> None:
    """Raise `InputError` if the time column has Unix times in several units."""
    if log.schema.timestamp is None or log.has_dates:
        return
    earliest = TimeEncoding.from_range(min_time, min_time, False)
    latest = TimeEncoding.from_range(max_time, max_time, False)
    if earliest.is_dated and latest.is_dated and earliest != latest:
        problem = (
            "is an epoch time in a finer unit than others, such as milliseconds beside seconds. Use one unit."
        )
        limit = format_double(earliest.ticks_per_second * _MAX_EPOCH_SECONDS)
        log.raise_violation(RowConstraint(f"instant > {limit}", log.schema.timestamp, problem))


def _looks_cumulative(experiment: SufficientStatistics) -> bool:
    time_count = experiment.bin_index.max() + 1
    if time_count < _MIN_CUMULATIVE_TIMES:
        return False
    has_time = experiment.bin_index != NO_TIME
    trials = np.zeros((time_count, len(experiment.arms[0])))
    cells = (experiment.bin_index[has_time], experiment.arm_index[has_time])
    np.add.at(trials, cells, experiment.trial_counts[has_time])
    never_falls = (np.diff(trials, axis=0) >= 0).all()
    has_grown = (trials[-1] >= _MIN_CUMULATIVE_GROWTH * trials[0]).all()
    changes_often = len(np.unique(trials.sum(axis=1))) > time_count / 2  # a ramp has few steps
    return bool(never_falls and has_grown and changes_often)


def _validate_not_cumulative(log: LogRelation, statistics: SufficientStatistics) -> None:
    """Raise `InputError` for running totals, whose sum would count the early trials many times."""
    if log.schema.trials is None or log.options.cumulative is not None:
        return
    if any(
        _looks_cumulative(statistics.select(np.array([index]))) for index in range(len(statistics.groups))
    ):
        raise InputError(
            f"{log.schema.trials.column!r} never falls from one time to the next in any arm, so the rows"
            " look like running totals. If they are, pass cumulative=True; if each row has new trials only,"
            " pass cumulative=False.",
            cumulative=True,
        )


def validate_experiments(log: LogRelation, profile: ExperimentProfile) -> None:
    """Raise `InputError` if an experiment's counts, arm labels or empty rewards are ambiguous."""
    statistics = profile.statistics
    _validate_not_cumulative(log, statistics)

    offsets = statistics.compute_series_offsets()
    series_index = offsets[statistics.group_index] + statistics.arm_index
    series_rows = np.bincount(series_index, profile.row_counts, offsets[-1]).tolist()
    for arms, (start, stop) in zip(statistics.arms, itertools.pairwise(offsets.tolist()), strict=True):
        validate_arms(
            log, {arm: count for arm, count in zip(arms, series_rows[start:stop], strict=True) if count}
        )

    row_counts = statistics.sum_by_group(profile.row_counts)
    for inputs, metric in statistics.metrics.items():
        if inputs[0].column in profile.pending_counts:  # its values may all be still to come
            continue
        field = log.schema.rewards[inputs[0].column]
        cell_counts = (profile.filled_counts[field.column], metric.zero_counts, metric.one_counts)
        group_counts = np.column_stack([row_counts, *map(statistics.sum_by_group, cell_counts)])
        for row_count, filled_count, zero_count, one_count in group_counts.tolist():
            is_binary = zero_count + one_count == filled_count
            validate_missing_rewards(log, field, row_count, filled_count, zero_count, is_binary)
            _validate_success(log, field, one_count)
