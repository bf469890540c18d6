import tracemalloc

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import i0, i0e, j0

from pathlearn import Paths, signature_kernel
from pathlearn.kernels.gram import PathPairs


def compute_norm_products(gram):
    return np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))


def compute_normalized_segment_kernel(a, b):
    """``I0(2 sqrt(ab)) / sqrt(I0(2a) I0(2b))``, for parallel segments of lengths a and b."""
    argument = 2 * np.sqrt(a * b)
    return i0e(argument) / np.sqrt(i0e(2 * a) * i0e(2 * b)) * np.exp(argument - a - b)


def embed_in_line(values):
    return np.array(values, float)[None, :, None]


def embed_in_plane(values):
    """A path along a unit vector. With two channels, the shortcut for scalar paths is not used."""
    return np.outer(values, [0.6, 0.8])[None]


@pytest.fixture(params=[embed_in_line, embed_in_plane])
def embed_path(request):
    return request.param


@pytest.mark.parametrize(("a", "b", "expected"), [(1, 1, i0(2)), (5, 5, i0(10)), (5, -5, j0(10))])
def test_kernel_of_two_segments_is_a_bessel_function(embed_path, a, b, expected):
    actual = signature_kernel(embed_path([0, a]), embed_path([0, b]))
    assert_allclose(actual, expected, rtol=0, atol=1e-6 * i0(2 * a))


def test_tree_like_paths_have_kernel_one(embed_path):
    X = [embed_path([0, a, 0])[0] for a in (1, 2, 3)]
    assert_allclose(signature_kernel(X), 1, atol=1e-6)


@pytest.mark.parametrize(("a", "b"), [(400, 401), (1500, 1530)])
def test_normalization_succeeds_where_the_kernel_overflows(embed_path, a, b):
    x, y = embed_path([0, a]), embed_path([0, b])
    with pytest.raises(ValueError, match=r"overflows.*normalize=True"):
        signature_kernel(x, y)
    expected = compute_normalized_segment_kernel(a, b)
    assert_allclose(signature_kernel(x, y, normalize=True), expected, atol=1e-6)


@pytest.mark.parametrize("scale", [0.1, 1, 3])
@pytest.mark.parametrize("bandwidth", [None, [0.5, 2]], ids=["linear", "rbf"])
def test_untruncated_kernel_meets_the_tolerance(generate_walks, scale, bandwidth):
    X = [scale * x for x in generate_walks([1, 2, 4, 9, 36], channels=2)]
    lifted = X if bandwidth is None else naive.lift_paths(X, bandwidth)
    expected = np.array([[naive.compute_kernel(x, y, 30) for y in lifted] for x in lifted])
    norm_products = compute_norm_products(expected)
    for tol in (1e-3, 1e-6, 1e-10):
        gram = signature_kernel(X, bandwidth=bandwidth, tol=tol)
        assert_array_equal(gram, gram.T)
        assert np.abs((gram - expected) / norm_products).max() < tol
    assert_allclose(signature_kernel(X[3:], X[:4], bandwidth=bandwidth), expected[3:, :4], 1e-4)
    normalized = signature_kernel(X, bandwidth=bandwidth, normalize=True)
    assert_allclose(normalized, expected / norm_products, atol=1e-6)
    assert np.linalg.eigvalsh(normalized)[0] > -5e-6
    paired = signature_kernel(X, X[::-1], bandwidth=bandwidth, diagonal=True, tol=1e-10)
    assert_allclose(paired, np.fliplr(expected).diagonal(), 1e-6)


@pytest.mark.parametrize("use_signatures", [True, False], ids=["signatures", "recursion"])
def test_truncated_kernel_matches_naive_signatures(generate_walks, monkeypatch, use_signatures):
    monkeypatch.setattr(PathPairs, "_should_use_signatures", lambda *_: use_signatures)
    monkeypatch.setattr("pathlearn.kernels.explicit.TERMS_PER_BATCH", 250)
    X = generate_walks([1, 2, 40, 70, 5], channels=3)
    weights = [0.5, 1, 0, 2, 3]
    levels = np.array([[naive.compute_kernel_levels(x, y, 4) for y in X] for x in X])
    expected = levels @ weights
    assert_allclose(signature_kernel(X, depth=4, by_level=True), levels.T, atol=1e-11)
    gram = signature_kernel(X, level_weights=weights)
    assert_allclose(gram, expected)
    assert_array_equal(gram, gram.T)
    assert_allclose(signature_kernel(X, level_weights=weights, diagonal=True), expected.diagonal())
    normalized = signature_kernel(X[:2], X, level_weights=weights, normalize=True)
    assert_allclose(normalized, (expected / compute_norm_products(expected))[:2])


