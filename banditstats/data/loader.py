"""Open a log: infer its schema, join its events, and run the first pass with the only retry loop."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

from banditstats.data import sql
from banditstats.data.column_roles import InputColumn, list_input_columns
from banditstats.data.events.join import join_events
from banditstats.data.events.plan import EventSourceSets, plan_join
from banditstats.data.events.report import JoinReport, MatchedEvents
from banditstats.data.filtering.apply import filter_sources
from banditstats.data.names import is_arm_like, is_role_alias
from banditstats.data.options import LogOptions
from banditstats.data.provenance import Provenance
from banditstats.data.read_errors import IrregularFileError, convert_read_errors
from banditstats.data.reading import Reading, pin_inferred_roles
from banditstats.data.relation import LogRelation
from banditstats.data.schema.constraints import validate_cardinality
from banditstats.data.schema.fields import Schema
from banditstats.data.schema.lookup import merge_headers
from banditstats.data.schema.resolution import get_header_keys, resolve_schema
from banditstats.data.schema.sample import Sample, SampleMismatchError, draw_sample
from banditstats.data.schema.value_parser import ValueParser, load_columns
from banditstats.data.sources import counts
from banditstats.data.sources.data_source import DataSource
from banditstats.data.sources.database_files import DATABASE_SUFFIXES
from banditstats.data.sources.dispatch import create_source_context, normalize_sources, open_source
from banditstats.data.sources.duplicates import validate_no_copies
from banditstats.data.sources.files import SourceSet
from banditstats.data.sources.merged_cells import validate_not_merged
from banditstats.data.sources.source_table import SourceContext, SourceTable, add_constant_columns
from banditstats.data.stacking.validation import validate_not_stacked
from banditstats.errors import InputError

logger = logging.getLogger(__name__)

_SINGLE_ARM_COLUMN = "the one arm of all rows"


class OpenLog[T](NamedTuple):
    """A validated log, which can be queried until its `with` block ends.

    Attributes:
        relation: The rows.
        first_pass_result: What the first pass returned for `relation`.
        reader: Reads the same tables with other roles.
    """

    relation: LogRelation
    first_pass_result: T
    reader: LogReader


class _ResolvedTables(NamedTuple):
    """Source tables with their schema, and with the columns in use loaded."""

    schema: Schema
    tables: list[SourceTable]
    sample: Sample


@dataclasses.dataclass(frozen=True)
class _LogInput:
    """What the loader reads next.

    Attributes:
        sources: The log's tables.
        options: How to read `sources`.
        provenance: Where the user's data came from.
        event_sources: The tables of events, if they are separate from `sources`.
        join_report: Set if `sources` is the result of the event join.
        matched_events: The events of each input of that join.
    """

    sources: SourceSet
    options: LogOptions
    provenance: Provenance
    event_sources: EventSourceSets = dataclasses.field(default_factory=dict)
    join_report: JoinReport | None = None
    matched_events: Mapping[str, MatchedEvents] = dataclasses.field(default_factory=dict)


def _add_constant_column(sources: SourceSet, name: str, get_text: Callable[[SourceTable], str]) -> SourceSet:
    tables = [
        add_constant_columns(table, {name: sql.quote_literal(get_text(table))}) for table in sources.tables
    ]
    return sources._replace(tables=tables)


def _has_arms_as_labels(sources: SourceSet, options: LogOptions) -> bool:
    """Return whether the log has no arm column, and each listed sheet or arm-like file name is an arm."""
    labels = [table.label for table in sources.tables]
    if options.arm is not None or len(set(labels)) < 2:
        return False
    if any(is_role_alias(column, "arm") for column in merge_headers(sources.tables).header):
        return False
    return isinstance(options.sheet, tuple) or all(map(is_arm_like, labels))


def _open_event_source(context: SourceContext, source: DataSource, events: DataSource) -> SourceSet:
    """Return the tables of `events`. If `source` is a database file, `events` may name one of its tables."""
    is_database = isinstance(source, str | Path) and Path(source).suffix.lower() in DATABASE_SUFFIXES
    if is_database and isinstance(events, str) and not Path(events).exists():
        table_options = dataclasses.replace(context.options, table=events)
        return open_source(context._replace(options=table_options), source)
    file_options = dataclasses.replace(context.options, table=None, sheet=None)
    return open_source(context._replace(options=file_options), events)


def _open_event_sources(context: SourceContext, source: DataSource, options: LogOptions) -> EventSourceSets:
    if not options.event_tables:
        raise InputError("events is an empty dict. Give each table of events under its name.")
    context = context._replace(allows_no_rows=True)
    return {
        key or None: _open_event_source(context, source, events)
        for key, events in options.event_tables.items()
    }


def _open_input(context: SourceContext, source: DataSource, options: LogOptions) -> _LogInput:
    sources = open_source(context, source)
    if sources.tables[0].header is counts.COUNTS_HEADER:
        count_options = dataclasses.replace(options, count=options.count or counts.COUNTS_HEADER[2])
        return _LogInput(sources, count_options, Provenance.from_source(source, []))
    for name, value in {"window": options.window, "as_of": options.as_of, "trigger": options.trigger}.items():
        if value is not None and not options.needs_join:
            raise InputError(
                f"{name} applies to events. Name their table with events, or their column with event."
            )
    if options.one_arm:
        sources = _add_constant_column(sources, _SINGLE_ARM_COLUMN, lambda table: "all")
    elif _has_arms_as_labels(sources, options):
        sources = _add_constant_column(sources, "arm", lambda table: table.label)
    paths = sources.paths
    event_sources: EventSourceSets = {}
    if options.events is not None:
        event_sources = _open_event_sources(context, source, options)
        event_paths = [path for source_set in event_sources.values() for path in source_set.paths]
        paths = list(dict.fromkeys([*paths, *event_paths]))
    provenance = Provenance.from_source(source, paths, sources.tables[0].name)
    return _LogInput(sources, options, provenance, event_sources)


def _resolve_tables(context: SourceContext, log_input: _LogInput, options: LogOptions) -> _ResolvedTables:
    tables = log_input.sources.tables
    sample = draw_sample(
        context.backend, tables, "sample" if log_input.join_report is None else "unit_sample"
    )
    schema = resolve_schema(tables, sample, options)
    summed_fields = filter(None, (*schema.rewards.values(), schema.trials))
    validate_not_merged(tables, [field.column for field in summed_fields])
    return _ResolvedTables(schema, [load_columns(table, schema.fields) for table in tables], sample)


def _normalize_input(log_input: _LogInput) -> _LogInput | None:
    """Return the input with normalized copies of the events' files, or else of the log's, or else None."""
    event_sources = log_input.event_sources
    copies = {key: copy for key, sources in event_sources.items() if (copy := normalize_sources(sources))}
    if copies:
        return dataclasses.replace(log_input, event_sources={**event_sources, **copies})
    if sources := normalize_sources(log_input.sources):
        return dataclasses.replace(log_input, sources=sources)
    return None


def _validate_sampled_cardinality(log: LogRelation) -> None:
    """Raise `InputError` for an id column that is given as the arm, before the long scan."""
    distinct_counts = log.sample_profile.distinct_counts
    experiment_count = max(distinct_counts.get("experiment", 1), 1)
    validate_cardinality(log.schema.arm, distinct_counts["arm"] // experiment_count)


class _ResolvedInput:
    """One input with its schema resolved. A retry that only infers the formats again reuses it."""

    def __init__(self, context: SourceContext, log_input: _LogInput) -> None:
        self._context = context
        self._input = log_input
        validate_no_copies(context.database, log_input.sources.tables)
        self.join_plan = None
        self._options = log_input.options
        filtered = filter_sources(context, log_input.sources, log_input.options)
        if log_input.options.needs_join:
            # `where` selects assignments, and not the events that share their table.
            summed = log_input.sources if log_input.options.event else filtered
            self.join_plan = plan_join(context, summed, log_input.event_sources, log_input.options)
            self._options = self.join_plan.assignment_options
        self._resolved = _resolve_tables(
            context, dataclasses.replace(log_input, sources=filtered), self._options
        )

    def build_relation(
        self, executor: Executor | None, *, use_sample: bool, cluster: str | None
    ) -> LogRelation:
        """Return the rows, with value formats inferred from the sample or else from all rows."""
        schema, tables, sample = self._resolved
        format_sample = sample.tables if use_sample else None
        user_paths = set(self._input.sources.paths)
        # Workers can open only the user's own files, and each sees a single file.
        is_distributable = all(table.path in user_paths for table in tables) and not (
            self._options.cumulative or self.join_plan
        )
        with convert_read_errors(tables):
            parser = ValueParser.infer_formats(
                self._context.backend, tables, schema.fields, self._options, format_sample
            )
            relation = LogRelation(
                provenance=self._input.provenance,
                sources=self._input.sources,
                options=self._options,
                schema=schema,
                parser=parser,
                sample=sample,
                executor=executor if is_distributable else None,
                join_report=self._input.join_report,
                matched_events=self._input.matched_events,
            )
            _validate_sampled_cardinality(relation)
        if self.join_plan is None:
            return relation.with_filter_report()
        return relation.with_filter_report(self.join_plan.rewards, cluster)


@dataclasses.dataclass(frozen=True)
class LogReader:
    """Reads tables that are already open, so that a source such as a pipe is consumed only once."""

    _context: SourceContext
    _input: _LogInput
    _executor: Executor | None

    def _pin_roles(self, log_input: _LogInput, relation: LogRelation) -> LogReader:
        """Return a reader that keeps the normalized copies of `log_input` and the roles of `relation`."""
        options = self._input.options
        if not log_input.options.needs_join:
            options = pin_inferred_roles(options, relation.schema)
        return dataclasses.replace(self, _input=dataclasses.replace(log_input, options=options))

    def without_trigger(self) -> LogReader:
        """Return a reader of the same tables that counts every assigned unit, from its assignment on."""
        options = dataclasses.replace(self._input.options, trigger=None)
        return dataclasses.replace(self, _input=dataclasses.replace(self._input, options=options))

    def list_columns(self, relation: LogRelation) -> list[InputColumn]:
        """Return every column of the log and of its events, with its role in `relation`."""
        log_input = self._input
        header = merge_headers(log_input.sources.tables).header
        event_tables = [table for sources in log_input.event_sources.values() for table in sources.tables]
        event_header = merge_headers(event_tables).header if event_tables else ()
        return list_input_columns(relation, log_input.options, header, event_header)

    def read[T](self, first_pass: Callable[[LogRelation], T], reading: Reading | None = None) -> OpenLog[T]:
        """Return the first relation on which `first_pass` succeeds, with the roles that `reading` adds.

        A log of events is joined again, which invalidates the relations that were returned earlier. The loop
        ends, since each input is normalized at most once, and is read without its sample at most once.
        """
        roles = reading or Reading()
        options = roles.apply_cluster(roles.apply_before_join(self._input.options))
        log_input = dataclasses.replace(self._input, options=options)
        reader = self
        resolved_input = None
        use_sample = True
        while True:
            try:
                resolved_input = resolved_input or _ResolvedInput(self._context, log_input)
                relation = resolved_input.build_relation(
                    self._executor, use_sample=use_sample, cluster=roles.cluster
                )
                if reading is None and log_input.join_report is None:
                    reader = self._pin_roles(log_input, relation)
                with convert_read_errors(relation.parser.tables):
                    if reading is None:
                        validate_not_stacked(relation)
                    if resolved_input.join_plan is None:
                        return OpenLog(relation, first_pass(relation), reader)
                    units = join_events(relation, resolved_input.join_plan)
                log_input = _LogInput(
                    units.sources,
                    roles.apply_cluster(units.options),
                    log_input.provenance,
                    join_report=units.report,
                    matched_events=units.matched_events,
                )
            except SampleMismatchError as error:
                if not use_sample:
                    raise
                logger.info("Retrying with formats inferred from all rows: %s", error)
                use_sample = False
                continue
            except IrregularFileError:
                normalized_input = _normalize_input(log_input)
                if normalized_input is None:
                    raise
                log_input = normalized_input
            resolved_input = None
            use_sample = True


@contextlib.contextmanager
def open_log[T](
    source: DataSource,
    options: LogOptions,
    first_pass: Callable[[LogRelation], T],
    executor: Executor | None = None,
) -> Iterator[OpenLog[T]]:
    """Yield the log's relation and the result of its first pass. Temporary copies are deleted on exit.

    Args:
        source: A path, a glob, a list of paths, a table, or counts by arm.
        options: The columns and how to parse them.
        first_pass: A function that calls `validate_and_aggregate` on the relation. It is called again with
            a new relation if a row contradicts the sample or a file must be normalized, so it must have
            no side effects. The body of the `with` statement runs once.
        executor: Runs each file's share of a query.

    Raises:
        InputError: If the source cannot be read, its columns are ambiguous, or a row is invalid.
    """
    if options.one_arm:
        options = dataclasses.replace(options, arm=_SINGLE_ARM_COLUMN)
    with create_source_context(source, options, get_header_keys(options)) as context:
        log = LogReader(context, _open_input(context, source, options), executor).read(first_pass)
        with convert_read_errors(log.relation.parser.tables):
            yield log
