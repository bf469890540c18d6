"""What a model that was fitted from a file remembers of it."""

from dataclasses import field
from typing import Annotated, Any

import numpy as np

from pathlearn.estimators.comparator import Comparator
from pathlearn.io.settings import Columns
from pathlearn.predictors.intervals import IntervalCalibration
from pathlearn.predictors.prediction_sets import SetCalibration
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import Shape, define_part, register_kind

register_kind("columns")(Columns)


@define_part("baseline")
class Baseline:
    """The trivial prediction: the training mean, the mean curve or the most frequent class."""

    values: Annotated[Array, Shape("rows", "columns", dtype_kinds="biufUO")]  # One row, or a curve.
    times: Annotated[Array, Shape("rows")] | None = None

    def predict_entries(self, y: Any) -> Array:
        """It broadcasts against ``y`` as a table. Curves are evaluated at the times of ``y``."""
        if self.times is None:
            return self.values
        return np.transpose([np.interp(y.clock(), self.times, column) for column in self.values.T])


@define_part("training_metadata")
class TrainingMetadata:
    columns: Columns
    date_format: str | None
    data_summary: dict[str, Any]
    baseline: Baseline | None
    # For the "model", the "baseline" and any "comparator", on samples that a fit had not seen.
    held_out_scores: dict[str, dict[str, float | None]]
    calibration: IntervalCalibration | SetCalibration | None  # From that fit's errors.
    held_out_details: dict[str, Any] = field(default_factory=dict)  # For each target or class.
    comparator: Comparator | None = None


def get_metadata(estimator: object) -> TrainingMetadata | None:
    """None for an estimator that was not fitted from a file, or has been fitted again since."""
    metadata = vars(estimator).get("metadata_")
    return metadata if isinstance(metadata, TrainingMetadata) else None


def set_metadata(estimator: object, metadata: TrainingMetadata) -> None:
    vars(estimator)["metadata_"] = metadata
