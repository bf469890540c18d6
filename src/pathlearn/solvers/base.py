"""The interface of a solver that the network search can try."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax
lazy from torch import Tensor

from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import Rows
from pathlearn.runtime.arrays import Array
from pathlearn.solvers.readout import Readout


@dataclass(frozen=True)
class Task:
    """A learning problem: standardized or one-hot outputs, with weights, folds and a loss."""

    rows: Rows
    folds: Folds
    is_classification: bool
    share_penalty: bool  # The outputs are of one kind, such as classes or the points of a curve.

    def select_rows(self, key: Array) -> Task:
        folds = self.folds.select_rows(key).keep_usable_splits()
        return replace(self, rows=self.rows[key], folds=folds)

    def keep_last_split(self) -> Task:
        return replace(self, folds=self.folds.keep_last_split())

    @cached_property
    def held_out_rows(self) -> Rows:
        """The test rows of all splits, one split after another."""
        return self.rows[np.concatenate(self.folds.find_test_rows())]

    def compute_losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Cross-entropy, or the mean squared error, in which NaN in ``y`` counts as no error.

        It maps ``outputs`` (..., rows, outputs) and ``y`` (rows, outputs) to (..., rows).
        """
        if self.is_classification:
            return -(outputs.log_softmax(dim=-1) * y).sum(dim=-1)
        return (outputs - y).nan_to_num(0.0).square().mean(dim=-1)

    def compute_target_losses(self, held_out_outputs: Array) -> Array:
        """The weighted mean loss at `held_out_rows`: of each output, or of all if of one kind."""
        rows = self.held_out_rows
        if not np.isfinite(held_out_outputs).all():
            return np.full(1 if self.share_penalty else rows.y.shape[1], np.inf)
        if self.is_classification:
            losses = -(log_softmax(held_out_outputs, axis=1) * rows.y).sum(axis=1, keepdims=True)
        else:
            losses = np.where(np.isnan(rows.y), 0, held_out_outputs - rows.y) ** 2
        means = rows.weights @ losses / rows.weights.sum()
        return np.asarray(means.mean(keepdims=True) if self.share_penalty else means)

    def compute_validation_loss(self, held_out_outputs: Array) -> float:
        """The mean of `compute_target_losses`."""
        return float(self.compute_target_losses(held_out_outputs).mean())

    def keep_outputs(self, outputs: Array) -> Task:
        """The task in which all other outputs have no labels."""
        y = np.full_like(self.rows.y, np.nan)
        y[:, outputs] = self.rows.y[:, outputs]
        return replace(self, rows=replace(self.rows, y=y))


class Solution(NamedTuple):
    readouts: tuple[Readout, ...]  # Their mean is the fitted map.
    held_out_outputs: Array  # At `Task.held_out_rows`, each from a fit that did not see that row.


class Solver(ABC):
    @abstractmethod
    def fit_readout(self, features: Array, task: Task) -> Solution:
        """Fit ``task.rows.y`` from whitened ``features`` (rows, features) of total variance 1."""
