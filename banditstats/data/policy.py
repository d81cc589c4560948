"""The sufficient statistics from which a target policy's value is estimated."""

import itertools
import logging
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

import numpy as np

from banditstats.arrays import Array, safe_divide
from banditstats.data import sql
from banditstats.data.aggregation import validation
from banditstats.data.aggregation.cells import encode_labels
from banditstats.data.relation import IngestReport, LogRelation
from banditstats.data.schema.constraints import validate_cardinality
from banditstats.data.schema.value_constraints import RowConstraint

logger = logging.getLogger(__name__)

ArmProbabilities = Mapping[str, float]  # a probability for each arm

# Either column may have been stored as floats.
_IS_SAME_ARM = "(policy = arm OR policy = arm || '.0' OR policy || '.0' = arm)"
_VECTOR_EXPONENTS = ((0, 0), (0, 1), (1, 0), (1, 1))  # of w and d in the vector (1, d, w, w·d)
_TWO_VALUE_TOLERANCE = 1e-10


class PolicySums(NamedTuple):
    """Sums by logged arm and, if a column names one, by the arm that the policy would choose.

    d is a row's reward minus `center`. w is the inverse of its propensity, multiplied by the policy's
    probability if a column holds that. Every array has one element for each group.

    Attributes:
        report: What the validating pass found.
        arms: The arm labels, in natural order.
        arm_index: The logged arm, as an index into `arms`.
        target_arms: The label of the arm that the policy would choose, if a column names it.
        products: The sum of the outer products of (1, d, w, w·d), with shape (group, 4, 4).
        center: The constant that is subtracted from the rewards.
        row_counts: The number of rows.
        reward_counts: The number of rows with a reward.
        zero_counts: The number of trials with a reward of 0.
        has_two_values: Whether every reward is one of the two in `reward_range`.
        reward_range: The smallest and the largest reward.
        max_weights: The largest w.
        weight_sql: SQL for w.
    """

    report: IngestReport
    arms: list[str]
    arm_index: Array
    target_arms: Array | None
    products: Array
    center: float
    row_counts: Array
    reward_counts: Array
    zero_counts: Array
    has_two_values: bool
    reward_range: tuple[float, float]
    max_weights: Array
    weight_sql: str


def raise_missing_propensity(log: LogRelation) -> NoReturn:
    """Raise `InputError` for the first row that has trials and no propensity."""
    field = log.schema.propensity or log.schema.arm
    problem = "leaves the row without a propensity. Fill it in."
    log.raise_violation(RowConstraint("propensity IS NULL AND trials > 0", field, problem))


def map_arm_labels(arms: list[str]) -> dict[str, str]:
    """Return the arm for each label that a policy's column may use for it, such as 2.0 for 2."""
    float_labels = {label: arm for arm in arms for label in (f"{arm}.0", arm.removesuffix(".0"))}
    return float_labels | {arm: arm for arm in arms}


def _build_column_kind_aggregates(log: LogRelation) -> dict[str, str]:
    """Return the counts that tell a policy column of probabilities from one of arms."""
    probability = log.parser.build_probability_sql("policy")
    return {
        "fractions": sql.count_where(f"{probability} > 0 AND {probability} < 1 AND policy <> arm"),
        "numbers": f"count({probability})",
        "same_arms": sql.count_where(_IS_SAME_ARM),
        "same_fractions": sql.count_where("policy = arm AND (arm LIKE '%.%' OR arm LIKE '%,%')"),
        "numeric_arms": f"count({log.parser.build_probability_sql('arm')})",
    }


def _holds_probabilities(counts: Mapping[str, Array]) -> bool:
    """Return whether the policy column has the probability of the logged arm, and not the arm to choose."""
    if np.any(counts["fractions"]) and not np.any(counts["same_fractions"]):
        return True
    may_name_arms = np.any(counts["same_arms"]) or np.any(counts["numeric_arms"])
    return bool(np.any(counts["numbers"]) and not may_name_arms)


