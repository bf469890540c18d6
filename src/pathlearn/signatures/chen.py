"""Multiply the signatures of consecutive pieces of a path by Chen's identity."""

import numpy as np

from pathlearn.runtime.arrays import Array, as_read_only
from pathlearn.runtime.jit import compile_cached, compile_inline
from pathlearn.runtime.lanes import load_vector, store_vector


@compile_cached
def accumulate_products(
    signatures: Array, is_continuation: Array, channels: int, depth: int
) -> None:
    """In place, replace each row by the cumulative product of its path's rows."""
    for row in range(1, len(signatures)):
        if is_continuation[row]:
            left_multiply_row(signatures[row - 1], signatures[row], channels, depth)


def left_multiply_rows(
    left: Array, left_indices: Array, right: Array, channels: int, depth: int
) -> None:
    """In place, ``right[i] <- left[left_indices[i]] (x) right[i]``."""
    _left_multiply_rows(as_read_only(left), left_indices, right, channels, depth)


@compile_cached
def _left_multiply_rows(
    left: Array, left_indices: Array, right: Array, channels: int, depth: int
) -> None:
    for row in range(len(right)):
        left_multiply_row(left[left_indices[row]], right[row], channels, depth)


@compile_inline
def left_multiply_row(left: Array, right: Array, channels: int, depth: int) -> None:
    """``right^m <- sum_k left^k (x) right^(m-k)``, from the top level down so as to be in place."""
    level_size = channels**depth
    level_start = len(right) - level_size
    for level in range(depth, 0, -1):
        for term in range(np.uint64(level_start), np.uint64(level_start + level_size)):
            right[term] += left[term]
        prefix_start, prefix_count = 0, 1
        suffix_start, suffix_count = level_start, level_size
        for _ in range(level - 1):
            prefix_count = prefix_count * channels
            suffix_count = np.int64(np.uint32(suffix_count) // np.uint32(channels))
            suffix_start -= suffix_count
            for prefix in range(prefix_count):
                factor = left[prefix_start + prefix]
                target = level_start + prefix * suffix_count
                # Vectorized manually: LLVM's loop prologue costs more than these short loops.
                for suffix in range(0, suffix_count - 3, 4):
                    _add_multiple(right, target + suffix, suffix_start + suffix, factor, 4)
                if suffix_count & 2:
                    offset = suffix_count & -4
                    _add_multiple(right, target + offset, suffix_start + offset, factor, 2)
                if suffix_count & 1:
                    _add_multiple(
                        right, target + suffix_count - 1, suffix_start + suffix_count - 1, factor, 1
                    )
            prefix_start += prefix_count
        level_size //= channels
        level_start -= level_size


@compile_inline
def _add_multiple(terms: Array, target: int, source: int, factor: float, width: int) -> None:
    store_vector(
        terms,
        target,
        load_vector(terms, target, width) + load_vector(terms, source, width) * factor,
    )


@compile_cached
def backpropagate_products(
    gradients: Array, signatures: Array, is_continuation: Array, channels: int
) -> None:
    """In place, add to each row's gradient the contribution of the next cumulative product.

    ``signatures`` are the factors: the input of `accumulate_products`.
    """
    term_count = signatures.shape[1]
    for row in range(len(signatures) - 1, 0, -1):
        for word in range(term_count if is_continuation[row] else 0):
            total = gradients[row, word]
            # The words that have this prefix are consecutive in each level.
            start = (word + 1) * channels
            suffix_start, suffix_count = 0, channels
            while start < term_count:
                for suffix in range(suffix_count):
                    total += gradients[row, start + suffix] * signatures[row, suffix_start + suffix]
                start = (start + 1) * channels
                suffix_start += suffix_count
                suffix_count *= channels
            gradients[row - 1, word] += total
