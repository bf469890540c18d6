"""The contract that every estimator satisfies, whatever its output type."""

import inspect
import pickle
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, cross_validate

import pathlearn as pl
from pathlearn import Paths

NETWORK_PARAMS = {"max_steps": 10, "random_state": 0}
ESTIMATORS = [
    pl.SignatureRegressor(3),
    pl.SignatureClassifier(3),
    pl.FNNRegressor(**NETWORK_PARAMS),
    pl.FNNClassifier(**NETWORK_PARAMS),
    pl.SignatureGPRegressor(),
    pl.SignatureGPClassifier(),
    pl.SignatureTransformer(),
    pl.FilterBankTransformer(4, random_state=0),
    pl.ConformalBands(pl.SignatureRegressor(3), 0.8),
]


@dataclass
class EstimatorCase:
    """An estimator and the parameters to set on it, or on the estimator that it wraps."""

    estimator: object
    params: dict = field(default_factory=dict)

    def make_target(self, X):
        y = [np.nan_to_num(x[:, 0]).cumsum() for x in X]
        if is_classifier(self.estimator):
            y = [row > 0 for row in y]
        if self.params.get("causal"):
            return y
        return np.array([row[-1] for row in y])

    def make_estimator(self):
        prefix = "estimator__" if isinstance(self.estimator, pl.ConformalBands) else ""
        params = {prefix + name: value for name, value in self.params.items()}
        return clone(self.estimator).set_params(**params)

    def fit_estimator(self, X, target_source=None):
        """Fit on X, with the target computed from target_source (by default, X)."""
        y = self.make_target(X if target_source is None else target_source)
        return self.make_estimator().fit(X, y)


def compute_output(model, X):
    """Return the upper bound, probabilities, predictions or features: the first that exists."""
    if hasattr(model, "predict_interval"):
        return model.predict_interval(X)[1]
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    if hasattr(model, "predict"):
        return model.predict(X)
    return model.transform(X)


def supports_causal(estimator):
    return "causal" in getattr(estimator, "estimator", estimator).get_params()


FILTER_BANK = pl.FNNRegressor("filter_bank", **NETWORK_PARAMS)
NONCAUSAL_CASES = [
    pytest.param(EstimatorCase(estimator), id=type(estimator).__name__) for estimator in ESTIMATORS
] + [pytest.param(EstimatorCase(FILTER_BANK), id="filter_bank")]
CAUSAL_CASES = [
    pytest.param(
        EstimatorCase(estimator, {"causal": True}), id=f"{type(estimator).__name__}-causal"
    )
    for estimator in ESTIMATORS
    if supports_causal(estimator)
] + [pytest.param(EstimatorCase(FILTER_BANK, {"causal": True}), id="filter_bank-causal")]
ALL_CASES = NONCAUSAL_CASES + CAUSAL_CASES


def test_parameters_with_the_same_name_have_the_same_default_and_kind():
    declarations = defaultdict(set)
    for estimator in ESTIMATORS:
        for name, parameter in inspect.signature(type(estimator)).parameters.items():
            declarations[name].add((repr(parameter.default), parameter.kind))
        if hasattr(estimator, "score"):
            fit_parameters = list(inspect.signature(estimator.fit).parameters)
            score_parameters = list(inspect.signature(estimator.score).parameters)
            assert fit_parameters[:4] == ["X", "y", "sample_weight", "groups"]
            assert score_parameters == fit_parameters[:3]
    # Only some estimators search for depth, and ConformalBands seeds its split by default.
    inconsistent_names = {name for name, variants in declarations.items() if len(variants) > 1}
    assert inconsistent_names == {"depth", "random_state"}


@pytest.mark.parametrize("case", ALL_CASES)
def test_output_is_invariant_to_batching_and_serialization(case, generate_walks, rng, tmp_path):
    X = generate_walks(rng.integers(12, 30, 40))
    with pytest.raises(NotFittedError):
        compute_output(case.make_estimator(), X)
    original_values = np.concatenate(X)
    model = case.fit_estimator(X)
    pl.save(model, tmp_path / "a.model")
    batch_output = compute_output(model, X)
    for restored in (pickle.loads(pickle.dumps(model)), pl.load(tmp_path / "a.model")):
        for index in (0, 7, 39):
            assert_allclose(compute_output(restored, [X[index]])[0], batch_output[index], atol=1e-8)
    assert_array_equal(np.concatenate(X), original_values)


