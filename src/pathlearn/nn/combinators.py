"""Modules that join the layers of several networks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pathlearn.runtime.schema import register_kind


@register_kind("parallel_layers")
class Parallel(nn.Module):
    """Each module on its own slice of the last axis; the results are concatenated, or summed."""

    parts: nn.ModuleList
    widths: list[int]
    weights: list[float] | None

    def __init__(
        self, modules: Sequence[nn.Module], widths: list[int], weights: list[float] | None = None
    ) -> None:
        super().__init__()
        self.parts = nn.ModuleList(modules)
        self.widths = widths
        self.weights = weights

    def forward(self, x: Tensor) -> Tensor:
        slices = x.split(self.widths, dim=-1)
        results = [part(columns) for part, columns in zip(self.parts, slices, strict=True)]
        if self.weights is None:
            return torch.cat(results, dim=-1)
        return torch.stack(results, dim=-1) @ x.new_tensor(self.weights)


@register_kind("shifted_layer")
class Shifted(nn.Module):
    """A module plus a constant."""

    module: nn.Module
    shift: nn.Parameter

    def __init__(self, module: nn.Module, shift: Tensor) -> None:
        super().__init__()
        self.module = module
        self.shift = nn.Parameter(shift)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.module(x) + self.shift
        return result


@register_kind("scaled_layer")
class Scaled(nn.Module):
    """A module with a factor on each of its outputs."""

    module: nn.Module
    factors: nn.Parameter

    def __init__(self, module: nn.Module, factors: Tensor) -> None:
        super().__init__()
        self.module = module
        self.factors = nn.Parameter(factors)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.module(x) * self.factors
        return result
