import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from pathlearn import (
    chen_product,
    inverse_signature,
    log_signature,
    signature,
    signature_from_log,
    signature_labels,
    signature_size,
)

BASES = ["brackets", "words", "expanded"]


def test_log_signature_matches_closed_form():
    path = np.tri(4, 3, -1)
    expected_brackets = [12, 12, 12, 6, 6, 6, 1, 1, 1, 4, 2, 1, 1, 1]
    expected_words = [12, 12, 12, 6, 6, 6, 1, 1, 1, 4, -2, 1, 1, 1]
    assert_allclose(12 * log_signature(path, 3), expected_brackets)
    assert_allclose(12 * log_signature(path, 3, basis="words"), expected_words)


@pytest.mark.parametrize(("channels", "depth"), [(1, 3), (2, 1), (2, 7), (3, 5), (5, 3)])
@pytest.mark.parametrize("lengths", [[1, 2, 5, 9], [150, 160]], ids=["short", "long"])
def test_each_basis_matches_naive_reference(generate_walks, channels, depth, lengths):
    X = generate_walks(lengths, channels=channels)
    words = naive.list_lyndon_words(channels, depth)
    actual = {basis: log_signature(X, depth, basis=basis) for basis in BASES}
    for sample, path in enumerate(X):
        expected = naive.compute_expanded_log_signature(path, depth)
        assert_allclose(actual["expanded"][sample], expected, atol=1e-11)
        levels = naive.split_levels(expected, channels, depth)
        expected_words = [levels[len(word)][word] for word in words]
        assert_allclose(actual["words"][sample], expected_words, atol=1e-11)
        expansion = [np.zeros_like(level) for level in levels]
        for coefficient, word in zip(actual["brackets"][sample], words, strict=True):
            expansion[len(word)] += coefficient * naive.expand_bracket(word, channels)
        assert_allclose(naive.flatten_levels(expansion), expected, atol=1e-11)


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_signature_from_log_inverts_log_signature(generate_walks, basis, dtype, tolerance):
    X = generate_walks(7, 9, 3).astype(dtype)
    log_terms = log_signature(X, 4, basis=basis, stream=True)
    round_trip = signature_from_log(log_terms, 3, 4, basis=basis)
    assert log_terms.dtype == round_trip.dtype == dtype
    assert log_terms.shape[2] == signature_size(3, 4, basis=basis)
    assert log_terms.shape[2] == len(signature_labels(3, 4, basis=basis))
    assert_allclose(round_trip, signature(X, 4, stream=True), atol=tolerance)


def test_long_path_round_trips_through_log_signature(generate_walks):
    x = generate_walks(1, 30_000, 3)[0]
    assert_allclose(signature_from_log(log_signature(x, 4), 3, 4), signature(x, 4), atol=1e-11)


def test_product_and_inverse_match_concatenated_and_reversed_paths(generate_walks):
    X = generate_walks(5, 12, 3)
    expected = signature(X, 4)
    left, right = signature(X[:, :5], 4), signature(X[:, 4:], 4)
    assert_allclose(chen_product(left, right, 3, 4), expected, atol=1e-12)
    assert_allclose(chen_product(left[:, None], right, 3, 4)[2, 2], expected[2], atol=1e-12)
    assert_allclose(inverse_signature(expected, 3, 4), signature(X[:, ::-1], 4), atol=1e-12)


def test_invalid_input_raises():
    with pytest.raises(ValueError, match='basis must be "brackets"'):
        log_signature(np.eye(2), 2, basis="hall")
    with pytest.raises(ValueError, match="give 6 terms"):
        chen_product(np.zeros(7), np.zeros(6), 2, 2)
    with pytest.raises(ValueError, match="too many terms"):
        log_signature(np.eye(2), 18)
    with pytest.raises(ValueError, match="NaN in sample 0"):
        log_signature(np.array([[0, 0], [np.nan, 1], [2, 2]]), 3)
