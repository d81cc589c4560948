"""Every number that is reported about one metric: the arms' means, and their effects against the control."""

from typing import NamedTuple

import numpy as np
from scipy import special

from banditstats.analysis.comparison import ARM, REFERENCE, ArmComparer, ArmDifferences, compare_arms
from banditstats.analysis.estimation import (
    MetricData,
    prepare_metric,
)
from banditstats.analysis.marginal import compute_drift_pvalues, compute_marginal_intervals
from banditstats.analysis.ranking import ArmRanking, mask_arm
from banditstats.analysis.settings import Settings
from banditstats.analysis.specs import MetricSpec
from banditstats.analysis.thresholds import DRIFT_ALPHA
from banditstats.arrays import Array, safe_divide, take_per_row
from banditstats.stats.empirical_bayes import LogLifts
from banditstats.stats.intervals import (
    Interval,
    compute_critical_value,
    compute_t_interval,
    compute_wilson_interval,
)
from banditstats.stats.posterior import Beta, Normal, Posterior, compute_prob_best_and_loss
from banditstats.stats.significance import adjust_holm


class MetricEffects(NamedTuple):
    """One metric's results. Arrays have the shape (experiment, arm), or (arm) after `select_experiment`.

    Attributes:
        spec: The metric.
        is_binary: Whether it is a rate.
        is_proportion: By experiment, whether it is displayed as a percentage.
        is_per_unit: Whether it is of each unit's sum.
        confidence_level: Of all intervals.
        control: By experiment, the index of the control arm.
        sample_sizes: The trials that each mean is over.
        pooled_means: With no weights, covariates or strata.
        marginal_means: Each arm's mean over its own trials.
        means: Those that are reported. If corrected for drift, each is the arm's mean over the whole log.
        level_shift: By experiment, the offset from the posterior's means to those.
        drift_pvalue: By experiment. NaN without times.
        is_drift_corrected: By experiment, whether the marginal means would mislead.
        depends_on_period: By experiment, whether the arms ran at different times.
        widening: By experiment, the deciding critical value over that of one look at a fixed split.
        versus_control: Each arm minus the control.
        adjusted_pvalues: Of those differences, by Holm's method. 1 for the control.
        is_significant: Whether each arm differs from the control, allowing for the number of arms.
        pair_posterior: Of the two means of each of those differences, along a last axis.
        prob_beat: Each arm's posterior probability of being better than the control.
        log_lifts: Against the control. NaN unless both means are positive.
        variance_reduction: From the covariates. None without them.
        ranking: The order of the arms.
    """

    spec: MetricSpec
    is_binary: bool
    is_proportion: Array
    is_per_unit: bool
    confidence_level: float
    control: Array
    sample_sizes: Array
    pooled_means: Array
    marginal_means: Interval
    means: Interval
    level_shift: Array
    drift_pvalue: Array
    is_drift_corrected: Array
    depends_on_period: Array
    widening: Array
    versus_control: ArmDifferences
    adjusted_pvalues: Array
    is_significant: Array
    pair_posterior: Posterior
    prob_beat: Array
    log_lifts: LogLifts
    variance_reduction: Array | None
    ranking: ArmRanking

    @property
    def name(self) -> str:
        """The name of the metric."""
        return self.spec.name

    @property
    def has_drift(self) -> Array:
        """By experiment, whether the base rate changed."""
        return self.drift_pvalue < DRIFT_ALPHA

    @property
    def pooled_differences(self) -> Array:
        """Each arm's pooled mean minus the control's."""
        control_mean = np.take_along_axis(self.pooled_means, np.asarray(self.control)[..., None], -1)
        return np.asarray(self.pooled_means - control_mean)

    @property
    def is_variant(self) -> Array:
        """A mask of the arms other than the control."""
        return ~mask_arm(self.control, self.sample_sizes.shape[-1])


def select_experiment[Record](record: Record, index: int) -> Record:
    """Return a named tuple with element `index` of each array in it, and in the named tuples in it."""
    if isinstance(record, np.ndarray):
        return record[index]  # type: ignore[no-any-return]
    if isinstance(record, tuple) and hasattr(record, "_fields"):
        return type(record)(*(select_experiment(field, index) for field in record))
    return record


