"""Mergeable summaries: those of the chunks add up to the summary of the whole data set."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pathlearn.runtime.arrays import Array


def merge_summaries[Summary](left: Summary, right: Summary) -> Summary:
    """``left + right``, elementwise for tuples and dicts. None is the identity element."""
    if left is None:
        return right
    if right is None:
        return left
    other: Any = right
    merged: Any
    if isinstance(left, dict):
        merged = {key: merge_summaries(left.get(key), other.get(key)) for key in {**left, **other}}
    elif isinstance(left, tuple):
        make_tuple = getattr(left, "_make", tuple)  # A named tuple keeps its type.
        merged = make_tuple(map(merge_summaries, left, other, strict=True))
    else:
        merged = left + other
    result: Summary = merged
    return result


@dataclass(frozen=True)
class Extent:
    """The minimum and the maximum of each column, ignoring NaN."""

    low: Array
    high: Array

    @classmethod
    def from_rows(cls, rows: Array) -> Self:
        return cls(np.fmin.reduce(rows, initial=np.inf), np.fmax.reduce(rows, initial=-np.inf))

    def __add__(self, other: Self) -> Self:
        return type(self)(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


@dataclass(frozen=True)
class KeyCounts:
    """The number of occurrences of each integer in ``keys``, which is sorted."""

    keys: Array
    counts: Array

    @classmethod
    def from_keys(cls, keys: Array) -> Self:
        return cls(*np.unique(keys, return_counts=True))

    def __add__(self, other: Self) -> Self:
        keys, key_indices = np.unique(np.append(self.keys, other.keys), return_inverse=True)
        return type(self)(keys, np.bincount(key_indices, np.append(self.counts, other.counts)))
