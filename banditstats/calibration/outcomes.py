"""Changes to the first metric's rewards: the removal of the log's own effect, and the addition of a lift."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, safe_divide
from banditstats.calibration.blocks import sum_by_block_and_arm
from banditstats.data.copies import LogRows

# With fewer rows, the distance between adjacent values can exceed the noise within pairs, which quantile
# mapping would then erase.
_MIN_QUANTILE_MAPPING_ROWS = 1_000
_MIN_TIED_PROPORTION = 0.2  # of rows that share one value, such as 0, which an affine map would move


class _WeightedValues(NamedTuple):
    """One arm's rewards, and weights that give it the same mix of blocks as the arm it is compared with."""

    values: Array
    weights: Array


@dataclasses.dataclass(frozen=True)
class RewardColumn:
    """A reward column whose expected value can be multiplied.

    Attributes:
        alias: Of the column.
        is_successes: Whether it counts successes, and so must stay an integer from 0 to the row's trials.
        row_block: By row, the set of rows that had the same allocation.
    """

    alias: str
    is_successes: bool
    row_block: Array

    def compute_rates(self, rows: LogRows, group_index: Array, is_selected: Array) -> Array:
        """Return the mean reward per trial of each group in `group_index`, over the selected rows."""
        rewards = rows.columns[self.alias]
        weights = rows.columns.get("weight", 1.0) * (is_selected & ~np.isnan(rewards))
        totals = np.bincount(group_index, weights * np.nan_to_num(rewards))
        return safe_divide(totals, np.bincount(group_index, weights * rows.trial_counts), 0)

    def compute_flip_probabilities(self, rows: LogRows, factor: float, is_base: Array) -> Array:
        """Return, by row, the probability of turning a failure into a success that gives `factor` above 1.

        The rates of the rows in `is_base` are multiplied in every block, so that any weighting of blocks has
        the same lift. If that would take a block above 1, only their overall rate is.
        """
        rates = self.compute_rates(rows, self.row_block, is_base)[self.row_block]
        if factor * rates.max() > 1:
            rates = self.compute_rates(rows, np.zeros(rows.row_count, int), is_base).repeat(rows.row_count)
        return np.minimum(safe_divide((factor - 1) * rates, 1 - rates, 1), 1)


@dataclasses.dataclass(frozen=True)
class RewardScaling:
    """Multiplies the expected reward of one arm. `create_scaling` builds one.

    Attributes:
        column: The reward.
        arm_index: The arm.
        factor: The multiplier.
        flip_probabilities: By row, if successes are added.
    """

    column: RewardColumn
    arm_index: int
    factor: float
    flip_probabilities: Array | None

    def apply(self, rows: LogRows, generator: np.random.Generator) -> LogRows:
        """Return `rows` with that arm's rewards changed."""
        alias = self.column.alias
        rewards = rows.columns[alias].astype(float)
        selected = np.flatnonzero((rows.columns["arm"] == self.arm_index) & ~np.isnan(rewards))
        if not self.column.is_successes:
            factors = np.ones(rows.row_count)
            factors[selected] = self.factor
            powers = {alias: 1, "sd": 1, "variance": 2}
            return rows.replace_columns(
                {
                    name: rows.columns[name] * factors**power
                    for name, power in powers.items()
                    if name in rows.columns
                }
            )
        successes = rewards[selected].astype(np.int64)
        if self.flip_probabilities is None:
            rewards[selected] = generator.binomial(successes, self.factor)
        else:
            failures = rows.trial_counts[selected].astype(np.int64) - successes
            rewards[selected] += generator.binomial(failures, self.flip_probabilities[selected])
        return rows.replace_columns({alias: rewards})


def create_scaling(
    rows: LogRows, column: RewardColumn, arm_index: int, factor: float, is_base: Array
) -> RewardScaling:
    """Return the scaling of an arm by `factor`. The rows in `is_base` have that arm's present rate."""
    adds_successes = column.is_successes and factor > 1
    flip_probabilities = column.compute_flip_probabilities(rows, factor, is_base) if adds_successes else None
    return RewardScaling(column, arm_index, factor, flip_probabilities)


