"""Training on CUDA gives a model that is as accurate as the CPU's, and lives on the CPU."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import pathlearn as pl

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def compute_maximum(X):
    return X[..., 0].max(axis=1)


def compute_running_maximum(X):
    return np.maximum.accumulate(X[..., 0], axis=1)


def compute_entropic_risk(X):
    return np.log(np.exp(-X[..., 0]).mean(axis=1))


@pytest.mark.parametrize(
    ("settings", "container", "compute_targets"),
    [
        ({}, pl.Paths, compute_maximum),
        ({"causal": True}, pl.Paths, compute_running_maximum),
        ({"width": 16, "layers": [8]}, pl.Paths, compute_maximum),
        ({"family": pl.nn.Integral("network", 4)}, pl.Paths, compute_maximum),
        ({"loss": "sup", "weight": pl.Weight()}, pl.Paths, compute_maximum),
        ({"family": "risk"}, pl.Scenarios, compute_entropic_risk),
        ({}, pl.Measures, compute_maximum),
    ],
    ids=["default", "causal", "layers", "trainable-family", "sup", "risk", "measures"],
)
def test_regressor_matches_the_cpu(settings, container, compute_targets, generate_walks, tmp_path):
    X, X_test = generate_walks(200), generate_walks(200)
    errors = {}
    for device in ("cpu", "cuda"):
        model = pl.FNNRegressor(device=device, random_state=0, **settings)
        predicted = model.fit(container(X), compute_targets(X)).predict(container(X_test))
        errors[device] = pl.rmse(compute_targets(X_test), predicted)
    assert errors["cuda"] < 1.25 * errors["cpu"]
    assert {tensor.device.type for tensor in model.network_.state_dict().values()} == {"cpu"}
    pl.save(model, tmp_path / "model")
    assert_array_equal(pl.load(tmp_path / "model").predict(container(X_test)), predicted)


def test_classifier_and_warm_start(generate_walks):
    X, X_test = generate_walks(200), generate_walks(200)
    model = pl.FNNClassifier(device="cuda", warm_start=True, random_state=0)
    for _ in range(2):
        assert model.fit(X, X[:, -1, 0] > 0).score(X_test, X_test[:, -1, 0] > 0) > 0.9


def test_derivative_labels_are_learned(generate_walks):
    X = generate_walks(100)
    model = pl.FNNRegressor("integral", causal=True, device="cuda", random_state=0)
    model.fit(X, X[..., 0] ** 2, vertical=2 * X)
    derivative = np.reshape(model.vertical_derivative(X), X.shape)
    assert np.corrcoef(derivative.ravel(), X.ravel())[0, 1] > 0.95
