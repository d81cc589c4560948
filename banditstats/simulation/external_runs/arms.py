"""Match the arms of external runs to the user's means, and validate the runs' regret against those means.

Means in the wrong order would silently give a wrong regret. Arrays have the shape (step, repetition).
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from banditstats.arrays import Array
from banditstats.environments.base import generate_arm_labels
from banditstats.errors import InputError, format_quoted_list
from banditstats.simulation.external_runs.columns import RawRuns, Role, format_label

_ROUNDING_TOLERANCE = 0.011  # for a file with two decimals
_MAX_Z_SCORE = 5  # of an arm's sum of residuals


class ArmMeans(NamedTuple):
    """The arms' labels and true means."""

    labels: tuple[str, ...]
    means: Array

    @property
    def gaps(self) -> Array:
        """Each arm's suboptimality gap."""
        return np.asarray(self.means.max() - self.means)


def compute_increments(totals: Array) -> Array:
    """Return what each row of cumulative `totals` adds to the previous row."""
    return np.diff(totals, axis=0, prepend=0)


def find_arm_indexes(runs: RawRuns, arms: ArmMeans) -> Array:
    """Return the index in `arms` of each play."""
    played_arms = runs.outcomes[Role.ARM]
    codes, unique_arms = pd.factorize(played_arms.ravel())
    names = [format_label(arm) for arm in unique_arms]
    arm_count = len(arms.labels)
    labelings = [list(arms.labels)]
    if arms.labels == generate_arm_labels(arm_count):  # the means were a list, so the runs may number them
        labelings.append([str(index) for index in range(arm_count)])
        labelings.append([str(index + 1) for index in range(arm_count)])
    matches = [labeling for labeling in labelings if set(names) <= set(labeling)]

    description = f"{runs.source_name} has the arms {format_quoted_list(sorted(names))}"
    advice = "Pass means as a dict whose keys are the arms' labels in the runs."
    if not matches:
        raise InputError(f"{description}, and means has {format_quoted_list(arms.labels)}. {advice}")
    if matches[0] != matches[-1]:
        raise InputError(f"{description}, which could be numbered from 0 or from 1. {advice}")
    index_by_code = np.array([matches[0].index(name) for name in names])
    return np.asarray(index_by_code[codes].reshape(played_arms.shape))


def _has_zero_mean_by_arm(residuals: Array, arm_indexes: Array) -> bool:
    """Return whether each arm's residuals sum to about 0. They form a martingale under any strategy."""
    groups = arm_indexes.ravel()
    squares = residuals.ravel() ** 2
    # The pooled variance covers an arm whose few plays all had the same reward.
    variances = np.maximum(np.bincount(groups, squares), np.bincount(groups) * squares.mean())
    sums = np.bincount(groups, residuals.ravel())
    return bool((sums**2 <= _MAX_Z_SCORE**2 * variances).all())


def _is_sampled_regret(
    step_regret: Array, total_rewards: Array | None, arm_indexes: Array, arms: ArmMeans
) -> bool:
    """Return whether `step_regret` fits the best arm's sampled reward minus the reward, under these means."""
    # Regret from other means is constant by arm, or adds up with the reward to a constant.
    ranges = (np.ptp(step_regret[arm_indexes == index]) for index in np.unique(arm_indexes))
    if max(ranges) <= 2 * _ROUNDING_TOLERANCE:
        return False
    if total_rewards is not None:
        step_rewards = compute_increments(total_rewards)
        if np.ptp(step_regret + step_rewards) <= 4 * _ROUNDING_TOLERANCE:
            return False
        if not _has_zero_mean_by_arm(step_rewards - arms.means[arm_indexes], arm_indexes):
            return False
    return _has_zero_mean_by_arm(step_regret - arms.gaps[arm_indexes], arm_indexes)


def compute_realised_regret(steps: Array, total_rewards: Array, arms: ArmMeans) -> Array:
    """Return the best arm's expected total reward minus `total_rewards`."""
    return np.asarray(steps[:, None] * arms.means.max() - total_rewards)


def validate_reported_regret(
    runs: RawRuns, arms: ArmMeans, *, arm_indexes: Array, pseudo_regret: Array, total_rewards: Array | None
) -> None:
    """Raise `InputError` if the runs have a regret column that does not follow from their plays."""
    reported = runs.outcomes.get(Role.TOTAL_REGRET, runs.outcomes.get(Role.REGRET))
    if reported is None:
        return
    expected_totals = [pseudo_regret]
    if total_rewards is not None:
        expected_totals.append(compute_realised_regret(runs.steps, total_rewards, arms))
    for totals in expected_totals:
        for expected in (totals, compute_increments(totals)):
            if np.allclose(reported, expected, rtol=1e-5, atol=_ROUNDING_TOLERANCE):
                return

    increments = compute_increments(reported)
    # Differences of per-step values sum to about 0, so only values that accumulate are differenced.
    accumulates = np.abs(increments).mean() < np.abs(reported).mean() / 2
    step_regret = increments if Role.TOTAL_REGRET in runs.outcomes or accumulates else reported
    if not _is_sampled_regret(step_regret, total_rewards, arm_indexes, arms):
        raise InputError(
            f"{runs.source_name} has a regret that does not follow from its arms and means: the first"
            f" repetition ends at {reported[-1, 0]:g}, expected {pseudo_regret[-1, 0]:g}. Check the means and"
            " their order, or remove the regret column."
        )


def validate_regret_increments(runs: RawRuns, regret: Array, arms: ArmMeans) -> None:
    """Raise `InputError` if the cumulative pseudo-regret rises faster than the largest gap allows."""
    increments = compute_increments(regret)
    max_increments = compute_increments(runs.steps) * arms.gaps.max()
    is_excessive = increments > max_increments[:, None] + _ROUNDING_TOLERANCE + 1e-6 * regret
    if is_excessive.any():
        row_index = int(is_excessive.any(1).argmax())
        raise InputError(
            f"{runs.source_name} adds a regret of {increments[row_index].max():g} at step"
            f" {runs.steps[row_index]:,}, where means allows at most {max_increments[row_index]:g}. Check the"
            " means. If the rows are checkpoints, pass their steps; if regret counts the rewards paid, pass"
            " realised=True."
        )
