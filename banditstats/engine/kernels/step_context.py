"""One step of a block of repetitions, and the `Arm` and `Round` records that a strategy receives in it."""

from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.engine.kernel_errors import NAN_SCORE, record_error
from banditstats.engine.kernels.memory import read_memory
from banditstats.engine.records import ArmRecord, LaneRecord, RecordArray
from banditstats.engine.state import RunConfig
from banditstats.numba_internals import HAS_AVX512
from banditstats.strategies import Strategy, draws
from banditstats.strategies.arithmetic import inverse_sqrt
from banditstats.strategies.records import SEEDS_PER_ARM, Arm, Memory, Round, compute_arm_probability

# Without the mask registers of AVX-512, a masked pass is slower than indexing even for two arms.
_MAX_MASKED_PASS_ARMS = 8 if HAS_AVX512 else 0

# Each step owns 2**17 positions of a repetition's random stream. These are the offsets of their uses.
_STREAM_BITS_PER_STEP = 17
REWARD_OFFSET = 0
SELECTION_OFFSET = 4
ROW_OFFSET = 6
_FIRST_ARM_OFFSET = 8


class StepContext(NamedTuple):
    """What the stages of one step share.

    It omits the strategy, so that a stage that calls no hook is compiled once for all strategies. After
    inlining, `lane_count` and most flags are constants, and LLVM removes the code that they disable.
    """

    arms: RecordArray[ArmRecord]
    lanes: LaneRecord
    lane_count: int
    step: int
    time: float  # `Round.t`, which differs from `step` only in a replayed log
    horizon: float
    centre: float
    random_ties: bool
    is_binary: bool
    is_traced: bool  # every arm's score and weight must be stored
    has_arm_mask: bool  # arms can be eliminated or unavailable
    needs_propensities: bool
    is_softmax: bool
    has_exploration: bool
    needs_variance: bool
    needs_pooled_variance: bool
    needs_best_mean: bool
    is_contextual: bool
    caches_inverse_root: bool
    arm_memory: Memory
    run_memory: Memory


def create_step_context(
    strategy: Strategy,
    config: RunConfig,
    arms: RecordArray[ArmRecord],
    lanes: LaneRecord,
    step: int,
    time: float,
    is_binary: bool,
    is_traced: bool,
) -> StepContext:
    """Return the context of `step`."""
    traits = strategy.traits
    lane_count = len(lanes.random_key)
    # A single lane can belong to an agent, which masks arms and edits `pulls` outside the kernels.
    is_single_lane = lane_count == 1
    return StepContext(
        arms=arms,
        lanes=lanes,
        lane_count=lane_count,
        step=step,
        time=time,
        horizon=config.horizon,
        centre=config.centre,
        random_ties=config.random_ties,
        is_binary=is_binary,
        is_traced=is_traced,
        has_arm_mask=traits.eliminates_arms | is_single_lane,
        needs_propensities=traits.needs_propensities,
        is_softmax=strategy.softmax,
        has_exploration=traits.has_exploration,
        needs_variance=traits.needs_variance,
        needs_pooled_variance=traits.reads_pooled_variance & (not is_binary),
        needs_best_mean=traits.needs_best_mean,
        is_contextual=traits.is_contextual,
        caches_inverse_root=traits.reads_inverse_sqrt_pulls & (not is_single_lane),
        arm_memory=strategy.arm_memory,
        run_memory=strategy.run_memory,
    )


def derive_seed(random_key: draws.Bits, step: int, offset: int) -> draws.Bits:
    """Return a seed that depends only on the repetition's key, the step and the offset within the step."""
    return draws.advance_bits(random_key, (step << _STREAM_BITS_PER_STEP) + offset)


def derive_lane_seed(context: StepContext, lane: int, offset: int) -> draws.Bits:
    """Return the seed at `offset` in the current step of `lane`."""
    return derive_seed(context.lanes.random_key[lane], context.step, offset)


def validate_score(context: StepContext, lane: int, score: float) -> float:
    """Return a score from the slow path. If it is NaN, record an error and return −∞."""
    if score != score:
        record_error(context.lanes, lane, context.step, NAN_SCORE)
    return score if score == score else -np.inf


