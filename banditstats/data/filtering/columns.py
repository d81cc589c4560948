"""SQL for the columns that a condition reads. Text is parsed in the formats of the rest of the log."""

import dataclasses
import functools
import re
from collections.abc import Sequence

from banditstats.data import sql
from banditstats.data.backends.base import SqlBackend
from banditstats.data.filtering.expressions import Kind
from banditstats.data.options import FileOptions
from banditstats.data.schema.column_sample import ColumnSample
from banditstats.data.schema.column_types import FLOAT_TYPES, is_numeric_type
from banditstats.data.schema.fields import Field
from banditstats.data.schema.sample import Sample, draw_sample
from banditstats.data.schema.stored_columns import StoredColumn, locate_column
from banditstats.data.schema.value_parser import ValueParser, build_number_sql, load_columns
from banditstats.data.sources.source_table import SourceTable
from banditstats.data.text import value_formats
from banditstats.data.text.date_formats import DateFormats

# Among categories, "none" and "-" are values, as in coupon = 'none'.
_TEXT_MISSING_MARKERS = tuple(
    marker for marker in value_formats.MISSING_VALUE_MARKERS if marker not in ("none", "-")
)
_LONG_INTEGER = re.compile(r"-?\d{16,38}")  # a DOUBLE would round it


class TextFormats:
    """The content and the formats of the text columns of a log. Each is inferred when it is first needed."""

    def __init__(self, backend: SqlBackend, tables: Sequence[SourceTable], options: FileOptions) -> None:
        self.backend = backend
        self._tables = tables
        self._options = options
        self._column_samples: dict[str, ColumnSample] = {}
        self._parsers: dict[Field, ValueParser] = {}
        self.is_sampled = True

    @functools.cached_property
    def _sample(self) -> Sample:
        return draw_sample(self.backend, self._tables, "condition_sample")

    def get_column_sample(self, column: str) -> ColumnSample:
        """Return the sampled cells of `column`."""
        if column not in self._column_samples:
            self._column_samples |= self._sample.fetch_column_samples([column])
        return self._column_samples[column]

    def get_parser(self, field: Field) -> ValueParser:
        """Return the parser with the format of `field`."""
        if field not in self._parsers:
            sample = self._sample.tables if self.is_sampled else None
            tables = self._tables if sample else [load_columns(table, [field]) for table in self._tables]
            self._parsers[field] = ValueParser.infer_formats(
                self.backend, tables, [field], self._options, sample
            )
        return self._parsers[field]

    def discard_sample(self) -> None:
        """Infer the formats again, from all rows."""
        self.is_sampled = False
        self._parsers.clear()


@dataclasses.dataclass(frozen=True)
class ParsedColumn:
    """A text column that the condition reads as numbers or dates."""

    name: str
    kind: Kind
    text_sql: str
    is_invalid_sql: str


@dataclasses.dataclass(frozen=True)
class TableReader:
    """The `ColumnReader` of one table.

    Attributes:
        table: The table.
        formats: Of all tables of the log.
        header_names: The header's name for each name in the condition.
        parsed_columns: Filled by `build_value_sql`, so that their cells can be validated.
    """

    table: SourceTable
    formats: TextFormats
    header_names: dict[str, str]
    parsed_columns: set[ParsedColumn] = dataclasses.field(default_factory=set)

    def _locate(self, name: str) -> StoredColumn:
        return locate_column(self.table, Field(self.header_names[name], "column"))

    def get_stored_kind(self, name: str) -> Kind | None:
        """Return the kind of a typed column, or None for text."""
        sql_type = self._locate(name).sql_type
        if sql_type == "BOOLEAN":
            return "boolean"
        if sql_type.startswith(("TIMESTAMP", "DATE")):
            return "time"
        return "number" if is_numeric_type(sql_type) else None

    def infer_content_kind(self, name: str) -> Kind | None:
        """Return the kind of the values in a text column, or None if they stay in their database."""
        if not self.formats.backend.can_fetch_rows:
            return None
        sample = self.formats.get_column_sample(self.header_names[name])
        if sample.holds_dates:
            return "time"
        if sample.is_binary:
            return "boolean"
        return "number" if sample.holds_numbers else "text"

    def _build_number_sql(self, name: str, column: StoredColumn) -> str:
        if not self.formats.backend.can_fetch_rows:
            word = f"lower(trim({column.text_sql}))"
            return f"CASE {word} WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE TRY_CAST({word} AS DOUBLE) END"
        field = Field(self.header_names[name], "column", "number")
        if any(map(_LONG_INTEGER.fullmatch, self.formats.get_column_sample(field.column).values)):
            return f"TRY_CAST({column.text_sql} AS HUGEINT)"
        return build_number_sql(
            column.sql, column.sql_type, self.formats.get_parser(field).number_formats[field]
        )

    def _build_timestamp_sql(self, name: str, column: StoredColumn) -> str:
        if not self.formats.backend.can_fetch_rows:
            return f"CAST(nullif(trim({column.text_sql}), '') AS TIMESTAMP)"
        field = Field(self.header_names[name], "column", "time")
        date_formats = self.formats.get_parser(field).date_formats.get(field, DateFormats())
        return f"make_timestamp(({date_formats.build_epoch_seconds_sql(column.text_sql)} * 1e6)::BIGINT)"

    def build_value_sql(self, name: str, kind: Kind) -> str:
        """Return SQL for a typed column as its stored kind, or for a text column parsed as `kind`."""
        column = self._locate(name)
        if column.sql_type in FLOAT_TYPES:  # in SQL, NaN exceeds every number
            return f"nullif({column.sql}, 'NaN'::{column.sql_type})"
        if self.get_stored_kind(name):
            return column.sql
        if kind == "text":
            return f"nullif(trim({column.text_sql}), '')"
        value = (
            self._build_number_sql(name, column)
            if kind == "number"
            else self._build_timestamp_sql(name, column)
        )
        is_invalid = f"(({value}) IS NULL AND NOT {self._build_is_marker_sql(column, is_text=False)})"
        self.parsed_columns.add(ParsedColumn(self.header_names[name], kind, column.text_sql, is_invalid))
        return value

    def _build_is_marker_sql(self, column: StoredColumn, *, is_text: bool) -> str:
        markers = _TEXT_MISSING_MARKERS if is_text else value_formats.MISSING_VALUE_MARKERS
        return f"(lower(trim(coalesce({column.text_sql}, ''))) IN ({sql.quote_literals(markers)}))"

    def build_is_missing_sql(self, name: str) -> str:
        """Return SQL for whether a cell is NULL, empty or a missing-value marker."""
        if kind := self.get_stored_kind(name):
            return f"({self.build_value_sql(name, kind)} IS NULL)"
        column = self._locate(name)
        is_text = self.infer_content_kind(name) in ("text", None)
        # Only delimited text lacks a NULL of its own. Elsewhere NA is a value, such as Namibia's code.
        if is_text and self.table.dialect is None:
            return f"({self.build_value_sql(name, 'text')} IS NULL)"
        return self._build_is_marker_sql(column, is_text=is_text)
