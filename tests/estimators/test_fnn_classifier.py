from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import recall_score

from pathlearn import FNNClassifier

make_classifier = partial(FNNClassifier, max_steps=60, random_state=0)


def test_local_pattern_is_detected_at_any_offset(rng):
    y = rng.choice(["Up", "down"], 160)
    X = 0.3 * rng.normal(size=(160, 120))
    for x, label, start in zip(X, y, rng.integers(0, 110, 160), strict=True):
        x[start : start + 10] += np.linspace(-2, 2, 10) * (1 if label == "Up" else -1)
    model = make_classifier().fit(X[:60], y[:60])
    assert model.score(X[60:], y[60:]) > 0.95
    assert list(model.classes_) == ["Up", "down"]


def test_rare_class_is_calibrated_and_class_weight_raises_recall(generate_walks, rng):
    X = generate_walks(9_000, 6)
    probabilities = expit(1.5 * X[:, -1, 0] - 5.1)
    y = rng.random(9_000) < probabilities
    unweighted = make_classifier().fit(X[:4_000], y[:4_000])
    balanced = make_classifier(class_weight="balanced").fit(X[:4_000], y[:4_000])
    actual = unweighted.predict_proba(X[4_000:])[:, 1]
    assert 0.015 < y.mean() < 0.025
    assert actual.mean() == pytest.approx(probabilities.mean(), rel=0.2)
    assert np.abs(actual - probabilities[4_000:]).mean() < 0.007
    unweighted_recall = recall_score(y[4_000:], unweighted.predict(X[4_000:]))
    balanced_recall = recall_score(y[4_000:], balanced.predict(X[4_000:]))
    assert balanced_recall > unweighted_recall + 0.4


def test_causal_classifier_predicts_a_class_per_time_point(generate_walks, rng):
    X = generate_walks(rng.integers(8, 15, 80))
    y = [[None, np.nan, *("high" if value > 0 else "low" for value in x[2:, 0])] for x in X]
    model = make_classifier(causal=True).fit(X[:60], y[:60])
    assert list(model.classes_) == ["high", "low"]
    assert model.score(X[60:], y[60:]) > 0.95
    probabilities = model.predict_proba([X[0], X[1], X[0][:4]])
    assert_allclose(probabilities[2], probabilities[0][:4], atol=1e-9)
    assert_allclose(probabilities[1].sum(axis=1), 1)
    assert model.start([X[0][:5]]).step(None, X[0][5]) == model.predict(X[:1])[0, 5]


def test_class_weight_with_an_unknown_class_is_rejected(generate_walks):
    with pytest.raises(ValueError, match="class_weight"):
        make_classifier(class_weight={"x": 2}).fit(generate_walks(10), np.arange(10) % 2)
