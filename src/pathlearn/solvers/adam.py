"""The training loop. It trains many networks of one shape at once, each on its own rows."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.torch_threads import iterate_threaded_steps
from pathlearn.solvers.architecture import seed_torch
from pathlearn.solvers.base import Task
from pathlearn.solvers.network_stack import NetworkStack

type EvaluateRows = Callable[[Callable[[Any], Tensor], Tensor], Tensor]
"""Applies the networks, given as one function, to row indices: (networks, rows, outputs)."""

_MAX_VALIDATION_BATCH = 8192
_MIN_THREADED_STEP_COST = 10**8  # Parameters times rows: about 10 ms on one thread.


@dataclass(frozen=True)
class Schedule:
    """One run of one-cycle Adam. ``progress`` is told the fraction of the steps that is done."""

    step_count: int
    batch_size: int
    learning_rate: float
    warmup_fraction: float
    betas: tuple[float, float]
    validation_count: int
    rng: np.random.Generator
    device: str
    thread_count: int
    progress: Callable[[float], None]

    def compute_rate(self, step: int) -> float:
        fraction = step / (self.step_count + 1)
        rising = fraction / self.warmup_fraction
        return self.learning_rate * min(rising, (1 - fraction) / (1 - self.warmup_fraction))

    def to_tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)


class TrainingResult(NamedTuple):
    held_out_outputs: Array  # (settings, held-out rows, outputs)
    history: Array  # (settings, validations, 3): the step, the training and the validation loss.
    interrupted: bool


def create_table_evaluator(features: Array, schedule: Schedule) -> EvaluateRows:
    """For networks whose input is a row of ``features``."""
    table = schedule.to_tensor(features)
    return lambda networks, rows: networks(table.index_select(0, rows))


def train_networks(
    stack: NetworkStack,
    penalties: Sequence[float],
    evaluate_rows: EvaluateRows,
    task: Task,
    schedule: Schedule,
) -> TrainingResult:
    """Train in place one network for each setting and split, the splits of a setting adjacent.

    Each setting has its penalty on squared weights, and keeps the weights at which its splits
    together validated best. Ctrl-C ends the training early, with those weights.
    """
    best = _BestWeights(stack, evaluate_rows, task, len(penalties), schedule)
    best.validate_weights(0, np.full(len(penalties), np.nan))
    interrupted = False
    try:
        # Seeding takes a global lock, so only layers such as dropout pay for it.
        with seed_torch(schedule.rng, schedule.device) if stack.is_stochastic else nullcontext():
            _run_steps(stack, penalties, evaluate_rows, task, schedule, best)
    except KeyboardInterrupt:
        interrupted = True
    stack.load_weights(best.weights)
    return TrainingResult(best.held_out_outputs, np.stack(best.history, axis=1), interrupted)


def _run_steps(
    stack: NetworkStack,
    penalties: Sequence[float],
    evaluate_rows: EvaluateRows,
    task: Task,
    schedule: Schedule,
    best: _BestWeights,
) -> None:
    setting_count, split_count = len(penalties), task.folds.split_count
    weights = task.folds.train_mask[:, task.folds.partition_ids] * task.rows.weights
    training_rows = np.flatnonzero(weights.any(axis=0))
    weights = weights * (len(training_rows) / weights.sum(axis=1, keepdims=True))
    weights = weights / min(len(training_rows), schedule.batch_size)
    # Side by side, so that one look-up in memory fetches both.
    labels_and_weights = schedule.to_tensor(np.hstack([task.rows.y, weights.T]))
    decay = schedule.to_tensor(2 * np.repeat(penalties, split_count))[:, None, None]
    optimizer = _FunctionalAdam(stack, decay, schedule.betas)
    validation_interval = -(-schedule.step_count // schedule.validation_count)
    recent_losses = []
    parameter_count = sum(parameter.numel() for parameter in stack.parameters.values())
    step_cost = parameter_count * min(len(training_rows), schedule.batch_size)
    is_threaded = schedule.device == "cpu" and step_cost >= _MIN_THREADED_STEP_COST
    steps = range(1, schedule.step_count + 1)
    for step in iterate_threaded_steps(steps, schedule.thread_count if is_threaded else 1):
        batch_rows = training_rows
        if len(training_rows) > schedule.batch_size:
            draws = schedule.rng.integers(len(training_rows), size=schedule.batch_size)
            batch_rows = training_rows[draws]
        rows = torch.from_numpy(batch_rows).to(schedule.device)
        batch = labels_and_weights.index_select(0, rows)
        losses = task.compute_losses(evaluate_rows(stack, rows), batch[:, :-split_count])
        row_weights = batch[:, -split_count:].T.repeat(setting_count, 1)
        optimizer.take_step(losses, row_weights, schedule.compute_rate(step))
        recent_losses.append((losses.detach() * row_weights).sum(dim=1))
        if step % validation_interval == 0 or step == schedule.step_count:
            by_setting = torch.stack(recent_losses).view(-1, setting_count, split_count)
            best.validate_weights(step, by_setting.mean(dim=(0, 2)).cpu().numpy())
            recent_losses.clear()
        schedule.progress(step / schedule.step_count)


class _FunctionalAdam:
    """PyTorch's functional Adam, since its class costs as much a step as a small network does."""

    def __init__(self, stack: NetworkStack, decay: Tensor, betas: tuple[float, float]) -> None:
        """``decay`` (networks, 1, 1) times each weight matrix is added to its gradient."""
        trainable = {name: p for name, p in stack.parameters.items() if p.requires_grad}
        self._stack = stack
        self._decay = decay
        self._betas = betas
        self._parameters = list(trainable.values())
        self._matrices = [
            (index, stack.as_stacked(parameter))
            for index, (name, parameter) in enumerate(trainable.items())
            if name.endswith("weight") and stack.as_stacked(parameter).ndim == 3
        ]
        self._first_moments = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._second_moments = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._step_counts = [decay.new_zeros(()) for _ in self._parameters]

    def take_step(self, losses: Tensor, weights: Tensor, rate: float) -> None:
        """Lower the sum of ``losses * weights``."""
        gradients = list(
            torch.autograd.grad(losses, self._parameters, weights, materialize_grads=True)
        )
        for index, parameter in enumerate(self._parameters):
            # The fused step reads each gradient in its parameter's memory order.
            if gradients[index].stride() != parameter.stride():
                gradients[index] = torch.empty_like(parameter).copy_(gradients[index])
        for index, matrix in self._matrices:
            gradients[index] = gradients[index].clone()  # Two parameters may share one gradient.
            self._stack.as_stacked(gradients[index]).addcmul_(matrix, self._decay)
        with torch.no_grad():
            adam(
                self._parameters,
                gradients,
                self._first_moments,
                self._second_moments,
                [],
                self._step_counts,
                lr=rate,
                beta1=self._betas[0],
                beta2=self._betas[1],
                eps=1e-12,
                weight_decay=0,
                amsgrad=False,
                maximize=False,
                fused=True,
            )


