"""Run a SIMD kernel on several threads, which claim groups of items from a shared queue."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import typeof, types

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached, compile_inline
from pathlearn.runtime.lanes import define_intrinsic, emit_pointer
from pathlearn.runtime.threads import submit_job

WORK_PER_THREAD = 150_000  # Vector operations; fewer finish within a thread's wake-up latency.
_WORK_PER_CLAIM = 20_000
_MAX_SPIN_COUNT = 100_000
_IDENTITY_ORDER = np.empty(0, np.int64)
# The fields of a queue, which is an int64 array.
_NEXT_ITEM, _CLAIM_SIZE, _ITEM_COUNT, _FINISHED_COUNT, _HAS_FAILED = range(5)


def run_lanes(
    function: Callable[..., None],
    item_count: int,
    width: int,
    operation_count: int,
    thread_count: int,
    *args: Any,
) -> bool:
    """Call ``function(queue, *args)``, which gets ``width`` items from each `claim_next_group`.

    ``operation_count`` is the cost of all ``item_count`` items, in vector operations. The result is
    whether no call used `report_failure`.
    """
    queue = np.zeros(5, np.int64)
    queue[_ITEM_COUNT] = item_count
    if thread_count > 1 and operation_count >= 2 * WORK_PER_THREAD and item_count > width:
        group_count = (item_count + width - 1) // width
        queue[_CLAIM_SIZE] = width * max(1, group_count * _WORK_PER_CLAIM // operation_count)
        worker_count = min(thread_count, group_count, operation_count // WORK_PER_THREAD) - 1
        submit_job(partial(function, queue, *args), worker_count)
        function(queue, *args)
        # Spin first, because a blocking wait would often take longer than the computation.
        while not _spin_until_finished(queue):
            time.sleep(1e-4)
    else:
        function(queue, *args)
    return not queue[_HAS_FAILED]


def specialize_kernel(function: Any, *args: Any) -> Callable[..., None]:
    """``function`` for `run_lanes` with ``args`` of exactly these types, which it does not check.

    That saves a few microseconds on each call.
    """
    argument_types = tuple(map(typeof, (np.zeros(1, np.int64), *args)))
    entry_point: Callable[..., None] = function.compile(argument_types)
    return entry_point


@compile_inline
def report_failure(queue: Array) -> None:
    queue[_HAS_FAILED] = 1


@compile_inline
def claim_next_group(queue: Array, group_start: int, width: int) -> int:
    """The first item of this thread's next group. The first call has ``group_start = -width``."""
    group_start += width
    claim_size = queue[_CLAIM_SIZE]
    if claim_size and (group_start % claim_size == 0 or group_start >= queue[_ITEM_COUNT]):
        _fetch_and_add(queue, _FINISHED_COUNT, claim_size if group_start else 0)
        group_start = _fetch_and_add(queue, _NEXT_ITEM, claim_size)
    return group_start


@compile_cached
def _spin_until_finished(queue: Array) -> bool:
    """Whether all items finished within ``_MAX_SPIN_COUNT`` polls."""
    spin_count = 0
    while (
        spin_count < _MAX_SPIN_COUNT
        and _fetch_and_add(queue, _FINISHED_COUNT, 0) < queue[_ITEM_COUNT]
    ):
        spin_count += 1
    return spin_count < _MAX_SPIN_COUNT


@define_intrinsic
def _fetch_and_add(_: Any, array: Any, index: Any, increment: Any) -> Any:
    """Atomically add ``increment`` to ``array[index]``, and return the previous value."""

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = emit_pointer(context, builder, array, args[0], args[1], args[2].type)
        return builder.atomic_rmw("add", pointer, args[2], "acq_rel")

    return types.int64(array, types.intp, types.int64), emit_code


def sort_longest_first(step_counts: Array) -> tuple[Array, int, int]:
    """The descending order of ``step_counts`` for `get_ordered_index`, their sum and their maximum.

    Lanes run in lockstep, so each group should hold paths of similar length.
    """
    total, maximum, is_descending = _summarize_step_counts(step_counts)
    order = _IDENTITY_ORDER if is_descending else (-step_counts).argsort(kind="stable")
    return order, total, maximum


@compile_inline
def get_ordered_index(order: Array, position: int) -> int:
    """``order[position]``, where an empty ``order`` stands for the identity permutation."""
    return order[position] if len(order) else position


@compile_cached
def _summarize_step_counts(step_counts: Array) -> tuple[int, int, bool]:
    """The sum, the maximum, and whether ``step_counts`` is non-increasing."""
    total = maximum = increase_count = 0
    for index in range(len(step_counts)):
        total += step_counts[index]
        maximum = max(maximum, step_counts[index])
    for index in range(len(step_counts) - 1):  # Branch-free, so that it vectorizes.
        increase_count += step_counts[index + 1] > step_counts[index]
    return total, maximum, increase_count == 0
