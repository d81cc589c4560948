"""Every arm against one reference arm of its experiment, within time strata."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from banditstats.analysis.cluster_entries import build_cluster_entries
from banditstats.analysis.coarse_times import estimate_coarse_time_inflation
from banditstats.analysis.estimation import MetricData
from banditstats.analysis.proportions import find_proportions
from banditstats.analysis.thresholds import MIN_EVENTS
from banditstats.arrays import Array, ArrayOrFloat, safe_divide, take_per_row
from banditstats.metrics.estimand import MetricEstimand
from banditstats.metrics.mean import Mean
from banditstats.stats.clustered_comparison import apply_jackknife, compute_t_inflation, correct_lift_interval
from banditstats.stats.differences import DifferenceTest, compare_means, compare_rates, rescale_to_quantile
from banditstats.stats.intervals import Interval, compute_lift_interval
from banditstats.stats.jackknife import jackknife_pairs
from banditstats.stats.mantel_haenszel import ArmPairs, StratifiedComparison, compare_pairs
from banditstats.stats.moments import Moments
from banditstats.stats.sequential import SequentialBoundary

ARM = 0  # indices along a side axis
REFERENCE = 1
_MIN_DENSE_EVENT_DENSITY = 0.5  # that of an exponential reward


class ArmDifferences(NamedTuple):
    """Each arm minus a reference arm, with shape (experiment, arm). The reference itself has NaN.

    The first five fields have a last axis for the sides `ARM` and `REFERENCE`. `StratifiedComparison`
    describes the fields that are not listed here.

    Attributes:
        means: On the trials that the two arms share. They are not moved to the level of the whole log, since
            that would divide one period's difference by another period's mean.
        gain: The difference, oriented so that positive is better.
        lift: The difference relative to the reference.
        has_enough_events: Whether there are enough data to call either arm better.
    """

    means: Interval
    effective_sizes: Array
    variances: Array
    hc2_variances: Array
    pooled_variances: Array
    difference: Interval
    gain: Interval
    lift: Interval
    pvalue: Array
    critical_value: Array
    alpha_divisor: Array
    dispersion: Array
    is_traffic_weighted: Array
    trend_z: Array
    has_enough_events: Array

    @property
    def is_worse(self) -> Array:
        """Whether each arm is significantly worse than the reference."""
        return np.asarray((self.gain.high < 0) & self.has_enough_events)

    @property
    def is_better(self) -> Array:
        """Whether each arm is significantly better than the reference."""
        return np.asarray((self.gain.low > 0) & self.has_enough_events)

    def find_worse_in_any_pair(self, alpha: float) -> Array:
        """Return `is_worse` with Bonferroni's correction for all pairs of arms."""
        arm_count = self.pvalue.shape[-1]
        return np.asarray(self.is_worse & (self.pvalue * arm_count * (arm_count - 1) / 2 < alpha))


class Contrast(NamedTuple):
    """One arm minus another, on one metric of one experiment."""

    metric: str
    arm: str
    versus: str
    difference: Interval
    lift: Interval
    is_binary: bool
    is_proportion: bool  # displayed as a percentage
    confidence_level: float
    names_control: bool  # `versus` is the control, and there are further arms


def _compute_event_density(data: MetricData) -> Array:
    """Return, by experiment, the events per trial: the rarer outcome's rate, or less for a heavy tail."""
    events = data.events
    nonzero = events.nonzero.sum(axis=1)
    if data.is_binary:
        trial_count = data.design.compared_strata.period_trials.sum(axis=(1, 2))
        return np.asarray(np.minimum(nonzero, events.failures.sum(axis=1)) / np.maximum(trial_count, 1))
    if quantile := data.spec.metric.inputs[0].quantile:
        return np.full(len(nonzero), min(quantile, 1 - quantile))
    statistics, values, _, _ = data.compared
    index = data.compared.value_index
    products = statistics.sum_by_group(values.moments.products)
    concentration = safe_divide(products[:, 0, index] ** 2, products[:, 0, 0] * products[:, index, index], 0)
    may_be_negative = (values.center[0] != 0) | (statistics.sum_by_group(values.minimum < 0) > 0)
    return np.where(may_be_negative, nonzero / np.maximum(events.observations.sum(axis=1), 1), concentration)


