"""Lyndon words, and their brackets, which are a basis of the free Lie algebra."""

from functools import cache
from typing import Any

import numpy as np
lazy from scipy import sparse

from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array, concatenate_ranges

_MAX_MATRIX_ENTRIES = 50_000_000


@cache
def get_lyndon_codes(channels: int, level: int) -> Array:
    """The codes of the words of length ``level`` that are smaller than all their rotations."""
    codes = np.arange(channels**level)
    for suffix_length in range(1, level):
        prefixes, suffixes = np.divmod(codes, channels**suffix_length)
        codes = codes[codes < suffixes * channels ** (level - suffix_length) + prefixes]
    return codes


def count_lyndon_words(channels: int, level: int) -> int:
    """Uses the fact that every word is a power of a rotation of exactly one Lyndon word."""
    periodic_count = sum(
        period * count_lyndon_words(channels, period)
        for period in range(1, level)
        if level % period == 0
    )
    return int(channels**level - periodic_count) // level


def compute_suffix_lengths(channels: int, level: int) -> Array:
    """The length of each Lyndon word's longest proper Lyndon suffix.

    The word's bracket is ``[prefix, suffix]``.
    """
    codes = get_lyndon_codes(channels, level)
    lengths = np.ones(len(codes), np.int64)
    for length in range(2, level):
        lengths[np.isin(codes % channels**length, get_lyndon_codes(channels, length))] = length
    return lengths


def expand_brackets(channels: int, depth: int) -> list[Any]:
    """For each level, a sparse matrix (Lyndon words, words) of the brackets' coefficients."""
    if count_lyndon_words(channels, depth) * 2 ** (depth - 1) > _MAX_MATRIX_ENTRIES:
        raise InputError(
            f"The Lyndon brackets of depth={depth} on {channels} channels have too many terms. "
            'Lower depth, or compute the log-signature with basis="expanded".'
        )
    matrices = [sparse.eye_array(channels, format="csr")]

    def get_expansions(codes: Array, level: int) -> Any:
        return matrices[level - 1][np.searchsorted(get_lyndon_codes(channels, level), codes)]

    for level in range(2, depth + 1):
        codes = get_lyndon_codes(channels, level)
        suffix_lengths = compute_suffix_lengths(channels, level)
        matrix = sparse.csr_array((len(codes), channels**level))
        for suffix_length in np.unique(suffix_lengths).tolist():
            rows = np.flatnonzero(suffix_lengths == suffix_length)
            prefix_codes, suffix_codes = np.divmod(codes[rows], channels**suffix_length)
            prefixes = get_expansions(prefix_codes, level - suffix_length)
            suffixes = get_expansions(suffix_codes, suffix_length)
            for sign, left, right in ((1, prefixes, suffixes), (-1, suffixes, prefixes)):
                indices, columns, values = _compute_row_products(left, right)
                matrix += sparse.csr_array((sign * values, (rows[indices], columns)), matrix.shape)
        matrices.append(matrix)
    return matrices


def _compute_row_products(left: Any, right: Any) -> tuple[Array, Array, Array]:
    """The entries (rows, columns, values) of the row-wise tensor product of two CSR matrices."""
    rows = np.arange(left.shape[0]).repeat(np.diff(left.indptr))
    counts = np.diff(right.indptr)[rows]
    right_entries = concatenate_ranges(right.indptr[rows], counts)
    left_columns = left.indices.astype(np.int64).repeat(counts)
    columns = left_columns * right.shape[1] + right.indices[right_entries]
    return rows.repeat(counts), columns, left.data.repeat(counts) * right.data[right_entries]
