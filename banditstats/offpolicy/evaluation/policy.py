"""The target policy of `evaluate`, resolved from each of the forms that a user may pass."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import eye_array

from banditstats import formatting as fmt
from banditstats.arrays import Array
from banditstats.data.names import get_natural_sort_key, normalize_name
from banditstats.data.policy import PolicySums
from banditstats.data.schema.fields import Schema
from banditstats.errors import InputError, validate_float
from banditstats.stats.off_policy import CONSTANT

PolicyChoice = str | int | Mapping[str, float] | Mapping[int, float]

UNIFORM_POLICY = "uniform"

_PROBABILITY_SUM_TOLERANCE = 0.011  # accepts 0.33 for each of three arms


class TargetPolicy(NamedTuple):
    """The policy whose value is estimated.

    Attributes:
        description: A noun phrase for messages.
        arms: The labels. Empty if a column gives only the probability of the logged arm.
        probabilities: With shape (cell, arm), for the cells of `PolicySums`. It is sparse if a column names
            the arm. Without `arms` it is one column of ones, as the weights include that column already.
        fixed_probabilities: By arm, if they are the same in every row.
    """

    description: str
    arms: list[str]
    probabilities: Array
    fixed_probabilities: dict[str, float] | None = None


def list_played_arms(sums: PolicySums) -> list[str]:
    """Return the arms that have a trial with a reward."""
    has_trials = sums.products[:, CONSTANT, CONSTANT] > 0
    return [sums.arms[arm_index] for arm_index in np.unique(sums.arm_index[has_trials])]


def _list_available_arms(schema: Schema, sums: PolicySums) -> list[str]:
    """Return the arms that were played, and those that only have a propensity column."""
    played_arms = list_played_arms(sums)
    played_keys = {normalize_name(arm) for arm in played_arms}
    return [*played_arms, *(arm for arm in schema.arm_propensities if normalize_name(arm) not in played_keys)]


def _normalize_probabilities(policy: Mapping[str, float] | Mapping[int, float]) -> dict[str, float]:
    probabilities = {
        str(arm): validate_float(f"policy[{arm!r}]", probability, at_least=0)
        for arm, probability in policy.items()
    }
    total = sum(probabilities.values())
    if abs(total - 1) > _PROBABILITY_SUM_TOLERANCE:
        raise InputError(f"The probabilities in policy must sum to 1, got {total:g}.")
    return {arm: probability / total for arm, probability in probabilities.items()}


def _resolve_fixed_policy(policy: PolicyChoice, available_arms: list[str], cell_count: int) -> TargetPolicy:
    if isinstance(policy, Mapping):
        probabilities = _normalize_probabilities(policy)
        allocations = (
            f"{fmt.format_proportion(probability)} {fmt.format_arm(arm)}"
            for arm, probability in probabilities.items()
        )
        description = f"the split {fmt.format_list(allocations)}"
    elif not isinstance(policy, str | int | np.integer):
        raise InputError(
            f'policy must be "uniform", an arm, a dict of arm to probability, or a column, got {policy!r}.'
        )
    elif policy == UNIFORM_POLICY and policy not in available_arms:
        probabilities = dict.fromkeys(available_arms, 1 / len(available_arms))
        description = "an even split"
    else:
        probabilities = {str(policy): 1.0}
        description = f"always playing {fmt.format_arm(str(policy))}"
    arms = sorted({*available_arms, *probabilities}, key=get_natural_sort_key)
    return TargetPolicy(
        description=description,
        arms=arms,
        probabilities=np.tile([probabilities.get(arm, 0.0) for arm in arms], (cell_count, 1)),
        fixed_probabilities=probabilities,
    )


def resolve_policy(policy: PolicyChoice, schema: Schema, sums: PolicySums) -> TargetPolicy:
    """Return the target policy that the argument `policy` of `evaluate` denotes on this log."""
    available_arms = _list_available_arms(schema, sums)
    cell_count = len(sums.arm_index)
    if schema.policy is None:
        return _resolve_fixed_policy(policy, available_arms, cell_count)
    if policy in available_arms:
        raise InputError(
            f"{policy!r} is both an arm and a column. For the arm pass {{{policy!r}: 1}}; for the column,"
            " rename it."
        )
    description = f"the policy in {policy}"
    if sums.target_arms is None:
        return TargetPolicy(description, arms=[], probabilities=np.ones((cell_count, 1)))
    arms = sorted({*available_arms, *sums.target_arms}, key=get_natural_sort_key)
    index_by_arm = {arm: index for index, arm in enumerate(arms)}
    one_hot_rows = eye_array(len(arms), format="csr")[[index_by_arm[arm] for arm in sums.target_arms]]
    return TargetPolicy(description, arms=arms, probabilities=one_hot_rows)
