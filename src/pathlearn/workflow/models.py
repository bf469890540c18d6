"""A fitted estimator with its training metadata, however it was fitted."""

from dataclasses import replace
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from pathlearn.data.categories import group_columns
from pathlearn.errors import InputError, InputTypeError
from pathlearn.estimators.base import PathEstimator
from pathlearn.estimators.classifier import PathClassifier
from pathlearn.estimators.conformal import ConformalBands
from pathlearn.estimators.outside import OutsideMixin
from pathlearn.io.dataset import Dataset
from pathlearn.io.settings import NUMERIC_TIME_FORMAT, Columns, as_key_names
from pathlearn.predictors.gaussian_process import GaussianProcessSummary
from pathlearn.predictors.linear import LinearSummary
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.files import FilePath
from pathlearn.storage.metadata import TrainingMetadata, get_metadata
from pathlearn.storage.model_file import load
lazy from pathlearn.estimators.network_mixin import NetworkMixin

type Estimator = PathEstimator[Any]
type Model = Estimator | ConformalBands


class UnwrappedModel(NamedTuple):
    estimator: Estimator
    metadata: TrainingMetadata

    @property
    def date_format(self) -> str | None:
        """That of the training file. A model of numeric times reads no number as a date."""
        schema = self.estimator.predictor_.preprocessor.reader.schemas[0]
        has_numbers = schema.timestamp_kind == "numbers" and self.metadata.columns.layout != "wide"
        return self.metadata.date_format or (NUMERIC_TIME_FORMAT if has_numbers else None)


def load_model(file: FilePath) -> Model:
    """`load`, for a file that must contain a model that `unwrap_model` accepts."""
    model: Model = load(file)
    if _find_fitted_estimator(model) is None:
        raise InputError(
            f"{file} holds no fitted model that predicts. Make one with pathlearn fit."
        )
    return model


def unwrap_model(model: Model) -> UnwrappedModel:
    """A model that was not fitted by a workflow gets the metadata that its state implies."""
    estimator = _find_fitted_estimator(model)
    if estimator is None:
        raise InputTypeError(
            "model must be a fitted pathlearn regressor or classifier, or ConformalBands around "
            f"one; got {type(model).__name__}. Fit it, or load it with pathlearn.load."
        )
    metadata = get_metadata(estimator)
    if metadata is None:
        calibration = model.calibration_ if isinstance(model, ConformalBands) else None
        metadata = TrainingMetadata(infer_columns(estimator), None, {}, None, {}, calibration)
    return UnwrappedModel(estimator, metadata)


def infer_columns(estimator: Estimator) -> Columns:
    """The column roles that follow from a fit on data in memory."""
    schema = estimator.predictor_.preprocessor.reader.schemas[0]
    return Columns(
        static=tuple(group_columns(schema.static_names or ())),
        layout="points" if schema.container == "Measures" else "auto",
        causal=estimator.causal,
        classes=isinstance(estimator, PathClassifier) and estimator.classes_.dtype.kind in "OU",
    )


def override_columns(columns: Columns, id: Any, time: Any, targets: tuple[str, ...]) -> Columns:
    """The training columns for a new file. It needs no groups, and the targets are no inputs."""
    return replace(
        columns,
        id=as_key_names(id) or columns.id,
        time=as_key_names(time) or columns.time,
        targets=targets,
        groups=None,
        excluded=columns.targets,
    )


def check_key_columns(requested: Columns, dataset: Dataset) -> None:
    """Otherwise a table of many samples would be read as one series, with its ids as a channel."""
    is_one_series = dataset.columns.layout in ("long", "tidy") and dataset.X.ids is None
    if is_one_series and requested.layout == "auto" and not requested.keys:
        raise InputError(
            "This model was saved from Python, so it stores no column names. For a long table, "
            "name them with id= or time=."
        )


def is_network(estimator: Estimator) -> TypeGuard[NetworkMixin]:
    """For a fitted estimator. Other kinds are excluded first, so that they import no PyTorch."""
    if isinstance(estimator.predictor_.summary, (LinearSummary, GaussianProcessSummary)):
        return False
    return isinstance(estimator, NetworkMixin)


def compute_outside_ratios(estimator: Estimator, X: Any) -> Array | None:
    """For each sample or point. None for a model that has no ``outside``, as of point clouds."""
    if not (
        isinstance(estimator, OutsideMixin)
        and estimator.predictor_.preprocessor.reader.takes_only_paths
    ):
        return None
    return np.concatenate(estimator.outside(X), axis=None)


def _find_fitted_estimator(model: object) -> Estimator | None:
    if isinstance(model, ConformalBands) and model.__sklearn_is_fitted__():
        model = model.estimator_
    if isinstance(model, PathEstimator) and model.__sklearn_is_fitted__():
        return model
    return None
