"""The interface between the public kernel functions and the code for arrays or for tensors."""

from typing import Any, Protocol, Self

from pathlearn.errors import InputError
from pathlearn.kernels.solver import estimate_step_pair_cost
from pathlearn.kernels.static_kernel import LINEAR
from pathlearn.signatures.words import count_terms

TERMS_PER_BATCH = 2**23
_MAX_RECURSION_DEPTH = 16
_MAX_EXPLICIT_TERMS = 2**22
_MEMORY_ACCESS_COST = 20  # Operations to write one term and read it back.


class Pairs(Protocol):
    """All pairs ``(x[i], y[j])``, or only ``(x[i], y[i])`` if ``paired``. ``y=None`` means x.

    Results have shape (len(x), len(y)), or (len(x),) if ``paired``.
    """

    @property
    def y(self) -> Any: ...

    @property
    def paired(self) -> bool: ...

    def plan_untruncated(self, tol: float | None, normalize: bool) -> Self:
        """Prepare `compute_untruncated`. With ``normalize``, each path gets an arbitrary factor."""

    def compute_untruncated(self) -> Any: ...

    def compute_levels(self, depth: int, weights: Any = None) -> Any:
        """``<S^k(x), S^k(y)>`` for k = 1..depth along axis 0, or their sum with ``weights``."""

    def compute_weighted_levels(self, weights: Any) -> Any:
        """Each level from 0 times its weight, along axis 0."""

    def select_side(self, use_y: bool, paired: bool) -> Self:
        """The pairs of x with itself, or of y with itself, under the same plan."""


def compute_kernel(
    pairs: Pairs, weights: Any, tol: float | None, normalize: bool, by_level: bool = False
) -> Any:
    """The kernel with level ``weights`` from level 0, or untruncated if they are None."""
    if weights is None:
        pairs = pairs.plan_untruncated(tol, normalize)
    return compute_planned_kernel(pairs, weights, normalize, by_level)


def compute_planned_kernel(
    pairs: Pairs, weights: Any, normalize: bool, by_level: bool = False
) -> Any:
    gram = pairs.compute_weighted_levels(weights) if by_level else _sum_levels(pairs, weights)
    if not normalize:
        return gram
    x_norms = y_norms = _compute_norms(pairs.select_side(False, paired=True), weights)
    if pairs.y is not None:
        y_norms = _compute_norms(pairs.select_side(True, paired=True), weights)
    return gram / (x_norms * y_norms if pairs.paired else x_norms[:, None] * y_norms)


def _sum_levels(pairs: Pairs, weights: Any) -> Any:
    if weights is None:
        return pairs.compute_untruncated()
    return pairs.compute_levels(len(weights) - 1, weights[1:]) + weights[0]


def _compute_norms(pairs: Pairs, weights: Any) -> Any:
    """``sqrt(k(x, x))``. 1 replaces 0, since such a path's kernel with any other is 0 too."""
    squared_norms = _sum_levels(pairs, weights)
    return (abs(squared_norms) + (squared_norms == 0)) ** 0.5


def should_use_signatures(
    depth: int,
    lift: int,
    channel_count: int,
    x_size: tuple[int, int],
    y_size: tuple[int, int] | None,
    paired: bool,
    max_term_count: int = _MAX_EXPLICIT_TERMS,
) -> bool:
    """Whether explicit signatures cost less than the recursion. Sizes are (paths, points)."""
    term_count = count_terms(channel_count, depth)
    if lift != LINEAR or term_count > min(max_term_count, _MAX_EXPLICIT_TERMS):
        if depth > _MAX_RECURSION_DEPTH:
            raise InputError(
                f"depth={depth} exceeds the limit of {_MAX_RECURSION_DEPTH} for these paths. "
                "Lower depth, or omit it for the untruncated kernel."
            )
        return False
    if depth > _MAX_RECURSION_DEPTH:
        return True
    (x_count, x_points), (y_count, y_points) = x_size, y_size or x_size
    pair_count: float = x_count
    y_pass_count = 1
    if not paired:
        pair_count = x_count * y_count / (2 if y_size is None else 1)
        y_pass_count += x_count * term_count // TERMS_PER_BATCH
    x_cost = x_points + _MEMORY_ACCESS_COST * x_count
    y_cost = y_points + _MEMORY_ACCESS_COST * y_count
    signature_cost = term_count * (2 * (x_cost + y_pass_count * y_cost) + pair_count)
    cell_count = pair_count * x_points / x_count * y_points / y_count
    recursion_cost = cell_count * estimate_step_pair_cost(depth, True, channel_count, LINEAR)
    return signature_cost < recursion_cost
