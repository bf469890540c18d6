"""Random dilated filters, and pools of their responses along a path."""

from itertools import combinations
from typing import Annotated, Self

import numpy as np

from pathlearn.features.recordings.base import RecordingFeatures
from pathlearn.features.recordings.filter_groups import (
    FilterGroups,
    PaddedSignals,
    check_kernel_arrays,
)
from pathlearn.features.recordings.filter_kernel import (
    GROUP_SIZE,
    TAP_COUNT,
    TIE_TOLERANCE,
    compile_pooling,
    count_group_features,
    count_group_states,
)
from pathlearn.features.recordings.sampler import RecordingSampler, Signals
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import Shape, check_equal, define_part

# MiniRocket's filters (Dempster et al. 2021): three taps of 2 and six of -1, which sum to zero.
_PATTERNS = np.array(
    [
        [2 if tap in high_taps else -1 for tap in range(TAP_COUNT)]
        for high_taps in combinations(range(TAP_COUNT), 3)
    ],
    np.float32,
)
# Every other group is centered and sees zeros past the ends, so that it responds to the level.
_WHOLE_PATH_PADDING_TAPS = np.array([[0, 0], [TAP_COUNT // 2, TAP_COUNT // 2]])


@define_part("filter_bank")
class FilterBank:
    """Each step multiplies a group's sums by its entry of ``decays``; 1 forgets nothing."""

    groups: FilterGroups
    decays: Annotated[Array, Shape("groups")]
    taps: Annotated[Array, Shape("groups", TAP_COUNT, GROUP_SIZE)]
    thresholds: Annotated[Array, Shape("groups", "thresholds", GROUP_SIZE)]

    @classmethod
    def draw(
        cls,
        groups: FilterGroups,
        decays: Array,
        example: PaddedSignals,
        threshold_count: int,
        rng: np.random.Generator,
    ) -> Self:
        """Each threshold is the filter's response at a random point of ``example``."""
        choices = rng.random((groups.group_count, len(_PATTERNS))).argsort(axis=1)[:, :GROUP_SIZE]
        taps = _PATTERNS[choices]
        windows = groups.draw_windows(example, threshold_count, rng)
        thresholds = (windows * taps[:, None]).sum(axis=3) + TIE_TOLERANCE
        return cls(groups, decays.astype(np.float32), np.ascontiguousarray(taps.mT), thresholds)

    @property
    def feature_count(self) -> int:
        return self.groups.group_count * count_group_features(self.thresholds.shape[1])

    def create_states(self, sample_count: int) -> Array:
        """The states at the start of paths."""
        size = count_group_states(self.thresholds.shape[1])
        return np.zeros((sample_count, self.groups.group_count, size), np.float32)

    def pool_responses(
        self, signals: PaddedSignals, stop_offsets: Array, stops: Array, states: Array
    ) -> Array:
        """The features (stops, features) after each of a sample's ``stops``, in points.

        Every sample needs a stop. ``states`` is advanced in place. With no samples in it, the
        paths are whole, and nothing decays.
        """
        groups = self.groups
        features = np.empty((len(stops), self.feature_count), np.float32)
        compile_pooling(is_causal=len(states) > 0)(
            signals.values,
            signals.margin,
            stop_offsets,
            stops,
            groups.channels,
            groups.channel_weights,
            groups.dilations,
            groups.paddings,
            self.decays,
            self.taps,
            self.thresholds,
            states,
            features.reshape(len(stops), groups.group_count, -1),
        )
        return features

    def check_fields(self) -> None:
        check_equal("the number of groups", len(self.taps), self.groups.group_count)
        check_kernel_arrays(self.decays, self.taps, self.thresholds)


@define_part("filter_bank_features")
class FilterBankFeatures(RecordingFeatures):
    """A filter bank's pools over each whole path."""

    bank: FilterBank

    @classmethod
    def fit(
        cls,
        sampler: RecordingSampler,
        example: Signals,
        rng: np.random.Generator,
        group_count: int,
        threshold_count: int,
    ) -> Self:
        groups = FilterGroups.draw(
            group_count, sampler.channel_count, sampler.length - 1, _WHOLE_PATH_PADDING_TAPS, rng
        )
        padded = groups.pad_signals(example)
        bank = FilterBank.draw(groups, np.ones(group_count), padded, threshold_count, rng)
        return cls(sampler, bank)

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        return self.bank.feature_count

    def transform_signals(self, signals: Signals) -> Array:
        bank, stop_offsets = self.bank, np.arange(len(signals.lengths) + 1)
        padded = bank.groups.pad_signals(signals)
        return bank.pool_responses(padded, stop_offsets, signals.lengths, bank.create_states(0))

    def check_fields(self) -> None:
        self.bank.groups.check_channels(self.sampler.channel_count)
