"""Weighted error metrics, loss="sup" and approximate()."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from sklearn.model_selection import cross_val_score

from pathlearn import (
    FNNRegressor,
    Paths,
    SignatureRegressor,
    Weight,
    WeightedScorer,
    approximate,
    error_profile,
    rmse,
    signature,
    sup_error,
)
from pathlearn.datasets import brownian, running_maximum

X_TRAIN = brownian(3_000, 30, random_state=0)[:1_000]


def sample_paths(count, rng):
    return brownian(count, 10, random_state=rng)


def test_weighted_metrics_match_known_values():
    y_true = [1, 2, np.nan, 0]
    y_pred = [0, 6, 9, 0]
    psi = [1, 2, 1, 4]
    assert sup_error(y_true, y_pred, psi) == pytest.approx(2)
    assert rmse(y_true, y_pred, psi) == pytest.approx((5 / 3) ** 0.5)
    assert sup_error([1, 2], [1, np.nan]) == np.inf
    expected_profile = [[1.5, 4], [2, 1], [8.5**0.5, 0], [4, 0]]
    assert_allclose(error_profile(y_true, y_pred, psi, bins=2), expected_profile)


def test_weighted_scorer_uses_psi_of_each_prefix():
    X = X_TRAIN[:200]
    y = running_maximum(X)
    model = SignatureRegressor(2, causal=True)
    [score] = cross_val_score(
        model, X, y, scoring=WeightedScorer(Weight(), "sup"), cv=[np.split(np.arange(200), 2)]
    )
    residuals = model.fit(X[:100], y[:100]).predict(X[100:]) - y[100:]
    assert -score == pytest.approx(np.abs(residuals / Weight()(X[100:], stream=True)).max())


def test_sup_loss_approaches_the_linear_program_optimum():
    y = running_maximum(X_TRAIN)[:, -1]
    psi = Weight()(X_TRAIN)
    ones = np.ones((1_000, 1))
    terms = np.c_[ones, signature(X_TRAIN, 3, add_time=True)] / psi[:, None]
    constraints = np.block([[terms, -ones], [-terms, -ones]])
    solution = linprog(np.eye(16)[-1], constraints, np.r_[y / psi, -y / psi], bounds=(None, None))
    model = SignatureRegressor(3, weight=Weight(), loss="sup", extrapolation="none")
    assert sup_error(y, model.fit(X_TRAIN, y).predict(X_TRAIN), psi) < 1.05 * solution.fun


def test_sup_loss_reduces_the_sup_error_of_a_network():
    y = running_maximum(X_TRAIN)[:, -1]
    model = FNNRegressor(
        "integral", 8, weight=Weight(), extrapolation="none", max_steps=300, random_state=0
    )
    sup_errors = {}
    for loss in ("squared", "sup"):
        y_pred = model.set_params(loss=loss).fit(X_TRAIN, y).predict(X_TRAIN)
        sup_errors[loss] = sup_error(y, y_pred, Weight()(X_TRAIN))
    assert sup_errors["sup"] < 0.8 * sup_errors["squared"]


def test_approximate_reaches_tol_and_counts_evaluations():
    batch_sizes = []

    def compute_quartic(X):
        batch_sizes.append(len(X))
        return np.asarray(X)[:, -1, 0] ** 4 / 100

    model = approximate(
        compute_quartic,
        sample_paths,
        weight=Weight(),
        tol=1e-3,
        estimator=SignatureRegressor(),
        random_state=0,
    )
    assert model.converged_
    *earlier_rounds, last_round = model.rounds_
    assert last_round["error"] <= 1e-3
    assert last_round["size"] >= 4  # The degree of the target.
    for entry in earlier_rounds:
        assert entry["error"] > 1e-3
        assert entry["size"] < last_round["size"]
    assert last_round["evaluations"] == sum(batch_sizes)
    X_test = Paths(3 * np.asarray(sample_paths(99, 1)))
    assert sup_error(compute_quartic(X_test), model.predict(X_test), Weight()(X_test)) < 1e-3


def test_approximate_reports_exhausted_budget_and_unbounded_targets():
    options = {"tol": 1e-3, "estimator": SignatureRegressor(), "budget": 2_000, "random_state": 0}
    with pytest.warns(UserWarning, match=r"tol=0\.001.*budget"):
        model = approximate(
            lambda X: running_maximum(X)[:, -1], sample_paths, weight=Weight(), **options
        )
    assert not model.converged_
    assert model.rounds_[-1]["evaluations"] <= 2_000
    with pytest.raises(ValueError, match=r"\|f\| / psi.*gamma"):
        approximate(
            lambda X: np.exp(np.asarray(X)[:, -1, 0] ** 2),
            sample_paths,
            weight=Weight(gamma=1),
            **options,
        )
