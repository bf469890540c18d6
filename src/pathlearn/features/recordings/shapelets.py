"""How closely a path matches short dilated windows of training paths (Guillaume et al. 2022)."""

from typing import Annotated, Self

import numpy as np

from pathlearn.features.recordings.base import RecordingFeatures
from pathlearn.features.recordings.filter_groups import FilterGroups, check_kernel_arrays
from pathlearn.features.recordings.filter_kernel import (
    GROUP_SIZE,
    TAP_COUNT,
    TIE_TOLERANCE,
    apply_filters,
    mix_channels,
)
from pathlearn.features.recordings.sampler import RecordingSampler, Signals
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached, compile_inline
from pathlearn.runtime.lane_functions import compute_maximum, compute_sqrt, indicate_greater
from pathlearn.runtime.lanes import allocate_aligned, load_vector, store_vector, zeros_like
from pathlearn.runtime.schema import Shape, check_equal, define_part

_POOLS = ("distance", "position", "matches")
_GROUP_FEATURE_COUNT = len(_POOLS) * GROUP_SIZE
_UNSTANDARDIZED_INTERVAL = 5  # Every fifth group compares level and amplitude too.
_THRESHOLD_WINDOW_COUNT = 12  # The nearest of these is about the 8% quantile of the distance.
_MIN_WINDOW_STD = np.float32(1e-3)  # A flat window stays flat when it is standardized.
_NO_PADDING_TAPS = np.zeros((1, 2), np.int64)
_TAP_FRACTION = np.float32(1 / TAP_COUNT)


@define_part("shapelet_features")
class ShapeletFeatures(RecordingFeatures):
    """For each shapelet: its least distance to a window, where that is, and the share of matches.

    A window matches if its squared distance is below the shapelet's threshold.
    """

    groups: FilterGroups
    is_standardized: Annotated[Array, Shape("group_count", dtype_kinds="b")]
    shapelets: Annotated[Array, Shape("group_count", TAP_COUNT, GROUP_SIZE)]
    thresholds: Annotated[Array, Shape("group_count", GROUP_SIZE)]

    @classmethod
    def fit(
        cls, sampler: RecordingSampler, example: Signals, rng: np.random.Generator, group_count: int
    ) -> Self:
        groups = FilterGroups.draw(
            group_count, sampler.channel_count, sampler.length - 1, _NO_PADDING_TAPS, rng
        )
        is_standardized = np.arange(group_count) % _UNSTANDARDIZED_INTERVAL > 0
        windows = groups.draw_windows(groups.pad_signals(example), 1 + _THRESHOLD_WINDOW_COUNT, rng)
        selected = windows[is_standardized]
        selected -= selected.mean(axis=3, keepdims=True)
        std = np.sqrt(np.square(selected).mean(axis=3, keepdims=True))
        windows[is_standardized] = selected / (std + _MIN_WINDOW_STD)
        distances = np.square(windows[:, 1:] - windows[:, :1]).sum(axis=3)
        shapelets = np.ascontiguousarray(windows[:, 0].mT)
        return cls(
            sampler, groups, is_standardized, shapelets, distances.min(axis=1) + TIE_TOLERANCE
        )

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        return self.groups.group_count * _GROUP_FEATURE_COUNT

    def transform_signals(self, signals: Signals) -> Array:
        groups, padded = self.groups, self.groups.pad_signals(signals)
        features = np.empty((len(signals.lengths), self.feature_count), np.float32)
        _match_shapelets(
            padded.values,
            padded.margin,
            padded.lengths,
            groups.channels,
            groups.channel_weights,
            groups.dilations,
            self.is_standardized,
            self.shapelets,
            np.square(self.shapelets).sum(axis=1),
            self.thresholds,
            features.reshape(len(features), groups.group_count, -1),
        )
        return features

    def check_fields(self) -> None:
        self.groups.check_channels(self.sampler.channel_count)
        check_equal("the number of groups", len(self.shapelets), self.groups.group_count)
        check_kernel_arrays(self.shapelets, self.thresholds)


@compile_inline
def _measure_windows(
    signal: Array, count: int, dilation: int, is_standardized: bool, factors: Array, norms: Array
) -> None:
    """Each window's squared norm, and the factor on its inner product with a shapelet.

    Here the lanes are consecutive windows, so the arrays need room for ``count`` rounded up.
    """
    for point in range(0, count, GROUP_SIZE):
        mean = square_sum = zeros_like(load_vector(signal, point, GROUP_SIZE))
        scale = mean + np.float32(1)
        if is_standardized:
            for tap in range(TAP_COUNT):
                mean = mean + load_vector(signal, point + tap * dilation, GROUP_SIZE)
            mean = mean * _TAP_FRACTION
        for tap in range(TAP_COUNT):
            deviation = load_vector(signal, point + tap * dilation, GROUP_SIZE) - mean
            square_sum = square_sum + deviation * deviation
        if is_standardized:
            scale = scale / (compute_sqrt(square_sum * _TAP_FRACTION) + _MIN_WINDOW_STD)
        store_vector(factors, point, scale + scale)
        store_vector(norms, point, square_sum * scale * scale)


@compile_cached
def _match_shapelets(
    signals: Array,
    margin: int,
    lengths: Array,
    channels: Array,
    channel_weights: Array,
    dilations: Array,
    is_standardized: Array,
    shapelets: Array,
    shapelet_norms: Array,
    thresholds: Array,
    features: Array,
) -> None:
    """A window's score is the shapelet's squared norm less the squared distance between them."""
    size = signals.shape[2] + GROUP_SIZE
    mixed, factors, norms = np.zeros((3, size), np.float32)
    products = allocate_aligned(size * GROUP_SIZE, shapelets)
    for sample in range(len(signals)):
        for group in range(len(shapelets)):
            dilation, span = dilations[group], (TAP_COUNT - 1) * dilations[group]
            count = max(lengths[sample] - span, 1)
            mix_channels(
                signals[sample],
                margin,
                count + span,
                channels[group],
                channel_weights[group],
                mixed,
            )
            _measure_windows(mixed, count, dilation, is_standardized[group], factors, norms)
            apply_filters(mixed, count, dilation, shapelets[group], products)
            shapelet_norm = load_vector(shapelet_norms[group], 0, GROUP_SIZE)
            min_score = shapelet_norm - load_vector(thresholds[group], 0, GROUP_SIZE)
            position = matches = zeros_like(min_score)
            best = position - np.float32(np.inf)
            for point in range(count):
                product = load_vector(products, point * GROUP_SIZE, GROUP_SIZE)
                score = product * factors[np.uintp(point)] - norms[np.uintp(point)]
                is_best = indicate_greater(score - TIE_TOLERANCE, best)
                position = compute_maximum(position, is_best * np.float32(point))
                best = compute_maximum(best, score)
                matches = matches + indicate_greater(score, min_score)
            target = features[sample, group]
            squared_distance = compute_maximum(shapelet_norm - best, zeros_like(best))
            store_vector(target, 0, compute_sqrt(squared_distance + TIE_TOLERANCE))
            store_vector(target, GROUP_SIZE, position / np.float32(count))
            store_vector(target, 2 * GROUP_SIZE, matches / np.float32(count))
