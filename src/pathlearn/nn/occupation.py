"""The family of a measure, and of a path's occupation measure."""

from typing import Annotated

import torch
from torch import Tensor

from pathlearn.data.checks import check_integer
from pathlearn.nn.batch import Batch
from pathlearn.nn.family import AdditiveFamily
from pathlearn.nn.hinges import (
    compute_hinges,
    compute_quantiles,
    compute_ramp_integrals,
    sum_hinges,
)
from pathlearn.runtime.schema import Shape, register_kind


@register_kind("occupation_family")
class Occupation(AdditiveFamily):
    """``h(mu) = integral g d mu``, or on a path ``integral_0^t g(s, x(s)) ds``, with ``g`` learned.

    ``g`` is a sum of piecewise-linear functions: one of each channel and, with several channels,
    of some random combinations of them, which capture the dependence between channels.

    Parameters
    ----------
    knots : int, optional
        The number of knots of each of these functions.
    directions : int, optional
        The number of random combinations.
    periods : int, optional
        ``g`` varies linearly in time between this many instants of the training times. By default
        3 on whole paths, and 1 (no dependence on time) on stopped ones.
    """

    same_units = True

    knots: int | None
    directions: int | None
    periods: int | None
    projection: Annotated[Tensor, Shape("channel_count", "signals")]
    levels: Annotated[Tensor, Shape("signals", "knot_count")]
    instants: Annotated[Tensor, Shape("instant_count")]

    def __init__(
        self, knots: int | None = None, directions: int | None = None, periods: int | None = None
    ) -> None:
        super().__init__()
        self.knots = None if knots is None else check_integer(knots, "knots", 2)
        self.directions = check_integer(directions, "directions") if directions else directions
        self.periods = None if periods is None else check_integer(periods, "periods")

    def adapt(self, batch: Batch) -> None:
        x = batch.values.detach()
        channel_count = x.shape[2]
        direction_count = self._choose_direction_count(channel_count, batch.causal)
        directions = torch.randn(channel_count, direction_count)
        directions = torch.nn.functional.normalize(directions, dim=0)
        projection = torch.cat([torch.eye(channel_count), directions], dim=1)
        self.register_buffer("projection", projection.to(x))

        target_feature_count = 96 if batch.causal else 320
        signal_count = channel_count + direction_count
        knot_count = self.knots or max(4, min(32, target_feature_count // signal_count))
        points = batch.real_points(x) @ self.projection
        bounds = compute_quantiles(points, torch.tensor([0.0002, 0.9998]))
        unit_grid = torch.linspace(0, 1, knot_count).to(x)
        uniform_knots = torch.lerp(bounds[:, :1], bounds[:, 1:], unit_grid)
        quantile_knots = compute_quantiles(points, 0.0002 + 0.9996 * unit_grid)
        # Quantile knots resolve the bulk of the distribution, and uniform knots its tails.
        self.register_buffer("levels", (uniform_knots + quantile_knots) / 2)

        time_knots = x.new_zeros(1)
        if batch.times is not None and batch.times.max() > batch.times.min():
            time_knot_count = self.periods or (1 if batch.causal else 3)
            fractions = torch.linspace(0, 1, time_knot_count).to(x)
            time_knots = torch.lerp(*batch.times.aminmax(), fractions)
        self.register_buffer("instants", time_knots)

    def forward(self, batch: Batch) -> Tensor:
        signals = batch.values @ self.projection
        knots = self.levels
        time_basis = self._evaluate_time_basis(batch)
        if batch.causal:
            hinges = compute_hinges(signals, knots)
            integrands = [hinges]
            if time_basis is not None:
                integrands = [hinges * column for column in time_basis.split(1, dim=-1)]
            integrals = [compute_ramp_integrals(batch.integrate(g), knots) for g in integrands]
        else:
            weights = batch.quadrature if time_basis is None else batch.quadrature * time_basis
            sums = sum_hinges(signals, knots, weights, batch.constant)
            integrals = [compute_ramp_integrals(sums, knots).flatten(1)]
        affine_terms = torch.cat([torch.ones_like(signals[..., :1]), batch.values], dim=-1)
        return torch.cat([*integrals, batch.integrate(affine_terms)], dim=-1)

    def profiles(self, weights: Tensor, points: int) -> tuple[Tensor, Tensor]:
        """Evaluate ``g`` for each row of ``weights``, at ``points`` levels of each channel.

        Return the levels (points, channels) and the values (neurons, points, channels). One
        channel varies at a time while the others are zero, and ``g`` is averaged over time.
        """
        knots = self.levels
        channel_count = len(self.projection)
        time_knot_count = len(self.instants)
        unit_grid = torch.linspace(0, 1, points).to(weights)[:, None]
        levels = torch.lerp(knots[:channel_count, 0], knots[:channel_count, -1], unit_grid)
        x = torch.diag_embed(levels)
        hinges = compute_hinges(x @ self.projection, knots)
        ramps = compute_ramp_integrals(hinges, knots) / time_knot_count
        features = torch.cat([*[ramps] * time_knot_count, torch.ones_like(x[..., :1]), x], dim=-1)
        return levels, (features @ weights.T).permute(2, 0, 1)

    def _choose_direction_count(self, channel_count: int, causal: bool) -> int:
        if self.directions is not None:
            return self.directions
        if channel_count == 1:
            return 0
        return 2 if causal else min(8 * channel_count - 2, 48)

    def _evaluate_time_basis(self, batch: Batch) -> Tensor | None:
        """The hat function of each of ``instants``, or None if ``g`` is constant in time."""
        if len(self.instants) == 1:
            return None
        times = batch.clock.clamp(self.instants[0], self.instants[-1])
        return (1 - (times - self.instants).abs() / self.instants.diff()[0]).relu()
