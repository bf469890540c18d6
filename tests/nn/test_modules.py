from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline
from torch.utils.data import DataLoader

from pathlearn import Paths
from pathlearn.errors import InputError
from pathlearn.nn import (
    Batch,
    Cells,
    Extremes,
    FunctionalNetwork,
    Integral,
    Local,
    Memory,
    Occupation,
    collate,
)
from pathlearn.nn.bases import BSplines
from pathlearn.nn.hinges import sum_hinges


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def compute_features(family, paths, *, causal):
    batch = Batch.of(paths, causal, torch.float64)
    family.adapt(replace(batch))
    return family(batch).numpy()


def evaluate_scipy_splines(s, size):
    """Clamped cubic B-splines on uniform knots in [0, 1], shape (len(s), size)."""
    knots = np.pad(np.linspace(0, 1, size - 2), 3, mode="edge")
    return BSpline.design_matrix(s, knots, 3).toarray()


def test_splines_match_scipy():
    s = np.linspace(0, 1, 50)
    actual = BSplines(9)(torch.tensor(s[:, None]))
    assert_allclose(actual, evaluate_scipy_splines(s, 9), atol=1e-12)


def test_integral_features_are_exact_on_coarse_paths(rng):
    basis_size = 8
    t = np.array([0, 0.07, 0.6, 1])
    x = rng.normal(size=4)
    family = Integral(size=basis_size, masses=[0.3])
    causal_features = compute_features(family, Paths(x, t), causal=True)[0]

    for point, end_time in enumerate(t):
        s = np.linspace(0, end_time, 20_001)
        integrand = evaluate_scipy_splines(s, basis_size) * np.interp(s, t, x)[:, None]
        actual = causal_features[point, :basis_size] / basis_size
        assert_allclose(actual, np.trapezoid(integrand, s, axis=0), atol=1e-6)

    point_mass_column = basis_size + 2  # After the integrals, x(t) and x(0).
    assert_allclose(causal_features[:, point_mass_column], np.interp(np.minimum(t, 0.3), t, x))
    whole_path_features = compute_features(family, Paths(x, t), causal=False)[0]
    assert_allclose(whole_path_features, causal_features[-1], atol=1e-12)


def test_memory_features_match_the_closed_form_convolution(rng):
    t = rng.exponential(size=37).cumsum()
    x = rng.normal(size=37)
    slopes = np.diff(x) / np.diff(t)
    family = Memory(levels=False)
    features = compute_features(family, Paths(x, t), causal=True)[0]
    for column, rate in enumerate(family.rates.numpy()):
        for point in (1, 2, 17, 36):
            kernel_integrals = np.diff(np.exp(-rate * (t[point] - t[: point + 1]))) / rate
            assert features[point, column] == pytest.approx(kernel_integrals @ slopes[:point])


def test_occupation_features_are_the_time_above_each_level():
    family = Occupation(knots=6, periods=1)
    features = compute_features(family, Paths(np.linspace(0, 1, 2_001)), causal=False)[0]
    knots = family.levels[0].numpy()
    assert_allclose(features[:5], 1 - (knots[1:] + knots[:-1]) / 2, atol=1e-6)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "create_family",
    [Integral, Occupation, Cells, Memory, Extremes, lambda: Local(8), lambda: Integral("network")],
)
def test_padding_has_no_effect_and_zero_gradient(generate_walks, create_family, causal):
    values, lengths = collate(generate_walks([30, 11, 1], channels=2))
    values = values.double()
    values[1, 11:] = torch.nan
    network = FunctionalNetwork(create_family(), 8, causal=causal).double()
    outputs = network(values.requires_grad_(), lengths=lengths)
    actual = outputs[1, :11] if causal else outputs[1]
    expected = network(values[1:2, :11])[0]
    assert_allclose(actual.detach(), expected.detach(), atol=1e-10)
    outputs.sum().backward()
    assert values.grad.isfinite().all()
    assert not values.grad[1, 11:].any()
    assert values.grad[1, :11].any()


def test_custom_training_loop_converges_and_state_dict_round_trips(generate_walks, rng):
    X = generate_walks(rng.integers(5, 15, 128))
    loader = DataLoader([(x, np.abs(x[-1])) for x in X], batch_size=64, collate_fn=collate)
    first_batch, second_batch = loader

    def create_network(batch):
        values, lengths, _ = batch
        return FunctionalNetwork(Integral() + Occupation(4), 16).adapt(values, lengths=lengths)

    network = create_network(first_batch)
    optimizer = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(100):
        for values, lengths, y in loader:
            optimizer.zero_grad()
            (network(values, lengths=lengths) - y).square().mean().backward()
            optimizer.step()
    values, lengths, y = second_batch
    predictions = network(values, lengths=lengths).detach()
    assert (predictions - y).square().mean() < 0.05 * y.var()

    # Adapted to other data, so its knots differ until the state_dict restores them.
    restored = create_network(second_batch)
    restored.load_state_dict(network.state_dict())
    assert_array_equal(restored(values, lengths=lengths).detach(), predictions)


def test_values_without_a_channel_axis_raise_input_error():
    with pytest.raises(InputError, match="samples, length, channels"):
        FunctionalNetwork(Integral())(torch.zeros(3, 4))


@pytest.mark.parametrize("lengths", [[1, 2, 5], [0, 2, 4], [1, 2]])
def test_invalid_lengths_raise_input_error(lengths):
    with pytest.raises(InputError, match="lengths must be 3 integers from 1 to 4"):
        FunctionalNetwork(Integral())(torch.zeros(3, 4, 1), lengths=torch.tensor(lengths))


@pytest.mark.parametrize("knot_count", [2, 4, 7])
@pytest.mark.parametrize("weight_sample_count", [1, 3])
def test_fused_hinge_sums_match_their_formula(rng, knot_count, weight_sample_count):
    signals = rng.normal(size=(3, 11, 5))
    knots = rng.normal(size=(5, knot_count))
    # Rounding gives some zero weights, which the kernel skips.
    weights = rng.normal(size=(weight_sample_count, 11, 2)).round()
    expected = weights.mT @ np.maximum(signals[..., None] - knots, 0).reshape(3, 11, -1)
    actual = sum_hinges(*map(torch.tensor, (signals, knots, weights)), constant=True)
    assert_allclose(actual, expected, atol=1e-12)
