"""Fit a network on one chunk: search for it, or go on from an earlier fit."""

from dataclasses import replace

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.data.measures import Scenarios
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.features.base import Query
from pathlearn.features.family import FamilyFeatures
from pathlearn.nn.family import Outcomes
from pathlearn.predictors.base import Ensemble
from pathlearn.predictors.feature_predictor import FeaturePredictor
from pathlearn.predictors.network import MemberSummary, NetworkSummary
from pathlearn.preprocessing.encoder import DataEncoder
from pathlearn.preprocessing.training_set import Chunk, InMemoryTrainingSet
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.torch_threads import prepare_training
from pathlearn.selection import defaults
from pathlearn.selection.baselines import create_margin
from pathlearn.selection.example import select_example
from pathlearn.selection.network.merging import build_ensemble
from pathlearn.selection.network.predictor_searches import SearchContext, propose_searches
from pathlearn.selection.network.refinement import (
    NetworkFit,
    refine_network,
    refine_on_derivatives,
)
from pathlearn.selection.network.search import Search
from pathlearn.selection.network.search_space import build_search_space
from pathlearn.selection.network.settings import NetworkSettings, RunContext
from pathlearn.selection.network.subsampling import subsample_rows
from pathlearn.selection.predictor_search import PredictorSearch
from pathlearn.selection.progress import Progress, restrict_progress
from pathlearn.selection.recordings.search import RecordingSearch
from pathlearn.selection.tasks import create_task
from pathlearn.selection.training_data import TrainingData
from pathlearn.solvers.base import Task
from pathlearn.solvers.network_training import train_risk_measure


def fit_network(
    chunk: Chunk,
    encoder: DataEncoder,
    settings: NetworkSettings,
    previous: NetworkFit | None,
    progress: Progress,
) -> NetworkFit:
    context = settings.create_context(len(chunk.rows), chunk.thread_count)
    fitter = _ChunkFitter(chunk, encoder, settings, context)
    with prepare_training():
        if chunk.rows.y.shape[1] > encoder.target.output_count:
            return fitter.fit_derivatives(previous, progress)
        if previous is not None:
            return fitter.refine_fit(previous, progress)
        if settings.family == "risk" and not encoder.target.has_logit_outputs:
            return fitter.fit_risk_measure(progress)
        fit, has_trainable_family = fitter.search_network(chunk, context, progress)
        if has_trainable_family and not fit.summary.interrupted:
            return fitter.refine_fit(fit, progress)
        return fit


