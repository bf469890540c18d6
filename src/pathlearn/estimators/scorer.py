"""Weighted errors as scikit-learn scorers."""

from dataclasses import dataclass
from typing import Any, Literal

from pathlearn.data.checks import check_choice
from pathlearn.estimators.meta_estimation import is_causal
from pathlearn.estimators.state import PreprocessingEstimator
from pathlearn.preprocessing.inputs import read_input
from pathlearn.preprocessing.label_tables import get_predict_options
from pathlearn.preprocessing.pairing import pair_labels
from pathlearn.runtime.schema import register_kind
from pathlearn.weights.errors import rmse, sup_error
from pathlearn.weights.weight import Weight


@register_kind("weighted_scorer")
@dataclass(frozen=True)
class WeightedScorer:
    """Minus the error relative to psi, for ``scoring=``: the "rmse" or the "sup" error.

    For a causal model each point has the psi of its own prefix.
    """

    weight: Weight
    error: Literal["rmse", "sup"] = "rmse"

    def __post_init__(self) -> None:
        check_choice(self.error, "error", ("rmse", "sup"))

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        causal, y = is_causal(estimator), pair_labels(X, y)
        if isinstance(estimator, PreprocessingEstimator):
            batch = estimator._transform_input(X)
        else:
            batch = read_input(X, causal)
        psi = self.weight(batch.samples, stream=True) if causal else self.weight(batch.inputs)
        compute_error = rmse if self.error == "rmse" else sup_error
        return -compute_error(y, estimator.predict(X, **get_predict_options(y, causal)), psi)
