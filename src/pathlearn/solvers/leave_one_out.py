"""A ridge fit's prediction for each unit without that unit, from one decomposition."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtri

from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import Rows
from pathlearn.runtime.arrays import Array
from pathlearn.solvers.posterior import Posterior
from pathlearn.solvers.ridge_validation import RidgeSettings, find_best_penalties

_MAX_UNIT_SIZE = 32  # A unit costs the square of its rows, for each penalty.
_BOUND_CONFIDENCE = 0.95
_VALUES_PER_BLOCK = 2**17
_COORDINATES_PER_BLOCK = 2**22
_MIN_UNEXPLAINED_FRACTION = 1e-9  # One minus a leverage. Less would be mostly rounding.


def can_leave_out_units(folds: Folds) -> bool:
    if not folds.has_exchangeable_units:
        return False
    return folds.unit_ids is None or int(np.bincount(folds.unit_ids).max()) <= _MAX_UNIT_SIZE


def choose_by_leave_one_out(
    posterior: Posterior, coordinates: Array, rows: Rows, folds: Folds, settings: RidgeSettings
) -> tuple[Array, Array]:
    """Each output's penalty, and the left-out predictions at the test rows of all splits.

    ``coordinates`` are those of ``rows`` on the posterior's axes. With the hat matrix ``H``, the
    left-out residuals of a unit ``u`` are ``inverse(I - H[u, u]) @ residuals[u]``.
    """
    fractions, penalties = rows.weights / rows.weights.sum(), settings.penalties
    shrinkage = 1 / (posterior.eigenvalues + penalties[:, None])
    unit_groups = [
        (indices, _invert_complements(coordinates[indices], fractions[indices], shrinkage))
        for units in _group_units(folds)
        for indices in np.array_split(
            units, -(-units.size * coordinates.shape[1] // _COORDINATES_PER_BLOCK) or 1
        )
        if len(indices)
    ]
    deviations = rows.y - posterior.output_mean

    def compute_residuals(choices: slice, outputs: Array | slice) -> Array:
        """Shape (choices, rows, outputs)."""
        coefficients = (
            posterior.cross_covariance[:, None, outputs] * shrinkage[choices].T[..., None]
        )
        fitted = np.tensordot(coordinates, coefficients, axes=1).swapaxes(0, 1)
        residuals: Array = deviations[:, outputs] - fitted
        for indices, inverses in unit_groups:
            residuals[:, indices] = np.einsum(
                "puij,pujo->puio", inverses[choices], residuals[:, indices]
            )
        return residuals

    step = max(_VALUES_PER_BLOCK // rows.y.size, 1)
    errors = np.vstack(
        [
            fractions @ compute_residuals(slice(start, start + step), slice(None)) ** 2
            for start in range(0, len(penalties), step)
        ]
    )
    bounds = errors * _compute_error_bounds(posterior, penalties, len(rows))[:, None]
    best = find_best_penalties(np.nan_to_num(bounds, nan=np.inf), settings.share_penalty)
    predictions = np.empty(rows.y.shape)
    for choice in np.unique(best):
        outputs = best == choice
        predictions[:, outputs] = (
            rows.y[:, outputs] - compute_residuals(slice(choice, choice + 1), outputs)[0]
        )
    return penalties[best], predictions[np.concatenate(folds.find_test_rows())]


def _compute_error_bounds(posterior: Posterior, penalties: Array, row_count: int) -> Array:
    """For each penalty, the factor from the left-out error to its upper confidence bound.

    Near interpolation all residuals come from the last few axes, so they can be small together by
    chance. Satterthwaite's formula gives their degrees of freedom.
    """
    residual_shares = penalties[:, None] / (posterior.eigenvalues + penalties[:, None])
    null_count = row_count - 1 - len(posterior.eigenvalues)
    if null_count < 0:  # In moment space, the surplus axes come first and have no variance.
        residual_shares, null_count = residual_shares[:, -null_count:], 0
    sums, square_sums = (null_count + (residual_shares**power).sum(axis=1) for power in (1, 2))
    degrees = sums**2 / square_sums
    return np.asarray(degrees / chdtri(degrees, _BOUND_CONFIDENCE))


def _group_units(folds: Folds) -> Iterator[Array]:
    """The row indices (units, size) of all units of each size."""
    if folds.unit_ids is None:
        yield np.arange(len(folds.partition_ids))[:, None]
        return
    order = np.argsort(folds.unit_ids, kind="stable")
    sizes = np.bincount(folds.unit_ids)[folds.unit_ids[order]]
    for size in np.unique(sizes):
        yield order[sizes == size].reshape(-1, size)


def _invert_complements(coordinates: Array, fractions: Array, shrinkage: Array) -> Array:
    """``inverse(I - H[u, u])``, shape (penalties, units, size, size); NaN where it is singular."""
    size = fractions.shape[1]
    products = [
        np.tensordot(shrinkage, coordinates * coordinates[:, row, None], axes=(1, 2))
        for row in range(size)
    ]
    complements = np.eye(size) - (1 + np.stack(products, axis=2)) * fractions[:, None]
    if size == 1:
        return np.asarray(
            1 / np.where(complements > _MIN_UNEXPLAINED_FRACTION, complements, np.nan)
        )
    inverses = np.linalg.inv(complements + np.eye(size) * np.finfo(float).eps)
    is_regular = np.abs(inverses).max(axis=(2, 3), keepdims=True) < 1 / _MIN_UNEXPLAINED_FRACTION
    return np.where(is_regular, inverses, np.nan)
