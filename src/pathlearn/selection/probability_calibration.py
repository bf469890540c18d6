"""Turn held-out scores into calibrated class probabilities."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from pathlearn.preprocessing.rows import Rows
from pathlearn.preprocessing.training_set import Chunk
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.signal import has_class_signal
from pathlearn.solvers.margin import Margin

# For ridge scores of one-hot labels, whose best factor is mostly between 3 and 20.
_INITIAL_TEMPERATURE = 5.0
_NEWTON_STEP_COUNT = 5


class LogitCalibration(NamedTuple):
    """Calibrated logits are ``scale * scores + offset``."""

    scale: float
    offset: Array


def calibrate_classifier(scores: Array, chunk: Chunk, margin: Margin) -> LogitCalibration:
    """From ``scores`` at the test rows of all splits, if those clearly beat the priors."""
    held_out_rows = chunk.rows[np.concatenate(chunk.folds.find_test_rows())]
    calibration = calibrate_logits(scores, held_out_rows)
    probabilities = softmax(calibration.scale * scores + calibration.offset, axis=1)
    if has_class_signal(probabilities, chunk.rows, chunk.folds, margin):
        return calibration
    return calibrate_priors(chunk.rows)


def calibrate_priors(rows: Rows) -> LogitCalibration:
    return LogitCalibration(0.0, calibrate_logits(np.zeros(rows.y.shape), rows).offset)


def calibrate_logits(scores: Array, rows: Rows) -> LogitCalibration:
    """Maximize the likelihood of the one-hot ``rows.y``, given ``scores`` (rows, classes)."""
    weights, y = _smooth_labels(rows)
    effective_size, class_count = 1 / (weights @ weights), scores.shape[1]
    log_priors = np.log(weights @ y)
    mean = weights @ scores
    std = np.sqrt(weights @ (scores - mean).var(axis=1)) + 1e-9
    standardized = (scores - mean) / std

    def compute_loss(parameters: Array) -> tuple[float, Array]:
        scale, offset = parameters[0], parameters[1:]
        log_p = log_softmax(scale * standardized + offset, axis=1)
        residuals = (np.exp(log_p) - y) * weights[:, None]
        prior_gradient = (offset - log_priors) * defaults.OFFSET_PRIOR_WEIGHT / effective_size
        loss = -weights @ (y * log_p).sum(axis=1) + prior_gradient @ (offset - log_priors) / 2
        scale_gradient = (residuals * standardized).sum()
        return loss, np.append(scale_gradient, residuals.sum(axis=0) + prior_gradient)

    bounds = [(0, None)] + [(None, None)] * class_count
    start = np.append(1.0, log_priors)
    best = minimize(compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return LogitCalibration(best[0] / std, best[1:] - best[0] * mean / std)


def fit_temperatures(scores: Array, rows: Rows) -> tuple[Array, Array]:
    """The most likely factor on each of ``scores`` (models, rows, classes), and its log loss."""
    weights, y = _smooth_labels(rows)
    label_scores = (scores * y).sum(axis=2) @ weights
    factors = np.full(len(scores), _INITIAL_TEMPERATURE)
    for _ in range(_NEWTON_STEP_COUNT):
        weighted = softmax(scores * factors[:, None, None], axis=2) * scores
        means = weighted.sum(axis=2)
        curvatures = ((weighted * scores).sum(axis=2) - means**2) @ weights
        steps = (means @ weights - label_scores) / (curvatures + 1e-12)
        factors = np.clip(factors - steps, factors / 3, factors * 3)
    log_probabilities = log_softmax(scores * factors[:, None, None], axis=2)
    return factors, -(y * log_probabilities).sum(axis=2) @ weights


def _smooth_labels(rows: Rows) -> tuple[Array, Array]:
    """The rows' fractions of the weight, and their labels after Platt's smoothing.

    Without it, classes that separate would get infinite confidence.
    """
    weights = rows.weights / rows.weights.sum()
    effective_size = 1 / (weights @ weights)
    return weights, (rows.y * effective_size + 1 / rows.y.shape[1]) / (effective_size + 1)
