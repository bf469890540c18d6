"""Training data as chunks whose summaries merge, whether they are in memory or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, Self

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.data.paths import Paths
from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.inputs import get_paths
from pathlearn.preprocessing.rows import LabelCounts, Rows
from pathlearn.runtime.arrays import Array, compute_offsets
from pathlearn.runtime.cluster import Parts
from pathlearn.runtime.merging import merge_summaries

_GOLDEN_RATIO_FRACTION = (5**0.5 - 1) / 2

type ChunkTransform = Callable[[Chunk], Chunk]


def compute_low_discrepancy_keys(indices: Array) -> Array:
    """A key in [0, 1) for each index: evenly spread, and in step with no period in their order."""
    return indices * _GOLDEN_RATIO_FRACTION % 1


@dataclass(frozen=True)
class Chunk:
    """Preprocessed samples with their labeled rows."""

    inputs: Inputs
    rows: Rows
    folds: Folds
    global_indices: Array  # Of its samples in the whole training set.
    thread_count: int = 1

    @classmethod
    def concatenate(cls, chunks: Sequence[Chunk]) -> Self:
        paths = Paths.concatenate([chunk.paths for chunk in chunks])
        first_samples = compute_offsets(np.array([len(chunk.inputs) for chunk in chunks]))[:-1]
        sample_shifts = first_samples.repeat([len(chunk.rows) for chunk in chunks])
        rows = Rows.concatenate([chunk.rows for chunk in chunks])
        rows = replace(
            rows,
            sample_indices=rows.sample_indices + sample_shifts,
            point_indices=rows.point_indices + paths.offsets[sample_shifts],
        )
        partition_ids = np.concatenate([chunk.folds.partition_ids for chunk in chunks])
        folds = replace(chunks[0].folds, partition_ids=partition_ids)
        return cls(Inputs(paths), rows, folds, np.arange(len(paths)))

    @property
    def paths(self) -> Paths:
        return get_paths(self.inputs)

    def select_rows(self, key: Array) -> Chunk:
        return replace(self, rows=self.rows[key], folds=self.folds.select_rows(key))

    def select_outputs(self, key: Array | slice) -> Chunk:
        return replace(self, rows=replace(self.rows, y=self.rows.y[:, key]))

    def select_samples(self, mask: Array) -> Chunk:
        chunk = self.select_rows(mask[self.rows.sample_indices])
        inputs, rows = self.inputs[mask], chunk.rows
        sample_indices = (mask.cumsum() - 1)[rows.sample_indices]
        positions = rows.point_indices - self.inputs.parts[0].offsets[rows.sample_indices]
        point_indices = inputs.parts[0].offsets[sample_indices] + positions
        rows = replace(rows, sample_indices=sample_indices, point_indices=point_indices)
        return replace(chunk, inputs=inputs, rows=rows, global_indices=self.global_indices[mask])

    def thin_rows(self, stride: int) -> Chunk:
        """Every ``stride``-th row, in a pattern that does not depend on the chunking."""
        if stride <= 1:
            return self
        return self.select_rows(self.rows.find_strided_rows(stride, self.global_indices))

    def subsample(self, fraction: float) -> Chunk:
        """An evenly spread fraction of the samples, which does not depend on the chunking."""
        if fraction >= 1:
            return self
        return self.select_samples(compute_low_discrepancy_keys(self.global_indices) < fraction)

    def remove_splits(self) -> Chunk:
        return replace(self, folds=Folds.without_splits(len(self.rows)))


class TrainingSet(ABC):
    """All the training data. Functions given to it may run in other processes."""

    sample_count: int
    row_count: int
    point_count: int
    label_counts: LabelCounts
    folds: Folds  # Only its masks are meaningful.
    thread_count: int

    @abstractmethod
    def reduce_chunks[Summary](self, summarize: Callable[[Chunk], Summary]) -> Summary:
        """The chunks' summaries, merged in order; None if a streamed set has no row."""

    @abstractmethod
    def map_chunks(self, transform: ChunkTransform) -> TrainingSet:
        """The counts and the folds of a streamed set stay those from before ``transform``."""

    @abstractmethod
    def subsample(self, max_sample_count: float) -> TrainingSet:
        """An evenly spread subsample, cached where it is, so that passes over it are cheap."""

    @abstractmethod
    def get_first_chunk(self) -> Chunk | None:
        """For a rough look at the data, with no pass over all of them."""

    def count_rows(self) -> int:
        """The exact number of rows, by a pass over the chunks."""
        return self.reduce_chunks(_count_rows) or 0

    def collect(self, max_sample_count: float = np.inf) -> Chunk:
        """An evenly spread subsample, in this process's memory."""
        fraction = max_sample_count / self.sample_count
        chunks = self.reduce_chunks(partial(_subsample_into_list, fraction=fraction))
        chunk = chunks[0] if len(chunks) == 1 else Chunk.concatenate(chunks)
        global_indices = np.arange(len(chunk.inputs))
        return replace(chunk, thread_count=self.thread_count, global_indices=global_indices)


