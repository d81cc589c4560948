"""The passes over all arms that precede a decision: shared statistics, sweeps and arm elimination."""

import numpy as np

from banditstats.engine.kernel_errors import NAN_MEMORY, TOO_MANY_SWEEPS, record_error
from banditstats.engine.kernels.memory import flatten_memory, has_nan, write_memory
from banditstats.engine.kernels.stages import only_if
from banditstats.engine.kernels.step_context import StepContext, build_arm, build_round, is_active
from banditstats.engine.records import MIN_PULLS
from banditstats.errors import MAX_SWEEPS
from banditstats.strategies import Strategy

_ROUNDING_TOLERANCE = 1e-14  # relative to a sum of squares; an arm with constant rewards must contribute 0


@only_if(lambda traits: traits.needs_best_mean)
def compute_best_mean(strategy: Strategy, context: StepContext) -> None:
    """Set each lane's largest mean among the active arms."""
    lanes = context.lanes
    for lane in range(context.lane_count):
        lanes.best_mean[lane] = -np.inf
    for arm_index in range(len(context.arms)):
        for lane in range(context.lane_count):
            mean = context.arms[arm_index].estimate[lane] if is_active(context, arm_index, lane) else -np.inf
            lanes.best_mean[lane] = max(lanes.best_mean[lane], mean)


@only_if(lambda traits: traits.reads_pooled_variance)
def compute_pooled_variance(strategy: Strategy, context: StepContext) -> None:
    """Set each lane's within-arm variance. It is derived from the arms' sums, so it is not saved state."""
    if not context.needs_pooled_variance:
        return
    lanes = context.lanes
    for lane in range(context.lane_count):
        lanes.pooled_variance[lane] = 0.0
    for arm_index in range(len(context.arms)):
        arm = context.arms[arm_index]
        for lane in range(context.lane_count):
            offset = arm.estimate[lane] - context.centre
            residual_squares = arm.squares[lane] - arm.pulls[lane] * offset * offset
            is_significant = residual_squares > _ROUNDING_TOLERANCE * arm.squares[lane]
            lanes.pooled_variance[lane] += residual_squares if is_significant else 0.0
    for lane in range(context.lane_count):
        weight = 1 / max(lanes.pulls[lane], MIN_PULLS)
        within_variance = lanes.pooled_variance[lane] * weight
        # While every arm's rewards are constant, only the differences between arms give a scale.
        offset = lanes.total[lane] * weight - context.centre
        total_variance = lanes.squares[lane] * weight - offset * offset
        is_significant = total_variance > _ROUNDING_TOLERANCE * lanes.squares[lane] * weight
        total_variance = total_variance if is_significant else 0.0
        lanes.pooled_variance[lane] = within_variance if within_variance > 0 else total_variance


def _visit_arm(
    strategy: Strategy, context: StepContext, arm_index: int, lane: int, is_slow_path: bool
) -> bool:
    """Store the result of `visit_arm` unless it contains NaN, and return whether it does."""
    is_due: bool = (context.lanes.is_sweeping[lane] != 0) & is_active(context, arm_index, lane)
    memory = strategy.visit_arm(build_arm(context, arm_index, lane, is_slow_path), build_round(context, lane))
    values = flatten_memory(memory, strategy.run_memory)
    is_nan = has_nan(values)
    write_memory(values, context.lanes.memory, lane, is_due & (not is_nan))
    return is_due & is_nan


def _visit_arms(strategy: Strategy, context: StepContext) -> None:
    lanes = context.lanes
    for arm_index in range(len(context.arms)):
        nan_count = 0
        for lane in range(context.lane_count):
            is_nan = _visit_arm(strategy, context, arm_index, lane, is_slow_path=False)
            lanes.needs_slow_visit[lane] = 1.0 if is_nan else 0.0
            nan_count += is_nan
        if not nan_count:
            continue
        for lane in range(context.lane_count):
            if lanes.needs_slow_visit[lane] and _visit_arm(
                strategy, context, arm_index, lane, is_slow_path=True
            ):
                record_error(lanes, lane, context.step, NAN_MEMORY)


@only_if(lambda traits: traits.eliminates_arms)
def _eliminate_arms(strategy: Strategy, context: StepContext) -> None:
    lanes = context.lanes
    for arm_index in range(len(context.arms)):
        for lane in range(context.lane_count):
            can_eliminate = lanes.is_sweeping[lane] and lanes.active_arm_count[lane] > 1
            if not (can_eliminate and is_active(context, arm_index, lane)):
                continue
            arm = build_arm(context, arm_index, lane, is_slow_path=True)
            if not strategy.stays_on(arm, build_round(context, lane)):
                context.arms[arm_index].is_eliminated[lane] = 1.0
                context.arms[arm_index].is_masked[lane] = 1.0
                lanes.active_arm_count[lane] -= 1


@only_if(lambda traits: traits.has_sweeps)
def run_sweeps(strategy: Strategy, context: StepContext) -> None:
    """Sweep over the arms in each lane until `wants_sweep` returns False for that lane."""
    lanes = context.lanes
    for sweep_count in range(MAX_SWEEPS):
        sweeping_lane_count = 0
        for lane in range(context.lane_count):
            has_not_finished = (sweep_count == 0) | (lanes.is_sweeping[lane] != 0)
            # Skip a lane with an error, or it would reach MAX_SWEEPS at every step until that is raised.
            can_sweep = has_not_finished & (lanes.error_step[lane] == 0)
            is_sweeping = can_sweep & bool(strategy.wants_sweep(build_round(context, lane), sweep_count))
            lanes.is_sweeping[lane] = 1.0 if is_sweeping else 0.0
            sweeping_lane_count += is_sweeping
        if not sweeping_lane_count:
            return
        for lane in range(context.lane_count):
            values = flatten_memory(strategy.begin_sweep(build_round(context, lane)), strategy.run_memory)
            write_memory(values, lanes.memory, lane, lanes.is_sweeping[lane] != 0)
        _visit_arms(strategy, context)
        _eliminate_arms(strategy, context)
    for lane in range(context.lane_count):
        if lanes.is_sweeping[lane]:
            record_error(lanes, lane, context.step, TOO_MANY_SWEEPS)
