"""Solve the grids of many pairs of paths, with one pair in each SIMD lane."""

from collections.abc import Callable
from functools import cache

import numpy as np

from pathlearn.kernels.cell import list_state_keys
from pathlearn.kernels.static_kernel import RBF, gather_paths
from pathlearn.kernels.strip import (
    TILE_SIZE,
    Y_PADDING,
    Workspace,
    advance_strip,
    allocate_workspace,
    find_max_length,
    reset_columns,
)
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached, compile_inline
from pathlearn.runtime.lanes import allocate_aligned
from pathlearn.runtime.schedule import claim_next_group
from pathlearn.runtime.tiles import fill_zeros


@cache
def compile_grid_kernel(width: int, order: int, by_level: bool) -> Callable[..., None]:
    """A kernel for `run_lanes` that solves the pairs ``(x[x_indices[p]], y[y_indices[p]])``.

    ``out[p]`` receives the kernel or its levels, then a base-2 exponent that scales them, which is
    0 unless ``use_rescaling``. `advance_strip` describes ``log_diagonal``, and `pipeline`
    ``is_pipelined``.
    """
    state_size = len(list_state_keys(order, by_level))
    output_count = order if by_level else 1
    by_level_flag = int(by_level)
    unrolled_width = 4 * width

    def solve_grids(
        queue: Array,
        x: Array,
        x_offsets: Array,
        y: Array,
        y_offsets: Array,
        x_indices: Array,
        y_indices: Array,
        lift: int,
        use_rescaling: bool,
        is_pipelined: bool,
        log_diagonal: Array,
        out: Array,
    ) -> None:
        strip_size = TILE_SIZE - int(lift == RBF)
        x_length = find_max_length(x_offsets, x_indices)
        y_length = find_max_length(y_offsets, y_indices)
        workspace = allocate_workspace(x, x_length, y_length, strip_size, state_size, width)
        row_states = allocate_aligned(x_length * state_size * width, x)
        row_exponents = np.zeros((len(workspace.factors) if use_rescaling else 0, width))
        no_tape = row_states[:0]

        first_pair = claim_next_group(queue, -width, width)
        while first_pair < len(x_indices):
            row_count, column_count = load_pairs(
                workspace, x, x_offsets, y, y_offsets, x_indices, y_indices, first_pair, lift, width
            )
            fill_zeros(row_states, row_count * state_size * width)
            fill_zeros(row_exponents.reshape(-1), row_exponents.size)
            for first_column in range(0, column_count, strip_size):
                strip_columns = min(strip_size, column_count - first_column)
                is_shifted = is_pipelined and first_column > 0
                reset_columns(
                    workspace, strip_columns, is_shifted, state_size, width, by_level_flag
                )
                advance_strip(
                    workspace, row_states, row_exponents, row_count, first_column, strip_columns,
                    x.shape[1], lift, no_tape, no_tape, x_offsets, log_diagonal, state_size, width,
                    unrolled_width, order, by_level_flag,
                )  # fmt: skip
            last_column = (column_count - 1) % strip_size
            for lane in range(min(width, len(x_indices) - first_pair)):
                for level in range(output_count):
                    index = (last_column * state_size + level) * width + lane
                    out[first_pair + lane, level] = workspace.column_states[index]
                out[first_pair + lane, output_count] = workspace.column_exponents[lane]
            first_pair = claim_next_group(queue, first_pair, width)

    return compile_cached(solve_grids, f"{width}x{order}x{by_level_flag}")


@compile_inline
def load_pairs(
    workspace: Workspace,
    x: Array,
    x_offsets: Array,
    y: Array,
    y_offsets: Array,
    x_indices: Array,
    y_indices: Array,
    first_pair: int,
    lift: int,
    width: int,
) -> tuple[int, int]:
    """Copy a group of pairs to ``workspace``, and return the grid's row and column counts."""
    overlap = int(lift == RBF)
    row_count = gather_paths(
        x, x_offsets, x_indices, first_pair, overlap, 0,
        workspace.x_paths, workspace.lane_offsets, workspace.x_lanes, width,
    )  # fmt: skip
    step_count = gather_paths(
        y, y_offsets, y_indices, first_pair, overlap, Y_PADDING,
        workspace.y_paths, workspace.lane_offsets, workspace.y_lanes, width,
    )  # fmt: skip
    # One extra column, of zero products, holds the kernel at the end of the last step.
    return row_count, step_count + 1
