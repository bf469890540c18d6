"""Spread one pair's grid over all SIMD lanes, when there are too few pairs to fill them.

Lane ``k`` takes the k-th block of x, and y delayed by ``k`` strips. After each strip it passes its
column states to the next lane, so the last lane ends with the pair's result.
"""

import numpy as np

from pathlearn.kernels.lifted import LiftedPaths
from pathlearn.kernels.static_kernel import RBF
from pathlearn.kernels.strip import TILE_SIZE
from pathlearn.runtime.arrays import Array, compute_offsets

_MIN_CELL_COUNT = 50_000  # A smaller grid takes less time than building the lanes' paths.


def is_pipeline_faster(x_lengths: Array, y_lengths: Array, width: int) -> bool:
    """For the pairs of these lengths, each of which would take a group of lanes for itself."""
    if min(x_lengths.min(), y_lengths.min()) < 4 * width:
        return False
    if x_lengths @ y_lengths < _MIN_CELL_COUNT * len(x_lengths):
        return False
    pipelined_cost = x_lengths @ (y_lengths + (width - 1) * TILE_SIZE) / width
    return bool(pipelined_cost < 0.8 * x_lengths.max() * y_lengths.max())


def build_lane_paths(
    x: LiftedPaths, y: LiftedPaths, x_indices: Array, y_indices: Array, width: int
) -> tuple[LiftedPaths, LiftedPaths]:
    """``width`` consecutive pairs for each pair ``(x[x_indices[p]], y[y_indices[p]])``."""
    overlap = int(x.lift == RBF)
    x_parts, y_parts = [], []
    for x_index, y_index in zip(x_indices, y_indices, strict=True):
        x_items = x.items[x.offsets[x_index] : x.offsets[x_index + 1]]
        y_items = y.items[y.offsets[y_index] : y.offsets[y_index + 1]]
        bounds = np.arange(width + 1) * (len(x_items) - overlap) // width
        for lane in range(width):
            x_parts.append(x_items[bounds[lane] : bounds[lane + 1] + overlap])
            delay = (y_items[:1] * overlap).repeat(lane * (TILE_SIZE - overlap), axis=0)
            y_parts.append(np.concatenate([delay, y_items]))
    return _join_paths(x_parts, x.lift), _join_paths(y_parts, y.lift)


def _join_paths(parts: list[Array], lift: int) -> LiftedPaths:
    return LiftedPaths(
        np.concatenate(parts), compute_offsets(np.array(list(map(len, parts)))), lift
    )
