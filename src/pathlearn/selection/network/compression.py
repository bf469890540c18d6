"""Shrink the projection of families that have far more features than there were rows."""

from collections.abc import Sequence

import numpy as np

from pathlearn.features.family import FamilyFeatures
from pathlearn.runtime.arrays import Array, compute_offsets
from pathlearn.solvers.posterior import factorize_gram


def compress_projection(
    families: Sequence[FamilyFeatures], mean: Array, matrix: Array, min_feature_count: int
) -> tuple[list[FamilyFeatures], Array, Array]:
    """The same ``(features - mean) @ matrix``, with each wide family on a basis of its own.

    A family's rows of ``matrix`` lie in the span of the training rows, however many candidates use
    it. The basis is rounded to float32, which a model file stores in half the space.
    """
    boundaries = compute_offsets(np.array([family.feature_count for family in families]))[1:-1]
    parts, means, blocks = list(families), np.split(mean, boundaries), np.split(matrix, boundaries)
    for index, family in enumerate(families):
        if family.feature_count >= min_feature_count and blocks[index].any():
            basis = _find_column_basis(blocks[index])
            rounded_basis = basis.astype(np.float32).astype(np.float64)
            parts[index] = FamilyFeatures.from_projection([family], means[index], rounded_basis)
            means[index] = np.zeros(basis.shape[1])
            blocks[index] = basis.T @ blocks[index]
    return parts, np.concatenate(means), np.vstack(blocks)


def _find_column_basis(matrix: Array) -> Array:
    """Orthonormal columns that span those of ``matrix``, however their norms differ."""
    norms = np.linalg.norm(matrix, axis=0)
    columns = matrix[:, norms > 0] / norms[norms > 0]
    _, to_orthonormal = factorize_gram(columns.T @ columns)
    return np.asarray(columns @ to_orthonormal)
