"""The minimum and maximum of each prefix of a path."""

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached


@compile_cached
def compute_prefix_extremes(values: Array, origins: Array, points: Array) -> tuple[Array, Array]:
    """The minima and maxima (rows, channels) of ``values[origins[row] : points[row] + 1]``.

    ``points`` must be in increasing order.
    """
    shape = len(points), values.shape[1]
    minima, maxima = np.empty(shape), np.empty(shape)
    for channel in range(values.shape[1]):
        point = -1
        low = high = 0.0
        for row in range(len(points)):
            if point < origins[row]:
                point = origins[row]
                low = high = values[point, channel]
            while point < points[row]:
                point += 1
                low, high = min(low, values[point, channel]), max(high, values[point, channel])
            minima[row, channel], maxima[row, channel] = low, high
    return minima, maxima
