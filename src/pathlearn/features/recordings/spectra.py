"""The power in frequency bands, and the autocorrelation."""

import numpy as np
from scipy import fft

from pathlearn.features.recordings.summaries import ChannelSummaries
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import define_part

_MIN_POWER = 1e-8  # Of a channel with unit variance, so that silence has a finite logarithm.


@define_part("spectral_features")
class SpectralFeatures(ChannelSummaries):
    """The log mean power of bands of equal width and of equal ratio, and lags of equal ratio."""

    def summarize_channels(self, values: Array) -> Array:
        length, band_count = values.shape[2], 2**self.level_count
        deviations = values - values.mean(axis=2, keepdims=True, dtype=np.float64)
        size = fft.next_fast_len(2 * length, real=True)  # So that lags do not wrap around.
        spectrum = fft.rfft(deviations, size)
        power = (spectrum.real**2 + spectrum.imag**2) / length
        covariances = fft.irfft(power, size)
        lags = np.unique(np.geomspace(1, max(length // 2, 1), band_count).astype(int))
        tables = [covariances[:, :, lags] / (covariances[:, :, :1] + _MIN_POWER)]
        bin_count = power.shape[2]
        for edges in (
            np.linspace(0, bin_count, max(band_count // 4, 1) + 1),
            np.linspace(0, bin_count, band_count + 1),
            np.geomspace(1, bin_count, band_count + 1),
        ):
            edges = np.unique(edges.round().astype(int))
            band_power = np.add.reduceat(power, edges[:-1], axis=2) / np.diff(edges)
            tables.append(np.log(band_power + _MIN_POWER))
        return np.concatenate(tables, axis=2)
