"""The interface of a SQL backend."""

import abc
import contextlib
import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from banditstats.arrays import Array
from banditstats.data.grouped_query import GroupedQuery

logger = logging.getLogger(__name__)


def log_query(query: str, start_time: float, row_count: int) -> None:
    """Write a DEBUG record for a query that started at the `time.perf_counter` value `start_time`."""
    logger.debug("Query returned %d rows in %.3f s: %s", row_count, time.perf_counter() - start_time, query)


class SqlBackend(abc.ABC):
    """Runs queries that are written in DuckDB's dialect.

    Attributes:
        can_fetch_rows: Whether the rows are in this process. Only then are sampled values inspected, and
            only then may a query use functions that other databases lack.
        non_alphanumeric_pattern: A regular expression for a character that is neither a letter nor a digit.
    """

    can_fetch_rows: ClassVar[bool]
    non_alphanumeric_pattern: ClassVar[str]

    @abc.abstractmethod
    def fetch_rows(self, query: str) -> list[tuple[Any, ...]]:
        """Return the result of `query` as tuples."""

    @abc.abstractmethod
    def fetch_columns(self, query: str) -> list[Array]:
        """Return the result of `query` as arrays. NULL is NaN among numbers, and None among strings."""

    def fetch_aggregates(self, relation: str, aggregates: Mapping[str, str]) -> dict[str, Any]:
        """Return the value of each of `aggregates` over the whole of `relation`, by name."""
        query = GroupedQuery({}, aggregates)
        [values] = self.fetch_rows(query.build_sql(relation))
        return query.name_columns(values)

    @abc.abstractmethod
    def materialize(self, name: str, query: str, *, column_count: int = 0) -> str:
        """Return a relation for a `query` that is read repeatedly. Pass `column_count` if it is large."""

    @abc.abstractmethod
    def drop_tables(self, *names: str) -> None:
        """Release the relations that `materialize` created under `names`."""

    @property
    def join_memory_bytes(self) -> float:
        """The memory for the hash tables of a join. It is infinite if the database manages its own."""
        return math.inf

    @contextlib.contextmanager
    def configure_for_join(self) -> Iterator[None]:
        """Apply the settings that a join of long tables needs, until the block ends."""
        yield

    @abc.abstractmethod
    def build_id_text_sql(self, column: str) -> str:
        """Return SQL for an id as text, which is exact and comparable whatever the column's type."""

    @property
    @abc.abstractmethod
    def unit_key_sql(self) -> str:
        """SQL for the grouping key of a row's unit. A row without a unit gets a unique key."""

    @abc.abstractmethod
    def build_is_sampled_sql(self, text: str, fraction: float) -> str:
        """Return SQL that holds for a pseudo-random `fraction` of the distinct values of `text`."""

    @abc.abstractmethod
    def build_digest_sql(self, columns: Sequence[str]) -> str | None:
        """Return an aggregate that hashes `columns` in any row order, or None if the backend has none."""
