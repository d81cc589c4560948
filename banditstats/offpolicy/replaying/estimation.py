"""The estimates of a replay: each strategy's mean reward, its learning curve, and the log's own baseline."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from banditstats.analysis.summary import LogSummary
from banditstats.arrays import Array, safe_divide
from banditstats.engine.runner import Runs
from banditstats.offpolicy.replaying.rejection import RejectionSampler
from banditstats.offpolicy.replaying.runs import ReplayRuns
from banditstats.stats.intervals import compute_t_interval


class StrategyEstimate(NamedTuple):
    """A row of `Replay.summary`. `matched` is the mean number of rows that a repetition used."""

    strategy: str
    mean_reward: float
    low: float
    high: float
    matched: float


class _LogVariance(NamedTuple):
    """What the sampling error of the log depends on.

    Attributes:
        reward_variances: By arm, of one reward.
        effective_sizes: By arm, under rejection sampling.
        design_effect: The largest of the arms' design effects from repeated units.
    """

    reward_variances: Array
    effective_sizes: Array
    design_effect: float


def _estimate_log_variance(summary: LogSummary, sampler: RejectionSampler) -> _LogVariance:
    row_counts = summary.by_row.effective_size
    reward_variances = summary.floored_row_variance * row_counts
    # A rate of 0 or 1 has no sample variance, so it gets about that of one further opposite outcome.
    min_variances = 1 / (row_counts + 2) if summary.is_binary else 0
    design_effects = safe_divide(summary.pooled.variance * summary.design_effect, summary.by_row.variance, 1)
    return _LogVariance(
        reward_variances=np.fmax(reward_variances, min_variances),
        effective_sizes=sampler.compute_effective_sizes(),
        design_effect=float(np.maximum(design_effects, 1).max()),
    )


def _compute_between_run_variance(runs: Runs) -> float:
    return float(np.var(runs.final_statistics.reward / runs.final_statistics.matched_count, ddof=1))


def _compute_standard_error(logged_runs: Runs, resampled_runs: Runs, log_variance: _LogVariance) -> float:
    """Return the standard error of a strategy's mean reward, from the log's sampling and from simulation.

    Runs on the logged rewards vary only by Monte Carlo error, and runs on resampled rewards also by the log's
    sampling error. The difference estimates the latter, and the error of the arms' means is its floor.
    """
    match_counts = logged_runs.final_statistics.matched_count
    repetition_count = len(match_counts)
    monte_carlo_variance = _compute_between_run_variance(logged_runs)
    total_variance = _compute_between_run_variance(resampled_runs)
    allocation = logged_runs.plays[-1] / logged_runs.plays[-1].sum()
    arm_mean_variances = safe_divide(log_variance.reward_variances, log_variance.effective_sizes, 0)
    sampling_variance = max(total_variance - monte_carlo_variance, allocation**2 @ arm_mean_variances)
    # If runs converge on different arms, they vary by more than their rewards do. The difference of
    # variances is then noisy, so it gets a margin of about its own standard error.
    reward_variance = allocation @ log_variance.reward_variances / match_counts.mean()
    excess_variance = max(total_variance - reward_variance, 0)
    sampling_variance += 2 * excess_variance / math.sqrt(repetition_count)
    variance = sampling_variance * log_variance.design_effect + monte_carlo_variance / repetition_count
    return float(np.sqrt(variance))


def estimate_mean_rewards(
    runs: ReplayRuns, sampler: RejectionSampler, summary: LogSummary, critical_value: float
) -> list[StrategyEstimate]:
    """Return each strategy's mean reward. Its interval is unbounded if any of its runs matched no row."""
    log_variance = _estimate_log_variance(summary, sampler)
    estimates = []
    for label, logged_runs in runs.logged.items():
        resampled_runs = runs.resampled[label]
        match_counts = logged_runs.final_statistics.matched_count
        mean = float(safe_divide(logged_runs.final_statistics.reward.sum(), match_counts.sum()))
        interval = np.array([mean, -math.inf, math.inf])
        if match_counts.all() and resampled_runs.final_statistics.matched_count.all():
            standard_error = _compute_standard_error(logged_runs, resampled_runs, log_variance)
            interval = np.array(
                compute_t_interval(mean, standard_error, len(match_counts) - 1, critical_value)
            )
            if summary.is_binary:
                interval = interval.clip(0, 1)
        mean, low, high = interval.tolist()
        estimates.append(
            StrategyEstimate(
                strategy=label, mean_reward=mean, low=low, high=high, matched=match_counts.mean()
            )
        )
    return estimates


def build_learning_curves(runs: ReplayRuns) -> pd.DataFrame:
    """Return each strategy's cumulative mean reward, at the checkpoints that all of its runs reached."""
    curves = []
    for label, logged_runs in runs.logged.items():
        is_reached = runs.checkpoints <= logged_runs.final_statistics.matched_count.min()
        steps = runs.checkpoints[is_reached]
        mean_rewards = logged_runs.rewards[is_reached].mean(axis=1, dtype=float) / steps
        curves.append(pd.DataFrame({"strategy": label, "step": steps, "mean_reward": mean_rewards}))
    return pd.concat(curves, ignore_index=True)


def estimate_logging_policy_value(sampler: RejectionSampler, length: int) -> float:
    """Return the log's mean reward, adjusted to the allocation of its first `length` trials.

    The rewards of those trials alone are few, and come from an earlier period than the replay's.
    """
    arm_index = sampler.trials.arm
    rewards = sampler.trials.reward
    weights = sampler.acceptance_probabilities
    arm_means = np.bincount(arm_index, weights * rewards) / np.bincount(arm_index, weights)
    value = rewards.mean() + arm_means[arm_index[:length]].mean() - arm_means[arm_index].mean()
    return float(np.clip(value, rewards.min(), rewards.max()))
