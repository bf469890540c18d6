"""The networks on recordings: the default search and ``family="filter_bank"``."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.model_selection import ShuffleSplit

import pathlearn as pl
from pathlearn import FNNClassifier, FNNRegressor, Paths
from pathlearn.selection import defaults


@pytest.fixture
def generate_bursts(rng):
    """Return a function that gives noise with a burst at a random time, and its amplitude."""

    def generate_samples(sample_count, length=64):
        centers = rng.uniform(10, length - 10, (sample_count, 1))
        amplitudes = rng.uniform(0, 3, sample_count)
        offsets = np.arange(length) - centers
        bursts = amplitudes[:, None] * np.sin(1.3 * offsets) * np.exp(-((offsets / 6) ** 2))
        return bursts + 0.15 * rng.normal(size=bursts.shape), amplitudes

    return generate_samples


@pytest.fixture
def generate_tones(rng):
    """Return a function that gives noisy sines of random phase, whose class is their frequency."""

    def generate_samples(classes, lengths):
        return [
            np.sin((0.3 + 0.25 * label) * np.arange(length) + rng.uniform(0, 7))[:, None]
            + 0.3 * rng.normal(size=(length, 1))
            for label, length in zip(classes, np.broadcast_to(lengths, len(classes)), strict=True)
        ]

    return generate_samples


@pytest.mark.parametrize("examples_per_class", [1, 2, 10])
def test_frequencies_are_learned_from_few_examples(examples_per_class, generate_tones):
    y, y_test = np.arange(6).repeat(examples_per_class), np.arange(120) % 6
    model = FNNClassifier(random_state=0).fit(generate_tones(y, 100), y)
    X_test = generate_tones(y_test, 100)
    assert model.score(X_test, y_test) > 0.95
    assert log_loss(y_test, model.predict_proba(X_test)) < 1.5 / examples_per_class**0.5


def test_ragged_recordings_with_gaps_keep_their_rate(generate_tones, rng):
    y = np.arange(150) % 3
    X = generate_tones(y, rng.integers(30, 200, 150))
    for x in X:
        x[rng.random(len(x)) < 0.05] = np.nan
    model = FNNClassifier(random_state=0).fit(X[:30], y[:30])
    assert model.score(X[30:], y[30:]) > 0.95


def test_informative_channel_is_found_among_many(generate_tones, rng):
    y = np.arange(200) % 2
    X = rng.normal(size=(200, 50, 12))
    X[:, :, 7:8] = generate_tones(2 * y, 50)
    assert FNNClassifier(random_state=0).fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.95


def test_probabilities_on_noise_are_the_priors(rng):
    X, y = rng.normal(size=(1100, 40)), rng.random(1100) < 0.3
    model = FNNClassifier(random_state=0).fit(X[:100], y[:100])
    prior_loss = log_loss(y[100:], np.full(1000, y[:100].mean()))
    assert log_loss(y[100:], model.predict_proba(X[100:])) < 1.05 * prior_loss


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"family": "filter_bank"},
        {"family": "filter_bank", "width": 16, "max_steps": 200},
        {"cv": ShuffleSplit(2, test_size=0.3, random_state=0)},
    ],
)
def test_burst_amplitude_is_learned_beside_a_covariate(params, generate_bursts, rng, tmp_path):
    values, amplitudes = generate_bursts(400)
    static = rng.normal(size=400)
    X, y = Paths(values[..., None], static=static), amplitudes + static
    model = FNNRegressor(random_state=0, **params).fit(X[:250], y[:250])
    assert model.score(X[250:], y[250:]) > 0.9
    pl.save(model, tmp_path / "a.model")
    assert_allclose(pl.load(tmp_path / "a.model").predict(X), model.predict(X), atol=1e-12)


def test_link_learns_a_floor(generate_bursts, monkeypatch):
    X, amplitudes = generate_bursts(600)
    y = np.maximum(amplitudes - 2, 0)
    errors = []
    for min_gain in (defaults.MIN_LINK_GAIN, np.inf):
        monkeypatch.setattr(defaults, "MIN_LINK_GAIN", min_gain)
        model = FNNRegressor("filter_bank", random_state=0).fit(X[:200], y[:200])
        errors.append(np.abs(model.predict(X[200:]))[amplitudes[200:] < 1.5].mean())
    assert errors[0] < 0.6 * errors[1]


@pytest.mark.parametrize("large_row_count", [10_000, 300])
def test_large_sets_use_selected_features(large_row_count, generate_bursts, monkeypatch, tmp_path):
    limits = {
        "MAX_ROWS_FOR_ALL_MEMBERS": 100,
        "MAX_SAMPLE_SPACE_ROW_COUNT": 200,
        "FEATURE_SELECTION_ROW_COUNT": 100,
        "SELECTED_FEATURE_COUNT": 150,
        "LARGE_ROW_COUNT": large_row_count,
    }
    for name, value in limits.items():
        monkeypatch.setattr(defaults, name, value)
    X, amplitudes = generate_bursts(700)
    y = np.column_stack([amplitudes, -amplitudes])
    y[:500:7, 1] = np.nan
    model = FNNRegressor(solver="random", random_state=0).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.95
    assert model.validation_loss_ == pytest.approx(1 - model.score(X[500:], y[500:]), rel=0.5)
    pl.save(model, tmp_path / "a.model")
    assert (tmp_path / "a.model").stat().st_size < 1e6


def test_filter_bank_forecasts_from_windows(rng):
    x = np.sin(0.5 * np.arange(520)) + 0.1 * rng.normal(size=520)
    X, y = np.lib.stride_tricks.sliding_window_view(x[:-3], 20), x[22:]
    model = FNNRegressor("filter_bank", solver="random", random_state=0).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.9


def test_groups_are_left_out_whole(rng):
    subjects = np.arange(30).repeat(4)
    X = rng.normal(size=(30, 40))[subjects] + 0.7 * rng.normal(size=(120, 40))
    y = rng.normal(size=30)[subjects]
    assert FNNRegressor(random_state=0).fit(X, y, groups=subjects).validation_loss_ > 0.8


@pytest.mark.parametrize("family", ["auto", "filter_bank"])
def test_model_is_still_a_network(family, generate_bursts, tmp_path):
    values, amplitudes = generate_bursts(200)
    X, y = values[..., None], amplitudes + values[:, 0]
    model = FNNRegressor(family, extrapolation="none", random_state=0).fit(X[:100], y[:100])
    assert "filter_bank" in [member["family"] for member in model.members_]
    fitted = model.predictor_
    scaler, ensemble = fitted.preprocessor.scalers[0], fitted.ensemble
    outputs = model.network_(torch.from_numpy((X - scaler.center) * scaler.factor)).numpy(
        force=True
    )
    predictions = model.predict(X)
    assert_allclose(outputs[:, 0] * ensemble.scale + ensemble.offset, predictions, atol=1e-6)
    assert len(model.strengths()) == len(model.readouts())
    assert all(len(d.values) == len(model.strengths()) for d in model.densities().values())

    model.set_params(warm_start=True, max_steps=500).fit(X[100:], y[100:] + 1)
    assert np.mean(model.predict(X[100:]) - predictions[100:]) == pytest.approx(1, abs=0.2)
    pl.save(model, tmp_path / "a.model")
    assert_allclose(pl.load(tmp_path / "a.model").predict(X), model.predict(X), atol=1e-12)


def test_causal_bank_follows_the_frequency_online(rng, tmp_path):
    y = rng.integers(2, size=40).repeat(60)
    x = np.sin(np.cumsum(0.4 + 0.8 * y)) + 0.1 * rng.normal(size=len(y))
    model = FNNClassifier("filter_bank", causal=True, solver="random", horizon=0, random_state=0)
    model.fit(x[:1600], y[:1600])
    assert np.mean(model.predict(x)[1600:] == y[1600:]) > 0.9
    assert_allclose(model.predict_proba(x[:2000]), model.predict_proba(x)[:2000], atol=1e-9)

    regressor = FNNRegressor("filter_bank", causal=True, solver="random", horizon=0, random_state=0)
    expected = regressor.fit(x[:1600], y[:1600]).predict(x)
    pl.save(regressor.start(x[:2300]), tmp_path / "a.state")
    state = pl.load(tmp_path / "a.state")
    assert_allclose([state.step(None, value) for value in x[2300:]], expected[2300:], atol=1e-5)
    with pytest.raises(ValueError, match="counts samples"):
        regressor.vertical_derivative(x)
