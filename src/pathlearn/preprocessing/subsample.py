"""A bounded random subsample of the training paths, which merges across chunks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.runtime.arrays import Array

# A 99% point needs a few hundred paths. Long paths are limited by their number of values instead,
# down to the fewest that still give principal components and about 100 held-out distances.
_MAX_PATH_COUNT = 400
_MIN_PATH_COUNT = 160
_MAX_VALUE_COUNT = 2**17


@dataclass(frozen=True)
class PathSubsample:
    """The paths with the smallest random keys, in their original order."""

    paths: Paths
    keys: Array

    @classmethod
    def from_paths(cls, paths: Paths, seed: int) -> Self:
        """Each chunk of one training set needs its own ``seed``."""
        keys = np.random.default_rng(seed).random(len(paths))
        return cls(paths.replace(ids=None), keys)._truncate()

    def __add__(self, other: Self) -> Self:
        paths = Paths.concatenate([self.paths, other.paths])
        return type(self)(paths, np.append(self.keys, other.keys))._truncate()

    def _truncate(self) -> Self:
        affordable_count = _MAX_VALUE_COUNT * len(self.paths) // self.paths.values.size
        capacity = min(max(affordable_count, _MIN_PATH_COUNT), _MAX_PATH_COUNT)
        if len(self.paths) <= capacity:
            return self
        indices = np.sort(np.argpartition(self.keys, capacity)[:capacity])
        return type(self)(self.paths[indices], self.keys[indices])
