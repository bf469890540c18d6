"""The distance of a whole curve from the shapes of the training curves: Hotelling's T² and Q."""

from dataclasses import replace
from typing import Annotated, Self

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.data.resampling import resample_paths
from pathlearn.preprocessing.time_domain import get_time_bounds
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import Shape, check_equal, define_part

# Ten components is the usual choice for spectra. Each needs a few curves to be estimated from.
_MAX_COMPONENT_COUNT = 10
_CURVES_PER_COMPONENT = 3
# With fewer curves or points, held-out distances say too little to set a limit.
_MIN_CURVE_COUNT = 12
_MIN_POINT_COUNT = 4
# The components are fitted on this many curves, which keeps the eigendecomposition small. If at
# least half as many are left, those set the limits; otherwise cross-validation does.
_BASIS_CURVE_COUNT = 64
_FOLD_COUNT = 3
_BLOCK_LENGTH = 4  # Replicates are usually adjacent, and should not be split.
# Longer curves are averaged in bins, which bounds the size of the model.
_MAX_FEATURE_COUNT = 1024
_MIN_BIN_COUNT = 8
# Curves whose ends vary by less than this fraction of their span are paired by position.
_SHARED_WINDOW_TOLERANCE = 0.05
# A limit is this quantile of the held-out distances, times a margin for its sampling error. The
# margin keeps the five limits' false alarms at about 1% together.
_LIMIT_QUANTILE = 0.99
_LIMIT_MARGIN = 1.25
# The part of the mean variance of curvature that is added at each position, to protect positions
# and channels that happened not to vary.
_VARIANCE_SHRINKAGE = 0.01
_MIN_POINT_FRACTION = 0.9  # Curvature is compared only at about the training resolution or above.
# A smaller deviation, relative to a curve's size, may be float32 rounding.
_RELATIVE_PRECISION = 1e-5


