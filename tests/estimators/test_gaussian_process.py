import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from pathlearn import (
    Paths,
    SignatureGPClassifier,
    SignatureGPRegressor,
    SignatureKernel,
    SignatureRegressor,
    datasets,
    signature_kernel,
)

NO_PREPROCESSING = {"add_time": False, "basepoint": False, "scale": False}
FIXED_KERNEL = {"lift": "linear", "optimize": None, "extrapolation": "none", **NO_PREPROCESSING}


def test_posterior_of_one_sample_matches_known_values():
    model = SignatureGPRegressor(None, center=False, noise=0, **FIXED_KERNEL).fit([[[0], [1]]], [1])
    mean, std = model.predict([[[5], [5]]], return_std=True)
    assert_allclose([mean[0], std[0] ** 2], [0.438676, 0.561324], atol=1e-6)


def test_posterior_and_prior_match_closed_forms(generate_walks, rng):
    X = generate_walks(25, 6, 2)
    y = rng.normal(size=(20, 2))
    model = SignatureGPRegressor(3, center=False, noise=0.1, **FIXED_KERNEL).fit(X[:20], y)
    gram = signature_kernel(X, depth=3)
    train_gram, cross_gram, test_gram = gram[:20, :20], gram[20:, :20], gram[20:, 20:]
    precision = np.linalg.inv(train_gram + 0.1 * np.eye(20))
    dual_coefficients = precision @ y

    mean, covariance = model.predict(X[20:], return_cov=True, with_noise=False)
    _, std = model.predict(X[20:], return_std=True)
    assert_allclose(mean, cross_gram @ dual_coefficients)
    expected_covariance = test_gram - cross_gram @ precision @ cross_gram.T
    assert_allclose(covariance[..., 1], expected_covariance, atol=1e-10)
    assert_allclose(std[:, 0] ** 2, covariance[..., 0].diagonal() + 0.1)
    squared_norms = (dual_coefficients.T @ train_gram @ dual_coefficients).diagonal()
    assert_allclose(model.cameron_martin_norm_**2, squared_norms)

    posterior_samples = model.sample_y(X[20:], 20_000, random_state=0)[:, 1]
    assert_allclose(np.cov(posterior_samples), covariance[..., 1], atol=0.05 * covariance.max())
    assert_allclose(posterior_samples.mean(axis=1), mean[:, 1], atol=0.05)
    prior_samples = SignatureGPRegressor(3, **FIXED_KERNEL).sample_y(X[20:], 20_000, random_state=0)
    assert_allclose(np.cov(prior_samples), test_gram, atol=0.05 * test_gram.max())


@pytest.mark.parametrize("sample_count", [10, 60], ids=["more terms", "more rows"])
def test_weight_space_and_function_space_posteriors_are_equal(generate_walks, rng, sample_count):
    X = generate_walks(sample_count + 5, 6, 2)
    X_train, X_test = X[:sample_count], X[sample_count:]
    y = rng.normal(size=sample_count)
    weights = rng.uniform(1, 3, sample_count)
    prior_params = {"level_weights": [1, 2, 0.5, 3], "noise": 0.3}
    gaussian_process = SignatureGPRegressor(**prior_params, **FIXED_KERNEL).fit(X_train, y, weights)
    linear_model = SignatureRegressor(extrapolation="none", **prior_params, **NO_PREPROCESSING)
    linear_model.fit(X_train, y, weights)
    for with_noise in (True, False):
        assert_allclose(
            gaussian_process.predict(X_test, return_std=True, with_noise=with_noise),
            linear_model.predict(X_test, return_std=True, with_noise=with_noise),
        )


@pytest.mark.parametrize(
    "params", [{}, {"optimize": "loo"}, {"solver": "inducing", "n_inducing": 60}]
)
def test_predictive_intervals_have_nominal_coverage(rng, params):
    X = datasets.brownian(1_300, 10, random_state=0)
    y = datasets.running_maximum(X)[:, -1] + 0.1 * rng.normal(size=1_300)
    model = SignatureGPRegressor(**params).fit(X[:300], y[:300])
    mean, std = model.predict(X[300:], return_std=True)
    assert model.solver_ == params.get("solver", "exact")
    assert 0.91 < np.mean(np.abs(mean - y[300:]) < 1.96 * std) < 0.98
    assert std.mean() < 0.2


def test_causal_std_accounts_for_autocorrelated_noise(rng):
    X_test = datasets.brownian(50, 30, random_state=0)
    coverages = []
    for seed in range(30):
        X_train = datasets.brownian(100, 30, random_state=seed + 1)
        noise = rng.normal(size=(100, 30)).cumsum(axis=1) / 10
        model = SignatureRegressor(2, causal=True, penalty=1e-6, extrapolation="none")
        mean, std = model.fit(X_train, noise).predict(X_test, return_std=True, with_noise=False)
        coverages.append(np.mean(np.abs(mean) < 1.96 * std))
    assert 0.85 < np.mean(coverages) < 0.99
    _, std = model.predict(X_test, return_std=True)
    assert_allclose(std.mean(axis=0)[[8, 24]], [0.3, 0.5], rtol=0.25)


def test_duplicate_paths_with_different_targets_are_averaged(generate_walks):
    X = generate_walks(4).repeat(2, axis=0)
    model = SignatureGPRegressor().fit(X, [0, 1, 10, 11, 20, 21, 30, 31])
    assert_allclose(model.predict(X[::2]), [0.5, 10.5, 20.5, 30.5], atol=0.5)
    assert 0.2 < model.noise_ < 2


def test_rare_class_is_calibrated_and_class_weight_raises_recall(generate_walks, rng):
    X = generate_walks(3_000, 6)
    probabilities = expit(2 * X[:, -1, 0] - 5.5)
    y = np.where(rng.random(3_000) < probabilities, "rare", "usual")
    params = {"solver": "inducing", "n_inducing": 40}
    unweighted = SignatureGPClassifier(**params).fit(X[:2_000], y[:2_000])
    balanced = SignatureGPClassifier(class_weight="balanced", **params).fit(X[:2_000], y[:2_000])
    actual = unweighted.predict_proba(X[2_000:])[:, 0]
    expected = probabilities[2_000:]
    assert actual.mean() == pytest.approx(expected.mean(), rel=0.35)
    assert np.square(actual - expected).mean() < expected.var() / 2
    X_rare = X[2_000:][y[2_000:] == "rare"]
    unweighted_recall = np.mean(unweighted.predict(X_rare) == "rare")
    balanced_recall = np.mean(balanced.predict(X_rare) == "rare")
    assert balanced_recall > unweighted_recall + 0.3


def test_signature_kernel_works_in_sklearn_estimators(generate_walks, rng):
    X = generate_walks(rng.integers(5, 9, 60), channels=2)
    y = np.array([x[-1, 0] - x[0, 0] for x in X])
    kernel = SignatureKernel(3, channels=2)
    for paths in (X, Paths(X)):
        assert SVC(kernel=kernel).fit(paths[:40], y[:40] > 0).score(paths[40:], y[40:] > 0) > 0.8
    pipeline = make_pipeline(kernel, KernelRidge(1e-6, kernel="precomputed")).fit(X[:40], y[:40])
    assert pipeline.score(X[40:], y[40:]) > 0.999
    X_flat = generate_walks(8, 4, 2).reshape(8, -1)
    actual = KernelRidge(1e-6, kernel=kernel).fit(X_flat[:6], y[:6]).predict(X_flat[6:])
    assert_allclose(actual, pipeline.fit(X_flat[:6], y[:6]).predict(X_flat[6:]), rtol=1e-5)
