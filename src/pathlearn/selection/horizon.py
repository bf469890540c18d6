"""Infer how far labels look ahead. Too long a horizon costs some rows; too short a one leaks."""

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults


def infer_horizon(labels: Array, unlabeled_tail: int = 0) -> int:
    """In steps, from ``labels`` (series, steps), which are NaN where there is none."""
    step_count = labels.shape[1]
    correlations = _compute_autocorrelations(labels)
    is_independent = correlations < defaults.NEGLIGIBLE_AUTOCORRELATION
    dependence_length = int(is_independent.argmax()) if is_independent.any() else step_count
    # A tail far longer than the labels' dependence was held out, or is just missing.
    tail = min(unlabeled_tail, defaults.MAX_TAIL_PER_DEPENDENCE * dependence_length)
    # A persistent label, such as a level, need not look ahead at all.
    dependence_length = min(dependence_length, int(defaults.MAX_DEPENDENCE_FRACTION * step_count))
    horizon = max(1, tail, _find_overlap_length(labels) or dependence_length)
    return min(horizon, max(1, int(defaults.MAX_HORIZON_FRACTION * step_count)))


def _find_overlap_length(labels: Array) -> int:
    """A term that enters a moving sum leaves it ``h`` steps later: a correlation of -1/2."""
    correlations = _compute_autocorrelations(np.diff(labels, axis=1))[: labels.shape[1] // 2 + 1]
    if len(correlations) < 3:
        return 0
    lag = 2 + int(correlations[2:].argmin())  # At lag 1, any noise in the labels gives the same.
    return lag if correlations[lag] < defaults.OVERLAP_AUTOCORRELATION else 0


def _compute_autocorrelations(labels: Array) -> Array:
    """At each lag from 0, pooled over the series. Those of constant labels are 0."""
    is_labeled = ~np.isnan(labels)
    if not is_labeled.any():
        return np.zeros(1)
    counts = np.maximum(is_labeled.sum(axis=1, keepdims=True), 1)
    deviations = np.nan_to_num(labels - np.nansum(labels, axis=1, keepdims=True) / counts)
    deviations /= np.abs(deviations).max() or 1
    length = next_fast_len(2 * labels.shape[1], real=True)
    covariances, pair_counts = (
        irfft(np.square(np.abs(rfft(table, length))).sum(axis=0), length)[: labels.shape[1]]
        for table in (deviations, is_labeled.astype(np.float64))
    )
    if covariances[0] <= 0:
        return np.zeros(1)
    # Sparse labels, such as weekly ones on a daily series, have no pair at some lags.
    lags = np.flatnonzero(pair_counts > 0.5)
    return np.asarray(
        np.interp(np.arange(len(covariances)), lags, covariances[lags] / covariances[0])
    )
