"""A weighted sum of networks is one wider network. Build it, beside any other members."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pathlearn.features.base import FeatureMap
from pathlearn.features.family import FamilyFeatures
from pathlearn.features.projected import ProjectedFeatures
from pathlearn.nn.combinators import Parallel, Scaled, Shifted
from pathlearn.nn.network import FunctionalNetwork
from pathlearn.predictors.base import Ensemble, Predictor
from pathlearn.predictors.feature_predictor import FeaturePredictor
from pathlearn.runtime.arrays import Array, compute_offsets
from pathlearn.selection import defaults
from pathlearn.selection.network.candidates import PredictorCandidate, ReadoutCandidate
from pathlearn.selection.network.compression import compress_projection
from pathlearn.selection.network.ensemble_selection import Selection
from pathlearn.solvers.architecture import NetworkReadout, create_linear_layer, seed_torch


class _Member(NamedTuple):
    candidate: ReadoutCandidate
    network: FunctionalNetwork
    weights: Tensor  # For each output.


def build_ensemble(
    selection: Selection, output_center: Array, output_scale: Array, rng: np.random.Generator
) -> tuple[Ensemble, tuple[int, ...]]:
    """The ensemble in the user's units, and the feature counts of its network's terms."""
    network_members: list[_Member] = []
    predictors: list[Predictor] = []
    other_weights, offset = [], selection.offset
    for candidate, weights in selection.weights.items():
        if candidate.calibration is not None:
            offset = offset + weights * candidate.calibration.offset
            weights = weights * candidate.calibration.scale
        if isinstance(candidate, PredictorCandidate):
            predictors.append(candidate.predictor)
            other_weights.append(weights)
            continue
        assert isinstance(candidate, ReadoutCandidate)
        weights = weights / len(candidate.readouts)
        for readout in candidate.readouts:
            if isinstance(readout, NetworkReadout):
                network_members.append(_Member(candidate, readout.network, torch.tensor(weights)))
            else:
                feature_map = candidate.components.create_feature_map(candidate.scales)
                predictors.append(FeaturePredictor(feature_map, readout))
                other_weights.append(weights)
    term_feature_counts: tuple[int, ...] = ()
    if network_members:
        with seed_torch(rng):
            network, term_feature_counts = _merge_networks(network_members, offset)
        predictors.insert(0, network)
        other_weights.insert(0, np.ones(len(offset)))
    else:
        output_center = output_center + output_scale * offset
    ensemble = Ensemble(tuple(predictors), np.array(other_weights), output_scale, output_center)
    return ensemble, term_feature_counts


@torch.no_grad()
def _merge_networks(members: list[_Member], offset: Array) -> tuple[Predictor, tuple[int, ...]]:
    candidates = list(dict.fromkeys(member.candidate for member in members))
    feature_maps = list(
        dict.fromkeys(part for c in candidates for part in c.components.feature_set.feature_maps)
    )
    mean, matrix, input_maps = _merge_projections(candidates, feature_maps)
    row_count = len(candidates[0].components.coordinates)
    min_wide_count = max(
        defaults.MIN_WIDE_FEATURE_COUNT, defaults.WIDE_FEATURES_PER_ROW * row_count
    )
    is_wide = any(part.feature_count >= min_wide_count for part in feature_maps)
    families = [part for part in feature_maps if isinstance(part, FamilyFeatures)]
    features: FeatureMap
    if len(families) < len(feature_maps):
        features, families = ProjectedFeatures(tuple(feature_maps), mean, matrix), []
    else:
        if is_wide:
            families, mean, matrix = compress_projection(families, mean, matrix, min_wide_count)
        features = FamilyFeatures.from_projection(families, mean, matrix)
    networks = [member.network for member in members]
    hidden_layers = [network.hidden.state_dict() for network in networks]
    widths = [len(layer["bias"]) for layer in hidden_layers]
    merged = FunctionalNetwork(
        None,
        activation=_merge_activations(networks, widths),
        readout=_merge_readouts(members, widths, torch.tensor(offset)),
        causal=any(scaler.causal for scaler in features.input_scalers),
    )
    merged.adapted = True
    hidden_weights = [
        layer["weight"] @ input_maps[member.candidate]
        for layer, member in zip(hidden_layers, members, strict=True)
    ]
    hidden_bias = torch.cat([layer["bias"] for layer in hidden_layers])
    hidden_weight = torch.cat(hidden_weights)
    if is_wide:  # These were drawn or trained in float32, and are the file's next largest array.
        hidden_weight = hidden_weight.float().double()
    merged.hidden = create_linear_layer(hidden_weight, hidden_bias)
    skip_weights = [
        weights[:, None] * network.skip.weight @ input_maps[candidate]
        for candidate, network, weights in members
        if network.skip
    ]
    if skip_weights:
        merged.skip = create_linear_layer(torch.stack(skip_weights).sum(dim=0), None)
    readout = NetworkReadout(merged.eval(), features.feature_count, len(offset))
    return FeaturePredictor(features, readout), tuple(part.feature_count for part in families)


def _merge_projections(
    candidates: list[ReadoutCandidate], feature_maps: list[FeatureMap]
) -> tuple[Array, Array, dict[ReadoutCandidate, Tensor]]:
    """The mean and matrix that give all principal coordinates, and each candidate's map of them."""
    row_offsets = compute_offsets(np.array([part.feature_count for part in feature_maps]))
    mean = np.zeros(row_offsets[-1])
    blocks: list[Array] = []
    placements: dict[ReadoutCandidate, tuple[int, Array]] = {}
    for components in dict.fromkeys(candidate.components for candidate in candidates):
        users = [candidate for candidate in candidates if candidate.components is components]
        scales = components.compute_whitening_scales(users[0].whitening_epsilon)
        scales = scales[: max(len(candidate.scales) for candidate in users)]
        indices = [feature_maps.index(part) for part in components.feature_set.feature_maps]
        rows = np.concatenate([np.arange(row_offsets[i], row_offsets[i + 1]) for i in indices])
        first_column = sum(block.shape[1] for block in blocks)
        for candidate in users:
            placements[candidate] = first_column, candidate.scales / scales[: len(candidate.scales)]
        mean[rows] = components.mean
        blocks.append(np.zeros((len(mean), len(scales))))
        blocks[-1][rows] = components.compute_matrix(scales)
    matrix = np.hstack(blocks)
    input_maps = {
        candidate: torch.from_numpy(np.eye(len(ratios), matrix.shape[1], column) * ratios[:, None])
        for candidate, (column, ratios) in placements.items()
    }
    return mean, matrix, input_maps


