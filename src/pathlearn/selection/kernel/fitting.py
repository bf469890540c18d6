"""Fit Gaussian processes, as ridge regression on kernel coordinates."""

from dataclasses import replace
from functools import partial

import numpy as np

from pathlearn.features.base import Query
from pathlearn.features.kernel import KernelFeatures
from pathlearn.predictors.base import Ensemble
from pathlearn.predictors.feature_predictor import FeaturePredictor
from pathlearn.predictors.gaussian_process import GaussianProcessSummary, Hyperparameters
from pathlearn.predictors.model import FittedModel
from pathlearn.predictors.training_range import TIME_BIN_COUNT
from pathlearn.predictors.uncertainty import PosteriorVariance, Uncertainty
from pathlearn.preprocessing.training_set import Chunk, TrainingSet
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.baselines import create_margin
from pathlearn.selection.extrapolation_trial import ModeChoice, fit_extrapolation
from pathlearn.selection.kernel.dependent_rows import prepare_rows, validate_noise
from pathlearn.selection.kernel.missing_labels import select_complete_rows
from pathlearn.selection.kernel.projection import collect_rows, fit_projection
from pathlearn.selection.kernel.settings import KernelSettings
from pathlearn.selection.probability_calibration import calibrate_classifier
from pathlearn.selection.progress import Progress
from pathlearn.selection.training_data import TrainingData
from pathlearn.solvers.moment_space import solve_in_moment_space
from pathlearn.solvers.moments import Moments, pool_moments
from pathlearn.solvers.posterior import Posterior, factorize_gram
from pathlearn.solvers.ridge_validation import RidgeSettings

type GaussianProcessModel = FittedModel[GaussianProcessSummary]

_MIN_RELATIVE_PENALTY = 1e-13  # Of the largest eigenvalue; below it lies only rounding.


def fit_gaussian_process(
    data: TrainingData,
    settings: KernelSettings,
    fixed_noise: float | None,
    has_intercept: bool,
    extrapolation: ModeChoice,
    progress: Progress,
) -> GaussianProcessModel:
    learns_noise = fixed_noise is None and bool(settings.optimize)
    complete_set = select_complete_rows(data.training_set)
    training_set, independent_count = prepare_rows(complete_set, learns_noise)
    data, row_count = (
        TrainingData(data.encoder, training_set),
        independent_count or training_set.row_count,
    )
    output_moments = training_set.reduce_chunks(_compute_output_moments)
    prior_mean = output_moments.mean if has_intercept else np.zeros_like(output_moments.mean)
    amplitude = output_moments.variance + (output_moments.mean - prior_mean) ** 2
    amplitude = np.where((amplitude > 0) & bool(settings.scale or settings.optimize), amplitude, 1)
    relative_noise = None if fixed_noise is None else float(np.mean(fixed_noise / amplitude))
    projection = fit_projection(
        data, settings, (prior_mean, np.sqrt(amplitude)), relative_noise, has_intercept, progress
    )
    feature_map = projection.feature_map
    moments = pool_moments(projection.moments)
    moments = moments if has_intercept else moments.remove_centering()
    posterior = Posterior.from_moments(moments, np.ones(feature_map.feature_count))
    # Leave-one-out density on all rows has already settled the noise.
    is_noise_settled = settings.optimize == "loo" and projection.was_selected_on_all_rows
    penalties = defaults.LIKELIHOOD_PENALTIES * (posterior.eigenvalues.sum() or 1)
    if independent_count is None:
        penalty, noise = validate_noise(projection.moments, data, penalties)
        amplitude = noise / row_count / penalty
    elif learns_noise and not is_noise_settled:
        penalty, noise = posterior.maximize_marginal_likelihood(
            penalties,
            moments.variance[feature_map.feature_count :],
            row_count,
            has_intercept,
        )
        amplitude = noise / row_count / penalty
    else:
        noise = (
            projection.noise * amplitude
            if fixed_noise is None
            else np.full_like(amplitude, fixed_noise)
        )
        min_penalty = _MIN_RELATIVE_PENALTY * (posterior.eigenvalues.max(initial=0) or 1)
        penalty = np.maximum(noise / amplitude / row_count, min_penalty)
    residual_weight, observation_noise = np.ones(len(noise)), noise
    if projection.solver == "inducing" and fixed_noise is None:
        # The learned noise includes what the inducing paths miss, which must count only once.
        missed_variance = amplitude * _estimate_mean_residual(training_set, feature_map)
        residual_weight = np.minimum(1, noise / 2 / np.maximum(missed_variance, 1e-300))
        observation_noise = noise - residual_weight * missed_variance
    variance = PosteriorVariance.from_posterior(
        posterior,
        np.arange(len(noise)),
        penalty,
        amplitude * penalty,
        residual_weight=residual_weight,
        has_intercept=has_intercept,
    )
    uncertainty = Uncertainty((variance,), observation_noise, np.ones((TIME_BIN_COUNT, len(noise))))
    predictor = FeaturePredictor(feature_map, posterior.build_readout(penalty), uncertainty)
    noise_ratio = observation_noise / np.maximum(amplitude, 1e-300)
    fit_trial = partial(_fit_trial, feature_map, noise_ratio, penalty, has_intercept)
    return FittedModel(
        data.encoder,
        Ensemble.from_predictor(predictor),
        fit_extrapolation(
            data, predictor, extrapolation, fit_trial, defaults.KERNEL_TRIAL_SAMPLE_COUNT
        ),
        GaussianProcessSummary(projection.solver, Hyperparameters(prior_mean, amplitude, noise)),
    )


