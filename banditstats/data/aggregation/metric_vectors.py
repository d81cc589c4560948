"""The vector that one metric reads from a trial, as SQL, and the conversion of its sums to statistics."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from banditstats.arrays import Array
from banditstats.data.aggregation.event_counts import build_count_aggregates
from banditstats.data.aggregation.preprocessing import PreparedLog
from banditstats.data.aggregation.statistics import MetricStatistics, Weighting
from banditstats.data.sql import count_where, format_double
from banditstats.metrics.inputs import MetricInput, MetricInputs
from banditstats.stats.moments import Moments

INVERSE_PROPENSITY_SQL = "(1 / nullif(propensity, 0))"  # it can be 0 in an aggregated row with no trials


def build_weight_factors(weighting: Weighting) -> list[str]:
    """Return the SQL of the factors of a trial's weight."""
    factors = {Weighting.SAMPLING: "weight", Weighting.INVERSE_PROPENSITY: INVERSE_PROPENSITY_SQL}
    return [factor for flag, factor in factors.items() if flag in weighting]


def build_product_sum_sql(*factors: str) -> str:
    """Return SQL for the sum of the product of `factors`."""
    return f"sum({' * '.join(factors)})"


def fill_null_sums(sums: Array) -> Array:
    """Return `sums` with 0 in place of NULL, which is SQL's sum of no values."""
    return np.where(np.isnan(sums), 0.0, sums)


@dataclasses.dataclass(frozen=True, slots=True)
class MetricVector:
    """SQL for the vector x = (1, terms) of a trial. Every term is NULL where the metric has no value.

    Attributes:
        name: The prefix of this metric's aggregates.
        terms: The centered values, and then the covariates.
        first_value: The first value, not centered.
        center: What was subtracted from each value.
        covariates: The column behind each covariate term.
        indicator_count: This many leading terms are 0 or 1, and each is 1 if an earlier one is. The product
            of two of them is therefore the earlier one.
        is_aggregated: Whether a row stands for `trials` trials, and its term is their successes or mean.
        variance: The variance within a row of means.
        is_per_event: Whether the terms start with a unit's event count, and then its counts at the knots.
    """

    name: str
    terms: Sequence[str]
    first_value: str
    center: Sequence[float]
    covariates: tuple[str, ...] = ()
    indicator_count: int = 0
    is_aggregated: bool = False
    variance: str | None = None
    is_per_event: bool = False

    @property
    def dimension(self) -> int:
        """The length of x."""
        return len(self.terms) + 1

    @property
    def _is_binary(self) -> bool:
        return self.indicator_count == 1

    def build_product_sql(self, row: int, column: int, weight_factors: Sequence[str] = ()) -> str:
        """Return SQL for one entry of Σ w·x·xᵀ, where `row` ≤ `column` and `weight_factors` make w."""
        if column == 0:
            if not (weight_factors or self.is_aggregated):
                return f"count({self.terms[0]})"
            trials = "trials" if self.is_aggregated else "1"
            return build_product_sum_sql(
                f"CASE WHEN {self.terms[0]} IS NOT NULL THEN {trials} END", *weight_factors
            )
        factors = [self.terms[index - 1] for index in (row, column) if index > 0]
        if column <= self.indicator_count:
            factors = factors[:1]
        product = " * ".join(sorted(factors))  # equal SQL lets metrics share a sum
        if self.variance:
            within_row = f" + greatest(trials - 1, 0) * {self.variance}" if row > 0 else ""
            product = f"(trials * {product}{within_row})"
        return build_product_sum_sql(product, *weight_factors)

    def _list_entries(self) -> list[tuple[int, int]]:
        return list(itertools.combinations_with_replacement(range(self.dimension), 2))

    def _build_distribution_aggregates(self) -> dict[str, str]:
        """Return the aggregates that describe the first value beyond its moments, where they are needed."""
        if self._is_binary or self.variance:  # one sum says everything, or means say nothing of single values
            return {}
        aggregates = {"zero_count": count_where(f"{self.first_value} = 0")}
        if len(self.center) > 1:  # only the mean of a single value is checked for outliers and skew
            return aggregates
        centered_value = self.terms[-1 - len(self.covariates)]
        return aggregates | {
            "one_count": count_where(f"{self.first_value} = 1"),
            "cube_sum": f"sum({centered_value} * {centered_value} * {centered_value})",
            "minimum": f"min({self.first_value})",
            "maximum": f"max({self.first_value})",
        }

    def build_aggregates(self, weighting: Weighting) -> dict[str, str]:
        """Return the SQL aggregates that `read_statistics` needs, by name."""
        weight_factors = build_weight_factors(weighting)
        aggregates = {
            f"product_{power}_{row}_{column}": self.build_product_sql(row, column, weight_factors * power)
            for power in ((1, 2) if weighting else (0,))
            for row, column in self._list_entries()
        }
        aggregates |= self._build_distribution_aggregates()
        return {f"{self.name}.{name}": aggregate for name, aggregate in aggregates.items()}

    def _read_products(self, columns: Mapping[str, Array], power: int) -> Array:
        cell_count = len(columns[f"{self.name}.product_{power}_0_0"])
        products = np.empty((cell_count, self.dimension, self.dimension))
        for row, column in self._list_entries():
            sums = fill_null_sums(columns[f"{self.name}.product_{power}_{row}_{column}"])
            products[:, row, column] = sums
            products[:, column, row] = sums
        return products

    def read_statistics(
        self, columns: Mapping[str, Array], knots: Array | None, weighting: Weighting
    ) -> MetricStatistics:
        """Return the statistics in the results of `build_aggregates`."""
        if weighting:
            moments = Moments(self._read_products(columns, 1), self._read_products(columns, 2))
        else:
            moments = Moments(self._read_products(columns, 0))

        def get_column(name: str, default: float) -> Array:
            column = columns.get(f"{self.name}.{name}")
            return np.full(len(moments.products), default) if column is None else column

        if self._is_binary:
            one_counts = moments.products[:, 0, 1]
            zero_counts = moments.weight - one_counts
            cube_sums = one_counts
            minimum = (zero_counts == 0).astype(float)
            maximum = (one_counts > 0).astype(float)
        else:
            zero_counts = get_column("zero_count", 0)
            one_counts = get_column("one_count", 0)
            cube_sums = fill_null_sums(get_column("cube_sum", 0))
            minimum = get_column("minimum", np.nan)
            maximum = get_column("maximum", np.nan)
        return MetricStatistics(
            moments=moments,
            center=np.array(self.center),
            zero_counts=zero_counts,
            one_counts=one_counts,
            cube_sums=cube_sums,
            minimum=minimum,
            maximum=maximum,
            covariates=self.covariates,
            knots=knots,
        )


