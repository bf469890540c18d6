"""Time the GPU back end against pySigLib and pathsig, through the public functions.

It needs the packages pysiglib-cuda and pathsig. ``--smoke`` runs one small shape of each kind on
the CPU, without pathsig, to check this script.
"""

import sys
from functools import partial
from itertools import product

import numpy as np
import pysiglib.torch_api
import torch
from inputs import generate_random_walks
from kernel_speed import GRADIENT_TOLERANCE, build_equal_error_calls, generate_path_sets
from scipy.stats import gmean
from tables import format_duration, format_speedup, print_header, print_paragraph, print_row
from timing import measure_min_times, measure_time
lazy import pathsig

import pathlearn as pl
from pathlearn.kernels.solver import estimate_step_pair_cost
from pathlearn.kernels.static_kernel import LINEAR, RBF

IS_SMOKE_TEST = "--smoke" in sys.argv
DEVICE = "cpu:0" if IS_SMOKE_TEST else "cuda"
SHAPE_COUNT = 1 if IS_SMOKE_TEST else None
# Paths, points, channels and depth.
SIGNATURE_SHAPES = [
    (32, 20, 2, 4),
    (32, 100, 20, 3),
    (64, 1000, 4, 5),
    (512, 100, 3, 6),
    (512, 1000, 8, 3),
    (1024, 200, 6, 5),
    (4096, 100, 10, 4),
    (4096, 1000, 20, 2),
    (16_000, 50, 2, 8),
    (16_000, 100, 5, 4),
]
# Paths on each side, points and channels.
GRAM_SHAPES = [(32, 20, 2), (16, 1000, 3), (64, 200, 8), (128, 100, 20), (512, 30, 4)]
COUNTED_ORDER = 5  # A Gram matrix's operations are counted at this order, whichever is used.
BACKWARD_COST_RATIO = 3  # Of forward and backward together.


def synchronize_after(call):
    def run():
        call()
        if DEVICE == "cuda":
            torch.cuda.synchronize()

    return run


def measure_peak_rate(dtype):
    """Return the multiply-adds per second of a large matrix product."""
    size = 256 if IS_SMOKE_TEST else 8192
    matrix = torch.from_numpy(np.ones((size, size), dtype)).to(DEVICE)
    return size**3 / measure_min_times(synchronize_after(lambda: matrix @ matrix))[0]


def build_signature_calls(shape, dtype, with_gradient):
    """Return our call and those of the peers that can run the shape, and the multiply-adds."""
    path_count, length, channel_count, depth = shape
    X = torch.tensor(generate_random_walks(path_count, length, channel_count, dtype), device=DEVICE)
    expected = pl.signature(X.requires_grad_(with_gradient), depth).detach()

    def run(function):
        terms = function(X)
        return torch.autograd.grad(terms, X, expected) if with_gradient else terms

    peers = [partial(pysiglib.torch_api.sig, degree=depth)]
    peers += [] if IS_SMOKE_TEST else [pathsig.Signature(depth=depth)]
    calls = [partial(run, partial(pl.signature, depth=depth))]
    for peer in peers:
        try:
            run(peer)
        except Exception as error:  # Some shapes exceed a peer's shared memory.
            print(f"A peer fails on {shape}: {error}", file=sys.stderr)
            continue
        assert (peer(X) - expected).norm() < np.finfo(dtype).eps ** 0.5 * expected.norm()
        calls.append(partial(run, peer))
    step_cost = sum((depth - k + 1) * channel_count**k for k in range(1, depth + 1))
    return calls, path_count * (length - 1) * step_cost


def build_gram_calls(shape, dtype, with_gradient):
    path_count, length, channel_count, use_rbf = shape
    arrays = [
        array.astype(dtype) for array in generate_path_sets(path_count, length, channel_count)
    ]
    *calls, error = build_equal_error_calls(
        arrays, use_rbf, with_gradient, GRADIENT_TOLERANCE, DEVICE
    )
    assert error < 2 * GRADIENT_TOLERANCE
    cell_cost = estimate_step_pair_cost(
        COUNTED_ORDER, False, channel_count, RBF if use_rbf else LINEAR
    )
    return calls, (path_count * (length - 1)) ** 2 * cell_cost


def print_speedups(title, build_calls, shapes):
    columns = list(product([np.float32, np.float64], [False, True]))
    peak_rates = {dtype: measure_peak_rate(dtype) for dtype in (np.float32, np.float64)}
    print_header(title, *(dtype.__name__ + ", and back" * backward for dtype, backward in columns))
    speedups = np.full((len(shapes), len(columns)), np.nan)
    for row, shape in enumerate(shapes):
        cells = []
        for column, (dtype, with_gradient) in enumerate(columns):
            calls, operation_count = build_calls(shape, dtype, with_gradient)
            seconds, *peer_times = measure_min_times(
                *map(synchronize_after, calls), min_seconds=0.1
            )
            speedups[row, column] = min(peer_times, default=np.nan) / seconds
            rate = operation_count * (BACKWARD_COST_RATIO if with_gradient else 1) / seconds
            speedup = format_speedup(speedups[row, column]) if peer_times else "no peer"
            cells.append(
                f"{format_duration(seconds)}, {speedup}, {rate / peak_rates[dtype]:.0%} of peak"
            )
        print_row(shape, *cells)
    print_row("Geometric mean", *map(format_speedup, gmean(speedups, nan_policy="omit")))
    print_row("Worst", *map(format_speedup, np.nanmin(speedups, axis=0)))


def print_fit_times():
    X, _, targets = pl.datasets.paper_experiment()
    causal_y = targets["running maximum"][0]
    cases = {
        "The paper's network": (pl.FNNRegressor("integral", 40, causal=True), 40_000, causal_y),
        "The paper's signature model": (pl.SignatureRegressor(7, causal=True), 40_000, causal_y),
        "Gaussian process": (pl.SignatureGPRegressor(), 20_000, causal_y[:, -1]),
    }
    print_header("Fit", "Two cores", "GPU", "Speed-up")
    for name, (model, sample_count, y) in cases.items():
        sample_count = 60 if IS_SMOKE_TEST else sample_count
        times = []
        for device in ("cpu", DEVICE):
            model.set_params(device=device, n_jobs=2)
            model.fit(X[: sample_count // 10], y[: sample_count // 10])  # Compiles.
            times.append(measure_time(model.fit, X[:sample_count], y[:sample_count]))
        print_row(name, *map(format_duration, times), format_speedup(times[0] / times[1]))


def main():
    if not (IS_SMOKE_TEST or torch.cuda.is_available()):
        sys.exit("This benchmark requires a CUDA device.")
    print_paragraph("A smoke test." if IS_SMOKE_TEST else f"On {torch.cuda.get_device_name()}.")
    print_speedups("Signatures", build_signature_calls, SIGNATURE_SHAPES[:SHAPE_COUNT])
    gram_shapes = [(*shape, use_rbf) for shape in GRAM_SHAPES for use_rbf in (False, True)]
    print_speedups("Gram matrices", build_gram_calls, gram_shapes[:SHAPE_COUNT])
    print_fit_times()


if __name__ == "__main__":
    main()
