"""Signatures over sliding, expanding and dyadic windows."""

from typing import Any

import numpy as np

from pathlearn.data.checks import check_integer, is_tensor_input
from pathlearn.data.timestamps import as_days
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array, concatenate_ranges
from pathlearn.runtime.jit import compile_cached
from pathlearn.runtime.tracing import exclude_from_tracing
from pathlearn.signatures.array_windows import ArrayWindows, Windows
from pathlearn.signatures.power_series import Basis, check_basis
from pathlearn.signatures.words import check_depth
lazy from pathlearn.signatures.tensor_windows import TensorWindows

_MAX_DIRECT_STEPS = 32  # Up to this, computing a window directly is faster than as a product.
_MAX_LEVELS = 24


@exclude_from_tracing
def sliding_signature(
    X: Any,
    depth: int,
    window: int | None = None,
    *,
    duration: Any = None,
    step: int = 1,
    basis: Basis | None = None,
    add_time: bool = False,
    n_jobs: int | None = None,
) -> Any:
    """Signatures of a window that moves along each path, at a cost independent of its width.

    Each is the product of the signatures before and after a point inside the window. No prefix is
    divided out, so there is no cancellation far from the path's start.

    Parameters
    ----------
    X, depth, add_time, n_jobs
        As for `signature`. Tensors give differentiable tensors.
    window : int
        The number of points in a window, at least 2. Only full windows are returned.
    duration : float or timedelta
        Instead of ``window``: take the points that are at most this much earlier, in the units of
        `Paths.clock`. A window then ends at each point but the first, as with ``stream=True``.
    step : int
        Keep every ``step``-th window.
    basis : "brackets", "words" or "expanded", optional
        Return log-signatures in this basis.

    Returns
    -------
    array (samples, windows, terms), or a list of (windows_i, terms) for ragged paths
    """
    if (window is None) == (duration is None):
        raise InputError("Pass either window, in points, or duration, in time.")
    windows = _read_windows(X, depth, basis, add_time, n_jobs)
    first_end = 1 if window is None else check_integer(window, "window", 2) - 1
    ends, window_counts = _compute_window_ends(windows, first_end, step)
    if window is None:
        path_starts = windows.offsets[:-1].repeat(window_counts)
        max_duration = as_days(duration, "duration")
        starts = _find_window_starts(windows.times, path_starts, ends, max_duration)
    else:
        starts = ends - first_end
    return windows.build_result(_compute_window_signatures(windows, starts, ends), window_counts)


@exclude_from_tracing
def expanding_signature(
    X: Any,
    depth: int,
    *,
    step: int = 1,
    basis: Basis | None = None,
    add_time: bool = False,
    n_jobs: int | None = None,
) -> Any:
    """Signatures from each path's start to its points ``step``, ``2 * step``, and so on.

    The parameters and the result are as for `sliding_signature`.
    """
    windows = _read_windows(X, depth, basis, add_time, n_jobs)
    ends, window_counts = _compute_window_ends(windows, check_integer(step, "step"), step)
    offsets = windows.offsets
    rows = windows.compute_prefixes(offsets[:-1], np.diff(offsets) - 1, ends, is_reversed=False)
    return windows.build_result(rows, window_counts)


@exclude_from_tracing
def dyadic_signature(
    X: Any,
    depth: int,
    levels: int,
    *,
    basis: Basis | None = None,
    add_time: bool = False,
    n_jobs: int | None = None,
) -> Any:
    """Signatures of each whole path, then of its halves in time, its quarters, and so on.

    The paths are split exactly, by interpolation between sample points. The result has shape
    (samples, 2^levels - 1, terms). The other parameters are as for `sliding_signature`.
    """
    if check_integer(levels, "levels") > _MAX_LEVELS:
        raise InputError(f"levels={levels} exceeds the limit of {_MAX_LEVELS}. Lower levels.")
    windows = _read_windows(X, depth, basis, add_time, n_jobs)
    sample_count, interval_count = len(windows.offsets) - 1, 2 ** (levels - 1)
    windows.check_memory(4 * sample_count * interval_count)
    boundaries = windows.insert_boundaries(interval_count)
    # Coarser levels are inserted before the finest.
    level_rows = [windows.compute_ranges(boundaries[:, :-1].ravel(), np.diff(boundaries).ravel())]
    while len(level_rows[0]) > sample_count:
        halves = level_rows[0]
        first_halves = np.arange(0, len(halves), 2)
        level_rows.insert(0, windows.multiply_rows(halves, first_halves, halves[first_halves + 1]))
    rows = windows.concatenate_columns([rows.reshape(sample_count, -1) for rows in level_rows])
    window_counts = np.full(sample_count, 2 * interval_count - 1)
    return windows.build_result(rows.reshape(-1, level_rows[0].shape[1]), window_counts)


def _read_windows(
    X: Any, depth: int, basis: Basis | None, add_time: bool, n_jobs: int | None
) -> Windows:
    if basis is not None:
        check_basis(basis)
    window_class = TensorWindows if is_tensor_input(X) else ArrayWindows
    return window_class(X, check_depth(depth), basis, add_time, n_jobs)


def _compute_window_ends(windows: Windows, first_end: int, step: int) -> tuple[Array, Array]:
    """The flat indices of each path's points ``[first_end::step]``, and the count per path."""
    offsets = windows.offsets
    counts = np.maximum(-((first_end - np.diff(offsets)) // check_integer(step, "step")), 0)
    windows.check_memory(3 * int(counts.sum()))
    return concatenate_ranges(0, counts) * step + (offsets[:-1] + first_end).repeat(counts), counts


def _compute_window_signatures(windows: Windows, starts: Array, ends: Array) -> Any:
    """The signatures between flat indices: non-decreasing ``starts`` and increasing ``ends``."""
    if (ends - starts).sum() <= _MAX_DIRECT_STEPS * len(ends) + 2 * windows.offsets[-1]:
        return windows.compute_ranges(starts, ends - starts)
    # Consecutive windows form a group, which has one anchor point inside all of them.
    first_windows = np.flatnonzero(_mark_anchor_windows(starts, ends))
    last_windows = np.append(first_windows[1:], len(ends)) - 1
    anchors = ends[first_windows]
    unique_starts, start_indices = np.unique(starts, return_inverse=True)
    after_anchors = windows.compute_prefixes(
        anchors, ends[last_windows] - anchors, ends, is_reversed=False
    )
    before_anchors = windows.compute_prefixes(
        anchors, anchors - starts[first_windows], unique_starts, is_reversed=True
    )
    return windows.multiply_rows(before_anchors, start_indices, after_anchors)


@compile_cached
def _mark_anchor_windows(starts: Array, ends: Array) -> Array:
    """Mark each window that contains no earlier anchor. Its last point becomes the next anchor."""
    mask = np.zeros(len(starts), np.bool_)
    anchor = -1
    for window in range(len(starts)):
        if starts[window] > anchor:
            mask[window] = True
            anchor = ends[window]
    return mask


@compile_cached
def _find_window_starts(times: Array, path_starts: Array, ends: Array, duration: float) -> Array:
    """For each of ``ends``, the first point of its path that is at most ``duration`` earlier."""
    starts = np.empty_like(ends)
    point = 0
    for window in range(len(ends)):
        point = max(point, path_starts[window])
        end_time = times[ends[window]]
        # The tolerance keeps a point on the boundary inside the window.
        while end_time - times[point] > duration + 1e-15 * end_time:
            point += 1
        starts[window] = point
    return starts
