from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import Rows
from pathlearn.solvers.base import Task
from pathlearn.solvers.ridge_task import solve_gram_task, solve_table_task

ROW_COUNT = 24
PENALTIES = np.array([3.0, 0.1, 1e-3])


def refit_without_each_unit(features, y, weights, unit_ids, penalty):
    predictions = np.full(len(y), np.nan)
    is_labeled = ~np.isnan(y)
    for unit in np.unique(unit_ids[is_labeled]):
        train, test = is_labeled & (unit_ids != unit), is_labeled & (unit_ids == unit)
        ridge = Ridge(penalty * weights[is_labeled].sum())
        ridge.fit(features[train], y[train], weights[train])
        predictions[test] = ridge.predict(features[test])
    return predictions


@pytest.mark.parametrize("feature_count", [5, 60])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_left_out_predictions_equal_refits(feature_count, is_grouped, rng):
    features = rng.normal(2, 1, size=(ROW_COUNT, feature_count))
    y = features[:, :2] + rng.normal(size=(ROW_COUNT, 2)) * [0.01, 2]
    y[[3, 8], 1] = np.nan
    weights, indices = rng.uniform(0.5, 2, ROW_COUNT), np.arange(ROW_COUNT)
    unit_ids = rng.integers(10, size=ROW_COUNT) if is_grouped else indices
    folds = replace(
        Folds.from_fold_ids(unit_ids % 3, 3),
        unit_ids=unit_ids if is_grouped else None,
        has_exchangeable_units=True,
    )
    task = Task(Rows(indices, indices, y, weights), folds, False, False)
    readout, outputs = solve_table_task(features, task, PENALTIES, 1)
    gram = features @ features.T
    gram_readout, gram_outputs = solve_gram_task(gram, task, PENALTIES)
    assert_allclose(gram_outputs, outputs, atol=1e-7)
    assert_allclose(
        gram_readout.compute_outputs(gram), readout.compute_outputs(features), atol=1e-7
    )
    order = np.concatenate(folds.find_test_rows())
    for labels, actual in zip(y.T, outputs.T, strict=True):
        refits = [
            refit_without_each_unit(features, labels, weights, unit_ids, p) for p in PENALTIES
        ]
        expected = min(refits, key=lambda refit: np.nansum(np.abs(refit[order] - actual)))
        assert_allclose(actual, np.nan_to_num(expected[order]), atol=1e-7)
        errors = [np.nansum(weights * (refit - labels) ** 2) for refit in (expected, *refits)]
        assert errors[0] < 1.2 * min(errors)


def test_noise_is_not_interpolated_when_features_are_nearly_as_many_as_rows(rng):
    indices, errors = np.arange(ROW_COUNT), []
    folds = replace(Folds.from_fold_ids(indices % 3, 3), has_exchangeable_units=True)
    for _ in range(100):
        features, y = rng.normal(size=(500, ROW_COUNT - 2)), rng.normal(size=(500, 1))
        task = Task(Rows(indices, indices, y[indices], np.ones(ROW_COUNT)), folds, False, False)
        readout, _ = solve_table_task(features[indices], task, np.logspace(2, -12, 29), 1)
        errors.append(np.mean((readout.compute_outputs(features) - y)[ROW_COUNT:] ** 2))
    assert np.quantile(errors, 0.95) < 2  # Interpolation gives 20 or more.
