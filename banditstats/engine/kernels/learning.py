"""The update of a strategy's state with one reward in every lane."""

from banditstats.arrays import Array
from banditstats.engine.kernels.incremental_argmax import update_ranks
from banditstats.engine.kernels.memory import flatten_memory, write_memory
from banditstats.engine.kernels.regression import update_models
from banditstats.engine.kernels.stages import only_if
from banditstats.engine.kernels.step_context import StepContext, build_arm, build_round, prefers_masked_pass
from banditstats.engine.kernels.tie_breaking import ARM_INDEX_MASK
from banditstats.engine.models import Models
from banditstats.engine.records import MIN_PULLS, DecisionRecord, RecordArray, RewardSums
from banditstats.strategies import Strategy
from banditstats.strategies.arithmetic import inverse_sqrt
from banditstats.strategies.records import Outcome


def _add_reward(context: StepContext, sums: RewardSums, lane: int, reward: float, weight: float) -> None:
    """Add `reward` with `weight` 1, remove it with −1, or leave the sums unchanged with 0."""
    sums.pulls[lane] += weight
    sums.total[lane] += weight * reward
    if context.needs_variance:
        sums.squares[lane] += weight * (reward - context.centre) * (reward - context.centre)


def _update_arm(context: StepContext, arm_index: int, lane: int, reward: float, weight: float) -> None:
    arm = context.arms[arm_index]
    _add_reward(context, arm, lane, reward, weight)
    if weight < 0:  # clear the rounding error of an arm that has no reward left in the window
        has_rewards = arm.pulls[lane] > 0
        arm.total[lane] = arm.total[lane] if has_rewards else 0.0
        arm.squares[lane] = arm.squares[lane] if has_rewards else 0.0
    arm.estimate[lane] = arm.total[lane] / max(arm.pulls[lane], MIN_PULLS)


def _scale_sums(sums: RewardSums, factor: float) -> None:
    for lane in range(len(sums.pulls)):
        sums.pulls[lane] *= factor
        sums.total[lane] *= factor
        sums.squares[lane] *= factor


@only_if(lambda traits: traits.has_discount)
def _apply_discount(strategy: Strategy, context: StepContext) -> None:
    discount = strategy.retention()
    _scale_sums(context.lanes, discount)
    for arm_index in range(len(context.arms)):
        _scale_sums(context.arms[arm_index], discount)


@only_if(lambda traits: traits.has_sliding_window)
def _advance_window(
    strategy: Strategy, context: StepContext, decision: DecisionRecord, window: RecordArray[DecisionRecord]
) -> None:
    """Replace the oldest entry of the sliding window. Its arm is `NO_ARM` until the window is full."""
    if not len(window):
        return
    lanes = context.lanes
    update_count = lanes.window_update_count[0]
    oldest = window[update_count % len(window)]
    is_full = update_count >= len(window)
    lanes.window_update_count[0] = update_count + 1
    if prefers_masked_pass(context):
        for arm_index in range(len(context.arms)):
            for lane in range(context.lane_count):
                weight = -1.0 if oldest.arm[lane] == arm_index else 0.0
                _update_arm(context, arm_index, lane, oldest.reward[lane], weight)
    else:
        for lane in range(context.lane_count):
            if oldest.arm[lane] >= 0:
                _update_arm(context, oldest.arm[lane] & ARM_INDEX_MASK, lane, oldest.reward[lane], -1.0)
    for lane in range(context.lane_count):
        _add_reward(context, lanes, lane, oldest.reward[lane], -1.0 if is_full else 0.0)
        oldest.arm[lane] = decision.arm[lane]
        oldest.reward[lane] = decision.reward[lane]


def _update_arm_memory(
    strategy: Strategy,
    context: StepContext,
    decision: DecisionRecord,
    arm_index: int,
    lane: int,
    is_played: bool,
) -> None:
    arm = build_arm(context, arm_index, lane, is_slow_path=True)
    memory = strategy.remember(
        arm, build_round(context, lane), decision.reward[lane], decision.propensity[lane]
    )
    write_memory(flatten_memory(memory, strategy.arm_memory), context.arms[arm_index].memory, lane, is_played)


@only_if(lambda traits: traits.updates_played_arm_memory)
def _update_played_arm_memory(strategy: Strategy, context: StepContext, decision: DecisionRecord) -> None:
    if prefers_masked_pass(context):
        for arm_index in range(len(context.arms)):
            for lane in range(context.lane_count):
                is_played = decision.arm[lane] == arm_index
                _update_arm_memory(strategy, context, decision, arm_index, lane, is_played)
    else:
        for lane in range(context.lane_count):
            played_arm = decision.arm[lane] & ARM_INDEX_MASK
            _update_arm_memory(strategy, context, decision, played_arm, lane, is_played=True)


