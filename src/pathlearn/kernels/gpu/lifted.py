"""`LiftedPaths` on a device."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pathlearn.data.checks import as_array
from pathlearn.data.layout import locate_paths
from pathlearn.kernels.lifted import BASE_TWO_SCALE, LiftedPaths
from pathlearn.kernels.static_kernel import INTEGRAL, LINEAR
from pathlearn.runtime.arrays import Array, compute_offsets


@dataclass(frozen=True)
class DevicePaths:
    """``items`` (items, channels) are float64 on the device, and ``lengths`` on the host."""

    items: Tensor
    lengths: Array
    lift: int

    @classmethod
    def from_values(cls, values: Tensor, lengths: Tensor | None, lift: int) -> Self:
        """From the result of `TensorPaths.pack`."""
        earlier, later, item_counts = _locate_items(values, lengths, lift)
        points = values.reshape(-1, values.shape[-1]).double()
        if lift == LINEAR:
            return cls(points[later] - points[earlier], item_counts, lift)
        items = points[later] * BASE_TWO_SCALE
        if lift == INTEGRAL:
            items[:, -1] /= BASE_TWO_SCALE
        return cls(items, item_counts, lift)

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def offsets(self) -> Tensor:
        return self.to_tensor(compute_offsets(self.lengths))

    @cached_property
    def path_indices(self) -> Tensor:
        """Of each item."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.items))

    @cached_property
    def steps(self) -> Tensor:
        """The step, before any lift, that ends at each item."""
        if self.lift == LINEAR:
            return self.items
        return self.items.diff(dim=0, prepend=self.items[:1]).index_fill_(0, self.offsets[:-1], 0)

    @cached_property
    def step_norms(self) -> Tensor:
        squares = self.steps.square().sum(dim=1)
        norms: Tensor = (
            squares if self.lift == LINEAR else -2 * (-np.log(2) * squares).expm1()
        ).sqrt()
        return norms

    def to_tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.items.device, non_blocking=True)

    def to_host(self) -> LiftedPaths:
        return LiftedPaths(as_array(self.items), compute_offsets(self.lengths), self.lift)

    def reduce_paths(self, values: Tensor, reduction: str = "sum") -> Tensor:
        """From (items, n) to (paths, n), over each path's items and a zero."""
        indices = self.path_indices[:, None].expand_as(values)
        return values.new_zeros(len(self), values.shape[1]).scatter_reduce_(
            0, indices, values, reduction
        )

    def concatenate(self, other: Self) -> Self:
        lengths = np.concatenate([self.lengths, other.lengths])
        return type(self)(torch.cat([self.items, other.items]), lengths, self.lift)

    def reverse_paths(self) -> Self:
        return type(self)(self.items.flip(0), self.lengths[::-1], self.lift)

    def subdivide_steps(self, substep_counts: Tensor) -> Self:
        lengths = as_array(self.reduce_paths(substep_counts[:, None]))[:, 0]
        item_count = int(lengths.sum())
        if item_count == len(self.items):
            return self
        substeps = self.items / substep_counts[:, None]
        items = substeps.repeat_interleave(substep_counts, dim=0, output_size=item_count)
        return type(self)(items, lengths, self.lift)


def backpropagate_items(
    gradients: Tensor,
    values: Tensor,
    lengths: Tensor | None,
    lift: int,
    substep_counts: Tensor | None,
) -> Tensor:
    """The gradient of ``values``, from that of their lifted, subdivided items."""
    earlier, later, _ = _locate_items(values, lengths, lift)
    gradients = gradients.double()
    if substep_counts is not None and len(gradients) > len(substep_counts):
        steps = torch.repeat_interleave(substep_counts, output_size=len(gradients))
        sums = gradients.new_zeros(len(substep_counts), gradients.shape[1])
        gradients = sums.index_add_(0, steps, gradients) / substep_counts[:, None]
    result = gradients.new_zeros(values.shape[:-1].numel(), values.shape[-1])
    result.index_add_(0, later, gradients, alpha=1 if lift == LINEAR else BASE_TWO_SCALE)
    if lift == LINEAR:
        result.index_add_(0, earlier, gradients, alpha=-1)
    return result.reshape(values.shape).to(values.dtype)


def _locate_items(
    values: Tensor, lengths: Tensor | None, lift: int
) -> tuple[Tensor, Tensor, Array]:
    """The flat indices of each item's first and last point, and the item count of each path."""
    starts, point_counts = locate_paths(tuple(values.shape), as_array(lengths))
    item_counts, strides = (
        point_counts - (lift == LINEAR),
        np.full(len(starts), int(lift == LINEAR)),
    )
    if lift == LINEAR and values.shape[-1] == 1:  # A scalar path is equivalent to one step.
        item_counts, strides = np.minimum(item_counts, 1), item_counts
    offsets = compute_offsets(item_counts)
    table = np.stack([item_counts, starts - offsets[:-1], strides])
    counts, shifts, path_strides = torch.from_numpy(table).to(values.device, non_blocking=True)
    paths = torch.repeat_interleave(counts, output_size=int(offsets[-1]))
    earlier = torch.arange(len(paths), device=values.device) + shifts[paths]
    return earlier, earlier + path_strides[paths], item_counts
