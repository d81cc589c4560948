"""The backend for Ibis tables. Each query is translated and runs in the user's database."""

import decimal
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, override

import numpy as np
lazy import sqlglot
lazy from sqlglot import exp

from banditstats.arrays import Array
from banditstats.data.backends.base import SqlBackend, log_query
from banditstats.data.backends.ibis_support import (
    AGGREGATING_BACKENDS,
    convert_backend_errors,
    describe_table,
    get_supported_backend,
    is_ibis_database_table,
)

_NUMBER_PATTERN = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{1,2})?$"
_SUBQUERY_NAME = re.compile(r"\bsubquery_\d+\b")
_POSTGRES_MONEY_DIGITS = (19, 4)  # the precision and scale that Ibis reports


class _TypedColumn(NamedTuple):
    expression: Any
    sql_type: str


class RegisteredTable(NamedTuple):
    """An Ibis table as a relation with the columns c0, c1, ... of the SQL types `types`."""

    relation: str
    types: tuple[str, ...]


def _convert_column(column: Any) -> _TypedColumn:
    """Return an Ibis column in one of the few types that portable SQL handles.

    No number is cast to a float, which cannot hold a 19-digit id. Each cast must be valid for every type,
    since an invalid one fails all queries even if its column is unused.
    """
    data_type = column.type()
    if data_type.is_boolean():
        return _TypedColumn(column, "BOOLEAN")
    if data_type.is_integer() or (data_type.is_decimal() and data_type.scale == 0):
        return _TypedColumn(column, "BIGINT")
    if data_type.is_decimal():
        # PostgreSQL's money can be cast to a decimal, but not to a float.
        may_be_money = (data_type.precision, data_type.scale) == _POSTGRES_MONEY_DIGITS
        return _TypedColumn(column.cast("decimal(38, 4)") if may_be_money else column, "DECIMAL")
    if data_type.is_floating():
        return _TypedColumn(column, "FLOAT" if data_type.is_float32() else "DOUBLE")
    if data_type.is_timestamp():
        return _TypedColumn(column, "TIMESTAMP")
    if data_type.is_date():
        return _TypedColumn(column.cast("timestamp"), "TIMESTAMP")
    return _TypedColumn(column if data_type.is_nested() else column.cast("string"), "VARCHAR")


def _guard_try_casts(syntax_tree: Any) -> None:
    """Rewrite each TRY_CAST of text to DOUBLE for PostgreSQL, where sqlglot would emit a CAST that raises."""
    for cast in list(syntax_tree.find_all(exp.TryCast)):
        if cast.to.is_type("double"):
            text = cast.this.sql(dialect="duckdb")
            guarded = f"CASE WHEN regexp_matches({text}, '{_NUMBER_PATTERN}') THEN ({text})::DOUBLE END"
            cast.replace(sqlglot.parse_one(guarded, read="duckdb"))


def _fetch_all(result: Any) -> list[Any]:
    """Return the rows of a DB-API cursor or of a Spark DataFrame."""
    return list(result.fetchall() if hasattr(result, "fetchall") else result.collect())


def _convert_decimal(value: object) -> object:
    return float(value) if isinstance(value, decimal.Decimal) else value


def _to_array(values: list[Any]) -> Array:
    has_text = any(isinstance(value, str) for value in values)
    return np.array(values, object if has_text else float)


