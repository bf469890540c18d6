"""Gram matrices of tensors, in differentiable operations."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from pathlearn.data.tensor_paths import TensorPaths
from pathlearn.kernels.operators import PLAN_KERNEL, SOLVE_KERNEL
from pathlearn.kernels.pairs import should_use_signatures
from pathlearn.runtime.operators import disable_autocast
from pathlearn.signatures.operators import SIGNATURE

_MAX_STORED_TERMS = 2**27  # Autograd keeps all explicit signatures until the backward pass.


class TensorPairs(NamedTuple):
    """`Pairs` for tensors. Results have the paths' dtype and device."""

    x: TensorPaths
    y: TensorPaths | None
    lift: int
    n_jobs: int | None
    paired: bool
    x_plan: Tensor | None = None
    y_plan: Tensor | None = None

    def select_side(self, use_y: bool, paired: bool) -> Self:
        if use_y and self.y is not None:
            return type(self)(self.y, None, self.lift, self.n_jobs, paired, self.y_plan)
        return type(self)(self.x, None, self.lift, self.n_jobs, paired, self.x_plan)

    def plan_untruncated(self, tol: float | None, normalize: bool) -> Self:
        paths = [None if tensor is None else tensor.detach() for tensor in self._pack_paths()]
        plans = PLAN_KERNEL(*paths, self.lift, self.n_jobs, tol, normalize)
        return type(self)(self.x, self.y, self.lift, self.n_jobs, self.paired, *plans)

    def compute_untruncated(self) -> Tensor:
        return self._solve_grids(None)[0]

    def compute_levels(self, depth: int, weights: Tensor | None = None) -> Tensor:
        weights = None if weights is None else weights.to(self.x.batches[0].dtype)
        with disable_autocast(self.x.batches[0]):
            if self._should_use_signatures(depth):
                return self._multiply_signatures(depth, weights)
            levels = self._solve_grids(depth)
            return levels if weights is None else torch.tensordot(weights, levels, dims=1)

    def compute_weighted_levels(self, weights: Tensor) -> Tensor:
        levels = self.compute_levels(len(weights) - 1)
        levels = torch.cat([torch.ones_like(levels[:1]), levels])
        return levels * weights.reshape(-1, *[1] * (levels.ndim - 1))

    def _pack_paths(self) -> tuple[Tensor | None, ...]:
        return *self.x.pack(), *((None, None) if self.y is None else self.y.pack())

    def _solve_grids(self, depth: int | None) -> Tensor:
        plans = self.x_plan, self.y_plan
        return SOLVE_KERNEL(
            *self._pack_paths(), self.lift, self.n_jobs, *plans, self.paired, depth
        )[0]

    def _should_use_signatures(self, depth: int) -> bool:
        x, y = self.x, self.y
        y_size = None if y is None else (y.sample_count, y.point_count)
        x_size = x.sample_count, x.point_count
        path_count = x_size[0] + (y_size[0] if y_size else 0)
        return should_use_signatures(
            depth, self.lift, x.channel_count, x_size, y_size, self.paired,
            _MAX_STORED_TERMS // path_count,
        )  # fmt: skip

    def _multiply_signatures(self, depth: int, weights: Tensor | None) -> Tensor:
        def compute_signatures(paths: TensorPaths) -> Tensor:
            return SIGNATURE(*paths.pack(), depth, False, None, None, self.n_jobs)[0]

        def multiply_terms(left: Tensor, right: Tensor) -> Tensor:
            return (left * right).sum(dim=1) if self.paired else left @ right.T

        left = compute_signatures(self.x)
        right = left if self.y is None else compute_signatures(self.y)
        sizes = [self.x.channel_count**level for level in range(1, depth + 1)]
        if weights is None:
            levels = zip(left.split(sizes, dim=1), right.split(sizes, dim=1), strict=True)
            return torch.stack([multiply_terms(*level) for level in levels])
        term_weights = torch.cat([weights[level].expand(size) for level, size in enumerate(sizes)])
        return multiply_terms(left * term_weights, right)
