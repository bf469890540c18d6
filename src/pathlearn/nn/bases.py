"""Bases for densities. Each maps positions (..., dim) in the unit box to (..., functions)."""

import math
from functools import reduce
from typing import Annotated

import torch
from torch import Tensor, nn

from pathlearn.nn.adaptive import AdaptiveModule
from pathlearn.runtime.schema import Shape, register_kind


class Basis(AdaptiveModule):
    """``size`` functions of the position, for each axis of the domain."""

    size: int

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def evaluate_axis(self, s: Tensor) -> Tensor:
        """The univariate functions at the coordinates ``s`` (..., 1)."""
        raise NotImplementedError

    def forward(self, positions: Tensor) -> Tensor:
        """The tensor product of the univariate functions of all axes."""
        product, *factors = map(self.evaluate_axis, positions.clamp(0, 1).split(1, dim=-1))
        for factor in factors:
            product = (product[..., None] * factor[..., None, :]).flatten(-2)
        return product


@register_kind("bspline_basis")
class BSplines(Basis):
    """Cubic B-splines on uniform knots, of lower degree if ``size`` is less than 4."""

    degree: int
    spans: int

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.degree = min(3, size - 1)
        self.spans = size - self.degree

    def compute_integrals(self, dim: int) -> Tensor:
        """The integral of each function over the unit box of dimension ``dim``."""
        order = self.degree + 1
        knots = self._compute_knots()
        return reduce(torch.kron, [(knots[order:] - knots[:-order]) / order] * dim)

    def _compute_knots(self) -> Tensor:
        indices = torch.arange(-self.degree, self.size + 1, dtype=torch.float64)
        return indices.clamp(0, self.spans) / self.spans

    def evaluate_axis(self, s: Tensor) -> Tensor:
        knots = self._compute_knots().to(s)
        span_indices = (s * self.spans).floor().clamp(max=self.spans - 1) + self.degree
        splines = (span_indices == torch.arange(len(knots) - 1, device=s.device)).to(s)
        for degree in range(1, self.degree + 1):  # The Cox-de Boor recursion.
            widths = (knots[degree:] - knots[:-degree]).clamp(min=0.5 / self.spans)
            weights = (s - knots[:-degree]) / widths
            splines = (weights * splines)[..., :-1] + ((1 - weights) * splines)[..., 1:]
        return splines


@register_kind("fourier_basis")
class Fourier(Basis):
    """``1, sin(2 pi s), cos(2 pi s), sin(4 pi s), ...``"""

    def evaluate_axis(self, s: Tensor) -> Tensor:
        index = torch.arange(self.size).to(s)
        frequencies = (index + 1) // 2
        phases = index % 2 * math.pi / 2
        return torch.cos(2 * math.pi * frequencies * s - phases)


@register_kind("linear_combination_basis")
class Mixed(Basis):
    """Linear combinations of another basis, such as the data's principal components."""

    basis: Basis
    mixing: Annotated[Tensor, Shape("functions", "size")]

    def __init__(self, basis: Basis, mixing: Tensor) -> None:
        super().__init__(mixing.shape[1])
        self.basis = basis
        self.register_buffer("mixing", mixing)

    def forward(self, positions: Tensor) -> Tensor:
        functions: Tensor = self.basis(positions) @ self.mixing.to(positions)
        return functions


@register_kind("tanh_basis")
class Learned(Basis):
    """``tanh(a . s + b)`` with trainable ``a`` and ``b``: each density is a small network."""

    slopes: Annotated[nn.Parameter, Shape("dim", "size")]
    centres: Annotated[nn.Parameter, Shape("dim", "size")]

    def __init__(self, size: int, dim: int) -> None:
        super().__init__(size)
        self.slopes = nn.Parameter(torch.randn(dim, size) * size ** (1 / dim) / 2)
        self.centres = nn.Parameter(torch.rand(dim, size))

    def forward(self, positions: Tensor) -> Tensor:
        slopes, centers = self.slopes.to(positions), self.centres.to(positions)
        return torch.tanh(positions @ slopes - (slopes * centers).sum(dim=0))
