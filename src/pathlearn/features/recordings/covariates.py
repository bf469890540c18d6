"""A recording's covariates, so that they join the same ridge as its other features."""

from typing import Self

import numpy as np

from pathlearn.features.recordings.base import RecordingFeatures
from pathlearn.features.recordings.sampler import RecordingSampler, Signals
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import define_part


@define_part("covariate_features")
class CovariateFeatures(RecordingFeatures):
    @classmethod
    def fit(cls, sampler: RecordingSampler, example: Signals, rng: np.random.Generator) -> Self:
        return cls(sampler)

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        return len(self.sampler.scaler.static_center)

    def transform_signals(self, signals: Signals) -> Array:
        return signals.covariates
