"""Vertical and horizontal derivatives of any non-anticipative functional.

After each point the path makes an excursion: a little up, as far down, and back, in one channel
with the clock stopped, or in time with the path frozen. The excursion retraces itself, so neither
an integral nor a signature remembers it, and one pass gives central differences at every point.
"""

from collections.abc import Callable

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.features.base import Query
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array

type Functional = Callable[[Query], Array]
"""Maps a query to values at its rows, shape (rows, outputs)."""

_EXCURSION = np.array([0.0, 1.0, -1.0, 0.0])
_VERTICAL_STEP = 1e-6  # Of a channel's standard deviation.
_HORIZONTAL_STEP = 1e-3  # Of the mean time step.
_CHECKED_POINT_COUNT = 64


def compute_derivative(
    functional: Functional, query: Query, scaler: Scaler, channel: int | None
) -> Array:
    """The derivative in ``channel``, or in time for None: shape (rows, outputs)."""
    paths, stride = query.paths, len(_EXCURSION)
    point_count = len(paths.values)
    perturbed = paths.take_points(np.arange(point_count).repeat(stride), stride * paths.lengths)
    values, times = perturbed.values.copy(), perturbed.clock().copy()
    if channel is None:
        coordinate, step = times, _HORIZONTAL_STEP * scaler.mean_time_step
    else:
        coordinate, step = values[:, channel], _VERTICAL_STEP / (scaler.factor[channel] or 1)
    # Far from zero the step must still exceed the rounding error.
    steps = np.maximum(step, 8 * np.spacing(np.abs(coordinate)))
    coordinate += steps * np.tile(_EXCURSION, point_count)
    perturbed = perturbed.replace(values=values, times=times)
    _check_excursion_invariance(functional, query, perturbed)
    upper, lower = stride * query.point_indices + 1, stride * query.point_indices + 2
    outputs = functional(query.replace_paths(perturbed, np.column_stack([upper, lower]).ravel()))
    distances = coordinate[upper] - coordinate[lower]
    return np.asarray((outputs[::2] - outputs[1::2]) / distances[:, None])


def _check_excursion_invariance(functional: Functional, query: Query, perturbed: Paths) -> None:
    paths, stride = query.paths, len(_EXCURSION)
    longest = [int(paths.lengths.argmax())]
    length = min(paths.lengths.max(), _CHECKED_POINT_COUNT)
    points = np.arange(length)
    expected = functional(query.replace_paths(paths[longest, :length], points))
    actual = functional(query.replace_paths(perturbed[longest, : stride * length], stride * points))
    if np.abs(actual - expected).max() > 1e-3 * np.abs(expected).max():
        raise InputError(
            "This model counts samples, as filters do, so it has no derivatives along "
            "the path. Fit it with the integral, occupation, memory or extremes family."
        )
