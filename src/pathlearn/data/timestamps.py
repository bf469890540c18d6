"""Convert and validate timestamps."""

from datetime import date, timedelta
from typing import Any

import numpy as np
lazy import pandas as pd

from pathlearn.data.checks import as_array
from pathlearn.data.layout import concatenate_plain_arrays, locate_point
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array

_TIMESTAMP_KINDS = {"M": "dates", "m": "durations", "f": "numbers", "i": "numbers"}
_MAX_EXACT_INTEGER = 2**53  # In float64.


def get_timestamp_kind(times: Array | None) -> str:
    """One of "none", "numbers", "dates" and "durations"."""
    return "none" if times is None else _TIMESTAMP_KINDS[times.dtype.kind]


def as_timestamps(times: Any, name: str = "times") -> Array:
    """``times`` as float64, datetime64 (in UTC if they have a time zone) or timedelta64.

    Integers that float64 would round, such as Unix stamps in nanoseconds, are int64.
    """
    array = np.asarray(as_array(times))
    if array.dtype.kind in "iu" and array.size and _MAX_EXACT_INTEGER < array.flat[0] < 2**63:
        return array.astype(np.int64, copy=False)
    if array.dtype.kind in "mM":
        # Differences in months or years have no fixed length in days.
        unit = np.datetime_data(array.dtype)[0]
        return array.astype(f"{array.dtype.kind}8[D]") if unit in ("M", "Y") else array
    first_value = array.flat[0] if array.size else None
    if array.dtype == object and isinstance(first_value, (date, timedelta)):
        if isinstance(first_value, date):
            index = pd.to_datetime(array.ravel(), utc=True).tz_localize(None)
        else:
            index = pd.to_timedelta(array.ravel())
        return np.asarray(index).reshape(array.shape)
    try:
        if array.dtype.kind in "iufO" and not isinstance(first_value, str):
            return array.astype(np.float64, copy=False)
    except TypeError, ValueError:
        pass
    raise InputError(
        f"{name} must hold numbers or dates, not values such as {array.ravel()[:1].tolist()}. "
        "Convert strings with pandas.to_datetime(..., format=...) or pandas.to_numeric."
    )


def as_days(duration: Any, name: str) -> float:
    """A positive ``duration`` as a float: a timedelta in days, a number unchanged."""
    array = as_timestamps([duration], name)
    days = array / np.timedelta64(1, "D") if array.dtype.kind == "m" else array
    if days.dtype.kind != "f" or days.shape != (1,) or not days[0] > 0:
        raise InputError(f"{name} must be a positive number or timedelta, not {duration!r}.")
    return float(days[0])


def flatten_timestamps(times: Any, offsets: Array) -> Array:
    """Validated timestamps (points,), from one shared sequence or one sequence per path."""
    lengths = np.diff(offsets)
    if not hasattr(times, "__len__") or len(times) == 0:
        raise InputError("times must be a sequence of timestamps, or one sequence for each path.")
    is_shared = np.ndim(next(iter(times))) == 0
    if not is_shared and len(times) != len(lengths):
        raise InputError(
            f"times has {len(times)} sequences for {len(lengths)} paths. Pass one for each path, "
            "or a single 1-D sequence for all paths."
        )
    if is_shared or getattr(times, "ndim", 1) == 2:
        timestamps = as_timestamps(times)
        _check_timestamp_counts(np.full(len(lengths), timestamps.shape[-1]), lengths)
    else:
        timestamps = _concatenate_timestamps(times, lengths)
    _check_strictly_increasing(timestamps.reshape(-1), offsets[:2] if is_shared else offsets)
    return np.tile(timestamps, len(lengths)) if is_shared else timestamps.reshape(-1)


def _concatenate_timestamps(times: Any, lengths: Array) -> Array:
    """Concatenate one sequence per path, checking their ``lengths`` and their common kind."""
    concatenated = concatenate_plain_arrays(times)
    if concatenated is not None and concatenated.values.dtype != object:
        timestamps = as_timestamps(concatenated.values)
        _check_timestamp_counts(concatenated.lengths * timestamps[0].size, lengths)
        return timestamps
    sequences = [as_timestamps(sequence).reshape(-1) for sequence in times]
    _check_timestamp_counts(np.array([len(sequence) for sequence in sequences]), lengths)
    for sample, sequence in enumerate(sequences):
        if sequence.dtype.kind != sequences[0].dtype.kind:
            raise InputError(
                f"times: sample {sample} has {get_timestamp_kind(sequence)} and sample 0 has "
                f"{get_timestamp_kind(sequences[0])}. Use one kind of timestamp for all samples."
            )
    return np.concatenate(sequences)


def _check_timestamp_counts(counts: Array, lengths: Array) -> None:
    is_mismatched = counts != lengths
    if is_mismatched.any():
        sample = is_mismatched.argmax()
        raise InputError(
            f"times has {counts[sample]} timestamps for sample {sample}, which has "
            f"{lengths[sample]} points. Pass one timestamp for each point, in a list of sequences "
            "if the paths differ in length."
        )


def _check_strictly_increasing(times: Array, offsets: Array) -> None:
    """Raise `InputError` if a timestamp is not finite, or repeats or decreases within a path."""
    is_finite = np.isfinite(times)
    if not is_finite.all():
        point = is_finite.argmin()
        sample, position = locate_point(offsets, point)
        raise InputError(
            f"times: sample {sample} has the timestamp {times[point]} at point {position}. "
            "Set a finite timestamp, or drop that point."
        )
    is_unordered = times[1:] <= times[:-1]
    is_unordered[offsets[1:-1] - 1] = False  # These pairs span two paths.
    if is_unordered.any():
        point = is_unordered.argmax() + 1
        sample, position = locate_point(offsets, point)
        problem = "repeat" if times[point] == times[point - 1] else "decrease"
        raise InputError(
            f"times {problem} in sample {sample}: {times[point - 1]} is followed by "
            f"{times[point]} at point {position}. Sort each path by time and merge duplicate "
            "timestamps; read_frame does both."
        )
