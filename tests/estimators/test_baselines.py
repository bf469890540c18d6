"""The constant and the present value as candidates, and bounds on the features of a series."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from sklearn.base import clone

import pathlearn as pl

NETWORK = pl.FNNRegressor(solver="random", random_state=0)
CAUSAL_MODELS = [clone(NETWORK).set_params(causal=True), pl.SignatureRegressor(causal=True)]


def get_class_name(model):
    return type(model).__name__


@pytest.mark.parametrize("model", CAUSAL_MODELS, ids=get_class_name)
def test_target_that_is_nearly_the_input_is_copied_beyond_the_training_levels(model, rng):
    prices = 100 + (0.3 + rng.normal(size=601)).cumsum()
    x, y = prices[:-1], prices[1:]
    predictions = clone(model).fit(x[:300], y[:300]).predict(x)
    assert pl.rmse(y[300:], predictions[300:]) < 1.1 * pl.rmse(y[300:], x[300:])


@pytest.mark.parametrize("model", [NETWORK, pl.SignatureGPRegressor()], ids=get_class_name)
def test_next_value_of_a_window_is_copied_beyond_the_training_levels(model, rng):
    windows = sliding_window_view((0.3 + rng.normal(size=500)).cumsum(), 11)
    X, y = windows[:, :-1], windows[:, -1]
    predictions = clone(model).fit(X[:200], y[:200]).predict(X[200:])
    assert pl.rmse(y[200:], predictions) < 1.1 * pl.rmse(y[200:], X[200:, -1])


def test_present_value_is_part_of_steps_and_derivatives(rng):
    x = (0.3 + rng.normal(size=401)).cumsum()
    model = clone(CAUSAL_MODELS[0]).fit(x[:300], x[1:301])
    state = model.start(x[:395])
    assert_allclose([state.step(None, value) for value in x[395:]], model.predict(x)[395:])
    assert np.median(model.vertical_derivative(x)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("start_spread", [0, 1])
def test_present_value_is_part_of_the_functional(generate_walks, scale, start_spread):
    X = generate_walks(100, 10, 2)
    X = 5 + X - (1 - start_spread) * X[:, :1]
    model = pl.SignatureRegressor(2, scale=scale, extrapolation="none")
    model.fit(X, X[:, -1, 1] + 0.02 * (X[:, -1, 0] - 5) ** 2)
    assert model.predictor_.present_value is not None
    assert_allclose(model.functional(X[:1])(X[:1]), model.predict(X[:1]))


def test_network_reports_the_constant_on_future_changes(rng):
    x = rng.normal(size=800).cumsum()
    y = np.r_[x[10:] - x[:-10], [np.nan] * 10]
    model = clone(CAUSAL_MODELS[0]).fit(x, y)
    assert model.family_ == "constant"
    assert_allclose(model.predict(100 * x), np.nanmean(y), atol=1e-6)


def test_signal_in_a_noisy_series_survives_the_margin(rng):
    x = rng.normal(size=3_000)
    y = 0.4 * x + rng.normal(size=3_000)
    for model in CAUSAL_MODELS:
        predictions = clone(model).fit(x[:2_000], y[:2_000]).predict(x)
        assert pl.rmse(0.4 * x[2_000:], predictions[2_000:]) < 0.25


def test_saturating_target_stays_bounded(rng):
    x = rng.normal(size=600)
    y = np.tanh(x) + 0.1 * rng.normal(size=600)
    model = clone(CAUSAL_MODELS[0]).fit(x, y)
    assert model.extrapolation_ == "clip"
    assert np.abs(model.predict(1e6 * x)).max() < 5
    state = model.start(50 * x[:-1])
    assert_allclose(state.step(None, 50 * x[-1]), model.predict(50 * x)[-1])
