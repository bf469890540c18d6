"""Build networks on vectors, repeatably, and use them as readouts."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from pathlearn.nn.family import AdditiveFamily
from pathlearn.nn.network import FunctionalNetwork
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import check_equal, define_part
from pathlearn.runtime.torch_threads import use_torch_threads
from pathlearn.solvers.readout import Readout

_GLOBAL_GENERATOR_LOCK = threading.RLock()


@contextmanager
def seed_torch(rng: np.random.Generator, device: str = "cpu") -> Iterator[None]:
    """Let modules draw from PyTorch's global generators, repeatably, and then restore them."""
    target = torch.device(device)
    accelerators = [] if target.type == "cpu" else [target]
    with _GLOBAL_GENERATOR_LOCK, torch.random.fork_rng(accelerators, device_type=target.type):
        seed = int(rng.integers(2**62))
        torch.default_generator.manual_seed(seed)
        for accelerator in accelerators:
            state = torch.Generator(accelerator).manual_seed(seed).get_state()
            torch.get_device_module(accelerator).set_rng_state(state, accelerator)
        yield


@dataclass(frozen=True)
class Architecture:
    width: int
    activation: Any
    layers: Sequence[int] = ()
    readout: Callable[[int, int], nn.Module] | None = None
    has_linear_term: bool = True

    def build_network(self, input_count: int, output_count: int, std: float) -> FunctionalNetwork:
        """A float32 network on vectors, with hidden weights of standard deviation ``std``."""
        network = FunctionalNetwork(
            None,
            self.width,
            output_count,
            activation=deepcopy(self.activation),
            readout=self.readout and self.readout(self.width, output_count),
            layers=self.layers,
        )
        network.hidden = hidden = nn.Linear(input_count, self.width)
        nn.init.normal_(hidden.weight, std=std)
        nn.init.normal_(hidden.bias, std=std)
        if self.has_linear_term:
            network.skip = nn.Linear(input_count, output_count, bias=False)
            nn.init.zeros_(network.skip.weight)
        return network.float()


@define_part("network_readout")
class NetworkReadout(Readout):
    """A float64 network without a family, whose input is the features."""

    network: FunctionalNetwork
    feature_count: int
    output_count: int

    def compute_outputs(self, features: Array) -> Array:
        with torch.no_grad(), use_torch_threads(1):
            return self.network.head(torch.from_numpy(features)).numpy()

    def check_fields(self) -> None:
        hidden, skip, readout = self.network.hidden, self.network.skip, self.network.readout
        if isinstance(hidden, nn.Linear):
            check_equal("the hidden layer's input size", hidden.in_features, self.feature_count)
        if isinstance(hidden, nn.Linear) and isinstance(readout, nn.Linear):
            expected = (self.output_count, hidden.out_features)
            check_equal("the readout's shape", tuple(readout.weight.shape), expected)
        if skip is not None:
            expected = (self.output_count, self.feature_count)
            check_equal("the linear term's shape", tuple(skip.weight.shape), expected)


def replace_family(network: FunctionalNetwork, family: AdditiveFamily | None) -> FunctionalNetwork:
    """A network with another family, which shares all other layers with ``network``."""
    result = copy(network)
    result._modules = dict(network._modules)
    result.family = family
    return result


def create_linear_layer(weight: torch.Tensor, bias: torch.Tensor | None) -> nn.Linear:
    """A layer of these tensors, which draws no random number."""
    layer = nn.Linear(weight.shape[1], len(weight), bias is not None, device="meta")
    layer.weight = nn.Parameter(weight)
    if bias is not None:
        layer.bias = nn.Parameter(bias)
    return layer


@torch.no_grad()
def append_linear_terms(readout: NetworkReadout | None, count: int) -> NetworkReadout:
    """A readout of ``count`` more features, one of which it adds to each output. None is zero."""
    zeros = partial(torch.zeros, dtype=torch.float64)
    if readout is None:
        output_layer = create_linear_layer(zeros(count, 1), zeros(count))
        network = FunctionalNetwork(None, 1, count, readout=output_layer).eval()
        network.adapted = True
        hidden_weight, hidden_bias, skip_weight = zeros(1, 0), zeros(1), zeros(count, 0)
    else:
        network = replace_family(readout.network, None)
        layer = network.hidden.state_dict()
        hidden_weight, hidden_bias = layer["weight"], layer["bias"]
        skip_weight = network.skip.weight if network.skip else zeros(count, readout.feature_count)
    network.hidden = create_linear_layer(nn.functional.pad(hidden_weight, (0, count)), hidden_bias)
    network.skip = create_linear_layer(torch.cat([skip_weight, torch.eye(count)], dim=1), None)
    return NetworkReadout(network, network.skip.in_features, count)
