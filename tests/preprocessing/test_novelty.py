"""outside() flags strange input, and not ordinary input."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from pathlearn import (
    FNNClassifier,
    Paths,
    SignatureClassifier,
    SignatureGPClassifier,
    SignatureRegressor,
)

POSITIONS = np.arange(1000, 1800, 8.0)


def create_strange_spectra(X):
    spiked = X.copy()
    spiked[:, 40] += 0.1
    return [0 * X, X[:, ::-1], np.roll(X, 2, axis=1), spiked]


def test_strange_spectra_are_flagged(create_regressor, generate_spectra):
    model = create_regressor().fit(*generate_spectra(50, POSITIONS))
    X, _ = generate_spectra(200, POSITIONS)
    assert (model.outside(X) > 1).mean() <= 0.05
    for X_strange in create_strange_spectra(X):
        assert model.outside(X_strange).min() > 1


@pytest.mark.parametrize(
    "model",
    [SignatureClassifier(2), SignatureGPClassifier(), FNNClassifier(solver="random")],
    ids=["linear", "process", "network"],
)
def test_classifiers_flag_strange_spectra(model, generate_spectra):
    X, y = generate_spectra(220, POSITIONS)
    model.fit(X[:120], y[:120] > 1)
    assert (model.outside(X[120:]) > 1).mean() <= 0.05
    for X_strange in create_strange_spectra(X[120:]):
        assert model.outside(X_strange).min() > 1


def test_spectra_on_other_grids_are_compared_by_position(generate_spectra, rng):
    X, y = generate_spectra(100, POSITIONS)
    model = SignatureRegressor(2).fit(Paths(X, POSITIONS), y)
    fine_positions = np.linspace(POSITIONS[0], POSITIONS[-1], 333)
    X_fine, _ = generate_spectra(100, fine_positions)
    assert (model.outside(Paths(X_fine, fine_positions)) > 1).mean() <= 0.05
    assert model.outside(Paths(X_fine[:, ::-1], fine_positions)).min() > 1


def test_ragged_multichannel_curves_are_compared_by_shape(rng):
    def generate_curves(count, frequency):
        grids = [np.linspace(0, 1, length) for length in rng.integers(30, 60, count)]
        return [
            np.column_stack([np.sin(6 * t), np.cos(frequency * t)]) * rng.uniform(0.5, 1.5)
            + 0.02 * rng.normal(size=(len(t), 2))
            for t in grids
        ]

    model = SignatureRegressor(2).fit(generate_curves(150, 9), rng.normal(size=150))
    assert (model.outside(generate_curves(200, 9)) > 1).mean() <= 0.05
    assert model.outside(generate_curves(50, 12)).min() > 1


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("count", "channel_count"), [(50, 1), (60, 5), (1000, 2)])
def test_random_walks_are_ordinary(generate_walks, causal, count, channel_count):
    X, X_test = (generate_walks(size, 20, channel_count) for size in (count, 1000))
    model = SignatureRegressor(1, causal=causal).fit(X, X[..., 0] if causal else X[:, -1, 0])
    assert (model.outside(X_test) > 1).mean() <= 0.05
    growth = model.outside(3 * X_test) / model.outside(X_test)
    assert 1.5 < np.median(growth) < 4


@pytest.mark.parametrize("causal", [False, True])
def test_start_covariates_and_clock_are_checked(rng, causal):
    def generate_paths(count, spot=(90, 110), strike=100.0, start_time=0.0):
        steps = 3 * rng.normal(size=(count, 20, 1))
        values = rng.uniform(*spot, (count, 1, 1)) + steps.cumsum(axis=1) - steps[:, :1]
        return Paths(values, start_time + np.linspace(0, 1, 20), np.full(count, strike))

    X = generate_paths(500)
    model = SignatureRegressor(2, causal=causal).fit(X, X[..., 0] if causal else X[:, -1, 0])
    assert (model.outside(generate_paths(200)) > 1).mean() <= 0.05
    for change in ({"spot": (115, 120)}, {"strike": 110.0}, {"start_time": -0.2}):
        assert model.outside(generate_paths(20, **change)).min() > 1


@pytest.mark.parametrize("causal", [False, True])
def test_empty_channel_is_flagged_unless_training_had_one(generate_walks, causal):
    X = generate_walks(200, 10, 2)
    y = X[..., 0] if causal else X[:, -1, 0]
    X_empty = X[:20] * [1, np.nan]
    assert SignatureRegressor(1, causal=causal).fit(X, y).outside(X_empty).min() >= 10
    X[-40:, :, 1] = np.nan
    assert np.median(SignatureRegressor(1, causal=causal).fit(X, y).outside(X_empty)) < 1


def test_causal_ratios_depend_on_neither_the_future_nor_the_batch(generate_walks):
    X = generate_walks(100, 12, 2)
    model = SignatureRegressor(2, causal=True).fit(X, X[..., 0])
    X_test = 2 * generate_walks(5, 12, 2)
    X_test[0, :8, 1] = X_test[1, :, 0] = np.nan
    expected = model.outside(X_test)
    assert_allclose(model.outside(X_test[:, :6]), expected[:, :6])
    assert_allclose(model.outside(X_test[3:4]), expected[3:4])
    assert expected[0, 7] >= 10 > expected[0, 8]


def test_ratios_do_not_depend_on_units(generate_spectra):
    X, y = generate_spectra(60, POSITIONS)
    X_test = np.vstack([X[:3] + 0.01, X[:3, ::-1]])
    expected = SignatureRegressor(2).fit(X, y).outside(X_test)
    assert_allclose(SignatureRegressor(2).fit(1e-7 * X, y).outside(1e-7 * X_test), expected)


@pytest.mark.parametrize("count", [80, 900])
def test_streamed_fit_flags_strange_spectra(generate_spectra, count):
    X, y = generate_spectra(count, POSITIONS)
    model = SignatureRegressor(2).fit(da.from_array(X, chunks=(count // 10, -1, -1)), y)
    X_test, _ = generate_spectra(200, POSITIONS)
    assert (model.outside(X_test) > 1).mean() <= 0.05
    assert model.outside(X_test[:, ::-1]).min() > 1
