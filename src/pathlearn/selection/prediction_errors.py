"""Compare any estimator's predictions with labels, for calibration and for adaptation."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.predictors.calibration import ArrivedErrors, SeriesMemory
from pathlearn.predictors.prediction_sets import compute_log_losses
from pathlearn.predictors.seen_labels import SeenLabels, combine_hashes, hash_rows
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.label_tables import as_table, get_predict_options, read_numeric_table
from pathlearn.runtime.arrays import Array
from pathlearn.selection.window_order import find_window_order


class EntryTable(NamedTuple):
    """An entry is a sample, or a point of a causal path or of an output curve."""

    values: Array  # (entries, columns), NaN without a label.
    offsets: Array  # Each sample's first entry, and the number of entries.

    def get_row_offsets(self, causal: bool) -> Array:
        """Like ``offsets``, for the prediction points."""
        return np.arange(len(self.values) + 1) if causal else self.offsets

    def compute_row_maxima(self, causal: bool) -> Array:
        """The largest absolute value at each prediction point."""
        return np.fmax.reduceat(np.abs(self.values), self.get_row_offsets(causal)[:-1])


def read_label_table(estimator: Any, y: Any, batch: InputBatch) -> EntryTable:
    """Classes become indices into the fitted ``estimator``'s, with -1 for an unknown one."""
    row_count = len(batch.prediction_points)
    if not batch.causal and len(y) != row_count:
        raise InputError(
            f"X has {row_count} samples and y has {len(y)}. Give one label for each, NaN for none."
        )
    if not is_classifier(estimator):
        return EntryTable(*read_numeric_table(y, batch))
    if batch.causal:
        # Objects, or NumPy would turn a NaN among strings into the class "nan".
        y = [np.asarray(labels, object) for labels in ([y] if batch.lacks_sample_axis(y) else y)]
    labels = as_table(y if batch.causal else np.asarray(y, object), batch.causal)
    if labels.shape != (row_count, 1):
        raise InputError(
            f"y has shape {labels.shape} for {row_count} predictions. Give one class for each."
        )
    indices = pd.Index(estimator.classes_, dtype=object).get_indexer(labels[:, 0])
    offsets = batch.samples.offsets if batch.causal else np.arange(row_count + 1)
    return EntryTable(np.where(pd.isna(labels), np.nan, indices[:, None]), offsets)


def predict_probabilities(estimator: Any, X: Any, batch: InputBatch) -> Array:
    """Shape (prediction points, classes)."""
    return as_table(estimator.predict_proba(X), batch.causal and not batch.is_single_series)


def compute_errors(estimator: Any, X: Any, y: Any, batch: InputBatch) -> EntryTable:
    """Signed errors or, for a classifier, log losses."""
    labels = read_label_table(estimator, y, batch)
    if is_classifier(estimator):
        return compare_classes(labels, predict_probabilities(estimator, X, batch))
    predicted = estimator.predict(X, **get_predict_options(y, batch.causal))
    return compare_numbers(labels, read_numeric_table(predicted, batch)[0])


def compare_numbers(labels: EntryTable, y_pred: Array) -> EntryTable:
    if labels.values.shape != y_pred.shape:
        raise InputError(
            f"y has shape {labels.values.shape} as a table, and the predictions {y_pred.shape}. "
            "Give the training targets, with NaN for no label."
        )
    if np.isinf(labels.values).any():
        raise InputError("Input y contains infinity. Write NaN where there is no label.")
    return EntryTable(labels.values - y_pred, labels.offsets)


def compare_classes(labels: EntryTable, probabilities: Array) -> EntryTable:
    is_true_class = labels.values == np.arange(probabilities.shape[1])
    losses = compute_log_losses((probabilities * is_true_class).sum(axis=1, keepdims=True))
    return EntryTable(np.where(np.isnan(labels.values), np.nan, losses), labels.offsets)


def hash_inputs(matched: InputBatch) -> Array:
    """A hash of each point or window, before its gaps are filled."""
    hashes = hash_rows(matched.samples.values)
    return hashes if matched.causal else np.add.reduceat(hashes, matched.samples.offsets[:-1])


def compute_row_keys(matched: InputBatch, labels: EntryTable) -> Array:
    """A hash of each point or window together with its label."""
    row_starts = labels.get_row_offsets(matched.causal)[:-1]
    label_hashes = np.add.reduceat(hash_rows(labels.values), row_starts)
    return combine_hashes(hash_inputs(matched), label_hashes)


def find_series_rows(matched: InputBatch) -> tuple[list[Array], Array]:
    """The prediction points of each series in the order of time, and each one's position there."""
    samples = matched.samples
    if matched.causal:
        series_rows = samples.split(np.arange(len(samples.values)))
    else:
        series_ids, ends = find_window_order(samples)
        order = np.lexsort((ends, series_ids))
        series_rows = np.split(order, np.flatnonzero(np.diff(series_ids[order])) + 1)
    positions = np.empty(len(matched.prediction_points), int)
    for rows in series_rows:
        positions[rows] = np.arange(len(rows))
    return series_rows, positions


def record_seen_labels(
    matched: InputBatch, labels: EntryTable, test_keys: Array, test_errors: Array
) -> SeenLabels:
    """For all rows of a fit, given the keys and absolute errors of its held-out rows."""
    keys = compute_row_keys(matched, labels)
    errors = np.full((len(keys), test_errors.shape[1]), np.nan)
    if matched.causal:  # The test side has all rows.
        errors = test_errors
    else:
        distinct_keys, first_indices = np.unique(test_keys, return_index=True)
        indices = pd.Index(distinct_keys).get_indexer(keys)
        errors[indices >= 0] = test_errors[first_indices[indices[indices >= 0]]]
    is_labeled = ~np.isnan(labels.compute_row_maxima(matched.causal)).all(axis=1)
    positions = find_series_rows(matched)[1]
    return SeenLabels.from_rows(keys[is_labeled], positions[is_labeled], errors[is_labeled])


def collect_arrived_errors(
    memory: SeriesMemory, matched: InputBatch, labels: EntryTable, errors: EntryTable
) -> ArrivedErrors:
    series_rows, positions = find_series_rows(matched)
    row_errors = memory.seen_labels.replace_errors(
        errors.compute_row_maxima(matched.causal), compute_row_keys(matched, labels), positions
    )
    return ArrivedErrors(row_errors, series_rows, memory.horizon)


def is_curve_target(y: Any, batch: InputBatch) -> bool:
    return isinstance(y, Paths) and not batch.causal
