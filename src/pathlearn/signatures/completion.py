"""Most terms of a signature follow from the others, and need not be updated at each step.

Call a word *leading* if no letter is smaller than its first. Leading words are closed under taking
prefixes, so they can be updated alone, and they are a half to a quarter of all words. Any other
word is ``v a w``, where ``a`` is the first occurrence of its smallest letter. Among the shuffles of
``v`` and ``a w`` it is the only one with ``a`` at so high an index, so the shuffle identity

    S^v S^(a w) = sum of S^u over the shuffles u

gives it from words that are shorter, or whose smallest letter has a lower index.

The subtraction cancels digits. So each term carries a *magnitude*, the size of the largest number
that went into it, and one that is far smaller than its magnitude is recomputed by the recursion.
"""

from functools import cache
from itertools import combinations
from math import comb

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_inline
from pathlearn.runtime.lane_functions import compute_abs, compute_maximum, is_any_greater
from pathlearn.runtime.lanes import load_vector, store_vector, zeros_like
from pathlearn.signatures.program import PRODUCT_COST, ProgramBuilder
from pathlearn.signatures.words import count_terms, decode_words

_MAX_PRODUCTS = 4_000_000
# Beyond these, ordinary paths lose digits in so many terms that completion saves no time.
_MAX_DEPTH_BY_ITEMSIZE = {4: 4, 8: 8}
_MAX_CANCELLATION = 3000.0  # A completed term's error is about this many times the recursion's.
_ESTIMATE_COST_RATIO = 1.5
_TYPICAL_ROUNDING_COUNT = 4  # The recursion's error, in units of the machine epsilon.


def add_completion(builder: ProgramBuilder, channels: int, depth: int) -> None:
    """Add the instructions that compute the input terms that are not leading."""
    for level in range(2, depth + 1):
        words = decode_words(np.arange(channels**level), channels, level)
        level_start = count_terms(channels, level - 1)
        strides = channels ** np.arange(level)[::-1]
        min_letter_indices = words.argmin(axis=1)
        for prefix_length in range(1, level):
            suffix_length = level - prefix_length
            codes = np.flatnonzero(min_letter_indices == prefix_length)
            # The first shuffle is the word itself.
            _, *shuffle_strides = (
                strides[[*indices, *(index for index in range(level) if index not in indices)]]
                for indices in combinations(range(level), prefix_length)
            )
            shuffles = np.sort(words[codes] @ np.transpose(shuffle_strides), axis=1)
            unique_indices = np.flatnonzero(np.diff(shuffles, axis=1, prepend=-1))
            multiplicities = np.diff(unique_indices, append=shuffles.size)
            prefixes, suffixes = np.divmod(codes, channels**suffix_length)
            prefix_terms = count_terms(channels, prefix_length - 1) + prefixes
            suffix_terms = count_terms(channels, suffix_length - 1) + suffixes
            builder.add_assignments(
                level_start + codes,
                np.concatenate([np.arange(len(codes)), unique_indices // len(shuffle_strides)]),
                np.concatenate([prefix_terms, builder.add_constants(-multiplicities)]),
                np.concatenate([suffix_terms, level_start + shuffles.flat[unique_indices]]),
            )


@cache
def estimate_break_even_steps(channels: int, depth: int, itemsize: int) -> float:
    """The number of steps above which completion is cheaper than updating every term."""
    if channels == 1 or depth > _MAX_DEPTH_BY_ITEMSIZE[itemsize]:
        return np.inf
    savings_per_step = 0
    product_count = 0
    for level in range(2, depth + 1):
        for prefix_length in range(1, level):
            word_count = sum(
                (n - 1) ** prefix_length * n ** (level - prefix_length - 1)
                for n in range(1, channels + 1)
            )
            savings_per_step += word_count * (depth - level + 1)
            product_count += word_count * min(comb(level, prefix_length), channels**level // level)
    if not 0 < product_count <= _MAX_PRODUCTS:
        return np.inf
    return _ESTIMATE_COST_RATIO * PRODUCT_COST * product_count / savings_per_step


@compile_inline
def complete_signature(
    state: Array,
    magnitudes: Array,
    marks: Array,
    instructions: Array,
    operands: Array,
    instruction_count: int,
    channels: int,
    depth: int,
    width: int,
) -> bool:
    """Run the instructions, mark each inaccurate term and its prefixes, and return if there is any.

    ``magnitudes`` is a second register file, which holds the constants' absolute values.
    """
    _estimate_leading_magnitudes(state, magnitudes, channels, depth, width)
    has_marks = False
    start = np.uint32(0)
    for index in range(instruction_count):
        total = magnitude = zeros_like(load_vector(state, 0, width))
        term, stop = np.int64(instructions[index, 0]), instructions[index, 1]
        for product in range(start, stop):
            left, right = operands[product, 0] * width, operands[product, 1] * width
            total = total + load_vector(state, left, width) * load_vector(state, right, width)
            size = load_vector(magnitudes, left, width) * load_vector(magnitudes, right, width)
            magnitude = compute_maximum(magnitude, size)
        start = stop
        store_vector(state, term * width, total)
        store_vector(magnitudes, term * width, magnitude)
        if is_any_greater(magnitude, compute_abs(total) * _MAX_CANCELLATION):
            has_marks = True
            while term >= 0 and not marks[term]:
                marks[term] = True
                term = term // channels - 1
    return has_marks


@compile_inline
def _estimate_leading_magnitudes(
    state: Array, magnitudes: Array, channels: int, depth: int, width: int
) -> None:
    """A term's own size, or the error that it inherits from its prefix if that is more.

    After an excursion, a term can be far smaller than the numbers that went into it. The deviation
    of ``S^(a...a)`` from ``(S^a)^k / k!`` reveals that.
    """
    error_scale = 1 / (_TYPICAL_ROUNDING_COUNT * np.finfo(state.dtype).eps)
    for index in range(0, channels * width, width):
        store_vector(magnitudes, index, compute_abs(load_vector(state, index, width)))
    for first_letter in range(channels):
        increment = power = load_vector(state, first_letter * width, width)
        start, stop, repeated_word = first_letter, first_letter + 1, first_letter
        for level in range(2, depth + 1):
            for parent in range(start, stop):
                inherited = load_vector(magnitudes, parent * width, width) * (1 / level)
                for letter in range(first_letter, channels):
                    index = ((parent + 1) * channels + letter) * width
                    size = inherited * load_vector(magnitudes, letter * width, width)
                    size = compute_maximum(size, compute_abs(load_vector(state, index, width)))
                    store_vector(magnitudes, index, size)
            repeated_word = (repeated_word + 1) * channels + first_letter
            start, stop = repeated_word, (stop + 1) * channels
            power = power * increment * (1 / level)
            error = compute_abs(load_vector(state, repeated_word * width, width) - power)
            size = load_vector(magnitudes, repeated_word * width, width)
            store_vector(
                magnitudes, repeated_word * width, compute_maximum(size, error * error_scale)
            )
