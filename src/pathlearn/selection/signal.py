"""Whether held-out predictions beat the constant, on independent blocks of rows."""

import numpy as np

from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import Rows
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.baselines import predict_constant
from pathlearn.solvers.margin import Margin


def find_signal(predicted: Array, rows: Rows, folds: Folds, margin: Margin) -> Array:
    """A mask of the outputs that beat the constant by ``margin``, or cannot be validated.

    ``predicted`` is at the test rows of all splits, one split after another.
    """
    if folds.is_in_sample:
        return np.ones(rows.y.shape[1], bool)
    constant = predict_constant(rows, folds)
    return _compare_with_constant(predicted, constant, rows, folds, margin)


def has_class_signal(probabilities: Array, rows: Rows, folds: Folds, margin: Margin) -> bool:
    """Calibration has seen the held-out frequencies, so those are the constant to beat."""
    if folds.is_in_sample:
        return True
    held_out = rows[np.concatenate(folds.find_test_rows())]
    constant = np.average(held_out.y, axis=0, weights=held_out.weights)
    return bool(_compare_with_constant(probabilities, constant, rows, folds, margin).any())


def _compare_with_constant(
    predicted: Array, constant: Array, rows: Rows, folds: Folds, margin: Margin
) -> Array:
    rows = rows[np.concatenate(folds.find_test_rows())]
    weights, y = rows.weights[:, None] * ~np.isnan(rows.y), np.nan_to_num(rows.y)
    _, block_ids = np.unique(_assign_blocks(rows, folds), return_inverse=True)
    gains, changes = (
        np.column_stack([np.bincount(block_ids, column) for column in (weights * terms).T])
        for terms in ((y - constant) ** 2 - (y - predicted) ** 2, (predicted - constant) ** 2)
    )
    return margin.find_clear_gains(gains, changes)


def _assign_blocks(held_out_rows: Rows, folds: Folds) -> Array:
    test_rows = folds.find_test_rows()
    held_out = folds.select_rows(np.concatenate(test_rows))
    if held_out.steps is not None:
        steps = held_out.steps - held_out.steps.min()
        block_length = defaults.HORIZONS_PER_MARGIN_BLOCK * max(folds.horizon, 1)
        block_count = np.clip(steps.max() // block_length, 1, defaults.MAX_MARGIN_BLOCK_COUNT)
        return np.asarray(steps * block_count // (steps.max() + 1))
    if folds.split_count > 1:
        return np.arange(folds.split_count).repeat([len(rows) for rows in test_rows])
    unit_ids = held_out_rows.sample_indices if held_out.unit_ids is None else held_out.unit_ids
    return np.unique(unit_ids, return_inverse=True)[1] % defaults.MAX_MARGIN_BLOCK_COUNT
