"""Recognize the labeled rows that a model was fitted on, whose errors are too small to adapt to."""

from typing import Annotated, Self

import numpy as np
import pandas as pd

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import Shape, define_part

# With fewer distinct keys the data are discrete, and equal values do not identify a row.
MIN_DISTINCT_KEY_FRACTION = 0.95

_DROPPED_BIT_COUNT = 29  # It leaves float32's precision, which survives a text file.


@define_part("seen_labels")
class SeenLabels:
    """A hash of each training row's input and label, sorted, with the row's held-out error."""

    keys: Annotated[Array, Shape("rows", dtype_kinds="u")]
    errors: Annotated[Array, Shape("rows", "columns")]  # NaN for a row that was never held out.
    uses_positions: bool

    @classmethod
    def from_rows(cls, keys: Array, positions: Array, errors: Array) -> Self:
        uses_positions = len(np.unique(keys)) < MIN_DISTINCT_KEY_FRACTION * len(keys)
        if uses_positions:
            keys = keys + hash_rows(positions[:, None])
        keys, indices = np.unique(keys, return_index=True)
        return cls(keys, errors[indices], uses_positions)

    def replace_errors(self, errors: Array, keys: Array, positions: Array) -> Array:
        """``errors`` (rows, columns), with the held-out error or NaN in each training row."""
        if not len(self.keys):
            return errors
        if self.uses_positions:
            keys = keys + hash_rows(positions[:, None])
        indices = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        is_seen = (self.keys[indices] == keys)[:, None] & ~np.isnan(errors)
        return np.where(is_seen, self.errors[indices], errors)


def hash_rows(table: Array) -> Array:
    """A uint64 for each row of numbers. A sum of such hashes identifies several rows together."""
    bits = (np.nan_to_num(np.ascontiguousarray(table, np.float64)) + 0.0).view(np.uint64)
    rounded = (bits + np.uint64(1 << _DROPPED_BIT_COUNT - 1)) >> np.uint64(_DROPPED_BIT_COUNT)
    hashes = np.full(len(table), table.shape[1], np.uint64)
    for column in rounded.T:
        hashes = pd.util.hash_array(hashes * np.uint64(3) + column)
    return hashes


def combine_hashes(input_hashes: Array, label_hashes: Array) -> Array:
    """The rows' keys, which differ when input and label are exchanged."""
    return np.asarray(input_hashes * np.uint64(3) + label_hashes)
