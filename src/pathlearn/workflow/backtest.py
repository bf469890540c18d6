"""Refit on a schedule, and forecast each step from its past alone."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from pathlearn.data.checks import as_floats, check_integer
from pathlearn.errors import InputError
from pathlearn.estimators.conformal import ConformalBands
from pathlearn.estimators.meta_estimation import (
    apply_horizon,
    fit_clone,
    is_causal,
    resolve_horizon,
)
from pathlearn.predictors.calibration import (
    ArrivedErrors,
    compute_conformal_quantile,
    count_required_units,
)
from pathlearn.preprocessing.encoder import LabeledData
from pathlearn.preprocessing.inputs import read_input
from pathlearn.runtime.arrays import Array
from pathlearn.selection.band_shape import compute_error_scales, fit_label_spread
from pathlearn.selection.block_count import count_independent_blocks
from pathlearn.selection.interval_calibration import score_series_errors
from pathlearn.selection.progress import Progress, ignore_progress
from pathlearn.workflow.backtest_result import Backtest
from pathlearn.workflow.forecast_baselines import forecast_baselines
from pathlearn.workflow.forecast_schedule import ForecastRows, read_row_labels

_CALIBRATION_FRACTION = 0.25  # Of the initial window, as in `ConformalBands`.


def run_backtest(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    initial_window: int,
    refit_interval: int,
    horizon: int | None = None,
    level: float | None = None,
    progress: Progress | None = None,
) -> Backtest:
    """Refit on a schedule, and forecast each later step from its past alone.

    A step is a distinct time of a series or a panel, or a row of a table of windows. Each fit sees
    the input before its step, and the labels whose ``horizon`` has passed by then.

    Parameters
    ----------
    estimator : a regressor, a classifier, a pipeline or `ConformalBands`
        It is cloned for each fit. Bands give their estimator, and defaults for the arguments.
    X, y
        As for its ``fit``: one series or a panel if it is causal, and otherwise a table of windows
        in the order of time. NaN in ``y`` means no label.
    initial_window : int
        The number of steps before the first forecast. Later fits use the whole past.
    refit_interval : int
        The number of steps between fits.
    horizon : int, optional
        How many points a label looks ahead. By default it is the estimator's, or is inferred from
        the initial window's labels and the unlabeled end.
    level : float in (0, 1), optional
        Add a regressor's intervals. One more fit calibrates them on the end of the initial window,
        and they then adapt to the forecasts' errors as labels arrive.
    progress : callable, optional
        Called after each fit with the fraction of the fits that are done.

    Returns
    -------
    Backtest
        With ``forecasts`` and ``scores`` as data frames. `plot.backtest` draws it.
    """
    if isinstance(estimator, ConformalBands):
        horizon = estimator.horizon if horizon is None else horizon
        if level is None and not is_classifier(estimator):
            level = estimator.level
        estimator = estimator.estimator
    if level is not None and is_classifier(estimator):
        raise InputError("A classifier's backtest has no intervals. Drop the level.")
    X, y, _, _ = LabeledData(X, y).pair_by_id()
    batch = read_input(X, is_causal(estimator))
    rows, labels = ForecastRows.from_input(X, batch), read_row_labels(y, batch)
    table, classes = _encode_labels(labels, is_classifier(estimator))
    starts = _schedule_fits(rows, table, initial_window, refit_interval)
    stated_horizon = resolve_horizon(estimator, horizon)
    if stated_horizon is None:
        horizon = rows.infer_horizon(table, initial_window)
    else:
        horizon = check_integer(stated_horizon, "horizon", 0)
    # A horizon would make a table that is not recognized as windows count as one series.
    estimator = apply_horizon(estimator, horizon if batch.causal else stated_horizon)
    label_steps = np.where(np.isnan(table).all(axis=1), np.inf, rows.find_label_steps(horizon))
    is_initial = rows.find_known_rows(label_steps, initial_window)
    calibration_starts = [] if level is None else [_find_calibration_start(rows, is_initial, level)]

    y_pred = _forecast_rows(
        estimator, rows, labels, label_steps, calibration_starts + starts, progress
    )
    baselines = forecast_baselines(rows, table, label_steps, starts, horizon)
    is_reported, interval = rows.steps >= initial_window, None
    if level is not None:
        margins = _compute_margins(rows, table, y_pred, is_initial, horizon, level)
        interval = (y_pred - margins)[is_reported], (y_pred + margins)[is_reported]
    if classes is not None:
        table = labels.astype(object).reshape(-1, 1)
        baselines = {name: classes[rates.argmax(axis=1), None] for name, rates in baselines.items()}
    predictions = {"model": y_pred} | baselines
    return Backtest(
        keys=_build_keys(rows)[is_reported].reset_index(drop=True),
        series_indices=rows.series_ids[is_reported],
        y_true=table[is_reported],
        predictions={name: values[is_reported] for name, values in predictions.items()},
        interval=interval,
        level=level,
        horizon=horizon,
        fit_count=len(starts),
        is_classification=classes is not None,
        target_names=() if batch.causal else tuple(map(str, getattr(y, "columns", ()))),
    )


def _forecast_rows(
    estimator: Any,
    rows: ForecastRows,
    labels: Array,
    label_steps: Array,
    starts: list[int],
    progress: Progress | None,
) -> Array:
    """Shape (rows, columns): from the latest fit at each row, and NaN before the first."""
    dtype = object if is_classifier(estimator) else np.float64
    y_pred = np.full((len(labels), labels[:1].size), np.nan, dtype)
    for index, (start, stop) in enumerate(pairwise([*starts, len(labels)])):
        is_known = rows.find_known_rows(label_steps, start)
        if not is_known.any():
            raise InputError(
                f"No label is known by step {start}. Raise initial_window=, or lower horizon=."
            )
        fitted = fit_clone(estimator, rows.select_training_data(labels, is_known, start))
        forecast_rows, forecasts = rows.predict_steps(fitted, start, stop)
        y_pred[forecast_rows] = forecasts
        (progress or ignore_progress)((index + 1) / len(starts))
    return y_pred


def _encode_labels(labels: Array, has_classes: bool) -> tuple[Array, Array | None]:
    """Numbers (rows, columns) with NaN for no label, which for classes are their indicators."""
    if not has_classes:
        table = as_floats(labels, "y").astype(np.float64).reshape(len(labels), -1)
        if np.isinf(table).any():
            raise InputError("Input y contains infinity. Write NaN where there is no label.")
        return table, None
    if labels.size != len(labels):
        raise InputError(f"y has shape {labels.shape}. A classifier takes one column of classes.")
    codes, classes = pd.factorize(labels.ravel())  # In order of appearance, so no later one counts.
    indicators = codes[:, None] == np.arange(len(classes))
    return np.where(codes[:, None] < 0, np.nan, indicators), np.asarray(classes, object)


def _schedule_fits(
    rows: ForecastRows, labels: Array, initial_window: int, refit_interval: int
) -> list[int]:
    check_integer(initial_window, "initial_window", 2)
    check_integer(refit_interval, "refit_interval", 1)
    step_count = int(rows.steps.max()) + 1
    if np.isnan(labels[rows.steps >= initial_window]).all():
        raise InputError(
            f"initial_window={initial_window} leaves no label to forecast in {step_count} steps. "
            "Lower it."
        )
    return list(range(initial_window, step_count, refit_interval))


def _find_calibration_start(rows: ForecastRows, is_known: Array, level: float) -> int:
    """The step after which the last part of the initial window's labels lies."""
    steps = np.sort(rows.steps[is_known])
    count, required_count = int(_CALIBRATION_FRACTION * len(steps)), count_required_units(level)
    if count < required_count:
        raise InputError(
            f"The level {level} needs {required_count} labels to calibrate on, and the end of the "
            f"initial window has {count}. Raise initial_window=, or lower the level."
        )
    return int(steps[-count])


