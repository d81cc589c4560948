"""One metric in a batch of experiments: its sample sizes, and each arm's mean and variance.

Unless stated otherwise, arrays have the shape (experiment, arm).
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from banditstats.analysis.cluster_entries import summarize_clusters
from banditstats.analysis.design import Design
from banditstats.analysis.specs import MetricSpec
from banditstats.analysis.stratification import EXCLUDED, Stratification
from banditstats.analysis.thresholds import MIN_EVENTS, MIN_SMALL_SAMPLE_VALUES, SPARSE_EVENTS
from banditstats.arrays import Array, safe_divide
from banditstats.data.aggregation.statistics import MetricStatistics, SufficientStatistics
from banditstats.metrics.estimand import MetricEstimand
from banditstats.stats.covariates import CovariateAdjustment, adjust_for_covariates
from banditstats.stats.differences import WOODRUFF_RANGE
from banditstats.stats.moments import Moments
from banditstats.stats.sequential import SequentialBoundary


class MetricSample(NamedTuple):
    """One metric on one kind of trial. `moments` are by cell, and have no covariate terms."""

    statistics: SufficientStatistics
    values: MetricStatistics
    moments: Moments
    estimand: MetricEstimand

    @property
    def is_quantile(self) -> bool:
        """Whether the moments are of indicators at knots."""
        return self.values.knots is not None

    @property
    def is_per_event(self) -> bool:
        """Whether a trial is a row of the table of units, and the metric is of that unit's events."""
        return self.estimand.is_per_row and not self.statistics.is_by_unit

    @property
    def value_index(self) -> int:
        """The index of the first value in the vector of a trial."""
        return 2 if self.estimand.is_by_unit else 1

    def count_trials(self) -> Array:
        """Return the trials that have a value."""
        return self.statistics.sum_by_arm(self.moments.weight)

    def count_zeros(self) -> Array:
        """Return the trials whose value is 0."""
        return self.statistics.sum_by_arm(self.values.zero_counts)


class ArmSummary(NamedTuple):
    """Each arm's estimate over all its trials, regardless of time."""

    mean: Array
    effective_size: Array
    sum_of_squares: Array  # of the trials about the mean
    variance: Array  # of the mean

    @property
    def pooled_trial_variance(self) -> Array:
        """By experiment, the variance of one trial within arms."""
        degrees_of_freedom = np.maximum(self.effective_size - 1, 0).sum(axis=-1)
        return safe_divide(self.sum_of_squares.sum(axis=-1), degrees_of_freedom, 0)


class EventCounts(NamedTuple):
    """The counts that decide whether an arm has enough data. Without a jackknife, a unit counts once."""

    observations: Array
    nonzero: Array
    failures: Array  # of a rate

    @property
    def is_sparse(self) -> Array:
        """Whether an arm's variance rests on few non-zero values."""
        return np.asarray((self.nonzero < SPARSE_EVENTS) & (self.nonzero < self.observations / 2))


