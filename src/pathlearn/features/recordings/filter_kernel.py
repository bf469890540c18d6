"""The inner loops of the filter bank, with one filter of a group in each SIMD lane.

Every pool is a recurrence along time, so the same loops serve a whole path, each of its prefixes
and a path that continues later. Each step first multiplies the sums by the group's decay.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached, compile_inline
from pathlearn.runtime.lane_functions import broadcast_maximum, compute_maximum, indicate_greater
from pathlearn.runtime.lanes import allocate_aligned, load_vector, store_vector, zeros_like

GROUP_SIZE = 8
TAP_COUNT = 9
THRESHOLD_POOLS = ("share", "excess", "age", "run", "crossings")
RANK_POOLS = ("largest", "smallest")
# Responses closer than this are equal, so that rounding decides nothing on a flat stretch.
TIE_TOLERANCE = np.float32(1e-4)

_THRESHOLD_STATE_SIZE = 7 * GROUP_SIZE
_RANK_STATE_SIZE = 2 * GROUP_SIZE
_THRESHOLD_FEATURE_COUNT = len(THRESHOLD_POOLS) * GROUP_SIZE
_RANK_FEATURE_COUNT = len(RANK_POOLS) * GROUP_SIZE
_ONE = np.float32(1)


def count_group_features(threshold_count: int) -> int:
    return _RANK_FEATURE_COUNT + threshold_count * _THRESHOLD_FEATURE_COUNT


def count_group_states(threshold_count: int) -> int:
    """The last is the sum of the points' weights."""
    return _RANK_STATE_SIZE + threshold_count * _THRESHOLD_STATE_SIZE + 1


@compile_inline
def mix_channels(
    path: Array, first: int, count: int, channels: Array, weights: Array, mixed: Array
) -> None:
    for point in range(count):
        mixed[point] = 0
    for index in range(len(channels)):
        weight, values = weights[index], path[channels[index], first:]
        if weight != 0:
            for point in range(count):
                mixed[point] += weight * values[point]


@compile_inline
def apply_filters(signal: Array, count: int, dilation: int, taps: Array, responses: Array) -> None:
    # A tuple stays in registers. From an array, each tap would be loaded again after every store.
    weights = (
        load_vector(taps, 0, GROUP_SIZE),
        load_vector(taps, GROUP_SIZE, GROUP_SIZE),
        load_vector(taps, 2 * GROUP_SIZE, GROUP_SIZE),
        load_vector(taps, 3 * GROUP_SIZE, GROUP_SIZE),
        load_vector(taps, 4 * GROUP_SIZE, GROUP_SIZE),
        load_vector(taps, 5 * GROUP_SIZE, GROUP_SIZE),
        load_vector(taps, 6 * GROUP_SIZE, GROUP_SIZE),
        load_vector(taps, 7 * GROUP_SIZE, GROUP_SIZE),
        load_vector(taps, 8 * GROUP_SIZE, GROUP_SIZE),
    )
    for point in range(count):
        total = weights[0] * signal[np.uintp(point)]
        for tap in range(1, TAP_COUNT):
            total = total + weights[tap] * signal[np.uintp(point + tap * dilation)]
        store_vector(responses, point * GROUP_SIZE, total)


@compile_inline
def _pool_ranks(
    responses: Array, stops: Array, totals: Array, decay: Any, state: Array, features: Array
) -> None:
    """How often each filter has the largest and the smallest response of its group."""
    largest = load_vector(state, 0, GROUP_SIZE)
    smallest = load_vector(state, GROUP_SIZE, GROUP_SIZE)
    start = 0
    for row in range(len(stops)):
        for point in range(start, stops[row]):
            response = load_vector(responses, point * GROUP_SIZE, GROUP_SIZE)
            negated = zeros_like(response) - response
            is_largest = indicate_greater(response + TIE_TOLERANCE, broadcast_maximum(response))
            is_smallest = indicate_greater(negated + TIE_TOLERANCE, broadcast_maximum(negated))
            largest = largest * decay + is_largest
            smallest = smallest * decay + is_smallest
        start = stops[row]
        store_vector(features[row], 0, largest / totals[row])
        store_vector(features[row], GROUP_SIZE, smallest / totals[row])
    store_vector(state, 0, largest)
    store_vector(state, GROUP_SIZE, smallest)


