"""A thread pool and thread limits. Only functions that release the GIL run in parallel."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import copy_context
from functools import cache
from numbers import Integral
from queue import SimpleQueue
from typing import Any

lazy from joblib import cpu_count
lazy from threadpoolctl import ThreadpoolController

from pathlearn.errors import InputError

type Job = Callable[[], None]

_MAX_THREAD_COUNT = 256


def resolve_thread_count(n_jobs: int | None) -> int:
    """The thread count for ``n_jobs``. As in scikit-learn, -1 is all cores and -2 all but one."""
    if n_jobs is None:
        # Avoid oversubscription: the worker threads of joblib and Dask already occupy the cores,
        # and their worker processes receive a limit through OMP_NUM_THREADS.
        if threading.current_thread() is not threading.main_thread():
            return 1
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, min(int(limit), _count_cores())) if limit.isdigit() else _count_cores()
    if not isinstance(n_jobs, (int, Integral)) or n_jobs == 0:
        raise InputError(
            f"n_jobs must be a non-zero integer, not {n_jobs!r}. Omit it to use all cores."
        )
    if n_jobs > 0:
        return min(int(n_jobs), _MAX_THREAD_COUNT)
    return max(1, _count_cores() + 1 + int(n_jobs))


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], thread_count: int
) -> list[Result]:
    """``[function(item) for item in items]`` on ``thread_count`` threads, counting the caller's."""
    if thread_count == 1 or len(items) <= 1:
        return [function(item) for item in items]
    futures: list[Future[Result]] = [Future() for _ in items]
    pending = deque(zip(items, futures, strict=True))

    def process_pending() -> None:
        with suppress(IndexError):
            while True:
                item, future = pending.popleft()
                try:
                    future.set_result(function(item))
                except BaseException as error:  # Any error, or Ctrl-C, cancels the pending items.
                    pending.clear()
                    future.set_exception(error)

    context = copy_context()  # Pool threads must see the caller's device.
    submit_job(lambda: context.copy().run(process_pending), min(thread_count, len(items)) - 1)
    process_pending()
    return [future.result() for future in futures]


def submit_job(job: Job, worker_count: int) -> None:
    """Queue ``job`` for ``worker_count`` pool threads. The caller must be able to finish it alone.

    This takes a few microseconds, a tenth of the time of ``Executor.submit``.
    """
    jobs, workers = _get_pool()
    while len(workers) < worker_count:
        worker = threading.Thread(target=_run_jobs, args=(jobs,), name="pathlearn", daemon=True)
        workers.append(worker)
        worker.start()
    for _ in range(worker_count):
        jobs.put(job)


def _run_jobs(jobs: SimpleQueue[Job]) -> None:
    while True:
        with suppress(MemoryError):  # The submitting thread raises it too, or finishes the job.
            jobs.get()()


def limit_blas_threads(thread_count: int) -> AbstractContextManager[object]:
    """A context that limits BLAS threads. The limit is global, so only the main thread sets it."""
    if threading.current_thread() is not threading.main_thread():
        return nullcontext()
    context: AbstractContextManager[object] = _get_threadpool_controller().limit(
        limits=thread_count, user_api="blas"
    )
    return context


@cache
def _get_threadpool_controller() -> Any:
    return ThreadpoolController()


@cache
def _count_cores() -> int:
    return int(cpu_count())  # joblib's count respects CPU affinity and container quotas.


@cache
def _get_pool() -> tuple[SimpleQueue[Job], list[threading.Thread]]:
    return SimpleQueue(), []


if hasattr(os, "register_at_fork"):  # A forked child inherits the pool but not its threads.
    os.register_at_fork(after_in_child=_get_pool.cache_clear)
