"""The family and the solver of docs/architecture.md work once their line is in the registry."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

import pathlearn as pl
from pathlearn.selection.network.registry import FAMILIES, SOLVERS

PAGE = Path(__file__).parents[2] / "docs/architecture.md"


@pytest.fixture
def parts():
    namespace = {"__name__": "example"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), namespace)
    return namespace


def reload_model(model, directory):
    pl.save(model, directory / "model")
    return pl.load(directory / "model")


@pytest.mark.parametrize("causal", [False, True])
def test_registered_family_is_searched_extrapolated_and_saved(parts, monkeypatch, tmp_path, causal):
    X, X_wide = (pl.datasets.brownian(200, 10, volatility=v, random_state=v) for v in (1, 3))
    points = slice(None) if causal else -1
    y, y_wide = (pl.datasets.running_maximum(paths)[:, points] for paths in (X, X_wide))
    estimator = pl.FNNRegressor(
        causal=causal, solver="random", extrapolation="chord", random_state=0
    )
    monkeypatch.delitem(FAMILIES, "extremes")  # It would already be exact.
    assert pl.rmse(y_wide, estimator.fit(X, y).predict(X_wide)) > 0.01
    monkeypatch.setitem(FAMILIES, "maxima", parts["propose_maxima"])
    predicted = estimator.fit(X, y).predict(X_wide)
    assert_allclose(predicted, y_wide, atol=1e-4)  # The target is one of its features.
    assert_array_equal(reload_model(estimator, tmp_path).predict(X_wide), predicted)


def test_registered_solver_is_selectable_and_joins_the_ensemble(parts, monkeypatch, tmp_path, rng):
    monkeypatch.setitem(SOLVERS, "nearest", lambda context: parts["NearestSolver"]())
    # A random label for each of 60 tight clusters on a line: only memorizing can learn it.
    levels, labels = np.arange(60.0).repeat(5), rng.normal(size=60).repeat(5)
    X = (levels + 1e-3 * rng.normal(size=300))[:, None] * np.ones(3)
    cv = KFold(5, shuffle=True, random_state=0)  # By default a cluster is held out as a whole.
    regressor = pl.FNNRegressor("integral", solver="nearest", cv=cv).fit(X, labels)
    assert_allclose(regressor.predict(X + 1e-3), labels)
    classifier = pl.FNNClassifier("integral", max_steps=5, cv=cv, random_state=0).fit(X, labels > 0)
    assert classifier.score(X + 1e-3, labels > 0) == 1
    assert_array_equal(
        reload_model(classifier, tmp_path).predict_proba(X), classifier.predict_proba(X)
    )
    assert regressor.densities() == {}
