"""The rows that a ridge solver fits: held as a table, or computed by a feature map."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

from pathlearn.features.base import FeatureBlock, FeatureMap, Query
from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import Rows
from pathlearn.preprocessing.training_set import Chunk, TrainingSet
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.devices import get_device
from pathlearn.runtime.merging import merge_summaries
from pathlearn.solvers.moments import PartitionMoments, accumulate_moments

_MAX_CACHED_VALUES = 2**25  # With more, each pass computes the features again.


class CollectedRows(NamedTuple):
    """All rows in this process. ``read_blocks`` gives the same blocks at each call."""

    rows: Rows
    folds: Folds
    read_blocks: Callable[[], Iterable[FeatureBlock]]


class DesignMatrix(ABC):
    """Features beside fully labeled outputs, with their validation folds."""

    feature_count: int
    row_count: int
    folds: Folds
    thread_count: int

    @abstractmethod
    def compute_moments(self) -> PartitionMoments: ...

    @abstractmethod
    def collect_rows(self) -> CollectedRows: ...


@dataclass
class TableDesign(DesignMatrix):
    features: Array
    rows: Rows
    folds: Folds
    thread_count: int

    def __post_init__(self) -> None:
        self.row_count, self.feature_count = self.features.shape

    def compute_moments(self) -> PartitionMoments:
        return accumulate_moments(self._read_blocks(), self.rows, self.folds.partition_ids)

    def collect_rows(self) -> CollectedRows:
        return CollectedRows(self.rows, self.folds, self._read_blocks)

    def _read_blocks(self) -> list[FeatureBlock]:
        return [(slice(0, self.row_count), self.features)]


@dataclass
class MappedDesign(DesignMatrix):
    """Features are computed in blocks, where the chunks are, and never held all at once."""

    feature_map: FeatureMap
    training_set: TrainingSet
    row_count: int

    def __post_init__(self) -> None:
        self.feature_count = self.feature_map.feature_count
        self.folds = self.training_set.folds
        self.thread_count = self.training_set.thread_count

    def compute_moments(self) -> PartitionMoments:
        return self.training_set.reduce_chunks(partial(_compute_chunk_moments, self.feature_map))

    def collect_rows(self) -> CollectedRows:
        chunk = self.training_set.collect()
        read_blocks = partial(self.feature_map.iterate_blocks, Query.from_chunk(chunk))
        if len(chunk.rows) * self.feature_count > _MAX_CACHED_VALUES:
            return CollectedRows(chunk.rows, chunk.folds, read_blocks)
        blocks = list(read_blocks())
        return CollectedRows(chunk.rows, chunk.folds, lambda: blocks)


def _compute_chunk_moments(feature_map: FeatureMap, chunk: Chunk) -> PartitionMoments:
    accumulate = partial(
        accumulate_moments, rows=chunk.rows, partition_ids=chunk.folds.partition_ids
    )
    query = Query.from_chunk(chunk)
    if get_device() != "cpu":
        return accumulate(feature_map.iterate_device_blocks(query))
    return reduce(merge_summaries, feature_map.consume_blocks(query, accumulate), {})
