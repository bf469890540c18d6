"""The filter bank at each point of a path: backward taps, and pools that forget."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Self

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.data.paths import Paths
from pathlearn.features.base import FeatureBlock, FeatureMap, OnlineMemory, Query
from pathlearn.features.recordings.filter_bank import FilterBank
from pathlearn.features.recordings.filter_groups import FilterGroups, PaddedSignals
from pathlearn.features.recordings.filter_kernel import TAP_COUNT
from pathlearn.features.recordings.sampler import convert_to_float32, invert_std
from pathlearn.preprocessing.inputs import get_paths
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array, compute_offsets, concatenate_ranges
from pathlearn.runtime.schema import SchemaError, Shape, check_equal, define_part

_BACKWARD_PADDING_TAPS = np.array([[TAP_COUNT - 1, 0]])
_POINTS_PER_BLOCK = 2**12


@define_part("causal_filter_features")
class CausalFilterFeatures(FeatureMap):
    """Filters count points, not time. Before its start, a path is held at its first value.

    The bank's channels are the standardized values, followed by their differences times ``gains``.
    """

    scaler: Scaler
    gains: Annotated[Array, Shape("channels")]
    bank: FilterBank

    @classmethod
    def fit(
        cls,
        scaler: Scaler,
        example: Paths,
        rng: np.random.Generator,
        decays: Array,
        threshold_count: int,
        max_span: int,
    ) -> Self:
        """One group for each of ``decays``. Every other one reads the differences."""
        span = min(int(np.median(example.lengths)) - 1, max_span)
        channel_count = example.n_channels
        groups = FilterGroups.draw(len(decays), channel_count, span, _BACKWARD_PADDING_TAPS, rng)
        groups.channels[1::2] += channel_count
        steps = np.delete(np.diff(example.values, axis=0), example.offsets[1:-1] - 1, axis=0)
        gains = invert_std(
            np.sqrt(np.square(steps * scaler.factor).sum(axis=0) / max(len(steps), 1))
        )
        history = _create_history(example, groups)
        signals, _ = _read_signals(example, 0, example.lengths.max(), history, scaler, gains)
        return cls(scaler, gains, FilterBank.draw(groups, decays, signals, threshold_count, rng))

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        return self.bank.feature_count

    @property
    def input_scalers(self) -> Sequence[Scaler]:
        return (self.scaler,)

    def iterate_blocks(self, query: Query) -> Iterator[FeatureBlock]:
        paths = query.paths
        first_rows = np.searchsorted(query.point_indices, paths.offsets)
        row_counts = np.diff(first_rows)
        order = np.flatnonzero(row_counts)
        order = order[np.argsort(-paths.lengths[order], kind="stable")]
        while len(order):
            count = max(_POINTS_PER_BLOCK // paths.lengths[order[0]], 1)
            samples, order = order[:count], order[count:]
            rows = concatenate_ranges(first_rows[samples], row_counts[samples])
            positions = query.point_indices[rows] - paths.offsets[samples].repeat(
                row_counts[samples]
            )
            yield from self._iterate_windows(paths[samples], rows, positions, row_counts[samples])

    def advance_online(self, inputs: Inputs, memory: OnlineMemory) -> tuple[Array, OnlineMemory]:
        paths = get_paths(inputs)
        if memory:
            history, states, start = memory[0], memory[1].copy(), 1
            self._check_memory(history, states, len(paths))
        else:
            history, start = _create_history(paths, self.bank.groups), 0
            states = self.bank.create_states(len(paths))
        length = int(paths.lengths.max())
        signals, history = _read_signals(paths, start, length, history, self.scaler, self.gains)
        stop_offsets = np.arange(len(paths) + 1)
        features = self.bank.pool_responses(signals, stop_offsets, signals.lengths, states)
        return features.astype(np.float64), (history.copy(), states)

    def check_fields(self) -> None:
        check_equal("the length of gains", len(self.gains), len(self.scaler.center))
        groups = self.bank.groups
        groups.check_channels(2 * len(self.gains))
        if (groups.paddings != _BACKWARD_PADDING_TAPS * groups.dilations[:, None]).any():
            raise SchemaError("paddings is not that of backward taps")

    def _check_memory(self, history: Array, states: Array, sample_count: int) -> None:
        """A loaded state reaches the kernel, which checks no index."""
        expected = (sample_count, self.bank.groups.max_span + 1, len(self.gains))
        check_equal("the shape of the filters' history", history.shape, expected)
        expected_states = self.bank.create_states(sample_count)
        check_equal(
            "the shape and dtype of the filters' states",
            (states.shape, states.dtype),
            (expected_states.shape, expected_states.dtype),
        )

    def _iterate_windows(
        self, paths: Paths, rows: Array, positions: Array, row_counts: Array
    ) -> Iterator[FeatureBlock]:
        """Only a single path is ever longer than one window."""
        history = _create_history(paths, self.bank.groups)
        states = self.bank.create_states(len(paths))
        samples = np.arange(len(paths)).repeat(row_counts)
        for start in range(0, positions.max() + 1, _POINTS_PER_BLOCK):
            stop = min(start + _POINTS_PER_BLOCK, positions.max() + 1)
            signals, history = _read_signals(paths, start, stop, history, self.scaler, self.gains)
            window = (
                slice(*positions.searchsorted([start, stop])) if len(paths) == 1 else slice(None)
            )
            # One more stop for each path carries its states to the end of the window.
            stop_offsets = compute_offsets(np.bincount(samples[window], minlength=len(paths)) + 1)
            stops = np.full(stop_offsets[-1], stop - start)
            indices = np.arange(len(samples[window])) + samples[window]
            stops[indices] = positions[window] - start + 1
            features = self.bank.pool_responses(signals, stop_offsets, stops, states)
            if len(indices):
                yield rows[window], features[indices].astype(np.float64)


def _create_history(paths: Paths, groups: FilterGroups) -> Array:
    """The points before the start: (samples, points, channels), with one more for a difference."""
    return paths.values[paths.offsets[:-1], None].repeat(groups.max_span + 1, axis=1)


def _read_signals(
    paths: Paths, start: int, stop: int, history: Array, scaler: Scaler, gains: Array
) -> tuple[PaddedSignals, Array]:
    """The points ``start:stop`` after their ``history``, and the history of the next points."""
    positions = np.minimum(np.arange(start, stop), paths.lengths[:, None] - 1)
    points = np.concatenate([history, paths.values[paths.offsets[:-1, None] + positions]], axis=1)
    standardized = (points - scaler.center) * scaler.factor
    views = np.concatenate([standardized[:, 1:], np.diff(standardized, axis=1) * gains], axis=2)
    lengths, history_length = np.minimum(paths.lengths, stop) - start, history.shape[1]
    signals = PaddedSignals(convert_to_float32(views.mT), lengths, history_length - 1)
    return signals, points[:, -history_length:]
