"""Format 1's conformal calibration."""

from math import ceil

import numpy as np

from pathlearn.predictors.intervals import BandWidth, InputNorm, IntervalCalibration
from pathlearn.runtime.arrays import Array
from pathlearn.storage.format_1.shared_parts import convert_preprocessor
from pathlearn.storage.format_1.tree import Convert, StoredObject
from pathlearn.weights.weight import Weight


def convert_calibration(bands: StoredObject, convert: Convert) -> IntervalCalibration:
    weight = convert(bands["weight"]) or Weight()
    input_norm = InputNorm(convert_preprocessor(bands), weight, not bands["guaranteed_"])
    stored = bands["_width"]
    width = BandWidth(stored["knots"], stored["heights"], stored["spread"], stored["tilt"])
    return IntervalCalibration(
        scores=bands["_scores"],
        block_count=None,
        is_guaranteed=bool(bands["guaranteed_"]),
        memory=None,
        empty_channel_scores=(),
        input_norm=input_norm,
        width=width,
        spread=None,
    )


def find_calibrated_level(bands: StoredObject) -> float:
    """The level of the stored quantile, which ``set_params(level=...)`` did not change."""
    scores: Array = bands["_scores"]
    rank = ceil((len(scores) + 1) * bands["level"] - 1e-9)
    if 0 < rank <= len(scores) and scores[rank - 1] == bands["_quantile"]:
        return float(bands["level"])
    return float(np.searchsorted(scores, bands["_quantile"]) + 1) / (len(scores) + 1)
