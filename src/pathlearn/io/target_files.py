"""Join the targets in a second file to the samples: by id or, if there are no ids, by order."""

import re
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from pathlearn.data.layout import unflatten_samples
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.io.columns import extract_targets
from pathlearn.io.conversion import convert_targets
from pathlearn.io.dataset import Dataset
from pathlearn.io.identifiers import read_ids
from pathlearn.io.layouts.wide import find_curve_columns
from pathlearn.io.names import UNNAMED_PREFIX, find_columns
from pathlearn.io.non_data import drop_summary_rows
from pathlearn.io.settings import Columns, ParseOptions
from pathlearn.io.tables import Table
from pathlearn.io.times import read_times
from pathlearn.preprocessing.pairing import normalize_ids
from pathlearn.runtime.arrays import Array


def find_shared_id(data: Table, targets: Table, columns: Columns) -> str | None:
    """The first column of both files that has no role and differs in each row of ``targets``."""
    if columns.id is not None or data.default_id or not (data.has_header and targets.has_header):
        return None
    names = [name for name in targets.column_names[:3] if not name.startswith(UNNAMED_PREFIX)]
    curve_indices = [
        i
        for group in find_curve_columns(targets, targets.column_names, None)
        for i in group.indices
    ]
    used_indices = [*curve_indices, *find_columns(targets.column_names, columns.names).values()]
    used_names = {targets.column_names[index] for index in used_indices}
    for name in names:
        is_shared = name not in used_names and not name.isdigit() and not data.find_missing([name])
        if is_shared and targets.cells[name].is_unique:
            return name
    return None


def has_curves(table: Table, columns: Columns) -> bool:
    """Whether a file of targets holds a curve for each sample, and not named values."""
    if columns.targets and not table.find_missing(columns.targets):
        return bool(
            columns.time and not columns.causal and not table.find_missing(columns.time_names)
        )
    if columns.time and not table.find_missing(columns.time_names):
        return not columns.causal
    names = [name for name in table.column_names if name not in columns.id_names]
    return not columns.targets and bool(find_curve_columns(table, names, None))


def join_curves(dataset: Dataset, curves: Paths, location: str) -> None:
    if dataset.X.ids is None or curves.ids is None:
        _check_equal_counts(len(curves), dataset, location)
        dataset.y = curves
        return
    curve_ids = normalize_ids(curves.ids)
    if not curve_ids.is_unique:
        duplicate = curve_ids[curve_ids.duplicated()][0]
        raise InputError(f"{location} has several curves for the id {duplicate!r}. Keep only one.")
    indices = _match_ids(dataset.X.ids, curve_ids)
    if (indices < 0).any():
        raise InputError(
            f"{location} has no curve for the id {dataset.X.ids[indices.argmin()]!r}. Add it, or "
            "drop that sample."
        )
    dataset.y = curves[indices]


def join_values(
    dataset: Dataset, table: Table, columns: Columns, options: ParseOptions
) -> tuple[str, ...]:
    """Set ``dataset.y``, with no label for a sample without a row. Return the targets' names."""
    drop_summary_rows(table, [])
    X, has_times = dataset.X, bool(columns.causal)
    id_names = _find_id_columns(table, dataset, columns)
    time_names = list(dataset.columns.time_names) if has_times else []
    if has_times and not time_names:
        raise InputError(
            f"Targets at each time are joined from {table.location} by time. Set time=."
        )
    table.rename_columns([*id_names, *time_names, *columns.targets])
    names = list(columns.targets) or [
        name
        for name in table.column_names
        if name not in (*id_names, *time_names) and not name.startswith(UNNAMED_PREFIX)
    ]
    if not columns.targets and len(names) != 1:
        raise InputError(f"{table.location} has the columns {names[:8]}. Choose with target=.")
    frame = table.cells if columns.classes else table.parse_numbers(names, options.decimal)
    values = extract_targets(convert_targets(table, frame, Columns(targets=tuple(names))), names)
    ids = read_ids(table, id_names) if id_names else None
    if ids is None and not has_times:
        _check_equal_counts(len(values), dataset, table.location)
        indices = np.arange(len(values))
    else:
        times = read_times(table, time_names, ids, options) if has_times else None
        indices = _match_rows(dataset, ids, times, values, table.location)
    y = values[indices]
    y[indices < 0] = None if y.dtype == object else np.nan
    y = y[:, 0] if len(names) == 1 else y
    dataset.y = unflatten_samples(y, X.offsets) if has_times else y
    dataset.notes += table.notes
    return tuple(names)


