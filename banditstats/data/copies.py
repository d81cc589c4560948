"""A log's parsed rows in memory, and modified copies of them as a relation that an analysis can scan."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, override

import numpy as np
lazy import pandas as pd

from banditstats.arrays import Array
from banditstats.data import sql
from banditstats.data.backends.duckdb_backend import DuckDBBackend, connect
from banditstats.data.relation import IngestReport, LogRelation, Query
from banditstats.data.sample_profile import SampleProfile
from banditstats.data.schema.fields import Field, Schema

MISSING_LABEL = -1  # the code of an empty label, as in pandas

_SAMPLE_ROWS = 5_000
_ANALYSIS_UNIT = "analysis_unit"
_COPY_FIELD = Field("copy", alias="experiment")


class LogRows(NamedTuple):
    """The rows of a validated log that have an arm, sorted by unit, time and then all other values.

    Attributes:
        columns: By the alias of `LogRelation`, each with shape (row). Numbers are floats with NaN. `unit` is
            an integer from 0 that never decreases, and a row without an id has its own. Other labels are
            indices into `labels`.
        labels: The distinct labels, by alias.
        profile: Of the log's sample.
        arm_propensities: With shape (row, arm), if the log has a propensity column for every arm.
    """

    columns: Mapping[str, Array]
    labels: Mapping[str, Sequence[str]]
    profile: SampleProfile
    arm_propensities: Array | None = None

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(self.columns["arm"])

    @property
    def trial_counts(self) -> Array:
        """The trials of each row."""
        return self.columns["trials"] if "trials" in self.columns else np.ones(self.row_count)

    def replace_columns(self, columns: Mapping[str, Array]) -> LogRows:
        """Return the rows with `columns` in place of those with the same aliases."""
        return self._replace(columns={**self.columns, **columns})


def _build_column_sql(log: LogRelation, arms: Sequence[str]) -> dict[str, str]:
    """Return the SQL of each column by alias, in the order of the sort."""
    schema = log.schema
    columns = {}
    if schema.unit:
        columns["unit"] = log.backend.build_id_text_sql("unit")
    if log.has_time:
        columns["instant"] = "instant::DOUBLE"
    columns["arm"] = f"({sql.map_arm_values({arm: index for index, arm in enumerate(arms)})})::SMALLINT"
    columns |= {field.alias: log.build_reward_sql(field) for field in schema.rewards.values()}
    if schema.has_propensity:
        columns["propensity"] = "propensity"
    for field in schema.fields:
        if field not in schema.segments:
            columns.setdefault(field.alias, log.binned_strata.get(field.alias, field.alias))
    return columns


def _build_sorted_sql(relation: str, aliases: Sequence[str]) -> str:
    """Return SQL that sorts by value, since joins and database tables have no reproducible row order."""
    columns = dict(zip(aliases, aliases, strict=True))
    if "column_unit" in columns:
        del columns["column_unit"]
        unit_rank = "CASE WHEN column_unit IS NULL THEN 0 ELSE dense_rank() OVER (ORDER BY column_unit) END"
        columns = {"unit_rank": unit_rank, **columns}
    return f"SELECT {sql.list_aliased(columns)} FROM {relation} AS unsorted ORDER BY {', '.join(columns)}"


def _number_units(unit_ranks: Array) -> Array:
    """Return consecutive integers for sorted ranks. Each row with the rank 0 is a unit of its own."""
    starts_unit = (np.diff(unit_ranks, prepend=-1) != 0) | (unit_ranks == 0)
    return np.asarray(np.cumsum(starts_unit) - 1)


def fetch_rows(log: LogRelation, arms: Sequence[str], analysis_unit: Field | None = None) -> LogRows:
    """Return the rows of a validated log.

    Args:
        log: The rows.
        arms: Their arm labels.
        analysis_unit: Another column than the log's unit, which copies are to have as theirs.
    """
    expressions = _build_column_sql(log, arms)
    if analysis_unit:
        log = log.with_extra_fields([analysis_unit._replace(alias=_ANALYSIS_UNIT)])
        expressions[_ANALYSIS_UNIT] = _ANALYSIS_UNIT
    aliased = {f"column_{alias}": expression for alias, expression in expressions.items()}

    def select_rows(relation: str) -> str:
        return f"SELECT {sql.list_aliased(aliased)} FROM {relation} AS log WHERE arm IS NOT NULL"

    fetched = log.run_query(select_rows, functools.partial(_build_sorted_sql, aliases=list(aliased)))
    columns = dict(zip(expressions, fetched, strict=True))
    if "unit" in columns:
        columns["unit"] = _number_units(columns["unit"])
    if analysis_unit:
        codes, _ = pd.factorize(columns[_ANALYSIS_UNIT])
        columns[_ANALYSIS_UNIT] = np.where(codes == MISSING_LABEL, -1 - np.arange(len(codes)), codes)
    labels = {"arm": list(arms)}
    for field in log.schema.attributes:
        if field.kind == "label" and field.alias in columns:
            columns[field.alias], distinct_labels = pd.factorize(columns[field.alias], sort=True)
            labels[field.alias] = list(map(str, distinct_labels))
    by_arm = {arm: columns.pop(field.alias) for arm, field in log.schema.arm_propensities.items()}
    if not by_arm.keys() >= set(arms):
        return LogRows(columns, labels, log.sample_profile)
    return LogRows(columns, labels, log.sample_profile, np.column_stack([by_arm[arm] for arm in arms]))


def _to_array(column: Any) -> Array:
    """Return a fetched column. Labels are ENUMs, which group faster than text, and arrive as categoricals."""
    if not isinstance(column, pd.Categorical):
        return np.asarray(column)
    return np.asarray(np.array([*column.categories, None], object)[column.codes])


@dataclasses.dataclass(frozen=True, kw_only=True)
class CopyRelation(LogRelation):
    """Copies of a log's rows, which need neither parsing nor validation.

    Attributes:
        database: Holds the copies.
        rows_sql: Their relation.
        row_count: Of all copies together.
        profile: Their summary statistics.
    """

    database: DuckDBBackend
    rows_sql: str
    row_count: int
    profile: SampleProfile

    @property
    @override
    def backend(self) -> DuckDBBackend:
        return self.database

    @property
    @override
    def is_row_oriented(self) -> bool:
        return False

    @property
    @override
    def estimated_row_count(self) -> float:
        return self.row_count

    @functools.cached_property
    @override
    def sample_profile(self) -> SampleProfile:
        return self.profile

    @override
    def run_query(self, map_query: Query, reduce_query: Query | None = None) -> list[Array]:
        query = map_query(self.transform(self.rows_sql))
        columns = self.database.fetch_columns(reduce_query(f"({query})") if reduce_query else query)
        return list(map(_to_array, columns))

    @override
    def aggregate_sample(
        self, aggregates: Mapping[str, str], fields: Sequence[Field] | None = None
    ) -> dict[str, Any]:
        return self.database.fetch_aggregates(f"(FROM {self.rows_sql} LIMIT {_SAMPLE_ROWS})", aggregates)

    @override
    def validate_and_aggregate(
        self, keys: Mapping[str, str], aggregates: Mapping[str, str]
    ) -> tuple[dict[str, Array], IngestReport]:
        columns = self.aggregate(keys, {**aggregates, "row_count": "count(*)"})
        return columns, IngestReport(self.provenance, blank_row_count=0, missing_arm_row_count=0)


def _concatenate_copies(copies: Sequence[LogRows]) -> dict[str, Any]:
    """Return the columns of all copies. With several, the column `experiment` has each row's copy."""
    first = copies[0]
    columns: dict[str, Any] = dict(first.columns)
    labels = dict(first.labels)
    if len(copies) > 1:
        columns = {alias: np.concatenate([copy.columns[alias] for copy in copies]) for alias in columns}
        columns[_COPY_FIELD.alias] = np.arange(len(copies)).repeat(first.row_count)
        labels[_COPY_FIELD.alias] = list(map(str, range(len(copies))))
    if _ANALYSIS_UNIT in columns:
        columns["unit"] = columns.pop(_ANALYSIS_UNIT)
    for alias, categories in labels.items():
        columns[alias] = pd.Categorical.from_codes(columns[alias], pd.Index(categories, dtype=object))
    return columns


