"""A fitted estimator with its calibration: the intervals or sets for new input."""

from typing import Any

import numpy as np
import pandas as pd

from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.predictors.calibration import ArrivedErrors, SeriesMemory
from pathlearn.predictors.intervals import IntervalCalibration
from pathlearn.predictors.prediction_sets import SetCalibration, compute_log_losses
from pathlearn.predictors.widening import Widening, measure_widening
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.label_tables import read_numeric_table, restore_form
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import define_part
from pathlearn.selection.prediction_errors import (
    EntryTable,
    collect_arrived_errors,
    compare_classes,
    compare_numbers,
    compute_errors,
    is_curve_target,
    predict_probabilities,
    read_label_table,
)


@define_part("fitted_bands")
class FittedBands:
    estimator: Any  # Any fitted regressor or classifier.
    calibration: IntervalCalibration | SetCalibration
    level: float

    def predict_interval(
        self, X: Any, y: Any = None, *, pointwise: bool = False, **options: Any
    ) -> tuple[Any, Any]:
        calibration = self.calibration
        if not isinstance(calibration, IntervalCalibration):
            raise InputError("A classifier has sets of classes, not intervals. Call predict_set.")
        matched, batch, widening = self.read_input(X)
        predicted = self.estimator.predict(X, **options)
        y_pred = EntryTable(*read_numeric_table(predicted, batch))
        row_offsets = y_pred.get_row_offsets(batch.causal)
        widths = calibration.compute_widths(
            y_pred.values,
            calibration.input_norm.compute_entry_norms(batch, y_pred.offsets),
            widening.repeat_rows(np.diff(row_offsets)),
            self.level,
            predicted.clock() if isinstance(predicted, Paths) else None,
        )
        arrived = None
        if y is not None and calibration.is_series:
            labels = read_label_table(self.estimator, y, matched)
            if is_curve_target(y, batch):  # Its times may differ from the prediction's.
                errors = compute_errors(self.estimator, X, y, batch)
            else:
                errors = compare_numbers(labels, y_pred.values)
            arrived = collect_arrived_errors(self.get_memory(), matched, labels, errors)
        margins = calibration.compute_margins(widths, row_offsets, self.level, arrived)
        below = above = margins
        if pointwise and calibration.pointwise_scores is not None:
            below = above = calibration.compute_pointwise_threshold(self.level) * widths
        elif (cross_fit := calibration.cross_fit) is not None:
            tables = [
                read_numeric_table(fit.predict(X, **options), batch)[0]
                for fit in cross_fit.estimators
            ]
            shifts = np.array(tables) - y_pred.values
            below, above = (
                cross_fit.compute_upper_ends(centers, widths, calibration.scores, self.level).clip(
                    0
                )
                for centers in (-shifts, shifts)
            )
        lower = restore_form(y_pred.values - below, y_pred.offsets, predicted)
        return lower, restore_form(y_pred.values + above, y_pred.offsets, predicted)

    def predict_set(self, X: Any, y: Any = None) -> Any:
        calibration = self.calibration
        if not isinstance(calibration, SetCalibration):
            raise InputError("A regressor has intervals, not sets. Call predict_interval.")
        matched, batch, widening = self.read_input(X)
        probabilities = predict_probabilities(self.estimator, X, batch)
        arrived: ArrivedErrors | None = None
        if y is not None and calibration.is_series:
            labels = read_label_table(self.estimator, y, matched)
            errors = compare_classes(labels, probabilities)
            arrived = collect_arrived_errors(self.get_memory(), matched, labels, errors)
        sets = calibration.compute_sets(probabilities, widening, self.level, arrived)
        if (cross_fit := calibration.cross_fit) is not None:
            losses = np.array(
                [self._compute_class_losses(fit, X, batch) for fit in cross_fit.estimators]
            )
            widths = np.ones(sets.shape)
            sets |= (
                cross_fit.compute_upper_ends(-losses, widths, calibration.scores, self.level) >= 0
            )
        return batch.shape_rows(sets)

    def get_memory(self) -> SeriesMemory:
        if self.calibration.memory is not None:
            return self.calibration.memory
        if self.calibration.is_series:
            raise InputError("These bands were saved before bands could adapt. Fit them again.")
        raise InputError(
            "These bands were fitted on independent samples, so they do not adapt. Use "
            "predict_interval, or fit them on a series, a panel or windows."
        )

    def read_input(self, X: Any) -> tuple[InputBatch, InputBatch, Widening]:
        """The input before and after its gaps are filled, and how much its bands widen."""
        preprocessor = self.calibration.get_preprocessor()
        matched = preprocessor.reader.match_input(X, "ConformalBands")
        batch = preprocessor.transform_matched(matched)
        return matched, batch, measure_widening(self.calibration, matched, batch, self.level)

    def _compute_class_losses(self, fit: Any, X: Any, batch: InputBatch) -> Array:
        """A fold's log loss for each class, some of which it may never have seen."""
        table = pd.DataFrame(predict_probabilities(fit, X, batch), columns=fit.classes_)
        return compute_log_losses(
            table.reindex(columns=self.estimator.classes_, fill_value=0).to_numpy()
        )
