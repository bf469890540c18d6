"""Polynomial maps of a signature, as straight-line programs that run with one row in each lane.

Each instruction is ``register[target] = sum register[a] * register[b]``. The inputs are the first
registers and the constants are the last. No register changes once it has been read, so the same
instructions, in reverse order, give the gradient.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from pathlearn.runtime.arrays import Array, as_read_only
from pathlearn.runtime.jit import compile_cached, compile_inline, compile_inline_allocating
from pathlearn.runtime.lanes import (
    allocate_aligned,
    get_lane_count,
    load_vector,
    store_vector,
    zeros_like,
)
from pathlearn.runtime.schedule import claim_next_group, run_lanes
from pathlearn.runtime.tiles import fill_zeros, gather_rows, scatter_rows

type Transform = Callable[[ProgramBuilder, int, int], Array]
"""Given (builder, channels, depth), adds a map of signatures and returns its output registers."""

# Both are in dense vector operations.
PRODUCT_COST = 4  # A product loads its operands indirectly.
_REGISTER_COPY_COST = 10


class Program(NamedTuple):
    instructions: Array  # (instructions, 2): the target register, and the end of its operands.
    operands: Array  # (products, 2): the registers that each product multiplies.
    constants: Array
    register_count: int
    first_output: int
    output_count: int

    @property
    def cost(self) -> int:
        """Vector operations for one group of rows, including their gather and scatter."""
        return _REGISTER_COPY_COST * self.register_count + PRODUCT_COST * len(self.operands)

    @property
    def product_counts(self) -> Array:
        """Of each instruction."""
        return np.diff(self.instructions[:, 1].astype(np.int64), prepend=0)

    def remove_unused_instructions(self) -> Program:
        is_live = np.zeros(self.register_count, bool)
        is_live[self.first_output : self.first_output + self.output_count] = True
        _propagate_liveness(is_live, self.instructions, self.operands)
        is_used = is_live[self.instructions[:, 0]]
        instructions = self.instructions[is_used]
        instructions[:, 1] = self.product_counts[is_used].cumsum()
        operands = self.operands[is_used.repeat(self.product_counts)]
        return self._replace(instructions=instructions, operands=operands)

    def __call__(
        self, rows: Array, thread_count: int = 1, output_gradient: Array | None = None
    ) -> Array:
        """The outputs for ``rows`` (rows, inputs); with ``output_gradient``, the input gradient."""
        width = get_lane_count(rows)
        rows = as_read_only(rows)
        if output_gradient is None:
            out = np.empty((len(rows), self.output_count), rows.dtype)
            gradient = rows[:0]
        else:
            out = np.empty(rows.shape, rows.dtype)
            gradient = as_read_only(output_gradient)
        if len(rows):
            kernel = _build_program_kernel(width)
            work = len(rows) * self.cost // width
            run_lanes(kernel, len(rows), width, work, thread_count, rows, gradient, *self, out)
        return out


class ProgramBuilder:
    """Collects instructions. Registers are arrays of indices, which are negative for constants."""

    def __init__(self, input_count: int) -> None:
        self.inputs = np.arange(input_count)
        self._register_count = input_count
        self._constants: dict[float, int] = {}
        self._assignments: list[tuple[Array, ...]] = [(np.empty(0, np.int64),) * 4]

    def add_registers(self, count: int) -> Array:
        self._register_count += count
        return np.arange(self._register_count - count, self._register_count)

    def add_constants(self, values: Array | float) -> Array:
        """The register of each of ``values``. Equal values share one."""
        unique_values, inverse = np.unique(values, return_inverse=True)
        registers = [
            self._constants.setdefault(value, -1 - len(self._constants))
            for value in unique_values.tolist()
        ]
        return np.array(registers, int)[inverse]

    def add_assignments(
        self, targets: Array, target_indices: Array, left: Array, right: Array
    ) -> None:
        """In order, set ``targets[i] = sum(left * right)`` over ``target_indices == i``."""
        target_indices, left, right = map(
            np.ravel, np.broadcast_arrays(target_indices, left, right)
        )
        order = target_indices.argsort(kind="stable")
        product_counts = np.bincount(target_indices, minlength=len(targets))
        self._assignments.append((targets, product_counts, left[order], right[order]))

    def build_program(self, outputs: Array) -> Program:
        """``outputs`` must be consecutive registers."""
        targets, product_counts, left, right = map(
            np.concatenate, zip(*self._assignments, strict=True)
        )
        register_count = self._register_count + len(self._constants)
        return Program(
            instructions=np.stack([targets, product_counts.cumsum()], axis=1).astype(np.uint32),
            operands=(np.stack([left, right], axis=1) % register_count).astype(np.uint32),
            constants=np.array(list(reversed(self._constants)), np.float64),
            register_count=register_count,
            first_output=int(outputs[0]),
            output_count=len(outputs),
        )


@compile_cached
def _propagate_liveness(is_live: Array, instructions: Array, operands: Array) -> None:
    for index in range(len(instructions) - 1, -1, -1):
        if is_live[instructions[index, 0]]:
            start = instructions[index - 1, 1] if index else np.uint32(0)
            for product in range(start, instructions[index, 1]):
                is_live[operands[product, 0]] = is_live[operands[product, 1]] = True


@compile_inline_allocating
def allocate_registers(register_count: int, constants: Array, like: Array, width: int) -> Array:
    """A register file in lane layout, in which only the constants are initialized."""
    registers = allocate_aligned((register_count + width) * width, like)
    for index in range(len(constants) * width):
        registers[(register_count - len(constants)) * width + index] = constants[index // width]
    return registers


@compile_inline
def execute_instructions(
    registers: Array, instructions: Array, operands: Array, first_index: int, width: int
) -> None:
    start = instructions[first_index - 1, 1] if first_index else np.uint32(0)
    for index in range(first_index, len(instructions)):
        total = zeros_like(load_vector(registers, 0, width))
        stop = instructions[index, 1]
        for product in range(start, stop):
            left = load_vector(registers, operands[product, 0] * width, width)
            total = total + left * load_vector(registers, operands[product, 1] * width, width)
        store_vector(registers, instructions[index, 0] * width, total)
        start = stop


@compile_inline
def backpropagate_instructions(
    registers: Array, adjoints: Array, instructions: Array, operands: Array, width: int
) -> None:
    """Propagate each target's adjoint to its operands."""
    for index in range(len(instructions) - 1, -1, -1):
        adjoint = load_vector(adjoints, instructions[index, 0] * width, width)
        start = instructions[index - 1, 1] if index else np.uint32(0)
        for product in range(start, instructions[index, 1]):
            a, b = operands[product, 0] * width, operands[product, 1] * width
            store_vector(
                adjoints,
                a,
                load_vector(adjoints, a, width) + adjoint * load_vector(registers, b, width),
            )
            store_vector(
                adjoints,
                b,
                load_vector(adjoints, b, width) + adjoint * load_vector(registers, a, width),
            )


@cache
def _build_program_kernel(width: int) -> Callable[..., None]:
    def run_program(
        queue: Array,
        inputs: Array,
        gradient: Array,
        instructions: Array,
        operands: Array,
        constants: Array,
        register_count: int,
        first_output: int,
        output_count: int,
        out: Array,
    ) -> None:
        registers = allocate_registers(register_count, constants, out, width)
        adjoints = allocate_aligned((register_count + width) * width if len(gradient) else 0, out)
        rows, offsets = np.empty(width, np.int64), np.empty(width, np.int64)
        group_start = claim_next_group(queue, -width, width)
        while group_start < len(inputs):
            for lane in range(width):
                rows[lane] = min(group_start + lane, len(inputs) - 1)
            gather_rows(inputs, rows, offsets, registers, width)
            execute_instructions(registers, instructions, operands, 0, width)
            result = registers[first_output * width :]
            if len(gradient):
                fill_zeros(adjoints, register_count * width)
                gather_rows(gradient, rows, offsets, adjoints[first_output * width :], width)
                backpropagate_instructions(registers, adjoints, instructions, operands, width)
                result = adjoints
            scatter_rows(result, rows, offsets, out, width)
            group_start = claim_next_group(queue, group_start, width)

    return compile_cached(run_program, width)
