"""Gram matrices of validated float64 paths: untruncated, or level by level."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.kernels.accuracy import HostStatistics, SolverPlan, plan_solver
from pathlearn.kernels.explicit import fill_from_signatures
from pathlearn.kernels.lifted import LiftedPaths, backpropagate_items
from pathlearn.kernels.pairs import should_use_signatures
from pathlearn.kernels.solver import GridSolver, PairBatch
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.memory import require_memory


@dataclass(frozen=True)
class PathPairs:
    """`Pairs` for arrays. Results are float64."""

    x: Paths
    y: Paths | None
    lift: int
    thread_count: int
    paired: bool = False
    dtype: type = np.float64  # Of the recursion; a plan may raise it to float64.
    x_plan: SolverPlan | None = None
    y_plan: SolverPlan | None = None

    def select_side(self, use_y: bool, paired: bool) -> Self:
        if use_y and self.y is not None:
            return replace(self, x=self.y, x_plan=self.y_plan, y=None, y_plan=None, paired=paired)
        return replace(self, y=None, y_plan=None, paired=paired)

    def plan_untruncated(self, tol: float | None, normalize: bool) -> Self:
        x, y = self._lifted
        statistics = HostStatistics(x if y is None else x.concatenate(y), self.thread_count)
        x_plan, y_plan = plan_solver(
            statistics, x.lengths, tol, normalize, self.dtype == np.float32
        )
        planned = replace(self, x_plan=x_plan, y_plan=y_plan)
        vars(planned)["_lifted"] = self._lifted
        return planned

    def compute_untruncated(self) -> Array:
        out: Array = self._allocate_output(1)[0]
        solver, x, y = self._prepare_solver(None)
        for batch in solver.iterate_batches(x, y, self.paired):
            values, exponents = solver.solve_batch(x, x if y is None else y, batch).T
            exponents = exponents.astype(np.int64) - self._sum_exponents(batch)
            with np.errstate(over="ignore"):
                values = np.ldexp(values.astype(np.float64), exponents)
            is_valid = np.abs(values) <= np.finfo(self.dtype).max
            if not is_valid.all():
                pair = is_valid.argmin()
                raise InputError(
                    f"The kernel of samples {batch.x_indices[pair]} and {batch.y_indices[pair]} "
                    f"overflows {np.dtype(self.dtype)}. Pass normalize=True, or scale the paths "
                    "down."
                )
            self._store_values(out, batch, values)
        return out

    def compute_levels(self, depth: int, weights: Array | None = None) -> Array:
        out = self._allocate_output(depth if weights is None else 1)
        weight_matrix = np.eye(depth) if weights is None else weights[None]
        with np.errstate(over="ignore", invalid="ignore"):
            if self._should_use_signatures(depth):
                fill_from_signatures(self.x, self.y, weight_matrix, self.thread_count, out)
            else:
                self._fill_by_recursion(depth, weight_matrix, out)
        if not np.isfinite(out).all():
            raise InputError(f"The kernel overflows at depth={depth}. Scale the paths down.")
        return out if weights is None else out[0]

    def compute_weighted_levels(self, weights: Array) -> Array:
        levels = np.insert(self.compute_levels(len(weights) - 1), 0, 1, axis=0)
        return np.asarray(levels * weights.reshape(-1, *[1] * (levels.ndim - 1)))

    def backpropagate(self, gradient: Array, depth: int | None) -> list[Array]:
        """The gradients of the points of x, and of y unless it is None.

        ``gradient`` (outputs, ...) is that of the levels or, without ``depth``, of the kernel.
        """
        solver, x, y = self._prepare_solver(depth)
        other = x if y is None else y
        x_gradient = np.zeros(x.items.shape)
        y_gradient = x_gradient if y is None else np.zeros(y.items.shape)
        for batch in solver.iterate_batches(x, y, self.paired):
            rows, columns = batch.x_indices, batch.y_indices
            seeds = gradient[:, rows] if self.paired else gradient[:, rows, columns]
            if y is None and not self.paired:
                seeds += gradient[:, columns, rows] * (rows != columns)
            shifts = self._sum_exponents(batch)
            x_part, y_part = solver.backpropagate_batch(x, other, batch, seeds.T, shifts)
            x_gradient += x_part
            y_gradient += y_part
        return [
            backpropagate_items(item_gradient, paths, self.lift, plan and plan.substep_counts)
            for item_gradient, paths, plan in (
                (x_gradient, self.x, self.x_plan),
                (y_gradient, self.y, self.y_plan),
            )
            if paths is not None
        ]

    @cached_property
    def _lifted(self) -> tuple[LiftedPaths, LiftedPaths | None]:
        x = LiftedPaths.from_paths(self.x, self.lift)
        return x, None if self.y is None else LiftedPaths.from_paths(self.y, self.lift)

    def _prepare_solver(
        self, depth: int | None
    ) -> tuple[GridSolver, LiftedPaths, LiftedPaths | None]:
        """The solver and its input: for levels up to ``depth``, or else as planned."""
        x, y = self._lifted
        dtype = self.dtype
        if depth is not None:
            solver = GridSolver(depth, True, self.thread_count)
        else:
            plan = self.x_plan
            assert plan is not None, "plan_untruncated must be called first."
            solver = GridSolver(plan.order, False, self.thread_count, plan.use_rescaling)
            dtype = np.float32 if plan.use_float32 else np.float64
            x = x.subdivide_steps(plan.substep_counts)
            if y is not None and self.y_plan is not None:
                y = y.subdivide_steps(self.y_plan.substep_counts)
        return solver, x.convert_dtype(dtype), None if y is None else y.convert_dtype(dtype)

    def _sum_exponents(self, batch: PairBatch) -> Array:
        if self.x_plan is None:
            return np.zeros_like(batch.x_indices)
        y_exponents = (self.y_plan or self.x_plan).exponents
        sums: Array = self.x_plan.exponents[batch.x_indices] + y_exponents[batch.y_indices]
        return sums

    def _allocate_output(self, matrix_count: int) -> Array:
        y_count = len(self.x if self.y is None else self.y)
        shape = (len(self.x),) if self.paired else (len(self.x), y_count)
        byte_count = 9 * matrix_count * math.prod(shape)  # A float64 and a finiteness flag each.
        require_memory(
            byte_count, f"A kernel matrix of shape {shape}", "Pass fewer paths per call."
        )
        return np.zeros((matrix_count, *shape))

    def _store_values(self, out: Array, batch: PairBatch, values: Array) -> None:
        if self.paired:
            out[..., batch.x_indices] = values
            return
        out[..., batch.x_indices, batch.y_indices] = values
        if self.y is None:
            out[..., batch.y_indices, batch.x_indices] = values

    def _should_use_signatures(self, depth: int) -> bool:
        x, y = self.x, self.y
        y_size = None if y is None else (len(y), len(y.values))
        x_size = len(x), len(x.values)
        return should_use_signatures(depth, self.lift, x.n_channels, x_size, y_size, self.paired)

    def _fill_by_recursion(self, depth: int, weight_matrix: Array, out: Array) -> None:
        solver, x, y = self._prepare_solver(depth)
        for batch in solver.iterate_batches(x, y, self.paired):
            values = solver.solve_batch(x, x if y is None else y, batch)[:, :-1].T
            if len(weight_matrix) == 1:  # Not BLAS, whose idle threads would slow the solver's.
                values = np.einsum("kl,lp->kp", weight_matrix, values)
            self._store_values(out, batch, values)
