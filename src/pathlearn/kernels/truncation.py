"""Select the series order and subdivide long steps, so that truncation meets an error budget.

The solver gives the exact inner product of signatures whose exponentials are truncated at its order
``N`` (see `cell`). A step ``u`` then has an error of about ``|u|^(N+1) / (N+1)!``, in the
direction ``u^(N+1)``. Another path's signature has about ``D^(N+1) / (N+1)!`` in such a direction,
where ``D`` is its diameter, so the kernel of small paths is more accurate than their signatures.
"""

from collections.abc import Callable
from functools import cache, partial
from math import factorial

import numpy as np

from pathlearn.kernels.lifted import LiftedPaths
from pathlearn.kernels.solver import estimate_step_pair_cost
from pathlearn.kernels.static_kernel import INTEGRAL, LINEAR, RBF
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached, compile_inline

MAX_STEP_NORM = 4.0  # A tile of such steps cannot overflow.
_RBF_DIAMETER = 2**0.5
_MIN_DIAMETER = 1.0  # Below this, the gradient would be much less accurate than the kernel.
_DIAMETER_SAFETY_FACTOR = 2.0
ORDERS = np.array([2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 16, 20])
_FACTORIALS = np.array([float(factorial(order + 1)) for order in ORDERS])


def select_order(paths: LiftedPaths, error_budgets: Array) -> tuple[int, Array]:
    """The order and the substep counts (items,) that meet each path's budget at the lowest cost."""
    # A lifted step is not the lift of a straight step, so it cannot be subdivided. Its norm is
    # below 1.5.
    allow_subdivision = paths.lift == LINEAR
    costs = _estimate_costs(paths.items.shape[1])
    factors = compute_budget_factors(
        paths.lift, partial(_bound_diameter, paths.items, paths.offsets)
    )
    return _search_orders(
        paths.step_norms, paths.offsets, error_budgets, factors, costs, allow_subdivision
    )


def compute_budget_factors(lift: int, bound_diameter: Callable[[], float]) -> Array:
    """For each of ``ORDERS``, the largest ``sum |u|^(N+1)`` on a path for each unit of error."""
    if lift == INTEGRAL:
        return _FACTORIALS
    diameter = _RBF_DIAMETER if lift == RBF else max(bound_diameter(), _MIN_DIAMETER)
    sensitivities = _DIAMETER_SAFETY_FACTOR * diameter ** (ORDERS + 1) / _FACTORIALS
    return np.asarray(_FACTORIALS / np.minimum(1, sensitivities))


@cache
def _estimate_costs(channel_count: int) -> Array:
    orders = ORDERS.tolist()
    return np.array([estimate_step_pair_cost(n, False, channel_count, LINEAR) for n in orders])


@compile_cached
def _bound_diameter(steps: Array, offsets: Array) -> float:
    """Twice the largest distance of a point from the center of its path's bounding box."""
    squares = np.zeros(len(steps) + len(offsets))
    for path in range(len(offsets) - 1):
        for channel in range(steps.shape[1]):
            position = low = high = 0.0
            for step in range(offsets[path], offsets[path + 1]):
                position += steps[step, channel]
                low, high = min(low, position), max(high, position)
            position = -(low + high) / 2
            squares[offsets[path] + path] += position**2
            for step in range(offsets[path], offsets[path + 1]):
                position += steps[step, channel]
                squares[step + path + 1] += position**2
    return float(2 * np.sqrt(squares.max()))


@compile_cached
def _search_orders(
    step_norms: Array,
    offsets: Array,
    budgets: Array,
    factors: Array,
    costs: Array,
    allow_subdivision: bool,
) -> tuple[int, Array]:
    """Find the lowest order that needs no subdivision, and lower it while that is cheaper."""
    counts = np.ones(len(step_norms), np.int64)
    best_index = 0
    while best_index < len(ORDERS) - 1 and not _count_substeps(
        step_norms, offsets, budgets, factors, best_index, False, counts
    ):
        best_index += 1
    best_counts, best_cost = counts.copy(), np.inf
    for index in range(best_index, -1 if allow_subdivision else best_index, -1):
        _count_substeps(step_norms, offsets, budgets, factors, index, True, counts)
        cost = costs[index] * float(counts.sum()) ** 2
        if cost >= best_cost:
            break
        best_index, best_counts, best_cost = index, counts.copy(), cost
    return ORDERS[best_index], best_counts


@compile_inline
def _count_substeps(
    step_norms: Array,
    offsets: Array,
    budgets: Array,
    factors: Array,
    order_index: int,
    allow_subdivision: bool,
    counts: Array,
) -> bool:
    """Write ``counts`` that meet each path's budget, and return whether that was possible."""
    order = ORDERS[order_index]
    for path in range(len(budgets)):
        budget = budgets[path] * factors[order_index]
        norm_limit = np.inf
        while True:
            error = arc_length = max_norm = 0.0
            for step in range(offsets[path], offsets[path + 1]):
                step_error = substep_norm = step_norms[step]
                counts[step] = 1
                if substep_norm > norm_limit:
                    counts[step] = min(np.ceil(substep_norm / norm_limit), 2.0**40)
                    substep_norm /= counts[step]
                for _ in range(order):
                    step_error *= substep_norm
                error += step_error
                arc_length += step_norms[step]
                max_norm = max(max_norm, substep_norm)
            if error <= budget and max_norm <= MAX_STEP_NORM:
                break
            if not allow_subdivision:
                return False
            if norm_limit == np.inf:  # Substeps of half this norm always meet the budget.
                norm_limit = 2 * (budget / arc_length) ** (1 / order)
            norm_limit = min(norm_limit, 0.9 * max_norm, MAX_STEP_NORM)
    return True
