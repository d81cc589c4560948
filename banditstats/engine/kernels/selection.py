"""The selection of one arm in every lane, and its propensity."""

import numpy as np
from numpy import uint64

from banditstats.arrays import Array
from banditstats.engine.kernels.incremental_argmax import find_leaders
from banditstats.engine.kernels.scoring import compute_weights, score_arms
from banditstats.engine.kernels.step_context import (
    SELECTION_OFFSET,
    StepContext,
    build_round,
    count_active_arms,
    derive_lane_seed,
    prefers_masked_pass,
)
from banditstats.engine.kernels.sweeps import compute_best_mean, compute_pooled_variance, run_sweeps
from banditstats.engine.kernels.tie_breaking import get_best_arm
from banditstats.engine.records import ArmRecord, DecisionRecord, LaneRecord, RecordArray
from banditstats.engine.state import NO_ARM
from banditstats.strategies import Strategy, draws
from banditstats.strategies.records import PROPENSITY_DRAW_COUNT, compute_arm_probability

# Shrinks a softmax draw, so that rounding cannot carry it past the last arm with a positive weight.
_SOFTMAX_MARGIN = 1 - 1e-12


def _draw_selection_bits(context: StepContext) -> None:
    """Draw once per lane: the high half of the bits samples an arm, and the low half breaks ties."""
    lanes = context.lanes
    for lane in range(context.lane_count):
        bits = draws.mix_bits(derive_lane_seed(context, lane, SELECTION_OFFSET))
        lanes.uniform_draw[lane] = draws.to_unit_interval(bits)
        lanes.tie_bits[lane] = bits << uint64(32)


def _sample_arms(context: StepContext, decision: DecisionRecord) -> None:
    """Set `decision.arm` from one uniform draw, which explores if it is below the exploration probability."""
    arms = context.arms
    lanes = context.lanes
    remapped_lane_count = 0
    for lane in range(context.lane_count):
        epsilon = lanes.explore_probability[lane] if context.has_exploration else 0.0
        active_count = count_active_arms(context, lane)
        draw = lanes.uniform_draw[lane]
        # AVX2 converts floats only to 32-bit integers.
        uniform_arm = np.int64(np.int32(min(draw * lanes.explore_scale[lane], active_count - 1)))
        best_arm = get_best_arm(lanes, lane)
        is_exploring = draw < epsilon
        exploration_arm = uniform_arm if is_exploring else NO_ARM
        if context.has_arm_mask:
            lanes.exploration_arm[lane] = exploration_arm
            remapped_lane_count += is_exploring & (active_count < len(arms))
        if context.is_softmax:
            weight = (draw - epsilon) / (1 - epsilon) * lanes.total_weight[lane] * _SOFTMAX_MARGIN
            lanes.remaining_weight[lane] = -1.0 if is_exploring else weight
            decision.arm[lane] = max(exploration_arm, 0)
        else:
            decision.arm[lane] = uniform_arm if is_exploring else best_arm
    if context.is_softmax:  # invert the cumulative distribution of the weights
        for arm_index in range(len(arms) - 1):
            for lane in range(context.lane_count):
                lanes.remaining_weight[lane] -= arms[arm_index].weight[lane]
                decision.arm[lane] += lanes.remaining_weight[lane] >= 0
    if remapped_lane_count:  # convert an index among the active arms to an index among all arms
        for arm_index in range(len(arms)):
            for lane in range(context.lane_count):
                is_passed = (lanes.exploration_arm[lane] >= 0) & (arm_index <= decision.arm[lane])
                decision.arm[lane] += is_passed & (arms[arm_index].is_masked[lane] != 0)


def _select_once(
    strategy: Strategy, context: StepContext, decision: DecisionRecord, ranks: Array | None
) -> None:
    lanes = context.lanes
    run_sweeps(strategy, context)
    _draw_selection_bits(context)
    if ranks is None:
        score_arms(strategy, context)
    find_leaders(strategy, context, ranks)
    if context.is_traced | context.needs_propensities | context.is_softmax:
        compute_weights(strategy, context)
    for lane in range(context.lane_count):
        epsilon = strategy.explore(build_round(context, lane))
        lanes.explore_probability[lane] = epsilon
        # Dividing here lets LLVM hoist the division if `epsilon` is the same in all lanes.
        lanes.explore_scale[lane] = count_active_arms(context, lane) / np.float64(epsilon)
    _sample_arms(context, decision)


def _reset_sweep_memory(lanes: LaneRecord, is_first_attempt: bool) -> None:
    """Save the run's memory on the first attempt, and restore it on later ones."""
    for slot in range(len(lanes.memory)):
        for lane in range(len(lanes.random_key)):
            current = lanes.memory[slot][lane]
            saved = lanes.memory_before_sweep[slot][lane]
            value = current if is_first_attempt else saved
            lanes.memory_before_sweep[slot][lane] = value
            lanes.memory[slot][lane] = value


