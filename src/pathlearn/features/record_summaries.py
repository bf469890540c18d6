"""Running summaries of each channel's observations, which also say when it was observed."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.data.paths import Paths
from pathlearn.features.base import FeatureBlock, FeatureMap, OnlineMemory, Query
from pathlearn.preprocessing.inputs import get_paths, get_static
from pathlearn.preprocessing.scaler import Scaler, standardize_columns
from pathlearn.runtime.arrays import Array, as_read_only
from pathlearn.runtime.jit import compile_cached, compile_inline
from pathlearn.runtime.schema import SchemaError, Shape, define_part

# A channel's state. Each time scale then has a count, a mean and a variance.
_COUNT, _FIRST, _LAST, _CHANGE, _MINIMUM, _MAXIMUM, _LAST_TIME, _SCALE_STATES = range(8)
_STATE_SIZE_PER_SCALE = 3
_RECENT_FEATURE_COUNT = 3
_TOTAL_FEATURE_COUNT = 4
_FEATURE_COUNT_PER_SCALE = 4
_FEATURES_PER_BLOCK = 2**20


@define_part("record_summaries")
class RecordSummaries(FeatureMap):
    """For each channel: its last observation, the change to it, and the time since.

    For each of ``time_scales``: the exponentially weighted count, mean and standard deviation of
    the observations, and the last one's distance from that mean. With ``uses_whole_past``: the
    first, least and greatest, and the change since the first. Then come the covariates. Imputed
    values do not count, and a channel that has had no observation reads as its center.
    """

    scaler: Scaler
    time_scales: Annotated[
        Array, Shape("scales")
    ]  # In the scaler's durations, and may be infinite.
    uses_whole_past: bool

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        return self._summary_count + len(self.scaler.static_center)

    @property
    def input_scalers(self) -> Sequence[Scaler]:
        return (self.scaler,)

    def iterate_blocks(self, query: Query) -> Iterator[FeatureBlock]:
        paths, sample_indices = query.paths, query.sample_indices
        paths = paths.replace(times=paths.clock())
        block_size = max(_FEATURES_PER_BLOCK // self.feature_count, 1)
        states, next_point = self._allocate_states(1)[0], 0
        for start in range(0, len(query), block_size):
            rows = slice(start, min(start + block_size, len(query)))
            points, samples = query.point_indices[rows], sample_indices[rows]
            yield rows, self._summarize_rows(paths, points, samples, next_point, states)
            next_point = points[-1] + 1

    def advance_online(self, inputs: Inputs, memory: OnlineMemory) -> tuple[Array, OnlineMemory]:
        paths = get_paths(inputs)
        states = memory[0].copy() if memory else self._allocate_states(len(paths))
        offsets = paths.offsets
        rows = [
            self._summarize_rows(
                paths,
                offsets[[index + 1]] - 1,
                np.array([index]),
                offsets[index] + bool(memory),
                state,
            )
            for index, state in enumerate(states)
        ]
        return np.vstack(rows), (states,)

    def check_fields(self) -> None:
        if not (self.time_scales > 0).all():
            raise SchemaError("time_scales is not positive")

    @property
    def _summary_count(self) -> int:
        count = _RECENT_FEATURE_COUNT + _FEATURE_COUNT_PER_SCALE * len(self.time_scales)
        return len(self.scaler.center) * (count + _TOTAL_FEATURE_COUNT * self.uses_whole_past)

    def _allocate_states(self, count: int) -> Array:
        size = _SCALE_STATES + _STATE_SIZE_PER_SCALE * len(self.time_scales)
        return np.zeros((count, len(self.scaler.center), size))

    def _summarize_rows(
        self, paths: Paths, points: Array, samples: Array, next_point: int, states: Array
    ) -> Array:
        """``states`` are those before ``next_point``, and are advanced in place."""
        scaler, starts = self.scaler, paths.offsets[samples]
        first = max(next_point, starts[0])
        span = slice(first, points[-1] + 1)
        values = standardize_columns(paths.values[span], scaler.center, scaler.factor)
        if paths.is_imputed is not None:
            values[paths.is_imputed[span]] = np.nan
        times = paths.clock()[span] / scaler.duration
        result = np.empty((len(points), self.feature_count))
        _summarize_points(
            values,
            times,
            points - first,
            starts - first,
            as_read_only(1 / self.time_scales),
            self.uses_whole_past,
            states,
            result,
        )
        result[:, self._summary_count :] = scaler.standardize_static(get_static(paths)[samples])
        return result


@compile_cached
def _summarize_points(
    values: Array,
    times: Array,
    points: Array,
    starts: Array,
    rates: Array,
    uses_whole_past: bool,
    states: Array,
    result: Array,
) -> None:
    """Row ``i`` is of the points from ``starts[i]``, which is negative if ``states`` has some."""
    next_point = 0
    for row in range(len(points)):
        if starts[row] >= next_point:
            next_point = starts[row]
            states[:] = 0
            states[:, _LAST_TIME] = times[next_point]
        for point in range(next_point, points[row] + 1):
            for channel in range(len(states)):
                if not np.isnan(values[point, channel]):
                    _add_observation(states[channel], values[point, channel], times[point], rates)
        next_point = points[row] + 1
        features, column = result[row], 0
        for state in states:
            last, age = state[_LAST], times[points[row]] - state[_LAST_TIME]
            features[column] = last
            features[column + 1] = state[_CHANGE]
            features[column + 2] = age
            column += _RECENT_FEATURE_COUNT
            for scale in range(len(rates)):
                index = _SCALE_STATES + _STATE_SIZE_PER_SCALE * scale
                features[column] = state[index] * np.exp(-rates[scale] * age)
                features[column + 1] = state[index + 1]
                features[column + 2] = np.sqrt(state[index + 2])
                features[column + 3] = last - state[index + 1]
                column += _FEATURE_COUNT_PER_SCALE
            if uses_whole_past:
                features[column] = state[_FIRST]
                features[column + 1] = state[_MINIMUM]
                features[column + 2] = state[_MAXIMUM]
                features[column + 3] = last - state[_FIRST]
                column += _TOTAL_FEATURE_COUNT


@compile_inline
def _add_observation(state: Array, value: float, time: float, rates: Array) -> None:
    if state[_COUNT] == 0:
        state[_FIRST] = state[_LAST] = state[_MINIMUM] = state[_MAXIMUM] = value
    for scale in range(len(rates)):
        index = _SCALE_STATES + _STATE_SIZE_PER_SCALE * scale
        state[index] = state[index] * np.exp(-rates[scale] * (time - state[_LAST_TIME])) + 1
        share, deviation = 1 / state[index], value - state[index + 1]
        state[index + 1] += share * deviation
        state[index + 2] = (1 - share) * (state[index + 2] + share * deviation * deviation)
    state[_COUNT] += 1
    state[_CHANGE] = value - state[_LAST]
    state[_LAST] = value
    state[_MINIMUM] = min(state[_MINIMUM], value)
    state[_MAXIMUM] = max(state[_MAXIMUM], value)
    state[_LAST_TIME] = time
