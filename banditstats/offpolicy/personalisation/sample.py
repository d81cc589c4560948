"""From the rows of a log to the weighted trials on which a policy tree is learned."""

from typing import NamedTuple

import numpy as np

from banditstats.analysis.thresholds import CHECK_ALPHA
from banditstats.arrays import Array, safe_divide
from banditstats.data.trials import Trials
from banditstats.errors import InputError
from banditstats.stats.policy_gain import VALIDATION_FOLD_COUNT, WeightedSample
from banditstats.stats.significance import compute_independence_pvalue
from banditstats.stats.strata import MAX_PERIODS, choose_stratum_count, split_by_traffic

# Estimated propensities add noise, so strata are long unless they must follow a changing allocation.
_MIN_RAREST_ARM_TRIALS_PER_STRATUM = 25
_MAX_STRATA_WITH_PROPENSITIES = 50


class _RandomizedTrials(NamedTuple):
    """The acts of randomization of a log. Arrays are by trial, unless stated.

    Attributes:
        source_rows: The row that gives the trial its arm, time, context and propensity.
        rewards: The mean or the sum over its rows.
        row_counts: The weight of that reward.
        unit_index: The unit, which is the trial itself unless `has_crossover`.
        unit_first_rows: By unit, its first row.
        has_crossover: Whether some unit has rows of several arms.
    """

    source_rows: Array
    rewards: Array
    row_counts: Array
    unit_index: Array
    unit_first_rows: Array
    has_crossover: bool


def _aggregate_to_randomization_unit(trials: Trials, is_per_unit: bool) -> _RandomizedTrials:
    """Return a trial for each unit if every unit has one arm, and otherwise a trial for each row."""
    all_rows = np.arange(len(trials.arm))
    first_rows = unit_index = all_rows
    if trials.unit is not None:
        _, first_rows, unit_index = np.unique(trials.unit, return_index=True, return_inverse=True)
    has_crossover = bool((trials.arm[first_rows][unit_index] != trials.arm).any())
    if is_per_unit and has_crossover:
        raise InputError('per="unit" needs units that keep their arm, but some have several arms. Omit per.')
    if has_crossover or len(first_rows) == len(all_rows):
        return _RandomizedTrials(
            source_rows=all_rows,
            rewards=trials.reward,
            row_counts=np.ones(len(all_rows)),
            unit_index=unit_index,
            unit_first_rows=first_rows,
            has_crossover=has_crossover,
        )
    row_counts = np.ones(len(first_rows)) if is_per_unit else np.bincount(unit_index).astype(float)
    return _RandomizedTrials(
        source_rows=first_rows,
        rewards=np.bincount(unit_index, trials.reward) / row_counts,
        row_counts=row_counts,
        unit_index=np.arange(len(first_rows)),
        unit_first_rows=first_rows,
        has_crossover=False,
    )


def _assign_chronological_folds(times: Array, rng: np.random.Generator) -> Array:
    """Return folds of equal size in time order. Ties are shuffled, since a file may be sorted by arm."""
    permutation = rng.permutation(len(times))
    ranks = np.empty(len(times), int)
    ranks[permutation[np.argsort(times[permutation], kind="stable")]] = np.arange(len(times))
    return np.asarray(ranks * VALIDATION_FOLD_COUNT // len(times), np.uint8)


def _count_by_stratum_and_arm(stratum_index: Array, arm_index: Array, arm_count: int) -> Array:
    keys = stratum_index * arm_count + arm_index
    return np.bincount(keys, minlength=(stratum_index.max() + 1) * arm_count).reshape(-1, arm_count)


def _assign_time_strata(times: Array, arm_index: Array, arm_count: int, *, has_propensities: bool) -> Array:
    """Return each trial's stratum. Trials with the same time share one."""
    _, time_index, trial_counts = np.unique(times, return_inverse=True, return_counts=True)
    stratum_count = int(choose_stratum_count(len(times), arm_count))
    if has_propensities:
        stratum_count = min(stratum_count, _MAX_STRATA_WITH_PROPENSITIES)
    else:
        period_index = split_by_traffic(trial_counts, MAX_PERIODS)[time_index]
        period_trials = _count_by_stratum_and_arm(period_index, arm_index, arm_count)
        if compute_independence_pvalue(period_trials) >= CHECK_ALPHA:  # the allocation is steady
            rarest_arm_trials = int(period_trials.sum(axis=0).min())
            stratum_count = min(
                stratum_count, max(rarest_arm_trials // _MIN_RAREST_ARM_TRIALS_PER_STRATUM, 1)
            )
    return np.asarray(split_by_traffic(trial_counts, stratum_count)[time_index])


def _compute_weights(
    stratum_index: Array, arm_index: Array, arm_count: int, propensities: Array | None
) -> tuple[Array, Array]:
    """Return each trial's inverse propensity, and its stratum's overlap weight, arm_count² / Σ 1/e over arms.

    Without `propensities`, e is an arm's proportion of the stratum.
    """
    counts = _count_by_stratum_and_arm(stratum_index, arm_index, arm_count)
    stratum_sizes = counts.sum(axis=1)
    inverse_proportions = safe_divide(stratum_sizes[:, None], counts, np.inf)
    inverse_sums = inverse_proportions.sum(axis=1)
    if propensities is None:
        return inverse_proportions[stratum_index, arm_index], (arm_count**2 / inverse_sums)[stratum_index]
    # The mean of 1/e² over the logged arms estimates Σ 1/e over all arms.
    inverse_sums = np.maximum(inverse_sums, np.bincount(stratum_index, propensities**-2.0) / stratum_sizes)
    # A weight that depended on the stratum's own rare choices would be biased against them, so it is lagged.
    lagged_sums = np.append(inverse_sums[0], inverse_sums[:-1])
    return 1 / propensities, (arm_count**2 / lagged_sums)[stratum_index]


def build_weighted_sample(
    trials: Trials, bins: Array, *, uses_propensities: bool, is_per_unit: bool, rng: np.random.Generator
) -> WeightedSample:
    """Return the trials with their folds and weights. The trials of one unit share a fold.

    Args:
        trials: The rows, with rewards oriented so that higher is better.
        bins: The binned contexts, with shape (context, row).
        uses_propensities: Whether to weight by the logged propensities, and not by the strata's allocation.
        is_per_unit: Whether a unit's reward is the sum of its rows, and not their mean.
        rng: Shuffles units that have the same time.
    """
    arm_count = len(trials.arms)
    randomized = _aggregate_to_randomization_unit(trials, is_per_unit)
    unit_folds = _assign_chronological_folds(trials.time[randomized.unit_first_rows], rng)
    fold_index = unit_folds[randomized.unit_index]
    order = np.argsort(fold_index, kind="stable")
    rows = randomized.source_rows[order]
    arm_index = trials.arm[rows]
    stratum_index = _assign_time_strata(
        trials.time[rows], arm_index, arm_count, has_propensities=uses_propensities
    )
    inverse_propensities, overlap_weights = _compute_weights(
        stratum_index, arm_index, arm_count, trials.propensity[rows] if uses_propensities else None
    )
    return WeightedSample(
        bins=bins.take(rows, axis=1),
        arm_index=arm_index,
        rewards=randomized.rewards[order],
        inverse_propensities=inverse_propensities,
        stratum_index=stratum_index,
        overlap_weights=overlap_weights,
        row_counts=randomized.row_counts[order],
        fold_index=fold_index[order],
        unit_index=randomized.unit_index[order] if randomized.has_crossover else None,
    )
