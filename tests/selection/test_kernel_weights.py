import numpy as np
import pytest

from pathlearn.selection.kernel.kernel_weights import compute_negative_log_density


@pytest.mark.parametrize("criterion", ["likelihood", "loo"])
def test_loss_gradient_matches_central_differences(rng, criterion):
    gram_factor, direction, y = rng.normal(size=(3, 6, 6))
    gram = gram_factor @ gram_factor.T + np.eye(6)
    perturbation = 1e-6 * (direction + direction.T)
    _, gradient = compute_negative_log_density(gram, y, criterion)
    forward_loss, _ = compute_negative_log_density(gram + perturbation, y, criterion)
    backward_loss, _ = compute_negative_log_density(gram - perturbation, y, criterion)
    expected = (forward_loss - backward_loss) / 2
    assert (gradient * perturbation).sum() == pytest.approx(expected, rel=1e-5)
