"""Read numeric labels and sample weights into rows."""

from typing import Any, NamedTuple

import numpy as np

from pathlearn.data.checks import as_floats
from pathlearn.data.layout import flatten_samples
from pathlearn.errors import InputError
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.rows import Rows
from pathlearn.runtime.arrays import Array

_MIN_MAGNITUDE, _MAX_MAGNITUDE = 1e-100, 1e100  # Squares of labels must stay in range.


class LabelTable(NamedTuple):
    values: Array  # (prediction points, columns)
    has_column_axis: bool


def check_labels_given(y: Any) -> None:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")


def read_labels(y: Any, batch: InputBatch) -> LabelTable:
    check_labels_given(y)
    return read_point_values(y, "y", batch) if batch.causal else _read_sample_values(y, batch)


def read_point_values(values: Any, name: str, batch: InputBatch) -> LabelTable:
    """Read the argument ``name``, which has a value or a vector at each point of ``batch``."""
    samples = batch.samples
    if batch.lacks_sample_axis(values):
        values = [as_floats(values, name)]
    table, offsets, _, is_one_dimensional = flatten_samples(values, name, "samples")
    lengths = np.diff(offsets)
    if len(lengths) != len(samples):
        raise InputError(
            f"{name} has {len(table) if is_one_dimensional else len(lengths)} entries and X has "
            f"{len(samples)} paths. With causal=True it needs a value at each time point: (samples,"
            " time), (samples, time, targets) or a list of arrays. One series is X[None]."
        )
    has_wrong_length = lengths != samples.lengths
    if has_wrong_length.any():
        index = has_wrong_length.argmax()
        raise InputError(
            f"{name} has {lengths[index]} values for sample {index}, which has "
            f"{samples.lengths[index]} points. Give one for each point, with NaN in y for no label."
        )
    first_sample = values[0] if isinstance(values, (list, tuple)) else np.asarray(values)[0]
    return LabelTable(table, np.ndim(first_sample) == 2)


def build_rows(labels: Array, batch: InputBatch, sample_weight: Any) -> Rows:
    """The rows that have a label and a positive weight. NaN means no label."""
    sample_indices = np.arange(len(batch.samples))
    if batch.causal:
        sample_indices = sample_indices.repeat(batch.samples.lengths)
    if np.isinf(labels).any():
        row = np.isinf(labels).any(axis=1).argmax()
        raise InputError(
            f"Input y contains infinity in sample {sample_indices[row]}. Write NaN where there is "
            "no label."
        )
    magnitude = float(np.fmax.reduce(np.abs(labels), axis=None))
    if magnitude > _MAX_MAGNITUDE or 0 < magnitude < _MIN_MAGNITUDE:
        raise InputError(
            f"y is of size {magnitude:.0e}, so its squares are out of range. Rescale it."
        )
    weights = _read_weights(sample_weight, batch, sample_indices)
    rows = Rows(sample_indices, batch.prediction_points, labels.astype(np.float64), weights)
    return rows[(weights > 0) & ~np.isnan(labels).all(axis=1)]


def check_all_labeled(y: Array) -> None:
    """Refuse a column of ``y`` (rows, targets) without any label."""
    is_unlabeled = np.isnan(y).all(axis=0)
    if is_unlabeled.any():
        raise InputError(
            f"Input y contains NaN, or has a sample_weight of zero, in every row of target "
            f"{is_unlabeled.argmax()}, so it has no label. Give one with a weight above zero."
        )


def _read_sample_values(y: Any, batch: InputBatch) -> LabelTable:
    table, offsets, _, is_one_dimensional = flatten_samples(y, "y", "samples")
    sample_count = len(table) if is_one_dimensional else len(offsets) - 1
    if sample_count != len(batch.samples):
        hint = "A 1-D X is one path: pass (samples, time). " if batch.is_single_series else ""
        raise InputError(
            f"y has {sample_count} samples and X has {len(batch.samples)}. {hint}Give one value or "
            "row of y for each path, or pass causal=True for a value at each time point."
        )
    if not is_one_dimensional and (np.ptp(np.diff(offsets)) or np.ndim(y) > 2):
        raise InputError(
            "y must have shape (samples,) or (samples, targets). For a value at each time point, "
            "pass causal=True."
        )
    return LabelTable(table.reshape(sample_count, -1), not is_one_dimensional)


def _read_weights(sample_weight: Any, batch: InputBatch, sample_indices: Array) -> Array:
    sample_count = len(batch.samples)
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(sample_count, 1.0 if sample_weight is None else sample_weight)
    table, _, _, is_one_dimensional = flatten_samples(sample_weight, "sample_weight", "samples")
    weights = None
    if is_one_dimensional and len(table) == sample_count:
        weights = table[sample_indices]
    elif batch.causal:
        weights = read_point_values(sample_weight, "sample_weight", batch).values
    if weights is None or weights.shape[1] != 1:
        raise InputError(
            f"sample_weight has {table.size} values for {sample_count} paths. Give a 1-D array "
            "with one for each path or, with causal=True, one for each point."
        )
    is_invalid = ~np.isfinite(weights) | (weights < 0)
    if is_invalid.any():
        row = is_invalid.argmax()
        raise InputError(
            f"sample_weight is {weights[row, 0]} in sample {sample_indices[row]}. Weights must be "
            "finite and not negative; zero leaves a sample out."
        )
    return weights[:, 0].astype(np.float64)
