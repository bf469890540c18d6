"""Calibrated conformal sets around any classifier's probabilities."""

import numpy as np

from pathlearn.predictors.calibration import ArrivedErrors, Calibration
from pathlearn.predictors.widening import Widening
from pathlearn.preprocessing.preprocessor import InputPreprocessor
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import define_part

_MIN_PROBABILITY = 1e-300


@define_part("set_calibration")
class SetCalibration(Calibration):
    """The scores are the held-out units' largest log losses, over ``scale``."""

    preprocessor: InputPreprocessor
    scale: float

    @property
    def is_series(self) -> bool:
        return self.memory is not None

    def get_preprocessor(self) -> InputPreprocessor:
        return self.preprocessor

    def compute_sets(
        self, probabilities: Array, widening: Widening, level: float, arrived: ArrivedErrors | None
    ) -> Array:
        """A mask (rows, classes). The most probable class is always in it."""
        threshold, widths = self.compute_threshold(level), self.scale * widening.factors[:, None]
        if arrived is not None:
            widths = widths * arrived.compute_factors(widths, threshold, level)
        max_losses = threshold * widths
        is_included = compute_log_losses(probabilities) / widths <= threshold
        rows = widening.distrust > 0
        min_probabilities = np.exp(-max_losses[rows]) * (1 - widening.distrust[rows, None])
        is_included[rows] |= probabilities[rows] >= min_probabilities
        is_included[np.arange(len(probabilities)), probabilities.argmax(axis=1)] = True
        return np.asarray(is_included)


def compute_log_losses(probabilities: Array) -> Array:
    return np.asarray(-np.log(np.clip(probabilities, _MIN_PROBABILITY, 1)))
