"""The settings of a network, and the context of one run of its search or training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch

from pathlearn.data.checks import check_integer, check_positive_numbers
from pathlearn.errors import InputError
from pathlearn.nn.network import as_activation
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.devices import get_device
from pathlearn.runtime.files import FilePath
from pathlearn.selection import defaults
from pathlearn.selection.defaults import AdamPlan
from pathlearn.selection.extrapolation_trial import ModeChoice
from pathlearn.selection.progress import Progress
from pathlearn.solvers.adam import Schedule
from pathlearn.solvers.architecture import Architecture, seed_torch

_MAX_WIDTH = 8192


@dataclass(frozen=True)
class RunContext:
    """The checked settings, with a generator. None leaves a setting to the search."""

    architecture: Architecture
    has_fixed_width: bool
    activations: Sequence[Any]
    penalties: Sequence[float] | None
    max_steps: int | None
    solver: str
    rng: np.random.Generator
    device: str
    thread_count: int
    ridge_penalties: Array = field(default_factory=lambda: defaults.NETWORK_PENALTIES)

    def allows_solver(self, name: str) -> bool:
        """Whether the user's settings allow that solver's candidates in the result."""
        if name == "linear":
            return not self.has_fixed_width and self.solver in ("auto", "random")
        return self.solver in ("auto", name)

    def create_schedule(
        self, plan: AdamPlan, progress: Progress, is_trial: bool = False
    ) -> Schedule:
        """The user's ``max_steps`` replaces the plan's, but cannot lengthen a trial."""
        step_count = self.max_steps or plan.step_count
        return Schedule(
            step_count=min(step_count, plan.step_count) if is_trial else step_count,
            batch_size=plan.batch_size,
            learning_rate=plan.learning_rate,
            warmup_fraction=defaults.ADAM_WARMUP_FRACTION,
            betas=defaults.ADAM_BETAS,
            validation_count=defaults.TRIAL_VALIDATION_COUNT
            if is_trial
            else defaults.ADAM_VALIDATION_COUNT,
            rng=self.rng,
            device=self.device,
            thread_count=self.thread_count,
            progress=progress,
        )


@dataclass(frozen=True)
class NetworkSettings:
    """The estimator's arguments of the same names. Their ``repr`` identifies a checkpoint."""

    family: Any
    width: int | None
    activation: Any
    layers: Sequence[int]
    readout: Callable[[int, int], torch.nn.Module] | None
    solver: str
    penalty: float | Sequence[float] | None
    max_steps: int | None
    random_state: Any
    warm_start: bool = False
    minimize_sup: bool = False
    extrapolation: ModeChoice | Literal["clip"] = "none"
    checkpoint: FilePath | None = field(default=None, repr=False)

    @property
    def needs_one_network(self) -> bool:
        """Whether a later stage trains or bounds the features of the whole model."""
        return self.warm_start or self.minimize_sup or self.extrapolation == "clip"

    def create_context(self, row_count: int, thread_count: int) -> RunContext:
        """Each context starts its generator from ``random_state`` again."""
        is_deep = len(self.layers) > 0 or self.readout is not None
        if is_deep and self.solver not in ("auto", "adam"):
            raise InputError(
                f'solver="{self.solver}" has a linear readout. Drop layers and readout.'
            )
        activations = ["silu", "relu"] if self.activation == "auto" else [self.activation]
        with seed_torch(np.random.default_rng(0)):
            _check_not_polynomial(as_activation(activations[0]))
        has_fixed_width = self.width is not None
        architecture = Architecture(
            self._choose_width(row_count),
            activations[0],
            self.layers,
            self.readout,
            not has_fixed_width,
        )
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        return RunContext(
            architecture=architecture,
            has_fixed_width=has_fixed_width,
            activations=activations,
            penalties=None
            if self.penalty is None
            else check_positive_numbers(self.penalty, "penalty").tolist(),
            max_steps=None
            if self.max_steps is None
            else check_integer(self.max_steps, "max_steps"),
            solver="adam" if is_deep else self.solver,
            rng=np.random.default_rng(seed),
            device=get_device(),
            thread_count=thread_count,
        )

    def _choose_width(self, row_count: int) -> int:
        if self.width is None:
            limits = (defaults.SMALL_ROW_COUNT, defaults.LARGE_ROW_COUNT)
            return defaults.TRAINED_WIDTHS[int(np.searchsorted(limits, row_count))]
        width = check_integer(self.width, "width")
        if width > _MAX_WIDTH:
            raise InputError(f"width={width} is past the limit of {_MAX_WIDTH:,}. Lower it.")
        return width


@torch.no_grad()
def _check_not_polynomial(activation: torch.nn.Module) -> None:
    if activation.state_dict():  # It may have a parameter for each neuron.
        return
    x = np.linspace(-4, 4, 65)
    y = activation(torch.from_numpy(x[None].copy())).numpy()[0]
    if not np.isfinite(y).all():
        return
    residuals = np.polynomial.Polynomial.fit(x, y, 8)(x) - y
    if np.abs(residuals).max() <= 1e-10 * np.abs(y).max():
        raise InputError(
            "activation is a polynomial, and such networks cannot approximate all functionals. "
            'Use another, such as "silu" or torch.sin.'
        )
