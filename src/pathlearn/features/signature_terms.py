"""Signature terms, times monomials in what the signature cannot see.

A signature ignores where its path starts. A base point alone does not mend that: its step merges
with the path's own, and no linear function then gives the starting value back. So the start and
the static covariates enter as polynomial coefficients, up to a total degree of ``depth``. That
spans the signatures both with and without a base point, at about twice the number of terms.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import combinations_with_replacement
from math import comb
from typing import Any

import numpy as np

from pathlearn.features.base import FeatureBlock, FeatureMap, Query, RowIndex
from pathlearn.runtime.arrays import Array, concatenate_ranges
from pathlearn.runtime.devices import get_namespace, to_device
from pathlearn.runtime.jit import compile_cached
from pathlearn.runtime.schema import SchemaError, define_part
from pathlearn.runtime.threads import limit_blas_threads, map_in_threads
from pathlearn.signatures.blocks import SignatureBlocks
from pathlearn.signatures.words import MAX_DEPTH, count_terms


@define_part("signature_terms")
class SignatureTerms(FeatureMap):
    """On lifted paths, whose ``static`` holds the monomials' variables.

    The features are ordered by total degree, then by the monomial's degree, the monomial and the
    word, so those of a lower depth come first. Blocks are slices of consecutive rows.
    """

    channel_count: int
    variable_count: int
    depth: int

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        return sum(_count_features_by_level(self.channel_count, self.variable_count, self.depth))

    def get_levels(self) -> Array:
        """Each feature's total degree, less 1."""
        counts = _count_features_by_level(self.channel_count, self.variable_count, self.depth)
        return np.arange(self.depth).repeat(counts)

    def iterate_blocks(self, query: Query) -> Iterator[FeatureBlock]:
        blocks = self._create_blocks(query).iterate_blocks(slice(None), query.thread_count)
        return self._multiply_by_monomials(blocks, query)

    def iterate_device_blocks(self, query: Query) -> Iterator[tuple[RowIndex, Any]]:
        blocks = self._create_blocks(query).iterate_device_blocks()
        if not self.variable_count:
            yield from blocks
            return
        xp, static = get_namespace(), to_device(np.asarray(query.paths.static))
        sample_indices = to_device(query.sample_indices)
        factors, segments = _build_layout(self.channel_count, self.variable_count, self.depth)
        monomial_columns = to_device(segments[:, 0].repeat(segments[:, 2] - segments[:, 1]))
        term_columns = to_device(
            concatenate_ranges(segments[:, 1], segments[:, 2] - segments[:, 1])
        )
        monomials = xp.ones_like(static[:, :1]).repeat(1, len(factors))
        for index, (earlier, variable) in enumerate(factors[1:].tolist(), 1):
            monomials[:, index] = monomials[:, earlier] * static[:, variable - 1]
        for rows, terms in blocks:
            terms = xp.hstack([xp.ones_like(terms[:, :1]), terms])
            yield (
                rows,
                monomials[sample_indices[rows]][:, monomial_columns] * terms[:, term_columns],
            )

    def consume_blocks[Result](
        self, query: Query, consume: Callable[[Iterator[FeatureBlock]], Result]
    ) -> list[Result]:
        """Give each thread a part of the paths, and divide the BLAS threads among them."""
        blocks = self._create_blocks(query)
        partitions = blocks.partition_samples(query.thread_count)

        def consume_partition(samples: slice) -> Result:
            return consume(self._multiply_by_monomials(blocks.iterate_blocks(samples), query))

        with limit_blas_threads(max(1, query.thread_count // max(len(partitions), 1))):
            return map_in_threads(consume_partition, partitions, query.thread_count)

    def express_with_constants(self, constants: Array) -> tuple[Array, Array]:
        """Each feature as a factor times one of the terms without the constant variables.

        ``constants`` has each variable's value, or NaN if it varies. The result is the index of
        that term, which is -1 for the constant 1, and the factor.
        """
        varying = 1 + np.flatnonzero(np.isnan(constants))
        first_columns: dict[tuple[tuple[int, ...], int], int] = {((), 0): -1}
        column = 0
        for monomial, level in _list_segments(varying.tolist(), self.depth):
            first_columns[monomial, level] = column
            column += self.channel_count**level
        columns, factors = [], []
        for monomial, level in _list_segments(range(1, self.variable_count + 1), self.depth):
            rest = tuple(variable for variable in monomial if variable in varying)
            size = self.channel_count**level
            columns.append(first_columns[rest, level] + np.arange(size))
            factors.append(np.full(size, np.nanprod(constants[np.array(monomial, int) - 1])))
        return np.concatenate(columns), np.concatenate(factors)

    def check_fields(self) -> None:
        if not (1 <= self.depth <= MAX_DEPTH and self.channel_count > 0 <= self.variable_count):
            raise SchemaError(f"{self} is out of range")

    def _create_blocks(self, query: Query) -> SignatureBlocks:
        return SignatureBlocks(query.paths, query.point_indices, self.depth, self.feature_count)

    def _multiply_by_monomials(
        self, blocks: Iterator[tuple[slice, Array]], query: Query
    ) -> Iterator[FeatureBlock]:
        if not self.variable_count:
            yield from blocks
            return
        static, sample_indices = np.asarray(query.paths.static), query.sample_indices
        factors, segments = _build_layout(self.channel_count, self.variable_count, self.depth)
        for rows, terms in blocks:
            variables = np.column_stack([np.ones(len(terms)), static[sample_indices[rows]]])
            features = np.empty((len(terms), self.feature_count))
            _compute_products(terms, variables, factors, segments, features)
            yield rows, features


@lru_cache(maxsize=256)
def _count_features_by_level(channel_count: int, variable_count: int, depth: int) -> list[int]:
    degrees = range(1, depth + 1)
    monomial_counts = [1, *(comb(variable_count + degree - 1, degree) for degree in degrees)]
    return [
        sum(monomial_counts[d] * channel_count ** (level - d) for d in range(level + 1))
        for level in degrees
    ]


def _list_segments(variables: Sequence[int], depth: int) -> list[tuple[tuple[int, ...], int]]:
    """The features in order, as pairs of a monomial and a level of the signature."""
    return [
        (monomial, total - degree)
        for total in range(1, depth + 1)
        for degree in range(total + 1)
        for monomial in combinations_with_replacement(variables, degree)
    ]


@lru_cache(maxsize=32)
def _build_layout(channel_count: int, variable_count: int, depth: int) -> tuple[Array, Array]:
    """Each monomial as (an earlier one, a variable), and the segments (monomial, first term, stop).

    Monomials, variables and terms all count from 1, after the constant.
    """
    indices: dict[tuple[int, ...], int] = {(): 0}
    factors = [(0, 0)]
    for degree in range(1, depth + 1):
        for monomial in combinations_with_replacement(range(1, variable_count + 1), degree):
            indices[monomial] = len(factors)
            factors.append((indices[monomial[:-1]], monomial[-1]))
    offsets = [0, *(1 + count_terms(channel_count, level) for level in range(depth + 1))]
    segments = [
        (indices[monomial], offsets[level], offsets[level + 1])
        for monomial, level in _list_segments(range(1, variable_count + 1), depth)
    ]
    return np.array(factors), np.array(segments)


@compile_cached
def _compute_products(
    terms: Array, variables: Array, factors: Array, segments: Array, out: Array
) -> None:
    monomials = np.ones(len(factors))
    for row in range(len(out)):
        for index in range(1, len(factors)):
            monomials[index] = monomials[factors[index, 0]] * variables[row, factors[index, 1]]
        column = 0
        for index in range(len(segments)):
            monomial = monomials[segments[index, 0]]
            start, stop = segments[index, 1], segments[index, 2]
            if start == 0:
                out[row, column] = monomial
            else:
                # Unsigned indices spare Numba its check for negative ones.
                for offset in range(stop - start):
                    term = terms[row, np.uint64(start - 1 + offset)]
                    out[row, np.uint64(column + offset)] = monomial * term
            column += stop - start
