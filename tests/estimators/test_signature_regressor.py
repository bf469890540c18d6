import tracemalloc

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

from pathlearn import (
    Paths,
    SignatureRegressor,
    SignatureTransformer,
    Weight,
    datasets,
    rmse,
    signature,
)


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak_bytes


@pytest.mark.parametrize("sample_count", [25, 300], ids=["more terms", "more rows"])
def test_fit_matches_dense_ridge(generate_walks, rng, monkeypatch, sample_count):
    monkeypatch.setattr("pathlearn.signatures.blocks._MAX_BLOCK_ROW_COUNT", 7)
    X = generate_walks(sample_count, 9, 3)
    y = rng.normal(size=sample_count)
    weights = rng.random(sample_count)
    terms = np.array([naive.compute_signature(x, 3) for x in X])
    term_stds = np.sqrt(np.cov(terms.T, aweights=weights, ddof=0).diagonal())
    term_scales = 1 / term_stds / np.sqrt(np.repeat([3, 9, 27], [3, 9, 27]))
    model = SignatureRegressor(3, penalty=0.01, add_time=False, basepoint=False, scale=False)
    y_pred = model.set_params(extrapolation="none").fit(X, y, weights).predict(X)
    assert_allclose(y_pred, naive.fit_ridge(terms, y, weights, 0.01, term_scales), atol=1e-9)
    assert_allclose(terms @ model.coef_ + model.intercept_, y_pred, atol=1e-9)


def test_validation_rmse_matches_explicit_cross_validation(generate_walks, rng):
    X = generate_walks(60, 9, 2)
    y = rng.normal(size=60)
    model = SignatureRegressor(2, penalty=1e-12, add_time=False, basepoint=False, cv=KFold(3))
    terms = np.c_[np.ones(60), signature(X, 2)]
    residuals = []
    for train, test in KFold(3).split(X):
        coefficients = np.linalg.lstsq(terms[train], y[train])[0]
        residuals.extend(terms[test] @ coefficients - y[test])
    assert model.fit(X, y).validation_rmse_ == pytest.approx(np.sqrt(np.mean(np.square(residuals))))


def test_level_three_target_and_its_derivatives_are_recovered():
    X = datasets.brownian(200, 21, horizon=4, volatility=30, random_state=0)
    x = np.asarray(X)[..., 0]
    integral = (x.cumsum(axis=1) - x / 2) / 5
    y = x * integral
    model = SignatureRegressor(3, causal=True).fit(X, y)
    assert_allclose(model.predict(X), y, atol=0.1)
    assert_allclose(model.vertical_derivative(X)[..., 0], integral, atol=0.01)
    assert_allclose(model.vertical_derivative(x), integral, atol=0.01)
    assert_allclose(model.horizontal_derivative(X), x**2, atol=0.1)
    y_noisy = y + 100 * np.random.default_rng(1).normal(size=x.shape)
    # The depth search must neither underfit (depth <= 2) nor overfit (depth >= 5).
    assert rmse(y, SignatureRegressor(causal=True).fit(X, y_noisy).predict(X)) < 11


def test_signature_terms_with_and_without_basepoint_are_fitted_exactly(generate_walks, rng):
    X = generate_walks(400, 9, 2)
    static = rng.normal(size=400)
    y = np.c_[
        signature(X, 3)[:, 7], signature(X, 3, basepoint=True)[:, 9], static * X[:, 0, 1] ** 2
    ]
    paths = Paths(X, static=static)
    model = SignatureRegressor(3).fit(paths[:350], y[:350])
    assert_allclose(model.predict(paths[350:]), y[350:], atol=1e-5)


def test_predictions_for_a_noise_target_shrink_to_a_constant(generate_walks, rng):
    X = generate_walks(200, 30)
    y = rng.normal(size=(200, 1)).repeat(30, axis=1)
    assert SignatureRegressor(5, causal=True).fit(X, y).predict(generate_walks(100, 30)).std() < 0.2


def test_causal_weight_uses_psi_of_each_prefix(generate_walks, rng):
    X = Paths(generate_walks(50, 10))
    y = rng.normal(size=(50, 10))
    psi = Weight(beta=0.1)
    params = {"depth": 2, "causal": True, "penalty": 1e-12}
    actual = SignatureRegressor(weight=psi, **params).fit(X, y).predict(X)
    expected = SignatureRegressor(**params).fit(X, y, psi(X, stream=True) ** -2).predict(X)
    assert_allclose(actual, expected, atol=1e-7)


def test_memory_is_bounded_with_more_terms_than_samples(generate_walks):
    X = generate_walks(500, 8, 40)
    model = SignatureRegressor(3)
    assert measure_peak_bytes(lambda: model.fit(X, X[:, -1, 0] - X[:, 0, 0])) < 2**29
    assert model.coef_.size > 70_000


