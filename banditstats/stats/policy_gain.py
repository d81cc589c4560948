"""The gain of a learned policy tree over each single arm, estimated by forward-chaining validation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, safe_divide
from banditstats.stats.binning import Binning
from banditstats.stats.context_columns import MAX_FEATURES, ContextColumns
from banditstats.stats.intervals import Interval, compute_critical_value
from banditstats.stats.off_policy import build_scalar_interval, compute_doubly_robust_scores
from banditstats.stats.policy_tree import PolicyTree, PolicyTreeSearch, assign_arms
from banditstats.stats.reward_model import MODEL_FOLD_COUNT, cross_fit

VALIDATION_FOLD_COUNT = 10
WARMUP_FOLD_COUNT = 2  # the first folds only train, since too few trials precede them

_MAX_MODEL_CATEGORIES = 12
_MIN_TOTAL_VARIANCE = 1e-200  # lets constant rewards still measure the size of a group
_ALL_TRIALS = slice(None)


class WeightedSample(NamedTuple):
    """The trials on which a tree is learned, sorted by fold. Arrays are by trial.

    Attributes:
        bins: The binned contexts, with shape (context, trial).
        arm_index: The logged arm.
        rewards: Oriented so that higher is better.
        inverse_propensities: Of the logged arm.
        stratum_index: The time stratum.
        overlap_weights: Of that stratum. They are lower if an arm was rare in it, and 0 if one was absent.
        row_counts: The rows of the log that the trial represents.
        fold_index: The validation fold, in time order.
        unit_index: None if trials are independent.
    """

    bins: Array
    arm_index: Array
    rewards: Array
    inverse_propensities: Array
    stratum_index: Array
    overlap_weights: Array
    row_counts: Array
    fold_index: Array
    unit_index: Array | None

    @property
    def trial_count(self) -> int:
        """The number of trials."""
        return len(self.arm_index)

    @property
    def weights(self) -> Array:
        """Each trial's weight in a mean of scores."""
        return np.asarray(self.overlap_weights * self.row_counts)

    def compute_sum_variance(self, residuals: Array, trials: slice = _ALL_TRIALS) -> float:
        """Return the cluster-robust variance of the sum of `residuals`, which has a value for `trials`."""
        if self.unit_index is not None:
            residuals = np.bincount(self.unit_index[trials], residuals)
        return float(np.square(residuals).sum())

    def compute_design_effect(self, residuals: Array) -> float:
        """Return the factor, at least 1, by which repeated units raise the variance of a sum."""
        return max(float(safe_divide(self.compute_sum_variance(residuals), residuals @ residuals, 1)), 1)


class ValidatedTree(NamedTuple):
    """A policy tree with the held-out estimate of its gain.

    Attributes:
        tree: Learned on all trials.
        gains_by_arm: The gain over giving each arm to all trials.
        gain: The gain over the best single arm.
        best_arm_index: The arm with the highest score on all trials.
        scores: Doubly robust and net of costs, with shape (arm, trial).
    """

    tree: PolicyTree
    gains_by_arm: list[Interval]
    gain: Interval
    best_arm_index: int
    scores: Array


class _ArmGains(NamedTuple):
    """A policy's mean gain over each single arm, with standard errors."""

    means: Array
    standard_errors: Array

    def compute_interval(self, critical_value: float) -> Interval:
        """Return the Wald intervals, by arm."""
        margins = critical_value * self.standard_errors
        return Interval(self.means, self.means - margins, self.means + margins)


def _compute_stratum_means(sample: WeightedSample, values: Array) -> Array:
    """Return, by trial, the mean of `values` in its stratum."""
    means = safe_divide(np.bincount(sample.stratum_index, values), np.bincount(sample.stratum_index), 0)
    return np.asarray(means[sample.stratum_index])


