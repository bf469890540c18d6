"""Prediction intervals around any regressor, and prediction sets around any classifier."""

from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Self

from sklearn.base import MetaEstimatorMixin, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from pathlearn.data.lazy import is_lazy, map_samples
from pathlearn.data.paths import TimeOrigin
from pathlearn.errors import InputError, InputTypeError
from pathlearn.estimators.band_state import BandState
from pathlearn.estimators.fitted_bands import FittedBands
from pathlearn.estimators.meta_estimation import (
    apply_horizon,
    find_final_step,
    fit_clone,
    is_causal,
    prepare_for_holdout,
    resolve_horizon,
)
from pathlearn.estimators.state import EstimatorRecord, PreprocessingEstimator
from pathlearn.predictors.calibration import check_unit_count, count_required_units
from pathlearn.preprocessing.encoder import LabeledData
from pathlearn.preprocessing.inputs import read_input
from pathlearn.preprocessing.preprocessor import InputPreprocessor
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import register_kind
from pathlearn.selection.calibration_split import select_samples, split_for_calibration
from pathlearn.selection.holdout import Holdout
from pathlearn.selection.interval_calibration import (
    AnyCalibration,
    CalibrationSettings,
    calibrate_estimator,
    calibrate_folds,
)
from pathlearn.selection.splitter import Splitter
from pathlearn.weights.weight import Weight


