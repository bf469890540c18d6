"""The family of running extremes, against direct formulas."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import pathlearn as pl
from pathlearn import FNNRegressor
from pathlearn.nn import Batch, Extremes


def compute_drawdowns(X):
    values = np.asarray(X)[..., 0]
    return np.maximum.accumulate(np.maximum.accumulate(values, axis=1) - values, axis=1)


def test_features_equal_a_naive_loop(rng):
    times, values = np.sort(rng.random(9)), rng.normal(size=(9, 2))
    batch = Batch.of(pl.Paths([values], [times]), causal=True, dtype=torch.float64)
    family = Extremes(20)
    family.adapt(batch)
    signals = [np.tile(values[0], 4)]
    for stop in range(2, 10):
        past = values[:stop]
        average = np.trapezoid(past, times[:stop], axis=0) / (times[stop - 1] - times[0])
        signals.append(np.concatenate([past[-1], past.max(axis=0), past.min(axis=0), average]))
    gaps = signals @ family.differences.numpy()
    expected = np.hstack([signals, np.maximum.accumulate(gaps), np.maximum.accumulate(-gaps)])
    assert_allclose(family(batch)[0], expected, atol=1e-12)


@pytest.mark.parametrize("causal", [False, True])
def test_default_learns_the_drawdown(causal):
    X = pl.datasets.brownian(700, 20, random_state=0)
    y = compute_drawdowns(X) if causal else compute_drawdowns(X)[:, -1]
    model = FNNRegressor(causal=causal, random_state=0).fit(X[:500], y[:500])
    assert pl.rmse(y[500:], model.predict(X[500:])) < 1e-3 * y.std()


def test_online_steps_and_derivatives_follow_the_extremes():
    X = np.asarray(pl.datasets.brownian(200, 20, random_state=0))
    highs, lows = (function.accumulate(X[..., 0], axis=1) for function in (np.maximum, np.minimum))
    model = FNNRegressor("extremes", causal=True, extrapolation="none", random_state=0)
    model.fit(pl.Paths(X, np.arange(20)), highs + lows)
    x = X[0, :, 0]
    state = model.start(pl.Paths([x[:5]], np.arange(5)))
    steps = [state.step(time, x[time]) for time in range(5, 20)]
    assert_allclose(np.ravel(steps), (highs + lows)[0, 5:], atol=1e-4)
    is_at_extreme = (x == highs[0]) | (x == lows[0])
    derivative = model.vertical_derivative(pl.Paths([x], np.arange(20)))
    assert_allclose(np.ravel(derivative)[1:], 1.0 * is_at_extreme[1:], atol=1e-3)
