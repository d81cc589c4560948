"""The score and the selection weight of every arm, and the arm with the highest score."""

import numpy as np
from numpy import uint64

from banditstats.engine.kernels.step_context import (
    StepContext,
    build_arm,
    build_round,
    is_active,
    validate_score,
)
from banditstats.engine.kernels.tie_breaking import compute_tag, get_best_arm
from banditstats.engine.records import LaneRecord
from banditstats.strategies import Strategy, draws


def _update_argmax(lanes: LaneRecord, lane: int, score: float, arm_index: int, salt: draws.Bits) -> None:
    """Keep the highest score and its tag.

    Both stores are written as maxima. A conditional store would become a masked one, which is slow on AVX2.
    """
    best_score = lanes.best_score[lane]
    best_tag = lanes.best_tag[lane]
    if len(lanes.random_key) == 1 and score < best_score:  # scalar code is faster with a branch
        return
    tag = uint64(compute_tag(lanes.tie_bits[lane], salt, arm_index)).view(np.float64)
    candidate_tag = tag if score >= best_score else 0.0
    incumbent_tag = 0.0 if score > best_score else best_tag
    lanes.best_tag[lane] = candidate_tag if candidate_tag > incumbent_tag else incumbent_tag
    lanes.best_score[lane] = score if score > best_score else best_score


def _store_score(context: StepContext, arm_index: int, lane: int, score: float, salt: draws.Bits) -> None:
    lanes = context.lanes
    lanes.score[lane] = score
    if context.is_traced | context.needs_propensities | context.is_softmax:
        context.arms[arm_index].score[lane] = score
    if context.is_softmax:
        lanes.best_score[lane] = score if score > lanes.best_score[lane] else lanes.best_score[lane]
    else:
        _update_argmax(lanes, lane, score, arm_index, salt)


def _needs_slow_path(context: StepContext, arm_index: int, lane: int) -> bool:
    score: float = context.lanes.score[lane]
    return (score != score) & is_active(context, arm_index, lane)


def score_arms(strategy: Strategy, context: StepContext) -> None:
    """Score every arm, and set each lane's `best_score` and `best_tag`.

    A masked arm scores NaN, which loses every comparison. An active arm that scores NaN on the vectorised
    fast path is scored again on the slow path, where the strategy may loop.
    """
    for lane in range(context.lane_count):
        context.lanes.best_score[lane] = -np.inf
        context.lanes.best_tag[lane] = 0.0
    for arm_index in range(len(context.arms)):
        salt = context.arms[arm_index].tie_salt[0] if context.random_ties else uint64(0)
        nan_count = 0
        for lane in range(context.lane_count):
            is_arm_active = is_active(context, arm_index, lane)
            score = np.nan
            if is_arm_active:
                arm = build_arm(context, arm_index, lane, is_slow_path=False)
                score = strategy.score(arm, build_round(context, lane))
            nan_count += is_arm_active & (score != score)
            _store_score(context, arm_index, lane, score, salt)
        if strategy.traits.never_scores_nan or not nan_count:
            continue
        for lane in range(context.lane_count):
            if _needs_slow_path(context, arm_index, lane):
                arm = build_arm(context, arm_index, lane, is_slow_path=True)
                score = validate_score(context, lane, strategy.score(arm, build_round(context, lane)))
                _store_score(context, arm_index, lane, score, salt)


def _store_weight(context: StepContext, arm_index: int, lane: int, weight: float) -> None:
    shares_ties = context.is_softmax | context.random_ties
    is_best_arm = get_best_arm(context.lanes, lane) == arm_index
    is_selectable = is_active(context, arm_index, lane) & (shares_ties | is_best_arm)
    weight = weight if is_selectable else 0.0
    context.arms[arm_index].weight[lane] = weight
    context.lanes.total_weight[lane] += weight


def compute_weights(strategy: Strategy, context: StepContext) -> None:
    """Set each arm's `weight` from its score, and each lane's `total_weight`."""
    lanes = context.lanes
    for lane in range(context.lane_count):
        lanes.total_weight[lane] = 0.0
    for arm_index in range(len(context.arms)):
        for lane in range(context.lane_count):
            weight = strategy.score_weight(context.arms[arm_index].score[lane], lanes.best_score[lane])
            _store_weight(context, arm_index, lane, weight)
