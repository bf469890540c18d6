"""Prediction intervals, from a conformal calibration or from a posterior, and prediction sets."""

from typing import Any

import numpy as np
from scipy.stats import norm

from pathlearn.errors import InputError
from pathlearn.estimators.classifier import PathClassifier
from pathlearn.estimators.fitted_bands import FittedBands
from pathlearn.predictors.intervals import IntervalCalibration
from pathlearn.predictors.model import create_query
from pathlearn.predictors.widening import Widening, find_observed_channels
from pathlearn.preprocessing.novelty import MISSING_INPUT_RATIO
from pathlearn.selection.interval_calibration import AnyCalibration
from pathlearn.workflow.models import Estimator, Model, is_network, unwrap_model

_NO_CALIBRATION = (
    "This model has no calibration. Fit it with holdout= above 0, or in ConformalBands."
)


def predict_interval(
    model: Model, X: Any, level: float = 0.95, y: Any = None, **options: Any
) -> tuple[Any, Any]:
    """The lower and upper ends of a prediction interval, each in the form of a prediction.

    The interval is conformal, from the held-out errors of `fit_model`, `fit_file` or
    `ConformalBands`. If there are too few of those for ``level``, a linear model or a Gaussian
    process gives ``mean +- z * std`` from its posterior. On a series, the labels ``y`` adapt a
    conformal interval as in `ConformalBands`. ``options`` are ``pointwise``, as there, and those of
    ``predict``, such as ``times``.
    """
    estimator, metadata = unwrap_model(model)
    return compute_interval(estimator, metadata.calibration, X, level, y, **options)


def predict_set(model: Model, X: Any, level: float = 0.95, y: Any = None) -> Any:
    """True for each of a classifier's ``classes_`` in the conformal set, like ``predict_proba``.

    The arguments are as for `predict_interval`.
    """
    estimator, metadata = unwrap_model(model)
    return compute_set(estimator, metadata.calibration, X, level, y)


def compute_interval(
    estimator: Estimator,
    calibration: AnyCalibration | None,
    X: Any,
    level: float,
    y: Any = None,
    **options: Any,
) -> tuple[Any, Any]:
    _check_level(level)
    if isinstance(estimator, PathClassifier):
        raise InputError("A classifier gives probabilities and sets, not intervals: predict_set.")
    has_posterior = not is_network(estimator)
    if calibration is not None and (calibration.supports_level(level) or not has_posterior):
        return FittedBands(estimator, calibration, level).predict_interval(X, y, **options)
    if not has_posterior:
        raise InputError(_NO_CALIBRATION)
    return _compute_posterior_interval(estimator, calibration, X, level)


def compute_set(
    estimator: Estimator, calibration: AnyCalibration | None, X: Any, level: float, y: Any = None
) -> Any:
    _check_level(level)
    if not isinstance(estimator, PathClassifier):
        raise InputError("A regressor has intervals, not sets. Call predict_interval.")
    if calibration is None:
        raise InputError(_NO_CALIBRATION)
    return FittedBands(estimator, calibration, level).predict_set(X, y)


def _check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"The interval level must lie between 0 and 1, not {level!r}.")


def _compute_posterior_interval(
    estimator: Estimator, calibration: AnyCalibration | None, X: Any, level: float
) -> tuple[Any, Any]:
    predictor, preprocessor = estimator.predictor_, estimator.predictor_.preprocessor
    matched = preprocessor.reader.match_input(X)
    batch = preprocessor.transform_matched(matched)
    query = create_query(batch, estimator.n_jobs)
    mean, std = predictor.predict_distribution(query, with_noise=True)
    margin = norm.ppf((1 + level) / 2) * std
    if isinstance(calibration, IntervalCalibration) and calibration.spread is not None:
        _, _, widening = FittedBands(estimator, calibration, level).read_input(X)
        margin = calibration.spread.widen_margins(margin, mean, widening.distrust, level)
    elif preprocessor.novelty_detectors:
        # Nothing records the labels' spread, and the posterior takes a filled channel as real.
        by_gaps = Widening.from_observed(preprocessor, find_observed_channels(matched))
        is_missing = preprocessor.measure_novelty(batch) >= MISSING_INPUT_RATIO
        margin[is_missing & (by_gaps.distrust > 0)] = np.inf
    lower = batch.shape_rows(predictor.target.decode_outputs(mean - margin))
    upper = batch.shape_rows(predictor.target.decode_outputs(mean + margin))
    return lower, upper
