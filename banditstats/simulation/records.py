"""The raw data of a `Study`, whether its runs were simulated here or by another program."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from banditstats.arrays import Array, Index
from banditstats.data.provenance import Provenance
from banditstats.engine.runner import Job, Runs
from banditstats.engine.state import derive_repetition_keys
from banditstats.environments.base import Environment
from banditstats.simulation.options import compute_even_steps
from banditstats.strategies import Strategy

ROUNDING_ALLOWANCE = 1 + 1e-12  # keeps a sum of gaps below the regret of always playing the worst arm


class StudyConfig(NamedTuple):
    """What all strategies of a study share.

    Attributes:
        settings: The options that reproduce the study.
        steps: The checkpoints.
        requested_steps: The checkpoints that tables show, or None for all. The growth rule may need others.
        min_regret: The lowest possible regret at each checkpoint.
        max_regret: The highest possible regret at each checkpoint.
        environment: None for external runs whose reward distribution is unknown.
        arm_labels: Empty if the arms are unknown.
        scaled_gap: The smallest suboptimality gap on the scale of 0/1 rewards, if it is known and constant.
        no_verdict_reason: Why growth cannot be classified. Empty if it can.
        is_paired: Whether the strategies had common random numbers in each repetition.
        is_realised: Whether regret counts the rewards paid, rather than the gaps between means.
        origin: Where external runs were read.
        notes: How external runs were interpreted.
    """

    settings: dict[str, Any]
    steps: Array
    requested_steps: Array | None
    min_regret: Array
    max_regret: Array
    environment: Environment | None
    arm_labels: tuple[str, ...]
    scaled_gap: float | None
    no_verdict_reason: str
    is_paired: bool
    is_realised: bool = False
    origin: Provenance | None = None
    notes: tuple[str, ...] = ()

    @property
    def horizon(self) -> int:
        """The number of steps in a repetition."""
        return int(self.steps[-1])

    @property
    def reported_indexes(self) -> Index:
        """The indexes in `steps` of the checkpoints that tables show."""
        return (
            slice(None) if self.requested_steps is None else np.searchsorted(self.steps, self.requested_steps)
        )

    @property
    def reported_steps(self) -> Array:
        """The checkpoints that tables show."""
        return np.asarray(self.steps[self.reported_indexes])

    @property
    def has_random_rewards(self) -> bool:
        """False only if rewards are known to be deterministic."""
        return self.environment is None or self.environment.has_random_rewards

    @property
    def reward_support(self) -> tuple[float, float]:
        """The smallest and the largest possible reward."""
        return (-math.inf, math.inf) if self.environment is None else self.environment.support


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class StrategyRuns:
    """One strategy's repetitions. Totals are cumulative, and what external runs do not provide is None.

    Attributes:
        regret: (checkpoint, repetition).
        stuck_proportion: Of runs that played one suboptimal arm throughout the last three quarters.
        strategy: None for external runs.
        rewards: (checkpoint, repetition), possibly in single precision.
        plays: (checkpoint, arm), summed over repetitions.
        best_plays: Plays of the best arm: (checkpoint,), summed over repetitions.
        optimal_rewards: Expected reward of each step's best arm: (checkpoint,), summed over repetitions.
        final_reward: (repetition,).
        final_optimal_reward: Expected reward of always playing the best arm: (repetition,).
        best_share: Proportion of plays that went to the best arm: (repetition,).
        is_locked: Whether the run ended locked on a suboptimal arm: (repetition,).
        identified: 1 if the best arm ends with the top observed mean, split among ties: (repetition,).
    """

    regret: Array
    stuck_proportion: float
    strategy: Strategy | None = None
    rewards: Array | None = None
    plays: Array | None = None
    best_plays: Array | None = None
    optimal_rewards: Array | None = None
    final_reward: Array | None = None
    final_optimal_reward: Array | None = None
    best_share: Array | None = None
    is_locked: Array | None = None
    identified: Array | None = None

    @classmethod
    def from_engine(cls, strategy: Strategy, runs: Runs) -> Self:
        """Return the runs that the engine simulated for `strategy`."""
        return cls(
            regret=runs.regret,
            stuck_proportion=float(runs.final_statistics.is_stuck.mean()),
            strategy=strategy,
            rewards=runs.rewards,
            plays=runs.plays,
            best_plays=runs.best_plays,
            optimal_rewards=runs.best_totals,
            final_reward=runs.final_statistics.reward,
            final_optimal_reward=runs.final_statistics.best_total,
            best_share=runs.final_statistics.best_arm_proportion,
            is_locked=runs.final_statistics.is_locked_in,
            identified=runs.final_statistics.identification_rate,
        )

    @property
    def repetition_count(self) -> int:
        """The number of runs."""
        return int(self.regret.shape[1])

    @property
    def final_regret(self) -> Array:
        """Each repetition's regret at the horizon."""
        return np.asarray(self.regret[-1])

    @property
    def realised_regret(self) -> Array | None:
        """Each repetition's final regret by the rewards that it was paid."""
        if self.final_optimal_reward is None or self.final_reward is None:
            return None
        return np.asarray(self.final_optimal_reward - self.final_reward)


