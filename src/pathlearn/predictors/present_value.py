"""The forecast that a target equals one channel's latest value."""

from typing import Annotated

import numpy as np

from pathlearn.features.base import Query
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import Shape, define_part


@define_part("present_value")
class PresentValue:
    """Each output's channel, or -1 for none. The rest of the model fits the difference from it."""

    channels: Annotated[Array, Shape("outputs", dtype_kinds="i")]

    def compute_outputs(self, query: Query) -> Array:
        """Shape (rows, outputs)."""
        return self.select_channels(query.paths.values[query.point_indices])

    def select_channels(self, points: Array) -> Array:
        return np.where(self.channels >= 0, points[:, self.channels], 0)
