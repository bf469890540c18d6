import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pathlearn import (
    ConformalBands,
    FNNRegressor,
    Paths,
    SignatureGPRegressor,
    SignatureRegressor,
    SignatureTransformer,
    Weight,
)
from pathlearn.datasets import brownian, load_tecator, running_maximum


def compute_oracle_width(noise_std, point_count, level=0.95):
    """Return the band width that covers point_count independent normal errors jointly."""
    return 2 * noise_std * norm.ppf((1 + level ** (1 / point_count)) / 2)


def test_causal_bands_cover_entire_paths_without_look_ahead():
    X = brownian(10_000, 20, random_state=0)
    y = running_maximum(X)
    X_test, y_test = X[6_000:], y[6_000:]
    bands = ConformalBands(SignatureRegressor(3, causal=True)).fit(X[:6_000], y[:6_000])
    lower, upper = bands.predict_interval(X_test)
    is_covered = ((lower <= y_test) & (y_test <= upper)).all(axis=1)
    widths = upper - lower
    largest_indices = Weight().log(X_test).argsort()[-400:]
    assert 0.93 < is_covered.mean() < 0.97
    assert 0.88 < is_covered[largest_indices].mean() < 0.99
    max_residuals = np.abs(bands.predict(X_test) - y_test).max(axis=1)
    optimal_constant_width = 2 * np.quantile(max_residuals, 0.95)
    assert widths.mean() < optimal_constant_width
    assert widths[largest_indices].mean() > 1.2 * widths.mean()
    assert_allclose(bands.predict_interval(np.asarray(X_test)[:5, :7])[1], upper[:5, :7])


def test_coverage_is_exact_in_small_samples(generate_walks, rng):
    model = make_pipeline(SignatureTransformer(1), Ridge())
    is_covered = []
    for _ in range(60):
        X = generate_walks(116, 3)
        y = X[:, -1] * [1, 50] + rng.standard_t(3, size=(116, 2))
        lower, upper = ConformalBands(model, 0.8).fit(X[:16], y[:16]).predict_interval(X[16:])
        is_covered.append(((lower <= y[16:]) & (y[16:] <= upper)).all(axis=1))
    assert np.mean(is_covered) == pytest.approx(0.8, abs=0.06)


