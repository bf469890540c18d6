"""Feature maps that summarize each channel of a recording on its own."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from pathlearn.features.recordings.base import RecordingFeatures
from pathlearn.features.recordings.sampler import RecordingSampler, Signals
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError, Shape

_MAX_LEVEL_COUNT = 12


@dataclass(frozen=True, eq=False)
class ChannelSummaries(RecordingFeatures):
    """Summaries of ``channels`` at ``level_count`` dyadic resolutions, and then the duration."""

    channels: Annotated[Array, Shape("summarized_channels", dtype_kinds="i")]
    level_count: int

    @abstractmethod
    def summarize_channels(self, values: Array) -> Array:
        """From (samples, channels, points) to (samples, ...)."""

    @classmethod
    def fit(
        cls,
        sampler: RecordingSampler,
        example: Signals,
        rng: np.random.Generator,
        level_count: int,
        max_feature_count: int,
    ) -> Self:
        """With too many features, take fewer levels, and then a random subset of the channels."""
        channels = rng.permutation(sampler.channel_count)
        level_count = min(level_count, sampler.length.bit_length() - 1)
        while True:
            feature_map = cls(sampler, np.sort(channels), level_count)
            if feature_map.feature_count <= max_feature_count:
                return feature_map
            if level_count > 1:
                level_count -= 1
            elif len(channels) > 1:
                channels = channels[: len(channels) // 2]
            else:
                return feature_map

    @cached_property
    def feature_count(self) -> int:  # type: ignore[override]
        values = np.zeros((1, len(self.channels), self.sampler.length), np.float32)
        return self.summarize_channels(values).size + 1

    def transform_signals(self, signals: Signals) -> Array:
        summaries = self.summarize_channels(signals.values[:, self.channels])
        columns = [summaries.reshape(len(summaries), -1), np.log1p(signals.durations)[:, None]]
        return np.hstack(columns, dtype=np.float32, casting="same_kind")

    def check_fields(self) -> None:
        is_in_range = (self.channels >= 0) & (self.channels < self.sampler.channel_count)
        if not (len(self.channels) and is_in_range.all()):
            raise SchemaError("channels is empty or out of range")
        if not 1 <= self.level_count <= _MAX_LEVEL_COUNT or self.sampler.keeps_rate:
            raise SchemaError("level_count is out of range, or the sampler keeps the rate")
