"""Inspect and fit any estimator, or a pipeline that ends in one."""

from typing import Any

from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from pathlearn.estimators.state import PreprocessingEstimator
from pathlearn.preprocessing.encoder import LabeledData
from pathlearn.selection.holdout import Holdout


def find_final_step(estimator: Any) -> tuple[Any, str]:
    """The estimator that predicts, and the prefix of its parameters, such as ``"ridge__"``."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return estimator, prefix


def is_causal(estimator: Any) -> bool:
    return bool(getattr(find_final_step(estimator)[0], "causal", False))


def resolve_horizon(estimator: Any, horizon: int | None) -> int | None:
    """``horizon`` if it is given, and otherwise the estimator's own."""
    return getattr(find_final_step(estimator)[0], "horizon", None) if horizon is None else horizon


def apply_horizon(estimator: Any, horizon: int | None) -> Any:
    """A clone whose own validation uses ``horizon``, if it takes one and has none."""
    final_step, prefix = find_final_step(estimator)
    if horizon is None or getattr(final_step, "horizon", 0) is not None:
        return estimator
    return clone(estimator).set_params(**{f"{prefix}horizon": horizon})


def prepare_for_holdout[E](estimator: E, holdout: Holdout) -> E:
    """A causal fit would take the labels that ``holdout`` hides for a sign of a long horizon."""
    if holdout.is_series and is_causal(estimator):
        estimator = apply_horizon(estimator, holdout.horizon)
    return estimator


def fit_clone[E](estimator: E, data: LabeledData, **options: Any) -> E:
    """A fitted copy. A pipeline's last step gets the weights, and only pathlearn's the groups."""
    final_step, prefix = find_final_step(estimator)
    if get_config()["enable_metadata_routing"]:
        prefix = ""
    if data.sample_weight is not None:
        options[f"{prefix}sample_weight"] = data.sample_weight
    if data.groups is not None and isinstance(final_step, PreprocessingEstimator):
        is_routed = final_step is not estimator and not prefix
        if not is_routed or final_step.get_metadata_routing().fit.requests.get("groups"):
            options[f"{prefix}groups"] = data.groups
    fitted: E = clone(estimator).fit(data.X, data.y, **options)
    return fitted
