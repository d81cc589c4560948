"""A log as an SQL relation, with the queries that validate and aggregate its rows."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple, NoReturn

from banditstats.arrays import Array
from banditstats.data import sql
from banditstats.data.backends.base import SqlBackend
from banditstats.data.distributed import run_distributed
from banditstats.data.events.report import JoinReport, MatchedEvents
from banditstats.data.filtering.report import FilterReport
from banditstats.data.filtering.selection import summarize_filter
from banditstats.data.grouped_query import GroupedQuery
from banditstats.data.options import LogOptions
from banditstats.data.provenance import Provenance
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.row_query import RowQuery
from banditstats.data.sample_profile import (
    SampleProfile,
    ValueProfile,
    build_profile_aggregates,
    build_sample_profile,
)
from banditstats.data.schema.constraints import (
    build_count_constraints,
    build_propensity_constraints,
    build_weight_constraints,
)
from banditstats.data.schema.fields import Field, Schema
from banditstats.data.schema.sample import Sample, SampleMismatchError
from banditstats.data.schema.value_constraints import RowConstraint
from banditstats.data.schema.value_parser import ValueParser, load_columns
from banditstats.data.sources.files import SourceSet
from banditstats.data.sources.source_table import SourceTable
from banditstats.errors import InputError

logger = logging.getLogger(__name__)

BLOCK_SEPARATOR = "\x1f"  # a control character, so that different values cannot give the same text

Query = Callable[[str], str]  # returns the SQL of a query, given the SQL of its input relation


class IngestReport(NamedTuple):
    """What the first pass found out about the log as a whole.

    Attributes:
        provenance: Where the log came from.
        blank_row_count: Rows in which every column in use is empty.
        missing_arm_row_count: Other rows that have no arm.
        unused_files: The names of files and sheets that were skipped or have no rows.
        join_report: Set if the rows are the result of the event join.
        excluded_row_count: Rows of the arms that `labels` excludes.
        filter_report: What `where` left out.
    """

    provenance: Provenance
    blank_row_count: int
    missing_arm_row_count: int
    unused_files: tuple[str, ...] = ()
    join_report: JoinReport | None = None
    excluded_row_count: int = 0
    filter_report: FilterReport | None = None


@dataclasses.dataclass(frozen=True)
class LogRelation:
    """The rows of a log, as SQL.

    A row has the parsed and the stored value of each field of `schema`, and always `trials`. With the option
    `ordered` it has `instant`. With a propensity column for each arm it has `propensity`, and their sum
    `offered`.

    Attributes:
        provenance: Where the log came from.
        sources: The tables as they were opened.
        options: How the log is read.
        schema: The columns by role.
        parser: The SQL for the fields, on the tables with those columns loaded.
        sample: The rows from which the schema was inferred.
        executor: If set, each file is queried in a task of its own.
        join_report: Set if the rows are the result of the event join.
        transform: Maps the relation of the rows to the one that queries read.
        derived_strata: SQL on a row for further columns to stratify by, beside those of the schema.
        binned_strata: The column of bin labels that stands for a numeric stratum column, by its alias.
        filter_report: What `where` left out, which no query sees.
        matched_events: After the event join, the events of each of its inputs, by the input's name.
    """

    provenance: Provenance
    sources: SourceSet
    options: LogOptions
    schema: Schema
    parser: ValueParser
    sample: Sample
    executor: Executor | None = None
    join_report: JoinReport | None = None
    transform: Query = str
    derived_strata: tuple[str, ...] = ()
    binned_strata: Mapping[str, str] = dataclasses.field(default_factory=dict)
    filter_report: FilterReport | None = None
    matched_events: Mapping[str, MatchedEvents] = dataclasses.field(default_factory=dict)

    @property
    def name(self) -> str:
        """The name of the log in messages."""
        return self.parser.tables[0].name

    @property
    def backend(self) -> SqlBackend:
        """The backend that runs the queries."""
        return self.parser.backend

    @property
    def has_time(self) -> bool:
        """Whether the rows have the column `instant`."""
        return self.options.ordered or self.schema.timestamp is not None

    @property
    def block_sql(self) -> str | None:
        """SQL for a row's block, which is its values of all stratum columns as one text. None without any."""
        columns = [self.binned_strata.get(field.alias, field.alias) for field in self.schema.strata]
        columns += self.derived_strata
        labels = [f"coalesce(({column})::VARCHAR, '(empty)')" for column in columns]
        return f" || {sql.quote_literal(BLOCK_SEPARATOR)} || ".join(labels) or None

    @property
    def is_row_oriented(self) -> bool:
        """Whether reading one column takes about as long as reading all, as in a text file."""
        return is_row_oriented(self.parser.tables)

    @property
    def has_dates(self) -> bool:
        """Whether `instant` was parsed from dates, and so is in epoch seconds."""
        return self.schema.timestamp is not None and self.parser.has_dates(self.schema.timestamp)

    @property
    def estimated_row_count(self) -> float:
        """The number of rows, which for text files is estimated from their size."""
        return sum(table.estimated_row_count for table in self.parser.tables)

    @functools.cached_property
    def row_query(self) -> RowQuery:
        """The builder of the SQL for the rows."""
        return RowQuery(self.schema, self.options, self.parser, is_distributed=self.executor is not None)

    @functools.cached_property
    def sample_profile(self) -> SampleProfile:
        """The statistics of the sampled rows."""
        # The SQL for a text id is long, and DuckDB's planning time is proportional to a query's length.
        fields = [field for field in self.parser.fields if field != self.schema.unit]
        results = self.aggregate_sample(build_profile_aggregates(self.schema), fields)
        profile = build_sample_profile(self.schema, results, may_assume=self.parser.is_sampled)
        values = {field: self._correct_profile(field, value) for field, value in profile.values.items()}
        return profile._replace(values=values)

    def _correct_profile(self, field: Field, profile: ValueProfile) -> ValueProfile:
        """Return `profile` without the assumptions that are unsafe for a column that the join computed."""
        if self.join_report is None or field.column not in self.join_report.inputs:
            return profile
        # A count of rare events is 0 or 1 in most samples, and a wrong assumption repeats the first pass.
        is_count = self.matched_events[field.column].reduction in ("count", "values")
        return profile._replace(
            is_binary=profile.is_binary and not is_count,
            is_nullable=profile.is_nullable or self.join_report.inputs[field.column].pending_count > 0,
        )

    def with_transform(self, transform: Query) -> LogRelation:
        """Return the relation with `transform` in place of its current one."""
        return dataclasses.replace(self, transform=transform)

    def with_filter_report(
        self, event_rewards: Collection[str] = (), cluster: str | None = None
    ) -> LogRelation:
        """Return the relation with the effect of `where`.

        Args:
            event_rewards: The rewards that the event join will sum.
            cluster: The column that will group the units after that join.
        """
        if self.join_report:
            report = self.join_report.filter_report
        else:
            report = summarize_filter(self.row_query, event_rewards, cluster)
        return dataclasses.replace(self, filter_report=report) if report else self

    def with_extra_fields(self, fields: Sequence[Field]) -> LogRelation:
        """Return the relation with further label columns, which are loaded now."""
        all_fields = [*self.parser.fields, *fields]
        tables = [load_columns(table, all_fields) for table in self.parser.tables]
        return dataclasses.replace(
            self, parser=dataclasses.replace(self.parser, fields=all_fields, tables=tables)
        )

    def build_reward_sql(self, field: Field) -> str:
        """Return SQL for a reward, with missing values treated as the option `missing` says."""
        # The join's own NULLs mean that a unit's window is open, or that it lacks the trigger.
        report = self.join_report
        is_final = report is not None and (field.column in report.inputs or report.trigger is not None)
        is_filled = self.options.missing == "zero" and not is_final
        return f"coalesce({field.alias}, 0)" if is_filled else field.alias

    def run_query(self, map_query: Query, reduce_query: Query | None = None) -> list[Array]:
        """Return the columns of `map_query` on the rows, or of `reduce_query` on that result.

        With an executor, `map_query` runs on each file by itself, and the results are concatenated.
        """
        tables = self.parser.tables
        if self.executor is None:
            query = map_query(self.transform(self.row_query.relation))
            with convert_read_errors(tables):
                return self.backend.fetch_columns(reduce_query(f"({query})") if reduce_query else query)
        file_queries = [
            (table.name, map_query(self.transform(self.row_query.build_union([table])))) for table in tables
        ]
        with convert_read_errors(tables):
            return run_distributed(self.executor, file_queries, reduce_query)

    def aggregate(
        self, keys: Mapping[str, str], aggregates: Mapping[str, str], where: str = "true"
    ) -> dict[str, Array]:
        """Return `keys` and `aggregates`, both SQL by name, over the rows that have an arm and meet `where`.

        With an executor, a group has a result row for each file in which it occurs.
        """
        logger.info("Aggregating %s by %s", self.name, list(keys))
        query = GroupedQuery(keys, aggregates, f"arm IS NOT NULL AND ({where})")
        return query.name_columns(self.run_query(query.build_sql))

    def aggregate_sample(
        self, aggregates: Mapping[str, str], fields: Sequence[Field] | None = None
    ) -> dict[str, Any]:
        """Return the value of each of `aggregates` over all sampled rows. `fields` limits what is parsed."""
        with convert_read_errors(self.parser.tables):
            return self.backend.fetch_aggregates(
                self.row_query.build_union(self.sample.tables, fields), aggregates
            )

    def validate_and_aggregate(
        self, keys: Mapping[str, str], aggregates: Mapping[str, str]
    ) -> tuple[dict[str, Array], IngestReport]:
        """Return what `aggregate` does, with `row_count` added, from a scan that also validates every row.

        `keys` must include the column `arm`.

        Raises:
            SampleMismatchError: If a row is invalid under the sample's formats. `open_log` then retries.
            InputError: If a row is invalid under the formats of all rows, or no row has an arm.
        """
        logger.info("Validating and aggregating %s by %s", self.name, list(keys))
        requested = {**aggregates, "row_count": "count(*)"}
        checks = _build_check_aggregates(self)
        query = GroupedQuery(keys, requested | checks)
        columns = query.name_columns(self.run_query(query.build_sql))
        has_arm = columns[_ROWS_WITH_ARM] > 0
        if columns[_FLAGGED_ROWS][has_arm].any():
            self.raise_invalid_row()
        if not has_arm.any():
            raise InputError(f"{self.name} has no rows with an arm in the column {self.schema.arm.column!r}.")
        selection = slice(None) if has_arm.all() else has_arm
        results = {name: columns[name][selection] for name in (*keys, *requested)}
        return results, _build_ingest_report(self, columns)

    def validate_row_order(self) -> None:
        """Raise `InputError` unless a time column or the source's stored order defines the rows' sequence."""
        self.row_query.validate_row_order()

    def raise_violation(self, *constraints: RowConstraint) -> NoReturn:
        """Raise `InputError` for the first row with an arm that violates one of `constraints`."""
        self.parser.raise_violation(constraints, self.row_query.build_table_query, "arm IS NOT NULL")

    def raise_invalid_row(self) -> NoReturn:
        """Raise the error for a row that meets `build_is_invalid_sql`."""
        if self.parser.is_sampled:
            raise SampleMismatchError(f"a row of {self.name} is invalid or differs from the sampled rows")
        self.raise_violation(*_build_constraints(self))


