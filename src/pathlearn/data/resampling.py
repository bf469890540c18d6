"""Resampling and finite differences of paths with numeric times."""

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.runtime.arrays import Array, as_read_only, compute_offsets, concatenate_ranges
from pathlearn.runtime.jit import compile_cached


def downsample_paths(paths: Paths, max_length: int) -> Paths:
    """Resample each path longer than ``max_length`` to that many points, uniform in time.

    The endpoints are preserved. Each interior point is the mean over the interval centered on it,
    so noise is averaged, not aliased.
    """
    long_indices = np.flatnonzero(paths.lengths > max_length)
    if len(long_indices) == 0:
        return paths
    lengths = np.minimum(paths.lengths, max_length)
    result = paths.take_points(concatenate_ranges(paths.offsets[:-1], lengths), lengths)
    output_values = result.values.copy()
    output_times = result.clock().copy()
    output_offsets = compute_offsets(lengths)
    input_times = paths.clock()
    unit_grid = np.linspace(0, 1, max_length)
    step = unit_grid[1]
    for sample in long_indices.tolist():
        source = slice(*paths.offsets[sample : sample + 2])
        target = slice(*output_offsets[sample : sample + 2])
        x, t = paths.values[source], input_times[source]
        unit_times = (t - t[0]) / (t[-1] - t[0])
        half_steps = (unit_times[1:] - unit_times[:-1]) / 2
        integrals = np.zeros_like(x)
        np.cumsum((x[1:] + x[:-1]) * half_steps[:, None], axis=0, out=integrals[1:])
        midpoints = unit_grid[:-1] + step / 2
        midpoint_integrals = np.array(
            [np.interp(midpoints, unit_times, channel) for channel in integrals.T]
        ).T
        output_values[target][1:-1] = (midpoint_integrals[1:] - midpoint_integrals[:-1]) / step
        output_values[target][-1] = x[-1]
        output_times[target] = t[0] + unit_grid * (t[-1] - t[0])
    return result.replace(values=output_values, times=output_times)


def resample_paths(paths: Paths, positions: Array, is_relative: bool) -> Array:
    """The values of filled ``paths`` at ``positions``, shape (samples, channels, positions).

    Where two or more points are nearest to a position, its value is their mean. Otherwise it is
    interpolated, and held constant past the ends. With ``is_relative``, the positions are fractions
    of each path's own span.
    """
    arrays = (paths.values, paths.clock(), paths.offsets, positions)
    values, times, offsets, positions = map(as_read_only, arrays)
    return _resample_paths(values, times, offsets, positions, is_relative)


@compile_cached
def _resample_paths(
    values: Array, times: Array, offsets: Array, positions: Array, is_relative: bool
) -> Array:
    result = np.empty((len(offsets) - 1, values.shape[1], len(positions)))
    last_index = len(positions) - 1
    for sample in range(len(result)):
        first, last = offsets[sample], offsets[sample + 1] - 1
        origin, span = (times[first], times[last] - times[first]) if is_relative else (0.0, 1.0)
        left = bin_stop = first
        for index in range(len(positions)):
            time = origin + span * positions[index]
            previous_time = origin + span * positions[max(index - 1, 0)]
            next_time = origin + span * positions[min(index + 1, last_index)]
            # The bin is symmetric about its position. It is slightly narrower than the spacing, so
            # that rounding does not decide which bin a midpoint belongs to.
            radius = 0.499 * min(time - previous_time, next_time - time)
            bin_start = bin_stop
            while bin_start <= last and times[bin_start] < time - radius:
                bin_start += 1
            bin_stop = bin_start
            while bin_stop <= last and times[bin_stop] < time + radius:
                bin_stop += 1
            while left < last and times[left + 1] <= time:
                left += 1
            right, fraction = min(left + 1, last), 0.0
            if right > left and time > times[left]:
                fraction = (time - times[left]) / (times[right] - times[left])
            for channel in range(values.shape[1]):
                if bin_stop - bin_start > 1:
                    value = 0.0
                    for point in range(bin_start, bin_stop):
                        value += values[point, channel] / (bin_stop - bin_start)
                else:
                    value = values[left, channel]
                    value += fraction * (values[right, channel] - value)
                result[sample, channel, index] = value
    return result


def compute_slopes(paths: Paths) -> Array:
    """Central differences in time, shape (points, channels).

    They are one-sided at the endpoints, and 0 for a path of one point.
    """
    indices = np.arange(len(paths.values))
    left = np.maximum(indices - 1, paths.offsets[:-1].repeat(paths.lengths))
    right = np.minimum(indices + 1, paths.offsets[1:].repeat(paths.lengths) - 1)
    times = paths.clock()
    durations = np.where(right > left, times[right] - times[left], 1)
    return np.asarray((paths.values[right] - paths.values[left]) / durations[:, None])
