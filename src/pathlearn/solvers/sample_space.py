"""Ridge regression from the rows' inner products, for more features than rows."""

from dataclasses import replace
from itertools import islice

import numpy as np

from pathlearn.preprocessing.scaler import standardize_columns
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.devices import multiply_matrices
from pathlearn.solvers.design_matrix import CollectedRows
from pathlearn.solvers.moments import Moments
from pathlearn.solvers.posterior import Posterior
from pathlearn.solvers.readout import LinearReadout
from pathlearn.solvers.ridge_validation import (
    RidgeFit,
    RidgeSettings,
    SampleSpace,
    Split,
    SplitResult,
    find_splits,
    validate_penalties,
)


def solve_in_sample_space(
    collected: CollectedRows, settings: RidgeSettings, thread_count: int
) -> RidgeFit:
    """The same model as `solve_in_moment_space` gives, with no matrix of features by features."""
    rows, folds, read_blocks = collected
    y, weights = rows.y, rows.weights
    moments = Moments.merge_all(
        [
            Moments.from_rows(block.copy(), weights[key], diagonal=True)
            for key, block in read_blocks()
        ]
    )
    mean = moments.mean
    scales = settings.compute_scales(moments) if settings.compute_scales else np.ones(len(mean))
    gram = _compute_gram(collected, mean, scales)

    def solve_split(split: Split) -> SplitResult:
        train, test = split
        posterior = Posterior.from_gram(gram[np.ix_(train, train)], y[train], weights[train])
        test_coordinates = posterior.project_features(gram[np.ix_(test, train)])
        axis_coefficients = posterior.compute_axis_coefficients(settings.penalty_table)
        predicted = np.tensordot(test_coordinates, axis_coefficients, axes=1)
        deviations = y[test] - posterior.output_mean
        errors, changes, constant_errors = (
            np.tensordot(weights[test], table**2, axes=1)
            for table in (deviations[:, None] - predicted, predicted, deviations)
        )
        return SplitResult(posterior, errors, changes, constant_errors, weights[test].sum())

    splits = find_splits(folds, folds.partition_ids)
    dual_fit = validate_penalties(
        lambda: Posterior.from_gram(gram, y, weights),
        solve_split,
        splits,
        settings,
        Moments.from_rows(y.copy(), weights, diagonal=True).variance,
        len(gram),
        thread_count,
    )
    # Restate the dual solutions on the rows' coordinates in their own span.
    matrix = dual_fit.posterior.basis
    coordinates = dual_fit.posterior.project_features(gram)
    split_readouts = [
        LinearReadout(coordinates[train].T @ readout.coefficients, readout.intercept)
        for (train, _), readout in zip(splits, dual_fit.split_readouts, strict=True)
    ]
    posterior = replace(
        dual_fit.posterior,
        feature_mean=dual_fit.posterior.feature_mean @ matrix,
        basis=np.eye(matrix.shape[1]),
    )
    duals, intercept = dual_fit.readout.coefficients, dual_fit.readout.intercept
    coefficients = sum((block - mean).T @ duals[key] for key, block in read_blocks())
    coefficients = coefficients * scales[:, None] ** 2
    return replace(
        dual_fit,
        readout=LinearReadout(coefficients, intercept - mean @ coefficients),
        posterior=posterior,
        split_readouts=split_readouts,
        sample_space=SampleSpace(mean, scales, matrix, coordinates),
    )


def _compute_gram(collected: CollectedRows, mean: Array, scales: Array) -> Array:
    indices = np.arange(len(collected.rows))
    gram = np.empty((len(indices), len(indices)))
    for block_index, (key, block) in enumerate(collected.read_blocks()):
        rows, block = indices[key], standardize_columns(block, mean, scales)
        gram[np.ix_(rows, rows)] = multiply_matrices(block, block.T)
        for earlier_key, earlier_block in islice(collected.read_blocks(), block_index):
            products = multiply_matrices(block, standardize_columns(earlier_block, mean, scales).T)
            gram[np.ix_(rows, indices[earlier_key])] = products
            gram[np.ix_(indices[earlier_key], rows)] = products.T
    return gram
