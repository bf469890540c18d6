"""Time signatures against pySigLib on a grid of shapes, at equal thread count and dtype.

Each ``build_*_calls`` function returns pathlearn's call, followed by the peer's calls.
"""

from functools import partial
from itertools import product

import iisignature
import numpy as np
import pysiglib
import pysiglib.torch_api
import torch
from inputs import generate_random_walks
from scipy.stats import gmean
from tables import format_speedup, print_header, print_paragraph, print_row
from threadpoolctl import threadpool_limits
from timing import measure_min_times

import pathlearn

DTYPES_AND_THREAD_COUNTS = list(product([np.float64, np.float32], [1, 2]))
# These limits exclude the shapes that take more than about one second.
MAX_TERM_COUNT = 100_000
MAX_OPERATION_COUNT = 1e9
MAX_ARRAY_SIZE = 3e7


def generate_shapes():
    """Yield (path_count, length, channel_count, depth)."""
    shapes = product([16, 300, 10_000], [10, 100, 10_000], [2, 3, 5, 12], [2, 3, 4, 6, 8])
    for path_count, length, channel_count, depth in shapes:
        term_count = sum(channel_count**level for level in range(1, depth + 1))
        if (
            term_count <= MAX_TERM_COUNT
            and path_count * length * term_count <= MAX_OPERATION_COUNT
            and path_count * max(term_count, length * channel_count) <= MAX_ARRAY_SIZE
        ):
            yield path_count, length, channel_count, depth


def build_signature_calls(X, depth, thread_count):
    functions = pathlearn.signature, pysiglib.sig
    return [partial(function, X, depth, n_jobs=thread_count) for function in functions]


def build_log_signature_calls(X, depth, thread_count):
    # pySigLib's method 2 returns the bracket basis. Method 3 is faster only at the lowest depths.
    methods = [2, 3] if depth <= 3 else [2]
    for method in methods:
        pysiglib.prepare_log_sig(X.shape[2], depth, method, device="cpu")
    peer_calls = [
        partial(pysiglib.log_sig, X, depth, method=method, n_jobs=thread_count)
        for method in methods
    ]
    return [partial(pathlearn.log_signature, X, depth, n_jobs=thread_count), *peer_calls]


def build_gradient_calls(X, depth, thread_count):
    torch.set_num_threads(thread_count)
    tensor = torch.from_numpy(X).requires_grad_()
    output_shape = pathlearn.signature(X, depth).shape
    rng = np.random.default_rng(0)
    output_gradient = torch.from_numpy(rng.normal(size=output_shape).astype(X.dtype))

    def compute_gradient(function):
        output = function(tensor, depth, n_jobs=thread_count)
        return torch.autograd.grad(output, tensor, output_gradient)[0].numpy()

    functions = pathlearn.signature, pysiglib.torch_api.sig
    return [partial(compute_gradient, function) for function in functions]


def measure_speedup(build_calls, shape, dtype, thread_count):
    """Check that the results agree, and return the speedup over the peer's fastest call."""
    path_count, length, channel_count, depth = shape
    X = generate_random_walks(path_count, length, channel_count, dtype)
    call, *peer_calls = build_calls(X, depth, thread_count)
    result = call()
    peer_result = peer_calls[0]()
    if dtype is np.float64:
        tolerance = 1e-10 * max(1, np.abs(peer_result).max())
        np.testing.assert_allclose(result, peer_result, rtol=0, atol=tolerance)
    else:
        # High-level terms suffer cancellation in both libraries, so float64 is the reference.
        float64_call, *_ = build_calls(X.astype(np.float64), depth, thread_count)
        expected = float64_call()
        error = np.linalg.norm(result - expected)
        peer_error = np.linalg.norm(peer_result - expected)
        assert error < 10 * peer_error, f"{shape=}: {error=} is at least 10 times {peer_error=}."
    seconds, *peer_times = measure_min_times(
        call, *peer_calls, min_seconds=0.05, min_rounds=2, warm_up=False
    )
    return min(peer_times) / seconds


def measure_throughput_ratios():
    """Return Horner's multiply-adds per second over a large matrix product's, on one thread."""
    matrix = np.ones((1_000, 1_000))
    with threadpool_limits(1):
        [matmul_seconds] = measure_min_times(partial(np.matmul, matrix, matrix.copy()))
    matmul_throughput = 1e9 / matmul_seconds
    ratios = []
    for channel_count, depth in ((3, 6), (5, 4), (12, 3)):
        X = generate_random_walks(300, 100, channel_count)
        operations_per_step = sum(
            (depth - level + 1) * channel_count**level for level in range(1, depth + 1)
        )
        [seconds] = measure_min_times(partial(pathlearn.signature, X, depth, n_jobs=1))
        ratios.append(300 * 99 * operations_per_step / seconds / matmul_throughput)
    return ratios


def compute_iisignature_difference():
    """Return the maximum absolute difference from iisignature's signatures and log-signatures."""
    differences = []
    for channel_count, depth in ((2, 8), (3, 6), (5, 4), (12, 3)):
        X = generate_random_walks(16, 100, channel_count)
        basis = iisignature.prepare(channel_count, depth, "s")
        differences.append(pathlearn.signature(X, depth) - iisignature.sig(X, depth))
        differences.append(pathlearn.log_signature(X, depth) - iisignature.logsig(X, basis))
    return max(np.abs(difference).max() for difference in differences)


def main():
    shapes = list(generate_shapes())
    headings = [
        f"{dtype.__name__}, {thread_count} thread(s)"
        for dtype, thread_count in DTYPES_AND_THREAD_COUNTS
    ]
    print_header(f"{len(shapes)} shapes", *headings)
    call_builders = {
        "Signature": build_signature_calls,
        "Log-signature": build_log_signature_calls,
        "Forward and backward": build_gradient_calls,
    }
    for label, build_calls in call_builders.items():
        speedups = [
            [
                measure_speedup(build_calls, shape, dtype, thread_count)
                for dtype, thread_count in DTYPES_AND_THREAD_COUNTS
            ]
            for shape in shapes
        ]
        cells = [
            f"{format_speedup(gmean(column))} ({format_speedup(min(column))})"
            for column in np.transpose(speedups)
        ]
        print_row(label, *cells)
    ratios = measure_throughput_ratios()
    difference = compute_iisignature_difference()
    print_paragraph(
        f"On four shapes the terms differ from iisignature's by {difference:.0e} at most.\n"
        f"Counted as Horner's multiply-adds, paths of 100 points run at {min(ratios):.1f} "
        f"to {max(ratios):.1f} times the rate of a large matrix product."
    )


if __name__ == "__main__":
    main()
