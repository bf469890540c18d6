"""Sort and batch pairs of paths, and run the grid kernels on each batch."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pathlearn.kernels.cell import estimate_cell_cost
from pathlearn.kernels.grid import compile_grid_kernel
from pathlearn.kernels.grid_gradient import compile_gradient_kernel, plan_strips
from pathlearn.kernels.lifted import LiftedPaths
from pathlearn.kernels.pipeline import build_lane_paths, is_pipeline_faster
from pathlearn.kernels.static_kernel import LINEAR
from pathlearn.runtime.arrays import Array, as_read_only, concatenate_ranges, split_by_cost
from pathlearn.runtime.lanes import get_lane_count
from pathlearn.runtime.memory import require_memory
from pathlearn.runtime.schedule import WORK_PER_THREAD, run_lanes

_PAIRS_PER_BATCH = 2**17
_OPERATIONS_PER_BATCH = 2e10  # About a second per thread; Ctrl-C is handled between batches.
_BACKWARD_COST_RATIO = 4
_TASKS_PER_THREAD = 4
_MIN_GROUPS_TO_BALANCE = 16
_NO_LOG_DIAGONAL = np.empty(0)
_FIRST_INDEX = np.zeros(1, np.int64)


class PairBatch(NamedTuple):
    x_indices: Array
    y_indices: Array
    cell_count: int


class GridSolver(NamedTuple):
    """A pair's result is the kernel, or its levels from 1 if ``by_level``, then a base-2 exponent.

    `compile_grid_kernel` describes ``use_rescaling`` and ``log_diagonal``.
    """

    order: int
    by_level: bool
    thread_count: int
    use_rescaling: bool = False

    def iterate_batches(
        self, x: LiftedPaths, y: LiftedPaths | None, paired: bool
    ) -> Iterator[PairBatch]:
        """The pairs, longest first: ``(x[i], y[i])``, or all, or one triangle if ``y`` is None."""
        other = x if y is None else y
        if len(x) == len(other) == 1:
            yield PairBatch(_FIRST_INDEX, _FIRST_INDEX, (len(x.items) + 1) * (len(other.items) + 1))
            return
        if paired:
            cell_counts = (x.lengths + 1) * (other.lengths + 1)
            order = (-cell_counts).argsort(kind="stable")
            for batch in self._split_batches(cell_counts[order], 1, x):
                indices = order[batch]
                yield PairBatch(indices, indices, int(cell_counts[indices].sum()))
            return
        rows, columns = ((-paths.lengths).argsort(kind="stable") for paths in (x, other))
        first_columns = np.arange(len(x)) if y is None else np.zeros(len(x), np.int64)
        pair_counts = len(other) - first_columns
        length_suffix_sums = (other.lengths[columns][::-1] + 1).cumsum()[::-1]
        cell_counts = (x.lengths[rows] + 1) * length_suffix_sums[first_columns]
        for batch in self._split_batches(cell_counts, pair_counts, x):
            x_indices = rows[batch].repeat(pair_counts[batch])
            y_indices = columns[concatenate_ranges(first_columns[batch], pair_counts[batch])]
            yield PairBatch(x_indices, y_indices, int(cell_counts[batch].sum()))

    def solve_batch(
        self,
        x: LiftedPaths,
        y: LiftedPaths,
        batch: PairBatch,
        log_diagonal: Array = _NO_LOG_DIAGONAL,
    ) -> Array:
        """The results (pairs, outputs + 1)."""
        x_indices, y_indices, width = batch.x_indices, batch.y_indices, get_lane_count(x.items)
        is_pipelined = (
            len(x_indices) < width
            and not (self.use_rescaling or len(log_diagonal))
            and is_pipeline_faster(x.lengths[x_indices], y.lengths[y_indices], width)
        )
        if is_pipelined:
            x, y = build_lane_paths(x, y, x_indices, y_indices, width)
            x_indices = y_indices = np.arange(len(x))
        results = np.empty(
            (len(x_indices), 1 + (self.order if self.by_level else 1)), x.items.dtype
        )
        operation_count = batch.cell_count * self._estimate_cost(x) // width
        run_lanes(
            compile_grid_kernel(width, self.order, self.by_level),
            len(x_indices), width, operation_count, self.thread_count,
            as_read_only(x.items), x.offsets, as_read_only(y.items), y.offsets, x_indices,
            y_indices, x.lift, self.use_rescaling, is_pipelined, log_diagonal, results,
        )  # fmt: skip
        return results[width - 1 :: width] if is_pipelined else results

    def backpropagate_batch(
        self, x: LiftedPaths, y: LiftedPaths, batch: PairBatch, seeds: Array, shifts: Array
    ) -> tuple[Array, Array]:
        """The gradients of the items of ``x`` and ``y``; see `compile_gradient_kernel`."""
        width = get_lane_count(x.items)
        operation_count = _BACKWARD_COST_RATIO * batch.cell_count * self._estimate_cost(x) // width
        group_count = -(-len(seeds) // width)
        thread_count = max(
            1, min(self.thread_count, group_count, operation_count // WORK_PER_THREAD)
        )
        # Several tasks for each thread balance the load, but each has its own copy of the result.
        tasks_per_thread = (
            _TASKS_PER_THREAD if group_count > _MIN_GROUPS_TO_BALANCE * thread_count else 1
        )
        task_count = thread_count * tasks_per_thread if thread_count > 1 else 1
        lengths = int(x.lengths[batch.x_indices].max()), int(y.lengths[batch.y_indices].max())
        strip_size, byte_count = plan_strips(
            self.order, self.by_level, self.use_rescaling, *lengths
        )
        description = f"The kernel's gradient for paths of {lengths[0]:,} and {lengths[1]:,} steps"
        require_memory(thread_count * byte_count, description, "Downsample them, or lower n_jobs.")
        x_gradients, y_gradients = (np.zeros((task_count, *side.items.shape)) for side in (x, y))
        run_lanes(
            compile_gradient_kernel(width, self.order, self.by_level),
            task_count, 1, operation_count, thread_count,
            as_read_only(x.items), x.offsets, as_read_only(y.items), y.offsets,
            batch.x_indices, batch.y_indices, x.lift, self.use_rescaling, strip_size,
            np.ascontiguousarray(seeds, np.float64), shifts, x_gradients, y_gradients,
        )  # fmt: skip
        return x_gradients.sum(axis=0), y_gradients.sum(axis=0)

    def _split_batches(
        self, cell_counts: Array, pair_counts: Array | int, x: LiftedPaths
    ) -> list[slice]:
        cell_fraction = self._estimate_cost(x) / _OPERATIONS_PER_BATCH / self.thread_count
        batch_fractions = cell_counts * cell_fraction + pair_counts / _PAIRS_PER_BATCH
        return split_by_cost(batch_fractions, 1.0)

    def _estimate_cost(self, x: LiftedPaths) -> int:
        return estimate_step_pair_cost(self.order, self.by_level, x.items.shape[1], x.lift)


def estimate_step_pair_cost(order: int, by_level: bool, channel_count: int, lift: int) -> int:
    """The number of operations for one pair of steps: the cell update and the static kernel."""
    static_kernel_cost = channel_count if lift == LINEAR else 2 * channel_count + 20
    return estimate_cell_cost(order, by_level) + static_kernel_cost
