"""Instructions for the logarithm and the exponential in the tensor algebra."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import factorial
from typing import Any, Literal

import numpy as np

from pathlearn.data.checks import check_choice, check_integer
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array
from pathlearn.signatures.lyndon import count_lyndon_words, expand_brackets, get_lyndon_codes
from pathlearn.signatures.program import Program, ProgramBuilder, Transform
from pathlearn.signatures.words import check_depth, count_terms

type Basis = Literal["brackets", "words", "expanded"]

type LevelRegisters = list[Array]
"""The registers of a tensor's levels, from level 1."""

type WordSelector = Callable[[int, int], Array]
"""Given (channels, level), returns the codes of the words to compute."""


def add_expanded_logarithm(builder: ProgramBuilder, channels: int, depth: int) -> Array:
    return _add_logarithm(builder, channels, depth, _get_all_codes)


def add_word_logarithm(builder: ProgramBuilder, channels: int, depth: int) -> Array:
    return _add_logarithm(builder, channels, depth, get_lyndon_codes)


def add_bracket_logarithm(builder: ProgramBuilder, channels: int, depth: int) -> Array:
    matrices = expand_brackets(channels, depth)
    return _convert_to_brackets(builder, add_word_logarithm(builder, channels, depth), matrices)


LOG_TRANSFORMS = {
    "brackets": add_bracket_logarithm,
    "words": add_word_logarithm,
    "expanded": add_expanded_logarithm,
}


def check_basis(basis: str) -> None:
    check_choice(basis, "basis", LOG_TRANSFORMS)


def get_log_transform(basis: str | None) -> Transform | None:
    return None if basis is None else LOG_TRANSFORMS[basis]


def count_log_terms(channels: int, depth: int, basis: str) -> int:
    if basis == "expanded":
        return count_terms(channels, depth)
    return sum(count_lyndon_words(channels, level) for level in range(1, depth + 1))


def check_term_count(
    shape: tuple[int, ...], name: str, channels: int, depth: int, basis: str | None
) -> None:
    """The last axis must have the terms of a signature, or of a log-signature in ``basis``."""
    channels, depth = check_integer(channels, "channels"), check_depth(depth)
    expected_count = count_log_terms(channels, depth, basis or "expanded")
    if shape[-1:] != (expected_count,):
        raise InputError(
            f"{name} has shape {shape}, but {channels} channels at depth={depth} give "
            f"{expected_count:,} terms. Include an added time channel in channels, and omit any "
            "leading 1."
        )


@lru_cache(maxsize=8)
def get_exponential_program(channels: int, depth: int, basis: str) -> Program:
    """The program that maps a log-signature in ``basis`` to the signature."""
    builder = ProgramBuilder(count_log_terms(channels, depth, basis))
    if basis == "expanded":
        levels = _split_levels(builder.inputs, channels, depth)
    else:
        matrices = expand_brackets(channels, depth)
        brackets = builder.inputs
        if basis == "words":
            brackets = _convert_to_brackets(builder, brackets, matrices)
        levels = []
        start = 0
        for matrix in matrices:
            entries = matrix.tocoo()
            levels.append(builder.add_registers(matrix.shape[1]))
            constants = builder.add_constants(entries.data)
            sources = brackets[start + entries.row]
            builder.add_assignments(levels[-1], entries.col, constants, sources)
            start += matrix.shape[0]
    coefficients = [1 / factorial(power) for power in range(1, depth + 1)]
    return builder.build_program(_add_power_series(builder, levels, coefficients, _get_all_codes))


def build_product_program(channels: int, depth: int) -> Program:
    """The program that maps two signatures, side by side, to their Chen product."""
    builder = ProgramBuilder(2 * count_terms(channels, depth))
    one = builder.add_constants(np.ones(1))
    left, right = (
        [one, *_split_levels(half, channels, depth)] for half in np.split(builder.inputs, 2)
    )
    levels = [
        _add_product_level(
            builder, left, right, range(level + 1), level, _get_all_codes(channels, level)
        )
        for level in range(1, depth + 1)
    ]
    return builder.build_program(np.concatenate(levels))


def _add_product_level(
    builder: ProgramBuilder,
    left: LevelRegisters,
    right: LevelRegisters,
    suffix_lengths: range,
    level: int,
    codes: Array,
) -> Array:
    """The words ``codes`` of a product's ``level``. Here both factors start at level 0."""
    left_terms, right_terms = [], []
    for suffix_length in suffix_lengths:
        prefixes, suffixes = np.divmod(codes, len(left[1]) ** suffix_length)
        left_terms.append(left[level - suffix_length][prefixes])
        right_terms.append(right[suffix_length][suffixes])
    targets = builder.add_registers(len(codes))
    builder.add_assignments(
        targets, np.arange(len(codes)), np.array(left_terms), np.array(right_terms)
    )
    return targets


def _add_logarithm(
    builder: ProgramBuilder, channels: int, depth: int, select_words: WordSelector
) -> Array:
    coefficients = [(-1) ** (power + 1) / power for power in range(1, depth + 1)]
    levels = _split_levels(builder.inputs, channels, depth)
    return _add_power_series(builder, levels, coefficients, select_words)


def _add_power_series(
    builder: ProgramBuilder,
    x: LevelRegisters,
    coefficients: Sequence[float],
    select_words: WordSelector,
) -> Array:
    """``sum_k coefficients[k - 1] x^k = x (c_1 + x (c_2 + ...))``, at the selected words.

    Each multiplication by ``x`` raises the level, so an inner sum needs only its lowest levels.
    """
    channels = len(x[0])
    product: LevelRegisters = []
    for max_level, coefficient in enumerate(reversed(coefficients), 1):
        inner_sum = [builder.add_constants(np.array([coefficient])), *product]
        select_codes = select_words if max_level == len(x) else _get_all_codes
        product = [
            _add_product_level(
                builder,
                [x[0][:0], *x],
                inner_sum,
                range(level),
                level,
                select_codes(channels, level),
            )
            for level in range(1, max_level + 1)
        ]
    return np.concatenate(product)


def _convert_to_brackets(builder: ProgramBuilder, words: Array, matrices: list[Any]) -> Array:
    """Solve by forward substitution: a bracket expands to its Lyndon word plus larger words."""
    channels = matrices[0].shape[0]
    brackets = builder.add_registers(len(words))
    start = 0
    for level, matrix in enumerate(matrices, 1):
        entries = matrix[:, get_lyndon_codes(channels, level)].tocoo()
        is_diagonal = entries.row == entries.col
        sources = start + entries.row
        builder.add_assignments(
            brackets[start : start + matrix.shape[0]],
            entries.col,
            builder.add_constants(np.where(is_diagonal, 1, -entries.data)),
            np.where(is_diagonal, words[sources], brackets[sources]),
        )
        start += matrix.shape[0]
    return brackets


def _split_levels(registers: Array, channels: int, depth: int) -> LevelRegisters:
    return np.split(registers, [count_terms(channels, level) for level in range(1, depth)])


def _get_all_codes(channels: int, level: int) -> Array:
    return np.arange(channels**level)
