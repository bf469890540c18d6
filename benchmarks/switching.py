"""Check each row of docs/switching.md against the peer. A mismatch raises an error."""

from functools import partial
from pathlib import Path

import aeon.datasets
import iisignature
import numpy as np
import pysiglib
import pysiglib.torch_api
import skfda
import torch
from inputs import generate_random_walks
from skfda.ml.regression import FPLSRegression
from tables import print_paragraph

import pathlearn as pl

CHANNELS, DEPTH = 3, 4
X, Y = (generate_random_walks(9, 12, CHANNELS)[part].copy() / 2 for part in np.s_[:5, 5:])
LEFT, RIGHT = pl.signature(X[:4], DEPTH), pl.signature(Y, DEPTH)
PEER_SOLVER = {"method": "polynomial", "order": 10}


def compute_gradient(function, weights):
    tensor = torch.tensor(X, requires_grad=True)
    return torch.autograd.grad(function(tensor, DEPTH), tensor, torch.tensor(weights))[0]


def generate_iisignature_pairs():
    basis = iisignature.prepare(CHANNELS, DEPTH)
    yield iisignature.sig(X, DEPTH), pl.signature(X, DEPTH)
    yield iisignature.sig(X, DEPTH, 2), pl.signature(X, DEPTH, stream=True)
    yield iisignature.logsig(X, basis), pl.log_signature(X, DEPTH)
    labels = pl.signature_labels(["1", "2", "3"], DEPTH, basis="brackets")
    assert list(iisignature.basis(basis)) == ["1", "2", "3", *labels[CHANNELS:]]
    yield iisignature.siglength(CHANNELS, DEPTH), pl.signature_size(CHANNELS, DEPTH)
    log_size = pl.signature_size(CHANNELS, DEPTH, basis="brackets")
    yield iisignature.logsiglength(CHANNELS, DEPTH), log_size
    product = pl.chen_product(LEFT, RIGHT, CHANNELS, DEPTH)
    yield iisignature.sigcombine(LEFT, RIGHT, CHANNELS, DEPTH), product
    online = pl.OnlineSignature(DEPTH)
    joined = iisignature.sigjoin(online.update(X[0, :-1]), X[0, -1] - X[0, -2], DEPTH)
    yield joined, online.update(X[0, -1])
    weights = pl.signature(X, DEPTH)
    yield iisignature.sigbackprop(weights, X, DEPTH), compute_gradient(pl.signature, weights)


def generate_pysiglib_signature_pairs():
    time_last = np.roll(pl.augment(X, time=True)[..., :], -1, axis=-1)
    yield pysiglib.sig(X, DEPTH, time_aug=True), pl.signature(time_last, DEPTH)
    lag_first = np.roll(pl.augment(X, lead_lag=True)[..., :], CHANNELS, axis=-1)
    yield pysiglib.transform_path(X, lead_lag=True), lag_first
    timed = pysiglib.transform_path(X, lead_lag=True, time_aug=True)
    yield timed[..., -1], np.tile(np.linspace(0, 1, timed.shape[1]), (len(X), 1))
    for method, basis in enumerate(["expanded", "words", "brackets", "brackets"]):
        pysiglib.prepare_log_sig(CHANNELS, DEPTH, method, device="cpu")
        yield pysiglib.log_sig(X, DEPTH, method=method), pl.log_signature(X, DEPTH, basis=basis)
    yield pysiglib.log_sig(X, DEPTH), pl.log_signature(X, DEPTH, basis="words")
    logs = pl.log_signature(X, DEPTH)
    terms = pl.signature_from_log(logs, CHANNELS, DEPTH)
    yield pysiglib.logsig_to_sig(logs, CHANNELS, DEPTH, method=2), terms
    product = pl.chen_product(LEFT, RIGHT, CHANNELS, DEPTH)
    yield pysiglib.sig_combine(LEFT, RIGHT, CHANNELS, DEPTH), product
    words = [(2, 0, 1), (1,)]
    yield pysiglib.sig_coef(X, words), pl.signature(X, DEPTH, words=words)
    stream, windows = (
        pysiglib.SigStream(CHANNELS, DEPTH),
        pysiglib.SigWindowStream(CHANNELS, DEPTH, 5),
    )
    stream.push_batch(X[0].copy())
    windows.push_batch(X[0].copy())
    yield stream.sig_all()[-1], pl.OnlineSignature(DEPTH).update(X[0])
    yield windows.sig(), pl.sliding_signature(X[0], DEPTH, 5)
    yield compute_gradient(pysiglib.torch_api.sig, terms), compute_gradient(pl.signature, terms)


def generate_pysiglib_kernel_pairs():
    compute_gram = partial(pysiglib.sig_kernel_gram, X, Y, **PEER_SOLVER)
    yield compute_gram(), pl.signature_kernel(X, Y)
    rbf = pysiglib.RBFKernel(2 * 0.7**2)
    yield compute_gram(static_kernel=rbf), pl.signature_kernel(X, Y, bandwidth=0.7)
    paired = pl.signature_kernel(X[:4], Y, diagonal=True)
    yield pysiglib.sig_kernel(X[:4].copy(), Y, **PEER_SOLVER), paired
    yield pysiglib.sig_mmd(X, Y, **PEER_SOLVER), pl.mmd(X, Y)
    score = pl.nn.KernelScore(add_time=False)(torch.tensor(X), torch.tensor(Y))
    yield pysiglib.expected_sig_score(X, Y, **PEER_SOLVER), score


def generate_container_pairs():
    grid = np.linspace(2, 5, 12)
    curves = skfda.FDataGrid(generate_random_walks(80, 12, 1), grid)
    yield np.tile(grid, 80), pl.Paths(curves).times
    yield curves.data_matrix.reshape(-1, 1), pl.Paths(curves).values
    irregular = skfda.FDataIrregular([0, 3], np.r_[grid[:3], grid[:5]][:, None], X[0, :8])
    paths = pl.Paths([X[0, :3], X[0, 3:8]], [grid[:3], grid[:5]])
    yield np.c_[irregular.points, irregular.values], np.c_[paths.times, paths.values]
    y = np.trapezoid(curves.data_matrix[..., 0] * grid, grid)
    models = FPLSRegression(12), pl.FNNRegressor(random_state=0)
    yield tuple(model.fit(curves, y).score(curves, y) for model in models)
    file = Path(aeon.datasets.__file__).parent / "data/BasicMotions/BasicMotions_TRAIN.ts"
    peer_values, peer_labels = aeon.datasets.load_from_ts_file(str(file))
    recordings, labels = pl.read_ts(file)
    yield pl.Paths.from_channels_first(peer_values).values, recordings.values
    assert np.array_equal(np.char.lower(labels.astype(str)), peer_labels)


def main():
    count = 0
    for generate_pairs in (
        generate_iisignature_pairs,
        generate_pysiglib_signature_pairs,
        generate_pysiglib_kernel_pairs,
        generate_container_pairs,
    ):
        for index, (expected, actual) in enumerate(generate_pairs()):
            message = f"{generate_pairs.__name__}, pair {index}"
            # iisignature's gradients and joins are in float32.
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, err_msg=message)
            count += 1
    print_paragraph(f"All {count} comparisons agree to 1e-5.")


if __name__ == "__main__":
    main()
