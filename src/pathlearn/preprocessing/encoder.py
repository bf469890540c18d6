"""From labeled data to preprocessed input and weighted rows, for a first batch or a later one."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from pathlearn.data.checks import as_array
from pathlearn.data.paths import TimeOrigin
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.pairing import pair_labels
from pathlearn.preprocessing.preprocessor import InputPreprocessor
from pathlearn.preprocessing.reader import InputReader
from pathlearn.preprocessing.rows import Rows
from pathlearn.preprocessing.targets import TargetFitter, TargetTransformer
from pathlearn.preprocessing.weighting import (
    check_effective_size,
    compute_log_psi,
    compute_loss_weights,
)
from pathlearn.runtime.schema import define_part
from pathlearn.weights.weight import Weight


class LabeledData(NamedTuple):
    """The arguments of ``fit``, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None

    def pair_by_id(self) -> LabeledData:
        """With the other arguments in the order of the samples, where their index holds ids."""
        X, y, sample_weight, groups = map(as_array, self)
        return LabeledData(
            X,
            pair_labels(X, y),
            pair_labels(X, sample_weight, "sample_weight"),
            pair_labels(X, groups, "groups"),
        )


@dataclass(frozen=True)
class EncoderSettings:
    """The estimator's arguments that affect how its data are read."""

    fit_target: TargetFitter
    causal: bool
    time_origin: TimeOrigin
    weight: Weight | None
    n_jobs: int | None
    estimator_name: str
    is_incremental: bool = False  # The data are one batch of many, as in ``partial_fit``.


@define_part("data_encoder")
class DataEncoder:
    """The input preprocessor and the target transformer, with the unit of the row weights.

    The first batch fixes that unit, so that later batches are weighted consistently with it.
    """

    preprocessor: InputPreprocessor
    target: TargetTransformer
    max_sample_weight: float
    min_log_psi: float | None

    @classmethod
    def fit(cls, data: LabeledData, settings: EncoderSettings) -> tuple[Self, InputBatch, Rows]:
        reader, batch = InputReader.fit(data.X, settings.causal, settings.time_origin)
        target, rows = settings.fit_target(data.y, batch, data.sample_weight)
        max_sample_weight = float(rows.weights.max())
        rows = replace(rows, weights=rows.weights / max_sample_weight)
        sample_weights = rows.sum_sample_weights(len(batch.inputs))
        preprocessor = InputPreprocessor.from_batch(
            reader, batch, sample_weights, is_incremental=settings.is_incremental
        )
        batch = preprocessor.transform_clocked(batch, warn=False)
        if not batch.causal:  # Points may have been cropped.
            rows = replace(rows, point_indices=batch.prediction_points[rows.sample_indices])
        return cls(preprocessor, target, max_sample_weight, None)._apply_psi(batch, rows, settings)

    def encode_batch(
        self, data: LabeledData, settings: EncoderSettings
    ) -> tuple[Self, InputBatch, Rows]:
        """A later batch. It changes how input is read only if it is the first with a weight psi."""
        batch = self.preprocessor.transform(data.X, settings.estimator_name)
        encoder = self
        if settings.is_incremental:
            encoder = replace(self, preprocessor=self.preprocessor.add_batch(batch))
        return encoder._apply_psi(batch, self.encode_rows(data, batch), settings)

    def encode_rows(self, data: LabeledData, batch: InputBatch) -> Rows:
        """The rows with their sample weights, but without psi."""
        rows = self.target.encode_rows(data.y, batch, data.sample_weight)
        return replace(rows, weights=rows.weights / self.max_sample_weight)

    def _apply_psi(
        self, batch: InputBatch, rows: Rows, settings: EncoderSettings
    ) -> tuple[Self, InputBatch, Rows]:
        if settings.weight is None or not len(rows):
            return self, batch, rows
        log_psi = compute_log_psi(settings.weight, rows, batch, settings.n_jobs)
        min_log_psi = self.min_log_psi
        if min_log_psi is None:
            check_effective_size(settings.weight, log_psi, rows, batch)
            min_log_psi = float(log_psi.min())
        rows = replace(rows, weights=rows.weights * compute_loss_weights(log_psi, min_log_psi))
        return replace(self, min_log_psi=min_log_psi), batch, rows[rows.weights > 0]
