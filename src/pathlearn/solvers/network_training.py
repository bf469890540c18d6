"""Train networks on a table of features: new ones, an existing one, or a risk measure."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pathlearn.nn.network import FunctionalNetwork
from pathlearn.nn.risk import RiskMeasure
from pathlearn.runtime.arrays import Array
from pathlearn.solvers.adam import (
    EvaluateRows,
    Schedule,
    TrainingResult,
    create_table_evaluator,
    train_networks,
)
from pathlearn.solvers.architecture import Architecture, NetworkReadout, seed_torch
from pathlearn.solvers.base import Solution, Task
from pathlearn.solvers.network_stack import BatchedNetworkStack, NetworkStack

_DIFFERENCE_STEP = 1e-2  # In whitened coordinates: wide enough for float32.


def train_new_networks(
    features: Array,
    scales: Sequence[Array],
    penalties: Sequence[float],
    architecture: Architecture,
    initial_std: float,
    task: Task,
    schedule: Schedule,
) -> tuple[list[Solution], TrainingResult]:
    """For each setting, one network for each split, on ``features`` times the setting's scales.

    No forward split trains on the latest rows, so one more network then trains on all of them.
    """
    if task.folds.is_forward:
        task = replace(task, folds=task.folds.append_full_split())
    feature_count, output_count = features.shape[1], task.rows.y.shape[1]
    split_count = task.folds.split_count
    with seed_torch(schedule.rng):
        networks = [
            architecture.build_network(feature_count, output_count, initial_std)
            for _ in range(len(penalties) * split_count)
        ]
    stack = BatchedNetworkStack(networks, np.repeat(scales, split_count, axis=0), schedule.device)
    evaluate_rows = create_table_evaluator(features, schedule)
    result = train_networks(stack, penalties, evaluate_rows, task, schedule)
    readouts = [
        NetworkReadout(network.double(), feature_count, output_count) for network in networks
    ]
    solutions = [
        Solution(tuple(readouts[index * split_count : (index + 1) * split_count]), outputs)
        for index, outputs in enumerate(result.held_out_outputs)
    ]
    return solutions, result


def continue_training(
    readout: NetworkReadout,
    features: Array,
    task: Task,
    schedule: Schedule,
    tangents: Array | None = None,
) -> tuple[NetworkReadout, TrainingResult]:
    """Train a copy of ``readout``, which replaces it only if it validates better.

    ``tangents`` (rows, directions, features) are derivatives of the features. The outputs of
    ``task`` then go on with the derivatives in each direction.
    """
    network = deepcopy(readout.network).float()
    if tangents is None:
        evaluate_rows = create_table_evaluator(features, schedule)
    else:
        evaluate_rows = _create_derivative_evaluator(features, tangents, schedule)
    stack = NetworkStack(network, schedule.device)
    result = train_networks(stack, [0.0], evaluate_rows, task, schedule)
    if result.history[0, :, 2].argmin() == 0:  # Rounding to float32 would be the only change.
        return readout, result
    return NetworkReadout(network.double(), readout.feature_count, readout.output_count), result


def train_risk_measure(
    outcomes: Array, probabilities: Array, width: int, task: Task, schedule: Schedule
) -> tuple[NetworkReadout, TrainingResult]:
    """Each measure starts as the worst case for one training row: a tilt toward its losses."""
    training_outcomes = torch.tensor(outcomes[task.folds.get_training_mask(0)], dtype=torch.float32)
    with seed_torch(schedule.rng), torch.no_grad():
        measure = RiskMeasure(torch.tensor(probabilities).float(), width)
        examples = training_outcomes[torch.randint(len(training_outcomes), (width,))]
        examples = examples - examples.mean(dim=1, keepdim=True)
        std = examples.square().mean(dim=1, keepdim=True).sqrt().clamp(1e-6)
        tilts = 2 * torch.rand(width, 1) / std
        measure.log_densities.copy_((-tilts * examples).clamp(-5, 5))
        network = FunctionalNetwork(None, activation=nn.Identity(), readout=measure)
    network.hidden = nn.Identity()
    network.adapted = True
    stack = NetworkStack(measure, schedule.device)
    result = train_networks(
        stack, [0.0], create_table_evaluator(outcomes, schedule), task, schedule
    )
    return NetworkReadout(network.double(), len(probabilities), 1), result


def _create_derivative_evaluator(
    features: Array, tangents: Array, schedule: Schedule
) -> EvaluateRows:
    table, directions = schedule.to_tensor(features), schedule.to_tensor(tangents)

    def evaluate_rows(networks: Callable[[Any], Tensor], rows: Tensor) -> Tensor:
        inputs = table.index_select(0, rows)
        steps = _DIFFERENCE_STEP / directions[rows].norm(dim=-1, keepdim=True).clamp(min=1e-12)
        offsets = directions[rows] * steps
        differences = networks(inputs[:, None] + offsets) - networks(inputs[:, None] - offsets)
        return torch.cat([networks(inputs), (differences / (2 * steps)).flatten(2)], dim=-1)

    return evaluate_rows
