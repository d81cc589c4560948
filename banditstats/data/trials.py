"""Every row of a log as arrays, for the calls that process it in time order."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.data import sql
from banditstats.data.aggregation import validation
from banditstats.data.aggregation.cells import encode_labels
from banditstats.data.events.ages import format_age_column, list_ages
from banditstats.data.relation import IngestReport, LogRelation
from banditstats.data.schema.fields import Field
from banditstats.errors import InputError

MAX_ROWS = 50_000_000


class Trials(NamedTuple):
    """The rows that have an arm, in time order. Rows with equal times keep their stored order.

    Every array has one element for each row.

    Attributes:
        report: What the validating pass found.
        arms: The arm labels, in natural order.
        row_index: The row's index among these rows in stored order.
        time: NaN where it is missing, and 0 throughout if the log has no time.
        arm: An index into `arms`.
        reward: NaN where it is missing.
        propensity: NaN where it is missing.
        trial_counts: The row's number of trials, in a log of totals.
        unit: An integer for the row's unit.
        context: The covariates by column name: floats with NaN, or strings with None.
        policy: The labels in the column of the target policy.
        policy_probability: Those labels as numbers, with NaN for any that is not one.
        early_rewards: The reward up to each of a few ages, with shape (row, age). NaN for a younger unit.
    """

    report: IngestReport
    arms: list[str]
    row_index: Array
    time: Array
    arm: Array
    reward: Array
    propensity: Array
    trial_counts: Array | None
    unit: Array | None
    context: dict[str, Array]
    policy: Array | None = None
    policy_probability: Array | None = None
    early_rewards: Array | None = None

    def select_rows(self, selection: Array) -> Trials:
        """Return the rows that a mask or an array of indexes selects."""
        arrays: dict[str, Any] = {
            name: value[selection] for name, value in self._asdict().items() if isinstance(value, np.ndarray)
        }
        context = {name: column[selection] for name, column in self.context.items()}
        return self._replace(**arrays, context=context)

    def expand_to_single_trials(self) -> Trials:
        """Return one row for each trial that has a reward. A row of totals lists its successes first."""
        has_reward = ~np.isnan(self.reward)
        if self.trial_counts is None:
            return self if has_reward.all() else self.select_rows(has_reward)
        trial_counts = np.where(has_reward, self.trial_counts, 0).astype(np.int64)
        total_count = trial_counts.sum()
        if total_count > MAX_ROWS:
            raise InputError(
                f"The log has {total_count:,} trials, and the limit is {MAX_ROWS:,}. Use a part of it."
            )
        expanded = self.select_rows(np.arange(len(trial_counts)).repeat(trial_counts))
        row_starts = np.cumsum(trial_counts) - trial_counts
        index_in_row = np.arange(total_count) - row_starts.repeat(trial_counts)
        return expanded._replace(reward=(index_in_row < expanded.reward).astype(float), trial_counts=None)


def _validate_rows(log: LogRelation) -> tuple[list[str], IngestReport]:
    """Run the validating pass, and return the arms and its report."""
    [reward_field] = log.schema.rewards.values()
    reward = reward_field.alias
    aggregates = {
        "rewards": f"count({reward})",
        "zeros": sql.count_where(f"{reward} = 0"),
        "ones": sql.count_where(f"{reward} = 1"),
    }
    columns, report = log.validate_and_aggregate({"arm": "arm"}, aggregates)
    arms, arm_indexes = encode_labels(columns["arm"])
    validation.validate_arms(
        log, dict(zip(arms, np.bincount(arm_indexes, columns["row_count"]), strict=True))
    )
    row_count = columns["row_count"].sum()
    reward_count = columns["rewards"].sum()
    zero_count = columns["zeros"].sum()
    is_binary = zero_count + columns["ones"].sum() == reward_count
    validation.validate_missing_rewards(log, reward_field, row_count, reward_count, zero_count, is_binary)
    if row_count > MAX_ROWS:
        raise InputError(
            f"{log.name} has {row_count:,} rows, and the limit is {MAX_ROWS:,}. Use a part of it."
        )
    return arms, report


def _build_trial_columns(log: LogRelation, arms: Sequence[str]) -> dict[str, str]:
    """Return SQL for the columns that the log has, by name, in the order in which they sort equal times."""
    schema = log.schema
    [reward_field] = schema.rewards.values()
    columns = {}
    if log.has_time:
        columns["time"] = "instant::DOUBLE"
    columns["arm"] = f"({sql.map_arm_values({arm: index for index, arm in enumerate(arms)})})::SMALLINT"
    columns["reward"] = log.build_reward_sql(reward_field)
    if schema.has_propensity or schema.strata:  # strata need `add_block_propensities`
        columns["propensity"] = "propensity"
    if schema.trials:
        columns["count"] = "trials"
    if schema.policy:
        columns["policy"] = "policy"
        columns["policy_probability"] = log.parser.build_probability_sql("policy")
    if schema.unit:
        columns["unit"] = log.backend.build_id_text_sql("unit")
    return columns | {field.alias: field.alias for field in schema.covariates}


def _build_ordered_sql(relation: str, aliases: Sequence[str], sort_by_values: bool) -> str:
    """Return SQL for `relation`, sorted by value or in stored order, with unit ids replaced by integers.

    The database numbers the ids because a Python string for each row would take ten times the memory.
    """
    numbered = f"SELECT *, row_number() OVER () AS row_index FROM {relation} AS trials"
    unit_code = (
        "CASE WHEN column_unit IS NULL THEN -row_index ELSE dense_rank() OVER (ORDER BY column_unit) END"
    )
    columns = [f"{unit_code} AS unit_code" if alias == "column_unit" else alias for alias in aliases]
    sort_keys = aliases if sort_by_values else ["row_index"]
    return f"SELECT {', '.join(columns)} FROM ({numbered}) AS numbered ORDER BY {', '.join(sort_keys)}"


def _fetch_trial_columns(log: LogRelation, arms: Sequence[str], sort_by_values: bool) -> dict[str, Array]:
    expressions = _build_trial_columns(log, arms)
    aliased_expressions = {f"column_{name}": expression for name, expression in expressions.items()}

    def select_trials(relation: str) -> str:
        return f"SELECT {sql.list_aliased(aliased_expressions)} FROM {relation} AS log WHERE arm IS NOT NULL"

    def order_trials(relation: str) -> str:
        return _build_ordered_sql(relation, list(aliased_expressions), sort_by_values)

    needs_ordering = sort_by_values or log.schema.unit is not None
    columns = log.run_query(select_trials, order_trials if needs_ordering else None)
    return dict(zip(expressions, columns, strict=True))


def _list_early_reward_fields(log: LogRelation) -> list[Field]:
    """Return the columns in which the event join has summed the reward up to each age."""
    [reward_field] = log.schema.rewards.values()
    ages = list_ages(log.join_report.age_inputs, reward_field.column) if log.join_report else []
    return [
        Field(format_age_column(reward_field.column, index), f"early_reward_{index}", "number")
        for index in range(len(ages))
    ]


def read_trials_with_early_rewards(log: LogRelation) -> Trials:
    """Return `read_trials`, with `early_rewards` if the log is a join of timed events."""
    fields = _list_early_reward_fields(log)
    if not fields:
        return read_trials(log)
    schema = dataclasses.replace(log.schema, covariates=(*log.schema.covariates, *fields))
    trials = read_trials(dataclasses.replace(log.with_extra_fields(fields), schema=schema))
    early_rewards = np.column_stack([trials.context.pop(field.column) for field in fields])
    return trials._replace(early_rewards=early_rewards)


def read_trials(log: LogRelation, sort_by_values: bool = False) -> Trials:
    """Validate a log with one reward, and return its rows. It can be the `first_pass` of `open_log`.

    With `sort_by_values`, rows with equal times are sorted by value, so the stored order has no effect.
    """
    arms, report = _validate_rows(log)
    columns = _fetch_trial_columns(log, arms, sort_by_values)
    row_count = len(columns["arm"])
    trials = Trials(
        report=report,
        arms=arms,
        row_index=np.arange(row_count),
        time=columns.get("time", np.zeros(row_count)),
        arm=columns["arm"].astype(np.int64),
        reward=columns["reward"].astype(float, copy=False),
        propensity=columns.get("propensity", np.full(row_count, np.nan)),
        trial_counts=columns.get("count"),
        unit=columns.get("unit"),
        context={field.column: columns[field.alias] for field in log.schema.covariates},
        policy=columns.get("policy"),
        policy_probability=columns.get("policy_probability"),
    )
    is_sorted = (np.diff(trials.time) >= 0).all()
    return trials if is_sorted else trials.select_rows(np.argsort(trials.time, kind="stable"))
