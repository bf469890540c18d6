"""Compile functions with Numba, with a disk cache."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba

from pathlearn.runtime.compile_cache import TolerantCache

_INLINE_OPTIONS = {
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
}


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only compiled code calls. It is inlined and cached with its caller.

    Reference counting is disabled, because it would put atomic operations in inner loops, so the
    function can neither allocate nor return an array.
    """
    return cast(Function, numba.njit(_nrt=False, **_INLINE_OPTIONS)(function))


def compile_inline_allocating[Function: Callable[..., Any]](function: Function) -> Function:
    """`compile_inline` with reference counting, for a function that returns new arrays."""
    return cast(Function, numba.njit(**_INLINE_OPTIONS)(function))


def compile_cached[Function: Callable[..., Any]](
    function: Function, variant: object = ""
) -> Function:
    """Compile a serial function that releases the GIL, so that threads can run it in parallel.

    Numba's ``parallel=True`` is unsafe under fork and under Python threads, and ``fastmath=True``
    breaks NaN checks, so neither is used. ``variant`` is part of the cache key, and identifies the
    constants that a closure is specialized for.
    """
    # Numba names the cache file after the function, and invalidates it only when the function's own
    # file changes. The hash in the name also invalidates it when an inlined function changes.
    directory = Path(inspect.getfile(function)).parent
    function.__qualname__ = f"{function.__name__}_{variant}_{_hash_sources(directory)}"
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # With no writable cache directory, each process compiles.
        compiled._cache = TolerantCache(function)
    return cast(Function, compiled)


@cache
def _hash_sources(directory: Path) -> str:
    """A digest of the Python files in ``directory`` and in this package."""
    files = sorted({*directory.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:10]
