"""Lower the weight of samples whose reference values the other samples contradict."""

from dataclasses import replace

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.solvers.base import Task

_STD_PER_MEDIAN_ERROR = 1.4826  # For normal errors.


def downweight_outliers(task: Task, held_out_outputs: Array) -> Task | None:
    """The task with new weights, or None if no held-out error stands out."""
    if task.is_classification:
        return None
    errors = np.ma.masked_invalid(np.abs(task.held_out_rows.y - held_out_outputs))
    scales = _STD_PER_MEDIAN_ERROR * np.ma.median(errors, axis=0)
    ratios = (errors / scales).filled(0).max(axis=1) / defaults.LABEL_OUTLIER_STD_COUNT
    factors = np.ones(len(task.rows))
    factors[np.concatenate(task.folds.find_test_rows())] = np.maximum(ratios.clip(1) ** -4, 1e-6)
    if factors.min() > defaults.MAX_OUTLIER_WEIGHT:
        return None
    return replace(task, rows=replace(task.rows, weights=task.rows.weights * factors))


def is_robust_fit_better(task: Task, plain_outputs: Array, robust_outputs: Array) -> bool:
    """Large errors may be a real tail instead. Ignoring those then raises the squared error."""
    rows = task.held_out_rows
    plain, robust = (
        np.abs(np.nan_to_num(rows.y - outputs)) for outputs in (plain_outputs, robust_outputs)
    )
    plain_error, robust_error = (rows.weights @ errors.sum(axis=1) for errors in (plain, robust))
    plain_loss, robust_loss = map(task.compute_validation_loss, (plain_outputs, robust_outputs))
    return bool(
        robust_error < plain_error and robust_loss <= defaults.MAX_ROBUST_LOSS_RATIO * plain_loss
    )
