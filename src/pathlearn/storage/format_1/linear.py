"""Format 1's linear signature models."""

from typing import Any

import numpy as np

from pathlearn.features.signature import SignatureFeatures
from pathlearn.features.signature_lift import SignatureLift
from pathlearn.predictors.base import Ensemble
from pathlearn.predictors.feature_predictor import FeaturePredictor
from pathlearn.predictors.linear import IncrementalState, LinearSummary, OutputGroup
from pathlearn.predictors.model import FittedModel
from pathlearn.predictors.size_histogram import SizeHistogram
from pathlearn.predictors.uncertainty import PosteriorVariance, RowSpan, Uncertainty
from pathlearn.runtime.merging import KeyCounts
from pathlearn.selection.linear.fitting import LinearModel, create_size_metrics
from pathlearn.solvers.moments import Moments
from pathlearn.solvers.readout import LinearReadout
from pathlearn.storage.format_1.shared_parts import convert_encoder, convert_extrapolation
from pathlearn.storage.format_1.tree import Convert, StoredObject


def convert_linear_model(estimator: StoredObject, convert: Convert) -> LinearModel:
    """A classifier held a regressor of its indicators, and the calibration of that."""
    is_classifier = "regressor_" in estimator
    regressor = estimator["regressor_"] if is_classifier else estimator
    encoder, stored_lift = convert_encoder(estimator), regressor["_lift"]
    lift = SignatureLift(
        encoder.preprocessor.scalers[0],
        bool(stored_lift["scale"]),
        bool(stored_lift["add_time"]),
        bool(stored_lift["basepoint"]),
    )
    error = np.atleast_1d(regressor["validation_rmse_"]) ** 2
    noise = error if regressor["noise"] is None else np.full_like(error, regressor["noise"])
    posteriors = tuple(
        convert_posterior(
            fit["posterior"],
            outputs=fit["targets"],
            penalty=fit["penalty"],
            variance_scale=noise[fit["targets"]] / fit["rows"],
            residual_weight=np.ones(len(fit["targets"])),
            intercept_variance=1.0,
            span=fit["space"] and _convert_span(fit["space"], lift, convert),
        )
        for fit in regressor["_fits"]
    )
    predictor = FeaturePredictor(
        SignatureFeatures(lift, regressor["depth_"]),
        LinearReadout(np.atleast_2d(regressor["coef_"]).T, np.atleast_1d(regressor["intercept_"])),
        Uncertainty(posteriors, noise, regressor["_noise_profile"]),
    )
    if is_classifier:
        ensemble = Ensemble.from_predictor(predictor, estimator["_factor"], estimator["_shift"])
    else:
        ensemble = Ensemble.from_predictor(predictor)
    state = regressor["_sums"] and _convert_incremental_state(regressor["_sums"])
    summary = LinearSummary(np.atleast_1d(regressor["penalty_"]), error, state)
    extrapolation = convert_extrapolation(
        regressor, *create_size_metrics(lift, measure_starts=False)
    )
    return FittedModel(encoder, ensemble, extrapolation, summary)


def convert_posterior(posterior: StoredObject, **fields: Any) -> PosteriorVariance:
    """``fields`` are those that the stored posterior did not hold."""
    basis = posterior["basis"]
    feature_mean = posterior["mean"][: len(basis)]  # The outputs' means followed.
    return PosteriorVariance(
        feature_mean=feature_mean, eigenvalues=posterior["spectrum"], basis=basis, **fields
    )


def _convert_span(space: StoredObject, lift: SignatureLift, convert: Convert) -> RowSpan:
    blocks = space["blocks"]
    return RowSpan(
        feature_map=lift.create_terms(blocks["depth"]),
        paths=convert(blocks["paths"]),
        point_indices=blocks["points"],
        mean=space["mean"],
        scales=space["factors"],
        matrix=space["matrix"],
    )


def _convert_incremental_state(sums: StoredObject) -> IncrementalState:
    sizes, time_counts, elapsed, path_count, measures = sums["coverage"].items
    histogram = SizeHistogram(
        size_counts=KeyCounts(sizes["keys"], sizes["counts"]),
        time_counts=time_counts,
        max_elapsed=float(elapsed["high"]),
        path_count=path_count,
        measure_count=len(measures["high"]),
    )
    groups = tuple(OutputGroup(g["targets"], g["stride"], g["n_rows"]) for g in sums["groups"])
    moments = tuple(
        {key: Moments(m["weight"], m["mean"], m["scatter"]) for key, m in cells.items()}
        for cells in sums["cells"]
    )
    return IncrementalState(tuple(sums["depths"]), groups, moments, sums["n_samples"], histogram)
