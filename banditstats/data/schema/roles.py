"""Assign the columns of a log to roles: from the options, then from names, then from sampled values."""

import dataclasses
from collections.abc import Sequence
from typing import NoReturn

from banditstats.data.aliases import PROPENSITY_PREFIX, ROLE_ALIASES
from banditstats.data.names import is_role_alias, is_secondary_alias, normalize_name
from banditstats.data.options import LogOptions
from banditstats.data.schema.column_inference import (
    VALUE_INFERRED_ROLES,
    find_candidates,
    find_primary_aliases,
    select_single_candidate,
)
from banditstats.data.schema.column_sample import ColumnSamples
from banditstats.data.schema.lookup import (
    find_matching_columns,
    format_nesting_hint,
    get_column_index,
    list_named_columns,
)
from banditstats.data.schema.time_inference import find_incomplete_time_column
from banditstats.data.sources.source_table import SourceTable
from banditstats.errors import ArbitraryChoiceError, InputError, format_quoted_list

_COLUMN_OPTIONS = (
    "arm",
    "time",
    "propensity",
    "unit",
    "count",
    "weights",
    "experiment",
    "sd",
    "variance",
    "event",
)
# In order of inference: a column that one role takes is no candidate for the later ones.
_INFERRED_ROLES = ("time", "propensity", "unit", "arm", "reward")
_REQUIRED_ROLES = ("arm", "reward")
MAX_CANDIDATE_COLUMNS = 200  # bounds the cost of sampling a wide table


def get_explicit_columns(options: LogOptions) -> dict[str, str]:
    """Return the column names in `options` by role, apart from the roles that take several."""
    values = {role: getattr(options, role) for role in _COLUMN_OPTIONS}
    return {role: str(value) for role, value in values.items() if value is not None and value is not False}


def _is_inference_requested(role: str, options: LogOptions) -> bool:
    return options.find_reward if role == "reward" else getattr(options, role) is None


