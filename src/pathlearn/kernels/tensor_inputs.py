"""`inputs.read_pairs` for calls in which some argument is a tensor."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pathlearn.data.checks import is_tensor_input
from pathlearn.data.paths import Paths
from pathlearn.data.tensor_paths import TensorPaths
from pathlearn.errors import InputError
from pathlearn.kernels.arguments import (
    check_pair_sizes,
    convert_paths,
    read_bandwidth,
    read_level_weights,
    read_unpadded_paths,
)
from pathlearn.kernels.static_kernel import LINEAR, RBF
from pathlearn.kernels.tensor_pairs import TensorPairs
from pathlearn.runtime.operators import is_eager
from pathlearn.signatures.words import check_depth


def read_tensor_pairs(
    X: Any,
    Y: Any,
    lengths: tuple[Any, Any],
    depth: int | None,
    level_weights: Any,
    bandwidth: Any,
    add_time: bool,
    paired: bool,
    n_jobs: int | None,
) -> tuple[TensorPairs, Tensor | None]:
    inputs = {"X": (X, lengths[0])} if Y is None else {"X": (X, lengths[0]), "Y": (Y, lengths[1])}
    tensors = {
        name: TensorPaths.read(data, name, "refuse", data_lengths)
        for name, (data, data_lengths) in inputs.items()
        if is_tensor_input(data)
    }
    prototype = _choose_prototype(list(tensors.values()), [bandwidth, level_weights])
    sides = []
    for name, (data, data_lengths) in inputs.items():
        if name in tensors:
            tensors[name].check_finite(name)
            paths = tensors[name].map_batches(lambda batch: batch.to(prototype.dtype))
            sides.append(paths.extend(time=add_time))
        else:
            arrays = convert_paths(read_unpadded_paths(data, name, data_lengths), add_time)
            sides.append(TensorPaths.from_paths(arrays, prototype))
    sizes = [(side.sample_count, side.channel_count - add_time) for side in sides]
    check_pair_sizes(sizes[0], sizes[-1], paired)
    if bandwidth is not None:
        bandwidths = _read_bandwidths(bandwidth, sides[0].channel_count, prototype)
        sides = [side.map_batches(lambda batch: batch / bandwidths) for side in sides]
    lift = LINEAR if bandwidth is None else RBF
    pairs = TensorPairs(sides[0], None if Y is None else sides[1], lift, n_jobs, paired)
    return pairs, _read_weights(depth, level_weights, prototype)


def create_tensor_pairs(
    x: Paths, y: Paths | None, lift: int, thread_count: int, paired: bool, dtype: type, device: str
) -> TensorPairs:
    prototype = torch.from_numpy(np.empty(0, dtype)).to(device)
    y_paths = None if y is None else TensorPaths.from_paths(y, prototype)
    return TensorPairs(TensorPaths.from_paths(x, prototype), y_paths, lift, thread_count, paired)


def _choose_prototype(sides: list[TensorPaths], settings: list[Any]) -> Tensor:
    """A tensor of the result's dtype and device. If no paths are tensors, that is float64."""
    batches = [batch for side in sides for batch in side.batches]
    if not batches:
        setting = next(setting for setting in settings if is_tensor_input(setting))
        return _as_tensor(setting).new_empty(0, dtype=torch.float64)
    if any(batch.device != batches[0].device for batch in batches):
        raise InputError("X and Y are on different devices. Move one with .to(device).")
    return next((batch for batch in batches if batch.dtype == torch.float64), batches[0])


def _read_bandwidths(bandwidth: Any, channel_count: int, prototype: Tensor) -> Tensor:
    bandwidths = _as_tensor(bandwidth)
    if bandwidths.shape not in ((), (channel_count,)) or is_eager(bandwidths):
        read_bandwidth(bandwidths.tolist(), channel_count)
    return bandwidths.to(prototype)


def _read_weights(depth: int | None, level_weights: Any, prototype: Tensor) -> Tensor | None:
    if level_weights is None:
        return None if depth is None else prototype.new_ones(check_depth(depth) + 1)
    weights = _as_tensor(level_weights)
    has_valid_shape = weights.ndim == 1 and depth in (None, len(weights) - 1) and len(weights) > 1
    if not has_valid_shape or is_eager(weights):
        read_level_weights(depth, weights.tolist())
    return weights.to(prototype)


def _as_tensor(setting: Any) -> Tensor:
    if isinstance(setting, Tensor):
        return setting
    if is_tensor_input(setting):  # torch.tensor would detach the entries.
        return torch.stack([torch.as_tensor(entry).to(setting[0]) for entry in setting])
    return torch.tensor(setting, dtype=torch.float64, device="cpu")
