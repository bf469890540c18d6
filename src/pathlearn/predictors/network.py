"""What a network keeps of its training, and its parts as one PyTorch module."""

from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from pathlearn.features.base import FeatureMap
from pathlearn.features.concatenated import ConcatenatedFeatures
from pathlearn.features.family import FamilyFeatures
from pathlearn.features.family_adapter import convert_to_family
from pathlearn.nn.network import FunctionalNetwork
from pathlearn.predictors.base import Ensemble
from pathlearn.predictors.feature_predictor import FeaturePredictor
from pathlearn.predictors.model import FittedModel, TrainingSummary
from pathlearn.predictors.predictor_features import PredictorFeatures
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError, Shape, define_part
from pathlearn.solvers.architecture import NetworkReadout, append_linear_terms, replace_family


@define_part("member_summary")
class MemberSummary:
    family: str
    solver: str
    weight: float


@define_part("network_summary")
class NetworkSummary(TrainingSummary):
    members: tuple[MemberSummary, ...]  # By decreasing weight.
    history: Annotated[Array, Shape("validations", 3)]
    validation_loss: float
    interrupted: bool
    term_feature_counts: tuple[int, ...]  # For each term of the network's family.

    def check_model(self, model: FittedModel[Any]) -> None:
        if not self.members:
            raise SchemaError("members is empty")


class NetworkParts(NamedTuple):
    """The two halves of a functional input network."""

    features: FeatureMap
    readout: NetworkReadout

    @classmethod
    def from_ensemble(cls, ensemble: Ensemble) -> Self:
        """The outputs of any other members become further features of the linear term."""
        first, count = ensemble.members[0], ensemble.output_count
        network = None
        match first:
            case FeaturePredictor(features, NetworkReadout() as readout):
                network = cls(features, readout) if (ensemble.weights[0] == 1).all() else None
        others = slice(0 if network is None else 1, None)
        if network is not None and not ensemble.members[others]:
            return network
        remainder = PredictorFeatures(
            Ensemble(
                ensemble.members[others], ensemble.weights[others], np.ones(count), np.zeros(count)
            )
        )
        if network is None:
            return cls(remainder, append_linear_terms(None, count))
        features = ConcatenatedFeatures((network.features, remainder))
        return cls(features, append_linear_terms(network.readout, count))

    @property
    def family_features(self) -> FamilyFeatures | None:
        """The first features, if they are an additive family."""
        features = self.features
        while isinstance(features, ConcatenatedFeatures):
            features = features.parts[0]
        return features if isinstance(features, FamilyFeatures) else None

    @property
    def has_trainable_family(self) -> bool:
        return isinstance(self.features, FamilyFeatures) and self.features.has_trainable_parameters

    def assemble_network(self, scalers: tuple[Scaler, ...]) -> FunctionalNetwork:
        """A module that shares its layers with these parts. ``scalers`` are the model's."""
        network = replace_family(self.readout.network, convert_to_family(self.features, scalers))
        network.causal = scalers[0].causal
        return network

    def to_predictor(self) -> FeaturePredictor:
        return FeaturePredictor(self.features, self.readout)
