from itertools import combinations, permutations, product

import naive
import numpy as np
import pytest
import torch

from pathlearn import mmd, mmd_test, nn


def compute_naive_gram(paths, depth):
    return np.array(
        [[naive.compute_kernel_levels(x, y, depth).sum() for y in paths] for x in paths]
    )


def compute_naive_mmd(gram, x_indices):
    y_indices = [index for index in range(len(gram)) if index not in x_indices]
    xx_mean = np.mean([gram[pair] for pair in permutations(x_indices, 2)])
    yy_mean = np.mean([gram[pair] for pair in permutations(y_indices, 2)])
    xy_mean = np.mean([gram[pair] for pair in product(x_indices, y_indices)])
    return xx_mean + yy_mean - 2 * xy_mean


def test_mmd_matches_the_unbiased_estimator(generate_walks):
    paths = generate_walks(11, 6, 2)
    expected = compute_naive_mmd(compute_naive_gram(paths, 2), range(4))
    assert mmd(paths[:4], paths[4:], depth=2) == pytest.approx(expected)


@pytest.mark.parametrize(("x_count", "y_count"), [(2, 2), (3, 5)])
def test_p_value_matches_the_enumeration_of_all_splits(generate_walks, x_count, y_count):
    paths = generate_walks(x_count + y_count, 6, 2)
    gram = compute_naive_gram(paths, 2)
    observed = compute_naive_mmd(gram, range(x_count))
    splits = combinations(range(len(paths)), x_count)
    statistics = np.array([compute_naive_mmd(gram, x_indices) for x_indices in splits])
    expected = np.mean(statistics >= observed - 1e-9)
    kernel = {"depth": 2, "add_time": False, "normalize": False, "bandwidth": None}
    result = mmd_test(paths[:x_count], paths[x_count:], permutations=9999, random_state=0, **kernel)
    assert result.statistic == pytest.approx(observed)
    assert result.p_value == pytest.approx(expected, abs=0.02)  # At least 4 standard errors.


def test_separated_sets_get_the_minimum_p_value(generate_walks):
    # Only the true split separates the drifts, and a permutation draws it with probability 1e-11.
    drift = np.linspace(0, 20, 10)[:, None]
    X = generate_walks(20, 10, 2)
    Y = generate_walks(20, 10, 2) + drift
    assert mmd_test(X, Y, depth=1, permutations=199, random_state=0).p_value == 1 / 200


@pytest.mark.parametrize("length", [22, 150])
def test_default_test_tells_walks_from_their_chords_in_any_units(rng, length):
    walks = rng.standard_t(3, size=(50, length, 1)).cumsum(axis=1) / 100
    walks -= walks[:, :1]
    chords = walks[:, -1:] * np.linspace(0, 1, length)[:, None]
    result = mmd_test(walks, chords, random_state=0)
    assert result.p_value <= 0.01
    rescaled = mmd_test(torch.tensor(273 + 1e4 * walks), 273 + 1e4 * chords, random_state=0)
    assert rescaled == pytest.approx(result)


def test_default_test_has_its_nominal_size(rng):
    def compute_p_value():
        paths = rng.standard_t(2, size=(12, 5, 2)).cumsum(axis=1) * [1e-3, 1e3]
        return mmd_test(paths[:4], paths[4:], permutations=19, random_state=rng).p_value

    p_values = np.array([compute_p_value() for _ in range(400)])
    assert np.mean(p_values <= 0.25) == pytest.approx(0.25, abs=0.07)  # 3 standard errors.


def test_losses_match_the_naive_estimators(generate_walks):
    paths = generate_walks(7, 5, 2)
    gram = compute_naive_gram(paths, 2)
    X, Y = torch.tensor(paths).split([4, 3])
    score, loss = nn.KernelScore(2, add_time=False), nn.MMDLoss(2, add_time=False)

    def compute_naive_score(draws, targets):
        xx_mean = np.mean([gram[pair] for pair in permutations(draws, 2)])
        return xx_mean - 2 * np.mean([gram[pair] for pair in product(draws, targets)])

    assert loss(X, Y).item() == pytest.approx(compute_naive_mmd(gram, range(4)))
    assert score(X, Y).item() == pytest.approx(compute_naive_score(range(4), [4, 5, 6]))
    conditional = (compute_naive_score([0, 1], [4]) + compute_naive_score([2, 3], [5])) / 2
    assert score(X.reshape(2, 2, 5, 2), Y[:2]).item() == pytest.approx(conditional)


def test_training_on_the_score_recovers_a_volatility():
    generator = torch.Generator().manual_seed(0)
    volatility = torch.tensor(0.1, requires_grad=True)
    optimizer = torch.optim.Adam([volatility], lr=0.01)
    score = nn.KernelScore(3, bandwidth=1.0)
    for _ in range(80):
        noise, observed = torch.randn(2, 32, 6, 1, generator=generator).cumsum(dim=2)
        optimizer.zero_grad()
        score(volatility * noise, 0.4 * observed).backward()
        optimizer.step()
    assert volatility.item() == pytest.approx(0.4, abs=0.06)
