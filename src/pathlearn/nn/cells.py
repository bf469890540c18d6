"""The additive family of a measure's masses on a soft partition of space."""

from typing import Annotated

import torch
from torch import Tensor

from pathlearn.data.checks import check_integer
from pathlearn.nn.batch import Batch
from pathlearn.nn.family import AdditiveFamily
from pathlearn.runtime.schema import Shape, register_kind

_MAX_KMEANS_POINTS = 4096
_LLOYD_ITERATIONS = 5
# Relative to the mean total mass. Below it the signed square root is linear, so that its gradient
# at zero is finite.
_MASS_EPSILON = 1e-4


@register_kind("cells_family")
class Cells(AdditiveFamily):
    """The signed square roots of a measure's masses in the cells of a soft partition of space.

    `Occupation` uses 1-D projections; cells add local features. The square root equalizes the
    cells' sampling variance, and makes functionals of the density, such as entropy, nearly linear.

    Parameters
    ----------
    cells : int, optional
        By default 48 in one dimension and 160 otherwise. Their centers come from k-means.
    """

    same_units = True

    cells: int | None
    centres: Annotated[Tensor, Shape("cell_count", "dim")]
    sharpness: Annotated[Tensor, Shape()]
    small: Annotated[Tensor, Shape()]

    def __init__(self, cells: int | None = None) -> None:
        super().__init__()
        self.cells = None if cells is None else check_integer(cells, "cells")

    def adapt(self, batch: Batch) -> None:
        points = batch.real_points(batch.values.detach())
        points = points[torch.randperm(len(points))[:_MAX_KMEANS_POINTS]]
        cell_count = self.cells or (48 if points.shape[1] == 1 else 160)
        # Farthest-point initialization, so that some centers lie in the tails.
        center_indices = [0]
        distances = (points - points[0]).norm(dim=1)
        for _ in range(1, cell_count):
            farthest_index = int(distances.argmax())
            center_indices.append(farthest_index)
            distances = torch.minimum(distances, (points - points[farthest_index]).norm(dim=1))
        centers = points[center_indices]
        for _ in range(_LLOYD_ITERATIONS):
            assignments = torch.cdist(points, centers).argmin(dim=1)[:, None].expand_as(points)
            centers = centers.scatter_reduce(0, assignments, points, "mean", include_self=False)
        total_mass = batch.integrate(torch.ones_like(batch.values[..., :1])).abs().mean()
        self.register_buffer("centres", centers)
        self.register_buffer("sharpness", 2 / distances.max().clamp(min=1e-2) ** 2)
        self.register_buffer("small", _MASS_EPSILON * torch.where(total_mass > 0, total_mass, 1))

    def forward(self, batch: Batch) -> Tensor:
        # The negative squared distance to each center, up to a constant that softmax ignores.
        logits = 2 * batch.values @ self.centres.T - self.centres.square().sum(dim=1)
        masses = batch.integrate(torch.softmax(logits * self.sharpness, dim=-1))
        return masses / (masses.abs() + self.small).sqrt()
