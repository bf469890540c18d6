"""A fitted candidate of the network search."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pathlearn.predictors.base import Predictor
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.network.principal_components import PrincipalComponents
from pathlearn.selection.probability_calibration import LogitCalibration, calibrate_logits
from pathlearn.solvers.architecture import Architecture
from pathlearn.solvers.base import Task
from pathlearn.solvers.readout import Readout


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate(ABC):
    solver: str
    held_out_outputs: Array
    history: Array = field(default_factory=lambda: np.empty((0, 3)))  # Of a run of Adam.
    # Set by `validate_outputs`.
    target_losses: Array = field(default_factory=lambda: np.full(1, np.inf))
    calibration: LogitCalibration | None = None

    @abstractmethod
    def get_family_shares(self) -> dict[str, float]: ...

    @property
    def error_multiplier(self) -> float:
        return 1.0

    @property
    def loss_multiplier(self) -> float:
        return self.error_multiplier

    @property
    def loss(self) -> float:
        return float(self.target_losses.mean())

    @property
    def adjusted_loss(self) -> float:
        """The loss by which candidates are ranked."""
        return self.loss * self.loss_multiplier

    def validate_outputs(self, task: Task) -> Self:
        """The candidate with its validation loss, after calibrating any logits."""
        outputs, calibration = self.held_out_outputs, None
        if task.is_classification and np.isfinite(outputs).all():
            calibration = calibrate_logits(outputs, task.held_out_rows)
            outputs = outputs * calibration.scale + calibration.offset
        losses = task.compute_target_losses(outputs)
        return replace(
            self, held_out_outputs=outputs, target_losses=losses, calibration=calibration
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class ReadoutCandidate(Candidate):
    """The mean of some readouts of the first principal coordinates times ``scales``."""

    components: PrincipalComponents
    whitening_epsilon: float
    scales: Array
    readouts: tuple[Readout, ...]
    # For a run of Adam.
    architecture: Architecture | None = None
    penalty: float = 0.0

    def get_family_shares(self) -> dict[str, float]:
        return {self.components.feature_set.name: 1.0}

    @property
    def error_multiplier(self) -> float:
        return self.components.feature_set.error_multiplier

    @property
    def loss_multiplier(self) -> float:
        uses_relu = self.architecture is not None and self.architecture.activation == "relu"
        return self.error_multiplier * (defaults.RELU_ERROR_MULTIPLIER if uses_relu else 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictorCandidate(Candidate):
    """A finished predictor, from a search of its own."""

    predictor: Predictor
    family_shares: dict[str, float]

    def get_family_shares(self) -> dict[str, float]:
        return self.family_shares
