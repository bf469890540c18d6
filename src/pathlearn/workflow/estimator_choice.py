"""Create the estimator that a name stands for, once the data show the task."""

from dataclasses import dataclass
from typing import Any, Literal

from sklearn.base import clone

from pathlearn.data.checks import check_choice
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.estimators.classifier import PathClassifier
from pathlearn.io.dataset import Dataset
from pathlearn.workflow.fitting import check_estimator_type
from pathlearn.workflow.models import Estimator
from pathlearn.workflow.targets import Task
lazy from pathlearn.estimators.gaussian_process import SignatureGPClassifier, SignatureGPRegressor
lazy from pathlearn.estimators.linear import SignatureClassifier, SignatureRegressor
lazy from pathlearn.estimators.network import FNNClassifier, FNNRegressor

type EstimatorName = Literal["fnn", "signature", "gp"]


@dataclass(frozen=True)
class EstimatorChoice:
    """The arguments of `fit_file` that determine its estimator."""

    estimator: EstimatorName | Estimator
    task: Task
    causal: bool
    depth: int | None
    seed: int
    horizon: int | None

    @classmethod
    def from_arguments(
        cls,
        estimator: EstimatorName | Estimator,
        task: Task,
        causal: bool,
        depth: int | None,
        seed: int,
        horizon: int | None,
    ) -> EstimatorChoice:
        """An estimator object determines the task and whether the fit is causal."""
        check_choice(task, "task", ("auto", "regression", "classification"))
        if isinstance(estimator, str):
            check_choice(estimator, "estimator", ("fnn", "signature", "gp"))
            return cls(estimator, task, causal, depth, seed, horizon)
        check_estimator_type(estimator)
        implied: Task = "classification" if isinstance(estimator, PathClassifier) else "regression"
        if task not in ("auto", implied) or depth is not None or (causal and not estimator.causal):
            raise InputError(
                "task, depth and causal configure an estimator that is given by name. Drop them, "
                f"and set the parameters of the {type(estimator).__name__}."
            )
        horizon = estimator.horizon if horizon is None else horizon
        configured = clone(estimator).set_params(horizon=horizon)
        return cls(configured, implied, estimator.causal, None, seed, horizon)

    def create_estimator(self, dataset: Dataset, is_classification: bool) -> Estimator:
        causal = bool(dataset.columns.causal)
        if isinstance(dataset.y, Paths) and (is_classification or causal):
            raise InputError(
                "Curves from target_file= are numeric targets of whole samples. Drop it, or drop "
                + ('task="classification".' if is_classification else "causal=True.")
            )
        if not isinstance(self.estimator, str):
            return self.estimator
        if self.estimator == "fnn":
            if self.depth is not None:
                raise InputError("A network has no depth=. Drop it, or choose another estimator=.")
            network_class = FNNClassifier if is_classification else FNNRegressor
            return network_class(causal=causal, horizon=self.horizon, random_state=self.seed)
        if not isinstance(dataset.X, Paths) or isinstance(dataset.y, Paths):
            raise InputError('Point clouds, and curves as targets, need estimator="fnn".')
        options: dict[str, Any] = {"horizon": self.horizon}
        if self.depth is not None:
            options["depth"] = self.depth
        if self.estimator == "signature":
            linear_class = SignatureClassifier if is_classification else SignatureRegressor
            return linear_class(causal=causal, **options)
        if causal:
            raise InputError(
                'estimator="gp" takes whole paths. For causal=True, use estimator="signature", '
                "which has error bars too."
            )
        process_class = SignatureGPClassifier if is_classification else SignatureGPRegressor
        return process_class(**options)