@compile_inline
def _pool_threshold(
    responses: Array,
    threshold: Any,
    stops: Array,
    totals: Array,
    decay: Any,
    state: Array,
    features: Array,
) -> None:
    """`THRESHOLD_POOLS` of the points at which a response is above its threshold."""
    count = load_vector(state, 0, GROUP_SIZE)
    excess = load_vector(state, GROUP_SIZE, GROUP_SIZE)
    age = load_vector(state, 2 * GROUP_SIZE, GROUP_SIZE)
    run = load_vector(state, 3 * GROUP_SIZE, GROUP_SIZE)
    longest_run = load_vector(state, 4 * GROUP_SIZE, GROUP_SIZE)
    pairs = load_vector(state, 5 * GROUP_SIZE, GROUP_SIZE)
    was_above = load_vector(state, 6 * GROUP_SIZE, GROUP_SIZE)
    start = 0
    for row in range(len(stops)):
        for point in range(start, stops[row]):
            response = load_vector(responses, point * GROUP_SIZE, GROUP_SIZE)
            is_above = indicate_greater(response, threshold)
            count = count * decay + is_above
            excess = excess * decay + (response - threshold) * is_above
            age = age * decay + count
            run = run * is_above + is_above
            longest_run = compute_maximum(longest_run * decay, run)
            pairs = pairs * decay + is_above * was_above
            was_above = is_above
        start = stops[row]
        total, target = totals[row], features[row]
        store_vector(target, 0, count / total)
        store_vector(target, GROUP_SIZE, excess / total)
        store_vector(target, 2 * GROUP_SIZE, age / ((count + _ONE) * total))
        store_vector(target, 3 * GROUP_SIZE, longest_run / total)
        store_vector(target, 4 * GROUP_SIZE, (count - pairs) / total)
    for index, value in enumerate((count, excess, age, run, longest_run, pairs, was_above)):
        store_vector(state, index * GROUP_SIZE, value)


@cache
def compile_pooling(is_causal: bool) -> Callable[..., None]:
    """The kernel. For whole paths the decay is a constant 1, which the compiler drops."""

    def pool_responses(
        signals: Array,
        margin: int,
        stop_offsets: Array,
        stops: Array,
        channels: Array,
        channel_weights: Array,
        dilations: Array,
        paddings: Array,
        decays: Array,
        taps: Array,
        thresholds: Array,
        states: Array,
        features: Array,
    ) -> None:
        """Fill ``features`` (stops, groups, features) and advance ``states``.

        ``signals`` is (samples, channels, points), and each path starts at the index ``margin``.
        A stop is a number of points of its path. ``states`` is (samples, groups, states), or has
        no samples if each path starts anew and does not continue.
        """
        mixed = np.empty(signals.shape[2], np.float32)
        responses = allocate_aligned(signals.shape[2] * GROUP_SIZE, taps)
        new_state = np.empty(states.shape[2], np.float32)
        for sample in range(len(signals)):
            rows = slice(stop_offsets[sample], stop_offsets[sample + 1])
            path_stops = stops[rows]
            group_stops, totals = np.empty_like(path_stops), np.empty(len(path_stops), np.float32)
            for group in range(len(taps)):
                dilation, span = dilations[group], (TAP_COUNT - 1) * dilations[group]
                before, after = paddings[group, 0], paddings[group, 1]
                decay = decays[group] if is_causal else _ONE
                new_state[:] = 0
                state = states[sample, group] if len(states) else new_state
                point = 0
                for row in range(len(path_stops)):
                    group_stops[row] = max(path_stops[row] + before + after - span, 1)
                    if is_causal:
                        for _ in range(point, group_stops[row]):
                            state[-1] = state[-1] * decay + _ONE
                        point = group_stops[row]
                    totals[row] = state[-1] if is_causal else group_stops[row]
                count, first = group_stops[-1], margin - before
                mix_channels(
                    signals[sample],
                    first,
                    count + span,
                    channels[group],
                    channel_weights[group],
                    mixed,
                )
                apply_filters(mixed, count, dilation, taps[group], responses)
                target = features[rows, group]
                _pool_ranks(responses, group_stops, totals, decay, state, target)
                for index in range(thresholds.shape[1]):
                    _pool_threshold(
                        responses,
                        load_vector(thresholds[group, index], 0, GROUP_SIZE),
                        group_stops,
                        totals,
                        decay,
                        state[_RANK_STATE_SIZE + index * _THRESHOLD_STATE_SIZE :],
                        target[:, _RANK_FEATURE_COUNT + index * _THRESHOLD_FEATURE_COUNT :],
                    )

    return compile_cached(pool_responses, is_causal)
