"""The operations of `array_windows` for tensors, with gradients."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pathlearn.data.paths import Paths
from pathlearn.data.tensor_paths import TensorPaths
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array, compute_offsets, concatenate_ranges
from pathlearn.runtime.operators import is_eager
from pathlearn.signatures.array_windows import Windows, interpolate_boundaries
from pathlearn.signatures.operators import CHEN_PRODUCT, POWER_SERIES, PREFIX_SIGNATURE, SIGNATURE
from pathlearn.signatures.tensor_signature import invert_tensor
from pathlearn.signatures.words import count_terms


class TensorWindows(Windows):
    def __init__(
        self, X: Any, depth: int, basis: str | None, add_time: bool, n_jobs: int | None
    ) -> None:
        super().__init__(depth, basis, n_jobs)
        paths = TensorPaths.read(X, "X", "one path")
        paths.check_finite("X")
        self.is_single_path, self._dtype = paths.is_single_path, paths.batches[0].dtype
        self.offsets = compute_offsets(np.array(paths.padded_lengths))
        self.times = Paths.from_flat(np.empty((0, 1)), self.offsets).clock()
        if add_time and not paths.batches[0].is_mps:  # As for arrays.
            paths = paths.map_batches(Tensor.double)
        self.values = paths.extend(time=add_time).concatenate_points()

    def compute_ranges(self, starts: Array, steps: Array) -> Tensor:
        if not len(starts):
            return self._create_empty_rows()
        values = self._take_rows(self.values, concatenate_ranges(starts, steps + 1))
        lengths = torch.from_numpy(steps + 1)
        return SIGNATURE(values, lengths, self.depth, False, None, None, self.thread_count)[0]

    def compute_prefixes(
        self, anchors: Array, steps: Array, points: Array, is_reversed: bool
    ) -> Tensor:
        if not len(points):
            return self._create_empty_rows()
        direction = -1 if is_reversed else 1
        indices = anchors.repeat(steps + 1) + direction * concatenate_ranges(0, steps + 1)
        positions = np.empty(len(self.values), np.int64)
        positions[indices] = np.arange(len(indices))
        (rows,) = PREFIX_SIGNATURE(
            self._take_rows(self.values, indices),
            torch.from_numpy(steps + 1),
            torch.from_numpy(positions[points]),
            self.depth,
            self.thread_count,
        )
        return invert_tensor(rows, self.values.shape[1], self.depth) if is_reversed else rows

    def multiply_rows(self, left: Tensor, left_indices: Array, right: Tensor) -> Tensor:
        left = self._take_rows(left, left_indices)
        return CHEN_PRODUCT(left, right, self.values.shape[1], self.depth, self.thread_count)[0]

    def insert_boundaries(self, interval_count: int) -> Array:
        indices = np.arange(len(self.values), dtype=np.float64)[:, None]
        positions, boundaries = interpolate_boundaries(
            indices, self.times, self.offsets, interval_count
        )
        left, right = (
            self._take_rows(self.values, round_index(positions[:, 0]).astype(np.int64))
            for round_index in (np.floor, np.ceil)
        )
        self.values = torch.lerp(left, right, left.new_tensor(positions % 1))
        return boundaries

    def concatenate_columns(self, blocks: list[Tensor]) -> Tensor:
        return torch.cat(blocks, dim=1)

    def convert_rows(self, rows: Tensor) -> Tensor:
        if self.basis is not None:
            options = self.values.shape[1], self.depth, self.basis, True, self.thread_count
            (rows,) = POWER_SERIES(rows, *options)
        rows = rows.to(self._dtype)
        if is_eager(rows) and not rows.isfinite().all():
            raise InputError(f"A signature overflows {rows.dtype}. Scale X down, or lower depth.")
        return rows

    def _take_rows(self, table: Tensor, indices: Array) -> Tensor:
        return table.index_select(0, torch.from_numpy(indices).to(table.device))

    def _create_empty_rows(self) -> Tensor:
        rows: Tensor = self.values[:0, :1].expand(0, count_terms(self.values.shape[1], self.depth))
        return rows
