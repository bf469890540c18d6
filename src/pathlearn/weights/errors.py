"""Prediction errors, unweighted or relative to a weight."""

from typing import Any, NamedTuple

import numpy as np

from pathlearn.data.checks import check_integer
from pathlearn.data.layout import flatten_samples
from pathlearn.data.ragged import Ragged
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array


def rmse(y_true: Any, y_pred: Any, psi: Any = None) -> float:
    """``sqrt(mean(((y_true - y_pred) / psi)^2))`` over all labeled entries.

    Parameters
    ----------
    y_true, y_pred : arrays (samples, ...) of one shape, or lists with an array for each path
        Entries where ``y_true`` is NaN are ignored.
    psi : optional
        ``weight(X)``, a number for each path, or ``weight(X, stream=True)``, one for each point.
    """
    errors = _compute_relative_errors(y_true, y_pred, psi)[0]
    mean_square = np.square(errors, out=errors).mean()
    return float(np.sqrt(np.nanmean(errors) if np.isnan(mean_square) else mean_square))


def sup_error(y_true: Any, y_pred: Any, psi: Any = None) -> float:
    """``max |y_true - y_pred| / psi``, the norm of the approximation theorems; see `rmse`."""
    return float(np.nanmax(np.abs(_compute_relative_errors(y_true, y_pred, psi)[0])))


class ErrorProfile(NamedTuple):
    """Error statistics in bins of increasing psi. Each field has shape (bins,)."""

    log_psi: Array  # The bin's median.
    entries: Array  # The number of entries.
    rmse: Array  # Not divided by psi.
    largest: Array  # The maximum absolute error.


def error_profile(y_true: Any, y_pred: Any, log_psi: Any, bins: int = 10) -> ErrorProfile:
    """Unweighted errors by the input's weight, in ``bins`` groups of equal counts.

    ``log_psi`` is ``weight.log(X)``, with or without ``stream``. For the rest, see `rmse`.
    """
    errors, offsets = _compute_relative_errors(y_true, y_pred, None)
    is_labeled = ~np.isnan(errors)
    entry_log_psi = np.broadcast_to(_expand_to_entries(log_psi, offsets), errors.shape)[is_labeled]
    errors = np.abs(errors[is_labeled])
    bin_count = min(check_integer(bins, "bins"), len(errors))
    rows = [
        (
            np.median(entry_log_psi[indices]),
            len(indices),
            np.sqrt(np.mean(errors[indices] ** 2)),
            errors[indices].max(),
        )
        for indices in np.array_split(entry_log_psi.argsort(), bin_count)
    ]
    return ErrorProfile(*map(np.array, zip(*rows, strict=True)))


def _compute_relative_errors(y_true: Any, y_pred: Any, psi: Any) -> tuple[Array, Array]:
    """The errors (entries, columns), NaN only where ``y_true`` is, and the sample offsets."""
    targets, predictions = (
        flatten_samples(list(y) if isinstance(y, Ragged) else y, name, "samples")
        for y, name in ((y_true, "y_true"), (y_pred, "y_pred"))
    )
    has_same_shape = targets.values.shape == predictions.values.shape
    if not (has_same_shape and np.array_equal(targets.offsets, predictions.offsets)):
        raise InputError("y_true and y_pred differ in shape. Predict on the paths of y_true.")
    errors = np.subtract(targets.values, predictions.values, dtype=np.float64)
    if psi is not None:
        with np.errstate(invalid="ignore"):
            errors /= _expand_to_entries(psi, targets.offsets)
    is_nan = np.isnan(errors)
    if is_nan.any():
        is_labeled = ~np.isnan(targets.values)
        if not is_labeled.any():
            raise InputError("y_true is all NaN. Pass at least one labeled entry.")
        errors[is_labeled & is_nan] = np.inf
    return errors, targets.offsets


def _expand_to_entries(psi: Any, offsets: Array) -> Array:
    """``psi`` with a row for each entry, from a row for each entry or for each sample."""
    flat_psi = flatten_samples(psi, "psi", "samples")
    if len(flat_psi.values) == offsets[-1]:
        return flat_psi.values
    if flat_psi.single and len(flat_psi.values) == len(offsets) - 1:
        return np.repeat(flat_psi.values, np.diff(offsets), axis=0)
    raise InputError(
        f"psi has {len(flat_psi.values)} values. Pass one for each path of y_true, or one for each "
        "of its points."
    )
