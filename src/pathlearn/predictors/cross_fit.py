"""CV+ (Barber et al. 2021): intervals and sets from the fits of a cross-validation."""

from math import ceil
from typing import Annotated, Any

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError, Shape, define_part

_VALUES_PER_BLOCK = 2**22


@define_part("cross_fit")
class CrossFit:
    """``estimators[fold_ids[i]]`` has not seen the unit behind a calibration's score ``i``."""

    estimators: tuple[Any, ...]
    fold_ids: Annotated[Array, Shape("units", dtype_kinds="i")]

    def compute_upper_ends(
        self, centers: Array, widths: Array, scores: Array, level: float
    ) -> Array:
        """The conformal quantile over ``i`` of ``centers[fold_ids[i]] + scores[i] * widths``.

        ``centers`` is (folds, entries, columns), and ``widths`` and the result (entries, columns).
        """
        rank = ceil((len(scores) + 1) * level - 1e-9) - 1
        ends = np.empty(widths.shape)
        block_size = max(_VALUES_PER_BLOCK // (len(scores) * widths.shape[1]), 1)
        for start in range(0, len(ends), block_size):
            rows = slice(start, start + block_size)
            candidates = centers[self.fold_ids, rows] + scores[:, None, None] * widths[rows]
            ends[rows] = np.partition(candidates, rank, axis=0)[rank]
        return ends

    def check_fields(self) -> None:
        if ((self.fold_ids < 0) | (self.fold_ids >= len(self.estimators))).any():
            raise SchemaError("fold_ids is out of range")
