"""The operations from which `windows` builds its results, and their form for arrays."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from pathlearn.data.augment import extend_paths
from pathlearn.data.layout import unflatten_samples
from pathlearn.data.paths import as_paths
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array, compute_offsets
from pathlearn.runtime.jit import compile_cached
from pathlearn.runtime.threads import resolve_thread_count
from pathlearn.signatures.algebra import invert_terms
from pathlearn.signatures.chen import left_multiply_rows
from pathlearn.signatures.evaluator import check_output_memory
from pathlearn.signatures.pieces import SignaturePlan
from pathlearn.signatures.series import apply_series


class Windows(ABC):
    """Concatenated paths. Indices are flat NumPy arrays, and results are (rows, terms)."""

    values: Any  # (points, channels), with any time channel.
    offsets: Array
    times: Array  # From each path's start.
    is_single_path: bool

    def __init__(self, depth: int, basis: str | None, n_jobs: int | None) -> None:
        self.depth = depth
        self.basis = basis
        self.thread_count = resolve_thread_count(n_jobs)

    @abstractmethod
    def compute_ranges(self, starts: Array, steps: Array) -> Any:
        """The signatures of ``steps[i]`` steps from ``starts[i]``. The ranges may overlap."""

    @abstractmethod
    def compute_prefixes(
        self, anchors: Array, steps: Array, points: Array, is_reversed: bool
    ) -> Any:
        """The signature from an anchor to each of ``points``, which is within its ``steps``.

        If ``is_reversed``, the points precede their anchors, and the signature runs up to those.
        """

    @abstractmethod
    def multiply_rows(self, left: Any, left_indices: Array, right: Any) -> Any:
        """The products of ``left[left_indices]`` and ``right``, which may be overwritten."""

    @abstractmethod
    def insert_boundaries(self, interval_count: int) -> Array:
        """Apply `interpolate_boundaries` to ``values``, and return the boundaries."""

    @abstractmethod
    def concatenate_columns(self, blocks: list[Any]) -> Any: ...

    @abstractmethod
    def convert_rows(self, rows: Any) -> Any:
        """Take the logarithm if there is a ``basis``, and restore the input's dtype."""

    def check_memory(self, row_count: int) -> None:
        lengths = np.diff(self.offsets)
        check_output_memory(self.values, lengths, self.depth, row_count, self.thread_count)

    def build_result(self, rows: Any, window_counts: Array) -> Any:
        result = unflatten_samples(self.convert_rows(rows), compute_offsets(window_counts))
        return result[0] if self.is_single_path else result


class ArrayWindows(Windows):
    def __init__(
        self, X: Any, depth: int, basis: str | None, add_time: bool, n_jobs: int | None
    ) -> None:
        super().__init__(depth, basis, n_jobs)
        paths, self.is_single_path = as_paths(X, "X", "one path", gaps=False)
        self.times, self.offsets = paths.clock("start"), paths.offsets
        self._dtype = paths.values.dtype
        if add_time:  # In float32, the time increments of a late window would keep few digits.
            paths = extend_paths(paths.replace(values=paths.values.astype(np.float64)), self.times)
        self.values = paths.values

    def compute_ranges(self, starts: Array, steps: Array) -> Array:
        plan = SignaturePlan(self.values, starts, steps, self.depth, self.thread_count)
        return plan.compute_signatures()

    def compute_prefixes(
        self, anchors: Array, steps: Array, points: Array, is_reversed: bool
    ) -> Array:
        values, last_point = self.values, len(self.values) - 1
        if is_reversed:
            values, anchors, points = values[::-1], last_point - anchors, last_point - points
        plan = SignaturePlan(values, anchors, steps, self.depth, self.thread_count)
        rows = plan.compute_point_prefixes(points)
        return invert_terms(rows, plan.channels, self.depth) if is_reversed else rows

    def multiply_rows(self, left: Array, left_indices: Array, right: Array) -> Array:
        left_multiply_rows(left, left_indices, right, self.values.shape[1], self.depth)
        return right

    def insert_boundaries(self, interval_count: int) -> Array:
        self.values, boundaries = interpolate_boundaries(
            self.values, self.times, self.offsets, interval_count
        )
        return boundaries

    def concatenate_columns(self, blocks: list[Array]) -> Array:
        return np.hstack(blocks)

    def convert_rows(self, rows: Array) -> Array:
        if self.basis is not None:
            channels = self.values.shape[1]
            rows = apply_series(rows, channels, self.depth, self.basis, True, self.thread_count)
        if not max(rows.max(initial=0), -rows.min(initial=0)) <= np.finfo(self._dtype).max:
            raise InputError(f"A signature overflows {self._dtype}. Scale X down, or lower depth.")
        return rows.astype(self._dtype, copy=False)


@compile_cached
def interpolate_boundaries(
    values: Array, times: Array, offsets: Array, interval_count: int
) -> tuple[Array, Array]:
    """Interpolate points that split each path into ``interval_count`` intervals of equal duration.

    Returns the new values, and the flat indices (samples, interval_count + 1) of those points.
    """
    boundaries = np.empty((len(offsets) - 1, interval_count + 1), np.int64)
    channels = values.shape[1]
    out = np.empty((len(values) + boundaries.size, channels), values.dtype)
    row = 0
    for path in range(len(boundaries)):
        first, last = offsets[path], offsets[path + 1] - 1
        right = first
        for boundary in range(interval_count + 1):
            time = times[last] * (boundary / interval_count)
            copy_start = right
            while right < last and times[right] < time:
                right += 1
            source, target = np.uint64(copy_start * channels), np.uint64(row * channels)
            for index in range(np.uint64((right - copy_start) * channels)):
                out.flat[target + index] = values.flat[source + index]
            row = row + right - copy_start
            left = max(right - 1, first)
            weight = (times[right] - time) / (times[right] - times[left]) if right > left else 0.0
            for channel in range(channels):
                increment = values[right, channel] - values[left, channel]
                out[row, channel] = values[right, channel] - weight * increment
            boundaries[path, boundary] = row
            row += 1
    return out[:row], boundaries
