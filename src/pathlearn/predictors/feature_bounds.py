"""Hold features within the range that they had in training."""

from typing import Annotated

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import Shape, define_part
from pathlearn.solvers.readout import Readout


@define_part("feature_bounds")
class FeatureBounds:
    low: Annotated[Array, Shape("features")]
    high: Annotated[Array, Shape("features")]
    is_clipped: Annotated[Array, Shape("outputs", dtype_kinds="b")]

    def compute_outputs(self, readout: Readout, features: Array) -> Array:
        outputs = readout.compute_outputs(features.clip(self.low, self.high))
        if self.is_clipped.all():
            return outputs
        return np.where(self.is_clipped, outputs, readout.compute_outputs(features))
