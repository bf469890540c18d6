"""The Triton kernels for signatures, against the naive twin."""

from functools import partial

import naive
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import pathlearn as pl
from pathlearn.signatures.gpu.tile import Tile
from pathlearn.signatures.tensor_signature import compute_piecewise_signatures


def compare_with_gradients(actual, expected, inputs, reference_inputs, tolerance=1e-11):
    weights = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0)).double()
    assert_allclose(actual.numpy(force=True), expected.detach(), rtol=tolerance, atol=tolerance)
    gradients = torch.autograd.grad(actual, inputs, weights.to(actual))
    references = torch.autograd.grad(expected, reference_inputs, weights, materialize_grads=True)
    for gradient, reference in zip(gradients, references, strict=True):
        assert gradient.device == actual.device == inputs[0].device
        assert_allclose(gradient.cpu(), reference, rtol=tolerance, atol=tolerance)


def create_variables(arrays, device="cpu", dtype=torch.float64):
    return [torch.tensor(x, dtype=dtype, device=device, requires_grad=True) for x in arrays]


def check_ragged_signatures(X, depth, device, stream, dtype=torch.float64, tolerance=1e-11):
    inputs, references = create_variables(X, device, dtype), create_variables(X)
    actual = pl.signature(inputs, depth, stream=stream)
    prefixes = [naive.compute_tensor_prefixes(x, depth) for x in references]
    expected = torch.cat([rows[1:] if stream else rows[-1:] for rows in prefixes])
    compare_with_gradients(
        torch.cat(actual) if stream else actual, expected, inputs, references, tolerance
    )


@pytest.mark.parametrize(("channels", "depth"), [(1, 4), (2, 1), (2, 6), (3, 3), (7, 2), (90, 1)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-11), (torch.float32, 2e-5)])
def test_ragged_signatures(generate_walks, device, channels, depth, dtype, tolerance):
    X = generate_walks([3, 1, 4], channels=channels)
    check_ragged_signatures(X, depth, device, False, dtype, tolerance)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "tile",
    [Tile(2, 0, 3, 2), Tile(3, 1, 2, 2), Tile(3, 2, 1, 3), Tile(6, 2, 1, 4), Tile(5, 1, 1, 2)],
    ids=["whole", "some roots", "all roots", "two warps", "no shared channels"],
)
def test_each_kind_of_tile(generate_walks, device, monkeypatch, tile, stream):
    monkeypatch.setattr("pathlearn.signatures.gpu.paths.choose_tile", lambda *_: tile)
    X = generate_walks([4, 1, 2], channels=tile.channels)
    check_ragged_signatures(X, tile.prefix_length + tile.height, device, stream)


def test_more_paths_than_one_warp_holds(generate_walks, device):
    X = generate_walks(37, 3, 2)
    actual = pl.signature(torch.tensor(X, device=device).mT.contiguous().mT, 2)
    assert_allclose(actual.cpu(), [naive.compute_signature(x, 2) for x in X], atol=1e-12)


def apply_algebra(X):
    terms = pl.signature_from_log(pl.log_signature(X, 3, basis="words"), 2, 3, basis="words")
    return pl.chen_product(terms, pl.inverse_signature(terms[0], 2, 3), 2, 3)


FUNCTIONS = {
    "padded": partial(pl.signature, depth=2, lengths=[6, 3], add_time=True, basepoint=True),
    "padded stream": partial(pl.signature, depth=2, lengths=[2, 5], stream=True),
    "words": partial(pl.signature, depth=5, words=[(1, 0, 1, 1), (1,), (1,), (1, 0, 0), (0, 1)]),
    "word stream": partial(pl.signature, depth=3, words=[(1, 1, 0), (0,)], stream=True),
    "log": partial(pl.log_signature, depth=4),
    "algebra": apply_algebra,
    "sliding": partial(pl.sliding_signature, depth=2, window=3),
    "expanding": partial(pl.expanding_signature, depth=2, step=2, basis="brackets"),
    "dyadic": partial(pl.dyadic_signature, depth=2, levels=2),
    "expected": partial(pl.expected_signature, depth=2),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_match_the_cpu(generate_walks, device, monkeypatch, name):
    X = generate_walks(2, 6, 2)
    (reference,), (inputs,) = create_variables([X]), create_variables([X], device)
    with monkeypatch.context() as patch:
        patch.delenv("PATHLEARN_BACKEND")
        expected = FUNCTIONS[name](reference)
        weights = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0)).double()
        expected.backward(weights)
    actual = FUNCTIONS[name](inputs)
    actual.backward(weights.to(device))
    assert_allclose(actual.numpy(force=True), expected.detach(), atol=1e-12)
    assert_allclose(inputs.grad.cpu(), reference.grad, atol=1e-12)


def test_pieces_of_a_path_join_to_its_signature(generate_walks, device):
    X = generate_walks(2, 10, 2)
    inputs, references = create_variables([X], device), create_variables([X])
    actual = compute_piecewise_signatures(inputs[0], 4, 3, None, None)
    expected = torch.stack([naive.compute_tensor_prefixes(x, 3)[-1] for x in references[0]])
    compare_with_gradients(actual, expected, inputs, references)


def test_result_too_large_for_the_device_gives_its_size(device):
    with pytest.raises(torch.OutOfMemoryError, match=r"GiB.*Lower depth"):
        pl.signature(torch.zeros(1000, 2, 500, device=device), 4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires CUDA")
def test_cuda_graph_replays_without_synchronization(generate_walks, device):
    X = torch.tensor(generate_walks(50, 20, 3), device=device)
    lengths = torch.full((50,), 17, device=device)
    compute = partial(pl.log_signature, X, 3, add_time=True, lengths=lengths)
    compute()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        replayed = compute()
    X.mul_(2)
    graph.replay()
    torch.testing.assert_close(replayed, compute())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires CUDA")
@pytest.mark.parametrize("shape", [(1, 10**6, 3, 3), (10**6, 2, 2, 3), (9000, 3, 500, 2)])
def test_extreme_shapes(device, shape):
    """The last has more than 2^31 terms in all."""
    *sizes, depth = shape
    X = (
        (torch.randn(sizes, device=device).double() / sizes[1] ** 0.5)
        .cumsum(dim=1)
        .requires_grad_()
    )
    last_row = pl.signature(X, depth)[-1]
    last_row.sum().backward()
    assert_allclose(
        last_row.numpy(force=True), pl.signature(X[-1].numpy(force=True), depth), atol=1e-9
    )
    assert np.isfinite(X.grad.sum().item())
    assert X.grad[-1].any()
