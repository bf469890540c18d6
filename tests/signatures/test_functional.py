from collections import Counter

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from pathlearn import (
    BrownianMotion,
    Paths,
    SignatureFunctional,
    datasets,
    expected_signature,
    shuffle_product,
    signature,
)


@pytest.mark.parametrize("seed", range(5))
def test_shuffle_product_matches_naive_reference(seed):
    rng = np.random.default_rng(seed)
    u, v = (tuple(rng.integers(3, size=rng.integers(5)).tolist()) for _ in range(2))
    assert shuffle_product(u, v) == Counter(naive.list_shuffles(u, v))


def test_arithmetic_is_pointwise(generate_walks, rng):
    X = generate_walks([1, 6, 9], channels=2)
    terms = rng.normal(size=39)
    f = SignatureFunctional.from_terms(terms, 2, 3, 0.5, add_time=True)
    g = SignatureFunctional({("time", 2): 2, 1: -1}, 2, add_time=True)
    assert_allclose(f(X), 0.5 + signature(X, 3, add_time=True) @ terms)
    assert_allclose((1 - np.float64(2) * f * g + g**3 / 4)(X), 1 - 2 * f(X) * g(X) + g(X) ** 3 / 4)
    assert_allclose(f(X, stream=True)[1][[0, -1]], [0.5, f(X)[1]])
    assert str(g) == "-S(1) + 2 S(time,2)"
    assert str(g - g) == "0"
    assert g * f == f * g * 1


def test_channels_are_matched_by_name(generate_walks):
    X = generate_walks(3, 5, 2)
    f = SignatureFunctional({("a", "b"): 1}, ["a", "b"])
    assert_allclose(f(Paths(X[..., ::-1], channels=["b", "a"])), f(X))
    with pytest.raises(ValueError, match="Build both on the same"):
        f + SignatureFunctional({}, 3)
    with pytest.raises(ValueError, match="unknown letter 'c'"):
        SignatureFunctional({("c",): 1}, ["a", "b"])


def test_moments_of_integrated_brownian_motion_match_closed_form():
    integral = SignatureFunctional({(1, 0): 1}, 1, add_time=True)
    law = BrownianMotion(0.5, 4.0, horizon=2.0)
    assert integral.mean(law) == pytest.approx(1)
    assert integral.variance(law) == pytest.approx(32 / 3)
    discrete_law = BrownianMotion(times=np.linspace(0, 1, 5))
    assert integral.variance(discrete_law) == pytest.approx(1 / 3 - 1 / (12 * 16))


def test_expected_signature_on_grid_matches_simulation_and_continuous_limit(rng):
    drift = [0.3, -0.2]
    covariance = [[1, 0.4], [0.4, 0.5]]
    times = np.array([0, 0.2, 1])
    noise = rng.multivariate_normal([0, 0], covariance, (200_000, 3))
    time_steps = np.diff(times, prepend=0)[:, None]
    X = Paths((noise * time_steps**0.5 + time_steps * drift).cumsum(axis=1), times)
    expected = BrownianMotion(drift, covariance, times=times).expected_signature(4, add_time=True)
    assert_allclose(expected_signature(X, 4, add_time=True), expected, atol=0.008)
    fine_grid_law = BrownianMotion(drift, covariance, times=np.linspace(0, 1, 500))
    continuous_limit = BrownianMotion(drift, covariance).expected_signature(4)
    assert_allclose(fine_grid_law.expected_signature(4), continuous_limit, atol=3e-4)


def test_expected_signature_applies_sample_weight():
    X = datasets.brownian(5, 4, 2, random_state=0)
    expected = np.average(signature(X, 3), axis=0, weights=range(5))
    assert_allclose(expected_signature(X, 3, sample_weight=range(5)), expected)


def test_indefinite_covariance_raises():
    with pytest.raises(ValueError, match="no negative eigenvalue"):
        BrownianMotion(0, [[1, 2], [2, 1]])
