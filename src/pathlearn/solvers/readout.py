"""What a solver produces: a map from features to outputs."""

from abc import ABC, abstractmethod
from typing import Annotated

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import Shape, define_part


class Readout(ABC):
    feature_count: int
    output_count: int

    @abstractmethod
    def compute_outputs(self, features: Array) -> Array:
        """Map (rows, features) to (rows, outputs), each row on its own."""


@define_part("linear_readout")
class LinearReadout(Readout):
    """``features @ coefficients + intercept``."""

    coefficients: Annotated[Array, Shape("features", "outputs")]
    intercept: Annotated[Array, Shape("outputs")]

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        return len(self.coefficients)

    @property
    def output_count(self) -> int:  # type: ignore[override]
        return len(self.intercept)

    def compute_outputs(self, features: Array) -> Array:
        return np.asarray(features @ self.coefficients + self.intercept)

    def select_outputs(self, key: Array) -> LinearReadout:
        return LinearReadout(self.coefficients[:, key], self.intercept[key])
