"""Columns that were constant in a first batch, and samples without a label or a weight."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from pathlearn import (
    FNNClassifier,
    FNNRegressor,
    Paths,
    SignatureClassifier,
    SignatureGPClassifier,
    SignatureRegressor,
)


@pytest.mark.parametrize("unit", [1e-5, 1, 1e5])
@pytest.mark.parametrize("constant", [0, 3, np.nan])
@pytest.mark.parametrize("column", ["channel", "covariate", "start"])
def test_partial_fit_learns_what_the_first_batch_held_constant(
    generate_walks, rng, column, constant, unit
):
    values, static = unit * generate_walks(200, 10, 2), unit * rng.normal(size=200)
    if column == "channel":
        values[:20, :, 1] = unit * constant
    elif column == "start":
        values[:20, 0, 1] = unit * constant
    else:
        static[:20] = unit * constant
    y = {"channel": values[:, -1, 1], "start": values[:, 0, 1], "covariate": static}[column]
    if np.isnan(constant):  # The label is that of the value which fills the gap.
        y = np.where(np.isnan(y), values[:, 1, 1] if column == "start" else 0, y)
    X, model = Paths(values, static=static), SignatureRegressor(2)
    for start in range(0, 160, 20):
        model.partial_fit(X[start : start + 20], y[start : start + 20])
    assert model.score(X[160:], y[160:]) > 0.999
    assert (model.outside(X[160:]) > 1).mean() <= 0.1


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("first_method", ["fit", "partial_fit"])
def test_earlier_batches_still_count_when_a_constant_begins_to_vary(
    generate_walks, rng, first_method, scale
):
    values, static = generate_walks(120, 6, 2), rng.normal(size=(120, 2))
    values[:60] += 2 - values[:60, :1]
    static[:60, 0] = -3
    X, y = Paths(values, static=static), rng.normal(size=120)
    model = SignatureRegressor(2, penalty=1e-10, scale=scale, extrapolation="none")
    expected = clone(model).fit(X, y).predict(X)
    getattr(model, first_method)(X[:60], y[:60])
    assert_allclose(model.partial_fit(X[60:], y[60:]).predict(X), expected, atol=1e-5)


def test_partial_fit_adds_no_terms_for_a_common_start(generate_walks):
    X = generate_walks(40, 6)
    X -= X[:, :1]
    model = SignatureRegressor(2, extrapolation="none")
    model.partial_fit(X[:20], X[:20, 3, 0]).partial_fit(X[20:], X[20:, 3, 0])
    assert model.coef_.shape == (6,)
    assert_allclose(model.functional()(X), model.predict(X))


@pytest.mark.parametrize("index", [0, 20, -1])
def test_sample_without_weight_has_no_effect(create_regressor, generate_walks, index):
    X, weights = generate_walks(40, 8), np.ones(40)
    y, weights[index] = X[:, -1, 0].copy(), 0
    expected = create_regressor().fit(X, y, weights).predict(X[1:10])
    X[index], y[index] = 50 * X[index], 1000
    assert_allclose(create_regressor().fit(X, y, weights).predict(X[1:10]), expected, atol=1e-6)
    assert_allclose(expected, y[1:10], atol=0.1)


@pytest.mark.parametrize(
    "model",
    [SignatureClassifier(2), SignatureGPClassifier(), FNNClassifier(solver="random")],
    ids=["linear", "process", "network"],
)
def test_classifiers_accept_samples_without_weight(generate_walks, model):
    X, weights = generate_walks(60, 8), np.ones(60)
    y, weights[[0, 30, -1]] = X[:, -1, 0] > 0, 0
    assert model.fit(X, y, weights).score(X, y) > 0.85


@pytest.mark.parametrize(
    "model",
    [SignatureRegressor(2, causal=True), FNNRegressor(causal=True, solver="random")],
    ids=["linear", "network"],
)
def test_causal_models_accept_unlabeled_paths(generate_walks, model):
    X = generate_walks(40, 8)
    y = X[..., 0].copy()
    y[[0, 20, -1]] = np.nan
    assert model.fit(X, y).score(X, X[..., 0]) > 0.99
