"""What a Gaussian process keeps of its training, and its posterior covariance."""

from typing import Annotated, Any, Literal

import numpy as np

from pathlearn.features.base import Query
from pathlearn.features.kernel import KernelFeatures
from pathlearn.predictors.model import FittedModel, TrainingSummary
from pathlearn.predictors.rescaling import predict_on_scaled_copies
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.memory import require_memory
from pathlearn.runtime.schema import SchemaError, Shape, check_equal, define_part

type KernelSolver = Literal["exact", "inducing"]


@define_part("gaussian_process_hyperparameters")
class Hyperparameters:
    """For a regressor: ``y`` has the covariance ``amplitude * kernel + noise * I``."""

    prior_mean: Annotated[Array, Shape("outputs")]
    amplitude: Annotated[Array, Shape("outputs")]
    noise: Annotated[Array, Shape("outputs")]


@define_part("gaussian_process_summary")
class GaussianProcessSummary(TrainingSummary):
    solver: KernelSolver
    hyperparameters: Hyperparameters | None  # None for a classifier.

    def check_model(self, model: FittedModel[Any]) -> None:
        model.get_feature_map(KernelFeatures)
        if model.target.has_logit_outputs:
            return
        if not (self.hyperparameters and model.first_member.uncertainty and model.extrapolation):
            raise SchemaError("a regressor needs hyperparameters, uncertainty and extrapolation")
        noise_count = len(self.hyperparameters.noise)
        check_equal("the number of noises", noise_count, model.target.output_count)


def predict_covariance(
    model: FittedModel[GaussianProcessSummary], query: Query, with_noise: bool
) -> tuple[Array, Array]:
    """The posterior mean (rows, outputs) and covariance (rows, rows, outputs)."""
    member, extrapolation = model.first_member, model.extrapolation
    assert member.uncertainty is not None
    assert extrapolation is not None
    shape = len(query), len(query), member.output_count
    require_memory(
        32 * np.prod(shape, dtype=float), f"A covariance of shape {shape}", "Use return_std."
    )
    feature_map = model.get_feature_map(KernelFeatures)
    features = feature_map.compute_features(query)
    residual_gram = feature_map.compute_gram(query) - features @ features.T
    [posterior] = member.uncertainty.posteriors
    covariance = posterior.compute_covariance(features, residual_gram)
    if with_noise:
        covariance[np.diag_indices(len(query))] += member.uncertainty.noise_variance
    rescaling = extrapolation.create_rescaling(extrapolation.metric.measure_rows(query))
    plain_mean = member.readout.compute_outputs(features)
    means = predict_on_scaled_copies(member.predict, plain_mean, query, rescaling)
    growth = extrapolation.compute_error_growth(rescaling)
    mean = model.add_present_value(extrapolation.select_outputs(means), query)
    return mean, covariance * growth * growth[:, None]
