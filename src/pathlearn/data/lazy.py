"""Partitioned samples that are loaded or computed on demand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from operator import getitem
from typing import Any

import numpy as np
lazy import dask.array

from pathlearn.data.ragged import Ragged
from pathlearn.errors import InputError, InputTypeError
from pathlearn.runtime.cluster import Parts, is_dask, require_dask

_MEMMAP_PART_SIZE = 2**21  # Elements per part of a memory-mapped array.


@dataclass(frozen=True)
class Lazy:
    """Ragged paths, or per-sample values, in parts that need not all fit in memory at once.

    Functions and estimators accept it like a Dask array. ``sizes`` has the number of samples
    in each of ``parts``.
    """

    parts: Parts
    sizes: Sequence[int]

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def edges(self) -> list[int]:
        """The index of each part's first sample, followed by the total number of samples."""
        return list(accumulate(self.sizes, initial=0))

    def map(self, function: Callable[[Any], Any]) -> Lazy:
        """Apply ``function`` to each part lazily, for example to compute a target from paths."""
        return Lazy(self.parts.map(function), self.sizes)

    def compute(self) -> Any:
        """Load all parts into memory, as `Paths`, an array or a list of arrays."""
        return concatenate_results(list(self.parts))

    def aligned(self, data: Any, name: str) -> Parts:
        """Partition ``data``, which has one row per sample, in the same way as these samples."""
        if data is None or np.isscalar(data):
            return Parts([partial(getitem, [data], 0)] * len(self.sizes))
        if len(data) != len(self):
            raise InputError(
                f"{name} has {len(data)} samples and X has {len(self)}. Pass one for each."
            )
        if isinstance(data, Lazy):
            if list(data.sizes) != list(self.sizes):
                raise InputError(
                    f"{name} and X are partitioned differently. Read both in one call."
                )
            return data.parts
        if is_dask(data):
            return _partition_dask_array(data, tuple(self.sizes))
        return _partition_rows(data, self.edges)

    def __repr__(self) -> str:
        return f"Lazy(samples={len(self)}, parts={len(self.sizes)})"


def is_lazy(data: Any) -> bool:
    """Whether ``data`` is processed in parts: a Dask array, `Lazy`, or a large memory map."""
    if isinstance(data, np.memmap):
        return data.ndim > 1 and data.size > 2 * _MEMMAP_PART_SIZE
    return isinstance(data, Lazy) or is_dask(data)


def as_lazy(data: Any) -> Lazy:
    if isinstance(data, Lazy):
        return data
    if not hasattr(data, "chunks") and is_dask(data):
        raise InputTypeError("X is a Dask data frame. Convert it to paths with read_frame first.")
    if data.ndim not in (2, 3) or not np.isfinite(data.shape).all() or 0 in data.shape:
        raise InputError(
            f"X has shape {data.shape}. Pass (samples, time, channels), and call "
            "X.compute_chunk_sizes() if the chunk sizes are unknown."
        )
    if is_dask(data):
        sizes = tuple(size for size in data.chunks[0] if size)
        return Lazy(_partition_dask_array(data, sizes), sizes)
    samples_per_part = max(1, _MEMMAP_PART_SIZE // data[0].size)
    offsets = [*range(0, len(data), samples_per_part), len(data)]
    return Lazy(_partition_rows(data, offsets), np.diff(offsets).tolist())


def map_samples(function: Callable[[Any], Any], X: Any) -> Any:
    """Apply to each part a ``function`` that returns one row per sample, or a tuple of such.

    The result is a Dask array for a Dask array, `Lazy` for `Lazy`, and an array for a memory map.
    """
    samples = as_lazy(X)
    if not (is_dask(X) or isinstance(X, Lazy)):
        return concatenate_results(list(samples.parts.map(function)))
    # An eager call on one sample gives the result's structure, and raises on invalid arguments.
    if is_dask(X):
        example = function(np.zeros((1, *X.shape[1:]), X.dtype))
    else:
        example = function(samples.parts.compute_first()[:1])

    def wrap_parts(parts: Parts, example: Any) -> Any:
        if isinstance(example, tuple):
            return tuple(
                wrap_parts(parts.map(getitem, [index] * len(parts)), item)
                for index, item in enumerate(example)
            )
        if not (is_dask(X) and isinstance(example, np.ndarray)):
            return Lazy(parts, samples.sizes)
        return build_dask_array(parts, samples.sizes, example)

    return wrap_parts(samples.parts.map(function), example)


def build_dask_array(parts: Parts, sizes: Sequence[int], example: Any) -> Any:
    """Concatenate array ``parts`` lazily. They have the dtype and trailing shape of ``example``."""
    require_dask()
    blocks = [
        dask.array.from_delayed(item, (size, *example.shape[1:]), example.dtype)
        for item, size in zip(parts.items, sizes, strict=True)
    ]
    return dask.array.concatenate(blocks)


def concatenate_results(results: list[Any]) -> Any:
    first = results[0]
    if isinstance(first, tuple):
        return tuple(concatenate_results(list(column)) for column in zip(*results, strict=True))
    if isinstance(first, Ragged):
        return type(first).concatenate(results)
    if all(isinstance(part, np.ndarray) and part.shape[1:] == first.shape[1:] for part in results):
        return np.concatenate(results)
    return [sample for part in results for sample in part]


def _partition_dask_array(array: Any, sizes: tuple[int, ...]) -> Parts:
    """Rechunk along the sample axis only, so that no path spans two blocks."""
    chunks = (sizes, *[-1] * (array.ndim - 1))
    return Parts(array.rechunk(chunks).to_delayed().ravel().tolist())


def _partition_rows(data: Any, offsets: list[int]) -> Parts:
    rows = getattr(data, "iloc", data)
    return Parts([partial(_unwrap_memmap, rows[start:stop]) for start, stop in pairwise(offsets)])


def _unwrap_memmap(part: Any) -> Any:
    return np.asarray(part) if isinstance(part, np.memmap) else part
