"""Plan the untruncated kernel of two sets of paths, so that it meets a tolerance.

The kernel's relative error is at most the sum of the two signatures' errors, and each of those is
its steps' truncation error times its cancellation. A plan is independent of the back end.
"""

import math
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from pathlearn.errors import InputError
from pathlearn.kernels.conditioning import Conditioning, estimate_conditioning
from pathlearn.kernels.lifted import LiftedPaths
from pathlearn.kernels.static_kernel import LINEAR
from pathlearn.kernels.truncation import MAX_STEP_NORM, select_order
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached

PLAN_HEADER_SIZE = 4
_FLOAT64_TOLERANCE = 1e-6
_FLOAT32_TOLERANCE = 1e-5
_MAX_SUBDIVIDED_LENGTH = 10_000
_MAX_STEPS_WITHOUT_ESTIMATE = 128
# Relative rounding errors, which the square of the cancellation multiplies.
_FLOAT64_ERROR = 1e-15
_FLOAT32_ERROR = 5e-7
# Straight or periodic paths repeat their rounding errors, which float32 has no digits to spare for.
_FLOAT32_ERROR_PER_STEP = 4.5e-8
_FLOAT32_ERROR_PER_SQUARED_LENGTH = 5e-9
# Of any prefix's signature. The kernel and its states then cannot overflow.
_MAX_FLOAT64_LOG_NORM = 250
_MAX_FLOAT32_LOG_NORM = 20


class SolverPlan(NamedTuple):
    """How to solve for one set of paths. The first three fields are common to both sets.

    The result for paths ``i`` and ``j`` is the kernel over ``2^(exponents[i] + exponents[j])``.
    """

    order: int
    use_rescaling: bool
    use_float32: bool
    exponents: Any  # An array or a tensor (paths,).
    substep_counts: Any  # Likewise (items,).

    def encode_settings(self) -> Array:
        """A plan's encoding is this, then its substep counts, padded to one for each point."""
        return np.concatenate([[*self[:3], len(self.substep_counts)], self.exponents])

    @classmethod
    def from_array(cls, array: Any, path_count: int) -> Self:
        order, use_rescaling, use_float32, item_count = array[:PLAN_HEADER_SIZE].tolist()
        start = PLAN_HEADER_SIZE + path_count
        exponents, counts = array[PLAN_HEADER_SIZE:start], array[start : start + item_count]
        return cls(order, bool(use_rescaling), bool(use_float32), exponents, counts)


class PathStatistics(Protocol):
    """What a back end measures on its lifted ``paths``, those of x and then those of y."""

    @property
    def paths(self) -> Any: ...

    def sum_step_norms(self) -> tuple[Array, Array]:
        """For each path, the sum over all steps, and over those that must be subdivided."""

    def estimate_conditioning(self, arc_length: float) -> Conditioning: ...

    def select_order(self, error_budgets: Array) -> tuple[int, Any]:
        """An order and substep counts (items,) that meet each path's budget."""


class HostStatistics(NamedTuple):
    paths: LiftedPaths
    thread_count: int

    def sum_step_norms(self) -> tuple[Array, Array]:
        return _sum_step_norms(self.paths.step_norms, self.paths.offsets)

    def estimate_conditioning(self, arc_length: float) -> Conditioning:
        return estimate_conditioning(self.paths, arc_length, self.thread_count)

    def select_order(self, error_budgets: Array) -> tuple[int, Array]:
        return select_order(self.paths, error_budgets)