def test_features_are_streamed_and_thinning_preserves_accuracy():
    X_train, X_test, targets = datasets.paper_experiment(15_000)
    y_train, y_test = targets["running maximum"]
    model = SignatureRegressor(7, causal=True, n_jobs=2)
    feature_matrix_bytes = y_train.size * 254 * 8
    assert measure_peak_bytes(lambda: model.fit(X_train, y_train)) < feature_matrix_bytes / 8
    error = rmse(y_test, model.predict(X_test))
    assert error < 0.065
    unthinned_model = SignatureRegressor(7, causal=True, thin=False).fit(X_train, y_train)
    assert error == pytest.approx(rmse(y_test, unthinned_model.predict(X_test)), rel=0.01)


@pytest.mark.parametrize(
    ("params", "pattern"),
    [
        ({"depth": 40}, r"depth=40.*depth"),
        ({"depth": 20}, r"(?i)depth.20.*limit"),
        ({"depth": 0}, "depth"),
        ({"penalty": -1}, "penalty"),
        ({"cv": 1}, "cv"),
        ({"time_origin": "zero"}, "time_origin"),
    ],
)
def test_invalid_parameters_are_rejected(generate_walks, params, pattern):
    with pytest.raises(ValueError, match=pattern):
        SignatureRegressor(**params).fit(generate_walks(10), np.arange(10))


@pytest.mark.parametrize("causal", [False, True])
def test_partial_fit_on_batches_equals_fit(generate_walks, rng, causal):
    X = generate_walks(240, 8)
    weights = rng.random(240) * np.repeat([1, 9, 0.1], 80)
    y = np.maximum.accumulate(X[..., 0], axis=1)
    if not causal:
        y = y[:, -1]
    params = {"causal": causal, "weight": Weight(), "scale": False, "extrapolation": "none"}
    expected = SignatureRegressor(3, **params).fit(X, y, weights).predict(X)
    for model in (
        SignatureRegressor(3, **params).fit(X[:80], y[:80], weights[:80]),
        SignatureRegressor(3, **params).partial_fit(X[:80], y[:80], weights[:80]),
    ):
        with pytest.raises(ValueError, match="channels"):
            model.partial_fit(generate_walks(80, 8, 2), y[:80])
        for batch in (slice(80, 81), slice(81, None)):
            model.partial_fit(X[batch], y[batch], weights[batch])
        assert_allclose(model.predict(X), expected, atol=1e-8)


def test_partial_fit_reselects_depth(generate_walks, rng):
    X = generate_walks(2_010, 5)
    y_true = (X[:, -1, 0] - X[:, 0, 0]) ** 3
    y = y_true + 3 * rng.normal(size=2_010)
    model = SignatureRegressor().partial_fit(X[:10], y[:10])
    # 10 noisy samples do not identify the cubic; depth <= 2 leaves 0.65 of its std as error.
    assert rmse(y_true, model.predict(X)) > 0.5 * y_true.std()
    model.partial_fit(X[10:], y[10:])
    assert rmse(y_true, model.predict(X)) < 0.2 * y_true.std()


def test_functional_reproduces_predictions_in_input_units(generate_walks, rng):
    X = 50 + 9 * generate_walks(200, 9, 2)
    paths = Paths(X, np.linspace(3, 8, 9), rng.normal(size=200), channels=["bid", "ask"])
    y = np.sin(X[:, 4, 0] / 9) + paths.static[:, 0] * X[:, 8, 1]
    model = SignatureRegressor(3, extrapolation="none").fit(paths, y)
    for sample in (paths[:1], paths[7:8]):
        assert_allclose(model.functional(sample)(sample), model.predict(sample))
    with pytest.raises(ValueError, match=r"functional\(X\[:1\]\)"):
        model.functional()


def test_transformer_returns_named_signature_features(generate_walks):
    X = generate_walks([4, 9, 6], channels=2)
    transformer = SignatureTransformer(2, add_time=False, basepoint=False, scale=False)
    assert_allclose(transformer.fit_transform(X), signature(X, 2))

    paths = Paths(X, static=[1, 2, 4], channels=["a", "b"], static_names=["age"])
    transformer = SignatureTransformer(2, basis="brackets", levels=2, lead_lag=True)
    features = transformer.set_output(transform="pandas").fit_transform(paths)
    assert features.shape == (3, 46)
    expected_names = ["[time]", "[time,a_lead]", "[a_lead][1/2]", "age"]
    assert list(features.columns[[0, 5, 16, -1]]) == expected_names
    assert_allclose(features[["[time]", "[time][1/2]"]], [[1, 0.5]] * 3, atol=0.17)
