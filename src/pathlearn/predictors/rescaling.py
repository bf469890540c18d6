"""A predictor's values on input that is scaled back into its training range.

A path ``x`` outside is scaled to the boundary, by ``s < 1``. The mode "constant" is then
``f(s x)``, "chord" is ``f(0) + (f(s x) - f(0)) / s``, and "none" is ``f(x)``. Like the chord,
"secant" continues along a line, but through ``f(s x / 2)`` in place of ``f(0)``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.features.base import Query
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array

type Mode = Literal["chord", "secant", "constant", "none"]
type OutputsByMode = dict[Mode, Array]

MODES: tuple[Mode, ...] = ("chord", "secant", "constant", "none")

# A causal model would need a pass for each point's own scale. It gets one for each of these, and
# interpolates between the two nearest.
SCALE_GRID = 2 ** (-np.arange(13) / 2)


@dataclass(frozen=True)
class Rescaling:
    """A request for outputs in some modes, with factors for each row; 1 is inside the range."""

    modes: tuple[Mode, ...]
    space_factors: Array
    time_factors: Array
    scaler: Scaler  # Paths are scaled about its center.


class ScaledCopy(NamedTuple):
    """One scaled copy of the paths, and each row's weight on its outputs, for each mode."""

    scales: Array
    weights: OutputsByMode


def compute_boundary_weight(mode: Mode, scales: Array) -> Array:
    """The weight on ``f(s x)``, which is also about the factor by which errors grow."""
    if mode == "secant":
        return 2 / scales - 1
    return 1 / scales if mode == "chord" else np.ones_like(scales)


def plan_scaled_copies(space_factors: Array, causal: bool) -> list[ScaledCopy]:
    """Two copies, or one for each of `SCALE_GRID` if causal; and last, the path scaled to zero."""
    row_count = len(space_factors)
    if causal:
        grid_positions = np.minimum(-2 * np.log2(space_factors), len(SCALE_GRID) - 1)
        scales = np.outer(SCALE_GRID, np.ones(row_count))
        shares = np.maximum(1 - np.abs(grid_positions - np.arange(len(SCALE_GRID))[:, None]), 0)
    else:
        scales = np.outer([1, 0.5], space_factors)
        shares = np.outer([1, 0], np.ones(row_count))
    chord = shares * compute_boundary_weight("chord", scales)
    halving = 2 if causal else 1  # In rows of ``scales``. The last ones have no half, only zero.
    secant = chord.copy()
    secant[:-halving] = (shares * compute_boundary_weight("secant", scales))[:-halving]
    secant[halving:] += (shares - secant)[:-halving]
    tables: OutputsByMode = {"constant": shares, "chord": chord, "secant": secant}
    copies = [
        ScaledCopy(scale, {mode: table[index] for mode, table in tables.items()})
        for index, scale in enumerate(scales)
    ]
    # The rest of each row's weight; what is only rounding must not cost a pass.
    remainders = {mode: (1 - table.sum(axis=0)).round(13) for mode, table in tables.items()}
    return [*copies, ScaledCopy(np.zeros(row_count), remainders)]


def predict_on_scaled_copies(
    predict: Callable[[Query], Array], plain_outputs: Array, query: Query, rescaling: Rescaling
) -> OutputsByMode:
    """For any predictor. A causal one keeps its clock, since each row would need its own."""
    causal = rescaling.scaler.causal
    is_outside = rescaling.space_factors < 1
    if not causal:
        is_outside |= rescaling.time_factors < 1
    result = {mode: plain_outputs.copy() for mode in rescaling.modes}
    modes = [mode for mode in rescaling.modes if mode != "none"]
    outside_rows = np.flatnonzero(is_outside)
    if not (modes and len(outside_rows)):
        return result
    for mode in modes:
        result[mode][outside_rows] = 0
    paths, sample_indices = query.paths, query.sample_indices
    positions = query.point_indices - paths.offsets[sample_indices]
    for scales, weights in plan_scaled_copies(rescaling.space_factors[outside_rows], causal):
        is_needed = np.any([weights[mode] != 0 for mode in modes], axis=0)
        if not is_needed.any():
            continue
        rows = outside_rows[is_needed]
        samples, first_rows, copy_indices = np.unique(
            sample_indices[rows], return_index=True, return_inverse=True
        )
        copies = rescaling.scaler.rescale_paths(paths[samples], scales[is_needed][first_rows])
        if not causal:
            copies = _compress_time(copies, rescaling.time_factors[rows])
        point_indices = copies.offsets[copy_indices] + positions[rows]
        if not (causal or scales.any()) and _has_one_clock(copies):  # All copies are equal.
            copies, point_indices = copies[:1], point_indices[:1]
        outputs = predict(query.replace_paths(copies, point_indices))
        for mode in modes:
            result[mode][rows] += weights[mode][is_needed, None] * outputs
    return result


def rescale_features(features: Array, factors: Array, degrees: Array, mode: Mode) -> Array:
    """For homogeneous features, on which a linear readout gives ``mode`` exactly.

    In place, multiply each by the powers ``degrees`` (groups, features) of its row's ``factors``.
    """
    if mode == "chord":
        degrees = degrees.copy()
        degrees[0] = np.maximum(degrees[0] - 1, 0)
    table_shape = degrees.max(axis=1) + 1
    exponents = np.indices(table_shape).reshape(len(degrees), -1)
    powers = np.prod(factors[:, :, None] ** exponents, axis=1)
    if mode == "secant":
        weights = compute_boundary_weight(mode, factors[:, :1])
        powers *= weights + (1 - weights) * 0.5 ** exponents[0]
    features *= powers[:, np.ravel_multi_index(tuple(degrees), table_shape)]
    return features


def _has_one_clock(paths: Paths) -> bool:
    if np.ptp(paths.lengths):
        return False
    return not np.ptp(paths.clock().reshape(len(paths), -1), axis=0).any()


def _compress_time(paths: Paths, factors: Array) -> Paths:
    clock = paths.clock()
    start_times = clock[paths.offsets[:-1]].repeat(paths.lengths)
    return paths.replace(times=start_times + (clock - start_times) * factors.repeat(paths.lengths))
