"""A Gaussian kernel on other features, against landmark rows."""

from functools import cached_property
from typing import Annotated, Self

import numpy as np

from pathlearn.features.derived import DerivedFeatures
from pathlearn.features.normalized import RankFeatures
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import Shape, check_equal, define_part

_RANK_LEVEL_COUNT = 255  # Landmarks are most of a model file, and a rank needs only a byte.


class GaussianKernel:
    """``exp(-rate * |point - landmark|^2)`` for each row of ``landmarks``."""

    def __init__(self, landmarks: Array, rate: float) -> None:
        self._center = landmarks.mean(axis=0)
        self._deviations = landmarks - self._center
        self._norms = np.einsum("ij,ij->i", self._deviations, self._deviations)
        self._rate = rate

    def compute_gram(self) -> Array:
        """The kernel between the landmarks."""
        return self._compute_kernel(self._deviations)

    def compute_rows(self, points: Array) -> Array:
        return self._compute_kernel(points - self._center)

    def _compute_kernel(self, deviations: Array) -> Array:
        exponents = deviations @ self._deviations.T
        exponents *= 2
        exponents -= self._norms
        exponents -= np.einsum("ij,ij->i", deviations, deviations)[:, None]
        exponents *= self._rate
        return np.asarray(np.exp(exponents, out=exponents))


@define_part("rank_kernel_features")
class RankKernelFeatures(DerivedFeatures):
    """A `GaussianKernel` on ranks, which it counts in 255ths."""

    source: RankFeatures
    landmarks: Annotated[Array, Shape("feature_count", "ranks", dtype_kinds="u")]
    rate: float

    @classmethod
    def fit(cls, source: RankFeatures, ranks: Array, mean_exponent: float) -> Self:
        """The rows of ``ranks`` are the landmarks. Two of them have about ``mean_exponent``."""
        landmarks = np.rint(ranks * _RANK_LEVEL_COUNT).astype(np.uint8)
        mean_distance = 2 * float(landmarks.var(axis=0, dtype=np.float32).sum())
        return cls(source, landmarks, mean_exponent / max(mean_distance, 1))

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        return len(self.landmarks)

    def compute_gram(self) -> Array:
        return self._kernel.compute_gram()

    def transform_rows(self, features: Array) -> Array:
        return self._kernel.compute_rows(np.multiply(features, _RANK_LEVEL_COUNT, dtype=np.float64))

    def check_fields(self) -> None:
        check_equal("the landmarks' size", self.landmarks.shape[1], self.source.feature_count)

    @cached_property
    def _kernel(self) -> GaussianKernel:
        return GaussianKernel(self.landmarks, self.rate)
