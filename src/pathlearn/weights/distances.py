"""Distances between two points of a path, and bounds on them over a block of points.

``level_scratch`` is None for the Euclidean distance, and a block's bounds are its bounding box.
For the rough distance ``max_k |S^k_(s,t)|^(1/k)`` it is a scratch array with an entry for each
level from 0. A row of ``path`` is then the prefix signature followed by its inverse, and a block's
bounds are the maximum norm of each signature level between any of its points and its midpoint.
"""

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_inline

LEAF_SIZE = 8


@compile_inline
def get_block_index(start: int, size: int) -> int:
    """The index of the block of ``size`` points from ``start``: its midpoint, in half leaves."""
    return (2 * start + size) // LEAF_SIZE


@compile_inline
def fill_block_bounds(
    path: Array, bounds: Array, level_scratch: Array | None, channel_count: int
) -> None:
    """Fill ``bounds`` (blocks, 2, columns) for the aligned blocks of 8, 16, 32, ... points."""
    size = LEAF_SIZE
    while size <= len(path):
        for start in range(0, len(path) - size + 1, size):
            block_bounds = bounds[get_block_index(start, size)]
            if level_scratch is None:
                _fill_bounding_box(path, bounds, start, size, block_bounds)
            else:
                for point in range(start, start + size):
                    midpoint = start + size // 2
                    _fill_squared_level_norms(path, point, midpoint, level_scratch, channel_count)
                    for level in range(len(level_scratch)):
                        previous_max = block_bounds[0, level] if point > start else 0.0
                        block_bounds[0, level] = max(previous_max, np.sqrt(level_scratch[level]))
        size *= 2


@compile_inline
def compute_squared_distance(
    path: Array, point: int, earlier_point: int, level_scratch: Array | None, channel_count: int
) -> float:
    result = 0.0
    if level_scratch is None:
        for channel in range(path.shape[1]):
            delta = path[np.uint64(point), channel] - path[np.uint64(earlier_point), channel]
            result += delta**2
    else:
        _fill_squared_level_norms(path, earlier_point, point, level_scratch, channel_count)
        for level in range(1, len(level_scratch)):
            result = _update_max_root(result, level_scratch[level], level)
    return result


@compile_inline
def bound_squared_distance(
    path: Array,
    point: int,
    bounds: Array,
    block: int,
    level_scratch: Array | None,
    channel_count: int,
) -> float:
    """An upper bound on the squared distance from ``point`` to any point of ``block``."""
    result = 0.0
    index = np.uint64(block)
    if level_scratch is None:
        for channel in range(path.shape[1]):
            value = path[np.uint64(point), channel]
            result += max(value - bounds[index, 0, channel], bounds[index, 1, channel] - value) ** 2
    else:
        _fill_squared_level_norms(path, block * LEAF_SIZE // 2, point, level_scratch, channel_count)
        for level in range(1, len(level_scratch)):
            level_scratch[level] = np.sqrt(level_scratch[level])
            bound = 0.0
            for head_level in range(level + 1):  # Chen's identity, and the triangle inequality.
                bound += bounds[index, 0, head_level] * level_scratch[level - head_level]
            result = _update_max_root(result, bound * bound, level)
    return result


@compile_inline
def compute_distance_to_box(positions: Array, point: int, bounds: Array, block: int) -> float:
    """A lower bound on the distance from ``point`` to any point of ``block``."""
    total = 0.0
    for axis in range(positions.shape[1]):
        value = positions[point, axis]
        total += max(bounds[block, 0, axis] - value, value - bounds[block, 1, axis], 0.0) ** 2
    return float(np.sqrt(total))


@compile_inline
def _fill_bounding_box(path: Array, bounds: Array, start: int, size: int, out: Array) -> None:
    left = get_block_index(start, size // 2)
    right = get_block_index(start + size // 2, size // 2)
    for channel in range(path.shape[1]):
        if size == LEAF_SIZE:
            low = high = path[start, channel]
            for point in range(start + 1, start + size):
                low, high = min(low, path[point, channel]), max(high, path[point, channel])
        else:
            low = min(bounds[left, 0, channel], bounds[right, 0, channel])
            high = max(bounds[left, 1, channel], bounds[right, 1, channel])
        out[0, channel], out[1, channel] = low, high


@compile_inline
def _fill_squared_level_norms(
    path: Array, start: int, end: int, out: Array, channel_count: int
) -> None:
    """``out[k] = |S^k_(start, end)|^2``, from the tensor product ``S_start^-1 S_end``."""
    term_count = path.shape[1] // 2
    inverse, prefix = path[start, term_count:], path[end, :term_count]
    out[0] = 1.0
    level_offset = 0
    level_size = channel_count
    for level in range(1, len(out)):
        total = 0.0
        for word in range(level_size):
            term = inverse[np.uint64(level_offset + word)] + prefix[np.uint64(level_offset + word)]
            head_offset = 0
            tail_offset = level_offset
            tail_count = level_size
            for _ in range(level - 1):  # Each split of the word into a non-empty head and tail.
                tail_count = int(np.uint32(tail_count) // np.uint32(channel_count))
                tail_offset -= tail_count
                head = np.uint32(word) // np.uint32(tail_count)
                tail_index = np.uint64(tail_offset + word - head * tail_count)
                term += inverse[np.uint64(head_offset + head)] * prefix[tail_index]
                head_offset = (head_offset + 1) * channel_count
            total += term * term
        out[level] = total
        level_offset += level_size
        level_size *= channel_count


@compile_inline
def _update_max_root(current_max: float, value: float, level: int) -> float:
    """``max(current_max, value ** (1 / level))``, taking the root only if it is the maximum."""
    threshold = current_max
    for _ in range(level - 1):
        threshold *= current_max
    if value <= threshold:
        return current_max
    return value if level == 1 else np.sqrt(value) if level == 2 else value ** (1 / level)
