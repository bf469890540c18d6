"""Several inputs for each sample."""

from typing import Any

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.data.ragged import Ragged
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array


class Inputs:
    """Several inputs that describe the same samples, such as a curve and a measure.

    Parameters
    ----------
    *parts : Paths, Measures, Fields or Scenarios
        Any other value is converted to `Paths`.
    static : array or data frame (samples, covariates), optional
        Covariates, if the first part has none.
    """

    def __init__(self, *parts: Any, static: Any = None) -> None:
        self.parts = [part if isinstance(part, Ragged) else Paths(part) for part in parts]
        sample_counts = [len(part) for part in self.parts]
        if len(set(sample_counts)) != 1:
            raise InputError(
                f"The inputs have {sample_counts} samples. Pass the same samples in each."
            )
        if static is not None:
            if self.parts[0].static is not None:
                raise InputError(
                    "static is set both on Inputs and on its first part. Concatenate the columns "
                    "and pass them once."
                )
            self.parts[0] = self.parts[0].with_static(static)

    @property
    def shape(self) -> tuple[int, int]:
        """``(samples, parts)``."""
        return len(self), len(self.parts)

    @property
    def sizes(self) -> Array:
        """The number of scalar values in each sample, summed over the parts."""
        return np.asarray(sum(part.lengths * part.n_channels for part in self.parts))

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, key: Any) -> Inputs:
        if hasattr(key, "__index__") and getattr(key, "ndim", 0) == 0:
            key = [key]  # An integer index would return bare arrays from the parts.
        return Inputs(*(part[key] for part in self.parts))

    def __repr__(self) -> str:
        return f"Inputs({', '.join(map(repr, self.parts))})"
