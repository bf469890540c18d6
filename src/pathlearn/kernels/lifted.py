"""Paths in the representation that the grid solver reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.kernels.static_kernel import INTEGRAL, LINEAR
from pathlearn.runtime.arrays import Array, as_read_only, compute_offsets, concatenate_ranges
from pathlearn.runtime.jit import compile_cached

BASE_TWO_SCALE = (0.5 / np.log(2)) ** 0.5  # exp(-d^2 / 2) = 2^-(scale * d)^2.


@dataclass(frozen=True)
class LiftedPaths:
    """The concatenated ``items`` (items, channels) of all paths; see `static_kernel`."""

    items: Array
    offsets: Array
    lift: int

    @classmethod
    def from_paths(cls, paths: Paths, lift: int) -> Self:
        """``paths`` must be float64, and already divided by the bandwidth."""
        if lift == LINEAR:
            return cls(*_compute_steps(as_read_only(paths.values), paths.offsets), lift)
        items = paths.values * BASE_TWO_SCALE
        if lift == INTEGRAL:
            items[:, -1] = paths.values[:, -1]
        return cls(items, paths.offsets, lift)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> Array:
        """The number of items in each path."""
        return np.subtract(self.offsets[1:], self.offsets[:-1])

    @cached_property
    def step_norms(self) -> Array:
        """The norm, after the lift, of the step that ends at each item."""
        return _compute_step_norms(self.items, self.offsets, self.lift)

    def concatenate(self, other: Self) -> Self:
        offsets = np.concatenate([self.offsets, other.offsets[1:] + len(self.items)])
        return type(self)(np.concatenate([self.items, other.items]), offsets, self.lift)

    def convert_dtype(self, dtype: type) -> Self:
        if self.items.dtype == dtype:
            return self
        return type(self)(self.items.astype(dtype), self.offsets, self.lift)

    def take_paths(self, indices: Array) -> Self:
        lengths = self.lengths[indices]
        items = self.items[concatenate_ranges(self.offsets[indices], lengths)]
        return type(self)(items, compute_offsets(lengths), self.lift)

    def subdivide_steps(self, substep_counts: Array) -> Self:
        """Divide straight step ``i`` into ``substep_counts[i]`` equal steps."""
        if substep_counts.sum() == len(substep_counts):
            return self
        items = (self.items / substep_counts[:, None]).repeat(substep_counts, axis=0)
        return type(self)(items, compute_offsets(substep_counts)[self.offsets], self.lift)

    def reverse_paths(self) -> Self:
        """Reverse each path and the order of the paths. Steps keep their sign: norms ignore it."""
        return type(self)(self.items[::-1], self.offsets[-1] - self.offsets[::-1], self.lift)


def append_masses(paths: Paths) -> Paths:
    """For the INTEGRAL lift, add each point's trapezoidal quadrature weight as the last channel."""
    time_steps = np.diff(paths.clock(), prepend=0, append=0)
    time_steps[paths.offsets] = 0
    masses = (time_steps[1:] + time_steps[:-1]) / 2
    return Paths.from_flat(np.column_stack([paths.values, masses]), paths.offsets)


def backpropagate_items(
    gradients: Array, paths: Paths, lift: int, substep_counts: Array | None
) -> Array:
    """The gradient of the points of ``paths``, from that of their lifted, subdivided items."""
    if lift != LINEAR:
        return np.asarray(gradients * BASE_TWO_SCALE)
    if substep_counts is not None and len(gradients) > len(substep_counts):
        sums = np.add.reduceat(gradients, compute_offsets(substep_counts)[:-1])
        gradients = sums / substep_counts[:, None]
    return _backpropagate_steps(gradients, paths.offsets)


@compile_cached
def _compute_steps(values: Array, offsets: Array) -> tuple[Array, Array]:
    """The steps and their offsets. A scalar path is equivalent to one step between its ends."""
    steps = np.empty_like(values)
    step_offsets = np.zeros_like(offsets)
    step = 0
    for path in range(len(offsets) - 1):
        first, last = offsets[path], offsets[path + 1] - 1
        stride = max(1, last - first) if values.shape[1] == 1 else 1
        for point in range(first, last, stride):
            for channel in range(values.shape[1]):
                steps[step, channel] = values[point + stride, channel] - values[point, channel]
            step += 1
        step_offsets[path + 1] = step
    return steps[:step], step_offsets


@compile_cached
def _backpropagate_steps(gradients: Array, offsets: Array) -> Array:
    point_gradients = np.zeros((offsets[-1], gradients.shape[1]))
    step = 0
    for path in range(len(offsets) - 1):
        first, last = offsets[path], offsets[path + 1] - 1
        stride = max(1, last - first) if gradients.shape[1] == 1 else 1
        for point in range(first, last, stride):
            for channel in range(gradients.shape[1]):
                point_gradients[point + stride, channel] += gradients[step, channel]
                point_gradients[point, channel] -= gradients[step, channel]
            step += 1
    return point_gradients


@compile_cached
def _compute_step_norms(items: Array, offsets: Array, lift: int) -> Array:
    norms = np.empty(len(items))
    for path in range(len(offsets) - 1):
        for item in range(offsets[path], offsets[path + 1]):
            previous = max(item - 1, offsets[path])
            square = 0.0
            for channel in range(items.shape[1]):
                origin = 0.0 if lift == LINEAR else items[previous, channel]
                square += (items[item, channel] - origin) ** 2
            if lift != LINEAR:
                square = -2 * np.expm1(-np.log(2) * square)
            norms[item] = items[item, -1] if lift == INTEGRAL else np.sqrt(square)
    return norms
