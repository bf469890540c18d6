"""Choose each output's extrapolation: pretend that the range is smaller, and test outside it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from pathlearn.errors import InputError
from pathlearn.features.base import Query
from pathlearn.predictors.base import Predictor
from pathlearn.predictors.extrapolation import Extrapolation
from pathlearn.predictors.rescaling import MODES, Mode, OutputsByMode, Rescaling
from pathlearn.predictors.training_range import SizeMetric, TrainingRange
from pathlearn.preprocessing.rows import Rows, compute_label_moments
from pathlearn.preprocessing.training_set import Chunk, InMemoryTrainingSet, TrainingSet
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.range_estimate import RangeEstimate, subsample_for_range
from pathlearn.selection.training_data import TrainingData

type ModeChoice = Mode | Literal["auto"]
type FitTrial = Callable[[TrainingSet], Predictor]
"""Fits a predictor on the inner rows alone."""

_MAX_ERROR = 1e100  # Its square is still finite.


@dataclass(frozen=True)
class _Trial:
    """The inner range, and whether a longer elapsed time counts as outside it."""

    metric: SizeMetric
    inner_range: TrainingRange
    scales_time: bool

    def split_rows(self, training_set: TrainingSet) -> tuple[TrainingSet, TrainingSet]:
        """The inner rows and the outer rows."""
        inner = training_set.map_chunks(partial(self._select_rows, outer=False))
        return inner, training_set.map_chunks(partial(self._select_rows, outer=True))

    def sum_errors(self, chunk: Chunk, predictor: Predictor) -> OutputsByMode:
        outputs = predictor.predict_rescaled(Query.from_chunk(chunk), self._create_rescaling(chunk))
        return {mode: _sum_squared_errors(chunk.rows, array) for mode, array in outputs.items()}

    def _select_rows(self, chunk: Chunk, outer: bool) -> Chunk:
        rescaling = self._create_rescaling(chunk)
        is_outer = (rescaling.space_factors < 1) | (rescaling.time_factors < 1)
        return chunk.select_rows(is_outer == outer)

    def _create_rescaling(self, chunk: Chunk) -> Rescaling:
        sizes = self.metric.measure_rows(Query.from_chunk(chunk))
        space_factors, time_factors = self.inner_range.compute_factors(sizes)
        if not self.scales_time:
            time_factors = np.ones_like(time_factors)
        modes = tuple(mode for mode in MODES if mode != "secant" or self.metric.start_channels)
        return Rescaling(modes, space_factors, time_factors, self.metric.scaler)


def select_by_exact_trial(
    training_set: TrainingSet, estimate: RangeEstimate, fit_trial: FitTrial, output_count: int
) -> list[Mode]:
    """For a model that is cheap to fit again, so that all modes are tested on unseen rows."""
    trial = _Trial(estimate.metric, estimate.inner_range, scales_time=True)
    inner, outer = trial.split_rows(training_set)
    if min(inner.count_rows(), outer.count_rows()) < defaults.EXACT_TRIAL_MIN_ROWS:
        return ["chord"] * output_count
    errors = outer.reduce_chunks(partial(trial.sum_errors, predictor=fit_trial(inner)))
    best_modes, best_errors = _rank_modes(errors, estimate.metric)
    is_accepted = best_errors <= errors["none"] / defaults.EXACT_TRIAL_MARGIN
    return _choose_modes(best_modes, is_accepted)


def fit_extrapolation(
    data: TrainingData,
    predictor: Predictor,
    choice: ModeChoice,
    fit_trial: FitTrial,
    trial_sample_count: int,
) -> Extrapolation | None:
    """For a model that is too costly to fit twice; ``fit_trial`` gives a cheaper stand-in."""
    (encoder, training_set), output_count = data, predictor.output_count
    if not encoder.preprocessor.reader.takes_only_paths:
        if choice not in ("auto", "none"):
            raise InputError(f"extrapolation={choice!r} needs paths alone. Drop it.")
        return None
    scaler = encoder.preprocessor.scalers[0]
    subsample = subsample_for_range(training_set, scaler.causal)
    estimate = RangeEstimate.from_training_set(subsample, SizeMetric.from_scaler(scaler))
    modes: list[Mode] = ["none" if choice == "auto" else choice] * output_count
    if choice == "auto" and estimate.has_time_profile:
        chunk = training_set.collect(trial_sample_count).select_outputs(slice(output_count))
        share_mode = encoder.target.has_homogeneous_outputs
        modes = _select_by_approximate_trial(chunk, estimate, predictor, fit_trial, share_mode)
    extrapolation = estimate.build_extrapolation(modes)
    return (
        widen_range(extrapolation, predictor, training_set) if choice == "auto" else extrapolation
    )


def widen_range(
    extrapolation: Extrapolation, predictor: Predictor, training_set: TrainingSet
) -> Extrapolation:
    """The range leaves out some training rows, which a precise model predicts better as it is."""
    if not extrapolation.is_active:
        return extrapolation
    chunk = training_set.collect(defaults.WIDENING_SAMPLE_COUNT)
    chunk = chunk.select_outputs(slice(predictor.output_count))
    sizes = extrapolation.metric.measure_rows(Query.from_chunk(chunk))
    ratios, _ = extrapolation.training_range.compute_ratios(sizes)
    # The cost on a few rows is mostly the difference between a fit and a prediction.
    if np.count_nonzero(ratios > 1) < defaults.MIN_WIDENING_ROW_COUNT:
        return extrapolation

    def sum_errors(chunk: Chunk, predict: Callable[[Query], Array]) -> Array:
        return _sum_squared_errors(chunk.rows, predict(Query.from_chunk(chunk)))

    thinned = chunk.subsample(
        min(
            defaults.WIDENING_ERROR_ROW_COUNT / len(chunk.rows),
            defaults.WIDENING_ERROR_SAMPLE_COUNT / len(chunk.inputs),
        )
    )
    total_error = sum_errors(thinned, predictor.predict) * len(chunk.rows) / len(thinned.rows)
    for widening in defaults.RANGE_WIDENINGS:
        extrapolation = replace(extrapolation, widening=widening)
        if not (ratios > widening).any():
            break
        outer = chunk.select_rows(ratios > widening)
        error = sum_errors(outer, partial(extrapolation.predict, predictor))
        if (
            error - sum_errors(outer, predictor.predict) <= defaults.MAX_IN_RANGE_COST * total_error
        ).all():
            break
    return extrapolation


def _select_by_approximate_trial(
    chunk: Chunk,
    estimate: RangeEstimate,
    predictor: Predictor,
    fit_trial: FitTrial,
    share_mode: bool,
) -> list[Mode]:
    """The model has seen the outer rows, so only the stand-in shows how "none" does on new ones."""
    chunk = chunk.subsample(
        defaults.APPROXIMATE_TRIAL_POINT_COUNT / len(chunk.paths.values)
        + defaults.MIN_PATHS_FOR_TIME_PROFILE / len(chunk.inputs)
    )
    trial = _Trial(estimate.metric, estimate.inner_range, scales_time=False)
    inner_set, outer_set = trial.split_rows(InMemoryTrainingSet(chunk))
    inner, outer = inner_set.collect(), outer_set.collect()
    if not len(outer.rows) or inner.rows.count_samples() < defaults.APPROXIMATE_TRIAL_MIN_PATHS:
        return ["none"] * predictor.output_count

    def pool_errors(errors: Array) -> Array:
        return np.full(len(errors), errors.sum()) if share_mode else errors

    errors = {mode: pool_errors(sums) for mode, sums in trial.sum_errors(outer, predictor).items()}
    outer_mean, _ = compute_label_moments(outer.rows.y, np.ones(len(outer.rows)))
    mean_error = pool_errors(_sum_squared_errors(outer.rows, outer_mean))
    best_modes, best_errors = _rank_modes(errors, estimate.metric)
    is_accepted = best_errors < (
        defaults.MAX_OUTER_ERROR_RATIO * errors["none"]
        + defaults.TOLERATED_OUTER_VARIANCE * mean_error
    )
    if is_accepted.any() and not np.isnan(inner.rows.y).all(axis=0).any():
        trial_outputs = fit_trial(inner_set).predict(Query.from_chunk(outer))
        trial_error = pool_errors(_sum_squared_errors(outer.rows, trial_outputs))
        is_accepted &= best_errors < defaults.APPROXIMATE_TRIAL_MARGIN * trial_error
    return _choose_modes(best_modes, is_accepted)


def _rank_modes(errors: OutputsByMode, metric: SizeMetric) -> tuple[Array, Array]:
    """The best mode for each output other than "none", and the error that it is judged by.

    The secant only refines the chord: near the range it follows any polynomial, so its own error
    says little about "none".
    """
    modes = np.where(errors["chord"] <= errors["constant"], "chord", "constant")
    lowest = np.minimum(errors["chord"], errors["constant"])
    if not metric.start_channels:
        return modes, lowest
    prefers_secant = (modes == "chord") & (errors["secant"] < defaults.SECANT_ERROR_RATIO * lowest)
    return np.where(prefers_secant, "secant", modes), lowest


def _choose_modes(best_modes: Array, is_accepted: Array) -> list[Mode]:
    modes: list[Mode] = np.where(is_accepted, best_modes, "none").tolist()
    return modes


def _sum_squared_errors(rows: Rows, outputs: Array) -> Array:
    """The weighted sum for each output, over its labeled rows. Overflow counts as a huge error."""
    errors = np.nan_to_num(rows.y - outputs, nan=_MAX_ERROR).clip(-_MAX_ERROR, _MAX_ERROR)
    return np.asarray(rows.weights @ np.where(np.isnan(rows.y), 0, errors) ** 2)
