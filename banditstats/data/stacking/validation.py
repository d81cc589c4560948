"""Raise `InputError` for a log of several metrics or experiments, whose sum answers no question."""

import collections
from collections.abc import Sequence
from typing import NoReturn

from banditstats.data import sql
from banditstats.data.grouped_query import GroupedQuery
from banditstats.data.label_counts import MIN_PRECHECK_ROWS
from banditstats.data.names import fold_label
from banditstats.data.relation import LogRelation
from banditstats.data.schema.fields import Field
from banditstats.data.stacking.candidates import Candidate, find_candidates
from banditstats.data.stacking.parts import Contrast, PartSums, build_parts_query, is_numbered
from banditstats.errors import ArbitraryChoiceError, InputError, format_quoted_list

_CONTRAST = Contrast(min_ratio=2, min_z_score=5)
_MAX_LISTED_PARTS = 5


def _sum_parts(log: LogRelation, field: Field) -> PartSums:
    query = build_parts_query(log.schema, field)
    return PartSums.from_columns(query.name_columns(log.run_query(query.build_sql)))


def _may_have_equal_trials(log: LogRelation, field: Field) -> bool:
    """Return False if the row counts of a long log show that all parts of `field` differ in size."""
    # In a text file, counting the rows costs nearly as much as summing them.
    if log.schema.trials or log.is_row_oriented or log.estimated_row_count < MIN_PRECHECK_ROWS:
        return True
    label = field.raw_text_sql
    condition = f"{label} IS NOT NULL AND {log.schema.arm.raw_text_sql} <> ''"
    query = GroupedQuery({"label": label}, {"rows": "count(*)"}, condition)
    columns = query.name_columns(log.run_query(query.build_sql))
    row_counts: collections.Counter[str] = collections.Counter()
    for spelling, row_count in zip(columns["label"], columns["rows"], strict=True):
        row_counts[fold_label(str(spelling))] += int(row_count)
    return len(set(row_counts.values())) < len(row_counts)


def _varies_within(log: LogRelation, field: Field, keys: Sequence[Field | None]) -> bool:
    """Return whether some rows agree in all of `keys` that the log has, and differ in `field`."""
    aliases = ", ".join(key.alias for key in keys if key is not None)
    if not aliases:
        return True
    [counts] = log.run_query(
        lambda rows: f"SELECT DISTINCT {aliases}, {field.alias} FROM {rows} AS log WHERE arm IS NOT NULL",
        lambda rows: (
            f"SELECT max(part_count) FROM (SELECT count(DISTINCT {field.alias}) AS part_count"
            f" FROM {rows} AS parts GROUP BY {aliases}) AS counts"
        ),
    )
    return bool(counts[0] > 1)


def _has_repeated_trials(log: LogRelation, field: Field, parts: PartSums) -> bool:
    """Return whether `parts` count the same trials, as the rows of several metrics do."""
    equal_parts = parts.select_equal_trials()
    if equal_parts is None:
        return False
    schema = log.schema
    is_irregular = equal_parts.has_irregular_trials
    has_contrast = equal_parts.has_contrast(_CONTRAST)
    if schema.trials:  # parts that follow each other in time are periods
        return (is_irregular or has_contrast) and _varies_within(log, field, [schema.timestamp])
    if not has_contrast or is_numbered(parts.labels.tolist()):
        return False
    # Balanced blocks have equal trials too, but planned counts and different units.
    return _varies_within(log, field, [schema.unit]) if schema.unit else is_irregular


def _raise_stacked(log: LogRelation, candidate: Candidate, parts: PartSums) -> NoReturn:
    column = candidate.field.column
    labels = parts.labels.tolist()
    is_bare_name = candidate.named_kind and column.isidentifier()  # none of those names is an SQL keyword
    identifier = column if is_bare_name else sql.quote_identifier(column)
    condition = f"{identifier} = {sql.quote_literal(labels[0])}"
    if log.options.where:
        condition = f"({log.options.where}) AND {condition}"
    values = format_quoted_list(labels, _MAX_LISTED_PARTS)
    if candidate.named_kind:
        finding = f"several {candidate.named_kind}s in the column {column!r}: {values}"
    else:
        finding = (
            f"the same number of trials for the values {values} of the column {column!r}, so they look like"
            " several metrics or experiments"
        )
    message = (
        f"{log.name} has {finding}. Their sum is no valid comparison. Select one with where={condition!r},"
        f" or analyze each with experiment={column!r}. If they are segments of one experiment, pass"
        f" strata=[{column!r}] or by={column!r}."
    )
    if candidate.named_kind == "experiment" and log.schema.experiment is None:
        raise InputError(message, experiment=column)
    raise ArbitraryChoiceError(message, where=condition)


def validate_not_stacked(log: LogRelation) -> None:
    """Raise `InputError` if a column without a role divides `log` into several metrics or experiments."""
    if log.options.allows_stacked_tables or log.options.one_arm or log.join_report is not None:
        return
    schema = log.schema
    for candidate in find_candidates(log):
        field = candidate.field
        extended_log = log.with_extra_fields([field])
        if not candidate.named_kind and not _may_have_equal_trials(extended_log, field):
            continue
        parts = _sum_parts(extended_log, field).select_comparisons()
        if len(parts.labels) < 2:
            continue
        if not candidate.named_kind and not _has_repeated_trials(extended_log, field, parts):
            continue
        # The name of a metric beside its id needs no option of its own.
        if _varies_within(extended_log, field, [schema.experiment, *schema.strata, *schema.segments]):
            _raise_stacked(log, candidate, parts)
