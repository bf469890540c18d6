"""Predictions outside the training range."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pathlearn import FNNRegressor, Paths, SignatureGPRegressor, SignatureRegressor, rmse
from pathlearn.datasets import brownian, running_maximum
from pathlearn.predictors.model import create_query

X_TRAIN = brownian(3_000, 30, random_state=0)
X_VOLATILE = brownian(300, 30, volatility=3, random_state=1)


def compute_targets(X):
    """Return a homogeneous, a bounded and a polynomial target: (samples, time, 3)."""
    x = np.asarray(X)[..., 0]
    maximum = running_maximum(X)
    return np.stack([maximum, np.tanh(maximum), x * (x.cumsum(axis=1) - x / 2) / 29], axis=2)


def test_extrapolation_is_selected_per_target():
    model = SignatureRegressor(6, causal=True).fit(X_TRAIN, compute_targets(X_TRAIN))
    assert model.extrapolation_.shape == (3,)
    residuals = model.predict(X_VOLATILE) - compute_targets(X_VOLATILE)
    errors = np.sqrt(np.square(residuals).mean(axis=(0, 1)))
    # No single mode satisfies more than one of these bounds.
    assert (errors < [0.5, 0.25, 1e-3]).all()
    is_in_range = model.outside(X_TRAIN) <= 1
    assert 0.98 < is_in_range.mean() < 0.999
    expected = model.functional()[0](X_TRAIN, stream=True)
    assert_allclose(model.predict(X_TRAIN)[is_in_range, 0], expected[is_in_range], atol=1e-8)


@pytest.mark.parametrize("mode", ["chord", "constant"])
def test_extrapolation_matches_its_formula(generate_walks, rng, mode):
    """With s = 1 / size ratio, constant is f(s x) and chord is f(0) + (f(s x) - f(0)) / s."""
    X = generate_walks(300, 8, 2)
    static = rng.normal(size=300)
    y = np.sin(X[:, :, 0].sum(axis=1) / 8 + static) * X[:, 0, 1]
    model = SignatureRegressor(3, extrapolation=mode).fit(Paths(X, static=static), y)
    base_model = SignatureRegressor(3, extrapolation="none").fit(Paths(X, static=static), y)
    X_test = 20 + 5 * X[:5]
    static_test = 9 * static[:5]
    center = X[:, 0].mean(axis=0)

    def predict_rescaled(scales):
        values = center + (X_test - center) * scales[:, None, None]
        covariates = static.mean() + (static_test - static.mean()) * scales
        return base_model.predict(Paths(values, static=covariates))

    batch = model.get_preprocessor().transform(Paths(X_test, static=static_test))
    s = 1 / model.predictor_.extrapolation.compute_range_ratios(create_query(batch, None))
    y_boundary = predict_rescaled(s)
    y_origin = predict_rescaled(np.zeros(5))
    expected = y_origin + (y_boundary - y_origin) / s if mode == "chord" else y_boundary
    assert_allclose(model.predict(Paths(X_test, static=static_test)), expected)


def test_extrapolation_to_longer_horizons_and_later_start_times():
    model = SignatureRegressor(6, causal=True).fit(X_TRAIN, running_maximum(X_TRAIN))
    X_long = brownian(200, 117, horizon=4, random_state=2)
    assert rmse(running_maximum(X_long), model.predict(X_long)) < 0.35

    windows = Paths(np.asarray(X_TRAIN)[:400], np.arange(400)[:, None] + np.arange(30))
    model = SignatureRegressor(4).fit(windows[:200], running_maximum(windows)[:200, -1])
    X_shifted = windows[200:].replace(times=windows[200:].times + 5_000)
    assert rmse(running_maximum(X_shifted)[:, -1], model.predict(X_shifted)) < 0.2
    model.set_params(time_origin="absolute").fit(windows[:200], running_maximum(windows)[:200, -1])
    with pytest.warns(UserWarning, match="5200 to 5229"):
        assert rmse(running_maximum(X_shifted)[:, -1], model.predict(X_shifted)) < 0.5


def test_causal_network_extrapolates_in_batch_and_online():
    model = FNNRegressor(causal=True, solver="random", random_state=0)
    y_pred = model.fit(X_TRAIN, running_maximum(X_TRAIN)).predict(X_VOLATILE)
    assert rmse(running_maximum(X_VOLATILE), y_pred) < 0.42
    largest_index = model.outside(X_VOLATILE).max(axis=1).argmax()
    x = X_VOLATILE[largest_index]
    times = X_VOLATILE.times[:30]
    state = model.start(Paths([x[:9]], times[:9]))
    online_predictions = [state.step(*point) for point in zip(times[9:], x[9:], strict=True)]
    assert_allclose(online_predictions, y_pred[largest_index, 9:], atol=1e-12)


def test_gaussian_process_extrapolates_mean_and_std():
    model = SignatureGPRegressor().fit(X_TRAIN[:300], running_maximum(X_TRAIN[:300])[:, -1])
    mean, std = model.predict(X_VOLATILE, return_std=True)
    y_true = running_maximum(X_VOLATILE)[:, -1]
    assert rmse(y_true, mean) < 0.7
    assert 0.8 < np.mean(np.abs(mean - y_true) < 1.96 * std) < 0.99
    # A calibrated std gives the standardized residuals a root mean square of 1.
    assert np.sqrt(np.mean(np.square((mean - y_true) / std))) == pytest.approx(1, abs=0.35)


@pytest.mark.parametrize("mode", ["chord", "constant"])
def test_extrapolating_model_has_derivatives_from_the_first_point(mode):
    X = brownian(300, 12, random_state=0)
    times = X.times[:12]
    model = SignatureRegressor(2, causal=True, extrapolation=mode)
    model.fit(X, 2 * X[..., 0] + 3 * times)
    X_in_range = Paths(X[:5, :, :] / 10, times)
    assert_allclose(model.horizontal_derivative(X_in_range), 3, atol=1e-4)
    assert_allclose(model.vertical_derivative(X_in_range), 2, atol=1e-4)


@pytest.mark.parametrize("scale", [True, False])
def test_shifted_initial_value_is_outside_the_training_range(scale):
    X = 100 + np.asarray(brownian(300, 12, random_state=0))
    model = SignatureRegressor(2, scale=scale).fit(X, X.max(axis=(1, 2)))
    assert np.median(model.outside(X)) < 1
    assert model.outside(X + 20).min() > 3
    model.set_params(basepoint=False).fit(X, X[:, -1, 0])
    assert np.median(model.outside(X + 20)) < 1
