"""Learn a Gaussian kernel's length scale for each principal component, by the likelihood."""

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.kernel.kernel_weights import compute_negative_log_density

_RANK_TOLERANCE = 1e-6
_LOG_BOUNDS = (-12.0, 8.0)


def learn_kernel_axes(table: Array, y: Array, weights: Array) -> Array:
    """The matrix ``A`` (columns, components) of the kernel ``exp(-|(x - x') @ A|^2)``.

    ``table`` (rows, columns) must vary, and ``y`` (rows, outputs) is standardized.
    """
    stride = -(-len(table) // defaults.LENGTH_SCALE_ROW_COUNT)
    table, y, weights = table[::stride], y[::stride], weights[::stride] / weights.mean()
    vectors, singular_values, axes = np.linalg.svd(table - table.mean(axis=0), full_matrices=False)
    count = min(
        defaults.LENGTH_SCALE_COUNT, np.sum(singular_values > _RANK_TOLERANCE * singular_values[0])
    )
    scores, singular_values = vectors[:, :count] * len(table) ** 0.5, singular_values[:count]
    rates = defaults.CURVE_KERNEL_EXPONENT / 2 * singular_values / singular_values.sum()
    start = np.log([*rates, *defaults.LENGTH_SCALE_INITIAL_VARIANCES])

    def compute_objective(logs: Array) -> tuple[float, Array]:
        rates, (amplitude, noise) = np.exp(logs[:count]), np.exp(logs[count:])
        points = scores * np.sqrt(rates)
        gram = amplitude * np.exp(-cdist(points, points, "sqeuclidean"))
        loss, gram_gradient = compute_negative_log_density(
            gram + np.diag(noise / weights), y, "likelihood"
        )
        products = gram_gradient * gram
        gradient = np.append(
            2 * ((products @ points * points).sum(axis=0) - products.sum(axis=1) @ points**2),
            [products.sum(), noise * gram_gradient.diagonal() @ (1 / weights)],
        )
        deviations = (logs - start) / defaults.LENGTH_SCALE_PRIOR_STD
        return (
            loss + deviations @ deviations / 2,
            gradient + deviations / defaults.LENGTH_SCALE_PRIOR_STD,
        )

    result = minimize(
        compute_objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[_LOG_BOUNDS] * len(start),
        options={"maxiter": defaults.LENGTH_SCALE_ITERATION_COUNT},
    )
    return np.asarray(
        axes[:count].T * np.sqrt(np.exp(result.x[:count]) * len(table)) / singular_values
    )
