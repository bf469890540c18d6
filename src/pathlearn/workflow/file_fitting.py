"""Fit a model on a file, so that it remembers how to read later ones."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from pathlearn.errors import InputError
from pathlearn.io.dataset import Dataset
from pathlearn.io.files import ColumnNames
from pathlearn.io.settings import Columns
from pathlearn.preprocessing.encoder import LabeledData
from pathlearn.runtime.files import FilePath
from pathlearn.storage.metadata import set_metadata
from pathlearn.workflow.callbacks import NoteCallback, StageCallback, ignore_note, ignore_stage
from pathlearn.workflow.diagnosis import Diagnosis
from pathlearn.workflow.estimator_choice import EstimatorChoice, EstimatorName
from pathlearn.workflow.fitting import check_holdout_fraction, fit_model
from pathlearn.workflow.models import Estimator, unwrap_model
from pathlearn.workflow.partitioned_fitting import fit_parts
from pathlearn.workflow.source import DataSource, as_source
from pathlearn.workflow.targets import (
    Task,
    count_missing_targets,
    has_class_target,
    join_class_targets,
    tabulate_targets,
)


def fit_file(
    source: DataSource | FilePath,
    estimator: EstimatorName | Estimator = "fnn",
    *,
    target: ColumnNames = None,
    id: ColumnNames = None,
    time: ColumnNames = None,
    channels: ColumnNames = None,
    static: ColumnNames = None,
    groups: str | None = None,
    layout: str = "auto",
    causal: bool = False,
    task: Task = "auto",
    depth: int | None = None,
    horizon: int | None = None,
    holdout: float = 0.2,
    cv: int | None = None,
    seed: int = 0,
    on_stage: StageCallback = ignore_stage,
    on_note: NoteCallback = ignore_note,
    on_diagnosis: Callable[[Diagnosis], object] | None = None,
) -> Estimator:
    """`fit_model` on a file. The result also stores the column names and the date format.

    Partitioned data get one fit, of a regressor, without the held-out samples: about 5,000 at most.

    Parameters
    ----------
    estimator : "fnn", "signature" or "gp", or a pathlearn regressor or classifier
        A name stands for a network, a linear function of the signature or a Gaussian process.
    target, id, time, channels, static, layout
        As for `read_file`.
    groups : str, optional
        The column whose equal values are held out together.
    causal, task, depth
        Configure an estimator that is given by name. ``task`` is "regression", "classification"
        or "auto", which takes text, or a few distinct integers, as classes.
    horizon : int, optional
        How many points a label looks ahead. It replaces the estimator's.
    holdout, cv, seed, on_stage, on_diagnosis
        As for `fit_model`. ``seed`` also seeds a network that is given by name.
    on_note : callable, optional
        Called with each line of text that says how the file was read.
    """
    source = as_source(source)
    check_holdout_fraction(holdout)
    choice = EstimatorChoice.from_arguments(estimator, task, causal, depth, seed, horizon)
    columns = Columns.from_arguments(
        id, time, target, channels, static, layout, choice.causal, groups
    )
    if source.is_partitioned(columns):
        if cv is not None or on_diagnosis is not None:
            raise InputError("cv= and a report need the data in one file. Use pathlearn evaluate.")
        with source.connect_cluster():
            fitted = _fit_partitioned(source, columns, choice, holdout, on_stage, on_note)
    else:
        options = {"holdout": holdout, "cv": cv, "on_stage": on_stage, "on_diagnosis": on_diagnosis}
        fitted = _fit_in_memory(source, columns, choice, on_note, options)
    _update_metadata(fitted, date_format=source.date_format)
    return fitted


def _fit_partitioned(
    source: DataSource,
    columns: Columns,
    choice: EstimatorChoice,
    holdout: float,
    on_stage: StageCallback,
    on_note: NoteCallback,
) -> Estimator:
    if choice.horizon:
        raise InputError("horizon= needs the data in one file, to hold out their end. Give one.")
    datasets, first_part = source.read_parts(_mark_classes(columns, choice), on_note)
    _check_has_target(first_part)
    if has_class_target(first_part, choice.task):
        raise InputError(
            "Classifiers need the data in one file. If the target is a number, pass "
            'task="regression".'
        )
    estimator = choice.create_estimator(first_part, is_classification=False)
    return fit_parts(estimator, datasets, first_part, holdout, choice.seed, on_stage, on_note)


def _fit_in_memory(
    source: DataSource,
    columns: Columns,
    choice: EstimatorChoice,
    on_note: NoteCallback,
    options: dict[str, Any],
) -> Estimator:
    dataset, estimator = read_training_file(source, columns, choice, on_note)
    data = LabeledData(dataset.X, dataset.y, groups=dataset.groups)
    if estimator.causal or not choice.horizon:  # Otherwise the rows are in the order of time.
        data = _sort_by_id(dataset)
    fitted = fit_model(
        estimator, *data, seed=choice.seed, target_names=dataset.columns.targets, **options
    )
    _update_metadata(fitted, columns=dataset.columns, data_summary=dataset.summarize())
    return fitted


def read_training_file(
    source: DataSource, columns: Columns, choice: EstimatorChoice, on_note: NoteCallback
) -> tuple[Dataset, Estimator]:
    """The file's data in memory, and the unfitted estimator for their task."""
    columns = _mark_classes(columns, choice)
    try:
        dataset = source.read_dataset(columns, on_note)
    except InputError as error:
        if columns.targets or source.target_file:
            raise
        # The target may have been read as an input.
        raise InputError(f"{error} In a table, name the column to predict with target=.") from None
    _check_has_target(dataset)
    count_missing_targets(dataset, on_note)
    is_classification = has_class_target(dataset, choice.task)
    if is_classification and choice.task == "auto":
        on_note('The target is taken as classes. For numbers, pass task="regression".')
        dataset.columns = replace(dataset.columns, classes=True)
        labels = tabulate_targets(dataset.X, dataset.y, bool(dataset.columns.causal))
        targets = dataset.columns.targets
        if targets and (labels.dtype.kind == "f" or len(targets) > 1):
            # Parsing has lost the labels' spelling, such as "01".
            columns = replace(columns, targets=targets, classes=True)
            dataset = source.read_dataset(columns, ignore_note)
    if is_classification:
        dataset.y = join_class_targets(dataset)
    return dataset, choice.create_estimator(dataset, is_classification)


def _mark_classes(columns: Columns, choice: EstimatorChoice) -> Columns:
    return replace(columns, classes=choice.task == "classification")


def _check_has_target(dataset: Dataset) -> None:
    if dataset.y is None:
        raise InputError(
            "The file has no target. Name the column to predict with target=, or a second file "
            "with target_file=."
        )


def _sort_by_id(dataset: Dataset) -> LabeledData:
    """So that the order of a file's rows cannot change the fit."""
    X, y, groups = dataset.X, dataset.y, dataset.groups
    order = np.arange(len(X))
    if X.ids is not None:
        ids = pd.Series(X.ids).astype(str)
        numeric_ids = pd.to_numeric(ids, errors="coerce").fillna(np.inf)
        order = np.lexsort((ids.to_numpy(str), numeric_ids))
    return LabeledData(
        X[order], _safe_indexing(y, order), groups=None if groups is None else groups[order]
    )


def _update_metadata(estimator: Estimator, **fields: Any) -> None:
    set_metadata(estimator, replace(unwrap_model(estimator).metadata, **fields))
