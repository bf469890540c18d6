"""The interface of a predictor, and the weighted sum of several."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.features.base import OnlineMemory, Query, advance_parts_online
from pathlearn.predictors.rescaling import OutputsByMode, Rescaling
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError, Shape, check_equal, define_part


class Predictor(ABC):
    """A fitted map from the rows of a query to outputs. Each call returns new arrays."""

    output_count: int

    @abstractmethod
    def predict(self, query: Query) -> Array:
        """Shape (rows, outputs), without extrapolation."""

    @abstractmethod
    def predict_rescaled(self, query: Query, rescaling: Rescaling) -> OutputsByMode:
        """Shape (rows, outputs), for each of ``rescaling.modes``."""

    @abstractmethod
    def advance_online(self, inputs: Inputs, memory: OnlineMemory) -> tuple[Array, OnlineMemory]:
        """As `FeatureMap.advance_online`, with outputs in place of features."""

    @property
    def input_scalers(self) -> Sequence[Scaler]:
        """As `FeatureMap.input_scalers`."""
        return ()


@define_part("ensemble")
class Ensemble(Predictor):
    """``offset + scale * sum_i weights[i] * members[i]``.

    ``scale`` and ``offset`` restore the units of standardized targets, or calibrate logits.
    """

    members: tuple[Predictor, ...]
    weights: Annotated[Array, Shape("member_count", "outputs")]
    scale: Annotated[Array, Shape("outputs")]
    offset: Annotated[Array, Shape("outputs")]

    @classmethod
    def from_predictor(
        cls, predictor: Predictor, scale: Array | float = 1.0, offset: Array | float = 0.0
    ) -> Self:
        count = predictor.output_count
        return cls((predictor,), np.ones((1, count)), np.full(count, scale), np.full(count, offset))

    @property
    def member_count(self) -> int:
        return len(self.members)

    @property
    def output_count(self) -> int:  # type: ignore[override]
        return len(self.offset)

    @property
    def input_scalers(self) -> Sequence[Scaler]:
        return self.members[0].input_scalers

    def predict(self, query: Query) -> Array:
        return self.combine_outputs([member.predict(query) for member in self.members])

    def predict_rescaled(self, query: Query, rescaling: Rescaling) -> OutputsByMode:
        results = [member.predict_rescaled(query, rescaling) for member in self.members]
        return {
            mode: self.combine_outputs([result[mode] for result in results])
            for mode in rescaling.modes
        }

    def advance_online(self, inputs: Inputs, memory: OnlineMemory) -> tuple[Array, OnlineMemory]:
        outputs, memory = advance_parts_online(self.members, inputs, memory)
        return self.combine_outputs(outputs), memory

    def combine_outputs(self, outputs: Sequence[Array]) -> Array:
        """From the members' ``outputs``, the first of which is overwritten."""
        total = outputs[0]
        total *= self.weights[0] * self.scale
        for weight, member_outputs in zip(self.weights[1:], outputs[1:], strict=True):
            total += weight * self.scale * member_outputs
        total += self.offset
        return total

    def check_fields(self) -> None:
        if not self.members:
            raise SchemaError("members is empty")
        for member in self.members:
            check_equal("a member's number of outputs", member.output_count, self.output_count)
