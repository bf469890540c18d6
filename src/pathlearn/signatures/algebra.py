"""The product, the inverse and the exponential of signatures, computed without their paths."""

from functools import lru_cache
from typing import Any

import numpy as np

from pathlearn.data.checks import as_floats, is_tensor
from pathlearn.runtime.arrays import Array
from pathlearn.signatures.checks import check_finite_terms
from pathlearn.signatures.power_series import Basis, check_basis, check_term_count
from pathlearn.signatures.products import multiply_rows
from pathlearn.signatures.series import apply_series
from pathlearn.signatures.words import count_terms
lazy from pathlearn.signatures.tensor_signature import (
    check_finite_tensor,
    exponentiate_tensor,
    invert_tensor,
    multiply_tensors,
)


def chen_product(
    left: Any, right: Any, channels: int, depth: int, *, n_jobs: int | None = None
) -> Any:
    """The signature of one path followed by another: ``S^w = sum over w = uv of left^u right^v``.

    ``left`` and ``right`` have shape (..., terms), and broadcast against each other. Tensors give a
    differentiable tensor.
    """
    if is_tensor(left) or is_tensor(right):
        return multiply_tensors(left, right, channels, depth, n_jobs)
    left = _read_terms(left, "left", channels, depth, None)
    right = _read_terms(right, "right", channels, depth, None)
    shape = left.shape if left.shape == right.shape else np.broadcast(left, right).shape
    dtype = np.promote_types(left.dtype, right.dtype)

    def flatten_rows(terms: Array) -> Array:
        if terms.shape != shape and terms.size != shape[-1]:
            terms = np.broadcast_to(terms, shape)
        return terms.reshape(-1, shape[-1]).astype(dtype, copy=False)

    rows = multiply_rows(flatten_rows(left), flatten_rows(right), int(channels), int(depth), n_jobs)
    return rows.reshape(shape)


def signature_from_log(
    log: Any, channels: int, depth: int, *, basis: Basis = "brackets", n_jobs: int | None = None
) -> Any:
    """``exp(log)``: the signatures (..., terms) of log-signatures (..., terms) in ``basis``.

    A tensor gives a differentiable tensor.
    """
    check_basis(basis)
    if is_tensor(log):
        check_term_count(tuple(log.shape), "log", channels, depth, basis)
        return exponentiate_tensor(log, channels, depth, basis, n_jobs)
    terms = _read_terms(log, "log", channels, depth, basis)
    rows = apply_series(terms.reshape(-1, terms.shape[-1]), channels, depth, basis, False, n_jobs)
    return rows.reshape(*terms.shape[:-1], rows.shape[1])


def inverse_signature(terms: Any, channels: int, depth: int) -> Any:
    """The signature (..., terms) of the time-reversed path: ``(-1)^|w| S^(reversed w)``.

    A tensor gives a differentiable tensor.
    """
    if is_tensor(terms):
        check_term_count(tuple(terms.shape), "terms", channels, depth, None)
        check_finite_tensor(terms, "terms")
        return invert_tensor(terms, channels, depth)
    return invert_terms(check_terms(terms, "terms", channels, depth), channels, depth)


def invert_terms(terms: Array, channels: int, depth: int) -> Array:
    """`inverse_signature` without validation."""
    permutation, signs = _get_antipode(channels, depth)
    result: Array = terms.take(permutation, axis=-1)
    result *= signs.astype(terms.dtype)
    return result


def check_terms(data: Any, name: str, channels: int, depth: int) -> Array:
    """``data`` as finite floats, with a signature's terms on the last axis."""
    terms = _read_terms(data, name, channels, depth, None)
    check_finite_terms(terms, name)
    return terms


def _read_terms(data: Any, name: str, channels: int, depth: int, basis: str | None) -> Array:
    terms = as_floats(data, name)
    check_term_count(terms.shape, name, channels, depth, basis)
    return terms


@lru_cache(maxsize=8)
def _get_antipode(channels: int, depth: int) -> tuple[Array, Array]:
    """For each term, the index of its reversed word and the sign ``(-1)^|w|``."""
    permutation, signs = [], []
    reversed_codes = np.zeros(1, np.int64)
    for level in range(depth):
        reversed_codes = (reversed_codes[:, None] + np.arange(channels) * channels**level).ravel()
        permutation.append(count_terms(channels, level) + reversed_codes)
        signs.append(np.full(len(reversed_codes), (-1) ** (level + 1), np.int8))
    return np.concatenate(permutation), np.concatenate(signs)
