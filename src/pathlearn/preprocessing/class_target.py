"""Classes as targets: one-hot rows, and logits as outputs."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from pathlearn.errors import InputError
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.labels import (
    build_rows,
    check_all_labeled,
    check_labels_given,
    read_labels,
)
from pathlearn.preprocessing.rows import Rows
from pathlearn.preprocessing.targets import TargetTransformer
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import Shape, define_part


@define_part("class_target")
class ClassTarget(TargetTransformer):
    """A class for each sample or, when causal, for each point."""

    classes: Annotated[Array, Shape("class_count", dtype_kinds="biufUSOmM")]

    has_homogeneous_outputs: ClassVar[bool] = True
    has_logit_outputs: ClassVar[bool] = True

    @classmethod
    def fit(cls, y: Any, batch: InputBatch, sample_weight: Any) -> tuple[Self, Rows]:
        all_labels, boundaries = _flatten_labels(y, batch)
        labels = _drop_missing(all_labels)
        if labels.dtype.kind == "f" and np.isinf(labels).any():
            raise InputError("Input y contains infinity. Give a class for each sample.")
        try:
            check_classification_targets(labels)
        except ValueError as error:
            raise InputError(str(error)) from None
        classes = np.unique(labels)
        if len(classes) < 2:
            raise InputError(
                f"y has only {len(classes)} class. Give samples of at least two classes."
            )
        target = cls(classes)
        return target, target._encode_labels(all_labels, boundaries, batch, sample_weight)

    @property
    def output_count(self) -> int:  # type: ignore[override]
        return len(self.classes)

    def encode_rows(self, y: Any, batch: InputBatch, sample_weight: Any) -> Rows:
        """The row of an unknown class is all zeros."""
        labels, boundaries = _flatten_labels(y, batch)
        return self._encode_labels(labels, boundaries, batch, sample_weight)

    def _encode_labels(
        self, labels: Array, boundaries: Array, batch: InputBatch, sample_weight: Any
    ) -> Rows:
        codes = np.full(len(labels), np.nan)
        codes[~pd.isna(labels)] = find_class_indices(_drop_missing(labels), self.classes)
        table = read_labels(np.split(codes, boundaries) if batch.causal else codes, batch).values
        rows = build_rows(table, batch, sample_weight)
        check_all_labeled(rows.y)
        return replace(rows, y=(rows.y == np.arange(len(self.classes))).astype(np.float64))

    def decode_outputs(self, outputs: Array) -> Any:
        return self.classes[outputs.argmax(axis=1)]

    def compute_score(self, rows: Rows, outputs: Array) -> float:
        """The accuracy over all labeled points together."""
        is_correct = rows.y[np.arange(len(rows)), outputs.argmax(axis=1)]
        return float(np.average(is_correct, weights=rows.weights))

    def compute_scaling(self, rows: Rows) -> tuple[Array, Array]:
        return np.zeros(len(self.classes)), np.ones(len(self.classes))

    def compute_class_weights(self, rows: Rows, class_weight: Any) -> Array:
        """The factor of each class, for the argument ``class_weight``."""
        if class_weight == "balanced":
            totals = rows.weights @ rows.y
            return np.asarray(totals.max() / np.where(totals > 0, totals, 1))
        weights = {} if class_weight is None else class_weight
        classes = self.classes.tolist()
        has_known_keys = isinstance(weights, dict) and (
            set(weights) <= set(classes) or set(weights) >= set(classes)
        )
        if not has_known_keys or not all(0 <= weight < np.inf for weight in weights.values()):
            raise InputError(
                f'class_weight must be "balanced" or a dict from the classes {classes[:8]} to '
                f"weights that are not negative, not {class_weight!r}."
            )
        return np.array([weights.get(name, 1.0) for name in classes], float)


def find_class_indices(labels: Array, classes: Array) -> Array:
    """Each label's index in ``classes``, or -1. The label "1" is the class 1, and the reverse."""
    indices = pd.Index(classes).get_indexer(labels)
    if (indices < 0).any():
        numbers, class_numbers = (
            pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").astype(float)
            for values in (labels, classes)
        )
        index_by_number = pd.Series(class_numbers.index, class_numbers)
        is_distinct = ~class_numbers.duplicated(keep=False) & class_numbers.notna()
        matches = numbers.map(index_by_number[is_distinct.to_numpy()]).fillna(-1)
        indices = np.where(indices < 0, matches.to_numpy(int), indices)
    return np.asarray(indices)


def _flatten_labels(y: Any, batch: InputBatch) -> tuple[Array, Array]:
    """All labels in one array, and the indices at which one path's end and the next one's begin."""
    check_labels_given(y)
    if not batch.causal:
        try:
            labels = column_or_1d(y, warn=True)
            if isinstance(y, list) and labels.dtype.kind == "U":  # A NaN has become "nan".
                labels = np.array(y, object).ravel()
            return labels, np.empty(0, int)
        except ValueError as error:
            raise InputError(f"{error} A classifier takes one column of classes.") from None
    if batch.lacks_sample_axis(y) and np.ndim(next(iter(y))) == 0:
        y = [y]
    # Lists become objects, or NumPy would turn a NaN among strings into the class "nan".
    series = [np.asarray(labels, object if isinstance(labels, list) else None) for labels in y]
    if not series or any(labels.ndim != 1 for labels in series):
        raise InputError(
            "With causal=True, y needs one class at each time point: (samples, time), or a list of "
            "1-D arrays."
        )
    return np.concatenate(series), np.cumsum([len(labels) for labels in series])[:-1]


def _drop_missing(labels: Array) -> Array:
    present = labels[~pd.isna(labels)]
    return np.array(present.tolist()) if labels.dtype == object else present
