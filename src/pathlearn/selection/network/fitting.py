"""Assemble a network model: fit it in memory or streamed, then choose its extrapolation."""

from dataclasses import replace
from functools import partial

import numpy as np

from pathlearn.data.checks import check_choice
from pathlearn.errors import InputError
from pathlearn.features.base import Query
from pathlearn.predictors.base import Predictor
from pathlearn.predictors.model import FittedModel
from pathlearn.predictors.network import NetworkSummary
from pathlearn.preprocessing.encoder import DataEncoder
from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import Rows
from pathlearn.preprocessing.training_set import (
    Chunk,
    InMemoryTrainingSet,
    StreamedTrainingSet,
    TrainingSet,
)
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.torch_threads import prepare_training
from pathlearn.selection import defaults
from pathlearn.selection.clipping import clip_features
from pathlearn.selection.curves.search import DERIVATIVES
from pathlearn.selection.extrapolation_trial import fit_extrapolation
from pathlearn.selection.network.in_memory import fit_network
from pathlearn.selection.network.refinement import NetworkFit, refine_network
from pathlearn.selection.network.registry import SOLVERS
from pathlearn.selection.network.settings import NetworkSettings
from pathlearn.selection.network.streamed import fit_streamed_network
from pathlearn.selection.network.subsampling import subsample_rows
from pathlearn.selection.progress import Progress, ignore_progress
from pathlearn.selection.recordings.kinds import BOUNDED_FAMILIES
from pathlearn.selection.records.search import SUMMARIES
from pathlearn.selection.splitter import assign_rotating_folds
from pathlearn.selection.training_data import TrainingData
from pathlearn.solvers.minimax import minimize_sup_error

type NetworkModel = FittedModel[NetworkSummary]


def fit_network_model(
    data: TrainingData, settings: NetworkSettings, previous: NetworkModel | None, progress: Progress
) -> NetworkModel:
    """With a ``previous`` model, its network is trained further."""
    check_choice(
        settings.solver, "solver", ("auto", "adam", *(s for s in SOLVERS if s != "linear"))
    )
    encoder, training_set = data
    if isinstance(training_set, StreamedTrainingSet):
        fit, chunk = fit_streamed_network(training_set, encoder, settings, progress)
    elif settings.checkpoint is not None:
        raise InputError("checkpoint is for data that are streamed in parts. Drop it.")
    else:
        chunk = training_set.collect()
        previous_fit = NetworkFit(previous.ensemble, previous.summary) if previous else None
        fit = fit_network(chunk, encoder, settings, previous_fit, progress)
    try:
        if settings.minimize_sup and not fit.summary.interrupted:
            fit = _minimize_sup(fit, chunk, encoder, settings)
        if not fit.summary.interrupted:
            return _add_extrapolation(fit, chunk, encoder, settings)
    except KeyboardInterrupt:
        pass
    return FittedModel(encoder, fit.ensemble, None, replace(fit.summary, interrupted=True))


def _add_extrapolation(
    fit: NetworkFit, chunk: Chunk, encoder: DataEncoder, settings: NetworkSettings
) -> NetworkModel:
    ensemble, extrapolation, choice = fit.ensemble, None, settings.extrapolation
    is_classifier = encoder.target.has_logit_outputs
    if choice == "clip" or (chunk.folds.is_forward and (choice == "auto" or is_classifier)):
        ensemble, choice = clip_features(ensemble, chunk, is_optional=choice == "auto"), "none"
    # A calibration grows at most linearly, and scaling would undo its correction of scatter.
    is_calibration = _sum_weights(fit, [DERIVATIVES]) > 0.5
    if choice == "auto" and (is_calibration or _is_bounded_and_noisy(fit)):
        choice = "none"
    if not is_classifier:
        has_costly_features = _sum_weights(fit, [*BOUNDED_FAMILIES]) > 0
        extrapolation = fit_extrapolation(
            TrainingData(encoder, InMemoryTrainingSet(chunk)),
            ensemble,
            choice,
            partial(_fit_trial, encoder, settings),
            defaults.RECORDING_TRIAL_SAMPLE_COUNT
            if has_costly_features
            else defaults.NETWORK_TRIAL_SAMPLE_COUNT,
        )
    return FittedModel(encoder, ensemble, extrapolation, fit.summary)


def _sum_weights(fit: NetworkFit, families: list[str]) -> float:
    return sum(member.weight for member in fit.summary.members if member.family in families)


def _is_bounded_and_noisy(fit: NetworkFit) -> bool:
    """On bounded features "none" is safe, and a noisy fit has no form to extend."""
    weight = _sum_weights(fit, [*BOUNDED_FAMILIES, SUMMARIES])
    output_count = fit.ensemble.output_count
    # The loss is a mean over the outputs, and each of them is at most about 1.
    min_loss = fit.summary.validation_loss * output_count - (output_count - 1)
    return weight > 0.5 and min_loss > defaults.LOW_NOISE_LOSS


def _minimize_sup(
    fit: NetworkFit, chunk: Chunk, encoder: DataEncoder, settings: NetworkSettings
) -> NetworkFit:
    context = settings.create_context(len(chunk.rows), chunk.thread_count)
    chunk = chunk.select_rows(
        subsample_rows(chunk.inputs, chunk.rows, defaults.MAX_REFINEMENT_ROW_COUNT)
    )
    chunk = chunk.select_outputs(slice(encoder.target.output_count))
    query = Query.from_chunk(chunk)
    # Every row's error counts, so each both trains and validates.
    folds = Folds.in_sample(len(chunk.rows))

    def predict_rows(fit: NetworkFit) -> Array:
        return fit.ensemble.predict(query)

    def refit(fit: NetworkFit, rows: Rows) -> NetworkFit | None:
        if fit.summary.interrupted:
            return None
        task = fit.create_task(rows, folds, encoder.target)
        with prepare_training():
            return refine_network(
                fit, replace(query, device=context.device), task, context, ignore_progress
            )

    return minimize_sup_error(
        fit,
        chunk.rows,
        predict_rows,
        refit,
        defaults.NETWORK_SUP_ROUND_COUNT,
        defaults.SUP_MIN_EMPHASIS,
    )


def _fit_trial(
    encoder: DataEncoder, settings: NetworkSettings, inner_set: TrainingSet
) -> Predictor:
    """A cheaper network, with a random layer."""
    family = settings.family if isinstance(settings.family, str) else "auto"
    settings = replace(
        settings, family=family, width=None, layers=(), readout=None, solver="random"
    )
    chunk, fold_count = inner_set.collect(), defaults.NETWORK_TRIAL_FOLD_COUNT
    sample_ranks = np.unique(chunk.rows.sample_indices, return_inverse=True)[1]
    folds = Folds.from_fold_ids(assign_rotating_folds(sample_ranks, fold_count), fold_count)
    folds = replace(folds, has_exchangeable_units=not encoder.preprocessor.causal)
    fit = fit_network(replace(chunk, folds=folds), encoder, settings, None, ignore_progress)
    if fit.summary.interrupted:
        raise KeyboardInterrupt
    return fit.ensemble
