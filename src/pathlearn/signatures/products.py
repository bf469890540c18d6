"""Chen's product of two tables of signatures, row by row, and its gradient."""

from collections.abc import Callable
from functools import cache

import numpy as np

from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array, as_read_only
from pathlearn.runtime.jit import compile_cached, compile_inline
from pathlearn.runtime.lane_functions import are_all_finite
from pathlearn.runtime.lanes import allocate_aligned, get_lane_count, load_vector, store_vector
from pathlearn.runtime.schedule import claim_next_group, report_failure, run_lanes
from pathlearn.runtime.threads import resolve_thread_count
from pathlearn.runtime.tiles import gather_rows, scatter_rows
from pathlearn.signatures.checks import check_finite_terms
from pathlearn.signatures.chen import left_multiply_row

_MAX_TERMS_IN_LANES = 1500  # Longer rows vectorize well by themselves.
_COPY_COST = 10  # Vector operations for each term.


def multiply_rows(
    left: Array, right: Array, channels: int, depth: int, n_jobs: int | None
) -> Array:
    """Both are (rows, terms) of one dtype, or have one row, which broadcasts."""
    row_count = len(left) if len(right) == 1 else len(right)
    out = np.empty((row_count, left.shape[1]), left.dtype)
    width = get_lane_count(out)
    work = out.size * (depth + _COPY_COST) // width
    if not run_lanes(
        _build_product_kernel(width), row_count, width, 2 * work, resolve_thread_count(n_jobs),
        as_read_only(left), as_read_only(right), channels, depth, out,
    ):  # fmt: skip
        check_finite_terms(left, "left")
        check_finite_terms(right, "right")
        raise InputError(
            f"The product overflows {out.dtype}. Scale the paths down, or lower depth."
        )
    return out


def backpropagate_rows(
    gradient: Array, left: Array, right: Array, channels: int, depth: int, n_jobs: int | None
) -> tuple[Array, Array]:
    """The gradients of ``left`` and ``right``, which must have the shape of the product's."""
    outputs = np.empty(left.shape, left.dtype), np.empty(left.shape, left.dtype)
    width = get_lane_count(left)
    work = 2 * left.size * (depth + _COPY_COST) // width
    run_lanes(
        _build_gradient_kernel(width), len(left), width, work, resolve_thread_count(n_jobs),
        as_read_only(gradient), as_read_only(left), as_read_only(right), channels, *outputs,
    )  # fmt: skip
    return outputs


@cache
def _build_product_kernel(width: int) -> Callable[..., None]:
    def multiply_tables(
        queue: Array, left: Array, right: Array, channels: int, depth: int, out: Array
    ) -> None:
        term_count = out.shape[1]
        use_lanes = term_count <= _MAX_TERMS_IN_LANES and len(out) >= width
        buffers = allocate_aligned(2 * (term_count + width) * width if use_lanes else 0, out)
        left_lanes, right_lanes = buffers, buffers[len(buffers) // 2 :]
        rows, offsets = np.empty(width, np.int64), np.empty(width, np.int64)
        start = claim_next_group(queue, -width, width)
        while start < len(out):
            stop = min(start + width, len(out))
            if use_lanes:
                _gather_group(left, start, rows, offsets, left_lanes, width)
                _gather_group(right, start, rows, offsets, right_lanes, width)
                _multiply_lanes(left_lanes, right_lanes, term_count, channels, depth, width)
                for lane in range(width):
                    rows[lane] = min(start + lane, stop - 1)
                scatter_rows(right_lanes, rows, offsets, out, width)
            for row in range(stop if use_lanes else start, stop):
                source, target = right[min(row, len(right) - 1)], out[row]
                for term in range(term_count):
                    target[term] = source[term]
                left_multiply_row(left[min(row, len(left) - 1)], target, channels, depth)
            if not are_all_finite(out[start:stop]):
                report_failure(queue)
            start = claim_next_group(queue, start, width)

    return compile_cached(multiply_tables, width)


@compile_inline
def _gather_group(
    table: Array, start: int, rows: Array, offsets: Array, out: Array, width: int
) -> None:
    for lane in range(width):
        rows[lane] = min(start + lane, len(table) - 1)
    gather_rows(table, rows, offsets, out, width)


@compile_inline
def _multiply_lanes(
    left: Array, right: Array, term_count: int, channels: int, depth: int, width: int
) -> None:
    """`left_multiply_row` in lane layout."""
    level_size = channels**depth
    level_start = term_count - level_size
    for level in range(depth, 0, -1):
        for index in range(level_start * width, (level_start + level_size) * width, width):
            total = load_vector(left, index, width) + load_vector(right, index, width)
            store_vector(right, index, total)
        prefix_start, prefix_count = 0, 1
        suffix_start, suffix_count = level_start, level_size
        for _ in range(level - 1):
            prefix_count *= channels
            suffix_count = int(np.uint32(suffix_count) // np.uint32(channels))
            suffix_start -= suffix_count
            target = level_start * width
            for prefix in range(prefix_start, prefix_start + prefix_count):
                factor = load_vector(left, prefix * width, width)
                for suffix in range(suffix_start, suffix_start + suffix_count):
                    product = factor * load_vector(right, suffix * width, width)
                    store_vector(right, target, load_vector(right, target, width) + product)
                    target += width
            prefix_start += prefix_count
        level_size //= channels
        level_start -= level_size


@cache
def _build_gradient_kernel(width: int) -> Callable[..., None]:
    def backpropagate_tables(
        queue: Array,
        gradient: Array,
        left: Array,
        right: Array,
        channels: int,
        left_out: Array,
        right_out: Array,
    ) -> None:
        term_count = left.shape[1]
        size = (term_count + width) * width
        adjoints, left_lanes = allocate_aligned(size, left), allocate_aligned(size, left)
        right_lanes, right_adjoints = allocate_aligned(size, left), allocate_aligned(size, left)
        rows, offsets = np.empty(width, np.int64), np.empty(width, np.int64)
        start = claim_next_group(queue, -width, width)
        while start < len(left):
            _gather_group(gradient, start, rows, offsets, adjoints, width)
            _gather_group(left, start, rows, offsets, left_lanes, width)
            _gather_group(right, start, rows, offsets, right_lanes, width)
            for index in range(term_count * width):
                right_adjoints[index] = adjoints[index]
            # A prefix reads only the gradients of longer words, so its own can be replaced.
            for prefix in range(term_count):
                total = load_vector(adjoints, prefix * width, width)
                factor = load_vector(left_lanes, prefix * width, width)
                word_start, suffix_start, suffix_count = (prefix + 1) * channels, 0, channels
                while word_start < term_count:
                    for suffix in range(suffix_count):
                        adjoint = load_vector(adjoints, (word_start + suffix) * width, width)
                        index = (suffix_start + suffix) * width
                        total = total + adjoint * load_vector(right_lanes, index, width)
                        updated = load_vector(right_adjoints, index, width) + adjoint * factor
                        store_vector(right_adjoints, index, updated)
                    word_start = (word_start + 1) * channels
                    suffix_start += suffix_count
                    suffix_count *= channels
                store_vector(adjoints, prefix * width, total)
            scatter_rows(adjoints, rows, offsets, left_out, width)
            scatter_rows(right_adjoints, rows, offsets, right_out, width)
            start = claim_next_group(queue, start, width)

    return compile_cached(backpropagate_tables, width)
