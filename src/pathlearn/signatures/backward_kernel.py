"""The backward signature kernel: the traversal of `forward_kernel`, in reverse time order.

Descending the tree of words undoes a chunk of steps, which also recomputes its carries. Ascending
passes the gradients of those carries to each parent. Undoing leaves an error in proportion to the
later signature, so a prefix that has a gradient of its own is read from the forward's result.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached, compile_inline
from pathlearn.runtime.lanes import allocate_aligned, load_vector, store_vector, zeros_like
from pathlearn.runtime.schedule import claim_next_group
from pathlearn.runtime.tiles import fill_zeros, gather_increments, gather_rows, scatter_points
from pathlearn.signatures.forward_kernel import allocate_carries, fill_lanes, locate_carries
from pathlearn.signatures.program import allocate_registers, backpropagate_instructions
from pathlearn.signatures.subtree import KernelShape, backpropagate_subtrees
from pathlearn.signatures.tables import unpack_tables
from pathlearn.signatures.traversal import IS_SUBTREES, LETTER, LEVEL, TERM


@cache
def build_backward_kernel(shape: KernelShape) -> Callable[..., None]:
    width, channels, _ = shape
    key = shape.key

    def run_backward(
        queue: Array,
        starts: Array,
        steps: Array,
        order: Array,
        packed_tables: Array,
        chunk_size: int,
        point_rows: Array,
        values: Array,
        signatures: Array,
        gradients: Array,
        start_gradients: Array,
        out: Array,
    ) -> None:
        """Backpropagate ``gradients[i]``, the gradient of piece ``i``'s final ``signatures[i]``.

        If ``point_rows`` is not empty, row ``point_rows[point]`` of both is instead for the prefix
        up to each point, unless it is negative. The gradient of a piece's first point is written to
        ``start_gradients[i]``, or to ``out`` if that is empty, and those of its others to ``out``.
        """
        tables = unpack_tables(packed_tables)
        depth, term_count, register_count = tables.depth, tables.term_count, tables.register_count
        has_prefixes = len(point_rows) > 0
        state = allocate_registers(register_count, tables.constants, out, width)
        adjoints = allocate_aligned((register_count + width) * width, out)
        prefix_row = allocate_aligned((term_count + width) * width if has_prefixes else 0, out)
        increments = allocate_aligned((chunk_size * channels + width) * width, out)
        increment_gradients = allocate_aligned((chunk_size * channels + width) * width, out)
        next_gradients = allocate_aligned(channels * width, out)  # Of the step after this chunk.
        is_kept = allocate_aligned(width, out)
        carries = allocate_carries(depth, chunk_size, out, width)
        carry_gradients = allocate_aligned(len(carries), out)
        fill_zeros(carry_gradients, depth * chunk_size * width)
        branch = np.empty(depth, np.int64)
        lane_table = np.empty((5, width), np.int64)
        pieces, lane_starts, lane_steps = lane_table[0], lane_table[1], lane_table[2]
        rows, offsets = lane_table[3], lane_table[4]

        group_start = claim_next_group(queue, -width, width)
        while group_start < len(starts):
            fill_lanes(starts, steps, order, group_start, pieces, lane_starts, lane_steps)
            fill_zeros(next_gradients, channels * width)
            if has_prefixes:
                fill_zeros(state, term_count * width)
                fill_zeros(adjoints, term_count * width)
            else:
                gather_rows(signatures, pieces, offsets, state, width)
                gather_rows(gradients, pieces, offsets, adjoints, width)
                fill_zeros(adjoints[term_count * width :], (register_count - term_count) * width)
                backpropagate_instructions(
                    state, adjoints, tables.instructions, tables.operands, width
                )
            last_chunk_start = (lane_steps[0] - 1) // chunk_size * chunk_size
            for chunk_start in range(last_chunk_start, -1, -chunk_size):
                chunk_length = min(chunk_size, lane_steps[0] - chunk_start)
                prefetch_distance = -chunk_size * channels
                gather_increments(
                    values, lane_starts, lane_steps, chunk_start, chunk_length,
                    prefetch_distance, offsets, increments, width,
                )  # fmt: skip
                fill_zeros(increment_gradients, chunk_length * channels * width)
                step_count = 1 if has_prefixes else chunk_length
                for step in range(chunk_length - step_count, -1, -step_count):
                    has_rows = False
                    for lane in range(width if has_prefixes else 0):
                        is_active = chunk_start + step < lane_steps[lane]
                        point = lane_starts[lane] + chunk_start + step + 1
                        rows[lane] = point_rows[point] if is_active else -1
                        is_kept[lane] = rows[lane] < 0
                        has_rows = has_rows or rows[lane] >= 0
                    if has_rows:
                        gather_rows(gradients, rows, offsets, prefix_row, width)
                        for index in range(term_count * width):
                            adjoints[index] += prefix_row[index]
                        gather_rows(signatures, rows, offsets, prefix_row, width)
                        for index in range(0, term_count * width, width):
                            kept = load_vector(state, index, width) * load_vector(is_kept, 0, width)
                            store_vector(state, index, kept + load_vector(prefix_row, index, width))
                    _backpropagate_nodes(
                        state, adjoints, tables.nodes, branch, carries, carry_gradients, increments,
                        increment_gradients, step * channels * width, step_count, chunk_size, width,
                        channels, key,
                    )  # fmt: skip
                _convert_to_point_gradients(
                    increment_gradients, next_gradients, lane_steps, chunk_start, chunk_length,
                    width, channels,
                )  # fmt: skip
                scatter_points(
                    increment_gradients, lane_starts, lane_steps, chunk_start, chunk_length,
                    offsets, out, width,
                )  # fmt: skip
            for lane in range(width):
                for channel in range(channels if pieces[lane] >= 0 else 0):
                    gradient = -next_gradients[channel * width + lane]
                    if len(start_gradients):
                        start_gradients[pieces[lane], channel] = gradient
                    else:
                        out[lane_starts[lane], channel] = gradient
            group_start = claim_next_group(queue, group_start, width)

    return compile_cached(run_backward, key)


@compile_inline
def _backpropagate_nodes(
    state: Array,
    adjoints: Array,
    nodes: Array,
    branch: Array,
    carries: Array,
    carry_gradients: Array,
    increments: Array,
    increment_gradients: Array,
    first_increment: int,
    step_count: int,
    chunk_size: int,
    width: int,
    channels: int,
    key: str,
) -> None:
    """``branch`` (depth,) is scratch space for the nodes whose descendants are being visited."""
    z, z_gradients = increments[first_increment:], increment_gradients[first_increment:]
    depth, branch_length = len(branch), 0
    for node in range(len(nodes) + 1):
        level = np.int64(nodes[node, LEVEL] if node < len(nodes) else 0)
        while branch_length > level:
            branch_length -= 1
            ancestor, carry_count = branch[branch_length], depth - branch_length
            _backpropagate_word(
                adjoints, np.int64(nodes[ancestor, TERM]), carries, carry_gradients,
                locate_carries(branch_length, depth, chunk_size) * width,
                carry_count * chunk_size * width, carry_count, z, z_gradients,
                np.int64(nodes[ancestor, LETTER]), step_count, width, channels,
            )  # fmt: skip
        if node == len(nodes):
            return
        term, letter = np.int64(nodes[node, TERM]), np.int64(nodes[node, LETTER])
        source = locate_carries(level, depth, chunk_size)
        if nodes[node, IS_SUBTREES]:
            backpropagate_subtrees(
                state, term, letter, carries, source, z, step_count, adjoints, carry_gradients,
                z_gradients, key,
            )  # fmt: skip
        else:
            _restore_word(
                state, term, carries, carry_gradients, source * width,
                (depth - level) * chunk_size * width, depth - level, z, letter, step_count, width,
                channels,
            )  # fmt: skip
            branch[branch_length] = node
            branch_length += 1


@compile_inline
def _restore_word(
    state: Array,
    word: Any,
    carries: Array,
    carry_gradients: Array,
    parent_offset: int,
    stride: Any,
    carry_count: Any,
    increments: Array,
    letter: Any,
    step_count: int,
    width: int,
    channels: int,
) -> None:
    """Undo ``step_count`` steps for one term, write its carries, and zero their gradients."""
    term = load_vector(state, word * width, width)
    for step in range(step_count - 1, -1, -1):
        z = load_vector(increments, (step * channels + letter) * width, width)
        source, target = parent_offset + step * carry_count * width, parent_offset + stride
        target += step * (carry_count - 1) * width
        term = term - load_vector(carries, source, width) * z
        for index in range(carry_count - 1):
            carry = term + load_vector(carries, source + (index + 1) * width, width) * z
            reciprocal = load_vector(carries, index * width, width)  # A carry of the empty word.
            store_vector(carries, target + index * width, carry * reciprocal)
            store_vector(carry_gradients, target + index * width, zeros_like(z))
    store_vector(state, word * width, term)


@compile_inline
def _backpropagate_word(
    adjoints: Array,
    word: Any,
    carries: Array,
    carry_gradients: Array,
    parent_offset: int,
    stride: Any,
    carry_count: Any,
    increments: Array,
    increment_gradients: Array,
    letter: Any,
    step_count: int,
    width: int,
    channels: int,
) -> None:
    """Propagate one term's adjoint and carry gradients to its parent and to the increments."""
    adjoint = load_vector(adjoints, word * width, width)
    for step in range(step_count - 1, -1, -1):
        z_offset = (step * channels + letter) * width
        z = load_vector(increments, z_offset, width)
        z_gradient = load_vector(increment_gradients, z_offset, width)
        source, target = parent_offset + step * carry_count * width, parent_offset + stride
        target += step * (carry_count - 1) * width
        z_gradient = z_gradient + adjoint * load_vector(carries, source, width)
        store_vector(
            carry_gradients, source, load_vector(carry_gradients, source, width) + adjoint * z
        )
        gradient_sum = zeros_like(z)
        for index in range(carry_count - 1):
            source += width
            gradient = load_vector(carry_gradients, target + index * width, width)
            gradient = gradient * load_vector(carries, index * width, width)
            z_gradient = z_gradient + gradient * load_vector(carries, source, width)
            gradient_sum = gradient_sum + gradient
            store_vector(
                carry_gradients, source, load_vector(carry_gradients, source, width) + gradient * z
            )
        adjoint = adjoint + gradient_sum
        store_vector(increment_gradients, z_offset, z_gradient)
    store_vector(adjoints, word * width, adjoint)


@compile_inline
def _convert_to_point_gradients(
    gradients: Array,
    next_gradients: Array,
    lane_steps: Array,
    chunk_start: int,
    chunk_length: int,
    width: int,
    channels: int,
) -> None:
    """In place: a point's gradient is that of the increment before it minus that of the next."""
    for lane in range(width):
        padding_start = max(lane_steps[lane] - chunk_start, 0) * channels
        for index in range(padding_start, chunk_length * channels):
            gradients[index * width + lane] = 0
    for channel in range(channels):
        next_gradient = load_vector(next_gradients, channel * width, width)
        for step in range(chunk_length - 1, -1, -1):
            gradient = load_vector(gradients, (step * channels + channel) * width, width)
            store_vector(gradients, (step * channels + channel) * width, gradient - next_gradient)
            next_gradient = gradient
        store_vector(next_gradients, channel * width, next_gradient)
