import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GroupKFold

from pathlearn import TimeBlocks
from pathlearn.preprocessing.encoder import LabeledData
from pathlearn.preprocessing.inputs import read_input
from pathlearn.preprocessing.targets import NumericTarget
from pathlearn.selection.holdout import hold_out
from pathlearn.selection.splitter import Splitter


def split_validation_rows(X, y, causal=False, groups=None, cv=None, stratify=False):
    """Return the validation rows of each split."""
    batch = read_input(X, causal)
    _, rows = NumericTarget.fit(y, batch, None)
    folds = Splitter(causal, stratify, cv).split_rows(batch.samples, rows, groups)
    return [rows[indices] for indices in folds.find_test_rows()]


@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_all_rows_of_a_group_are_in_one_fold(generate_walks, cv):
    X = generate_walks(30, 6)
    groups = np.arange(30) // 3
    folds = split_validation_rows(X, X[..., 0], causal=True, groups=groups, cv=cv)
    assert sum(map(len, folds)) == 180
    for rows in folds:
        assert set(np.bincount(groups[rows.sample_indices])) == {0, 18}


def test_stratified_folds_preserve_class_proportions(generate_walks):
    y = np.eye(2)[(np.arange(100) % 10 == 0).astype(int)]
    folds = split_validation_rows(generate_walks(100), y, stratify=True)
    assert [rows.y.sum(axis=0).tolist() for rows in folds] == [[18, 2]] * 5


def test_duplicate_samples_are_in_one_fold(generate_walks):
    folds = split_validation_rows(np.tile(generate_walks(20), (2, 1, 1)), np.zeros(40))
    assert sum(map(len, folds)) == 40
    for rows in folds:
        assert set(np.bincount(rows.sample_indices % 20)) == {0, 2}


def test_holdout_keeps_duplicate_samples_on_one_side(generate_walks):
    data = LabeledData(np.tile(generate_walks(40), (3, 1, 1)), np.tile(np.arange(40), 3))
    holdout = hold_out(data, Splitter(causal=False), 0.25, min_test_count=5, seed=0)
    assert not set(holdout.train.y) & set(holdout.test.y)
    assert (holdout.unit_count, len(holdout.test.y)) == (10, 30)
    assert set(holdout.test.y[holdout.representatives]) == set(holdout.test.y)


def test_holdout_separates_duplicates_if_too_few_samples_are_distinct(generate_walks):
    data = LabeledData(np.tile(generate_walks(12), (10, 1, 1)), np.arange(120))
    assert hold_out(data, Splitter(causal=False), 0.25, min_test_count=19, seed=0).unit_count == 30


def test_holdout_of_a_series_is_its_end_after_a_gap(generate_walks):
    X = generate_walks(1, 100)
    holdout = hold_out(LabeledData(X, X[..., 0]), Splitter(causal=True, horizon=5), 0.2, 1, seed=0)
    assert_array_equal(np.flatnonzero(np.isfinite(holdout.test.y[0])), np.arange(80, 100))
    assert_array_equal(np.flatnonzero(np.isfinite(holdout.train.y[0])), np.arange(76))


def test_single_series_is_tested_on_consecutive_later_blocks(generate_walks):
    X = generate_walks(1, 100)
    folds = split_validation_rows(X, X[..., 0], causal=True)
    assert len(folds) == 5
    tested_points = np.concatenate([rows.point_indices for rows in folds])
    assert 25 <= tested_points[0] <= 30
    assert_array_equal(tested_points, np.arange(tested_points[0], 100))


def test_time_blocks_apply_gap_and_forward():
    def list_splits(splitter):
        return [(list(train), list(test)) for train, test in splitter.split(np.zeros(9))]

    assert list_splits(TimeBlocks(3, gap=1))[1] == ([0, 1, 7, 8], [3, 4, 5])
    assert list_splits(TimeBlocks(2, forward=True)) == [
        ([0, 1, 2], [3, 4, 5]),
        ([0, 1, 2, 3, 4, 5], [6, 7, 8]),
    ]
    with pytest.raises(ValueError, match=r"9 time points.*n_splits"):
        list_splits(TimeBlocks(10))
