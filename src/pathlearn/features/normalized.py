"""Put wide tables of features on one scale, so that their inner products mean something."""

from dataclasses import replace
from typing import Annotated, Self

import numpy as np

from pathlearn.features.base import FeatureMap
from pathlearn.features.derived import DerivedFeatures
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_cached
from pathlearn.runtime.schema import SchemaError, Shape, check_equal, define_part

_FLOAT32_TOLERANCE = 1e-5  # Of a feature's size, which is at least 1. Less variation is rounding.
_RANK_KNOT_COUNT = 9


@define_part("standardized_features")
class StandardizedFeatures(DerivedFeatures):
    """``clip((features[columns] - center) * factors, -limit, limit)``; None is all columns."""

    columns: Annotated[Array, Shape("feature_count", dtype_kinds="i")] | None
    center: Annotated[Array, Shape("feature_count")]
    factors: Annotated[Array, Shape("feature_count")]
    limit: float

    @classmethod
    def fit(cls, source: FeatureMap, table: Array, weights: Array, limit: float) -> Self:
        """From the source's features for the training rows."""
        center, std = _compute_column_moments(table, weights / weights.sum())
        varies = std > _FLOAT32_TOLERANCE * np.maximum(np.abs(center), 1)
        factors = 1 / np.where(varies, std, np.inf)
        return cls(source, None, center.astype(np.float32), factors.astype(np.float32), limit)

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        return len(self.center)

    def select_columns(self, columns: Array) -> Self:
        """Of a map that has all columns."""
        center, factors = self.center[columns], self.factors[columns]
        return replace(self, columns=columns, center=center, factors=factors)

    def transform_rows(self, features: Array) -> Array:
        if self.columns is not None:
            features = features.take(self.columns, axis=1)
        result = np.empty(features.shape)
        _standardize_rows(features, self.center, self.factors, self.limit, result)
        return result

    def transform_in_place(self, table: Array) -> None:
        _standardize_rows(table, self.center, self.factors, self.limit, table)

    def check_fields(self) -> None:
        source_count = self.source.feature_count
        if self.columns is None:
            check_equal("the length of center", len(self.center), source_count)
        elif ((self.columns < 0) | (self.columns >= source_count)).any():
            raise SchemaError(f"columns is out of range for {source_count} features")


@define_part("rank_features")
class RankFeatures(DerivedFeatures):
    """Each feature's rank from 0 to 1, interpolated between its training quantiles ``knots``."""

    knots: Annotated[Array, Shape(_RANK_KNOT_COUNT, "feature_count")]

    @classmethod
    def fit(cls, source: FeatureMap, table: Array) -> Self:
        ranks = np.linspace(0, len(table) - 1, _RANK_KNOT_COUNT).round().astype(int)
        return cls(source, np.ascontiguousarray(np.sort(table.T.copy(), axis=1)[:, ranks].T))

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        return int(self.knots.shape[1])

    def transform_rows(self, features: Array) -> Array:
        return _interpolate_ranks(features, self.knots)

    def check_fields(self) -> None:
        check_equal("the number of features", self.feature_count, self.source.feature_count)


@compile_cached
def _compute_column_moments(table: Array, fractions: Array) -> tuple[Array, Array]:
    """The weighted mean and standard deviation, in one pass and with no temporary table."""
    origin = table[0]
    shifts, squares = np.zeros(table.shape[1]), np.zeros(table.shape[1])
    for row in range(len(table)):
        fraction, values = fractions[row], table[row]
        for column in range(len(values)):
            deviation = np.float64(values[column] - origin[column])
            shifts[column] += fraction * deviation
            squares[column] += fraction * deviation * deviation
    return origin + shifts, np.sqrt(np.maximum(squares - shifts * shifts, 0))


@compile_cached
def _standardize_rows(
    table: Array, center: Array, factors: Array, limit: float, result: Array
) -> None:
    bound = np.float32(limit)
    buffer = np.empty(table.shape[1], np.float32)  # ``result`` may be ``table``.
    for row in range(len(table)):
        values, target = table[row], result[row]
        for column in range(len(values)):
            value = (values[column] - center[column]) * factors[column]
            buffer[column] = min(max(value, -bound), bound)
        for column in range(len(values)):
            target[column] = buffer[column]


@compile_cached
def _interpolate_ranks(table: Array, knots: Array) -> Array:
    step = np.float32(1 / (len(knots) - 1))
    slopes = (step / (knots[1:] - knots[:-1] + _FLOAT32_TOLERANCE)).astype(np.float32)
    ranks = np.zeros(table.shape, np.float32)
    for row in range(len(table)):
        values, target = table[row], ranks[row]
        for segment in range(len(slopes)):
            starts, segment_slopes = knots[segment], slopes[segment]
            for column in range(len(values)):
                rise = (values[column] - starts[column]) * segment_slopes[column]
                target[column] += min(max(rise, np.float32(0)), step)
    return ranks
