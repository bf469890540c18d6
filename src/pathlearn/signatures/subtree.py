"""The signature kernels' inner loops: a subtree of words, unrolled, for a chunk of steps."""

from collections.abc import Iterator
from functools import cache, reduce
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from pathlearn.runtime.lane_emitter import LaneEmitter
from pathlearn.runtime.lanes import (
    FMA_FLAGS,
    define_intrinsic,
    emit_broadcast,
    emit_rolled_loop,
    get_registers,
)
from pathlearn.signatures.horner import trace_term

type Node = tuple[int, int]
"""A word in a group of sibling subtrees: (level, index within that level)."""

_MAX_HEIGHT = 4
_CARRIES_PER_PASS = 5


class KernelShape(NamedTuple):
    """The constants that a kernel is specialized for."""

    width: int  # The number of SIMD lanes.
    channels: int
    height: int  # The number of levels in a subtree.

    @property
    def key(self) -> str:
        """The shape as a string literal, which Numba can pass to an intrinsic."""
        return "x".join(map(str, self))


@cache
def choose_kernel_shape(width: int, channels: int, depth: int) -> KernelShape:
    """The shape with the largest ``height`` whose subtree fits in the vector registers."""
    max_terms = get_registers().available * 13 // 16  # The rest are for increments and carries.
    height = 1
    term_count = 1
    while height < min(depth, _MAX_HEIGHT) and term_count * channels + 1 <= max_terms:
        height += 1
        term_count = term_count * channels + 1
    return KernelShape(width, channels, height)


