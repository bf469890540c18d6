"""A random hidden layer with a closed-form readout."""

from dataclasses import dataclass

import numpy as np
import torch

from pathlearn.runtime.arrays import Array
from pathlearn.solvers.architecture import Architecture, NetworkReadout, seed_torch
from pathlearn.solvers.base import Solution, Solver, Task
from pathlearn.solvers.ridge_task import solve_table_task


@dataclass(frozen=True)
class RandomLayerSolver(Solver):
    """Ridge regression on the neurons and, with a linear term, on the features too.

    The neurons are scaled to a total standard deviation of ``neuron_std``. With 0, the model is
    linear, but still a network, so that it merges with the others.
    """

    architecture: Architecture
    neuron_std: float
    penalties: Array
    rng: np.random.Generator
    thread_count: int = 1

    @torch.no_grad()
    def fit_readout(self, features: Array, task: Task) -> Solution:
        feature_count, output_count = features.shape[1], task.rows.y.shape[1]
        with seed_torch(self.rng):
            network = self.architecture.build_network(feature_count, output_count, std=1.0)
        network.double().eval()
        neurons = network.activation(network.hidden(torch.from_numpy(features))).numpy()
        std = np.sqrt(neurons.var(axis=0).sum())
        gain = self.neuron_std / std if std > 1e-9 else 0
        design = np.hstack([neurons * gain, features]) if network.skip else neurons * gain
        readout, held_out_outputs = solve_table_task(
            design, task, self.penalties, self.thread_count
        )
        width = neurons.shape[1]
        weights = {
            "readout.weight": gain * readout.coefficients[:width].T,
            "readout.bias": readout.intercept,
        }
        if network.skip:
            weights["skip.weight"] = readout.coefficients[width:].T
        tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
        network.load_state_dict(tensors, strict=False)
        return Solution((NetworkReadout(network, feature_count, output_count),), held_out_outputs)
