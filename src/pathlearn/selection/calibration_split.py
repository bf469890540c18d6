"""Hold out the data that calibrate bands, and find whether they are independent of the rest."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from pathlearn.data.paths import Paths
from pathlearn.preprocessing.encoder import LabeledData
from pathlearn.preprocessing.inputs import read_input
from pathlearn.preprocessing.label_tables import as_table
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.holdout import Holdout, hold_out, split_into_folds
from pathlearn.selection.replicates import find_replicates
from pathlearn.selection.splitter import Splitter, check_groups


class CalibrationSplit(NamedTuple):
    data: LabeledData  # Without the samples that have the weight zero or no label.
    holdout: Holdout
    sample_indices: Array | None  # Of ``data``, in the user's data. None stands for all samples.
    has_leak: bool  # Copies or replicates are on both sides, since too few samples are distinct.
    folds: list[Holdout]  # Empty unless ``holdout`` has too few units, and these have enough.
    unit_count: int  # The most that either could calibrate on.

    def find_train_indices(self, holdout: Holdout) -> Array | None:
        """Those of a split of ``data``, in the user's data."""
        if holdout.train_indices is None or self.sample_indices is None:
            return self.sample_indices if holdout.train_indices is None else holdout.train_indices
        return np.asarray(self.sample_indices[holdout.train_indices])


def split_for_calibration(
    data: LabeledData, splitter: Splitter, fraction: float, required_count: int, seed: Any
) -> CalibrationSplit:
    """If even all units are under ``required_count``, each held-out replicate calibrates."""
    sample_count = len(read_input(data.X, splitter.causal).inputs)
    check_groups(data.groups, sample_count)
    sample_indices = _find_used_samples(data, sample_count, splitter.causal)
    data = LabeledData(*(select_samples(value, sample_indices, sample_count) for value in data))
    holdout = hold_out(data, splitter, fraction, 1, seed)
    folds: list[Holdout] = []
    unit_count = holdout.unit_count
    if fraction and holdout.unit_count < required_count and not holdout.is_series:
        folds = split_into_folds(data, splitter, defaults.FOLD_COUNT, seed)
        unit_count = sum(fold.unit_count for fold in folds)
        folds = folds if unit_count >= required_count else []
    has_leak = False
    if not holdout.is_series and data.groups is None:
        test_count = len(holdout.test.y)
        if holdout.unit_count == test_count:
            has_leak = _has_unsplit_replicates(data.X, splitter.causal)
        elif holdout.unit_count < required_count <= test_count:
            holdout = replace(holdout, representatives=None)
    return CalibrationSplit(data, holdout, sample_indices, has_leak, folds, unit_count)


def select_samples(value: Any, indices: Array | None, sample_count: int) -> Any:
    """Index ``value`` if it has an entry for each sample; return any other as it is."""
    if indices is None or not _has_length(value, sample_count):
        return value
    return _safe_indexing(value, indices)


def _has_length(value: Any, length: int) -> bool:
    is_sized = hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
    return is_sized and not isinstance(value, (str, dict)) and len(value) == length


def _find_used_samples(data: LabeledData, sample_count: int, causal: bool) -> Array | None:
    """None unless some samples have the weight zero or no label, which leaves them out of a fit."""
    if not _has_length(data.y, sample_count):
        return None
    is_used = np.ones(sample_count, bool)
    if _has_length(data.sample_weight, sample_count):
        is_used &= [np.any(weight) for weight in np.asarray(data.sample_weight, object)]
    if not (causal or isinstance(data.y, Paths)):
        is_used &= ~pd.isna(as_table(data.y, causal)).all(axis=1)
    return None if is_used.all() or not is_used.any() else np.flatnonzero(is_used)


def _has_unsplit_replicates(X: Any, causal: bool) -> bool:
    samples = read_input(X, causal).samples
    min_unit_count = defaults.MIN_UNITS_PER_FOLD * defaults.FOLD_COUNT
    if len(samples) > defaults.MAX_SAMPLES_FOR_COPY_SEARCH:
        samples = samples[: defaults.MAX_SAMPLES_FOR_COPY_SEARCH]
    unit_count = len(np.unique(find_replicates(samples, None)))
    return unit_count < min(min_unit_count, len(samples))
