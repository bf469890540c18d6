"""The array type, and index arithmetic for ragged data stored as consecutive segments."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


def compute_offsets(lengths: Array) -> Array:
    """The start index of each segment, followed by the sum of ``lengths``."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def concatenate_ranges(starts: Array | int, lengths: Array) -> Array:
    """The concatenation of ``arange(start, start + length)`` over all segments."""
    offsets = compute_offsets(lengths)
    indices: Array = (starts - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1])
    return indices


def find_segment_indices(offsets: Array, indices: Any) -> Array:
    """The index of the segment that contains each of the sorted flat ``indices``."""
    if np.size(indices) > 2 * len(offsets):  # One binary search per segment is then faster.
        return np.arange(len(offsets) - 1).repeat(np.diff(indices.searchsorted(offsets)))
    segment_indices: Array = offsets.searchsorted(indices, side="right") - 1
    return segment_indices


def subtract_first_rows(rows: Array, offsets: Array) -> Array:
    """Each row minus the first row of its segment."""
    differences: Array = rows - rows[offsets[:-1]].repeat(offsets[1:] - offsets[:-1], axis=0)
    return differences


def split_by_cost(costs: Array, budget: float) -> list[slice]:
    """Split a sequence into consecutive slices whose ``costs`` each sum to about ``budget``."""
    preceding_costs = costs.cumsum() - costs
    if len(costs) and preceding_costs[-1] < budget:
        return [slice(0, len(costs))]
    starts = np.flatnonzero(np.diff(preceding_costs // budget, prepend=-1)).tolist()
    boundaries = [*starts, len(costs)]
    return list(map(slice, starts, boundaries[1:], strict=True))


def as_read_only(array: Array) -> Array:
    """A contiguous, read-only view, so that Numba compiles each kernel for one array type."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view
