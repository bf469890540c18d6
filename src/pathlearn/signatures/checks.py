"""Checks of values that arrays and tensors share."""

from typing import Any

import numpy as np

from pathlearn.data.checks import as_floats
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array


def check_finite_terms(terms: Array, name: str) -> None:
    if not np.isfinite(terms).all():
        raise InputError(f"{name} contains NaN or infinity. Remove those rows.")


def check_sample_weight(sample_weight: Any, sample_count: int) -> Array:
    weights = as_floats(sample_weight, "sample_weight").astype(np.float64)
    if weights.shape != (sample_count,) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise InputError(f"sample_weight must be {sample_count} non-negative numbers, not all 0.")
    return weights
