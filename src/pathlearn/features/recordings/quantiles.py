"""Quantiles on dyadic intervals, after QUANT (Dempster et al. 2024)."""

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from pathlearn.features.recordings.summaries import ChannelSummaries
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import define_part

_POINTS_PER_QUANTILE = 4
_MAX_QUANTILE_COUNT = 8
_SLOPE_WINDOW = 5


@define_part("interval_quantile_features")
class IntervalQuantiles(ChannelSummaries):
    """Of the values, their smoothed slopes, their second differences and their amplitude spectrum.

    The intervals of each level overlap by half. Every other quantile has the median subtracted.
    """

    def summarize_channels(self, values: Array) -> Array:
        slopes = np.diff(values, axis=2, prepend=values[:, :, :1])
        views = (
            values,
            uniform_filter1d(slopes, _SLOPE_WINDOW, axis=2, mode="nearest"),
            np.diff(slopes, axis=2),
            np.abs(fft.rfft(values.astype(np.float64), norm="ortho")).astype(np.float32),
        )
        tables = [
            _compute_level_quantiles(view, 2**level)
            for view in views
            for level in range(self.level_count)
            if view.shape[2] >= 2**level
        ]
        return np.concatenate(tables, axis=2)


def _compute_level_quantiles(values: Array, part_count: int) -> Array:
    length = values.shape[2]
    width = -(-length // part_count)
    starts = np.linspace(0, length - width, 2 * part_count - 1).astype(int)
    windows = values.take(starts[:, None] + np.arange(width), axis=2)
    windows.sort(axis=3)
    count = min(1 + (width - 1) // _POINTS_PER_QUANTILE, _MAX_QUANTILE_COUNT)
    ranks = np.linspace(0, width - 1, count).round().astype(int) if count > 1 else [width // 2]
    quantiles = windows.take(ranks, axis=3)
    quantiles[..., 1::2] -= windows[..., width // 2, None]
    return np.asarray(quantiles).reshape(*values.shape[:2], -1)
