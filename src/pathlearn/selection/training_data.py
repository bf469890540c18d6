"""From the arguments of ``fit`` to a training set: in memory, streamed, or a batch of many."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pathlearn.data.lazy import as_lazy, is_lazy
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError, InputTypeError
from pathlearn.preprocessing.encoder import DataEncoder, EncoderSettings, LabeledData
from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.preprocessor import InputPreprocessor
from pathlearn.preprocessing.reader import InputSummary
from pathlearn.preprocessing.rows import LabelCounts, Rows
from pathlearn.preprocessing.training_set import (
    Chunk,
    InMemoryTrainingSet,
    StreamedTrainingSet,
    TrainingSet,
)
from pathlearn.runtime.arrays import split_by_cost
from pathlearn.runtime.merging import merge_summaries
from pathlearn.runtime.threads import resolve_thread_count
from pathlearn.selection import defaults
from pathlearn.selection.splitter import Splitter, compute_unit_keys

_POINTS_PER_CHUNK = 2**19


class TrainingData(NamedTuple):
    encoder: DataEncoder
    training_set: TrainingSet


class _Part(NamedTuple):
    """Consecutive samples of streamed data."""

    data: LabeledData
    first_index: int


class _DatasetSummary(NamedTuple):
    inputs: InputSummary
    label_counts: LabelCounts
    row_count: int
    point_count: int


def read_training_data(
    data: LabeledData,
    settings: EncoderSettings,
    splitter: Splitter | None,
    encoder: DataEncoder | None = None,
) -> TrainingData:
    """Fit an encoder unless one is given. Without a ``splitter``, nothing is held out."""
    if is_lazy(data.X):
        is_classifier = splitter is not None and splitter.stratify
        if not is_classifier and encoder is None and len(as_lazy(data.X)) >= defaults.FOLD_COUNT:
            return _read_streamed_data(data, settings, splitter)
        if not isinstance(data.X, np.memmap):
            raise InputTypeError(
                f"Classifiers, warm_start and fits of under {defaults.FOLD_COUNT} paths need X in "
                "memory. Pass X.compute()."
            )
    encoder, batch, rows = _encode_data(data, settings, encoder)
    if not len(rows):
        raise InputError("y has no label: every value is NaN or has no weight. Give one.")
    if splitter is None:
        folds = Folds.without_splits(len(rows))
    else:
        folds = _split_rows(splitter, batch, rows, data)
    return TrainingData(
        encoder, InMemoryTrainingSet(_create_chunk(batch, rows, folds, 0, settings))
    )


def read_training_batch(
    data: LabeledData,
    settings: EncoderSettings,
    splitter: Splitter,
    encoder: DataEncoder | None,
    first_index: int,
) -> TrainingData:
    """One batch of ``partial_fit``, which follows ``first_index`` earlier samples."""
    encoder, batch, rows = _encode_data(data, replace(settings, is_incremental=True), encoder)
    is_series = splitter.causal and len(batch.inputs) < defaults.FOLD_COUNT and data.groups is None
    if is_series and first_index == 0:
        folds = _split_rows(splitter, batch, rows, data)
    else:
        folds = _split_batch(splitter, batch, rows, _Part(data, first_index))
    chunk = _create_chunk(batch, rows, folds, first_index, settings)
    return TrainingData(encoder, InMemoryTrainingSet(chunk))


def _encode_data(
    data: LabeledData, settings: EncoderSettings, encoder: DataEncoder | None
) -> tuple[DataEncoder, InputBatch, Rows]:
    return (
        DataEncoder.fit(data, settings) if encoder is None else encoder.encode_batch(data, settings)
    )


def _split_rows(splitter: Splitter, batch: InputBatch, rows: Rows, data: LabeledData) -> Folds:
    # A panel is recognized by the user's own stamps, which the batch may count from each start.
    has_own_stamps = batch.causal and isinstance(data.X, Paths)
    return splitter.split_rows(data.X if has_own_stamps else batch.samples, rows, data.groups)


def _split_batch(splitter: Splitter | None, batch: InputBatch, rows: Rows, part: _Part) -> Folds:
    if splitter is None:
        return Folds.without_splits(len(rows))
    unit_keys = compute_unit_keys(part.first_index, len(batch.inputs), part.data.groups)
    return splitter.split_batch(rows, unit_keys)


def _create_chunk(
    batch: InputBatch, rows: Rows, folds: Folds, first_index: int, settings: EncoderSettings
) -> Chunk:
    global_indices = first_index + np.arange(len(batch.inputs))
    return Chunk(batch.inputs, rows, folds, global_indices, resolve_thread_count(settings.n_jobs))


def _read_streamed_data(
    data: LabeledData, settings: EncoderSettings, splitter: Splitter | None
) -> TrainingData:
    """Fit the encoder on the first chunk, then its preprocessor on all, in one or two passes."""
    samples = as_lazy(data.X)
    parts = samples.parts.map(
        _create_part,
        samples.aligned(data.y, "y"),
        samples.aligned(data.sample_weight, "sample_weight"),
        samples.aligned(data.groups, "groups"),
        samples.edges[:-1],
    )
    encoder, folds = parts.map(partial(_fit_first_chunk, settings, splitter)).compute_first()
    for _ in range(2):
        reader = encoder.preprocessor.reader
        summary = parts.map(partial(_summarize_part, encoder, settings)).reduce_parts()
        encoder = replace(
            encoder, preprocessor=InputPreprocessor.from_summary(reader, summary.inputs)
        )
        schema = summary.inputs.schema
        if schema.max_length == reader.schemas[0].max_length or not schema.clock_depends_on_length:
            break
    training_set = StreamedTrainingSet(
        parts=parts,
        read_chunks=partial(_read_chunks, encoder, settings, splitter),
        sample_count=len(samples),
        row_count=summary.row_count,
        point_count=summary.point_count,
        label_counts=summary.label_counts,
        folds=folds,
        thread_count=resolve_thread_count(settings.n_jobs),
    )
    return TrainingData(encoder, training_set)


def _create_part(X: Any, y: Any, sample_weight: Any, groups: Any, first_index: int) -> _Part:
    return _Part(LabeledData(X, y, sample_weight, groups), first_index)


def _subdivide_part(part: _Part) -> Iterator[_Part]:
    """However large a part is, only a small piece of it is expanded into rows at a time."""
    X = part.data.X
    lengths = X.lengths if hasattr(X, "lengths") else np.full(len(X), X.shape[1])
    for samples in split_by_cost(lengths, _POINTS_PER_CHUNK):
        data = LabeledData(*(_slice_samples(column, samples) for column in part.data))
        yield _Part(data, part.first_index + samples.start)


def _slice_samples(column: Any, samples: slice) -> Any:
    if column is None or np.isscalar(column):
        return column
    return getattr(column, "iloc", column)[samples]


def _fit_first_chunk(
    settings: EncoderSettings, splitter: Splitter | None, part: _Part
) -> tuple[DataEncoder, Folds]:
    first_piece = next(_subdivide_part(part))
    encoder, batch, rows = DataEncoder.fit(first_piece.data, settings)
    return encoder, _split_batch(splitter, batch, rows, first_piece).select_rows(slice(0))


def _summarize_part(
    encoder: DataEncoder, settings: EncoderSettings, part: _Part
) -> _DatasetSummary | None:
    reader, total = encoder.preprocessor.reader, None
    for data, first_index in _subdivide_part(part):
        try:
            matched = reader.match_input(data.X, settings.estimator_name)
            batch = reader.assign_clock(matched)
            rows = encoder.encode_rows(data, batch)
        except InputError as error:
            raise InputError(
                f"{error} (Samples count from number {first_index:,}, where this part begins.)"
            ) from None
        sample_weights = rows.sum_sample_weights(len(batch.inputs))
        if sample_weights.any():
            summary = _DatasetSummary(
                reader.summarize_part(matched, batch, sample_weights),
                LabelCounts.from_rows(rows),
                len(rows),
                len(batch.samples.values),
            )
            total = merge_summaries(total, summary)
    return total


def _read_chunks(
    encoder: DataEncoder, settings: EncoderSettings, splitter: Splitter | None, part: _Part
) -> Iterator[Chunk]:
    for piece in _subdivide_part(part):
        _, batch, rows = encoder.encode_batch(piece.data, settings)
        folds = _split_batch(splitter, batch, rows, piece)
        yield _create_chunk(batch, rows, folds, piece.first_index, settings)
