"""Tie breaking: among the arms with the highest score, the one with the largest tag wins.

A tag has the bit pattern of a float between 1 and 2, because AVX2 compares floats faster than 64-bit
integers. Its lowest bits hold the complement of the arm index, so that without random bits the first arm
wins. Its random bits come from a 32-bit product, because AVX2 has no wider one.
"""

import functools

import numpy as np
from numpy import uint64

from banditstats.arrays import Array
from banditstats.engine.records import LaneRecord
from banditstats.errors import MAX_ARMS
from banditstats.strategies import draws

# Applying this mask to an arm index also proves to LLVM that the index is small and not negative.
ARM_INDEX_MASK: int = 2 ** MAX_ARMS.bit_length() - 1
_RANDOM_BITS_MASK = uint64(0xFFFFFFFF - ARM_INDEX_MASK)
_BITS_OF_ONE = 0x3FF0000000000000
_FIRST_ARM_TAG = uint64(_BITS_OF_ONE + ARM_INDEX_MASK)


@functools.cache
def compute_tie_salts(arm_count: int) -> Array:
    """Return a constant for each arm that decorrelates the arms' tags, with shape (arm, 1)."""
    bits: Array = draws.mix_bits(draws.advance_bits(uint64(0), np.arange(1, arm_count + 1)))
    return bits[:, None] | uint64(1 << 32)  # the multiplier in the high half must be odd


def compute_tag(tie_bits: draws.Bits, salt: draws.Bits, arm_index: int) -> draws.Bits:
    """Return the tag of an arm. With `salt` 0 it has no random bits."""
    product = (tie_bits >> uint64(32)) * (salt >> uint64(32))
    return uint64((product & _RANDOM_BITS_MASK) | (_FIRST_ARM_TAG - uint64(arm_index)))


def get_best_arm(lanes: LaneRecord, lane: int) -> np.int64:
    """Return the arm index that is encoded in `best_tag`."""
    return ~np.float64(lanes.best_tag[lane]).view(np.int64) & ARM_INDEX_MASK
