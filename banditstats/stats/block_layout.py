"""Choose the strata and the clusters of a switchback's blocks.

A *cycle* is a day for blocks shorter than that, and a week for blocks of a day. A *slot* is a block's index
within its cycle.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from banditstats.stats.block_grid import DAY, HOUR, BlockSequence

type ClusterKind = Literal["cycle", "window", "block", "slot"]

_DAYS_PER_WEEK = 7
_HOURS_PER_DAY = 24
_MIN_UNDATED_CYCLES = 4  # for numbered blocks to be treated as hours, which is valid even if they are not
_MIN_BLOCKS_PER_ARM = 2  # in a stratum or a cluster
_MIN_CLUSTERS = 7  # below this, the t quantile costs more than the clusters' fixed effects gain
_TARGET_CLUSTERS = 16
_MIN_REPEAT_RATE = 0.9
_MIN_REPEAT_COMPARISONS = 8
_MIN_FOLDED_GROUPS = 12
_FOLD_COUNT = 3
_MIN_ALTERNATION_RATE = 0.9
# In strict alternation one arm is always a block later. Fixed effects would remove a trend from the variance
# and leave it in the estimate, where it is negligible only among this many blocks.
_MIN_ALTERNATING_BLOCKS = 150


class BlockKey(NamedTuple):
    """A grouping of blocks by floor((number mod `period`) / `divisor`) mod `modulus`. 0 omits a modulo."""

    period: int = 0
    divisor: int = 1
    modulus: int = 0


class BlockLayout(NamedTuple):
    """How a switchback's blocks are compared.

    Attributes:
        stratum: Regions are strata in any case.
        cluster: The groups of blocks between which the variance is estimated.
        cluster_kind: What a cluster is. All but single blocks have fixed effects.
    """

    stratum: BlockKey | None
    cluster: BlockKey
    cluster_kind: ClusterKind


def _count_slots(length: float, time_count: int, is_dated: bool) -> int:
    """Return the blocks in a cycle, or 0 if there is none."""
    if not is_dated:
        return _HOURS_PER_DAY if time_count >= _MIN_UNDATED_CYCLES * _HOURS_PER_DAY else 0
    if length == DAY:
        return _DAYS_PER_WEEK
    return int(DAY // length) if DAY % length == 0 else 0


def _repeats_each_cycle(blocks: BlockSequence, slot_count: int) -> bool:
    """Return whether each slot keeps its arm, so that the two are confounded."""
    codes = blocks.region * (np.ptp(blocks.number) + 1 + slot_count) + blocks.number
    _, earlier, later = np.intersect1d(codes + slot_count, codes, return_indices=True)
    is_repeat = blocks.arm[earlier] == blocks.arm[later]
    return bool(len(is_repeat) >= _MIN_REPEAT_COMPARISONS and is_repeat.mean() >= _MIN_REPEAT_RATE)


def _cluster_by_slot(slot_count: int, arm_count: int) -> BlockLayout:
    """Compare adjacent slots. A slot's own effect recurs in each cycle, so all cycles are in one cluster."""
    group_count = math.ceil(slot_count / arm_count)
    # The slopes of a smooth cycle cancel in the estimate. Those of its first two harmonics also cancel among
    # three equally spaced groups, which therefore form one cluster.
    is_folded = group_count >= _MIN_FOLDED_GROUPS and group_count % _FOLD_COUNT == 0
    cluster = BlockKey(slot_count, arm_count, group_count // _FOLD_COUNT if is_folded else 0)
    return BlockLayout(BlockKey(divisor=slot_count), cluster, "slot")


def choose_layout(blocks: BlockSequence, *, is_dated: bool) -> BlockLayout:
    """Return strata by hour or weekday, and clusters by cycle, as far as the log has enough of them."""
    length = blocks.grid.length
    arm_count = int(blocks.arm.max()) + 1
    time_count = len(np.unique(blocks.number))
    slot_count = _count_slots(length, time_count, is_dated)
    if slot_count and _repeats_each_cycle(blocks, slot_count):
        return _cluster_by_slot(slot_count, arm_count)

    min_blocks = _MIN_BLOCKS_PER_ARM * arm_count
    stratum = None
    cycle_count = 0.0
    if slot_count:
        cycle_count = time_count / len(np.unique(blocks.number % slot_count))
        slots_per_stratum = max(int(HOUR // length), 1) if is_dated else 1
        if cycle_count * slots_per_stratum >= min_blocks:
            stratum = BlockKey(slot_count, slots_per_stratum)

    is_alternating = blocks.is_switch.sum() >= _MIN_ALTERNATION_RATE * blocks.has_predecessor.sum()
    window = math.ceil(min_blocks * time_count / len(blocks.number))
    if time_count < _MIN_CLUSTERS * window or (is_alternating and time_count < _MIN_ALTERNATING_BLOCKS):
        return BlockLayout(stratum, BlockKey(), "block")
    if stratum is None:  # short windows remove most of a cycle too
        return BlockLayout(None, BlockKey(divisor=window), "window")
    if cycle_count >= _MIN_CLUSTERS and slot_count >= window:
        return BlockLayout(stratum, BlockKey(divisor=slot_count), "cycle")
    return BlockLayout(stratum, BlockKey(divisor=max(window, time_count // _TARGET_CLUSTERS)), "window")
