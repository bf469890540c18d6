"""Describe a model as plain data."""

from typing import Any

import numpy as np

from pathlearn.estimators.base import PathEstimator
from pathlearn.estimators.classifier import PathClassifier
from pathlearn.estimators.conformal import ConformalBands
from pathlearn.estimators.regressor import PathRegressor
from pathlearn.estimators.state import PreprocessingEstimator
from pathlearn.features.signature import SignatureFeatures
from pathlearn.predictors.gaussian_process import GaussianProcessSummary
from pathlearn.predictors.linear import LinearSummary
from pathlearn.storage.metadata import TrainingMetadata, get_metadata
from pathlearn.workflow.models import Estimator, is_network


def describe_model(model: object) -> dict[str, Any]:
    """What ``pathlearn info`` prints, for any object that `load` returns.

    Returns
    -------
    dict
        The class under "model" and, once fitted, the selected settings and the input channels.
        After `fit_model` or `fit_file` also "training data" and, if samples were held out, the
        results of `Evaluation.summarize_results` under keys such as "held-out model".
    """
    description: dict[str, Any] = {"model": type(model).__name__}
    if isinstance(model, ConformalBands) and model.__sklearn_is_fitted__():
        model = model.estimator_
    if not (isinstance(model, PreprocessingEstimator) and model.__sklearn_is_fitted__()):
        return description
    if isinstance(model, PathEstimator):
        description |= _describe_fitted_settings(model)
    schema = model.get_preprocessor().reader.schemas[0]
    description["causal"] = schema.causal
    description["channels"] = list(schema.channel_names or ()) or schema.channel_count
    metadata = get_metadata(model)
    if metadata is not None:
        description |= _describe_metadata(metadata)
    return description


def _describe_fitted_settings(estimator: Estimator) -> dict[str, Any]:
    predictor = estimator.predictor_
    settings: dict[str, Any] = {}
    if isinstance(predictor.summary, LinearSummary):
        settings["depth"] = predictor.get_feature_map(SignatureFeatures).depth
    elif isinstance(predictor.summary, GaussianProcessSummary):
        settings["solver"] = predictor.summary.solver
    elif is_network(estimator):
        settings["family"] = estimator.family_
    if isinstance(estimator, PathRegressor):
        settings["extrapolation"] = estimator.extrapolation_
    if isinstance(estimator, PathClassifier):
        settings["classes"] = estimator.classes_
    return {name: np.asarray(value).tolist() for name, value in settings.items()}


def _describe_metadata(metadata: TrainingMetadata) -> dict[str, Any]:
    columns = metadata.columns
    roles = {
        "id": columns.id,
        "time": columns.time,
        "target": list(columns.targets),
        "static": list(columns.static),
    }
    description: dict[str, Any] = {role: names for role, names in roles.items() if names}
    description["training data"] = metadata.data_summary
    for name, scores in (metadata.held_out_scores | metadata.held_out_details).items():
        description[f"held-out {name}"] = scores
    return description
