from functools import partial

import naive
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import i0e, i1e

from pathlearn import Paths, mmd, signature_kernel
from pathlearn.kernels.tensor_pairs import TensorPairs


def as_variables(paths, dtype=torch.float64):
    return [torch.tensor(path, dtype=dtype, requires_grad=True) for path in paths]


def compute_gradients(gram, inputs):
    weights = torch.randn(gram.shape, generator=torch.Generator().manual_seed(0))
    gradients = torch.autograd.grad(gram, inputs, weights.to(gram), materialize_grads=True)
    return torch.cat([gradient.ravel() for gradient in gradients]).double()


def compute_relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


@pytest.mark.parametrize("bandwidth", [None, 0.8], ids=["linear", "rbf"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-6), (torch.float32, 1e-5)])
def test_default_gradient_matches_the_naive_kernel(generate_walks, bandwidth, dtype, tolerance):
    X = as_variables(generate_walks([1, 2, 9], channels=2), dtype)
    Y = as_variables(generate_walks([3, 12], channels=2), dtype)
    actual = signature_kernel(X, Y, bandwidth=bandwidth)
    rows = [[naive.compute_tensor_kernel(x, y, bandwidth) for y in Y] for x in X]
    expected = torch.stack([torch.stack(row) for row in rows])
    assert actual.dtype == dtype
    assert_allclose(actual.detach(), expected.detach(), rtol=tolerance, atol=tolerance)
    gradients = (compute_gradients(gram, X + Y) for gram in (actual, expected))
    assert compute_relative_error(*gradients) < tolerance


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("kind", ["linear", "rbf", "signatures", "levels", "rbf levels"])
def test_gradients_match_finite_differences(generate_walks, monkeypatch, kind, diagonal, normalize):
    monkeypatch.setattr(TensorPairs, "_should_use_signatures", lambda *_: kind == "signatures")
    inputs = as_variables([generate_walks(3, 4), generate_walks(3, 3), [1.5, 0.7], [1, 2, 0.5, 3]])

    def compute_gram(X, Y, bandwidth, level_weights):
        compute = partial(
            signature_kernel,
            bandwidth=bandwidth if "rbf" in kind else None,
            level_weights=None if kind in ("linear", "rbf") else level_weights,
            normalize=normalize,
            diagonal=diagonal,
            add_time=True,
            tol=1e-10,
        )
        return compute(X, Y), compute(X)

    assert torch.autograd.gradcheck(compute_gram, inputs, fast_mode=True)


@pytest.mark.parametrize(
    "options",
    [{}, {"bandwidth": 1}, {"depth": 3}, {"depth": 3, "bandwidth": [1, 2], "by_level": True}],
)
def test_tensors_give_the_values_of_arrays(generate_walks, options):
    X, Y = generate_walks([5, 1, 8], channels=2), generate_walks(4, 6, 2)
    expected = signature_kernel(X, Y, normalize=True, **options)
    for left, right in ((as_variables(X), Y), (Paths(X), torch.tensor(Y))):
        actual = signature_kernel(left, right, normalize=True, **options)
        assert_allclose(actual.detach(), expected, atol=1e-12)


@pytest.mark.parametrize("bandwidth", [None, 1.0], ids=["linear", "rbf"])
def test_gradient_does_not_depend_on_strips_or_threads(generate_walks, monkeypatch, bandwidth):
    X = as_variables(generate_walks([150, 70, 33, 2, 64], channels=3))
    compute_gram = partial(signature_kernel, X, bandwidth=bandwidth, tol=1e-9)
    expected = compute_gradients(compute_gram(n_jobs=1), X)
    monkeypatch.setattr("pathlearn.kernels.grid_gradient._TAPE_BYTES", 0)
    first, second = (compute_gradients(compute_gram(n_jobs=3), X) for _ in range(2))
    assert torch.equal(first, second)
    assert_allclose(first, expected, atol=1e-11)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize(("a", "b"), [(6.0, 7.0), (60.0, 64.0), (500.0, 520.0)])
def test_normalized_gradient_of_long_segments_matches_bessel_functions(a, b, channels, dtype):
    """Its steps are subdivided, and the largest kernels overflow before normalization."""
    length = torch.tensor(a, dtype=dtype, requires_grad=True)
    segment = torch.tensor([[[0.0], [1.0]]], dtype=dtype) * torch.eye(1, channels, dtype=dtype)
    kernel = signature_kernel(length * segment, b * segment, normalize=True)[0, 0]
    argument = 2 * np.sqrt(a * b)
    log_slope = i1e(argument) / i0e(argument) * np.sqrt(b / a) - i1e(2 * a) / i0e(2 * a)
    assert torch.autograd.grad(kernel.log(), length)[0].item() == pytest.approx(log_slope, 1e-4)


def test_float32_meets_the_tolerance_despite_cancellation():
    retraced = torch.tensor([[[0.0, 0], [3, 4], [0, 0]]])
    assert signature_kernel(retraced).item() == pytest.approx(1, abs=1e-5)
    with pytest.raises(ValueError, match="overflows float32"):
        signature_kernel(12 * retraced[:, :2])


@pytest.mark.parametrize("options", [{}, {"bandwidth": 1.0}, {"depth": 3}])
def test_padding_has_no_effect_and_no_gradient(generate_walks, options):
    lengths = [7, 2, 4]
    X = generate_walks(3, 7, 2)
    ragged = as_variables([x[:length] for x, length in zip(X, lengths, strict=True)])
    is_point = np.arange(7) < np.c_[lengths]
    X[~is_point] = np.nan
    (padded,) = as_variables([X])
    expected = signature_kernel(ragged, add_time=True, **options)
    actual = signature_kernel(padded, x_lengths=lengths, add_time=True, **options)
    assert_allclose(actual.detach(), expected.detach())
    assert_allclose(
        signature_kernel(X, x_lengths=lengths, add_time=True, **options), actual.detach()
    )
    gradient = compute_gradients(actual, [padded]).reshape(X.shape)
    assert_allclose(gradient[is_point].ravel(), compute_gradients(expected, ragged), atol=1e-12)
    assert not gradient[~is_point].any()


def test_mmd_of_tensors_is_differentiable(generate_walks):
    X, Y = generate_walks(4, 5, 2), generate_walks(3, 4, 2)
    compute_mmd = partial(mmd, bandwidth=1.0, normalize=True, tol=1e-10)
    inputs = as_variables([X, Y])
    assert compute_mmd(*inputs).item() == pytest.approx(compute_mmd(X, Y))
    assert torch.autograd.gradcheck(compute_mmd, inputs, fast_mode=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": torch.tensor(-1.0)}, "bandwidth must be a positive"),
        ({"level_weights": torch.ones(3), "depth": 3}, "level_weights must be 4"),
        ({"Y": torch.full((1, 3, 2), torch.nan), "add_time": True}, "Y has NaN.*channel 0"),
        ({"Y": torch.zeros(1, 3, 1)}, "X has 2 channels and Y has 1"),
        ({"x_lengths": [1, 4]}, "lengths must be 2 integers"),
    ],
)
def test_invalid_tensor_arguments_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        signature_kernel(torch.zeros(2, 3, 2), **options)
