"""Make a table of cells from a data frame, whose columns already have types."""

from typing import Any

import numpy as np
import pandas as pd

from pathlearn.errors import InputError
from pathlearn.io.cells import STRING_DTYPE
from pathlearn.io.header_levels import merge_levels
from pathlearn.io.names import (
    UNNAMED_PREFIX,
    check_unique_names,
    fill_empty_names,
    find_columns,
    is_position_name,
)
from pathlearn.io.settings import Columns
from pathlearn.io.tables import Table

_NUMERIC_TYPES = ("decimal", "floating", "mixed-integer-float", "boolean", "integer", "empty")
_TIME_INDEX_TYPES = (pd.DatetimeIndex, pd.TimedeltaIndex, pd.PeriodIndex)


def flatten_column_names(labels: pd.Index) -> list[str]:
    """One string for each column, also of several levels."""
    if labels.nlevels == 1:
        return fill_empty_names(labels.tolist())
    levels = [
        ["" if str(cell).startswith(UNNAMED_PREFIX) else str(cell) for cell in level]
        for level in zip(*labels, strict=True)
    ]
    return fill_empty_names(merge_levels(levels, ()))


def convert_frame(frame: pd.DataFrame, columns: Columns, location: str) -> Table:
    """Levels of the index become columns if ``columns`` names them, or if they are ids or times."""
    names = flatten_column_names(frame.columns)
    check_unique_names(names, location)
    cells = frame.set_axis(pd.Index(names, object), axis=1)
    table = Table(cells, location, is_typed=True)
    if _has_position_index(frame, columns):
        table.cells = cells.reset_index(names=str(frame.index.name or "position"))
    elif not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None:
        _move_index(table, columns)
    names = table.column_names
    matches = find_columns(names, columns.names)
    named = {names[index] for index in matches.values()}
    keys = {names[matches[name]] for name in columns.keys if name in matches}
    keys.update(table.default_id)
    converted = {
        name: _convert_column(table.cells[name], name in keys, name in named)
        for name, dtype in table.cells.dtypes.items()
        if dtype.kind in "OUS"
    }
    if converted:
        table.cells = table.cells.assign(**converted)
    return table


def _has_position_index(frame: pd.DataFrame, columns: Columns) -> bool:
    """Whether the index is the first column of a transposed table."""
    index = frame.index
    if index.dtype.kind not in "iuf" or index.name in frame.columns:
        return False
    if index.name is not None and is_position_name(str(index.name)):
        return columns.layout == "transposed" or not columns.names
    if columns.layout != "transposed" or index.equals(pd.RangeIndex(len(index))):
        return False
    # The index may be a leftover of filtering, if the first column looks like positions too.
    steps = np.diff(pd.to_numeric(frame.iloc[:, 0], errors="coerce").dropna().to_numpy(float))
    is_grid = len(steps) > 0 and np.ptp(steps) < 0.5 * np.abs(steps).min()
    return not (is_grid or is_position_name(str(frame.columns[0])))


def _move_index(table: Table, columns: Columns) -> None:
    cells, index = table.cells, table.cells.index
    level_names = [
        f"index {level}" if name is None else str(name) for level, name in enumerate(index.names)
    ]
    missing = table.find_missing(columns.names)
    named_levels = set(find_columns(level_names, missing).values())
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    is_free = [
        level not in named_levels and name not in cells.columns
        for level, name in enumerate(level_names)
    ]
    time_levels = [i for i, level in enumerate(levels) if isinstance(level, _TIME_INDEX_TYPES)]
    has_time_name = level_names[-1].lower() in ("t", "time") or is_position_name(level_names[-1])
    if not time_levels and (len(levels) > 1 or has_time_name) and levels[-1].dtype.kind in "iuf":
        time_levels = [len(levels) - 1]
    time_level = time_levels[-1] if time_levels else None
    if time_level is not None and is_free[time_level] and columns.time is None:
        table.default_time = level_names[time_level]
    if columns.id is None and (len(levels) > 1 or time_level is None):
        table.default_id = tuple(
            name
            for level, name in enumerate(level_names)
            if is_free[level] and level != time_level and _may_hold_ids(levels, level)
        )
    moved = {
        name: levels[level].array
        for level, name in enumerate(level_names)
        if level in named_levels or name in (table.default_time, *table.default_id)
    }
    if moved or index.name in ("line", "column"):
        table.cells = cells.assign(**moved).reset_index(drop=True)


def _may_hold_ids(levels: list[pd.Index], level: int) -> bool:
    """An unnamed integer index is only a leftover of filtering or sorting."""
    index = levels[level]
    return len(levels) > 1 or index.name is not None or index.inferred_type == "string"


def _convert_column(column: pd.Series, is_key: bool, has_role: bool) -> Any:
    """Text as Arrow strings, and numbers of any Python type, such as Decimal, as floats."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        if is_key and column.cat.categories.inferred_type == "string":
            return column
        column = pd.Series(np.asarray(column), column.index, name=column.name)
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if column.dtype.kind not in "OUS" or (is_key and kind in ("integer", "boolean")):
        return column
    if kind in _NUMERIC_TYPES and not (is_key and kind == "decimal"):
        return column.astype(object).where(column.notna(), np.nan).astype(np.float64)
    if kind == "string":
        return column.astype(STRING_DTYPE)
    if kind in ("date", "datetime", "timedelta", "period"):
        return column
    first_value = column.dropna().iloc[0]
    if has_role and not isinstance(first_value, tuple) and pd.api.types.is_list_like(first_value):
        raise InputError(
            f"Column {column.name!r} contains nested values, such as {str(first_value)[:40]}. "
            "Store one number or string in each cell."
        )
    return column.map(str, na_action="ignore").astype(STRING_DTYPE)
