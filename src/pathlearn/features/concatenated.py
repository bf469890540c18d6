"""Several feature maps side by side."""

from collections.abc import Iterator, Sequence

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.features.base import (
    FeatureBlock,
    FeatureMap,
    OnlineMemory,
    Query,
    advance_parts_online,
)
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError, define_part

_FEATURES_PER_BLOCK = 2**23  # Many rows, since each block's moments cost the square of its width.


@define_part("concatenated_features")
class ConcatenatedFeatures(FeatureMap):
    parts: tuple[FeatureMap, ...]

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        return sum(part.feature_count for part in self.parts)

    @property
    def input_scalers(self) -> Sequence[Scaler]:
        return next((part.input_scalers for part in self.parts if part.input_scalers), ())

    def iterate_blocks(self, query: Query) -> Iterator[FeatureBlock]:
        for rows, block_query in query.iterate_parts(
            max(_FEATURES_PER_BLOCK // self.feature_count, 1)
        ):
            yield rows, np.hstack([part.compute_features(block_query) for part in self.parts])

    def advance_online(self, inputs: Inputs, memory: OnlineMemory) -> tuple[Array, OnlineMemory]:
        tables, memory = advance_parts_online(self.parts, inputs, memory)
        return np.hstack(tables), memory

    def check_fields(self) -> None:
        if not self.feature_count:
            raise SchemaError("parts has no features")
