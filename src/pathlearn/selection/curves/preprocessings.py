"""The preprocessings that the curve search tries, and whether curves are aligned enough for it."""

from itertools import product
from typing import NamedTuple

import numpy as np

from pathlearn.features.recordings.curve_derivatives import CurveDerivatives
from pathlearn.features.recordings.sampler import RecordingSampler, Signals, standardize_curves
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults

_MIN_STD = 1e-6  # Of standardized float32 signals. Less variation is rounding.


class Preprocessing(NamedTuple):
    derivatives: CurveDerivatives
    scales_columns: bool
    has_kernel: bool
    learns_axes: bool = False  # Of the kernel.

    def compute_factors(self, table: Array) -> Array:
        """For each column, so that the curves have a total variance of 1."""
        std = table.std(axis=0)
        count = len(std) - self.derivatives.covariate_count
        divisors = np.where(std > _MIN_STD, std, np.inf)
        if not self.scales_columns:
            divisors[:count] = np.where(
                std[:count] > _MIN_STD, np.sqrt(np.mean(std[:count] ** 2)), np.inf
            )
        divisors[:count] *= np.sqrt(count)
        divisors[count:] /= defaults.CURVE_COVARIATE_STD
        return 1 / divisors


def list_preprocessings(sampler: RecordingSampler) -> list[Preprocessing]:
    shortest = max(defaults.MIN_WINDOW_LENGTH, defaults.MIN_WINDOW_FRACTION * sampler.length)
    lengths = [int(shortest * factor) // 2 * 2 + 1 for factor in defaults.WINDOW_LENGTH_FACTORS]
    lengths = [length for length in lengths if length <= sampler.length / 2] or lengths[:1]
    filters = [(0, 1), *((order, length) for order in (1, 2) for length in lengths)]
    feature_maps = [
        create_derivatives(sampler, order, length, corrects_scatter)
        for corrects_scatter in (False, True)
        for order, length in filters
    ]
    return [
        Preprocessing(*choice) for choice in product(feature_maps, (False, True), (False, True))
    ]


def create_derivatives(
    sampler: RecordingSampler, order: int, window_length: int, corrects_scatter: bool
) -> CurveDerivatives:
    """Smoothed neighbors are nearly equal, so most are skipped. Very long curves are smoothed."""
    min_stride = -(-sampler.length * sampler.channel_count // defaults.MAX_CURVE_FEATURE_COUNT)
    stride = min(max(window_length // defaults.STRIDES_PER_WINDOW, min_stride), sampler.length)
    return CurveDerivatives(sampler, order, max(window_length, stride), stride, corrects_scatter)


def measure_alignment(signals: Signals) -> float:
    """The fraction of the standardized curves' variance that their mean curve explains."""
    if np.ptp(signals.durations) > defaults.MIN_DURATION_STD:
        return 0.0
    curves = standardize_curves(signals.values)
    return float(
        np.square(curves.mean(axis=0)).sum() / (np.square(curves).sum() / len(curves) or 1)
    )


def measure_residual_variance(signals: Signals) -> float:
    """The fraction of the curves' variance that their first principal components leave."""
    table = signals.values.reshape(len(signals.values), -1)[: defaults.CURVE_RANK_SAMPLE_COUNT]
    table = table - table.mean(axis=0, dtype=np.float64)
    variances = np.linalg.eigvalsh(table @ table.T)[::-1]
    count = min(defaults.CURVE_COMPONENT_COUNT, len(table) // 3)
    return float(variances[count:].sum() / (variances.sum() or 1))
