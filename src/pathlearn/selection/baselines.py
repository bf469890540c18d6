"""The constant and the present value, which every search must beat."""

from dataclasses import replace
from functools import partial

import numpy as np

from pathlearn.features.base import Query
from pathlearn.predictors.present_value import PresentValue
from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import Rows, compute_label_moments
from pathlearn.preprocessing.targets import NumericTarget
from pathlearn.preprocessing.training_set import Chunk
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.future_changes import find_future_changes
from pathlearn.selection.training_data import TrainingData
from pathlearn.solvers.margin import Margin


def create_margin(data: TrainingData) -> Margin:
    """What a model must beat the constant by."""
    encoder, training_set = data
    pool_outputs = encoder.target.has_homogeneous_outputs
    if not training_set.folds.is_forward:
        return Margin(defaults.MARGIN_CONFIDENCE, pool_outputs)
    chunk = training_set.collect().select_outputs(slice(encoder.target.output_count))
    assert chunk.folds.steps is not None
    independent_count = np.ptp(chunk.folds.steps) / max(chunk.folds.horizon, 1)
    change_confidence = defaults.FUTURE_CHANGE_CONFIDENCE
    if independent_count < defaults.MIN_INDEPENDENT_CHANGE_COUNT:
        change_confidence = defaults.SHORT_FUTURE_CHANGE_CONFIDENCE
    is_change = find_future_changes(chunk, encoder.preprocessor.causal)
    return Margin(
        np.where(is_change, change_confidence, defaults.FORECAST_CONFIDENCE), pool_outputs
    )


def predict_constant(rows: Rows, folds: Folds) -> Array:
    """The mean of each split's training labels, at its test rows, one split after another."""
    outputs = []
    for split, test_rows in enumerate(folds.find_test_rows()):
        mean, _ = compute_label_moments(rows.y, rows.weights * folds.get_training_mask(split))
        outputs.append(np.tile(mean, (len(test_rows), 1)))
    return np.vstack(outputs)


def select_present_value(data: TrainingData) -> PresentValue | None:
    """For each output, the channel whose copy predicts it clearly better than the constant."""
    encoder, training_set = data
    target, preprocessor = encoder.target, encoder.preprocessor
    if not (isinstance(target, NumericTarget) and preprocessor.reader.takes_only_paths):
        return None
    chunk = training_set.get_first_chunk()
    if chunk is None or chunk.rows.y.shape[1] > target.output_count:  # It has derivative labels.
        return None
    chunk = chunk.thin_rows(len(chunk.rows) // defaults.BASELINE_ROW_COUNT)
    rows = chunk.rows[np.concatenate(chunk.folds.find_test_rows())]
    weights = rows.weights[:, None] * ~np.isnan(rows.y)
    y = np.nan_to_num(rows.y)

    def sum_errors(outputs: Array, mask: Array | bool = True) -> Array:
        return np.asarray((mask * weights * (y - outputs) ** 2).sum(axis=0))

    is_forward = chunk.folds.is_forward
    ratio = defaults.SERIES_COPY_ERROR_RATIO if is_forward else defaults.COPY_ERROR_RATIO
    best_errors = ratio * sum_errors(predict_constant(chunk.rows, chunk.folds))
    channels, points = np.full(target.output_count, -1), chunk.paths.values[rows.point_indices]
    with np.errstate(over="ignore"):  # A channel may be in far larger units.
        for channel in np.flatnonzero(preprocessor.scalers[0].factor).tolist():
            copy = points[:, channel, None]
            errors = sum_errors(copy)
            if (errors < best_errors).any():
                clipped = _clip_channel(chunk, channel)[:, None]
                outer_errors = [sum_errors(outputs, clipped != copy) for outputs in (clipped, copy)]
                errors[outer_errors[0] < defaults.SATURATION_ERROR_RATIO * outer_errors[1]] = np.inf
            channels[errors < best_errors] = channel
            best_errors = np.fmin(errors, best_errors)
    return PresentValue(channels) if (channels >= 0).any() else None


def subtract_present_value(data: TrainingData, present_value: PresentValue | None) -> TrainingData:
    if present_value is None:
        return data
    subtract = partial(_subtract_from_labels, present_value)
    return TrainingData(data.encoder, data.training_set.map_chunks(subtract))


def _clip_channel(chunk: Chunk, channel: int) -> Array:
    """The channel at each split's test rows, held within the inner range of its training rows."""
    values, clipped = chunk.paths.values[chunk.rows.point_indices, channel], []
    for split, test_rows in enumerate(chunk.folds.find_test_rows()):
        training_values = values[chunk.folds.get_training_mask(split)]
        low, high = np.quantile(training_values, defaults.COPY_TRIAL_QUANTILES)
        clipped.append(values[test_rows].clip(low, high))
    return np.concatenate(clipped)


def _subtract_from_labels(present_value: PresentValue, chunk: Chunk) -> Chunk:
    y, output_count = chunk.rows.y.copy(), len(present_value.channels)
    y[:, :output_count] -= present_value.compute_outputs(Query.from_chunk(chunk))
    if y.shape[1] > output_count:  # The vertical derivative of a copy is 1.
        y[:, 1 + present_value.channels[0]] -= 1
    return replace(chunk, rows=replace(chunk.rows, y=y))