@dataclasses.dataclass
class RoleAssignment:
    """The columns of one log that have a role so far, spelled as in its header.

    Attributes:
        table: The log, with the merged header of all its files.
        columns: The column of each role. It has "reward" only if a reward was inferred.
        named_rewards: The column of each reward in the options, by the reward's name.
        covariates: The covariate columns.
        strata: The columns of the option `strata`.
        segments: The columns of the option `by`.
        ignored_columns: The columns of the option `ignore`, whose values assign no role.
        requested_roles: The roles to infer, in order.
        ambiguous_roles: The candidates of each role that has several. `columns` has the first.
    """

    table: SourceTable
    columns: dict[str, str]
    named_rewards: dict[str, str]
    covariates: list[str]
    strata: list[str]
    segments: list[str]
    ignored_columns: list[str]
    requested_roles: list[str]
    ambiguous_roles: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_options(cls, table: SourceTable, options: LogOptions) -> RoleAssignment:
        """Return the roles that `options` assigns, or raise `InputError` if `table` lacks a column."""

        def get_column(name: str, option: str | None = None) -> str:
            return table.header[get_column_index(table, name, option, may_be_nested=option == "propensity")]

        explicit_columns = get_explicit_columns(options)
        if options.events is not None:  # the event column is then in the events table
            explicit_columns.pop("event", None)
        return cls(
            table=table,
            columns={role: get_column(name, role) for role, name in explicit_columns.items()},
            covariates=list(dict.fromkeys(map(get_column, options.covariates))),
            strata=list(dict.fromkeys(map(get_column, options.strata))),
            segments=list(dict.fromkeys(get_column(name, "by") for name in options.by)),
            named_rewards={
                name: get_column(options.get_reward_column(name), "reward") for name in options.rewards
            },
            ignored_columns=[
                table.header[index]
                for name in options.ignore
                for index in find_matching_columns(table.header, name)
            ],
            requested_roles=[role for role in _INFERRED_ROLES if _is_inference_requested(role, options)],
        )

    @property
    def rewards(self) -> dict[str, str]:
        """The column of each reward by its name, with an inferred reward first."""
        if "reward" not in self.columns:
            return self.named_rewards
        inferred_column = self.columns["reward"]
        return {inferred_column: inferred_column} | self.named_rewards

    @property
    def reward_columns(self) -> list[str]:
        """The distinct reward columns."""
        return list(dict.fromkeys(self.rewards.values()))

    @property
    def unassigned_roles(self) -> list[str]:
        """The requested roles that have no column yet."""
        return [role for role in self.requested_roles if role not in self.columns]

    def _list_unassigned_columns(self) -> list[str]:
        excluded = {
            *self.columns.values(),
            *self.named_rewards.values(),
            *self.covariates,
            *self.strata,
            *self.segments,
            *self.table.nested_columns,
        }
        return [column for column in list_named_columns(self.table) if column not in excluded]

    def list_candidate_columns(self) -> list[str]:
        """Return the unassigned columns whose values may be inspected."""
        columns = [
            column
            for column in self._list_unassigned_columns()
            if not normalize_name(column).startswith(PROPENSITY_PREFIX) and column not in self.ignored_columns
        ]
        return columns[:MAX_CANDIDATE_COLUMNS]

    def list_array_candidates(self) -> list[str]:
        """Return the unassigned columns that could hold every arm's propensity, including nested ones."""
        nested_columns = [
            column for column in self.table.nested_columns if column not in self.ignored_columns
        ]
        return self.list_candidate_columns() + nested_columns[:MAX_CANDIDATE_COLUMNS]

    def list_role_candidates(self, role: str) -> list[str]:
        """Return the columns whose sampled values `infer_from_values` needs for `role`."""
        columns = self.list_candidate_columns()
        if role not in VALUE_INFERRED_ROLES:
            return [column for column in columns if is_secondary_alias(column, role)]
        if role == "time":
            columns += self.segments  # a date can be both
        return columns

    def infer_from_names(self) -> None:
        """Assign each role whose primary alias is in the header."""
        for role in self.unassigned_roles:
            candidates = find_primary_aliases(role, self._list_unassigned_columns())
            candidates = candidates or find_primary_aliases(role, self.segments)
            if candidates:
                self.columns[role] = select_single_candidate(self.table.name, role, candidates)

    def _select_role_samples(self, role: str, samples: ColumnSamples) -> ColumnSamples:
        return {column: samples[column] for column in self.list_role_candidates(role) if column in samples}

    def infer_from_values(self, samples: ColumnSamples) -> None:
        """Assign the remaining roles from `samples`. Raise `InputError` if a required one has none."""
        for role in self.unassigned_roles:
            candidates = find_candidates(role, self._select_role_samples(role, samples))
            if not candidates:
                self._validate_optional(role)
                continue
            self.columns[role] = candidates[0]
            if len(set(candidates)) > 1:
                self.ambiguous_roles[role] = candidates

    def infer_incomplete_time(self, samples: ColumnSamples) -> None:
        """Assign the time, if there is none yet, to a column with many empty or invalid cells."""
        if "time" not in self.unassigned_roles or not self.reward_columns:
            return
        candidates = self._select_role_samples("time", samples)
        if not candidates:
            return
        column = find_incomplete_time_column(
            candidates,
            arm=samples[self.columns["arm"]],
            reward=samples[self.reward_columns[0]],
        )
        if column is not None:
            self.columns["time"] = column

    def validate_unambiguous(self, samples: ColumnSamples) -> None:
        """Raise one `InputError` for all `ambiguous_roles`, so that the caller can correct them together."""
        errors = []
        for role, candidates in self.ambiguous_roles.items():
            try:
                select_single_candidate(self.table.name, role, candidates, samples)
            except InputError as error:
                errors.append(error)
        if errors:
            _raise_combined_error(errors)

    def _validate_optional(self, role: str) -> None:
        if role in _REQUIRED_ROLES:
            aliases = ", ".join(ROLE_ALIASES[role].primary)
            columns = format_quoted_list(list_named_columns(self.table))
            raise InputError(
                f"{self.table.name} has no {role} column with a usual name ({aliases}). Name it with {role}:"
                f" the columns are {columns}.{format_nesting_hint(self.table)}",
                **{role: "COLUMN"},
            )

    def list_role_columns(self) -> list[str]:
        """Return the column of every reward and role. A segment that is also the time is listed once."""
        role_columns = dict(self.columns)
        role_columns.pop("reward", None)
        segments = [column for column in self.segments if column != role_columns.get("time")]
        return [*self.reward_columns, *role_columns.values(), *segments]

    def validate_inferred_arm(self) -> None:
        """Raise `InputError` if the arm was inferred only because its alias was given another role."""
        arm_column = self.columns["arm"]
        if "arm" not in self.requested_roles or is_role_alias(arm_column, "arm"):
            return
        for option, columns in {"strata": self.strata, "weights": [self.columns.get("weights", "")]}.items():
            for column in columns:
                if is_role_alias(column, "arm"):
                    raise InputError(
                        f"The column {column!r} is named like the arm. Remove it from {option} or, if"
                        f" {arm_column!r} is the arm, name that with arm."
                    )

    def validate_distinct(self) -> None:
        """Raise `InputError` if a column has two incompatible roles."""
        role_columns = self.list_role_columns()
        for column in role_columns:
            if role_columns.count(column) > 1:
                raise InputError(
                    f"The column {column!r} is given for two purposes. Each needs its own column."
                )
        for role, columns in {"covariate": self.covariates, "stratum column": self.strata}.items():
            for column in columns:
                if column == self.columns["arm"] or column in self.reward_columns:
                    raise InputError(
                        f"The {role} {column!r} is the arm or a reward. It must be known before assignment."
                    )


def _raise_combined_error(errors: Sequence[InputError]) -> NoReturn:
    cure = {option: value for error in errors for option, value in error.cure.items()}
    is_arbitrary = any(isinstance(error, ArbitraryChoiceError) for error in errors)
    error_class = ArbitraryChoiceError if is_arbitrary else InputError
    raise error_class(" ".join(map(str, errors)), **cure)
