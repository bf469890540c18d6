"""Ridge regression from mergeable moments, for more rows than features."""

from dataclasses import replace

import numpy as np

from pathlearn.preprocessing.folds import Folds
from pathlearn.runtime.arrays import Array
from pathlearn.solvers.moments import Moments, PartitionMoments, pool_moments
from pathlearn.solvers.posterior import Posterior
from pathlearn.solvers.ridge_validation import (
    RidgeFit,
    RidgeSettings,
    Split,
    SplitResult,
    find_splits,
    validate_penalties,
)


def solve_in_moment_space(
    moments: PartitionMoments,
    feature_count: int,
    folds: Folds,
    settings: RidgeSettings,
    thread_count: int,
) -> RidgeFit:
    """One eigendecomposition for each split serves every penalty and output."""
    partitions, total = np.array(sorted(moments)), pool_moments(moments)
    scales = settings.compute_scales(total) if settings.compute_scales else np.ones(feature_count)

    def solve_split(split: Split) -> SplitResult:
        train, test = (pool_moments(moments, partitions[mask]) for mask in split)
        posterior = Posterior.from_moments(train, scales)
        coefficients = posterior.compute_coefficients(settings.penalty_table)
        return SplitResult(posterior, *_sum_squares(coefficients, train, test), test.weight)

    fit = validate_penalties(
        lambda: Posterior.from_moments(total, scales),
        solve_split,
        find_splits(folds, partitions),
        settings,
        total.variance[feature_count:],
        feature_count,
        thread_count,
    )
    return replace(fit, moments=moments)


def _sum_squares(coefficients: Array, train: Moments, test: Moments) -> tuple[Array, Array, Array]:
    """The three sums of `SplitResult`."""
    size, mean_shift = len(coefficients), test.mean - train.mean
    mean_change = np.tensordot(mean_shift[:size], coefficients, axes=1)
    quadratic = (coefficients * np.tensordot(test.scatter[:size, :size], coefficients, axes=1)).sum(
        axis=0
    )
    cross = (coefficients * test.scatter[:size, None, size:]).sum(axis=0)
    scatter, bias = test.scatter.diagonal()[size:], mean_shift[size:]
    return (
        scatter - (2 * cross - quadratic) + test.weight * (bias - mean_change) ** 2,
        quadratic + test.weight * mean_change**2,
        scatter + test.weight * bias**2,
    )
