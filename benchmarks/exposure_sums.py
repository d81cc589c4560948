"""Decide on simulated logs of delayed conversions from their sums, so that their size costs nothing.

Only the join and the passes over rows are skipped. Times are steps, of which a day has `_STEPS_PER_DAY`.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from banditstats.analysis.batch import BatchAnalysis, BatchInput, LogContext, analyze_batch, replace_checks
from banditstats.analysis.design import Design
from banditstats.analysis.exposure.age_metrics import AgedMetric
from banditstats.analysis.exposure.analysis import add_exposure, list_age_inputs
from banditstats.analysis.exposure.closed_windows import find_window_request
from banditstats.analysis.exposure.findings import replace_effect_check
from banditstats.analysis.settings import Settings
from banditstats.analysis.specs import MetricSpec
from banditstats.analysis.stratification import stratify
from banditstats.data.aggregation.statistics import (
    ExperimentProfile,
    GroupKey,
    MetricStatistics,
    SufficientStatistics,
)
from banditstats.data.aggregation.time_encoding import TimeEncoding
from banditstats.data.events.ages import DurationRange, choose_ages
from banditstats.data.provenance import Provenance
from banditstats.data.relation import IngestReport
from banditstats.data.schema.fields import Field, Schema
from banditstats.metrics.inputs import MetricInputs
from banditstats.metrics.mean import Mean
from banditstats.stats.moments import Moments

THOMPSON_FLOOR = 0.05
_STEPS_PER_DAY = 2
_SECONDS_PER_DAY = 86_400
_TOTAL = "total"  # any other column is named by its age in steps


class DelayModel(NamedTuple):
    """Each arm's final conversion rate and mean delay in days, and the length of the log."""

    rates: tuple[float, float]
    mean_delays: tuple[float, float]
    days: int
    is_thompson: bool = False


class CohortCounts(NamedTuple):
    """The units (log, cohort, arm), and their conversions up to each age (log, cohort, arm, age)."""

    units: np.ndarray
    conversions: np.ndarray

    @property
    def cohort_ages(self) -> np.ndarray:
        """The age of each cohort when observation ends."""
        return np.arange(self.units.shape[1], 0, -1)


def draw_cohorts(
    model: DelayModel, unit_count: int, log_count: int, rng: np.random.Generator
) -> CohortCounts:
    """Return logs with a cohort at each step. Thompson sampling is updated daily, on the conversions seen."""
    step_count = model.days * _STEPS_PER_DAY
    days = np.arange(step_count + 1) / _STEPS_PER_DAY
    cdf = np.array(model.rates)[:, None] * -np.expm1(-days / np.array(model.mean_delays)[:, None])
    probabilities = np.diff(cdf, append=1)
    units = np.zeros((log_count, step_count, 2), int)
    conversions = np.zeros((*units.shape, step_count + 1), int)
    allocation = np.full(log_count, 0.5)
    for step in range(step_count):
        if model.is_thompson and step % _STEPS_PER_DAY == 0:
            seen = sum(conversions[:, cohort, :, step - cohort] for cohort in range(step))
            trials = units.sum(axis=1) + 2
            means = (seen + 1) / trials
            z_score = np.diff(means)[:, 0] / np.sqrt((means * (1 - means) / trials).sum(axis=1))
            allocation = np.clip(ndtr(z_score), THOMPSON_FLOOR, 1 - THOMPSON_FLOOR)
        cohort_size = round(unit_count / step_count)
        units[:, step] = rng.multinomial(cohort_size, np.column_stack([1 - allocation, allocation]))
        conversions[:, step, :, 1:] = rng.multinomial(units[:, step], probabilities)[..., :-1].cumsum(axis=-1)
    return CohortCounts(units, conversions)


