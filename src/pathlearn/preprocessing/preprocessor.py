"""From a user's input to filled samples on a numeric clock, as they were in training."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.data.paths import Paths, TimeOrigin
from pathlearn.preprocessing.inputs import InputBatch, measure_leading_gaps
from pathlearn.preprocessing.novelty import NoveltyDetector
from pathlearn.preprocessing.reader import InputReader, InputSummary
from pathlearn.preprocessing.rules import InputRules
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.preprocessing.sentinels import warn_of_sentinels
from pathlearn.preprocessing.time_domain import TimeDomain
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import check_equal, define_part


@define_part("input_preprocessor")
class InputPreprocessor:
    """Matches columns, applies the rules and fills gaps. Its scalers remove units on request."""

    reader: InputReader
    scalers: tuple[Scaler, ...]
    time_domains: tuple[TimeDomain, ...]
    novelty_detectors: tuple[NoveltyDetector, ...] | None = None
    rules: tuple[InputRules, ...] | None = None

    @classmethod
    def fit(cls, X: Any, causal: bool, time_origin: TimeOrigin) -> tuple[Self, InputBatch]:
        """The preprocessor of equally weighted samples, and ``X`` preprocessed."""
        reader, batch = InputReader.fit(X, causal, time_origin)
        preprocessor = cls.from_batch(reader, batch, np.ones(len(batch.inputs)))
        return preprocessor, preprocessor.transform_clocked(batch, warn=False)

    @classmethod
    def from_batch(
        cls, reader: InputReader, batch: InputBatch, sample_weights: Array, **options: bool
    ) -> Self:
        """From a result of `InputReader.fit`. The ``options`` are those of `from_summaries`."""
        summaries = [
            InputSummary.from_samples(schema, part, sample_weights)
            for schema, part in zip(reader.schemas, batch.inputs.parts, strict=True)
        ]
        return cls.from_summaries(reader, summaries, **options)

    @classmethod
    def from_summary(cls, reader: InputReader, summary: InputSummary, **options: bool) -> Self:
        """From all parts of streamed paths, given the ``reader`` of the first."""
        return cls.from_summaries(replace(reader, schemas=(summary.schema,)), [summary], **options)

    @classmethod
    def from_summaries(
        cls,
        reader: InputReader,
        summaries: Sequence[InputSummary],
        *,
        is_incremental: bool = False,
        detects_novelty: bool = True,
    ) -> Self:
        """From a summary of each input. With ``is_incremental``, more batches will follow."""
        scalers, time_domains, detectors, all_rules = [], [], [], []
        for summary in summaries:
            warn_of_sentinels("X", summary.sentinels)
            rules = InputRules.from_summary(summary, is_incremental)
            statistics = summary.statistics
            if rules.clock.counts_from_start:
                statistics = statistics.count_from_starts()
            time_domains.append(statistics.build_time_domain())
            if rules.window is not None and len(rules.window.regions) > 1:
                statistics = statistics.map_times(rules.window.close_cuts)
            scaler = statistics.build_scaler(reader.causal)
            if detects_novelty:
                curves = None
                if summary.subsample is not None:
                    curves = scaler.fill_gaps(rules.align_paths(summary.subsample.paths))
                detectors.append(NoveltyDetector.from_statistics(statistics, scaler, curves))
            scalers.append(scaler)
            all_rules.append(rules)
        return cls(
            reader, tuple(scalers), tuple(time_domains), tuple(detectors) or None, tuple(all_rules)
        )

    @property
    def causal(self) -> bool:
        return self.reader.causal

    def transform(self, X: Any, estimator_name: str = "the model") -> InputBatch:
        """New input as feature maps take it: filled, in float64 and in the user's units."""
        return self.transform_matched(self.reader.match_input(X, estimator_name))

    def transform_matched(self, batch: InputBatch) -> InputBatch:
        return self.transform_clocked(self.reader.assign_clock(batch), warn=True)

    def transform_clocked(self, batch: InputBatch, warn: bool) -> InputBatch:
        """The steps after the reader's. Training input has had its warnings already."""
        parts, leading_gaps = [], []
        for index, samples in enumerate(batch.inputs.parts):
            time_domain = self.time_domains[index] if warn and not batch.causal else None
            if self.rules is not None:
                samples, sentinels = self.rules[index].sentinels.remove_sentinels(samples)
                if warn:
                    warn_of_sentinels("X", sentinels)
                if isinstance(samples, Paths):
                    samples = self.rules[index].align_paths(samples, time_domain)
            elif time_domain is not None and isinstance(samples, Paths):
                time_domain.warn_if_uncovered(samples)
            leading_gaps.append(measure_leading_gaps(samples))
            parts.append(self.scalers[index].fill_gaps(samples))
        return InputBatch(Inputs(*parts), batch.causal, batch.is_single_series, tuple(leading_gaps))

    def add_batch(self, batch: InputBatch) -> Self:
        """A preprocessor for which this later, preprocessed training batch is ordinary too."""
        if self.novelty_detectors is None or batch.leading_gaps is None:
            return self
        detectors = map(
            NoveltyDetector.add_batch,
            self.novelty_detectors,
            batch.inputs.parts,
            batch.leading_gaps,
            strict=True,
        )
        return replace(self, novelty_detectors=tuple(detectors))

    def measure_novelty(self, batch: InputBatch) -> Array:
        """How unlike the training input each of ``batch.prediction_points`` is.

        ``batch`` is a result of `transform`. Up to 1 is ordinary, and 3 is about three times as far
        as nearly all training input. Without detectors, as in format 1, every ratio is 0.
        """
        ratios = np.zeros(len(batch.prediction_points))
        leading_gaps = batch.leading_gaps or (None,) * len(batch.inputs.parts)
        for index, detector in enumerate(self.novelty_detectors or ()):
            part_ratios = detector.compute_ratios(batch.inputs.parts[index], leading_gaps[index])
            ratios = np.maximum(ratios, part_ratios)
        return ratios

    def check_fields(self) -> None:
        expected = [(schema.channel_count, schema.static_count) for schema in self.reader.schemas]
        check_equal("the scalers' column counts", get_column_counts(self.scalers), expected)
        check_equal("the number of time domains", len(self.time_domains), len(expected))
        if self.rules is not None:
            actual = [rules.sentinels.column_counts for rules in self.rules]
            check_equal("the sentinel filters' column counts", actual, expected)
        if self.novelty_detectors is not None:
            actual = [detector.column_counts for detector in self.novelty_detectors]
            check_equal("the detectors' column counts", actual, expected)


def get_column_counts(scalers: Sequence[Scaler]) -> list[tuple[int, int]]:
    """The numbers of channels and covariates of each input."""
    return [(len(scaler.center), len(scaler.static_center)) for scaler in scalers]