def build_pairs(data: MetricData, reference: Array, moments: Moments, *, floor_variance: bool) -> ArmPairs:
    """Return a pair for each experiment and arm, with the experiment's `reference` arm as its second side.

    Args:
        data: The metric.
        reference: By experiment.
        moments: By cell.
        floor_variance: Whether a pair with few events takes at least the variance of all arms together.
    """
    strata = data.design.compared_strata
    group_count, arm_count = data.sample_sizes.shape
    stratum_moments = moments.map(strata.sum_by_stratum)
    stratum_reference = reference[strata.stratum_group]
    has_trials = stratum_moments.weight > 0
    is_shared = has_trials & take_per_row(has_trials, stratum_reference)[:, None]
    stratum, arm = np.nonzero(is_shared & (np.arange(arm_count) != stratum_reference[:, None]))
    inflation = data.design_effect * data.covariate_inflation
    min_variance = data.pooled.pooled_trial_variance if floor_variance else np.zeros(group_count)
    event_density = _compute_event_density(data)
    if data.design.has_blocks:  # the floor includes the variance between blocks, which pairing removes
        min_variance = min_variance * (event_density < _MIN_DENSE_EVENT_DENSITY)
    return ArmPairs(
        moments=stratum_moments[stratum, np.array([arm, stratum_reference[stratum]])],
        pair_index=strata.stratum_group[stratum] * arm_count + arm,
        period_index=strata.stratum_period[stratum],
        period_trials=strata.period_trials.sum(axis=2).repeat(arm_count, axis=0),
        arm_count=arm_count,
        is_adaptive=(strata.is_adaptive & (not data.design.is_crossover)).repeat(arm_count),
        event_density=event_density.repeat(arm_count),
        min_variance=min_variance.repeat(arm_count),
        design_effect=np.array([inflation.ravel(), take_per_row(inflation, reference).repeat(arm_count)]),
        has_sampling_weights=data.design.has_sampling_weights,
    )


def build_metric_pairs(data: MetricData, reference: Array) -> ArmPairs:
    """Return `build_pairs` of the metric itself."""
    floor_variance = not (data.is_binary or data.compared.is_quantile)
    sample = data.compared
    pairs = build_pairs(data, reference, sample.moments, floor_variance=floor_variance)
    if not data.design.clusters:
        return pairs._replace(min_dispersion=estimate_coarse_time_inflation(data, reference).ravel())
    # The slopes of covariates are part of what the jackknife refits, so it starts from unadjusted moments.
    clusters = build_cluster_entries(
        data.design.compared_strata,
        (sample.values.moments if data.is_covariate_adjusted else sample.moments).products,
        reference,
        covariate_count=len(sample.values.covariates) if data.is_covariate_adjusted else 0,
        is_per_row=sample.estimand.is_per_row,
    )
    is_sparse = data.events.is_sparse
    if data.is_binary:  # failures may be the rare outcome
        is_sparse = is_sparse | data.events._replace(nonzero=data.events.failures).is_sparse
    is_pair_sparse = is_sparse | take_per_row(is_sparse, reference)[:, None]
    return pairs._replace(clusters=clusters._replace(is_sparse=is_pair_sparse.ravel()))


def _compare(pairs: ArmPairs, estimand: MetricEstimand, *, is_quantile: bool = False) -> StratifiedComparison:
    comparison = compare_pairs(pairs, estimand)
    if pairs.clusters is None:
        return comparison
    fit = jackknife_pairs(pairs.clusters, estimand, len(pairs.period_trials), linearize=is_quantile)
    return apply_jackknife(comparison, fit, pairs.clusters)


def run_tests(
    data: MetricData, pairs: ArmPairs, boundary: SequentialBoundary
) -> tuple[StratifiedComparison, DifferenceTest]:
    """Return the comparison of `pairs` and its intervals. `boundary` is by experiment, as in `data`."""
    if boundary.information_fraction is not None:
        boundary = dataclasses.replace(
            boundary, information_fraction=np.repeat(boundary.information_fraction, pairs.arm_count)
        )
    estimand = data.compared.estimand
    comparison = _compare(pairs, estimand, is_quantile=data.compared.is_quantile)
    if data.compared.is_quantile:
        comparison = rescale_to_quantile(comparison, estimand.compute_slope, boundary)
    if data.is_binary:
        return comparison, compare_rates(
            comparison, boundary, is_clustered=data.is_clustered, is_adjusted=data.is_adjusted
        )
    return comparison, compare_means(comparison, boundary)


def find_enough_events(data: MetricData, reference: Array) -> Array:
    """Return whether each arm and the `reference` arm have enough data for either to be called better."""
    events = data.events
    if data.is_binary:
        successes = events.nonzero + take_per_row(events.nonzero, reference)[:, None]
        failures = events.failures + take_per_row(events.failures, reference)[:, None]
        return np.asarray(np.minimum(successes, failures) >= MIN_EVENTS)

    def has_minimum_count(counts: Array, minimum: int) -> Array:
        return np.asarray(np.minimum(counts, take_per_row(counts, reference)[:, None]) >= minimum)

    has_values = has_minimum_count(events.nonzero, data.min_events)
    return (
        has_values | has_minimum_count(events.observations, MIN_EVENTS)
        if data.spec.metric.is_mean
        else has_values
    )


