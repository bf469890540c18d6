"""Recognize a table with a curve in each column, and turn it into a wide one."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pathlearn.data.headers import find_numbered_columns, is_monotonic
from pathlearn.errors import InputError
from pathlearn.io.cells import STRING_DTYPE
from pathlearn.io.names import (
    UNNAMED_PREFIX,
    check_unique_names,
    fill_empty_names,
    find_columns,
    is_position_name,
)
from pathlearn.io.row_types import parse_number
from pathlearn.io.settings import Columns
from pathlearn.io.tables import Table
from pathlearn.runtime.arrays import Array

_INSPECTED_ROW_COUNT = 60
_INSPECTED_COLUMN_COUNT = 12
_MIN_ROWS_FOR_SMOOTHNESS = 8
_SMOOTHNESS_RATIO = 2.0
_MAX_LABEL_ROW_COUNT = 10


def is_transposed(table: Table, columns: Columns) -> bool:
    """The first column must run in one direction, as positions do, and more must point to it."""
    is_refit = columns.layout == "wide" and columns.stems is not None  # A model of either kind.
    if not (columns.layout == "auto" or is_refit):
        return columns.layout == "transposed"
    table = _drop_row_numbers(table)
    names = table.column_names
    if columns.causal or table.default_time or len(table.cells) < 3 or len(names) < 2:
        return False
    matches = find_columns(names, columns.names)
    lacks_id = any(name not in matches for name in columns.id_names)
    if any(index > 0 or name not in columns.time_names for name, index in matches.items()):
        return False
    if columns.time and not lacks_id:
        return False
    first_cells = table.cells.iloc[:_INSPECTED_ROW_COUNT, 0].tolist()
    positions = _parse_numbers([first_cells])[0]
    is_position = np.isfinite(positions)
    if not (3 <= is_position.sum() >= len(positions) - _MAX_LABEL_ROW_COUNT):
        return False
    if not is_monotonic(positions[is_position]):
        return False
    missing = [name for name in columns.names if name not in (*matches, *columns.id_names)]
    if missing:  # The targets may be rows, labeled in the first column.
        labels = table.cells.iloc[:, 0].map(str).tolist()
        return len(find_columns(labels, missing)) == len(missing) and table.has_header
    rows = table.cells.iloc[:_INSPECTED_ROW_COUNT, -_INSPECTED_COLUMN_COUNT:]
    rows = rows.drop(columns=names[0], errors="ignore")
    smoothness = _compare_smoothness(_parse_numbers(rows.to_numpy(object)[is_position].tolist()))
    if is_position_name(names[0]):
        return bool(smoothness > 1 / _SMOOTHNESS_RATIO)
    is_smooth = smoothness > _SMOOTHNESS_RATIO and is_position.sum() >= _MIN_ROWS_FOR_SMOOTHNESS
    if is_smooth and not table.has_header and len(names) > 2 and not is_refit:
        raise InputError(
            f"{table.location} has no header, and its first column runs in one direction. Pass "
            'layout="transposed" for a curve in each column, time=0 for one series, or '
            'layout="wide" for a curve in each row.'
        )
    is_counter = (
        positions[is_position][0] in (0, 1) and (np.diff(positions[is_position]) == 1).all()
    )
    has_sample_names = lacks_id or bool(find_numbered_columns(names[1:], max(len(names) // 2, 3)))
    return bool(is_smooth and table.has_header and has_sample_names and not is_counter)


def transpose_table(table: Table, decimal: str | None) -> Table:
    """The first column becomes the header, and the header the column of ids."""
    table = _drop_row_numbers(table)
    first_name, *names = table.column_names
    ids = [name for name in names if not (name.startswith(UNNAMED_PREFIX) and table.is_empty(name))]
    labels = table.cells[first_name]
    header = fill_empty_names(labels.astype(object).fillna("").tolist())
    cells = table.cells[ids]
    if all(dtype.kind in "iuf" for dtype in cells.dtypes):
        transposed = pd.DataFrame(cells.to_numpy(np.float64).T, columns=header)
    else:
        numeric = {
            name: cells[name].map(_format_number) for name in ids if cells[name].dtype.kind in "iuf"
        }
        strings = cells.assign(**numeric).to_numpy(object).T
        transposed = pd.DataFrame(strings, columns=header).astype(STRING_DTYPE)
    check_unique_names([*header, "id"], f"The first column of {table.location}")
    transposed["id"] = pd.array(ids, STRING_DTYPE)
    transposed.index = pd.RangeIndex(2, len(ids) + 2, name="column")
    # Positions that were parsed as floats are written with a decimal point.
    mark = "." if labels.dtype.kind in "iuf" else decimal or table.decimal
    return replace(table, cells=transposed, decimal=mark, has_header=True, default_id=("id",))


def _drop_row_numbers(table: Table) -> Table:
    """pandas and R write them as an unnamed first column, before the positions."""
    if not table.column_names[0].startswith(UNNAMED_PREFIX) or table.cells.shape[1] < 3:
        return table
    first, second = _parse_numbers(
        table.cells.iloc[:_INSPECTED_ROW_COUNT, :2].to_numpy(object).T.tolist()
    )
    is_counter = first[0] in (0, 1) and (np.diff(first) == 1).all()
    return (
        replace(table, cells=table.cells.iloc[:, 1:])
        if is_counter and is_monotonic(second)
        else table
    )


def _format_number(value: float) -> str:
    """Never with three decimals, where the point could separate thousands."""
    return "" if np.isnan(value) else f"{value:.17e}"


def _parse_numbers(rows: list[list[object]]) -> Array:
    return np.array([[parse_number(str(cell)) for cell in row] for row in rows], float)


def _compare_smoothness(values: Array) -> float:
    """The mean second difference along a row over that down a column; infinite for one column."""
    order = 2 if min(values.shape) > 2 else 1
    steps = [np.abs(np.diff(values, order, axis)) for axis in (1, 0)]
    across, down = (step[np.isfinite(step)] for step in steps)
    if not len(down):
        return 0.0
    return float(across.mean() / max(down.mean(), 1e-300)) if len(across) else np.inf
