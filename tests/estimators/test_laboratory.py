"""The default networks on simulated spectra, patient records and sensors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import roc_auc_score

import pathlearn as pl
from pathlearn import FNNClassifier, FNNRegressor, Paths


@pytest.fixture
def generate_spectra(rng):
    """Return a function that gives scattered spectra, and the height of their peak at 1,400."""

    def generate_samples(count, wavelengths=None):
        wavelengths = np.linspace(1_000, 2_000, 120) if wavelengths is None else wavelengths
        peaks = np.exp(-(((wavelengths - np.c_[[1_150, 1_400, 1_800]]) / np.c_[[60, 30, 90]]) ** 2))
        y = rng.uniform(0.1, 0.4, count)
        values = np.c_[np.ones(count), y, np.full(count, 2)] @ peaks
        values = values * rng.uniform(0.6, 1.5, (count, 1)) + rng.normal(0, 0.2, (count, 1))
        return Paths((values + 1e-3 * rng.normal(size=values.shape))[..., None], wavelengths), y

    return generate_samples


def reload_model(model, directory):
    pl.save(model, directory / "a.model")
    return pl.load(directory / "a.model")


@pytest.mark.parametrize("exponent", [1, 1.7])
def test_scatter_is_corrected_on_any_grid(exponent, generate_spectra, tmp_path):
    X, y = generate_spectra(250, 1_000 + 1_000 * np.linspace(0, 1, 120) ** exponent)
    model = FNNRegressor(random_state=0).fit(X[:50], y[:50])
    predicted = model.predict(X[50:])
    table = X[..., 0]
    pls_errors = [
        pl.rmse(y[50:], PLSRegression(k).fit(table[:50], y[:50]).predict(table[50:]))
        for k in range(2, 8)
    ]
    assert pl.rmse(y[50:], predicted) < 0.2 * min(pls_errors)
    assert_allclose(reload_model(model, tmp_path).predict(X[50:]), predicted, atol=1e-12)
    assert (tmp_path / "a.model").stat().st_size < 3e5


def test_one_wrong_reference_value_does_little_harm(generate_spectra):
    X, y = generate_spectra(240)
    labels = y[:40] + 0.003 * np.random.default_rng(1).normal(size=40)
    labels[7] += 0.15
    assert pl.rmse(y[40:], FNNRegressor(random_state=0).fit(X[:40], labels).predict(X[40:])) < 0.002


def test_nonlinear_calibration_uses_its_covariate(generate_spectra, rng, tmp_path):
    X, concentrations = generate_spectra(350)
    temperatures = rng.normal(size=350)
    X, y = X.with_static(temperatures), np.sin(20 * concentrations) + 0.3 * temperatures
    model = reload_model(FNNRegressor(random_state=0).fit(X[:150], y[:150]), tmp_path)
    assert model.score(X[150:], y[150:]) > 0.995


@pytest.mark.parametrize("signal", ["count", "recency"])
def test_pattern_of_observations_is_information(signal, rng, tmp_path):
    y = rng.integers(2, size=600)
    hours = np.arange(24)
    rates = 0.1 + 0.4 * y[:, None] if signal == "count" else 0.5 * ((hours < 12) == y[:, None])
    values = rng.normal(size=(600, 24, 2))
    values[rng.random((600, 24)) > rates, 1] = np.nan
    X = Paths(values, hours)
    model = reload_model(FNNClassifier(random_state=0).fit(X[:300], y[:300]), tmp_path)
    assert roc_auc_score(y[300:], model.predict_proba(X[300:])[:, 1]) > 0.99


def test_rare_class_has_calibrated_probabilities(rng):
    values = np.where(rng.random((6_000, 8, 3)) < 0.6, np.nan, rng.normal(size=(6_000, 8, 3)))
    ages = rng.normal(size=6_000)
    values[:, -1, 0] = rng.normal(size=6_000)
    truth = expit(-4.5 + 1.5 * ages)
    X, y = Paths(values, np.arange(8), ages), rng.random(6_000) < truth
    predicted = (
        FNNClassifier(random_state=0).fit(X[:3_000], y[:3_000]).predict_proba(X[3_000:])[:, 1]
    )
    assert predicted.mean() == pytest.approx(truth.mean(), rel=0.25)
    is_high = predicted > 0.1
    assert predicted[is_high].mean() == pytest.approx(truth[3_000:][is_high].mean(), rel=0.25)


def test_categories_count_and_an_unseen_level_reads_as_missing(rng):
    def read_visits(sites):
        frame = pd.DataFrame(
            {"id": np.arange(len(sites)).repeat(3), "day": np.tile([0, 5, 9], len(sites))}
        )
        frame = frame.assign(x=np.tile([0.1, 0.5, 0.2], len(sites)), site=np.repeat(sites, 3))
        return pl.read_frame(frame, id="id", time="day", static="site")[0]

    sites = rng.choice(["a", "b", "c"], 150)
    y = 4.0 * (sites == "b") + 0.1 * rng.normal(size=150)
    model = FNNRegressor(random_state=0).fit(read_visits(sites), y)
    with pytest.warns(UserWarning, match="'?d'?"):
        predicted = model.predict(read_visits(["a", "b", "d"]))
    assert_allclose(predicted[:2], [0, 4], atol=0.2)
    assert -0.2 < predicted[2] < 4.2


def test_classes_at_each_time_run_online_with_gaps(rng, tmp_path):
    y = rng.integers(3, size=(8, 12)).repeat(25, axis=1)
    values = np.stack(
        [(y == 1) + 0.1 * rng.normal(size=y.shape), (0.1 + (y == 2)) * rng.normal(size=y.shape)],
        axis=2,
    )
    values[rng.random(y.shape) < 0.2, 1] = np.nan
    times = rng.uniform(0.5, 1.5, y.shape).cumsum(axis=1)
    X = Paths(values, times)
    model = reload_model(FNNClassifier(causal=True, random_state=0).fit(X[:6], y[:6]), tmp_path)
    assert model.score(X[6:], y[6:]) > 0.9
    assert "summaries" in [member["family"] for member in model.members_]
    expected = model.predict_proba(X[7:])[0]
    assert_allclose(model.predict_proba(X[7:, :100])[0], expected[:100], atol=1e-9)
    state = model.start(X[7:, :40])
    steps = [state.step(times[7, index], values[7, index]) for index in range(40, 140)]
    assert steps == list(expected[40:140].argmax(axis=1))
    assert_allclose(np.diff(state.summary.outputs[0]), np.diff(np.log(expected[139])), atol=1e-6)


def test_importance_finds_the_planted_wavelengths_of_each_target(generate_spectra, rng):
    X, y = generate_spectra(160)
    heights = rng.uniform(0, 0.3, 160)
    wavelengths = X.shared_clock()
    X = Paths(
        (X[..., 0] + np.outer(heights, np.exp(-(((wavelengths - 1_570) / 15) ** 2))))[..., None],
        wavelengths,
    )
    y = pd.DataFrame({"sugar": y, "water": heights})
    table = FNNRegressor(random_state=0).fit(X[:80], y[:80]).compute_importance(X[80:], y[80:])
    intervals = table[table["kind"] == "interval"]
    best = intervals.loc[intervals.groupby("target")["importance"].idxmax()].set_index("target")
    assert_allclose((best["start"] + best["stop"]) / 2, [1_400, 1_570], atol=50)


@pytest.mark.parametrize(
    "model",
    [
        FNNRegressor(solver="random", random_state=0),
        pl.SignatureRegressor(3),
        pl.SignatureGPRegressor(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_importance_names_the_planted_channel_and_covariate(model, rng):
    values, static = rng.normal(size=(300, 12, 2)).cumsum(axis=1), rng.normal(size=(300, 2))
    X = Paths(values, static=static, channels=["pulse", "noise"], static_names=["shoe", "age"])
    y = values[:, -1, 0] + 2 * static[:, 1]
    table = model.fit(X[:150], y[:150]).compute_importance(X[150:], y[150:]).set_index("name")
    expected = {
        "pulse": 2**0.5 * values[150:, -1, 0].std(),
        "age": 2 * 2**0.5,
        "noise": 0,
        "shoe": 0,
    }
    assert_allclose(
        table.loc[list(expected), "importance"], list(expected.values()), rtol=0.2, atol=0.3
    )
    assert table[table["kind"] == "interval"]["importance"].idxmax() == "9 to 11"


def test_importance_on_one_series_and_on_point_clouds(rng):
    x = rng.normal(size=(1, 400, 2))
    series_model = pl.SignatureClassifier(1, causal=True, horizon=0).fit(x, x[..., 1] > 0)
    table = series_model.compute_importance(x, x[..., 1] > 0)
    assert table["name"].tolist() == ["channel 0", "channel 1"]
    assert table["importance"][1] > 10 * abs(table["importance"][0])
    clouds = [rng.normal(rng.normal(size=2), size=(rng.integers(20, 30), 2)) for _ in range(60)]
    X, y = pl.Measures(clouds), [cloud[:, 0].mean() for cloud in clouds]
    table = FNNRegressor(solver="random").fit(X, y).compute_importance(X, y)
    assert table["importance"][0] > 1 > 10 * abs(table["importance"][1])
