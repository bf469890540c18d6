"""Groups of eight dilated filters that read one mixture of channels."""

from typing import Annotated, NamedTuple, Self

import numpy as np

from pathlearn.features.recordings.filter_kernel import GROUP_SIZE, TAP_COUNT
from pathlearn.features.recordings.sampler import Signals
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError, Shape, define_part

_MAX_MIXED_CHANNELS = 8


class PaddedSignals(NamedTuple):
    values: Array  # (samples, channels, points); each path starts at the index ``margin``.
    lengths: Array
    margin: int


@define_part("filter_groups")
class FilterGroups:
    """Group ``g`` reads ``sum_k channel_weights[g, k] * x[channels[g, k]]`` at nine points.

    Those are ``dilations[g]`` apart, and reach ``paddings[g]`` points before the path and after it.
    """

    channels: Annotated[Array, Shape("group_count", "mixed", dtype_kinds="i")]
    channel_weights: Annotated[Array, Shape("group_count", "mixed")]
    dilations: Annotated[Array, Shape("group_count", dtype_kinds="i")]
    paddings: Annotated[Array, Shape("group_count", 2, dtype_kinds="i")]

    @classmethod
    def draw(
        cls,
        group_count: int,
        channel_count: int,
        max_span: int,
        padding_taps: Array,
        rng: np.random.Generator,
    ) -> Self:
        """Dilations are log-uniform. The groups take the rows of ``padding_taps`` in turn."""
        max_dilation = max(max_span // (TAP_COUNT - 1), 1)
        fractions = (np.arange(group_count) + 0.5) / group_count
        dilations = ((max_dilation + 1) ** fractions).astype(np.int64)
        paddings = padding_taps[np.arange(group_count) % len(padding_taps)] * dilations[:, None]
        mixed_count = min(channel_count, _MAX_MIXED_CHANNELS)
        # Every channel leads a group before any leads a second.
        keys = rng.random((group_count, channel_count))
        leaders = np.resize(rng.permutation(channel_count), group_count)
        keys[rng.permutation(group_count), leaders] = -1
        channels = np.ascontiguousarray(keys.argsort(axis=1)[:, :mixed_count])
        counts = np.floor((mixed_count + 1) ** rng.random((group_count, 1)))
        signs = rng.choice([-1, 1], channels.shape)
        weights = (np.arange(mixed_count) < counts) * signs / np.sqrt(counts)
        return cls(channels, weights.astype(np.float32), dilations, paddings)

    @property
    def group_count(self) -> int:
        return len(self.dilations)

    @property
    def max_span(self) -> int:
        return (TAP_COUNT - 1) * int(self.dilations.max())

    def pad_signals(self, signals: Signals) -> PaddedSignals:
        """With zeros, and enough of them that a path shorter than a filter has one window."""
        margin, (sample_count, channel_count, length) = self.max_span, signals.values.shape
        values = np.zeros((sample_count, channel_count, length + 2 * margin), np.float32)
        values[:, :, margin : margin + length] = signals.values
        return PaddedSignals(values, signals.lengths, margin)

    def draw_windows(self, signals: PaddedSignals, count: int, rng: np.random.Generator) -> Array:
        """What each filter reads at ``count`` random points: (groups, count, filters, taps)."""
        shape = (self.group_count, count * GROUP_SIZE)
        samples = rng.integers(len(signals.values), size=shape)
        extra_counts = self.paddings.sum(axis=1) - (TAP_COUNT - 1) * self.dilations
        window_counts = np.maximum(signals.lengths[samples] + extra_counts[:, None], 1)
        starts = rng.integers(window_counts) + signals.margin - self.paddings[:, :1]
        points = starts[:, :, None] + self.dilations[:, None, None] * np.arange(TAP_COUNT)
        windows = np.zeros(points.shape, np.float32)
        for channels, weights in zip(self.channels.T, self.channel_weights.T, strict=True):
            values = signals.values[samples[:, :, None], channels[:, None, None], points]
            windows += weights[:, None, None] * values
        return windows.reshape(self.group_count, count, GROUP_SIZE, TAP_COUNT)

    def check_channels(self, channel_count: int) -> None:
        """The kernels check no index."""
        if self.channels.min() < 0 or self.channels.max() >= channel_count:
            raise SchemaError(f"channels is out of range for {channel_count} channels")

    def check_fields(self) -> None:
        spans = (TAP_COUNT - 1) * self.dilations
        if not (self.channels.size and spans.min() > 0 and self.paddings.min() >= 0):
            raise SchemaError("channels is empty, or a dilation or padding is out of range")
        if (self.paddings.sum(axis=1) > spans).any():
            raise SchemaError("paddings exceeds the filters' spans")
        check_kernel_arrays(self.channel_weights)


def check_kernel_arrays(*arrays: Array) -> None:
    """Vector loads read the memory as it is."""
    if not all(array.dtype == np.float32 and array.flags.c_contiguous for array in arrays):
        raise SchemaError("an array of filters is not contiguous float32")
