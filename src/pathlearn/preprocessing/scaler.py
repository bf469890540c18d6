"""Fill gaps and remove units, with constants from the training data."""

from dataclasses import replace
from typing import Annotated, Self

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.data.paths import Paths
from pathlearn.data.ragged import Ragged
from pathlearn.preprocessing.inputs import get_static
from pathlearn.runtime.arrays import Array, as_read_only
from pathlearn.runtime.jit import compile_cached
from pathlearn.runtime.schema import Shape, define_part

_MIN_COLUMNS_FOR_ROW_LOOP = 5
_ROUNDING_TOLERANCE = 1e-13


@define_part("scaler")
class Scaler:
    """Paths start near 0, values have unit variance, and the training times span [0, 1].

    A column that was constant in training has the factor 0.
    """

    causal: bool
    center: Annotated[Array, Shape("channels")]
    factor: Annotated[Array, Shape("channels")]
    static_center: Annotated[Array, Shape("covariates")]
    static_factor: Annotated[Array, Shape("covariates")]
    first_time: float
    duration: float
    mean_time_step: float
    # The minimum and maximum in training of the start time, the first point and the covariates.
    start_time_range: Annotated[Array, Shape(2)]
    start_value_range: Annotated[Array, Shape(2, "channels")]
    static_range: Annotated[Array, Shape(2, "covariates")]

    def fill_gaps[Samples: Ragged](self, samples: Samples) -> Samples:
        """The samples without NaN, in the user's units."""
        if samples.static is not None:
            static = np.where(np.isnan(samples.static), self.static_center, samples.static)
            samples = samples.replace(static=static)
        if not isinstance(samples, Paths):
            return samples
        filled = samples.fill("forward" if self.causal else "linear", self.center)
        return filled if filled is samples else filled.replace(is_imputed=np.isnan(samples.values))

    def standardize[Samples: Ragged](self, samples: Samples) -> Samples:
        """Filled samples without units."""
        changes = {"values": standardize_columns(samples.values, self.center, self.factor)}
        if samples.static is not None:
            changes["static"] = self.standardize_static(samples.static)
        if isinstance(samples, Paths):
            changes["times"] = (samples.clock() - self.first_time) / self.duration
        return samples.replace(**changes)

    def standardize_static(self, static: Array) -> Array:
        return np.asarray((static - self.static_center) * self.static_factor)

    def rescale_paths(self, paths: Paths, scales: Array) -> Paths:
        """Multiply each path and its covariates by its entry of ``scales``, about the center."""
        deviations = (paths.values - self.center) * scales.repeat(paths.lengths)[:, None]
        paths = paths.replace(values=self.center + deviations)
        if paths.static is None:
            return paths
        static_deviations = (paths.static - self.static_center) * scales[:, None]
        return paths.replace(static=self.static_center + static_deviations)

    def add_batch(self, paths: Paths) -> Self:
        """A scaler under which the constants that vary in these later, filled paths may do so."""
        starts, static = paths.offsets[:-1], get_static(paths)
        return replace(
            self,
            factor=_fill_factors(self.factor, self.center, paths.values),
            static_factor=_fill_factors(self.static_factor, self.static_center, static),
            start_time_range=_widen_constants(self.start_time_range, paths.clock()[starts]),
            start_value_range=_widen_constants(self.start_value_range, paths.values[starts]),
            static_range=_widen_constants(self.static_range, static),
        )

    def keep_units(self) -> Self:
        """A scaler that leaves values and covariates as they are."""
        return replace(
            self,
            center=np.zeros_like(self.center),
            factor=np.ones_like(self.factor),
            static_center=np.zeros_like(self.static_center),
            static_factor=np.ones_like(self.static_factor),
        )


def _fill_factors(factors: Array, center: Array, table: Array) -> Array:
    spreads = np.sqrt(np.square(table - center).mean(axis=0))
    is_new = (factors == 0) & (spreads > _ROUNDING_TOLERANCE * np.abs(center))
    return np.asarray(np.divide(1, spreads, out=factors.copy(), where=is_new))


def _widen_constants(bounds: Array, table: Array) -> Array:
    low, high = np.minimum(bounds[0], table.min(axis=0)), np.maximum(bounds[1], table.max(axis=0))
    is_new = (bounds[0] == bounds[1]) & (high - low > _ROUNDING_TOLERANCE * np.abs(bounds[0]))
    return np.where(is_new, [low, high], bounds)


def standardize_inputs(inputs: Inputs, scalers: tuple[Scaler, ...]) -> Inputs:
    return Inputs(*map(Scaler.standardize, scalers, inputs.parts, strict=True))


def standardize_columns(table: Array, center: Array, factors: Array) -> Array:
    """``(table - center) * factors`` in one pass, since NumPy is slow on a short last axis."""
    table = as_read_only(table.astype(np.float64, copy=False))
    return _standardize_columns(table, as_read_only(center), as_read_only(factors))


@compile_cached
def _standardize_columns(table: Array, center: Array, factors: Array) -> Array:
    result = np.empty(table.shape)
    if table.shape[1] < _MIN_COLUMNS_FOR_ROW_LOOP:
        for column in range(table.shape[1]):
            shift, factor = center[column], factors[column]
            for row in range(len(table)):
                result[row, column] = (table[row, column] - shift) * factor
    else:
        for row in range(len(table)):
            for column in range(table.shape[1]):
                result[row, column] = (table[row, column] - center[column]) * factors[column]
    return result
