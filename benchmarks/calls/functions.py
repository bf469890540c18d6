"""Cases for signatures, kernels, norms and error metrics."""

from functools import partial

import iisignature
import numpy as np
import pysiglib
import pysiglib.torch_api
import torch
from inputs import generate_ragged_paths, generate_random_walks
from sklearn.metrics import root_mean_squared_error

import pathlearn as pl
from calls import Case, Group

compute_peer_signature = partial(pysiglib.sig, n_jobs=-1)


def build_signature_case(label, X, depth):
    peer_call = partial(compute_peer_signature, X, depth)
    return Case(label, partial(pl.signature, X, depth), "pySigLib", peer_call)


def stream_points(add_point, points):
    for point in points:
        add_point(point)


def generate_signature_cases(scale):
    path = generate_random_walks(1, 3 * scale, 2)[0].copy()
    yield build_signature_case("`signature`: one path of 3* points", path, 2)
    path = generate_random_walks(1, 100_000 * scale, 3)[0].copy()
    yield build_signature_case("One path of 100,000*, depth 4", path, 4)
    X = generate_random_walks(37 * scale, 211, 1)
    yield build_signature_case("37* paths of 1 channel, depth 6", X, 6)
    X = generate_random_walks(37 * scale, 211, 30)
    yield build_signature_case("37* paths of 30 channels, depth 2", X, 2)

    ragged_paths = generate_ragged_paths(1_001 * scale, 3)
    yield Case(
        "A list of 1,001* uneven paths, depth 4",
        partial(pl.signature, ragged_paths, 4),
        "pySigLib",
        lambda: [pysiglib.sig(path, 4) for path in ragged_paths],
    )
    yield Case("The same as `Paths`", partial(pl.signature, pl.Paths(ragged_paths), 4))

    X = generate_random_walks(101 * scale, 97, 3)
    yield Case(
        "101* paths, `add_time=True`",
        partial(pl.signature, X, 4, add_time=True),
        "pySigLib",
        partial(compute_peer_signature, X, 4, time_aug=True),
    )
    words = [(0, 1, 2, 1, 0, 2), (2, 2, 1, 0), (1, 0, 0, 1, 2), (1, 1, 2)]
    yield Case(
        "The same, four `words`",
        partial(pl.signature, X, 6, words=words),
        "pySigLib",
        partial(pysiglib.sig_coef, X, words, n_jobs=-1),
    )
    yield Case(
        "The same, every prefix, one thread",
        partial(pl.signature, X, 4, stream=True, n_jobs=1),
        "iisignature",
        partial(iisignature.sig, X, 4, 2),
    )
    pysiglib.prepare_log_sig(3, 4, 2, device="cpu")
    yield Case(
        "`log_signature`: the same",
        partial(pl.log_signature, X, 4),
        "pySigLib",
        partial(pysiglib.log_sig, X, 4, method=2, n_jobs=-1),
    )
    tensor = torch.tensor(X, requires_grad=True)
    layer = pl.nn.Signature(4)
    yield Case(
        "`nn.Signature`: the same, and back",
        lambda: layer(tensor).sum().backward(),
        "pySigLib",
        lambda: pysiglib.torch_api.sig(tensor, 4, n_jobs=-1).sum().backward(),
    )
    yield Case(
        "`expected_signature`: the same",
        partial(pl.expected_signature, X, 4),
        "pySigLib",
        lambda: compute_peer_signature(X, 4).mean(axis=0),
    )
    yield Case(
        "`augment`: the same, time and lead-lag",
        partial(pl.augment, X, time=True, lead_lag=True),
        "pySigLib",
        partial(pysiglib.transform_path, X, time_aug=True, lead_lag=True, n_jobs=-1),
    )
    dyadic_segments = [
        X[:, start : start + step_count + 1].copy()
        for step_count in (96, 48, 24)
        for start in range(0, 96, step_count)
    ]
    yield Case(
        "`dyadic_signature`: the same, 3 levels",
        partial(pl.dyadic_signature, X, 4, 3),
        "pySigLib",
        lambda: [compute_peer_signature(segment, 4) for segment in dyadic_segments],
    )
    yield Case("`expanding_signature`: the same", partial(pl.expanding_signature, X, 4, step=12))

    series = generate_random_walks(1, 2_003 * scale, 2)[0].copy()

    def compute_peer_sliding_signature(window):
        return pysiglib.SigWindowStream(2, 4, window, n_jobs=-1).push_batch(series)

    for window in (5, 500):
        yield Case(
            f"`sliding_signature`: window {window} of 2,003*",
            partial(pl.sliding_signature, series, 4, window),
            "pySigLib",
            partial(compute_peer_sliding_signature, window),
        )
    points = series[: 501 * scale]
    yield Case(
        "`OnlineSignature.update`: 501* points in turn",
        lambda: stream_points(pl.OnlineSignature(4).update, points),
        "pySigLib",
        lambda: stream_points(pysiglib.SigStream(2, 4).push, points),
        target=pl.OnlineSignature,
    )
    yield Case(
        "The same, window 50",
        lambda: stream_points(pl.OnlineSignature(4, 50).update, points),
        "pySigLib",
        lambda: stream_points(pysiglib.SigWindowStream(2, 4, 50).push, points),
    )


