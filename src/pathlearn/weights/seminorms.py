"""Exact Hölder and p-variation seminorms of every prefix, by branch and bound.

For each point, both maximize a score over the earlier points. These are grouped in aligned blocks
of 8, 16, 32, ... points, and a block is pruned if its upper bound does not exceed the best score
so far. On rough paths, that leaves a logarithmic number of blocks for each point.
"""

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached, compile_inline
from pathlearn.weights.distances import (
    LEAF_SIZE,
    bound_squared_distance,
    compute_distance_to_box,
    compute_squared_distance,
    fill_block_bounds,
    get_block_index,
)

_BITS_OF_ONE = 1023 * 2**52
# A float64's bit pattern is a piecewise linear approximation of its log2, with at most this error.
_MAX_LOG_ERROR = 0.087 * 2**52


@compile_cached
def compute_prefix_seminorms(
    values: Array,
    times: Array,
    positions: Array | None,
    offsets: Array,
    is_holder: bool,
    exponent: float,
    level_scratch: Array | None,
    channel_count: int,
) -> Array:
    """The seminorm of each prefix of the paths that ``offsets`` delimits, shape (points,).

    Fields use ``positions`` (points, dim) instead of ``times``. `distances` describes
    ``level_scratch``.
    """
    out = np.empty(len(values))
    block_count = 2 * (len(values) // LEAF_SIZE) + 2
    column_count = values.shape[1] if level_scratch is None else len(level_scratch)
    bounds = np.empty((block_count, 2, column_count))
    position_bounds = np.empty((block_count, 2, 0 if positions is None else positions.shape[1]))
    for sample in range(len(offsets) - 1):
        start, stop = offsets[sample], offsets[sample + 1]
        path, scores = values[start:stop], out[start:stop]
        fill_block_bounds(path, bounds, level_scratch, channel_count)
        if positions is not None:
            fill_block_bounds(positions[start:stop], position_bounds, None, 0)
        _fill_prefix_scores(
            path,
            bounds,
            level_scratch,
            channel_count,
            times,
            positions,
            start,
            position_bounds,
            is_holder,
            exponent,
            scores,
        )
        for point in range(1, len(scores)):
            scores[point] = np.sqrt(scores[point]) if is_holder else scores[point] ** (1 / exponent)
    return out


@compile_cached
def rescale_paths(values: Array, offsets: Array) -> tuple[Array, Array]:
    """Divide each path by a power of two near its range, so that its powers cannot overflow.

    Returns the scaled values and the divisor of each point.
    """
    out = np.empty(values.shape)
    scales = np.empty(len(values))
    for sample in range(len(offsets) - 1):
        start, stop = offsets[sample], offsets[sample + 1]
        radius = 0.0
        for point in range(start, stop):
            for channel in range(values.shape[1]):
                radius = max(radius, abs(values[point, channel] - values[start, channel]))
        scale = 2.0 ** np.floor(np.log2(radius)) if radius > 1e-300 else 1.0
        for point in range(start, stop):
            scales[point] = scale
            for channel in range(values.shape[1]):
                out[point, channel] = values[point, channel] / scale
    return out, scales


@compile_inline
def _fill_prefix_scores(
    path: Array,
    bounds: Array,
    level_scratch: Array | None,
    channel_count: int,
    times: Array,
    positions: Array | None,
    offset: int,
    position_bounds: Array,
    is_holder: bool,
    exponent: float,
    scores: Array,
) -> None:
    """Fill ``scores`` with each prefix's squared Hölder seminorm, or p-variation to the power p.

    ``offset`` is the index of the path's first point in ``times`` and ``positions``.
    """
    power = 2 * exponent if is_holder else exponent / 2
    # With exponent 1, the triangle inequality implies that adjacent points attain the supremum.
    adjacent_only = exponent == 1 and positions is None
    scores[0] = 0.0
    argmax = 0
    for point in range(1, len(path)):
        # The previous point's maximizer usually scores well, and so prunes more blocks.
        distance_sq = compute_squared_distance(path, point, argmax, level_scratch, channel_count)
        lag = _compute_lag(times, positions, offset + point, offset + argmax)
        best = _update_score(
            scores[point - 1], distance_sq, lag, scores[np.uint64(argmax)], is_holder, power
        )
        stop = point
        first_point = point - 1 if adjacent_only else 0
        while stop > first_point:
            size = 1 if adjacent_only else stop & -stop  # The largest aligned block before `stop`.
            start_score = scores[np.uint64(stop - 1)]
            lag = min_lag = _compute_lag(times, positions, offset + point, offset + stop - 1)
            while size >= LEAF_SIZE:
                block = get_block_index(stop - size, size)
                if positions is not None:
                    min_lag = compute_distance_to_box(
                        positions, offset + point, position_bounds, block
                    )
                distance_sq = bound_squared_distance(
                    path, point, bounds, block, level_scratch, channel_count
                )
                if _update_score(best, distance_sq, min_lag, start_score, is_holder, power) == best:
                    break
                size //= 2
            if size < LEAF_SIZE:
                size = 1
                distance_sq = compute_squared_distance(
                    path, point, stop - 1, level_scratch, channel_count
                )
                score = _update_score(best, distance_sq, lag, start_score, is_holder, power)
                if score > best:
                    best, argmax = score, stop - 1
            stop -= size
        scores[point] = best


@compile_inline
def _compute_lag(times: Array, positions: Array | None, point: int, earlier_point: int) -> float:
    """The difference of two points' times or, for a field, the distance between their positions."""
    if positions is None:
        return float(times[np.uint64(point)] - times[np.uint64(earlier_point)])
    return float(np.sqrt(compute_squared_distance(positions, point, earlier_point, None, 0)))


@compile_inline
def _update_score(
    best: float, distance_sq: float, lag: float, start_score: float, is_holder: bool, power: float
) -> float:
    """The maximum of ``best`` and the score of an increment of norm ``sqrt(distance_sq)``.

    The increment spans ``lag``, and starts at a point whose score is ``start_score``.
    """
    if is_holder:
        if distance_sq > (best * _bound_power(lag, power, -_MAX_LOG_ERROR) if lag else 0):
            best = max(best, distance_sq / lag**power)
    elif start_score + _bound_power(distance_sq, power, _MAX_LOG_ERROR * power) > best:
        best = max(best, start_score + distance_sq**power)
    return best


@compile_inline
def _bound_power(base: float, power: float, bias: float) -> float:
    """A cheap bound on ``base**power``: a lower one for negative ``bias``, else an upper one."""
    bits = (np.float64(base).view(np.int64) - _BITS_OF_ONE) * power + _BITS_OF_ONE + bias
    return float(np.int64(min(max(bits, 0.0), 2046.0 * 2**52)).view(np.float64))
