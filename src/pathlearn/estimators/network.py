"""Functional input neural networks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import torch

from pathlearn.data.lazy import is_lazy
from pathlearn.data.paths import TimeOrigin
from pathlearn.errors import InputTypeError
from pathlearn.estimators.classifier import PathClassifier
from pathlearn.estimators.network_mixin import ATTRIBUTES, PARAMETERS, NetworkMixin
from pathlearn.estimators.regressor import PathRegressor, fit_numbers_or_curves, is_sup_loss
from pathlearn.estimators.state import EstimatorRecord
from pathlearn.predictors.network import NetworkSummary
from pathlearn.predictors.neurons import get_readout_vectors
from pathlearn.preprocessing.curve_target import CurveTarget
from pathlearn.preprocessing.targets import DerivativeLabels
from pathlearn.runtime.files import FilePath
from pathlearn.runtime.schema import register_kind
from pathlearn.selection.network.fitting import NetworkModel, fit_network_model
from pathlearn.selection.progress import Progress
from pathlearn.selection.training_data import TrainingData
from pathlearn.weights.weight import Weight


@register_kind("network_regressor", EstimatorRecord)
class FNNRegressor(NetworkMixin, PathRegressor[NetworkSummary]):
    __doc__ = f"""A functional input neural network: ``phi(x) = sum_n y_n * rho(h_n(x))``.

    ``y`` may be numbers, vectors, a value at each time, or whole curves given as `Paths`. On
    `Scenarios`, ``family="risk"`` fits a `pathlearn.nn.RiskMeasure`, which is monotone, convex and
    cash-invariant.

    Parameters
    ----------{PARAMETERS}
    loss : "squared" or "sup"
        "sup" goes on to lower the largest training error, each divided by psi.
    extrapolation : "auto", "chord", "secant", "constant", "clip" or "none"
        How to extrapolate beyond the training range; see `SignatureRegressor`. "auto" keeps the
        plain network unless an extrapolation predicts the outermost training paths well. On
        series and windows it chooses between "none" and "clip", which holds the features within
        their training range.
    checkpoint : path, optional
        A streamed fit saves its progress here, and the same fit resumes from it.

    Attributes
    ----------{ATTRIBUTES}
    extrapolation_ : str or array (targets,)
    """

    def __init__(
        self,
        family: Any = "auto",
        width: int | None = None,
        *,
        causal: bool = False,
        horizon: int | None = None,
        weight: Weight | None = None,
        loss: str = "squared",
        extrapolation: str = "auto",
        checkpoint: FilePath | None = None,
        activation: Any = "auto",
        layers: Sequence[int] = (),
        readout: Callable[[int, int], torch.nn.Module] | None = None,
        solver: str = "auto",
        penalty: float | Sequence[float] | None = None,
        max_steps: int | None = None,
        time_origin: TimeOrigin = "auto",
        cv: Any = None,
        warm_start: bool = False,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.family = family
        self.width = width
        self.causal = causal
        self.horizon = horizon
        self.weight = weight
        self.loss = loss
        self.extrapolation = extrapolation
        self.checkpoint = checkpoint
        self.activation = activation
        self.layers = layers
        self.readout = readout
        self.solver = solver
        self.penalty = penalty
        self.max_steps = max_steps
        self.time_origin = time_origin
        self.cv = cv
        self.warm_start = warm_start
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        progress: Progress | None = None,
        *,
        vertical: Any = None,
        horizontal: Any = None,
    ) -> Self:
        """Fit the model. The first arguments are as for `SignatureRegressor.fit`.

        Parameters
        ----------
        vertical, horizontal : arrays, optional
            Labels for the derivatives of a causal model with one target, shaped as
            `vertical_derivative` and `horizontal_derivative` return them. NaN means "no label".
        """
        if vertical is not None or horizontal is not None:
            if is_lazy(X):
                raise InputTypeError("vertical and horizontal need X in memory. Pass X.compute().")
            y = DerivativeLabels(y, vertical, horizontal)
        return super().fit(X, y, sample_weight, groups, progress)

    def predict(self, X: Any, times: Any = None) -> Any:
        """Predict, in the form that ``y`` had.

        Parameters
        ----------
        times : array (points,), or one for each sample, optional
            Where to evaluate curves; by default on the training curves' grid.

        Returns
        -------
        array (samples,) or (samples, targets), or Paths for curves
            When causal, (samples, time) or (samples, time, targets), or a list of arrays for
            ragged paths. No value depends on anything later than its own time.
        """
        return self._predict_at_times(X, times)

    def readouts(self, times: Any = None) -> Any:
        """The ``y_n`` in the units of ``y``, in the order of `densities`.

        The result has shape (neurons + linear terms, targets), or is Paths for curves.
        """
        target = self.predictor_.target
        vectors = get_readout_vectors(self.network_) * self.predictor_.ensemble.scale
        return target.decode_outputs(vectors, times) if isinstance(target, CurveTarget) else vectors

    _fit_target = staticmethod(fit_numbers_or_curves)

    def _may_add_present_value(self) -> bool:
        return self.width is None and isinstance(self.family, str)

    def _fit_model(self, data: TrainingData, progress: Progress) -> NetworkModel:
        settings = replace(
            self._create_settings(),
            minimize_sup=is_sup_loss(self.loss),
            extrapolation="clip" if self.extrapolation == "clip" else self._check_extrapolation(),
            checkpoint=self.checkpoint,
        )
        return fit_network_model(data, settings, self._get_warm_start_model(), progress)


@register_kind("network_classifier", EstimatorRecord)
class FNNClassifier(NetworkMixin, PathClassifier[NetworkSummary]):
    __doc__ = f"""Class probabilities ``softmax(sum_n y_n * rho(h_n(x)))``, calibrated.

    When causal, ``y`` has a class at each time, and NaN or None means "no label here".

    Parameters
    ----------{PARAMETERS}
    class_weight : "balanced" or dict, optional
        A weight for each class's samples. Probabilities then describe the weighted data.

    Attributes
    ----------
    classes_ : array (classes,){ATTRIBUTES}
    """

    def __init__(
        self,
        family: Any = "auto",
        width: int | None = None,
        *,
        causal: bool = False,
        horizon: int | None = None,
        weight: Weight | None = None,
        class_weight: Any = None,
        activation: Any = "auto",
        layers: Sequence[int] = (),
        readout: Callable[[int, int], torch.nn.Module] | None = None,
        solver: str = "auto",
        penalty: float | Sequence[float] | None = None,
        max_steps: int | None = None,
        time_origin: TimeOrigin = "auto",
        cv: Any = None,
        warm_start: bool = False,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.family = family
        self.width = width
        self.causal = causal
        self.horizon = horizon
        self.weight = weight
        self.class_weight = class_weight
        self.activation = activation
        self.layers = layers
        self.readout = readout
        self.solver = solver
        self.penalty = penalty
        self.max_steps = max_steps
        self.time_origin = time_origin
        self.cv = cv
        self.warm_start = warm_start
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit_model(self, data: TrainingData, progress: Progress) -> NetworkModel:
        return fit_network_model(
            data, self._create_settings(), self._get_warm_start_model(), progress
        )