@pytest.mark.parametrize("case", ALL_CASES)
def test_fitted_model_does_not_alias_training_input(case, generate_walks):
    X, X_test = generate_walks(30, 6), generate_walks(3, 6)
    model = case.fit_estimator(X)
    expected = compute_output(model, X_test)
    X[:] = 0
    assert_array_equal(compute_output(model, X_test), expected)


@pytest.mark.parametrize("case", CAUSAL_CASES)
@pytest.mark.parametrize("weight", [None, pl.Weight()])
def test_causal_output_has_no_look_ahead(case, generate_walks, weight):
    weighted_case = EstimatorCase(case.estimator, {"causal": True, "weight": weight})
    model = weighted_case.fit_estimator(generate_walks(40, 6))
    for prefix in ([0, 1], [0, np.nan], [np.nan, np.nan]):
        expected = compute_output(model, np.array([*prefix, 2, 3]))[:2]
        for suffix in ([9, -9], [], [np.nan], [1] * 30):
            actual = compute_output(model, np.array(prefix + suffix))[:2]
            assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("case", ALL_CASES)
def test_output_is_invariant_to_input_units(case, generate_walks, rng):
    X = generate_walks(50, 9, 2)
    times = np.linspace(0, 1, 9) ** 2
    static = rng.normal(size=50)
    original = Paths(X, times, static)
    rescaled = Paths(X * [1e-3, 1e6] + [7, 0], 1e9 + 1e6 * times, static * 50)
    expected = compute_output(case.fit_estimator(original[:40], X[:40]), original[40:])
    actual = compute_output(case.fit_estimator(rescaled[:40], X[:40]), rescaled[40:])
    assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("case", NONCAUSAL_CASES)
def test_trailing_nans_are_padding(case, generate_walks, rng):
    X = generate_walks(rng.integers(8, 20, 40))
    padded = np.array([np.r_[x[:, 0], [np.nan] * (25 - len(x))] for x in X])
    actual = compute_output(case.fit_estimator(padded, X), padded)
    assert_allclose(actual, compute_output(case.fit_estimator(X), X), atol=1e-9)


@pytest.mark.parametrize("case", ALL_CASES)
def test_dates_are_shift_invariant_and_required_after_fit(case, generate_walks):
    X = generate_walks(40, 8)
    dates = pd.date_range("2020-01-01", periods=8, unit="us")
    shifted_dates = (dates + pd.Timedelta(days=999)).as_unit("ns")
    model = case.fit_estimator(Paths(X, dates))
    expected = compute_output(model, Paths(X, dates))
    assert_allclose(compute_output(model, Paths(X, shifted_dates)), expected, atol=1e-12)
    for undated in (X, Paths(X, np.arange(8))):
        with pytest.raises(ValueError, match=r"'dates'.*times="):
            compute_output(model, undated)


@pytest.mark.parametrize("case", NONCAUSAL_CASES)
def test_columns_are_matched_by_name(case, generate_walks, rng):
    X = generate_walks(30, 6, 2)
    static = pd.DataFrame(rng.normal(size=(30, 2)), columns=["k", "age"])
    paths = Paths(X, static=static, channels=["a", "b"])
    model = case.fit_estimator(paths)
    reordered = Paths(X[..., ::-1], static=static[["age", "k"]], channels=["b", "a"])
    assert_allclose(compute_output(model, reordered), compute_output(model, paths))
    with pytest.raises(ValueError, match=r"\['b'\]"):
        compute_output(model, Paths(X, static=static, channels=["a", "c"]))

    frame = pd.DataFrame(X[..., 0], columns=list("uvwxyz"))
    model = case.fit_estimator(frame, X)
    assert_allclose(compute_output(model, frame[list("zyxwvu")]), compute_output(model, frame))


