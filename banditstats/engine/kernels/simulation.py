"""The kernel of a simulation: select an arm, sample its reward and update the strategy, step by step."""

import numpy as np

from banditstats.engine.kernel_errors import INVALID_MEAN, INVALID_REWARD, record_error
from banditstats.engine.kernels.learning import apply_rewards
from banditstats.engine.kernels.memory import get_block
from banditstats.engine.kernels.recording import (
    Checkpoints,
    accumulate_regret,
    find_next_checkpoint,
    record_checkpoint,
    record_state,
)
from banditstats.engine.kernels.regression import predict_rewards
from banditstats.engine.kernels.selection import record_plays, select_arms
from banditstats.engine.kernels.step_context import (
    REWARD_OFFSET,
    ROW_OFFSET,
    StepContext,
    create_step_context,
    derive_lane_seed,
    derive_seed,
)
from banditstats.engine.records import VECTOR_SIZE, DecisionRecord, LaneRecord
from banditstats.engine.state import RunConfig, State
from banditstats.environments.samplers import RewardSampler
from banditstats.strategies.base import Strategy


def _sample_context(context: StepContext, sampler: RewardSampler, decision: DecisionRecord) -> int:
    """Set each lane's context row and the true means, and return the row's index in `upcoming_rows`."""
    lanes = context.lanes
    row_count = lanes.sampled_row_count[0]
    lanes.sampled_row_count[0] = row_count + 1
    upcoming_index: int = row_count & (VECTOR_SIZE - 1)
    if sampler.has_contexts:
        if upcoming_index == 0:
            for index in range(VECTOR_SIZE):
                for lane in range(context.lane_count):
                    seed = derive_seed(lanes.random_key[lane], row_count + index, ROW_OFFSET)
                    lanes.upcoming_rows[index][lane] = sampler.sample_row(seed, lanes, lane)
        for lane in range(context.lane_count):
            row = lanes.upcoming_rows[upcoming_index][lane]
            decision.row[lane] = row
            lanes.row[lane] = row
    sampler.update_means(context.arms, lanes, context.step)
    return upcoming_index


def _sample_rewards(context: StepContext, sampler: RewardSampler, decision: DecisionRecord) -> None:
    lanes = context.lanes
    if sampler.has_noise:
        for lane in range(context.lane_count):
            lanes.noise[lane] = sampler.sample_noise(derive_lane_seed(context, lane, REWARD_OFFSET))
    for lane in range(context.lane_count):
        seed = derive_lane_seed(context, lane, REWARD_OFFSET)
        reward = sampler.sample_reward(
            decision.arm[lane], lanes.played_true_mean[lane], context.step, seed, lanes, lane
        )
        decision.reward[lane] = reward
        lanes.cumulative_reward[lane] += reward
    if sampler.needs_validation:
        for lane in range(context.lane_count):
            is_max_valid = sampler.is_in_support(lanes.max_true_mean[lane], False)
            is_min_valid = sampler.is_in_support(lanes.min_true_mean[lane], False)
            if not (is_max_valid & is_min_valid):
                record_error(lanes, lane, context.step, INVALID_MEAN)
            if not sampler.is_in_support(decision.reward[lane], sampler.is_binary):
                record_error(lanes, lane, context.step, INVALID_REWARD)


def _record_totals(
    context: StepContext, checkpoints: Checkpoints, index: int, block: int, has_drift: bool
) -> int:
    """Record the checkpoint at `index` if this step completes it, and return the next checkpoint's index.

    Regret is accumulated only at checkpoints, unless the true means change at every step.
    """
    is_checkpoint = context.step + 1 == checkpoints.steps[index]
    if is_checkpoint | has_drift:
        accumulate_regret(context.arms, context.lanes)
    if is_checkpoint:
        record_checkpoint(context.arms, context.lanes, checkpoints, index, block)
        return index + 1
    return index


def simulate_steps(
    strategy: Strategy,
    sampler: RewardSampler,
    config: RunConfig,
    state: State,
    start: int,
    stop: int,
    checkpoints: Checkpoints,
    history: State,
) -> None:
    """Simulate the steps in `range(start, stop)` in every block of `state`.

    If `history` is not empty and the blocks have one lane, it receives the state behind each decision.
    """
    block_count = len(state.lanes)
    is_binary = sampler.is_binary
    for block in range(block_count):
        arms = get_block(state.arms, block, block_count)
        lanes: LaneRecord = state.lanes[block]
        queue = get_block(state.queue, block, block_count)
        window = get_block(state.window, block, block_count)
        ranks = get_block(state.ranks, block, block_count)
        is_traced = (len(history.queue) > 0) & (len(lanes.random_key) == 1)
        checkpoint_index = find_next_checkpoint(checkpoints, start)

        # Counters replace the modulo operations that would otherwise run at every step.
        steps_until_update = config.batch - start % config.batch
        update_count = max(0, start - start % config.batch - config.delay)
        queue_head = update_count % len(queue)
        queue_tail = start % len(queue)

        for step in range(start, stop):
            decision: DecisionRecord = queue[queue_tail]
            context = create_step_context(
                strategy, config, arms, lanes, step, np.float64(step), is_binary, is_traced
            )
            while True:  # a replayed log rejects decisions until one matches the logged arm
                upcoming_index = _sample_context(context, sampler, decision)
                predict_rewards(strategy, context, upcoming_index, state.models)
                select_arms(strategy, context, decision, ranks)
                if sampler.accepts_arm(decision.arm[0], lanes):
                    break
            if is_traced:
                record_state(arms, lanes, history, step - start)
            record_plays(context, decision)
            _sample_rewards(context, sampler, decision)
            if is_traced:
                history.queue[step - start] = decision
            queue_tail = queue_tail + 1 if queue_tail + 1 < len(queue) else 0

            steps_until_update -= 1
            if steps_until_update == 0:
                steps_until_update = config.batch
                next_context = create_step_context(
                    strategy, config, arms, lanes, step + 1, np.float64(step + 1), is_binary, is_traced=False
                )
                while update_count + config.delay <= step:
                    apply_rewards(strategy, next_context, queue[queue_head], window, state.models, ranks)
                    update_count += 1
                    queue_head = queue_head + 1 if queue_head + 1 < len(queue) else 0

            checkpoint_index = _record_totals(
                context, checkpoints, checkpoint_index, block, sampler.updates_means
            )
