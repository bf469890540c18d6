"""Labeled rows: one for each sample or, when causal, for each point."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pathlearn.runtime.arrays import Array, compute_offsets, concatenate_ranges


@dataclass(frozen=True)
class Rows:
    """Rows in the order of their points."""

    sample_indices: Array
    point_indices: Array  # The flat index of the last point that a row's prediction may use.
    y: Array  # (rows, outputs), NaN where an output has no label.
    weights: Array

    @classmethod
    def concatenate(cls, parts: Sequence[Rows]) -> Self:
        """The indices stay relative to each part."""
        return cls(
            np.concatenate([part.sample_indices for part in parts]),
            np.concatenate([part.point_indices for part in parts]),
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.weights for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, key: Array) -> Rows:
        if key.dtype == bool and key.all():
            return self
        return Rows(
            self.sample_indices[key], self.point_indices[key], self.y[key], self.weights[key]
        )

    def count_samples(self) -> int:
        return _count_distinct(self.sample_indices)

    def sum_sample_weights(self, sample_count: int) -> Array:
        """The total weight of each sample's rows."""
        return np.bincount(self.sample_indices, self.weights, sample_count)

    def find_strided_rows(self, stride: int, global_indices: Array | None = None) -> Array:
        """Every ``stride``-th row of each sample, from an offset set by its global index."""
        row_counts = np.bincount(self.sample_indices)
        if global_indices is None:
            global_indices = np.arange(len(row_counts))
        first_rows = -global_indices[: len(row_counts)] % stride
        kept_counts = np.maximum(-((first_rows - row_counts) // stride), 0)
        starts = compute_offsets(row_counts)[:-1] + first_rows
        return np.asarray(starts.repeat(kept_counts) + concatenate_ranges(0, kept_counts) * stride)


class LabelCounts(NamedTuple):
    """Counts for each output, which add up over chunks."""

    row_counts: Array
    sample_counts: Array
    # (outputs, outputs): the rows where one has a label and the other none; 0 if all have labels.
    mismatch_counts: Array | int

    @classmethod
    def from_rows(cls, rows: Rows) -> Self:
        is_labeled = ~np.isnan(rows.y)
        if is_labeled.all():
            output_count = rows.y.shape[1]
            return cls(
                np.full(output_count, len(rows)), np.full(output_count, rows.count_samples()), 0
            )
        sample_counts = [_count_distinct(rows.sample_indices[mask]) for mask in is_labeled.T]
        mismatch_counts = is_labeled.T @ (1.0 - is_labeled)
        return cls(is_labeled.sum(axis=0), np.array(sample_counts), mismatch_counts)

    def group_outputs(self) -> list[Array]:
        """Group the outputs that are labeled at the same rows, and so share normal equations."""
        if isinstance(self.mismatch_counts, int):
            return [np.arange(len(self.row_counts))]
        first_matches = (self.mismatch_counts + self.mismatch_counts.T == 0).argmax(axis=1)
        return [np.flatnonzero(first_matches == first) for first in np.unique(first_matches)]


def compute_label_moments(y: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean and variance of each column's labels."""
    total_weights = np.maximum(weights @ ~np.isnan(y), 1e-300)
    mean = weights @ np.nan_to_num(y) / total_weights
    return mean, weights @ np.nan_to_num(y - mean) ** 2 / total_weights


def _count_distinct(sorted_indices: Array) -> int:
    return int(np.count_nonzero(np.diff(sorted_indices, prepend=-1)))
