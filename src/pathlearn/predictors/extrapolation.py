"""How a predictor is continued beyond its training range."""

from functools import cached_property

import numpy as np

from pathlearn.features.base import Query
from pathlearn.predictors.base import Predictor
from pathlearn.predictors.rescaling import (
    MODES,
    Mode,
    OutputsByMode,
    Rescaling,
    compute_boundary_weight,
)
from pathlearn.predictors.training_range import PathSizes, SizeMetric, TrainingRange
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import check_equal, define_part


@define_part("extrapolation")
class Extrapolation:
    """Each output's mode, and the range outside which it applies.

    ``metric`` sees what the predictor sees. ``reporting_metric`` also sees a start that never
    varied in training, which no predictor can have learned.
    """

    modes: tuple[Mode, ...]
    training_range: TrainingRange
    metric: SizeMetric
    reporting_metric: SizeMetric
    widening: float = 1.0  # The modes apply only beyond this multiple of the range in space.

    @cached_property
    def distinct_modes(self) -> tuple[Mode, ...]:
        return tuple(mode for mode in MODES if mode in self.modes)

    @property
    def is_active(self) -> bool:
        return self.distinct_modes != ("none",)

    def predict(self, predictor: Predictor, query: Query) -> Array:
        if not self.is_active:
            return predictor.predict(query)
        rescaling = self.create_rescaling(self.metric.measure_rows(query))
        return self.select_outputs(predictor.predict_rescaled(query, rescaling))

    def create_rescaling(self, sizes: PathSizes) -> Rescaling:
        space_factors, time_factors = self.training_range.compute_factors(sizes, self.widening)
        return Rescaling(self.distinct_modes, space_factors, time_factors, self.metric.scaler)

    def select_outputs(self, outputs: OutputsByMode) -> Array:
        """Each column from the table of its own mode."""
        first_mode, *other_modes = self.distinct_modes
        result = outputs[first_mode]
        for mode in other_modes:
            result = np.where(self._find_outputs(mode), outputs[mode], result)
        return result

    def compute_error_growth(self, rescaling: Rescaling) -> Array:
        """The factor (rows, outputs) by which extrapolation magnifies errors."""
        growth = {mode: compute_boundary_weight(mode, rescaling.space_factors) for mode in MODES}
        return np.column_stack([growth[mode] for mode in self.modes])

    def compute_range_ratios(self, query: Query) -> Array:
        """Each row's size over the range's, shape (rows,)."""
        sizes = self.reporting_metric.measure_rows(query)
        return np.asarray(np.maximum(*self.training_range.compute_ratios(sizes)))

    def check_fields(self) -> None:
        for metric in (self.metric, self.reporting_metric):
            limit_count = self.training_range.limits.shape[1]
            check_equal("the number of limits", limit_count, metric.measure_count)

    def _find_outputs(self, mode: Mode) -> Array:
        return np.array([output_mode == mode for output_mode in self.modes])