def _compute_overlap_weights(rows: LogRows, row_block: Array, pair_index: Array, is_used: Array) -> Array:
    """Return, by row, Mantel-Haenszel weights for the two arms that `pair_index` marks with 0 and 1."""
    weights = rows.columns.get("weight", 1.0) * is_used
    if "propensity" in rows.columns:
        weights = weights * np.nan_to_num(safe_divide(1, rows.columns["propensity"], 0))
    counts = sum_by_block_and_arm(row_block, pair_index, is_used)
    block_weights = safe_divide(counts.prod(axis=1), counts.sum(axis=1), 0)
    weight_sums = sum_by_block_and_arm(row_block, pair_index, weights)[row_block, pair_index]
    return safe_divide(weights * block_weights[row_block], weight_sums, 0)


def _map_quantiles(source: _WeightedValues, target: _WeightedValues, generator: np.random.Generator) -> Array:
    """Return the quantile of `target` at the rank of each value of `source`. Ties are broken at random."""
    _, source_codes = np.unique(source.values, return_inverse=True)
    masses = np.bincount(source_codes, source.weights) / source.weights.sum()
    ranks = masses.cumsum()[source_codes] - masses[source_codes] * generator.random(len(source_codes))
    target_values, target_codes = np.unique(target.values, return_inverse=True)
    target_ranks = np.bincount(target_codes, target.weights).cumsum() / target.weights.sum()
    return np.asarray(target_values[np.searchsorted(target_ranks[:-1], ranks)])


def _map_moments(source: _WeightedValues, target: _WeightedValues) -> Array:
    """Return the values of `source`, shifted and scaled to the mean and the variance of `target`."""
    source_deviations = source.values - np.average(source.values, weights=source.weights)
    target_mean = np.average(target.values, weights=target.weights)
    source_variance = np.average(source_deviations**2, weights=source.weights)
    target_variance = np.average((target.values - target_mean) ** 2, weights=target.weights)
    return np.asarray(
        target_mean + source_deviations * np.sqrt(safe_divide(target_variance, source_variance, 1))
    )


def _needs_quantile_mapping(values: Array) -> bool:
    _, counts = np.unique(values, return_counts=True)
    has_ties = counts.max() > max(_MIN_TIED_PROPORTION * len(values), 1)
    return bool(has_ties or len(values) >= _MIN_QUANTILE_MAPPING_ROWS)


def match_control(
    rows: LogRows,
    aliases: Sequence[str],
    *,
    arm_index: int,
    control_index: int,
    row_block: Array,
    generator: np.random.Generator,
) -> LogRows:
    """Return `rows` with one arm's rewards mapped monotonically to the control's distribution.

    This removes an additive or a multiplicative effect alike, and keeps each row's rank, and with it the
    correlation with its cluster, time and covariates.
    """
    is_in_arm = rows.columns["arm"] == arm_index
    is_in_control = rows.columns["arm"] == control_index
    columns = {}
    for alias in aliases:
        rewards = rows.columns[alias].astype(float)
        is_used = (is_in_arm | is_in_control) & ~np.isnan(rewards)
        weights = _compute_overlap_weights(rows, row_block, is_in_arm.astype(int), is_used)
        if not weights.any():  # the two arms share no block
            continue
        is_source = is_in_arm & is_used
        is_target = is_in_control & is_used
        source = _WeightedValues(rewards[is_source], weights[is_source])
        target = _WeightedValues(rewards[is_target], weights[is_target])
        if _needs_quantile_mapping(target.values):
            rewards[is_source] = _map_quantiles(source, target, generator)
        else:
            rewards[is_source] = _map_moments(source, target)
        columns[alias] = rewards
    return rows.replace_columns(columns)
