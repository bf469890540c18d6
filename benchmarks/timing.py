"""Measure wall-clock time and resident memory. The memory functions require Linux."""

import ctypes
import re
import time
from pathlib import Path

# commands.py imports this module in the processes that it measures.
lazy import pyarrow


def measure_time(function, *args):
    """Return the duration of ``function(*args)`` in seconds."""
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def measure_min_times(*calls, min_seconds=0.5, min_rounds=3, warm_up=True):
    """Return the minimum duration of each call in seconds.

    The calls are interleaved, so that drift in the machine's speed affects them equally.
    ``warm_up`` adds one untimed round.
    """
    if warm_up:
        for call in calls:
            call()
    min_times = [float("inf")] * len(calls)
    deadline = time.perf_counter() + min_seconds
    round_count = 0
    while round_count < min_rounds or time.perf_counter() < deadline:
        round_count += 1
        for index, call in enumerate(calls):
            min_times[index] = min(min_times[index], measure_time(call))
    return min_times


def _read_status_mb(field):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


def get_peak_memory_mb():
    """Return the peak resident set size of this process."""
    return _read_status_mb("VmHWM")


def measure_time_and_memory(call):
    """Return the duration of one call in seconds, and its peak increase in resident MB."""
    pyarrow.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets VmHWM.
    initial_mb = _read_status_mb("VmRSS")
    seconds = measure_time(call)
    return seconds, get_peak_memory_mb() - initial_mb
