from functools import partial

import naive
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import pathlearn as pl
from pathlearn import Paths, log_signature, nn, signature

L_PATH = [[0.0, 0], [1, 0], [1, 1]]


def test_gradient_matches_closed_form_and_second_derivative_raises():
    x = torch.tensor(L_PATH, requires_grad=True)
    (gradient,) = torch.autograd.grad(signature(x, 2)[3], x, create_graph=True)
    assert gradient.tolist() == [[-1, -0.5], [0.5, -0.5], [0.5, 1]]
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        torch.autograd.grad(gradient[0, 0], x, allow_unused=True)
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        torch.autograd.functional.hessian(lambda x: signature(x, 2)[3], x)
    with pytest.raises(RuntimeError):
        torch.func.jvp(partial(signature, depth=2), (x.detach(),), (torch.ones(3, 2),))


@pytest.mark.parametrize(("channels", "depth"), [(1, 5), (2, 1), (2, 6), (3, 5), (27, 2)])
@pytest.mark.parametrize("lengths", [[1, 2, 3, 7, 4], [130, 97]], ids=["short", "long"])
def test_ragged_gradients_match_reference(generate_walks, channels, depth, lengths):
    X = [torch.tensor(x, requires_grad=True) for x in generate_walks(lengths, channels=channels)]
    actual = signature(X, depth)
    expected = torch.stack([naive.compute_tensor_prefixes(x, depth)[-1] for x in X])
    generator = torch.Generator().manual_seed(0)
    weights = torch.randn(actual.shape, dtype=actual.dtype, generator=generator)
    actual_gradients = torch.autograd.grad(actual, X, weights)
    # The reference does not read a path of one point, whose gradient is zero.
    expected_gradients = torch.autograd.grad(expected, X, weights, materialize_grads=True)
    for gradient, expected_gradient in zip(actual_gradients, expected_gradients, strict=True):
        assert_allclose(gradient, expected_gradient, atol=1e-10)


@pytest.mark.parametrize(
    ("function", "channels", "depth", "options"),
    [
        (log_signature, 3, 4, {}),
        (log_signature, 2, 6, {}),
        (log_signature, 2, 3, {"basis": "expanded", "stream": True}),
        (signature, 2, 4, {"stream": True, "add_time": True, "basepoint": True}),
        (signature, 2, 3, {"stream": True, "lengths": [1, 5, 3]}),
    ],
)
def test_gradients_match_finite_differences(generate_walks, function, channels, depth, options):
    x = torch.tensor(generate_walks(3, 5, channels), requires_grad=True)
    assert torch.autograd.gradcheck(partial(function, depth=depth, **options), x)


@pytest.mark.parametrize("stream", [False, True])
def test_gradient_of_split_paths_matches_finite_differences(generate_walks, stream):
    x = generate_walks(2, 20_000, 3)
    tensor = torch.tensor(x, requires_grad=True)
    direction = generate_walks(2, 20_000, 3)
    signature(tensor, 4, stream=stream).sum().backward()  # Its gradient has zero strides.
    upper, lower = (signature(x + h * direction, 4, stream=stream).sum() for h in (1e-5, -1e-5))
    expected = (upper - lower) / 2e-5
    assert (tensor.grad.numpy() * direction).sum() == pytest.approx(expected, rel=1e-7)


def test_padding_has_no_effect_and_no_gradient(generate_walks):
    X = generate_walks([4, 9, 1], channels=2)
    values, lengths = nn.collate(X)
    values[0, 4:] = torch.nan
    values.requires_grad_()
    layer = nn.Signature(3, add_time=True)
    terms = layer(values, lengths=lengths)
    terms.square().sum().backward()
    assert terms.dtype == torch.float32
    assert terms.shape == (3, layer.size(2))
    assert_allclose(terms.detach(), signature(X, 3, add_time=True), atol=1e-5)
    assert values.grad[0, :4].abs().min() > 0
    assert not values.grad[0, 4:].any()