def plan_solver(
    statistics: PathStatistics,
    x_lengths: Array,
    tol: float | None,
    normalize: bool,
    is_float32: bool,
) -> tuple[SolverPlan, SolverPlan | None]:
    """With ``normalize``, the exponents bring each path's own kernel near 1; else they are 0."""
    paths, x_count, x_item_count = statistics.paths, len(x_lengths), int(x_lengths.sum())
    tol = tol or (_FLOAT32_TOLERANCE if is_float32 else _FLOAT64_TOLERANCE)
    solver_tol = tol / 2 if normalize else tol  # Normalization adds the diagonal's error.
    arc_lengths, conditioning = _check_conditioning(statistics, x_count, solver_tol)
    log_cancellation, log_norms = conditioning
    order, counts = statistics.select_order(solver_tol / 2 * np.exp(-log_cancellation))
    max_log_norm = (log_cancellation + log_norms).max()
    use_rescaling = bool(max_log_norm > _MAX_FLOAT64_LOG_NORM)
    use_float32 = bool(
        is_float32
        and max_log_norm < _MAX_FLOAT32_LOG_NORM
        and _estimate_float32_error(log_cancellation, paths.lengths, arc_lengths) <= tol
    )
    exponents = (log_norms * (normalize / math.log(2))).astype(np.int64)
    settings = order, use_rescaling, use_float32
    x_plan = SolverPlan(*settings, exponents[:x_count], counts[:x_item_count])
    if x_count == len(paths):
        return x_plan, None
    return x_plan, SolverPlan(*settings, exponents[x_count:], counts[x_item_count:])


def _estimate_float32_error(log_cancellation: Array, lengths: Array, arc_lengths: Array) -> float:
    return float(
        _FLOAT32_ERROR * math.exp(2 * log_cancellation.max())
        + _FLOAT32_ERROR_PER_STEP * lengths.max()
        + _FLOAT32_ERROR_PER_SQUARED_LENGTH * arc_lengths.max() ** 2
    )


def _check_conditioning(
    statistics: PathStatistics, x_count: int, tol: float
) -> tuple[Array, Conditioning]:
    """The arc lengths and the conditioning.

    It refuses a path that is too long to subdivide, or whose rounding error exceeds ``tol``.
    """

    def describe_sample(index: int) -> str:
        return f"sample {index} of X" if index < x_count else f"sample {index - x_count} of Y"

    paths = statistics.paths
    remedy = "Divide the paths by their scale" if paths.lift == LINEAR else "Increase bandwidth"
    arc_lengths, subdivided_lengths = statistics.sum_step_norms()
    # Here and below, the comparison is false for NaN.
    is_valid = subdivided_lengths <= _MAX_SUBDIVIDED_LENGTH
    if not is_valid.all():
        sample = int(is_valid.argmin())
        raise InputError(
            f"The steps longer than {MAX_STEP_NORM:g} in {describe_sample(sample)} add up to "
            f"{subdivided_lengths[sample]:.3g}, above the limit of {_MAX_SUBDIVIDED_LENGTH:,}. "
            f"Check that sample for a missing-value code. {remedy}, or set depth."
        )
    max_log_cancellation, max_arc_length = math.log(tol / _FLOAT64_ERROR) / 2, arc_lengths.max()
    if len(paths.items) <= _MAX_STEPS_WITHOUT_ESTIMATE and max_arc_length <= max_log_cancellation:
        # Cancellation is at most exp(arc length), and here that bound is cheaper than an estimate.
        return arc_lengths, Conditioning(arc_lengths, np.zeros(len(paths)))
    conditioning = statistics.estimate_conditioning(max_arc_length)
    is_valid = conditioning.log_cancellation <= max_log_cancellation
    if not is_valid.all():
        sample = int(is_valid.argmin())
        raise InputError(
            f"The rounding error for {describe_sample(sample)} exceeds tol={tol:g}, because of "
            f"cancellation along a path of arc length {arc_lengths[sample]:.3g}. {remedy} (try a "
            f"factor of {max(2, conditioning.log_cancellation[sample] / 4):.2g}), or set depth."
        )
    return arc_lengths, conditioning


@compile_cached
def _sum_step_norms(step_norms: Array, offsets: Array) -> tuple[Array, Array]:
    totals, long_totals = np.zeros(len(offsets) - 1), np.zeros(len(offsets) - 1)
    for path in range(len(totals)):
        for norm in step_norms[offsets[path] : offsets[path + 1]]:
            totals[path] += norm
            long_totals[path] += 0 if norm <= MAX_STEP_NORM else norm
    return totals, long_totals