def generate_algebra_cases(scale):
    for path_count in (1, 1_001):
        X = generate_random_walks(path_count * scale, 5, 3)
        terms = pl.signature(X, 4)
        yield Case(
            f"`chen_product`: {path_count:,}* of 120 terms",
            partial(pl.chen_product, terms, terms, 3, 4),
            "pySigLib",
            partial(pysiglib.sig_combine, terms, terms, 3, 4, n_jobs=-1),
        )
    log_terms = pl.log_signature(X, 4)
    pysiglib.prepare_log_sig(3, 4, 2, device="cpu")
    yield Case(
        "`signature_from_log`: the same",
        partial(pl.signature_from_log, log_terms, 3, 4),
        "pySigLib",
        partial(pysiglib.logsig_to_sig, log_terms, 3, 4, method=2, n_jobs=-1),
    )
    yield Case("`inverse_signature`: the same", partial(pl.inverse_signature, terms, 3, 4))
    yield Case("`signature_size`", partial(pl.signature_size, 3 * scale, 4))
    yield Case(
        "`signature_labels`: 300* channels, depth 1", partial(pl.signature_labels, 300 * scale, 1)
    )
    yield Case(
        "`shuffle_product`: 3* letters by 2", partial(pl.shuffle_product, "abc" * scale, "ab")
    )

    functional = pl.SignatureFunctional.from_terms(terms[0], 3, 4)
    X = generate_random_walks(101 * scale, 97, 3)
    law = pl.BrownianMotion(0, np.ones(3), times=np.arange(11 * scale))
    yield Case(
        "`SignatureFunctional`: on 101* paths",
        partial(functional, X),
        "pySigLib",
        lambda: compute_peer_signature(X, 4) @ terms[0],
    )
    yield Case("Its `mean` on a grid of 11*", partial(functional.mean, law))
    yield Case("Its `variance`", partial(functional.variance, law))
    yield Case("`BrownianMotion.expected_signature`", partial(law.expected_signature, 4))


def build_kernel_case(label, X, Y, peer_order):
    peer_call = partial(
        pysiglib.sig_kernel_gram, X, Y, method="polynomial", order=peer_order, n_jobs=-1
    )
    return Case(label, partial(pl.signature_kernel, X, Y), "pySigLib", peer_call)


def generate_kernel_cases(scale):
    X = generate_random_walks(13 * scale, 53, 3) / 2
    Y = generate_random_walks(17, 41, 3) / 2
    yield build_kernel_case("`signature_kernel`: 13* by 17 paths", X, Y, peer_order=4)
    yield build_kernel_case(
        "One pair, of 5* and 41 points", X[:1, : 5 * scale].copy(), Y[:1].copy(), peer_order=4
    )
    yield build_kernel_case(
        "One pair, of 1,001* and 1,001",
        generate_random_walks(1, 1_001 * scale, 2),
        -generate_random_walks(1, 1_001, 2),
        peer_order=3,
    )
    yield build_kernel_case(
        "13* by 17, 30 channels",
        generate_random_walks(13 * scale, 53, 30) / 6,
        generate_random_walks(17, 41, 30) / 6,
        peer_order=3,
    )
    yield Case(
        "13* by 17, depth 4",
        partial(pl.signature_kernel, X, Y, depth=4),
        "pySigLib",
        lambda: 1 + compute_peer_signature(X, 4) @ compute_peer_signature(Y, 4).T,
    )
    X_ragged = generate_ragged_paths(31 * scale, 2)
    Y_ragged = generate_ragged_paths(17, 2, seed=2)
    yield Case(
        "31* by 17 uneven, RBF", partial(pl.signature_kernel, X_ragged, Y_ragged, bandwidth=1)
    )
    kernel = pl.SignatureKernel().fit(Y)
    yield Case("`SignatureKernel.transform`: 13* by 17", partial(kernel.transform, X))
    yield Case(
        "`mmd`: the same (quadratic)",
        partial(pl.mmd, X, Y),
        "pySigLib",
        partial(pysiglib.sig_mmd, X, Y, method="polynomial", order=4, n_jobs=-1),
    )
    yield Case("`mmd_test`: the same (quadratic)", partial(pl.mmd_test, X, Y))


