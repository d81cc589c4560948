"""Decisions that have no reward yet, and the ids under which they are stored."""

import functools
import hashlib
from collections.abc import Container
from typing import NamedTuple

from banditstats.agent.context import Context

REMOVED_ARM = -1

# Ids of format versions 1 and 2 are steps, which are below the range. A float64 holds every id exactly.
_MIN_ID = 2**47
_ID_COUNT = 2**53 - _MIN_ID


class PendingEntry(NamedTuple):
    """The state that `Agent.update` needs in order to apply a decision's reward."""

    arm_index: int  # REMOVED_ARM once the arm has been removed
    propensity: float
    context: Context | None
    step: int


@functools.lru_cache(maxsize=4_096)
def _compute_offset(random_key: int, arm: str, context_text: str) -> int:
    digest = hashlib.blake2b(ascii((random_key, arm, context_text)).encode(), digest_size=8).digest()
    return int.from_bytes(digest)


def create_id(random_key: int, step: int, arm: str, context: Context | None, used_ids: Container[int]) -> int:
    """Return `step` plus a hash of the random key, the arm's label and the context.

    A restored agent repeats steps and can choose other arms at them, so the step alone is ambiguous. The id
    is deterministic, so that a restored agent that repeats a decision also repeats its id.
    """
    context_text = "" if context is None else ascii(sorted(context.items()))
    value = _compute_offset(random_key, arm, context_text) + step
    while (decision_id := _MIN_ID + value % _ID_COUNT) in used_ids:
        value += 1
    return decision_id


def reindex_after_removal(entries: dict[int, PendingEntry], removed_index: int) -> None:
    """Update the arm indices of `entries` in place after the arm at `removed_index` has been removed."""
    for decision_id, entry in entries.items():
        if entry.arm_index == removed_index:
            entries[decision_id] = entry._replace(arm_index=REMOVED_ARM)
        elif entry.arm_index > removed_index:
            entries[decision_id] = entry._replace(arm_index=entry.arm_index - 1)
