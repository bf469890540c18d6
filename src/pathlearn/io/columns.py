"""A table whose columns are converted and have their roles: what a layout reads."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pathlearn.errors import InputError
from pathlearn.io.cells import describe_row
from pathlearn.runtime.arrays import Array

_MAX_SEPARATE_COLUMN_COUNT = 4


@dataclass(frozen=True)
class ConvertedTable:
    """Channels and covariates are numeric. Each target is numeric, or categorical."""

    frame: pd.DataFrame
    ids: pd.Series | None
    times: Array | None
    channels: list[str]
    static: list[str]
    targets: list[str]


class Samples(NamedTuple):
    X: Any
    y: Any  # Without an axis of targets if there is only one.
    causal: bool = False
    point_indices: Array | slice = slice(None)  # For each row, its index in ``X.values``.


def extract_floats(frame: pd.DataFrame, column_names: list[Any]) -> Array:
    """Return the columns as floats, shape (rows, columns), with NaN for empty cells."""
    # Selecting columns as a frame has a fixed cost that exceeds all else in a small file.
    is_narrow = len(column_names) <= _MAX_SEPARATE_COLUMN_COUNT
    parts = [frame[name] for name in column_names] if is_narrow else [frame[column_names]]
    dtypes = [part.dtype for part in parts] if is_narrow else parts[0].dtypes.tolist()
    for name, dtype in zip(column_names, dtypes, strict=True):
        if dtype.kind not in "biuf":
            raise InputError(f"Column {name!r} contains dates. Pass time={name!r}, or exclude it.")
    float_dtype = np.float32 if set(dtypes) == {np.dtype(np.float32)} else np.float64
    options = {} if all(isinstance(d, np.dtype) for d in dtypes) else {"na_value": np.nan}
    arrays = [part.to_numpy(float_dtype, **options) for part in parts]
    values: Array = np.column_stack(arrays) if is_narrow else arrays[0]
    if np.isinf(values).any():
        row_index, column_index = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f"Column {column_names[column_index]!r} is infinite in "
            f"{describe_row(frame, row_index)}. Correct the value, or leave the cell empty."
        )
    return values


def extract_targets(frame: pd.DataFrame, column_names: list[Any]) -> Array:
    """Return the columns, shape (rows, columns): floats if all are numeric, else objects."""
    if all(frame[name].dtype.kind in "biuf" for name in column_names):
        return np.require(extract_floats(frame, column_names), requirements=["OWNDATA"])
    table = frame[column_names]
    values = np.array(table, object)
    values[table.isna()] = None
    return values
