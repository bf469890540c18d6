"""Fit an increasing link to a ridge's held-out outputs, for targets with a floor or a long tail."""

import numpy as np
from scipy.optimize import nnls

from pathlearn.predictors.base import Predictor
from pathlearn.predictors.link import LinkedPredictor
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.solvers.base import Task
from pathlearn.solvers.margin import Margin


def add_link(predictor: Predictor, outputs: Array, task: Task) -> tuple[Predictor, Array]:
    """The predictor and its held-out ``outputs``, with a link wherever one clearly gains."""
    rows = task.held_out_rows
    split_ids = np.arange(task.folds.split_count).repeat(
        list(map(len, task.folds.find_test_rows()))
    )
    if task.folds.split_count == 1:
        split_ids = rows.sample_indices % defaults.FOLD_COUNT
    knots = np.quantile(outputs, defaults.LINK_KNOT_QUANTILES, axis=0).T.copy()
    corrections, linked = np.zeros(knots.shape), outputs.copy()
    for target, (scores, y) in enumerate(zip(outputs.T, rows.y.T, strict=True)):
        is_labeled = ~np.isnan(y)
        if is_labeled.sum() < defaults.MIN_LINK_ROW_COUNT:
            continue
        y, weights = np.nan_to_num(y), rows.weights * is_labeled
        predicted = scores.copy()
        for split in np.unique(split_ids):
            is_test = split_ids == split
            fitted = _fit_corrections(knots[target], scores, y, weights * ~is_test)
            predicted[is_test] += np.interp(scores[is_test], knots[target], fitted)
        errors = np.bincount(split_ids, weights * (y - scores) ** 2)
        gains = errors - np.bincount(split_ids, weights * (y - predicted) ** 2)
        # With no part of the gains counted as certain, one outlier cannot decide.
        is_clear = Margin(defaults.LINK_CONFIDENCE).find_clear_gains(gains, np.zeros(len(gains)))
        if is_clear and gains.sum() > defaults.MIN_LINK_GAIN * errors.sum():
            corrections[target] = _fit_corrections(knots[target], scores, y, weights)
            linked[:, target] = predicted
    if not corrections.any():
        return predictor, outputs
    return LinkedPredictor(predictor, knots, corrections), linked


def _fit_corrections(knots: Array, scores: Array, y: Array, weights: Array) -> Array:
    """Least squares on the segments' slopes, which are not negative and are shrunk toward 1."""
    if not weights.any():
        return np.zeros(len(knots))
    widths = np.diff(knots)
    ramps = (scores[:, None] - knots[:-1]).clip(0, widths)
    ramp_means, y_mean = (np.average(table, axis=0, weights=weights) for table in (ramps, y))
    roots = np.sqrt(weights / weights[weights > 0].mean())
    prior = np.sqrt(defaults.LINK_PRIOR_ROW_COUNT) * widths
    slopes, _ = nnls(
        np.vstack([(ramps - ramp_means) * roots[:, None], np.diag(prior)]),
        np.concatenate([(y - y_mean) * roots, prior]),
    )
    values = y_mean - ramp_means @ slopes + np.cumulative_sum(slopes * widths, include_initial=True)
    return np.asarray(values - knots)
