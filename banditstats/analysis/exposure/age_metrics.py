"""The metrics at each age, and the one pass that sums them."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from banditstats.analysis.specs import MetricSpec
from banditstats.arrays import Array
from banditstats.data.aggregation.passes import LogProfile
from banditstats.data.aggregation.preprocessing import PreparedLog
from banditstats.data.events.ages import format_age_column, list_ages
from banditstats.data.relation import LogRelation
from banditstats.data.schema.fields import Field
from banditstats.metrics.base import Metric
from banditstats.metrics.inputs import MetricInput, MetricInputs
from banditstats.metrics.mean import Mean
from banditstats.metrics.ratio import Ratio


class _Increment(Metric):
    """The mean of the second value minus that of the first."""

    columns = ("early", "total")

    def value(self, *means: Array) -> Array:
        return means[1] - means[0]


@dataclasses.dataclass(frozen=True)
class ReboundMetric(Metric):
    """The formula of `metric` on `new_inputs`."""

    metric: Metric
    new_inputs: MetricInputs

    @property
    def inputs(self) -> MetricInputs:
        """The values that it reads from each row."""
        return self.new_inputs

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return tuple(metric_input.column for metric_input in self.new_inputs)

    @property
    def is_mean(self) -> bool:
        """Whether `metric` is a mean."""
        return self.metric.is_mean

    def value(self, *means: Array) -> Array:
        """Return the value of `metric`."""
        return self.metric.value(*means)

    def gradient(self, *means: Array) -> list[Array]:
        """Return the gradient of `metric`."""
        return self.metric.gradient(*means)


class AgedMetric(NamedTuple):
    """A metric whose inputs the join computed at several ages.

    Attributes:
        spec: The metric.
        ages: In seconds or steps.
        inputs_by_age: Its inputs, on the events up to each age.
        window_end: The end of its window, or None if it has none.
    """

    spec: MetricSpec
    ages: list[float]
    inputs_by_age: list[MetricInputs]
    window_end: float | None

    @property
    def is_guardrail_without_window(self) -> bool:
        """Whether an arm could violate or clear it merely by being sooner."""
        return self.spec.is_guardrail and self.window_end is None

    def list_cumulative_metrics(self) -> list[Metric]:
        """Return the metric itself at each age."""
        return [ReboundMetric(self.spec.metric, inputs) for inputs in self.inputs_by_age]


class TimingMetrics(NamedTuple):
    """The metrics that describe when the first input of a metric accrues. Lists are by age.

    Attributes:
        early: Its mean up to the age.
        late: Its mean after the age, until the end of the window or of observation.
        early_proportion: `early` over the sum of both.
    """

    early: list[Metric]
    late: list[Metric]
    early_proportion: list[Metric]

    @classmethod
    def from_aged_metric(cls, aged: AgedMetric) -> TimingMetrics:
        """Return the metrics of `aged`."""
        total = aged.spec.metric.inputs[0]
        early_inputs = [inputs[0] for inputs in aged.inputs_by_age]
        ratio = Ratio("numerator", "denominator")
        return cls(
            early=[ReboundMetric(Mean("early"), (early,)) for early in early_inputs],
            late=[ReboundMetric(_Increment(), (early, total)) for early in early_inputs],
            early_proportion=[ReboundMetric(ratio, (early, total)) for early in early_inputs],
        )

    def list_metrics(self) -> list[Metric]:
        """Return all of them."""
        return [*self.early, *self.late, *self.early_proportion]


def find_aged_metric(log: LogRelation, spec: MetricSpec) -> AgedMetric | None:
    """Return None unless all inputs of the metric have the same two or more ages. A quantile has none."""
    report = log.join_report
    inputs = spec.metric.inputs
    if report is None or inputs[0].quantile:
        return None
    columns = [log.schema.rewards[metric_input.column].column for metric_input in inputs]
    ages, *other_ages = (list_ages(report.age_inputs, column) for column in columns)
    if len(ages) < 2 or any(other != ages for other in other_ages):
        return None
    inputs_by_age = [
        tuple(
            MetricInput(format_age_column(column, index), cap=metric_input.cap)
            for column, metric_input in zip(columns, inputs, strict=True)
        )
        for index in range(len(ages))
    ]
    window = report.inputs[columns[0]].window
    return AgedMetric(spec, ages, inputs_by_age, window.end if window else None)


def add_age_columns(profile: LogProfile, aged_metrics: Sequence[AgedMetric]) -> LogProfile:
    """Return `profile` with the inputs at each age as rewards, under the same caps and without covariates."""
    prepared = profile.log
    totals = {
        early: total
        for aged in aged_metrics
        for inputs in aged.inputs_by_age
        for early, total in zip(inputs, aged.spec.metric.inputs, strict=True)
    }
    columns = dict.fromkeys(early.column for early in totals)
    fields = {column: Field(column, f"aged_{index}", "number") for index, column in enumerate(columns)}

    def add_fields(log: LogRelation) -> LogRelation:
        extended = log.with_extra_fields(list(fields.values()))
        return dataclasses.replace(
            extended,
            schema=dataclasses.replace(log.schema, rewards={**log.schema.rewards, **fields}),
            options=dataclasses.replace(log.options, missing=None),  # NULL is a unit that is too young
            # No pass validates these columns, so none may be assumed binary or complete from its sample.
            parser=dataclasses.replace(extended.parser, is_sampled=False),
        )

    caps = {early: prepared.thresholds[total] for early, total in totals.items() if total.cap}
    thresholds = {**prepared.thresholds, **caps}
    return profile._replace(
        log=PreparedLog(add_fields(prepared.source), thresholds, {}, add_fields(prepared.relation))
    )