@register_kind("conformal_bands", EstimatorRecord)
class ConformalBands(MetaEstimatorMixin, PreprocessingEstimator[FittedBands]):  # type: ignore[misc]
    """Split conformal intervals around a regressor, or sets of classes around a classifier.

    With probability at least ``level``, a new sample's whole outcome lies inside its band: all its
    targets, at all times of a causal path or an output curve. That is the outcome with its noise,
    not its conditional mean, and the sample must be exchangeable with the training samples. Bands
    are wider for larger inputs, for strange ones, and where a channel is empty.

    If the held-out samples are too few for ``level``, five folds calibrate instead (CV+), and the
    estimator is fitted on everything. The proven bound on the misses is then twice as large.

    On one series, a panel or overlapping windows, the latest labels calibrate an interval for each
    point, and the estimator is then fitted again on everything. Later times are not exchangeable
    with earlier ones, so nothing is guaranteed. Pass ``y`` to `predict_interval`, or use `start`,
    and the widths adapt to hold the level in the long run.

    Parameters
    ----------
    estimator : a regressor, or a classifier with ``predict_proba``
        A copy is fitted on the samples that are not held out.
    level : float in (0, 1)
    calibration_size : float in (0, 1)
        The fraction of the samples, of the groups or of the end of a series that is held out.
    weight : Weight, optional
        Its norm, of the standardized input or prefix, sets the width. By default it is Hölder's.
    horizon : int, optional
        How many points a label looks ahead. By default it is the estimator's, or is inferred.
    random_state : int, optional
        Seeds the split.

    Attributes
    ----------
    estimator_ : the fitted estimator
    n_calibration_ : int
    guaranteed_ : bool
        False for series, panels and windows, for CV+, where too few samples are distinct, and
        around a ``FrozenEstimator``, which may have seen the calibration samples.
    horizon_ : int or None
        A label adapts the widths this many points or windows after its own. It is at least 1, and
        None for independent samples.
    classes_ : array
        Around a classifier.
    """

    def __init__(
        self,
        estimator: Any,
        level: float = 0.95,
        *,
        calibration_size: float = 0.25,
        weight: Weight | None = None,
        horizon: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.level = level
        self.calibration_size = calibration_size
        self.weight = weight
        self.horizon = horizon
        self.random_state = random_state

    @property
    def causal(self) -> bool:  # type: ignore[override]
        return is_causal(self.estimator)

    @property
    def time_origin(self) -> TimeOrigin:  # type: ignore[override]
        return getattr(self.estimator, "time_origin", "auto")

    @property
    def estimator_(self) -> Any:
        return self._get_state().estimator

    @property
    def calibration_(self) -> AnyCalibration:
        """The shape of the bands, and the held-out scores."""
        return self._get_state().calibration

    @property
    def n_calibration_(self) -> int:
        return len(self.calibration_.scores)

    @property
    def guaranteed_(self) -> bool:
        return self.calibration_.is_guaranteed

    @property
    def horizon_(self) -> int | None:
        memory = self.calibration_.memory
        return None if memory is None else memory.horizon

    @property
    def classes_(self) -> Array:
        classes: Array = self.estimator_.classes_
        return classes

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **options: Any
    ) -> Self:
        """Fit and calibrate. The arguments, such as ``progress``, go to the estimator's ``fit``.

        Those with an entry for each sample are cut to the training samples. ``sample_weight`` goes
        to a pipeline's last step. It does not weight the coverage, but zero leaves a sample out.

        With ``groups`` (samples,), whole groups are held out and one sample of each calibrates, so
        the coverage holds for a sample of a new group. Without, copies and replicates are a group.
        """
        self._check_parameters()
        horizon = resolve_horizon(self.estimator, self.horizon)
        estimator = apply_horizon(self.estimator, horizon)
        if sample_weight is None:
            sample_weight = options.pop(f"{find_final_step(estimator)[1]}sample_weight", None)
        split = split_for_calibration(
            LabeledData(X, y, sample_weight, groups).pair_by_id(),
            Splitter(self.causal, is_classifier(estimator), horizon=horizon),
            self.calibration_size,
            count_required_units(self.level),
            self.random_state,
        )
        holdout, sample_count = split.holdout, len(read_input(X, self.causal).inputs)
        if holdout.is_series or holdout.representatives is not None:
            check_unit_count(split.unit_count, self.level)

        def fit_samples(unfitted: Any, data: LabeledData, indices: Array | None) -> Any:
            selected = {
                name: select_samples(value, indices, sample_count)
                for name, value in options.items()
            }
            return fit_clone(unfitted, data, **selected)

        def fit_holdout(holdout: Holdout) -> Any:
            indices = split.find_train_indices(holdout)
            return fit_samples(prepare_for_holdout(estimator, holdout), holdout.train, indices)

        settings = CalibrationSettings(
            self.level, self.causal, self.time_origin, self.weight, horizon
        )
        if split.folds:
            fits = list(map(fit_holdout, split.folds))
            calibration = calibrate_folds(fits, split.data, split.folds, settings)
            fitted = fit_samples(estimator, split.data, split.sample_indices)
            return self._replace_state(FittedBands(fitted, calibration, self.level))
        fitted = fit_holdout(holdout)
        calibration = calibrate_estimator(fitted, split.data, holdout, settings)
        if split.has_leak or isinstance(estimator, FrozenEstimator):
            calibration = replace(calibration, is_guaranteed=False)
        if holdout.is_series:  # There is no guarantee to lose, and the latest data matter most.
            fitted = fit_samples(estimator, split.data, split.sample_indices)
        return self._replace_state(FittedBands(fitted, calibration, self.level))

    def predict(self, X: Any, **options: Any) -> Any:
        """The estimator's prediction."""
        return self.estimator_.predict(X, **options)

    @available_if(lambda bands: is_classifier(bands.estimator))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """The classifier's probabilities."""
        return self.estimator_.predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The estimator's score."""
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(self.estimator_.score(X, y, **options))

    def predict_interval(
        self, X: Any, y: Any = None, *, pointwise: bool = False, **options: Any
    ) -> tuple[Any, Any]:
        """The lower and upper ends, each in the form of a prediction.

        Parameters
        ----------
        y : as for ``fit``, optional
            On a series, a panel or windows, the labels adapt the widths along each series. A label
            is first used ``horizon_`` steps after its own point, and NaN means none. Labels that
            ``fit`` saw are recognized, so pass the whole history. Independent samples ignore ``y``.
        pointwise : bool
            Cover each point of a curve or a path, and each target, at ``level`` on average instead
            of all of them at once. This narrower band has no guarantee.
        """
        options["pointwise"] = pointwise
        if self._needs_lazy_result(X, y):
            lazy_ends: tuple[Any, Any] = map_samples(
                partial(copy(self).predict_interval, **options), X
            )
            return lazy_ends
        return self._get_state().predict_interval(X, y, **options)

    def predict_set(self, X: Any, y: Any = None) -> Any:
        """Around a classifier: True for each of ``classes_`` in the set, like ``predict_proba``.

        The set has the classes whose probability reaches the calibrated threshold, and always the
        most probable one. ``y`` is as for `predict_interval`.
        """
        if self._needs_lazy_result(X, y):
            return map_samples(copy(self).predict_set, X)
        return self._get_state().predict_set(X, y)

    def start(self, history: Any, y: Any = None) -> BandState:
        """Begin following one series, after its ``history`` and the labels ``y`` so far.

        ``state.step(t, x, y)`` then gives what `predict_interval` would give at the end of the
        longer series. Its ``y`` is the label that has just become known, of the point ``horizon_``
        steps earlier. A step's cost grows with the past, except for networks and for windows.
        """
        self._check_causal_unchanged()
        return BandState.from_history(self._get_state(), history, y)

    def calibrate(self, level: float) -> Self:
        """Change ``level`` without fitting again."""
        check_unit_count(self.n_calibration_, level)
        self._state = replace(self._get_state(), level=level)
        self.level = level
        return self

    def supports(self, level: float) -> bool:
        """Whether there were calibration samples enough for ``level``."""
        return self.calibration_.supports_level(level)

    def get_preprocessor(self) -> InputPreprocessor:
        return self.calibration_.get_preprocessor()

    def _accepts_state(self, state: object) -> bool:
        return isinstance(state, FittedBands)

    def _check_parameters(self) -> None:
        for name, value in (("level", self.level), ("calibration_size", self.calibration_size)):
            if not isinstance(value, Real) or not 0 < float(value) < 1:
                raise InputError(f"{name} must lie between 0 and 1, not {value!r}.")
        if is_classifier(self.estimator) and not hasattr(self.estimator, "predict_proba"):
            raise InputTypeError(
                f"Prediction sets need predict_proba, which {type(self.estimator).__name__} lacks. "
                "Wrap it in CalibratedClassifierCV."
            )

    def _needs_lazy_result(self, X: Any, y: Any) -> bool:
        self._check_causal_unchanged()
        if is_lazy(X) and y is not None and self.calibration_.is_series:
            raise InputTypeError("Adapting to y needs X in memory. Pass X.compute().")
        return is_lazy(X)

    def __sklearn_tags__(self) -> Any:
        tags, wrapped = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type = wrapped.estimator_type
        tags.classifier_tags = wrapped.classifier_tags
        tags.regressor_tags = wrapped.regressor_tags
        tags.target_tags.required = True
        tags.target_tags.multi_output = wrapped.target_tags.multi_output
        return tags