@dataclasses.dataclass(frozen=True, slots=True)
class MetricData:
    """What all estimates of one metric start from.

    Attributes:
        spec: The metric.
        design: The batch of experiments.
        boundary: The error rate. Its information fraction is by experiment, with shape (experiment, 1).
        is_per_unit: Whether the metric is of each unit's sum, and not of rows.
        is_binary: Whether it is a rate.
        is_covariate_adjusted: Whether `compared` holds residuals.
        counted: The trials that the metric is a mean over.
        randomized: The randomized trials, with no weights or covariates.
        compared: The trials as they are compared, with any weights and covariates.
        sample_sizes: Of `counted`.
        events: Of independent observations.
        pooled: The summary of `randomized`.
        design_effect: The factor by which units raise the variance, where their rows are the trials,
            or by which the jackknife over clusters does.
        cluster_counts: The effective numbers of those clusters. None without a jackknife.
        covariate_inflation: The factor by which estimating the slopes of covariates raises it.
    """

    spec: MetricSpec
    design: Design
    boundary: SequentialBoundary
    is_per_unit: bool
    is_binary: bool
    is_covariate_adjusted: bool
    counted: MetricSample
    randomized: MetricSample
    compared: MetricSample
    sample_sizes: Array
    events: EventCounts
    pooled: ArmSummary
    design_effect: Array
    cluster_counts: Array | None
    covariate_inflation: Array

    @property
    def is_clustered(self) -> bool:
        """Whether a mean over rows has a variance from units, or any mean has one from a jackknife."""
        return self.design.clusters is not None or (self.design.units is not None and not self.is_per_unit)

    @property
    def min_events(self) -> int:
        """The events or non-zero values that an arm needs. Few clusters or pairs have an exact t test."""
        is_small_design = self.design.clusters is not None or self.design.has_blocks
        is_discrete = self.is_binary or self.compared.is_quantile
        return MIN_SMALL_SAMPLE_VALUES if is_small_design and not is_discrete else MIN_EVENTS

    @property
    def is_adjusted(self) -> bool:
        """Whether weights or covariates apply, so that the variance of a rate is not binomial."""
        return self.design.weighted_strata is not None or self.is_covariate_adjusted


def select_sample(spec: MetricSpec, statistics: SufficientStatistics, *, is_per_unit: bool) -> MetricSample:
    """Return the metric's part of `statistics`. The groups of a batch share their quantile knots."""
    values = statistics.metrics[spec.metric.inputs]
    metric = spec.metric if values.knots is None else spec.metric.bind_knots(values.knots[0])
    width = values.moments.products.shape[-1] - len(values.covariates)
    # The vector of a unit has its row count, and that of a quantile of events has the unit's event count.
    has_counts = width == len(values.center) + 2
    estimand = MetricEstimand(
        metric,
        tuple(values.center.tolist()),
        is_by_unit=has_counts,
        is_per_row=has_counts and not (is_per_unit and statistics.is_by_unit),
    )
    return MetricSample(statistics, values, values.moments[:, :width, :width], estimand)


def _select_counted(spec: MetricSpec, design: Design, is_per_unit: bool) -> MetricSample:
    statistics = design.units if is_per_unit and design.units else design.rows
    return select_sample(spec, statistics, is_per_unit=is_per_unit)


def find_binary_experiments(spec: MetricSpec, design: Design, *, is_per_unit: bool) -> Array:
    """Return, by experiment, whether the metric is a mean of values that are all 0 or 1."""
    sample = _select_counted(spec, design, is_per_unit)
    binary_counts = sample.statistics.sum_by_group(sample.values.zero_counts + sample.values.one_counts)
    return np.asarray(spec.metric.is_mean & (binary_counts == sample.count_trials().sum(axis=1)))


def summarize_arms(sample: MetricSample, boundary: SequentialBoundary) -> ArmSummary:
    """Return each arm's estimate and its variance by the delta method."""
    moments = sample.moments.map(sample.statistics.sum_by_arm)
    means = moments.means
    sizes = moments.effective_size
    weighted_squares, squared_weight_squares = moments.sum_squares(sample.estimand.linearize(means))
    variance = safe_divide(squared_weight_squares * sizes, moments.weight**2 * (sizes - 1 - 1e-12))
    if sample.is_quantile:
        half_width = WOODRUFF_RANGE * boundary.compute_critical_value(1, sizes) * np.sqrt(variance)
        slope = sample.estimand.compute_slope(means, half_width)
        weighted_squares = weighted_squares * slope**2
        variance = variance * slope**2
    sum_of_squares = weighted_squares * safe_divide(sizes, moments.weight, 0)
    return ArmSummary(sample.estimand.evaluate(means), sizes, sum_of_squares, variance)


