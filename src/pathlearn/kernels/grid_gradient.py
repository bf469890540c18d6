"""The backward pass of `grid`, in memory that depends on the paths' lengths alone.

A forward pass keeps the row states at the start of each strip. Then each strip, from the last, is
solved again with a tape of its cells' inputs, and the tape is read in reverse.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from pathlearn.kernels.cell import list_state_keys, trace_cell
from pathlearn.kernels.grid import load_pairs
from pathlearn.kernels.static_kernel import (
    RBF,
    apply_mixed_difference,
    backpropagate_static_kernel,
    scale_rbf_gradient,
    scatter_gradients,
)
from pathlearn.kernels.strip import (
    TILE_SIZE,
    advance_strip,
    allocate_workspace,
    find_max_length,
    reset_columns,
    scale_lanes,
)
from pathlearn.kernels.sweep import backpropagate_row
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached
from pathlearn.runtime.lanes import allocate_aligned, get_registers
from pathlearn.runtime.schedule import claim_next_group
from pathlearn.runtime.tiles import fill_zeros

_TAPE_BYTES = 2**23  # A tape of this size stays in the last-level cache.


def plan_strips(
    order: int, by_level: bool, use_rescaling: bool, x_length: int, y_length: int
) -> tuple[int, int]:
    """The columns in a strip, and the bytes that one thread then needs."""
    cell_size = len(trace_cell(order, by_level).inputs) + 1
    column_bytes = (x_length + 1) * cell_size * get_registers().n_bytes
    # The square root balances the tape against the checkpoints.
    strip_size = max(TILE_SIZE, _TAPE_BYTES // column_bytes, math.isqrt(y_length // 2))
    strip_size = min(TILE_SIZE if use_rescaling else strip_size, y_length + 1)
    return strip_size, column_bytes * (strip_size + y_length // strip_size // 2 + 1)


@cache
def compile_gradient_kernel(width: int, order: int, by_level: bool) -> Callable[..., None]:
    """A kernel for `run_lanes`, whose items are tasks: task ``t`` takes every n-th group of pairs.

    It adds to ``x_gradients[t]`` and ``y_gradients[t]``, so that the order of summation does not
    depend on the threads' timing. ``seeds[p]`` is the gradient of pair ``p``'s kernel or levels,
    each divided by ``2^shifts[p]``.
    """
    state_size = len(list_state_keys(order, by_level))
    cell_size = len(trace_cell(order, by_level).inputs)
    by_level_flag = int(by_level)
    unrolled_width = 4 * width

    def backpropagate_grids(
        queue: Array,
        x: Array,
        x_offsets: Array,
        y: Array,
        y_offsets: Array,
        x_indices: Array,
        y_indices: Array,
        lift: int,
        use_rescaling: bool,
        strip_size: int,
        seeds: Array,
        shifts: Array,
        x_gradients: Array,
        y_gradients: Array,
    ) -> None:
        channel_count, overlap, stride = x.shape[1], int(lift == RBF), state_size * width
        x_length = find_max_length(x_offsets, x_indices)
        y_length = find_max_length(y_offsets, y_indices)
        workspace = allocate_workspace(x, x_length, y_length, strip_size + 1, state_size, width)
        products, differences = workspace.products, workspace.previous_differences
        max_strip_count = y_length // strip_size + 1
        checkpoints = allocate_aligned(max_strip_count * x_length * stride, x)
        tile_count = len(workspace.factors) if use_rescaling else 0
        exponents = np.zeros((max_strip_count, tile_count, width))
        tape = allocate_aligned(x_length * strip_size * cell_size * width, x)
        static_tape = allocate_aligned(overlap * x_length * (strip_size + 1) * width, x)
        row_adjoints = allocate_aligned(x_length * stride, x)
        column_adjoints = allocate_aligned(strip_size * stride, x)
        x_lane_gradients = allocate_aligned(len(workspace.x_lanes), x)
        y_lane_gradients = allocate_aligned(len(workspace.y_lanes), x)
        # The mixed difference is its own adjoint, up to sign, after a zero is put at each end.
        product_gradients = products[overlap * width :]
        no_log_diagonal = np.empty(0)

        task = claim_next_group(queue, -1, 1)
        while task < len(x_gradients):
            for first_pair in range(task * width, len(x_indices), len(x_gradients) * width):
                row_count, column_count = load_pairs(
                    workspace, x, x_offsets, y, y_offsets, x_indices, y_indices, first_pair, lift,
                    width,
                )  # fmt: skip
                row_size, last_strip = row_count * stride, (column_count - 1) // strip_size
                fill_zeros(checkpoints, row_size)
                fill_zeros(exponents.reshape(-1), tile_count * width)
                fill_zeros(row_adjoints, row_size)
                fill_zeros(x_lane_gradients, (row_count + 1) * channel_count * width)
                fill_zeros(y_lane_gradients, (column_count + 4) * channel_count * width)
                # Forward through all strips but the last, and then back through all of them.
                for position in range(-last_strip, last_strip + 1):
                    strip, is_taped = last_strip - abs(position), position >= 0
                    first_column = strip * strip_size
                    strip_columns = min(strip_size, column_count - first_column)
                    checkpoint = strip if is_taped else strip + 1
                    row_states = checkpoints[checkpoint * row_size :]
                    if not is_taped:
                        for index in range(row_size):
                            row_states[index] = checkpoints[strip * row_size + index]
                        for index in range(tile_count * width):
                            exponents[checkpoint].flat[index] = exponents[strip].flat[index]
                    reset_columns(workspace, strip_columns, False, state_size, width, by_level_flag)
                    advance_strip(
                        workspace, row_states, exponents[checkpoint], row_count, first_column,
                        strip_columns, channel_count, lift, tape[: len(tape) * is_taped],
                        static_tape[: len(static_tape) * is_taped], x_offsets, no_log_diagonal,
                        state_size, width, unrolled_width, order, by_level_flag,
                    )  # fmt: skip
                    if not is_taped:
                        continue
                    fill_zeros(column_adjoints, strip_columns * stride)
                    fill_zeros(differences, (strip_columns + 1) * width)
                    for lane in range(min(width, len(seeds) - first_pair) if position == 0 else 0):
                        pair, start = first_pair + lane, (strip_columns - 1) * stride + lane
                        scale = np.exp2((workspace.column_exponents[lane] - shifts[pair]) / 2)
                        for level in range(seeds.shape[1]):
                            column_adjoints[start + level * width] = (
                                seeds[pair, level] * scale * scale
                            )
                    for item in range(row_count + overlap - 1, -1, -1):
                        row = item - overlap
                        fill_zeros(products, width if row >= 0 else len(products))
                        fill_zeros(product_gradients[strip_columns * width :], 4 * width)
                        if row >= 0:
                            backpropagate_row(
                                row_adjoints, row, column_adjoints, product_gradients,
                                strip_columns, tape, width, order, by_level_flag,
                            )  # fmt: skip
                        if use_rescaling and row % TILE_SIZE == 0:
                            factors = workspace.factors[row // TILE_SIZE]
                            stop = min(row + TILE_SIZE, row_count) * stride
                            scale_lanes(row_adjoints, row * stride, stop, factors[0])
                            scale_lanes(column_adjoints, 0, strip_columns * stride, factors[1])
                        if overlap:
                            apply_mixed_difference(products, differences, strip_columns + 1, width)
                            start = item * (strip_columns + 1) * width
                            scale_rbf_gradient(
                                products, static_tape, start, strip_columns + 1, width
                            )
                        backpropagate_static_kernel(
                            workspace.x_lanes, item, workspace.y_lanes, first_column,
                            strip_columns + overlap, channel_count, lift, products,
                            x_lane_gradients, y_lane_gradients, width,
                        )  # fmt: skip
                scatter_gradients(
                    x_lane_gradients, row_count + 1, overlap, x_offsets, workspace.x_paths,
                    x_gradients[task],
                )  # fmt: skip
                scatter_gradients(
                    y_lane_gradients, column_count + 1, overlap, y_offsets, workspace.y_paths,
                    y_gradients[task],
                )  # fmt: skip
            task = claim_next_group(queue, task, 1)

    return compile_cached(backpropagate_grids, f"{width}x{order}x{by_level_flag}")
