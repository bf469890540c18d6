"""`PathStatistics` on a device, from which only a few numbers for each path are read back."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pathlearn.data.checks import as_array
from pathlearn.kernels.conditioning import (
    COARSE_TOLERANCE,
    MAX_MERGED_STEP_NORM,
    Conditioning,
    refine_conditioning,
)
from pathlearn.kernels.gpu.lifted import DevicePaths
from pathlearn.kernels.gpu.solver import DeviceSolver
from pathlearn.kernels.static_kernel import LINEAR
from pathlearn.kernels.truncation import MAX_STEP_NORM, ORDERS, compute_budget_factors
from pathlearn.runtime.arrays import Array, compute_offsets

# A higher order no longer fits in the registers, so straight steps are subdivided instead.
_MAX_LINEAR_ORDER = 8


class DeviceStatistics(NamedTuple):
    paths: DevicePaths
    thread_count: int

    def sum_step_norms(self) -> tuple[Array, Array]:
        norms = self.paths.step_norms
        table = torch.stack([norms, torch.where(norms <= MAX_STEP_NORM, 0, norms)], dim=1)
        totals, long_totals = as_array(self.paths.reduce_paths(table)).T
        return totals, long_totals

    def estimate_conditioning(self, arc_length: float) -> Conditioning:
        """The few paths that overflow or cancel heavily are estimated on the CPU."""
        paths = _merge_steps(self.paths)
        order, counts = self._replace(paths=paths).select_order(
            np.full(len(paths), COARSE_TOLERANCE)
        )
        paths = paths.subdivide_steps(counts)
        both_directions = paths.concatenate(paths.reverse_paths())
        solver = DeviceSolver(both_directions, None, True, order, False, torch.float64)
        estimates = _summarize_diagonal(solver.solve_diagonal().abs().log() / 2, paths)
        return refine_conditioning(estimates, self.paths.to_host, arc_length, self.thread_count)

    def select_order(self, error_budgets: Array) -> tuple[int, Tensor]:
        """The lowest order that needs no subdivision, or else the highest that fits."""
        paths, norms = self.paths, self.paths.step_norms[:, None]
        powers = norms ** paths.to_tensor(np.append(ORDERS + 1, 1))
        is_long = (norms > MAX_STEP_NORM).to(norms)
        sums = as_array(paths.reduce_paths(torch.cat([powers, is_long], dim=1)))
        errors, arc_lengths, has_long_steps = sums[:, :-2], sums[:, -2], sums[:, -1].any()
        budgets = error_budgets[:, None] * compute_budget_factors(paths.lift, self._bound_diameter)
        is_accurate = (errors <= budgets).all(axis=0)
        index = int(is_accurate.argmax()) if is_accurate.any() else len(ORDERS) - 1
        if paths.lift != LINEAR or (ORDERS[index] <= _MAX_LINEAR_ORDER and not has_long_steps):
            return int(ORDERS[index]), torch.ones_like(paths.path_indices)
        index = ORDERS.tolist().index(_MAX_LINEAR_ORDER)
        limits = (budgets[:, index] / arc_lengths.clip(1e-300)) ** (1 / _MAX_LINEAR_ORDER)
        limits = np.where(errors[:, index] <= budgets[:, index], np.inf, limits).clip(
            max=MAX_STEP_NORM
        )
        counts = norms[:, 0] / paths.to_tensor(limits)[paths.path_indices]
        return _MAX_LINEAR_ORDER, counts.ceil().clamp(min=1).long()

    def _bound_diameter(self) -> float:
        """The largest diagonal of a path's bounding box."""
        positions = _accumulate_steps(self.paths.items, self.paths)
        high, low = (self.paths.reduce_paths(positions, name) for name in ("amax", "amin"))
        return float((high - low).norm(dim=1).max())


def _accumulate_steps(steps: Tensor, paths: DevicePaths) -> Tensor:
    """The cumulative sum of ``steps`` (items, n) along each path."""
    sums = steps.T.cumsum(dim=1).T  # A scan is parallel only along the last axis.
    return sums - (sums - steps)[paths.offsets[paths.path_indices]]


def _merge_steps(paths: DevicePaths) -> DevicePaths:
    """Replace runs of small total length by their chords, since a solve is quadratic."""
    arc_lengths = _accumulate_steps(paths.step_norms[:, None], paths)[:, 0]
    run_indices = (arc_lengths / MAX_MERGED_STEP_NORM).floor()
    items = torch.arange(len(paths.items), device=paths.items.device)
    is_end = (items == paths.offsets[paths.path_indices]) | (
        items + 1 == paths.offsets[paths.path_indices + 1]
    )
    is_long = paths.step_norms > MAX_MERGED_STEP_NORM
    is_kept = is_end | (run_indices != run_indices.roll(1)) | is_long.roll(-1)
    lengths = as_array(paths.reduce_paths(is_kept.long()[:, None]))[:, 0]
    if paths.lift != LINEAR:
        return DevicePaths(paths.items[is_kept], lengths, paths.lift)
    chords = paths.items.new_zeros(int(lengths.sum()), paths.items.shape[1])
    return DevicePaths(
        chords.index_add_(0, is_kept.cumsum(0) - is_kept.long(), paths.items), lengths, LINEAR
    )


def _summarize_diagonal(log_norms: Tensor, paths: DevicePaths) -> Array:
    """The fields of `Conditioning`, from ``log |S|`` of each prefix and reversed suffix."""
    item_count = len(paths.items)
    items = torch.arange(item_count, device=log_norms.device)
    # A point belongs to both its prefix and its suffix; a step belongs only to its prefix.
    suffixes = log_norms[2 * item_count - (2 if paths.lift == LINEAR else 1) - items]
    is_last = items + 1 == paths.offsets[paths.path_indices + 1]
    products = log_norms[:item_count] + torch.where(is_last, 0, suffixes)
    maxima = paths.reduce_paths(products.nan_to_num(nan=np.inf)[:, None], "amax")[:, 0]
    last_items = np.where(paths.lengths, compute_offsets(paths.lengths)[1:] - 1, 2 * item_count)
    totals = log_norms[paths.to_tensor(last_items)]
    estimates: Array = as_array(torch.stack([maxima - totals, totals]))
    return estimates
