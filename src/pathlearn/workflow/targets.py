"""Check and tabulate targets, and tell classes from numbers."""

from collections.abc import Sized
from typing import Any, Literal

import numpy as np
import pandas as pd

from pathlearn.data.labeled_arrays import join_keys
from pathlearn.data.layout import unflatten_samples
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.io.dataset import Dataset
from pathlearn.io.labels import match_spellings
from pathlearn.preprocessing.class_target import find_class_indices
from pathlearn.preprocessing.inputs import read_input
from pathlearn.preprocessing.label_tables import as_table
from pathlearn.runtime.arrays import Array
from pathlearn.workflow.callbacks import NoteCallback

type Task = Literal["auto", "regression", "classification"]

# An integer target with more distinct values, or fewer labels for each, is taken as a count.
_MAX_INTEGER_CLASS_COUNT = 20
_MIN_LABELS_PER_CLASS = 3


def tabulate_targets(X: Any, y: Any, causal: bool) -> Array:
    """Shape (entries, columns), for the labels or predictions ``y`` of ``X``."""
    if isinstance(y, Paths):
        return y.values
    if not isinstance(y, Sized) or len(y) == 0:
        raise InputError("The target is a scalar or is empty. Give one value for each sample.")
    has_sample_axis = causal and not read_input(X, causal).lacks_sample_axis(y)
    try:
        return as_table(y, has_sample_axis)
    except ValueError:
        remedy = "Give a value at each time." if causal else "Give each the same number of values."
        raise InputError(f"The targets' shapes do not match the samples. {remedy}") from None


def has_class_target(dataset: Dataset, task: Task) -> bool:
    """With ``task="auto"``, text and a few distinct integers are classes."""
    if dataset.y is None:
        raise InputError("The file has no target. Give one with labels.")
    if task == "auto" and dataset.declares_classes is not None:
        return dataset.declares_classes
    table = tabulate_targets(dataset.X, dataset.y, bool(dataset.columns.causal))
    labels = table[~pd.isna(table)]
    is_text = table.dtype.kind not in "biuf"
    if task == "regression":
        if is_text and pd.to_numeric(pd.Series(labels), errors="coerce").hasnans:
            raise InputError('The target holds text. Use task="classification", or correct it.')
        return False
    if task == "classification" or is_text:
        return True
    if table.shape[1] > 1 or isinstance(dataset.y, Paths):
        return False
    max_class_count = min(_MAX_INTEGER_CLASS_COUNT, len(labels) / _MIN_LABELS_PER_CLASS)
    return 1 < len(np.unique(labels)) <= max_class_count and bool((labels % 1 == 0).all())


def count_missing_targets(dataset: Dataset, on_note: NoteCallback) -> None:
    """Say how many samples lack each target. Causal targets and curves may simply have gaps."""
    X, y = dataset.X, dataset.y
    if len(y) != len(X):
        raise InputError(f"The file has {len(X)} samples and {len(y)} targets. Give one for each.")
    if dataset.columns.causal or isinstance(y, Paths):
        return
    counts = pd.isna(as_table(y, causal=False)).sum(axis=0)
    names = dataset.columns.targets
    for index in np.flatnonzero(counts):
        subject = f"The target {names[index]!r}" if len(names) == len(counts) else "The target"
        if counts[index] == len(X):
            raise InputError(f"{subject} is empty for every sample. Fill it in.")
        on_note(
            f"{subject} is missing for {counts[index]:,} of {len(X):,} samples, and is fitted on "
            "the others."
        )


def join_class_targets(dataset: Dataset) -> Any:
    """Several class targets become one, whose classes are the combinations, such as "yes/no"."""
    causal = bool(dataset.columns.causal)
    if dataset.y is None or len(dataset.columns.targets) < 2:
        return dataset.y
    table = pd.DataFrame(tabulate_targets(dataset.X, dataset.y, causal))
    for name, (_, column) in zip(dataset.columns.targets, table.items(), strict=True):
        numbers = pd.to_numeric(column.dropna(), errors="coerce")
        if not numbers.hasnans and (numbers % 1).any():
            raise InputError(
                f"The target {name!r} is a number, and another is a class. Fit one model for each "
                "target=."
            )
    texts = table.map(lambda label: f"{label:.0f}" if isinstance(label, float) else label)
    labels = np.where(table.isna().any(axis=1), None, join_keys(list(texts.to_numpy().T)))  # type: ignore[call-overload]
    return unflatten_samples(labels, dataset.X.offsets) if causal else labels


def match_classes(labels: Array, classes: Array) -> Array:
    """``labels`` as the model spells its ``classes``: 1 for "1", or "High" for "high"."""
    codes, values = pd.factorize(labels.ravel())
    values = np.array(values, object)
    if all(isinstance(value, str) for value in (*values, *classes)):
        values[:] = match_spellings(values.tolist(), classes.tolist())
    indices = find_class_indices(values, classes)
    values[indices >= 0] = classes[indices[indices >= 0]]
    return np.asarray(np.array([*values, None], object)[codes].reshape(labels.shape))
