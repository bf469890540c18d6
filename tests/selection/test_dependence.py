"""Series, panels, windows and replicates are recognized, and validated accordingly."""

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

from pathlearn import Paths
from pathlearn.preprocessing.inputs import read_input
from pathlearn.preprocessing.targets import NumericTarget
from pathlearn.selection.splitter import Splitter


def create_folds(X, y, causal=False, horizon=None):
    batch = read_input(X, causal)
    _, rows = NumericTarget.fit(y, batch, None)
    return Splitter(causal, horizon=horizon).split_rows(batch.samples, rows, None), rows


def measure_gaps(folds, times):
    """For each split, the time from its last training row to its first test row."""
    return [
        times[test_rows].min() - times[folds.get_training_mask(split)].max()
        for split, test_rows in enumerate(folds.find_test_rows())
    ]


def compute_future_changes(x, horizon):
    changes = np.full(x.shape, np.nan)
    changes[..., :-horizon] = x[..., horizon:] - x[..., :-horizon]
    return changes


@pytest.mark.parametrize("horizon", [1, 7, 30])
def test_stated_horizon_is_the_gap_of_a_series(rng, horizon):
    folds, rows = create_folds(rng.normal(size=900), rng.normal(size=900), True, horizon)
    assert measure_gaps(folds, rows.point_indices) == [horizon] * 5


@pytest.mark.parametrize("has_unlabeled_tail", [False, True])
@pytest.mark.parametrize("horizon", [5, 21, 63])
def test_inferred_horizon_covers_the_overlap_of_the_labels(rng, horizon, has_unlabeled_tail):
    x = rng.standard_t(4, 2_000).cumsum()
    length = 2_000 if has_unlabeled_tail else 2_000 - horizon
    folds, rows = create_folds(x[:length], compute_future_changes(x, horizon)[:length], True)
    assert horizon <= min(measure_gaps(folds, rows.point_indices)) <= 2 * horizon


@pytest.mark.parametrize("is_dated", [False, True])
def test_panel_is_split_by_date(rng, is_dated):
    x = (rng.normal(size=400) + rng.normal(size=(12, 400))).cumsum(axis=1)
    X = Paths(x[..., None], pd.bdate_range("2020", periods=400) if is_dated else None)
    folds, rows = create_folds(X, compute_future_changes(x, 10), causal=True)
    assert min(measure_gaps(folds, rows.point_indices % 400)) >= 10


def test_independent_paths_on_one_grid_are_split_by_path(generate_walks):
    X = generate_walks(200, 60)
    folds, rows = create_folds(X, np.maximum.accumulate(X[..., 0], axis=1), causal=True)
    for test_rows in folds.find_test_rows():
        assert set(np.bincount(rows.sample_indices[test_rows])) == {0, 60}


WINDOW_TRANSFORMS = {
    "raw": lambda X: X,
    "from_start": lambda X: X - X[:, :1],
    "standardized": lambda X: (X - X.mean(1, keepdims=True)) / X.std(1, keepdims=True),
    "rounded": lambda X: X.round(4),
}


@pytest.mark.parametrize("stride", [1, 5])
@pytest.mark.parametrize("transform", WINDOW_TRANSFORMS)
def test_shuffled_windows_are_split_forward_in_time(rng, transform, stride):
    x = 100 + rng.normal(size=1_500).cumsum()
    ends = rng.permutation(np.arange(39, 1_480, stride))
    X = WINDOW_TRANSFORMS[transform](sliding_window_view(x, 40)[ends - 39])
    folds, _ = create_folds(X, x[ends + 20] - x[ends])
    assert min(measure_gaps(folds, ends)) >= 20


def test_windows_of_labeled_recordings_stay_with_their_recording(generate_walks, rng):
    X = sliding_window_view(generate_walks(20, 60)[..., 0], 30, axis=1).reshape(-1, 30)
    folds, _ = create_folds(X, rng.normal(size=20).repeat(31))
    for test_rows in folds.find_test_rows():
        assert set(np.bincount(test_rows // 31, minlength=20)) == {0, 31}


@pytest.mark.parametrize("noise", [0, 0.01])
def test_replicates_are_in_one_fold(generate_walks, rng, noise):
    sample_ids = rng.permutation(np.arange(40).repeat(3))
    X = generate_walks(40)[sample_ids] + noise * rng.normal(size=(120, 20, 1))
    folds, _ = create_folds(X, rng.normal(size=40)[sample_ids])
    for test_rows in folds.find_test_rows():
        assert set(np.bincount(sample_ids[test_rows], minlength=40)) == {0, 3}


def test_independent_samples_are_separate_units(generate_walks, rng):
    folds, _ = create_folds(generate_walks(100), rng.normal(size=100))
    assert not folds.is_forward
    assert folds.unit_ids is None
    assert_array_equal([len(rows) for rows in folds.find_test_rows()], [20] * 5)
