"""Measure whether `where` selects rows by their outcome or by their arm (selection after assignment)."""

import dataclasses
import logging
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.data import sql
from banditstats.data.filtering.filtered_table import (
    FilteredTable,
    TableFilter,
    Term,
    join_terms,
    list_filters,
)
from banditstats.data.filtering.report import FilterReport
from banditstats.data.grouped_query import GroupedQuery
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.row_query import RowQuery
from banditstats.data.schema.fields import Field, Schema
from banditstats.data.schema.lookup import find_matching_columns
from banditstats.stats.selection import ArmSelection, SelectionSums, compare_kept_rates

logger = logging.getLogger(__name__)

# Only a difference with a smaller p-value is tested again by unit, period and stratum, in more scans.
_RETEST_ALPHA = 0.01
_PERIOD_COUNT = 50
# The time determines the condition if bins this fine leave under a tenth of its variance. With a smaller
# expected sum of squares, chance could do that.
_FINE_BIN_COUNT = 2_000
_MAX_WITHIN_RATIO = 0.1
_MIN_EXPECTED_SQUARES = 20


class _TimeSpan(NamedTuple):
    start: float
    length: float

    def build_bin_sql(self, bin_count: int) -> str:
        """Return SQL for the index of a row's time among `bin_count` equal bins."""
        width = sql.format_double(self.length / bin_count)
        return f"floor((instant - {sql.format_double(self.start)}) / {width})"


def _list_design_columns(schema: Schema) -> set[str]:
    """Return the columns by which a selection cannot bias the comparison, whatever it keeps of each arm."""
    fields = (schema.arm, schema.experiment, schema.timestamp, *schema.strata)
    return {field.column for field in fields if field}


def _build_tested_rows(rows: RowQuery, filters: Sequence[TableFilter]) -> str:
    """Return the relation of the rows that meet the terms on the design, with `kept` as 0 or 1."""
    schema = rows.schema
    design_columns = _list_design_columns(schema)
    dropped_conditions = []
    for row_filter in filters:
        design_terms = [term for term in row_filter.terms if term.columns <= design_columns]
        dropped_conditions.append(
            f"{join_terms(design_terms)} AND NOT coalesce({join_terms(row_filter.terms)}, false)"
        )
    kept = rows.build_reselected_union([join_terms(row_filter.terms) for row_filter in filters])
    dropped = rows.build_reselected_union(dropped_conditions)
    relation = (
        f"(SELECT *, 1 AS kept FROM {kept} AS kept_rows"
        f" UNION ALL SELECT *, 0 AS kept FROM {dropped} AS dropped_rows)"
    )
    if rows.options.cumulative:  # the latest totals hold all trials
        latest = f"SELECT max(instant) FROM {kept} AS kept_rows"
        relation = f"(SELECT * FROM {relation} AS totals WHERE instant = ({latest}))"
    return f"(SELECT * FROM {relation} AS tested WHERE arm IS NOT NULL AND trials > 0)"


def _measure_time_span(rows: RowQuery, relation: str) -> _TimeSpan | None:
    """Return None unless the rows have several times."""
    if rows.schema.timestamp is None:
        return None
    span = rows.parser.backend.fetch_aggregates(relation, {"first": "min(instant)", "last": "max(instant)"})
    if span["first"] is None or not span["last"] > span["first"]:
        return None
    return _TimeSpan(span["first"], span["last"] - span["first"])


def _is_function_of_time(rows: RowQuery, relation: str, span: _TimeSpan) -> bool:
    """Return whether the time nearly determines what is kept, as with a column that marks peak hours.

    That equals a condition on the time. In a switchback it keeps unequal proportions by chance.
    """
    bins = (
        f"(SELECT sum(trials)::DOUBLE AS size, sum(trials * kept)::DOUBLE AS kept_size"
        f" FROM {relation} AS tested GROUP BY {span.build_bin_sql(_FINE_BIN_COUNT)})"
    )
    aggregates = {
        "size": "sum(size)",
        "kept_size": "sum(kept_size)",
        "within_df": "sum(size - 1)",
        "within_squares": "sum(kept_size * (size - kept_size) / size)",
    }
    sums = rows.parser.backend.fetch_aggregates(bins, aggregates)
    kept_rate = sums["kept_size"] / sums["size"]
    expected_squares = sums["within_df"] * kept_rate * (1 - kept_rate)
    return bool(
        expected_squares >= _MIN_EXPECTED_SQUARES
        and sums["within_squares"] < _MAX_WITHIN_RATIO * expected_squares
    )


