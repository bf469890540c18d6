"""Format 1's preprocessing and training range, which all its estimators held alike."""

import numpy as np

from pathlearn.predictors.extrapolation import Extrapolation
from pathlearn.predictors.training_range import SizeMetric, TrainingRange
from pathlearn.preprocessing.class_target import ClassTarget
from pathlearn.preprocessing.curve_target import CurveTarget
from pathlearn.preprocessing.encoder import DataEncoder
from pathlearn.preprocessing.preprocessor import InputPreprocessor
from pathlearn.preprocessing.reader import InputReader
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.preprocessing.schema import InputSchema
from pathlearn.preprocessing.table_schema import TableSchema
from pathlearn.preprocessing.targets import NumericTarget, TargetTransformer
from pathlearn.preprocessing.time_domain import TimeDomain
from pathlearn.storage.format_1.tree import StoredObject


def convert_preprocessor(estimator: StoredObject) -> InputPreprocessor:
    form = estimator["table_"]
    table = TableSchema(form["width"], form["columns"]) if form["width"] else None
    reader = InputReader(table, tuple(map(_convert_schema, estimator["forms_"])))
    time_domains = tuple(
        TimeDomain(domain["low"], domain["high"], domain["shortest"])
        if domain
        else TimeDomain(0, 0, 0)
        for domain in estimator["domains_"]
    )
    # Format 1 had no rules for sentinels, clocks and positions, and no novelty detectors.
    return InputPreprocessor(
        reader, tuple(map(_convert_scaler, estimator["scalings_"])), time_domains
    )


def convert_encoder(estimator: StoredObject) -> DataEncoder:
    target: TargetTransformer
    if "classes_" in estimator:
        target = ClassTarget(estimator["classes_"])
    elif curves := estimator.state.get("curves_"):
        target = CurveTarget(curves["grid"], curves["n_channels"], curves["channels"])
    else:
        target = NumericTarget(estimator["n_outputs_"], estimator["_several_targets"])
    preprocessor = convert_preprocessor(estimator)
    return DataEncoder(preprocessor, target, estimator["_weight_unit"], estimator["_least_log_psi"])


def convert_extrapolation(
    estimator: StoredObject, metric: SizeMetric, reporting_metric: SizeMetric | None = None
) -> Extrapolation | None:
    edge = estimator.state.get("edge_")
    if edge is None:
        return None
    training_range = TrainingRange(edge["limits"], edge["horizon"])
    modes = tuple(estimator["_modes"].tolist())
    return Extrapolation(modes, training_range, metric, reporting_metric or metric)


def _convert_schema(form: StoredObject) -> InputSchema:
    # In format 1, "auto" kept the origin of all numbers, also of integers beyond 2^53.
    is_absolute = form["time_origin"] == "auto" and form["stamps"] == "numbers"
    return InputSchema(
        container=form["kind"].class_path.partition(":")[2],
        causal=bool(form["causal"]),
        time_origin="absolute" if is_absolute else form["time_origin"],
        channel_count=form["n_channels"],
        channel_names=form["channels"],
        static_count=form["n_static"],
        static_names=form["static_names"],
        max_length=form["longest"],
        timestamp_kind=form["stamps"],
        shared_times=form["grid"],
        domain_descriptor=form["frame"],
    )


def _convert_scaler(scaling: StoredObject) -> Scaler:
    start_range = np.array([scaling["starts"]["low"], scaling["starts"]["high"]])
    channel_count = len(scaling["centre"])
    return Scaler(
        causal=bool(scaling["causal"]),
        center=scaling["centre"],
        factor=scaling["factor"],
        static_center=scaling["static_centre"],
        static_factor=scaling["static_factor"],
        first_time=scaling["first_time"],
        duration=scaling["duration"],
        mean_time_step=scaling["step"],
        start_time_range=start_range[:, 0],
        start_value_range=start_range[:, 1 : 1 + channel_count],
        static_range=start_range[:, 1 + channel_count :],
    )
