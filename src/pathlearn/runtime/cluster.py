"""Map and merge over parts of the data: in parallel with Dask, or sequentially without it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

lazy import dask
lazy from dask.base import get_scheduler
lazy from dask.system import CPU_COUNT
lazy from distributed import Client

from pathlearn.errors import InputError, MissingDependencyError
from pathlearn.runtime.merging import merge_summaries
from pathlearn.runtime.threads import limit_blas_threads

_FAN_IN = 4
_PARTS_PER_THREAD = 2  # Sets the batch size when iterating over delayed parts.


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def require_dask() -> Any:
    """The ``dask`` module; raise `MissingDependencyError` if it is not installed."""
    try:
        return dask  # The first use of the name runs the lazy import.
    except ImportError:
        raise MissingDependencyError(
            "This operation requires Dask. Install it: pip install 'pathlearn[dask]'."
        ) from None


def connect_client(address: str) -> Any:
    require_dask()
    try:
        return Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot connect to a Dask scheduler at {address} ({error}). Check the address."
        ) from None


@dataclass(frozen=True)
class Parts:
    """Lazily evaluated parts. ``items`` holds Dask delayed objects or zero-argument callables."""

    items: Sequence[Any]

    @property
    def is_delayed(self) -> bool:
        return is_dask(self.items[0])

    def __len__(self) -> int:
        return len(self.items)

    def map(self, function: Callable[..., Any], *iterables: Parts | Sequence[Any]) -> Parts:
        """Lazily apply ``function(part, *elements)``, with one element of each of ``iterables``."""
        operands = [self, *map(_as_parts, iterables)]
        argument_tuples = zip(*(operand.items for operand in operands), strict=True)
        if not any(operand.is_delayed for operand in operands):
            return Parts([_DeferredCall(function, arguments) for arguments in argument_tuples])
        delayed = require_dask().delayed
        # As one graph node, the function and its state are serialized once, not once per task.
        function_node = delayed(_Constant(function), traverse=False)
        tasks = []
        for arguments in argument_tuples:
            nodes = [item if is_dask(item) else delayed(item)() for item in arguments]
            tasks.append(delayed(_apply_function)(function_node, *nodes))
        return Parts(tasks)

    def reduce_parts(self) -> Any:
        """Merge the parts in order. On a cluster this is a tree reduction on the workers."""
        if not self.is_delayed:
            return reduce(merge_summaries, self, None)
        delayed = require_dask().delayed
        nodes = list(self.items)
        while len(nodes) > 1:
            nodes = [
                delayed(_reduce_summaries)(*nodes[start : start + _FAN_IN])
                for start in range(0, len(nodes), _FAN_IN)
            ]
        return _compute_delayed(nodes)[0]

    def persist_parts(self) -> Parts:
        """Compute the parts once and keep them in memory. Dask recomputes a failed worker's."""
        if not self.is_delayed:
            return Parts([_Constant(part) for part in self])
        with limit_blas_threads(1):
            return Parts(require_dask().persist(*self.items))

    def __iter__(self) -> Iterator[Any]:
        """Yield the parts in order, with one batch in memory at a time."""
        if not self.is_delayed:
            yield from (item() for item in self.items)
            return
        batch_size = _PARTS_PER_THREAD * _count_cluster_threads()
        for start in range(0, len(self), batch_size):
            yield from _compute_delayed(self.items[start : start + batch_size])

    def compute_first(self) -> Any:
        return next(iter(Parts(self.items[:1])))


class _Constant:
    """A callable that returns ``value``. It is not a dataclass, because Dask traverses those."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


class _DeferredCall:
    """A call of ``function`` on the results of the zero-argument callables in ``arguments``."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self.function = function
        self.arguments = arguments

    def __call__(self) -> Any:
        return self.function(*(argument() for argument in self.arguments))


def _as_parts(values: Parts | Sequence[Any]) -> Parts:
    if isinstance(values, Parts):
        return values
    return Parts([_Constant(value) for value in values])


def _apply_function(function: _Constant, *arguments: Any) -> Any:
    return function.value(*arguments)


def _reduce_summaries(*summaries: Any) -> Any:
    return reduce(merge_summaries, summaries)


def _compute_delayed(items: Sequence[Any]) -> Any:
    with limit_blas_threads(1):  # Dask runs one thread per core and does not limit BLAS itself.
        return require_dask().compute(*items)


def _count_cluster_threads() -> int:
    client = getattr(get_scheduler(), "__self__", None)
    return max(1, sum(client.nthreads().values())) if client else int(CPU_COUNT)
