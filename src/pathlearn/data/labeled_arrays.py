"""Read the containers of other libraries by their own labels: axis names, times and ids."""

import re
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from pathlearn.data.checks import get_column_names
from pathlearn.data.headers import find_numbered_columns
from pathlearn.data.timestamps import as_timestamps
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array

_TIME_AXIS_PATTERN = re.compile(
    r"t|(date|valid)?_?time.*|.*date|days?|steps?|wave.*|freq.*|lambda|nm|positions?", re.I
)
_CHANNEL_AXIS_PATTERN = re.compile(r"(channel|variable|var|feature|dim|dimension|sensor)s?", re.I)
_SAMPLE_AXIS_PATTERN = re.compile(r"(sample|case|instance|id|path|batch|subject|series)s?", re.I)


class LabeledSamples(NamedTuple):
    """The arguments of `Paths`."""

    values: Any
    times: Any = None
    channels: tuple[str, ...] | None = None
    ids: Any = None
    is_single: bool = False  # The data had no sample axis.


def read_labeled_samples(data: Any, name: str) -> LabeledSamples | None:
    """None unless ``data`` is a DataArray, an FDataGrid, or a panel or nested data frame."""
    if hasattr(data, "data_matrix"):
        return _read_data_grid(data, name)
    if hasattr(data, "dims") and hasattr(data, "coords"):
        return _read_data_array(data, name)
    if is_panel_frame(data):
        return _read_panel(data)
    return _read_nested_frame(data, name) if is_nested_frame(data) else None


def has_axis_labels(data: Any) -> bool:
    """Whether `read_labeled_samples` reads ``data``."""
    if hasattr(data, "dims") and hasattr(data, "coords"):
        return _find_axis(data.dims, _TIME_AXIS_PATTERN) is not None
    return hasattr(data, "data_matrix") or is_panel_frame(data) or is_nested_frame(data)


def is_panel_frame(data: Any) -> bool:
    """Whether a pandas object has a row for each (case, time), and no curve in each row."""
    if not hasattr(data, "iloc") or data.index.nlevels < 2:
        return False
    index = data.index
    if not _holds_times(index.levels[-1]) or index.droplevel(-1).is_unique:
        return False
    groups = find_numbered_columns(getattr(data, "columns", ()), min_count=2)
    return all(group.is_channel_list for group in groups)


def is_nested_frame(data: Any) -> bool:
    """Whether each cell of a pandas data frame holds a series."""
    if not hasattr(data, "iloc") or data.ndim != 2 or data.size == 0:
        return False
    return np.ndim(data.iat[0, 0]) == 1


def find_index_times(data: Any) -> list[Array] | None:
    """The dates or durations that index a pandas series, or each item of a list.

    An index that repeats a time is no clock, so such data stay in the order of their rows.
    """
    items = data if isinstance(data, (list, tuple)) else [data]
    if not (items and hasattr(items[0], "iloc")) or (items[0] is data and data.ndim != 1):
        return None
    indices = [getattr(item, "index", None) for item in items]
    is_clock = all(
        isinstance(index, (pd.DatetimeIndex, pd.TimedeltaIndex, pd.PeriodIndex)) and index.is_unique
        for index in indices
    )
    return list(map(_convert_index, indices)) if is_clock else None


def join_keys(columns: list[Any]) -> Array:
    """One string for each row of several key columns. Distinct rows give distinct strings."""
    escaped = [
        pd.Series(np.asarray(column, object)).map(str).str.replace(r"([\\/])", r"\\\1", regex=True)
        for column in columns
    ]
    return np.asarray(escaped[0].str.cat(escaped[1:], sep="/"), object)


def split_keys(keys: Any) -> Array:
    """The inverse of `join_keys`: strings of shape (rows, columns)."""
    rows = [re.findall(r"((?:[^\\/]|\\.)*)/", f"{key}/", re.DOTALL) for key in keys]
    return np.array([[re.sub(r"\\(.)", r"\1", part) for part in row] for row in rows], object)


def flatten_index(index: Any) -> Array:
    """The ids that a pandas index stands for."""
    if index.nlevels == 1:
        return np.asarray(index)
    return join_keys([index.get_level_values(level) for level in range(index.nlevels)])


def _holds_times(index: Any) -> bool:
    return index.dtype.kind in "iufmM" or isinstance(index, pd.PeriodIndex)


def _convert_index(index: Any) -> Array:
    return as_timestamps(index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index)


def _read_data_grid(data: Any, name: str) -> LabeledSamples:
    if len(data.grid_points) > 1:
        raise InputError(
            f"{name} has a multidimensional domain. Pass Fields.on_grid({name}.data_matrix, "
            f"{name}.grid_points)."
        )
    return LabeledSamples(data.data_matrix, data.grid_points[0])


def _find_axis(axes: Any, pattern: re.Pattern[str]) -> Any:
    return next((axis for axis in axes if pattern.fullmatch(str(axis))), None)


def _read_data_array(data: Any, name: str) -> LabeledSamples | None:
    """Of the two other axes the first has the samples, unless their names say otherwise."""
    time_axis = _find_axis(data.dims, _TIME_AXIS_PATTERN)
    if time_axis is None:
        return None
    others = [axis for axis in data.dims if axis != time_axis]
    if len(others) > 2:
        raise InputError(f"{name} has the axes {data.dims}. Stack them to (sample, time, channel).")
    others.sort(
        key=lambda axis: (
            bool(_CHANNEL_AXIS_PATTERN.fullmatch(str(axis)))
            - bool(_SAMPLE_AXIS_PATTERN.fullmatch(str(axis)))
        )
    )
    is_single = not others or (len(others) == 1 and _find_axis(others, _CHANNEL_AXIS_PATTERN))
    sample_axis, channel_axis = [*([None] if is_single else []), *others, None, None][:2]
    axes = [axis for axis in (sample_axis, time_axis, channel_axis) if axis is not None]
    values = data.transpose(*axes).to_numpy()
    values = values[None] if is_single else values
    values = values if values.ndim == 3 else values[..., None]
    labels = data.indexes
    times = _convert_index(labels[time_axis]) if time_axis in labels else None
    if times is not None:
        order = times.argsort()
        values, times = values[:, order], times[order]
    channels = tuple(map(str, labels[channel_axis])) if channel_axis in labels else None
    ids = flatten_index(labels[sample_axis]) if sample_axis in labels else None
    return LabeledSamples(values, times, channels, ids, bool(is_single))


def _read_panel(data: Any) -> LabeledSamples:
    codes, ids = data.index.droplevel(-1).factorize()
    times = _convert_index(data.index.get_level_values(-1))
    order = np.lexsort((times, codes))
    boundaries = np.bincount(codes).cumsum()[:-1]
    values = np.split(data.to_numpy()[order], boundaries)
    return LabeledSamples(
        values, np.split(times[order], boundaries), get_column_names(data), flatten_index(ids)
    )


def _read_nested_frame(data: Any, name: str) -> LabeledSamples:
    """The channels of a sample are aligned by their own indices."""
    rows = [
        pd.concat(map(pd.Series, row), axis=1).sort_index()
        for row in data.itertuples(index=False, name=None)
    ]
    if not all(_holds_times(row.index) for row in rows):
        raise InputError(f"The series in {name} must be indexed by numbers or dates.")
    is_counter = all(row.index.equals(pd.RangeIndex(len(row))) for row in rows)
    times = None if is_counter else [_convert_index(row.index) for row in rows]
    values = [row.to_numpy() for row in rows]
    return LabeledSamples(values, times, get_column_names(data), flatten_index(data.index))
