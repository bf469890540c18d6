import numpy as np
import pytest
from numpy.testing import assert_allclose

from pathlearn import error_profile, rmse, sup_error


def test_errors_are_divided_by_psi_and_ignore_unlabeled_entries():
    y_true = [[1, np.nan], [2, 5]]
    y_pred = [[0, 9], [0, 1]]
    assert rmse(y_true, y_pred) == pytest.approx(7**0.5)
    assert rmse(y_true, y_pred, psi=[1, 2]) == pytest.approx(2**0.5)
    assert sup_error(y_true, y_pred) == 4
    assert sup_error(y_true, y_pred, psi=[1, 2]) == 2


def test_rmse_accepts_ragged_targets_with_psi_per_point():
    assert rmse([[1], [2, 4]], [[0], [0, 0]], psi=[[1], [2, 4]]) == pytest.approx(1)


def test_mismatched_shapes_are_rejected():
    with pytest.raises(ValueError, match="differ in shape"):
        rmse([1, 2], [[1, 2], [3, 4]])


def test_error_profile_bins_entries_by_log_psi():
    profile = error_profile([7, 3, -1, -4], [0, 0, 0, 0], log_psi=[9, 1, 7, 2], bins=2)
    assert_allclose(profile.log_psi, [1.5, 8])
    assert_allclose(profile.entries, [2, 2])
    assert_allclose(profile.rmse, [12.5**0.5, 5])
    assert_allclose(profile.largest, [4, 7])