class _ChunkFitter:
    def __init__(
        self, chunk: Chunk, encoder: DataEncoder, settings: NetworkSettings, context: RunContext
    ) -> None:
        self._chunk = chunk
        self._encoder = encoder
        self._target = encoder.target
        self._scalers = encoder.preprocessor.scalers
        self._family = settings.family
        self._needs_one_network = settings.needs_one_network
        self._context = context
        self._query = replace(Query.from_chunk(chunk), device=context.device)

    def search_network(
        self, chunk: Chunk, context: RunContext, progress: Progress
    ) -> tuple[NetworkFit, bool]:
        """The fit, and whether its families have parameters that are still to train."""
        center, scale = self._target.compute_scaling(chunk.rows)
        task = create_task(chunk.rows, chunk.folds, self._target, center, scale)
        labeled_samples = np.flatnonzero(np.bincount(chunk.rows.sample_indices))
        is_fully_labeled = len(labeled_samples) == len(chunk.inputs)
        inputs = chunk.inputs if is_fully_labeled else chunk.inputs[labeled_samples]
        searches = self._propose_searches(inputs, task, context)
        search_space = build_search_space(
            self._family,
            inputs,
            self._scalers,
            chunk.folds.steps,
            context.rng,
            any(isinstance(search, RecordingSearch) for search in searches),
        )
        has_trainable_family = any(
            isinstance(feature_map, FamilyFeatures) and feature_map.has_trainable_parameters
            for feature_set in search_space
            for feature_map in feature_set.feature_maps
        )
        if has_trainable_family:
            task, context = task.keep_last_split(), replace(context, solver="adam")
        margin = create_margin(TrainingData(self._encoder, InMemoryTrainingSet(chunk)))
        search = Search(self._query, task, margin, context, progress)
        selection = search.select_candidates(search_space, searches)
        ensemble, term_feature_counts = build_ensemble(selection, center, scale, context.rng)
        weights = {member: float(weights.mean()) for member, weights in selection.weights.items()}
        ranked = sorted(weights, key=weights.__getitem__, reverse=True)
        members = [
            MemberSummary(family, c.solver, share * weights[c] / sum(weights.values()))
            for c in ranked
            if weights[c]
            for family, share in c.get_family_shares().items()
        ]
        members.sort(key=lambda member: -member.weight)
        history = next((c.history for c in ranked if len(c.history)), ranked[0].history)
        summary = NetworkSummary(
            tuple(members) or (MemberSummary("constant", "mean", 1.0),),
            history,
            selection.validation_loss,
            search.interrupted,
            term_feature_counts,
        )
        return NetworkFit(ensemble, summary), has_trainable_family

    def _propose_searches(
        self, inputs: Inputs, task: Task, context: RunContext
    ) -> list[PredictorSearch]:
        """Their results are no networks that the arguments could shape."""
        is_paths = len(inputs.parts) == 1 and isinstance(inputs.parts[0], Paths)
        if not (is_paths and context.allows_solver("linear")) or self._needs_one_network:
            return []
        return propose_searches(
            SearchContext(self._family, select_example(inputs), self._scalers, task, context.rng)
        )

    def refine_fit(self, fit: NetworkFit, progress: Progress) -> NetworkFit:
        task = self._create_refinement_task(fit, defaults.MAX_TRAINING_ROW_COUNT)
        return refine_network(fit, self._query, task, self._context, progress)

    def fit_derivatives(self, fit: NetworkFit | None, progress: Progress) -> NetworkFit:
        """Choose a smooth network on the values, then train it on their derivatives too."""
        _, scale = self._target.compute_scaling(self._chunk.rows)
        if not (scale if fit is None else fit.ensemble.scale).all():
            raise InputError(
                "The labeled values of y are all equal, so they cannot set the model's scale. "
                "Label some more points, such as the last of each path."
            )
        if fit is None:
            values = self._chunk.select_outputs(slice(1))
            values = replace(values, folds=values.folds.keep_last_split())
            context = replace(
                self._context, solver="adam", activations=self._context.activations[:1]
            )
            fit, _ = self.search_network(values, context, restrict_progress(progress, 0, 0.5))
            if fit.summary.interrupted:
                return fit
        task = self._create_refinement_task(fit, defaults.MAX_REFINEMENT_ROW_COUNT)
        progress = restrict_progress(progress, 0.5, 0.5)
        return refine_on_derivatives(fit, self._query, task, self._context, progress)

    def fit_risk_measure(self, progress: Progress) -> NetworkFit:
        chunk, context, scaler = self._chunk, self._context, self._scalers[0]
        scenarios = chunk.inputs.parts[0]
        is_scalar = (
            len(chunk.inputs.parts) == scenarios.n_channels == self._target.output_count == 1
        )
        if not (isinstance(scenarios, Scenarios) and is_scalar and scenarios.static is None):
            raise InputError(
                'family="risk" maps Scenarios of one channel, without covariates, to one number. '
                'For anything else use family="auto".'
            )
        # Cash-invariance ties the units of y to those of X.
        center: Array = -scaler.center
        scale = 1 / np.where(scaler.factor, scaler.factor, 1)
        task = create_task(chunk.rows, chunk.folds.keep_last_split(), self._target, center, scale)
        scenario_count = int(scenarios.lengths[0])
        features = FamilyFeatures(Outcomes(), self._scalers, scenario_count, is_resumable=False)
        readout, result = train_risk_measure(
            features.compute_features(self._query),
            scenarios.masses[:scenario_count],
            context.architecture.width if context.has_fixed_width else defaults.RISK_MEASURE_COUNT,
            task,
            context.create_schedule(defaults.RISK_PLAN, progress),
        )
        ensemble = Ensemble.from_predictor(FeaturePredictor(features, readout), scale, center)
        members, history = (MemberSummary("risk", "adam", 1.0),), result.history[0]
        summary = NetworkSummary(
            members, history, float(history[:, 2].min()), result.interrupted, ()
        )
        return NetworkFit(ensemble, summary)

    def _create_refinement_task(self, fit: NetworkFit, max_row_count: int) -> Task:
        chunk = self._chunk
        task = fit.create_task(chunk.rows, chunk.folds.keep_last_split(), self._target)
        return task.select_rows(subsample_rows(chunk.inputs, task.rows, max_row_count))
