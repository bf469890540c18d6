"""Format 1's Gaussian processes."""

import numpy as np

from pathlearn.features.kernel import KernelFeatures, KernelInput
from pathlearn.features.kernel_sum import KernelComponent, KernelSum
from pathlearn.predictors.base import Ensemble
from pathlearn.predictors.feature_predictor import FeaturePredictor
from pathlearn.predictors.gaussian_process import GaussianProcessSummary, Hyperparameters
from pathlearn.predictors.model import FittedModel
from pathlearn.predictors.training_range import TIME_BIN_COUNT, SizeMetric
from pathlearn.predictors.uncertainty import Uncertainty
from pathlearn.selection.kernel.fitting import GaussianProcessModel
from pathlearn.solvers.readout import LinearReadout
from pathlearn.storage.format_1.linear import convert_posterior
from pathlearn.storage.format_1.shared_parts import convert_encoder, convert_extrapolation
from pathlearn.storage.format_1.tree import Convert, StoredObject

_DEFAULT_SUM_LENGTH = 64  # What max_length="auto" meant for the default sum of kernels.


def convert_gaussian_process(estimator: StoredObject, convert: Convert) -> GaussianProcessModel:
    encoder = convert_encoder(estimator)
    scaler, output_count = encoder.preprocessor.scalers[0], encoder.target.output_count
    kernel_input = KernelInput(scaler if estimator["scale"] else None, _get_max_length(estimator))
    if encoder.target.has_logit_outputs:
        # It kept only the product of the projection and the coefficients.
        projection, coefficients = estimator["_readout"], np.eye(output_count)
        uncertainty = hyperparameters = None
    else:
        projection, coefficients = estimator["_projection"], estimator["_coef"]
        posterior = convert_posterior(
            estimator["_posterior"],
            outputs=np.arange(output_count),
            penalty=estimator["_penalty"],
            variance_scale=estimator["_amplitude"] * estimator["_penalty"],
            residual_weight=estimator["_trust"],
            intercept_variance=float(estimator["center"]),
            span=None,
        )
        noise_profile = np.ones((TIME_BIN_COUNT, output_count))
        uncertainty = Uncertainty((posterior,), estimator["_noise"], noise_profile)
        hyperparameters = Hyperparameters(
            estimator["_y_centre"], estimator["_amplitude"], np.atleast_1d(estimator["noise_"])
        )
    kernel, basis_paths = _convert_kernel(projection["kernel"]), convert(projection["inducing"])
    feature_map = KernelFeatures(kernel_input, kernel, basis_paths, projection["matrix"])
    readout = LinearReadout(coefficients, estimator["_intercept"])
    return FittedModel(
        encoder,
        Ensemble.from_predictor(FeaturePredictor(feature_map, readout, uncertainty)),
        convert_extrapolation(estimator, SizeMetric.from_scaler(scaler)),
        GaussianProcessSummary(estimator["solver_"], hyperparameters),
    )


def _get_max_length(estimator: StoredObject) -> int | None:
    max_length: int | None = estimator["max_length"]
    if estimator["max_length"] != "auto":
        return max_length
    is_open = estimator["bandwidth"] is None and estimator["level_weights"] is None
    is_default_sum = is_open and estimator["lift"] == "auto" and estimator["depth"] is not None
    return _DEFAULT_SUM_LENGTH if is_default_sum else None


def _convert_kernel(kernel: StoredObject) -> KernelSum:
    components = tuple(
        KernelComponent(
            lift=part["lift"],
            scales=part["scales"],
            depth=part["depth"],
            basepoint=bool(part["basepoint"]),
            normalize=None if part["normalize"] is None else bool(part["normalize"]),
            level_weights=part["level_weights"],
            tol=part["tol"],
        )
        for part in kernel["components"]
    )
    return KernelSum(components, tuple(kernel["weights"]), kernel["constant"])
