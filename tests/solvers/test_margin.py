import numpy as np
import pytest

from pathlearn.solvers.margin import Margin


def sum_blocks(y, predictions):
    """Gains and changes relative to the constant 0, for arrays (blocks, rows, outputs)."""
    return (y**2 - (y - predictions) ** 2).sum(axis=1), (predictions**2).sum(axis=1)


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_useless_predictions_pass_at_the_stated_rate(rng, confidence):
    y, predictions = rng.normal(size=(2, 10, 20, 4_000))
    is_clear = Margin(confidence).find_clear_gains(*sum_blocks(y, 1e-3 * predictions))
    assert is_clear.mean() == pytest.approx(1 - confidence, abs=0.02)


def test_exact_predictions_pass_although_the_signal_is_in_one_block(rng):
    y = rng.normal(size=(10, 20, 1)) * np.r_[100, np.ones(9)][:, None, None]
    assert Margin(0.9999).find_clear_gains(*sum_blocks(y, y)).all()


def test_pooled_outputs_share_one_decision(rng):
    y = rng.normal(size=(10, 20, 2))
    sums = sum_blocks(y, y * [1, -0.1])
    assert Margin(0.95).find_clear_gains(*sums).tolist() == [True, False]
    assert Margin(0.95, pool_outputs=True).find_clear_gains(*sums).tolist() == [True, True]
