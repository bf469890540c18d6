"""Networks on each input and output space."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from pathlearn import Fields, FNNRegressor, Inputs, Measures, Paths, Scenarios, Weight, rmse
from pathlearn.nn import Integral

make_regressor = partial(FNNRegressor, max_steps=60, random_state=0)


def make_cosine_series(coefficients, times):
    """Return the curves sum_k coefficients[k] cos(k t) and their antiderivatives."""
    k = np.arange(1, 5)[:, None]
    curves = coefficients @ np.cos(k * times)
    antiderivatives = coefficients @ (np.sin(k * times) / k)
    return Paths(curves[..., None], times), Paths(antiderivatives[..., None], times)


@pytest.mark.parametrize("basis", ["bspline", "fourier", "pca", "network"])
def test_curve_to_curve_map_generalizes_to_other_resolutions(rng, basis):
    coefficients = rng.normal(size=(80, 4))
    model = make_regressor(Integral(basis), max_steps=300)
    model.fit(*make_cosine_series(coefficients[:60], np.linspace(0, 2, 60)))
    for times in (np.linspace(0, 2, 37), 2 * np.linspace(0, 1, 200) ** 1.5):
        X, y = make_cosine_series(coefficients[60:], times)
        assert rmse(y.values, model.predict(X, times=times).values) < 0.02
        assert model.score(X, y) > 0.999


def test_output_curves_can_have_per_sample_grids(rng):
    coefficients = rng.normal(size=(60, 4))
    X, _ = make_cosine_series(coefficients, np.linspace(0, 2, 40))
    grids = [np.linspace(0, rng.choice([1.5, 2]), rng.integers(20, 30)) for _ in range(60)]
    curves = []
    for row, times in zip(coefficients, grids, strict=True):
        _, antiderivatives = make_cosine_series(row[None], times)
        curves.append(antiderivatives[0])
    y = Paths(curves, grids)
    model = make_regressor("integral").fit(X[:50], y[:50])
    assert rmse(y[50:].values, model.predict(X[50:], times=grids[50:]).values) < 0.02
    with pytest.raises(ValueError, match="0 to 5"):
        model.predict(X, times=[0, 5])


def test_model_fitted_on_a_grid_predicts_on_scattered_points(rng):
    def evaluate_fields(coefficients, u, v):
        basis = np.stack([np.ones_like(u), u * v, np.sin(3 * u)], axis=-1)
        return np.moveaxis(basis @ coefficients.T, -1, 0)

    coefficients = rng.normal(size=(120, 3))
    y = coefficients[:, 0] + coefficients[:, 1] / 4 - coefficients[:, 2]
    axis = np.linspace(0, 1, 16)
    grid = np.meshgrid(axis, axis, indexing="ij")
    X_train = Fields.on_grid(evaluate_fields(coefficients[:100], *grid))
    positions = rng.random((3_000, 2))
    X_test = Fields(evaluate_fields(coefficients[100:], *positions.T), positions)
    assert make_regressor().fit(X_train, y[:100]).score(X_test, y[100:]) > 0.99


def test_signed_measures_are_invariant_to_permuting_and_splitting_atoms(rng):
    clouds = [rng.normal(size=(size, 2)) for size in rng.integers(3, 30, 400)]
    cloud_masses = [rng.normal(size=len(points)) for points in clouds]
    y = np.array(
        [
            masses @ np.sin(points.sum(axis=1))
            for points, masses in zip(clouds, cloud_masses, strict=True)
        ]
    )
    X = Measures(clouds, cloud_masses)
    model = make_regressor(weight=Weight(beta=1e-3, gamma=1)).fit(X[:350], y[:350])
    assert model.score(X[350:], y[350:]) > 0.9

    points, masses = clouds[0], cloud_masses[0]
    split_points = np.vstack([points, points[:1]])
    split_masses = np.r_[masses[0] / 2, masses[1:], masses[0] / 2]
    equivalent_measures = Measures(
        [points, points[::-1], split_points], [masses, masses[::-1], split_masses]
    )
    assert_allclose(model.predict(equivalent_measures), model.predict(X[:1])[0], atol=1e-9)
    with pytest.raises(TypeError, match=r"Paths.*Measures"):
        model.predict(clouds)


@pytest.mark.parametrize("family", ["auto", "risk"])
def test_entropic_risk_is_learned_from_scenarios(rng, family):
    probabilities = rng.dirichlet(np.full(50, 5.0))
    asset_returns = rng.normal(size=(3, 50))
    gains = 5 + rng.normal(size=(500, 3)) @ asset_returns
    X = Scenarios(gains, probabilities)
    y = logsumexp(-gains, axis=1, b=probabilities)
    model = make_regressor(family, max_steps=300).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.98
    with pytest.raises(ValueError, match="probabilities"):
        model.predict(Scenarios(gains))


def test_risk_family_is_cash_invariant_monotone_and_convex(rng):
    X = Scenarios(rng.normal(3, 7, (60, 20)))
    model = make_regressor("risk", 16).fit(X, rng.normal(size=60))
    a, b = 30 * rng.normal(size=(2, 200, 20))

    def predict_risk(outcomes):
        return model.predict(Scenarios(outcomes))

    assert_allclose(predict_risk(a + 4), predict_risk(a) - 4, atol=1e-9)
    assert (predict_risk(a + np.abs(b)) <= predict_risk(a)).all()
    assert (predict_risk((a + b) / 2) <= (predict_risk(a) + predict_risk(b)) / 2 + 1e-9).all()


def test_inputs_combine_a_curve_a_measure_and_a_covariate(generate_walks, rng):
    curves = generate_walks(300, 15)
    scales = rng.uniform(0.5, 2, 300)
    ages = rng.normal(size=300)
    clouds = [scale * rng.normal(size=40) for scale in scales]
    y = curves.mean(axis=(1, 2)) + np.abs(clouds).mean(axis=1) + ages / 2
    X = Inputs(curves, Measures(clouds), static=ages)
    for family in ("auto", ["integral", "occupation"]):
        assert make_regressor(family).fit(X[:250], y[:250]).score(X[250:], y[250:]) > 0.99
    with pytest.raises(ValueError, match=r"causal=True.*Inputs"):
        make_regressor(causal=True).fit(X, y)
