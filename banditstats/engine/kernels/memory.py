"""Access to a strategy's memory, which is a number or a NamedTuple, and to the blocks of a state array.

The result types of `read_memory`, `flatten_memory` and `get_block` depend on their argument types, so
`compiler.intrinsics` has a compiled counterpart of each.
"""

import numpy as np

from banditstats.arrays import Array
from banditstats.strategies.records import Memory


def read_memory(template: Memory, slots: Array, lane: int) -> Memory:
    """Return a lane of `slots`, which has shape (slot, lane), with the type of `template`."""
    if isinstance(template, tuple):
        return type(template)(*slots[:, lane])
    return slots[0, lane]


def flatten_memory(value: Memory, template: Memory) -> tuple[float, ...]:
    """Return `value`, which must have the structure of `template`, as one float for each slot."""
    return tuple(value) if isinstance(template, tuple) else (value,)


def write_memory(values: tuple[float, ...], slots: Array, lane: int, is_enabled: bool) -> None:
    """Store `values` in a lane of `slots` if `is_enabled`, without a branch."""
    for slot in range(len(values)):
        previous = slots[slot][lane]
        slots[slot][lane] = values[slot] if is_enabled else previous


def has_nan(values: tuple[float, ...]) -> bool:
    """Return whether any of `values` is NaN."""
    is_any_nan = False
    for slot in range(len(values)):
        is_any_nan |= values[slot] != values[slot]
    return is_any_nan


def get_block[Records: (Array, Array | None)](records: Records, block: int, block_count: int) -> Records:
    """Return a view of one of `block_count` equal parts of `records`, or None if `records` is None."""
    if records is None:
        return records
    return np.split(records, block_count)[block]
