"""Impute the missing values of one channel of flat, ragged paths."""

import numpy as np

from pathlearn.runtime.arrays import Array, find_segment_indices


def impute_channel(values: Array, times: Array, offsets: Array, interpolate: bool) -> None:
    """Replace NaN in place, using only observations of the same path.

    With ``interpolate`` the fill is linear in ``times`` and constant at both ends; otherwise it is
    a forward fill. An entry with no usable observation stays NaN.
    """
    is_missing = np.isnan(values)
    missing, observed = np.flatnonzero(is_missing), np.flatnonzero(~is_missing)
    if len(missing) == 0 or len(observed) == 0:
        return
    sample_indices = find_segment_indices(offsets, missing)
    # The sentinels lie outside every path, so they never count as a neighbor.
    with_sentinels = np.concatenate([[-1], observed, [len(values)]])
    insertion_indices = np.searchsorted(observed, missing)
    left, right = with_sentinels[insertion_indices], with_sentinels[insertion_indices + 1]
    has_left = left >= offsets[sample_indices]
    has_right = right < offsets[sample_indices + 1]
    values[missing[has_left]] = values[left[has_left]]
    if interpolate:
        is_leading = has_right & ~has_left
        values[missing[is_leading]] = values[right[is_leading]]
        is_interior = has_right & has_left
        missing, left, right = missing[is_interior], left[is_interior], right[is_interior]
        fractions = (times[missing] - times[left]) / (times[right] - times[left])
        values[missing] += fractions * (values[right] - values[left])
