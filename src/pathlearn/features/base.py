"""The interface of a fitted feature map."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.preprocessing.inputs import get_paths
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.preprocessing.training_set import Chunk
from pathlearn.runtime.arrays import Array, find_segment_indices

type RowIndex = slice | Array
type FeatureBlock = tuple[RowIndex, Array]
"""Some rows of a query, and their features (rows, features)."""

type OnlineMemory = tuple[Array, ...]
"""What a feature map must remember of causal paths in order to continue along them."""


@dataclass(frozen=True)
class Query:
    """The rows to evaluate: increasing flat indices into the first of the preprocessed inputs."""

    inputs: Inputs
    point_indices: Array
    thread_count: int = 1
    device: str = "cpu"

    @classmethod
    def from_chunk(cls, chunk: Chunk) -> Self:
        return cls(chunk.inputs, chunk.rows.point_indices, chunk.thread_count)

    def __len__(self) -> int:
        return len(self.point_indices)

    @property
    def paths(self) -> Paths:
        return get_paths(self.inputs)

    @property
    def sample_indices(self) -> Array:
        return find_segment_indices(self.inputs.parts[0].offsets, self.point_indices)

    def iterate_parts(self, max_row_count: int) -> Iterator[tuple[slice, Query]]:
        """Consecutive rows, each time with only the samples that they span."""
        if len(self) <= max_row_count:
            yield slice(0, len(self)), self
            return
        sample_indices, offsets = self.sample_indices, self.inputs.parts[0].offsets
        for start in range(0, len(self), max_row_count):
            rows = slice(start, min(start + max_row_count, len(self)))
            first, last = sample_indices[[start, rows.stop - 1]]
            point_indices = self.point_indices[rows] - offsets[first]
            inputs = self.inputs[first : last + 1]
            yield rows, Query(inputs, point_indices, self.thread_count, self.device)

    def replace_paths(self, paths: Paths, point_indices: Array | None = None) -> Query:
        point_indices = self.point_indices if point_indices is None else point_indices
        return Query(Inputs(paths), point_indices, self.thread_count, self.device)


class FeatureMap(ABC):
    """Maps each row of a query to ``feature_count`` numbers, from the input up to its point.

    A subclass defines `iterate_blocks`. The other methods have defaults.
    """

    feature_count: int

    @abstractmethod
    def iterate_blocks(self, query: Query) -> Iterator[FeatureBlock]:
        """Yield every row once, in blocks of bounded memory."""

    def iterate_device_blocks(self, query: Query) -> Iterator[tuple[RowIndex, Any]]:
        """`iterate_blocks`, whose features may stay on the current device as tensors."""
        return self.iterate_blocks(query)

    def consume_blocks[Result](
        self, query: Query, consume: Callable[[Iterator[FeatureBlock]], Result]
    ) -> list[Result]:
        """Call ``consume`` on one or more disjoint streams of blocks, possibly in threads."""
        return [consume(self.iterate_blocks(query))]

    def compute_features(self, query: Query, dtype: type = np.float64) -> Array:
        """Shape (rows, features)."""
        return self.map_blocks(query, lambda _, features: features, self.feature_count, dtype)

    def map_blocks(
        self,
        query: Query,
        function: Callable[[RowIndex, Array], Array],
        column_count: int,
        dtype: type = np.float64,
    ) -> Array:
        """``function(rows, features)`` of each block, as one array (rows, ``column_count``)."""
        result: Array = np.empty((len(query), column_count), dtype)

        def fill_rows(blocks: Iterator[FeatureBlock]) -> None:
            for rows, features in blocks:
                result[rows] = function(rows, features)

        self.consume_blocks(query, fill_rows)
        return result

    def compute_prior_variance(self, query: Query) -> Array | None:
        """For a projection of infinitely many features, the squared norm (rows,) of all those."""
        return None

    def advance_online(self, inputs: Inputs, memory: OnlineMemory) -> tuple[Array, OnlineMemory]:
        """The features (samples, features) at the last point of causal paths, and the new memory.

        Unless ``memory`` is empty, the paths begin at the last point of the previous call. A map
        reads as many entries from the front of ``memory`` as it returns.
        """
        raise InputError(f"The feature map {type(self).__name__} cannot run online. Use predict.")

    @property
    def has_common_unit(self) -> bool:
        """Whether the features' sizes compare, so that one that hardly varies counts for little."""
        return False

    @property
    def input_scalers(self) -> Sequence[Scaler]:
        """Those that it holds, which loading checks against the model's input."""
        return ()


class OnlinePart(Protocol):
    def advance_online(
        self, inputs: Inputs, memory: OnlineMemory
    ) -> tuple[Array, OnlineMemory]: ...


def advance_parts_online(
    parts: Sequence[OnlinePart], inputs: Inputs, memory: OnlineMemory
) -> tuple[list[Array], OnlineMemory]:
    """Each part's `FeatureMap.advance_online`, with their memories end to end."""
    tables = []
    new_memory: OnlineMemory = ()
    for part in parts:
        table, part_memory = part.advance_online(inputs, memory[len(new_memory) :])
        tables.append(table)
        new_memory += part_memory
    return tables, new_memory


class HomogeneousFeatureMap(FeatureMap):
    """Scaling a path or its clock multiplies each feature by a power of the factor."""

    @abstractmethod
    def complete_factors(self, query: Query, space_factors: Array, time_factors: Array) -> Array:
        """All factors (rows, groups) by which to scale each row; the first is that of space."""

    @abstractmethod
    def compute_degrees(self) -> Array:
        """Each feature's power of each factor, shape (groups, features)."""
