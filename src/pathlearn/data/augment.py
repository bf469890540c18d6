"""Path augmentations, which add information that the signature is otherwise invariant to."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from pathlearn.data.checks import is_tensor_input
from pathlearn.data.layout import accumulate_per_sample
from pathlearn.data.paths import Paths, check_finite, read_paths
from pathlearn.runtime.arrays import Array, as_read_only
from pathlearn.runtime.jit import compile_cached, compile_inline
from pathlearn.runtime.lane_functions import are_all_finite
from pathlearn.runtime.lanes import load_vector, store_vector
from pathlearn.runtime.schedule import claim_next_group, run_lanes
from pathlearn.runtime.threads import resolve_thread_count
lazy from pathlearn.data.tensor_paths import augment_tensors

_MAX_UNROLLED_CHANNELS = 3
_MAX_SERIAL_SIZE = 2**18  # A larger output spends most of its time on page faults.


def augment(
    X: Any,
    *,
    time: bool = False,
    basepoint: bool = False,
    lead_lag: bool = False,
    cumsum: bool = False,
    counts: bool = False,
) -> Any:
    """Add channels or points to paths. The augmentations apply in the order listed below.

    Covariates, ids and missing values are preserved, and so are timestamps unless points are added.

    Parameters
    ----------
    X : Paths, array (samples, length, channels) or list of arrays (length_i, channels)
        The result is `Paths`. Tensors give a differentiable tensor, or a list if they are ragged.
    cumsum : bool
        Replace each channel by its cumulative sum, for example log returns by log prices.
    counts : bool
        Append, for each channel, its cumulative number of observations.
    lead_lag : bool
        Move a leading copy of the channels first and a lagging copy after it, so that their area is
        half the quadratic variation. There are then ``2 * length - 1`` points.
    time : bool
        Prepend `Paths.clock` as channel 0. It moves with the lagging copy.
    basepoint : bool
        Prepend a point at the origin to each path.
    """
    if is_tensor_input(X):
        return augment_tensors(X, time, basepoint, lead_lag, cumsum, counts)
    paths, _ = read_paths(X, "X", "refuse")
    if not are_all_finite(paths.values):
        check_finite(paths, "X", gaps=True)
    values = paths.values
    names = list(paths.channels or get_default_channel_names(paths.n_channels))
    if cumsum:
        sums = accumulate_per_sample(np.add, np.nan_to_num(values), paths.offsets)
        values = np.where(np.isnan(values), np.nan, sums)
    if counts:
        observation_counts = accumulate_per_sample(np.add, ~np.isnan(values), paths.offsets)
        values = np.hstack([values, observation_counts], dtype=values.dtype)
        names += [f"{name}_count" for name in names]
    if lead_lag:
        names = [f"{name}_{suffix}" for suffix in ("lead", "lag") for name in names]
    if time:
        names = [choose_time_channel_name(names), *names]
    clock = paths.clock() if time else None
    if values is not paths.values:
        paths = paths.replace(values=values)
    extended = extend_paths(paths, clock, lead_lag=lead_lag, basepoint=basepoint)
    times = None if lead_lag or basepoint else paths.times
    return paths.replace(
        values=extended.values, offsets=extended.offsets, times=times, channels=tuple(names)
    )


def get_default_channel_names(channel_count: int) -> tuple[str, ...]:
    if channel_count == 1:
        return ("x",)
    return tuple(f"x{index}" for index in range(channel_count))


def choose_time_channel_name(existing_names: Sequence[str]) -> str:
    name = "time"
    while name in existing_names:
        name += "_"
    return name


def extend_paths(
    paths: Paths, clock: Array | None = None, *, lead_lag: bool = False, basepoint: bool = False
) -> Paths:
    """Prepend ``clock`` (points,) as channel 0, and apply the options of `augment`.

    The result has only values and offsets: no timestamps, names, covariates or ids.
    """
    values, offsets = paths.values, paths.offsets
    if clock is None and not (lead_lag or basepoint):
        return Paths.from_flat(values, offsets)
    copy_count = 2 if lead_lag else 1
    # A path of n points becomes one of copy_count * n + length_change points.
    length_change = (1 if basepoint else 0) - (copy_count - 1)
    output_offsets = copy_count * offsets + length_change * np.arange(len(offsets))
    output_channel_count = copy_count * paths.n_channels + (0 if clock is None else 1)
    output = np.empty((output_offsets[-1], output_channel_count), values.dtype)
    times = as_read_only(values[:0, 0] if clock is None else clock.astype(values.dtype, copy=False))
    thread_count = resolve_thread_count(None) if output.size > _MAX_SERIAL_SIZE else 1
    unrolled_count = paths.n_channels if paths.n_channels <= _MAX_UNROLLED_CHANNELS else 0
    run_lanes(
        _build_copy_kernel(unrolled_count, clock is not None, bool(lead_lag)),
        len(offsets) - 1, 1, output.size, thread_count,
        as_read_only(values), times, offsets, output_offsets, output,
    )  # fmt: skip
    return Paths.from_flat(output, output_offsets)


@cache
def _build_copy_kernel(unrolled_count: int, has_time: bool, lead_lag: bool) -> Callable[..., None]:
    """``unrolled_count`` is the number of channels, or 0 for a kernel that takes any."""

    def copy_points(
        queue: Array, values: Array, times: Array, offsets: Array, output_offsets: Array, out: Array
    ) -> None:
        channel_count = unrolled_count or values.shape[1]
        row_size = has_time + (1 + lead_lag) * channel_count
        sample = claim_next_group(queue, -1, 1)
        while sample < len(offsets) - 1:
            first, last = offsets[sample], offsets[sample + 1] - 1
            index = (output_offsets[sample + 1] - (1 + lead_lag) * (last - first) - 1) * row_size
            for basepoint_index in range(output_offsets[sample] * row_size, index):
                out.flat[basepoint_index] = 0
            for lag in range(first, last + 1):
                for lead in range(lag, lag + 1 + (lead_lag and lag < last)):
                    if has_time:
                        store_vector(out, index, load_vector(times, lag, 1))
                    _copy_row(values, lead, out, index + has_time, channel_count)
                    if lead_lag:
                        _copy_row(values, lag, out, index + has_time + channel_count, channel_count)
                    index += row_size
            sample = claim_next_group(queue, sample, 1)

    return compile_cached(copy_points, f"{unrolled_count}x{has_time}x{lead_lag}")


@compile_inline
def _copy_row(values: Array, point: int, out: Array, target: int, count: int) -> None:
    source = point * count
    for offset in range(0, count - 3, 4):
        store_vector(out, target + offset, load_vector(values, source + offset, 4))
    if count & 2:
        store_vector(out, target + (count & -4), load_vector(values, source + (count & -4), 2))
    if count & 1:
        store_vector(out, target + count - 1, load_vector(values, source + count - 1, 1))