class _BestWeights:
    """For each setting, the weights that have validated best so far."""

    def __init__(
        self,
        stack: NetworkStack,
        evaluate_rows: EvaluateRows,
        task: Task,
        setting_count: int,
        schedule: Schedule,
    ) -> None:
        self._stack = stack
        self._evaluate_rows = evaluate_rows
        self._task = task
        self._batch_size = min(_MAX_VALIDATION_BATCH, 8 * schedule.batch_size)
        self._device = schedule.device
        self._losses = np.full(setting_count, np.inf)
        self.weights = {name: stack.as_stacked(p).clone() for name, p in stack.parameters.items()}
        self.held_out_outputs = np.full((setting_count, *task.held_out_rows.y.shape), np.nan)
        self.history: list[Array] = []

    @torch.no_grad()
    def validate_weights(self, step: int, training_losses: Array) -> None:
        stack, split_count = self._stack, self._task.folds.split_count
        stack.set_training(False)
        batches = [
            self._evaluate_rows(stack, batch_rows)[split::split_count]
            for split, rows in enumerate(self._task.folds.find_test_rows())
            if len(rows)
            for batch_rows in torch.as_tensor(rows, device=self._device).split(self._batch_size)
        ]
        stack.set_training(True)
        outputs = torch.cat(batches, dim=1).double().cpu().numpy()
        losses = np.array([self._task.compute_validation_loss(array) for array in outputs])
        is_better = losses < self._losses
        network_mask = torch.as_tensor(np.repeat(is_better, split_count))
        weights = {name: tensor.clone() for name, tensor in self.weights.items()}
        for name, parameter in stack.parameters.items():
            weights[name][network_mask] = stack.as_stacked(parameter)[network_mask]
        self.weights = weights  # Replaced whole, so that Ctrl-C cannot leave a mix of two steps.
        self._losses[is_better] = losses[is_better]
        self.held_out_outputs[is_better] = outputs[is_better]
        self.history.append(np.column_stack([np.full(len(losses), step), training_losses, losses]))
