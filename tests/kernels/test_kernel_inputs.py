"""The integral lift and the downsampling that the Gaussian process applies to its input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pathlearn import Paths
from pathlearn.data.resampling import downsample_paths
from pathlearn.kernels.gram import PathPairs
from pathlearn.kernels.lifted import append_masses
from pathlearn.kernels.static_kernel import INTEGRAL


def test_first_level_of_the_integral_lift_is_a_double_integral(generate_walks):
    X = generate_walks(2, 5, 2)
    times = np.array([0, 0.1, 0.5, 0.6, 1])
    quadrature_weights = np.convolve(np.diff(times), [0.5, 0.5])
    rbf_gram = np.exp(-np.square(X[0][:, None] - X[1]).sum(axis=2) / 2)
    levels = PathPairs(append_masses(Paths(X, times)), None, INTEGRAL, 1).compute_levels(1)
    assert levels[0, 0, 1] == pytest.approx(quadrature_weights @ rbf_gram @ quadrature_weights)


def test_downsampling_preserves_lines_and_short_paths():
    times = np.linspace(2, 3, 1_001)
    actual = downsample_paths(Paths([3 * times, times[:4]], [times, times[:4]]), 11)
    assert_allclose(actual.values[:, 0], np.r_[3 * times[::100], times[:4]])
    assert_allclose(actual.times, np.r_[times[::100], times[:4]])
