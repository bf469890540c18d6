"""The positions of a spectrum pair by value, and the times of a path stay as they are."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pathlearn import Paths, SignatureRegressor, SignatureTransformer, read_frame

POSITIONS = np.arange(900, 2000, 10.0)
WINDOW = slice(10, 95)
IS_KEPT = (POSITIONS < 1300) | (POSITIONS > 1600)


def preprocess(X_train, X):
    return SignatureTransformer().fit(X_train).get_preprocessor().transform(X).samples


def test_wider_spectrum_is_read_on_the_training_window(create_regressor, generate_spectra):
    values, y = generate_spectra(70, POSITIONS)
    X = Paths(values, POSITIONS)
    model = create_regressor().fit(X[:50, WINDOW], y[:50])
    assert model.score(X[50:, WINDOW], y[50:]) > 0.95
    for wider in (slice(None), slice(WINDOW.start, None), slice(WINDOW.stop)):
        assert_allclose(model.predict(X[50:, wider]), model.predict(X[50:, WINDOW]))
        assert_allclose(model.outside(X[50:, wider]), model.outside(X[50:, WINDOW]))


def test_narrower_spectrum_is_flagged(generate_spectra):
    values, y = generate_spectra(50, POSITIONS)
    X = Paths(values, POSITIONS)
    with pytest.warns(UserWarning, match="covers the times"):
        assert SignatureRegressor(2).fit(X, y).outside(X[:, :50]).min() > 1


@pytest.mark.parametrize("first_time", [0, 1, 500, 1.7e9])
def test_longer_random_walk_is_read_whole(generate_walks, first_time):
    X = Paths(generate_walks(40, 60), first_time + np.arange(60))
    assert preprocess(X[:, :40], X).shape[1] == 60


@pytest.mark.parametrize("first_time", [0, 1])
def test_longer_recording_of_a_fixed_pattern_is_read_whole(generate_spectra, first_time):
    X = Paths(generate_spectra(40, POSITIONS)[0], first_time + np.arange(len(POSITIONS)))
    assert preprocess(X[:, :90], X).shape[1] == len(POSITIONS)


@pytest.mark.parametrize("is_blanked", [False, True])
def test_cut_out_region_is_closed(create_regressor, generate_spectra, is_blanked):
    values, y = generate_spectra(70, POSITIONS)
    X_closed = Paths(values[:, IS_KEPT], POSITIONS[: IS_KEPT.sum()])
    X = Paths(values[:, IS_KEPT], POSITIONS[IS_KEPT])
    if is_blanked:
        X = Paths(np.where(IS_KEPT[:, None], values, np.nan), POSITIONS)
    expected = create_regressor().fit(X_closed[:50], y[:50]).predict(X_closed[50:])
    model = create_regressor().fit(X[:50], y[:50])
    assert_allclose(model.predict(X[50:]), expected, atol=1e-6)
    assert_allclose(model.predict(Paths(values[50:], POSITIONS)), expected, atol=1e-6)
    assert np.median(model.outside(X[50:])) < 1


@pytest.mark.parametrize("grid", ["logarithmic", "random", "weekdays"])
def test_uneven_grids_are_kept(generate_spectra, rng, grid):
    times = {
        "logarithmic": np.geomspace(1, 2000, 100),
        "random": 900 + rng.exponential(11, 100).cumsum(),
        "weekdays": 900 + 8.0 * np.flatnonzero(np.arange(140) % 7 < 5),
    }[grid]
    X = Paths(generate_spectra(40, times)[0], times)
    assert_array_equal(preprocess(X, X).times, X.times)


def test_pause_in_random_walks_is_kept(rng):
    times = np.append(np.arange(100, 130), np.arange(200, 230))
    steps = rng.normal(size=(40, 60)) * np.sqrt(np.diff(times, prepend=99))
    X = Paths(steps.cumsum(axis=1)[..., None], times)
    assert_array_equal(preprocess(X, X).times, X.times)


@pytest.mark.parametrize("training_form", ["frame", "paths"])
@pytest.mark.parametrize("format_header", [float, int, str, "{:g} nm".format, "a{:g}".format])
def test_numbered_headers_pair_by_value(generate_spectra, rng, training_form, format_header):
    values, y = generate_spectra(40, POSITIONS)
    frame = pd.DataFrame(values[..., 0], columns=list(map(format_header, POSITIONS)))
    X = frame.iloc[:, WINDOW]
    if training_form == "paths":
        X = Paths(values, POSITIONS)[:, WINDOW]
    model = SignatureRegressor(3).fit(X, y)
    expected = model.predict(X)
    assert_allclose(model.predict(frame.iloc[:, WINDOW].iloc[:, ::-1]), expected)
    assert_allclose(model.predict(frame.iloc[:, rng.permutation(len(POSITIONS))]), expected)
    assert_allclose(model.predict(read_frame(frame)[0]), expected)
    assert_allclose(model.predict(pd.DataFrame(values[:, WINDOW, 0])), expected)


def test_frame_without_the_training_positions_is_refused(generate_spectra):
    values, y = generate_spectra(40, POSITIONS)
    model = SignatureRegressor(2).fit(pd.DataFrame(values[..., 0], columns=POSITIONS), y)
    with pytest.raises(ValueError, match=r"positions 1000 to 2090.*900 to 1990"):
        model.predict(pd.DataFrame(values[..., 0], columns=POSITIONS + 100))
