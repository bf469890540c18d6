"""Learn the weights of a sum of kernels, and the noise, from their Gram matrices."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from pathlearn.preprocessing.rows import compute_label_moments
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.noise_groups import group_by_noise
from pathlearn.solvers.posterior import Posterior


@dataclass(frozen=True)
class Likelihood:
    """Row ``i`` of ``y`` (rows, outputs) has the noise variance ``noise / weights[i]``."""

    y: Array  # Standardized.
    weights: Array
    criterion: str | None  # "likelihood" or "loo".
    noise: float | None  # If given, it stays fixed.
    has_intercept: bool
    share_noise: bool  # The outputs are of one kind. Otherwise each group of them has its own.


class KernelWeights(NamedTuple):
    weights: Array
    noise: Array  # For each output.
    loss: float  # The negative log density for each row and output.


def learn_kernel_weights(grams: Array, likelihood: Likelihood, jitter: float) -> KernelWeights:
    """``grams`` (kernels, rows, rows) are of about unit size. ``jitter`` covers their rounding."""
    y, row_weights, fixed_noise = likelihood.y, likelihood.weights, likelihood.noise
    kernel_count, row_count = grams.shape[:2]
    # Reading the matrices takes most of the time, so only their lower triangles are kept.
    is_lower = np.tri(row_count, dtype=bool)
    triangles = grams.reshape(kernel_count, -1).compress(is_lower.ravel(), axis=1)
    diagonals = np.einsum("kii->ki", grams)
    gram = np.zeros((row_count, row_count))
    groups = _group_outputs(grams, likelihood)
    start = np.log(
        np.append(
            np.full(kernel_count, 1 / kernel_count),
            np.full(len(groups), defaults.INITIAL_NOISE_VARIANCE),
        )
    )
    mean_variance = defaults.UNKNOWN_MEAN_VARIANCE if likelihood.has_intercept else 0.0

    def compute_objective(log_variances: Array) -> tuple[float, Array]:
        variances = np.exp(log_variances)
        if fixed_noise is not None:
            variances[kernel_count:] = fixed_noise
        gram[is_lower] = variances[:kernel_count] @ triangles + mean_variance
        rounding = (
            jitter * variances[:kernel_count] @ diagonals.mean(axis=1) + 1e-10 * mean_variance
        )
        diagonal = gram.diagonal() + rounding
        deviations = (log_variances - start) / defaults.LOG_WEIGHT_PRIOR_STD
        loss, gradient = deviations @ deviations / 2, np.zeros(len(variances))
        for index, outputs in enumerate(groups, kernel_count):
            np.fill_diagonal(gram, diagonal + variances[index] / row_weights)
            group_loss, gram_gradient = compute_negative_log_density(
                gram, y[:, outputs], likelihood.criterion
            )
            loss += group_loss
            gradient[:kernel_count] += 2 * (triangles @ gram_gradient[is_lower])
            gradient[:kernel_count] -= diagonals @ gram_gradient.diagonal()
            if fixed_noise is None:
                gradient[index] = gram_gradient.diagonal() @ (1 / row_weights)
        gradient = gradient * variances + deviations / defaults.LOG_WEIGHT_PRIOR_STD
        return loss / y.size, gradient / y.size

    result = minimize(
        compute_objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[defaults.LOG_WEIGHT_BOUNDS] * len(start),
        options=dict(defaults.KERNEL_OPTIMIZER_OPTIONS),
    )
    variances, noise = np.exp(result.x), np.empty(y.shape[1])
    for outputs, variance in zip(groups, variances[kernel_count:], strict=True):
        noise[outputs] = variance if fixed_noise is None else fixed_noise
    return KernelWeights(variances[:kernel_count], noise, result.fun)


def _group_outputs(grams: Array, likelihood: Likelihood) -> list[Array]:
    """By their noise under the plain mean of the kernels."""
    y, weights = likelihood.y, likelihood.weights
    if y.shape[1] == 1 or likelihood.share_noise or likelihood.noise is not None:
        return [np.arange(y.shape[1])]
    posterior = Posterior.from_gram(grams.mean(axis=0), y, weights)
    _, noise = posterior.maximize_marginal_likelihood(
        defaults.LIKELIHOOD_PENALTIES, compute_label_moments(y, weights)[1], len(y), True
    )
    return group_by_noise(noise)


def compute_negative_log_density(
    gram: Array, y: Array, criterion: str | None
) -> tuple[float, Array]:
    """Of ``y`` jointly, or for "loo" row by row given the rest; and its symmetric gradient.

    Only the lower triangle of ``gram`` is read.
    """
    cholesky, error_code = lapack.dpotrf(gram, lower=True)
    if error_code:
        return 1e30, np.zeros_like(gram)
    inverse = lapack.dpotri(cholesky, lower=True)[0]
    inverse = inverse + inverse.T - np.diag(inverse.diagonal())
    duals, output_count = inverse @ y, y.shape[1]
    if criterion == "likelihood":
        loss = (duals * y).sum() / 2 + output_count * np.log(cholesky.diagonal()).sum()
        return loss, (output_count * inverse - duals @ duals.T) / 2
    precisions = inverse.diagonal()
    residuals = duals / precisions[:, None]
    loss = ((residuals * duals).sum() - output_count * np.log(precisions).sum()) / 2
    factors = (np.square(residuals).sum(axis=1) + output_count / precisions) / 2
    cross = inverse @ residuals @ duals.T
    return loss, (inverse * factors) @ inverse - (cross + cross.T) / 2
