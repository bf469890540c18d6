"""Limit the rows that a stage of the network search works on."""

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.preprocessing.rows import Rows
from pathlearn.preprocessing.training_set import compute_low_discrepancy_keys
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults


def subsample_rows(
    inputs: Inputs, rows: Rows, max_row_count: int, max_point_count: float = np.inf
) -> Array:
    """The indices of rows of evenly spread samples, thinned along each path, within both limits."""
    indices = np.arange(len(rows))
    if len(rows) > defaults.LARGE_ROW_COUNT:
        is_labeled = np.bincount(rows.sample_indices, minlength=len(inputs)) > 0
        sample_count = np.count_nonzero(is_labeled)
        point_count = sum(int(part.lengths[is_labeled].sum()) for part in inputs.parts)
        min_fraction = max(
            defaults.LARGE_ROW_COUNT / len(rows), defaults.MIN_SCREENING_SAMPLE_COUNT / sample_count
        )
        fraction = min(
            max(max_point_count / point_count, min_fraction), max_row_count / sample_count
        )
        keys = compute_low_discrepancy_keys(np.arange(len(inputs)))
        indices = np.flatnonzero(keys[rows.sample_indices] < fraction)
    stride = -(-len(indices) // max_row_count)
    return indices[rows[indices].find_strided_rows(stride)]