def _merge_activations(networks: Sequence[FunctionalNetwork], widths: list[int]) -> nn.Module:
    """Neighbors with the same stateless PyTorch activation share one call."""

    def get_merge_key(index: int) -> object:
        module = networks[index].activation
        is_stateless = type(module).__module__.startswith("torch.") and not module.state_dict()
        return repr(module) if is_stateless else id(module)

    runs = [list(run) for _, run in groupby(range(len(networks)), get_merge_key)]
    if len(runs) == 1:
        return networks[0].activation
    activations = [networks[run[0]].activation for run in runs]
    return Parallel(activations, [sum(widths[index] for index in run) for run in runs])


def _merge_readouts(members: list[_Member], widths: list[int], offset: Tensor) -> nn.Module:
    readouts = [member.network.readout for member in members]
    weights = [member.weights for member in members]
    layers = [layer for layer in readouts if type(layer) is nn.Linear and layer.bias is not None]
    if len(layers) < len(readouts):
        scaled = list(map(Scaled, readouts, weights, strict=True))
        return Shifted(Parallel(scaled, widths, [1.0] * len(scaled)), offset)
    pairs = list(zip(weights, layers, strict=True))
    bias = offset + sum(weight * layer.bias for weight, layer in pairs)
    return create_linear_layer(
        torch.cat([weight[:, None] * layer.weight for weight, layer in pairs], dim=1), bias
    )
