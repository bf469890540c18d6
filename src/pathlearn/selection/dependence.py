"""Find out which training rows depend on each other."""

from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from pathlearn.data.paths import Paths
from pathlearn.data.ragged import Ragged
from pathlearn.preprocessing.rows import Rows
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.replicates import find_replicates
from pathlearn.selection.timeline import Timeline, is_panel
from pathlearn.selection.windows import WindowLayout, find_windows


class DependenceSettings(NamedTuple):
    causal: bool
    has_classes: bool
    horizon: int | None
    min_path_count: int  # Fewer causal paths are split in time.
    min_unit_count: int  # Replicates stay together only if that leaves this many units.


def find_dependence(
    samples: Ragged, rows: Rows, groups: Any, settings: DependenceSettings
) -> Timeline | Array:
    """The rows' order in time or, if they have none, a key for each sample's independent unit."""
    if groups is not None:
        return np.asarray(groups)
    if isinstance(samples, Paths) and settings.causal:
        is_series = rows.count_samples() < settings.min_path_count
        if is_series or is_panel(samples, rows, settings.horizon):
            return Timeline.from_series(samples, rows, settings.horizon)
    elif isinstance(samples, Paths) and (layout := find_windows(samples)):
        if _are_separate_recordings(layout, rows):
            return layout.series_ids
        return Timeline.from_windows(layout, rows, settings.horizon)
    if settings.horizon and not settings.causal:  # The rows of the table are then the steps.
        return Timeline(rows.sample_indices, rows.sample_indices + settings.horizon)

    if samples.ids is not None and not settings.causal:
        keys, unique_ids = pd.factorize(samples.ids, use_na_sentinel=False)
        if settings.min_path_count <= len(unique_ids) < len(samples):  # Replicates share an id.
            return np.asarray(keys)
    if len(samples) > defaults.MAX_SAMPLES_FOR_COPY_SEARCH:
        return np.arange(len(samples))
    labels = None
    if not (settings.causal or settings.has_classes):
        labels = np.full((len(samples), rows.y.shape[1]), np.nan)
        labels[rows.sample_indices] = rows.y
    keys = find_replicates(samples, labels)
    has_enough_units = len(np.unique(keys[rows.sample_indices])) >= settings.min_unit_count
    return keys if has_enough_units else np.arange(len(samples))


def _are_separate_recordings(layout: WindowLayout, rows: Rows) -> bool:
    """Whether the windows come from many series that are short, or have a label each."""
    _, series_ids, counts = np.unique(
        layout.series_ids[rows.sample_indices], return_inverse=True, return_counts=True
    )
    if len(counts) < defaults.MIN_UNITS_PER_FOLD * defaults.FOLD_COUNT:
        return False
    if counts[series_ids].mean() < defaults.MIN_WINDOW_COUNT:
        return True
    y = np.nan_to_num(rows.y)
    means = np.column_stack([np.bincount(series_ids, column) for column in y.T]) / counts[:, None]
    within_variance = np.square(y - means[series_ids]).mean(axis=0).sum()
    return bool(within_variance <= defaults.MAX_WITHIN_RECORDING_VARIANCE * y.var(axis=0).sum())
