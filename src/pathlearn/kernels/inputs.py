"""From the arguments of the public kernel functions to `Pairs`."""

from typing import Any

import numpy as np

from pathlearn.data.checks import is_tensor_input, match_names
from pathlearn.data.paths import Paths
from pathlearn.data.timestamps import get_timestamp_kind
from pathlearn.errors import InputError
from pathlearn.kernels.arguments import (
    check_pair_sizes,
    convert_paths,
    read_bandwidth,
    read_level_weights,
    read_unpadded_paths,
)
from pathlearn.kernels.gram import PathPairs
from pathlearn.kernels.pairs import Pairs
from pathlearn.kernels.static_kernel import LINEAR, RBF
from pathlearn.runtime.devices import get_device, to_device
from pathlearn.runtime.threads import resolve_thread_count
lazy from pathlearn.kernels.tensor_inputs import create_tensor_pairs, read_tensor_pairs


def read_pairs(
    X: Any,
    Y: Any,
    lengths: tuple[Any, Any],
    depth: int | None,
    level_weights: Any,
    bandwidth: Any,
    add_time: bool,
    paired: bool,
    n_jobs: int | None,
) -> tuple[Pairs, Any]:
    """The pairs, divided by ``bandwidth``, and the level weights or None."""
    if Y is X and lengths[0] is lengths[1]:
        Y = None
    if any(is_tensor_input(value) for value in (X, Y, level_weights, bandwidth)):
        return read_tensor_pairs(
            X, Y, lengths, depth, level_weights, bandwidth, add_time, paired, n_jobs
        )
    weights = read_level_weights(depth, level_weights)
    x, y = read_path_sets(X, Y, lengths, add_time, paired)
    if bandwidth is not None:
        bandwidths = read_bandwidth(bandwidth, x.n_channels)
        # Subtract a common origin before dividing, to keep the precision of paths far from zero.
        origin = x.values[0]
        x = x.replace(values=(x.values - origin) / bandwidths)
        y = None if y is None else y.replace(values=(y.values - origin) / bandwidths)
    lift = LINEAR if bandwidth is None else RBF
    pairs = create_pairs(x, y, lift, resolve_thread_count(n_jobs), paired, np.float64)
    return pairs, None if weights is None else to_device(weights)


def create_pairs(
    x: Paths, y: Paths | None, lift: int, thread_count: int, paired: bool, dtype: type
) -> Pairs:
    """For validated float64 paths, on the current device. ``dtype`` is that of the recursion."""
    if get_device() == "cpu":
        return PathPairs(x, y, lift, thread_count, paired, dtype)
    return create_tensor_pairs(x, y, lift, thread_count, paired, dtype, get_device())


def read_path_sets(
    X: Any, Y: Any, lengths: tuple[Any, Any], add_time: bool, paired: bool
) -> tuple[Paths, Paths | None]:
    """``X`` and ``Y`` as finite float64 paths with matching channels."""
    x = read_unpadded_paths(X, "X", lengths[0])
    if Y is None:
        return convert_paths(x, add_time), None
    y = read_unpadded_paths(Y, "Y", lengths[1])
    if x.channels and y.channels:
        y = y.replace(values=y.values[:, match_names(y.channels, x.channels, "channels of Y")])
    check_pair_sizes((len(x), x.n_channels), (len(y), y.n_channels), paired)
    if add_time and _has_datetime_times(x) != _has_datetime_times(y):
        raise InputError(
            "Only one of X and Y has dates or durations as times. Use the same time type for both."
        )
    return convert_paths(x, add_time), convert_paths(y, add_time)


def _has_datetime_times(paths: Paths) -> bool:
    return get_timestamp_kind(paths.times) in ("dates", "durations")
