"""Expected signatures: of a sample of paths, and of Brownian motion in closed form."""

from math import factorial
from typing import Any

import numpy as np

from pathlearn.data.checks import as_floats, check_positive_numbers, is_tensor_input
from pathlearn.data.paths import Paths, check_finite, read_paths
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array, split_by_cost
from pathlearn.runtime.memory import require_memory
from pathlearn.signatures.algebra import chen_product, signature_from_log
from pathlearn.signatures.checks import check_sample_weight
from pathlearn.signatures.signature import signature
from pathlearn.signatures.words import check_depth, count_terms
lazy from pathlearn.signatures.tensor_signature import compute_tensor_expectation

_MAX_BATCH_TERMS = 2**23


def expected_signature(
    X: Any,
    depth: int,
    *,
    add_time: bool = False,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> Any:
    """The mean signature (terms,) of the paths ``X``, in float64 and in bounded memory.

    Tensors give a tensor of their dtype, which is differentiable in ``X`` and ``sample_weight``.
    ``sample_weight`` has shape (samples,). The other parameters are as for `signature`.
    """
    if is_tensor_input(X):
        return compute_tensor_expectation(X, check_depth(depth), add_time, sample_weight, n_jobs)
    paths = read_paths(X, "X", "refuse")[0]
    weights = np.ones(len(paths))
    if sample_weight is not None:
        weights = check_sample_weight(sample_weight, len(paths))
    channels = paths.n_channels + int(add_time)
    term_count = float(min(count_terms(channels, check_depth(depth)), 10**30))
    batches = split_by_cost(term_count + paths.lengths, _MAX_BATCH_TERMS)
    if len(batches) > 1:  # An error from a batch would give a sample index within that batch.
        check_finite(paths, "X", gaps=False)
    is_plain_array = type(X) is np.ndarray and X.ndim == 3  # It may have a cached plan.
    batch_paths = ((X if is_plain_array else paths)[batch] for batch in batches)
    weighted_sums = (
        weights[batch] @ signature(subset, depth, add_time=add_time, n_jobs=n_jobs)
        for batch, subset in zip(batches, batch_paths, strict=True)
    )
    return np.asarray(sum(weighted_sums) / weights.sum())


class BrownianMotion:
    """The law of ``x(t) = drift * t + W(t)``, where ``W(1)`` has the given ``covariance``.

    Parameters
    ----------
    drift : float or array (channels,)
    covariance : float, array (channels,) of variances, or array (channels, channels)
    horizon : float
        The path runs in continuous time from 0 to ``horizon``.
    times : increasing array, optional
        Instead, the path is linear between these times. Use the grid that a model was fitted on.
    """

    def __init__(
        self, drift: Any = 0.0, covariance: Any = 1.0, *, horizon: float = 1.0, times: Any = None
    ) -> None:
        drift = np.atleast_1d(as_floats(drift, "drift")).astype(np.float64)
        covariance = np.atleast_1d(as_floats(covariance, "covariance")).astype(np.float64)
        channels = max(len(drift), len(covariance))
        if covariance.shape in ((1,), (channels,)):
            covariance = covariance * np.eye(channels)
        if drift.shape not in ((1,), (channels,)) or covariance.shape != (channels, channels):
            raise InputError(
                f"drift has shape {drift.shape} and covariance {covariance.shape}. Pass shapes "
                "(channels,) and (channels, channels)."
            )
        if not (np.isfinite(drift).all() and np.isfinite(covariance).all()):
            raise InputError("drift and covariance must be finite.")
        tolerance = 1e-10 * np.abs(covariance).max()
        asymmetry = np.abs(covariance - covariance.T).max()
        if asymmetry > tolerance or np.linalg.eigvalsh(covariance)[0] < -tolerance:
            raise InputError("covariance must be symmetric, with no negative eigenvalue.")
        self.drift = drift * np.ones(channels)
        self.covariance = covariance
        self.horizon = float(check_positive_numbers(horizon, "horizon")[0])
        self.times = None if times is None else Paths(np.zeros(len(times)), times).clock()

    def expected_signature(self, depth: int, *, add_time: bool = False) -> Array:
        """``exp(horizon * (drift + covariance / 2))`` in the tensor algebra (Fawcett): (terms,).

        On a grid it is the product of the steps' expected signatures. Time, as channel 0, has
        drift 1 and variance 0.
        """
        depth = check_depth(depth)
        drift = np.concatenate([[1.0], self.drift]) if add_time else self.drift
        covariance = np.pad(self.covariance, (1, 0)) if add_time else self.covariance
        channels = len(drift)
        term_count = min(count_terms(channels, depth), 10**30)
        description = f"{term_count:,} terms at depth={depth}"
        require_memory(64 * term_count * depth, description, "Lower depth.")
        if self.times is None:
            generator = np.concatenate([drift, covariance.ravel() / 2])[:term_count]
            logarithm = np.zeros(term_count)
            logarithm[: len(generator)] = self.horizon * generator
            return np.asarray(signature_from_log(logarithm, channels, depth, basis="expanded"))
        result = np.zeros(term_count)
        step_signature = np.zeros(term_count)
        cached_dt = np.inf
        for dt in np.diff(self.times):
            if abs(dt - cached_dt) > 1e-13 * dt:
                cached_dt = dt
                step_signature = _compute_step_expectation(dt * drift, dt * covariance, depth)
            result = chen_product(result, step_signature, channels, depth)
        return result


def _compute_step_expectation(mean: Array, covariance: Array, depth: int) -> Array:
    """``E z^(x)k / k!`` for a Gaussian increment ``z``, for ``k = 1..depth``.

    By Isserlis' theorem, the last factor contributes its mean or its covariance with another.
    """
    moments = [np.array(1.0), mean]
    for level in range(2, depth + 1):
        outer_product = np.multiply.outer(moments[-2], covariance)
        pairings = sum(np.moveaxis(outer_product, -2, axis) for axis in range(level - 1))
        moments.append(np.multiply.outer(moments[-1], mean) + pairings)
    return np.concatenate([moments[k].ravel() / float(factorial(k)) for k in range(1, depth + 1)])
