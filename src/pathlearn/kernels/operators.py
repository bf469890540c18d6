"""The PyTorch operators that plan and solve the kernel's grids.

Each set of paths is the ``values`` and ``lengths`` of `TensorPaths.pack`. ``y=None`` means x.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pathlearn.data.layout import locate_paths
from pathlearn.data.paths import Paths, check_finite
from pathlearn.data.tensor_paths import count_packed_paths
from pathlearn.errors import InputError
from pathlearn.kernels.accuracy import PLAN_HEADER_SIZE, SolverPlan
from pathlearn.kernels.gpu import grams
from pathlearn.kernels.gram import PathPairs
from pathlearn.runtime.arrays import Array, compute_offsets, concatenate_ranges
from pathlearn.runtime.gpu.dispatch import select_backend
from pathlearn.runtime.operators import Implementation, Operator, run_on_arrays
from pathlearn.runtime.threads import resolve_thread_count

_PAIRS = "Tensor x, Tensor? x_lengths, Tensor? y, Tensor? y_lengths, int lift, int? n_jobs"


def _find_points(values: Array, lengths: Array | None) -> Array | slice:
    """The flat indices that are not padding."""
    if lengths is None or values.ndim == 2:
        return slice(None)
    return concatenate_ranges(*locate_paths(values.shape, lengths))


def _unpack_paths(values: Array, lengths: Array | None, name: str) -> Paths:
    points = values.reshape(-1, values.shape[-1])[_find_points(values, lengths)]
    offsets = compute_offsets(locate_paths(values.shape, lengths)[1])
    paths = Paths.from_flat(points.astype(np.float64, copy=False), offsets)
    check_finite(paths, name, gaps=False)
    return paths


def _unpack_pairs(
    x: Array,
    x_lengths: Array | None,
    y: Array | None,
    y_lengths: Array | None,
    lift: int,
    n_jobs: int | None,
    x_plan: Array | None = None,
    y_plan: Array | None = None,
    paired: bool = False,
) -> PathPairs:
    x_paths = _unpack_paths(x, x_lengths, "X")
    y_paths = None if y is None else _unpack_paths(y, y_lengths, "Y")
    plans = [
        None if plan is None or paths is None else SolverPlan.from_array(plan, len(paths))
        for plan, paths in ((x_plan, x_paths), (y_plan, y_paths))
    ]
    thread_count = resolve_thread_count(n_jobs)
    return PathPairs(x_paths, y_paths, lift, thread_count, paired, x.dtype.type, *plans)


def _plan_arrays(*args: Any) -> list[Array]:
    *pair_args, tol, normalize = args
    pairs = _unpack_pairs(*pair_args).plan_untruncated(tol, normalize)
    encoded = []
    for plan, values in ((pairs.x_plan, args[0]), (pairs.y_plan, args[2])):
        if plan is not None:
            padding = np.zeros(values.size // values.shape[-1] - len(plan.substep_counts), np.int64)
            encoded.append(np.concatenate([plan.encode_settings(), plan.substep_counts, padding]))
    return encoded


def _allocate_plans(
    x: Tensor, x_lengths: Tensor | None, y: Tensor | None, y_lengths: Tensor | None, *_: Any
) -> list[Tensor]:
    sizes = [
        PLAN_HEADER_SIZE + count_packed_paths(values, lengths) + values.numel() // values.shape[-1]
        for values, lengths in ((x, x_lengths), (y, y_lengths))
        if values is not None
    ]
    return [x.new_empty(size, dtype=torch.int64) for size in sizes]


def _solve_arrays(*args: Any) -> list[Array]:
    """Shape (levels or 1, ...)."""
    *pair_args, depth = args
    pairs = _unpack_pairs(*pair_args)
    gram = pairs.compute_untruncated()[None] if depth is None else pairs.compute_levels(depth)
    if np.abs(gram).max() > np.finfo(pairs.dtype).max:
        raise InputError(f"The kernel overflows at depth={depth}. Scale the paths down.")
    return [gram.astype(pairs.dtype, copy=False)]


def _allocate_gram(
    x: Tensor, x_lengths: Tensor | None, y: Tensor | None, y_lengths: Tensor | None, *args: Any
) -> list[Tensor]:
    paired, depth = args[-2:]
    x_count = count_packed_paths(x, x_lengths)
    y_count = x_count if y is None else count_packed_paths(y, y_lengths)
    return [x.new_empty((depth or 1, x_count) if paired else (depth or 1, x_count, y_count))]


def _backpropagate_arrays(gradient: Array, _: None, *args: Any) -> list[Array]:
    *pair_args, depth = args
    point_gradients = _unpack_pairs(*pair_args).backpropagate(gradient, depth)
    results = []
    for points, (values, lengths) in zip(point_gradients, (args[:2], args[2:4]), strict=False):
        results.append(np.zeros(values.shape, values.dtype))
        results[-1].reshape(-1, values.shape[-1])[_find_points(values, lengths)] = points
    return results


def _select_solver(run_on_cpu: Implementation, run_with_triton: Implementation) -> Implementation:
    def run_on_device(*args: Any) -> list[Tensor]:
        x_plan = args[-4]
        return (run_on_cpu if grams.needs_rescaling(x_plan) else run_with_triton)(*args)

    return select_backend(run_on_cpu, run_on_device)


PLAN_KERNEL = Operator(
    "plan_signature_kernel",
    f"{_PAIRS}, float? tol, bool normalize",
    select_backend(run_on_arrays(_plan_arrays), grams.plan_kernel),
    _allocate_plans,
)
SOLVE_KERNEL = Operator(
    "signature_kernel",
    f"{_PAIRS}, Tensor? x_plan, Tensor? y_plan, bool paired, int? depth",
    _select_solver(run_on_arrays(_solve_arrays), grams.solve_kernel),
    _allocate_gram,
)
SOLVE_KERNEL.register_gradient(
    _select_solver(run_on_arrays(_backpropagate_arrays), grams.backpropagate_kernel),
    saves_output=False,
)
