"""Split a large join by unit, so that the hash tables of each part fit in memory."""

import math
from typing import NamedTuple

from banditstats.data.backends.base import SqlBackend

_MAX_PARTITION_COUNT = 8  # each one scans the events again, so beyond this it is faster to spill
_BUCKET_COUNT = 1_009  # a prime, so that ids with a constant stride are spread evenly
_BYTES_PER_EVENT = 40  # in the table of matched events
# A hash aggregate of unsorted events holds about 12 bytes for each event that counts, assumed to be a third.
_BYTES_PER_EVENT_AND_AGGREGATE = 4


class Partitioning(NamedTuple):
    """Disjoint sets of units.

    Attributes:
        partition_count: The number of sets.
        has_integer_keys: Whether `unit_key` is an integer, and not text.
    """

    partition_count: int
    has_integer_keys: bool

    def filter_rows(self, relation: str, index: int) -> str:
        """Return the rows of `relation` whose `unit_key` is in the set `index`."""
        if self.partition_count == 1:
            return relation
        # Equal integers of different types have different hashes.
        number = "unit_key" if self.has_integer_keys else "hash(unit_key)"
        first, end = (_BUCKET_COUNT * bound // self.partition_count for bound in (index, index + 1))
        is_member = f"abs({number} % {_BUCKET_COUNT}) BETWEEN {first} AND {end - 1}"
        return f"(SELECT * FROM {relation} AS unpartitioned WHERE {is_member})"


def count_partitions(backend: SqlBackend, event_count: int, aggregate_count: int) -> int:
    """Return into how many parts to split a join that computes `aggregate_count` values for each unit."""
    byte_count = event_count * (_BYTES_PER_EVENT + _BYTES_PER_EVENT_AND_AGGREGATE * aggregate_count)
    return min(max(math.ceil(byte_count / backend.join_memory_bytes), 1), _MAX_PARTITION_COUNT)
