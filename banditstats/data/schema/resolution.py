"""Build the schema of a log from its headers, its sample and the options."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

from banditstats.data.aliases import PROPENSITY_PREFIX, ROLE_ALIASES
from banditstats.data.names import is_primary_alias, is_propensity_array_alias, normalize_name
from banditstats.data.options import LogOptions
from banditstats.data.schema.column_inference import select_single_candidate
from banditstats.data.schema.column_sample import ColumnSample, ColumnSamples, is_number_text
from banditstats.data.schema.column_types import is_numeric_type
from banditstats.data.schema.fields import Field, FieldKind, Schema
from banditstats.data.schema.lookup import find_matching_columns, merge_headers
from banditstats.data.schema.propensity_arrays import PropensityArray, holds_arrays, holds_distributions
from banditstats.data.schema.roles import RoleAssignment, get_explicit_columns
from banditstats.data.schema.sample import Sample
from banditstats.data.schema.time_inference import has_placeholders
from banditstats.data.schema.totals_validation import list_count_candidates, validate_not_totals
from banditstats.data.sources.source_table import SourceTable
from banditstats.errors import InputError, format_quoted_list

_MAX_REWARD_LABELS = 10  # with more distinct values, a text reward is reported as invalid numbers


def get_header_keys(options: LogOptions) -> set[str]:
    """Return the normalized column names that identify the header row of a log."""
    names = [*get_explicit_columns(options).values(), *map(options.get_reward_column, options.rewards)]
    names += [*options.by, *options.strata]
    for aliases in ROLE_ALIASES.values():
        names += aliases.primary + aliases.secondary
    return set(map(normalize_name, names)) - {""}


def resolve_schema(tables: Sequence[SourceTable], sample: Sample, options: LogOptions) -> Schema:
    """Return the schema of the log in `tables`, inferring the roles that `options` leaves unassigned.

    The sample is queried once, and only for the columns whose values can affect the result.

    Raises:
        InputError: If a column is missing or ambiguous, or its values contradict its role.
    """
    assignment = RoleAssignment.from_options(merge_headers(tables), options)
    assignment.infer_from_names()

    may_be_totals = options.count is None and options.events is None
    samples = sample.fetch_column_samples(
        _list_columns_to_sample(tables, assignment, may_be_totals=may_be_totals)
    )

    array_column = _take_propensity_array(assignment, samples, options)
    assignment.infer_from_values(samples)
    if may_be_totals and assignment.ambiguous_roles.keys() == {"reward"}:
        validate_not_totals(assignment, sample, samples, assignment.ambiguous_roles["reward"])
    assignment.validate_unambiguous(samples)
    if not options.ordered:
        assignment.infer_incomplete_time(samples)
    assignment.validate_inferred_arm()
    assignment.validate_distinct()
    if may_be_totals:
        validate_not_totals(assignment, sample, samples)
    schema = _build_schema(assignment, samples, options)
    for field in schema.rewards.values():
        if field.success is None and field.column in samples:
            _validate_not_labels(assignment.table.name, field.column, samples[field.column])

    create_array = functools.partial(PropensityArray, tables, sample, options, schema.arm.column)
    if array_column is not None:
        arm_propensities = create_array(array_column).build_fields()
        return dataclasses.replace(schema, propensity=None, arm_propensities=arm_propensities)
    if options.propensity is None and not schema.has_propensity:
        for column in _list_unnamed_arrays(assignment, samples):
            if arm_propensities := create_array(column).build_fields_if_predictive():
                return dataclasses.replace(schema, arm_propensities=arm_propensities)
    return schema


def _has_numeric_type(tables: Sequence[SourceTable], column: str) -> bool:
    return all(
        is_numeric_type(table.types[table.header.index(column)]) for table in tables if column in table.header
    )


def _list_columns_to_sample(
    tables: Sequence[SourceTable], assignment: RoleAssignment, *, may_be_totals: bool
) -> list[str]:
    """Return every column whose values the remaining steps of `resolve_schema` read."""
    text_columns = [*assignment.reward_columns, *assignment.list_candidate_columns()]
    text_columns += [column for role, column in assignment.columns.items() if role in ("time", "propensity")]
    if "propensity" in assignment.unassigned_roles:
        text_columns += assignment.list_array_candidates()
    columns = list(assignment.covariates)
    columns += [column for column in text_columns if not _has_numeric_type(tables, column)]
    for role in assignment.unassigned_roles:
        columns += assignment.list_role_candidates(role)
    count_candidates = list_count_candidates(assignment) if may_be_totals else []
    if count_candidates or (
        "time" in assignment.unassigned_roles and assignment.list_role_candidates("time")
    ):
        columns += count_candidates
        columns += assignment.reward_columns
        columns += [column for role, column in assignment.columns.items() if role in ("arm", "time")]
    return list(dict.fromkeys(columns))


def _take_propensity_array(
    assignment: RoleAssignment, samples: ColumnSamples, options: LogOptions
) -> str | None:
    """Return the column of arrays that `propensity` or an alias names, and assign it to that role."""
    columns = []
    if "propensity" in assignment.columns:
        columns = [assignment.columns["propensity"]]
    elif options.propensity is None and not _build_arm_propensity_fields(assignment, options):
        columns = list(filter(is_propensity_array_alias, assignment.list_array_candidates()))
    columns = [
        column
        for column in columns
        if column in samples and holds_arrays(assignment.table, column, samples[column])
    ]
    if not columns:
        return None
    assignment.columns["propensity"] = select_single_candidate(assignment.table.name, "propensity", columns)
    return columns[0]


def _list_unnamed_arrays(assignment: RoleAssignment, samples: ColumnSamples) -> list[str]:
    """Return the columns without a role whose values are probability distributions."""
    columns = assignment.list_array_candidates()
    return [column for column in columns if column in samples and holds_distributions(samples[column])]


def _validate_not_labels(table_name: str, column: str, sample: ColumnSample) -> None:
    """Raise `InputError` if the reward `column` holds a few labels instead of numbers."""
    if not 2 <= len(sample.values) <= _MAX_REWARD_LABELS:
        return
    if sample.is_mostly_numeric or any(map(is_number_text, sample.values)):
        return  # text among numbers is an invalid value, which the first pass reports with its row
    labels = format_quoted_list(sorted(sample.values))
    raise InputError(
        f"The reward {column!r} of {table_name} holds the labels {labels}, not numbers. Recode it as 0 and 1,"
        f" or pass analyze the label that counts as 1: reward=Mean({column!r}, success=LABEL)."
    )


def _build_reward_fields(columns_by_name: Mapping[str, str], options: LogOptions) -> dict[str, Field]:
    """Return a field for each reward name. Names with the same column and success label share one."""
    distinct_fields: dict[tuple[str, str | None], Field] = {}
    fields_by_name = {}
    for name, column in columns_by_name.items():
        success = options.successes[name].label if name in options.successes else None
        new_field = Field(column, alias=f"reward_{len(distinct_fields)}", kind="number", success=success)
        fields_by_name[name] = distinct_fields.setdefault((column, success), new_field)
    return fields_by_name


def _build_arm_propensity_fields(assignment: RoleAssignment, options: LogOptions) -> dict[str, Field]:
    """Return the fields of columns such as propensity_A by arm label, if there are at least two."""
    prefixes = (f"{PROPENSITY_PREFIX}_", f"{PROPENSITY_PREFIX} ")
    role_columns = assignment.list_role_columns()
    columns = [
        column
        for column in assignment.table.header
        if column.casefold().startswith(prefixes)
        and column not in role_columns
        and not is_primary_alias(column, "propensity")
    ]
    if len(columns) < 2 or options.propensity is False:
        return {}
    new_labels = options.labels or {}
    fields = {}
    for index, column in enumerate(columns):
        logged_label = column[len(PROPENSITY_PREFIX) + 1 :].strip()
        arm = str(new_labels.get(logged_label) or logged_label)
        fields[arm] = Field(column, alias=f"offer_{index}", kind="number", is_optional=True)
    return fields


def _build_covariate_fields(columns: Sequence[str], samples: ColumnSamples) -> tuple[Field, ...]:
    return tuple(
        Field(column, alias=f"covariate_{index}", kind="number" if samples[column].holds_numbers else "label")
        for index, column in enumerate(columns)
    )


def _build_policy_field(table: SourceTable, policy: str | None) -> Field | None:
    """Return None unless `policy` names a column. It may also name an arm."""
    if policy is None or not find_matching_columns(table.header, policy):
        return None
    return Field(policy, alias="policy")


def _build_time_field(column: str | None, samples: ColumnSamples) -> Field | None:
    if column is None:
        return None
    allows_placeholders = column in samples and has_placeholders(samples[column])
    return Field(column, alias="instant", kind="time", allows_placeholders=allows_placeholders)


def _build_schema(assignment: RoleAssignment, samples: ColumnSamples, options: LogOptions) -> Schema:
    def build_field(role: str, alias: str, kind: FieldKind = "label") -> Field | None:
        column = assignment.columns.get(role)
        return None if column is None else Field(column, alias, kind)

    return Schema(
        arm=Field(assignment.columns["arm"], alias="arm"),
        rewards=_build_reward_fields(assignment.rewards, options),
        timestamp=_build_time_field(assignment.columns.get("time"), samples),
        propensity=build_field("propensity", alias="propensity", kind="number"),
        unit=build_field("unit", alias="unit"),
        trials=build_field("count", alias="trials", kind="number"),
        weight=build_field("weights", alias="weight", kind="number"),
        strata=tuple(Field(column, f"stratum_{index}") for index, column in enumerate(assignment.strata)),
        segments=tuple(Field(column, f"segment_{index}") for index, column in enumerate(assignment.segments)),
        experiment=build_field("experiment", alias="experiment"),
        policy=_build_policy_field(assignment.table, options.policy),
        dispersion=build_field("sd", alias="sd", kind="number")
        or build_field("variance", alias="variance", kind="number"),
        covariates=_build_covariate_fields(assignment.covariates, samples),
        arm_propensities=_build_arm_propensity_fields(assignment, options),
    )
