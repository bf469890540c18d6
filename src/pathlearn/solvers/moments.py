"""Weighted means and centered sums of squares that merge across chunks."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import numpy as np

from pathlearn.features.base import FeatureBlock
from pathlearn.preprocessing.rows import Rows
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.devices import get_namespace, to_device, to_host
from pathlearn.runtime.schema import Shape, define_part

type PartitionMoments = dict[int, Moments]
"""The moments of [features, outputs] in each partition of the folds."""


@define_part("moments")
class Moments:
    """The total weight of some rows, their mean, and ``sum w (row - mean) (row - mean)'``.

    ``scatter`` may be the diagonal alone. ``a + b`` are the moments of both sets of rows. Centering
    each chunk keeps the digits that raw sums of squares would cancel.
    """

    weight: float
    mean: Annotated[Array, Shape("columns")]
    scatter: Annotated[Array, Shape("columns", "columns")]

    @classmethod
    def from_rows(cls, table: Any, weights: Any, diagonal: bool = False) -> Moments:
        """The moments of ``table`` (rows, columns), which is overwritten.

        Both may be tensors of the current device, and the moments are then too.
        """
        total_weight = float(weights.sum())
        mean = weights @ table / total_weight
        table -= mean
        if (weights != 1).any():
            table *= (weights**0.5)[:, None]
        scatter = np.einsum("ij,ij->j", table, table) if diagonal else table.T @ table
        return cls(total_weight, mean, scatter)

    @classmethod
    def merge_all(cls, parts: Sequence[Moments]) -> Moments:
        if len(parts) == 1:
            return parts[0]
        means = np.array([part.mean for part in parts])
        weights = np.array([part.weight for part in parts])
        # Relative to the first mean, so that equal means stay exactly equal.
        between = cls.from_rows(means - means[0], weights, diagonal=parts[0].scatter.ndim == 1)
        for part in parts:
            np.add(between.scatter, part.scatter, out=between.scatter)
        return cls(between.weight, means[0] + between.mean, between.scatter)

    def __add__(self, other: Moments) -> Moments:
        return self.merge_all([self, other])

    @property
    def variance(self) -> Array:
        squares = self.scatter if self.scatter.ndim == 1 else self.scatter.diagonal()
        return squares / self.weight

    def remove_centering(self) -> Moments:
        """Raw sums of squares, for a model without an intercept."""
        scatter = self.scatter + self.weight * np.outer(self.mean, self.mean)
        return Moments(self.weight, np.zeros_like(self.mean), scatter)

    def select_columns(self, columns: Array) -> Moments:
        return Moments(self.weight, self.mean[columns], self.scatter[np.ix_(columns, columns)])

    def map_columns(self, columns: Array, factors: Array) -> Moments:
        """The moments of ``factors`` times ``columns``, in which -1 is the constant 1."""
        padded = Moments(self.weight, np.append(self.mean, 1), np.pad(self.scatter, (0, 1)))
        selected = padded.select_columns(columns)
        return Moments(
            self.weight, selected.mean * factors, selected.scatter * np.outer(factors, factors)
        )


def accumulate_moments(
    blocks: Iterable[FeatureBlock], rows: Rows, partition_ids: Array
) -> PartitionMoments:
    """The moments of the blocks' features beside their entries of ``rows.y``.

    The features may be arrays of the current device.
    """
    xp = get_namespace()
    result: PartitionMoments = {}
    for block_rows, features in blocks:
        y, weights, block_ids = (
            rows.y[block_rows],
            rows.weights[block_rows],
            partition_ids[block_rows],
        )
        for partition in np.unique(block_ids).tolist():
            mask = block_ids == partition
            table = xp.hstack([to_device(features)[to_device(mask)], to_device(y[mask])])
            moments = Moments.from_rows(table, to_device(weights[mask]))
            moments = Moments(moments.weight, to_host(moments.mean), to_host(moments.scatter))
            result[partition] = result[partition] + moments if partition in result else moments
    return result


def pool_moments(moments: PartitionMoments, partitions: Iterable[int] | None = None) -> Moments:
    """The moments of the given partitions together; by default of all."""
    partitions = sorted(moments) if partitions is None else partitions
    return Moments.merge_all([moments[partition] for partition in partitions])