def _winsorize(value: str, cap_columns: Sequence[str]) -> str:
    lower, upper = cap_columns
    return f"CASE WHEN {value} > {upper} THEN {upper} WHEN {value} < {lower} THEN {lower} ELSE {value} END"


def _build_event_vector(log: PreparedLog, metric_input: MetricInput, name: str) -> MetricVector:
    """Return the vector (1, event count, counts at the knots, covariates) of a row of the table of units.

    A unit without events is a trial with counts of 0, so that an arm with fewer events has no attrition.
    """
    event_count = log.source.schema.rewards[metric_input.column].alias
    count_columns = build_count_aggregates(log.thresholds[metric_input].columns)
    counts = [f"coalesce({column}, 0)::DOUBLE" for column in count_columns]
    terms = [
        f"CASE WHEN {event_count} IS NOT NULL THEN {term} END" for term in (*counts, *log.covariate_terms)
    ]
    return MetricVector(
        name=name,
        terms=[event_count, *terms],
        first_value=event_count,
        center=[0.0 for _ in counts],
        covariates=tuple(log.covariate_terms.values()),
        is_per_event=True,
    )


def build_row_vector(log: PreparedLog, inputs: MetricInputs, name: str) -> MetricVector:
    """Return the vector of a metric when a row is a trial."""
    if inputs[0].quantile and log.thresholds[inputs[0]].event_values:
        return _build_event_vector(log, inputs[0], name)
    schema = log.source.schema
    fields = [schema.rewards[metric_input.column] for metric_input in inputs]
    profiles = [log.source.sample_profile.values[field] for field in fields]
    rewards = [log.source.build_reward_sql(field) for field in fields]
    is_complete = " AND ".join(
        f"{reward} IS NOT NULL"
        for reward, profile in zip(rewards, profiles, strict=True)
        if profile.is_nullable
    )

    def mask_incomplete(term: str) -> str:
        return f"CASE WHEN {is_complete} THEN {term} END" if is_complete else term

    values = [
        _winsorize(reward, log.thresholds[metric_input].columns) if metric_input.cap else reward
        for reward, metric_input in zip(rewards, inputs, strict=True)
    ]
    if len(values) > 1:
        values = [mask_incomplete(value) for value in values]

    if inputs[0].quantile:
        knots = log.thresholds[inputs[0]]
        terms = [
            f"({values[0]} {operator} {knot})::INT" for knot in knots.columns for operator in ("<", "<=")
        ]
        center = [0.0 for _ in terms]
        # With several groups, padding repeats a group's last knot, and the indicators are not nested.
        indicator_count = len(terms) if len(knots.by_group) == 1 else 0
    else:
        center = [profile.center for profile in profiles]
        terms = [
            f"({value} - {format_double(offset)})" if offset else value
            for value, offset in zip(values, center, strict=True)
        ]
        indicator_count = 1 if len(inputs) == 1 and profiles[0].is_binary else 0
    return MetricVector(
        name=name,
        terms=[*terms, *map(mask_incomplete, log.covariate_terms)],
        first_value=values[0],
        center=center,
        covariates=tuple(log.covariate_terms.values()),
        indicator_count=indicator_count,
        is_aggregated=schema.trials is not None,
        variance=schema.variance_sql,
    )


def build_unit_vector(
    row_vector: MetricVector, add_unit_sum: Callable[[str], str], weighting: Weighting
) -> MetricVector:
    """Return the vector (1, row count, sums of the values, means of the covariates) of a unit.

    `add_unit_sum` takes an aggregate over a unit's rows, and returns the column that will hold it. A unit's
    sampling weight is the mean of its rows', and each row counts in proportion to its own.
    """
    row_weights = build_weight_factors(weighting & Weighting.SAMPLING)
    columns = [
        add_unit_sum(row_vector.build_product_sql(0, index, row_weights))
        for index in range(row_vector.dimension)
    ]
    row_count, *sums = (f"({column} / weight)" if row_weights else column for column in columns)
    value_count = len(row_vector.terms) - len(row_vector.covariates)
    size = f"nullif({row_count}, 0)::DOUBLE"
    value_sums = [f"{column}::DOUBLE" for column in sums[:value_count]]
    covariate_means = [f"({column} / {size})" for column in sums[value_count:]]
    sizes = [] if row_vector.is_per_event else [size]  # the event count is the first of `value_sums`
    offset = row_vector.center[0]
    return MetricVector(
        name=row_vector.name,
        terms=[*sizes, *value_sums, *covariate_means],
        first_value=f"({sums[0]} + {row_count} * {format_double(offset)})" if offset else sums[0],
        center=row_vector.center,
        covariates=row_vector.covariates,
        is_per_event=row_vector.is_per_event,
    )
