"""The configuration and the mutable state of a run, and their allocation."""

import functools
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, allocate_aligned_zeros
from banditstats.engine.kernels.tie_breaking import compute_tie_salts
from banditstats.engine.models import Models
from banditstats.engine.records import ArmRecord, DecisionRecord, LaneRecord, create_dtype
from banditstats.strategies import Strategy, draws

BLOCK_LANE_COUNT = 32  # lanes in a full block
NO_ARM = -1
MAX_STEP = 2**46  # positions in the random stream must fit in a signed 64-bit integer
MAX_HISTORY_ARM_RECORDS = 30_000  # in one chunk of a recorded history


class RunConfig(NamedTuple):
    """The settings that are constant during a run.

    Attributes:
        horizon: The planned number of plays, or 0 if it is unknown.
        random_ties: Whether ties are broken at random. Otherwise the lowest arm index wins.
        binary: Whether every reward is 0 or 1. Simulation kernels use their sampler's constant instead.
        centre: The value that is subtracted from rewards before squaring, to avoid cancellation.
        batch: The number of steps between two updates of the strategy.
        delay: The number of steps until a reward is observable.
    """

    horizon: float
    random_ties: bool
    binary: bool = True
    centre: float = 0.0
    batch: int = 1
    delay: int = 0


class State(NamedTuple):
    """The state of one or more blocks of lanes. Each array concatenates the blocks.

    Attributes:
        arms: An `ArmRecord` for each arm.
        lanes: One `LaneRecord`.
        queue: A ring buffer of `DecisionRecord`s whose rewards the strategy has not observed.
        window: A ring buffer of the `DecisionRecord`s in the strategy's sliding window.
        models: The regression models of a contextual strategy.
        ranks: The scores that `incremental_argmax` keeps between steps, if it is used.
    """

    arms: Array
    lanes: Array
    queue: Array
    window: Array
    models: Models | None = None
    ranks: Array | None = None


def create_state(
    strategy: Strategy, arm_count: int, random_keys: Array, *, queue_length: int = 1, window_length: int = 0
) -> State:
    """Return the state before the first play. `random_keys` has shape (lane,) or (block, lane)."""
    block_count, lane_count = np.atleast_2d(random_keys).shape
    arm_memory = np.array(strategy.arm_memory, float).reshape(-1, 1)
    run_memory = np.array(strategy.run_memory, float).reshape(-1, 1)
    arm_dtype = create_dtype(ArmRecord, lane_count, len(arm_memory))
    lane_dtype = create_dtype(LaneRecord, lane_count, len(run_memory))
    decision_dtype = create_dtype(DecisionRecord, lane_count)
    state = State(
        arms=allocate_aligned_zeros(block_count * arm_count, arm_dtype),
        lanes=allocate_aligned_zeros(block_count, lane_dtype),
        queue=allocate_aligned_zeros(block_count * queue_length, decision_dtype),
        window=allocate_aligned_zeros(block_count * window_length, decision_dtype),
    )
    arms = ArmRecord(state.arms.reshape(block_count, arm_count))
    arms.tie_salt = compute_tie_salts(arm_count)
    arms.memory = arm_memory
    lanes = LaneRecord(state.lanes)
    lanes.random_key = random_keys
    lanes.memory = run_memory
    lanes.active_arm_count[:] = arm_count
    DecisionRecord(state.window).arm[:] = NO_ARM
    return state


def allocate_history(state: State, step_count: int) -> State:
    """Return buffers for a copy of a single-lane `state`, and its decision, at each of `step_count` steps."""
    return State(
        arms=np.zeros(step_count * len(state.arms), state.arms.dtype),
        lanes=np.zeros(step_count, state.lanes.dtype),
        queue=np.zeros(step_count, state.queue.dtype),
        window=np.zeros(0, state.window.dtype),
    )


def derive_repetition_keys(seed: int, first: int, count: int) -> Array:
    """Return the random keys of `count` repetitions. Each depends only on `seed` and its repetition index."""
    repetition_indices = np.arange(first, first + count)
    keys: Array = draws.mix_bits(draws.advance_bits(_derive_root_key(seed), repetition_indices))
    return keys


@functools.lru_cache(maxsize=64)
def _derive_root_key(seed: int) -> np.uint64:
    return np.uint64(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])


def merge_blocks(values: Array, block_count: int) -> Array:
    """Copy an `ArmRecord` field from shape (block × arm, lane) to shape (arm, block × lane)."""
    by_block = values.reshape(block_count, -1, values.shape[-1])
    arm_count = by_block.shape[1]
    return by_block.swapaxes(0, 1).copy().reshape(arm_count, -1)
