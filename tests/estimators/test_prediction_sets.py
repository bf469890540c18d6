import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import softmax
from sklearn.base import is_classifier, is_regressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.svm import LinearSVC

from pathlearn import ConformalBands, SignatureClassifier, SignatureRegressor, load, save
from pathlearn.errors import InputError, InputTypeError

CLASSES = np.array(["down", "flat", "up"])


def draw_classes(rng, signal):
    logits = 2 * signal[..., None] * np.array([-1, 0, 1])
    thresholds = softmax(logits, axis=-1).cumsum(axis=-1)[..., :-1]
    return CLASSES[(rng.uniform(size=signal.shape)[..., None] > thresholds).sum(axis=-1)]


def holds_class(sets, y):
    return (sets & (y[..., None] == CLASSES)).any(axis=-1)


@pytest.mark.parametrize("sample_count", [40, 400])
def test_sets_hold_the_true_class_at_the_level(generate_walks, rng, sample_count):
    coverages, sizes = [], []
    for _ in range(40):
        X = generate_walks(sample_count + 300, 3)[..., 0]
        y = draw_classes(rng, X[:, -1])
        sets = ConformalBands(LogisticRegression(), 0.85).fit(X[300:], y[300:]).predict_set(X[:300])
        coverages.append(holds_class(sets, y[:300]).mean())
        sizes.append(sets.sum(axis=1))
    assert 0.83 < np.mean(coverages) < (0.93 if sample_count == 40 else 0.88)
    assert np.min(sizes) == 1
    assert 1.3 < np.mean(sizes) < 2.3


def test_bands_behave_as_their_classifier(generate_walks, rng, tmp_path):
    X = generate_walks(200, 4)
    y = draw_classes(rng, X[:, -1, 0])
    bands = ConformalBands(SignatureClassifier(1), 0.9).fit(X, y)
    assert is_classifier(bands)
    assert bands.guaranteed_
    assert_array_equal(bands.classes_, CLASSES)
    assert_array_equal(bands.predict(X), CLASSES[bands.predict_proba(X).argmax(axis=1)])
    assert bands.score(X, y) == pytest.approx(np.mean(bands.predict(X) == y))
    assert cross_val_score(bands, X, y, cv=2, scoring="neg_log_loss").min() > -np.log(3)
    save(bands, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_set(X), bands.predict_set(X), strict=True)
    assert bands.predict_set(np.full((1, 4, 1), np.nan)).all()
    with pytest.raises(InputError, match="predict_set"):
        bands.predict_interval(X)


def test_regressors_and_classifiers_without_probabilities_have_no_sets(generate_walks):
    X = generate_walks(100, 4)[..., 0]
    bands = ConformalBands(SignatureRegressor(1)).fit(X, X[:, -1])
    assert is_regressor(bands)
    assert not hasattr(bands, "predict_proba")
    assert not hasattr(bands, "classes_")
    with pytest.raises(InputError, match="predict_interval"):
        bands.predict_set(X)
    with pytest.raises(InputTypeError, match="predict_proba"):
        ConformalBands(LinearSVC()).fit(X, X[:, -1] > 0)


def test_causal_sets_hold_entire_paths(generate_walks, rng):
    X = generate_walks(3_000, 3)
    y = draw_classes(rng, 2 * X[..., 0])
    bands = ConformalBands(SignatureClassifier(1, causal=True), 0.8).fit(X[:2_000], y[:2_000])
    sets = bands.predict_set(X[2_000:])
    assert sets.shape == (1_000, 3, 3)
    assert holds_class(sets, y[2_000:]).all(axis=1).mean() == pytest.approx(0.8, abs=0.05)


def test_sets_on_a_series_adapt_to_later_labels(rng):
    x = rng.normal(size=4_000)
    y = draw_classes(rng, x * np.repeat([3, 0.3], [1_000, 3_000]))
    bands = ConformalBands(SignatureClassifier(1, causal=True), 0.9).fit(x[:1_000], y[:1_000])
    assert not bands.guaranteed_
    assert holds_class(bands.predict_set(x), y)[1_000:].mean() < 0.7
    assert holds_class(bands.predict_set(x, y), y)[1_000:].mean() == pytest.approx(0.9, abs=0.02)