@pytest.mark.parametrize("case", NONCAUSAL_CASES)
def test_input_is_validated_against_the_training_schema(case, generate_walks):
    X = generate_walks(24, 10, 2)
    times = np.linspace(850, 1050, 10)
    model = case.fit_estimator(Paths(X, times))
    assert_allclose(compute_output(model, X), compute_output(model, Paths(X, times)))
    with pytest.raises(ValueError, match=r"\b3 channels.*\b2\b"):
        compute_output(model, generate_walks(2, 10, 3))
    with pytest.raises(ValueError, match=r"\b1 static covariate.*\b0\b"):
        compute_output(model, Paths(X, times, np.ones(24)))
    with pytest.warns(UserWarning, match="850 to 900.*850 to 1050"):
        compute_output(model, Paths(X, np.linspace(850, 900, 10)))

    expected = compute_output(model, X[:2])
    X[3, 2, 1] = np.inf
    with pytest.raises(ValueError, match=r"infinit.*sample 3, channel 1"):
        model.fit(X, case.make_target(X))
    assert_array_equal(compute_output(model, X[:2]), expected)


@pytest.mark.parametrize("case", ALL_CASES)
def test_cross_validation_accepts_ragged_paths_with_missing_values(case, generate_walks, rng):
    X = generate_walks(rng.integers(6, 10, 48), channels=2)
    for x in X:
        x[1:-1][rng.random(x[1:-1].shape) < 0.2] = np.nan
    paths = Paths(X, [np.linspace(3, 4, len(x)) for x in X], rng.normal(size=48))
    y = case.make_target(X)

    def score_finiteness(model, X, y):
        return float(all(np.isfinite(row).all() for row in compute_output(model, X)))

    scores = cross_validate(
        case.make_estimator(), paths, y, cv=KFold(2), scoring=score_finiteness, error_score="raise"
    )
    assert scores["test_score"].tolist() == [1, 1]


@pytest.mark.parametrize("case", CAUSAL_CASES)
def test_sample_axis_of_y_is_optional_for_a_single_series(case):
    x = np.sin(np.arange(200) / 3)
    [y] = case.make_target([x[:, None]])
    actual = compute_output(case.make_estimator().fit(Paths(x), y), Paths(x))
    expected = compute_output(case.make_estimator().fit(Paths(x), [y]), Paths(x))
    assert_allclose(actual, expected)


def compute_relative_loss(model, X, y, train, test):
    """The squared error or Brier score on ``test`` over that of the mean on ``train``."""
    if is_classifier(model):
        y, predictions = (y > 0).astype(float), np.asarray(model.predict_proba(X))[..., 1]
    else:
        predictions = model.predict(X)
    return np.mean((y - predictions)[test] ** 2) / np.mean((y[test] - y[train].mean()) ** 2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layout", ["independent", "windows", "series", "panel"])
@pytest.mark.parametrize("estimator", ESTIMATORS[:6], ids=lambda e: type(e).__name__)
def test_model_is_no_worse_than_the_constant_on_noise(estimator, layout, seed):
    rng, model = np.random.default_rng(seed), clone(estimator)
    shocks = rng.standard_t(4, 620) + rng.standard_t(4, (6, 620))
    x = shocks.cumsum(axis=1)[: 6 if layout == "panel" else 1]
    X, y = x[:, 10:-10], x[:, 20:] - x[:, 10:-10]
    train, test = np.s_[:, :290], np.s_[:, 300:]
    if layout in ("series", "panel"):
        if not supports_causal(estimator):
            pytest.skip("It takes whole paths only.")
        model.set_params(causal=True)
    else:
        X, y, train, test = sliding_window_view(x[0], 11)[:600], y[0], train[1], test[1]
        if layout == "independent":
            X, y = rng.normal(size=X.shape).cumsum(axis=1), rng.standard_t(4, len(y))
    model.fit(X[train], y[train] > 0 if is_classifier(model) else y[train])
    assert compute_relative_loss(model, X, y, train, test) < 1.1**2