def _has_random_scores(lanes: LaneRecord) -> bool:
    drawn_lane_count = 0
    for lane in range(len(lanes.random_key)):
        drawn_lane_count += lanes.has_drawn[lane] != 0
    return drawn_lane_count > 0


def _accumulate_redraw(arms: RecordArray[ArmRecord], lanes: LaneRecord, attempt: int) -> bool:
    """Add this attempt's normalised weights to their sums, and return whether another attempt follows.

    The random keys change for each attempt and are restored for the last. After it, the mean shares replace
    the weights. They include the attempt that decides, so inverse propensity weighting is unbiased.
    """
    has_next = attempt < PROPENSITY_DRAW_COUNT
    key_change = uint64(0)
    if has_next:
        key_change = draws.mix_bits(uint64(attempt)) ^ draws.mix_bits(
            uint64((attempt + 1) % PROPENSITY_DRAW_COUNT)
        )
    for lane in range(len(lanes.random_key)):
        is_final = (not has_next) & (lanes.has_drawn[lane] != 0)
        for arm_index in range(len(arms)):
            arm = arms[arm_index]
            share = arm.weight[lane] / lanes.total_weight[lane]
            arm.redraw_share_sum[lane] = arm.redraw_share_sum[lane] + share if attempt else 0.0
            arm.weight[lane] = (
                arm.redraw_share_sum[lane] / PROPENSITY_DRAW_COUNT if is_final else arm.weight[lane]
            )
        lanes.total_weight[lane] = 1.0 if is_final else lanes.total_weight[lane]
        lanes.random_key[lane] ^= key_change
    return has_next


def _clear_drawn_flags(lanes: LaneRecord) -> None:
    for lane in range(len(lanes.random_key)):
        lanes.has_drawn[lane] = 0.0


def _invalidate_random_propensities(lanes: LaneRecord) -> None:
    for lane in range(len(lanes.random_key)):
        lanes.total_weight[lane] = np.nan if lanes.has_drawn[lane] else lanes.total_weight[lane]


def select_arms(
    strategy: Strategy, context: StepContext, decision: DecisionRecord, ranks: Array | None
) -> None:
    """Set `decision.arm` in every lane.

    If scores are random and their propensities are needed but have no formula, those are estimated from
    `REDRAWS` attempts. Attempt 0 detects random scores, and the last attempt repeats it.
    """
    traits = strategy.traits
    lanes = context.lanes
    has_no_formula = not traits.has_probability_formula
    needs_redraws = traits.declares_propensity | (context.is_traced & has_no_formula)
    compute_best_mean(strategy, context)
    compute_pooled_variance(strategy, context)
    if context.is_traced | context.needs_propensities:
        _clear_drawn_flags(lanes)
    for attempt in range(PROPENSITY_DRAW_COUNT + 1):
        if needs_redraws & traits.has_sweeps:
            _reset_sweep_memory(lanes, attempt == 0)
        _select_once(strategy, context, decision, ranks)
        if not (
            needs_redraws and _has_random_scores(lanes) and _accumulate_redraw(context.arms, lanes, attempt)
        ):
            break
    if context.needs_propensities & (not needs_redraws) & has_no_formula:
        # The weights of a single draw are not propensities, and a hook must not learn from them.
        _invalidate_random_propensities(lanes)


def _record_play(
    arm: ArmRecord, lanes: LaneRecord, decision: DecisionRecord, lane: int, is_played: bool, has_weights: bool
) -> None:
    arm.plays[lane] += 1.0 if is_played else 0.0
    true_mean = arm.true_mean[lane]
    previous_mean = lanes.played_true_mean[lane]
    lanes.played_true_mean[lane] = true_mean if is_played else previous_mean
    if has_weights:
        weight = arm.weight[lane]
        previous_weight = decision.propensity[lane]
        decision.propensity[lane] = weight if is_played else previous_weight


def record_plays(context: StepContext, decision: DecisionRecord) -> None:
    """Count the selected arms as played, and gather their true means and their propensities."""
    arms = context.arms
    lanes = context.lanes
    has_weights = context.is_traced | context.needs_propensities
    if prefers_masked_pass(context):
        for arm_index in range(len(arms)):
            for lane in range(context.lane_count):
                is_played = decision.arm[lane] == arm_index
                _record_play(arms[arm_index], lanes, decision, lane, is_played, has_weights)
    else:
        for lane in range(context.lane_count):
            arm = arms[decision.arm[lane]]
            _record_play(arm, lanes, decision, lane, is_played=True, has_weights=has_weights)
    if has_weights:  # convert the gathered weights to probabilities
        for lane in range(context.lane_count):
            share = decision.propensity[lane] / lanes.total_weight[lane]
            epsilon = lanes.explore_probability[lane]
            decision.propensity[lane] = compute_arm_probability(
                share, epsilon, count_active_arms(context, lane)
            )
