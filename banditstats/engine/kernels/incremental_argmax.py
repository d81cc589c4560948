"""The argmax over many arms, for strategies in which a reward changes only the score of the played arm.

Each lane stores the rank of its leader and an upper bound on the ranks of all other arms. It scans the arms
only when the leader does not exceed that bound. A lane's ranks are contiguous, so the scan is vectorised
over arms.
"""

import numpy as np
from numpy import int64, uint64

from banditstats.arrays import Array, allocate_aligned_zeros
from banditstats.engine.kernels.stages import only_if
from banditstats.engine.kernels.step_context import StepContext, build_arm, build_round, validate_score
from banditstats.engine.kernels.tie_breaking import (
    ARM_INDEX_MASK,
    compute_tag,
    compute_tie_salts,
    get_best_arm,
)
from banditstats.engine.records import DecisionRecord
from banditstats.strategies import Strategy

MIN_INCREMENTAL_ARMS = 20  # with fewer arms, scoring all of them is faster
_ARMS_PER_ITERATION = 32  # of the vectorised scan; rows are padded to avoid a scalar remainder loop
_MIN_RANK = -(2**63)
_MAGNITUDE_MASK = 2**63 - 1


def _pad_arm_count(arm_count: int) -> int:
    return (arm_count + _ARMS_PER_ITERATION - 1) & -_ARMS_PER_ITERATION


def create_ranks(arm_count: int, lane_count: int, block_count: int) -> Array:
    """Return a flat array with shape (block, lane + 1, padded arm). Each block ends with the tie salts."""
    row_length = _pad_arm_count(arm_count)
    ranks: Array = allocate_aligned_zeros(block_count * (lane_count + 1) * row_length, np.dtype(np.int64))
    rows = ranks.reshape(block_count, lane_count + 1, row_length)
    rows[:, :lane_count] = _MIN_RANK
    rows[:, lane_count] = compute_tie_salts(row_length)[:, 0].view(np.int64)
    return ranks


def _convert_to_rank(score: float) -> int64:
    """Return an integer with the same order as `score`. LLVM does not vectorise a maximum of floats."""
    bits = np.float64(score + 0.0).view(int64)  # the addition turns −0 into 0
    return bits ^ ((bits >> 63) & _MAGNITUDE_MASK)


def _rescore_arm(strategy: Strategy, context: StepContext, ranks: Array, arm_index: int, lane: int) -> int64:
    score = strategy.score(build_arm(context, arm_index, lane, is_slow_path=True), build_round(context, lane))
    rank = _convert_to_rank(validate_score(context, lane, score))
    ranks[lane * _pad_arm_count(len(context.arms)) + arm_index] = rank
    return rank


def _scan_ranks(context: StepContext, ranks: Array, lane: int) -> None:
    lanes = context.lanes
    row_length = _pad_arm_count(len(context.arms))
    rank_offset = lane * row_length
    salt_offset = context.lane_count * row_length
    leader_rank = _MIN_RANK
    for arm_index in range(row_length):
        leader_rank = max(leader_rank, ranks[rank_offset + arm_index])
    runner_up_rank = _MIN_RANK
    best_tag = int64(0)
    leader_count = 0
    for arm_index in range(row_length):
        rank = ranks[rank_offset + arm_index]
        salt = uint64(ranks[salt_offset + arm_index]) if context.random_ties else uint64(0)
        is_leader = rank == leader_rank
        tag = int64(compute_tag(lanes.tie_bits[lane], salt, arm_index)) if is_leader else int64(0)
        best_tag = max(best_tag, tag)
        runner_up_rank = max(runner_up_rank, _MIN_RANK if is_leader else rank)
        leader_count += is_leader
    lanes.leader_rank[lane] = leader_rank
    lanes.runner_up_rank[lane] = leader_rank if leader_count > 1 else runner_up_rank
    lanes.best_tag[lane] = int64(best_tag).view(np.float64)


@only_if(lambda traits: traits.has_local_scores)
def find_leaders(strategy: Strategy, context: StepContext, ranks: Array) -> None:
    """Set each lane's `best_tag` to that of the arm with the highest score."""
    lanes = context.lanes
    if context.step == 0:
        for lane in range(context.lane_count):
            for arm_index in range(len(context.arms)):
                _rescore_arm(strategy, context, ranks, arm_index, lane)
    for lane in range(context.lane_count):
        if lanes.leader_rank[lane] <= lanes.runner_up_rank[lane]:
            _scan_ranks(context, ranks, lane)


@only_if(lambda traits: traits.has_local_scores)
def update_ranks(strategy: Strategy, context: StepContext, decision: DecisionRecord, ranks: Array) -> None:
    """Rescore the arm that has just received a reward in each lane."""
    lanes = context.lanes
    for lane in range(context.lane_count):
        arm_index = decision.arm[lane] & ARM_INDEX_MASK
        lanes.updated_rank[lane] = _rescore_arm(strategy, context, ranks, arm_index, lane)
    for lane in range(context.lane_count):
        is_leader = decision.arm[lane] == get_best_arm(lanes, lane)
        rank = lanes.updated_rank[lane]
        leader_rank = lanes.leader_rank[lane]
        runner_up_rank = lanes.runner_up_rank[lane]
        lanes.leader_rank[lane] = rank if is_leader else leader_rank
        lanes.runner_up_rank[lane] = runner_up_rank if is_leader else max(runner_up_rank, rank)
