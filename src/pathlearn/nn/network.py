"""The functional input neural network."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from pathlearn.data.checks import check_integer
from pathlearn.data.tensor_paths import check_lengths
from pathlearn.errors import InputError
from pathlearn.nn.adaptive import AdaptiveModule
from pathlearn.nn.batch import Batch
from pathlearn.nn.family import AdditiveFamily
from pathlearn.runtime.operators import disable_autocast, promote_half
from pathlearn.runtime.schema import register_kind

ACTIVATIONS = {
    "gelu": nn.GELU,
    "relu": nn.ReLU,
    "sigmoid": nn.Sigmoid,
    "silu": nn.SiLU,
    "softplus": nn.Softplus,
    "tanh": nn.Tanh,
}


@register_kind("functional_network")
class FunctionalNetwork(AdaptiveModule):
    """``phi(x) = sum_n y_n * rho(h_n(x))``, with each ``h_n`` from an additive family.

    The first call, or `adapt`, fits the family's settings and the layers' sizes to the data.

    Parameters
    ----------
    family : AdditiveFamily or None
        With None the input is a vector (..., features).
    width : int
        The number of neurons.
    n_outputs : int
    activation : str, module or function
        ``rho``: any non-polynomial function.
    readout : module, optional
        Maps (..., width) to (..., n_outputs). By default it is linear, after ``layers``.
    layers : sequence of int
        The widths of extra dense layers in the default readout.
    linear : bool
        Add one more ``h(x)`` for each output, with no activation.
    causal : bool
        Return an output at each point, which depends only on the path up to that point.
    """

    family: AdditiveFamily | None
    hidden: nn.Module
    activation: nn.Module
    readout: nn.Module
    skip: nn.Linear | None
    causal: bool
    adapted: bool
    steps: int

    def __init__(
        self,
        family: AdditiveFamily | None,
        width: int = 64,
        n_outputs: int = 1,
        *,
        activation: Any = "silu",
        readout: nn.Module | None = None,
        layers: Sequence[int] = (),
        linear: bool = False,
        causal: bool = False,
    ) -> None:
        super().__init__()
        self.family = family
        self.causal = causal
        self.hidden = nn.LazyLinear(check_integer(width, "width"))
        self.activation = as_activation(activation)
        if readout is None:
            readout = _build_readout(width, layers, n_outputs, activation)
        self.readout = readout
        self.skip = nn.LazyLinear(n_outputs, bias=False) if linear else None
        self.adapted = False
        self.steps = 1  # Without times, a causal network's unit of time is this many steps.

    def forward(
        self,
        values: Tensor | Batch,
        times: Tensor | None = None,
        *,
        lengths: Tensor | None = None,
        **parts: Tensor,
    ) -> Tensor:
        """The outputs: (samples, n_outputs) or, when causal, (samples, length, n_outputs).

        Parameters
        ----------
        values : tensor (samples, length, channels), or a Batch
        times : tensor (length,) or (samples, length), optional
        lengths : integer tensor (samples,), optional
            Points beyond them are padding, which has no effect and gets zero gradient.
        static, masses, positions : tensors, optional
            As in `Batch`.
        """
        if self.family is None:
            return self.head(values)  # type: ignore[arg-type]
        if not self.adapted:
            self.adapt(values, times, lengths=lengths, **parts)
        # Features are differences of sums, which half precision would cancel.
        batch = self._build_batch(values, times, lengths, parts)
        with disable_autocast(batch.values):
            features = self.family(batch)
        return self.head(features)

    def head(self, features: Tensor) -> Tensor:
        """The outputs for the family's ``features`` (..., features)."""
        outputs: Tensor = self.readout(self.activation(self.hidden(features)))
        return outputs if self.skip is None else outputs + self.skip(features)

    @torch.no_grad()
    def adapt(
        self,
        values: Tensor | Batch,
        times: Tensor | None = None,
        *,
        lengths: Tensor | None = None,
        **parts: Tensor,
    ) -> FunctionalNetwork:
        """Fit the family and the sizes to representative input, passed as for `forward`.

        Call it, or load a ``state_dict``, before compiling or exporting the network, and before
        creating an optimizer if the family has parameters.
        """
        if self.family is not None:
            tensor = values.values if isinstance(values, Batch) else values
            self.steps = max(1, tensor.shape[1] - 1)
            with disable_autocast(tensor):
                self.family.adapt(self._build_batch(values, times, lengths, parts))
        self.adapted = True
        self(values, times, lengths=lengths, **parts)  # Initializes the lazy layers.
        return self

    def _prepare_submodules(self, state_dict: dict[str, Any], prefix: str) -> None:
        """The number of features depends on the data that the saved family was adapted to."""
        for name, layer in (("hidden", self.hidden), ("skip", self.skip)):
            saved = state_dict.get(f"{prefix}{name}.weight")
            if not isinstance(layer, nn.Linear) or saved is None or nn.parameter.is_lazy(saved):
                continue
            if self.family is not None and not nn.parameter.is_lazy(layer.weight):
                layer.in_features = saved.shape[1]
                if layer.weight.shape[1] != layer.in_features:
                    layer.weight.data = layer.weight.new_empty(len(layer.weight), layer.in_features)

    def _build_batch(
        self, x: Tensor | Batch, times: Tensor | None, lengths: Tensor | None, parts: dict[str, Any]
    ) -> Batch:
        if isinstance(x, Batch):
            return replace(x, causal=self.causal)
        if x.ndim != 3:
            raise InputError(
                f"values has shape {tuple(x.shape)}. Pass (samples, length, channels); for scalar "
                "paths, values[..., None]."
            )
        if torch.is_autocast_enabled(x.device.type):
            x = promote_half(x)
        indices = torch.arange(x.shape[1], device=x.device)[None]
        if lengths is None:
            last_indices = indices[:, -1:]
        else:
            last_indices = check_lengths(lengths, x)[:, None] - 1
        clamped_indices = torch.minimum(indices, last_indices)

        def pad_with_last_point(tensor: Tensor) -> Tensor:
            return tensor[torch.arange(len(tensor), device=x.device)[:, None], clamped_indices]

        batch = Batch(x if lengths is None else pad_with_last_point(x), causal=self.causal, **parts)
        if batch.masses is not None:
            batch.masses = torch.where(indices <= last_indices, batch.masses, 0)
            if batch.positions is not None:
                batch.positions = pad_with_last_point(batch.positions)
        elif times is not None:
            batch.times = pad_with_last_point(torch.atleast_2d(times).to(x))
        else:
            step_count = self.steps if self.causal else last_indices.clamp(min=1)
            batch.times = clamped_indices.to(x) / step_count
        return batch


@register_kind("elementwise_layer")
class Elementwise(nn.Module):
    """Wrap an elementwise function of tensors as a module."""

    function: Callable[[Tensor], Tensor]

    def __init__(self, function: Any) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.function(x)
        return result


def as_activation(activation: Any) -> nn.Module:
    """Convert a key of ``ACTIVATIONS``, a module, a module class or a function to a module."""
    if isinstance(activation, nn.Module):
        return activation
    if isinstance(activation, str) and activation in ACTIVATIONS:
        activation = ACTIVATIONS[activation]
    if not callable(activation):
        raise InputError(
            f"activation must be one of {list(ACTIVATIONS)}, a torch module or a function of "
            f"tensors, not {activation!r}."
        )
    module: nn.Module = activation() if isinstance(activation, type) else Elementwise(activation)
    return module


def _build_readout(width: int, layers: Sequence[int], n_outputs: int, activation: Any) -> nn.Module:
    modules: list[nn.Module] = []
    for size in layers:
        modules += [nn.Linear(width, check_integer(size, "layers")), as_activation(activation)]
        width = size
    output_layer = nn.Linear(width, check_integer(n_outputs, "n_outputs"))
    return nn.Sequential(*modules, output_layer) if modules else output_layer
