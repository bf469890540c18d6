"""Validate the arguments of a signature kernel."""

from numbers import Real
from typing import Any

import numpy as np

from pathlearn.data.augment import extend_paths
from pathlearn.data.checks import as_floats
from pathlearn.data.paths import Paths, check_finite, read_paths, remove_padding
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.lane_functions import are_all_finite
from pathlearn.signatures.words import check_depth

_MIN_TOL = 1e-13


def check_tol(tol: Any) -> float | None:
    if tol is None:
        return None
    if not isinstance(tol, Real) or not _MIN_TOL <= float(tol) < 1:
        raise InputError(f"tol must lie in [{_MIN_TOL}, 1), not {tol!r}.")
    return float(tol)


def check_pair_sizes(x_size: tuple[int, int], y_size: tuple[int, int], paired: bool) -> None:
    """Each size is (samples, channels)."""
    if x_size[1] != y_size[1]:
        raise InputError(
            f"X has {x_size[1]} channels and Y has {y_size[1]}. Pass the same channels."
        )
    if paired and x_size[0] != y_size[0]:
        raise InputError(
            f"diagonal=True requires equal sample counts, but X has {x_size[0]} and Y has "
            f"{y_size[0]}."
        )


def read_level_weights(depth: int | None, level_weights: Any) -> Array | None:
    """The validated weights from level 0, or None for the untruncated kernel."""
    if level_weights is None:
        return None if depth is None else np.ones(check_depth(depth) + 1)
    weights = as_floats(level_weights, "level_weights").astype(np.float64)
    level_count = weights.size if depth is None else check_depth(depth) + 1
    has_valid_shape = weights.shape == (level_count,) and level_count >= 2
    if not (has_valid_shape and weights.min() >= 0 and 0 < weights.max() < np.inf):
        raise InputError(
            f"level_weights must be {max(level_count, 2)} finite, non-negative numbers for "
            f"levels 0 to depth, not all 0. Got {level_weights!r}."
        )
    check_depth(level_count - 1)
    return weights


def read_bandwidth(bandwidth: Any, channel_count: int) -> Array:
    bandwidths = as_floats(bandwidth, "bandwidth").astype(np.float64)
    if (
        bandwidths.shape not in ((), (channel_count,))
        or not 0 < bandwidths.min() <= bandwidths.max() < np.inf
    ):
        raise InputError(
            f"bandwidth must be a positive number, or one for each of the {channel_count} channels "
            f"(added time first), not {bandwidth!r}."
        )
    return bandwidths


def read_unpadded_paths(data: Any, name: str, lengths: Any) -> Paths:
    paths = read_paths(data, name, "refuse")[0]
    if lengths is not None:
        paths = remove_padding(paths, lengths, keep_shape=False)
    if not are_all_finite(paths.values):
        check_finite(paths, name, gaps=False)
    return paths


def convert_paths(paths: Paths, add_time: bool) -> Paths:
    """In float64, with any time channel."""
    if paths.values.dtype != np.float64:
        paths = paths.replace(values=paths.values.astype(np.float64))
    return extend_paths(paths, paths.clock()) if add_time else paths
