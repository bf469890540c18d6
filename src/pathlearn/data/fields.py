"""Functions on a domain of two or more dimensions."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
lazy from scipy.spatial import KDTree
lazy from scipy.stats import qmc

from pathlearn.data.checks import as_floats
from pathlearn.data.layout import flatten_samples
from pathlearn.data.measures import Weighted
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array

_QMC_SAMPLES_PER_POINT = 16


class Fields(Weighted):
    """A batch of functions sampled at scattered positions; see `on_grid` for images.

    Each point is weighted by the fraction of its sample's bounding box in its Voronoi cell, so
    integrals do not depend on the sampling density.

    Parameters
    ----------
    values : array (samples, size) or (samples, size, channels), or list of such samples
    positions : array (size, dim) if shared, else (samples, size, dim) or a list of (size_i, dim)
    static, ids : optional
        As for `Paths`.
    """

    positions: Array
    _POINT_ATTRIBUTES = ("values", "masses", "positions")

    def __init__(self, values: Any, positions: Any, static: Any = None, *, ids: Any = None):
        self._set_values(values, "values", "samples")
        self._set_metadata(static, ids=ids)
        coordinates, offsets, _, is_shared = flatten_samples(positions, "positions", "one path")
        lengths = np.diff(offsets)
        repeat_count = len(self) if is_shared else 1
        if not np.array_equal(np.tile(lengths, repeat_count), self.lengths):
            raise InputError(
                f"positions has {len(coordinates)} points in {len(lengths)} set(s), which does not "
                f"match {self!r}. Pass (size, dim) for all samples, or one such array for each."
            )
        if not np.isfinite(coordinates).all():
            raise InputError("positions contains NaN or infinity. Drop those points.")
        coordinates = coordinates.astype(np.float64)
        masses = [_estimate_voronoi_volumes(part) for part in np.split(coordinates, offsets[1:-1])]
        self.positions = np.tile(coordinates, (repeat_count, 1))
        self.masses = np.tile(np.concatenate(masses), repeat_count)

    @classmethod
    def on_grid(
        cls, values: Any, axes: Sequence[Any] | None = None, static: Any = None, *, ids: Any = None
    ) -> Fields:
        """Fields on a rectangular grid, integrated by the trapezoidal rule.

        Parameters
        ----------
        values : array (samples, rows, columns) or (samples, rows, columns, channels)
        axes : sequence of increasing 1-D arrays, optional
            The coordinates along each axis of the grid; by default two axes on [0, 1]. Pass three
            for volumes.
        """
        array = as_floats(values, "values")
        if axes is None:
            axes = [np.linspace(0, 1, size) for size in array.shape[1:3]]
        axes = [as_floats(axis, "axes").astype(np.float64) for axis in axes]
        grid_shape = tuple(axis.size for axis in axes)
        dim = len(grid_shape)
        shape_matches = array.shape[1 : dim + 1] == grid_shape and array.ndim <= dim + 2
        if dim < 2 or not shape_matches or not all(map(_is_valid_axis, axes)):
            raise InputError(
                f"values has shape {array.shape} and axes have sizes {grid_shape}. Pass (samples, "
                "rows, columns), with an optional last axis of channels, and at least two "
                "increasing coordinates for each axis."
            )
        sample_count = len(array)
        flat_values = array.reshape(sample_count, int(np.prod(grid_shape)), -1)
        fields = object.__new__(cls)
        fields._set_values(flat_values, "values", "refuse")
        fields._set_metadata(static, ids=ids)
        grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, dim)
        axis_weights = [np.convolve(np.diff(axis), [0.5, 0.5]) / np.ptp(axis) for axis in axes]
        fields.positions = np.tile(grid, (sample_count, 1))
        fields.masses = np.tile(reduce(np.multiply.outer, axis_weights).ravel(), sample_count)
        return fields


def _is_valid_axis(coordinates: Array) -> bool:
    return coordinates.size >= 2 and bool((np.diff(coordinates) > 0).all())


def _estimate_voronoi_volumes(positions: Array) -> Array:
    """The fraction of the bounding box in each point's Voronoi cell, by quasi-Monte Carlo."""
    point_count, dim = positions.shape
    extent = np.ptp(positions, axis=0)
    unit_positions = (positions - positions.min(axis=0)) / np.where(extent > 0, extent, 1)
    exponent = int(np.ceil(np.log2(_QMC_SAMPLES_PER_POINT * point_count)))
    qmc_samples = qmc.Sobol(dim, scramble=False).random_base2(exponent) + 0.5 ** (exponent + 1)
    _, nearest_indices = KDTree(unit_positions).query(qmc_samples)
    return np.bincount(nearest_indices, minlength=point_count) / len(qmc_samples)
