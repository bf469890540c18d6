"""The whole fitted state of an estimator."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from pathlearn.features.base import FeatureMap, Query
from pathlearn.predictors.base import Ensemble
from pathlearn.predictors.extrapolation import Extrapolation
from pathlearn.predictors.feature_predictor import FeaturePredictor
from pathlearn.predictors.present_value import PresentValue
from pathlearn.preprocessing.encoder import DataEncoder
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.preprocessor import InputPreprocessor, get_column_counts
from pathlearn.preprocessing.targets import TargetTransformer
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError, check_equal, define_part
from pathlearn.runtime.threads import resolve_thread_count


class TrainingSummary(ABC):
    """What a fit reports about itself, or needs in order to go on. Predictions never read it."""

    @abstractmethod
    def check_model(self, model: FittedModel[Any]) -> None:
        """Raise `SchemaError` if a loaded ``model`` cannot have come from this kind of fit."""


@define_part("fitted_model")
class FittedModel[Summary: TrainingSummary]:
    """Preprocess the input, apply the ensemble with its extrapolation, and decode the outputs."""

    encoder: DataEncoder
    ensemble: Ensemble
    extrapolation: Extrapolation | None  # None unless the input is paths alone.
    summary: Summary
    present_value: PresentValue | None = None  # Added last, so that no extrapolation alters it.

    @property
    def preprocessor(self) -> InputPreprocessor:
        return self.encoder.preprocessor

    @property
    def target(self) -> TargetTransformer:
        return self.encoder.target

    @property
    def first_member(self) -> FeaturePredictor:
        """For a linear model or a Gaussian process, the only one."""
        member = self.ensemble.members[0]
        if not isinstance(member, FeaturePredictor):
            raise SchemaError(f"the first member is a {type(member).__name__}")
        return member

    def list_extrapolations(self) -> list[str]:
        """The name of each output's extrapolation."""
        member = self.ensemble.members[0]
        if isinstance(member, FeaturePredictor) and (bounds := member.bounds):
            return ["clip" if is_clipped else "none" for is_clipped in bounds.is_clipped]
        if self.extrapolation is None:
            return ["none"] * self.target.output_count
        return list(self.extrapolation.modes)

    def get_feature_map[Features: FeatureMap](self, expected_class: type[Features]) -> Features:
        """That of `first_member`."""
        feature_map = self.first_member.feature_map
        if not isinstance(feature_map, expected_class):
            raise SchemaError(f"the feature map is not {expected_class.__name__}")
        return feature_map

    def predict(self, X: Any, n_jobs: int | None = None) -> Any:
        """The estimator's ``predict``, for input in memory."""
        batch = self.preprocessor.transform(X)
        outputs = self.predict_outputs(create_query(batch, n_jobs))
        return batch.shape_rows(self.target.decode_outputs(outputs))

    def predict_outputs(self, query: Query) -> Array:
        """Shape (rows, outputs): targets in the user's units, or logits."""
        if self.extrapolation is None:
            return self.add_present_value(self.ensemble.predict(query), query)
        return self.add_present_value(self.extrapolation.predict(self.ensemble, query), query)

    def add_present_value(self, outputs: Array, query: Query) -> Array:
        if self.present_value is None:
            return outputs
        return np.asarray(outputs + self.present_value.compute_outputs(query))

    def predict_distribution(self, query: Query, with_noise: bool) -> tuple[Array, Array]:
        """The mean and the standard deviation (rows, outputs), for a linear readout."""
        member, extrapolation = self.first_member, self.extrapolation
        assert member.uncertainty is not None
        assert extrapolation is not None
        sizes = extrapolation.metric.measure_rows(query)
        rescaling = extrapolation.create_rescaling(sizes)
        means, variances = member.predict_distribution(query, rescaling)
        variance = extrapolation.select_outputs(variances)
        if with_noise:
            profile = member.uncertainty.noise_profile[sizes.time_bins.astype(int)]
            growth = extrapolation.compute_error_growth(rescaling)
            variance = variance + member.uncertainty.noise_variance * profile * growth**2
        mean = self.add_present_value(extrapolation.select_outputs(means), query)
        return np.ascontiguousarray(mean), np.sqrt(variance)

    def check_fields(self) -> None:
        output_count = self.target.output_count
        check_equal("the ensemble's number of outputs", self.ensemble.output_count, output_count)
        scaler_sets = [member.input_scalers for member in self.ensemble.members]
        if self.extrapolation is not None:
            check_equal("the number of modes", len(self.extrapolation.modes), output_count)
            scaler_sets.append([self.extrapolation.metric.scaler])
        expected = get_column_counts(self.preprocessor.scalers)
        for scalers in filter(None, scaler_sets):
            check_equal("a part's numbers of input columns", get_column_counts(scalers), expected)
        if self.present_value is not None:
            channels = self.present_value.channels
            check_equal("the number of present values", len(channels), output_count)
            if channels.min() < -1 or channels.max() >= expected[0][0]:
                raise SchemaError(f"channels is {channels}, out of range")
        self.summary.check_model(self)


def create_query(batch: InputBatch, n_jobs: int | None) -> Query:
    """The query for all of a batch's predictions."""
    return Query(batch.inputs, batch.prediction_points, resolve_thread_count(n_jobs))