def _find_id_columns(table: Table, dataset: Dataset, columns: Columns) -> list[str]:
    """Those of the data or, under another name, the column that has the most of their ids."""
    if dataset.X.ids is None:
        return []
    if dataset.id_names and not table.find_missing(dataset.id_names):
        return list(dataset.id_names)
    used_indices = find_columns(
        table.column_names, [*columns.targets, *columns.time_names]
    ).values()
    names = [name for index, name in enumerate(table.column_names[:8]) if index not in used_indices]
    counts = {
        name: (_match_ids(dataset.X.ids, normalize_ids(table.cells[name]).unique()) >= 0).sum()
        for name in names
    }
    if len(table.column_names) == 1:
        return []
    if not any(counts.values()):
        raise InputError(
            f"No column of {table.location} has the samples' ids, such as {dataset.X.ids[0]!r}. "
            f"Its first columns are {table.column_names[:8]}. Add the ids."
        )
    return [max(counts, key=counts.__getitem__)]


def _match_rows(
    dataset: Dataset, ids: pd.Series | None, times: Array | None, values: Array, location: str
) -> Array:
    """For each sample, or each point if there are ``times``, its row of ``values``, or -1."""
    X = dataset.X
    expected: list[Any] = [np.zeros(len(X), int)]
    actual: list[Any] = [np.zeros(len(values), int)]
    if ids is not None:
        codes, unique_ids = normalize_ids(ids).factorize()
        expected, actual = [_match_ids(X.ids, unique_ids)], [codes]
    if times is not None:
        expected, actual = [expected[0].repeat(X.lengths), X.times], [*actual, times]
    keys = pd.MultiIndex.from_arrays(actual)
    is_new = ~pd.DataFrame(values).assign(key=keys.factorize()[0]).duplicated().to_numpy()
    rows = np.flatnonzero(is_new)
    if not keys[rows].is_unique:
        row = rows[keys[rows].duplicated().argmax()]
        key = f"the id {ids.iloc[row]!r}" if ids is not None else f"the time {actual[-1][row]}"
        raise InputError(f"{location} has different targets for {key}. Keep only one.")
    indices = np.append(rows, -1)[keys[rows].get_indexer(pd.MultiIndex.from_arrays(expected))]
    if (indices < 0).all():
        raise InputError(
            f"{location} has no row for any sample. Use the same ids and times in both files."
        )
    if unused_count := len(rows) - len(np.unique(indices[indices >= 0])):
        dataset.left_out[f"{unused_count:,} rows of {location}"] = "no such sample"
    return np.asarray(indices)


def _match_ids(ids: Array, known_ids: pd.Index) -> Array:
    """Each id's index, or -1. A file's name matches with or without its directory and extension."""
    keys = normalize_ids(ids)
    indices = known_ids.get_indexer(keys)
    for shorten in (_get_file_name, _get_file_stem):
        if (indices < 0).all():
            short_ids, short_known_ids = keys.map(shorten), known_ids.map(shorten)
            if short_known_ids.is_unique and short_ids.nunique() == keys.nunique():
                indices = short_known_ids.get_indexer(short_ids)
    return np.asarray(indices)


def _get_file_name(id: str) -> str:
    return PurePosixPath(id.replace("\\", "/")).name


def _get_file_stem(id: str) -> str:
    return re.sub(r"(\.[A-Za-z]\w{1,6})+$", "", _get_file_name(id))


def _check_equal_counts(count: int, dataset: Dataset, location: str) -> None:
    if count != len(dataset.X):
        raise InputError(
            f"{location} has {count} targets for {len(dataset.X)} samples. Provide one for each "
            "sample, or name the column of ids with id=."
        )
