"""Read a data frame as paths and targets."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, Literal

import numpy as np
import pandas as pd

from pathlearn.data.labeled_arrays import is_nested_frame
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError, InputTypeError
from pathlearn.io.conversion import convert_table
from pathlearn.io.dataset import Dataset
from pathlearn.io.partitions import convert_partitions
from pathlearn.io.settings import Columns, ParseOptions, as_list
from pathlearn.io.typed_frames import convert_frame, flatten_column_names
from pathlearn.runtime.cluster import Parts, is_dask

type ColumnNames = Hashable | Sequence[Hashable] | None

_LOCATION = "frame"


def read_frame(
    frame: Any,
    *,
    id: ColumnNames = None,
    time: ColumnNames = None,
    target: ColumnNames = None,
    channels: ColumnNames = None,
    static: ColumnNames = None,
    layout: Literal["auto", "long", "tidy", "wide", "transposed", "points"] = "auto",
    causal: bool | None = None,
    duplicate_times: Literal["first", "last", "mean"] | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
) -> tuple[Any, Any]:
    """Convert a table to paths and aligned targets.

    A *long* table has a row for each observation, and a *tidy* one a row for each observed value,
    with a column that names its channel. A *wide* table has a row for each curve, with the
    positions in headers such as ``850``, ``a12`` or ``980 nm``; a *transposed* one, a column.

    What is left out of the table is named in a warning. The logger "pathlearn" says at the level
    INFO how it was read.

    Parameters
    ----------
    frame : pandas, Polars or Dask DataFrame
        Index levels count as columns, and are the ids and the times unless others are given. A Dask
        frame gives `Lazy` paths and targets, and a path may span several partitions.
    id : column or list of columns, optional
        Identifies the path of each row. Paths are returned in order of first appearance. Without
        ``id``, a long table is one series. In a wide table, rows with one id are replicates.
    time : column or list of columns, optional
        Numbers, dates or periods; or parts, such as a date and a time of day. Without ``time``, a
        long table is read in row order.
    target, static : column or list of columns, optional
        Text in ``static`` is a category, with an indicator "column=level" for each level.
    channels : column or list of columns, optional
        By default, the numbered columns of a wide table, or the remaining numbers and categories of
        a long one. For a tidy table, the columns of the kinds and of the values come first.
    layout : "auto", "long", "tidy", "wide", "transposed" or "points"
        "points" reads the rows of each id as a point cloud, and returns `Measures`.
    causal : bool, optional
        Whether the target of a long table has a value at each point. By default, true if there are
        no ids or the target varies within a path.
    duplicate_times : "first", "last" or "mean", optional
        What to keep where rows with the same id and time conflict. By default that is an error.
    decimal : "." or ",", optional
        The decimal mark of numbers that are held as text, if it is ambiguous.
    date_format : str, optional
        The ``strptime`` format of date strings, if it is ambiguous or uncommon. "number" keeps
        numbers such as 202401 from being read as dates.

    Returns
    -------
    paths : Paths
    y : array (samples,) or (samples, targets), or None without ``target``
        With a value at each point: (samples, length) or (samples, length, targets), or a list of
        arrays for ragged paths. A missing target is NaN, or None among classes.
    """
    if hasattr(frame, "to_pandas") and not is_dask(frame):
        frame = frame.to_pandas()
    if not (isinstance(frame, pd.DataFrame) or (is_dask(frame) and hasattr(frame, "columns"))):
        raise InputTypeError(
            f"frame must be a pandas or Polars DataFrame, not {type(frame).__name__}."
        )
    has_target_axis = pd.api.types.is_list_like(target) and not _is_label(target, frame.columns)
    roles = [_flatten_names(names, frame.columns) for names in (id, time, target, channels, static)]
    columns = Columns.from_arguments(*roles, layout, causal, duplicate_times=duplicate_times)  # type: ignore[call-arg,misc]
    options = ParseOptions(decimal, date_format)
    get_targets = partial(_get_targets, has_target_axis and len(columns.targets) == 1)
    if is_dask(frame):
        convert = partial(_convert_frame, options=options)
        datasets, first_dataset = convert_partitions(Parts(frame.to_delayed()), columns, convert)
        first_dataset.report(_LOCATION)
        return datasets.map(attrgetter("X")), datasets.map(get_targets) if columns.targets else None
    if len(frame) == 0:
        raise InputError("frame has no rows. Provide at least one observation.")
    dataset = _convert_frame(frame, columns, options)
    dataset.report(_LOCATION)
    X = dataset.X
    if isinstance(X, Paths) and dataset.columns.layout != "wide":
        # The arrays may be views of the frame, which the caller could modify later.
        X = X.replace(values=X.values.copy(), times=None if X.times is None else X.times.copy())
    return X, get_targets(dataset)


def _convert_frame(frame: pd.DataFrame, columns: Columns, options: ParseOptions) -> Dataset:
    if len(frame.columns) and any(is_nested_frame(frame.iloc[:1, [index]]) for index in (0, -1)):
        return _convert_nested_frame(frame, columns)
    table = convert_frame(frame, columns, _LOCATION)
    # Labels that a frame holds as text stay text, even if they are digits.
    dtypes = [table.cells[name].dtype for name in columns.targets if name in table.cells]
    has_text_targets = bool(dtypes) and all(dtype.kind == "U" for dtype in dtypes)
    return convert_table(table, replace(columns, classes=has_text_targets), options)


def _convert_nested_frame(frame: pd.DataFrame, columns: Columns) -> Dataset:
    """sktime's layout: each row is a sample, and each cell of a channel holds a series."""
    frame = frame.set_axis(flatten_column_names(frame.columns), axis=1)
    if missing := [name for name in columns.names if name not in frame]:
        raise InputError(f"The frame has no column {missing[0]!r}. Choose from {list(frame)[:12]}.")
    channels = list(columns.channels or (name for name in frame if is_nested_frame(frame[[name]])))
    inputs = frame.set_index(list(columns.id_names)) if columns.id else frame
    paths = Paths(inputs[channels], static=frame[list(columns.static)] if columns.static else None)
    y = frame[list(columns.targets)].to_numpy() if columns.targets else None
    y = y[:, 0] if y is not None and y.shape[1] == 1 else y
    return Dataset(paths, y, replace(columns, causal=False))


def _is_label(name: Any, labels: pd.Index) -> bool:
    """Whether ``name`` is a tuple that stands for one column of a header with several levels."""
    return isinstance(name, tuple) and labels.nlevels == len(name) > 1


def _flatten_names(names: Any, labels: pd.Index) -> Any:
    """The names that columns of several levels have once they are flattened."""
    if labels.nlevels == 1:
        return names
    flat_names = dict(zip(labels, flatten_column_names(labels), strict=True))
    return [
        flat_names.get(name, " ".join(map(str, name)).strip()) if isinstance(name, tuple) else name
        for name in ([names] if _is_label(names, labels) else as_list(names))
    ]


def _get_targets(add_axis: bool, dataset: Dataset) -> Any:
    if not add_axis:
        return dataset.y
    if isinstance(dataset.y, list):
        return [targets[:, None] for targets in dataset.y]
    return np.asarray(dataset.y)[..., None]
