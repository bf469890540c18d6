"""What a kernel computes, as one array: each further argument would slow a small call."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pathlearn.runtime.arrays import Array, compute_offsets
from pathlearn.runtime.jit import compile_inline_allocating
from pathlearn.signatures.completion import add_completion
from pathlearn.signatures.program import Program, ProgramBuilder, Transform
from pathlearn.signatures.traversal import WordTree, build_traversal
from pathlearn.signatures.words import count_terms

_SCALAR_COUNT = 6
_ARRAY_COUNT = 5


class KernelTables(NamedTuple):
    packed: Array
    program: Program  # It completes a leading-only signature, and then applies the transform.


class UnpackedTables(NamedTuple):
    depth: int
    term_count: int
    register_count: int
    first_output: int
    completion_count: int  # The program's first instructions, which complete the signature.
    is_transformed: int
    constants: Array
    nodes: Array
    full_nodes: Array  # With completion, the traversal that needs none.
    instructions: Array
    operands: Array


@lru_cache(maxsize=32)
def get_tables(
    channels: int, depth: int, height: int, leading_only: bool, transform: Transform | None
) -> KernelTables:
    term_count = count_terms(channels, depth)
    program = get_program(channels, depth, leading_only, transform)
    nodes = build_traversal(channels, depth - height, leading_only)
    full_nodes = build_traversal(channels, depth - height, False) if leading_only else nodes[:0]
    return _pack_tables(depth, term_count, transform is not None, nodes, full_nodes, program)


@lru_cache(maxsize=32)
def get_word_tables(tree: WordTree) -> KernelTables:
    builder = ProgramBuilder(len(tree.nodes))
    nodes = np.array(tree.nodes, np.int32)
    program = builder.build_program(builder.inputs)
    return _pack_tables(tree.depth, len(nodes), True, nodes, nodes[:0], program)


@lru_cache(maxsize=32)
def get_program(
    channels: int, depth: int, leading_only: bool, transform: Transform | None
) -> Program:
    """The program that completes a ``leading_only`` signature, and then applies ``transform``."""
    builder = ProgramBuilder(count_terms(channels, depth))
    if leading_only:
        add_completion(builder, channels, depth)
    if transform is None:
        return builder.build_program(builder.inputs)
    program = builder.build_program(transform(builder, channels, depth))
    return program.remove_unused_instructions() if leading_only else program


def _pack_tables(
    depth: int,
    term_count: int,
    is_transformed: bool,
    nodes: Array,
    full_nodes: Array,
    program: Program,
) -> KernelTables:
    completion_count = np.count_nonzero(program.instructions[:, 0] < term_count)
    scalars = depth, term_count, program.register_count, program.first_output, completion_count
    arrays = program.constants, nodes, full_nodes, program.instructions, program.operands
    blocks = [array.ravel().view(np.uint32) for array in arrays]
    offsets = compute_offsets(np.array(list(map(len, blocks)))) + _SCALAR_COUNT + _ARRAY_COUNT + 1
    header = np.array([*scalars, is_transformed, *offsets], np.uint32)
    return KernelTables(np.concatenate([header, *blocks]), program)


@compile_inline_allocating
def unpack_tables(packed: Array) -> UnpackedTables:
    offsets = packed[_SCALAR_COUNT:]
    return UnpackedTables(
        int(np.int64(packed[0])),
        int(np.int64(packed[1])),
        int(np.int64(packed[2])),
        int(np.int64(packed[3])),
        int(np.int64(packed[4])),
        int(np.int64(packed[5])),
        packed[offsets[0] : offsets[1]].view(np.float64),
        packed[offsets[1] : offsets[2]].reshape(-1, 4),
        packed[offsets[2] : offsets[3]].reshape(-1, 4),
        packed[offsets[3] : offsets[4]].reshape(-1, 2),
        packed[offsets[4] : offsets[5]].reshape(-1, 2),
    )
