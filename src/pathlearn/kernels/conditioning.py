"""Estimate how large a path's signature is, and how much of it cancels, by a low-accuracy solve.

An error in the step at time ``t`` is multiplied by ``|S(0, t)| |S(t, T)|``. The maximum of that
product, over ``|S(0, T)|``, is the path's *cancellation*.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pathlearn.kernels.lifted import LiftedPaths
from pathlearn.kernels.solver import GridSolver
from pathlearn.kernels.static_kernel import INTEGRAL, LINEAR
from pathlearn.kernels.truncation import select_order
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached

_MAX_LENGTH_WITHOUT_RESCALING = 300  # The kernel is below exp(2 * arc length).
COARSE_TOLERANCE = 3e-3
_FINE_TOLERANCE = 1e-13
MAX_MERGED_STEP_NORM = 0.2
_MAX_NEGLECTED_AREA = 0.25


class Conditioning(NamedTuple):
    """Natural logarithms, with shape (paths,)."""

    log_cancellation: Array
    log_norms: Array  # Of the whole signature.


def estimate_conditioning(paths: LiftedPaths, arc_length: float, thread_count: int) -> Conditioning:
    merged = paths
    if paths.lift != INTEGRAL:
        merged = LiftedPaths(*_merge_steps(paths.items, paths.offsets, paths.lift), paths.lift)
    estimates = _solve_conditioning(merged, COARSE_TOLERANCE, arc_length, thread_count)
    return refine_conditioning(estimates, lambda: paths, arc_length, thread_count)


def refine_conditioning(
    estimates: Array, get_paths: Callable[[], LiftedPaths], arc_length: float, thread_count: int
) -> Conditioning:
    """Solve again for the paths whose cancellation makes the coarse ``estimates`` unreliable."""
    is_reliable = np.abs(estimates[0]) < math.log(0.1 / COARSE_TOLERANCE)
    if not is_reliable.all():
        paths = get_paths().take_paths(np.flatnonzero(~is_reliable))
        estimates[:, ~is_reliable] = _solve_conditioning(
            paths, _FINE_TOLERANCE, arc_length, thread_count
        )
    return Conditioning(*estimates)


def _solve_conditioning(
    paths: LiftedPaths, tolerance: float, arc_length: float, thread_count: int
) -> Array:
    order, substep_counts = select_order(paths, np.full(len(paths), tolerance))
    solver = GridSolver(order, False, thread_count, arc_length > _MAX_LENGTH_WITHOUT_RESCALING)
    paths = paths.subdivide_steps(substep_counts)
    both_directions = paths.concatenate(paths.reverse_paths())
    log_diagonal = np.zeros(len(both_directions.items) + 1)
    for batch in solver.iterate_batches(both_directions, None, paired=True):
        solver.solve_batch(both_directions, both_directions, batch, log_diagonal)
    return _summarize_diagonal(log_diagonal, paths.offsets, paths.lift)


@compile_cached
def _summarize_diagonal(log_diagonal: Array, offsets: Array, lift: int) -> Array:
    """The fields of `Conditioning`, from ``2 log |S|`` of each prefix and reversed suffix."""
    # A point belongs to both its prefix and its suffix; a step belongs only to its prefix.
    mirror = 2 * offsets[-1] - (2 if lift == LINEAR else 1)
    estimates = np.zeros((2, len(offsets) - 1))
    for path in range(len(offsets) - 1):
        last = offsets[path + 1] - 1
        if last >= offsets[path]:
            maximum = log_diagonal[last]
            for item in range(offsets[path], last):
                maximum = np.maximum(maximum, log_diagonal[item] + log_diagonal[mirror - item])
            estimates[0, path] = (maximum - log_diagonal[last]) / 2
            estimates[1, path] = log_diagonal[last] / 2
    return estimates


@compile_cached
def _merge_steps(items: Array, offsets: Array, lift: int) -> tuple[Array, Array]:
    """Replace runs of short steps by their chords, since a solve is quadratic in the length.

    That changes the signature by about the area between the path and the chords, so merging stops
    once that area is too large.
    """
    channel_count = items.shape[1]
    merged, merged_offsets, count = np.empty_like(items), np.zeros_like(offsets), 0
    chord, step = np.zeros(channel_count), np.zeros(channel_count)
    for path in range(len(offsets) - 1):
        first, last = offsets[path], offsets[path + 1] - 1
        is_merging = 2 * channel_count < last - first  # Otherwise the areas cost too much.
        areas = np.zeros((channel_count, channel_count) if is_merging else (0, 0))
        for item in range(first, last + 1):
            for i in range(channel_count):
                step[i] = items[item, i] - (0 if lift == LINEAR else items[max(item - 1, first), i])
            squared_area = squared_norm = 0.0
            for i in range(channel_count if is_merging else 0):
                for j in range(i):
                    areas[i, j] += (chord[i] * step[j] - chord[j] * step[i]) / 2
                    squared_area += areas[i, j] ** 2
            for i in range(channel_count):
                chord[i] += step[i]
                squared_norm += chord[i] ** 2
            is_merging = is_merging and squared_area < _MAX_NEGLECTED_AREA**2
            is_end = item in (first, last)
            if is_end or not is_merging or squared_norm > MAX_MERGED_STEP_NORM**2:
                for i in range(channel_count):
                    merged[count, i] = chord[i] if lift == LINEAR else items[item, i]
                    chord[i] = 0
                count += 1
        merged_offsets[path + 1] = count
    return merged[:count], merged_offsets