class InMemoryTrainingSet(TrainingSet):
    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk
        self.sample_count = len(chunk.inputs)
        self.row_count = len(chunk.rows)
        self.point_count = len(chunk.inputs.parts[0].values)
        self.folds = chunk.folds
        self.thread_count = chunk.thread_count

    @cached_property
    def label_counts(self) -> LabelCounts:  # type: ignore[override]
        return LabelCounts.from_rows(self.chunk.rows)

    def reduce_chunks[Summary](self, summarize: Callable[[Chunk], Summary]) -> Summary:
        return summarize(self.chunk)

    def map_chunks(self, transform: ChunkTransform) -> TrainingSet:
        return InMemoryTrainingSet(transform(self.chunk))

    def subsample(self, max_sample_count: float) -> TrainingSet:
        return InMemoryTrainingSet(self.chunk.subsample(max_sample_count / self.sample_count))

    def get_first_chunk(self) -> Chunk:
        return self.chunk


@dataclass(frozen=True)
class StreamedTrainingSet(TrainingSet):
    """``read_chunks`` turns each of ``parts`` into chunks, which pass through ``transforms``."""

    parts: Parts
    read_chunks: Callable[[Any], Iterator[Chunk]]
    sample_count: int
    row_count: int
    point_count: int
    label_counts: LabelCounts
    folds: Folds
    thread_count: int
    transforms: tuple[ChunkTransform, ...] = ()

    def reduce_chunks[Summary](self, summarize: Callable[[Chunk], Summary]) -> Summary:
        summary: Summary = self.summarize_parts(summarize).reduce_parts()
        return summary

    def summarize_parts(self, summarize: Callable[[Chunk], Any]) -> Parts:
        """The summary of each part, lazily."""
        return self.parts.map(
            partial(_summarize_part, self.read_chunks, self.transforms, summarize)
        )

    def map_chunks(self, transform: ChunkTransform) -> Self:
        return replace(self, transforms=(*self.transforms, transform))

    def subsample(self, max_sample_count: float) -> Self:
        subset = self.map_chunks(
            partial(Chunk.subsample, fraction=max_sample_count / self.sample_count)
        )
        parts = subset.summarize_parts(lambda chunk: [chunk]).persist_parts()
        return replace(self, parts=parts, read_chunks=lambda part: iter(part or ()), transforms=())

    def get_first_chunk(self) -> Chunk | None:
        read_chunks = self.read_chunks
        first = replace(self, read_chunks=lambda part: islice(read_chunks(part), 1))
        chunk: Chunk | None = first.summarize_parts(lambda chunk: chunk).compute_first()
        return chunk


def _count_rows(chunk: Chunk) -> int:
    return len(chunk.rows)


def _subsample_into_list(chunk: Chunk, fraction: float) -> list[Chunk]:
    return [chunk.subsample(fraction)]


def _summarize_part(
    read_chunks: Callable[[Any], Iterator[Chunk]],
    transforms: tuple[ChunkTransform, ...],
    summarize: Callable[[Chunk], Any],
    part: Any,
) -> Any:
    summary = None
    for chunk in read_chunks(part):
        for transform in transforms:
            if len(chunk.rows):
                chunk = transform(chunk)
        if len(chunk.rows):
            summary = merge_summaries(summary, summarize(chunk))
    return summary
