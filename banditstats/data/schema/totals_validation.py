"""Raise `InputError` for totals that would be read as single trials, which favors the largest arm."""

from collections.abc import Sequence

from banditstats.data import sql
from banditstats.data.aliases import ID_COLUMN_PATTERN
from banditstats.data.grouped_query import GroupedQuery
from banditstats.data.schema.column_sample import ColumnSample, ColumnSamples
from banditstats.data.schema.column_types import is_numeric_type
from banditstats.data.schema.count_inference import (
    MAX_VIOLATION_PROPORTION,
    find_count_column,
    has_count_name,
)
from banditstats.data.schema.roles import RoleAssignment
from banditstats.data.schema.sample import Sample
from banditstats.data.sources.source_table import SourceTable
from banditstats.errors import InputError

_MAX_FETCHED_ROWS = 1_000
_MAX_REWARD_CANDIDATES = 6  # each costs a search for its count
_MIN_UNIQUE_ID_ROWS = 60  # in a shorter table, trial counts are often all distinct too
_MIN_ID_CORRELATION = 0.3  # with the reward; successes rise with their trials, but not with an id


def list_count_candidates(assignment: RoleAssignment) -> list[str]:
    """Return the columns that could hold trial counts, or identify a row. A log with unit ids has none."""
    columns = [] if "unit" in assignment.columns else assignment.list_candidate_columns()
    return columns and list(dict.fromkeys([*columns, *assignment.strata, *assignment.segments]))


def _build_number_sql(table: SourceTable, column: str) -> str:
    index = table.header.index(column)
    return f"c{index}::DOUBLE" if is_numeric_type(table.types[index]) else f"TRY_CAST(c{index} AS DOUBLE)"


def _build_is_id_sql(table: SourceTable, column: str, reward: str) -> str:
    """Return an aggregate that is 1 if `column` seems to hold ids, whose values must stay in the database."""
    if has_count_name(column):
        return "0"
    number = _build_number_sql(table, column)
    condition = f"coalesce(corr({number}, {reward}), 0) < {_MIN_ID_CORRELATION}"
    if not ID_COLUMN_PATTERN.search(column.casefold()):
        stored = f"c{table.header.index(column)}"
        condition += f" AND count(DISTINCT {stored}) = count({stored})"
        condition += f" AND count({stored}) > {_MIN_UNIQUE_ID_ROWS}"
    return sql.build_indicator(condition)


def _find_upper_bounds(sample: Sample, reward_column: str, columns: Sequence[str]) -> list[str]:
    """Return the `columns` that could be trial counts, by aggregates that are computed in the database."""
    [table] = sample.tables
    reward = _build_number_sql(table, reward_column)
    aggregates = {"row_count": "count(*)", "non_binary": sql.count_where(f"{reward} NOT IN (0, 1)")}
    for index, column in enumerate(columns):
        trials = _build_number_sql(table, column)
        violation = f"{trials} <> floor({trials})"
        if not has_count_name(column):
            violation += f" OR {reward} > {trials} OR {reward} <> floor({reward})"
        aggregates[f"violations_{index}"] = sql.count_where(violation)
        aggregates[f"is_id_{index}"] = _build_is_id_sql(table, column, reward)
    counts = sample.backend.fetch_aggregates(f"(SELECT * FROM {table.relation})", aggregates)
    if not counts["non_binary"]:
        return []
    limit = max(MAX_VIOLATION_PROPORTION * counts["row_count"], 1)
    return [
        column
        for index, column in enumerate(columns)
        if counts[f"violations_{index}"] <= limit and not counts[f"is_id_{index}"]
    ]


def _fetch_coded_samples(sample: Sample, samples: ColumnSamples, reward_column: str) -> ColumnSamples:
    """Return cells for a table that stays in its database, or nothing if no column could hold trial counts.

    Only the reward and the possible counts are fetched as values. Other columns are replaced by their ranks.
    """
    [table] = sample.tables
    numeric_columns = [
        column
        for column, column_sample in samples.items()
        if column_sample.is_mostly_numeric and column_sample.sql_type != "BOOLEAN"
    ]
    if reward_column not in numeric_columns or len(numeric_columns) < 2:
        return {}
    numeric_columns.remove(reward_column)
    count_columns = _find_upper_bounds(sample, reward_column, numeric_columns)
    if not count_columns:
        return {}
    expressions = {
        column: f"'rank ' || (dense_rank() OVER (ORDER BY c{table.header.index(column)}))::VARCHAR"
        for column in samples
    }
    for column in (reward_column, *count_columns):
        expressions[column] = f"{_build_number_sql(table, column)}::VARCHAR"
    query = GroupedQuery({}, expressions)
    rows = f"(SELECT * FROM {table.relation} LIMIT {_MAX_FETCHED_ROWS})"
    columns = query.name_columns(sample.backend.fetch_columns(query.build_sql(rows)))
    return {
        column: ColumnSample([cell if isinstance(cell, str) else None for cell in cells])
        for column, cells in columns.items()
    }


def _find_count_column(
    assignment: RoleAssignment, sample: Sample, samples: ColumnSamples, reward_column: str
) -> str | None:
    arm_column = assignment.columns["arm"]
    time_column = assignment.columns.get("time")
    role_columns = [column for column in (reward_column, arm_column, time_column) if column is not None]
    other_columns = [
        column
        for column in (*list_count_candidates(assignment), *assignment.reward_columns)
        if column in samples
        and column not in role_columns
        and column not in assignment.named_rewards.values()
    ]
    if not other_columns:
        return None
    samples = {column: samples[column] for column in (*role_columns, *other_columns)}
    if not sample.backend.can_fetch_rows:
        samples = _fetch_coded_samples(sample, samples, reward_column)
    if not samples:
        return None
    return find_count_column(
        reward=samples[reward_column],
        arm=samples[arm_column],
        time=None if time_column is None else samples[time_column],
        candidates={column: samples[column] for column in other_columns},
    )


def validate_not_totals(
    assignment: RoleAssignment, sample: Sample, samples: ColumnSamples, reward_candidates: Sequence[str] = ()
) -> None:
    """Raise `InputError` if a column holds the trial counts of the first reward.

    Args:
        assignment: The roles.
        sample: The sampled rows.
        samples: The columns of `sample` that `list_count_candidates` names, the arm, the time and the reward.
        reward_candidates: If the reward is ambiguous, the columns to test in its place.
    """
    if not list_count_candidates(assignment):
        return
    for reward_column in reward_candidates[:_MAX_REWARD_CANDIDATES] or assignment.reward_columns[:1]:
        count_column = _find_count_column(assignment, sample, samples, reward_column)
        if count_column is None:
            continue
        cure = ({"reward": reward_column} if reward_candidates else {}) | {"count": count_column}
        options = " and ".join(f'{option}="{column}"' for option, column in cure.items())
        raise InputError(
            f"{assignment.table.name} seems to hold totals, with the trial count in {count_column!r}."
            f" Pass {options}, with cumulative=True if they are running totals. If each row is one trial,"
            " pass count=False.",
            **cure,
        )
