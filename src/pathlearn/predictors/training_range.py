"""The sizes of paths, and the range of them that the training data covered."""

from dataclasses import replace
from typing import Annotated, NamedTuple, Self

import numpy as np

from pathlearn.features.base import Query
from pathlearn.preprocessing.scaler import Scaler, standardize_columns
from pathlearn.runtime.arrays import Array, as_read_only
from pathlearn.runtime.schema import SchemaError, Shape, define_part
from pathlearn.weights.ranges import compute_prefix_extremes

TIME_BIN_COUNT = 32


class PathSizes(NamedTuple):
    space: Array  # (rows, measures): each channel's range and magnitude so far; its constants'.
    elapsed: Array  # As a fraction of the training clock's duration.

    @property
    def time_bins(self) -> Array:
        """Fractional bin indices. The bins are narrow at first, where paths spread fastest."""
        positions = TIME_BIN_COUNT * np.sqrt(np.maximum(self.elapsed, 0)) + 1e-9
        return np.asarray(np.minimum(positions, TIME_BIN_COUNT - 1))


@define_part("size_metric")
class SizeMetric:
    """Measures paths from the scaler's center or, in ``relative_channels``, from their start."""

    scaler: Scaler
    relative_channels: Annotated[Array, Shape("channel_count", dtype_kinds="b")]
    start_channels: tuple[int, ...] = ()  # Their starting value is a measure of its own.

    @classmethod
    def from_scaler(cls, scaler: Scaler) -> Self:
        return cls(scaler, np.zeros(len(scaler.center), bool))

    @property
    def channel_count(self) -> int:
        return len(self.scaler.center)

    @property
    def measure_count(self) -> int:
        return 2 * self.channel_count + len(self.scaler.static_center) + len(self.start_channels)

    def measure_rows(self, query: Query) -> PathSizes:
        paths, points, sample_indices = query.paths, query.point_indices, query.sample_indices
        starts, clock = paths.offsets[sample_indices], paths.clock()
        values = standardize_columns(paths.values, self.scaler.center, self.scaler.factor)
        if self.relative_channels.any():
            first_values = np.where(self.relative_channels, values[paths.offsets[:-1]], 0)
            if first_values.any():
                values -= first_values.repeat(paths.lengths, axis=0)
        low, high = compute_prefix_extremes(as_read_only(values), starts, points)
        static = None if paths.static is None else paths.static[sample_indices]
        sizes = self.measure_extremes(low, high, static, clock[points] - clock[starts])
        if not self.start_channels:
            return sizes
        start_sizes = np.abs(values[starts][:, self.start_channels])
        return sizes._replace(space=np.hstack([sizes.space, start_sizes]))

    def measure_extremes(
        self, low: Array, high: Array, static: Array | None, elapsed: Array
    ) -> PathSizes:
        """From standardized extremes (rows, channels); the rest is in the user's units."""
        measures = [high - low, np.maximum(high, -low)]
        if static is not None:
            measures.append(np.abs(self.scaler.standardize_static(static)))
        return PathSizes(np.hstack(measures), elapsed / self.scaler.duration)

    def make_absolute(self, start_values: Array) -> Self:
        """The metric that measures the relative channels from ``start_values`` instead."""
        center = np.where(self.relative_channels, start_values, self.scaler.center)
        return replace(
            self,
            scaler=replace(self.scaler, center=center),
            relative_channels=np.zeros(self.channel_count, bool),
        )

    def check_fields(self) -> None:
        if not all(0 <= channel < self.channel_count for channel in self.start_channels):
            raise SchemaError(f"start_channels is {self.start_channels}, out of range")


@define_part("training_range")
class TrainingRange:
    """Limits on each measure in each bin of time, and one on the elapsed time."""

    limits: Annotated[Array, Shape(TIME_BIN_COUNT, "measures")]
    max_elapsed: float

    def compute_ratios(self, sizes: PathSizes) -> tuple[Array, Array]:
        """Each row's size over its limit, in space and in time; above 1 it lies outside."""
        fractions, bins = np.modf(sizes.time_bins)
        bins = bins.astype(int)
        space_ratios = np.zeros(len(bins))
        for inverse_limits, measure in zip(1 / self.limits.T, sizes.space.T, strict=True):
            steps = np.diff(inverse_limits, append=inverse_limits[-1])
            interpolated = inverse_limits[bins] + fractions * steps[bins]
            np.maximum(space_ratios, measure * interpolated, out=space_ratios)
        return space_ratios, sizes.elapsed / self.max_elapsed

    def compute_factors(self, sizes: PathSizes, widening: float = 1.0) -> tuple[Array, Array]:
        """What to scale each row's path and its clock by, to bring them into the range."""
        space_ratios, time_ratios = self.compute_ratios(sizes)
        return 1 / np.maximum(space_ratios / widening, 1), 1 / np.maximum(time_ratios, 1)