def _build_trial_relation(rows: RowQuery, relation: str, stratum: str) -> str:
    """Return the relation of the independent trials.

    A unit has two measures: `any_kept` suits one that is assigned once, and `mean_kept` one that is not.
    """
    schema = rows.schema
    experiment = "experiment" if schema.experiment else "''"
    weight = "CASE WHEN propensity > 0 THEN 1 / propensity ELSE 1 END" if schema.has_propensity else "1"
    columns = f"{experiment} AS experiment_name, arm, {stratum} AS stratum_key"
    columns += f", ({weight})::DOUBLE AS inverse_weight"
    if schema.unit is None or schema.trials:
        return f"(SELECT {columns}, trials, kept AS any_kept, kept AS mean_kept FROM {relation} AS tested)"
    keyed = (
        f"SELECT {columns}, kept, {rows.parser.backend.unit_key_sql} AS unit_key FROM {relation} AS tested"
    )
    return (
        "(SELECT experiment_name, arm, min(stratum_key) AS stratum_key, 1 AS trials,"
        " avg(inverse_weight) AS inverse_weight, max(kept) AS any_kept, avg(kept) AS mean_kept"
        f" FROM ({keyed}) AS keyed GROUP BY experiment_name, arm, unit_key)"
    )


def _compare_arms(rows: RowQuery, relation: str, stratum: str) -> dict[str, ArmSelection]:
    """Return each experiment's selection, with the arms compared within the values of the SQL `stratum`."""
    weight = "trials * inverse_weight"
    squared_weight = f"{weight} * inverse_weight"
    aggregates = {
        "trial_count": "sum(trials)",
        "weight": f"sum({weight})",
        "squared_weight": f"sum({squared_weight})",
    }
    measures = ("any_kept", "mean_kept")
    for measure in measures:
        aggregates[f"{measure}_sum"] = f"sum({weight} * {measure})"
        aggregates[f"{measure}_cross"] = f"sum({squared_weight} * {measure})"
        aggregates[f"{measure}_squares"] = f"sum({squared_weight} * {measure} * {measure})"
    keys = {name: name for name in ("experiment_name", "arm", "stratum_key")}
    query = GroupedQuery(keys, {name: f"({total})::DOUBLE" for name, total in aggregates.items()})
    trials = _build_trial_relation(rows, relation, stratum)
    columns = query.name_columns(rows.parser.backend.fetch_columns(query.build_sql(trials)))
    sums = SelectionSums(
        trial_count=columns["trial_count"],
        weight=columns["weight"],
        squared_weight=columns["squared_weight"],
        kept_sum=np.array([columns[f"{measure}_sum"] for measure in measures]),
        kept_cross=np.array([columns[f"{measure}_cross"] for measure in measures]),
        kept_squares=np.array([columns[f"{measure}_squares"] for measure in measures]),
    )
    return compare_kept_rates(columns["experiment_name"], columns["arm"], columns["stratum_key"], sums)


def _has_difference(selections: Mapping[str, ArmSelection]) -> bool:
    return any(selection.pvalue < _RETEST_ALPHA for selection in selections.values())


def _combine_tests(
    selections: Mapping[str, ArmSelection], others: Mapping[str, ArmSelection]
) -> dict[str, ArmSelection]:
    """Return `selections` with the larger p-value of the two tests."""
    return {
        name: selection._replace(pvalue=max(selection.pvalue, others[name].pvalue))
        for name, selection in selections.items()
    }


