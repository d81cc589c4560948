"""The SQL for a log's rows: the parsed fields with the user's labels, and the derived columns."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

from banditstats.data import sql
from banditstats.data.cumulative import build_increments_sql
from banditstats.data.filtering.filtered_table import join_terms, list_filters
from banditstats.data.names import normalize_name
from banditstats.data.options import LogOptions
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.schema.fields import Field, Schema
from banditstats.data.schema.value_parser import ValueParser, load_columns
from banditstats.data.sources.source_table import SourceTable, merge_scans
from banditstats.errors import InputError


@dataclasses.dataclass(frozen=True)
class RowQuery:
    """Builds the queries for the rows that `LogRelation` documents.

    Attributes:
        schema: The columns by role.
        options: `labels`, `ordered` and `cumulative`.
        parser: The SQL for the schema's fields.
        is_distributed: Whether each file is queried by itself, and not in as few scans as possible.
    """

    schema: Schema
    options: LogOptions
    parser: ValueParser
    is_distributed: bool

    @functools.cached_property
    def _tables(self) -> Sequence[SourceTable]:
        return self.parser.tables if self.is_distributed else merge_scans(self.parser.tables)

    @functools.cached_property
    def _row_offsets(self) -> dict[str, int]:
        """The number of rows before each table, by name."""
        row_counts = []
        with convert_read_errors(self._tables):
            for table in self._tables[:-1]:
                [(row_count,)] = self.parser.backend.fetch_rows(f"SELECT count(*) FROM {table.relation}")
                row_counts.append(row_count)
        offsets = itertools.accumulate(row_counts, initial=0)
        return {table.name: offset for table, offset in zip(self._tables, offsets, strict=True)}

    def validate_row_order(self) -> None:
        """Raise `InputError` unless a time column or the source's stored order defines the rows' sequence."""
        if self.schema.timestamp is not None:
            return
        for table in self.parser.tables:
            if not table.has_row_order:
                raise InputError(
                    f"{table.name} has no stored row order, as is true of Ibis tables and of SQLite views and"
                    " WITHOUT ROWID tables. Name a time or sequence column with time.",
                    time="COLUMN",
                )

    def build_chosen_propensity_sql(self) -> str:
        """Return SQL for the value in the per-arm propensity column that belongs to the row's arm."""
        exact_cases = []
        normalized_cases = []
        for arm, field in self.schema.arm_propensities.items():
            exact_cases.append(f"WHEN arm = {sql.quote_literal(arm)} THEN {field.alias}")
            if normalized_arm := normalize_name(arm):
                normalized_cases.append(f"WHEN {sql.quote_literal(normalized_arm)} THEN {field.alias}")
        pattern = self.parser.backend.non_alphanumeric_pattern
        normalized_label = f"regexp_replace(lower(arm), '{pattern}', '', 'g')"
        by_normalized_label = (
            f"CASE {normalized_label} {' '.join(normalized_cases) or 'WHEN NULL THEN NULL'} END"
        )
        return f"CASE {' '.join(exact_cases)} ELSE {by_normalized_label} END"

    def _build_derived_columns(self, table: SourceTable) -> dict[str, str]:
        schema = self.schema
        columns = {}
        if not schema.trials:
            columns["trials"] = sql.format_double(1)
        if self.options.ordered and not schema.timestamp:
            self.validate_row_order()
            columns["instant"] = f"(row + {self._row_offsets.get(table.name, 0) - 1})::DOUBLE"
        if schema.arm_propensities:
            propensities = [f"coalesce({field.alias}, 0)" for field in schema.arm_propensities.values()]
            columns["offered"] = sql.join_balanced("+", propensities)
        if schema.arm_propensities and not schema.propensity:
            columns["propensity"] = self.build_chosen_propensity_sql()
        return columns

    @functools.cached_property
    def _label_replacements(self) -> dict[str, str]:
        """SQL for the label columns that differ from their parsed values, by alias."""
        group_fields = filter(None, (*self.schema.segments, self.schema.experiment))
        replacements = {field.alias: f"coalesce({field.alias}, '(empty)')" for field in group_fields}
        excluded_arms = set(self.options.excluded_arms)
        cases = []
        for old_label, new_label in (self.options.labels or {}).items():
            replacement = "NULL" if str(old_label) in excluded_arms else sql.quote_literal(str(new_label))
            cases.append(f"WHEN {sql.quote_literal(str(old_label))} THEN {replacement}")
        if cases:
            for alias in ("arm", "policy"):
                replacements[alias] = f"CASE {alias} {' '.join(cases)} ELSE {alias} END"
        return replacements

    def _build_query(self, parser: ValueParser, table: SourceTable, with_row_number: bool = False) -> str:
        derived_columns = self._build_derived_columns(table)
        with_row_number = with_row_number or "instant" in derived_columns
        query = sql.replace_columns(
            parser.build_query(table, with_row_number),
            parser.list_column_names(with_row_number),
            self._label_replacements,
        )
        if not derived_columns:
            return query
        return f"SELECT *, {sql.list_aliased(derived_columns)} FROM ({query}) AS cells"

    def build_table_query(self, table: SourceTable, with_row_number: bool = False) -> str:
        """Return the query for the rows of one table, before running totals become increments."""
        return self._build_query(self.parser, table, with_row_number)

    def build_union(self, tables: Sequence[SourceTable], fields: Sequence[Field] | None = None) -> str:
        """Return the relation of the rows of `tables`, with `fields` in place of the parser's if given."""
        parser = self.parser if fields is None else dataclasses.replace(self.parser, fields=fields)
        return sql.join_balanced("UNION ALL", [self._build_query(parser, table) for table in tables])

    def build_reselected_union(self, conditions: Sequence[str]) -> str:
        """Return `build_union` of filtered tables, each with one of `conditions` in place of `where`."""
        tables = [
            load_columns(row_filter.select_rows(condition), self.parser.fields)
            for row_filter, condition in zip(list_filters(self.parser.tables), conditions, strict=True)
        ]
        return self.build_union(merge_scans(tables))

    def _build_increments(self, totals: str) -> str:
        columns = [*self.parser.list_column_names(), *self._build_derived_columns(self._tables[0])]
        return build_increments_sql(totals, columns, self.schema)

    def _build_filtered_increments(self, kept_totals: str, time_column: str) -> str:
        """Return the increments at the times that `where` keeps, each from the total just before it."""
        conditions = []
        for row_filter in list_filters(self.parser.tables):
            if any(time_column in term.columns and len(term.columns) > 1 for term in row_filter.terms):
                raise InputError(
                    f"With cumulative, where must test the time column {time_column!r} apart from other"
                    " columns. Join the two conditions with AND."
                )
            conditions.append(
                join_terms([term for term in row_filter.terms if time_column not in term.columns])
            )
        kept_times = f"SELECT instant FROM {kept_totals} AS kept_totals WHERE instant IS NOT NULL"
        history = (
            f"(SELECT * FROM {self.build_reselected_union(conditions)} AS history"
            f" WHERE instant <= (SELECT max(instant) FROM ({kept_times}) AS kept_times))"
        )
        increments = self._build_increments(history)
        # Totals that are not additive are all moved to the latest time, so that none is left out.
        with convert_read_errors(self.parser.tables):
            left_out_counts = [
                self.parser.backend.fetch_rows(
                    f"SELECT count(*) FROM {rows} AS totals WHERE instant NOT IN ({kept_times})"
                )
                for rows in (history, increments)
            ]
        if left_out_counts[0] != left_out_counts[1]:
            raise InputError(
                f"where leaves out earlier values of {time_column!r}, but the running totals cannot be"
                " split by time, since earlier units keep converting. Keep those times, or use a log of rows."
            )
        return f"(SELECT * FROM {increments} AS increments WHERE instant IN ({kept_times}))"

    @functools.cached_property
    def relation(self) -> str:
        """The relation of all rows."""
        relation = self.build_union(self._tables)
        if not self.options.cumulative:
            return relation
        timestamp = self.schema.timestamp
        terms = [term for row_filter in list_filters(self.parser.tables) for term in row_filter.terms]
        if timestamp and any(timestamp.column in term.columns for term in terms):
            return self._build_filtered_increments(relation, timestamp.column)
        return self._build_increments(relation)
