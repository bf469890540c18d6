"""How unlike the training input a sample is: in shape, start, covariates, clock or gaps."""

from dataclasses import replace
from typing import Annotated, Self

import numpy as np

from pathlearn.data.layout import accumulate_per_sample
from pathlearn.data.paths import Paths
from pathlearn.data.ragged import Ragged
from pathlearn.preprocessing.curve_shape import ShapeModel
from pathlearn.preprocessing.inputs import get_static
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.preprocessing.statistics import InputStatistics
from pathlearn.preprocessing.time_domain import get_time_bounds
from pathlearn.runtime.arrays import Array, concatenate_ranges
from pathlearn.runtime.merging import Extent
from pathlearn.runtime.schema import Shape, check_equal, define_part

# A channel or covariate that is missing, and never was in training, has no distance to measure.
MISSING_INPUT_RATIO = 10.0
# Fewer causal paths are series, which are asked about later stretches that start at any level.
_MIN_PATHS_FOR_START_RANGE = 20
# The ranges of k columns of n values are widened by this times sqrt(k / n). For normal values, a
# new row then lies beyond them with a probability of about 1% or less.
_RANGE_MARGIN = 3.0
# The 99% point of a column's size needs this many samples. Of fewer, the largest falls short of it
# by about this power of the shortfall, for random walks with normal steps.
_SAMPLES_PER_SIZE_LIMIT = 150
_SIZE_MARGIN_EXPONENT = 0.13
# What may differ from a training constant: fractions of the span of the clock, of half the range of
# a channel's values, and of a covariate's own value.
_CLOCK_TOLERANCE = 0.05
_START_TOLERANCE = 0.03
_COVARIATE_TOLERANCE = 0.01


