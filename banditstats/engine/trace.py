"""The scores and the selection probabilities of all arms at each step of one repetition."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.engine.kernels.step_context import compute_variance
from banditstats.engine.records import MIN_PULLS, ArmRecord, DecisionRecord, LaneRecord, RewardSums
from banditstats.engine.runner import Job
from banditstats.engine.state import RunConfig
from banditstats.strategies import Arm, Round, Strategy
from banditstats.strategies.records import Memory, compute_arm_probability

# `Arm` and `Round` declare scalar fields, but hold arrays in a call of `Strategy.top_chances`.
_create_array_arm: Callable[..., Arm] = Arm
_create_array_round: Callable[..., Round] = Round


class Trace(NamedTuple):
    """The decisions of one repetition."""

    arm: Array  # (step,)
    reward: Array  # (step,)
    row: Array  # (step,): the index of the context
    scores: Array  # (step, arm)
    probabilities: Array  # (step, arm)


class _SumsView:
    """The `RewardSums` fields of single-lane records, without the lane axis."""

    def __init__(self, sums: RewardSums) -> None:
        self.pulls = sums.pulls[..., 0]
        self.total = sums.total[..., 0]
        self.squares = sums.squares[..., 0]

    def compute_variance(self, config: RunConfig) -> Array:
        if config.binary:  # faster, and valid even if the strategy does not maintain `squares`
            mean = self.total / (self.pulls + MIN_PULLS)
            return mean - mean * mean
        variance = compute_variance(
            np.maximum(self.pulls, MIN_PULLS), self.total, self.squares, config.centre
        )
        return np.where(self.pulls > 0, variance, 0.0)


def _view_memory(template: Memory, slots: Array) -> Memory:
    """Return `slots`, with shape (..., slot, 1), as a memory like `template` whose members are arrays."""
    by_slot = np.moveaxis(slots[..., 0], -1, 0)
    return type(template)(*by_slot) if isinstance(template, tuple) else by_slot[0]


class StateView:
    """Single-lane states as the arrays that `Strategy.top_chances` takes.

    It holds only views, so an agent can keep one instance over its mutable state.
    """

    def __init__(self, strategy: Strategy, arm_records: Array, lane_records: Array) -> None:
        """`arm_records` has shape (decision, arm), and `lane_records` has shape (decision,)."""
        arms = ArmRecord(arm_records)
        lanes = LaneRecord(lane_records[:, None])
        self._strategy = strategy
        self._arm_indices = np.arange(arm_records.shape[1])
        self._arm_sums = _SumsView(arms)
        self._plays = arms.plays[..., 0]
        self._estimates = arms.estimate[..., 0]
        self._uncertainties = arms.uncertainty[..., 0]
        self._arm_memory = _view_memory(strategy.arm_memory, arms.memory)
        self._overall_sums = _SumsView(lanes)
        self._best_mean = lanes.best_mean[..., 0]
        self._pooled_variance = lanes.pooled_variance[..., 0]
        self._run_memory = _view_memory(strategy.run_memory, lanes.memory)

    def compute_argmax_probabilities(self, config: RunConfig, time: Array | float) -> Array:
        """Return each arm's probability of having the highest score, with shape (decision, arm)."""
        arm_count = len(self._arm_indices)
        arms = _create_array_arm(
            position=self._arm_indices,
            plays=self._plays,
            pulls=self._arm_sums.pulls,
            total=self._arm_sums.total,
            mean=self._estimates,
            variance=self._arm_sums.compute_variance(config),
            memory=self._arm_memory,
            uncertainty=self._uncertainties,
        )
        rounds = _create_array_round(
            t=time,
            arms=arm_count,
            horizon=np.maximum(config.horizon, time),
            binary=config.binary,
            pulls=self._overall_sums.pulls,
            variance=self._overall_sums.compute_variance(config),
            best_mean=self._best_mean,
            memory=self._run_memory,
            all_arms=arm_count,
            pooled_variance=self._pooled_variance,
        )
        return self._strategy.top_chances(arms, rounds)


def compute_probabilities(
    strategy: Strategy, config: RunConfig, times: Array, arm_records: Array, lane_records: Array
) -> Array:
    """Return each arm's selection probability in single-lane states, with shape (decision, arm).

    `arm_records` has that shape too. `times` (of `Round.t`) and `lane_records` have shape (decision,).
    """
    arms = ArmRecord(arm_records)
    lanes = LaneRecord(lane_records)
    is_active = arms.is_masked[..., 0] == 0
    shares = arms.weight[..., 0] / lanes.total_weight
    if strategy.traits.has_probability_formula:
        # The formula takes only active arms, so it is applied to each range of rows with the same mask.
        mask_changes = np.flatnonzero((is_active[1:] != is_active[:-1]).any(axis=1)) + 1
        for start, stop in itertools.pairwise([0, *mask_changes, len(times)]):
            mask = is_active[start]
            active_records = arm_records[start:stop] if mask.all() else arm_records[start:stop, mask]
            view = StateView(strategy, active_records, lane_records[start:stop])
            time = times[start:stop, None].astype(float)
            shares[start:stop, mask] = view.compute_argmax_probabilities(config, time)
    probabilities = compute_arm_probability(shares, lanes.explore_probability, lanes.active_arm_count)
    return np.asarray(probabilities * is_active)


def trace_decisions(job: Job) -> Trace:
    """Return the decisions of the first repetition of `job`."""
    driver = job.split()[0].prepare()
    chunks = []
    for first_step, history in driver.iterate_histories():
        decisions = DecisionRecord(history.queue)
        arms = ArmRecord(history.arms)
        steps = first_step + np.arange(len(history.lanes))
        chunk = Trace(
            arm=decisions.arm[:, 0],
            reward=decisions.reward[:, 0],
            row=decisions.row[:, 0],
            scores=np.where(arms.is_masked, -np.inf, arms.score)[..., 0],
            probabilities=compute_probabilities(
                job.strategy, driver.config, steps, history.arms, history.lanes
            ),
        )
        chunks.append(chunk)
    return Trace._make(map(np.concatenate, zip(*chunks, strict=True)))
