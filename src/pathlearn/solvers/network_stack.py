"""Networks as one function, whose outputs and parameters have a first axis of networks."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state, vmap

from pathlearn.nn.network import ACTIVATIONS, Elementwise, FunctionalNetwork
from pathlearn.runtime.arrays import Array

_TAIL_PREFIXES = ("activation.", "readout.")
_DETERMINISTIC_LAYERS = (nn.Linear, nn.Sequential, nn.ModuleList, *ACTIVATIONS.values())


class NetworkStack:
    """Any one module, which is trained in place."""

    def __init__(self, network: nn.Module, device: str) -> None:
        self.networks: Sequence[Any] = [network.to(device)]
        self.parameters: dict[str, Tensor] = dict(network.named_parameters())

    def __call__(self, inputs: Any) -> Tensor:
        outputs: Tensor = self.networks[0](inputs)[None]
        return outputs

    @property
    def is_stochastic(self) -> bool:
        """Whether training may draw from PyTorch's global generator, as any user's layer may."""
        return not all(map(_is_deterministic, self.networks[0].modules()))

    def as_stacked(self, tensor: Tensor) -> Tensor:
        """A view of a parameter or its gradient, with the axis of networks."""
        return tensor.detach()[None]

    def set_training(self, is_training: bool) -> None:
        self.networks[0].train(is_training)

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        """Write stacked weights into the networks, and move those to the CPU."""
        for index, network in enumerate(self.networks):
            for name, parameter in network.named_parameters():
                parameter.detach().copy_(weights[name][index])
            network.cpu().eval()


class BatchedNetworkStack(NetworkStack):
    """Networks of one shape on the same vectors, which each multiplies by its row of ``scales``.

    All their first layers are then a single matrix product.
    """

    def __init__(self, networks: Sequence[FunctionalNetwork], scales: Array, device: str) -> None:
        self.networks = [network.to(device) for network in networks]
        self.parameters, self._buffers = stack_module_state(list(self.networks))
        self._scales = torch.as_tensor(scales[:, None], dtype=torch.float32, device=device)
        activation, readout = networks[0].activation, networks[0].readout
        self._tail = nn.Sequential()
        self._tail.activation = activation
        self._tail.readout = readout
        # vmap costs as much as a small step, so the standard form goes without it.
        self._has_standard_tail = (
            type(activation) in ACTIVATIONS.values()
            and type(readout) is nn.Linear
            and readout.bias is not None
        )

    def __call__(self, inputs: Tensor) -> Tensor:
        weights = self.parameters
        matrices, bias = weights["hidden.weight"] * self._scales, weights["hidden.bias"]
        hidden = torch.addmm(bias.view(-1, 1), matrices.flatten(0, 1), inputs.T)
        hidden = hidden.view(*bias.shape, -1)
        if self._has_standard_tail:
            neurons = self.networks[0].activation(hidden)
            readout_bias = weights["readout.bias"][..., None]
            outputs = torch.baddbmm(readout_bias, weights["readout.weight"], neurons).mT
        else:
            state = {
                name: tensor
                for name, tensor in (weights | self._buffers).items()
                if name.startswith(_TAIL_PREFIXES)
            }
            call_tail = partial(functional_call, self._tail, tie_weights=False)
            outputs = vmap(call_tail, randomness="different")(state, hidden.mT)
        if "skip.weight" in weights:
            skips = weights["skip.weight"] * self._scales
            return outputs + (skips.flatten(0, 1) @ inputs.T).view(*skips.shape[:2], -1).mT
        return outputs

    def as_stacked(self, tensor: Tensor) -> Tensor:
        return tensor.detach()


def _is_deterministic(layer: nn.Module) -> bool:
    is_built_in = type(layer).__module__.startswith("pathlearn.")
    return type(layer) in _DETERMINISTIC_LAYERS or (is_built_in and type(layer) is not Elementwise)
