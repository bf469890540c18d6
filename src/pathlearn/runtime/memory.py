"""Reject an operation that cannot fit in memory, before it allocates."""

from contextlib import suppress
from functools import cache
from pathlib import Path

lazy import psutil

from pathlearn.errors import InputError

_GIB = 2**30
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")


def require_memory(byte_count: float, description: str, remedy: str) -> None:
    """Raise `InputError` if ``byte_count`` exceeds the memory that this process may use.

    The message starts with ``description`` and ends with ``remedy``.
    """
    # The first condition avoids importing psutil for small allocations.
    if byte_count > _GIB / 4 and byte_count > get_memory_limit():
        raise InputError(
            f"{description} would need {byte_count / _GIB:,.1f} GiB, and this machine has "
            f"{get_memory_limit() / _GIB:,.1f} GiB. {remedy}"
        )


@cache
def get_memory_limit() -> int:
    """The least of the physical memory, a container's limit and that of ``ulimit -v``."""
    limits = [psutil.virtual_memory().total, *_read_cgroup_limits()]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return int(min(limit for limit in limits if limit > 0))


def _read_cgroup_limits() -> list[int]:
    """Of this process's control groups and their ancestors, in versions 2 and 1."""
    groups, limits = {Path()}, []
    with suppress(OSError):
        for line in _CGROUP_MEMBERSHIP_FILE.read_text().splitlines():
            group = Path(line.partition(":/")[2])
            groups.update([group, *group.parents])
    for group in groups:
        for file in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # "max" means no limit.
                limits.append(int((_CGROUP_ROOT / file).read_text()))
    return limits