def fit_gaussian_process_classifier(
    data: TrainingData, settings: KernelSettings, progress: Progress
) -> GaussianProcessModel:
    """A process for each class's indicator, whose means are calibrated as logits on the folds."""
    training_set, chunk = data.training_set, data.training_set.collect()
    priors = np.average(chunk.rows.y, axis=0, weights=chunk.rows.weights)
    std = np.sqrt(np.mean(priors * (1 - priors), keepdims=True) + 1e-12)
    # With one sample of each class, the likelihood would explain all of them as noise.
    learns_noise = settings.optimize and not chunk.folds.is_in_sample
    noise = None if learns_noise else defaults.INITIAL_NOISE_VARIANCE
    projection = fit_projection(data, settings, (priors, std), noise, True, progress)
    feature_map, features = projection.feature_map, projection.features
    ridge = solve_in_moment_space(
        projection.moments,
        feature_map.feature_count,
        training_set.folds,
        RidgeSettings(np.array([projection.noise[0] / training_set.row_count]), share_penalty=True),
        training_set.thread_count,
    )
    if features is None:
        chunk = training_set.collect(defaults.KERNEL_CALIBRATION_SAMPLE_COUNT)
        features = feature_map.compute_features(Query.from_chunk(chunk))
    scores = ridge.predict_held_out(features, chunk.folds)
    scale, offset = calibrate_classifier(scores, chunk, create_margin(data))
    ensemble = Ensemble.from_predictor(FeaturePredictor(feature_map, ridge.readout), scale, offset)
    return FittedModel(
        data.encoder, ensemble, None, GaussianProcessSummary(projection.solver, None)
    )


def _compute_output_moments(chunk: Chunk) -> Moments:
    return Moments.from_rows(chunk.rows.y.copy(), chunk.rows.weights, diagonal=True)


def _estimate_mean_residual(training_set: TrainingSet, feature_map: KernelFeatures) -> float:
    """The mean prior variance that the features leave out."""
    query = Query.from_chunk(collect_rows(training_set, defaults.RESIDUAL_SAMPLE_COUNT))
    explained = np.square(feature_map.compute_features(query)).sum(axis=1)
    return float((feature_map.compute_prior_variance(query) - explained).clip(0).mean())


def _fit_trial(
    feature_map: KernelFeatures,
    noise_ratio: Array,
    min_penalty: Array,
    has_intercept: bool,
    inner_set: TrainingSet,
) -> FeaturePredictor:
    """An exact process on the inner rows, with the kernel and the noise kept."""
    chunk = inner_set.collect()
    paths = feature_map.kernel_input.prepare_paths(Query.from_chunk(chunk))
    features, matrix = factorize_gram(
        feature_map.kernel.compute_gram(paths, None, chunk.thread_count)
    )
    moments = Moments.from_rows(np.hstack([features, chunk.rows.y]), chunk.rows.weights)
    moments = moments if has_intercept else moments.remove_centering()
    posterior = Posterior.from_moments(moments, np.ones(matrix.shape[1]))
    readout = posterior.build_readout(np.maximum(noise_ratio / len(features), min_penalty))
    return FeaturePredictor(replace(feature_map, basis_paths=paths, matrix=matrix), readout)