def is_row_oriented(tables: Sequence[SourceTable]) -> bool:
    """Return whether one of `tables` is a text file."""
    return any(table.scan and table.scan.function != "read_parquet" for table in tables)


def _build_constraints(log: LogRelation) -> list[RowConstraint]:
    chosen_propensity = log.row_query.build_chosen_propensity_sql()
    return [
        *log.parser.build_constraints(),
        *build_count_constraints(log.schema),
        *build_weight_constraints(log.schema),
        *build_propensity_constraints(log.schema, chosen_propensity),
    ]


def build_is_invalid_sql(log: LogRelation) -> str:
    """Return SQL for whether a row violates a constraint, or an assumption of the sample's profile."""
    schema = log.schema
    conditions = [constraint.violation_sql for constraint in _build_constraints(log)]
    for field, profile in log.sample_profile.values.items():
        if not profile.is_nullable:
            conditions.append(f"{field.alias} IS NULL")
        if profile.is_binary and not schema.trials and field not in schema.covariates:
            conditions.append(f"{field.alias} * ({field.alias} - 1) <> 0")
    return sql.join_any(conditions)


# The aggregates that validation adds. The prefix keeps their names apart from a caller's.
_ROWS_WITH_ARM = "validation.rows_with_arm"
_FLAGGED_ROWS = "validation.flagged_rows"
_EXCLUDED_ROWS = "validation.excluded_rows"
_DIGEST = "validation.digest"