class _PolicyQuery:
    """The keys and aggregates of the validating pass, under one assumption about the policy column."""

    def __init__(
        self, log: LogRelation, fixed_shares: ArmProbabilities | None, *, has_probabilities: bool
    ) -> None:
        self._log = log
        self._propensity = "propensity" if fixed_shares is None else sql.map_arm_values(fixed_shares)
        self._probability = log.parser.build_probability_sql("policy") if has_probabilities else "1"
        [self.reward_field] = log.schema.rewards.values()
        self.has_probabilities = has_probabilities
        self.has_target_arms = log.schema.policy is not None and not has_probabilities
        self.center = log.sample_profile.values[self.reward_field].center
        self.weight_sql = f"({self._probability} / nullif({self._propensity}, 0))"

    def build_policy_constraint(self) -> RowConstraint | None:
        """Return the constraint on the policy column, if there is one."""
        field = self._log.schema.policy
        if field is None:
            return None
        if self.has_probabilities:
            is_invalid = f"NOT coalesce({self._probability} BETWEEN 0 AND 1, false)"
            return RowConstraint(is_invalid, field, "is not a probability between 0 and 1.")
        return RowConstraint("policy IS NULL", field, "names no arm. Fill it in.")

    def _build_aggregates(self) -> dict[str, str]:
        reward = self._log.build_reward_sql(self.reward_field)
        has_totals = self._log.schema.trials is not None
        aggregates = {
            "zeros": f"sum(trials - {reward})" if has_totals else sql.count_where(f"{reward} = 0"),
            "rewards": f"count({self.reward_field.alias})",
            "min_reward": f"min({reward})",
            "max_reward": f"max({reward})",
            "max_weight": f"max(CASE WHEN {reward} IS NOT NULL THEN {self.weight_sql} END)",
            "missing_propensities": sql.count_where(f"{self._propensity} IS NULL AND trials > 0"),
        }
        deviation = f"({reward} - {sql.format_double(self.center)})"
        deviation_powers = [
            f"CASE WHEN {reward} IS NOT NULL THEN trials END",
            deviation,
            deviation if has_totals else f"{deviation} * {deviation}",  # a success equals its square
        ]
        for weight_exponent, deviation_exponent in itertools.product(range(3), repeat=2):
            factors = [
                deviation_powers[deviation_exponent],
                *itertools.repeat(self.weight_sql, weight_exponent),
            ]
            aggregates[f"w{weight_exponent}_d{deviation_exponent}"] = f"sum({' * '.join(factors)})"
        if constraint := self.build_policy_constraint():
            aggregates["invalid_policies"] = sql.count_where(constraint.violation_sql)
            aggregates |= _build_column_kind_aggregates(self._log)
        return aggregates

    def run(self) -> tuple[dict[str, Array], IngestReport]:
        """Return the result of the validating pass."""
        keys = {"arm": "arm"}
        if self.has_target_arms and self._log.schema.policy:
            validate_cardinality(self._log.schema.policy, self._log.sample_profile.distinct_counts["policy"])
            keys["policy"] = "policy"
        return self._log.validate_and_aggregate(keys, self._build_aggregates())


def _infer_has_probabilities(log: LogRelation) -> bool:
    if log.schema.policy is None:
        return False
    aggregates = _build_column_kind_aggregates(log)
    if log.parser.is_sampled:
        return _holds_probabilities(log.aggregate_sample(aggregates))
    return _holds_probabilities(log.aggregate({"arm": "arm"}, aggregates))


def _build_products(columns: Mapping[str, Array]) -> Array:
    """Return `PolicySums.products`."""
    size = len(_VECTOR_EXPONENTS)
    products = np.empty((len(columns["arm"]), size, size))
    for row, column in itertools.product(range(size), repeat=2):
        weight_exponent, deviation_exponent = np.add(_VECTOR_EXPONENTS[row], _VECTOR_EXPONENTS[column])
        products[:, row, column] = np.nan_to_num(columns[f"w{weight_exponent}_d{deviation_exponent}"])
    return products


def _has_two_values(products: Array, center: float, low: float, high: float) -> bool:
    """Return whether Σ (y − low)(high − y) is 0, which holds only if every reward y is `low` or `high`."""
    (count, total), (_, squares) = products[:, :2, :2].sum(axis=0)
    interior_sum = (low + high - 2 * center) * total - squares - (low - center) * (high - center) * count
    return bool(interior_sum <= _TWO_VALUE_TOLERANCE * squares)