def test_layer_uses_times_as_time_channel(generate_walks):
    X = generate_walks(3, 5, 2)
    times = 1e9 + np.array([0, 1, 3, 4, 9.0])
    layer = nn.Signature(2, basis="words", add_time=True)
    terms = layer(torch.tensor(X).float(), torch.tensor(times))
    assert_allclose(terms, log_signature(Paths(X, times), 2, add_time=True), atol=1e-4)


def test_lengths_beyond_padded_length_raise(generate_walks):
    X = generate_walks(3, 5, 2)
    with pytest.raises(ValueError, match="lengths must be 3 integers"):
        signature(X, 2, lengths=[1, 2, 6])


def test_layer_refuses_a_matrix():
    with pytest.raises(ValueError, match=r"values\[..., None\]"):
        nn.Signature(3)(torch.zeros(8, 20))


def test_float32_gradient_of_early_prefixes_does_not_depend_on_later_points(rng):
    X = torch.tensor(rng.normal(size=(3, 1500, 2)).cumsum(axis=1), dtype=torch.float32)
    weights = torch.tensor(rng.normal(size=(3, 2, 126)))

    def compute_gradient(function, paths):
        paths = paths.clone().requires_grad_()
        terms = function(paths, 6)[:, :2]
        return torch.autograd.grad(terms, paths, weights.to(terms))[0][:, :11].double()

    for function in (partial(signature, stream=True), partial(pl.expanding_signature, step=5)):
        expected = compute_gradient(function, X[:, :11].double())
        assert (compute_gradient(function, X) - expected).norm() < 1e-5 * expected.norm()


PATH_FUNCTIONS = {
    "short windows": partial(pl.sliding_signature, depth=3, window=4, step=2),
    "long windows": partial(pl.sliding_signature, depth=3, window=45, basis="brackets"),
    "durations": partial(pl.sliding_signature, depth=2, duration=0.7, add_time=True),
    "no window": partial(pl.sliding_signature, depth=2, window=500),
    "expanding": partial(pl.expanding_signature, depth=3, step=7, basis="words"),
    "dyadic": partial(pl.dyadic_signature, depth=3, levels=3, add_time=True),
    "expected": partial(pl.expected_signature, depth=3, add_time=True, sample_weight=[1, 3]),
    "words": partial(signature, depth=4, words=[(1, 0, 1, 1), (1,), (1,), (2, 1)], add_time=True),
    "word stream": partial(signature, depth=3, words=[(1, 1, 1)], stream=True, basepoint=True),
    "augment": partial(pl.augment, time=True, lead_lag=True, basepoint=True, cumsum=True),
    "counts": partial(pl.augment, counts=True),
}


@pytest.mark.parametrize("lengths", [[120, 120], [100, 131]], ids=["equal", "ragged"])
@pytest.mark.parametrize("name", PATH_FUNCTIONS)
def test_functions_of_paths_take_tensors(generate_walks, name, lengths):
    X = generate_walks(lengths, channels=2)
    tensors = [torch.tensor(x, requires_grad=True) for x in X]

    def compute_flat_result(*paths):
        return torch.cat([part.ravel() for part in PATH_FUNCTIONS[name](list(paths))])

    expected = np.concatenate([np.ravel(part) for part in PATH_FUNCTIONS[name](X)])
    assert_allclose(compute_flat_result(*tensors).detach(), expected, atol=1e-12)
    assert torch.autograd.gradcheck(compute_flat_result, tensors, fast_mode=True)


@pytest.mark.parametrize(("channels", "depth"), [(1, 3), (2, 4), (7, 4)])
def test_algebra_takes_tensors(rng, channels, depth):
    term_count = pl.signature_size(channels, depth)
    log_count = pl.signature_size(channels, depth, basis="brackets")
    arrays = [rng.normal(size=shape) for shape in ((9, term_count), (2, 1, term_count), log_count)]

    def apply_algebra(left, right, log):
        return (
            pl.chen_product(left, right, channels, depth),
            pl.inverse_signature(right, channels, depth),
            pl.signature_from_log(log, channels, depth),
        )

    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    for actual, expected in zip(apply_algebra(*tensors), apply_algebra(*arrays), strict=True):
        assert_allclose(actual.detach(), expected)
    assert torch.autograd.gradcheck(apply_algebra, tensors, fast_mode=True)
