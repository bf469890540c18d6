"""The paper's family for curves, stopped paths and fields."""

from collections.abc import Sequence
from typing import Annotated, Any

import torch
from torch import Tensor

from pathlearn.data.checks import check_choice, check_integer
from pathlearn.nn.bases import Basis, BSplines, Fourier, Learned, Mixed
from pathlearn.nn.batch import Batch, assemble_point_weights
from pathlearn.nn.family import AdditiveFamily
from pathlearn.runtime.operators import is_eager
from pathlearn.runtime.schema import Shape, register_kind

_BASIS_NAMES = ("bspline", "fourier", "pca", "network")
_TABLE_SIZE = 2048  # Intervals of [0, 1] on which the basis is tabulated.
_MIN_STEP = 1e-7  # A shorter step makes a difference quotient unstable.


@register_kind("integral_family")
class Integral(AdditiveFamily):
    """``h(x) = a t + c . x(t) + d . x(0) + integral_0^t g(s) . x(s) ds``, with ``g`` learned.

    On a whole curve ``t`` is its end, and on a field only the integral remains. Along a path the
    integral is exact for the piecewise-linear curve, so it does not depend on the sampling.

    Parameters
    ----------
    basis : "bspline", "fourier", "pca" or "network"
        How ``g`` is expanded: "pca" takes the principal components of the training curves, and
        "network" trains ``g`` as a small network, as the paper does.
    size : int, optional
        The number of basis functions, for each axis if they are B-splines or Fourier terms.
    masses : sequence of floats
        Additional point masses ``x(s)``, at these fractions of the training times' range.
    """

    same_units = True

    basis: str
    size: int | None
    masses: tuple[float, ...]
    elapsed: bool
    on_fields: bool
    channels: int
    low: Annotated[Tensor, Shape("dim")]
    extent: Annotated[Tensor, Shape("dim")]
    functions: Basis
    _table: tuple[Tensor, ...] = ()  # The cache of _tabulate_antiderivatives; never saved.

    def __init__(
        self, basis: str = "bspline", size: int | None = None, masses: Sequence[float] = ()
    ) -> None:
        super().__init__()
        check_choice(basis, "basis", _BASIS_NAMES)
        self.basis = basis
        self.masses = tuple(masses)
        self.size = None if size is None else check_integer(size, "size")
        self.elapsed = False  # Whether time is measured from each path's start.
        self.on_fields = False
        self.channels = 0

    def adapt(self, batch: Batch) -> None:
        self.channels = batch.values.shape[2]
        self.on_fields = batch.positions is not None
        if batch.positions is None:
            durations = batch.clock[:, -1] - batch.clock[:, 0]
            # Paths that cover different periods share a domain only in elapsed time.
            self.elapsed = bool(4 * durations.max() < batch.clock.max() - batch.clock.min())
            coordinates = self._shift_times(batch)
        else:
            coordinates = batch.positions
        low, high = coordinates.detach().flatten(0, 1).aminmax(dim=0)
        self.register_buffer("low", low)
        self.register_buffer("extent", torch.where(high > low, high - low, 1))
        self._set_basis(self._build_basis(batch, len(low)))
        if self.basis == "pca":
            self._set_basis(self._fit_principal_components(batch))

    def forward(self, batch: Batch) -> Tensor:
        if batch.positions is not None:
            return self._integrate_basis(batch, batch.positions).flatten(-2)
        times, x = batch.clock, batch.values
        start_time = batch.first(times)
        origin: Tensor | int = 0
        if self.elapsed:
            origin = start_time if batch.causal else start_time[:, None]
        s = (times - origin - self.low) / self.extent
        # Each function covers about 1 / size of the domain, so this scales its integral to a mean.
        integrals = self._integrate_basis(batch, s).flatten(-2) * self.functions.size
        current_values = batch.now(x)
        start_values = batch.first(x)
        features = [integrals, current_values, start_values]
        for location in self.masses:
            # x(min(t, location)) is x(0) plus the fraction of each increment before location.
            steps = s.diff(dim=1)
            has_duration = steps.abs() > 0
            fractions = (location - s[:, :-1]) / torch.where(has_duration, steps, 1)
            fractions = torch.where(has_duration, fractions, (location > s[:, :-1]).to(s))
            features.append(start_values + batch.accumulate(x.diff(dim=1) * fractions.clamp(0, 1)))
        return torch.cat([*features, batch.now(times), start_time], dim=-1)

    def densities(self, weights: Tensor, points: int) -> tuple[Tensor, Tensor]:
        """Evaluate ``g`` for each row of ``weights``, on a grid with ``points`` per axis.

        Return the positions (grid, dim) and the densities (neurons, grid, channels).
        """
        dim = len(self.low)
        axis = torch.linspace(0, 1, points).to(weights)
        unit_grid = torch.cartesian_prod(*[axis] * dim).reshape(-1, dim)
        basis_values = self.functions(unit_grid)
        coefficients = weights[:, : basis_values.shape[1] * self.channels]
        densities = basis_values @ coefficients.unflatten(1, (-1, self.channels))
        scale = 1 if self.on_fields else self.extent / self.functions.size
        return self.low + unit_grid * self.extent, densities / scale

    def _shift_times(self, batch: Batch) -> Tensor:
        """The times of whole paths, measured from each path's start if ``elapsed``."""
        return batch.clock - batch.clock[:, :1] if self.elapsed else batch.clock

    def _set_basis(self, basis: Basis) -> None:
        self.functions = basis
        self._table = ()

    def _prepare_submodules(self, state_dict: dict[str, Any], prefix: str) -> None:
        """A basis of the saved class; loading then sets its size."""
        if not self.channels:  # The saved family was not adapted.
            return
        basis: Basis = Fourier(1) if self.basis == "fourier" else BSplines(1)
        if self.basis == "pca":
            basis = Mixed(basis, self.low.new_empty(1, 1))
        if self.basis == "network":
            dim, size = state_dict[prefix + "functions.slopes"].shape
            current = getattr(self, "functions", None)
            if isinstance(current, Learned) and current.slopes.shape == (dim, size):
                return  # An optimizer may hold its parameters.
            with torch.random.fork_rng(devices=[]):
                basis = Learned(size, dim).to(self.low)
        self._set_basis(basis)

    def _build_basis(self, batch: Batch, dim: int) -> Basis:
        length, channel_count = batch.values.shape[1:]
        # A basis finer than the sampling would leave time derivatives, and integrals over another
        # grid, undetermined.
        if batch.causal:
            max_size = max(4, min(12, 96 // channel_count))
            axis_size = min(max_size, max(4, length // 4))
        else:
            max_size = max(4, min(64, 768 // channel_count))
            axis_size = min(max_size, length)
        if dim > 1:
            axis_size = max(2, round(min((4 * max_size) ** (1 / dim), length ** (1 / dim) / 2)))
        if self.basis == "network":
            return Learned(self.size or min(axis_size**dim, 32 * dim), dim).to(batch.values)
        size = axis_size if self.basis == "pca" else self.size or axis_size
        return Fourier(size) if self.basis == "fourier" else BSplines(size)

    def _fit_principal_components(self, batch: Batch) -> Mixed:
        """Functional PCA of the samples, within the span of the current basis."""
        noncausal_batch = Batch(batch.values, batch.times, batch.masses, batch.positions)
        coordinates = batch.positions
        if coordinates is None:
            coordinates = (self._shift_times(batch) - self.low) / self.extent
        qmc_points = torch.quasirandom.SobolEngine(len(self.low)).draw(8192).to(batch.values)
        basis_values = self.functions(qmc_points)
        eigenvalues, eigenvectors = torch.linalg.eigh(basis_values.T @ basis_values)
        to_orthonormal = eigenvectors / eigenvalues.sqrt()
        scores = self._integrate_basis(noncausal_batch, coordinates).detach().mT @ to_orthonormal
        centered = (scores - scores.mean(dim=0)).flatten(0, 1)
        components = torch.linalg.svd(centered, full_matrices=False).Vh[: self.size or 20]
        return Mixed(self.functions, to_orthonormal @ components.T)

    def _integrate_basis(self, batch: Batch, coordinates: Tensor) -> Tensor:
        """The integral of each basis function times each channel: (..., functions, channels).

        ``coordinates`` are a field's positions, or a path's times rescaled to [0, 1].
        """
        x = batch.values
        if batch.masses is not None:
            basis_values: Tensor = self.functions((coordinates - self.low) / self.extent)
            weights = basis_values * batch.masses[..., None]
            if isinstance(self.functions, BSplines):  # Make the quadrature exact for constants.
                integrals = self.functions.compute_integrals(coordinates.shape[-1]).to(x)
                weights = weights * integrals / weights.sum(dim=1, keepdim=True).clamp(min=1e-12)
            return weights.mT @ x
        float64_device = "cpu" if coordinates.is_mps else coordinates.device
        left, right = self._compute_endpoint_weights(coordinates.to(float64_device).double())
        left, right = left.to(x), right.to(x)
        if not batch.causal:
            return assemble_point_weights(left, right).mT @ x
        terms = torch.addcmul(
            left[..., None] * x[:, :-1, None], right[..., None], x[:, 1:, None]
        ).flatten(2)
        return torch.unflatten(batch.accumulate(terms), 2, (left.shape[2], -1))

    def _compute_endpoint_weights(self, s: Tensor) -> tuple[Tensor, Tensor]:
        """The weights of each step's two endpoints in ``integral g x ds``, for linear ``x``.

        ``g`` is tabulated as piecewise constant, so its first and second antiderivatives ``G1``
        and ``G2`` are exact. Outside the training times it keeps its boundary value.
        """
        g_table, G1_table, G2_table = self._tabulate_antiderivatives(s)
        index = (s[..., 0].detach() * _TABLE_SIZE).long().clamp(0, _TABLE_SIZE - 1)
        offset = s - index[..., None].to(s) / _TABLE_SIZE
        g, G1_start = g_table[index], G1_table[index]
        G1 = G1_start + g * offset
        G2 = G2_table[index] + offset * (G1_start + g * (offset / 2))
        steps = s.diff(dim=1)
        is_degenerate = steps.abs() < _MIN_STEP
        G1_mean = G2.diff(dim=1) / torch.where(is_degenerate, 1, steps)
        G1_mean = torch.where(is_degenerate, (G1[:, 1:] + G1[:, :-1]) / 2, G1_mean)
        return G1_mean - G1[:, :-1], G1[:, 1:] - G1_mean

    def _tabulate_antiderivatives(self, like: Tensor) -> tuple[Tensor, ...]:
        """``g`` at each interval's midpoint, and ``G1`` and ``G2`` at its start.

        The tensors have the dtype and device of ``like``. They are cached unless ``g`` is trained.
        """
        if self._table and self._table[0].device == like.device and is_eager(like):
            return self._table
        g = self.functions((torch.arange(_TABLE_SIZE).to(like)[:, None] + 0.5) / _TABLE_SIZE)
        G1 = (g.cumsum(dim=0) - g) / _TABLE_SIZE
        G2_increments = (G1 + g / (2 * _TABLE_SIZE)) / _TABLE_SIZE
        table = (g, G1, G2_increments.cumsum(dim=0) - G2_increments)
        if self.basis != "network" and is_eager(like):
            self._table = table
        return table

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_table": ()}