def _sum_inputs(counts: CohortCounts, inputs: MetricInputs) -> MetricStatistics:
    """A product of two indicators of conversion is the one of the lower age, and so has the lower sum."""
    cohort_ages = counts.cohort_ages
    ages = [
        cohort_ages if value.column == _TOTAL else np.full_like(cohort_ages, value.column) for value in inputs
    ]
    is_matured = np.max(ages, axis=0) <= cohort_ages
    sums = [np.take_along_axis(counts.conversions, age[None, :, None, None], axis=-1)[..., 0] for age in ages]
    vectors = (np.stack([counts.units, *sums], axis=-1) * is_matured[:, None, None]).reshape(
        -1, len(sums) + 1
    )
    units, ones = vectors[:, :2].T.astype(float)
    return MetricStatistics(
        moments=Moments(np.minimum(vectors[:, :, None], vectors[:, None]).astype(float)),
        center=np.zeros(len(inputs)),
        zero_counts=units - ones,
        one_counts=ones,
        cube_sums=ones,
        minimum=(ones == units).astype(float),
        maximum=(ones > 0).astype(float),
    )


def _build_design(counts: CohortCounts, all_inputs: tuple[MetricInputs, ...]) -> Design:
    group_index, cohort, arm_index = np.indices(counts.units.shape).reshape(3, -1)
    log_count = len(counts.units)
    rows = SufficientStatistics(
        groups=[GroupKey(str(index)) for index in range(log_count)],
        arms=[("control", "new")] * log_count,
        group_index=group_index,
        arm_index=arm_index,
        bin_index=cohort,
        min_time=cohort.astype(float),
        max_time=cohort.astype(float),
        trial_counts=counts.units.ravel().astype(float),
        metrics={inputs: _sum_inputs(counts, inputs) for inputs in all_inputs},
        propensities=None,
        is_by_unit=False,
        unit_counts=None,
        has_unobserved_trials=True,
    )
    return Design(np.arange(log_count), rows, None, stratify(rows))


def _analyze_column(counts: CohortCounts, column: str) -> BatchAnalysis:
    spec = MetricSpec("conversion", Mean(column))
    design = _build_design(counts, (spec.metric.inputs,))
    trial_counts = design.rows.trial_counts
    no_findings = [None] * len(counts.units)
    profile = ExperimentProfile(
        design.rows,
        trial_counts,
        {column: trial_counts},
        np.zeros_like(trial_counts),
        no_findings,
        no_findings,
    )
    schema = Schema(Field("arm", "arm"), {column: Field(column, "reward")}, Field("time", "instant"))
    context = LogContext(schema, IngestReport(Provenance((), ()), 0, 0), TimeEncoding(), None)
    [analysis] = analyze_batch(BatchInput(design, profile, no_findings), [spec], context, Settings())
    return analysis


def decide_from_sums(counts: CohortCounts, window_days: int | None = None) -> list[str]:
    """Return the recommended action for each log, with a window of `window_days` or by default with none."""
    if window_days:
        return [advice.action for advice in _analyze_column(counts, str(window_days * _STEPS_PER_DAY)).advice]
    analysis = _analyze_column(counts, _TOTAL)
    seconds_per_step = _SECONDS_PER_DAY // _STEPS_PER_DAY
    duration = counts.units.shape[1] * seconds_per_step
    age_seconds = choose_ages(0, DurationRange(duration, duration), is_dated=True)
    ages = [age // seconds_per_step for age in age_seconds]
    spec = analysis.metrics[0].spec
    aged = AgedMetric(spec, ages, [Mean(str(age)).inputs for age in ages], None)
    design = _build_design(counts, list_age_inputs([aged], spec))
    analysis = add_exposure(analysis, [aged], design, is_dated=False)
    actions = [advice.action for advice in analysis.advice]
    requests = list(map(find_window_request, analysis.checks))
    for window in {request.window for request in requests if request}:
        windowed = _analyze_column(counts, str(window))
        indices = [index for index, request in enumerate(requests) if request and request.window == window]
        checks = list(windowed.checks)
        for index in indices:
            checks[index] = replace_effect_check(checks[index], requests[index].finding)
        advice = replace_checks(windowed, checks).advice
        for index in indices:
            actions[index] = advice[index].action
    return actions