def _measure_selections(rows: RowQuery, filters: Sequence[TableFilter]) -> dict[str, ArmSelection]:
    """Test the rows, and then the units and the strata, for as long as a difference remains."""
    schema = rows.schema
    logger.info("Comparing the proportions of the arms that the condition keeps")
    relation = _build_tested_rows(rows, filters)
    by_row = dataclasses.replace(rows, schema=dataclasses.replace(schema, unit=None))
    selections = _compare_arms(by_row, relation, "''")
    if schema.unit and _has_difference(selections):
        selections = _combine_tests(_compare_arms(rows, relation, "''"), selections)
    if not _has_difference(selections):
        return selections
    keys = [field.alias for field in schema.strata]
    if span := _measure_time_span(rows, relation):
        if _is_function_of_time(rows, relation, span):
            return {}
        # Under a ramp, a change in the mix of traffic makes the pooled proportions differ.
        keys.append(span.build_bin_sql(_PERIOD_COUNT))
    stratum = " || '|' || ".join(f"coalesce(({key})::VARCHAR, '')" for key in keys)
    return _combine_tests(selections, _compare_arms(rows, relation, stratum)) if keys else selections


def _select_design_fields(rows: RowQuery, cluster: str | None) -> RowQuery:
    """Return the query without rewards, which left-out rows need not have, and with `cluster` as the unit."""
    schema = dataclasses.replace(rows.schema, rewards={}, dispersion=None, covariates=(), segments=())
    if cluster is not None:
        schema = dataclasses.replace(schema, unit=Field(cluster, "unit"))
    return RowQuery(
        schema=schema,
        options=dataclasses.replace(rows.options, ordered=False),
        parser=dataclasses.replace(rows.parser, fields=schema.fields),
        is_distributed=False,
    )


def _find_selecting_rewards(tables: Sequence[FilteredTable], rewards: Collection[str]) -> tuple[str, ...]:
    """Return those of the columns `rewards` whose values the condition tests, if that leaves out any row."""
    tested_rewards = {
        column for term in tables[0].row_filter.terms for column in term.value_columns if column in rewards
    }
    if not tested_rewards:
        return ()
    for table in tables:
        row_filter = table.row_filter
        other_terms: list[Term] = [
            term for term in row_filter.terms if term.value_columns.isdisjoint(rewards)
        ]
        [(row_count,)] = row_filter.backend.fetch_rows(
            f"SELECT {sql.count_where(join_terms(other_terms))} FROM {row_filter.build_data_relation()}"
        )
        if row_count > table.row_counts.kept:
            return tuple(sorted(tested_rewards))
    return ()


def _count_assignments(rows: RowQuery, filters: Sequence[TableFilter]) -> list[int]:
    """Return the number of all rows with an arm, and of the kept ones. The others are events."""
    counts = []
    for conditions in (["true"] * len(filters), [join_terms(row_filter.terms) for row_filter in filters]):
        relation = rows.build_reselected_union(conditions)
        [(row_count,)] = rows.parser.backend.fetch_rows(f"SELECT count(arm) FROM {relation} AS log")
        counts.append(int(row_count))
    return counts


def summarize_filter(
    rows: RowQuery, event_rewards: Collection[str], cluster: str | None
) -> FilterReport | None:
    """Return what `where` left out, or None without it. See `LogRelation.with_filter_report`."""
    tables = [table for table in rows.parser.tables if isinstance(table, FilteredTable)]
    if rows.options.where is None or not tables:
        return None
    schema = rows.schema
    options = rows.options
    rows = _select_design_fields(rows, cluster)
    filters = list_filters(tables)
    columns = sorted({column for term in filters[0].terms for column in term.columns})
    rewards = {field.column for field in schema.rewards.values()}
    for name in event_rewards:
        rewards.update(
            columns[index] for index in find_matching_columns(columns, options.get_reward_column(name))
        )
    row_count, kept_count, unknown_count = map(sum, zip(*(table.row_counts for table in tables), strict=True))
    is_tested = (
        kept_count < row_count and not options.one_arm and not set(columns) <= _list_design_columns(schema)
    )
    with convert_read_errors(tables):
        if options.event and options.events is None:
            row_count, kept_count = _count_assignments(rows, filters)
            unknown_count = 0
        return FilterReport(
            condition=str(options.where),
            columns=tuple(columns),
            row_count=row_count,
            kept_row_count=kept_count,
            unknown_row_count=unknown_count,
            reward_columns=_find_selecting_rewards(tables, rewards) if is_tested else (),
            selections=_measure_selections(rows, filters) if is_tested else {},
            is_weighted=schema.has_propensity,
        )
