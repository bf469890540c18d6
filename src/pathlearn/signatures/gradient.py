"""The gradient of a loss with respect to path points, from its gradient in their signatures."""

from collections.abc import Callable

import numpy as np

from pathlearn.runtime.arrays import Array, as_read_only
from pathlearn.signatures.backward_kernel import build_backward_kernel
from pathlearn.signatures.chen import accumulate_products, backpropagate_products
from pathlearn.signatures.forward_kernel import choose_chunk_size
from pathlearn.signatures.pieces import NO_POINT_ROWS, SignaturePlan

_BACKWARD_COST_RATIO = 3  # Relative to the forward pass.


def backpropagate_signatures(plan: SignaturePlan, signatures: Array, gradient: Array) -> Array:
    """The gradient (points, channels) for ``signatures = plan.compute_signatures()``."""
    pieces = plan.split_long_paths()
    if pieces is None:
        return backpropagate_prefixes(plan, signatures, gradient, NO_POINT_ROWS)
    piece_plan = plan.replace_ranges(pieces.starts, pieces.steps)
    prefixes = piece_plan.compute_unsplit_signatures()
    gradients = np.zeros_like(prefixes)
    gradients[pieces.is_last] = gradient
    backpropagate_products(gradients, prefixes, pieces.is_continuation, plan.channels)
    accumulate_products(prefixes, pieces.is_continuation, plan.channels, plan.depth)
    result = np.zeros_like(plan.values)
    start_gradients = np.empty((len(prefixes), plan.channels), result.dtype)
    run_kernel = bind_backward_kernel(piece_plan, NO_POINT_ROWS)
    run_kernel(
        plan.values, as_read_only(prefixes), as_read_only(gradients), start_gradients, result
    )
    result[piece_plan.starts] += start_gradients
    return result


def backpropagate_prefixes(
    plan: SignaturePlan, prefixes: Array, gradient: Array, point_rows: Array
) -> Array:
    """The gradient (points, channels) for ``prefixes = plan.compute_selected_prefixes(...)``."""
    result = np.zeros(plan.values.shape, plan.values.dtype)
    if len(prefixes):
        run_kernel = bind_backward_kernel(plan, point_rows)
        run_kernel(plan.values, as_read_only(prefixes), as_read_only(gradient), result[:0], result)
    return result


def bind_backward_kernel(
    plan: SignaturePlan, point_rows: Array, is_reused: bool = False
) -> Callable[..., bool]:
    """A function of the last five arguments of `build_backward_kernel`'s kernel."""
    leading_only = plan.leading_only and not len(point_rows)
    work = _BACKWARD_COST_RATIO * plan.work
    chunk_size = min(plan.chunk_size, choose_chunk_size(plan.channels) // 2)
    output = np.empty((0, 0), plan.values.dtype)
    return plan.bind_kernel(
        build_backward_kernel(plan.kernel_shape),
        work // 2 if leading_only else work,
        (plan.get_tables(leading_only, None).packed, chunk_size, point_rows),
        (plan.values, plan.values, plan.values, output, output) if is_reused else None,
    )