def adjust_variant_pvalues(pvalues: Array, is_variant: Array) -> Array:
    """Return `pvalues` (experiment, ...) Holm-adjusted over all variants, and 1 for the control."""
    mask = np.broadcast_to(is_variant, pvalues.shape)
    adjusted = np.ones(pvalues.shape)
    adjusted[mask] = adjust_holm(pvalues[mask].reshape(len(pvalues), -1)).ravel()
    return adjusted


def _needs_drift_correction(ranking: ArmRanking, marginal_merit: Array, has_drift: Array) -> Array:
    """Return whether the base rate drifts, or the marginal means put another arm ahead of a winner."""
    marginal_leader = np.where(np.isnan(marginal_merit), -np.inf, marginal_merit).argmax(axis=1)
    contradicts_winner = ~ranking.is_unbeaten.any(axis=1) & (marginal_leader != ranking.reference_arm)
    return np.asarray(has_drift | contradicts_winner)


def _compute_level_shift(data: MetricData, ranking: ArmRanking, marginal_means: Interval) -> Array:
    """Return the offset from the adjusted means to the level of the whole log."""
    is_known = ranking.adjusted.effective_size > 0
    weights = data.sample_sizes * is_known
    levels = marginal_means.estimate if data.design.has_sampling_weights else data.pooled.mean
    offsets = np.where(is_known, levels - ranking.adjusted.mean, 0)
    return safe_divide((weights * offsets).sum(axis=1), weights.sum(axis=1), 0)


def _compute_corrected_means(
    data: MetricData, ranking: ArmRanking, critical_value: Array, shift: Array
) -> Interval:
    mean, sizes, variance = ranking.adjusted
    if not data.is_binary:
        return compute_t_interval(mean, np.sqrt(variance), sizes - 1, critical_value[:, None]).shift(
            shift[:, None]
        )
    interval = compute_wilson_interval(mean, sizes, critical_value[:, None]).shift(shift[:, None])
    return Interval(*(limit.clip(0, 1) for limit in interval))


def _compute_pair_posterior(data: MetricData, differences: ArmDifferences, ranking: ArmRanking) -> Posterior:
    means = differences.means.estimate
    if not data.is_binary:
        return Normal(means, np.sqrt(differences.variances))
    successes = means * differences.effective_sizes
    failures = differences.effective_sizes - successes
    return Beta(
        ranking.prior.successes[:, None, None] + successes, ranking.prior.failures[:, None, None] + failures
    )


def _compute_prob_beat(data: MetricData, differences: ArmDifferences, pair_posterior: Posterior) -> Array:
    """Use each pair's own comparison, so that the probability cannot contradict the difference."""
    if not data.is_binary:
        z_scores = differences.gain.estimate / (np.sqrt(differences.variances.sum(axis=-1)) + 1e-100)
        return np.where(np.isfinite(differences.gain.low), special.ndtr(z_scores), np.nan)
    is_known = np.isfinite(differences.gain.estimate)
    posterior = pair_posterior if data.spec.sign > 0 else pair_posterior.negate()
    probabilities = np.full(is_known.shape, np.nan)
    probabilities[is_known] = compute_prob_best_and_loss(posterior.select(is_known)).prob_best[:, ARM]
    return probabilities


def _compute_log_lifts(data: MetricData, differences: ArmDifferences) -> LogLifts:
    means = differences.means.estimate
    variances = differences.variances
    if data.is_binary:
        variances = safe_divide(means * (1 - means), differences.effective_sizes)
    means = np.where(means > 0, means, np.nan)
    relative_variances = variances / means**2
    log_ratio = np.log(means[..., ARM] / means[..., REFERENCE])
    return LogLifts(log_ratio, relative_variances[..., ARM], relative_variances[..., REFERENCE])


def _compute_variance_reduction(comparer: ArmComparer) -> Array | None:
    data = comparer.data
    if not data.is_covariate_adjusted:
        return None
    unadjusted = prepare_metric(
        data.spec,
        data.design,
        data.boundary,
        is_per_unit=data.is_per_unit,
        is_binary=data.is_binary,
        use_covariates=False,
    )
    variance_before = compare_arms(unadjusted, comparer.control).hc2_variances.sum(axis=-1)
    variance_after = comparer.compare_with(comparer.control).hc2_variances.sum(axis=-1)
    return 1 - safe_divide(variance_after, variance_before)


