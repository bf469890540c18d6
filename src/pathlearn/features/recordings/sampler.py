"""From ragged, time-stamped paths to float32 signals on a uniform grid."""

from dataclasses import replace
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from scipy import fft

from pathlearn.data.inputs import Inputs
from pathlearn.data.paths import Paths
from pathlearn.data.resampling import resample_paths
from pathlearn.preprocessing.inputs import get_static
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array, concatenate_ranges, subtract_first_rows
from pathlearn.runtime.schema import SchemaError, Shape, check_equal, define_part

type View = Literal["values", "differences", "sums", "envelope", "standardized"]

_MAX_MAGNITUDE = 1e12  # Sums of its squares are still finite in float32.
_MIN_STD = 1e-7  # Of a standardized channel. Less is rounding, which must not be magnified.
_MAX_LENGTH_RATIO = 4  # At a constant rate, a path this many times the usual one is compressed.
_DURATION_TOLERANCE = 1e-6


class Signals(NamedTuple):
    values: Array  # (samples, channels, points), zero past each sample's length.
    lengths: Array
    durations: Array  # Relative to the usual duration in training.
    covariates: Array  # (samples, covariates), standardized.


@define_part("recording_sampler")
class RecordingSampler:
    """Resamples one input, and gives a view of it whose channels have about unit variance.

    Each path is stretched to ``length`` points or, with ``keeps_rate``, gets a number of points in
    proportion to its duration. With ``counts_points``, the duration is the number of steps: paths
    without timestamps all span [0, 1].
    """

    scalers: tuple[Scaler, ...]
    input_index: int
    center: Annotated[Array, Shape("channel_count")]
    gains: Annotated[Array, Shape("channel_count")]
    length: int
    duration: float
    counts_points: bool
    view: View = "values"
    keeps_rate: bool = False

    @classmethod
    def from_example(cls, example: Inputs, scalers: tuple[Scaler, ...], input_index: int) -> Self:
        paths = example.parts[input_index]
        assert isinstance(paths, Paths)
        durations = _measure_durations(paths, counts_points=False)
        counts_points = bool(np.ptp(durations) <= _DURATION_TOLERANCE * durations.max())
        counts_points &= bool(np.ptp(paths.lengths) > 0)
        duration = float(np.median(_measure_durations(paths, counts_points))) or 1.0
        center = paths.values.mean(axis=0)
        length = max(int(np.median(paths.lengths)), 2)
        return cls(
            scalers, input_index, center, np.ones(len(center)), length, duration, counts_points
        )

    @property
    def channel_count(self) -> int:
        return len(self.center)

    @property
    def scaler(self) -> Scaler:
        return self.scalers[self.input_index]

    def fit_view(self, example: Inputs, view: View, keeps_rate: bool) -> tuple[Self, Signals]:
        """The sampler of another view, and its signals for ``example``."""
        sampler = replace(self, view=view, keeps_rate=keeps_rate, gains=np.ones(self.channel_count))
        signals = sampler.sample_signals(self.get_paths(example))
        squares = np.square(signals.values, dtype=np.float64).sum(axis=(0, 2))
        gains = invert_std(np.sqrt(squares / signals.lengths.sum()))
        values = signals.values * gains[:, None].astype(np.float32)
        return replace(sampler, gains=gains), signals._replace(values=values)

    def get_paths(self, inputs: Inputs) -> Paths:
        paths = inputs.parts[self.input_index]
        assert isinstance(paths, Paths)
        return paths

    def sample_signals(self, paths: Paths) -> Signals:
        durations = _measure_durations(paths, self.counts_points) / self.duration
        lengths = np.full(len(paths), self.length)
        if self.keeps_rate:
            # Adding 0.47 instead of 0.5 keeps common ratios, such as 1/2, away from a rounding tie.
            step_counts = np.minimum(durations, _MAX_LENGTH_RATIO) * (self.length - 1) + 0.47
            lengths = np.maximum(step_counts.astype(np.int64), 1) + 1
        values = self._resample_values(paths, lengths)
        values -= self.center[:, None]
        values *= self.scaler.factor[:, None]
        values = _compute_view(values, self.view) * self.gains[:, None]
        if self.keeps_rate:
            values *= (np.arange(values.shape[2]) < lengths[:, None])[:, None]
        covariates = convert_to_float32(self.scaler.standardize_static(get_static(paths)))
        return Signals(convert_to_float32(values), lengths, durations, covariates)

    def check_fields(self) -> None:
        if not 0 <= self.input_index < len(self.scalers) or self.length < 2:
            raise SchemaError("input_index or length is out of range")
        expected = len(self.scaler.center)
        check_equal("the length of center", self.channel_count, expected)
        if self.keeps_rate and self.view not in ("values", "differences"):
            raise SchemaError(f"the view {self.view!r} needs paths of one length")

    def _resample_values(self, paths: Paths, lengths: Array) -> Array:
        if not self.keeps_rate:
            return resample_paths(paths, np.linspace(0, 1, self.length), is_relative=True)
        if self.counts_points:
            elapsed = concatenate_ranges(0, paths.lengths).astype(np.float64)
        else:
            elapsed = subtract_first_rows(paths.clock(), paths.offsets)
        durations = elapsed[paths.offsets[1:] - 1]
        rates = (lengths - 1) / np.where(durations > 0, durations, 1)
        paths = paths.replace(times=elapsed * rates.repeat(paths.lengths))
        # One more position, so that the longest path's last point is a bin like any other path's.
        positions = np.arange(lengths.max() + 1.0)
        return resample_paths(paths, positions, is_relative=False)[:, :, :-1]


def _measure_durations(paths: Paths, counts_points: bool) -> Array:
    if counts_points:
        return paths.lengths - 1.0
    clock = paths.clock()
    return np.asarray(clock[paths.offsets[1:] - 1] - clock[paths.offsets[:-1]])


def convert_to_float32(values: Array) -> Array:
    return np.ascontiguousarray(values.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE), np.float32)


def invert_std(std: Array) -> Array:
    """Zero for a standardized channel that does not vary."""
    return 1 / np.where(std > _MIN_STD, std, np.inf)


def standardize_curves(values: Array) -> Array:
    """Give each channel of each sample the mean 0 and the variance 1, along the last axis."""
    deviations = values - values.mean(axis=2, keepdims=True)
    return np.asarray(deviations * invert_std(values.std(axis=2, keepdims=True)))


def _compute_view(values: Array, view: View) -> Array:
    if view == "differences":
        return np.diff(values, axis=2, prepend=values[:, :, :1])
    if view == "sums":  # Filters then compare the means of windows, which averages noise.
        return np.asarray(values.cumsum(axis=2))
    if view == "standardized":
        return standardize_curves(values)
    if view == "envelope":  # The modulus of the analytic signal.
        length = values.shape[2]
        size = fft.next_fast_len(length, real=True)
        hilbert_transform = fft.irfft(-1j * fft.rfft(values, size), size)[:, :, :length]
        return np.asarray(np.sqrt(values**2 + hilbert_transform**2))
    return values
