"""A predictor's outputs as features, so that a network can be trained on top of it."""

from collections.abc import Iterator, Sequence

from pathlearn.data.inputs import Inputs
from pathlearn.features.base import FeatureBlock, FeatureMap, OnlineMemory, Query
from pathlearn.predictors.base import Predictor
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import define_part


@define_part("predictor_features")
class PredictorFeatures(FeatureMap):
    predictor: Predictor

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        return self.predictor.output_count

    @property
    def input_scalers(self) -> Sequence[Scaler]:
        return self.predictor.input_scalers

    def iterate_blocks(self, query: Query) -> Iterator[FeatureBlock]:
        yield slice(0, len(query)), self.predictor.predict(query)

    def advance_online(self, inputs: Inputs, memory: OnlineMemory) -> tuple[Array, OnlineMemory]:
        return self.predictor.advance_online(inputs, memory)
