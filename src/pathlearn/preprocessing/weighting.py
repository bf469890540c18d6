"""Turn a weight function psi into loss weights."""

import numpy as np

from pathlearn.data.layout import flatten_samples
from pathlearn.errors import InputError, InputTypeError
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.rows import Rows
from pathlearn.runtime.arrays import Array
from pathlearn.weights.weight import Weight

# An effective sample size is accepted if it reaches either of these.
_SUFFICIENT_ROW_COUNT = 100
_SUFFICIENT_ROW_FRACTION = 0.05
_MAX_LOG_WEIGHT = 200


def compute_log_psi(weight: Weight, rows: Rows, batch: InputBatch, n_jobs: int | None) -> Array:
    """``log psi`` of each row's sample or, when causal, of its prefix, which sees nothing later."""
    if not isinstance(weight, Weight):
        raise InputTypeError(
            f"weight must be a pathlearn.Weight or None, not {type(weight).__name__}. Pass numbers "
            "to fit(..., sample_weight=...)."
        )
    if batch.causal:
        by_path = weight.log(batch.samples, stream=True, n_jobs=n_jobs)
        return np.asarray(flatten_samples(by_path, "X", "samples").values[rows.point_indices, 0])
    return np.asarray(weight.log(batch.inputs, n_jobs=n_jobs)[rows.sample_indices])


def compute_loss_weights(log_psi: Array, reference: float) -> Array:
    """``psi^-2``, relative to that at ``log psi = reference``."""
    return np.asarray(np.exp(np.minimum(-2 * (log_psi - reference), _MAX_LOG_WEIGHT)))


def check_effective_size(weight: Weight, log_psi: Array, rows: Rows, batch: InputBatch) -> None:
    """Refuse a weight under which a few rows carry all the loss."""
    row_count, effective_size = len(rows), _compute_effective_size(log_psi)
    # Paths with a common start share its psi, which must not hide that nothing else counts.
    is_after_start = rows.point_indices > batch.samples.offsets[rows.sample_indices]
    if batch.causal and is_after_start.mean() > 0.5:
        row_count = int(is_after_start.sum())
        effective_size = _compute_effective_size(log_psi[is_after_start])
        weights = compute_loss_weights(log_psi, log_psi.min())
        weight_after_start = weights[is_after_start].sum()
        if weight_after_start < 0.1 * weights.sum():
            effective_size = min(effective_size, weight_after_start)
    required_size = max(2, min(_SUFFICIENT_ROW_COUNT, _SUFFICIENT_ROW_FRACTION * row_count))
    if row_count >= 5 and effective_size < required_size:
        raise InputError(
            f"With weight={weight}, the effective sample size is {effective_size:.1f} of "
            f"{row_count:,}: log psi runs from {log_psi.min():.3g} to {log_psi.max():.3g}, so the "
            "smallest paths carry all the loss. Bring the paths near size 1 (log returns, say), or "
            f"lower beta to about {weight.beta / np.median(log_psi[log_psi > 0]):.1g}, as "
            "scaled_to(X) would."
        )


def _compute_effective_size(log_psi: Array) -> float:
    weights = compute_loss_weights(log_psi, log_psi.min())
    return float(weights.sum() ** 2 / (weights @ weights))
