"""Format 1's networks and their online states."""

from typing import Any

import numpy as np

from pathlearn.features.family import FamilyFeatures
from pathlearn.nn import RiskMeasure
from pathlearn.predictors.base import Ensemble
from pathlearn.predictors.feature_predictor import FeaturePredictor
from pathlearn.predictors.model import FittedModel
from pathlearn.predictors.network import MemberSummary, NetworkSummary
from pathlearn.predictors.online import OnlineState, SeriesClock, SeriesSummary
from pathlearn.predictors.training_range import SizeMetric
from pathlearn.preprocessing.class_target import ClassTarget
from pathlearn.runtime.merging import Extent
from pathlearn.solvers.architecture import NetworkReadout, replace_family
from pathlearn.storage.format_1.shared_parts import convert_encoder, convert_extrapolation
from pathlearn.storage.format_1.tree import Convert, StoredObject


def convert_network_model(estimator: StoredObject, convert: Convert) -> FittedModel[NetworkSummary]:
    encoder, network = convert_encoder(estimator), convert(estimator["network_"])
    scalers = encoder.preprocessor.scalers
    term_feature_counts: tuple[int, ...] = ()
    if isinstance(network.readout, RiskMeasure):
        feature_count = len(network.readout.log_probabilities)
    else:
        feature_count = network.family.matrix.shape[1]
        counts = convert(estimator["_feature_counts"])
        term_feature_counts = tuple(counts[term] for term in network.family.family.terms)
    predictor = FeaturePredictor(
        FamilyFeatures(
            network.family, scalers, feature_count, estimator["evaluator_"]["resumable"]
        ),
        NetworkReadout(replace_family(network, None), feature_count, encoder.target.output_count),
    )
    if encoder.target.has_logit_outputs:
        ensemble = Ensemble.from_predictor(predictor)
    else:
        ensemble = Ensemble.from_predictor(predictor, estimator["y_scale_"], estimator["y_centre_"])
    summary = NetworkSummary(
        members=tuple(
            MemberSummary(m["family"], m["method"], m["share"]) for m in estimator["members_"]
        ),
        history=estimator["history_"],
        validation_loss=estimator["validation_loss_"],
        interrupted=estimator["interrupted_"],
        term_feature_counts=term_feature_counts,
    )
    extrapolation = convert_extrapolation(estimator, SizeMetric.from_scaler(scalers[0]))
    return FittedModel(encoder, ensemble, extrapolation, summary)


def convert_online_state(state: StoredObject, convert: Convert) -> OnlineState:
    model = convert_network_model(state["_model"], convert)
    prediction = state["prediction"]
    if isinstance(model.target, ClassTarget):  # The logits were not kept.
        prediction = model.target.classes == prediction
    extent = None
    if state["_extent"] is not None:  # Its first column was standardized time.
        bounds = np.array([state["_extent"]["low"], state["_extent"]["high"]])
        scaler = model.preprocessor.scalers[0]
        bounds[:, 0] = bounds[:, 0] * scaler.duration + scaler.first_time
        extent = Extent(bounds[0], bounds[1])
    summary = SeriesSummary(
        last_point=convert(state["_last"]),
        outputs=np.array(prediction, np.float64, ndmin=2),
        memory=tuple(tensor.values for tensor in state["_past"]),
        extent=extent,
    )
    # A label such as a pandas Timestamp was stored without its value.
    label: Any = None if isinstance(state["_label"], StoredObject) else convert(state["_label"])
    return OnlineState(model, SeriesClock(state["_count"], state["_stamps"], label), summary)
