"""Read a fitted network's neurons as functions."""

from typing import NamedTuple

import numpy as np
import torch

from pathlearn.errors import InputError
from pathlearn.nn import AdditiveFamily, FunctionalNetwork, Integral, Memory, Occupation, OnInput
from pathlearn.nn.family import Projected, Sum
from pathlearn.predictors.model import FittedModel
from pathlearn.predictors.network import NetworkParts, NetworkSummary
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array


class Density(NamedTuple):
    """One function for each neuron, and then one for each output's linear term.

    Attributes
    ----------
    positions : array (points, dim)
        Times, positions or lags. For the occupation family, the levels (points, channels).
    values : array (neurons + linear terms, points, channels)
    """

    positions: Array
    values: Array


def get_readout_vectors(network: FunctionalNetwork) -> Array:
    """The standardized readout of each neuron and linear term: (neurons + terms, outputs)."""
    if not isinstance(network.readout, torch.nn.Linear):
        raise InputError("This model's readout is not linear. See model.network_.readout.")
    vectors = network.readout.weight.detach().numpy().T
    return np.vstack([vectors, np.eye(vectors.shape[1])]) if network.skip else vectors


def compute_strengths(network: FunctionalNetwork) -> Array:
    strengths: Array = _get_input_weights(network).norm(dim=1).numpy()
    if isinstance(network.readout, torch.nn.Linear):
        strengths = strengths * np.linalg.norm(get_readout_vectors(network), axis=1)
    return strengths


@torch.no_grad()
def compute_densities(model: FittedModel[NetworkSummary], point_count: int) -> dict[str, Density]:
    parts = NetworkParts.from_ensemble(model.ensemble)
    if (features := parts.family_features) is None:
        return {}
    projected = features.family
    if not isinstance(projected, Projected) or not isinstance(projected.family, Sum):
        return {}
    input_weights = _get_input_weights(parts.readout.network)[:, : features.feature_count]
    weights = input_weights @ projected.matrix.T
    weights_by_term = weights.split(list(model.summary.term_feature_counts), dim=1)
    densities: dict[str, Density] = {}
    for family, term_weights in zip(projected.family.terms, weights_by_term, strict=True):
        if isinstance(family, Projected) and isinstance(family.family, Sum):  # A compressed term.
            term_weights, family = term_weights @ family.matrix.T, family.family.terms[0]
        input_index, suffix = 0, ""
        if isinstance(family, OnInput):
            input_index, suffix, family = family.index, f" {family.index}", family.family
        on_paths = model.preprocessor.reader.schemas[input_index].container == "Paths"
        scaler = features.scalers[input_index]
        density = _compute_density(family, term_weights, point_count, scaler, on_paths)
        if density is not None:
            densities.setdefault(type(family).__name__.lower() + suffix, density)
    return densities


def _compute_density(
    family: AdditiveFamily, weights: torch.Tensor, point_count: int, scaler: Scaler, on_paths: bool
) -> Density | None:
    """In the user's units."""
    if isinstance(family, Integral):
        times, values = map(np.asarray, family.densities(weights, point_count))
        times = times * scaler.duration + (0 if family.elapsed else scaler.first_time)
        return Density(times, values * scaler.factor / scaler.duration)
    if isinstance(family, Occupation):
        levels, values = map(np.asarray, family.profiles(weights, point_count))
        levels = levels / np.where(scaler.factor > 0, scaler.factor, 1) + scaler.center
        return Density(levels, values / (scaler.duration if on_paths else 1))
    if isinstance(family, Memory):
        lags, values = map(np.asarray, family.kernels(weights, point_count))
        factor = np.where(family.floors.isnan(), scaler.factor, 1)
        factor = factor / (1 if family.changes else scaler.duration)
        return Density(lags * scaler.duration, values * factor)
    return None


def _get_input_weights(network: FunctionalNetwork) -> torch.Tensor:
    if not isinstance(network.hidden, torch.nn.Linear):
        raise InputError("A risk measure has no neurons. See model.network_.readout.measures.")
    layers = [network.hidden, network.skip] if network.skip else [network.hidden]
    return torch.cat([layer.weight.detach() for layer in layers])
