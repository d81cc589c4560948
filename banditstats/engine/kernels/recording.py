"""The outputs of a kernel: regret, the totals at checkpoints, and the history of a single lane."""

from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.engine.records import ArmRecord, LaneRecord, RecordArray
from banditstats.engine.state import State


class Checkpoints(NamedTuple):
    """Cumulative totals at each checkpoint. Lanes that only pad the last block are excluded."""

    steps: Array  # (checkpoint + 1,); the last is a sentinel beyond the horizon
    regret: Array  # (checkpoint, repetition)
    reward: Array  # (checkpoint, repetition)
    plays: Array  # (checkpoint, arm), summed over repetitions
    best_plays: Array  # (checkpoint,), summed over repetitions
    best_totals: Array  # (checkpoint,), summed over repetitions
    max_regret: Array  # (checkpoint,), the maximum over repetitions


def find_next_checkpoint(checkpoints: Checkpoints, step: int) -> int:
    """Return the index of the first checkpoint after `step`."""
    index = 0
    while checkpoints.steps[index] <= step:
        index += 1
    return index


def accumulate_regret(arms: RecordArray[ArmRecord], lanes: LaneRecord) -> None:
    """Add the regret of the plays since the last call. The true means must not have changed since then."""
    for arm_index in range(len(arms)):
        arm = arms[arm_index]
        for lane in range(len(lanes.random_key)):
            new_plays = arm.plays[lane] - arm.accounted_plays[lane]
            gap = lanes.max_true_mean[lane] - arm.true_mean[lane]
            lanes.regret[lane] += new_plays * gap
            lanes.best_plays[lane] += new_plays if gap == 0 else 0.0
            lanes.best_total[lane] += new_plays * lanes.max_true_mean[lane]
            lanes.max_regret[lane] += new_plays * (lanes.max_true_mean[lane] - lanes.min_true_mean[lane])
            arm.accounted_plays[lane] = arm.plays[lane]


def record_checkpoint(
    arms: RecordArray[ArmRecord], lanes: LaneRecord, checkpoints: Checkpoints, index: int, block: int
) -> None:
    """Add the totals of `block` to the checkpoint at `index`."""
    first_repetition = block * len(lanes.random_key)
    repetition_count = min(len(lanes.random_key), checkpoints.regret.shape[1] - first_repetition)
    best_plays = 0.0
    max_regret = 0.0
    for lane in range(repetition_count):
        checkpoints.regret[index, first_repetition + lane] = lanes.regret[lane]
        checkpoints.reward[index, first_repetition + lane] = lanes.cumulative_reward[lane]
        checkpoints.best_totals[index] += lanes.best_total[lane]
        best_plays += lanes.best_plays[lane]
        max_regret = max(max_regret, lanes.max_regret[lane])
    checkpoints.best_plays[index] += best_plays
    checkpoints.max_regret[index] = max(checkpoints.max_regret[index], max_regret)
    for arm_index in range(len(arms)):
        plays = np.int64(0)  # LLVM vectorises a sum of integers, but not one of floats
        for lane in range(repetition_count):
            plays += np.int64(arms[arm_index].plays[lane])
        checkpoints.plays[index, arm_index] += plays


def record_state(arms: RecordArray[ArmRecord], lanes: LaneRecord, history: State, row: int) -> None:
    """Copy the records of a single lane to `row` of `history`."""
    history.lanes[row] = lanes
    for arm_index in range(len(arms)):
        history.arms[row * len(arms) + arm_index] = arms[arm_index]
