"""Constraints on the counts and propensities in each row, and on the cardinality of label columns."""

from typing import NamedTuple

from banditstats.data.schema.fields import Field, Schema
from banditstats.data.schema.value_constraints import RowConstraint
from banditstats.errors import MAX_ARMS, InputError

_MAX_PROBABILITY_SQL = "1 + 1e-9"  # allows for floating-point error
_ZERO_PROPENSITY_SQL = "propensity < 1e-100 AND trials > 0"
_MIN_WEIGHT = 1e-100  # so that its square is not 0
# Logs often round propensities to two decimal places.
_ROUNDING_ERROR = 0.005
_MAX_SUM_ROUNDING_ERROR = 0.1
_MAX_PROPENSITY_DIFFERENCE = 0.006


class CardinalityLimit(NamedTuple):
    """The maximum number of distinct values of a label field, with the words for its error message."""

    max_count: int
    plural_noun: str
    option: str


_CARDINALITY_LIMITS = {
    "segment": CardinalityLimit(max_count=1_000, plural_noun="segments", option="by"),
    "experiment": CardinalityLimit(max_count=50_000, plural_noun="experiments", option="experiment"),
}


def _build_dispersion_constraint(dispersion: Field, mean: Field) -> RowConstraint:
    is_missing = f"{dispersion.alias} IS NULL AND trials > 1 AND {mean.alias} IS NOT NULL"
    return RowConstraint(
        f"{dispersion.alias} < 0 OR {is_missing}",
        dispersion,
        "is not the spread of the row's trials: use a number from 0.",
    )


def _build_success_constraint(reward: Field, trials: Field) -> RowConstraint:
    successes = reward.alias
    return RowConstraint(
        f"{successes} < 0 OR {successes} > trials OR {successes} <> floor({successes})",
        reward,
        f"must be a whole number of successes, from 0 to the row's {trials.column!r}. For means, name sd or"
        " variance too.",
    )


def build_count_constraints(schema: Schema) -> list[RowConstraint]:
    """Return the constraints on aggregated rows. A log of single trials has none."""
    if schema.trials is None:
        return []
    rewards = list(schema.rewards.values())
    has_reward = " OR ".join(f"{reward.alias} IS NOT NULL" for reward in rewards)
    trials_constraint = RowConstraint(
        f"trials IS NULL AND ({has_reward}) OR trials < 0 OR trials <> floor(trials)",
        schema.trials,
        "is not a number of trials: use a whole number from 0.",
    )
    if schema.dispersion is not None:
        [mean] = rewards
        return [trials_constraint, _build_dispersion_constraint(schema.dispersion, mean)]
    return [trials_constraint, *(_build_success_constraint(reward, schema.trials) for reward in rewards)]


def build_weight_constraints(schema: Schema) -> list[RowConstraint]:
    """Return the constraint that sampling weights are positive, if the log has them."""
    if schema.weight is None:
        return []
    problem = "is not a sampling weight: use a number above 0, or leave the row out with where."
    return [RowConstraint(f"weight IS NULL OR weight < {_MIN_WEIGHT}", schema.weight, problem)]


def _build_distribution_constraints(arm_propensities: list[Field]) -> list[RowConstraint]:
    """Return the constraints that the propensities of all arms are probabilities with a sum of at most 1."""
    if not arm_propensities:
        return []
    range_constraints = [
        RowConstraint(
            f"{field.alias} < 0 OR {field.alias} > {_MAX_PROBABILITY_SQL}",
            field,
            "is not a probability between 0 and 1.",
        )
        for field in arm_propensities
    ]
    max_sum = 1 + min(_MAX_SUM_ROUNDING_ERROR, _ROUNDING_ERROR * len(arm_propensities))
    sum_constraint = RowConstraint(
        f"offered > {max_sum}", arm_propensities[0], "and the other arms' propensities add up to more than 1."
    )
    return [*range_constraints, sum_constraint]


def build_propensity_constraints(schema: Schema, chosen_propensity_sql: str) -> list[RowConstraint]:
    """Return the constraints on the propensity columns.

    Args:
        schema: The fields of the log.
        chosen_propensity_sql: SQL for the chosen arm's value among the propensities of all arms.
    """
    constraints = _build_distribution_constraints(list(schema.arm_propensities.values()))
    if schema.propensity is None:
        if schema.arm_propensities:
            problem = "was chosen although its propensity is 0."
            constraints.append(RowConstraint(_ZERO_PROPENSITY_SQL, schema.arm, problem))
        if array := schema.propensity_array:
            problem = f"has no element in the row's array {array.column!r}."
            constraints.append(RowConstraint("propensity IS NULL AND offered > 0", schema.arm, problem))
        return constraints
    is_out_of_range = f"{_ZERO_PROPENSITY_SQL} OR propensity > {_MAX_PROBABILITY_SQL}"
    problem = (
        "is not the probability of a chosen arm, which is above 0 and at most 1. Use proportions, not"
        " percentages. If the column holds something else, pass propensity=False."
    )
    constraints.append(RowConstraint(is_out_of_range, schema.propensity, problem))
    if schema.arm_propensities:
        is_inconsistent = f"abs(propensity - {chosen_propensity_sql}) > {_MAX_PROPENSITY_DIFFERENCE}"
        problem = "differs from the value in the chosen arm's own propensity column."
        constraints.append(RowConstraint(is_inconsistent, schema.propensity, problem))
    return constraints


def validate_cardinality(field: Field, distinct_count: int) -> None:
    """Raise `InputError` if `distinct_count` exceeds the limit for the role of `field`."""
    arm_limit = CardinalityLimit(max_count=MAX_ARMS, plural_noun="arms", option=field.alias)
    limit = _CARDINALITY_LIMITS.get(field.alias, arm_limit)
    if distinct_count > limit.max_count:
        raise InputError(
            f"The column {field.column!r} has at least {distinct_count:,} different values, and the limit is"
            f" {limit.max_count:,} {limit.plural_noun}. It looks like an id: name another column with"
            f" {limit.option}."
        )
