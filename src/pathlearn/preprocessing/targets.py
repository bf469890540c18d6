"""The interface from targets to rows and back, and its form for numbers and vectors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import r2_score

from pathlearn.data.paths import Paths
from pathlearn.errors import InputError, InputTypeError
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.labels import (
    LabelTable,
    build_rows,
    check_all_labeled,
    read_labels,
    read_point_values,
)
from pathlearn.preprocessing.rows import Rows, compute_label_moments
from pathlearn.preprocessing.sentinels import SentinelFilter, describe_sentinels, warn_of_sentinels
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import check_equal, define_part


class TargetTransformer(ABC):
    """Turns ``y`` into rows of numbers, and a predictor's outputs into the form of ``y``."""

    output_count: int
    has_homogeneous_outputs: ClassVar[bool] = False  # They share a penalty and an extrapolation.
    has_logit_outputs: ClassVar[bool] = False

    @abstractmethod
    def encode_rows(self, y: Any, batch: InputBatch, sample_weight: Any) -> Rows:
        """The rows of ``batch`` that have a label and a positive weight."""

    @abstractmethod
    def decode_outputs(self, outputs: Array) -> Any:
        """The predictions for ``outputs`` (rows, outputs), one for each row."""

    @abstractmethod
    def compute_score(self, rows: Rows, outputs: Array) -> float:
        """The estimator's ``score``."""

    def compute_scaling(self, rows: Rows) -> tuple[Array, Array]:
        """The center and scale (outputs,) that standardize the outputs. A constant has scale 0."""
        center, variance = compute_label_moments(rows.y[:, : self.output_count], rows.weights)
        variance = self._pool_variance(variance)
        return center, np.where(variance > (1e-14 * center) ** 2, np.sqrt(variance), 0)

    def _pool_variance(self, variance: Array) -> Array:
        return variance


type TargetFitter = Callable[[Any, InputBatch, Any], tuple[TargetTransformer, Rows]]
"""Maps the training ``y``, input and ``sample_weight`` to a transformer and the rows."""


@dataclass(frozen=True)
class DerivativeLabels:
    """A causal target with labels for its derivatives, which become further columns of the rows."""

    y: Any
    vertical: Any
    horizontal: Any

    def build_rows(self, values: Array, batch: InputBatch, sample_weight: Any) -> Rows:
        """The columns are the value, its derivative in each channel, and its derivative in time."""
        if not batch.causal or values.shape[1] != 1:
            raise InputError("vertical and horizontal need causal=True and a y of one target.")
        table = np.hstack(
            [
                values,
                _read_derivative(self.vertical, "vertical", batch.samples.n_channels, batch),
                _read_derivative(self.horizontal, "horizontal", 1, batch),
            ]
        )
        markers = np.where(np.isnan(table).all(axis=1, keepdims=True), np.nan, 0)
        rows = build_rows(markers, batch, sample_weight)
        return replace(rows, y=table[rows.point_indices])


@define_part("numeric_target")
class NumericTarget(TargetTransformer):
    """A number or a vector for each sample or, when causal, for each point."""

    output_count: int
    has_target_axis: bool
    sentinels: SentinelFilter | None = None

    @classmethod
    def fit(cls, y: Any, batch: InputBatch, sample_weight: Any) -> tuple[Self, Rows]:
        labels, rows = _read_numeric_rows(y, batch, sample_weight)
        output_count = labels.values.shape[1]
        check_all_labeled(rows.y[:, :output_count])
        sentinels = SentinelFilter.fit(rows.y[:, :output_count])
        target = cls(output_count, labels.has_column_axis, sentinels)
        return target, target._remove_sentinels(rows)

    def encode_rows(self, y: Any, batch: InputBatch, sample_weight: Any) -> Rows:
        labels, rows = _read_numeric_rows(y, batch, sample_weight)
        if labels.values.shape[1] != self.output_count:
            raise InputError(
                f"y has {labels.values.shape[1]} targets, but the model was fitted on "
                f"{self.output_count}. Give the same targets."
            )
        return self._remove_sentinels(rows)

    def decode_outputs(self, outputs: Array) -> Any:
        """Also for any array whose last axis is the outputs."""
        return outputs if self.has_target_axis else outputs[..., 0][()]

    def compute_score(self, rows: Rows, outputs: Array) -> float:
        """R² over all labeled points together, averaged over the targets."""
        is_labeled = ~np.isnan(rows.y)
        if not is_labeled.any(axis=0).all():
            raise InputError("y has no label for some target, so it has no score. Label a point.")
        scores = [
            r2_score(y_true[mask], y_pred[mask], sample_weight=rows.weights[mask])
            for y_true, y_pred, mask in zip(rows.y.T, outputs.T, is_labeled.T, strict=True)
        ]
        return float(np.mean(scores))

    def check_fields(self) -> None:
        if self.sentinels is not None:
            check_equal("the number of sentinel ranges", len(self.sentinels.low), self.output_count)

    def _remove_sentinels(self, rows: Rows) -> Rows:
        """A sentinel is no label."""
        if self.sentinels is None:
            return rows
        is_sentinel = self.sentinels.find_sentinels(rows.y[:, : self.output_count])
        if not is_sentinel.any():
            return rows
        labels = rows.y[:, : self.output_count]
        warn_of_sentinels("y", describe_sentinels(labels, is_sentinel, "target", None))
        y = np.hstack([np.where(is_sentinel, np.nan, labels), rows.y[:, self.output_count :]])
        return replace(rows, y=y)[~np.isnan(y).all(axis=1)]


def _read_numeric_rows(y: Any, batch: InputBatch, sample_weight: Any) -> tuple[LabelTable, Rows]:
    if isinstance(y, DerivativeLabels):
        labels, _ = _read_numeric_rows(y.y, batch, sample_weight)
        return labels, y.build_rows(labels.values, batch, sample_weight)
    if isinstance(y, Paths):
        if not batch.causal:
            raise InputTypeError(
                "y is Paths. Pass causal=True for a value at each time of X; for whole curves as "
                "output, fit an FNNRegressor on them."
            )
        y = list(y)
    labels = read_labels(y, batch)
    return labels, build_rows(labels.values, batch, sample_weight)


def _read_derivative(labels: Any, name: str, column_count: int, batch: InputBatch) -> Array:
    if labels is None:
        return np.full((len(batch.samples.values), column_count), np.nan)
    table = read_point_values(labels, name, batch).values
    if table.shape[1] != column_count or np.isinf(table).any():
        raise InputError(f"{name} must have {column_count} number(s) at each point, finite or NaN.")
    return table
