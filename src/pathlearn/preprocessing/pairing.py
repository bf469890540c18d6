"""Pair labels with samples: by id if a pandas index holds ids, and otherwise by position."""

from functools import partial
from typing import Any

import numpy as np
lazy import pandas as pd

from pathlearn.data.labeled_arrays import flatten_index, has_axis_labels, is_panel_frame
from pathlearn.data.lazy import Lazy
from pathlearn.data.paths import read_paths
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.cluster import is_dask


def pair_labels(X: Any, labels: Any, name: str = "y") -> Any:
    """``labels`` in the order of the samples of ``X``."""
    if is_dask(labels) and not hasattr(labels, "chunks"):
        labels = labels.compute()  # A Dask series has only one value for each sample.
    if hasattr(labels, "data_matrix"):
        return read_paths(labels, name, "samples")[0]
    if not hasattr(labels, "iloc"):
        return labels
    if is_panel_frame(X) and is_panel_frame(labels):
        values = read_paths(labels.reindex(X.index), name, "samples")[0]
        return [path if labels.ndim == 2 else path[:, 0] for path in values]
    if not _holds_ids(labels.index):
        return labels
    if isinstance(X, Lazy):
        first_part = X.parts.compute_first()
        is_by_id = _find_rows(_get_ids(first_part), labels.index, name) is not None
        return X.map(partial(_select_part, labels, name)) if is_by_id else labels
    if hasattr(X, "iloc") and not has_axis_labels(X):
        # Shifted labels of a table or a series may have other dates, so only a reordering counts.
        is_reordered = (
            X.index.is_unique and len(X) == len(labels) and X.index.isin(labels.index).all()
        )
        return labels.reindex(X.index) if is_reordered else labels
    rows = _find_rows(_get_ids(X), labels.index, name)
    return labels if rows is None else labels.iloc[rows]


def normalize_ids(ids: Any) -> pd.Index:
    """Strings, so that the id 7 of a frame equals the "7" of a text file, and 7.0."""
    index = pd.Index(np.asarray(ids))
    if index.dtype.kind == "f" and (index.to_numpy() % 1 == 0).all():
        index = index.astype(np.int64)
    return pd.Index([" ".join(str(id).split()) for id in index], object)


def _holds_ids(index: Any) -> bool:
    return any(name is not None for name in index.names) or index.inferred_type == "string"


def _get_ids(X: Any) -> Array | None:
    if has_axis_labels(X):
        X = read_paths(X, "X", "samples")[0]
    first_input = X.parts[0] if isinstance(getattr(X, "parts", None), list) else X
    return getattr(first_input, "ids", None)


def _find_rows(ids: Array | None, index: Any, name: str) -> Array | None:
    """The row of ``index`` for each id; None if it has none of them."""
    if ids is None:
        return None
    expected, actual = normalize_ids(ids), normalize_ids(flatten_index(index))
    if expected.equals(actual):
        return np.arange(len(ids))
    is_found = expected.isin(actual)
    if not is_found.any():
        return None
    if not is_found.all():
        raise InputError(
            f"The index of {name} holds the samples' ids, but lacks {expected[~is_found][0]!r} and "
            f"{(~is_found).sum() - 1} more. Add them, reorder {name} before splitting the data "
            f"with {name}.loc[X.ids], or pass {name}.to_numpy() to pair by position."
        )
    if not actual.is_unique:
        raise InputError(
            f"The index of {name} repeats the id {actual[actual.duplicated()][0]!r}. Keep one row "
            f"for each id, or pass {name}.to_numpy() to pair by position."
        )
    return np.asarray(actual.get_indexer(expected))


def _select_part(labels: Any, name: str, samples: Any) -> Array:
    rows = _find_rows(_get_ids(samples), labels.index, name)
    if rows is None:
        raise InputError(f"The index of {name} lacks the id {samples.ids[0]!r}. Add it.")
    return np.asarray(labels.iloc[rows])