def _build_check_aggregates(log: LogRelation) -> dict[str, str]:
    schema = log.schema
    is_blank = f"trim(concat({', '.join(field.raw_text_sql for field in schema.fields)})) = ''"
    aggregates = {
        _ROWS_WITH_ARM: "count(arm)",
        # Blank rows in a group without an arm, and invalid rows in any other. CASE evaluates only one test.
        _FLAGGED_ROWS: sql.count_where(
            f"CASE WHEN arm IS NULL THEN {is_blank} ELSE {build_is_invalid_sql(log)} END"
        ),
    }
    if log.options.excluded_arms:
        # Only `labels` can remove the arm of a row that stores one.
        aggregates[_EXCLUDED_ROWS] = sql.count_where(
            f"arm IS NULL AND trim({schema.arm.raw_text_sql}, ' \t\r\n') <> ''"
        )
    hashed_columns = ["arm", *(field.alias for field in schema.rewards.values())]
    if log.has_time:
        hashed_columns.append("instant")
    # Files are identified by their bytes instead.
    if not log.sources.paths and (digest := log.backend.build_digest_sql(hashed_columns)):
        aggregates[_DIGEST] = digest
    return aggregates


def _build_ingest_report(log: LogRelation, columns: Mapping[str, Array]) -> IngestReport:
    names = ("row_count", _ROWS_WITH_ARM, _FLAGGED_ROWS, _EXCLUDED_ROWS, _DIGEST)
    totals = {name: int(columns[name].sum()) for name in names if name in columns}
    blank_count = totals[_FLAGGED_ROWS]
    excluded_count = totals.get(_EXCLUDED_ROWS, 0)
    return IngestReport(
        provenance=log.provenance._replace(digest=totals.get(_DIGEST)),
        blank_row_count=blank_count,
        missing_arm_row_count=totals["row_count"] - totals[_ROWS_WITH_ARM] - blank_count - excluded_count,
        unused_files=tuple(log.sources.list_unused_names()),
        join_report=log.join_report,
        excluded_row_count=excluded_count,
        filter_report=log.filter_report,
    )
