"""Chosen terms, and the accuracy of each term."""

from fractions import Fraction
from itertools import product

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from pathlearn import Paths, log_signature, signature


def list_words(channels, depth):
    return [word for k in range(1, depth + 1) for word in product(range(channels), repeat=k)]


def compute_exact_term(path, word):
    terms = [Fraction(1)] + [Fraction(0)] * len(word)
    for step in np.diff(np.vectorize(Fraction)(path.astype(float)), axis=0):
        for level in range(len(word), 0, -1):
            carry = terms[0]
            for k in range(1, level + 1):
                carry = carry * step[word[k - 1]] / (level - k + 1) + terms[k]
            terms[level] = carry
    return float(terms[-1])


@pytest.mark.parametrize(("channels", "depth"), [(1, 3), (2, 7), (4, 3)])
def test_chosen_words_are_terms_of_the_signature(generate_walks, rng, channels, depth):
    X = generate_walks([1, 2, 90, 7, 200], channels=channels)
    all_words = list_words(channels, depth)
    indices = rng.integers(len(all_words), size=12)
    words = [all_words[index] for index in indices]
    expected = [naive.compute_prefix_signatures(x, depth)[:, indices] for x in X]
    assert_allclose(signature(X, depth, words=words), [rows[-1] for rows in expected], atol=1e-12)
    for actual, rows in zip(signature(X, depth, words=words, stream=True), expected, strict=True):
        assert_allclose(actual, rows[1:], atol=1e-12)


def test_word_of_a_signature_too_large_to_store(generate_walks):
    (path,) = generate_walks(1, 12, 300)
    word = (299, 0, 17) * 7
    assert_allclose(signature(path, 30, words=[word]), [compute_exact_term(path, word)])


def test_words_take_channel_names(generate_walks):
    X = Paths(generate_walks(2, 5, 2), channels=["bid", "ask"])
    actual = signature(X, 2, add_time=True, words=["bid", ("ask", "time")])
    assert_allclose(actual, signature(X, 2, add_time=True)[:, [1, 9]])


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "list of tuples"), ([(0, 0, 0)], "depth=2"), ([(2,)], "from 0 to 1"), ([()], "from 1")],
)
def test_invalid_words_are_rejected(words, message):
    with pytest.raises(ValueError, match=message):
        signature(np.zeros((3, 2)), 2, words=words)


def generate_cancelling_path(kind, rng):
    """Paths on which the shuffle identity loses most digits of some terms."""
    times = np.linspace(0, 1, 200)
    noise = rng.normal(size=200).cumsum()
    if kind == "late jump":
        return np.c_[times, (times > 0.985) + 1e-6 * noise]
    if kind == "late growth":
        return np.c_[np.minimum(times, 0.3) + 1e-5 * times, np.exp(40 * (times - 1))]
    first = 1 + 1e-2 * times + 77.7 * (np.arange(200) == 9)  # An outlier, before the other moves.
    return np.c_[first, np.maximum(times - 0.5, 0)]


@pytest.mark.parametrize("kind", ["late jump", "late growth", "outlier"])
@pytest.mark.parametrize(("dtype", "depth"), [(np.float64, 6), (np.float64, 8), (np.float32, 4)])
def test_no_term_is_far_less_accurate_than_the_recursion(generate_walks, rng, kind, dtype, depth):
    X = generate_walks(11, 200, 2).astype(dtype)
    X[5] = generate_cancelling_path(kind, rng)
    actual, recursion = signature(X, depth), signature(X, depth, stream=True)[:, -1]
    differences = np.abs(actual[5] - recursion[5]) / (np.abs(recursion[5]) + np.finfo(dtype).tiny)
    words = list_words(2, depth)
    for index in np.argsort(-differences)[:3]:
        expected = compute_exact_term(X[5], words[index])
        error = max(abs(recursion[5, index] - expected), np.finfo(dtype).eps * abs(expected))
        assert abs(actual[5, index] - expected) <= 1e4 * error
    assert_allclose(actual, recursion, atol=1e3 * np.finfo(dtype).eps, rtol=1e-3)
    logs = log_signature(X, depth, stream=True)[:, -1]
    assert_allclose(log_signature(X, depth), logs, atol=1e3 * np.finfo(dtype).eps, rtol=1e-3)
