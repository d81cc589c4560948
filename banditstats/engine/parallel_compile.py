"""Parallel compilation of several strategies in child processes, which store their kernels in the disk cache.

Threads would not help: numba holds a global lock, and most of its work is Python code.
"""

import contextlib
import itertools
import math
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence

from banditstats.engine.compiler.binding import PACKAGE_DIRECTORY, is_cacheable
from banditstats.engine.compiler.lowering import is_builtin
from banditstats.engine.runner import Driver, Job
from banditstats.jit import notify_on_cache_miss

_MAX_COMPILE_PROCESSES = 4  # including this one; each needs a few hundred MB
_CHILD_PROGRAM = "import pickle, sys; [job.prepare() for job in pickle.load(sys.stdin.buffer)]"


@contextlib.contextmanager
def _start_compile_process(jobs: Sequence[Job]) -> Iterator[subprocess.Popen[bytes]]:
    """Yield a process that compiles `jobs`. Its errors are ignored, because the parent then compiles them."""
    search_path = os.pathsep.join([str(PACKAGE_DIRECTORY.parent), *filter(None, sys.path)])
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _CHILD_PROGRAM],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": search_path},
    ) as process:
        try:
            assert process.stdin is not None
            with contextlib.suppress(OSError), process.stdin as pipe:
                pickle.dump(jobs, pipe)
            yield process
        finally:
            process.kill()


def _can_compile_in_child(job: Job) -> bool:
    is_small = job.environment.steady  # other environments can hold large tables
    return job.compiled and is_small and is_builtin(type(job.environment)) and is_cacheable(job.strategy)


def _compile_in_parallel(jobs: Sequence[Job], process_count: int) -> None:
    """Compile one partition of `jobs` here. At the first cache miss, start processes for the others."""
    boundaries = [math.ceil(len(jobs) * index / process_count) for index in range(process_count + 1)]
    local_jobs, *child_partitions = [jobs[start:stop] for start, stop in itertools.pairwise(boundaries)]
    processes: list[subprocess.Popen[bytes]] = []
    with contextlib.ExitStack() as stack:

        def start_processes() -> None:
            if processes:
                return
            with contextlib.suppress(OSError):
                for partition in child_partitions:
                    processes.append(stack.enter_context(_start_compile_process(partition)))

        with notify_on_cache_miss(start_processes):
            for job in local_jobs:
                job.prepare()
        for process in processes:
            process.wait()


def prepare_jobs(jobs: Sequence[Job], worker_count: int) -> list[Driver]:
    """Return each job's driver, and use up to `worker_count` processes for kernels that are not cached."""
    jobs_by_strategy_class = {type(job.strategy): job for job in jobs if _can_compile_in_child(job)}
    process_count = min(worker_count, len(jobs_by_strategy_class), _MAX_COMPILE_PROCESSES)
    if process_count > 1:
        _compile_in_parallel(list(jobs_by_strategy_class.values()), process_count)
    return [job.prepare() for job in jobs]