@define_part("novelty_detector")
class NoveltyDetector:
    """The extremes of one training input, and the shapes of its curves if they are read whole."""

    causal: bool
    sample_count: int
    # The minimum and maximum of [start time, first point, covariates], of each channel's values,
    # and of the paths' durations.
    start_range: Annotated[Array, Shape(2, "start_columns")]
    value_range: Annotated[Array, Shape(2, "channels")]
    duration_range: Annotated[Array, Shape(2)]
    # The most points before the first observation of each channel and covariate. It is infinite
    # for one that some sample lacked entirely.
    max_leading_gaps: Annotated[Array, Shape("gap_columns")]
    shape_model: ShapeModel | None

    @classmethod
    def from_statistics(
        cls, statistics: InputStatistics, scaler: Scaler, subsample: Paths | None
    ) -> Self:
        """``subsample`` has preprocessed training curves, if the input is whole paths."""
        start_range = np.column_stack(
            [scaler.start_time_range, scaler.start_value_range, scaler.static_range]
        )
        values = statistics.values.extent + Extent(scaler.center, scaler.center)
        shape_model = None
        if subsample is not None:
            shape_model = ShapeModel.fit(subsample, scaler.center, scaler.factor)
        return cls(
            causal=scaler.causal,
            sample_count=statistics.sample_count,
            start_range=start_range,
            value_range=np.array([values.low, values.high]),
            duration_range=np.array([statistics.durations.low, statistics.durations.high]),
            max_leading_gaps=statistics.leading_gaps.high,
            shape_model=shape_model,
        )

    def add_batch(self, samples: Ragged, leading_gaps: Array | None) -> Self:
        """A detector for which these later, preprocessed training samples are ordinary too."""
        assert isinstance(samples, Paths)
        start_times, end_times = get_time_bounds(samples)
        max_leading_gaps = self.max_leading_gaps
        if leading_gaps is not None:
            max_leading_gaps = np.maximum(max_leading_gaps, leading_gaps.max(axis=0))
        return replace(
            self,
            sample_count=self.sample_count + len(samples),
            start_range=_extend_range(self.start_range, _get_starts(samples)),
            value_range=_extend_range(self.value_range, samples.values),
            duration_range=_extend_range(self.duration_range, end_times - start_times),
            max_leading_gaps=max_leading_gaps,
            shape_model=self.shape_model and self.shape_model.widen_limits(samples),
        )

    def compute_ratios(self, samples: Ragged, leading_gaps: Array | None) -> Array:
        """One for each preprocessed sample or, when causal, for each point."""
        ratios = self._compare_starts(samples)
        if isinstance(samples, Paths):
            if self.shape_model is not None:
                ratios = np.maximum(ratios, self.shape_model.compute_ratios(samples))
            if self.causal:
                ratios = ratios.repeat(samples.lengths)
            ratios = np.maximum(ratios, self._compare_durations(samples))
        if leading_gaps is None:
            return ratios
        is_missing = self._find_missing_inputs(samples, leading_gaps)
        return np.asarray(np.maximum(ratios, MISSING_INPUT_RATIO * is_missing))

    def compute_value_ratios(self, paths: Paths) -> Array:
        """The largest distance so far from the middle of a channel's range, over its half-width.

        It stands in for the training range of a model that has none.
        """
        low, high = self.value_range
        limits = self._compute_margin(len(low)) * np.where(high > low, high / 2 - low / 2, np.inf)
        ratios = (np.abs(paths.values - (low / 2 + high / 2)) / limits).max(axis=1)
        if self.causal:
            return accumulate_per_sample(np.maximum, ratios, paths.offsets)
        return np.maximum.reduceat(ratios, paths.offsets[:-1])

    @property
    def size_margin(self) -> float:
        """How far an ordinary path may exceed limits that were read off few training paths."""
        if self._is_series:
            return 1.0
        required_count = _SAMPLES_PER_SIZE_LIMIT * len(self.max_leading_gaps)
        return float(max(required_count / self.sample_count, 1) ** _SIZE_MARGIN_EXPONENT)

    def check_fields(self) -> None:
        column_count = len(self.max_leading_gaps)
        check_equal("the number of start columns", self.start_range.shape[1], 1 + column_count)
        if self.shape_model is not None:
            channel_count = len(self.shape_model.grid.center)
            check_equal("the grid's number of channels", channel_count, self.value_range.shape[1])

    @property
    def column_counts(self) -> tuple[int, int]:
        """The numbers of channels and covariates."""
        channel_count = self.value_range.shape[1]
        return channel_count, len(self.max_leading_gaps) - channel_count

    @property
    def _is_series(self) -> bool:
        return self.causal and self.sample_count < _MIN_PATHS_FOR_START_RANGE

    def _compute_margin(self, column_count: int = 1) -> float:
        return float(1 + _RANGE_MARGIN * np.sqrt(column_count / self.sample_count))

    def _compare_starts(self, samples: Ragged) -> Array:
        """Distances from the middle of each range, over its half-width; shape (samples,)."""
        channels = slice(1, 1 + samples.n_channels)
        covariates = slice(channels.stop, None)
        low, high = self.start_range.copy()
        if self._is_series:
            low[channels], high[channels] = self.value_range
        middle, half_widths = low / 2 + high / 2, high / 2 - low / 2
        # A column that hardly varied has no scale of its own, so its distances count in these.
        units = np.zeros(len(middle))
        units[0] = self.duration_range[1]
        units[channels] = self.value_range[1] / 2 - self.value_range[0] / 2
        units[covariates] = half_widths[covariates]
        is_constant = units == 0
        units[is_constant] = np.where(middle == 0, 1, np.abs(middle))[is_constant]
        tolerances = np.full(len(middle), _COVARIATE_TOLERANCE)
        tolerances[0], tolerances[channels] = _CLOCK_TOLERANCE, _START_TOLERANCE
        margin = self._compute_margin(int(np.count_nonzero(half_widths)) or 1)
        limits = np.maximum(margin * half_widths, tolerances * units)
        distances = np.abs(_get_starts(samples) - middle)
        units = np.where(limits > tolerances * units, limits, units)
        ratios = np.minimum(distances / limits, 1 + (distances - limits) / units)
        if not isinstance(samples, Paths):
            ratios[:, : channels.stop] = 0
        elif self._is_series:
            ratios[:, 0] = 0
        return np.asarray(ratios.max(axis=1))

    def _compare_durations(self, paths: Paths) -> Array:
        """A causal path's time so far may be too long; a whole path may also be too short."""
        shortest, longest = self.duration_range
        if self._is_series or longest == 0:
            return np.zeros(1)
        slack = (self._compute_margin() - 1) * (longest - shortest) / 2
        max_duration = (1 + _CLOCK_TOLERANCE) * longest + slack
        if self.causal:
            return np.asarray(paths.clock("start") / max_duration)
        start_times, end_times = get_time_bounds(paths)
        durations = end_times - start_times
        ratios: Array = durations / max_duration
        min_duration = (1 - _CLOCK_TOLERANCE) * shortest - slack
        if min_duration > 0:
            floored_durations = np.maximum(durations, min_duration / MISSING_INPUT_RATIO)
            ratios = np.maximum(ratios, min_duration / floored_durations)
        return ratios

    def _find_missing_inputs(self, samples: Ragged, leading_gaps: Array) -> Array:
        """A mask of the samples or points that have lacked an input for longer than any did."""
        limits = self._compute_margin(len(self.max_leading_gaps)) * self.max_leading_gaps
        if not self.causal:
            return np.asarray((np.isinf(leading_gaps) & np.isfinite(limits)).any(axis=1))
        point_counts = concatenate_ranges(1, samples.lengths)
        is_missing = np.zeros(len(point_counts), bool)
        for column in np.flatnonzero((leading_gaps > limits).any(axis=0)):
            is_unobserved = point_counts <= leading_gaps[:, column].repeat(samples.lengths)
            is_missing |= is_unobserved & (point_counts > limits[column])
        return is_missing


def _get_starts(samples: Ragged) -> Array:
    """The columns [start time, first point, covariates] of each sample."""
    start_times = np.zeros(len(samples))
    if isinstance(samples, Paths):
        start_times, _ = get_time_bounds(samples)
    return np.column_stack([start_times, samples.values[samples.offsets[:-1]], get_static(samples)])


def _extend_range(bounds: Array, rows: Array) -> Array:
    extent = Extent(*bounds) + Extent.from_rows(rows)
    return np.array([extent.low, extent.high])
