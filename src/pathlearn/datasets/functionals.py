"""The two non-anticipative targets of the paper's experiment."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pathlearn.data.layout import accumulate_per_sample, unflatten_samples
from pathlearn.data.lazy import is_lazy, map_samples
from pathlearn.data.paths import Paths, as_paths
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array


def running_maximum(X: Any) -> Any:
    """``f[k] = max(x[0..k])``.

    ``X`` contains scalar paths: Paths, an array (samples, length, 1) or a list of arrays. The
    result has shape (samples, length), or is a list of arrays for ragged paths.
    """
    return _apply_functional(X, _compute_running_maximum)


def floored_average(X: Any, floor: float = -0.3) -> Any:
    """``f[k] = max(sum(x[0..k-1]) / length / t[k], floor)``, and ``f[0] = max(x[0], floor)``.

    This is the paper's discretization of ``max(mean of x on [0, t], floor)``: a left Riemann sum
    whose steps are scaled by ``(length - 1) / length``. Shapes are as for `running_maximum`.
    """
    return _apply_functional(X, partial(_compute_floored_average, floor=floor))


def _compute_running_maximum(paths: Paths) -> Array:
    return accumulate_per_sample(np.maximum, paths.values[:, 0], paths.offsets)


def _compute_floored_average(paths: Paths, floor: float) -> Array:
    x = paths.values[:, 0]
    elapsed = paths.clock("start")
    starts = paths.offsets[:-1]
    areas = np.append(0, x[:-1] * np.diff(elapsed))
    areas[starts] = 0
    elapsed[starts] = 1  # Avoids 0 / 0; these means are overwritten below.
    step_scales = (1 - 1 / paths.lengths).repeat(paths.lengths)
    means = accumulate_per_sample(np.add, areas, paths.offsets) * step_scales / elapsed
    means[starts] = x[starts]
    return np.maximum(means, floor)


def _apply_functional(X: Any, functional: Callable[[Paths], Array]) -> Any:
    """Apply a ``functional`` that returns one value per point, and restore the layout of ``X``."""
    if is_lazy(X):
        return map_samples(partial(_apply_functional, functional=functional), X)
    paths, is_single = as_paths(X, "X", "refuse", gaps=False)
    if paths.n_channels != 1:
        raise InputError(
            f"X has {paths.n_channels} channels, but this functional requires 1. Select one."
        )
    result = unflatten_samples(functional(paths), paths.offsets)
    return result[0] if is_single else result