class IbisBackend(SqlBackend):
    """The connection of an Ibis table. It needs no write privilege, so it stores nothing between queries."""

    can_fetch_rows = False
    # PostgreSQL has no Unicode classes, so only ASCII punctuation and spaces match.
    non_alphanumeric_pattern = r"[ -/:-@\[-`{-~]"

    def __init__(self, table: Any) -> None:
        self._connection = table.get_backend()
        self._description = describe_table(table)
        self._table_queries: dict[str, str] = {}  # in the database's dialect, by relation name
        self._subqueries: dict[str, str] = {}  # of `materialize`, each after those that it reads

    def register(self, table: Any) -> RegisteredTable:
        """Return a relation that later queries can use for an Ibis table of this connection."""
        relation = f"given_{len(self._table_queries)}"
        with convert_backend_errors(describe_table(table)):
            columns = [_convert_column(table[name]) for name in table.columns]
            renamed = table.select(**{f"c{index}": column.expression for index, column in enumerate(columns)})
            self._table_queries[relation] = self._connection.compile(renamed)
        return RegisteredTable(relation, tuple(column.sql_type for column in columns))

    def _define_subqueries(self, query: str) -> str:
        """Return `query` with a WITH clause for the subqueries that it reads, directly or not.

        Pasting each at every use makes the event join's SQL twenty times as long, and repeats its work.
        """
        used_names = set(_SUBQUERY_NAME.findall(query))
        definitions = []
        for name, subquery in reversed(self._subqueries.items()):
            if name in used_names:
                used_names.update(_SUBQUERY_NAME.findall(subquery))
                definitions.append(f"{name} AS ({subquery})")
        if not definitions:
            return query
        body = f", {query.removeprefix('WITH ')}" if query.startswith("WITH ") else f" {query}"
        return f"WITH {', '.join(reversed(definitions))}{body}"

    def _parse_query(self, query: str) -> Any:
        """Return the syntax tree of `query`, with each registered relation replaced by its own query."""
        syntax_tree: Any = sqlglot.parse_one(self._define_subqueries(query), read="duckdb")
        if self._connection.name == "postgres":
            _guard_try_casts(syntax_tree)
        for table in list(syntax_tree.find_all(exp.Table)):
            if table_query := self._table_queries.get(table.name):
                source: Any = sqlglot.parse_one(table_query, read=self._connection.dialect)
                table.replace(source.subquery(table.alias or table.name))
        return syntax_tree

    def _fetch_columns(self, query: str) -> list[list[Any]]:
        start_time = time.perf_counter()
        with convert_backend_errors(self._description):
            syntax_tree = self._parse_query(query)
            translated = syntax_tree.sql(
                dialect=self._connection.dialect, unsupported_level=sqlglot.ErrorLevel.RAISE
            )
            rows = _fetch_all(self._connection.raw_sql(translated))
        # The translation embeds the user's own SQL, which may hold credentials, so the original is logged.
        log_query(query, start_time, len(rows))
        column_count = len(rows[0]) if rows else len(syntax_tree.selects)  # SELECT * is one expression
        return [[_convert_decimal(row[index]) for row in rows] for index in range(column_count)]

    @override
    def fetch_rows(self, query: str) -> list[tuple[Any, ...]]:
        return list(zip(*self._fetch_columns(query), strict=True))

    @override
    def fetch_columns(self, query: str) -> list[Array]:
        return list(map(_to_array, self._fetch_columns(query)))

    @override
    def materialize(self, name: str, query: str, *, column_count: int = 0) -> str:
        relation = f"subquery_{len(self._subqueries)}"
        self._subqueries[relation] = query
        return relation

    @override
    def drop_tables(self, *names: str) -> None:
        """Do nothing, since `materialize` creates no table."""

    @override
    def build_id_text_sql(self, column: str) -> str:
        return column

    @property
    @override
    def unit_key_sql(self) -> str:
        return "coalesce(unit, 'row ' || random()::VARCHAR || random()::VARCHAR)"

    @override
    def build_is_sampled_sql(self, text: str, fraction: float) -> str:
        return f"substr(md5({text}), 1, 8) <= '{int(fraction * 0xFFFF_FFFF):08x}'"

    @override
    def build_digest_sql(self, columns: Sequence[str]) -> None:
        return None


def create_ibis_backend(log: object, events: object) -> IbisBackend | None:
    """Return the backend that aggregates the log and all tables of `events`, if one holds them."""
    event_tables = events.values() if isinstance(events, Mapping) else [events]
    tables = [log] if events is None else [log, *event_tables]
    connections = [get_supported_backend(table) for table in tables if is_ibis_database_table(table)]
    if len(connections) < len(tables) or connections[0].name not in AGGREGATING_BACKENDS:
        return None
    # Ibis compares connections by their arguments, so separate in-memory databases are equal.
    return IbisBackend(log) if all(connection is connections[0] for connection in connections) else None
