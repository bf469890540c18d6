"""Count the independent observations that the errors along a series or a panel are worth."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.stats import rankdata

from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults


def count_independent_blocks(errors: Array, steps: Array, horizon: int) -> float:
    """For ``errors`` (rows, columns) at ``steps`` in time, whose labels overlap within ``horizon``.

    It is the number of rows over the factor by which their dependence raises the variance of their
    mean: about one for each ``horizon`` steps if labels overlap, and more if series are unrelated.
    `defaults.TAIL_BLOCK_FACTOR` then converts that from their mean to a high quantile.
    """
    steps = steps - steps.min()
    min_count = min(max((steps.max() + 1) / max(horizon, 1), 1), len(steps))
    count = float(len(steps))
    for column in errors.T:
        is_labeled = ~np.isnan(column)
        # Ranks, since a few large errors would decide the estimate.
        ranks = np.sign(column[is_labeled]) * rankdata(np.abs(column[is_labeled]))
        if not ranks.any():
            continue
        totals = np.bincount(steps[is_labeled], ranks)
        window = 2 * max(horizon, 1) - 1
        variance = totals @ uniform_filter1d(totals, window, mode="constant") * window
        # At long lags the covariances are mostly noise, and may cancel those at short lags.
        half_window = max(horizon, 1) // 2 * 2 + 1
        variance = max(
            variance,
            totals @ uniform_filter1d(totals, half_window, mode="constant") * half_window,
            ranks @ ranks,
        )
        count = min(count, len(ranks) * (ranks @ ranks) / variance)
    return float(min(defaults.TAIL_BLOCK_FACTOR * max(count, min_count), len(steps)))
