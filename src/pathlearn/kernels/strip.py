"""Advance through a strip of a grid's columns, with one pair of paths in each SIMD lane.

A strip's column states stay in the L1 cache, and inner products are computed as needed, so memory
is linear in the paths' lengths.
"""

import math
from typing import NamedTuple

import numpy as np

from pathlearn.kernels.static_kernel import RBF, apply_mixed_difference, compute_static_kernel
from pathlearn.kernels.sweep import sweep_row
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_inline, compile_inline_allocating
from pathlearn.runtime.lanes import allocate_aligned, load_vector, store_vector
from pathlearn.runtime.tiles import fill_zeros

TILE_SIZE = 32  # The rows, and at most the columns, between two rescalings.
Y_PADDING = 5  # Items, for the extra column and for loops that are unrolled by four.


class Workspace(NamedTuple):
    """One thread's arrays, in lane layout."""

    x_lanes: Array
    y_lanes: Array
    column_states: Array
    products: Array
    previous_differences: Array
    column_exponents: Array
    factors: Array  # By which the last strip was rescaled: (row tiles, rows or columns, lanes).
    x_paths: Array  # The index of the path in each lane.
    y_paths: Array
    lane_offsets: Array


@compile_inline_allocating
def allocate_workspace(
    x: Array, x_length: int, y_length: int, strip_size: int, state_size: int, width: int
) -> Workspace:
    channel_count = x.shape[1]
    return Workspace(
        allocate_aligned(((x_length + 1) * channel_count + width) * width, x),
        allocate_aligned(((y_length + Y_PADDING + 1) * channel_count + width) * width, x),
        allocate_aligned(strip_size * state_size * width, x),
        allocate_aligned((strip_size + 5) * width, x),
        allocate_aligned(strip_size * width, x),
        np.zeros(width),
        np.ones((x_length // TILE_SIZE + 1, 2, width)),
        np.full(width, -1),
        np.full(width, -1),
        np.empty(width, np.int64),
    )


@compile_inline
def reset_columns(
    workspace: Workspace,
    column_count: int,
    is_pipelined: bool,
    state_size: int,
    width: int,
    by_level: int,
) -> None:
    """Set the states above the first row. If ``is_pipelined``, a lane takes its predecessor's."""
    states = workspace.column_states
    fill_zeros(workspace.column_exponents, width)
    if is_pipelined:
        for start in range(0, column_count * state_size * width, width):
            for lane in range(width - 1, 0, -1):
                states[start + lane] = states[start + lane - 1]
            states[start] = 0
    else:
        fill_zeros(states, column_count * state_size * width)
    for column in range(0 if by_level else column_count):
        for lane in range(1 if is_pipelined else width):
            states[column * state_size * width + lane] = 1


@compile_inline
def advance_strip(
    workspace: Workspace,
    row_states: Array,
    row_exponents: Array,
    row_count: int,
    first_column: int,
    column_count: int,
    channel_count: int,
    lift: int,
    tape: Array,
    static_tape: Array,
    x_offsets: Array,
    log_diagonal: Array,
    state_size: int,
    width: int,
    unrolled_width: int,
    order: int,
    by_level: int,
) -> None:
    """Advance ``row_states`` across the strip, and the column states of ``workspace`` down it.

    Each of the other arrays is used only if it is not empty. ``row_exponents`` (row tiles, lanes)
    enables rescaling. ``tape`` receives each cell's inputs, and ``static_tape`` the RBF kernel.
    ``log_diagonal`` receives, at each item of x, the log of the kernel on the grid's diagonal.
    """
    column_states, products = workspace.column_states, workspace.products
    overlap = int(lift == RBF)  # Adjacent RBF steps have one item in common.
    state_stride = state_size * width
    for item in range(row_count + overlap):
        compute_static_kernel(
            workspace.x_lanes, item, workspace.y_lanes, first_column, column_count + overlap,
            channel_count, lift, products, width, unrolled_width,
        )  # fmt: skip
        for column in range(column_count + 1 if len(static_tape) else 0):
            index = (item * (column_count + 1) + column) * width
            store_vector(static_tape, index, load_vector(products, column * width, width))
        if overlap:
            apply_mixed_difference(products, workspace.previous_differences, column_count, width)
        row = item - overlap
        if row < 0:
            continue
        if len(row_exponents) and row % TILE_SIZE == 0:
            row_stop = min(row + TILE_SIZE, row_count) * state_stride
            _rescale_tile(
                workspace, row_states, row * state_stride, row_stop, row_exponents,
                row // TILE_SIZE, column_count * state_stride,
            )  # fmt: skip
        sweep_row(
            row_states, row, column_states, products, column_count, tape, width, order, by_level
        )
        if len(log_diagonal) and first_column <= row + 1 < first_column + column_count:
            for lane in range(width):
                path = workspace.x_paths[lane]
                if x_offsets[path] + item < x_offsets[path + 1]:
                    value = column_states[(row + 1 - first_column) * state_stride + lane]
                    log_scale = workspace.column_exponents[lane] * math.log(2)
                    log_diagonal[x_offsets[path] + item] = math.log(abs(value) + 1e-300) + log_scale


@compile_inline
def scale_lanes(states: Array, start: int, stop: int, factors: Array) -> None:
    for lane in range(len(factors)):
        for index in range(start + lane, stop, len(factors)):
            states[index] *= factors[lane]


@compile_inline
def find_max_length(offsets: Array, path_indices: Array) -> int:
    max_length = 0
    for path in path_indices:
        max_length = max(max_length, offsets[path + 1] - offsets[path])
    return max_length


@compile_inline
def _rescale_tile(
    workspace: Workspace,
    row_states: Array,
    row_start: int,
    row_stop: int,
    row_exponents: Array,
    tile: int,
    column_stop: int,
) -> None:
    """Give a tile's row and column states a common exponent that brings their maximum near 1."""
    column_states, column_exponents = workspace.column_states, workspace.column_exponents
    row_factors, column_factors = workspace.factors[tile, 0], workspace.factors[tile, 1]
    width = len(column_exponents)
    for lane in range(width):
        row_max = column_max = 1e-300
        for index in range(row_start + lane, row_stop, width):
            row_max = max(row_max, abs(row_states[index]))
        for index in range(lane, column_stop, width):
            column_max = max(column_max, abs(column_states[index]))
        log_row_max = row_exponents[tile, lane] + np.log2(row_max)
        log_column_max = column_exponents[lane] + np.log2(column_max)
        exponent = np.ceil(max(log_row_max, log_column_max))
        row_factors[lane] = np.exp2(row_exponents[tile, lane] - exponent)
        column_factors[lane] = np.exp2(column_exponents[lane] - exponent)
        row_exponents[tile, lane] = column_exponents[lane] = exponent
    scale_lanes(row_states, row_start, row_stop, row_factors)
    scale_lanes(column_states, 0, column_stop, column_factors)
