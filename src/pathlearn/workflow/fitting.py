"""Fit an estimator on data in memory, with a held-out score and calibrated intervals."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from pathlearn.data.checks import check_integer
from pathlearn.data.lazy import is_lazy
from pathlearn.errors import InputError, InputTypeError
from pathlearn.estimators.base import PathEstimator
from pathlearn.estimators.classifier import PathClassifier
from pathlearn.estimators.meta_estimation import fit_clone, prepare_for_holdout
from pathlearn.io.dataset import Dataset
from pathlearn.predictors.calibration import count_required_units
from pathlearn.preprocessing.encoder import LabeledData
from pathlearn.preprocessing.inputs import read_input
from pathlearn.selection import defaults
from pathlearn.selection.calibration_split import split_for_calibration
from pathlearn.selection.holdout import Holdout, split_into_folds
from pathlearn.selection.interval_calibration import (
    AnyCalibration,
    CalibrationSettings,
    calibrate_estimator,
    calibrate_folds,
)
from pathlearn.selection.splitter import Splitter
from pathlearn.storage.metadata import TrainingMetadata, set_metadata
from pathlearn.workflow.callbacks import StageCallback, ignore_stage
from pathlearn.workflow.diagnosis import Diagnosis
from pathlearn.workflow.evaluation import fit_baseline
from pathlearn.workflow.models import Estimator, infer_columns
from pathlearn.workflow.trials import Trial, diagnose_trials, fit_comparator, summarize_trials

_MIN_TEST_UNIT_COUNT = 2  # One unit has no variance to score against.
_CALIBRATION_LEVEL = 0.95  # The width's shape is tuned for this level, and serves any other.


def fit_model[E: Estimator](
    estimator: E,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    holdout: float = 0.2,
    cv: int | None = None,
    seed: int = 0,
    target_names: Sequence[str] = (),
    on_stage: StageCallback = ignore_stage,
    on_diagnosis: Callable[[Diagnosis], object] | None = None,
) -> E:
    """Score a copy of ``estimator`` on held-out samples, then fit a copy on all and return it.

    The result stores the scores for `describe_model`, the baseline and a standard method for
    `evaluate_model`, and the calibration for `predict_interval` or `predict_set`.
    `save` keeps them; ``fit`` drops them.

    Parameters
    ----------
    estimator : a pathlearn regressor or classifier
    X, y, sample_weight, groups
        As for its ``fit``, and in memory. The scores are not weighted.
    holdout : float in [0, 1)
        The fraction of the samples or groups, or of the end of a series, a panel or a table of
        windows, that is held out. If that is fewer than two, there are no scores or calibration.
        Small data for which it is too few for 95% intervals get five folds instead.
    cv : int, optional
        Score on this many folds, forward in time for a series, and give the spread over them.
    seed : int
        Seeds the split.
    target_names : sequence of str, optional
        For the scores. By default they are the columns of ``y``.
    on_stage : callable, optional
        Called with the description of each fit as it begins. It returns that fit's ``progress``.
    on_diagnosis : callable, optional
        Called with the `Diagnosis` of the held-out predictions.
    """
    check_estimator_type(estimator)
    check_holdout_fraction(holdout)
    if is_lazy(X):
        raise InputTypeError("fit_model takes X in memory. Pass X.compute(), or use fit_file.")
    data = LabeledData(X, y, sample_weight, groups).pair_by_id()
    y = data.y
    splitter = Splitter(
        estimator.causal, isinstance(estimator, PathClassifier), horizon=estimator.horizon
    )
    required_count = count_required_units(_CALIBRATION_LEVEL)
    split = split_for_calibration(data, splitter, holdout, required_count, seed)
    is_small = len(read_input(X, estimator.causal).prediction_points) <= defaults.LARGE_ROW_COUNT
    folds = split.folds if is_small else []  # On a few long paths, they would triple a long fit.
    if cv is not None:
        folds = split_into_folds(split.data, splitter, check_integer(cv, "cv", 2), seed)

    def run_trial(part: Holdout, stage: str) -> Trial:
        trial = fit_clone(
            prepare_for_holdout(estimator, part), part.train, progress=on_stage(stage)
        )
        return Trial.from_estimator(trial, part, target_names)

    trials = [
        run_trial(fold, f"Fitting fold {number} of {len(folds)}")
        for number, fold in enumerate(folds, 1)
    ]
    calibration: AnyCalibration | None = None
    if folds and not folds[0].is_series:
        settings = _create_calibration_settings(estimator, sum(fold.unit_count for fold in folds))
        calibration = calibrate_folds(
            [trial.estimator for trial in trials], split.data, folds, settings
        )
        if not split.folds:  # With this many samples, the folds' fits are nearly the final one.
            calibration = replace(calibration, cross_fit=None)
    elif split.holdout.unit_count >= _MIN_TEST_UNIT_COUNT:
        trial = run_trial(split.holdout, "Fitting, with some held out")
        calibration = calibrate_trial(trial.estimator, split.data, split.holdout)
        trials = trials or [trial]
    if on_diagnosis is not None:
        if not trials:
            raise InputError("A report needs held-out samples. Raise holdout=, or pass cv=.")
        on_diagnosis(diagnose_trials(trials, split.sample_indices))
    scores, details = summarize_trials(trials) if trials else ({}, {})
    fitted = fit_clone(estimator, data, progress=on_stage("Fitting on everything"))
    columns = infer_columns(fitted)
    summary = Dataset(read_input(X, fitted.causal).samples, y, columns).summarize()
    baseline, comparator = fit_baseline(fitted, X, y), fit_comparator(fitted, data)
    set_metadata(
        fitted,
        TrainingMetadata(
            columns, None, summary, baseline, scores, calibration, details, comparator
        ),
    )
    return fitted


def calibrate_trial(estimator: Estimator, data: LabeledData, split: Holdout) -> AnyCalibration:
    """``estimator`` has not seen the test side of ``split``, which is a split of ``data``."""
    settings = _create_calibration_settings(estimator, split.unit_count)
    return calibrate_estimator(estimator, data, split, settings)


def _create_calibration_settings(estimator: Estimator, unit_count: int) -> CalibrationSettings:
    return CalibrationSettings(
        level=min(_CALIBRATION_LEVEL, unit_count / (unit_count + 1)),
        causal=estimator.causal,
        time_origin=estimator.time_origin,
        horizon=estimator.horizon,
    )


def check_estimator_type(estimator: object) -> None:
    if not isinstance(estimator, PathEstimator):
        raise InputTypeError(
            "estimator must be a pathlearn regressor or classifier, such as SignatureRegressor(); "
            f"got {type(estimator).__name__}."
        )


def check_holdout_fraction(holdout: Any) -> None:
    if not isinstance(holdout, Real) or not 0 <= float(holdout) < 1:
        raise InputError(f"holdout= must be at least 0 and less than 1, not {holdout!r}.")
