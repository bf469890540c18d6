"""Calibrated conformal intervals around any regressor's predictions."""

from typing import Annotated

import numpy as np

from pathlearn.data.layout import flatten_samples
from pathlearn.errors import InputError
from pathlearn.predictors.calibration import ArrivedErrors, Calibration, compute_conformal_quantile
from pathlearn.predictors.widening import LabelSpread, Widening
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.preprocessor import InputPreprocessor
from pathlearn.preprocessing.scaler import standardize_inputs
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import Shape, define_part
from pathlearn.weights.weight import Weight


@define_part("band_profile")
class BandProfile:
    """Factors along a curve, which are linear between the knots."""

    knots: Annotated[Array, Shape("knot_count")]
    heights: Annotated[Array, Shape("knot_count", "columns")]

    def compute_factors(self, positions: Array) -> Array:
        return np.column_stack([np.interp(positions, self.knots, h) for h in self.heights.T])


@define_part("band_width")
class BandWidth:
    """Linear in the input's norm between knots, and proportional to it past the last."""

    knots: Annotated[Array, Shape("knot_count")]
    heights: Annotated[Array, Shape("knot_count")]
    column_scales: Annotated[Array, Shape("columns")]
    tail_exponent: float = 0.0  # Past the middle knot, a further power of the norm.
    profile: BandProfile | None = None

    def compute_widths(self, norms: Array, positions: Array | None = None) -> Array:
        """Shape (entries, columns). ``positions`` are those of the entries along a curve."""
        middle_knot, last_knot = self.knots[len(self.knots) // 2], self.knots[-1]
        widths = np.interp(norms, self.knots, self.heights) * np.maximum(norms / last_knot, 1)
        widths *= (norms.clip(middle_knot, 2 * last_knot) / middle_knot) ** self.tail_exponent
        widths = np.outer(widths, self.column_scales)
        if self.profile is None or positions is None:
            return widths
        return np.asarray(widths * self.profile.compute_factors(positions))


@define_part("input_norm")
class InputNorm:
    """The norm of a standardized sample or, when causal, of each prefix."""

    preprocessor: InputPreprocessor
    weight: Weight
    is_series: bool  # Along a series the norm drifts, so it counts as 1.

    def compute_norms(self, batch: InputBatch) -> Array:
        """One for each of the batch's prediction points."""
        if self.is_series:
            return np.ones(len(batch.prediction_points))
        inputs = standardize_inputs(batch.inputs, self.preprocessor.scalers)
        if not batch.causal:
            return np.asarray(self.weight.size(inputs))
        by_path = self.weight.size(inputs.parts[0], stream=True)
        return flatten_samples(by_path, "X", "samples").values[:, 0]

    def compute_entry_norms(self, batch: InputBatch, entry_offsets: Array) -> Array:
        """One for each entry of `read_numeric_table`."""
        norms = self.compute_norms(batch)
        return norms if batch.causal else norms.repeat(np.diff(entry_offsets))


@define_part("interval_calibration")
class IntervalCalibration(Calibration):
    """The scores are the numbers of widths that the held-out units needed."""

    input_norm: InputNorm
    width: BandWidth
    spread: LabelSpread | None  # None in format 1, whose bands ignore novelty.
    # The quantiles of the scores of single labels, if a unit has several.
    pointwise_scores: Annotated[Array, Shape("quantiles")] | None = None

    def get_preprocessor(self) -> InputPreprocessor:
        return self.input_norm.preprocessor

    @property
    def is_series(self) -> bool:
        return self.input_norm.is_series

    def compute_widths(
        self,
        y_pred: Array,
        norms: Array,
        widening: Widening,
        level: float,
        positions: Array | None = None,
    ) -> Array:
        """Shape (entries, columns). The threshold times these is the margin without labels."""
        if y_pred.shape[1] != len(self.width.column_scales):
            raise InputError(
                f"The prediction has {y_pred.shape[1]} column(s), and the intervals were "
                f"calibrated on {len(self.width.column_scales)}. Fit the bands again."
            )
        widths = self.width.compute_widths(norms, positions)
        if self.spread is None:
            return widths
        widths *= widening.factors[:, None]
        if (rows := widening.distrust > 0).any():
            threshold = self.compute_threshold(level)
            margins = self.spread.widen_margins(
                threshold * widths[rows], y_pred[rows], widening.distrust[rows], level
            )
            widths[rows] = margins / threshold
        return widths

    def compute_pointwise_threshold(self, level: float) -> float:
        """Labels of one unit depend on each other, so only the units count as independent."""
        threshold = self.compute_threshold(level)
        if self.pointwise_scores is None:
            return threshold
        unit_count = self.block_count or len(self.scores)
        return min(compute_conformal_quantile(self.pointwise_scores, unit_count, level), threshold)

    def compute_margins(
        self, widths: Array, row_offsets: Array, level: float, arrived: ArrivedErrors | None
    ) -> Array:
        """``row_offsets`` are the first entries of the prediction points, and the entry count."""
        threshold = self.compute_threshold(level)
        if arrived is None:
            return threshold * widths
        row_widths = np.maximum.reduceat(widths, row_offsets[:-1])
        factors = arrived.compute_factors(row_widths, threshold, level)
        return np.asarray(threshold * widths * factors.repeat(np.diff(row_offsets), axis=0))
