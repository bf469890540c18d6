"""Read a long table: one observation in each row."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pathlearn.data.layout import unflatten_samples
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.io.cells import describe_row
from pathlearn.io.columns import ConvertedTable, Samples, extract_floats, extract_targets
from pathlearn.runtime.arrays import Array, find_segment_indices

_DUPLICATE_REMEDY = (
    'Pass duplicate_times="last" or duplicate_times="mean" to keep one value, or name the columns '
    'that identify each path with id=. If a column names what each row measures, use layout="tidy".'
)
_STATIC_REMEDY = "A static covariate must be constant along a path; list others in channels=."
_TARGET_REMEDY = "Pass causal=True for a target with a value at each point."


class _RowOrder(NamedTuple):
    permutation: Array | slice  # Sorts the rows by id and time.
    path_starts: Array  # The first sorted row of each path.
    point_starts: Array | None  # The first sorted row of each point; None if no rows are merged.


class _Conflict(NamedTuple):
    """Two sorted rows that must be merged, and a column in which their values differ."""

    row_indices: Array
    column_index: int


def read_long(table: ConvertedTable, causal: bool | None, duplicate_times: str | None) -> Samples:
    """Group the rows by id, sort them by time, and merge rows with the same id and time."""
    frame, times = table.frame, table.times
    order, ids = _sort_rows(table.ids, times, len(frame))

    def merge_or_raise(
        values: Array, column_names: list[str], by_point: bool, remedy: str
    ) -> Array:
        starts = order.point_starts if by_point else order.path_starts
        values = values[order.permutation]
        if by_point and duplicate_times and starts is not None:
            return _reduce_rows(values, starts, duplicate_times)
        merged, conflict = _merge_rows(values, starts)
        if conflict is None:
            return merged
        row_indices = np.arange(len(frame))[order.permutation][conflict.row_indices]
        description = _describe_conflict(
            table, row_indices, by_point, column_names[conflict.column_index]
        )
        raise InputError(f"{description} {remedy}")

    values = merge_or_raise(
        extract_floats(frame, table.channels), table.channels, True, _DUPLICATE_REMEDY
    )
    path_starts = order.path_starts
    if times is not None:
        times = times[order.permutation]
        if order.point_starts is not None:
            times = times[order.point_starts]
            path_starts = order.point_starts.searchsorted(path_starts)
    paths = Paths.from_flat(
        values,
        np.append(path_starts, len(values)),
        times=times,
        channels=tuple(table.channels),
        ids=None if ids is None else np.asarray(ids),
    )
    if table.static:
        static = merge_or_raise(
            extract_floats(frame, table.static), table.static, False, _STATIC_REMEDY
        )
        paths = paths.replace(static=static.astype(np.float64), static_names=tuple(table.static))
    point_indices = _compute_point_indices(order)
    if not table.targets:
        return Samples(paths, None, bool(causal), point_indices)
    targets = extract_targets(frame, table.targets)
    if causal is None:
        causal = table.ids is None or _varies_within_path(targets, order)
    targets = merge_or_raise(
        targets, table.targets, causal, _DUPLICATE_REMEDY if causal else _TARGET_REMEDY
    )
    if len(table.targets) == 1:
        targets = targets[:, 0]
    y = unflatten_samples(targets, paths.offsets) if causal else targets
    return Samples(paths, y, causal, point_indices)


def _sort_rows(ids: pd.Series | None, times: Array | None, row_count: int) -> tuple[_RowOrder, Any]:
    """Return the row order, and the unique ids in order of first appearance."""
    run_starts = np.zeros(1, np.int64)
    run_codes = np.zeros(1, np.int64)
    unique_ids = None
    if ids is not None:
        # Only the first id of each run of equal ids is hashed.
        keys = ids.array.codes if ids.dtype == "category" else ids.array
        run_starts = np.append(0, np.flatnonzero(np.asarray(keys[1:] != keys[:-1], bool)) + 1)
        run_codes, unique_ids = ids.iloc[run_starts].factorize()
    is_sorted = run_codes[-1] == len(run_starts) - 1
    if is_sorted and times is not None:
        is_increasing = times[1:] > times[:-1]
        is_increasing[run_starts[1:] - 1] = True
        is_sorted = is_increasing.all()
    if is_sorted:
        return _RowOrder(slice(None), run_starts, None), unique_ids
    codes = run_codes.repeat(np.diff(run_starts, append=row_count))
    codes = codes.astype(np.min_scalar_type(codes.max()))  # Small integers sort in linear time.
    permutation = np.lexsort((codes,) if times is None else (times, codes))
    if times is not None and _is_newest_first(times, codes):  # Then so are the rows of one time.
        permutation = len(codes) - 1 - np.lexsort((times[::-1], codes[::-1]))
    is_path_start = _is_run_start(codes[permutation])
    point_starts = None
    if times is not None:
        is_point_start = is_path_start | _is_run_start(times[permutation])
        if not is_point_start.all():
            point_starts = np.flatnonzero(is_point_start)
    return _RowOrder(permutation, np.flatnonzero(is_path_start), point_starts), unique_ids


def _is_newest_first(times: Array, codes: Array) -> bool:
    is_inner = codes[1:] == codes[:-1]
    has_ties = (is_inner & (times[1:] == times[:-1])).any()
    return bool(
        has_ties
        and (is_inner & (times[1:] < times[:-1])).any()
        and not (is_inner & (times[1:] > times[:-1])).any()
    )


def _is_run_start(keys: Array) -> Array:
    return np.append(True, keys[1:] != keys[:-1])


def _compute_point_indices(order: _RowOrder) -> Array | slice:
    if isinstance(order.permutation, slice):
        return order.permutation
    row_count = len(order.permutation)
    sorted_indices = np.arange(row_count)
    if order.point_starts is not None:
        offsets = np.append(order.point_starts, row_count)
        sorted_indices = find_segment_indices(offsets, sorted_indices)
    point_indices = np.empty(row_count, np.int64)
    point_indices[order.permutation] = sorted_indices
    return point_indices


def _varies_within_path(table: Array, order: _RowOrder) -> bool:
    _, conflict = _merge_rows(table[order.permutation], order.path_starts)
    return conflict is not None


def _merge_rows(table: Array, run_starts: Array | None) -> tuple[Array, _Conflict | None]:
    """Merge each run of rows into one, ignoring missing values. Stop at the first conflict."""
    if run_starts is None:
        return table, None
    merged = table[run_starts]
    for column_index, column in enumerate(table.T):
        is_changed = _is_run_start(column)
        is_changed[run_starts] = False
        if not is_changed.any():
            continue
        row_indices = np.flatnonzero(pd.notna(column))
        values = column[row_indices]
        run_indices = find_segment_indices(np.append(run_starts, len(table)), row_indices)
        is_conflict = (run_indices[1:] == run_indices[:-1]) & (values[1:] != values[:-1])
        if is_conflict.any():
            index = is_conflict.argmax()
            return merged, _Conflict(row_indices[index : index + 2], column_index)
        merged[run_indices, column_index] = values
    return merged, None


def _reduce_rows(values: Array, run_starts: Array, rule: str) -> Array:
    """The "first", "last" or "mean" of each run's values that are not missing."""
    run_ids = np.arange(len(run_starts)).repeat(np.diff(run_starts, append=len(values)))
    rule = "last" if rule == "mean" and values.dtype == object else rule
    return np.array(pd.DataFrame(values).groupby(run_ids).agg(rule), values.dtype)


def _describe_conflict(table: ConvertedTable, row_indices: Array, by_point: bool, name: str) -> str:
    keys = []
    if table.ids is not None:
        keys.append(f"{table.ids.name} {table.ids.iloc[row_indices[0]]}")
    if by_point and table.times is not None:
        keys.append(f"time {table.times[row_indices[0]]}")
    first_row, second_row = (describe_row(table.frame, index) for index in row_indices)
    return (
        f"Column {name!r} has the conflicting values "
        f"{table.frame[name].iloc[row_indices].tolist()} in {first_row} and {second_row} "
        f"({', '.join(keys) or 'one series'})."
    )
