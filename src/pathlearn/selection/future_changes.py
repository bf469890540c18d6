"""Recognize labels that are the coming change of an input channel, such as future returns.

Every move of the channel then enters both the labels and the features, so a wandering level seems
to revert far more often than chance allows for other labels (Stambaugh 1999).
"""

import numpy as np
from scipy.stats import rankdata

from pathlearn.preprocessing.training_set import Chunk
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults

_MAX_ROW_COUNT = 2_000


def find_future_changes(chunk: Chunk, causal: bool) -> Array:
    """A mask over the outputs, for rows that are validated forward."""
    levels = _list_levels(chunk.inputs.parts[0].values)
    is_change = np.zeros(chunk.rows.y.shape[1], bool)
    for lag in np.unique(np.ceil(chunk.folds.horizon * defaults.FUTURE_CHANGE_LAG_FACTORS)):
        rows, later_points = _find_later_points(chunk, int(lag), causal)
        if len(rows) >= 3:
            changes = levels[later_points] - levels[chunk.rows.point_indices[rows]]
            correlations = _normalize_ranks(changes).T @ _normalize_ranks(chunk.rows.y[rows])
            is_change |= np.abs(correlations).max(axis=0) > defaults.FUTURE_CHANGE_CORRELATION
    return is_change


def _list_levels(values: Array) -> Array:
    """A channel may hold the level, or its increments."""
    deviations = values - values.mean(axis=0)
    is_increment = (deviations[1:] * deviations[:-1]).sum(axis=0) < (
        defaults.MAX_INCREMENT_AUTOCORRELATION * np.square(deviations).sum(axis=0)
    )
    return np.hstack([values, deviations[:, is_increment].cumsum(axis=0)])


def _find_later_points(chunk: Chunk, lag: int, causal: bool) -> tuple[Array, Array]:
    """Some of the rows that have a point ``lag`` steps later, and those points."""
    rows, steps = chunk.rows, chunk.folds.steps
    assert steps is not None
    if causal:
        later_points = rows.point_indices + lag
        is_known = later_points < chunk.inputs.parts[0].offsets[1:][rows.sample_indices]
    else:
        order = np.argsort(steps, kind="stable")
        later_ranks = np.searchsorted(steps[order], steps + lag)
        is_known = later_ranks < len(steps)
        later_points = rows.point_indices[order][later_ranks.clip(max=len(steps) - 1)]
    known = np.flatnonzero(is_known)[:: max(1, len(rows) // _MAX_ROW_COUNT)]
    return known, later_points[known]


def _normalize_ranks(table: Array) -> Array:
    ranks = rankdata(table, axis=0, nan_policy="omit")
    counts = np.count_nonzero(~np.isnan(table), axis=0)
    deviations = np.nan_to_num(ranks - (counts + 1) / 2)
    return np.asarray(deviations / np.maximum(np.linalg.norm(deviations, axis=0), 1e-300))
