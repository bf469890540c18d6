"""The cells of a file as a data frame, with Arrow strings and line numbers as the index."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pathlearn.runtime.arrays import Array

STRING_DTYPE = pd.ArrowDtype(pa.large_string())
MAX_TEXT_LENGTH = 200  # A longer cell is free text. In a column without a role it is truncated.


def convert_arrow_table(
    table: Any, column_names: list[str], line_numbers: Sequence[int] | Array
) -> pd.DataFrame:
    cells = table.to_pandas(types_mapper={pa.large_string(): STRING_DTYPE}.get)
    cells.columns = pd.Index(column_names, object)
    cells.index = pd.Index(line_numbers, name="line")
    return cells


def describe_row(rows: pd.DataFrame | pd.Series, row_index: Any) -> str:
    """Identify a row in an error message: by its line number in a file, else by its label."""
    label = rows.index[row_index]
    if list(rows.index.names) == ["file", "line"]:
        return f"line {label[1]} of {label[0]}"
    return f"{rows.index.name if rows.index.name in ('line', 'column') else 'row'} {label}"


def drop_empty_rows(cells: pd.DataFrame) -> pd.DataFrame:
    """Return ``cells`` itself if no row is empty."""
    # Numeric columns are the fastest to test, so they come first.
    column_order = np.argsort([dtype.kind not in "iuf" for dtype in cells.dtypes], kind="stable")
    empty_rows = None
    for index in column_order:
        column = cells.iloc[:, index]
        if empty_rows is None:
            empty_rows = np.flatnonzero(_is_blank(column))
        else:
            empty_rows = empty_rows[_is_blank(column.iloc[empty_rows])]
        if not len(empty_rows):
            return cells
    return cells if empty_rows is None else cells.drop(index=cells.index[empty_rows])


def _is_blank(column: pd.Series) -> Array:
    if column.dtype != STRING_DTYPE:
        return np.asarray(column.isna())
    strings = pa.array(column)
    is_blank = pc.or_(pc.equal(pc.binary_length(strings), 0), pc.utf8_is_space(strings))
    return np.asarray(is_blank.fill_null(True))
