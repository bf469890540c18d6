"""What all regressors share: the score, the extrapolation, and derivatives of causal models."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import RegressorMixin

from pathlearn.data.checks import check_choice
from pathlearn.data.lazy import is_lazy
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.estimators.outside import OutsideMixin
from pathlearn.features.derivatives import compute_derivative
from pathlearn.predictors.model import TrainingSummary
from pathlearn.predictors.rescaling import MODES
from pathlearn.preprocessing.curve_target import CurveTarget
from pathlearn.preprocessing.inputs import InputBatch
from pathlearn.preprocessing.rows import Rows
from pathlearn.preprocessing.targets import NumericTarget, TargetTransformer
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.devices import prefer_own_device
from pathlearn.selection.extrapolation_trial import ModeChoice


class PathRegressor[Summary: TrainingSummary](RegressorMixin, OutsideMixin[Summary]):  # type: ignore[misc]
    """An estimator of numbers or vectors, extrapolated safely beyond its training range."""

    extrapolation: str
    _is_classifier: ClassVar[bool] = False

    @property
    def n_outputs_(self) -> int:
        return self.predictor_.target.output_count

    @property
    def extrapolation_(self) -> Any:
        """The extrapolation in use: its name, or one for each target."""
        modes, target = self.predictor_.list_extrapolations(), self.predictor_.target
        if isinstance(target, NumericTarget) and not target.has_target_axis:
            return modes[0]
        return np.array(modes)

    def predict(self, X: Any) -> Any:
        """Predict for input of the kind that the model was fitted on.

        Returns
        -------
        array (samples,) or (samples, targets)
            When causal, (samples, time) or (samples, time, targets), or a list of arrays for
            ragged paths. No value depends on anything later than its own time.
        """
        return self._predict_decoded(X, self.predictor_.target.decode_outputs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² over all labeled points, averaged over the targets or the channels of curves."""
        return self._compute_score(X, y, sample_weight)

    def vertical_derivative(self, X: Any) -> Any:
        """The change in a causal prediction when only the present value ``x(t)`` moves: the hedge.

        Returns
        -------
        array shaped like the prediction, in units of y for each unit of X
            It has a last axis of channels unless ``X`` was given without one.
        """
        channel_count = self.get_preprocessor().reader.schemas[0].channel_count
        has_channel_axis = (
            isinstance(X, Paths)
            or channel_count > 1
            or np.ndim(X[0] if isinstance(X, list) else X[:1][0]) >= 2
        )
        return self._compute_derivatives(X, range(channel_count), has_channel_axis)

    def horizontal_derivative(self, X: Any) -> Any:
        """The change in a causal prediction when time runs on and the path stays where it is.

        Returns
        -------
        array shaped like the prediction, in units of y for each unit of time, or day for dates
        """
        return self._compute_derivatives(X, [None], has_channel_axis=False)

    @staticmethod
    def _fit_target(
        y: Any, batch: InputBatch, sample_weight: Any
    ) -> tuple[TargetTransformer, Rows]:
        return NumericTarget.fit(y, batch, sample_weight)

    def _predict_at_times(self, X: Any, times: Any) -> Any:
        target = self.predictor_.target
        if isinstance(target, CurveTarget):
            return self._predict_decoded(X, partial(target.decode_outputs, times=times))
        if times is not None:
            raise InputError("times= is for a model whose y was curves, given as Paths. Drop it.")
        return PathRegressor.predict(self, X)

    def _check_extrapolation(self) -> ModeChoice:
        check_choice(self.extrapolation, "extrapolation", ("auto", *MODES))
        return cast(ModeChoice, self.extrapolation)

    def _decode_outputs(self, outputs: Array) -> Any:
        return self.predictor_.target.decode_outputs(outputs)

    @prefer_own_device
    def _predict_with_std(self, X: Any, with_noise: bool) -> Any:
        if is_lazy(X):
            return self._map_lazily(PathRegressor._predict_with_std, X, with_noise=with_noise)
        batch, query = self._create_query(X)
        mean, std = self.predictor_.predict_distribution(query, with_noise)
        return tuple(batch.shape_rows(self._decode_outputs(table)) for table in (mean, std))

    def _compute_derivatives(
        self, X: Any, channels: Sequence[int | None], has_channel_axis: bool
    ) -> Any:
        model, (batch, query) = self.predictor_, self._create_query(X)
        if not batch.causal:
            raise InputError("Derivatives along a path need a model fitted with causal=True.")
        scaler = model.preprocessor.scalers[0]
        derivatives = [
            model.target.decode_outputs(
                compute_derivative(model.predict_outputs, query, scaler, channel)
            )
            for channel in channels
        ]
        return batch.shape_rows(
            np.stack(derivatives, axis=-1) if has_channel_axis else derivatives[0]
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def fit_numbers_or_curves(
    y: Any, batch: InputBatch, sample_weight: Any
) -> tuple[TargetTransformer, Rows]:
    if isinstance(y, Paths) and not batch.causal:
        return CurveTarget.fit(y, batch, sample_weight)
    return NumericTarget.fit(y, batch, sample_weight)


def is_sup_loss(loss: str) -> bool:
    check_choice(loss, "loss", ("squared", "sup"))
    return loss == "sup"
