"""Sums of oblivious trees, which ask the same question at every node of a level."""

from typing import Annotated

import numpy as np

from pathlearn.runtime.arrays import Array, as_read_only
from pathlearn.runtime.jit import compile_cached
from pathlearn.runtime.schema import SchemaError, Shape, check_equal, define_part
from pathlearn.solvers.readout import Readout

_MAX_MAGNITUDE = 1e30


@define_part("tree_readout")
class TreeReadout(Readout):
    """``intercept + sum_t leaves[t, k(t)]``.

    Bit ``d`` of ``k(t)`` is ``features[columns[t, d]] > thresholds[t, d]``.
    """

    columns: Annotated[Array, Shape("trees", "depth", dtype_kinds="i")]
    thresholds: Annotated[Array, Shape("trees", "depth")]
    leaves: Annotated[Array, Shape("trees", "leaves", "output_count")]
    intercept: Annotated[Array, Shape("output_count")]
    feature_count: int

    @property
    def output_count(self) -> int:  # type: ignore[override]
        return len(self.intercept)

    def compute_outputs(self, features: Array) -> Array:
        arrays = map(as_read_only, (self.columns, self.thresholds, self.leaves))
        return np.asarray(_sum_trees(round_features(features), *arrays) + self.intercept)

    def check_fields(self) -> None:
        check_equal("the number of leaves", self.leaves.shape[1], 2 ** self.columns.shape[1])
        if ((self.columns < 0) | (self.columns >= self.feature_count)).any():
            raise SchemaError(f"columns is out of range for {self.feature_count} features")


def round_features(features: Array) -> Array:
    """To float32, after values that differ only by rounding have been made equal."""
    return np.ascontiguousarray(features.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE).round(7), np.float32)


@compile_cached
def _sum_trees(features: Array, columns: Array, thresholds: Array, leaves: Array) -> Array:
    result = np.zeros((len(features), leaves.shape[2]))
    for row in range(len(features)):
        values, outputs = features[row], result[row]
        for tree in range(len(columns)):
            leaf = 0
            for level in range(columns.shape[1]):
                leaf |= int(values[columns[tree, level]] > thresholds[tree, level]) << level
            for output in range(len(outputs)):
                outputs[output] += leaves[tree, leaf, output]
    return result
