"""Accuracy and validation of every regressor on 3-D, ragged and timestamped input."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline

from pathlearn import (
    FNNRegressor,
    Paths,
    SignatureGPRegressor,
    SignatureRegressor,
    TimeBlocks,
    Weight,
    rmse,
)


def make_gaussian_process(causal=False, **params):
    if causal:
        pytest.skip("SignatureGPRegressor has no causal mode.")
    return SignatureGPRegressor(**params)


REGRESSOR_FACTORIES = {
    "signature": partial(SignatureRegressor, depth=4),
    "network": partial(FNNRegressor, max_steps=40, random_state=0),
    "gaussian_process": make_gaussian_process,
}


@pytest.fixture(params=REGRESSOR_FACTORIES)
def make_regressor(request):
    return REGRESSOR_FACTORIES[request.param]


@pytest.fixture(params=[False, True], ids=["noncausal", "causal"])
def causal(request):
    return request.param


def compute_target(X, causal):
    """Return x(t) + 0.3 x(0) x(t) of channel 0: at each time if causal, else at the last."""
    y = [x[:, 0] + 0.3 * x[0, 0] * x[:, 0] for x in X]
    return y if causal else np.array([row[-1] for row in y])


def test_multiple_targets_are_learned_on_ragged_paths(make_regressor, causal, generate_walks, rng):
    X = generate_walks(rng.integers(5, 15, 260), channels=2)
    y = [np.stack([row, 100 - 5 * row], axis=-1) for row in compute_target(X, causal)]
    model = make_regressor(causal=causal).fit(X[:200], y[:200])
    assert [np.shape(row) for row in model.predict(X[200:])] == [row.shape for row in y[200:]]
    assert model.score(X[200:], y[200:]) > 0.97


def test_predictions_are_equivariant_to_units(make_regressor, causal, generate_walks, rng):
    X = generate_walks(60, 15, 2)
    times = np.linspace(0, 1, 15) ** 2
    static = rng.normal(size=60)
    y = np.array(compute_target(X, causal))
    y += 0.1 * rng.normal(size=y.shape)
    original = Paths(X, times, static)
    rescaled = Paths(X * [1e-3, 1e6] + [1e5, 0], 1.7e18 + times * 1e15, static * 50)
    model = make_regressor(causal=causal).fit(original[:50], y[:50])
    rescaled_model = make_regressor(causal=causal).fit(rescaled[:50], 7 + 1e-6 * y[:50])
    actual = (rescaled_model.predict(rescaled[50:]) - 7) * 1e6
    assert_allclose(actual, model.predict(original[50:]), atol=1e-3)


def test_predictions_are_invariant_to_an_interpolated_point(make_regressor, generate_walks):
    X = generate_walks(100, 11)
    times = np.linspace(0, 1, 11)
    model = make_regressor().fit(Paths(X, times), compute_target(X, causal=False))
    refined = Paths(np.insert(X, 4, (X[:, 3] + X[:, 4]) / 2, axis=1), np.insert(times, 4, 0.35))
    tolerance = 1e-9 if isinstance(model, SignatureRegressor) else 0.02
    assert_allclose(model.predict(refined), model.predict(Paths(X, times)), atol=tolerance)


def test_initial_value_is_learned(make_regressor, generate_walks):
    X = generate_walks(150)
    assert make_regressor().fit(X[:100], X[:100, 0, 0]).score(X[100:], X[100:, 0, 0]) > 0.999


def test_payoff_is_learned_across_strikes(make_regressor, generate_walks, rng):
    X = 100 + 10 * generate_walks(1_200, 10)
    strikes = rng.uniform(90, 110, 1_200)
    paths = Paths(X, static=strikes)
    y = np.maximum(X[:, -1, 0] - strikes, 0)
    assert make_regressor().fit(paths[:1_000], y[:1_000]).score(paths[1_000:], y[1_000:]) > 0.97


def test_irregular_grids_and_missing_values_are_supported(
    make_regressor, causal, generate_walks, rng
):
    X = generate_walks(rng.integers(20, 30, 150), channels=3)
    y = compute_target(X, causal)
    for index, x in enumerate(X):
        x[1:-1, 0][rng.random(len(x) - 2) < 0.1] = np.nan
        missing_rate = 1 if index % 5 == 0 else 0.5
        x[:, 1][rng.random(len(x)) < missing_rate] = np.nan
        x[:, 2] = np.nan
    paths = Paths(X, [np.r_[0, np.sort(rng.random(len(x) - 2)), 1] for x in X])
    original_values = paths.values.copy()
    model = make_regressor(causal=causal).fit(paths[:120], y[:120])
    assert model.score(paths[120:], y[120:]) > 0.9
    assert_array_equal(paths.values, original_values)


def test_constant_channels_targets_and_inputs_are_supported(make_regressor, causal, generate_walks):
    X = generate_walks(5, 8, 2)
    X[..., 1] = 0.1
    y = np.array(compute_target(X, causal))
    assert rmse(y, make_regressor(causal=causal).fit(X, y).predict(X)) <= y.std() * (1 + 1e-9)
    model = make_regressor(causal=causal).fit(X, np.full_like(y, 0.3))
    assert_allclose(model.predict(generate_walks(3, 8, 2)), 0.3)
    y_pred = make_regressor(causal=causal).fit(np.zeros_like(X), y).predict(X)
    assert y.min() <= y_pred.min() <= y_pred.max() <= y.max()


def test_sample_weight_excludes_and_reweights_samples(make_regressor, causal, generate_walks):
    X = generate_walks(120, 8)
    y = np.array(compute_target(X, causal))
    y_corrupted = np.concatenate([y[:30] + 1e3, y[30:100]])
    weights = np.r_[np.zeros(30), np.ones(70)]
    model = make_regressor(causal=causal).fit(X[:100], y_corrupted, weights)
    assert model.score(X[100:], y[100:]) > 0.9

    X_duplicated = np.tile(X, (2, 1, 1))
    y_duplicated = np.concatenate([y, y + 1])
    model = make_regressor(causal=causal).fit(X_duplicated, y_duplicated, np.repeat([3, 1], 120))
    assert (model.predict(X) - y).mean() == pytest.approx(0.25, abs=0.05)


def test_weight_equals_sample_weight_of_inverse_squared_psi(
    make_regressor, causal, generate_walks, rng
):
    X = generate_walks(60, 8)
    y = np.abs(X[..., 0]) + 0.3 * rng.normal(size=(60, 8))
    if not causal:
        y = y[:, -1]
    psi = Weight(beta=0.1)
    model = make_regressor(causal=causal, extrapolation="none")
    if isinstance(model, FNNRegressor):
        model.set_params(family="integral", solver="random")
    elif isinstance(model, SignatureGPRegressor):
        model.set_params(scale=False, optimize=None, noise=0.1)
    else:
        model.set_params(scale=False)
    unweighted = model.fit(X, y).predict(X)
    expected = model.fit(X, y, sample_weight=psi(X, stream=causal) ** -2).predict(X)
    actual = model.set_params(weight=psi).fit(X, y).predict(X)
    assert rmse(expected, unweighted) > 0.03
    # sample_weight also changes the input scaling, and weight does not. A network has no
    # scale=False, and a causal one is not invariant to that scaling.
    tolerance = 0.2 if causal and isinstance(model, FNNRegressor) else 1e-3
    assert rmse(expected, actual) < tolerance * rmse(expected, unweighted)


@pytest.mark.parametrize("common_start", [True, False], ids=["common start", "random starts"])
def test_small_effective_sample_size_is_rejected(
    make_regressor, causal, generate_walks, common_start
):
    X = generate_walks(200, 10)
    if common_start:
        X = X - X[:, :1]
    X = 100 + 10 * X
    with pytest.raises(ValueError, match=r"effective sample size is \d.*beta"):
        make_regressor(causal=causal, weight=Weight()).fit(X, compute_target(X, causal))


def test_missing_labels_can_differ_between_targets(make_regressor, generate_walks, rng):
    X = generate_walks(80, 10)
    y = np.concatenate([X, -2 * X], axis=2)
    y_sparse = np.where(rng.random(y.shape) < 0.5, np.nan, y)
    assert rmse(y, make_regressor(causal=True).fit(X, y_sparse).predict(X)) < 0.01


def test_pipeline_cross_validation_and_grid_search_accept_paths(
    make_regressor, causal, generate_walks, rng
):
    X = generate_walks(rng.integers(6, 10, 90))
    strikes = rng.normal(size=90)
    y = [row + strike for row, strike in zip(compute_target(X, causal), strikes, strict=True)]
    if causal:
        y = [np.where(np.arange(len(row)) % 3 == 0, np.nan, row) for row in y]
    paths = Paths(X, [np.linspace(3, 4, len(x)) for x in X], strikes)
    model = make_regressor(causal=causal)
    assert cross_val_score(make_pipeline(model), paths, y, cv=3).min() > 0.85
    if "cv" in model.get_params():
        param_grid = {"cv": [3, ShuffleSplit(2, random_state=0)]}
    else:
        param_grid = {"depth": [2, 3]}
    assert GridSearchCV(model, param_grid, cv=2).fit(paths, y).best_score_ > 0.8


def test_single_series_is_accepted_as_a_1d_array(make_regressor, generate_walks):
    x = np.sin(np.arange(400) / 3) + 0.1 * generate_walks(1, 400)[0, :, 0]
    for cv in (None, TimeBlocks(3, gap=5, forward=True)):
        model = make_regressor(causal=True, cv=cv).fit(x, 2 * x)
        assert model.predict(x).shape == (400,)
        assert model.score(x, 2 * x) > 0.99
    with pytest.raises(ValueError, match=r"X\[None\]"):
        make_regressor(causal=True).fit(x[:, None], x)


@pytest.mark.parametrize(
    ("is_causal", "y", "fit_params", "pattern"),
    [
        (False, np.zeros(9), {}, r"\by\b.*\b9 samples.*\bX\b.*\b10\b"),
        (False, np.r_[np.zeros(9), np.inf], {}, r"\by\b.*infinit.*sample 9"),
        (False, np.zeros((10, 4, 2)), {}, "causal=True"),
        (False, np.full(10, 1e-200), {}, r"\by\b.*1e-200"),
        (True, np.zeros(10), {}, r"causal=True.*\(samples, time\)"),
        (True, np.zeros((10, 3)), {}, r"\b3 values.*sample 0.*\b4\b"),
        (True, np.full((10, 4), np.nan), {}, "NaN.*no label"),
        (True, np.full((10, 4), np.inf), {}, "infinit.*sample 0"),
        (False, np.zeros(10), {"sample_weight": -np.ones(10)}, r"sample_weight.*-1\.0.*sample 0"),
        (False, np.zeros(10), {"sample_weight": np.ones(3)}, r"sample_weight.*\b3\b.*\b10\b"),
        (False, np.zeros(10), {"groups": np.ones(3)}, r"groups.*\b3\b.*\b10\b"),
    ],
)
def test_failed_fit_preserves_the_previous_fit(
    make_regressor, generate_walks, is_causal, y, fit_params, pattern
):
    X = generate_walks(10, 4)
    model = make_regressor(causal=is_causal).fit(X, compute_target(X, is_causal))
    expected = model.predict(X)
    with pytest.raises(ValueError, match=pattern):
        model.fit(5 * X, y, **fit_params)
    assert_array_equal(model.predict(X), expected)
