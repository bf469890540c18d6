"""Widen a band where its input is unlike the training inputs.

Held-out errors say nothing about such an input, so its band grows to one that ignores the input.
A band only ever grows, which keeps the conformal guarantee.
"""

from dataclasses import replace
from typing import Annotated, NamedTuple, Self

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.data.paths import Paths
from pathlearn.predictors.calibration import Calibration, compute_conformal_quantile
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.novelty import MISSING_INPUT_RATIO
from pathlearn.preprocessing.preprocessor import InputPreprocessor
from pathlearn.runtime.arrays import Array, find_segment_indices, subtract_first_rows
from pathlearn.runtime.schema import Shape, define_part

# The novelty at which the model is no longer trusted. The widening is quadratic from 1 to here, so
# the few ordinary inputs that lie just above 1 are hardly affected.
FULL_WIDENING_NOVELTY = 2.0
# A wilder window of a series is usually a more volatile one, so its band grows in proportion.
MAX_WINDOW_FACTOR = 3.0

SPREAD_LEVEL_COUNT = 201


class Widening(NamedTuple):
    """For each prediction point."""

    factors: Array  # At least 1.
    distrust: Array  # From 0 for an ordinary input to 1 for one that says nothing.

    @classmethod
    def from_novelty(cls, novelty: Array) -> Self:
        distrust = np.clip((novelty - 1) / (FULL_WIDENING_NOVELTY - 1), 0, 1) ** 2
        return cls(np.ones(len(novelty)), distrust)

    @classmethod
    def from_observed(cls, preprocessor: InputPreprocessor, is_observed: Array) -> Self:
        """Distrust the rows that lack a channel which varied in training."""
        is_empty = ~is_observed & (preprocessor.scalers[0].factor > 0)
        return cls(np.ones(len(is_observed)), is_empty.any(axis=1).astype(np.float64))

    def repeat_rows(self, counts: Array) -> Widening:
        return Widening(self.factors.repeat(counts), self.distrust.repeat(counts))


@define_part("label_spread")
class LabelSpread:
    """How far the training labels lie from their center, as a whole sample or point."""

    center: Annotated[Array, Shape("columns")]
    scales: Annotated[Array, Shape("columns")]
    # Of the largest deviation in scales, at evenly spaced levels from 0 to 1.
    quantiles: Annotated[Array, Shape(SPREAD_LEVEL_COUNT)]

    def widen_margins(self, margins: Array, y_pred: Array, distrust: Array, level: float) -> Array:
        """``margins`` (entries, columns) about ``y_pred``, moved toward covering the labels."""
        quantile = np.interp(level, np.linspace(0, 1, SPREAD_LEVEL_COUNT), self.quantiles)
        full_margins = np.abs(y_pred - self.center) + quantile * self.scales
        return np.asarray(margins + distrust[:, None] * np.maximum(full_margins - margins, 0))


def measure_widening(
    calibration: Calibration, matched: InputBatch, batch: InputBatch, level: float
) -> Widening:
    """For one input, given before and after its preprocessing."""
    preprocessor = calibration.get_preprocessor()
    if calibration.is_series:
        by_gaps = Widening.from_observed(preprocessor, find_observed_channels(matched))
        if batch.causal:  # Any later time and level are ordinary, and the labels show the rest.
            return by_gaps
        novelty = preprocessor.measure_novelty(_remove_drift(preprocessor, batch))
        distrust = np.maximum(by_gaps.distrust, novelty >= MISSING_INPUT_RATIO)
        return Widening(np.where(distrust > 0, 1, novelty.clip(1, MAX_WINDOW_FACTOR)), distrust)

    factors, distrust = Widening.from_novelty(preprocessor.measure_novelty(batch))
    is_empty = ~find_observed_channels(matched)
    for rows, scores in zip(is_empty.T, calibration.empty_channel_scores, strict=False):
        if scores is None or not rows.any():
            continue
        if len(scores) and calibration.supports_level(level):
            threshold = compute_conformal_quantile(scores, len(scores), level)
            factors[rows] = factors[rows].clip(threshold / calibration.compute_threshold(level))
        else:
            distrust[rows] = 1
    return Widening(factors, distrust)


def find_observed_channels(matched: InputBatch) -> Array:
    """Whether each channel has had a value by each prediction point: (rows, channels)."""
    samples, points = matched.samples, matched.prediction_points
    is_observed = ~np.isnan(samples.values)
    if is_observed.all():
        return np.ones((len(points), samples.n_channels), bool)
    if not matched.causal:
        return np.asarray(np.logical_or.reduceat(is_observed, samples.offsets[:-1]))
    counts = np.vstack([np.zeros(samples.n_channels, int), is_observed.cumsum(axis=0)])
    starts = samples.offsets[find_segment_indices(samples.offsets, points)]
    return np.asarray(counts[points + 1] > counts[starts])


def _remove_drift(preprocessor: InputPreprocessor, batch: InputBatch) -> InputBatch:
    """Windows moved to the training level and clock, since a series is expected to leave those."""
    paths, scaler = batch.samples, preprocessor.scalers[0]
    if not isinstance(paths, Paths):
        return batch
    means = np.add.reduceat(paths.values, paths.offsets[:-1]) / paths.lengths[:, None]
    moved = paths.replace(
        values=paths.values + (scaler.center - means).repeat(paths.lengths, axis=0),
        times=subtract_first_rows(paths.clock(), paths.offsets) + scaler.start_time_range.mean(),
    )
    return replace(batch, inputs=Inputs(moved, *batch.inputs.parts[1:]))