def _register_rows(database: DuckDBBackend, columns: Mapping[str, Any]) -> str:
    view = database.register(pd.DataFrame(columns, copy=False))
    expressions = {"trials": sql.format_double(1)} | {alias: alias for alias in columns}
    return f"(SELECT {sql.list_aliased(expressions)} FROM {view})"


def _build_profile(
    log: LogRelation, rows: LogRows, columns: Mapping[str, Any], copy_count: int
) -> SampleProfile:
    """Return the log's profile without the assumptions that modified rewards may violate."""
    profile = rows.profile
    values = dict(profile.values)
    for field in log.schema.rewards.values():
        if values[field].is_binary and not log.schema.trials:
            rewards = columns[field.alias]
            values[field] = values[field]._replace(is_binary=not (np.abs(rewards * (rewards - 1)) > 0).any())
    times = columns.get("instant", np.array([np.nan]))
    return profile._replace(
        distinct_counts={**profile.distinct_counts, _COPY_FIELD.alias: copy_count},
        min_time=float(np.fmin.reduce(times)),
        max_time=float(np.fmax.reduce(times)),
        values=values,
    )


def _build_copy_schema(schema: Schema, copy_count: int) -> Schema:
    """Return `schema` without segments, which decide nothing, and with only the chosen arm's propensity."""
    chosen_propensity = Field("propensity", "propensity", "number") if schema.has_propensity else None
    return dataclasses.replace(
        schema,
        experiment=_COPY_FIELD if copy_count > 1 else None,
        segments=(),
        propensity=schema.propensity or chosen_propensity,
        arm_propensities={},
    )


@contextlib.contextmanager
def open_copies(log: LogRelation, copies: Sequence[LogRows]) -> Iterator[CopyRelation]:
    """Yield `copies` as one relation on a connection of its own. Each is an experiment, in the same order.

    Args:
        log: Gives the columns' roles and the options. Its rows are not read.
        copies: Modified results of `fetch_rows`.
    """
    columns = _concatenate_copies(copies)
    attributes = {field.name: getattr(log, field.name) for field in dataclasses.fields(LogRelation)}
    schema = _build_copy_schema(log.schema, len(copies))
    attributes |= {
        "schema": schema,
        "parser": dataclasses.replace(log.parser, fields=schema.fields),
        "sample": log.sample._replace(is_representative=True),  # the profile has the exact range of times
        "executor": None,
        "transform": str,
        # The copies lack the columns that the join adds for a trigger and for the effect by age.
        "join_report": log.join_report and log.join_report._replace(trigger=None, age_inputs={}),
        # Any bins have been fitted, and the rows have them in place of the values.
        "binned_strata": {field.alias: field.alias for field in schema.strata},
    }
    with connect() as database:
        yield CopyRelation(
            **attributes,
            database=database,
            rows_sql=_register_rows(database, columns),
            row_count=len(columns["arm"]),
            profile=_build_profile(log, copies[0], columns, len(copies)),
        )
