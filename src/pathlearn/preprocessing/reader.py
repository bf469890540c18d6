"""The first stage of preprocessing: columns and numeric times, and a summary of what was read."""

from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.data.labeled_arrays import has_axis_labels
from pathlearn.data.paths import Paths, TimeOrigin, read_paths
from pathlearn.data.ragged import Ragged
from pathlearn.errors import InputError
from pathlearn.preprocessing.inputs import (
    InputBatch,
    get_paths,
    is_table,
    read_input,
    warn_if_channels_first,
)
from pathlearn.preprocessing.schema import InputSchema
from pathlearn.preprocessing.sentinels import InputSentinelFilter, is_code
from pathlearn.preprocessing.statistics import InputStatistics
from pathlearn.preprocessing.subsample import PathSubsample
from pathlearn.preprocessing.table_schema import TableSchema, read_headers_as_times
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import define_part

_SEED_VALUE_COUNT = 1000  # A streamed part's subsample is seeded by its first values.


class InputSummary(NamedTuple):
    """Of one input, or of one part of streamed paths; `merge_summaries` combines several."""

    schema: InputSchema
    statistics: InputStatistics
    subsample: PathSubsample | None  # Only of whole paths.
    sentinels: list[str]  # Descriptions of those that the statistics and the subsample leave out.

    @classmethod
    def from_samples(
        cls, schema: InputSchema, samples: Ragged, sample_weights: Array, seed: int = 0
    ) -> Self:
        """From the samples whose weight is not zero."""
        if not sample_weights.all():
            samples = samples[sample_weights > 0]
            sample_weights = sample_weights[sample_weights > 0]
        with np.errstate(over="ignore", invalid="ignore"):  # The largest float is a sentinel.
            statistics = InputStatistics.from_samples(samples, sample_weights, schema.causal)
        sentinels: list[str] = []
        extents = (statistics.values.extent, statistics.static.extent)
        if is_code(np.hstack([[extent.low, extent.high] for extent in extents]).ravel()).any():
            samples, sentinels = InputSentinelFilter.fit(samples).remove_sentinels(samples)
            statistics = InputStatistics.from_samples(samples, sample_weights, schema.causal)
        subsample = None
        if isinstance(samples, Paths) and not schema.causal:
            subsample = PathSubsample.from_paths(samples, seed)
        return cls(schema, statistics, subsample, sentinels)


@define_part("input_reader")
class InputReader:
    """Matches columns and makes times numeric, which needs no statistics."""

    table: TableSchema | None
    schemas: tuple[InputSchema, ...]

    @classmethod
    def fit(cls, X: Any, causal: bool, time_origin: TimeOrigin) -> tuple[Self, InputBatch]:
        """The reader of ``X``, and ``X`` on its numeric clock."""
        batch = read_input(X, causal)
        warn_if_channels_first(X)
        schemas = tuple(
            InputSchema.from_samples(part, causal, time_origin) for part in batch.inputs.parts
        )
        table = TableSchema.from_table(X, schemas[0].max_length) if is_table(X) else None
        reader = cls(table, schemas)
        return reader, reader.assign_clock(batch)

    @property
    def causal(self) -> bool:
        return self.schemas[0].causal

    @property
    def takes_only_paths(self) -> bool:
        return len(self.schemas) == 1 and self.schemas[0].container == "Paths"

    def match_input(self, X: Any, estimator_name: str = "the model") -> InputBatch:
        """New input, checked against the training input and with its columns in that order."""
        if type(X) is not np.ndarray and has_axis_labels(X):
            paths, is_single_series = read_paths(X, "X", "samples")
            X = X if is_single_series else paths
        if self.table:
            X = self.table.match_columns(X, self.causal)
        else:
            X = read_headers_as_times(X, self.schemas[0])
        has_dates = self.schemas[0].timestamp_kind in ("dates", "durations")
        batch = read_input(X, self.causal, use_index_times=has_dates)
        parts = batch.inputs.parts
        if len(parts) != len(self.schemas):
            raise InputError(
                f"X has {len(parts)} inputs, but the model was fitted on {len(self.schemas)}. "
                "Give the same ones, in the same order."
            )
        if self.table and not self.causal:
            self.table.check_columns(X, batch, estimator_name)
        inputs = Inputs(*map(InputSchema.match_samples, self.schemas, parts, strict=True))
        return InputBatch(inputs, batch.causal, batch.is_single_series)

    def assign_clock(self, batch: InputBatch) -> InputBatch:
        parts = map(InputSchema.assign_clock, self.schemas, batch.inputs.parts, strict=True)
        return InputBatch(Inputs(*parts), batch.causal, batch.is_single_series)

    def summarize_part(
        self, matched: InputBatch, clocked: InputBatch, sample_weights: Array
    ) -> InputSummary:
        """Summarize the same streamed paths, before and after `assign_clock`."""
        schema = self.schemas[0]
        part_schema = InputSchema.from_samples(
            get_paths(matched.inputs), schema.causal, schema.time_origin
        )
        seed = crc32(clocked.samples.values.flat[:_SEED_VALUE_COUNT].tobytes())
        return InputSummary.from_samples(
            schema + part_schema, clocked.samples, sample_weights, seed
        )