def aggregate_policy(log: LogRelation, fixed_shares: ArmProbabilities | None) -> PolicySums:
    """Validate the log and return its sums. `fixed_shares` stands in for unlogged propensities."""
    query = _PolicyQuery(log, fixed_shares, has_probabilities=_infer_has_probabilities(log))
    columns, report = query.run()
    if log.schema.policy and _holds_probabilities(columns) != query.has_probabilities:
        logger.info("Aggregating again: the sample misjudged whether the policy column holds probabilities")
        query = _PolicyQuery(log, fixed_shares, has_probabilities=not query.has_probabilities)
        columns, report = query.run()
    constraint = query.build_policy_constraint()
    if constraint and columns["invalid_policies"].any():
        log.raise_violation(constraint)
    if columns["missing_propensities"].any():
        raise_missing_propensity(log)

    arms, arm_indexes = encode_labels(columns["arm"])
    row_counts = columns["row_count"]
    validation.validate_arms(log, dict(zip(arms, np.bincount(arm_indexes, row_counts), strict=True)))
    low = 0.0 if log.schema.trials else float(np.fmin.reduce(columns["min_reward"]))
    high = 1.0 if log.schema.trials else float(np.fmax.reduce(columns["max_reward"]))
    zero_counts = np.nan_to_num(columns["zeros"])
    validation.validate_missing_rewards(
        log,
        query.reward_field,
        row_counts.sum(),
        columns["rewards"].sum(),
        zero_counts.sum(),
        low == high == 1,
    )

    target_arms = None
    if query.has_target_arms:
        arms_by_label = map_arm_labels(arms)
        target_arms = np.array([arms_by_label.get(label, label) for label in columns["policy"]], object)
    products = _build_products(columns)
    return PolicySums(
        report=report,
        arms=arms,
        arm_index=arm_indexes,
        target_arms=target_arms,
        products=products,
        center=query.center,
        row_counts=row_counts,
        reward_counts=columns["rewards"],
        zero_counts=zero_counts,
        has_two_values=_has_two_values(products, query.center, low, high),
        reward_range=(low, high),
        max_weights=columns["max_weight"],
        weight_sql=query.weight_sql,
    )


def _build_importance_weight_sql(sums: PolicySums, target_shares: ArmProbabilities | None) -> str:
    if target_shares:
        return f"{sql.map_arm_values(target_shares)} * {sums.weight_sql}"
    if sums.target_arms is not None:
        return f"{_IS_SAME_ARM}::INT * {sums.weight_sql}"
    return sums.weight_sql


def compute_unit_design_effects(
    log: LogRelation,
    sums: PolicySums,
    target_shares: ArmProbabilities | None,
    ipw_value: float,
    snipw_value: float,
) -> Array:
    """Return the factors by which repeated units inflate three variances, and the effective unit count.

    Args:
        log: The validated log.
        sums: Its result from `aggregate_policy`.
        target_shares: The target policy, unless a column holds it.
        ipw_value: The inverse propensity weighted estimate.
        snipw_value: The self-normalized estimate.

    Returns:
        The design effects of `ipw_value`, of `snipw_value` and of the mean importance weight, each at
        least 1; and (Σw)² / Σw² of the units' importance weights w, which is infinite without units.
    """
    if log.schema.unit is None or not np.isfinite(ipw_value + snipw_value):
        return np.array([1, 1, 1, np.inf])
    [reward] = map(log.build_reward_sql, log.schema.rewards.values())
    weight = _build_importance_weight_sql(sums, target_shares)
    residuals = [
        f"({weight} * {reward} - {sql.format_double(ipw_value)} * trials)",
        f"({weight} * ({reward} - {sql.format_double(snipw_value)} * trials))",
        f"(({weight} - 1) * trials)",
    ]
    unit_sums = {}
    variance_sums = []
    for index, residual in enumerate(residuals):
        unit_sums[f"total_{index}"] = f"sum({residual})"
        unit_sums[f"squares_{index}"] = f"sum({residual} ** 2)"
        variance_sums += [f"sum(total_{index} ** 2)", f"sum(squares_{index})"]

    unit_sums["weight_total"] = f"sum({weight} * trials)"
    variance_sums += ["sum(weight_total) ** 2", "sum(weight_total ** 2)"]

    def sum_by_unit(relation: str) -> str:
        return (
            f"SELECT {log.backend.unit_key_sql} AS unit_key, {sql.list_aliased(unit_sums)}"
            f" FROM {relation} AS log WHERE arm IS NOT NULL GROUP BY 1"
        )

    def sum_over_units(relation: str) -> str:
        # With an executor, each file returns a partial sum for a unit.
        merged_sums = sql.list_aliased({name: f"sum({name})" for name in unit_sums})
        merged = f"SELECT {merged_sums} FROM {relation} AS units GROUP BY unit_key"
        return f"SELECT {', '.join(variance_sums)} FROM ({merged}) AS merged"

    totals = np.concatenate(log.run_query(sum_by_unit, sum_over_units))
    by_unit, by_row = totals.reshape(-1, 2).T
    ratios: Array = np.maximum(safe_divide(by_unit, by_row, 1), 1)
    return ratios
