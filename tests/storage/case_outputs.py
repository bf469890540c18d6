"""What is recorded of a saved estimator: its attributes, and its methods' results."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
from case_data import BATCH_SEED
from sklearn.base import is_classifier
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline

import pathlearn as pl
from pathlearn import nn

NETWORK_ATTRIBUTES = ("family_", "members_", "history_", "validation_loss_", "interrupted_")
SIGNATURE_ATTRIBUTES = ("coef_", "intercept_", "penalty_", "validation_rmse_", "depth_")
PROCESS_ATTRIBUTES = ("solver_", "components_")
FITTED_ATTRIBUTES = {
    pl.FNNRegressor: (*NETWORK_ATTRIBUTES, "extrapolation_"),
    pl.FNNClassifier: (*NETWORK_ATTRIBUTES, "classes_"),
    pl.SignatureRegressor: (*SIGNATURE_ATTRIBUTES, "extrapolation_"),
    pl.SignatureClassifier: ("classes_", "depth_"),
    pl.SignatureGPRegressor: (
        *PROCESS_ATTRIBUTES,
        "noise_",
        "amplitude_",
        "cameron_martin_norm_",
        "extrapolation_",
    ),
    pl.SignatureGPClassifier: (*PROCESS_ATTRIBUTES, "classes_"),
    pl.ConformalBands: ("n_calibration_", "guaranteed_"),
}
OPTIONAL_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "error_", "rounds_", "converged_")


def describe_parameter(value):
    """Return text that is independent of memory addresses and of private attributes."""
    if value is None or isinstance(value, (bool, int, float, str, Path)):
        return str(value)
    if isinstance(value, (list, tuple, np.ndarray)):
        return f"[{', '.join(map(describe_parameter, value))}]"
    if isinstance(value, dict):
        return describe_parameter(list(value.items()))
    if isinstance(value, (KFold, pl.TimeBlocks, pl.Weight)):
        return repr(value)
    return getattr(value, "__name__", type(value).__name__)


def collect_parameters(model):
    parameters = model.get_params(deep=False)
    return {"parameters": {key: describe_parameter(item) for key, item in parameters.items()}}


def collect_attributes(model):
    outputs = collect_parameters(model)
    outputs |= {name: getattr(model, name) for name in FITTED_ATTRIBUTES.get(type(model), ())}
    outputs |= {name: getattr(model, name) for name in OPTIONAL_ATTRIBUTES if hasattr(model, name)}
    if isinstance(model, pl.SignatureClassifier):
        names = FITTED_ATTRIBUTES[pl.SignatureRegressor]
        outputs["regressor_"] = {name: getattr(model.regressor_, name) for name in names}
    return outputs


def has_derivatives(model):
    is_local = isinstance(model, pl.FNNRegressor) and isinstance(model.family, nn.Local)
    return getattr(model, "causal", False) and not is_local


def evaluate_query(model, X):
    """Call every method of `model` that takes `X` alone."""
    outputs = {"predict": model.predict(X)}
    is_curve = isinstance(outputs["predict"], pl.Paths)
    if is_curve:
        outputs["predict_times"] = model.predict(X, times=np.linspace(0, 3, 7))
    if isinstance(model, pl.ConformalBands):
        outputs["predict_interval"] = model.predict_interval(X)
        outputs["predict_interval_80"] = deepcopy(model).calibrate(0.8).predict_interval(X)
        if is_curve:
            outputs["predict_interval_times"] = model.predict_interval(X, times=[0.5, 2.0])
        return outputs
    if is_classifier(model):
        outputs["predict_proba"] = model.predict_proba(X)
    elif isinstance(X, (pl.Paths, np.ndarray, pd.DataFrame)):
        outputs["outside"] = model.outside(X)
        if has_derivatives(model):
            outputs["vertical_derivative"] = model.vertical_derivative(X)
            outputs["horizontal_derivative"] = model.horizontal_derivative(X)
    if isinstance(model, (pl.SignatureRegressor, pl.SignatureGPRegressor)):
        outputs["std"] = model.predict(X, return_std=True)[1]
        outputs["std_without_noise"] = model.predict(X, return_std=True, with_noise=False)[1]
    if isinstance(model, pl.SignatureGPRegressor):
        outputs["cov"] = model.predict(X, return_cov=True)[1]
        outputs["cov_without_noise"] = model.predict(X, return_cov=True, with_noise=False)[1]
    if isinstance(model, (pl.SignatureGPRegressor, pl.SignatureGPClassifier)):
        outputs["kernel"] = model.kernel(X)
    return outputs


def evaluate_network(model, queries):
    outputs = {}
    if model.family_ == "risk":
        outputs["measures"] = model.network_.readout.measures.detach().numpy()
        return outputs
    densities = model.densities(5)
    outputs["densities"] = {
        name: {"positions": density.positions, "values": density.values[:8]}
        for name, density in densities.items()
    }
    outputs["strengths"] = model.strengths()
    if not is_classifier(model) and not model.layers and model.readout is None:
        readouts = model.readouts()
        outputs["readouts"] = readouts[:8] if isinstance(readouts, pl.Paths) else readouts
    if model.causal:
        outputs["online"] = {
            name: step_through(model.start(X[:1][:, :2]), X[:1], first_index=2)
            for name, X in queries.items()
            if name != "inside" and isinstance(X, pl.Paths)
        }
    return outputs


def step_through(state, X, first_index):
    """Return the current prediction, then those for up to 10 points of the single path `X`."""
    predictions = [state.prediction]
    for index in range(first_index, min(len(X[0]), first_index + 10)):
        predictions.append(state.step(None if X.times is None else X.times[index], X[0][index]))
    return np.array(predictions)


def evaluate_functionals(model, X):
    functionals = model.functional(X[:1])
    if not isinstance(functionals, list):
        functionals = [functionals]
    if isinstance(X, pd.DataFrame):
        X = X.to_numpy()[..., None]
    return [functional(X) for functional in functionals]


def evaluate_estimator(model, data, compute_targets):
    queries = data.generate_queries()
    inside, scaled = queries["inside"], queries["scaled"]
    outputs = collect_attributes(model)
    outputs |= {name: evaluate_query(model, X) for name, X in queries.items()}
    outputs["score"] = [model.score(X, compute_targets(X)) for X in (inside, scaled)]
    if isinstance(model, pl.ConformalBands):
        outputs["supports"] = [model.supports(level) for level in (0.5, 0.9, 0.99, 0.999)]
    if isinstance(model, pl.ConformalBands) and not isinstance(model.estimator_, Pipeline):
        outputs["estimator_"] = collect_attributes(model.estimator_)
        outputs["estimator_"]["scaled"] = evaluate_query(model.estimator_, scaled)
    if isinstance(model, (pl.FNNRegressor, pl.FNNClassifier)):
        outputs |= evaluate_network(model, queries)
    if isinstance(model, pl.SignatureRegressor):
        outputs["functional"] = [evaluate_functionals(model, X) for X in (inside, scaled)]
    if isinstance(model, (pl.SignatureGPRegressor, pl.SignatureGPClassifier)):
        outputs["cross_kernel"] = model.kernel(inside, scaled)
        names, shares = zip(*model.kernel_shares(scaled), strict=True)
        outputs["kernel_shares"] = {"names": names, "shares": shares}
    if isinstance(model, pl.SignatureGPRegressor):
        outputs["sample_y"] = model.sample_y(scaled, 2, random_state=0)
        outputs["sample_y_prior"] = model.sample_y(scaled, 2, random_state=0, prior=True)
    return outputs


def evaluate_partial_fit(model, data, compute_targets):
    """Also continue the fit on a batch of larger paths, which widens the training range."""
    X = data.generate_inputs(BATCH_SEED, scale=1.5)
    continued = deepcopy(model).partial_fit(X, compute_targets(X))
    outputs = evaluate_estimator(model, data, compute_targets)
    outputs["partial_fit"] = collect_attributes(continued)
    outputs["partial_fit"]["scaled"] = evaluate_query(continued, data.generate_queries()["scaled"])
    return outputs


def evaluate_transformer(model, data, compute_targets):
    outputs = collect_attributes(model)
    outputs |= {name: model.transform(X) for name, X in data.generate_queries().items()}
    outputs["feature_names"] = model.get_feature_names_out()
    return outputs


def evaluate_kernel(model, data, compute_targets):
    queries = data.generate_queries()
    del queries["gaps"]
    outputs = collect_attributes(model)
    outputs |= {name: model.transform(X) for name, X in queries.items()}
    outputs["call"] = model(queries["inside"], queries["scaled"])
    return outputs
