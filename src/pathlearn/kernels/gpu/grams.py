"""The kernel's operators on a device; `kernels.operators` has their parameters."""

from typing import Any

import torch
from torch import Tensor

from pathlearn.errors import InputError
from pathlearn.kernels.accuracy import SolverPlan, plan_solver
from pathlearn.kernels.gpu.lifted import DevicePaths, backpropagate_items
from pathlearn.kernels.gpu.solver import DeviceSolver
from pathlearn.kernels.gpu.statistics import DeviceStatistics
from pathlearn.runtime.threads import resolve_thread_count


def plan_kernel(
    x: Tensor,
    x_lengths: Tensor | None,
    y: Tensor | None,
    y_lengths: Tensor | None,
    lift: int,
    n_jobs: int | None,
    tol: float | None,
    normalize: bool,
) -> list[Tensor]:
    paths = x_paths = DevicePaths.from_values(x, x_lengths, lift)
    if y is not None:
        paths = paths.concatenate(DevicePaths.from_values(y, y_lengths, lift))
    statistics = DeviceStatistics(paths, resolve_thread_count(n_jobs))
    plans = plan_solver(statistics, x_paths.lengths, tol, normalize, x.dtype == torch.float32)
    encoded = []
    for plan, values in zip(plans, (x, y), strict=True):
        if plan is not None and values is not None:
            padding = plan.substep_counts.new_zeros(
                values.shape[:-1].numel() - len(plan.substep_counts)
            )
            encoded.append(
                torch.cat([paths.to_tensor(plan.encode_settings()), plan.substep_counts, padding])
            )
    return encoded


def needs_rescaling(plan: Tensor | None) -> bool:
    """Only the CPU solves kernels that are beyond the range of float64 before normalization."""
    return plan is not None and SolverPlan.from_array(plan, 0).use_rescaling


def solve_kernel(*args: Any) -> list[Tensor]:
    solver, plans = _prepare_solver(*args)
    gram = _apply_exponents(solver.solve(), plans, solver.paired).to(args[0].dtype)
    if not gram.isfinite().all():
        raise InputError(
            f"The kernel overflows {gram.dtype}, or the paths are not finite. Scale the paths "
            "down, or for the untruncated kernel pass normalize=True."
        )
    return [gram]


def backpropagate_kernel(gradient: Tensor, _: None, *args: Any) -> list[Tensor]:
    solver, plans = _prepare_solver(*args)
    gradients = solver.backpropagate(
        _apply_exponents(gradient.to(solver.dtype), plans, solver.paired)
    )
    x, x_lengths, y, y_lengths, lift = args[:5]
    sides = zip(gradients, (x, y), (x_lengths, y_lengths), plans, strict=False)
    return [
        backpropagate_items(items, values, lengths, lift, plan and plan.substep_counts)
        for items, values, lengths, plan in sides
    ]


def _prepare_solver(
    x: Tensor,
    x_lengths: Tensor | None,
    y: Tensor | None,
    y_lengths: Tensor | None,
    lift: int,
    n_jobs: int | None,
    x_plan: Tensor | None,
    y_plan: Tensor | None,
    paired: bool,
    depth: int | None,
) -> tuple[DeviceSolver, list[SolverPlan | None]]:
    sides: list[DevicePaths] = []
    plans: list[SolverPlan | None] = []
    for values, lengths, encoded in ((x, x_lengths, x_plan), (y, y_lengths, y_plan)):
        if values is not None:
            paths = DevicePaths.from_values(values, lengths, lift)
            plan = None if encoded is None else SolverPlan.from_array(encoded, len(paths))
            sides.append(paths if plan is None else paths.subdivide_steps(plan.substep_counts))
            plans.append(plan)
    order, dtype = depth or 0, x.dtype
    if plans[0] is not None:
        order, dtype = plans[0].order, torch.float32 if plans[0].use_float32 else torch.float64
    y_paths = None if y is None else sides[1]
    return DeviceSolver(sides[0], y_paths, paired, order, depth is not None, dtype), plans


def _apply_exponents(gram: Tensor, plans: list[SolverPlan | None], paired: bool) -> Tensor:
    if plans[0] is None or plans[-1] is None:
        return gram
    x_factors, y_factors = (
        (-plan.exponents).to(gram.dtype).exp2() for plan in (plans[0], plans[-1])
    )
    scaled: Tensor = gram * (x_factors if paired else x_factors[:, None])
    return scaled.mul_(y_factors)
