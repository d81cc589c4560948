"""The screen's sample of a log that stays in its database: deterministic, with ranks in place of values."""

from collections.abc import Mapping, Sequence

import numpy as np

from banditstats.arrays import Array
from banditstats.data import sql
from banditstats.data.grouped_query import GroupedQuery
from banditstats.data.relation import BLOCK_SEPARATOR, LogRelation
from banditstats.data.screening.cells import build_is_trial_sql, build_trial_sql
from banditstats.data.screening.columns import SpareColumn, TrialUnit, list_fields
from banditstats.data.screening.masking import (
    build_masked_number_sql,
    build_masked_text_sql,
    build_rank_label_sql,
)
from banditstats.data.screening.row_selection import compute_sample_fraction

# A column with so few labels may rename the arms, which only their text shows.
_MAX_LABELS_PER_ARM = 2
_MAX_UNMASKED_LABELS = 32
_MAX_INDEX_SPAN_RATIO = 1.2  # range of a row index per row of the log, which allows for deleted rows


def _select_sampled_trials(
    log: LogRelation, columns: Sequence[SpareColumn], unit: TrialUnit | None, relation: str
) -> str:
    """Return a relation of sampled trials, each with a `row_hash` that is independent of the scan order."""
    trial_sql = build_trial_sql(log)
    # The reward is not hashed, since the last bits of a joined sum depend on the order of its terms.
    keys = [trial_sql[name] for name in ("arm", "experiment", "block", "instant") if name in trial_sql]
    keys += ["unit"] if log.schema.unit else []
    keys += [unit.key_sql] if unit and unit.field else []
    keys += [column.text_sql for column in columns]
    texts = ", ".join(f"coalesce(({key})::VARCHAR, '')" for key in keys)
    hashed = (
        f"SELECT *, md5(concat_ws({sql.quote_literal(BLOCK_SEPARATOR)}, {texts})) AS key_hash"
        f" FROM {relation} AS log WHERE {build_is_trial_sql(trial_sql)}"
    )
    # Rows with equal keys are numbered, so that each is sampled independently of the others.
    sort_keys = ", ".join(trial_sql[name] for name in ("mean", "trials", "variance") if name in trial_sql)
    duplicate_index = f"row_number() OVER (PARTITION BY key_hash ORDER BY {sort_keys})"
    numbered = (
        f"SELECT *, md5(key_hash || ({duplicate_index})::VARCHAR) AS row_hash FROM ({hashed}) AS hashed"
    )
    is_sampled = log.backend.build_is_sampled_sql("row_hash", compute_sample_fraction(log))
    # The key of a row without a unit is volatile, which DuckDB does not allow in a window's ORDER BY.
    unit_column = f", {unit.key_sql} AS unit_key" if unit else ""
    return f"(SELECT *{unit_column} FROM ({numbered}) AS numbered WHERE {is_sampled})"


def _build_distinct_count_sql(value: str) -> str:
    """Return a window expression for the distinct count of `value`. PostgreSQL has no DISTINCT in windows."""
    ascending_rank = f"dense_rank() OVER (ORDER BY {value} ASC NULLS LAST)"
    descending_rank = f"dense_rank() OVER (ORDER BY {value} DESC NULLS FIRST)"
    return f"({ascending_rank} + {descending_rank} - 1)"


def _build_label_sql(log: LogRelation, column: SpareColumn) -> str:
    """Return SQL for the masked text, or for the text itself if the column may hold names of the arms."""
    masked_text = build_masked_text_sql(log, column)
    if column.field.kind != "label":
        return masked_text
    text = column.text_sql
    max_count = f"least({_MAX_LABELS_PER_ARM} * {_build_distinct_count_sql('arm')}, {_MAX_UNMASKED_LABELS})"
    condition = f"{_build_distinct_count_sql(text)} <= {max_count}"
    if log.schema.trials is None:  # in a log of a few rows, an id has few values too
        condition += f" AND count(*) OVER (PARTITION BY {text}) > 1"
    return f"CASE WHEN {condition} THEN {text} ELSE {masked_text} END"


def _build_is_dense_sql(log: LogRelation, column: SpareColumn) -> str:
    """Return SQL that is 1 if the range of `column` is no wider than that of a row index."""
    span = f"max({column.number_sql}) OVER () - min({column.number_sql}) OVER ()"
    max_span = sql.format_double(_MAX_INDEX_SPAN_RATIO * log.estimated_row_count)
    return sql.build_indicator(f"{span} <= {max_span}")


def _compute_row_order(rows: Mapping[str, Array], columns: Sequence[SpareColumn]) -> Array:
    """Return the indices that sort `rows` by the first of `columns` that is a row index, or else by hash.

    A database has no stored order, and without one the index of a table sorted by arm is a confounder.
    """
    for column in columns:
        ranks = rows[f"{column.field.alias}_number"]
        is_unique = len(np.unique(ranks)) == len(ranks)
        if is_unique and (ranks == np.floor(ranks)).all() and rows[f"{column.field.alias}_is_dense"].all():
            return np.argsort(ranks)
    return np.argsort(rows["hash_rank"])


def fetch_masked_rows(
    log: LogRelation, columns: Sequence[SpareColumn], unit: TrialUnit | None
) -> dict[str, Array]:
    """Return the sampled trials by column, with ranks for `unit`, the block and the values of `columns`."""
    expressions = build_trial_sql(log) | {"hash_rank": "row_number() OVER (ORDER BY row_hash)"}
    if "block" in expressions:
        expressions["block"] = build_rank_label_sql(expressions["block"])
    if unit:
        expressions["unit"] = build_rank_label_sql("unit_key")
    for column in columns:
        expressions[f"{column.field.alias}_number"] = build_masked_number_sql(log, column)
        if not column.is_float:
            expressions[f"{column.field.alias}_text"] = _build_label_sql(log, column)
    numeric_columns = [column for column in columns if column.field.kind == "number"]
    for column in numeric_columns:
        expressions[f"{column.field.alias}_is_dense"] = _build_is_dense_sql(log, column)
    query = GroupedQuery({}, expressions)
    results = log.with_extra_fields(list_fields(columns, unit)).run_query(
        lambda relation: query.build_sql(_select_sampled_trials(log, columns, unit, relation))
    )
    rows = query.name_columns(results)
    order = _compute_row_order(rows, numeric_columns)
    return {name: values[order] for name, values in rows.items()}
