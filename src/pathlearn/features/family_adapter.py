"""A feature map of paths as an additive family, for the PyTorch view of a fitted model."""

import numpy as np
import torch
from torch import Tensor

from pathlearn.data.inputs import Inputs
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.features.base import FeatureMap, Query
from pathlearn.features.family import FamilyFeatures
from pathlearn.nn.batch import Batch
from pathlearn.nn.family import AdditiveFamily
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array, compute_offsets


class FamilyAdapter(AdditiveFamily):
    """It computes in NumPy, so no gradient passes through it to the input."""

    def __init__(self, feature_map: FeatureMap, scaler: Scaler) -> None:
        super().__init__()
        self.feature_map = feature_map
        self.scaler = scaler

    def forward(self, batch: Batch) -> Tensor:
        paths = self._restore_paths(batch)
        point_indices = np.arange(len(paths.values)) if batch.causal else paths.offsets[1:] - 1
        query = Query(Inputs(paths), point_indices, torch.get_num_threads())
        features = self.feature_map.compute_features(query)
        if batch.causal:
            positions = np.minimum(np.arange(batch.values.shape[1]), paths.lengths[:, None] - 1)
            features = features[paths.offsets[:-1, None] + positions]
        return torch.from_numpy(features).to(batch.values)

    def _restore_paths(self, batch: Batch) -> Paths:
        """Without padding, in the user's units."""
        scaler = self.scaler
        values, clock = (
            tensor.double().numpy(force=True) for tensor in (batch.values, batch.clock)
        )
        times = np.broadcast_to(clock[..., 0], values.shape[:2])
        is_real = np.diff(times, axis=1, prepend=-np.inf) > 0
        paths = Paths.from_flat(
            _restore_units(values[is_real], scaler.center, scaler.factor),
            compute_offsets(is_real.sum(axis=1)),
            times=times[is_real] * scaler.duration + scaler.first_time,
        )
        if batch.static is None:
            return paths
        static = batch.static.double().numpy(force=True)
        return paths.replace(
            static=_restore_units(static, scaler.static_center, scaler.static_factor)
        )


def convert_to_family(feature_map: FeatureMap, scalers: tuple[Scaler, ...]) -> AdditiveFamily:
    """``scalers`` are those of the model's inputs."""
    if isinstance(feature_map, FamilyFeatures):
        return feature_map.family
    if len(scalers) > 1:
        raise InputError(
            "This model of several inputs has features that are no PyTorch module, such as "
            'family="filter_bank". Use predict, or fit with another family.'
        )
    return FamilyAdapter(feature_map, scalers[0])


def _restore_units(table: Array, center: Array, factors: Array) -> Array:
    return np.asarray(center + table / np.where(factors > 0, factors, np.inf))
