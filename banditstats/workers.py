"""Execution of tasks on threads or on any executor, with a progress bar and prompt cancellation."""

import contextlib
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Executor, ThreadPoolExecutor, wait

lazy from rich.console import Console
lazy from rich.progress import Progress

from banditstats.errors import InputError, validate_int

type ProgressCallback = Callable[[int], None]  # receives the amount of work completed since the last call

_MAX_WORKERS = 4_096
_PROGRESS_DELAY_SECONDS = 1.0
_POLL_INTERVAL_SECONDS = 0.2  # bounds the latency of progress updates and of Ctrl-C


def resolve_worker_count(workers: int | None) -> int:
    """Return `workers`, or the number of cores that this process may use if it is None."""
    if workers is not None:
        return validate_int("workers", workers, at_least=1, at_most=_MAX_WORKERS)
    return os.process_cpu_count() or 1


class _ProgressBar:
    """A thread-safe progress bar that appears on a terminal once the work has taken a second."""

    def __init__(self, description: str, total: float) -> None:
        self._description = description
        self._total = total
        self._completed = 0
        self._start_time = time.monotonic()
        self._lock = threading.Lock()
        self._is_closed = False
        self._display: Progress | None = None

    def advance(self, amount: int) -> None:
        with self._lock:
            if self._is_closed:
                raise CancelledError
            self._completed += amount
            if self._display is None and self._should_appear():
                self._display = Progress(console=Console(stderr=True), transient=True)
                self._display.add_task(self._description, total=self._total)
                self._display.start()
            if self._display is not None:
                self._display.update(self._display.task_ids[0], completed=self._completed)

    def _should_appear(self) -> bool:
        is_long_running = time.monotonic() - self._start_time > _PROGRESS_DELAY_SECONDS
        return is_long_running and sys.stderr is not None and sys.stderr.isatty()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._display is not None:
                self._display.stop()


@contextlib.contextmanager
def show_progress(description: str, total: float) -> Iterator[ProgressCallback]:
    """Yield a callback that advances a progress bar towards `total`.

    After the block has exited, the callback raises `CancelledError`, which stops threads that still run.
    """
    with contextlib.closing(_ProgressBar(description, total)) as progress_bar:
        yield progress_bar.advance


def _run_task[Result](task: Callable[[], Result], unique_token: uuid.UUID) -> Result:
    """Run `task`. The token stops Dask from reusing the result of an equal task on files that changed."""
    return task()


def gather_results[Result](
    executor: Executor,
    tasks: Sequence[Callable[[], Result]],
    on_done: Callable[[int], None] = lambda task_index: None,
) -> list[Result]:
    """Return the results of `tasks` in order, and call `on_done` with the index of each that completes.

    The first exception, or Ctrl-C, cancels the tasks that have not started.
    """
    if not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures executor, got {executor!r}.")
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor()
    task_indices = {executor.submit(_run_task, task, uuid.uuid4()): index for index, task in enumerate(tasks)}
    try:
        pending = set(task_indices)
        while pending:
            completed, pending = wait(pending, timeout=_POLL_INTERVAL_SECONDS, return_when=FIRST_EXCEPTION)
            for future in completed:
                future.result()  # raises the task's exception
                on_done(task_indices[future])
        return [future.result() for future in task_indices]
    finally:
        for future in task_indices:
            future.cancel()


def map_on_threads[Result](tasks: Sequence[Callable[[], Result]], workers: int) -> list[Result]:
    """Return the results of `tasks` in order, computed on at most `workers` threads."""
    if min(workers, len(tasks)) <= 1:
        return [task() for task in tasks]
    pool = ThreadPoolExecutor(workers)
    try:
        return gather_results(pool, tasks)
    finally:
        pool.shutdown(wait=False)
