"""Coverage of the doubly robust interval with context, on three arms whose means are nonlinear in it."""

import itertools

import numpy as np
import pandas as pd
from scipy import special, stats

import banditstats as bs

DESIGNS = ("even", "bandit", "units")
REWARD_TYPES = ("clicks", "rare", "real")
POLICIES = ("A", "pick", "chance")  # an arm, a column of arms, and a column of probabilities

ARM_LABELS = np.array(["A", "B", "C"])
TARGET_PROBABILITIES = np.array([0.5, 0.25, 0.25])  # of the policy "chance"
ROWS_PER_UNIT = 8
BANDIT_BATCH_SIZE = 100
WIDTH_TRIAL_COUNT = 10


def compute_arm_means(feature: np.ndarray, is_mobile: np.ndarray, reward_type: str) -> np.ndarray:
    """Return the expected rewards, with the shape (row, arm)."""
    log_odds = 1.5 * feature[:, None] + is_mobile[:, None] + np.outer(np.sign(feature), [0, 0.5, -0.5])
    return special.expit(log_odds - 4 if reward_type == "rare" else log_odds)


def compute_true_values(reward_type: str) -> dict[str, float]:
    """Return each policy's value, by quadrature over the contexts."""
    quantile_count = 5_000
    quantiles = stats.norm.ppf((np.arange(quantile_count) + 0.5) / quantile_count)
    means = compute_arm_means(np.tile(quantiles, 2), np.repeat([0, 1], quantile_count), reward_type)
    return {
        "A": means[:, 0].mean(),
        "pick": means[:, 1:].max(1).mean(),
        "chance": means.mean(0) @ TARGET_PROBABILITIES,
    }


def draw_rewards(
    means: np.ndarray, unit_effects: np.ndarray, reward_type: str, rng: np.random.Generator
) -> np.ndarray:
    """Return every arm's reward (row, arm). The uniform `unit_effects` correlate the rows of a unit."""
    row_count = len(means)
    if reward_type == "real":
        return means + 0.1 * rng.normal(size=(row_count, 1)) + 0.3 * (unit_effects[:, None] - 0.5)
    uses_unit_effect = rng.random(row_count) < 0.5
    uniforms = np.where(uses_unit_effect, unit_effects, rng.random(row_count))
    return (uniforms[:, None] < means).astype(float)


def assign_arms(
    design: str, uniforms: np.ndarray, feature: np.ndarray, rewards: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's arm index and propensity. The bandit is ε-greedy on each side of `feature` = 0."""
    row_count, arm_count = rewards.shape
    row_indexes = np.arange(row_count)
    probabilities = np.full(rewards.shape, 1 / arm_count)
    arms = (arm_count * uniforms).astype(int)
    if design == "bandit":
        sides = (feature > 0).astype(int)
        for start in range(BANDIT_BATCH_SIZE, row_count, BANDIT_BATCH_SIZE):
            groups = arm_count * sides[:start] + arms[:start]
            totals = np.bincount(groups, rewards[row_indexes[:start], arms[:start]], 2 * arm_count)
            estimates = totals / (np.bincount(groups, minlength=2 * arm_count) + 1)
            greedy_arms = estimates.reshape(2, arm_count).argmax(1)
            batch = slice(start, start + BANDIT_BATCH_SIZE)
            probabilities[batch] = 0.1 + 0.7 * np.eye(arm_count)[greedy_arms[sides[batch]]]
            arms[batch] = (uniforms[batch, None] > probabilities[batch].cumsum(1)[:, :-1]).sum(1)
    return arms, probabilities[row_indexes, arms]


def generate_log(design: str, reward_type: str, row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return a log with the contexts `x`, `device` and `noise`, and the policies `pick` and `chance`."""
    if design == "units":
        unit_count = row_count // ROWS_PER_UNIT
        unit_ids = rng.integers(unit_count, size=row_count)
    else:
        unit_count = row_count
        unit_ids = np.arange(row_count)
    feature = rng.normal(size=unit_count)[unit_ids]
    is_mobile = rng.integers(2, size=unit_count)[unit_ids]
    unit_effects = rng.random(unit_count)[unit_ids]
    rewards = draw_rewards(compute_arm_means(feature, is_mobile, reward_type), unit_effects, reward_type, rng)
    arms, propensities = assign_arms(design, rng.random(unit_count)[unit_ids], feature, rewards)
    log = pd.DataFrame(
        {
            "arm": ARM_LABELS[arms],
            "reward": rewards[np.arange(row_count), arms],
            "propensity": propensities,
            "x": feature,
            "device": np.where(is_mobile, "phone", "desk"),
            "noise": rng.normal(size=row_count),
            "pick": np.where(feature > 0, "B", "C"),
            "chance": TARGET_PROBABILITIES[arms],
        }
    )
    return log.assign(user_id=unit_ids) if design == "units" else log


def measure_coverage(
    design: str, reward_type: str, policy: str, *, row_count: int, trial_count: int, seed: int
) -> dict[str, float]:
    """Return the doubly robust interval's coverage, and its width relative to that without context."""
    rng = np.random.default_rng(seed)
    true_value = compute_true_values(reward_type)[policy]
    rows = []
    for trial_index in range(trial_count):
        log = generate_log(design, reward_type, row_count, rng)
        result = bs.evaluate(log, policy, context=["x", "device", "noise"])
        interval = result.intervals["dr"]
        relative_width = np.nan
        if trial_index < WIDTH_TRIAL_COUNT:
            unadjusted = bs.evaluate(log, policy).intervals["dr"]
            relative_width = (interval.high - interval.low) / (unadjusted.high - unadjusted.low)
        is_covered = interval.low <= true_value <= interval.high
        rows.append({"trusted": result.trusted, "coverage": is_covered, "width": relative_width})
    return pd.DataFrame(rows, dtype=float).mean().to_dict()


def run_context_benchmark() -> pd.DataFrame:
    """Return the coverage for each design and reward type. The policies form a Latin square over them."""
    rows = []
    for index, (design, reward_type) in enumerate(itertools.product(DESIGNS, REWARD_TYPES)):
        policy = POLICIES[(index + index // len(REWARD_TYPES)) % len(POLICIES)]
        coverage = measure_coverage(design, reward_type, policy, row_count=3_000, trial_count=200, seed=index)
        rows.append({"design": design, "rewards": reward_type, "policy": policy} | coverage)
    return pd.DataFrame(rows)
