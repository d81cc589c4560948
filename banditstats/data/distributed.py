"""Run a query on an executor, with one task for each file."""

import functools
from collections.abc import Callable, Iterable
from concurrent.futures import Executor

import numpy as np

from banditstats.arrays import Array
from banditstats.data.backends.duckdb_backend import connect
from banditstats.data.read_errors import convert_read_errors
from banditstats.data.sources.source_table import create_placeholder_table
from banditstats.workers import gather_results


def _run_file_query(file_name: str, query: str) -> dict[str, Array]:
    with connect() as database, convert_read_errors([create_placeholder_table(file_name)]):
        return database.fetch_named_columns(query)


def run_distributed(
    executor: Executor, file_queries: Iterable[tuple[str, str]], reduce_query: Callable[[str], str] | None
) -> list[Array]:
    """Return the concatenated results of the files' queries, or the result of `reduce_query` on those.

    `file_queries` has the name and the query of each file.
    """
    tasks = [functools.partial(_run_file_query, name, query) for name, query in file_queries]
    results = gather_results(executor, tasks)
    columns = {name: np.concatenate([result[name] for result in results]) for name in results[0]}
    if reduce_query is None:
        return list(columns.values())
    with connect() as database:
        return database.fetch_columns(reduce_query(database.register(columns)))
