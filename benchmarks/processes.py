"""The wall time and peak memory of whole processes. It needs GNU time."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence

import duckdb


def _measure_process(
    arguments: Sequence[str], repeat_count: int, *, is_cold: bool = False
) -> dict[str, float]:
    durations = []
    peak_kilobytes = 0
    for _ in range(repeat_count):
        with tempfile.TemporaryDirectory() as cache_directory:
            environment = os.environ | ({"NUMBA_CACHE_DIR": cache_directory} if is_cold else {})
            command = ["/usr/bin/time", "-f", "%M", sys.executable, *arguments]
            start = time.perf_counter()
            process = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
            durations.append(time.perf_counter() - start)
            peak_kilobytes = max(peak_kilobytes, int(process.stderr.split()[-1]))
    return {"seconds": min(durations), "MB": peak_kilobytes / 1_024}


def measure_command(arguments: str, repeat_count: int = 3, *, is_cold: bool = False) -> dict[str, float]:
    """Return the best time and the peak memory of a banditstats command. If cold, no kernel is cached."""
    return _measure_process(["-m", "banditstats", *shlex.split(arguments)], repeat_count, is_cold=is_cold)


def measure_script(code: str, repeat_count: int = 3) -> dict[str, float]:
    """Return the best time and the peak memory of a Python process that runs `code`."""
    return _measure_process(["-c", code], repeat_count)


def write_query(query: str, file_name: str) -> None:
    """Write the result of a DuckDB query, in the format that the suffix of `file_name` names."""
    duckdb.sql(f"SET enable_progress_bar = false; COPY ({query}) TO '{file_name}'")
