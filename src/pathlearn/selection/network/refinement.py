"""Train a fitted network further: on new rows, with its family's parameters, or on derivatives."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pathlearn.errors import InputError
from pathlearn.features.base import Query
from pathlearn.features.derivatives import compute_derivative
from pathlearn.features.family import FamilyFeatures
from pathlearn.predictors.base import Ensemble
from pathlearn.predictors.network import NetworkParts, NetworkSummary
from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import Rows
from pathlearn.preprocessing.scaler import standardize_inputs
from pathlearn.preprocessing.targets import TargetTransformer
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import define_part
from pathlearn.selection import defaults
from pathlearn.selection.network.settings import RunContext
from pathlearn.selection.progress import Progress
from pathlearn.selection.tasks import create_task
from pathlearn.solvers.adam import EvaluateRows, Schedule, TrainingResult, train_networks
from pathlearn.solvers.base import Task
from pathlearn.solvers.network_stack import NetworkStack
from pathlearn.solvers.network_training import continue_training

_SAMPLES_PER_BATCH = 64


@define_part("network_fit")
class NetworkFit:
    """A network between the stages of its training."""

    ensemble: Ensemble
    summary: NetworkSummary

    @property
    def parts(self) -> NetworkParts:
        return NetworkParts.from_ensemble(self.ensemble)

    def create_task(self, rows: Rows, folds: Folds, target: TargetTransformer) -> Task:
        return create_task(rows, folds, target, self.ensemble.offset, self.ensemble.scale)

    def replace_network(self, parts: NetworkParts, result: TrainingResult) -> NetworkFit:
        history = result.history[0]
        summary = replace(
            self.summary,
            history=history,
            validation_loss=float(history[:, 2].min()),
            interrupted=result.interrupted,
        )
        weights = np.ones((1, self.ensemble.output_count))
        ensemble = replace(self.ensemble, members=(parts.to_predictor(),), weights=weights)
        return NetworkFit(ensemble, summary)

    def train_readout(
        self, features: Array, task: Task, schedule: Schedule, tangents: Array | None = None
    ) -> NetworkFit:
        readout, result = continue_training(self.parts.readout, features, task, schedule, tangents)
        return self.replace_network(self.parts._replace(readout=readout), result)


def refine_network(
    fit: NetworkFit, query: Query, task: Task, context: RunContext, progress: Progress
) -> NetworkFit:
    """Keep the present weights unless others validate better. ``query`` supplies the inputs."""
    query = replace(query, point_indices=task.rows.point_indices)
    schedule = context.create_schedule(defaults.REFINEMENT_PLAN, progress)
    if not fit.parts.has_trainable_family:
        return fit.train_readout(
            fit.parts.features.compute_features(query, np.float32), task, schedule
        )
    parts = deepcopy(fit.parts)
    assert isinstance(parts.features, FamilyFeatures)
    stack = NetworkStack(parts.assemble_network(parts.features.scalers), schedule.device)
    result = train_networks(
        stack, [0.0], _create_path_evaluator(parts.features, query), task, schedule
    )
    return fit.replace_network(parts, result)


def refine_on_derivatives(
    fit: NetworkFit, query: Query, task: Task, context: RunContext, progress: Progress
) -> NetworkFit:
    """Train on the values and their derivatives together, each direction scaled to count alike."""
    features = fit.parts.features
    query = replace(query, point_indices=task.rows.point_indices)
    channels = [*range(query.paths.n_channels), None]
    columns, tangents = [task.rows.y[:, 0]], []
    for labels, channel in zip(task.rows.y.T[1:], channels, strict=True):
        if np.isnan(labels).all():
            continue
        if fit.parts.has_trainable_family:
            raise InputError("Derivative labels need a family without parameters. Use another one.")
        magnitude = np.sqrt(np.nanmean(labels**2)) or 1
        columns.append(labels / magnitude)
        derivative = compute_derivative(
            features.compute_features, query, features.input_scalers[0], channel
        )
        tangents.append(derivative / magnitude)
    task = replace(task, rows=replace(task.rows, y=np.column_stack(columns)))
    if not tangents:
        return refine_network(fit, query, task, context, progress)
    schedule = context.create_schedule(defaults.DERIVATIVE_PLAN, progress)
    table = features.compute_features(query, np.float32)
    return fit.train_readout(table, task, schedule, np.stack(tangents, axis=1))


def _create_path_evaluator(features: FamilyFeatures, query: Query) -> EvaluateRows:
    """Recompute the features of just the samples that the rows belong to."""
    inputs = standardize_inputs(query.inputs, features.scalers)
    sample_indices = query.sample_indices
    positions = query.point_indices - inputs.parts[0].offsets[sample_indices]

    def evaluate_rows(network: Callable[[Any], Tensor], row_tensor: Tensor) -> Tensor:
        rows = row_tensor.cpu().numpy()
        samples, sample_ranks = np.unique(sample_indices[rows], return_inverse=True)
        batch_ids, batch_indices = np.divmod(sample_ranks, _SAMPLES_PER_BATCH)
        results, order = [], []
        for batch_id, start in enumerate(range(0, len(samples), _SAMPLES_PER_BATCH)):
            batch_inputs = inputs[samples[start : start + _SAMPLES_PER_BATCH]]
            outputs = network(features.create_batch(batch_inputs, query.device))
            selected = np.flatnonzero(batch_ids == batch_id)
            if features.causal:
                results.append(outputs[:, batch_indices[selected], positions[rows[selected]]])
            else:
                results.append(outputs[:, batch_indices[selected]])
            order.append(selected)
        return torch.cat(results, dim=1)[:, np.argsort(np.concatenate(order))].float()

    return evaluate_rows
