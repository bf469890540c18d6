"""Targets of unequal noise, copied samples, and classes of one sample."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import pathlearn as pl

REGRESSORS = [pl.FNNRegressor(random_state=0), pl.SignatureRegressor(), pl.SignatureGPRegressor()]
CLASSIFIERS = [
    pl.FNNClassifier(random_state=0),
    pl.SignatureClassifier(),
    pl.SignatureGPClassifier(),
]


def get_class_name(model):
    return type(model).__name__


@pytest.mark.parametrize("model", REGRESSORS, ids=get_class_name)
def test_noisy_target_does_not_degrade_a_precise_one(model, generate_walks, rng):
    X = generate_walks(300, 12)
    truth = np.c_[X[..., 0].mean(axis=1), X[:, -1, 0] ** 2]
    y = truth + [0.01, 2] * rng.normal(size=(300, 2))
    alone = clone(model).fit(X[:100], y[:100, 0]).predict(X[100:])
    together = clone(model).fit(X[:100], y[:100]).predict(X[100:])[:, 0]
    assert pl.rmse(y[100:, 0], together) < 1.3 * pl.rmse(y[100:, 0], alone)


@pytest.mark.parametrize("jitter", [0, 1e-6])
@pytest.mark.parametrize("copy_count", [3, 80])
def test_copies_do_not_shrink_the_noise_of_a_process(generate_walks, rng, copy_count, jitter):
    X = generate_walks(80, 12)
    y = X.max(axis=(1, 2)) + 0.5 * rng.normal(size=80)
    copies = X[:copy_count] + jitter * rng.normal(size=(copy_count, 12, 1))
    model = pl.SignatureGPRegressor().fit(np.r_[X, copies], np.r_[y, y[:copy_count]])
    assert model.noise_ == pytest.approx(0.25, rel=0.5)


@pytest.mark.parametrize("model", REGRESSORS, ids=get_class_name)
def test_one_group_is_fitted_without_validation(model, generate_walks):
    X = generate_walks(100, 12)
    y = X[..., 0].mean(axis=1)
    assert clone(model).fit(X[:50], y[:50], groups=np.ones(50)).score(X[50:], y[50:]) > 0.9


@pytest.mark.parametrize("model", CLASSIFIERS, ids=get_class_name)
def test_one_sample_of_each_class_gives_a_working_classifier(model, generate_walks, rng):
    X, classes = generate_walks(6), np.array(list("abcdef"))
    fitted = clone(model).fit(X, classes)
    assert_array_equal(fitted.predict(X + 0.01 * rng.normal(size=X.shape)), classes)
