"""Logs of any length with known true means, from a NumPy simulator that shares no code with the package.

By default a log is two weeks in ten-minute steps. The base rate has a daily cycle and a trend, which affect
all arms alike. Trials are drawn as counts of a few trial types, so 100 million cost no more than 400.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]

DESIGNS = (
    *("even", "90/10", "ramp", "rollout", "epsilon", "thompson", "thompson floor", "ucb"),
    *("by context", "switchback", "campaigns"),
)
OVERDISPERSED_DESIGNS = ("switchback", "campaigns")  # each hour has a random effect in each arm
_HOURS_PER_DAY = 24
_HOURLY_EFFECT_SD = 0.15
_THOMPSON_DRAW_COUNT = 64
_UCB_UPDATES_PER_STEP = 8


class TrialType(NamedTuple):
    """A visit, or a user with several.

    Attributes:
        probability: Among the trials that convert, or among those that do not.
        row_count: The user's visits.
        paying_row_count: The visits that have a reward.
        amount: The reward of each of those.
    """

    probability: float
    row_count: int
    paying_row_count: int = 0
    amount: float = 0


class RewardModel(NamedTuple):
    """The distribution of trial types, given whether a trial converts."""

    unconverted: tuple[TrialType, ...]
    converted: tuple[TrialType, ...]

    @property
    def trial_types(self) -> tuple[TrialType, ...]:
        """The types in the order of a log's counts."""
        return self.unconverted + self.converted

    @property
    def reward_per_conversion(self) -> float:
        """The derivative of the mean reward per row with respect to the conversion rate."""
        reward = sum(trial.probability * trial.paying_row_count * trial.amount for trial in self.converted)
        return reward / sum(trial.probability * trial.row_count for trial in self.unconverted)


_SINGLE_VISIT = (TrialType(1, 1),)
_RETURN_VISITS = (TrialType(0.7, 1), TrialType(0.3, 6))
REWARD_MODELS = {
    "clicks": RewardModel(_SINGLE_VISIT, (TrialType(1, 1, 1, 1),)),
    "revenue": RewardModel(
        _SINGLE_VISIT, (TrialType(0.7, 1, 1, 20), TrialType(0.28, 1, 1, 60), TrialType(0.02, 1, 1, 500))
    ),
    "returning clicks": RewardModel(
        _RETURN_VISITS, (TrialType(0.7, 1, 1, 1), TrialType(0.2, 6, 2, 1), TrialType(0.1, 6, 6, 1))
    ),
    "returning revenue": RewardModel(
        _RETURN_VISITS,
        (
            TrialType(0.68, 1, 1, 20),
            TrialType(0.02, 1, 1, 500),
            TrialType(0.2, 6, 2, 20),
            TrialType(0.1, 6, 5, 60),
        ),
    ),
}


class Scenario(NamedTuple):
    """One of `DESIGNS` at one size. The last arm's rate exceeds the first's by `effect`."""

    design: str
    trial_count: int
    arm_count: int = 2
    effect: float = 0.0
    base_rate: float = 0.05
    steps_per_hour: int = 6
    day_count: int = 14

    @property
    def arm_effects(self) -> FloatArray:
        """Each arm's rate less the first's. They are evenly spaced."""
        return np.linspace(0, self.effect, self.arm_count)


class AggregatedLog(NamedTuple):
    """One log, in cells that each have one time, arm and propensity. `counts` is (cell, trial type)."""

    time: IntArray
    arm: IntArray
    propensity: FloatArray
    counts: IntArray


class Conversions(NamedTuple):
    """Simulated experiments. Each array has the shape (run, step, visitor type, arm)."""

    trial_counts: NDArray[np.int32]
    success_counts: NDArray[np.int32]
    propensities: FloatArray

    def sample_logs(self, model: RewardModel, rng: np.random.Generator) -> Iterator[AggregatedLog]:
        """Yield each run's log, with trial types drawn from `model`."""
        for trials, successes, propensities in zip(*self, strict=True):
            has_trials = trials > 0
            time, _, arm = np.nonzero(has_trials)
            failures = trials - successes
            unconverted = rng.multinomial(
                failures[has_trials], [trial.probability for trial in model.unconverted]
            )
            converted = rng.multinomial(
                successes[has_trials], [trial.probability for trial in model.converted]
            )
            yield AggregatedLog(time, arm, propensities[has_trials], np.hstack([unconverted, converted]))


def _compute_prob_best(mean: FloatArray, variance: FloatArray, noise: FloatArray) -> FloatArray:
    run_count, arm_count = mean.shape
    if arm_count == 2:
        return ndtr((mean - mean[:, ::-1]) / np.sqrt(variance.sum(axis=1, keepdims=True)))
    winners = (mean + np.sqrt(variance) * noise).argmax(axis=-1) + arm_count * np.arange(run_count)
    return np.bincount(winners.ravel(), minlength=mean.size).reshape(mean.shape) / len(noise)


def _compute_scheduled_allocation(design: str, progress: float, arm_count: int) -> list[float]:
    even_variant_total = 1 - 1 / arm_count
    ramp_level = (0.02, 0.1, 0.5, 1)[np.searchsorted((0.13, 0.31, 0.52), progress)]
    schedules = {"90/10": 0.1, "rollout": 0.05 + 0.9 * progress, "ramp": ramp_level * even_variant_total}
    variant_total = schedules.get(design, even_variant_total)
    return [1 - variant_total, *np.full(arm_count - 1, variant_total / (arm_count - 1))]