def prefers_masked_pass(context: StepContext) -> bool:
    """Return whether a vectorised pass over all arms is faster than indexing one arm in each lane."""
    return (context.lane_count > 1) & (len(context.arms) <= _MAX_MASKED_PASS_ARMS)


def is_active(context: StepContext, arm_index: int, lane: int) -> bool:
    """Return whether the arm can be selected."""
    is_unmasked: bool = context.arms[arm_index].is_masked[lane] == 0
    return (not context.has_arm_mask) | is_unmasked


def count_active_arms(context: StepContext, lane: int) -> float:
    """Return the number of arms that can be selected."""
    return context.lanes.active_arm_count[lane] if context.has_arm_mask else np.float64(len(context.arms))


def compute_variance[Values: (float, Array)](
    pulls: Values, total: Values, squares: Values, centre: float
) -> Values:
    """Return the population variance from the fields of `RewardSums`."""
    offset = total / pulls - centre
    variance: Values = np.maximum(squares / pulls - offset * offset, 0.0)
    return variance


def _compute_arm_variance(context: StepContext, arm: ArmRecord, lane: int) -> float:
    """Return the variance of an arm's rewards. The stored mean saves a division over `compute_variance`."""
    if not context.needs_variance:
        return np.nan
    offset = arm.estimate[lane] - context.centre
    return max(arm.squares[lane] / arm.pulls[lane] - offset * offset, 0.0) if arm.pulls[lane] > 0 else 0.0


def _compute_overall_variance(context: StepContext, lane: int) -> float:
    if not context.needs_variance:
        return np.nan
    lanes = context.lanes
    pulls: float = lanes.pulls[lane]
    return (
        compute_variance(pulls, lanes.total[lane], lanes.squares[lane], context.centre) if pulls > 0 else 0.0
    )


def build_arm(context: StepContext, arm_index: int, lane: int, is_slow_path: bool) -> Arm:
    """Return the `Arm` that hooks receive. LLVM removes the fields that a hook does not read."""
    arm = context.arms[arm_index]
    lanes = context.lanes
    active_count = count_active_arms(context, lane)
    total_weight = lanes.total_weight[lane]
    share = arm.weight[lane] / total_weight if total_weight != 0 else 1 / active_count
    probability = np.nan
    if context.needs_propensities:
        probability = compute_arm_probability(share, lanes.explore_probability[lane], active_count)
    return Arm(  # type: ignore[call-arg]  # mypy counts the methods that Arm shares with Luck as fields
        position=arm_index,
        plays=arm.plays[lane],
        pulls=arm.pulls[lane],
        total=arm.total[lane],
        mean=arm.estimate[lane],
        variance=_compute_arm_variance(context, arm, lane),
        memory=read_memory(context.arm_memory, arm.memory, lane),
        chance=probability,
        uncertainty=arm.uncertainty[lane] if context.is_contextual else np.nan,
        seed=derive_lane_seed(context, lane, _FIRST_ARM_OFFSET + arm_index * SEEDS_PER_ARM),
        is_slow_path=is_slow_path,
        has_drawn=lanes.has_drawn,
        lane=lane if context.needs_propensities | context.is_traced else -1,
        cached_inverse_sqrt_pulls=arm.inverse_root_pulls[lane]
        if context.caches_inverse_root
        else inverse_sqrt(arm.pulls[lane]),
    )


def build_round(context: StepContext, lane: int) -> Round:
    """Return the `Round` that hooks receive."""
    lanes = context.lanes
    return Round(
        t=context.time,
        arms=count_active_arms(context, lane),
        horizon=max(context.horizon, context.time),
        binary=context.is_binary,
        pulls=lanes.pulls[lane],
        variance=_compute_overall_variance(context, lane),
        best_mean=lanes.best_mean[lane] if context.needs_best_mean else np.nan,
        memory=read_memory(context.run_memory, lanes.memory, lane),
        all_arms=np.float64(len(context.arms)),
        pooled_variance=lanes.pooled_variance[lane] if context.needs_pooled_variance else np.nan,
    )
