"""Recognize samples that are overlapping windows of longer series.

Windows match by the shape of their increments, so they may be shuffled, shifted and scaled.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pathlearn.data.paths import Paths
from pathlearn.runtime.arrays import Array, concatenate_ranges
from pathlearn.selection import defaults

_KEY_LENGTH = 5  # Increments.
_KEY_RESOLUTION = 50
_MATCH_TOLERANCE = 1e-4  # Of 1 - cosine: enough for values that were rounded to a few digits.
_MIN_INNOVATION = 1e-2
_PROBE_COUNT = 64
_MAX_PROBED_POINT_COUNT = 200_000
_MATCHES_PER_SAMPLE = 3


class WindowLayout(NamedTuple):
    series_ids: Array
    end_positions: Array  # Of each window's last point, within its series.


def find_windows(paths: Paths) -> WindowLayout | None:
    """None unless many of the paths begin inside another one."""
    if len(paths) < defaults.MIN_WINDOW_COUNT or np.median(paths.lengths) < _KEY_LENGTH + 2:
        return None
    probed_count = int(_MAX_PROBED_POINT_COUNT / paths.lengths.mean()) + 2
    probed = paths[:probed_count] if probed_count < len(paths) else paths
    channel = int(np.argmax(np.count_nonzero(np.diff(probed.values[:1_000], axis=0), axis=0)))
    probes = np.unique(np.linspace(0, len(probed) - 1, _PROBE_COUNT).astype(int))
    matched_count = len(np.unique(_link_windows(probed, channel, probes)[:, 0]))
    if matched_count < defaults.MIN_OVERLAPPING_FRACTION * len(probes):
        return None
    return _arrange_windows(_link_windows(paths, channel, np.arange(len(paths))), paths.lengths)


def _link_windows(paths: Paths, channel: int, samples: Array) -> Array:
    """Rows (sample, other sample, the position in the other at which the sample begins)."""
    increments = np.nan_to_num(np.diff(paths.values[:, channel].astype(np.float64)))
    keys = _compute_keys(increments)
    starts, ends = paths.offsets[:-1], paths.offsets[1:]
    samples = samples[paths.lengths[samples] > _KEY_LENGTH]
    samples = samples[keys[starts[samples]] != 0]
    points = concatenate_ranges(starts + 1, np.maximum(paths.lengths - _KEY_LENGTH - 1, 0))
    points = points[np.isin(keys[points], keys[starts[samples]])]
    others = np.searchsorted(starts, points, side="right") - 1
    order = np.lexsort((points - starts[others], keys[points]))  # The longest overlaps first.
    points, others = points[order], others[order]
    first, stop = (
        np.searchsorted(keys[points], keys[starts[samples]], side) for side in ("left", "right")
    )
    counts = np.minimum(stop - first, _MATCHES_PER_SAMPLE)
    matches = concatenate_ranges(first, counts)
    samples, points, others = samples.repeat(counts), points[matches], others[matches]
    overlaps = np.minimum(paths.lengths[samples], ends[others] - points) - 1
    is_match = _compare_increments(increments, starts[samples], points, overlaps)
    links = np.column_stack([samples, others, points - starts[others]])
    return np.asarray(links[is_match & (samples != others)])


def _compute_keys(increments: Array) -> Array:
    """A hash of the direction of the next increments at each point; 0 where they are all 0."""
    runs = sliding_window_view(np.append(increments, np.zeros(_KEY_LENGTH)), _KEY_LENGTH).T
    norms = sum(np.abs(run) for run in runs)
    factors = _KEY_RESOLUTION / np.where(norms > 0, norms, np.inf)
    keys = np.zeros(len(factors), np.int64)
    for run in runs:
        # The offset keeps the ratios of small integers off the ends of the bins.
        keys = keys * (4 * _KEY_RESOLUTION) + np.floor(run * factors + 0.318).astype(np.int64)
    return keys


def _compare_increments(increments: Array, first: Array, second: Array, lengths: Array) -> Array:
    """Whether two runs are proportional, and too irregular to be so by having a simple formula."""
    if not len(lengths):
        return np.zeros(0, bool)
    offsets = np.cumsum(lengths) - lengths
    left, right = (increments[concatenate_ranges(starts, lengths)] for starts in (first, second))
    left, right = (
        run / np.maximum.reduceat(np.abs(run), offsets).repeat(lengths) for run in (left, right)
    )
    changes = np.diff(left, prepend=0)
    changes[offsets] = 0
    products, left_squares, right_squares, innovations = (
        np.add.reduceat(terms, offsets) for terms in (left * right, left**2, right**2, changes**2)
    )
    is_proportional = products > (1 - _MATCH_TOLERANCE) * np.sqrt(left_squares * right_squares)
    moving_counts = np.add.reduceat(left != 0, offsets, dtype=int)
    is_irregular = (innovations > _MIN_INNOVATION * left_squares) & (moving_counts >= _KEY_LENGTH)
    return np.asarray(is_proportional & is_irregular)


def _arrange_windows(links: Array, lengths: Array) -> WindowLayout | None:
    """None if the links contradict each other, as they do for a periodic shape."""
    samples, others, shifts = links.T
    first_links = np.unique(samples, return_index=True)[1]
    parents, starts = np.arange(len(lengths)), np.zeros(len(lengths), int)
    parents[samples[first_links]] = others[first_links]
    starts[samples[first_links]] = shifts[first_links]
    for _ in range(len(lengths).bit_length()):  # Each pass doubles the distance to the ancestor.
        starts, parents = starts + starts[parents], parents[parents]
    is_consistent = (starts[samples] == starts[others] + shifts) & (starts[parents[samples]] == 0)
    if is_consistent.mean() < defaults.MIN_CONSISTENT_LINK_FRACTION:
        return None
    return WindowLayout(np.unique(parents, return_inverse=True)[1], starts + lengths - 1)
