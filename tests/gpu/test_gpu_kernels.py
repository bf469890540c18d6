"""The Triton kernels for Gram matrices, and planning on the device, against the naive twin."""

from functools import partial

import naive
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import i0e

import pathlearn as pl
from pathlearn.kernels.accuracy import HostStatistics
from pathlearn.kernels.gpu import kernels, solver
from pathlearn.kernels.gpu.lifted import DevicePaths
from pathlearn.kernels.gpu.statistics import DeviceStatistics
from pathlearn.kernels.gram import PathPairs
from pathlearn.kernels.lifted import append_masses
from pathlearn.kernels.operators import SOLVE_KERNEL
from pathlearn.kernels.static_kernel import INTEGRAL, LINEAR, RBF
from pathlearn.kernels.tensor_pairs import TensorPairs


def compute_with_gradients(function, arrays, device="cpu", dtype=torch.float64):
    inputs = [torch.tensor(x, dtype=dtype, device=device, requires_grad=True) for x in arrays]
    result = function(inputs)
    assert result.device == inputs[0].device
    weights = torch.randn(result.shape, generator=torch.Generator().manual_seed(0))
    gradients = torch.autograd.grad(result, inputs, weights.to(result), materialize_grads=True)
    return torch.cat([part.ravel() for part in (result, *gradients)]).numpy(force=True)


@pytest.fixture(autouse=True)
def use_few_lanes(monkeypatch):
    """So that short paths take several passes, and a program several groups of pairs."""
    monkeypatch.setattr(solver, "_LANE_COUNTS", (4,))
    monkeypatch.setattr(solver, "_MAX_PROGRAM_COUNT", 1)
    monkeypatch.setattr(TensorPairs, "_should_use_signatures", lambda *_: False)


@pytest.mark.parametrize("bandwidth", [None, 1.5], ids=["linear", "rbf"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_ragged_gram_matrix_and_gradients(generate_walks, device, bandwidth, dtype):
    paths = [x / 2 for x in generate_walks([19, 1, 3, 4, 1], channels=2)]

    def compute_expected(inputs):
        rows = [
            [naive.compute_tensor_kernel(x, y, bandwidth) for y in inputs[3:]] for x in inputs[:3]
        ]
        return torch.stack([torch.stack(row) for row in rows])

    actual = compute_with_gradients(
        lambda inputs: pl.signature_kernel(inputs[:3], inputs[3:], bandwidth=bandwidth),
        paths,
        device,
        dtype,
    )
    assert_allclose(actual, compute_with_gradients(compute_expected, paths), atol=1e-5)


CASES = {
    "even symmetric": (4, 2, partial(pl.signature_kernel, depth=2)),
    "odd symmetric": (3, 2, partial(pl.signature_kernel, depth=2, bandwidth=1, by_level=True)),
    "many channels": (2, 25, partial(pl.signature_kernel, depth=1, bandwidth=5)),
    "one channel": (2, 1, partial(pl.signature_kernel, tol=1e-9)),
    "padded": (2, 2, partial(pl.signature_kernel, depth=2, x_lengths=[3, 2], normalize=True)),
    "paired": (3, 2, lambda X: pl.signature_kernel(X, X.roll(1, 0), depth=2, diagonal=True)),
    "mmd": (4, 2, lambda X: pl.mmd(X[:2], X[2:], depth=1, bandwidth=1.0, add_time=True)),
}


@pytest.mark.parametrize("name", CASES)
def test_options_match_the_cpu(generate_walks, device, monkeypatch, name):
    path_count, channels, function = CASES[name]
    X = [generate_walks(path_count, 3, channels)]
    actual = compute_with_gradients(lambda inputs: function(*inputs), X, device)
    monkeypatch.delenv("PATHLEARN_BACKEND")
    assert_allclose(actual, compute_with_gradients(lambda inputs: function(*inputs), X), atol=1e-8)


@pytest.mark.parametrize(("a", "b"), [(4.5, 5.0), (500.0, 510.0)])
def test_normalized_long_segments_match_bessel_functions(device, monkeypatch, a, b):
    """The first are subdivided on the device. The second overflow, so the CPU solves them."""
    if a > 100:  # The interpreter would take minutes to find that they overflow.
        monkeypatch.setattr(
            DeviceStatistics,
            "estimate_conditioning",
            lambda self, arc: HostStatistics(self.paths.to_host(), 1).estimate_conditioning(arc),
        )
    x, y = (torch.tensor([[[0.0], [end]]], dtype=torch.float64, device=device) for end in (a, b))
    argument = 2 * np.sqrt(a * b)
    expected = i0e(argument) / np.sqrt(i0e(2 * a) * i0e(2 * b)) * np.exp(argument - a - b)
    assert pl.signature_kernel(x, y, normalize=True, tol=1e-3).item() == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize("lift", [LINEAR, RBF])
def test_conditioning_matches_the_cpu(generate_walks, device, lift):
    X = generate_walks([1, 14, 3], channels=2)
    X[2] = np.array([[0, 0], [0.9, 1.1], [0, 0.1]])
    values, lengths = torch.tensor(np.vstack(X), device=device), torch.tensor([1, 14, 3])
    paths = DevicePaths.from_values(values, lengths, lift)
    actual, expected = DeviceStatistics(paths, 1), HostStatistics(paths.to_host(), 1)
    assert_allclose(actual.sum_step_norms(), expected.sum_step_norms())
    assert_allclose(actual.estimate_conditioning(5), expected.estimate_conditioning(5), atol=0.05)


def test_integral_lift_matches_the_cpu(generate_walks, device):
    paths = append_masses(pl.Paths(generate_walks(3, 4, 2)))
    values = torch.tensor(paths.values, device=device).reshape(3, 4, 3)
    (actual,) = SOLVE_KERNEL(values, None, None, None, INTEGRAL, None, None, None, False, 2)
    assert_allclose(actual.cpu(), PathPairs(paths, None, INTEGRAL, 1).compute_levels(2))


def test_new_sizes_reuse_a_kernel(device):
    pl.signature_kernel(torch.zeros(2, 3, 2, device=device), depth=1)
    miss_count = kernels.build_forward_kernel.cache_info().misses
    pl.signature_kernel(torch.zeros(3, 5, 2, device=device), depth=1)
    assert kernels.build_forward_kernel.cache_info().misses == miss_count
