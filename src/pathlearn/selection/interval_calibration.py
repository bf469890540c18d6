"""Calibrate conformal intervals and sets on held-out errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing

from pathlearn.data.inputs import Inputs
from pathlearn.data.paths import TimeOrigin
from pathlearn.predictors.calibration import SeriesMemory, check_unit_count, count_required_units
from pathlearn.predictors.cross_fit import CrossFit
from pathlearn.predictors.intervals import BandWidth, InputNorm, IntervalCalibration
from pathlearn.predictors.prediction_sets import SetCalibration
from pathlearn.predictors.widening import LabelSpread, find_observed_channels
from pathlearn.preprocessing.encoder import LabeledData
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.preprocessor import InputPreprocessor
from pathlearn.runtime.arrays import Array, compute_offsets
from pathlearn.selection import band_shape, defaults
from pathlearn.selection.band_shape import Residuals
from pathlearn.selection.block_count import count_independent_blocks
from pathlearn.selection.holdout import Holdout
from pathlearn.selection.prediction_errors import (
    EntryTable,
    compute_errors,
    compute_row_keys,
    is_curve_target,
    read_label_table,
    record_seen_labels,
)
from pathlearn.weights.weight import Weight

_MIN_SCORE = 1e-12  # A threshold is multiplied to widen it, so it cannot be 0.

type AnyCalibration = IntervalCalibration | SetCalibration


@dataclass(frozen=True)
class CalibrationSettings:
    level: float
    causal: bool
    time_origin: TimeOrigin
    weight: Weight | None = None
    horizon: int | None = None  # As the user stated it.


def calibrate_estimator(
    estimator: Any, data: LabeledData, holdout: Holdout, settings: CalibrationSettings
) -> AnyCalibration:
    """``holdout`` splits ``data``, and the fitted ``estimator`` has not seen its test side."""
    if holdout.is_series:
        return _calibrate_series(estimator, data, holdout, settings)
    return _calibrate_units([estimator], [holdout], holdout.train, settings)[0]


def calibrate_folds(
    estimators: Sequence[Any],
    data: LabeledData,
    folds: Sequence[Holdout],
    settings: CalibrationSettings,
) -> AnyCalibration:
    """CV+, from the fits on all ``folds`` of independent samples."""
    calibration, order = _calibrate_units(estimators, folds, data, settings)
    fold_ids = np.arange(len(folds)).repeat([fold.unit_count for fold in folds])
    # The band's shape may have taken the first units.
    cross_fit = CrossFit(tuple(estimators), fold_ids[len(fold_ids) - len(order) :][order])
    return replace(calibration, is_guaranteed=False, cross_fit=cross_fit)


def _calibrate_units(
    estimators: Sequence[Any],
    holdouts: Sequence[Holdout],
    train: LabeledData,
    settings: CalibrationSettings,
) -> tuple[AnyCalibration, Array]:
    """The calibration, and the order that sorted its scores."""
    preprocessor, train_batch = InputPreprocessor.fit(
        train.X, settings.causal, settings.time_origin
    )
    matched, errors, positions = _collect_errors(estimators, holdouts, preprocessor)
    # Without representatives, each sample of a few units calibrates.
    is_guaranteed = holdouts[0].representatives is not None
    block_count = None if is_guaranteed else float(holdouts[0].unit_count)
    if is_classifier(estimators[0]):
        scores = np.nan_to_num(np.fmax.reduceat(errors.values[:, 0], errors.offsets[:-1]))
        sets = SetCalibration(
            scores=_sort_scores(scores, settings.level),
            block_count=block_count,
            is_guaranteed=is_guaranteed,
            memory=None,
            empty_channel_scores=_group_by_empty_channel(scores, matched, preprocessor),
            preprocessor=preprocessor,
            scale=1.0,
        )
        return sets, scores.argsort()

    input_norm = InputNorm(preprocessor, settings.weight or Weight(), is_series=False)
    spread = band_shape.fit_label_spread(*read_label_table(estimators[0], train.y, train_batch))
    norms = input_norm.compute_entry_norms(preprocessor.transform_matched(matched), errors.offsets)
    residuals = calibrating = Residuals(np.abs(errors.values), norms, errors.offsets, positions)
    min_unit_count = max(
        defaults.MIN_UNITS_FOR_BAND_SHAPE, 2 * count_required_units(settings.level)
    )
    if residuals.unit_count >= min_unit_count and is_guaranteed:
        # The band's shape must be learned apart from its calibration.
        shape_count = residuals.unit_count // defaults.BAND_SHAPE_DIVISOR
        width = band_shape.fit_width(residuals.select_units(0, shape_count), spread, settings.level)
        calibrating = residuals.select_units(shape_count, residuals.unit_count)
        scores = calibrating.compute_scores(width)
    else:
        width, scores = _fit_plain_width(
            estimators[0], train, train_batch, residuals, input_norm, spread
        )
    if positions is not None and calibrating.unit_count >= defaults.MIN_UNITS_FOR_TARGET_SCALES:
        width, scores = band_shape.fit_profile(calibrating, width)
    intervals = IntervalCalibration(
        scores=_sort_scores(scores, settings.level),
        block_count=block_count,
        is_guaranteed=is_guaranteed,
        memory=None,
        empty_channel_scores=_group_by_empty_channel(
            residuals.compute_scores(width), matched, preprocessor
        ),
        input_norm=input_norm,
        width=width,
        spread=spread,
        pointwise_scores=calibrating.compute_pointwise_scores(width),
    )
    return intervals, scores.argsort()


def _collect_errors(
    estimators: Sequence[Any], holdouts: Sequence[Holdout], preprocessor: InputPreprocessor
) -> tuple[InputBatch, EntryTable, Array | None]:
    """The matched input of the calibrating samples, their errors, and the positions on curves."""
    batches, tables, positions = [], [], []
    for estimator, holdout in zip(estimators, holdouts, strict=True):
        X, y = holdout.test.X, holdout.test.y
        if holdout.representatives is not None:
            X, y = (_safe_indexing(side, holdout.representatives) for side in (X, y))
        batches.append(preprocessor.reader.match_input(X))
        tables.append(compute_errors(estimator, X, y, batches[-1]))
        if is_curve_target(y, batches[-1]):
            positions.append(y.clock())
    parts = zip(*(batch.inputs.parts for batch in batches), strict=True)
    inputs = Inputs(*(type(samples[0]).concatenate(samples) for samples in parts))
    offsets = compute_offsets(np.concatenate([np.diff(table.offsets) for table in tables]))
    errors = EntryTable(np.vstack([table.values for table in tables]), offsets)
    return (
        replace(batches[0], inputs=inputs),
        errors,
        np.concatenate(positions) if positions else None,
    )


def score_series_errors(errors: Array, scales: Array, level: float) -> Array:
    """The sorted scores of the labeled rows of ``errors`` (rows, columns)."""
    return _sort_scores(np.nan_to_num(np.abs(errors) / scales).max(axis=1), level)


def _fit_plain_width(
    estimator: Any,
    train: LabeledData,
    train_batch: InputBatch,
    residuals: Residuals,
    input_norm: InputNorm,
    spread: LabelSpread,
) -> tuple[BandWidth, Array]:
    """The width and the scores, where no held-out unit can be spared to learn the shape."""
    subsample = replace(train_batch, inputs=train_batch.inputs[: defaults.BAND_NORM_SAMPLE_COUNT])
    median_norm = float(np.median(input_norm.compute_norms(subsample))) or 1.0
    unit_width = band_shape.create_plain_width(median_norm, np.ones(len(spread.scales)))
    if len(spread.scales) == 1:
        scales = spread.scales
    elif residuals.unit_count >= defaults.MIN_UNITS_FOR_TARGET_SCALES:
        ratios = residuals.compute_ratios(unit_width)
        scales = band_shape.compute_error_scales(ratios, spread)
        scores = band_shape.compute_left_out_scores(ratios, spread)
        return replace(unit_width, column_scales=scales), scores
    else:
        errors = np.abs(compute_errors(estimator, train.X, train.y, train_batch).values)
        scales = band_shape.compute_error_scales(errors, spread)
        scales = np.maximum(scales, defaults.MIN_TRAINING_ERROR_SCALE * spread.scales)
    width = replace(unit_width, column_scales=scales)
    return width, residuals.compute_scores(width)


def _calibrate_series(
    estimator: Any, data: LabeledData, holdout: Holdout, settings: CalibrationSettings
) -> AnyCalibration:
    """Each point or window has its own score."""
    assert holdout.test_steps is not None
    causal, test = settings.causal, holdout.test
    preprocessor, _ = InputPreprocessor.fit(data.X, causal, settings.time_origin)
    matched, matched_test = map(preprocessor.reader.match_input, (data.X, test.X))
    errors = compute_errors(estimator, test.X, test.y, matched_test)
    row_errors = errors.compute_row_maxima(causal)
    labels = read_label_table(estimator, data.y, matched)
    test_keys = compute_row_keys(matched_test, read_label_table(estimator, test.y, matched_test))
    # A panel's steps are those of all its series together, and the stated horizon is in points.
    horizon = settings.horizon if causal and settings.horizon is not None else holdout.horizon
    memory = SeriesMemory(
        max(int(horizon), 1), record_seen_labels(matched, labels, test_keys, row_errors)
    )

    is_labeled = ~np.isnan(row_errors).all(axis=1)
    row_offsets = errors.get_row_offsets(causal)
    signed_errors = np.add.reduceat(np.nan_to_num(errors.values), row_offsets[:-1])[is_labeled]
    if is_classifier(estimator):
        signed_errors -= np.median(signed_errors)
    steps = holdout.test_steps if causal else holdout.test_steps[is_labeled]
    block_count = count_independent_blocks(signed_errors, steps, holdout.horizon)
    row_errors = row_errors[is_labeled]
    if is_classifier(estimator):
        scale = max(float(row_errors.mean()), _MIN_SCORE)
        scores = score_series_errors(row_errors, np.array([scale]), settings.level)
        return SetCalibration(scores, block_count, False, memory, (), preprocessor, scale)
    spread = band_shape.fit_label_spread(labels.values, labels.get_row_offsets(causal))
    scales = band_shape.compute_error_scales(row_errors, spread)
    return IntervalCalibration(
        scores=score_series_errors(row_errors, scales, settings.level),
        block_count=block_count,
        is_guaranteed=False,
        memory=memory,
        empty_channel_scores=(),
        input_norm=InputNorm(preprocessor, Weight(), is_series=True),
        width=band_shape.create_plain_width(1.0, scales),
        spread=spread,
    )


def _group_by_empty_channel(
    scores: Array, matched: InputBatch, preprocessor: InputPreprocessor
) -> tuple[Array | None, ...]:
    """`Calibration.empty_channel_scores`, from the ``scores`` of the samples in ``matched``."""
    groups: list[Array | None] = []
    is_empty = ~find_observed_channels(replace(matched, causal=False))
    needs_check = preprocessor.scalers[0].factor > 0
    if matched.causal and preprocessor.novelty_detectors:
        # The detector tells a late start from a lack, unless a training path lacked the channel.
        max_gaps = preprocessor.novelty_detectors[0].max_leading_gaps
        needs_check &= np.isinf(max_gaps[: len(needs_check)])
    for rows, is_checked in zip(is_empty.T, needs_check, strict=True):
        if not is_checked or rows.all():
            groups.append(None)
        elif rows.sum() < defaults.MIN_UNITS_FOR_EMPTY_CHANNEL:
            groups.append(np.empty(0))
        else:
            is_harmful = (
                scores[rows].mean() > defaults.HARMFUL_EMPTY_CHANNEL_RATIO * scores[~rows].mean()
            )
            groups.append(np.sort(scores[rows]) if is_harmful else None)
    return tuple(groups)


def _sort_scores(scores: Array, level: float) -> Array:
    check_unit_count(len(scores), level)
    return np.sort(np.maximum(scores, _MIN_SCORE))