def compute_scaled_gap(environment: Environment, repetition_keys: Array, horizon: int) -> float | None:
    """Return the smallest suboptimality gap on the scale of 0/1 rewards, or None if the arms change."""
    gap = environment.compute_min_gap(repetition_keys, horizon)
    return None if gap is None else gap / max(2 * environment.max_reward_sd, 1e-100)


def _format_checkpoints_option(horizon: int, requested_steps: Array | None) -> int | list[int] | None:
    """Return the shortest value of the `checkpoints` option that gives `requested_steps`."""
    if requested_steps is None:
        return None
    if np.array_equal(requested_steps, compute_even_steps(horizon, len(requested_steps))):
        return len(requested_steps)
    return [int(step) for step in requested_steps]


def _build_settings(jobs: Mapping[str, Job], requested_steps: Array | None) -> dict[str, Any]:
    first_job: Job = next(iter(jobs.values()))
    return {
        "environment": repr(first_job.environment),
        "strategies": {label: repr(job.strategy) for label, job in jobs.items()},
        "horizon": first_job.step_count,
        "repetitions": first_job.repetition_count,
        "rng": first_job.seed,
        "ties": "random" if first_job.config.random_ties else "first",
        "batch": first_job.config.batch,
        "delay": first_job.config.delay,
        "checkpoints": _format_checkpoints_option(first_job.step_count, requested_steps),
    }


def build_study_config(
    jobs: Mapping[str, Job], first_runs: Runs, requested_steps: Array | None
) -> StudyConfig:
    """Return what the engine's `jobs` share. `first_runs` is the output of the first of them."""
    job: Job = next(iter(jobs.values()))
    environment = job.environment
    steps = job.checkpoints
    hindsight_rewards = environment.compute_hindsight_rewards(steps)
    if hindsight_rewards is None:
        min_regret = np.zeros(len(steps))
        max_regret = first_runs.max_regret * ROUNDING_ALLOWANCE
    else:
        min_reward, max_reward = environment.support
        min_regret = hindsight_rewards - steps * max_reward
        max_regret = hindsight_rewards - steps * min_reward
    scaled_gap = compute_scaled_gap(
        environment, derive_repetition_keys(job.seed, 0, job.repetition_count), job.step_count
    )
    return StudyConfig(
        settings=_build_settings(jobs, requested_steps),
        steps=steps,
        requested_steps=requested_steps,
        min_regret=min_regret,
        max_regret=max_regret,
        environment=environment,
        arm_labels=environment.labels,
        scaled_gap=scaled_gap,
        no_verdict_reason="the rule holds only for arms that do not change" if scaled_gap is None else "",
        is_paired=True,
    )