def test_too_few_calibration_samples_or_groups_are_rejected(generate_walks):
    X = generate_walks(200, 4)
    with pytest.raises(ValueError, match=r"\b19 calibration.*\b16\b"):
        ConformalBands(SignatureRegressor()).fit(X[:16], X[:16, 0, 0])
    with pytest.raises(ValueError, match=r"\b19 calibration.*\b10\b"):
        ConformalBands(SignatureRegressor()).fit(X, X[:, 0, 0], groups=np.arange(200) // 20)


def test_calibration_holds_out_entire_groups(generate_walks, rng):
    X = generate_walks(120, 5, 3).repeat(3, axis=0)
    y = rng.normal(size=120).repeat(3)
    interpolator = SignatureRegressor(5, penalty=1e-9)
    bands = ConformalBands(interpolator, 0.9).fit(X, y, groups=np.arange(360) // 3)
    X_test = generate_walks(200, 5, 3)
    y_test = rng.normal(size=200)
    lower, upper = bands.predict_interval(X_test)
    assert bands.n_calibration_ == 30
    assert np.mean((lower < -1) & (upper > 1)) > 0.5
    # With 30 calibration groups, the coverage has a standard deviation of 0.05.
    assert 0.8 < np.mean((lower < y_test) & (y_test < upper)) < 0.99
    oracle_width = 2 * np.quantile(np.abs(bands.predict(X_test) - y_test), 0.9)
    assert np.mean(upper - lower) == pytest.approx(oracle_width, rel=0.3)


def test_bands_cover_ragged_paths_and_output_curves(generate_walks, rng):
    X = generate_walks(rng.integers(4, 9, 300))
    y = [x[:, 0] + 0.1 * rng.normal(size=len(x)) for x in X]
    bands = ConformalBands(SignatureRegressor(1, causal=True)).fit(X[:200], y[:200])
    lower, upper = bands.predict_interval(X[200:])
    is_covered = [
        ((path_lower < y_true) & (y_true < path_upper)).all()
        for path_lower, y_true, path_upper in zip(lower, y[200:], upper, strict=True)
    ]
    assert 0.85 < np.mean(is_covered) < 1
    widths = np.concatenate(upper) - np.concatenate(lower)
    assert widths.mean() == pytest.approx(compute_oracle_width(0.1, point_count=6), rel=0.3)

    X = generate_walks(300, 6)
    curves = Paths(X.cumsum(axis=1) + 0.1 * rng.normal(size=X.shape), np.arange(6))
    model = FNNRegressor(solver="random", random_state=0)
    bands = ConformalBands(model).fit(X[:200], curves[:200])
    lower, upper = map(np.asarray, bands.predict_interval(X[200:]))
    is_covered = ((lower < curves[200:]) & (upper > curves[200:])).all(axis=(1, 2))
    assert 0.85 < is_covered.mean() < 1
    assert np.mean(upper - lower) == pytest.approx(
        compute_oracle_width(0.1, point_count=6), rel=0.3
    )


def test_single_series_is_calibrated_on_its_last_points(rng):
    x = rng.normal(size=2_000)
    y = x + rng.normal(size=2_000) * np.where(np.arange(2_000) < 1_500, 0.1, 1)
    bands = ConformalBands(SignatureRegressor(1, causal=True)).fit(x, y)
    lower, upper = bands.predict_interval(x)
    assert not bands.guaranteed_
    assert lower.shape == (2_000,)
    assert_allclose(upper - lower, 2 * 1.96, rtol=0.15)


@pytest.mark.parametrize("sample_count", [30, 100, 1_600])
def test_noisy_target_does_not_widen_the_band_of_a_precise_one(generate_walks, rng, sample_count):
    model = make_pipeline(SignatureTransformer(1), LinearRegression())
    noise_stds, widths, coverages = np.array([0.01, 1]), [], []
    for _ in range(25):
        X = generate_walks(sample_count + 300, 3)
        y = X[:, -1] + noise_stds * rng.normal(size=(len(X), 2))
        bands = ConformalBands(model, 0.8).fit(X[300:], y[300:])
        lower, upper = bands.predict_interval(X[:300])
        widths.append(np.median(upper - lower, axis=0))
        coverages.append(((lower <= y[:300]) & (y[:300] <= upper)).all(axis=1).mean())
    assert bands.guaranteed_
    assert 0.77 < np.mean(coverages) < 0.92
    ratios = np.median(widths, axis=0) / compute_oracle_width(noise_stds, 2, level=0.8)
    assert np.all((ratios > 0.8) & (ratios < 1.6))


@pytest.mark.parametrize("keyword", ["sample_weight", "ridge__sample_weight"])
def test_pipeline_gets_the_weights_of_its_training_samples(generate_walks, keyword):
    X = generate_walks(200, 4)
    is_trusted = np.arange(200) % 2 == 0
    y = np.where(is_trusted, 1, -1) * X[:, -1, 0]
    model = make_pipeline(SignatureTransformer(1), Ridge(1e-9))
    bands = ConformalBands(model, 0.8).fit(X, y, **{keyword: np.where(is_trusted, 1, 1e-9)})
    assert_allclose(bands.predict(X[is_trusted]), y[is_trusted], atol=1e-5)


def test_other_fit_parameters_are_cut_to_the_training_samples(generate_walks):
    X = generate_walks(40, 4)[..., 0]
    y = np.arange(40.0)
    model = make_pipeline(StandardScaler(), Ridge())
    weights = (y < 20).astype(float)
    bands = ConformalBands(model, 0.8).fit(y[:, None] + X, y, standardscaler__sample_weight=weights)
    assert 5 < bands.estimator_[0].mean_.mean() < 14  # That of the first 20 samples is 9.5.


def test_samples_of_weight_zero_do_not_calibrate(generate_walks, rng):
    X = generate_walks(400, 4)
    y = X[:, -1, 0] + 0.1 * rng.normal(size=400)
    y[::2] = 1_000
    bands = ConformalBands(SignatureRegressor(1), 0.9).fit(X, y, np.arange(400) % 2)
    lower, upper = bands.predict_interval(X)
    assert bands.n_calibration_ == 50
    assert np.median(upper - lower) == pytest.approx(compute_oracle_width(0.1, 1, 0.9), rel=0.35)


def test_few_distinct_samples_stay_together_and_void_the_guarantee(generate_walks, rng):
    coverages = []
    for _ in range(20):
        X, y = generate_walks(240, 8)[..., 0], rng.normal(size=240)
        bands = ConformalBands(KNeighborsRegressor(1), 0.95)
        bands.fit(X[:40].repeat(4, axis=0), y[:40].repeat(4))
        lower, upper = bands.predict_interval(X[40:])
        coverages.append(np.mean((lower <= y[40:]) & (y[40:] <= upper)))
        assert not bands.guaranteed_
    assert 0.9 < np.mean(coverages) < 0.99
    assert not bands.fit(X[:4].repeat(40, axis=0), y[:160]).guaranteed_
    assert bands.fit(X, y).guaranteed_
    assert not ConformalBands(FrozenEstimator(bands.estimator_)).fit(X, y).guaranteed_


@pytest.mark.parametrize("empty_count", [0, 2])
@pytest.mark.parametrize("causal", [False, True])
def test_bands_cover_samples_with_an_empty_channel(generate_walks, rng, causal, empty_count):
    X = generate_walks(1_400, 8, 2)
    y = X[..., 0] + 0.05 * rng.normal(size=(1_400, 8))
    y = y if causal else y[:, -1]
    X[:empty_count, :, 0] = np.nan
    bands = ConformalBands(SignatureRegressor(1, causal=causal), 0.9).fit(X[:400], y[:400])
    X_test, y_test = X[400:].copy(), y[400:]
    X_test[::2, :, 0] = np.nan
    lower, upper = bands.predict_interval(X_test)
    is_covered = ((lower <= y_test) & (y_test <= upper)).reshape(1_000, -1).all(axis=1)
    assert 0.84 < is_covered[::2].mean() < 0.97
    assert 0.84 < is_covered[1::2].mean() < 0.97
    assert np.mean((upper - lower)[::2]) > 8 * np.mean((upper - lower)[1::2])


@pytest.mark.parametrize("empty_fraction", [0.005, 0.2])
def test_channel_that_was_sometimes_empty_widens_only_if_it_matters(
    generate_walks, rng, empty_fraction
):
    X = generate_walks(4_000, 5, 2)
    y = X[:, -1, 0] + 0.05 * rng.normal(size=4_000)
    is_empty = rng.uniform(size=(4_000, 2)) < np.repeat(
        [[empty_fraction, 0.2], [0.3, 0.3]], 2_000, 0
    )
    X = np.where(is_empty[:, None], np.nan, X)
    bands = ConformalBands(SignatureRegressor(1), 0.7).fit(X[:2_000], y[:2_000])
    lower, upper = bands.predict_interval(X[2_000:])
    is_covered, (lacks_signal, lacks_noise) = (
        (lower < y[2_000:]) & (y[2_000:] < upper),
        is_empty[2_000:].T,
    )
    assert 0.6 < is_covered[lacks_signal].mean() < 0.85
    widths = (upper - lower)[~lacks_signal]
    assert np.median(widths[lacks_noise[~lacks_signal]]) == pytest.approx(
        compute_oracle_width(0.05, 1, 0.7), rel=0.7
    )


def test_bands_widen_for_strange_spectra_and_not_for_ordinary_ones():
    X, y = load_tecator()
    spectra = np.asarray(X)[..., 0]
    is_test = np.arange(len(y)) % 4 == 0
    bands = ConformalBands(SignatureGPRegressor(), 0.9).fit(spectra[~is_test], y[~is_test])
    lower, upper = bands.predict_interval(spectra[is_test])
    assert np.median(upper - lower) < 0.6 * y.std()
    for strange in (spectra[is_test, ::-1], np.zeros_like(spectra[is_test])):
        lower, upper = bands.predict_interval(strange)
        assert np.mean((lower < y[is_test]) & (y[is_test] < upper)) > 0.85