def compute_numpy_holder_norm(path):
    """Return the 0.4-Hölder norm of a path of shape (length, 1) on [0, 1]."""
    times = np.linspace(0, 1, len(path))
    # The identity matrix avoids 0 / 0 on the diagonal.
    time_differences = np.abs(np.subtract.outer(times, times)) + np.eye(len(path))
    return (np.abs(path - path.T) / time_differences**0.4).max()


def compute_numpy_p_variation(path):
    """Return the p-th power of the p-variation of a path of shape (length, 1), for p = 2.1."""
    increment_powers = np.abs(path - path.T) ** 2.1
    max_sums = np.zeros(len(path))
    for end in range(1, len(path)):
        max_sums[end] = (max_sums[:end] + increment_powers[end, :end]).max()
    return max_sums[-1]


def generate_norm_cases(scale):
    X = generate_random_walks(5 * scale, 1_000, 1)
    series = generate_random_walks(1, 10_007 * scale, 2)
    ragged_paths = generate_ragged_paths(1_001 * scale, 30)
    line = np.linspace(0, 1, 10_007 * scale)
    for norm, exponent, peer_norm in (
        (pl.holder_norm, 0.4, compute_numpy_holder_norm),
        (pl.p_variation, 2.1, compute_numpy_p_variation),
    ):
        yield Case(
            f"`{norm.__name__}`: 5* paths of 1,000, one thread",
            partial(norm, X, exponent, n_jobs=1),
            "NumPy",
            lambda peer_norm=peer_norm: [peer_norm(path) for path in X],
        )
        yield Case("1,001* uneven paths, 30 channels", partial(norm, ragged_paths, exponent))
        yield Case("Rough, one path of 10,007*", partial(norm, series, exponent, rough=True))
        yield Case("A straight line of 10,007*", partial(norm, line, exponent))
        yield Case("A sine of 10,007*", partial(norm, np.sin(40 * line), exponent))

    paths = pl.Paths(generate_ragged_paths(1_001 * scale, 2))
    weight = pl.Weight()
    yield Case("`Weight`, its `log` or `size`: 1,001* uneven", partial(weight, paths, stream=True))
    yield Case("Its `scaled_to`", partial(weight.scaled_to, paths))

    y_true = generate_random_walks(1_001 * scale, 97, 1)[..., 0]
    y_pred = 2 * y_true
    psi = np.arange(1.0, 1_001 * scale + 1)
    yield Case(
        "`rmse`: 1,001* by 97",
        partial(pl.rmse, y_true, y_pred),
        "scikit-learn",
        partial(root_mean_squared_error, y_true.ravel(), y_pred.ravel()),
    )
    yield Case("`sup_error`: the same, with psi", partial(pl.sup_error, y_true, y_pred, psi))
    yield Case("`error_profile`: the same", partial(pl.error_profile, y_true, y_pred, psi))


GROUPS = {
    "signatures": Group(
        generate_signature_cases,
        {
            "OnlineSignature",
            "augment",
            "dyadic_signature",
            "expanding_signature",
            "expected_signature",
            "log_signature",
            "signature",
            "sliding_signature",
        },
    ),
    "algebra": Group(
        generate_algebra_cases,
        {
            "BrownianMotion",
            "SignatureFunctional",
            "chen_product",
            "inverse_signature",
            "shuffle_product",
            "signature_from_log",
            "signature_labels",
            "signature_size",
        },
    ),
    "kernels": Group(
        generate_kernel_cases, {"SignatureKernel", "mmd", "mmd_test", "signature_kernel"}
    ),
    "norms": Group(
        generate_norm_cases,
        {"Weight", "error_profile", "holder_norm", "p_variation", "rmse", "sup_error"},
    ),
}
