"""Time untruncated Gram matrices, and their gradients, against pySigLib's polynomial solver.

pySigLib gets the lowest order that meets the error on the timed paths; pathlearn selects its
order without a reference value, at its default tolerance.
"""

from functools import partial
from itertools import product

import numpy as np
import pysiglib
import pysiglib.torch_api
import torch
from inputs import generate_random_walks
from scipy.stats import gmean
from tables import format_speedup, print_header, print_row
from timing import measure_min_times

from pathlearn import signature_kernel

GRAM_TOLERANCE = 1e-6
GRADIENT_TOLERANCE = 1e-5
REFERENCE_ORDER = 12
PATH_COUNT_BY_LENGTH = {20: 100, 100: 30, 1000: 4}
GRADIENT_PATH_COUNT_BY_LENGTH = {10: 64, 30: 32, 100: 16, 500: 4}


def generate_path_sets(path_count, length, channel_count):
    paths = generate_random_walks(2 * path_count, length, channel_count) / channel_count**0.5
    return [half.copy() for half in np.split(paths, 2)]


def compute_peer_gram(X, Y, order, use_rbf, n_jobs=-1):
    static_kernel = pysiglib.RBFKernel(2.0) if use_rbf else None  # exp(-|x - y|^2 / 2)
    return pysiglib.torch_api.sig_kernel_gram(
        X, Y, method="polynomial", order=order, static_kernel=static_kernel, n_jobs=n_jobs
    )


def build_equal_error_calls(arrays, use_rbf, with_gradient, tolerance, device="cpu"):
    """Return pathlearn's call, the peer's at the order that meets ``tolerance``, and our error.

    The error is the larger of the Gram matrix's and the relative error of both gradients. Where
    pySigLib's rounding error exceeds ``tolerance``, it need only come near its own best.
    """
    tensors = [torch.tensor(array, device=device, requires_grad=with_gradient) for array in arrays]
    weights = torch.tensor(
        np.random.default_rng(0).normal(size=[len(arrays[0])] * 2), device=device
    )
    compute_gram = partial(signature_kernel, bandwidth=1 if use_rbf else None)
    compute_peer = partial(compute_peer_gram, use_rbf=use_rbf)

    def run(function, inputs=tensors, **options):
        gram = function(*inputs, **options)
        gradients = torch.autograd.grad(gram, inputs, weights.to(gram)) if with_gradient else ()
        return gram.detach(), *gradients

    float64_tensors = [tensor.double() for tensor in tensors]
    expected, *expected_gradients = run(compute_peer, float64_tensors, order=REFERENCE_ORDER)
    x_norms, y_norms = (
        compute_gram(side.detach(), diagonal=True).sqrt() for side in float64_tensors
    )

    def compute_error(result):
        gram, *gradients = result
        errors = [((gram - expected) / x_norms.outer(y_norms)).abs().max()]
        for gradient, expected_gradient in zip(gradients, expected_gradients, strict=True):
            errors.append((gradient - expected_gradient).norm() / expected_gradient.norm())
        return max(errors).item()

    if tensors[0].dtype == torch.float32:
        tolerance = max(tolerance, 1.5 * compute_error(run(compute_peer, order=REFERENCE_ORDER)))
    order = next(
        order
        for order in range(2, REFERENCE_ORDER + 1)
        if compute_error(run(compute_peer, order=order)) <= tolerance
    )
    call = partial(run, compute_gram)
    return call, partial(run, compute_peer, order=order), compute_error(call())


def measure_shape(dtype, with_gradient, length, channel_count, use_rbf):
    """Return the speedups on one and two threads, and pathlearn's error."""
    path_count = (GRADIENT_PATH_COUNT_BY_LENGTH if with_gradient else PATH_COUNT_BY_LENGTH)[length]
    arrays = [
        array.astype(dtype) for array in generate_path_sets(path_count, length, channel_count)
    ]
    tolerance = GRADIENT_TOLERANCE if with_gradient else GRAM_TOLERANCE
    torch.set_num_threads(2)
    *calls, error = build_equal_error_calls(arrays, use_rbf, with_gradient, tolerance)
    speedups = []
    for thread_count in (1, 2):
        torch.set_num_threads(thread_count)
        seconds, peer_seconds = measure_min_times(
            *(partial(call, n_jobs=thread_count) for call in calls),
            min_seconds=0.3,
            min_rounds=2,
            warm_up=False,
        )
        speedups.append(peer_seconds / seconds)
    return speedups, error


def main():
    print_header("", "Shapes", "1 thread", "2 threads", "Our largest error")
    for label, dtype, with_gradient in (
        ("Gram matrix", np.float64, False),
        ("With gradients", np.float64, True),
        ("The same in float32", np.float32, True),
    ):
        lengths = GRADIENT_PATH_COUNT_BY_LENGTH if with_gradient else PATH_COUNT_BY_LENGTH
        shapes = list(product(lengths, [2, 6, 16], [False, True]))
        results = (measure_shape(dtype, with_gradient, *shape) for shape in shapes)
        speedups, errors = zip(*results, strict=True)
        cells = [
            f"{format_speedup(gmean(column))} ({format_speedup(min(column))})"
            for column in np.transpose(speedups)
        ]
        print_row(label, len(shapes), *cells, f"{max(errors):.0e}")


if __name__ == "__main__":
    main()
