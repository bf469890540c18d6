"""Estimate the training range, and an inner one for trials of extrapolation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from pathlearn.features.base import Query
from pathlearn.predictors.extrapolation import Extrapolation
from pathlearn.predictors.rescaling import Mode
from pathlearn.predictors.size_histogram import SizeHistogram
from pathlearn.predictors.training_range import SizeMetric, TrainingRange
from pathlearn.preprocessing.training_set import Chunk, TrainingSet
from pathlearn.selection import defaults


@dataclass(frozen=True)
class RangeEstimate:
    metric: SizeMetric
    histogram: SizeHistogram
    is_forward: bool

    @classmethod
    def from_training_set(
        cls, training_set: TrainingSet, metric: SizeMetric, earlier: SizeHistogram | None = None
    ) -> Self:
        stride = training_set.count_rows() // defaults.RANGE_ROW_COUNT
        histogram = training_set.reduce_chunks(partial(_count_sizes, metric=metric, stride=stride))
        histogram = histogram if earlier is None else earlier + histogram
        return cls(metric, histogram, training_set.folds.is_forward)

    @property
    def has_time_profile(self) -> bool:
        """Whether there were enough paths to estimate anything separately at each time."""
        is_panel = self.is_forward and self.metric.scaler.causal
        return not is_panel and self.histogram.path_count >= defaults.MIN_PATHS_FOR_TIME_PROFILE

    def build_extrapolation(
        self, modes: Sequence[Mode], reporting_metric: SizeMetric | None = None
    ) -> Extrapolation:
        coverage = 1.0 if self._is_series else defaults.RANGE_COVERAGE
        training_range = self._build_range(coverage, self._max_elapsed)
        return Extrapolation(
            tuple(modes), training_range, self.metric, reporting_metric or self.metric
        )

    @cached_property
    def inner_range(self) -> TrainingRange:
        coverage, max_elapsed = defaults.TRIAL_RANGE_COVERAGE, self._max_elapsed
        if self._is_series:  # The outermost part of one series is its end.
            max_elapsed = self.histogram.compute_elapsed_quantile(coverage)
        return self._build_range(coverage, max_elapsed)

    @property
    def _is_series(self) -> bool:
        return self.metric.scaler.causal and not self.has_time_profile

    @property
    def _max_elapsed(self) -> float:
        return defaults.ELAPSED_TIME_MARGIN * self.histogram.max_elapsed

    def _build_range(self, coverage: float, max_elapsed: float) -> TrainingRange:
        # A channel's range and magnitude go together, and so count as one independent measure.
        independent_count = max(1, self.histogram.count_varying_measures() // 2)
        by_time = self.metric.scaler.causal and self.has_time_profile
        limits = self.histogram.compute_size_quantiles(coverage ** (1 / independent_count), by_time)
        return TrainingRange(limits, max_elapsed or np.inf)


def subsample_for_range(training_set: TrainingSet, causal: bool) -> TrainingSet:
    count = defaults.CAUSAL_RANGE_SAMPLE_COUNT if causal else defaults.RANGE_SAMPLE_COUNT
    return training_set.subsample(count)


def _count_sizes(chunk: Chunk, metric: SizeMetric, stride: int) -> SizeHistogram:
    sizes = metric.measure_rows(Query.from_chunk(chunk.thin_rows(stride)))
    return SizeHistogram.from_sizes(sizes, chunk.rows.count_samples())