def compare_arms(data: MetricData, reference: Array) -> ArmDifferences:
    """Return each arm minus the `reference` arm of its experiment."""
    comparison, test = run_tests(data, build_metric_pairs(data, reference), data.boundary)
    shape = data.sample_sizes.shape

    def unflatten(values: Array) -> Array:
        """Convert (pair) to (experiment, arm), and (side, pair) to (experiment, arm, side)."""
        return values.T.reshape(*shape, *values.shape[:-1])

    means = Interval(*map(unflatten, test.means))
    difference = Interval(*map(unflatten, test.difference))
    lift = compute_lift_interval(test.means.select(ARM), test.means.select(REFERENCE))
    has_enough_events = find_enough_events(data, reference)
    inflation: ArrayOrFloat = 1.0
    if fit := comparison.jackknife:
        lift = correct_lift_interval(lift, fit)
        has_enough_events &= unflatten(fit.degrees_of_freedom > 0) | (
            np.arange(shape[1]) == reference[:, None]
        )
        inflation = compute_t_inflation(fit)  # posteriors and projections read the variances as a normal's
        if data.design.has_unit_effects or data.design.is_by_unit:  # periods differ in their few units
            comparison = comparison._replace(trend_z=np.full(len(fit.covariance), np.nan))
    return ArmDifferences(
        means=means,
        effective_sizes=unflatten(test.effective_sizes / (inflation if data.is_binary else 1)),
        variances=unflatten(comparison.variances * inflation),
        hc2_variances=unflatten(comparison.hc2_variances * inflation),
        pooled_variances=unflatten(comparison.pooled_variances * inflation),
        difference=difference,
        gain=difference.orient(data.spec.sign),
        lift=Interval(*map(unflatten, lift)),
        pvalue=unflatten(test.pvalue),
        critical_value=unflatten(test.critical_value),
        alpha_divisor=unflatten(comparison.alpha_divisor),
        dispersion=unflatten(comparison.dispersion),
        is_traffic_weighted=unflatten(comparison.is_traffic_weighted),
        trend_z=unflatten(comparison.trend_z),
        has_enough_events=has_enough_events,
    )


def compare_component(data: MetricData, component_index: int, reference: Array) -> DifferenceTest:
    """Compare the arms on one element of a trial's vector: a unit's row count, or a covariate.

    The result is by pair, which is experiment × arm count + arm.
    """
    elements = np.array([0, component_index])
    moments = data.compared.values.moments[:, elements[:, None], elements]
    pairs = build_pairs(data, reference, moments, floor_variance=False)
    if data.design.clusters:
        strata = data.design.compared_strata
        clusters = build_cluster_entries(
            strata, moments.products, reference, covariate_count=0, is_per_row=False
        )
        pairs = pairs._replace(clusters=clusters)
    comparison = _compare(pairs, MetricEstimand(Mean("component"), center=(0.0,)))
    return compare_means(comparison, SequentialBoundary(data.boundary.alpha))


@dataclasses.dataclass(frozen=True)
class ArmComparer:
    """`compare_arms` for one metric, with each result kept.

    With 1,000 arms, all pairs would take too long, so each step asks for the reference arms that it needs.
    """

    data: MetricData
    control: Array  # by experiment
    _results: dict[bytes, ArmDifferences] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def is_proportion(self) -> Array:
        """By experiment, whether the metric is displayed as a percentage."""
        return find_proportions(self.data)

    def compare_with(self, reference: Array) -> ArmDifferences:
        """Return each arm minus the `reference` arm of its experiment."""
        key = reference.astype(np.int64).tobytes()
        if key not in self._results:
            self._results[key] = compare_arms(self.data, reference)
        return self._results[key]

    def build_contrast(self, experiment: int, arm: int, reference: Array) -> Contrast:
        """Return the contrast of `arm` with the `reference` arm, in one experiment of the batch."""
        differences = self.compare_with(reference)
        labels = self.data.design.rows.arms[experiment]
        versus = reference[experiment]
        return Contrast(
            metric=self.data.spec.name,
            arm=labels[arm],
            versus=labels[versus],
            difference=differences.difference.select((experiment, arm)),
            lift=differences.lift.select((experiment, arm)),
            is_binary=self.data.is_binary,
            is_proportion=bool(self.is_proportion[experiment]),
            confidence_level=1 - self.data.boundary.alpha,
            names_control=bool(versus == self.control[experiment]) and len(labels) > 2,
        )
