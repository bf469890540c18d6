"""Causal networks: long series, online prediction and derivatives."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from pathlearn import FNNRegressor, Paths, datasets, rmse
from pathlearn.nn import AdditiveFamily

make_regressor = partial(FNNRegressor, causal=True, max_steps=30, random_state=0)


class RunningMaximumFamily(AdditiveFamily):
    def forward(self, batch):
        return batch.values.cummax(dim=1).values


def test_volatility_is_accurate_above_the_training_price_range(rng):
    volatility = 0.01 * np.exp(lfilter([0.1], [1, -0.98], rng.normal(size=6_000)))
    returns = volatility * rng.normal(size=6_000) + 1e-3
    prices = 100 * np.exp(returns.cumsum())
    y = np.sqrt(lfilter([0.1], [1, -0.9], returns**2))
    assert prices[4_500:].min() > prices[:3_000].max()
    model = make_regressor().fit(prices[:3_000], y[:3_000])
    assert rmse(y[4_500:], model.predict(prices)[4_500:]) < 0.1 * y.std()


def test_linear_function_of_a_trending_series_is_extrapolated(generate_walks):
    x = generate_walks(1, 600)[0, :, 0] + np.linspace(0, 5, 600)
    assert_allclose(make_regressor().fit(x[:400], 2 * x[:400]).predict(x), 2 * x, atol=0.01)


@pytest.mark.parametrize("family", ["auto", "integral", "occupation", "memory", "local"])
@pytest.mark.parametrize("timestamp_kind", ["none", "numbers", "dates"])
def test_online_predictions_equal_batch_predictions(generate_walks, rng, family, timestamp_kind):
    X = generate_walks(8, 40, 2)
    times = {
        "none": None,
        "numbers": 5 + rng.random(60).cumsum(),
        "dates": pd.bdate_range("2024-01-01", periods=60),
    }[timestamp_kind]

    def make_paths(values):
        prefix_times = None if times is None else times[: values.shape[1]]
        return Paths(values, prefix_times, static=np.arange(len(values)))

    model = make_regressor(family).fit(make_paths(X), np.maximum.accumulate(X[..., 0], axis=1))
    series = generate_walks(1, 60, 2)
    series[0, [0, 20, 21], [1, 0, 0]] = np.nan
    state = model.start(make_paths(series[:, :3]))
    online_predictions = [state.prediction]
    for index in range(3, 60):
        if index == 30:
            state = pickle.loads(pickle.dumps(state))
        timestamp = None if times is None else times[index]
        online_predictions.append(state.step(timestamp, series[0, index]))
    assert_allclose(online_predictions, model.predict(make_paths(series))[0, 2:], atol=1e-8)


def test_online_state_has_constant_size_and_rejects_invalid_steps(generate_walks):
    x = generate_walks(1, 10_000)[0, :, 0]
    model = make_regressor().fit(Paths(x[:200], np.arange(200)), [x[:200]])
    initial_state = model.start(Paths(x[:10], np.arange(10)))
    state = model.start(Paths(x[:9_999], np.arange(9_999)))
    assert len(pickle.dumps(state)) - len(pickle.dumps(initial_state)) < 200
    for timestamp in (9_998, 5, np.nan):
        with pytest.raises(ValueError, match=rf"t={timestamp}.*9998"):
            state.step(timestamp, 0)
    for value in (np.inf, [1, 2]):
        with pytest.raises(ValueError, match=r"\bx\b.*finite or NaN"):
            state.step(9_999, value)
    expected = model.predict(Paths(x, np.arange(10_000)))[0, -1]
    assert state.step(9_999, x[-1]) == pytest.approx(expected)


def test_start_and_derivatives_reject_unsupported_families(generate_walks):
    X = generate_walks(10, 30)
    model = make_regressor(RunningMaximumFamily()).fit(X, X)
    with pytest.raises(ValueError, match=r"online.*batch\.integrate"):
        model.start(X[:1])
    model = make_regressor("local").fit(X, np.abs(np.diff(X, axis=1, prepend=0)).cumsum(axis=1))
    with pytest.raises(ValueError, match=r"derivative.*integral.*occupation.*memory"):
        model.vertical_derivative(X)


@pytest.fixture
def derivative_dataset():
    """X, the target x(t) * integral of x, and its vertical and horizontal derivatives."""
    X = datasets.brownian(500, 21, horizon=2, volatility=5, random_state=0)
    x = np.asarray(X)[..., 0]
    integral = (x.cumsum(axis=1) - x / 2) / 10
    return X, x * integral, integral, x**2


def compute_relative_error(expected, actual):
    return np.linalg.norm(actual.reshape(expected.shape) - expected) / np.linalg.norm(expected)


def test_derivatives_are_learned_from_values(derivative_dataset):
    X, y, vertical, horizontal = derivative_dataset
    model = make_regressor("integral", max_steps=800).fit(X, y)
    assert compute_relative_error(vertical, model.vertical_derivative(X)) < 0.1
    assert compute_relative_error(horizontal, model.horizontal_derivative(X)) < 0.15


def test_derivatives_are_learned_from_derivative_labels(derivative_dataset):
    X, y, vertical, horizontal = derivative_dataset
    # 20 t (2 - t) is zero at t = 2, so terminal values of y do not identify it.
    t = X.times[:21]
    y = y + 20 * t * (2 - t)
    horizontal = horizontal + 40 * (1 - t)
    y_terminal = np.where(np.arange(21) == 20, y, np.nan)
    baseline = make_regressor("integral", max_steps=600).fit(X, y_terminal)
    model = make_regressor("integral", max_steps=600)
    model.fit(X, y_terminal, vertical=vertical, horizontal=horizontal)
    assert compute_relative_error(vertical, model.vertical_derivative(X)) < 0.1
    assert compute_relative_error(horizontal, model.horizontal_derivative(X)) < 0.1
    assert compute_relative_error(horizontal, baseline.horizontal_derivative(X)) > 0.3