def _adjust_sample(sample: MetricSample, strata: Stratification) -> CovariateAdjustment:
    group_count, arm_count = sample.statistics.shape
    # The cells that the comparison leaves out form one more stratum in each experiment.
    extra_stratum = len(strata.stratum_group) + sample.statistics.group_index
    return adjust_for_covariates(
        sample.values.moments,
        arm_index=sample.statistics.arm_index,
        stratum_index=np.where(strata.stratum_index == EXCLUDED, extra_stratum, strata.stratum_index),
        stratum_group=np.append(strata.stratum_group, np.arange(group_count)),
        arm_count=arm_count,
        covariate_count=len(sample.values.covariates),
    )


def _count_events(independent: MetricSample, counted: MetricSample) -> EventCounts:
    observations = independent.count_trials()
    nonzero = observations - independent.count_zeros()
    if independent.is_per_event:  # a unit without events says nothing about their quantile
        observations = nonzero
    elif independent.is_quantile:
        nonzero = observations
    return EventCounts(observations, nonzero, np.minimum(counted.count_zeros(), observations))


def _estimate_design_effect(by_row: ArmSummary, by_unit: ArmSummary) -> Array:
    # With one unit, assume the worst: that all its rows are equal.
    rows_per_unit = safe_divide(by_row.effective_size, by_unit.effective_size, 1)
    variance_ratio = safe_divide(by_unit.variance, by_row.variance, 1)
    return np.asarray(np.maximum(np.where(by_unit.effective_size > 1, variance_ratio, rows_per_unit), 1))


def prepare_metric(
    spec: MetricSpec,
    design: Design,
    boundary: SequentialBoundary,
    *,
    is_per_unit: bool,
    is_binary: bool,
    use_covariates: bool = True,
) -> MetricData:
    """Return the data of one metric in a batch whose experiments agree in `is_binary`."""
    counted = _select_counted(spec, design, is_per_unit)
    independent = select_sample(spec, design.units or design.rows, is_per_unit=is_per_unit)
    randomized = select_sample(spec, design.strata.statistics, is_per_unit=is_per_unit)
    compared = select_sample(spec, design.compared_strata.statistics, is_per_unit=is_per_unit)
    pooled = summarize_arms(randomized, boundary)
    design_effect = np.ones(design.rows.shape)
    cluster_counts = None
    if design.clusters:
        independent = counted
        design_effect, cluster_counts = summarize_clusters(
            compared.statistics, compared.moments, compared.estimand
        )
    elif design.units and not design.is_by_unit:
        design_effect = _estimate_design_effect(pooled, summarize_arms(independent, boundary))
    is_covariate_adjusted = use_covariates and bool(compared.values.covariates)
    covariate_inflation = np.ones(design.rows.shape)
    if is_covariate_adjusted:
        residuals, covariate_inflation = _adjust_sample(compared, design.compared_strata)
        compared = compared._replace(moments=residuals)
    return MetricData(
        spec=spec,
        design=design,
        boundary=boundary,
        is_per_unit=is_per_unit,
        is_binary=is_binary,
        is_covariate_adjusted=is_covariate_adjusted,
        counted=counted,
        randomized=randomized,
        compared=compared,
        sample_sizes=counted.count_trials(),
        events=_count_events(independent, counted),
        pooled=pooled,
        design_effect=design_effect,
        cluster_counts=cluster_counts,
        covariate_inflation=covariate_inflation,
    )


def floor_sparse_variance(summary: ArmSummary, events: EventCounts) -> Array:
    """Return the variance of each arm's mean, but at least the pooled one where the arm is sparse."""
    pooled_variance = safe_divide(summary.pooled_trial_variance[:, None], summary.effective_size)
    return np.where(events.is_sparse, np.fmax(summary.variance, pooled_variance), summary.variance)


def find_value_range(sample: MetricSample) -> tuple[Array, Array]:
    """Return each arm's smallest and largest first value."""
    minimum = sample.statistics.reduce_by_arm(np.fmin, sample.values.minimum)
    return minimum, sample.statistics.reduce_by_arm(np.fmax, sample.values.maximum)
