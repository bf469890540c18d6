"""Apply the splitter to a user's own X and y, for any estimator to fit and to be tested on."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from pathlearn.data.checks import as_floats
from pathlearn.data.layout import unflatten_samples
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.preprocessing.encoder import LabeledData
from pathlearn.preprocessing.inputs import InputBatch, read_input
from pathlearn.preprocessing.label_tables import as_table
from pathlearn.preprocessing.rows import Rows
from pathlearn.runtime.arrays import Array, find_segment_indices
from pathlearn.selection.splitter import SampleSplit, Splitter, check_groups
from pathlearn.selection.timeline import Timeline


@dataclass(frozen=True)
class Holdout:
    """For causal series, both sides have all samples, and differ in which labels are NaN."""

    train: LabeledData
    test: LabeledData
    unit_count: int  # The held-out groups, samples or points.
    representatives: Array | None  # A test sample of each unit, in random order; None for series.
    # For series, panels and windows: the step in time of each labeled test point or window, and how
    # many steps later its label is known. Test windows are in the order of time.
    test_steps: Array | None = None
    horizon: int = 0
    # The samples of each side; None where both sides have all.
    train_indices: Array | None = None
    test_indices: Array | None = None

    @property
    def is_series(self) -> bool:
        """Whether the test side is later in time than the training side."""
        return self.test_steps is not None


def hold_out(
    data: LabeledData, splitter: Splitter, fraction: float, min_test_count: int, seed: Any
) -> Holdout:
    """Hold out a ``fraction`` of the samples or groups or, if they are ordered in time, the end."""
    units = _Units(data, splitter, ceil(min_test_count / fraction) if fraction else 0)
    if isinstance(units.dependence, Timeline):
        return units.split_in_time(units.dependence, *units.dependence.split_end(fraction))
    return units.split_samples(
        splitter.hold_out_units(units.dependence, units.samples, units.classes, fraction, seed)
    )


def split_into_folds(data: LabeledData, splitter: Splitter, count: int, seed: Any) -> list[Holdout]:
    """Up to ``count`` splits that hold out each unit once or, in time, each later block."""
    units = _Units(data, splitter, 0)
    if isinstance(units.dependence, Timeline):
        folds = units.dependence.create_folds(count).keep_usable_splits()
        masks = zip(
            folds.test_mask[:, folds.partition_ids],
            folds.train_mask[:, folds.partition_ids],
            strict=True,
        )
        return [units.split_in_time(units.dependence, *pair) for pair in masks]
    splits = splitter.split_units(units.dependence, units.samples, units.classes, count, seed)
    return list(map(units.split_samples, splits))


class _Units:
    """A user's data, with what must stay together in a split."""

    def __init__(self, data: LabeledData, splitter: Splitter, min_unit_count: int) -> None:
        self._data = data
        self._batch = batch = read_input(data.X, splitter.causal)
        check_groups(data.groups, len(batch.inputs))
        self._labels = _flatten_labels(data.y, batch)
        self._rows = rows = _create_rows(self._labels, batch, splitter.stratify)
        self.dependence = splitter.find_dependence(batch.samples, rows, data.groups, min_unit_count)
        self.samples = (
            np.unique(rows.sample_indices) if batch.causal else np.arange(len(batch.inputs))
        )
        is_stratified = splitter.stratify and not batch.causal and data.groups is None
        self.classes = self._labels[:, 0] if is_stratified else None

    def split_samples(self, split: SampleSplit) -> Holdout:
        train, test, representatives = split
        return replace(
            self._select_sides(train, test, len(representatives)), representatives=representatives
        )

    def split_in_time(self, timeline: Timeline, is_test: Array, is_training: Array) -> Holdout:
        data, rows, steps = self._data, self._rows, timeline.steps[is_test]
        if not self._batch.causal:
            test = rows.sample_indices[is_test][steps.argsort(kind="stable")]
            sides = self._select_sides(rows.sample_indices[is_training], test, len(steps))
            return replace(sides, test_steps=np.sort(steps), horizon=timeline.horizon)
        train_y, test_y = (
            _keep_labels(self._labels, rows.point_indices[mask], data.y, self._batch)
            for mask in (is_training, is_test)
        )
        train_side = LabeledData(data.X, train_y, data.sample_weight)
        return Holdout(
            train_side, LabeledData(data.X, test_y), len(steps), None, steps, timeline.horizon
        )

    def _select_sides(self, train: Array, test: Array, unit_count: int) -> Holdout:
        data = self._data
        sides = _select_samples(data, train), _select_samples(LabeledData(data.X, data.y), test)
        return Holdout(*sides, unit_count, None, train_indices=train, test_indices=test)


def _flatten_labels(y: Any, batch: InputBatch) -> Array:
    """A row for each sample or point, in the labels' own dtype. A curve gives its first value."""
    sample_count = len(batch.inputs)
    lacks_sample_axis = batch.causal and batch.lacks_sample_axis(y)
    if y is None or (len(y) != sample_count and not lacks_sample_axis):
        raise InputError(
            f"X has {sample_count} samples and y has {0 if y is None else len(y)}. Give one target "
            "for each."
        )
    if isinstance(y, Paths) and not batch.causal:
        return np.asarray(np.nan_to_num(y.values[y.offsets[:-1]]))
    labels = as_table([y] if lacks_sample_axis else y, batch.causal)
    if len(labels) != len(batch.prediction_points):
        raise InputError(
            f"y has {len(labels)} values for {len(batch.prediction_points)} points. Give one for "
            "each, NaN for no label."
        )
    return labels


def _create_rows(labels: Array, batch: InputBatch, has_classes: bool) -> Rows:
    is_missing = pd.isna(labels)
    if has_classes:
        codes, classes = pd.factorize(labels[:, 0])
        y = (codes[:, None] == np.arange(len(classes))).astype(np.float64)
    else:
        y = as_floats(labels, "y").astype(np.float64)
    points = batch.prediction_points
    sample_indices = find_segment_indices(batch.samples.offsets, points)
    rows = Rows(sample_indices, points, np.where(np.isinf(y), np.nan, y), np.ones(len(y)))
    if is_missing.all():
        raise InputError("y has no label: every value is NaN. Give one.")
    return rows[~is_missing.all(axis=1)]


def _select_samples(data: LabeledData, samples: Array) -> LabeledData:
    X, y, sample_weight, groups = data
    return LabeledData(
        _safe_indexing(X, samples),
        _safe_indexing(y, samples),
        _safe_indexing(sample_weight, samples) if np.iterable(sample_weight) else sample_weight,
        None if groups is None else np.asarray(groups)[samples],
    )


def _keep_labels(labels: Array, points: Array, y: Any, batch: InputBatch) -> Any:
    """The ``labels`` at ``points`` and NaN elsewhere, in the form of ``y``."""
    result = np.full(labels.shape, np.nan, np.float64 if labels.dtype.kind in "biuf" else object)
    result[points] = labels[points]
    lacks_sample_axis = batch.lacks_sample_axis(y)
    if np.ndim(y if lacks_sample_axis else next(iter(y))) == 1:
        result = result[:, 0]
    return result if lacks_sample_axis else unflatten_samples(result, batch.samples.offsets)
