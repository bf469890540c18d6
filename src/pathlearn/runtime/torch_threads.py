"""Limits on PyTorch's threads.

They spin while they wait, so small operations stall when another process occupies a core, and they
hang after a fork. So estimators run PyTorch on one thread, and use `threads` for parallelism.
"""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch

from pathlearn.runtime.threads import limit_blas_threads

_SERIAL_STEP_COUNT = 3
_MAX_SLOWDOWN = 2.0
_TOLERATED_DELAY_SECONDS = 0.5
_is_forked = threading.Event()


@contextmanager
def use_torch_threads(thread_count: int) -> Iterator[None]:
    previous_count = torch.get_num_threads()
    if previous_count == thread_count:
        yield
        return
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


@contextmanager
def prepare_training() -> Iterator[None]:
    """A context for a network's fit: one thread in each library, and gradients enabled."""
    with use_torch_threads(1), limit_blas_threads(1), torch.enable_grad():
        yield


def iterate_threaded_steps[Step](steps: Iterable[Step], thread_count: int) -> Iterator[Step]:
    """Yield ``steps`` of equal cost, on ``thread_count`` threads unless one thread is faster."""
    remaining = iter(steps)
    if thread_count > 1 and not _is_forked.is_set():
        serial_seconds = float("inf")
        for _, step in zip(range(_SERIAL_STEP_COUNT), remaining, strict=False):
            start = time.perf_counter()
            yield step
            serial_seconds = min(serial_seconds, time.perf_counter() - start)
        deadline = time.perf_counter() + _TOLERATED_DELAY_SECONDS
        with use_torch_threads(thread_count):
            for step in remaining:
                yield step
                deadline += _MAX_SLOWDOWN * serial_seconds
                if time.perf_counter() > deadline:
                    break
    yield from remaining


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_is_forked.set)
