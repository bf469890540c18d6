"""CV+ where a split is too small, and bands that vary along a curve."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import pathlearn as pl
from pathlearn import ConformalBands, Paths
from pathlearn.predictors.cross_fit import CrossFit


def test_ends_equal_the_formula_of_cv_plus(rng):
    centers, widths = rng.normal(size=(3, 4, 2)), rng.random((4, 2))
    scores, fold_ids = np.sort(rng.random(29)), rng.integers(3, size=29)
    candidates = [
        centers[fold] + score * widths for fold, score in zip(fold_ids, scores, strict=True)
    ]
    actual = CrossFit((None,) * 3, fold_ids).compute_upper_ends(centers, widths, scores, 0.9)
    assert_allclose(actual, np.sort(candidates, axis=0)[27 - 1])


def test_fifty_samples_give_an_interval_that_covers(rng):
    coverages, widths = [], []
    for _ in range(30):
        X = rng.normal(size=(350, 4))
        y = X.sum(axis=1) + rng.normal(size=350)
        bands = ConformalBands(Ridge()).fit(X[:50], y[:50])
        lower, upper = bands.predict_interval(X[50:])
        coverages.append(np.mean((lower <= y[50:]) & (y[50:] <= upper)))
        widths.append(np.median(upper - lower))
    assert 0.94 < np.mean(coverages) < 0.985
    assert np.mean(widths) < 1.4 * 2 * 1.96
    assert (bands.n_calibration_, bands.guaranteed_) == (50, False)
    assert_allclose(bands.predict(X), Ridge().fit(X[:50], y[:50]).predict(X))


def test_folds_are_used_only_where_a_split_is_too_small(rng, tmp_path):
    X, y = rng.normal(size=(80, 5)), rng.normal(size=80)
    assert ConformalBands(DummyRegressor()).fit(X, y).guaranteed_
    with pytest.raises(ValueError, match="at least 19"):
        ConformalBands(DummyRegressor()).fit(X[:18], y[:18])
    bands = ConformalBands(pl.SignatureRegressor(1)).fit(X, y, groups=np.arange(80) // 2)
    assert (bands.n_calibration_, bands.guaranteed_) == (40, False)
    pl.save(bands, tmp_path / "a.model")
    assert_allclose(pl.load(tmp_path / "a.model").predict_interval(X), bands.predict_interval(X))


def test_small_data_give_sets_that_cover(rng):
    coverages, sizes = [], []
    for _ in range(10):
        X = rng.normal(size=(340, 3))
        y = np.digitize(X[:, 0] + 0.6 * rng.normal(size=340), [-0.5, 0.5])
        sets = ConformalBands(LogisticRegression()).fit(X[:40], y[:40]).predict_set(X[40:])
        coverages.append(sets[np.arange(300), y[40:]].mean())
        sizes.append(sets.sum(axis=1).mean())
    assert np.mean(coverages) > 0.94
    assert np.mean(sizes) < 2.5


@pytest.mark.parametrize("sample_count", [60, 400])
def test_band_follows_the_noise_along_a_curve(sample_count, rng):
    times = np.linspace(0, 1, 21)
    X = rng.normal(size=(sample_count + 1_000, 6))
    values = X[:, -1:] * times + (0.02 + times**2) * rng.normal(size=(len(X), 21))
    y = Paths(values[..., None], times)
    model = pl.FNNRegressor("integral", solver="random", extrapolation="none", random_state=0)
    bands = ConformalBands(model, 0.9).fit(X[:sample_count], y[:sample_count])
    coverage, widths = {}, {}
    for pointwise in (False, True):
        lower, upper = (
            end[..., 0] for end in bands.predict_interval(X[sample_count:], pointwise=pointwise)
        )
        coverage[pointwise] = (lower <= values[sample_count:]) & (values[sample_count:] <= upper)
        widths[pointwise] = (upper - lower).mean(axis=0)
    assert widths[False][-1] > 6 * widths[False][0]
    assert (widths[True] < 0.8 * widths[False]).all()
    assert coverage[False].all(axis=1).mean() > 0.85
    assert 0.87 < coverage[True].mean() < 0.95
