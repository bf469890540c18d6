"""Rows that are ordered in time: those of one series, of a panel, or of overlapping windows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.data.timestamps import get_timestamp_kind
from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import Rows
from pathlearn.runtime.arrays import Array, concatenate_ranges
from pathlearn.selection import defaults
from pathlearn.selection.horizon import infer_horizon
from pathlearn.selection.windows import WindowLayout

_MAX_TABLE_SIZE = 2_000_000
_MAX_INSPECTED_SERIES_COUNT = 50
_MAX_INSPECTED_COLUMN_COUNT = 4


@dataclass(frozen=True)
class Timeline:
    """Each row's step on a calendar that all series share, and the step that reveals its label."""

    steps: Array
    label_steps: Array

    @classmethod
    def from_series(cls, paths: Paths, rows: Rows, horizon: int | None) -> Self:
        """For rows at the points of causal paths."""
        last_points = paths.offsets[1:][rows.sample_indices] - 1
        if horizon is None:
            positions = rows.point_indices - paths.offsets[rows.sample_indices]
            tail = int((last_points - rows.point_indices).min())
            horizon = _infer_row_horizon(rows.y, rows.sample_indices, positions, tail)
        steps, label_points = _rank_timestamps(paths), rows.point_indices + horizon
        overshoots = np.maximum(label_points - last_points, 0)
        return cls(steps[rows.point_indices], steps[label_points - overshoots] + overshoots)

    @classmethod
    def from_windows(cls, layout: WindowLayout, rows: Rows, horizon: int | None) -> Self:
        """A step is a window's end. Several series are taken to begin together."""
        series_ids, ends = (array[rows.sample_indices] for array in layout)
        distinct_ends, steps = np.unique(ends, return_inverse=True)
        if horizon is None:
            return cls(steps, steps + _infer_row_horizon(rows.y, series_ids, steps, 0))
        return cls(steps, np.searchsorted(distinct_ends, ends + horizon))

    @property
    def horizon(self) -> int:
        """In steps."""
        return int((self.label_steps - self.steps).max())

    def split_end(self, fraction: float) -> tuple[Array, Array]:
        """Masks of the last ``fraction`` of the rows, and of those whose labels precede them."""
        test_count = int(fraction * len(self.steps) + 1e-9)
        start = np.sort(self.steps)[-test_count] if test_count else np.inf
        return self.steps >= start, (self.steps < start) & (self.label_steps <= start)

    def create_folds(self, max_split_count: int) -> Folds:
        """Test on consecutive blocks, each after training on the labels known when it begins."""
        testable = self.steps[self.steps >= min(self.label_steps.min(), self.steps.max())]
        test_span = (1 - defaults.FIRST_TRAINING_FRACTION) * (np.ptp(testable) + 1)
        split_count = int(np.clip(test_span // max(self.horizon, 1), 1, max_split_count))
        fractions = np.linspace(defaults.FIRST_TRAINING_FRACTION, 1, split_count + 1)[:-1]
        starts = np.unique(np.quantile(testable, fractions, method="higher"))
        blocks = np.searchsorted(starts, self.steps, side="right")
        first_splits = np.maximum(blocks, np.searchsorted(starts, self.label_steps))
        keys, partition_ids = np.unique(
            blocks * (len(starts) + 1) + first_splits, return_inverse=True
        )
        blocks, first_splits = np.divmod(keys, len(starts) + 1)
        splits = np.arange(len(starts))[:, None]
        return Folds(
            partition_ids, first_splits <= splits, blocks == splits + 1, self.steps, self.horizon
        )


def is_panel(paths: Paths, rows: Rows, horizon: int | None) -> bool:
    """Whether causal paths run on one calendar, and are not independent draws on a common grid.

    They do if they have shocks in common. Long ones also do if they are dated or look ahead.
    """
    median_length = np.median(paths.lengths)
    if median_length < defaults.MIN_PANEL_LENGTH:
        return False
    is_long = median_length >= max(defaults.MIN_LONG_SERIES_LENGTH, len(paths))
    has_tail = not np.isin(paths.offsets[1:] - 1, rows.point_indices).any() if is_long else False
    looks_ahead = bool(horizon) or has_tail

    series_count = int(
        np.clip(_MAX_TABLE_SIZE / paths.lengths.max(), 2, _MAX_INSPECTED_SERIES_COUNT)
    )
    paths = paths[:series_count]
    steps = _rank_timestamps(paths)
    if np.mean(np.bincount(steps)[steps] > 1) < defaults.MIN_SHARED_TIMESTAMP_FRACTION:
        return False
    if is_long and (looks_ahead or get_timestamp_kind(paths.times) == "dates"):
        return True
    series_ids = np.arange(len(paths)).repeat(paths.lengths)
    row_count = np.searchsorted(rows.point_indices, len(steps))
    labels = np.full((len(steps), min(rows.y.shape[1], _MAX_INSPECTED_COLUMN_COUNT)), np.nan)
    labels[rows.point_indices[:row_count]] = rows.y[:row_count, : labels.shape[1]]
    columns = [*paths.values.T[:_MAX_INSPECTED_COLUMN_COUNT], *labels.T]
    return any(_has_common_shocks(_tabulate(column, series_ids, steps)) for column in columns)


def _has_common_shocks(table: Array) -> bool:
    """Whether series (series, steps) move together at most steps, and not along a smooth shape."""
    signs = np.nan_to_num(np.sign(np.diff(table, 3, axis=1)))
    totals, counts = signs.sum(axis=0), np.abs(signs).sum(axis=0)
    is_used = counts > 1
    if is_used.sum() < defaults.MIN_PANEL_LENGTH / 2:
        return False
    agreements = ((totals**2 - counts)[is_used]) / (counts * (counts - 1))[is_used]
    standard_error = agreements.std() / np.sqrt(len(agreements))
    is_common = agreements.mean() > max(
        defaults.MIN_SHOCK_AGREEMENT, defaults.SHOCK_STANDARD_ERROR_COUNT * standard_error
    )
    # Differences of shocks alternate in sign, and those of a smooth curve do not.
    return bool(is_common and totals[1:] @ totals[:-1] < 0)


def _rank_timestamps(paths: Paths) -> Array:
    if paths.times is None or len(paths) == 1:
        return concatenate_ranges(0, paths.lengths)
    return np.asarray(np.unique(paths.times, return_inverse=True)[1])


def _tabulate(values: Array, series_ids: Array, positions: Array) -> Array:
    """Shape (series, positions), with NaN where there is no value, for as many series as fit."""
    positions = positions - positions.min()
    series_ids = np.unique(series_ids, return_inverse=True)[1]
    series_count = min(series_ids.max() + 1, _MAX_TABLE_SIZE // (positions.max() + 1) + 2)
    table = np.full((series_count, positions.max() + 1), np.nan)
    is_kept = series_ids < series_count
    table[series_ids[is_kept], positions[is_kept]] = values[is_kept]
    return table


def _infer_row_horizon(y: Array, series_ids: Array, positions: Array, tail: int) -> int:
    """The longest among evenly spread targets, which include the first and the last."""
    columns = np.unique(np.linspace(0, y.shape[1] - 1, _MAX_INSPECTED_COLUMN_COUNT).astype(int))
    return max(infer_horizon(_tabulate(y[:, i], series_ids, positions), tail) for i in columns)
