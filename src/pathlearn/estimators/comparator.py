"""The standard method that a report sets beside a model: ridge or boosted trees."""

from typing import Any

from sklearn.base import is_classifier

from pathlearn.data.paths import TimeOrigin
from pathlearn.estimators.base import PathEstimator
from pathlearn.estimators.classifier import PathClassifier
from pathlearn.estimators.regressor import PathRegressor, fit_numbers_or_curves
from pathlearn.estimators.state import EstimatorRecord
from pathlearn.predictors.comparator import ComparatorSummary
from pathlearn.predictors.model import FittedModel
from pathlearn.runtime.schema import register_kind
from pathlearn.selection.progress import Progress
from pathlearn.selection.training_data import TrainingData
lazy from pathlearn.selection.comparator import fit_comparator_model


class Comparator(PathEstimator[ComparatorSummary]):
    """Ridge on the points of curves that share a grid, and otherwise boosting on summaries."""

    _summary_class = ComparatorSummary
    weight = None

    def __init__(
        self,
        causal: bool = False,
        horizon: int | None = None,
        time_origin: TimeOrigin = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.causal = causal
        self.horizon = horizon
        self.time_origin = time_origin
        self.n_jobs = n_jobs

    @property
    def method_(self) -> str:
        return self.predictor_.summary.method

    def _fit_model(self, data: TrainingData, progress: Progress) -> FittedModel[ComparatorSummary]:
        return fit_comparator_model(data)


@register_kind("comparator_regressor", EstimatorRecord)
class ComparatorRegressor(Comparator, PathRegressor[ComparatorSummary]):
    _fit_target = staticmethod(fit_numbers_or_curves)

    def predict(self, X: Any, times: Any = None) -> Any:
        return self._predict_at_times(X, times)

    def _may_add_present_value(self) -> bool:
        return True


@register_kind("comparator_classifier", EstimatorRecord)
class ComparatorClassifier(Comparator, PathClassifier[ComparatorSummary]):
    class_weight = None


def create_comparator(estimator: PathEstimator[Any]) -> Comparator | None:
    """For the task of a fitted ``estimator``; None unless its input is paths alone."""
    if not estimator.predictor_.preprocessor.reader.takes_only_paths:
        return None
    comparator_class = ComparatorClassifier if is_classifier(estimator) else ComparatorRegressor
    return comparator_class(
        estimator.causal, estimator.horizon, estimator.time_origin, estimator.n_jobs
    )
