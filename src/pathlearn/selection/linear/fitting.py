"""Assemble linear signature models from the depth search."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pathlearn.features.base import Query
from pathlearn.features.signature import SignatureFeatures
from pathlearn.features.signature_lift import SignatureLift
from pathlearn.predictors.base import Ensemble
from pathlearn.predictors.extrapolation import Extrapolation
from pathlearn.predictors.feature_predictor import FeaturePredictor
from pathlearn.predictors.linear import IncrementalState, LinearSummary, OutputGroup
from pathlearn.predictors.model import FittedModel
from pathlearn.predictors.rescaling import Mode
from pathlearn.predictors.training_range import TIME_BIN_COUNT, SizeMetric
from pathlearn.predictors.uncertainty import PosteriorVariance, Uncertainty
from pathlearn.preprocessing.encoder import DataEncoder
from pathlearn.preprocessing.rows import Rows
from pathlearn.preprocessing.training_set import Chunk, InMemoryTrainingSet, TrainingSet
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.baselines import create_margin
from pathlearn.selection.extrapolation_trial import select_by_exact_trial, widen_range
from pathlearn.selection.linear.depth_search import DepthFit, DepthSearch
from pathlearn.selection.linear.settings import LinearSettings
from pathlearn.selection.probability_calibration import calibrate_classifier
from pathlearn.selection.progress import Progress, ignore_progress, restrict_progress
from pathlearn.selection.range_estimate import RangeEstimate, subsample_for_range
from pathlearn.selection.training_data import TrainingData
from pathlearn.solvers.minimax import minimize_sup_error
from pathlearn.solvers.readout import LinearReadout

type LinearModel = FittedModel[LinearSummary]


def fit_linear_model(
    data: TrainingData, settings: LinearSettings, progress: Progress
) -> LinearModel:
    encoder, training_set = data
    search = _create_search(data, settings, _create_lift(encoder, settings))
    subsample = subsample_for_range(training_set, encoder.preprocessor.causal)
    estimate = RangeEstimate.from_training_set(subsample, create_size_metrics(search.lift)[0])
    fits = search.search_chunks(training_set, restrict_progress(progress, 0, 0.9))
    state = None
    if settings.minimize_sup:
        fits = _minimize_sup(search, fits, training_set)
    elif not encoder.target.has_logit_outputs:
        state = search.build_state(training_set, fits, estimate.histogram)
    modes, noise_profile = _run_trials(search, fits, subsample, estimate)
    extrapolation = estimate.build_extrapolation(modes, create_size_metrics(search.lift)[1])
    if settings.extrapolation == "auto":
        extrapolation = widen_range(extrapolation, _build_predictor(search.lift, fits), subsample)
    return _assemble_model(encoder, search, fits, extrapolation, noise_profile, state)


def update_linear_model(
    batch: TrainingData, settings: LinearSettings, model: LinearModel | None
) -> LinearModel:
    """Add a batch to the moments of ``model``, if there is one, and solve again."""
    encoder, training_set = batch
    if model is None:
        search, state = _create_search(batch, settings, _create_lift(encoder, settings)), None
        metric, reporting_metric = create_size_metrics(search.lift)
    else:
        assert model.extrapolation is not None
        assert model.summary.incremental_state is not None
        earlier_lift = model.get_feature_map(SignatureFeatures).lift
        lift, constants = earlier_lift.add_batch(training_set.collect().paths)
        search = _create_search(batch, settings, lift)
        state = search.expand_state(model.summary.incremental_state, constants)
        metric, reporting_metric = _update_size_metrics(model.extrapolation.metric, lift)
    estimate = RangeEstimate.from_training_set(
        training_set, metric, state.histogram if state else None
    )
    fits, state = search.add_batch(training_set, state, estimate.histogram)
    if model is None or _get_depth(fits) != model.get_feature_map(SignatureFeatures).depth:
        modes, noise_profile = _run_trials(search, fits, training_set, estimate)
        extrapolation = estimate.build_extrapolation(modes, reporting_metric)
        if settings.extrapolation == "auto":
            predictor = _build_predictor(search.lift, fits)
            extrapolation = widen_range(extrapolation, predictor, training_set)
    else:
        assert model.extrapolation is not None
        assert model.first_member.uncertainty is not None
        noise_profile = model.first_member.uncertainty.noise_profile
        extrapolation = replace(
            estimate.build_extrapolation(list(model.extrapolation.modes), reporting_metric),
            widening=model.extrapolation.widening,
        )
    return _assemble_model(encoder, search, fits, extrapolation, noise_profile, state)


def fit_linear_classifier(
    data: TrainingData, settings: LinearSettings, progress: Progress
) -> LinearModel:
    """A model of the classes' indicators, whose outputs are calibrated as logits on the folds."""
    model = fit_linear_model(data, settings, restrict_progress(progress, 0, 0.5))
    fold_settings = replace(
        settings,
        depth=model.get_feature_map(SignatureFeatures).depth,
        penalties=np.array([np.median(model.summary.penalty)]),
    )
    chunk = data.training_set.collect()
    chunk = chunk.thin_rows(len(chunk.rows) // defaults.LINEAR_CALIBRATION_ROW_COUNT)
    test_rows, scores = chunk.folds.find_test_rows(), []
    for split, rows in enumerate(test_rows):
        training_chunk = chunk.select_rows(chunk.folds.get_training_mask(split)).remove_splits()
        fold_data = TrainingData(data.encoder, InMemoryTrainingSet(training_chunk))
        fold_model = fit_linear_model(fold_data, fold_settings, ignore_progress)
        scores.append(fold_model.predict_outputs(Query.from_chunk(chunk.select_rows(rows))))
    scale, offset = calibrate_classifier(np.vstack(scores), chunk, create_margin(data))
    return replace(model, ensemble=Ensemble.from_predictor(model.first_member, scale, offset))


def create_size_metrics(
    lift: SignatureLift, measure_starts: bool = True
) -> tuple[SizeMetric, SizeMetric]:
    """The metric under which scaling a path scales its features, and the one for reports."""
    scaler = lift.scaler if lift.scale else lift.scaler.keep_units()
    is_invariant = lift.shift_invariant_channels
    # A start is a variable of the polynomial, and a path's later values spread wider than it does.
    start_channels = np.flatnonzero(~is_invariant).tolist() if measure_starts else []
    metric = SizeMetric(scaler, is_invariant, tuple(start_channels))
    return metric, metric.make_absolute(lift.scaler.center) if lift.basepoint else metric


def _update_size_metrics(metric: SizeMetric, lift: SignatureLift) -> tuple[SizeMetric, SizeMetric]:
    """The histogram so far counts the measures of ``metric``, so only their factors may change."""
    new_metric, reporting_metric = create_size_metrics(lift)
    metric = replace(metric, scaler=new_metric.scaler)
    if (new_metric.relative_channels != metric.relative_channels).any():
        return metric, metric
    return metric, replace(reporting_metric, start_channels=metric.start_channels)


def _create_search(
    data: TrainingData, settings: LinearSettings, lift: SignatureLift
) -> DepthSearch:
    folds = data.training_set.folds
    if folds.is_in_sample:
        depths = settings.list_depths(lift, data.training_set.row_count)
        settings = replace(settings, depth=depths[: defaults.UNVALIDATED_DEPTH][-1])
        if settings.has_open_penalty:
            settings = replace(settings, penalties=defaults.UNVALIDATED_PENALTIES)
    elif settings.has_open_penalty:
        settings = replace(settings, margin=create_margin(data))
    return DepthSearch(settings, lift)


def _create_lift(encoder: DataEncoder, settings: LinearSettings) -> SignatureLift:
    scaler = encoder.preprocessor.scalers[0]
    return SignatureLift(scaler, settings.scale, settings.add_time, settings.basepoint)


def _get_depth(fits: Sequence[DepthFit]) -> int:
    return max(fit.depth for fit in fits)


def _count_outputs(fits: Sequence[DepthFit]) -> int:
    return sum(len(fit.outputs) for fit in fits)


def _build_predictor(lift: SignatureLift, fits: Sequence[DepthFit]) -> FeaturePredictor:
    """An output of a lower depth has zeros for the higher terms."""
    feature_map, output_count = SignatureFeatures(lift, _get_depth(fits)), _count_outputs(fits)
    coefficients = np.zeros((feature_map.feature_count, output_count))
    intercept = np.empty(output_count)
    for fit in fits:
        readout = fit.readout
        coefficients[: readout.feature_count, fit.outputs] = readout.coefficients
        intercept[fit.outputs] = readout.intercept
    return FeaturePredictor(feature_map, LinearReadout(coefficients, intercept))


def _assemble_model(
    encoder: DataEncoder,
    search: DepthSearch,
    fits: Sequence[DepthFit],
    extrapolation: Extrapolation,
    noise_profile: Array,
    state: IncrementalState | None,
) -> LinearModel:
    penalty, error, noise = np.empty((3, _count_outputs(fits)))
    posteriors = []
    for fit in fits:
        outputs, ridge = fit.outputs, fit.ridge
        penalty[outputs] = fit.penalty
        error[outputs] = ridge.validation_error[fit.is_selected]
        noise[outputs] = search.settings.noise or error[outputs]
        effective_rows = np.full(len(outputs), float(fit.group.row_count))
        if encoder.preprocessor.causal:
            effective_rows /= ridge.estimate_design_effect(fit.group.row_count)[fit.is_selected]
        posteriors.append(
            PosteriorVariance.from_posterior(
                ridge.posterior,
                outputs,
                fit.penalty,
                noise[outputs] / effective_rows,
                span=fit.span,
            )
        )
    uncertainty = Uncertainty(tuple(posteriors), noise, noise_profile)
    predictor = replace(_build_predictor(search.lift, fits), uncertainty=uncertainty)
    summary = LinearSummary(penalty, error, state)
    return FittedModel(encoder, Ensemble.from_predictor(predictor), extrapolation, summary)


def _minimize_sup(
    search: DepthSearch, fits: list[DepthFit], training_set: TrainingSet
) -> list[DepthFit]:
    chunk = training_set.collect().thin_rows(min(fit.group.stride for fit in fits))

    def predict_rows(fits: list[DepthFit]) -> Array:
        return _build_predictor(search.lift, fits).predict(Query.from_chunk(chunk))

    def refit(fits: list[DepthFit], rows: Rows) -> list[DepthFit]:
        settings = replace(search.settings, depth=_get_depth(fits), margin=None)
        fixed_search = replace(search, settings=settings)
        return fixed_search.search_chunks(
            InMemoryTrainingSet(replace(chunk, rows=rows)), ignore_progress
        )

    return minimize_sup_error(
        fits,
        chunk.rows,
        predict_rows,
        refit,
        defaults.LINEAR_SUP_ROUND_COUNT,
        defaults.SUP_MIN_EMPHASIS,
    )


def _run_trials(
    search: DepthSearch, fits: Sequence[DepthFit], subsample: TrainingSet, estimate: RangeEstimate
) -> tuple[list[Mode], Array]:
    """Each output's extrapolation, and its relative noise variance (bins of time, outputs)."""
    choice, output_count = search.settings.extrapolation, _count_outputs(fits)
    modes = np.full(output_count, choice, object)
    noise_profile = np.ones((TIME_BIN_COUNT, output_count))
    row_count = subsample.count_rows()
    for fit in fits:
        feature_map = SignatureFeatures(search.lift, fit.depth)
        trial_row_count = max(
            defaults.EXACT_TRIAL_ROW_COUNT,
            defaults.EXACT_TRIAL_ROWS_PER_TERM * feature_map.feature_count,
        )
        trial_group = OutputGroup(fit.outputs, row_count // trial_row_count, trial_row_count)
        trial_set = subsample.map_chunks(trial_group.select_rows)
        if choice == "auto":
            fit_trial = partial(_fit_trial, search, fit)
            modes[fit.outputs] = select_by_exact_trial(
                trial_set, estimate, fit_trial, len(fit.outputs)
            )
        if estimate.metric.scaler.causal and estimate.has_time_profile:
            predictor = FeaturePredictor(feature_map, fit.readout)
            noise_profile[:, fit.outputs] = _estimate_noise_profile(
                trial_set, predictor, estimate.metric
            )
    return modes.tolist(), noise_profile


def _fit_trial(search: DepthSearch, fit: DepthFit, inner_set: TrainingSet) -> FeaturePredictor:
    feature_map = SignatureFeatures(search.lift, fit.depth)
    return FeaturePredictor(feature_map, search.refit_readout(inner_set, fit))


def _estimate_noise_profile(
    training_set: TrainingSet, predictor: FeaturePredictor, metric: SizeMetric
) -> Array:
    summarize = partial(_sum_errors_by_time, predictor=predictor, metric=metric)
    weights, squared_errors = training_set.reduce_chunks(summarize)
    profile = np.ones_like(squared_errors)
    bins = np.flatnonzero(weights)
    for output, errors in enumerate(squared_errors.T):
        if errors.any():
            relative_errors = errors[bins] / weights[bins] * (weights.sum() / errors.sum())
            profile[:, output] = np.interp(np.arange(TIME_BIN_COUNT), bins, relative_errors)
    return profile


def _sum_errors_by_time(
    chunk: Chunk, predictor: FeaturePredictor, metric: SizeMetric
) -> tuple[Array, Array]:
    """The weights (bins,) and the squared errors (bins, outputs) in each bin of time."""
    rows, query = chunk.rows, Query.from_chunk(chunk)
    bins = metric.measure_rows(query).time_bins.astype(int)
    squared_errors = np.zeros((TIME_BIN_COUNT, predictor.output_count))
    np.add.at(
        squared_errors, bins, rows.weights[:, None] * (rows.y - predictor.predict(query)) ** 2
    )
    return np.bincount(bins, rows.weights, TIME_BIN_COUNT), squared_errors
