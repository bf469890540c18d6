"""Kernels bound to one array shape, cached because planning costs more than a small call."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from pathlearn.data.layout import locate_paths
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.lane_functions import are_all_finite
from pathlearn.signatures.evaluator import MAX_TERMS_WITHOUT_MEMORY_CHECK, SignatureEvaluator
from pathlearn.signatures.gradient import bind_backward_kernel
from pathlearn.signatures.pieces import NO_POINT_ROWS, SignaturePlan
from pathlearn.signatures.power_series import get_log_transform
from pathlearn.signatures.words import MAX_DEPTH, count_terms

_MAX_PATH_COUNT = 2**15  # A plan keeps two integers for each path.
_MAX_ARRAY_SIZE = 2**22  # For a larger array, planning time is negligible.


class CachedPlan:
    def __init__(self, plan: SignaturePlan, basis: str | None, is_single_path: bool) -> None:
        self._plan = plan
        self._is_single_path = is_single_path
        self._channels = plan.channels
        self._checks_input = plan.reads_only_endpoints
        self._compute_rows = plan.build_signature_function(get_log_transform(basis), True)

    def compute_rows(self, X: Array) -> Array | None:
        """None if ``X`` or the result is not finite."""
        values = X.ravel().reshape(-1, self._channels)
        rows, is_finite = self._compute_rows(values)
        if not is_finite or (self._checks_input and not are_all_finite(values)):
            return None
        return rows[0] if self._is_single_path else rows

    def backpropagate(self, X: Array, rows: Array, gradient: Array) -> Array:
        """For a plan with no basis and an axis of samples. All arrays must have its dtype."""
        values = X.ravel().reshape(-1, self._channels)
        result = np.empty(values.shape, values.dtype)
        rows, gradient = np.ascontiguousarray(rows), np.ascontiguousarray(gradient, rows.dtype)
        self._backward_kernel(values, rows, gradient, result[:0], result)
        return result.reshape(X.shape)

    @cached_property
    def _backward_kernel(self) -> Callable[..., bool]:
        return bind_backward_kernel(self._plan, NO_POINT_ROWS, is_reused=True)


@lru_cache(maxsize=64)
def get_cached_plan(
    shape: tuple[int, ...], dtype: np.dtype[Any], depth: int, basis: str | None, thread_count: int
) -> CachedPlan | None:
    """Where this or its result gives None, use `SignatureEvaluator`, which handles any input."""
    if len(shape) not in (2, 3) or dtype not in (np.float32, np.float64):
        return None
    path_count, length, channels = (1, *shape)[-3:]
    if not (
        2 <= depth <= MAX_DEPTH
        and length > 1
        and 0 < path_count <= _MAX_PATH_COUNT
        and 0 < path_count * length * channels <= _MAX_ARRAY_SIZE
        and count_terms(channels, depth) <= MAX_TERMS_WITHOUT_MEMORY_CHECK
    ):
        return None
    starts, lengths = locate_paths((path_count, length, channels), None)
    no_values = np.empty((0, channels), dtype)
    evaluator = SignatureEvaluator(
        no_values, starts, lengths, depth, False, None, None, thread_count
    )
    if not evaluator.plan.reads_only_endpoints and evaluator.plan.split_long_paths():
        return None
    return CachedPlan(evaluator.plan, basis, len(shape) == 2)