def _compute_margins(
    rows: ForecastRows, labels: Array, y_pred: Array, is_known: Array, horizon: int, level: float
) -> Array:
    """``is_known`` marks the labels of the initial window; those with a forecast calibrate."""
    errors = labels - y_pred
    is_held_out = is_known & ~np.isnan(errors).all(axis=1)
    spread = fit_label_spread(labels[is_known], np.arange(is_known.sum() + 1))
    scales = compute_error_scales(np.abs(errors[is_held_out]), spread)
    scores = score_series_errors(errors[is_held_out], scales, level)
    delay = rows.count_delayed_rows(horizon)
    block_count = count_independent_blocks(errors[is_held_out], rows.steps[is_held_out], delay)
    threshold = compute_conformal_quantile(scores, block_count, level)
    arrived = ArrivedErrors(np.abs(errors), rows.group_by_series(), delay)
    return np.asarray(threshold * scales * arrived.compute_factors(scales, threshold, level))


def _build_keys(rows: ForecastRows) -> pd.DataFrame:
    ids = rows.batch.samples.ids
    keys = {"time": rows.times}
    if isinstance(rows.X, (pd.Series, pd.DataFrame)) and len(rows.X) == len(rows.times):
        keys = {"time": rows.X.index.to_numpy()}
    if ids is not None and not rows.batch.causal:
        keys = {"id": ids} | keys
    elif rows.series_ids.any():
        keys = {"id": rows.series_ids if ids is None else ids[rows.series_ids]} | keys
    return pd.DataFrame(keys)
