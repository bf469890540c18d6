"""Statistics of the training input, which merge across chunks and give its scaler."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.data.ragged import Ragged
from pathlearn.preprocessing.inputs import get_static, measure_leading_gaps
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.preprocessing.time_domain import TimeDomain, get_time_bounds
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.merging import Extent

_CONSTANT_TOLERANCE = 1e-14  # A column with a smaller relative range holds only rounding error.


@dataclass(frozen=True)
class ColumnStatistics:
    """Of each column's observed values. Nothing is squared at its own scale, so none overflows."""

    count: Array
    mean: Array
    std: Array
    extent: Extent

    @classmethod
    def from_rows(cls, table: Array) -> Self:
        count, mean, std = np.zeros((3, table.shape[1]))
        low, high = np.full(table.shape[1], np.inf), np.full(table.shape[1], -np.inf)
        for index, column in enumerate(table.T):
            is_missing = np.isnan(column)
            observed = column[~is_missing] if is_missing.any() else column
            if len(observed):
                low[index], high[index] = observed.min(), observed.max()
                magnitude = max(-low[index], high[index]) or 1
                normalized = observed / magnitude
                count[index] = len(observed)
                mean[index] = magnitude * normalized.mean()
                std[index] = magnitude * normalized.std()
        return cls(count, mean, std, Extent(low, high))

    def __add__(self, other: Self) -> Self:
        count = self.count + other.count
        shift = other.mean - self.mean
        fraction = other.count / np.maximum(count, 1)
        within = np.hypot(np.sqrt(1 - fraction) * self.std, np.sqrt(fraction) * other.std)
        std = np.hypot(within, np.sqrt(fraction * (1 - fraction)) * shift)
        return type(self)(count, self.mean + fraction * shift, std, self.extent + other.extent)

    @property
    def inverse_std(self) -> Array:
        """Zero for a constant column."""
        low, high = self.extent.low, self.extent.high
        varies = (self.count > 0) & (high - low > _CONSTANT_TOLERANCE * np.maximum(-low, high))
        return np.asarray(1 / np.where(varies, self.std, np.inf))


class InputStatistics(NamedTuple):
    """Of one input; `merge_summaries` combines those of several chunks."""

    values: ColumnStatistics
    static: ColumnStatistics
    center_sums: Array  # (2, channels): the weighted sums of first points, and their weights.
    static_sums: Array  # (2, covariates)
    times: Extent
    end_times: Extent
    durations: Extent
    total_duration: float
    step_count: int
    starts: Extent  # Of [start time, first point, covariates].
    start_gap_counts: Array
    leading_gaps: Extent  # Of `measure_leading_gaps`.
    sample_count: int

    @classmethod
    def from_samples(cls, samples: Ragged, sample_weights: Array, causal: bool) -> Self:
        """All ``sample_weights`` must be positive."""
        static = get_static(samples)
        if isinstance(samples, Paths):
            start_times, end_times = get_time_bounds(samples)
            first_points = filled_first_points = samples.values[samples.offsets[:-1]]
            if np.isnan(first_points).any():
                filled_first_points = samples.fill(value=np.nan).values[samples.offsets[:-1]]
            center_sums = _sum_observed(filled_first_points, sample_weights)
            start_points = first_points if causal else filled_first_points
            starts = np.column_stack([start_times, start_points, static])
        else:
            start_times = end_times = np.zeros(1)
            center_sums = _sum_observed(samples.values, np.ones(len(samples.values)))
            starts = np.empty((0, 1 + samples.n_channels + samples.n_static))
        durations = end_times - start_times
        leading_gaps = measure_leading_gaps(samples)
        if leading_gaps is None:
            leading_gaps = np.zeros((1, samples.n_channels + samples.n_static))
        return cls(
            values=ColumnStatistics.from_rows(samples.values),
            static=ColumnStatistics.from_rows(static),
            center_sums=center_sums,
            static_sums=_sum_observed(static, sample_weights),
            times=Extent.from_rows(np.append(start_times, end_times)),
            end_times=Extent.from_rows(end_times),
            durations=Extent.from_rows(durations),
            total_duration=float(durations.sum()),
            step_count=len(samples.values) - len(samples),
            starts=Extent.from_rows(starts),
            start_gap_counts=np.isnan(starts).sum(axis=0),
            leading_gaps=Extent.from_rows(leading_gaps),
            sample_count=len(samples),
        )

    @property
    def has_gaps(self) -> bool:
        return bool((self.values.count < self.step_count + self.sample_count).any())

    def count_from_starts(self) -> Self:
        """The statistics of the same paths, each moved to begin at time 0."""
        return self._replace_times(Extent.from_rows(np.zeros(1)), self.durations)

    def map_times(self, transform: Callable[[Array], Array]) -> Self:
        """The statistics after an increasing ``transform`` of a window that all paths cover."""
        start_times, end_times = (
            Extent.from_rows(transform(np.array(bounds)))
            for bounds in (
                (self.starts.low[0], self.starts.high[0]),
                (self.end_times.low, self.end_times.high),
            )
        )
        durations = np.array([end_times.low - start_times.high, end_times.high - start_times.low])
        shortening = self.times.high - self.times.low - durations[1]
        return self._replace_times(start_times, end_times)._replace(
            durations=Extent.from_rows(durations.clip(0)),
            total_duration=max(float(self.total_duration - self.sample_count * shortening), 0),
        )

    def _replace_times(self, start_times: Extent, end_times: Extent) -> Self:
        starts = Extent(
            np.append(start_times.low, self.starts.low[1:]),
            np.append(start_times.high, self.starts.high[1:]),
        )
        return self._replace(starts=starts, end_times=end_times, times=start_times + end_times)

    def build_scaler(self, causal: bool) -> Scaler:
        center = _compute_mean(self.center_sums)
        static_center = _compute_mean(self.static_sums)
        fill_values = np.concatenate([[0], center, static_center])
        # Gaps are filled with the center, which then counts toward the range of the starts.
        is_filled = self.starts.low > self.starts.high
        if causal:
            is_filled |= self.start_gap_counts > 0
        filled_starts = self.starts + Extent(fill_values, fill_values)
        start_range = np.where(
            is_filled, [filled_starts.low, filled_starts.high], [self.starts.low, self.starts.high]
        )
        return Scaler(
            causal=causal,
            center=center,
            factor=self.values.inverse_std,
            static_center=static_center,
            static_factor=self.static.inverse_std,
            first_time=float(self.times.low),
            duration=float(self.times.high - self.times.low) or 1.0,
            mean_time_step=self.total_duration / self.step_count if self.total_duration else 1.0,
            start_time_range=start_range[:, 0],
            start_value_range=start_range[:, 1 : 1 + len(center)],
            static_range=start_range[:, 1 + len(center) :],
        )

    def build_time_domain(self) -> TimeDomain:
        return TimeDomain(float(self.times.low), float(self.times.high), float(self.durations.low))


def _sum_observed(table: Array, weights: Array) -> Array:
    return np.array([weights @ np.nan_to_num(table), weights @ ~np.isnan(table)])


def _compute_mean(sums: Array) -> Array:
    total, weight = sums
    return np.asarray(total / np.where(weight > 0, weight, 1))
