"""Size and launch the grid kernels, with scratch memory that does not depend on the pair count."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pathlearn.kernels.gpu.kernels import (
    GridShape,
    build_backward_kernel,
    build_forward_kernel,
    choose_grid_shape,
)
from pathlearn.kernels.gpu.lifted import DevicePaths
from pathlearn.kernels.static_kernel import INTEGRAL
from pathlearn.runtime.gpu.dispatch import allocate_tensor
from pathlearn.runtime.gpu.source import WARP_SIZE

_MAX_PROGRAM_COUNT = 2048  # About as many warps as a large card runs at once.
_SCRATCH_BYTES = 2**31
_LANE_COUNTS = (32, 16, 8, 4)


class DeviceSolver(NamedTuple):
    """`GridSolver` on a device, without rescaling. ``y=None`` means x."""

    x: DevicePaths
    y: DevicePaths | None
    paired: bool
    order: int
    by_level: bool
    dtype: torch.dtype

    def solve(self) -> Tensor:
        """Shape (levels or 1, len(x), len(y)), without the last axis if ``paired``."""
        sizes = (len(self.x),) if self.paired else (len(self.x), len(self.y or self.x))
        shape = self._choose_shape(is_backward=False)
        program_count, arguments = self._prepare_launch(shape, is_backward=False)
        gram = allocate_tensor(
            arguments["x"],
            (self.order if self.by_level else 1, *sizes),
            "A kernel matrix",
            "Pass fewer paths per call.",
        )
        build_forward_kernel(shape).launch(program_count, gram=gram, **arguments)
        return gram

    def solve_diagonal(self) -> Tensor:
        """For ``paired`` paths with no y, the kernel of the prefix up to each item with itself."""
        shape = self._choose_shape(is_backward=False)._replace(row_count=1)
        program_count, arguments = self._prepare_launch(shape, is_backward=False)
        diagonal = arguments["x"].new_ones(len(self.x.items) + 1)
        build_forward_kernel(shape, True).launch(program_count, gram=diagonal, **arguments)
        result: Tensor = diagonal
        return result

    def backpropagate(self, gradient: Tensor) -> list[Tensor]:
        """The gradients of the items of x, and of y unless it is None."""
        shape = self._choose_shape(is_backward=True)
        program_count, arguments = self._prepare_launch(shape, is_backward=True)
        x_gradients = torch.zeros_like(arguments["x"])
        y_gradients = x_gradients if self.y is None else torch.zeros_like(arguments["y"])
        build_backward_kernel(shape).launch(
            program_count,
            gram=gradient.to(self.dtype).contiguous(),
            x_gradients=x_gradients,
            y_gradients=y_gradients,
            **arguments,
        )
        return [x_gradients.T] if self.y is None else [x_gradients.T, y_gradients.T]

    def _count_channels(self) -> int:
        return self.x.items.shape[1] - (self.x.lift == INTEGRAL)

    def _choose_shape(self, is_backward: bool) -> GridShape:
        options = self.order, self.by_level, self.x.lift, self._count_channels()
        return choose_grid_shape(*options, self.dtype, is_backward)

    def _prepare_launch(self, shape: GridShape, is_backward: bool) -> tuple[int, dict[str, Any]]:
        """The number of programs, and the arguments that all kernels take."""
        x, y = self.x, self.y or self.x
        is_symmetric = self.y is None and not self.paired
        partner_count = 1 if self.paired else len(y) // 2 + 1 if is_symmetric else len(y)
        pair_count, row_count, column_count = (
            len(x) * partner_count,
            x.lengths.max(),
            y.lengths.max(),
        )

        def count_passes(lane_count: int) -> int:
            return max(1, -(-int(row_count) // (lane_count * shape.row_count)))

        def estimate_time(lane_count: int) -> float:
            wave_count = max(1, pair_count * lane_count / WARP_SIZE / _MAX_PROGRAM_COUNT)
            return float(wave_count * count_passes(lane_count) * (column_count + lane_count + 4))

        lane_count = min(_LANE_COUNTS, key=estimate_time)
        slot_count, capacity = WARP_SIZE // lane_count, int(column_count) + lane_count + 1
        boundary_count = count_passes(lane_count) if is_backward else 1
        boundary_size = slot_count * boundary_count * capacity * shape.state_sizes[0]
        tape_size = capacity * shape.tape_size * WARP_SIZE if is_backward else 0
        affordable_count = _SCRATCH_BYTES // ((boundary_size + tape_size) * self.dtype.itemsize)
        program_count = max(
            1, min(-(-pair_count // slot_count), _MAX_PROGRAM_COUNT, affordable_count)
        )
        x_items = x.items.T.to(self.dtype).contiguous()
        scratch = allocate_tensor(
            x_items,
            (program_count * (boundary_size + tape_size),),
            f"The scratch memory for paths of {row_count:,} and {column_count:,} steps",
            "Downsample them.",
        )
        return program_count, {
            "x": x_items,
            "y": x_items if self.y is None else y.items.T.to(self.dtype).contiguous(),
            "tape": scratch,
            "boundaries": scratch[program_count * tape_size :],
            "x_offsets": x.offsets,
            "y_offsets": y.offsets,
            "x_stride": len(x.items),
            "y_stride": len(y.items),
            "channel_count": self._count_channels(),
            "y_count": len(y),
            "pair_count": pair_count,
            "partner_count": partner_count,
            "is_diagonal": int(self.paired or is_symmetric),
            "is_symmetric": int(is_symmetric),
            "gram_size": len(x) if self.paired else len(x) * len(y),
            "lane_count": lane_count,
            "column_capacity": capacity,
            "boundary_count": boundary_count,
        }
