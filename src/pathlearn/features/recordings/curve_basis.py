"""Many preprocessings of the same curves side by side, each as it is or through a kernel."""

from functools import cached_property
from typing import Annotated

import numpy as np

from pathlearn.features.gaussian_kernel import GaussianKernel
from pathlearn.features.recordings.base import RecordingFeatures
from pathlearn.features.recordings.curve_derivatives import (
    CurveDerivatives,
    compute_derivative_tables,
)
from pathlearn.features.recordings.sampler import Signals
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import Shape, check_equal, define_part


@define_part("curve_kernel")
class CurveKernel:
    """A Gaussian kernel on ``derivatives`` times ``factors``, along any ``axes``."""

    derivatives: CurveDerivatives
    factors: Annotated[Array, Shape("columns")]
    axes: Annotated[Array, Shape("columns", "components")] | None
    rate: float

    def compute_points(self, table: Array) -> Array:
        """From rows of derivatives."""
        return np.asarray(
            table * self.factors if self.axes is None else table * self.factors @ self.axes
        )

    def create_kernel(self, table: Array) -> GaussianKernel:
        """From the derivatives of the landmarks."""
        return GaussianKernel(self.compute_points(table), self.rate)

    def check_fields(self) -> None:
        check_equal("the length of factors", len(self.factors), self.derivatives.feature_count)


@define_part("curve_basis")
class CurveBasis(RecordingFeatures):
    """Each of ``derivatives``, then each of ``kernels`` against every landmark curve.

    The curves are sampled once for all parts, and the landmarks are stored once for all kernels.
    """

    derivatives: tuple[CurveDerivatives, ...]
    kernels: tuple[CurveKernel, ...]
    landmark_values: Annotated[Array, Shape("landmarks", "channels", "points")]
    landmark_covariates: Annotated[Array, Shape("landmarks", "covariates")]

    @cached_property
    def feature_count(self) -> int:  # type: ignore[override]
        linear_count = sum(part.feature_count for part in self.derivatives)
        return linear_count + len(self.kernels) * len(self.landmark_values)

    def transform_signals(self, signals: Signals) -> Array:
        parts = [*self.derivatives, *(kernel.derivatives for kernel in self.kernels)]
        tables = compute_derivative_tables(parts, signals)
        kernel_tables = [
            gaussian.compute_rows(kernel.compute_points(tables[kernel.derivatives]))
            for kernel, gaussian in zip(self.kernels, self._gaussians, strict=True)
        ]
        return np.hstack([*(tables[part] for part in self.derivatives), *kernel_tables])

    def check_fields(self) -> None:
        expected = (self.sampler.channel_count, self.sampler.length)
        check_equal("the landmarks' shape", self.landmark_values.shape[1:], expected)
        covariate_count = len(self.sampler.scaler.static_center)
        check_equal("the landmarks' covariates", self.landmark_covariates.shape[1], covariate_count)
        for part in (*self.derivatives, *(kernel.derivatives for kernel in self.kernels)):
            check_equal(
                "a part's shape", (part.sampler.channel_count, part.sampler.length), expected
            )

    @cached_property
    def _gaussians(self) -> list[GaussianKernel]:
        ones = np.ones(len(self.landmark_values))
        signals = Signals(
            self.landmark_values, ones * self.sampler.length, ones, self.landmark_covariates
        )
        tables = compute_derivative_tables([kernel.derivatives for kernel in self.kernels], signals)
        return [kernel.create_kernel(tables[kernel.derivatives]) for kernel in self.kernels]