@only_if(lambda traits: traits.updates_every_arm_memory)
def _update_every_arm_memory(strategy: Strategy, context: StepContext, decision: DecisionRecord) -> None:
    for arm_index in range(len(context.arms)):
        for lane in range(context.lane_count):
            outcome = Outcome(decision.arm[lane], decision.reward[lane], decision.propensity[lane])
            arm = build_arm(context, arm_index, lane, is_slow_path=True)
            memory = strategy.remember_every(arm, build_round(context, lane), outcome)
            values = flatten_memory(memory, strategy.arm_memory)
            write_memory(values, context.arms[arm_index].memory, lane, is_enabled=True)


@only_if(lambda traits: traits.updates_run_memory)
def _update_run_memory(strategy: Strategy, context: StepContext, decision: DecisionRecord) -> None:
    for lane in range(context.lane_count):
        outcome = Outcome(decision.arm[lane], decision.reward[lane], decision.propensity[lane])
        memory = strategy.remember_run(build_round(context, lane), outcome)
        write_memory(flatten_memory(memory, strategy.run_memory), context.lanes.memory, lane, is_enabled=True)


def _add_and_gather(
    context: StepContext, decision: DecisionRecord, arm_index: int, lane: int, is_played: bool
) -> None:
    arm = context.arms[arm_index]
    lanes = context.lanes
    _add_reward(context, arm, lane, decision.reward[lane], 1.0 if is_played else 0.0)
    previous_total = lanes.updated_total[lane]
    previous_pulls = lanes.updated_pulls[lane]
    total = arm.total[lane]
    pulls = arm.pulls[lane]
    lanes.updated_total[lane] = total if is_played else previous_total
    lanes.updated_pulls[lane] = pulls if is_played else previous_pulls


def _scatter_mean(context: StepContext, arm_index: int, lane: int, is_played: bool) -> None:
    arm = context.arms[arm_index]
    mean = context.lanes.updated_mean[lane]
    previous_mean = arm.estimate[lane]
    arm.estimate[lane] = mean if is_played else previous_mean
    if context.caches_inverse_root:
        root = context.lanes.updated_inverse_root[lane]
        previous_root = arm.inverse_root_pulls[lane]
        arm.inverse_root_pulls[lane] = root if is_played else previous_root


def _update_arms_vectorised(context: StepContext, decision: DecisionRecord) -> None:
    """Gather each lane's played arm, divide in one vectorised loop, and scatter the results."""
    lanes = context.lanes
    # Exactly one of each pair of loops below has iterations.
    is_masked_pass = prefers_masked_pass(context)
    masked_arm_count = len(context.arms) if is_masked_pass else 0
    indexed_lane_count = 0 if is_masked_pass else context.lane_count
    for arm_index in range(masked_arm_count):
        for lane in range(context.lane_count):
            _add_and_gather(context, decision, arm_index, lane, decision.arm[lane] == arm_index)
    for lane in range(indexed_lane_count):
        _add_and_gather(context, decision, decision.arm[lane] & ARM_INDEX_MASK, lane, is_played=True)
    for lane in range(context.lane_count):
        lanes.updated_mean[lane] = lanes.updated_total[lane] / lanes.updated_pulls[lane]
        if context.caches_inverse_root:
            lanes.updated_inverse_root[lane] = inverse_sqrt(lanes.updated_pulls[lane])
    for arm_index in range(masked_arm_count):
        for lane in range(context.lane_count):
            _scatter_mean(context, arm_index, lane, decision.arm[lane] == arm_index)
    for lane in range(indexed_lane_count):
        _scatter_mean(context, decision.arm[lane] & ARM_INDEX_MASK, lane, is_played=True)


def _update_sums(context: StepContext, decision: DecisionRecord) -> None:
    for lane in range(context.lane_count):
        _add_reward(context, context.lanes, lane, decision.reward[lane], 1.0)
    if prefers_masked_pass(context) | context.caches_inverse_root:
        _update_arms_vectorised(context, decision)
    else:
        for lane in range(context.lane_count):
            _update_arm(context, decision.arm[lane] & ARM_INDEX_MASK, lane, decision.reward[lane], 1.0)


def apply_rewards(
    strategy: Strategy,
    context: StepContext,
    decision: DecisionRecord,
    window: RecordArray[DecisionRecord],
    models: Models | None,
    ranks: Array | None,
) -> None:
    """Update every lane with the reward of `decision`. Hooks run after the sums include it."""
    _apply_discount(strategy, context)
    _advance_window(strategy, context, decision, window)
    update_models(strategy, context, decision, models)
    _update_sums(context, decision)
    _update_played_arm_memory(strategy, context, decision)
    _update_every_arm_memory(strategy, context, decision)
    _update_run_memory(strategy, context, decision)
    update_ranks(strategy, context, decision, ranks)
