"""The shuffle product of sparse tensors."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.memory import require_memory

_BYTES_PER_WORD_PAIR = 200


class SparseLevel(NamedTuple):
    """One level of a sparse tensor: increasing word codes, and their coefficients."""

    codes: Array
    factors: Array


def sum_levels(levels: Iterable[SparseLevel]) -> SparseLevel:
    """The sum of levels of one word length, without zero coefficients."""
    codes, factors = map(np.concatenate, zip(*levels, strict=True))
    unique_codes, inverse = np.unique(codes, return_inverse=True)
    sums = np.bincount(inverse, factors, len(unique_codes))
    return SparseLevel(unique_codes[sums != 0], sums[sums != 0])


def shuffle_levels(
    left: SparseLevel, left_length: int, right: SparseLevel, right_length: int, channels: int
) -> SparseLevel:
    """The shuffle product of two levels, whose words have ``left_length`` and ``right_length``.

    Each word of state ``(i, j)`` is the output so far, then the last ``i`` letters of a left word,
    then the last ``j`` of a right word. Consuming a left letter changes no word; consuming a right
    letter moves it to the end of the output. Equal words are merged, which keeps the states small.
    """
    pair_count = len(left.codes) * len(right.codes)
    description = f"Multiplying {pair_count:,} pairs of words"
    require_memory(_BYTES_PER_WORD_PAIR * pair_count, description, "Use a lower depth.")
    codes = (left.codes[:, None] * channels**right_length + right.codes).ravel()
    factors = np.outer(left.factors, right.factors).ravel()
    states = {(left_length, right_length): SparseLevel(codes, factors)}
    for _ in range(left_length + right_length):
        successors: dict[tuple[int, int], list[SparseLevel]] = {}
        for (i, j), state in states.items():
            if i:
                successors.setdefault((i - 1, j), []).append(state)
            if j:
                prefix, right_suffix = np.divmod(state.codes, channels ** (j - 1))
                prefix, letter = np.divmod(prefix, channels)
                output, left_suffix = np.divmod(prefix, channels**i)
                prefix = (output * channels + letter) * channels**i + left_suffix
                codes = prefix * channels ** (j - 1) + right_suffix
                successors.setdefault((i, j - 1), []).append(SparseLevel(codes, state.factors))
        states = {key: sum_levels(levels) for key, levels in successors.items()}
    return states[0, 0]
