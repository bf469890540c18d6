"""Score a fitted model on labeled data, beside the trivial baseline and a standard method."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.estimators.classifier import PathClassifier
from pathlearn.estimators.comparator import Comparator
from pathlearn.io.dataset import Dataset
from pathlearn.io.files import ColumnNames
from pathlearn.io.settings import Columns, as_names
from pathlearn.preprocessing.curve_target import CurveTarget
from pathlearn.preprocessing.inputs import read_input
from pathlearn.preprocessing.label_tables import as_table, get_predict_options
from pathlearn.preprocessing.pairing import pair_labels
from pathlearn.preprocessing.targets import NumericTarget
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.files import FilePath
from pathlearn.storage.metadata import Baseline
from pathlearn.workflow.callbacks import NoteCallback, ignore_note
from pathlearn.workflow.comparison import Evaluation, Predictions
from pathlearn.workflow.models import (
    Estimator,
    Model,
    UnwrappedModel,
    check_key_columns,
    override_columns,
    unwrap_model,
)
from pathlearn.workflow.source import DataSource, as_source
from pathlearn.workflow.targets import join_class_targets, match_classes, tabulate_targets


@dataclass(frozen=True)
class FileEvaluation:
    """The result of `evaluate_file`.

    Attributes
    ----------
    overall : Evaluation
        Of all samples.
    first_part : Evaluation
    X, y
        The evaluation and the data of the first part of partitioned data, or of the whole file.
    """

    overall: Evaluation
    first_part: Evaluation
    X: Any
    y: Any


def evaluate_model(model: Model, X: Any, y: Any) -> Evaluation:
    """Compare a fitted model's predictions for ``X`` with ``y``, which is as for ``fit``.

    The baseline is that of the training data if the model comes from `fit_model` or `fit_file`,
    and otherwise that of ``y``. Only those two also fit a comparator.
    """
    estimator, metadata = unwrap_model(model)
    return evaluate_estimator(
        estimator,
        X,
        pair_labels(X, y),
        metadata.baseline,
        metadata.comparator,
        metadata.columns.targets,
    )


def evaluate_file(
    model: Model,
    source: DataSource | FilePath,
    *,
    id: ColumnNames = None,
    time: ColumnNames = None,
    target: ColumnNames = None,
    on_note: NoteCallback = ignore_note,
) -> FileEvaluation:
    """`evaluate_model` on a file, which is read with the columns of the training file.

    Parameters
    ----------
    id, time, target : optional
        Replace those column names. A model that was fitted in memory stores none.
    on_note : callable, optional
        As for `fit_file`.
    """
    estimator, metadata = unwrapped = unwrap_model(model)
    source = as_source(source).apply_default_date_format(unwrapped.date_format)
    targets = as_names(target) or metadata.columns.targets
    columns = override_columns(metadata.columns, id, time, targets)
    if isinstance(estimator.predictor_.target, CurveTarget) and not source.target_file:
        raise InputError("This model predicts curves. Name the true ones with target_file=.")
    evaluate_dataset = partial(_evaluate_dataset, unwrapped, columns)
    if source.is_partitioned(columns):
        with source.connect_cluster():
            datasets, dataset = source.read_parts(columns, on_note)
            evaluations = list(datasets.parts.map(evaluate_dataset))
    else:
        dataset = source.read_dataset(columns, on_note)
        evaluations = [evaluate_dataset(dataset)]
    overall = Evaluation.concatenate(evaluations)
    return FileEvaluation(overall, evaluations[0], dataset.X, _get_targets(estimator, dataset))


def evaluate_estimator(
    estimator: Estimator,
    X: Any,
    y: Any,
    baseline: Baseline | None,
    comparator: Comparator | None = None,
    target_names: Sequence[str] = (),
) -> Evaluation:
    """Without a ``baseline``, that of ``y`` is used."""
    if y is None:
        raise InputError("The data have no target to compare with. Add it.")
    causal = estimator.causal
    if isinstance(y, Paths) and not isinstance(estimator.predictor_.target, CurveTarget):
        raise InputError("The targets are curves, and the model predicts none. Give its targets.")
    y_true = tabulate_targets(X, y, causal)
    predictions = _predict_entries(estimator, X, y)
    y_pred = predictions.values
    if y_true.shape != y_pred.shape:
        raise InputError(
            f"The targets have shape {y_true.shape} and the predictions {y_pred.shape}. Give the "
            "training targets."
        )
    if pd.isna(y_true).all():
        raise InputError("Every target is empty, so there is nothing to compare with.")
    if isinstance(estimator, PathClassifier):
        y_true = match_classes(y_true, estimator.classes_)
    else:
        try:
            y_true = _mask_sentinels(estimator, y_true.astype(float))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The model predicts numbers, and the target is not numeric ({error}). Correct it."
            ) from None
    y_baseline = (baseline or fit_baseline(estimator, X, y)).predict_entries(y)
    if isinstance(estimator, PathClassifier):
        y_baseline = match_classes(y_baseline, estimator.classes_)
    names = _name_targets(y, target_names, y_true.shape[1])
    evaluation = Evaluation(
        y_true, predictions, y_baseline, names, isinstance(y, Paths) and not causal
    )
    if comparator is None:
        return evaluation
    with warnings.catch_warnings(action="ignore"):  # The model has given the same ones.
        compared = _predict_entries(comparator, X, y)
    return replace(evaluation, comparator=compared, comparator_name=comparator.method_)


def _predict_entries(estimator: Any, X: Any, y: Any) -> Predictions:
    causal = estimator.causal
    if not isinstance(estimator, PathClassifier):
        predicted = estimator.predict(X, **get_predict_options(y, causal))
        return Predictions(tabulate_targets(X, predicted, causal), None)
    has_sample_axis = causal and not read_input(X, causal).is_single_series
    table = as_table(estimator.predict_proba(X), has_sample_axis)
    classes = estimator.classes_
    return Predictions(classes[table.argmax(axis=1), None], pd.DataFrame(table, columns=classes))


def _name_targets(y: Any, known_names: Sequence[str], count: int) -> tuple[str, ...]:
    series_name = [y.name] if isinstance(y, pd.Series) and y.name is not None else None
    for names in (
        known_names,
        getattr(y, "channels", None),
        getattr(y, "columns", None),
        series_name,
    ):
        if names is not None and len(names) == count:
            return tuple(map(str, names))
    return ("target",) if count == 1 else tuple(f"target {index}" for index in range(count))


def fit_baseline(estimator: Estimator, X: Any, y: Any) -> Baseline:
    """The baseline of ``y``, for the kind of target that the fitted ``estimator`` predicts."""
    target = estimator.predictor_.target
    if isinstance(target, CurveTarget):
        means = pd.DataFrame(target.sample_on_grid(y)).mean().ffill().bfill()
        return Baseline(means.to_numpy().reshape(len(target.grid), -1), target.grid)
    table = pd.DataFrame(tabulate_targets(X, y, estimator.causal))
    if isinstance(estimator, PathClassifier):
        return Baseline(table.mode().to_numpy(object)[:1])
    labels = _mask_sentinels(estimator, table.to_numpy(float))
    return Baseline(pd.DataFrame(labels).mean().to_numpy()[None])


def _mask_sentinels(estimator: Estimator, labels: Array) -> Array:
    target = estimator.predictor_.target
    if not isinstance(target, NumericTarget) or target.sentinels is None:
        return labels
    return np.where(target.sentinels.find_sentinels(labels), np.nan, labels)


def _evaluate_dataset(model: UnwrappedModel, columns: Columns, dataset: Dataset) -> Evaluation:
    check_key_columns(columns, dataset)
    (estimator, metadata), names = model, dataset.columns.targets
    y = _get_targets(estimator, dataset)
    return evaluate_estimator(
        estimator, dataset.X, y, metadata.baseline, metadata.comparator, names
    )


def _get_targets(estimator: Estimator, dataset: Dataset) -> Any:
    return join_class_targets(dataset) if isinstance(estimator, PathClassifier) else dataset.y