@define_part("principal_subspace")
class PrincipalSubspace:
    """Leading principal components, with limits on the distance within and from their span."""

    mean: Annotated[Array, Shape("features")]
    components: Annotated[Array, Shape("features", "components")]
    inverse_stds: Annotated[Array, Shape("components")]
    limits: Annotated[Array, Shape(2)]  # Of the square roots of T² and Q.

    @classmethod
    def fit(cls, rows: Array) -> Self:
        """From rows (curves, features), with limits that are set on held-out rows."""
        row_count, feature_count = rows.shape
        component_count = min(
            _MAX_COMPONENT_COUNT, row_count // _CURVES_PER_COMPONENT, feature_count // 2
        )
        block_length = min(_BLOCK_LENGTH, row_count // (2 * _FOLD_COUNT))
        blocks = np.arange(row_count) // block_length
        if 2 * row_count >= 3 * _BASIS_CURVE_COUNT:
            basis_blocks = np.linspace(0, blocks[-1], _BASIS_CURVE_COUNT // block_length).round()
            is_basis = (blocks[:, None] == basis_blocks).any(axis=1)
            subspace = cls._fit_components(rows[is_basis], component_count)
            distances = subspace.compute_distances(rows[~is_basis])
        else:
            subspace = cls._fit_components(rows, component_count)
            test_masks = [blocks % _FOLD_COUNT == fold for fold in range(_FOLD_COUNT)]
            distances = np.vstack(
                [
                    cls._fit_components(rows[~mask], component_count).compute_distances(rows[mask])
                    for mask in test_masks
                ]
            )
        return subspace.widen_limits(distances)

    @classmethod
    def _fit_components(cls, rows: Array, component_count: int) -> Self:
        """The limits are the smallest that rounding allows."""
        mean = rows.mean(axis=0)
        centered = rows - mean
        is_wide = centered.shape[1] > len(centered)
        products = centered @ centered.T if is_wide else centered.T @ centered
        eigenvalues, eigenvectors = np.linalg.eigh(products)
        precision = _RELATIVE_PRECISION * np.sqrt(mean @ mean + np.trace(products) / len(rows))
        is_kept = eigenvalues > len(rows) * precision**2
        is_kept[:-component_count] = False
        eigenvalues, components = eigenvalues[is_kept], eigenvectors[:, is_kept]
        if is_wide:
            components = centered.T @ (components / np.sqrt(eigenvalues))
        limits = np.array([1.0, precision or _RELATIVE_PRECISION])
        return cls(mean, components, np.sqrt(len(rows) / eigenvalues), limits)

    def compute_distances(self, rows: Array) -> Array:
        """The square roots of T² and Q, shape (rows, 2)."""
        residuals = rows - self.mean
        scores = residuals @ self.components
        residuals -= scores @ self.components.T
        scores *= self.inverse_stds
        return np.sqrt(np.column_stack([np.vecdot(part, part) for part in (scores, residuals)]))

    def widen_limits(self, distances: Array) -> Self:
        """Limits that also admit nearly all of these held-out ``distances``."""
        return replace(self, limits=np.maximum(self.limits, _estimate_limits(distances)))


@define_part("curvature_profile")
class CurvatureProfile:
    """The usual second difference at each position. It shows a spike that Q would average out."""

    mean: Annotated[Array, Shape("channels", "inner_positions")]
    inverse_std: Annotated[Array, Shape("channels", "inner_positions")]
    limit: float  # Of a curve's largest z-score.

    @classmethod
    def fit(cls, curves: Array) -> Self:
        """From unitless curves (curves, channels, positions), with a leave-one-out limit."""
        count = len(curves)
        squares = np.diff(curves, 2)
        mean = squares.mean(axis=0)
        squares -= mean
        squares *= squares
        sums = squares.sum(axis=0)
        sums += _VARIANCE_SHRINKAGE * np.maximum(sums.mean(axis=1, keepdims=True), sums.mean())
        sums += count * _RELATIVE_PRECISION**2
        squares /= sums
        shares = squares.max(axis=(1, 2))
        held_out_scores = np.sqrt(count * shares / (1 - shares)) * count / (count - 1)
        return cls(mean, np.sqrt(count / sums), max(float(_estimate_limits(held_out_scores)), 1))

    def compute_distances(self, curves: Array) -> Array:
        """Each curve's largest z-score."""
        scores = (np.diff(curves, 2) - self.mean) * self.inverse_std
        return np.asarray(np.abs(scores).max(axis=(1, 2)))

    def widen_limit(self, distances: Array) -> Self:
        return replace(self, limit=max(self.limit, float(_estimate_limits(distances))))


@define_part("curve_grid")
class CurveGrid:
    """Puts curves on common positions, without units."""

    positions: Annotated[Array, Shape("positions")]
    is_relative: bool  # The positions are fractions of each curve's own span.
    center: Annotated[Array, Shape("channels")]
    factor: Annotated[Array, Shape("channels")]
    # Only the deviation from this curve is interpolated, which loses far less of a fine structure.
    reference: Annotated[Array, Shape("channels", "positions")] | None

    @classmethod
    def from_paths(cls, paths: Paths, center: Array, factor: Array) -> Self:
        max_count = max(_MAX_FEATURE_COUNT // paths.n_channels, _MIN_BIN_COUNT)
        shared_times = paths.shared_clock()
        if shared_times is not None and len(shared_times) <= max_count:
            mean_curve = paths.values.reshape(len(paths), -1, paths.n_channels).mean(axis=0)
            return cls(shared_times, False, center, factor, mean_curve.T)
        starts, ends = get_time_bounds(paths)
        span = ends.max() - starts.min()
        is_relative = bool(max(np.ptp(starts), np.ptp(ends)) >= _SHARED_WINDOW_TOLERANCE * span)
        start, end = (0, 1) if is_relative else (starts.min(), ends.max())
        position_count = min(len(paths.values) // len(paths), max_count)
        return cls(np.linspace(start, end, position_count), is_relative, center, factor, None)

    def convert_paths(self, paths: Paths) -> Array:
        """Shape (curves, channels, positions)."""
        curves = np.subtract(self._resample_curves(paths), self.center[:, None], order="C")
        curves *= self.factor[:, None]
        return np.asarray(curves)

    def _resample_curves(self, paths: Paths) -> Array:
        if self.reference is None:
            return resample_paths(paths, self.positions, self.is_relative)
        times = paths.clock()
        has_equal_lengths = paths.shape[1] == len(self.positions)
        if has_equal_lengths and (times.reshape(len(paths), -1) == self.positions).all():
            return paths.values.reshape(len(paths), -1, paths.n_channels).transpose(0, 2, 1)
        expected = np.column_stack([np.interp(times, self.positions, y) for y in self.reference])
        deviations = paths.replace(values=paths.values - expected)
        return np.asarray(self.reference + resample_paths(deviations, self.positions, False))


@define_part("shape_model")
class ShapeModel:
    """The subspaces of the raw and of the standardized curves, and their curvature."""

    grid: CurveGrid
    subspaces: tuple[PrincipalSubspace, PrincipalSubspace]
    curvature: CurvatureProfile

    @classmethod
    def fit(cls, paths: Paths, center: Array, factor: Array) -> Self | None:
        """From filled ``paths`` and their scaler's constants; None if there are too few."""
        if len(paths) < _MIN_CURVE_COUNT or len(paths.values) < _MIN_POINT_COUNT * len(paths):
            return None
        grid = CurveGrid.from_paths(paths, center, factor)
        curves = grid.convert_paths(paths)
        raw, standardized = map(PrincipalSubspace.fit, _compute_views(curves))
        return cls(grid, (raw, standardized), CurvatureProfile.fit(curves))

    def compute_ratios(self, paths: Paths) -> Array:
        """Each curve's largest distance over its limit, shape (curves,)."""
        curves = self.grid.convert_paths(paths)
        ratios = self.curvature.compute_distances(curves) / self.curvature.limit
        if self.grid.reference is not None:  # Interpolating a coarser curve puts kinks in it.
            ratios[paths.lengths < _MIN_POINT_FRACTION * len(self.grid.positions)] = 0
        for subspace, rows in zip(self.subspaces, _compute_views(curves), strict=True):
            distances = subspace.compute_distances(rows)
            ratios = np.maximum(ratios, (distances / subspace.limits).max(axis=1))
        return ratios

    def widen_limits(self, paths: Paths) -> Self:
        """A model for which nearly all of ``paths`` are ordinary too."""
        curves = self.grid.convert_paths(paths)
        raw, standardized = (
            subspace.widen_limits(subspace.compute_distances(rows))
            for subspace, rows in zip(self.subspaces, _compute_views(curves), strict=True)
        )
        curvature = self.curvature.widen_limit(self.curvature.compute_distances(curves))
        return replace(self, subspaces=(raw, standardized), curvature=curvature)

    def check_fields(self) -> None:
        expected = len(self.grid.center) * len(self.grid.positions)
        for subspace in self.subspaces:
            check_equal("a subspace's number of features", len(subspace.mean), expected)
        expected_shape = (len(self.grid.center), len(self.grid.positions) - 2)
        check_equal("the curvature's shape", self.curvature.mean.shape, expected_shape)


def _compute_views(curves: Array) -> tuple[Array, Array]:
    """The curves as rows: raw, and with each channel of each curve standardized (SNV)."""
    standardized = curves - curves.mean(axis=2, keepdims=True)
    norms = np.sqrt(np.vecdot(standardized, standardized))[..., None]
    standardized /= np.where(norms > _RELATIVE_PRECISION, norms, np.inf)
    return curves.reshape(len(curves), -1), standardized.reshape(len(curves), -1)


def _estimate_limits(distances: Array) -> Array:
    """The limit for each column of held-out ``distances``."""
    quantiles = np.sort(distances, axis=0)[int(_LIMIT_QUANTILE * len(distances))]
    return np.asarray(_LIMIT_MARGIN * quantiles)
