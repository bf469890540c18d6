"""Validation by blocks of time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from pathlearn.data.checks import check_integer
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array, concatenate_ranges
from pathlearn.runtime.schema import register_kind
from pathlearn.serialization.splitters import SplitterRecord


@register_kind("time_blocks", SplitterRecord)
class TimeBlocks(BaseCrossValidator):  # type: ignore[misc]
    """Split the points of a series into consecutive blocks, and hold out each in turn.

    Pass it as ``cv=`` to a causal estimator, or to ``cross_val_score`` or a grid search on a table
    of windows whose rows are in time order. To score one causal series, use `run_backtest`.
    To hold a block out of a causal fit yourself, keep the whole path and set ``y`` to NaN there.

    Parameters
    ----------
    n_splits : int
    gap : int
        Points on either side of the test block that are left out of training. Use at least the
        horizon of a target that looks ahead.
    forward : bool
        Train only on what comes before the test block. There is then one more block than splits.
    """

    def __init__(self, n_splits: int = 5, *, gap: int = 0, forward: bool = False) -> None:
        self.n_splits = check_integer(n_splits, "n_splits", 1 if forward else 2)
        self.gap = check_integer(gap, "gap", 0)
        self.forward = forward

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Yield (training, test) indices of samples or, for `Paths` and no ``y``, of points."""
        first_test_block = 1 if self.forward else 0
        block_count = self.n_splits + first_test_block
        if y is not None:
            _check_not_series(X, y)
        splits_points = isinstance(X, Paths) and y is None
        lengths = X.lengths if splits_points else np.array([len(X)])
        if lengths.max() < block_count:
            raise InputError(
                f"X has {lengths.max()} time points, too few for {block_count} blocks. Lower "
                "n_splits; if X is (1, time, channels), pass Paths(X)."
            )
        block_ids = assign_time_blocks(lengths, block_count)
        earlier_block_ids = assign_time_blocks(lengths, block_count, -self.gap)
        later_block_ids = assign_time_blocks(lengths, block_count, self.gap)
        for block in range(first_test_block, block_count):
            is_training = later_block_ids < block
            if not self.forward:
                is_training |= earlier_block_ids > block
            yield np.flatnonzero(is_training), np.flatnonzero(block_ids == block)


def _check_not_series(X: Any, y: Any) -> None:
    """scikit-learn splits the first axis, which for causal series is not time or loses the past."""
    first_sample = X[0] if isinstance(X, (Paths, list, tuple)) else None
    if first_sample is None and hasattr(X, "ndim"):
        first_sample = np.empty(X.shape[1:])
    if first_sample is None:
        return
    first_labels = y[0] if isinstance(y, (Paths, list, tuple)) else np.empty(np.shape(y)[1:])
    point_count = len(first_sample) if np.ndim(first_sample) else 0
    has_point_labels = np.ndim(first_labels) > 0 and len(first_labels) == point_count
    if not point_count or len(X) == 1 or (has_point_labels and point_count > len(X)):
        raise InputError(
            "X is one series or a panel, which scikit-learn cannot split in time. Use "
            "run_backtest(estimator, X, y, initial_window=..., refit_interval=...), or pass a "
            "table with a window in each row."
        )


def assign_time_blocks(lengths: Array, block_count: int, shift: int = 0) -> Array:
    """The block that each point falls in, once moved by ``shift``, when each run is cut evenly."""
    return np.asarray(concatenate_ranges(shift, lengths) * block_count // lengths.repeat(lengths))
