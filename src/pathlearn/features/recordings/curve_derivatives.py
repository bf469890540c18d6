"""Smoothed derivatives of curves, with or without scatter correction."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.polynomial import polyvander

from pathlearn.features.recordings.base import RecordingFeatures
from pathlearn.features.recordings.sampler import Signals, standardize_curves
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError, define_part

_POLYNOMIAL_DEGREE = 2


@define_part("curve_derivatives")
class CurveDerivatives(RecordingFeatures):
    """The Savitzky-Golay derivative of each channel at every ``stride``-th point, then covariates.

    With ``corrects_scatter``, each curve is first standardized: the standard normal variate. The
    sampler's grid is uniform, so uneven positions are differentiated in their own units.
    """

    order: int
    window_length: int
    stride: int
    corrects_scatter: bool

    @property
    def covariate_count(self) -> int:
        return len(self.sampler.scaler.static_center)

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        position_count = (self.sampler.length - self.window_length) // self.stride + 1
        return self.sampler.channel_count * position_count + self.covariate_count

    def transform_signals(self, signals: Signals) -> Array:
        return compute_derivative_tables([self], signals)[self]

    def differentiate_curves(self, values: Array, covariates: Array) -> Array:
        """``values`` (samples, channels, points) are float64, and corrected for scatter already."""
        windows = sliding_window_view(values, self.window_length, axis=2)[:, :, :: self.stride]
        derivatives = np.einsum("scpw,w->scp", windows, self._taps)
        return np.hstack([derivatives.reshape(len(values), -1), covariates])

    def check_fields(self) -> None:
        has_valid_window = self.order < self.window_length <= self.sampler.length
        if not (0 <= self.order <= _POLYNOMIAL_DEGREE and has_valid_window and self.stride > 0):
            raise SchemaError("order, window_length or stride is out of range")
        if self.sampler.keeps_rate:
            raise SchemaError("the sampler keeps the rate")

    @cached_property
    def _taps(self) -> Array:
        """They give one coefficient of the window's least-squares polynomial on [-1, 1]."""
        degree = min(_POLYNOMIAL_DEGREE, self.window_length - 1)
        basis = polyvander(np.linspace(-1, 1, self.window_length), degree)
        return np.asarray(np.linalg.pinv(basis)[self.order])


def compute_derivative_tables(
    parts: Iterable[CurveDerivatives], signals: Signals
) -> dict[CurveDerivatives, Array]:
    """The features of each distinct part, which share the correction of scatter."""
    values = signals.values.astype(np.float64)
    curves = {False: values, True: standardize_curves(values)}
    return {
        part: part.differentiate_curves(curves[part.corrects_scatter], signals.covariates)
        for part in dict.fromkeys(parts)
    }