def _compute_allocation(
    design: str, progress: float, successes: FloatArray, trials: FloatArray, noise: FloatArray
) -> FloatArray:
    """Return the next step's propensities, with shape (run, arm)."""
    run_count, arm_count = trials.shape
    mean = (successes + 1) / (trials + 20)
    if design.startswith("thompson"):
        floor = min(0.05, 0.25 / arm_count) if "floor" in design else 1e-6
        prob_best = _compute_prob_best(mean, mean * (1 - mean) / (trials + 21), noise)
        return floor + (1 - arm_count * floor) * prob_best
    if design == "epsilon":
        is_greedy = mean == mean.max(axis=1, keepdims=True)
        return 0.1 / arm_count + 0.9 * (is_greedy / is_greedy.sum(axis=1, keepdims=True))
    if design == "ucb":
        scores = mean + np.sqrt(2 * np.log(trials.sum(axis=1, keepdims=True) + 2) / (trials + 1e-9))
        return np.eye(arm_count)[scores.argmax(axis=1)]
    return np.tile(_compute_scheduled_allocation(design, progress, arm_count), (run_count, 1))


class _VisitorType(NamedTuple):
    rate_factor: float
    arm_weights: FloatArray | float


def _list_visitor_types(scenario: Scenario) -> list[_VisitorType]:
    if scenario.design != "by context":
        return [_VisitorType(1.0, 1.0)]
    is_odd_arm = np.arange(scenario.arm_count) % 2
    return [_VisitorType(0.5, 19.0 ** (1 - is_odd_arm)), _VisitorType(1.5, 19.0**is_odd_arm)]


def simulate_conversions(scenario: Scenario, run_count: int, rng: np.random.Generator) -> Conversions:
    """Return `run_count` experiments. Strategies learn from conversions, and not from their amounts."""
    design = scenario.design
    arm_count = scenario.arm_count
    step_count = scenario.day_count * _HOURS_PER_DAY * scenario.steps_per_hour
    visitor_types = _list_visitor_types(scenario)
    update_count = _UCB_UPDATES_PER_STEP if design == "ucb" else 1
    trials_per_update = scenario.trial_count / step_count / len(visitor_types) / update_count
    shape = (run_count, step_count, len(visitor_types), arm_count)
    result = Conversions(np.zeros(shape, np.int32), np.zeros(shape, np.int32), np.ones(shape))
    total_successes = np.zeros((run_count, arm_count))
    total_trials = np.zeros((run_count, arm_count))
    hourly_effect = 1.0
    noise = rng.standard_normal((_THOMPSON_DRAW_COUNT, run_count, arm_count))
    for step in range(step_count):
        progress = (step + 0.5) / step_count
        seasonality = (0.75 + 0.5 * progress) * (1 + 0.3 * np.sin(2 * scenario.day_count * np.pi * progress))
        if design in OVERDISPERSED_DESIGNS and step % scenario.steps_per_hour == 0:
            hourly_effect = rng.lognormal(
                -(_HOURLY_EFFECT_SD**2) / 2, _HOURLY_EFFECT_SD, (run_count, arm_count)
            )
            active_arm = rng.integers(arm_count, size=run_count)
        for _ in range(update_count):
            for visitor_index, visitor in enumerate(visitor_types):
                if design == "switchback":
                    allocation = np.eye(arm_count)[active_arm]
                else:
                    allocation = _compute_allocation(design, progress, total_successes, total_trials, noise)
                weights = allocation * visitor.arm_weights
                propensities = weights / weights.sum(axis=1, keepdims=True)
                trials = rng.multinomial(rng.poisson(trials_per_update, run_count), propensities)
                base_rate = visitor.rate_factor * scenario.base_rate * seasonality * hourly_effect
                successes = rng.binomial(trials, base_rate + scenario.arm_effects)
                result.trial_counts[:, step, visitor_index] += trials
                result.success_counts[:, step, visitor_index] += successes
                if design not in ("ucb", "switchback"):  # these are deterministic, and log 1
                    result.propensities[:, step, visitor_index] = propensities
                total_successes += successes
                total_trials += trials
    return result


def build_row_table(log: AggregatedLog, model: RewardModel) -> pd.DataFrame:
    """Return the log with a row for each visit."""
    cell_index, type_index = (
        np.repeat(index.ravel(), log.counts.ravel()) for index in np.indices(log.counts.shape)
    )
    _, row_counts, paying_row_counts, amounts = np.array(model.trial_types)[type_index].T
    user = np.repeat(np.arange(len(cell_index)), row_counts.astype(int))
    visit = np.arange(len(user)) - (np.cumsum(row_counts) - row_counts)[user]
    table = pd.DataFrame(
        {
            "time": log.time[cell_index[user]],
            "arm": log.arm[cell_index[user]],
            "reward": (visit < paying_row_counts[user]) * amounts[user],
            "propensity": log.propensity[cell_index[user]],
        }
    )
    return table.assign(user_id=user) if len(user) > len(cell_index) else table


def build_count_table(log: AggregatedLog) -> pd.DataFrame:
    """Return a log of clicks, as `analyze(table, count="n")` reads it."""
    return pd.DataFrame(
        {
            "time": log.time,
            "arm": log.arm,
            "n": log.counts.sum(axis=1),
            "reward": log.counts[:, 1],
            "propensity": log.propensity,
        }
    )
