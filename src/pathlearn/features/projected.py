"""Several feature maps in other coordinates."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.features.base import (
    FeatureBlock,
    FeatureMap,
    OnlineMemory,
    Query,
    RowIndex,
    advance_parts_online,
)
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array, compute_offsets
from pathlearn.runtime.schema import Shape, check_equal, define_part

_ROWS_PER_BLOCK = 2**15  # Many, since each block of one long series runs from its start.


@define_part("projected_features")
class ProjectedFeatures(FeatureMap):
    """``(the features of all parts side by side - mean) @ matrix``."""

    parts: tuple[FeatureMap, ...]
    mean: Annotated[Array, Shape("input_count")]
    matrix: Annotated[Array, Shape("input_count", "coordinates")]

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        return int(self.matrix.shape[1])

    @property
    def input_scalers(self) -> Sequence[Scaler]:
        return next((part.input_scalers for part in self.parts if part.input_scalers), ())

    def iterate_blocks(self, query: Query) -> Iterator[FeatureBlock]:
        for rows, block_query in query.iterate_parts(_ROWS_PER_BLOCK):
            coordinates = np.zeros((len(block_query), self.feature_count))
            for part, columns in self._iterate_parts():
                project = partial(self._project_block, columns)
                coordinates += part.map_blocks(block_query, project, self.feature_count)
            yield rows, coordinates

    def advance_online(self, inputs: Inputs, memory: OnlineMemory) -> tuple[Array, OnlineMemory]:
        tables, memory = advance_parts_online(self.parts, inputs, memory)
        return self._project_block(slice(None), slice(None), np.hstack(tables)), memory

    def check_fields(self) -> None:
        expected = sum(part.feature_count for part in self.parts)
        check_equal("the length of mean", len(self.mean), expected)

    def _iterate_parts(self) -> Iterator[tuple[FeatureMap, slice]]:
        offsets = compute_offsets(np.array([part.feature_count for part in self.parts]))
        for index, part in enumerate(self.parts):
            yield part, slice(offsets[index], offsets[index + 1])

    def _project_block(self, columns: slice, rows: RowIndex, features: Array) -> Array:
        return np.asarray((features - self.mean[columns]) @ self.matrix[columns])
