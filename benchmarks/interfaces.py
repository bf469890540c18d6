"""Time the cases in `calls`, with their growth at ten times the size, memory and speedup.

Usage: interfaces.py [GROUP ...]

Exits with status 1 if a name in `pathlearn.__all__` has no timed call.
"""

import sys
from typing import NamedTuple

from calls import Case, data, functions, models
from calls.coverage import check_declared_names, check_timed_names
from tables import format_duration, format_number, format_speedup, print_header, print_row
from timing import measure_min_times, measure_time_and_memory

GROUPS = functions.GROUPS | data.GROUPS | models.GROUPS
# Calls that take at least this long run only twice, and only once, respectively.
TWO_RUN_SECONDS = 1
SINGLE_RUN_SECONDS = 10


class Measurement(NamedTuple):
    case: Case
    seconds: float
    speedup: float | None
    memory_mb: float


def measure_case(case):
    initial_seconds, memory_mb = measure_time_and_memory(case.call)
    if initial_seconds < SINGLE_RUN_SECONDS:  # The first call may include compilation.
        initial_seconds, memory_mb = measure_time_and_memory(case.call)
    times = [initial_seconds]
    peer_times = []
    # Alternate between batches of calls, not single calls: after a call, its idle threads
    # busy-wait and slow down the other library.
    for _ in range(2):
        if case.peer_call:
            peer_times += measure_min_times(
                case.peer_call, min_seconds=0.15, min_rounds=1, warm_up=False
            )
        if initial_seconds < TWO_RUN_SECONDS:
            times += measure_min_times(case.call, min_seconds=0.15, min_rounds=2, warm_up=False)
    speedup = min(peer_times) / min(times) if peer_times else None
    return Measurement(case, min(times), speedup, memory_mb)


def benchmark_group(group_name):
    group = GROUPS[group_name]
    small_measurements = [measure_case(case) for case in group.generate_cases(1)]
    check_timed_names(group, [measurement.case for measurement in small_measurements])
    large_measurements = [measure_case(case) for case in group.generate_cases(10)]
    title = group_name.replace("_", " ").capitalize()
    print_header(title, "Time", "Growth", "MB", "Peer", "Speed-up", "At 10x")
    for small, large in zip(small_measurements, large_measurements, strict=True):
        print_row(
            small.case.label.replace("*", "†"),
            format_duration(small.seconds),
            f"{format_number(large.seconds / small.seconds)}x",
            f"{large.memory_mb:,.0f}",
            small.case.peer_name,
            format_speedup(small.speedup) if small.speedup else "",
            format_speedup(large.speedup) if large.speedup else "",
        )


def main():
    check_declared_names(GROUPS.values())
    for group_name in sys.argv[1:] or GROUPS:
        benchmark_group(group_name)


if __name__ == "__main__":
    main()
