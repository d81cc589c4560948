"""The options for reading a log. `analyze` documents those that users pass."""

import dataclasses
import datetime
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, cast

from banditstats.data.sources.data_source import DataSource
from banditstats.errors import InputError, validate_choice
from banditstats.metrics.events import EventInput
from banditstats.metrics.inputs import Success
from banditstats.metrics.windows import WindowChoice

ColumnChoice = str | Literal[False] | None  # None infers the column; False ignores one that would be inferred

type EventSources = DataSource | Mapping[str, DataSource]
type Timestamp = str | float | datetime.date


class LogKeywords(TypedDict, total=False):
    """The column and file options that every call on a log takes."""

    arm: str | None
    time: ColumnChoice
    propensity: ColumnChoice
    unit: ColumnChoice
    count: ColumnChoice
    cumulative: bool | None
    ordered: bool
    where: str | None
    as_of: Timestamp | None
    trigger: str | None
    missing: str | None
    labels: Mapping[str, str | None] | None
    decimal: str | None
    dayfirst: bool | None
    encoding: str | None
    sheet: str | Sequence[str] | None
    table: str | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileOptions:
    """The properties of a file that cannot always be inferred from its content."""

    decimal: str | None = None
    dayfirst: bool | None = None
    encoding: str | None = None
    sheet: str | Sequence[str] | None = None
    table: str | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            validate_choice("decimal", self.decimal, (".", ","))
        if not isinstance(self.sheet, str | None):
            sheets = tuple(map(str, self.sheet))
            object.__setattr__(self, "sheet", sheets[0] if len(sheets) == 1 else sheets)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LogOptions(FileOptions):
    """The roles of a log's columns, and how its rows are interpreted.

    The attributes that are not listed are the arguments of `analyze` with the same names.

    Attributes:
        rewards: The columns, events or successes that the metrics read.
        find_reward: Whether to infer a reward column, which comes before those in `rewards`.
        policy: The column of the target policy that `evaluate` reads, if the log has one of this name.
        event_inputs: What each reward or covariate reads from the events, by its name in `rewards` or
            `covariates`. A reward that is absent is a column or an event of its own name.
        successes: The column and label that each reward reads as 1, by the name of the reward.
        sum_units: Whether to read one row for each unit, with its rewards summed.
        matured_only: Whether the join leaves out the units for which some event input is pending.
        one_arm: Whether all rows count as one arm.
        allows_stacked_tables: Whether the rows may belong to several metrics or experiments.
    """

    arm: str | None = None
    rewards: tuple[str, ...] = ()
    time: ColumnChoice = None
    propensity: ColumnChoice = None
    unit: ColumnChoice = None
    count: ColumnChoice = None
    cumulative: bool | None = None  # None rejects counts that look like running totals
    by: tuple[str, ...] = ()
    strata: tuple[str, ...] = ()
    weights: str | None = None
    where: str | None = None
    washout: str | float | datetime.timedelta | None = None
    experiment: str | None = None
    policy: str | None = None
    mean: str | None = None
    sd: str | None = None
    variance: str | None = None
    covariates: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    event: str | None = None
    events: EventSources | None = None
    window: WindowChoice | None = None
    as_of: Timestamp | None = None
    trigger: str | None = None
    event_inputs: Mapping[str, EventInput] = dataclasses.field(default_factory=dict)
    successes: Mapping[str, Success] = dataclasses.field(default_factory=dict)
    sum_units: bool = False
    matured_only: bool = False
    find_reward: bool = False
    one_arm: bool = False
    allows_stacked_tables: bool = False
    ordered: bool = False
    missing: str | None = None
    labels: Mapping[str, str | None] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        dispersion_columns = [name for name in (self.sd, self.variance) if name is not None]
        has_means = self.mean is not None or bool(dispersion_columns)
        is_complete = bool(self.count) and len(self.rewards) == len(dispersion_columns) == 1
        if has_means and not is_complete:
            raise InputError("Rows of means need count, mean (or one reward), and either sd or variance.")
        if self.missing is not None:
            validate_choice("missing", self.missing, ("drop", "zero"))
        if not isinstance(self.labels, Mapping | None):
            raise InputError(f"labels must be a dict of label in the log to new label, got {self.labels!r}.")
        if isinstance(self.events, Mapping) and not (
            self.events and all(isinstance(name, str) and name for name in self.events)
        ):
            raise InputError(
                'A dict of events needs a name for each table, as in {"orders": "orders.csv"}, got the keys'
                f" {list(self.events)!r}."
            )

    @property
    def event_tables(self) -> dict[str, DataSource]:
        """The tables of `events` by name. A single table without a name has an empty key."""
        if isinstance(self.events, Mapping):
            return dict(cast("Mapping[str, DataSource]", self.events))
        return {} if self.events is None else {"": self.events}

    def get_reward_column(self, name: str) -> str:
        """Return the column that the reward `name` reads."""
        return self.successes[name].column if name in self.successes else name

    @property
    def needs_join(self) -> bool:
        """Whether the log is first reduced to one row for each unit."""
        return self.events is not None or self.event is not None or self.sum_units

    @property
    def excluded_arms(self) -> list[str]:
        """The arms that `labels` maps to None or to an empty string."""
        labels = self.labels or {}
        return [str(old_label) for old_label, new_label in labels.items() if new_label in (None, "")]


class RewardKeywords(LogKeywords, total=False):
    """The options of a call on one experiment and one reward."""

    reward: str | None


def to_column_names(value: object) -> tuple[str, ...]:
    """Return the names in an option that takes None, one name or several."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(map(str, value))
    return () if value is None else (str(value),)


def build_single_reward_options(keywords: Mapping[str, Any], policy: str | None = None) -> LogOptions:
    """Return the options for a caller's `RewardKeywords`. Raise `InputError` for any other keyword."""
    for name in keywords:
        validate_choice("option", name, RewardKeywords.__optional_keys__)
    options = dict(keywords)
    rewards = to_column_names(options.pop("reward", None))
    if len(rewards) > 1:
        raise InputError(f"Name one reward column, got {list(rewards)!r}.")
    return LogOptions(rewards=rewards, find_reward=not rewards, policy=policy, **options)


def add_context(options: LogOptions, context: object) -> LogOptions:
    """Return `options` with the columns that `context` names as the covariates."""
    return dataclasses.replace(options, covariates=to_column_names(context))