class SubtreeEmitter(LaneEmitter):
    """Emits LLVM IR for sibling subtrees."""

    def __init__(self, context: Any, builder: Any, array_type: Any, key: str) -> None:
        self.shape = KernelShape(*map(int, key.split("x")))
        super().__init__(context, builder, array_type, self.shape.width)

    def advance_term(self, previous: Any, z: Any, carries: list[Any]) -> list[Any]:
        return trace_term(len(carries)).emit(self, [previous, z, *carries])

    def divide_by_level(self, partial_sums: list[Any]) -> list[Any]:
        """The adjoint of Horner's divisors: that for ``k`` levels higher is divided by ``k``."""
        return [
            self.builder.fmul(value, self.vector_type([1 / k] * self.shape.width))
            if k > 1
            else value
            for k, value in enumerate(partial_sums, 1)
        ]

    def emit_node_pointers(
        self, array: Any, word: Any, root_count: int, min_letter: int
    ) -> dict[Node, Any]:
        """Pointers to the nodes of ``root_count`` subtrees, whose first root is term ``word``.

        Descendants that have a letter below ``min_letter`` are omitted.
        """
        channels = self.shape.channels
        pointers = {}
        indices = list(range(root_count))
        letters = range(min_letter, channels)
        for level in range(self.shape.height):
            offset = sum(channels**k for k in range(1, level + 1))
            stride = channels**level
            for index in indices:
                pointers[level, index] = self.emit_address(array, word, stride, offset + index)
            indices = [index * channels + letter for index in indices for letter in letters]
        return pointers

    def load_locals(self, pointers: dict[Node, Any]) -> dict[Node, Any]:
        """Copy the values at ``pointers`` to stack variables, which LLVM promotes to registers."""
        return {
            node: cgutils.alloca_once_value(self.builder, self.builder.load(pointer))
            for node, pointer in pointers.items()
        }

    def store_locals(self, local_values: dict[Node, Any], pointers: dict[Node, Any]) -> None:
        for node, variable in local_values.items():
            self.builder.store(self.builder.load(variable), pointers[node])

    def emit_sibling_loops(self, word: Any, min_letter: Any) -> Iterator[tuple[Any, Any, int, int]]:
        """Emit a branch for each value of ``min_letter``, with loops over the siblings from it on.

        Yields, inside each loop, the first root's term index, its letter, the number of roots, and
        the branch's constant value of ``min_letter``.
        """
        builder = self.builder
        _, channels, height = self.shape
        for first_letter in range(channels if height > 1 else 1):
            arity = channels - first_letter
            term_count = sum(arity**level for level in range(height))
            max_roots = min(arity, max(1, get_registers().available * 5 // 8 // term_count))
            remainder = arity % max_roots
            is_selected = builder.icmp_signed("==", min_letter, min_letter.type(first_letter))
            with builder.if_then(is_selected):
                for start, stop, root_count in (
                    (first_letter, channels - remainder, max_roots),
                    (channels - remainder, channels, remainder),
                ):
                    if root_count:
                        bounds = map(min_letter.type, (start, stop, root_count))
                        with cgutils.for_range_slice(builder, *bounds) as (letter, _):
                            yield builder.add(word, letter), letter, root_count, first_letter


@define_intrinsic
def advance_word(
    _: Any,
    state: Any,
    word: Any,
    letter: Any,
    carries: Any,
    source: Any,
    target: Any,
    carry_count: Any,
    increments: Any,
    step_count: Any,
    key: Any,
) -> Any:
    """Apply ``step_count`` steps to term ``word``, which ends in ``letter``, above the subtrees.

    For each step it reads ``carry_count`` carries, starting at vector ``source`` of ``carries``,
    and writes one fewer, starting at vector ``target``. Each pass over the steps writes up to
    ``_CARRIES_PER_PASS`` of them, unrolled.
    """
    if not isinstance(key, types.StringLiteral):
        return None

    def emit_body(context: Any, builder: Any, _: Any, args: Any) -> None:
        emitter = SubtreeEmitter(context, builder, state, key.literal_value)
        index_type = args[1].type
        pointer = emitter.emit_address(args[0], args[1])
        output_count = builder.sub(args[6], index_type(1))
        initial_value = builder.load(pointer)
        term = cgutils.alloca_once(builder, emitter.vector_type)
        is_leaf = builder.icmp_signed("==", output_count, index_type(0))
        pass_stop = builder.select(is_leaf, index_type(1), output_count)
        bounds = index_type(0), pass_stop, index_type(_CARRIES_PER_PASS)
        with cgutils.for_range_slice(builder, *bounds) as (pass_start, _):
            builder.store(initial_value, term)
            remaining = builder.sub(output_count, pass_start)
            for pass_size in range(_CARRIES_PER_PASS + 1):
                comparison = ">=" if pass_size == _CARRIES_PER_PASS else "=="
                is_selected = builder.icmp_signed(comparison, remaining, index_type(pass_size))
                with builder.if_then(is_selected):
                    _emit_carry_pass(emitter, args, term, output_count, pass_start, pass_size)
        builder.store(builder.load(term), pointer)

    intp = types.intp
    argument_types = state, intp, intp, carries, intp, intp, intp, increments, intp, key
    return types.void(*argument_types), emit_body


def _emit_carry_pass(
    emitter: SubtreeEmitter,
    args: Any,
    term: Any,
    output_count: Any,
    pass_start: Any,
    pass_size: int,
) -> None:
    """Emit a loop over the steps that updates ``term`` and writes ``pass_size`` of its carries."""
    builder = emitter.builder
    _, _, letter, carries, source, target, carry_count, increments, step_count, _ = args
    scalar_type = emitter.vector_type.element
    reciprocals = []
    for k in range(1, pass_size + 1):
        divisor = builder.sitofp(builder.add(pass_start, pass_start.type(k)), scalar_type)
        reciprocal = builder.fdiv(scalar_type(1), divisor)
        reciprocals.append(emit_broadcast(builder, reciprocal, emitter.vector_type))
    with emit_rolled_loop(builder, step_count) as step:
        z_index = builder.add(builder.mul(step, step.type(emitter.shape.channels)), letter)
        z = emitter.load_vector(increments, z_index)
        previous = builder.load(term)
        read_index = builder.add(source, builder.mul(step, carry_count))
        write_index = builder.add(builder.add(target, pass_start), builder.mul(step, output_count))
        builder.store(emitter.emit_fma(emitter.load_vector(carries, read_index), z, previous), term)
        for k, reciprocal in enumerate(reciprocals):
            carry = emitter.load_vector(carries, builder.add(read_index, pass_start), 1, k + 1)
            child_carry = builder.fmul(emitter.emit_fma(carry, z, previous), reciprocal)
            builder.store(child_carry, emitter.emit_address(carries, write_index, 1, k))


@define_intrinsic
def advance_subtrees(
    _: Any,
    state: Any,
    word: Any,
    min_letter: Any,
    carries: Any,
    source: Any,
    increments: Any,
    step_count: Any,
    key: Any,
) -> Any:
    """Apply ``step_count`` steps to the descendants of one parent word.

    Its children start at term ``word`` of ``state``, and only letters from ``min_letter`` on are
    used. The parent's carries [step, level] start at vector ``source`` of ``carries``,
    ``increments`` are [step, channel], and ``key`` is a constant `KernelShape.key`.
    """
    if not isinstance(key, types.StringLiteral):
        return None

    def emit_body(context: Any, builder: Any, _: Any, args: Any) -> None:
        emitter = SubtreeEmitter(context, builder, state, key.literal_value)
        for siblings in emitter.emit_sibling_loops(args[1], args[2]):
            _emit_forward_loop(emitter, args, *siblings)

    intp = types.intp
    return types.void(state, intp, intp, carries, intp, increments, intp, key), emit_body


def _emit_forward_loop(
    emitter: SubtreeEmitter, args: Any, word: Any, letter: Any, root_count: int, min_letter: int
) -> None:
    builder = emitter.builder
    state, _, _, carries, source, increments, step_count, _ = args
    _, channels, height = emitter.shape
    pointers = emitter.emit_node_pointers(state, word, root_count, min_letter)
    local_terms = emitter.load_locals(pointers)

    def visit_node(level: int, index: int, z: Any, parent_carries: list[Any]) -> None:
        previous = builder.load(local_terms[level, index])
        updated, *child_carries = emitter.advance_term(previous, z, parent_carries)
        builder.store(updated, local_terms[level, index])
        if child_carries:
            for child in range(min_letter, channels):
                child_z = emitter.load_vector(increments, step, channels, child)
                visit_node(level + 1, index * channels + child, child_z, child_carries)

    with emit_rolled_loop(builder, step_count) as step:
        first_carry = builder.add(source, builder.mul(step, step.type(height)))
        root_carries = [emitter.load_vector(carries, first_carry, 1, k) for k in range(height)]
        z_index = builder.add(builder.mul(step, step.type(channels)), letter)
        for root in range(root_count):
            visit_node(0, root, emitter.load_vector(increments, z_index, 1, root), root_carries)
    emitter.store_locals(local_terms, pointers)


@define_intrinsic
def backpropagate_subtrees(
    _: Any,
    state: Any,
    word: Any,
    min_letter: Any,
    carries: Any,
    source: Any,
    increments: Any,
    step_count: Any,
    adjoints: Any,
    carry_gradients: Any,
    increment_gradients: Any,
    key: Any,
) -> Any:
    """Undo `advance_subtrees`, and backpropagate through it.

    ``adjoints``, ``carry_gradients`` and ``increment_gradients`` accumulate the gradients of
    ``state``, ``carries`` and ``increments``. The top level of ``state`` is neither read nor
    restored.
    """
    if not isinstance(key, types.StringLiteral):
        return None

    def emit_body(context: Any, builder: Any, _: Any, args: Any) -> None:
        emitter = SubtreeEmitter(context, builder, state, key.literal_value)
        for siblings in emitter.emit_sibling_loops(args[1], args[2]):
            _emit_backward_loop(emitter, args, *siblings)

    intp = types.intp
    forward_types = state, intp, intp, carries, intp, increments, intp
    gradient_types = adjoints, carry_gradients, increment_gradients
    return types.void(*forward_types, *gradient_types, key), emit_body


def _emit_backward_loop(
    emitter: SubtreeEmitter, args: Any, word: Any, letter: Any, root_count: int, min_letter: int
) -> None:
    builder = emitter.builder
    state, _, _, carries, source, increments, step_count = args[:7]
    adjoints, carry_gradients, increment_gradients, _ = args[7:]
    _, channels, height = emitter.shape
    adjoint_pointers = emitter.emit_node_pointers(adjoints, word, root_count, min_letter)
    term_pointers = emitter.emit_node_pointers(state, word, root_count, min_letter)
    inner_nodes = [(level, index) for level, index in term_pointers if level < height - 1]
    local_terms = emitter.load_locals({node: term_pointers[node] for node in inner_nodes})
    local_adjoints = emitter.load_locals({node: adjoint_pointers[node] for node in inner_nodes})

    def visit_node(
        node: Node,
        z: Any,
        z_gradient_pointer: Any,
        parent_carries: list[Any],
        parent_gradients: list[Any],
    ) -> None:
        """Add the contribution of ``node`` to the gradients of ``parent_carries`` and ``z``."""
        gradients = [builder.load(local_adjoints.get(node, adjoint_pointers[node]))]
        if node in local_terms:
            level, index = node
            delta = builder.fmul(parent_carries[0], z, flags=FMA_FLAGS)
            previous = builder.fsub(builder.load(local_terms[node]), delta, flags=FMA_FLAGS)
            builder.store(previous, local_terms[node])
            _, *child_carries = emitter.advance_term(previous, z, parent_carries)
            child_gradients = [None] * len(child_carries)
            for child in range(min_letter, channels):
                z_pointer = emitter.emit_address(increments, step, channels, child)
                gradient_pointer = emitter.emit_address(increment_gradients, step, channels, child)
                child_node = level + 1, index * channels + child
                child_z = builder.load(z_pointer)
                visit_node(child_node, child_z, gradient_pointer, child_carries, child_gradients)
            gradients += emitter.divide_by_level(child_gradients)
            builder.store(reduce(builder.fadd, gradients), local_adjoints[node])
        z_gradient = builder.load(z_gradient_pointer)
        for k, gradient in enumerate(gradients):
            parent_gradients[k] = emitter.emit_fma(gradient, z, parent_gradients[k])
            z_gradient = emitter.emit_fma(gradient, parent_carries[k], z_gradient)
        builder.store(z_gradient, z_gradient_pointer)

    with emit_rolled_loop(builder, step_count) as iteration:
        step = builder.sub(builder.sub(step_count, iteration), step_count.type(1))
        first_carry = builder.add(source, builder.mul(step, step.type(height)))
        root_carries = [emitter.load_vector(carries, first_carry, 1, k) for k in range(height)]
        targets = [emitter.emit_address(carry_gradients, first_carry, 1, k) for k in range(height)]
        root_gradients = [builder.load(target) for target in targets]
        z_index = builder.add(builder.mul(step, step.type(channels)), letter)
        for root in range(root_count):
            z_pointer = emitter.emit_address(increments, z_index, 1, root)
            gradient_pointer = emitter.emit_address(increment_gradients, z_index, 1, root)
            z = builder.load(z_pointer)
            visit_node((0, root), z, gradient_pointer, root_carries, root_gradients)
        for gradient, target in zip(root_gradients, targets, strict=True):
            builder.store(gradient, target)
    emitter.store_locals(local_terms, term_pointers)
    emitter.store_locals(local_adjoints, adjoint_pointers)
