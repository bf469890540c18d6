"""Truncated Gram matrices as products of explicit signatures, in batches of bounded memory."""

from contextlib import nullcontext
from itertools import pairwise

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.kernels.pairs import TERMS_PER_BATCH
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.threads import limit_blas_threads
from pathlearn.signatures.cached_plan import get_cached_plan
from pathlearn.signatures.pieces import SignaturePlan
from pathlearn.signatures.words import count_terms

_MAX_SERIAL_PRODUCT_COUNT = 2**17  # BLAS uses one thread for these, and a limit has a cost.


def fill_from_signatures(
    x: Paths, y: Paths | None, weight_matrix: Array, thread_count: int, out: Array
) -> None:
    """Write ``weight_matrix @ levels`` to ``out`` (outputs, len(x), len(y)).

    For paired paths, ``out`` has no last axis. ``weight_matrix`` is one row, or the identity.
    """
    depth, is_paired, other = weight_matrix.shape[1], out.ndim == 2, x if y is None else y
    level_offsets = [count_terms(x.n_channels, level) for level in range(depth + 1)]
    batch_size = max(1, TERMS_PER_BATCH // level_offsets[-1])
    level_slices = [slice(start, stop) for start, stop in pairwise(level_offsets)]
    level_weights = weight_matrix.sum(axis=0).tolist()
    term_slices = level_slices if len(weight_matrix) > 1 else [slice(None)]

    def compute_scaled_signatures(paths: Paths, batch: slice) -> Array:
        offsets = paths.offsets[batch.start : batch.stop + 1]
        lengths = offsets[1:] - offsets[:-1]
        signatures = None
        if (lengths == lengths[0]).all():
            values = paths.values[offsets[0] : offsets[-1]].reshape(len(lengths), lengths[0], -1)
            cached_plan = get_cached_plan(values.shape, values.dtype, depth, None, thread_count)
            signatures = cached_plan.compute_rows(values) if cached_plan else None
        if signatures is None:
            plan = SignaturePlan(paths.values, offsets[:-1], lengths - 1, depth, thread_count)
            signatures = plan.compute_signatures()
        for terms, weight in zip(level_slices, level_weights, strict=True):
            if weight != 1:
                signatures[:, terms] *= np.sqrt(weight)
        return signatures

    is_serial = out[0].size * level_offsets[-1] <= _MAX_SERIAL_PRODUCT_COUNT
    with nullcontext() if is_serial else limit_blas_threads(thread_count):
        for row in range(0, len(x), batch_size):
            rows = slice(row, row + batch_size)
            left = compute_scaled_signatures(x, rows)
            first_column = row if y is None else 0  # One triangle, if symmetric.
            for column in [row] if is_paired else range(first_column, len(other), batch_size):
                columns = slice(column, column + batch_size)
                is_diagonal = y is None and column == row
                right = left if is_diagonal else compute_scaled_signatures(other, columns)
                for gram, terms in zip(out, term_slices, strict=True):
                    if is_paired:
                        gram[rows] = np.einsum("ij,ij->i", left[:, terms], right[:, terms])
                        continue
                    block = left[:, terms] @ right[:, terms].T
                    gram[rows, columns] = block
                    if y is None:
                        gram[columns, rows] = block.T
