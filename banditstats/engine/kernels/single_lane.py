"""The kernels of one repetition whose rewards come from the caller: those of an agent, and log replay."""

from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.engine.kernels.learning import apply_rewards
from banditstats.engine.kernels.recording import record_state
from banditstats.engine.kernels.regression import predict_rewards
from banditstats.engine.kernels.selection import record_plays, select_arms
from banditstats.engine.kernels.step_context import create_step_context
from banditstats.engine.records import ArmRecord, DecisionRecord, LaneRecord
from banditstats.engine.state import NO_ARM, RunConfig, State
from banditstats.strategies.base import Strategy


class LoggedDecisions(NamedTuple):
    """The decisions of an external system. Each array has shape (step,).

    Attributes:
        arm: The index of the played arm.
        reward: Its reward, or NaN if none was observed.
        propensity: The propensity that updates use. Replay replaces each NaN with the strategy's own.
        observed_count: The number of leading rows whose rewards were observed before the decision.
        time: The decision's `Round.t`.
    """

    arm: Array
    reward: Array
    propensity: Array
    observed_count: Array
    time: Array


def select_one(
    strategy: Strategy, config: RunConfig, state: State, step: int
) -> tuple[int, float, float, float]:
    """Select an arm without counting it as played.

    Returns:
        The arm index (`NO_ARM` after an error), and the lane's `total_weight`, `explore_probability` and
        `active_arm_count`. numba returns a plain tuple faster than a named one.
    """
    lanes: LaneRecord = state.lanes[0]
    decision: DecisionRecord = state.queue[0]
    lanes.error_step[0] = 0
    context = create_step_context(
        strategy, config, state.arms, lanes, step, np.float64(step), config.binary, is_traced=True
    )
    predict_rewards(strategy, context, 0, state.models)
    select_arms(strategy, context, decision, None)
    arm_index = NO_ARM if lanes.error_step[0] else decision.arm[0]
    return arm_index, lanes.total_weight[0], lanes.explore_probability[0], lanes.active_arm_count[0]


def update_one(
    strategy: Strategy,
    config: RunConfig,
    state: State,
    step: int,
    arm_index: int,
    reward: float,
    propensity: float,
) -> None:
    """Update the strategy with one reward."""
    decision: DecisionRecord = state.queue[0]
    decision.arm[0] = arm_index
    decision.reward[0] = reward
    decision.propensity[0] = propensity
    context = create_step_context(
        strategy, config, state.arms, state.lanes[0], step, np.float64(step), config.binary, is_traced=False
    )
    apply_rewards(strategy, context, decision, state.window, state.models, None)


def update_many(
    strategy: Strategy,
    config: RunConfig,
    state: State,
    step: int,
    arm_indices: Array,
    rewards: Array,
    propensities: Array,
) -> None:
    """Count external plays and apply their rewards. Each play uses its own row of `state.models.contexts`."""
    lanes: LaneRecord = state.lanes[0]
    decision: DecisionRecord = state.queue[0]
    for row in range(len(arm_indices)):
        lanes.upcoming_rows[0][0] = row
        decision.row[0] = row
        if (
            strategy.traits.updates_every_arm_memory
        ):  # that hook may read `Arm.chance`, which a selection sets
            select_one(strategy, config, state, step + row)
        arm: ArmRecord = state.arms[arm_indices[row]]
        arm.plays[0] += 1
        update_one(strategy, config, state, step + row + 1, arm_indices[row], rewards[row], propensities[row])
    lanes.upcoming_rows[0][0] = 0
    decision.row[0] = 0


def replay_steps(
    strategy: Strategy,
    config: RunConfig,
    state: State,
    log: LoggedDecisions,
    start: int,
    stop: int,
    history: State,
) -> None:
    """For each step in `range(start, stop)`, record the strategy's decision state and play the logged arm."""
    lanes: LaneRecord = state.lanes[0]
    decision: DecisionRecord = state.queue[0]
    for step in range(start, stop):
        for row in range(log.observed_count[max(step - 1, 0)], log.observed_count[step]):
            decision.row[0] = row
            reward = log.reward[row]
            if reward == reward:  # not NaN
                update_one(strategy, config, state, step, log.arm[row], reward, log.propensity[row])
        context = create_step_context(
            strategy, config, state.arms, lanes, step, log.time[step], config.binary, is_traced=True
        )
        lanes.upcoming_rows[0][0] = step
        predict_rewards(strategy, context, 0, state.models)
        select_arms(strategy, context, decision, None)
        record_state(state.arms, lanes, history, step - start)
        decision.arm[0] = log.arm[step]
        record_plays(context, decision)
        if log.propensity[step] != log.propensity[step]:  # NaN
            log.propensity[step] = decision.propensity[0]
