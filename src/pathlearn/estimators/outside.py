"""The method ``outside``, for regressors and classifiers alike."""

from dataclasses import replace
from typing import Any

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.data.lazy import is_lazy
from pathlearn.errors import InputError, InputTypeError
from pathlearn.estimators.base import PathEstimator
from pathlearn.predictors.model import TrainingSummary
from pathlearn.preprocessing.inputs import InputBatch, get_paths
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array


class OutsideMixin[Summary: TrainingSummary](PathEstimator[Summary]):
    """Tells which inputs are unlike those that the model was fitted on."""

    def outside(self, X: Any) -> Any:
        """How far each input lies from the training input, as a multiple of what is ordinary.

        Up to 1 it is ordinary; 3 is about three times as far as nearly all training input. It is
        the largest such ratio for the path's size, duration, start time, first value, covariates
        and, unless causal, its shape: T² and Q on the training curves' principal components. A
        channel or covariate that is missing, and never was in training, gives at least 10.

        Returns
        -------
        array (samples,)
            When causal, the shape of a prediction for one target. No value then depends on
            anything later than its own time.
        """
        if is_lazy(X):
            return self._map_lazily(OutsideMixin.outside, X)
        batch, query = self._create_query(X)
        preprocessor, extrapolation = self.predictor_.preprocessor, self.predictor_.extrapolation
        if not preprocessor.reader.takes_only_paths:
            raise InputTypeError(
                "outside() requires a model fitted on one Paths input. Compare weight.size(X)."
            )
        detectors = preprocessor.novelty_detectors
        if extrapolation is not None:
            size_ratios = extrapolation.compute_range_ratios(query)
            size_ratios /= detectors[0].size_margin if detectors else 1
            channel_mask = extrapolation.reporting_metric.relative_channels
            if channel_mask.any():
                batch = _shift_starts_into_range(batch, preprocessor.scalers[0], channel_mask)
        elif detectors:
            size_ratios = detectors[0].compute_value_ratios(query.paths)
        else:
            raise InputError("This classifier's file has no training range. Fit it again.")
        return batch.shape_rows(np.maximum(size_ratios, preprocessor.measure_novelty(batch)))


def _shift_starts_into_range(batch: InputBatch, scaler: Scaler, channel_mask: Array) -> InputBatch:
    """The model ignores the level of the channels in ``channel_mask``, so that is never strange."""
    paths = get_paths(batch.inputs)
    first_points = paths.values[paths.offsets[:-1]]
    shifts = (first_points.clip(*scaler.start_value_range) - first_points) * channel_mask
    shifted = paths.replace(values=paths.values + shifts.repeat(paths.lengths, axis=0))
    return replace(batch, inputs=Inputs(shifted))
