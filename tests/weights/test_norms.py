import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from pathlearn import Fields, Inputs, Measures, Paths, Scenarios, Weight, holder_norm, p_variation


def test_norms_match_closed_forms():
    assert p_variation([0, 1, 2, 3], 2) == pytest.approx(3)
    assert p_variation([0, 1, 0, 1], 2) == pytest.approx(3**0.5)
    assert holder_norm(Paths([2, 3, 3], times=[0, 0.25, 1]), 0.5) == pytest.approx([4])
    assert holder_norm([-2.0], 0.5) == p_variation([-2.0] * 50, 2) == 2


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize(("alpha", "p"), [(0.4, 2.1), (1, 1), (0.05, 7), (0.9, 1.2)])
def test_norms_match_the_naive_implementations(generate_walks, rng, channel_count, alpha, p):
    X = generate_walks([1, 2, 8, 9, 17, 70, 130], channels=channel_count)
    X.append(np.sin(np.linspace(0, 9, 100)[:, None] + np.arange(channel_count)))
    times = [rng.exponential(size=len(x)).cumsum() for x in X]
    paths = Paths(X, times)
    expected = [naive.compute_holder_norm(x, t, alpha) for x, t in zip(X, times, strict=True)]
    assert_allclose(holder_norm(paths, alpha), expected, rtol=1e-12)
    assert_allclose(p_variation(paths, p), [naive.compute_p_variation(x, p) for x in X], rtol=1e-12)
    x, t = X[5], times[5]
    prefix_lengths = range(1, len(x) + 1)
    expected = [
        naive.compute_holder_norm(x[:length], t[:length], alpha) for length in prefix_lengths
    ]
    assert_allclose(holder_norm(paths, alpha, stream=True)[5], expected, rtol=1e-12)
    expected = [naive.compute_p_variation(x[:length], p) for length in prefix_lengths]
    assert_allclose(p_variation(paths, p, stream=True)[5], expected, rtol=1e-12)


def test_p_variation_is_the_maximum_over_all_partitions(generate_walks):
    X = generate_walks(5, 10, 2)
    assert_allclose(
        p_variation(X, 2.5), [naive.compute_p_variation_by_partitions(x, 2.5) for x in X]
    )


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_norms_are_homogeneous_at_extreme_scales(generate_walks, scale):
    X = generate_walks(3, 40, 2)
    assert_allclose(p_variation(X * scale, 4), scale * p_variation(X, 4))
    assert_allclose(holder_norm(X * scale, 0.4), scale * holder_norm(X, 0.4))


@pytest.mark.parametrize(("channel_count", "depth"), [(1, 2), (2, 2), (3, 3), (2, 3), (2, 4)])
def test_rough_prefix_norms_match_naive_distances(generate_walks, rng, channel_count, depth):
    length = 130
    times = np.cumsum(5 + rng.random(length))
    # The path has loops, so that the higher levels dominate the increments.
    loops = np.sin(np.arange(length)[:, None] + 1.5 * np.arange(channel_count))
    x = 0.3 * generate_walks(1, length, channel_count)[0] + loops
    p = depth + 0.9
    alpha = 1 / p
    distances = naive.compute_rough_distances(x, depth)
    ratios = distances / np.maximum(times - times[:, None], 1e-9) ** alpha
    power_sums = np.zeros(length)
    for end in range(1, length):
        power_sums[end] = (power_sums[:end] + distances[:end, end] ** p).max()
    initial_norm = np.linalg.norm(x[0])
    expected_holder = initial_norm + np.maximum.accumulate(ratios.max(axis=0))
    expected_variation = initial_norm + power_sums ** (1 / p)

    paths = Paths([x, x], times)
    assert_allclose(holder_norm(paths, alpha, rough=True, stream=True)[1], expected_holder)
    assert_allclose(p_variation(paths, p, rough=True, stream=True)[1], expected_variation)
    combined_norms = Weight(alpha=alpha, p=p, rough=True).size(paths)
    assert_allclose(combined_norms, expected_holder[-1] + expected_variation[-1] - initial_norm)
    if channel_count > 1:  # On this path, an implementation that ignores `rough` fails.
        assert expected_holder[-1] > holder_norm(paths, alpha)[0] + 0.01


@pytest.mark.parametrize("alpha", [0.5, 1])
def test_holder_norm_of_a_field_matches_pairwise_distances(rng, alpha):
    positions = rng.random((300, 2))
    values = np.sin(4 * positions @ rng.normal(size=(2, 2)))
    expected = np.linalg.norm(values[0]) + (pdist(values) / pdist(positions) ** alpha).max()
    assert_allclose(Weight(alpha=alpha).size(Fields([values, values], positions)), expected)


def test_weight_matches_its_formula(generate_walks):
    X = generate_walks(4, 30, 2)
    times = np.linspace(0, 1, 30)
    prefix_holder = np.array(
        [[naive.compute_holder_norm(x[:end], times[:end], 0.4) for end in range(1, 31)] for x in X]
    )
    holder = prefix_holder[:, -1]
    variation = np.array([naive.compute_p_variation(x, 2.1) for x in X])
    assert_allclose(Weight()(X), np.exp(0.01 * holder**3))
    assert_allclose(Weight()(X, stream=True), np.exp(0.01 * prefix_holder**3))
    assert_allclose(Weight("p_variation", p=2.1, beta=2, gamma=1).log(X), 2 * variation)
    combined_norms = holder + variation - np.linalg.norm(X[:, 0], axis=1)
    assert_allclose(Weight(p=2.1).log(X), 0.01 * combined_norms**3)


def test_log_weight_is_finite_where_the_weight_overflows():
    assert Weight().log([0, 1000]) == pytest.approx(1e7)
    assert Weight()([0, 1000]) == np.inf


def test_norms_of_measures_scenarios_and_inputs_match_closed_forms():
    weight = Weight(beta=1, gamma=1)
    measure = Measures([[[3, 4], [0, 1]]], masses=[[0.5, -2]])
    assert weight.log(measure) == pytest.approx([0.5 * 26 + 2 * 2])
    assert weight.log(Scenarios([[1, -3]], [0.75, 0.25])) == pytest.approx([3**0.5])
    assert weight.log(Inputs(measure, Paths([1, 3]))) == pytest.approx([17 + 3])


def test_lp_norms_of_vectors_match_closed_forms():
    assert_allclose(Weight("lp").size([[3, 4], [0, 2]]), [5, 2])
    assert_allclose(Weight("lp", p=1).size([[3, -4]], stream=True), [[3, 7]])


def test_point_weight_is_integrated_against_absolute_masses():
    weight = Weight(point_weight=lambda points: np.exp(points[:, 0]))
    assert_allclose(weight.size(Measures([np.array([0.0, 1])], [[1, -2]])), 1 + 2 * np.e)


def test_scaled_weight_is_invariant_to_units(generate_walks):
    X = generate_walks(21)
    assert_allclose(Weight().scaled_to(1e4 * X)(1e4 * X), Weight().scaled_to(X)(X))
    assert np.median(Weight().scaled_to(X).log(X)) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: holder_norm(np.zeros((4, 9)), 0.4), r"X\[:, :, None\].*X\[None\]"),
        (lambda: holder_norm([0, np.nan], 0.4), "Paths.fill"),
        (lambda: holder_norm([0, 1], 0), "alpha"),
        (lambda: p_variation([0, 1], 0.5), "p must"),
        (lambda: Weight("p_variation"), "p must"),
        (lambda: Weight("sup"), "norm"),
        (lambda: Weight(beta=-1), "beta"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call()
