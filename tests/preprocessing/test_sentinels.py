"""A code such as -9999 is a gap, and a genuine extreme is not. Any other warning is an error."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pathlearn import FNNRegressor, Paths, SignatureRegressor, SignatureTransformer

CODES = [-9999, -999, -999.25, -99, 999999, 1e30, -1e30, -32768, 9.96921e36, np.finfo(float).max]


def replace_entries(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def preprocess(X_train, X):
    return SignatureTransformer().fit(X_train).get_preprocessor().transform(X).samples


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("causal", [False, True])
def test_sentinel_equals_nan(generate_walks, code, causal):
    X = generate_walks(60, 12, 2)
    y = X[..., 1] ** 2 if causal else X[:, -1, 1] ** 2
    index = ([3, 3, 7, 9], [5, 6, 0, 11], 1)
    X_gaps, X_codes = (replace_entries(X, index, value) for value in (np.nan, code))
    expected = SignatureRegressor(2, causal=causal).fit(X_gaps, y).predict(X_gaps)
    with pytest.warns(UserWarning, match="in channel 1") as record:
        model = SignatureRegressor(2, causal=causal).fit(X_codes, y)
    assert len(record) == 1
    assert f"{code:.10g}" in str(record[0].message)
    with pytest.warns(UserWarning, match="in channel 1"):
        assert_allclose(model.predict(X_codes), expected)


def test_different_sentinels_in_float32_spectra(create_regressor, generate_spectra):
    X, y = generate_spectra(50, np.arange(1000, 1800, 10.0))
    X, index = X.astype(np.float32), ([1, 2, 3, 4], [5, 20, 30, 40], 0)
    expected = create_regressor().fit(replace_entries(X, index, np.nan), y).predict(X)
    with pytest.warns(UserWarning, match="-9999 in channel 0"):
        model = create_regressor().fit(replace_entries(X, index, [-9999, -999.9, 1e30, 99999]), y)
    assert_allclose(model.predict(X), expected)


def test_sentinel_in_a_covariate(generate_walks, rng):
    values, ages = generate_walks(60), rng.uniform(20, 80, 60)
    X_gaps, X_codes = (
        Paths(values, static=replace_entries(ages, 4, value), static_names=["age"])
        for value in (np.nan, -99)
    )
    expected = SignatureRegressor(2).fit(X_gaps, ages).predict(X_gaps)
    with pytest.warns(UserWarning, match="-99 in covariate 'age'"):
        assert_allclose(SignatureRegressor(2).fit(X_codes, ages).predict(X_codes), expected)


@pytest.mark.parametrize("causal", [False, True])
def test_sentinel_in_y_is_no_label(generate_walks, causal):
    X = generate_walks(60)
    y = X[..., 0] if causal else X[:, -1, 0]
    with pytest.warns(UserWarning, match="y has -9999 in target 0"):
        model = SignatureRegressor(2, causal=causal).fit(X, replace_entries(y, -1, -9999))
    assert model.score(X, y) > 0.999


def test_sentinel_in_a_streamed_fit(generate_walks):
    X = generate_walks(80)
    X_codes = da.from_array(replace_entries(X, (70, 4), -9999), chunks=(20, -1, -1))
    with pytest.warns(UserWarning, match="-9999"):
        model = SignatureRegressor(2).fit(X_codes, X[:, -1, 0])
    assert model.score(X, X[:, -1, 0]) > 0.999


def test_online_steps_agree_with_predict(rng):
    x = rng.normal(size=460).cumsum()
    model = FNNRegressor(causal=True, solver="random", random_state=0).fit(x[:400], x[:400])
    # The series drifts to a level where -999 is genuine.
    x[420:] = np.linspace(x[419], -999, 40).round()
    x_gaps, x_codes = (replace_entries(x, [405, 406], value) for value in (np.nan, -9999))
    expected = model.predict(x_gaps)
    state = model.start(x[:400])
    with pytest.warns(UserWarning, match="-9999") as record:
        stepped = [state.step(None, value) for value in x_codes[400:]]
    assert len(record) == 2
    assert_allclose(stepped, expected[400:], atol=1e-6)
    with pytest.warns(UserWarning, match="-9999"):
        assert_allclose(model.predict(x_codes), expected)


@pytest.mark.parametrize(
    "kind", ["student", "cauchy", "rainfall", "counts", "doses", "level", "volatile", "clipped"]
)
def test_genuine_extremes_are_kept(rng, kind):
    noise = rng.normal(size=(40, 500))
    X = {
        "student": rng.standard_t(2, noise.shape) * 1000,
        "cauchy": rng.standard_cauchy(noise.shape).round(2),
        "rainfall": (np.exp(2 * noise) * (rng.random(noise.shape) < 0.05)).round(1),
        "counts": np.exp(2.5 * noise).round(),
        "doses": replace_entries(0 * noise, (slice(None), 100), 1e6),
        "level": replace_entries(noise, (slice(20, None), slice(250, None)), 5000) + noise,
        "volatile": noise.cumsum(axis=1) * np.where(np.arange(40) < 20, 1, 100)[:, None],
        "clipped": (noise * 12_000).round().clip(-32768, 32767),
    }[kind]
    assert_array_equal(preprocess(X, X).values, X.reshape(-1, 1))
    assert_array_equal(preprocess(X[:20], X).values, X.reshape(-1, 1))
