"""A table of events: its unit, time and event columns, and the columns whose values are read."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from banditstats.data import sql
from banditstats.data.aggregation.time_encoding import TimeEncoding
from banditstats.data.events.plan import JoinPlan
from banditstats.data.relation import LogRelation, is_row_oriented
from banditstats.data.schema import column_inference
from banditstats.data.schema.fields import Field
from banditstats.data.schema.lookup import find_matching_columns, get_column_index, merge_headers
from banditstats.data.schema.sample import Sample, draw_sample
from banditstats.data.schema.value_parser import ValueParser, load_columns
from banditstats.data.sources.source_table import SourceTable, merge_scans


class EventTable(NamedTuple):
    """The parsed events, with the columns `unit`, and `instant` and `event` if they exist.

    Attributes:
        key: Its key in the option `events`, if that is a dict.
        parser: The SQL for its fields.
        sample: The rows from which its formats were inferred.
        value_fields: The field of each input whose column it has, by the input's name.
        time_field: Its time column.
        has_event_column: Whether it has the column of the option `event`.
    """

    key: str | None
    parser: ValueParser
    sample: Sample
    value_fields: Mapping[str, Field]
    time_field: Field | None
    has_event_column: bool

    @property
    def name(self) -> str:
        """The name of the table in messages."""
        return self.parser.tables[0].name if self.key is None else f"events[{self.key!r}]"

    @property
    def relation(self) -> str:
        """The relation of all events."""
        return self._build_union(merge_scans(self.parser.tables))

    @property
    def is_row_oriented(self) -> bool:
        """Whether each scan parses text."""
        return is_row_oriented(self.parser.tables)

    @property
    def value_aliases(self) -> list[str]:
        """The distinct aliases of `value_fields`."""
        return list(dict.fromkeys(field.alias for field in self.value_fields.values()))

    def infer_time_encoding(self) -> TimeEncoding | None:
        """Return the encoding of the sampled times, or None if there are none."""
        if self.time_field is None:
            return None
        sample_relation = self._build_union(self.sample.tables)
        aggregates = {"min": "min(instant)", "max": "max(instant)"}
        times = self.parser.backend.fetch_aggregates(sample_relation, aggregates)
        if times["min"] is None and self.sample.is_partial:
            times = self.parser.backend.fetch_aggregates(self.relation, aggregates)
        if times["min"] is None:
            return None
        return TimeEncoding.from_range(times["min"], times["max"], self.parser.has_dates(self.time_field))

    def _build_union(self, tables: Sequence[SourceTable]) -> str:
        return sql.join_balanced("UNION ALL", [self.parser.build_query(table) for table in tables])


def _get_header_name(table: SourceTable, name: str, option: str | None = None) -> str:
    return table.header[get_column_index(table, name, option)]


def _find_column(table: SourceTable, sample: Sample, role: str, log_field: Field | None) -> str | None:
    """Return the column with the name that the log uses for `role`, or else an inferred one."""
    if log_field and find_matching_columns(table.header, log_field.column):
        return _get_header_name(table, log_field.column)
    candidates = column_inference.find_primary_aliases(role, table.header)
    candidates = candidates or column_inference.find_candidates(
        role, sample.fetch_column_samples(table.header)
    )
    return column_inference.select_single_candidate(table.name, role, candidates) if candidates else None


def _list_value_fields(table: SourceTable, key: str | None, plan: JoinPlan) -> dict[str, Field]:
    """Return the field of each input that may read `table`. Inputs of one column share a field."""
    aliases: dict[Field, str] = {}
    fields = {}
    for name, source in plan.inputs.items():
        if source.column is None or source.table not in (None, key):
            continue
        if find_matching_columns(table.header, source.column):
            success = plan.options.successes.get(name)
            column = _get_header_name(table, source.column, "reward")
            field = Field(column, "", "number", success=success.label if success else None)
            fields[name] = field._replace(alias=aliases.setdefault(field, f"value_{len(aliases)}"))
    return fields


def open_event_table(
    assignments: LogRelation, plan: JoinPlan, key: str | None, unit_field: Field
) -> EventTable:
    """Return the events of `plan` under `key`. `unit_field` is the unit column of `assignments`."""
    options = assignments.options
    tables = plan.event_sources[key].tables
    table = merge_headers(tables)
    sample = assignments.sample
    if options.events is not None:
        table_index = list(plan.event_sources).index(key)
        sample = draw_sample(assignments.backend, tables, f"event_sample_{table_index}")

    # If no column is found, looking up the log's own name raises the error.
    unit_column = _find_column(table, sample, "unit", unit_field) or _get_header_name(
        table, unit_field.column
    )
    fields = [Field(unit_column, "unit")]
    time_field = None
    if options.time is not False and (
        time_column := _find_column(table, sample, "time", assignments.schema.timestamp)
    ):
        time_field = Field(time_column, "instant", "time")
        fields.append(time_field)
    has_event_column = False
    if options.event and find_matching_columns(table.header, options.event):
        has_event_column = True
        fields.append(Field(_get_header_name(table, options.event, "event"), "event"))
    value_fields = _list_value_fields(table, key, plan)
    fields += dict.fromkeys(value_fields.values())

    loaded_tables = [load_columns(source_table, fields) for source_table in tables]
    format_sample = sample.tables if assignments.parser.is_sampled else None
    parser = ValueParser.infer_formats(assignments.backend, loaded_tables, fields, options, format_sample)
    return EventTable(key, parser, sample, value_fields, time_field, has_event_column)