def test_truncated_rbf_kernel_with_time_matches_naive_signatures(generate_walks, rng):
    X = generate_walks([3, 6, 1])
    times = [np.sort(rng.random(len(x))) for x in X]
    lifted = naive.lift_paths([np.c_[t, x] for t, x in zip(times, X, strict=True)], [2, 0.5])
    signatures = np.array([naive.compute_signature(path, 3) for path in lifted])
    gram = signature_kernel(Paths(X, times), depth=3, bandwidth=[2, 0.5], add_time=True)
    assert_allclose(gram, 1 + signatures @ signatures.T)


def test_missing_value_code_is_rejected_with_its_sample_index(generate_walks):
    X = generate_walks(4, 30, 2)
    X[2, 9, 0] = -9999
    with pytest.raises(ValueError, match="sample 2 of X add up to"):
        signature_kernel(X)


def test_catastrophic_cancellation_is_rejected_with_its_sample_index(generate_walks):
    X = generate_walks(4, 30, 2)
    X[2, 9:11] = X[2, 8] + [[30, 0], [0, 0]]
    with pytest.raises(ValueError, match=r"rounding error for sample 2 of Y exceeds tol.*Divide"):
        signature_kernel(X[:2], X)


def test_memory_is_subquadratic_in_length(generate_walks):
    length = 3_000
    X = generate_walks(2, length, 2)
    signature_kernel(X)  # Compiles outside the measurement.
    tracemalloc.start()
    signature_kernel(X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < length**2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tol": 0}, "tol"),
        ({"depth": 3, "level_weights": [1, 1]}, "level_weights must be 4"),
        ({"bandwidth": [1, 2, 3]}, "each of the 2 channels"),
        ({"bandwidth": 1, "depth": 30}, "exceeds the limit of 16"),
        ({"Y": np.zeros((1, 3, 1))}, "X has 2 channels and Y has 1"),
        ({"Y": np.zeros((3, 2))}, r"Y\[None\]"),
        ({"by_level": True}, "Set depth"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        signature_kernel(np.zeros((2, 3, 2)), **arguments)


@pytest.mark.parametrize("options", [{}, {"bandwidth": 1}, {"bandwidth": 1, "depth": 3}])
def test_one_long_pair_equals_its_entry_in_a_gram_matrix(generate_walks, options):
    X, Y = generate_walks([203] * 20, channels=2), generate_walks([517], channels=2)
    expected = signature_kernel(X, Y, tol=1e-10, **options)
    assert_allclose(signature_kernel(X[:1], Y, tol=1e-10, **options), expected[:1], atol=1e-9)
    assert_allclose(signature_kernel(X[:2], Y, tol=1e-10, **options), expected[:2], atol=1e-9)


@pytest.mark.parametrize("tol", [1e-2, 1e-5])
@pytest.mark.parametrize("kind", ["line", "zigzag", "spiral and back"])
def test_tolerance_holds_where_the_steps_errors_add_up(kind, tol):
    times = np.linspace(0, 1, 300)
    angles = 150 * (0.5 - np.abs(times - 0.5))
    path = {
        "line": np.c_[times, times],
        "zigzag": np.c_[0.2 * (np.arange(300) % 2), times],
        "spiral and back": 0.15 * np.c_[np.cos(angles), np.sin(angles)],
    }[kind]
    expected = signature_kernel([path, 0.7 * path], tol=1e-11)
    errors = signature_kernel([path, 0.7 * path], tol=tol) - expected
    assert np.abs(errors / compute_norm_products(expected)).max() < tol
