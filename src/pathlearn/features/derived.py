"""A feature map that transforms the rows of another."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pathlearn.data.inputs import Inputs
from pathlearn.features.base import FeatureBlock, FeatureMap, OnlineMemory, Query
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class DerivedFeatures(FeatureMap):
    """A subclass defines `transform_rows`, which runs in the threads of ``source``."""

    source: FeatureMap

    @abstractmethod
    def transform_rows(self, features: Array) -> Array:
        """From rows of the source's features, each on its own."""

    @property
    def input_scalers(self) -> Sequence[Scaler]:
        return self.source.input_scalers

    def iterate_blocks(self, query: Query) -> Iterator[FeatureBlock]:
        return self._transform_blocks(self.source.iterate_blocks(query))

    def consume_blocks[Result](
        self, query: Query, consume: Callable[[Iterator[FeatureBlock]], Result]
    ) -> list[Result]:
        return self.source.consume_blocks(
            query, lambda blocks: consume(self._transform_blocks(blocks))
        )

    def advance_online(self, inputs: Inputs, memory: OnlineMemory) -> tuple[Array, OnlineMemory]:
        features, memory = self.source.advance_online(inputs, memory)
        return self.transform_rows(features), memory

    def _transform_blocks(self, blocks: Iterator[FeatureBlock]) -> Iterator[FeatureBlock]:
        for rows, features in blocks:
            yield rows, self.transform_rows(features)
