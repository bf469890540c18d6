import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import Rows
from pathlearn.solvers.design_matrix import TableDesign
from pathlearn.solvers.ridge import solve_ridge
from pathlearn.solvers.ridge_validation import RidgeSettings

PENALTIES = np.logspace(2, -4, 13)


def fit_reference(features, y, weights, penalty):
    return Ridge(alpha=penalty * weights.sum(), solver="svd").fit(features, y, weights)


@pytest.mark.parametrize("share_penalty", [False, True])
@pytest.mark.parametrize("feature_count", [8, 45], ids=["moment_space", "sample_space"])
def test_ridge_equals_naive_cross_validation(rng, feature_count, share_penalty):
    features = 3 + rng.normal(size=(30, feature_count))
    weights = rng.uniform(0.2, 2, 30)
    y = features[:, :2] + rng.normal(size=(30, 2)) * [0.1, 3]
    folds = Folds.from_fold_ids(np.arange(30) % 3, 3)
    design = TableDesign(features, Rows(np.arange(30), np.arange(30), y, weights), folds, 1)
    fit = solve_ridge(design, RidgeSettings(PENALTIES, share_penalty))
    assert (fit.sample_space is not None) == (feature_count > 30)

    held_out = np.empty((len(PENALTIES), 30, 2))
    for index, penalty in enumerate(PENALTIES):
        for split, test in enumerate(folds.find_test_rows()):
            train = folds.get_training_mask(split)
            reference = fit_reference(features[train], y[train], weights[train], penalty)
            held_out[index, test] = reference.predict(features[test])
    errors = np.average((held_out - y) ** 2, axis=1, weights=weights)
    best = [errors.sum(axis=1).argmin()] * 2 if share_penalty else errors.argmin(axis=0)
    assert_allclose(fit.penalty, PENALTIES[best])
    assert_allclose(fit.validation_error, errors[best, [0, 1]])
    test_rows = np.concatenate(folds.find_test_rows())
    expected_held_out = held_out[best, :, [0, 1]].T[test_rows]
    assert_allclose(fit.predict_held_out(features, folds), expected_held_out, atol=1e-7)
    reference = fit_reference(features, y, weights, PENALTIES[best])
    assert_allclose(fit.readout.coefficients, reference.coef_.T, atol=1e-7)
    assert_allclose(fit.readout.intercept, reference.intercept_, atol=1e-7)
