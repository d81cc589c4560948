"""Distribution of jobs over threads or an executor."""

import collections
import functools
from collections.abc import Sequence
from concurrent.futures import Executor

from banditstats.engine.parallel_compile import prepare_jobs
from banditstats.engine.runner import Job, Runs, concatenate_runs
from banditstats.workers import gather_results, map_on_threads, resolve_worker_count, show_progress


def run_jobs(jobs: Sequence[Job], workers: int | None, executor: Executor | None) -> list[Runs]:
    """Return the results of each job. They do not depend on `workers` or `executor`."""
    thread_count = resolve_worker_count(workers) if all(job.compiled for job in jobs) else 1
    parts_by_job = [job.split() for job in jobs]
    # Compiling here reports an invalid strategy before any work starts, and happens once for all threads.
    drivers = prepare_jobs([parts[0] for parts in parts_by_job], thread_count)
    with show_progress(
        "Simulating", sum(job.repetition_count * job.step_count for job in jobs)
    ) as on_progress:
        if executor is None:
            tasks = [
                functools.partial(part.run, on_progress, driver)
                for parts, driver in zip(parts_by_job, drivers, strict=True)
                for part in parts
            ]
            results = collections.deque(map_on_threads(tasks, thread_count))
        else:
            all_parts = [part for parts in parts_by_job for part in parts]

            def report_part(index: int) -> None:
                on_progress(all_parts[index].repetition_count * all_parts[index].step_count)

            results = collections.deque(
                gather_results(executor, [part.run for part in all_parts], report_part)
            )
    # Parts are released as they are concatenated, so at most one job's results are in memory twice.
    return [concatenate_runs([results.popleft() for _ in parts]) for parts in parts_by_job]
