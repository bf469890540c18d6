"""Run a `Program` on a device: one gather, multiply and reduce for each stage of dependencies."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.gpu.dispatch import allocate_tensor
from pathlearn.runtime.jit import compile_cached
from pathlearn.signatures.power_series import build_product_program
from pathlearn.signatures.program import Program
from pathlearn.signatures.series import get_series_program

_MAX_BLOCK_SIZE = 2**26  # Elements of a temporary.


class _DeviceProgram(NamedTuple):
    program: Program
    constants: Tensor
    stages: list[Tensor]  # (3, products): the target register and the two operands.

    def apply(self, rows: Tensor, gradient: Tensor | None = None) -> Tensor:
        """The outputs for ``rows``; with ``gradient``, the gradient of ``rows``."""
        program = self.program
        outputs = slice(program.first_output, program.first_output + program.output_count)
        shape = len(rows), program.output_count if gradient is None else rows.shape[1]
        out = allocate_tensor(
            rows, shape, "The terms", "Lower depth, or pass fewer rows at a time."
        )
        size = max(program.register_count, *(stage.shape[1] for stage in self.stages))
        block_size = max(1, _MAX_BLOCK_SIZE // size)
        for start in range(0, len(rows), block_size):
            block = slice(start, start + block_size)
            registers = self._execute_stages(rows[block])
            if gradient is None:
                out[block] = registers[outputs].T
                continue
            adjoints = torch.zeros_like(registers)
            adjoints[outputs] = gradient[block].T
            for targets, left, right in reversed(self.stages):
                seeds = adjoints[targets]
                adjoints.index_add_(0, left, seeds * registers[right])
                adjoints.index_add_(0, right, seeds * registers[left])
            out[block] = adjoints[: rows.shape[1]].T
        return out

    def _execute_stages(self, rows: Tensor) -> Tensor:
        """The registers (registers, rows)."""
        registers = rows.new_zeros(self.program.register_count, len(rows))
        registers[: rows.shape[1]] = rows.T
        registers[len(registers) - len(self.constants) :] = self.constants[:, None]
        for targets, left, right in self.stages:
            registers.index_add_(0, targets, registers[left] * registers[right])
        return registers


def apply_series(rows: Tensor, *options: Any) -> list[Tensor]:
    return [_get_program(get_series_program, options[:-1], rows.device).apply(rows)]


def backpropagate_series(gradient: Tensor, _: None, rows: Tensor, *options: Any) -> list[Tensor]:
    return [_get_program(get_series_program, options[:-1], rows.device).apply(rows, gradient)]


def multiply_signatures(left: Tensor, right: Tensor, *options: Any) -> list[Tensor]:
    program = _get_program(build_product_program, options[:-1], left.device)
    return [program.apply(torch.cat([left, right], dim=1))]


def backpropagate_products(
    gradient: Tensor, _: None, left: Tensor, right: Tensor, *options: Any
) -> list[Tensor]:
    program = _get_program(build_product_program, options[:-1], left.device)
    halves = program.apply(torch.cat([left, right], dim=1), gradient).chunk(2, dim=1)
    return [half.clone(memory_format=torch.contiguous_format) for half in halves]


@cache
def _get_program(
    build_program: Callable[..., Program], options: tuple[Any, ...], device: torch.device
) -> _DeviceProgram:
    """Never evicted, since a CUDA graph may hold the tensors' addresses."""
    program = build_program(*options)
    targets = program.instructions[:, 0].repeat(program.product_counts)
    products = np.vstack([targets, program.operands.T]).astype(np.int64)
    stage_indices = _number_stages(products, program.register_count)[targets]
    stages = [
        torch.tensor(products[:, stage_indices == stage], device=device)
        for stage in np.unique(stage_indices)
    ]
    return _DeviceProgram(program, torch.tensor(program.constants, device=device), stages)


@compile_cached
def _number_stages(products: Array, register_count: int) -> Array:
    """For each register, the length of the longest chain of instructions that leads to it."""
    stages = np.zeros(register_count, np.int64)
    for target, left, right in products.T:
        stages[target] = max(stages[target], stages[left] + 1, stages[right] + 1)
    return stages