def estimate_effects(
    comparer: ArmComparer, ranking: ArmRanking, is_fixed_allocation: Array, settings: Settings
) -> MetricEffects:
    """Return the results of one metric. `is_fixed_allocation` is by experiment."""
    data = comparer.data
    arm_count = data.sample_sizes.shape[1]
    is_variant = ~mask_arm(comparer.control, arm_count)
    versus_control = comparer.compare_with(comparer.control)
    adjusted_pvalues = adjust_variant_pvalues(versus_control.pvalue, is_variant)

    single_look = compute_critical_value(data.boundary.alpha)
    versus_leader = comparer.compare_with(ranking.leader)
    is_comparable = take_per_row(versus_leader.effective_sizes[..., ARM], ranking.runner_up) > 0
    critical_value = np.where(
        is_comparable, take_per_row(versus_leader.critical_value, ranking.runner_up), single_look
    )

    marginal_means = compute_marginal_intervals(data)
    drift_pvalue = compute_drift_pvalues(data)
    is_steady = is_fixed_allocation & ~data.design.strata.is_adaptive
    marginal_merit = data.spec.sign * marginal_means.estimate
    is_corrected = ~is_steady & _needs_drift_correction(ranking, marginal_merit, drift_pvalue < DRIFT_ALPHA)
    # Blocks or units may have different splits, and then the marginal means can even have the wrong order.
    is_regression = data.design.has_unit_effects or (
        data.design.clusters is not None and data.is_covariate_adjusted
    )
    is_standardized = is_corrected | data.design.has_blocks | is_regression
    level_shift = np.where(is_standardized, _compute_level_shift(data, ranking, marginal_means), 0)
    corrected_means = _compute_corrected_means(data, ranking, critical_value, level_shift)
    if is_regression:  # an arm's level keeps the variance between units that a difference loses
        corrected_means = marginal_means.shift(corrected_means.estimate - marginal_means.estimate)
        if data.is_binary:
            corrected_means = Interval(*(limit.clip(0, 1) for limit in corrected_means))
    uses_correction = is_standardized[:, None] & (ranking.adjusted.effective_size > 0)

    pair_posterior = _compute_pair_posterior(data, versus_control, ranking)
    if arm_count == 2:
        prob_beat = np.where(is_variant, ranking.prob_best, np.nan)
    else:
        prob_beat = _compute_prob_beat(data, versus_control, pair_posterior)
    return MetricEffects(
        spec=data.spec,
        is_binary=data.is_binary,
        is_proportion=comparer.is_proportion,
        is_per_unit=data.is_per_unit,
        confidence_level=settings.confidence_level,
        control=comparer.control,
        sample_sizes=data.sample_sizes,
        pooled_means=data.pooled.mean,
        marginal_means=marginal_means,
        means=Interval(*np.where(uses_correction, corrected_means, marginal_means)),
        level_shift=level_shift,
        drift_pvalue=drift_pvalue,
        is_drift_corrected=is_corrected,
        depends_on_period=~is_fixed_allocation | is_corrected,
        widening=critical_value / single_look,
        versus_control=versus_control,
        adjusted_pvalues=adjusted_pvalues,
        is_significant=(adjusted_pvalues < data.boundary.alpha) & versus_control.has_enough_events,
        pair_posterior=pair_posterior,
        prob_beat=prob_beat,
        log_lifts=_compute_log_lifts(data, versus_control),
        variance_reduction=_compute_variance_reduction(comparer),
        ranking=ranking,
    )


def rebase_means(effects: MetricEffects, focus_arm: int) -> Interval:
    """Return one experiment's means at a single level, so that their ratios are the lifts.

    Under an adaptive allocation each pair is compared on its own trials, where the control has another
    level. The level used is that of the trials which `focus_arm` shares with the control.
    """
    differences = effects.versus_control
    base = differences.means.select((focus_arm, REFERENCE))
    if not (effects.depends_on_period and np.isfinite(base.estimate)):
        return effects.means
    scaled = base.estimate * (1 + differences.lift.estimate)
    levels = np.where(
        np.isfinite(scaled) & (base.estimate > 0), scaled, base.estimate + differences.difference.estimate
    )
    if effects.is_binary:
        levels = levels.clip(0, 1)
    arm_means = differences.means.select((..., ARM))
    rebased = arm_means.shift(levels - arm_means.estimate)
    return Interval(
        *(
            np.where(effects.is_variant, variant, control)
            for variant, control in zip(rebased, base, strict=True)
        )
    )
