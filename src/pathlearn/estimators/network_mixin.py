"""What the network regressor and classifier share."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch

from pathlearn.data.checks import check_integer
from pathlearn.nn.network import FunctionalNetwork
from pathlearn.predictors.model import TrainingSummary
from pathlearn.predictors.network import NetworkParts, NetworkSummary
from pathlearn.predictors.neurons import Density, compute_densities, compute_strengths
from pathlearn.predictors.online import OnlineState
from pathlearn.runtime.arrays import Array
from pathlearn.selection.network.fitting import NetworkModel
from pathlearn.selection.network.settings import NetworkSettings

PARAMETERS = """
    family : str or AdditiveFamily, or a list of them with one for each of `Inputs`
        "auto" chooses by validation among those that suit the input: "integral" (the paper's),
        "occupation", "memory", "extremes", "filter_bank", "local" and, for scenarios,
        "expectation". It also tries the methods for recordings, spectra and records.
    width : int, optional
        The number of neurons, up to 8,192. By default the model is an average of several networks
        and has a linear term. With a width it is one such network or, below 12,000 rows, one for
        each validation split.
    causal : bool
        Predict at every time point, from the path up to that time.
    horizon : int, optional
        How many points a label looks ahead, on series or windows. Validation leaves a gap of that
        length. By default it is inferred from the labels.
    weight : Weight, optional
        Divide each error by psi of its sample or, when causal, of its prefix.
    activation : str, torch module or function
        "auto" is SiLU, or ReLU where there are many rows and it validates clearly better.
    layers : sequence of int
        The widths of extra dense layers.
    readout : callable, optional
        ``readout(width, n_outputs)`` makes a module to use instead of the linear readout.
    solver : "auto", "adam" or "random"
        "random" keeps the hidden layer random and solves for the readout. "auto" tries both.
    penalty : float or sequence of floats, optional
        The penalties on squared weights for Adam to choose from.
    max_steps : int, optional
        The length of a run of Adam; by default 800 to 20,000 steps, more for more rows.
    time_origin : "auto", "start" or "absolute"
        Where time counts from. "auto" is each path's start for dates and for paths on separate
        stretches of a numeric clock, and otherwise zero.
    cv : int, splitter or iterable of splits, optional
        Splits the samples, or the points of a single series. By default 5 folds of whole samples
        or, for series, panels and overlapping windows, 5 splits forward in time. Past 12,000 rows
        there is only one.
    warm_start : bool
        Let ``fit`` train the fitted network further, with its family and scaling kept.
    device : str
        A PyTorch device such as "cuda", for the families' features, the solves and the training.
        A model that is fitted there also runs on a machine without it.
    n_jobs : int, optional
        Threads; by default the available cores.
    random_state : int, optional
        Makes the fit repeatable. Global random state is left alone either way."""

ATTRIBUTES = """
    network_ : pathlearn.nn.FunctionalNetwork
        On standardized input, with standardized outputs.
    family_ : str
        The family that has the largest weight in it, or "constant" if none clearly beat that.
    members_ : list of dict
        The family, method and share of each network in the average.
    history_ : array (checks, 3)
        The step, training loss and validation loss along the main run of Adam, if there is one.
    validation_loss_ : float
        Held out, but used for all choices, so somewhat optimistic.
    interrupted_ : bool
        Ctrl-C ended the fit. The model is the best one until then, and does not extrapolate."""


class NetworkMixin:
    family: Any
    width: int | None
    activation: Any
    layers: Sequence[int]
    readout: Callable[[int, int], torch.nn.Module] | None
    solver: str
    penalty: float | Sequence[float] | None
    max_steps: int | None
    warm_start: bool
    device: str
    random_state: Any
    _summary_class: ClassVar[type[TrainingSummary]] = NetworkSummary
    _state: NetworkModel | None
    _get_state: Callable[[], NetworkModel]

    @property
    def network_(self) -> FunctionalNetwork:
        model = self._get_state()
        return NetworkParts.from_ensemble(model.ensemble).assemble_network(
            model.preprocessor.scalers
        )

    @property
    def family_(self) -> str:
        return self._get_state().summary.members[0].family

    @property
    def members_(self) -> list[dict[str, Any]]:
        return [
            {"family": member.family, "method": member.solver, "share": member.weight}
            for member in self._get_state().summary.members
        ]

    @property
    def history_(self) -> Array:
        return self._get_state().summary.history

    @property
    def validation_loss_(self) -> float:
        return self._get_state().summary.validation_loss

    @property
    def interrupted_(self) -> bool:
        return self._get_state().summary.interrupted

    def start(self, history: Any) -> OnlineState:
        """Begin predicting one causal series point by point, after its ``history``.

        ``state.step(t, x)`` then gives what ``predict`` would give at the end of the longer path,
        at a cost that does not grow with the past.
        """
        return OnlineState.from_history(self._get_state(), history)

    def densities(self, points: int = 100) -> dict[str, Density]:
        """What each neuron integrates its input against, in the user's units.

        The keys name the families in the model that have such functions: "integral" (the density
        ``g(s)``), "occupation" (``g(x)``) and "memory" (the kernel ``k`` of increments).
        """
        return compute_densities(self._get_state(), check_integer(points, "points", 2))

    def strengths(self) -> Array:
        """How much each neuron, and then each output's linear term, can move the outputs.

        This is the size of its weights on whitened input times that of its readout. The order is
        that of `densities`.
        """
        return compute_strengths(self.network_)

    def _was_interrupted(self) -> bool:
        return self.interrupted_

    def _get_warm_start_model(self) -> NetworkModel | None:
        return self._state if self.warm_start else None

    def _create_settings(self) -> NetworkSettings:
        return NetworkSettings(
            family=self.family,
            width=self.width,
            activation=self.activation,
            layers=self.layers,
            readout=self.readout,
            solver=self.solver,
            penalty=self.penalty,
            max_steps=self.max_steps,
            random_state=self.random_state,
            warm_start=self.warm_start,
        )
