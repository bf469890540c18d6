"""Inputs that are integrated against masses: measures, and random variables on scenarios."""

from typing import Any, ClassVar

import numpy as np

from pathlearn.data.checks import as_floats
from pathlearn.data.layout import MatrixLayout, flatten_samples, locate_point
from pathlearn.data.ragged import Ragged
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array


class Weighted(Ragged):
    """Samples of unordered points with ``masses``, of shape (points,)."""

    masses: Array
    _POINT_ATTRIBUTES: ClassVar[tuple[str, ...]] = ("values", "masses")

    def _set_values(self, data: Any, name: str, matrix_layout: MatrixLayout) -> None:
        values, offsets, channels, _ = flatten_samples(data, name, matrix_layout)
        vars(self).update(vars(Ragged.from_flat(values, offsets, channels=channels)))
        is_invalid = ~np.isfinite(values)
        if is_invalid.any():
            raise InputError(
                f"{name} is {values[is_invalid][0]} {self.describe_first(is_invalid)}. Correct "
                "that point, or drop it."
            )


class Measures(Weighted):
    """A batch of signed measures ``sum_i mass_i * delta(point_i)``: point clouds of any sizes.

    Parameters
    ----------
    points : array (samples, size, dim), or list of arrays (size_i, dim) or (size_i,)
    masses : array (samples, size) or list of arrays (size_i,), optional
        Of any sign. By default each cloud is a probability measure with equal masses.
    static, ids : optional
        As for `Paths`.
    """

    def __init__(self, points: Any, masses: Any = None, static: Any = None, *, ids: Any = None):
        self._set_values(points, "points", "refuse")
        self._set_metadata(static, ids=ids)
        if masses is None:
            self.masses = np.repeat(1 / self.lengths, self.lengths)
            return
        values, offsets, _, _ = flatten_samples(masses, "masses", "samples")
        if values.shape[1] != 1 or not np.array_equal(offsets, self.offsets):
            raise InputError(
                f"masses has {values.size} values in {len(offsets) - 1} samples, and points has "
                f"{len(self.values)} in {len(self)}. Pass one mass for each point of each cloud."
            )
        self.masses = values[:, 0].astype(np.float64)
        is_finite = np.isfinite(self.masses)
        if not is_finite.all():
            point = is_finite.argmin()
            sample, _ = locate_point(offsets, point)
            raise InputError(
                f"masses is {self.masses[point]} in sample {sample}. Pass finite masses."
            )


class Scenarios(Weighted):
    """A batch of random variables, each given by its outcome on the same scenarios.

    Parameters
    ----------
    outcomes : array (samples, scenarios) or (samples, scenarios, channels)
    probabilities : array (scenarios,), optional
        Equal by default.
    static, ids : optional
        As for `Paths`.
    """

    def __init__(
        self, outcomes: Any, probabilities: Any = None, static: Any = None, *, ids: Any = None
    ):
        self._set_values(outcomes, "outcomes", "samples")
        self._set_metadata(static, ids=ids)
        scenario_count = self.shape[1]
        if scenario_count is None:
            raise InputError(
                "outcomes must have one value for each scenario in every sample. For clouds of "
                "different sizes use Measures."
            )
        if probabilities is None:
            probabilities = np.full(scenario_count, 1 / scenario_count)
        masses = as_floats(probabilities, "probabilities").astype(np.float64)
        total = masses.sum()
        if masses.shape != (scenario_count,) or not (masses.min() >= 0 and abs(total - 1) < 1e-6):
            raise InputError(
                f"probabilities has shape {masses.shape} and sum {total:g}. Pass {scenario_count} "
                "non-negative numbers that sum to 1."
            )
        self.masses = np.tile(masses, len(self))
