"""Bands on series, panels and windows."""

import pickle
from copy import copy

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from pathlearn import ConformalBands, FNNRegressor, Paths, SignatureRegressor, load, save
from pathlearn.errors import InputError

HORIZON = 5


def generate_series(rng, volatility):
    """Return x and labels that are x plus the sum of the next HORIZON shocks."""
    x = rng.normal(size=len(volatility))
    shocks = rng.normal(size=len(volatility) + HORIZON)
    return x, x + volatility * sliding_window_view(shocks[1:], HORIZON).sum(axis=1)


def generate_windows(rng, count, horizon):
    x = 100 + rng.normal(size=count + 29 + horizon).cumsum()
    return sliding_window_view(x[:-horizon], 30), x[29 + horizon :] - x[29:-horizon]


def compute_coverage(interval, y, rows=slice(None)):
    return np.mean(((interval[0] <= y) & (y <= interval[1]))[..., rows])


def create_bands(estimator=None):
    return ConformalBands(estimator or SignatureRegressor(1, causal=True), 0.9, horizon=HORIZON)


@pytest.mark.parametrize("factor", [4, 1 / 4])
def test_intervals_adapt_to_a_change_of_volatility(rng, factor):
    x, y = generate_series(rng, np.repeat([0.3, 0.3 * factor], [1_500, 2_500]))
    bands = create_bands().fit(x[:1_400], y[:1_400])
    lower, upper = bands.predict_interval(x, y)
    assert not bands.guaranteed_
    assert abs(compute_coverage(bands.predict_interval(x), y, slice(1_500, None)) - 0.9) > 0.09
    assert compute_coverage((lower, upper), y, slice(1_500, None)) == pytest.approx(0.9, abs=0.025)
    oracle_width = 2 * 1.645 * 0.3 * factor * np.sqrt(HORIZON)
    assert np.mean((upper - lower)[-1_000:]) == pytest.approx(oracle_width, rel=0.2)


def test_label_is_first_used_exactly_one_horizon_later(rng):
    x, y = generate_series(rng, np.ones(700))
    bands = create_bands().fit(x[:400], y[:400])
    changed = y + 100 * (np.arange(700) >= 600)
    expected, actual = (bands.predict_interval(x, labels)[1] for labels in (y, changed))
    assert_array_equal(actual[: 600 + HORIZON], expected[: 600 + HORIZON])
    assert np.all(actual[600 + HORIZON :] > expected[600 + HORIZON :])
    assert_allclose(bands.predict_interval(x[:550], y[:550])[1], expected[:550])


@pytest.mark.parametrize("has_dates", [False, True])
@pytest.mark.parametrize("history_length", [3, 350, 420])
@pytest.mark.parametrize(
    "estimator",
    [
        SignatureRegressor(1, causal=True),
        FNNRegressor("memory", 4, causal=True, solver="random", random_state=0),
    ],
    ids=["linear", "network"],
)
def test_steps_equal_predict_interval_also_after_saving(
    rng, tmp_path, estimator, history_length, has_dates
):
    x, y = generate_series(rng, np.linspace(0.2, 1, 460))
    values, y = np.column_stack([x, rng.normal(size=460)]), np.column_stack([y, -3 * y])
    values[:8, 1] = values[430, 0] = y[425] = y[428, 0] = np.nan
    times = np.datetime64("2020-01-01") + 2 * np.arange(460) if has_dates else None
    X = Paths(values[None], times)
    bands = create_bands(estimator).fit(X[:, :400], y[None, :400])
    expected = np.array(bands.predict_interval(X, y[None]))[:, 0]

    known = y[:history_length].copy()
    known[-HORIZON:] = np.nan
    state = bands.start(X[:, :history_length], known[None])
    assert_allclose(state.interval, expected[:, history_length - 1], atol=1e-6)
    for index in range(history_length, history_length + 30):
        label = y[index - HORIZON] if index >= HORIZON else None
        actual = state.step(times[index] if has_dates else None, values[index], label)
        assert_allclose(actual, expected[:, index], atol=1e-6)
        if index == history_length + 10:
            save(state, tmp_path / "state")
            state = pickle.loads(pickle.dumps(load(tmp_path / "state")))


