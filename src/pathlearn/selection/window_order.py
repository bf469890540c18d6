"""The order in time of the rows of a table of windows."""

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.data.ragged import Ragged
from pathlearn.data.timestamps import get_timestamp_kind
from pathlearn.runtime.arrays import Array
from pathlearn.selection.windows import WindowLayout, find_windows

_SHIFT_TOLERANCE = 1e-6  # Of the largest increment.


def find_window_order(samples: Ragged) -> WindowLayout:
    """Rows that are not recognized as windows are the consecutive steps of one series."""
    layout = None
    if isinstance(samples, Paths) and not _are_consecutive(samples):
        layout = find_windows(samples)
    return layout or WindowLayout(np.zeros(len(samples), int), np.arange(len(samples)))


def get_end_dates(samples: Ragged) -> Array | None:
    """The last date of each window, if they are dated."""
    if not isinstance(samples, Paths) or get_timestamp_kind(samples.times) != "dates":
        return None
    assert samples.times is not None
    return np.asarray(samples.times[samples.offsets[1:] - 1])


def _are_consecutive(paths: Paths) -> bool:
    """Whether each window is the last one moved by a point, even where the series is flat."""
    if len(paths) < 2 or (paths.shape[1] or 0) < 3:
        return False
    increments = np.nan_to_num(np.diff(np.asarray(paths)[:, :, 0], axis=1))
    differences = np.abs(increments[1:, :-1] - increments[:-1, 1:])
    return bool(differences.max() <= _SHIFT_TOLERANCE * np.abs(increments).max())
