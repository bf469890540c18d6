"""The forward signature kernel, with one path in each SIMD lane.

The prefix tree of words is traversed (see `traversal` and `horner`) once for each chunk of steps.
The last few levels contain nearly all the terms, and are updated by `advance_subtrees`.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached, compile_inline, compile_inline_allocating
from pathlearn.runtime.lane_functions import is_any_nan
from pathlearn.runtime.lanes import allocate_aligned, load_vector, store_vector, zeros_like
from pathlearn.runtime.schedule import claim_next_group, get_ordered_index, report_failure
from pathlearn.runtime.tiles import fill_zeros, gather_increments, gather_rows, scatter_rows
from pathlearn.signatures.completion import complete_signature
from pathlearn.signatures.program import allocate_registers, execute_instructions
from pathlearn.signatures.subtree import KernelShape, advance_subtrees, advance_word
from pathlearn.signatures.tables import unpack_tables
from pathlearn.signatures.traversal import IS_SUBTREES, LETTER, LEVEL, TERM, list_marked_words

_PREFETCH_BYTES = 1024


@cache
def build_forward_kernel(shape: KernelShape) -> Callable[..., None]:
    width, channels, _ = shape
    key = shape.key

    def run_forward(
        queue: Array,
        starts: Array,
        steps: Array,
        order: Array,
        packed_tables: Array,
        chunk_size: int,
        initial_signatures: Array,
        point_rows: Array,
        values: Array,
        out: Array,
    ) -> None:
        """Compute the signature of each piece ``i``: ``steps[i]`` steps from ``values[starts[i]]``.

        The program's outputs are written to ``out[i]``. If ``point_rows`` is not empty, they are
        instead written at each point to ``out[point_rows[point]]``, unless that index is negative.
        If ``initial_signatures`` is not empty, piece ``i`` starts from its row ``i``. A non-finite
        output is reported as a failure.
        """
        tables = unpack_tables(packed_tables)
        depth, term_count, completion_count = (
            tables.depth,
            tables.term_count,
            tables.completion_count,
        )
        instructions, operands = tables.instructions, tables.operands
        state = allocate_registers(tables.register_count, tables.constants, out, width)
        outputs = state[tables.first_output * width :]
        increments = allocate_aligned((chunk_size * channels + width) * width, out)
        carries = allocate_carries(depth, chunk_size, out, width)
        lane_table = np.empty((5, width), np.int64)
        pieces, lane_starts, lane_steps = lane_table[0], lane_table[1], lane_table[2]
        rows, offsets = lane_table[3], lane_table[4]
        magnitudes, marks, marked_nodes = state, packed_tables, tables.nodes
        if completion_count:
            constants = np.abs(tables.constants)
            magnitudes = allocate_registers(tables.register_count, constants, out, width)
            fill_zeros(magnitudes, term_count * width)
            marks = np.zeros(term_count, np.uint32)
            marked_nodes = np.empty((term_count // 3, 4), np.uint32)
        # A signature is finite if its top-level words that repeat one letter are.
        first_checked, checked_stride = 0, 1
        for _ in range(0 if tables.is_transformed else depth - 1):
            first_checked = (first_checked + 1) * channels
            checked_stride = checked_stride * channels + 1
        has_prefixes = len(point_rows) > 0
        steps_per_traversal = 1 if has_prefixes else chunk_size

        group_start = claim_next_group(queue, -width, width)
        nodes, node_count, is_retry = tables.nodes, len(tables.nodes), False
        while group_start < len(starts):
            if not is_retry:
                fill_lanes(starts, steps, order, group_start, pieces, lane_starts, lane_steps)
                if len(initial_signatures):
                    gather_rows(initial_signatures, pieces, offsets, state, width)
                else:
                    fill_zeros(state, term_count * width)
            prefetch_distance = _choose_prefetch_distance(values, lane_steps[0], width)
            needs_retry = False
            # At least one iteration, since a piece with no steps still has an output row.
            for chunk_start in range(0, max(lane_steps[0], 1), chunk_size):
                chunk_length = min(chunk_size, lane_steps[0] - chunk_start)
                gather_increments(
                    values, lane_starts, lane_steps, chunk_start, chunk_length,
                    prefetch_distance, offsets, increments, width,
                )  # fmt: skip
                for step in range(0, max(chunk_length, 1), steps_per_traversal):
                    _advance_nodes(
                        state, nodes, node_count, carries, increments, step * channels * width,
                        min(steps_per_traversal, chunk_length), chunk_size, depth, key,
                    )  # fmt: skip
                    if not has_prefixes and chunk_start + chunk_length < lane_steps[0]:
                        continue
                    if completion_count and not is_retry:
                        needs_retry = complete_signature(
                            state, magnitudes, marks, instructions, operands, completion_count,
                            channels, depth, width,
                        )  # fmt: skip
                    if needs_retry:
                        continue
                    for lane in range(width):
                        rows[lane] = pieces[lane]
                        if has_prefixes:
                            is_active = chunk_start + step < lane_steps[lane]
                            point = lane_starts[lane] + chunk_start + step + 1
                            rows[lane] = point_rows[point] if is_active else -1
                    execute_instructions(state, instructions, operands, completion_count, width)
                    scatter_rows(outputs, rows, offsets, out, width)
                    if _has_non_finite(outputs, first_checked, out.shape[1], checked_stride, width):
                        report_failure(queue)
            if needs_retry:
                nodes = marked_nodes
                node_count = list_marked_words(marks, channels, depth, marked_nodes)
                if node_count > len(marked_nodes):
                    nodes, node_count = tables.full_nodes, len(tables.full_nodes)
                    fill_zeros(state, term_count * width)
                else:
                    zeros = zeros_like(load_vector(state, 0, width))
                    for node in range(node_count):
                        store_vector(state, nodes[node, TERM] * width, zeros)
            else:
                if is_retry:
                    nodes, node_count = tables.nodes, len(tables.nodes)
                group_start = claim_next_group(queue, group_start, width)
            is_retry = needs_retry

    return compile_cached(run_forward, key)


def choose_chunk_size(channels: int) -> int:
    """The number of steps in a chunk, whose increments and carries must fit in the L1 cache."""
    return max(16, min(64, 2**14 // (channels * 64)))


@compile_inline
def _advance_nodes(
    state: Array,
    nodes: Array,
    node_count: int,
    carries: Array,
    increments: Array,
    first_increment: int,
    step_count: int,
    chunk_size: int,
    depth: int,
    key: str,
) -> None:
    z = increments[first_increment:]
    for node in range(node_count):
        level, term, letter = np.int64(nodes[node, LEVEL]), nodes[node, TERM], nodes[node, LETTER]
        source = locate_carries(level, depth, chunk_size)
        if nodes[node, IS_SUBTREES]:
            advance_subtrees(state, term, letter, carries, source, z, step_count, key)
        else:
            target = source + (depth - level) * chunk_size
            advance_word(
                state, term, letter, carries, source, target, depth - level, z, step_count, key
            )


@compile_inline
def _has_non_finite(registers: Array, start: int, stop: int, stride: int, width: int) -> bool:
    total = zeros_like(load_vector(registers, 0, width))
    for index in range(start, stop, stride):
        total = total + load_vector(registers, index * width, width) * 0.0
    return bool(is_any_nan(total))


@compile_inline
def locate_carries(level: Any, depth: int, chunk_size: int) -> int:
    """The first vector of the carries [step, target level] that the words at ``level`` read."""
    return int((level * depth - (level * (level - 1) >> 1)) * chunk_size)


@compile_inline_allocating
def allocate_carries(depth: int, chunk_size: int, like: Array, width: int) -> Array:
    """Only the carries of the empty word are initialized: ``1 / k`` for ``k = 1..depth``."""
    carries = allocate_aligned(locate_carries(depth, depth, chunk_size) * width, like)
    for index in range(depth * width):
        carries[index] = 1 / (index // width + 1)
    for index in range(depth, chunk_size * depth):
        store_vector(carries, index * width, load_vector(carries, (index - depth) * width, width))
    return carries


@compile_inline
def fill_lanes(
    starts: Array,
    steps: Array,
    order: Array,
    group_start: int,
    pieces: Array,
    lane_starts: Array,
    lane_steps: Array,
) -> None:
    """Assign a piece to each lane, longest first. Unused lanes get piece -1, with no steps."""
    for lane in range(len(pieces)):
        pieces[lane], lane_starts[lane], lane_steps[lane] = -1, 0, 0
        if group_start + lane < len(starts):
            piece = get_ordered_index(order, group_start + lane)
            pieces[lane], lane_starts[lane], lane_steps[lane] = piece, starts[piece], steps[piece]


@compile_inline
def _choose_prefetch_distance(values: Array, step_count: int, width: int) -> int:
    """In elements: within a long path, or from a short path to the lane's probable next path."""
    path_size: int = (step_count + 1) * values.shape[1]
    min_distance = _PREFETCH_BYTES // values.itemsize
    if path_size > 4 * min_distance:
        return min_distance
    return path_size * width * (1 + min_distance // (path_size * width))
