"""Histograms of path sizes, with fixed bins so that those of chunks and batches add up."""

from typing import Annotated, Self

import numpy as np

from pathlearn.predictors.training_range import TIME_BIN_COUNT, PathSizes
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.merging import KeyCounts
from pathlearn.runtime.schema import Shape, check_equal, define_part

_BINS_PER_DOUBLING = 16
_SIZE_BIN_COUNT = 2**16  # Enough for any float.
_BIN_SHIFT = 0.318  # Keeps round numbers, which rounding could move either way, off the bins' ends.
_MIN_SIZE = 1e-12


@define_part("size_histogram")
class SizeHistogram:
    size_counts: KeyCounts  # Keyed by measure, bin of time and bin of size.
    time_counts: Annotated[Array, Shape(TIME_BIN_COUNT, dtype_kinds="i")]
    max_elapsed: float
    path_count: int
    measure_count: int

    @classmethod
    def from_sizes(cls, sizes: PathSizes, path_count: int) -> Self:
        time_bins = sizes.time_bins.astype(int)
        rows, measures = np.nonzero(sizes.space > _MIN_SIZE)
        log_sizes = _BINS_PER_DOUBLING * np.log2(sizes.space[rows, measures])
        size_bins = np.ceil(log_sizes + _BIN_SHIFT).astype(int) + _SIZE_BIN_COUNT // 2
        keys = (measures * TIME_BIN_COUNT + time_bins[rows]) * _SIZE_BIN_COUNT + size_bins
        return cls(
            size_counts=KeyCounts.from_keys(keys),
            time_counts=np.bincount(time_bins, minlength=TIME_BIN_COUNT),
            max_elapsed=float(sizes.elapsed.max(initial=-np.inf)),
            path_count=path_count,
            measure_count=sizes.space.shape[1],
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            size_counts=self.size_counts + other.size_counts,
            time_counts=self.time_counts + other.time_counts,
            max_elapsed=max(self.max_elapsed, other.max_elapsed),
            path_count=self.path_count + other.path_count,
            measure_count=self.measure_count,
        )

    def count_varying_measures(self) -> int:
        return len(np.unique(self.size_counts.keys // (_SIZE_BIN_COUNT * TIME_BIN_COUNT)))

    def compute_size_quantiles(self, level: float, by_time: bool) -> Array:
        """Shape (bins of time, measures), rising with time; infinite for a measure that was 0."""
        groups, size_bins = np.divmod(self.size_counts.keys, _SIZE_BIN_COUNT)
        measures, time_bins = np.divmod(groups, TIME_BIN_COUNT)
        if not by_time:
            time_bins = np.zeros_like(time_bins)
        quantiles = np.full((TIME_BIN_COUNT, self.measure_count), np.inf)
        for measure in np.unique(measures):
            observed_bins = np.unique(time_bins[measures == measure])
            masks = ((measures == measure) & (time_bins == index) for index in observed_bins)
            quantile_bins = np.maximum.accumulate(
                [_find_quantile(size_bins[m], self.size_counts.counts[m], level) for m in masks]
            )
            sizes = 2 ** ((quantile_bins - _SIZE_BIN_COUNT // 2 - _BIN_SHIFT) / _BINS_PER_DOUBLING)
            quantiles[:, measure] = np.interp(np.arange(TIME_BIN_COUNT), observed_bins, sizes)
        return quantiles

    def compute_elapsed_quantile(self, level: float) -> float:
        time_bin = _find_quantile(np.arange(TIME_BIN_COUNT), self.time_counts, level)
        return (time_bin / TIME_BIN_COUNT) ** 2

    def check_fields(self) -> None:
        check_equal(
            "the shape of counts", self.size_counts.counts.shape, self.size_counts.keys.shape
        )


def _find_quantile(values: Array, counts: Array, level: float) -> int:
    order = values.argsort()
    cumulative_counts = counts[order].cumsum()
    return int(values[order][np.searchsorted(cumulative_counts, level * cumulative_counts[-1])])
