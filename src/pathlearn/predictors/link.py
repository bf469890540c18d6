"""A predictor followed by an increasing function of each output."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.features.base import OnlineMemory, Query
from pathlearn.predictors.base import Predictor
from pathlearn.predictors.rescaling import OutputsByMode, Rescaling, predict_on_scaled_copies
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import Shape, define_part


@define_part("linked_predictor")
class LinkedPredictor(Predictor):
    """``s + correction(s)`` for each output ``s`` of ``source``.

    The correction is linear between the knots, and constant beyond them.
    """

    source: Predictor
    knots: Annotated[Array, Shape("output_count", "knots")]
    corrections: Annotated[Array, Shape("output_count", "knots")]

    @property
    def output_count(self) -> int:  # type: ignore[override]
        return self.source.output_count

    @property
    def input_scalers(self) -> Sequence[Scaler]:
        return self.source.input_scalers

    def predict(self, query: Query) -> Array:
        return self._apply_link(self.source.predict(query))

    def predict_rescaled(self, query: Query, rescaling: Rescaling) -> OutputsByMode:
        return predict_on_scaled_copies(self.predict, self.predict(query), query, rescaling)

    def advance_online(self, inputs: Inputs, memory: OnlineMemory) -> tuple[Array, OnlineMemory]:
        outputs, memory = self.source.advance_online(inputs, memory)
        return self._apply_link(outputs), memory

    def _apply_link(self, outputs: Array) -> Array:
        corrections = map(np.interp, outputs.T, self.knots, self.corrections, strict=True)
        return np.asarray(outputs + np.column_stack(list(corrections)))
