"""Minimize the weighted sup error, by Lawson's reweighting of least squares."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pathlearn.preprocessing.rows import Rows
from pathlearn.runtime.arrays import Array

_EXACT_FIT_ERROR = 1e-9


def minimize_sup_error[Fit](
    fit: Fit,
    rows: Rows,
    predict_rows: Callable[[Fit], Array],
    refit: Callable[[Fit, Rows], Fit | None],
    round_count: int,
    min_emphasis: float,
) -> Fit:
    """The fit with the least ``max |y - prediction| * sqrt(weight)``. ``refit`` gives None to stop.

    ``min_emphasis`` bounds each row's extra weight from below, relative to the mean.
    """
    std = np.nanstd(rows.y, axis=0)
    error_factors = np.sqrt(rows.weights)[:, None] / np.where(std > 0, std, np.inf)
    emphasis = np.ones(len(rows))
    best_fit, best_error = fit, np.inf
    for round_index in range(round_count + 1):
        errors = np.nan_to_num(np.abs(rows.y - predict_rows(fit)) * error_factors).max(axis=1)
        if errors.max() < best_error:
            best_fit, best_error = fit, errors.max()
        if round_index == round_count or best_error < _EXACT_FIT_ERROR:
            break
        emphasis *= errors
        emphasis = np.maximum(emphasis / emphasis.mean(), min_emphasis)
        next_fit = refit(fit, replace(rows, weights=rows.weights * emphasis / emphasis.max()))
        if next_fit is None:
            break
        fit = next_fit
    return best_fit
