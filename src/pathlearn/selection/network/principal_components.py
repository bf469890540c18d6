"""Principal coordinates of a set of features, and how far to whiten them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pathlearn.errors import InputError
from pathlearn.features.base import FeatureMap
from pathlearn.features.family import FamilyFeatures
from pathlearn.features.projected import ProjectedFeatures
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.devices import compute_eigh, multiply_matrices
from pathlearn.selection import defaults
from pathlearn.selection.network.search_space import FeatureSet

_ROUNDING_TOLERANCE = 1e-11


@dataclass(frozen=True, eq=False)
class PrincipalComponents:
    """A feature set's rows in uncorrelated coordinates, from the largest variance down."""

    feature_set: FeatureSet
    mean: Array
    axes: Array  # (features, coordinates)
    variances: Array
    coordinates: Array  # (rows, coordinates)

    @classmethod
    def from_tables(cls, feature_set: FeatureSet, tables: Sequence[Array]) -> Self:
        """From the features (rows, feature_count) of each of the set's maps."""
        features = np.hstack(tables)
        if not np.isfinite(features).all():
            raise InputError(
                f"The features of the family {feature_set.name!r} are not finite. Note that it "
                "sees standardized values, which can be negative."
            )
        factors = np.concatenate(
            list(map(_balance_features, tables, feature_set.feature_maps, strict=True))
        )
        mean = features.mean(axis=0)
        features -= mean
        stride = -(-len(features) // defaults.PRINCIPAL_AXIS_ROW_COUNT)
        variances, axes = _compute_principal_axes(features[::stride] * factors)
        axes *= factors[:, None]
        return cls(feature_set, mean, axes, variances, features @ axes)

    @property
    def families(self) -> list[FamilyFeatures] | None:
        """The feature maps, if all are additive families, and so can be part of one network."""
        feature_maps = self.feature_set.feature_maps
        families = [part for part in feature_maps if isinstance(part, FamilyFeatures)]
        return families if len(families) == len(feature_maps) else None

    def list_whitening_epsilons(self) -> list[float]:
        max_axis_count = len(self.coordinates) / defaults.MIN_ROWS_PER_WHITENED_AXIS
        return [defaults.NO_WHITENING] + [
            epsilon
            for epsilon in defaults.WHITENING_EPSILONS
            if np.sum(self.variances > epsilon * self.variances[0]) < max_axis_count
        ]

    def compute_whitening_scales(self, epsilon: float) -> Array:
        """Factors that level the variances above ``epsilon`` times the largest, to a total of 1."""
        regularized = self.variances + epsilon * self.variances[0]
        return np.asarray(1 / np.sqrt(regularized * np.sum(self.variances / regularized)))

    def compute_matrix(self, scales: Array) -> Array:
        """Maps centered features to the first coordinates, times ``scales``."""
        return np.asarray(self.axes[:, : len(scales)] * scales)

    def create_feature_map(self, scales: Array) -> FeatureMap:
        if families := self.families:
            return FamilyFeatures.from_projection(families, self.mean, self.compute_matrix(scales))
        return ProjectedFeatures(
            self.feature_set.feature_maps, self.mean, self.compute_matrix(scales)
        )


def _balance_features(table: Array, feature_map: FeatureMap) -> Array:
    """Factors that standardize one map's features, and give it a total variance of about 1."""
    std = table.std(axis=0)
    varies = std > _ROUNDING_TOLERANCE * (1 + np.abs(table).max(axis=0))
    if not varies.any():
        return np.zeros(len(std))
    min_std = 0.0
    if feature_map.has_common_unit:
        min_std = defaults.MIN_FEATURE_STD * np.sqrt(np.mean(std[varies] ** 2))
    return 1 / np.where(varies, np.hypot(std, min_std) * np.sqrt(varies.sum()), np.inf)


def _compute_principal_axes(table: Array) -> tuple[Array, Array]:
    """The leading variances and axes of a centered table, from its smaller Gram matrix."""
    is_wide = table.shape[1] > len(table)
    eigenvalues, eigenvectors = compute_eigh(
        multiply_matrices(table, table.T) if is_wide else multiply_matrices(table.T, table)
    )
    if eigenvalues[-1] <= 0:
        return np.ones(1), np.zeros((table.shape[1], 1))
    kept = np.flatnonzero(eigenvalues > _ROUNDING_TOLERANCE * eigenvalues[-1])
    kept = kept[::-1][: defaults.MAX_COORDINATE_COUNT]
    eigenvalues, eigenvectors = eigenvalues[kept], eigenvectors[:, kept]
    axes = table.T @ (eigenvectors / np.sqrt(eigenvalues)) if is_wide else eigenvectors
    # An axis's sign is arbitrary. Fixing it keeps a seeded fit the same in any units.
    signs = np.sign(np.cos(np.arange(len(axes)) ** 2) @ axes)
    return eigenvalues / len(table), axes * np.where(signs == 0, 1, signs)
