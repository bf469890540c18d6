"""The rows of a backtest in time, and the data that a fit may see at each step."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from pathlearn.data.layout import unflatten_samples
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.preprocessing.encoder import LabeledData
from pathlearn.preprocessing.inputs import InputBatch, get_paths
from pathlearn.preprocessing.label_tables import as_table
from pathlearn.runtime.arrays import Array, concatenate_ranges
from pathlearn.selection.horizon import infer_horizon
from pathlearn.selection.window_order import find_window_order, get_end_dates


@dataclass(frozen=True)
class ForecastRows:
    """A row is a point of a causal series, or a window."""

    X: Any
    batch: InputBatch
    series_ids: Array
    positions: Array  # In points, along the row's own series.
    steps: Array  # On the calendar that all series share.
    times: Array  # The user's stamps, or else the steps.

    @classmethod
    def from_input(cls, X: Any, batch: InputBatch) -> Self:
        samples = batch.samples
        if batch.causal:
            series_ids = np.arange(len(samples)).repeat(samples.lengths)
            positions, stamps = (
                concatenate_ranges(0, samples.lengths),
                get_paths(batch.inputs).times,
            )
        else:
            (series_ids, positions), stamps = find_window_order(samples), get_end_dates(samples)
            if stamps is not None and not series_ids.any() and np.ptp(positions) < len(positions):
                positions = np.unique(stamps, return_inverse=True)[1]
        steps = np.unique(positions if stamps is None else stamps, return_inverse=True)[1]
        return cls(X, batch, series_ids, positions, steps, steps if stamps is None else stamps)

    def group_by_series(self) -> list[Array]:
        """The rows of each series, in the order of time."""
        order = np.lexsort((self.steps, self.series_ids))
        return np.split(order, np.flatnonzero(np.diff(self.series_ids[order])) + 1)

    def find_earlier_rows(self, lag: int) -> Array:
        """For each row, the latest of its series that is at least ``lag`` points earlier, or -1."""
        earlier_rows = np.empty(len(self.steps), int)
        for rows in self.group_by_series():
            positions = self.positions[rows]
            indices = np.searchsorted(positions, positions - lag, side="right") - 1
            earlier_rows[rows] = np.where(indices >= 0, rows[indices], -1)
        return earlier_rows

    def find_label_steps(self, horizon: int) -> Array:
        """The step at which each row's label becomes known."""
        label_steps = np.empty(len(self.steps))
        for rows in self.group_by_series():
            positions = self.positions[rows]
            indices = np.searchsorted(positions, positions + horizon)
            # A series that ends early has its last labels by as many steps after its end.
            overshoots = np.maximum(positions + horizon - positions[-1], 0)
            label_steps[rows] = self.steps[rows][indices.clip(max=len(rows) - 1)] + overshoots
        return label_steps

    def find_known_rows(self, label_steps: Array, step: int) -> Array:
        """A mask of the rows that a fit at ``step`` may learn from."""
        return np.asarray((self.steps < step) & (label_steps <= step))

    def count_delayed_rows(self, horizon: int) -> int:
        """How many rows later along its series a label is known, at most; and at least 1."""
        counts = [
            np.searchsorted(self.positions[rows], self.positions[rows] + horizon)
            - np.arange(len(rows))
            for rows in self.group_by_series()
        ]
        return max(int(np.concatenate(counts).max()), 1)

    def infer_horizon(self, labels: Array, step_count: int) -> int:
        """In points, from the first ``step_count`` steps' labels, and the unlabeled end."""
        is_labeled, is_early = ~np.isnan(labels).all(axis=1), self.steps < step_count
        series_rows = self.group_by_series()
        tail = min(int(is_labeled[rows][::-1].argmax()) for rows in series_rows)
        early_rows = [rows[is_early[rows]] for rows in series_rows]
        tables = np.full((labels.shape[1], len(early_rows), max(map(len, early_rows))), np.nan)
        for index, rows in enumerate(early_rows):
            tables[:, index, : len(rows)] = labels[rows].T
        strides = np.concatenate([np.diff(self.positions[rows]) for rows in early_rows])
        stride = int(np.median(strides)) if len(strides) else 1
        return max(infer_horizon(table, tail) for table in tables) * max(stride, 1)

    def select_training_data(self, labels: Array, is_known: Array, step: int) -> LabeledData:
        """The input before ``step``, with the ``labels`` (rows, ...) that are known."""
        if not self.batch.causal:
            rows = np.flatnonzero(is_known)
            rows = rows[self.steps[rows].argsort(kind="stable")]
            return LabeledData(_safe_indexing(self.X, rows), labels[rows])
        labels = labels.astype(np.float64 if labels.dtype.kind in "biuf" else object)
        labels[~is_known] = np.nan
        paths, rows = self._select_prefixes(step)
        return LabeledData(paths, unflatten_samples(labels[rows], paths.offsets))

    def predict_steps(self, estimator: Any, start: int, stop: int) -> tuple[Array, Array]:
        """The rows at these steps, and their forecasts (rows, columns)."""
        if not self.batch.causal:
            rows = np.flatnonzero((start <= self.steps) & (self.steps < stop))
            return rows, as_table(estimator.predict(_safe_indexing(self.X, rows)), causal=False)
        paths, rows = self._select_prefixes(stop)
        is_new = self.steps[rows] >= start
        return rows[is_new], as_table(estimator.predict(paths), causal=True)[is_new]

    def _select_prefixes(self, stop: int) -> tuple[Paths, Array]:
        """The series that have begun before the step ``stop``, up to there, and their rows."""
        paths, is_selected = get_paths(self.batch.inputs), self.steps < stop
        lengths = np.bincount(self.series_ids[is_selected], minlength=len(paths))
        begun, lengths = paths[lengths > 0], lengths[lengths > 0]
        prefixes = begun.take_points(concatenate_ranges(begun.offsets[:-1], lengths), lengths)
        return prefixes, np.flatnonzero(is_selected)


def read_row_labels(y: Any, batch: InputBatch) -> Array:
    """Shape (rows,) or (rows, targets), in the labels' own dtype."""
    if y is None or isinstance(y, Paths):
        raise InputError("A backtest needs y, with numbers or classes. Give a column as target=.")
    if not batch.causal or batch.lacks_sample_axis(y):
        labels = _convert_labels(y)
        is_matched = labels.ndim > 0 and len(labels) == len(batch.prediction_points)
    else:
        series = [np.atleast_1d(_convert_labels(labels)) for labels in _iterate_series(y)]
        is_matched = list(map(len, series)) == batch.samples.lengths.tolist()
        labels = np.concatenate(series) if is_matched else np.empty(0)
    if not is_matched or labels.ndim > 2:
        raise InputError(
            f"y must have a label, or NaN, for each of the {len(batch.prediction_points)} "
            f"{'points' if batch.causal else 'rows'} of X. For a label at each point of a series, "
            "pass an estimator with causal=True."
        )
    return labels


def _iterate_series(y: Any) -> Any:
    return y.to_numpy() if isinstance(y, pd.DataFrame) else y


def _convert_labels(y: Any) -> Array:
    """Text becomes objects, or NumPy would turn a NaN among strings into the class "nan"."""
    labels = np.asarray(y)
    return np.asarray(y, object) if labels.dtype.kind == "U" else labels