def test_refused_step_and_steps_of_a_copy_change_nothing(rng):
    x, y = generate_series(rng, np.ones(400))
    network = FNNRegressor("memory", 4, causal=True, solver="random", random_state=0)
    state = create_bands(network).fit(x[:300], y[:300]).start(x, y)
    expected = copy(state).step(1, 0.5, 2.0)
    with pytest.raises(InputError, match="y must be 1 number"):
        state.step(1, 0.5, [1, 2])
    with pytest.raises(InputError, match="x must be 1 number"):
        state.step(1, [0.5, 1], 100.0)
    assert state.step(1, 0.5, 2.0) == expected


def test_steps_on_windows_equal_predict_interval(rng):
    X, y = generate_windows(rng, 500, HORIZON)
    bands = create_bands(Ridge()).fit(X[:400], y[:400])
    state = bands.start(X[:390], y[:390])
    actual = [state.step(None, X[index], y[index - HORIZON]) for index in range(390, 500)]
    assert_allclose(np.transpose(actual), np.array(bands.predict_interval(X, y))[:, 390:])


def test_shuffled_windows_adapt_in_the_order_of_time(rng):
    X, y = generate_windows(rng, 600, HORIZON)
    bands = create_bands(Ridge()).fit(X[:400], y[:400])
    order = rng.permutation(600)
    expected = bands.predict_interval(X, y)[1]
    assert_allclose(bands.predict_interval(X[order], y[order])[1], expected[order])


@pytest.mark.parametrize("is_discrete", [False, True])
def test_memorized_training_labels_do_not_shrink_the_intervals(rng, is_discrete):
    X, y = generate_windows(rng, 1_100, 1)
    if is_discrete:
        X, y = rng.integers(0, 2, (1_100, 10)).astype(float), np.round(2 * y) / 2
    bands = ConformalBands(KNeighborsRegressor(1), 0.9, horizon=1).fit(X[:1_000], y[:1_000])
    adapted_width = np.subtract(*bands.predict_interval(X, y))[1_000]
    assert adapted_width == pytest.approx(np.subtract(*bands.predict_interval(X))[1_000], rel=0.3)


def test_windows_are_covered_without_labels(rng):
    coverages = []
    for _ in range(40):
        X, y = generate_windows(rng, 2_500, 21)
        bands = ConformalBands(DummyRegressor(), 0.9).fit(X[:1_000], y[:1_000])
        coverages.append(compute_coverage(bands.predict_interval(X[1_050:]), y[1_050:]))
    assert not bands.guaranteed_
    assert bands.horizon_ >= 21
    assert 0.88 < np.mean(coverages) < 0.94


def test_each_series_of_a_panel_adapts_alone(rng):
    volatilities = [0.1, 0.1, 0.3, 0.3, 1, 1]
    x, y = np.swapaxes([generate_series(rng, np.full(1_500, v)) for v in volatilities], 0, 1)
    bands = create_bands().fit(x[:, :800], y[:, :800])
    lower, upper = bands.predict_interval(x, y)
    assert not bands.guaranteed_
    coverages = ((lower <= y) & (y <= upper))[:, 800:].mean(axis=1)
    assert_allclose(coverages, 0.9, atol=0.05)
    assert_allclose(bands.predict_interval(x[:1], y[:1])[1], upper[:1])


def test_estimator_on_a_series_is_fitted_again_on_everything(rng):
    x, y = generate_series(rng, np.ones(400))
    expected = SignatureRegressor(1, causal=True, horizon=HORIZON).fit(x, y).predict(x)
    assert_allclose(create_bands().fit(x, y).predict(x), expected)


def test_independent_samples_ignore_labels_and_refuse_start(generate_walks):
    X = generate_walks(100, 5)
    y = X.max(axis=(1, 2))
    bands = ConformalBands(SignatureRegressor(1), 0.9).fit(X, y)
    assert bands.horizon_ is None
    assert_array_equal(bands.predict_interval(X, 100 * y), bands.predict_interval(X))
    with pytest.raises(InputError, match="independent samples"):
        bands.start(X)


def test_windows_widen_when_more_volatile_but_not_at_a_new_level(rng):
    X, changes = generate_windows(rng, 900, 1)
    bands = ConformalBands(Ridge(), 0.9).fit(X[:800], (X[:, -1] + changes)[:800])
    ordinary, shifted, volatile = (
        -np.subtract(*bands.predict_interval(windows)).mean()
        for windows in (X[800:], X[800:] + 500, 4 * X[800:])
    )
    assert shifted == pytest.approx(ordinary)
    assert ordinary == pytest.approx(2 * 1.645, rel=0.2)
    assert 1.5 * ordinary < volatile < 4 * ordinary