def _build_model_context(sample: WeightedSample, binnings: Sequence[Binning]) -> ContextColumns:
    """Return numbers as their bin indices, which is robust to outliers, and only the frequent categories."""
    max_categories = min((MAX_FEATURES - 1) // len(binnings) - 1, _MAX_MODEL_CATEGORIES)
    context = {}
    for binning, bins in zip(binnings, sample.bins, strict=True):
        bin_values: Array
        if binning.is_categorical:
            frequent_bins = np.argsort(-np.bincount(bins), kind="stable")[:max_categories]
            bin_values = np.full(len(binning), None)
            bin_values[frequent_bins] = frequent_bins.astype(str)
        else:
            bin_values = np.arange(len(binning), dtype=np.float32)
            bin_values[binning.missing_bin] = np.nan
        context[binning.name] = bin_values[bins]
    return context


def _compute_scores(
    sample: WeightedSample, binnings: Sequence[Binning], arm_count: int
) -> tuple[Array, Array]:
    """Return doubly robust scores with shape (arm, trial), and the reward model's residuals.

    The model has an intercept for each time stratum, so that drift adds no variance.
    """
    detrended_rewards = sample.rewards - _compute_stratum_means(sample, sample.rewards)
    context = _build_model_context(sample, binnings)
    model_folds = sample.fold_index % MODEL_FOLD_COUNT
    scores = cross_fit(context, sample.arm_index, detrended_rewards, model_folds, arm_count).T.copy()
    logged_entries = (sample.arm_index, np.arange(sample.trial_count))
    scores += _compute_stratum_means(sample, sample.rewards - scores[logged_entries])
    predictions = scores[logged_entries]
    # The other arms have an importance weight of 0, so their scores are the predictions.
    scores[logged_entries] = compute_doubly_robust_scores(
        direct_estimates=predictions,
        weights=sample.inverse_propensities,
        rewards=sample.rewards,
        predictions=predictions,
    )
    return scores, sample.rewards - predictions


def _compute_outlier_variance(squared_residuals: Array) -> float:
    """Return Σr⁴/Σr², the variance of one further large reward that the log may lack by chance."""
    scale = squared_residuals.max() or 1.0  # fourth powers of large rewards would overflow
    scaled = squared_residuals / scale
    return float(scale * safe_divide(np.square(scaled).sum(), scaled.sum(), 0))


def _estimate_trial_variances(sample: WeightedSample, weighted_residuals: Array, arm_count: int) -> Array:
    """Return, by trial, the variance of the difference between two arms' weighted scores.

    It averages the trial's squared residual with the pooled variance, so that an outlier raises the penalty
    of the split that it favours. A pair of arms has 2/arm_count of that average.
    """
    squared_residuals = np.square(weighted_residuals)
    weights = sample.weights
    pooled_variances = (squared_residuals.sum() or _MIN_TOTAL_VARIANCE) * weights**2 / (weights @ weights)
    design_effect = max(
        sample.compute_design_effect(weighted_residuals * ((sample.arm_index == arm_index) - 1 / arm_count))
        for arm_index in range(arm_count)
    )
    return np.asarray(design_effect * (squared_residuals + pooled_variances) / arm_count)


def _choose_held_out_arms(
    search: PolicyTreeSearch, sample: WeightedSample, scores: Array, variances: Array
) -> Array:
    """Add all folds to `search`, and return each trial's arm under the tree of the preceding folds."""
    chosen_arms = np.zeros(sample.trial_count, int)
    weights = sample.weights
    fold_starts = np.searchsorted(sample.fold_index, np.arange(VALIDATION_FOLD_COUNT + 1))
    for fold in range(VALIDATION_FOLD_COUNT):
        trials = slice(fold_starts[fold], fold_starts[fold + 1])
        bins = sample.bins[:, trials]
        if fold >= WARMUP_FOLD_COUNT:
            chosen_arms[trials] = assign_arms(search.find_best_tree(), bins, bins.shape[1])
        search.add_rows(bins, weights[trials] * scores[:, trials], variances[trials])
    return chosen_arms


def _estimate_gains(
    sample: WeightedSample, scores: Array, chosen_arms: Array, trials: slice, outlier_variance: float
) -> _ArmGains:
    """Return the weighted mean gain of `chosen_arms` over each single arm, on `trials`."""
    policy_scores = scores[chosen_arms, np.arange(sample.trial_count)][trials]
    weights = sample.weights[trials]
    means = np.empty(len(scores))
    variances = np.empty(len(scores))
    for arm_index, arm_scores in enumerate(scores):
        differences = policy_scores - arm_scores[trials]
        means[arm_index] = weights @ differences / weights.sum()
        variances[arm_index] = sample.compute_sum_variance(weights * (differences - means[arm_index]), trials)
        if differences.any():
            variances[arm_index] += outlier_variance
    return _ArmGains(means, np.sqrt(variances) / weights.sum())


def fit_and_validate_tree(
    sample: WeightedSample, binnings: Sequence[Binning], costs: Array, alpha: float
) -> ValidatedTree:
    """Learn a policy tree, and estimate its gain by scoring each fold with the tree of the preceding folds.

    Args:
        sample: The trials.
        binnings: By context.
        costs: By arm, per trial and in the units of the reward.
        alpha: One minus the confidence level.
    """
    arm_count = len(costs)
    scores, residuals = _compute_scores(sample, binnings, arm_count)
    scores -= costs[:, None]
    weighted_residuals = sample.weights * sample.inverse_propensities * residuals
    outlier_variance = _compute_outlier_variance(np.square(weighted_residuals))

    search = PolicyTreeSearch(binnings, arm_count)
    trial_variances = _estimate_trial_variances(sample, weighted_residuals, arm_count)
    held_out_arms = _choose_held_out_arms(search, sample, scores, trial_variances)
    scored_trials = slice(np.searchsorted(sample.fold_index, WARMUP_FOLD_COUNT), None)
    held_out_gains = _estimate_gains(sample, scores, held_out_arms, scored_trials, outlier_variance)
    tree = search.find_best_tree()
    final_arms = assign_arms(tree, sample.bins, sample.trial_count)
    in_sample_gains = _estimate_gains(sample, scores, final_arms, _ALL_TRIALS, outlier_variance)

    critical_value = compute_critical_value(alpha)
    intervals = held_out_gains.compute_interval(critical_value)
    low = intervals.low.min()
    # Earlier trees had fewer trials, so the upper limit must also cover the final tree, whose in-sample
    # optimism is conservative on that side. The minimum of several upper limits needs a share of alpha each.
    corrected_critical_value = compute_critical_value(alpha / arm_count)
    high = max(
        held_out_gains.compute_interval(corrected_critical_value).high.min(),
        in_sample_gains.compute_interval(corrected_critical_value).high.min(),
    )
    if low <= 0 or len(tree) == 1:  # cover 0, and any gain that was too small for the search to detect
        low = min(low, 0)
        high = max(high, search.compute_max_split_gain(critical_value) / sample.weights.sum())
    return ValidatedTree(
        tree=tree,
        gains_by_arm=[intervals.select(arm_index) for arm_index in range(arm_count)],
        gain=build_scalar_interval(held_out_gains.means.min(), low, high),
        best_arm_index=search.find_best_arm(),
        scores=scores,
    )
