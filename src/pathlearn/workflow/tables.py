"""Predictions and signature features as data frames, with the ids and times of the input file."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from pathlearn.data.labeled_arrays import split_keys
from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.estimators.classifier import PathClassifier
from pathlearn.estimators.transformer import SignatureTransformer
from pathlearn.io.dataset import Dataset
from pathlearn.io.files import ColumnNames
from pathlearn.io.settings import Columns, as_names
from pathlearn.preprocessing.curve_target import CurveTarget
from pathlearn.preprocessing.label_tables import as_table
from pathlearn.runtime.arrays import Array, concatenate_ranges
from pathlearn.runtime.files import FilePath
from pathlearn.workflow.callbacks import NoteCallback, ignore_note
from pathlearn.workflow.intervals import compute_interval, compute_set
from pathlearn.workflow.models import (
    Model,
    UnwrappedModel,
    check_key_columns,
    compute_outside_ratios,
    override_columns,
    unwrap_model,
)
from pathlearn.workflow.replicates import average_replicates as average_by_id
from pathlearn.workflow.source import DataSource, as_source
from pathlearn.workflow.targets import join_class_targets, tabulate_targets


def generate_prediction_tables(
    model: Model,
    source: DataSource | FilePath,
    *,
    interval: float | None = None,
    average_replicates: bool = False,
    target: ColumnNames = None,
    id: ColumnNames = None,
    time: ColumnNames = None,
    on_note: NoteCallback = ignore_note,
) -> Iterator[pd.DataFrame]:
    """Yield the predictions for a file as one data frame, or as one for each part.

    The columns are the file's ids and times, ``prediction`` and, for a classifier,
    ``probability_CLASS``. With several targets, each target's name is a suffix. The last is
    ``outside``, where the model has it: above 1, the input is unlike the training inputs.

    Parameters
    ----------
    interval : float in (0, 1), optional
        Add ``lower`` and ``upper`` from `predict_interval` at this level or, for a classifier,
        ``in_set_CLASS`` from `predict_set`.
    average_replicates : bool
        Give one row for each id, with the mean prediction, probabilities and interval ends, the
        union of the sets and the largest ``outside``.
    target : str or sequence of str, optional
        The columns with the labels so far, to which the intervals on a series adapt.
    id, time, on_note
        As for `evaluate_file`.
    """
    unwrapped = unwrap_model(model)
    metadata = unwrapped.metadata
    source = as_source(source).apply_default_date_format(unwrapped.date_format)
    columns = override_columns(metadata.columns, id, time, as_names(target))
    build_table = partial(_build_prediction_table, unwrapped, columns, interval, average_replicates)
    tables = source.map_datasets(build_table, columns, on_note)
    return _count_outside_rows(tables, on_note)


def generate_feature_tables(
    source: DataSource | FilePath,
    depth: int = 4,
    *,
    log: bool = False,
    add_time: bool = True,
    basepoint: bool = False,
    target: ColumnNames = None,
    id: ColumnNames = None,
    time: ColumnNames = None,
    channels: ColumnNames = None,
    static: ColumnNames = None,
    layout: str = "auto",
    on_note: NoteCallback = ignore_note,
) -> Iterator[pd.DataFrame]:
    """Yield each sample's signature, in the file's units, as one data frame or one for each part.

    The columns are the ids, the targets, the signature terms and the static covariates.

    Parameters
    ----------
    log : bool
        Compute log-signatures, in the basis of Lyndon brackets.
    depth, add_time, basepoint
        As for `SignatureTransformer`.
    target, id, time, channels, static, layout, on_note
        As for `fit_file`.
    """
    columns = Columns.from_arguments(id, time, target, channels, static, layout, causal=False)
    transformer = SignatureTransformer(
        depth=depth,
        basis="brackets" if log else None,
        add_time=add_time,
        basepoint=basepoint,
        scale=False,
    )
    build_table = partial(_build_feature_table, transformer)
    return as_source(source).map_datasets(build_table, columns, on_note)


def _build_prediction_table(
    model: UnwrappedModel,
    columns: Columns,
    level: float | None,
    averages_replicates: bool,
    dataset: Dataset,
) -> pd.DataFrame:
    check_key_columns(columns, dataset)
    estimator, metadata = model
    X, causal = dataset.X, estimator.causal
    if averages_replicates and (causal or isinstance(estimator.predictor_.target, CurveTarget)):
        raise InputError(
            "Replicates are averaged only for one prediction of each sample. Drop the option."
        )

    def tabulate_output(output: Any) -> Array:
        table = as_table(output, causal)
        return average_by_id(table, X.ids).to_numpy() if averages_replicates else table

    predicted = None
    y = dataset.y if columns.targets else None
    if isinstance(estimator, PathClassifier):
        y = None if y is None else join_class_targets(dataset)
        sets = None if level is None else compute_set(estimator, metadata.calibration, X, level, y)
        frames = tabulate_classes(
            estimator.classes_,
            metadata.columns.targets,
            tabulate_output(estimator.predict_proba(X)),
            None if sets is None else tabulate_output(sets) > 0,
        )
    else:
        predicted = estimator.predict(X)
        outputs = {"prediction": predicted}
        if level is not None:
            lower, upper = compute_interval(estimator, metadata.calibration, X, level, y)
            outputs |= {"lower": lower, "upper": upper}
        names = predicted.channels if isinstance(predicted, Paths) else metadata.columns.targets
        frames = [
            label_columns(tabulate_output(output), prefix, names)
            for prefix, output in outputs.items()
        ]
    if (ratios := compute_outside_ratios(estimator, X)) is not None:
        if isinstance(predicted, Paths):
            ratios = ratios.repeat(predicted.lengths)
        if averages_replicates:
            ratios = pd.Series(ratios).groupby(X.ids, sort=False).max().to_numpy()
        frames.append(pd.DataFrame({"outside": ratios}))
    values = pd.concat(frames, axis=1)
    if causal and dataset.keys is not None:
        keys = dataset.keys
        values = values.iloc[dataset.points]  # In the order of the file's rows.
    elif causal or isinstance(predicted, Paths):
        keys = _build_point_keys(dataset, predicted if isinstance(predicted, Paths) else X)
    else:
        keys = pd.DataFrame(_get_id_column(dataset))
        keys = keys.drop_duplicates() if averages_replicates else keys
    return pd.concat([keys.reset_index(drop=True), values.reset_index(drop=True)], axis=1)


def _count_outside_rows(
    tables: Iterator[pd.DataFrame], on_note: NoteCallback
) -> Iterator[pd.DataFrame]:
    flagged_count = row_count = 0
    for table in tables:
        if table.columns[-1] == "outside":  # The file's id column may have that name too.
            flagged_count += int((table.iloc[:, -1] > 1).sum())
            row_count += len(table)
        yield table
    if row_count:
        on_note(
            f"Flagged {flagged_count:,} of {row_count:,} rows as unlike the training data "
            "(outside above 1)."
        )


def _get_id_column(dataset: Dataset) -> dict[str, Any]:
    ids, names = dataset.X.ids, dataset.id_names or ("id",)
    if ids is None:
        return {}
    return dict(zip(names, split_keys(ids).T, strict=True)) if len(names) > 1 else {names[0]: ids}


def _build_point_keys(dataset: Dataset, paths: Paths) -> pd.DataFrame:
    """The id and time of each point of ``paths``. Indices replace missing ids and times."""
    ids = _get_id_column(dataset) or {"id": np.arange(len(paths))}
    times = concatenate_ranges(0, paths.lengths) if paths.times is None else paths.times
    keys = {name: np.repeat(column, paths.lengths) for name, column in ids.items()}
    return pd.DataFrame(keys | {dataset.time_name: times})


def tabulate_classes(
    classes: Array, targets: Sequence[str], probabilities: Array, sets: Array | None
) -> list[pd.DataFrame]:
    """With several ``targets``, each gets its own columns, summed over the others' classes."""
    if len(targets) < 2:
        class_columns = {"": classes}
    else:
        class_columns = dict(
            zip((f"_{name}" for name in targets), split_keys(classes).T, strict=True)
        )
    predictions, frames = {}, []
    for suffix, labels in class_columns.items():
        levels, codes = np.unique(labels, return_inverse=True)
        membership = np.eye(len(levels))[codes]
        marginals = probabilities @ membership
        predictions[f"prediction{suffix}"] = levels[marginals.argmax(axis=1)]
        frames.append(label_columns(marginals, f"probability{suffix}", levels))
        if sets is not None:
            frames.append(label_columns(sets @ membership > 0, f"in_set{suffix}", levels))
    return [pd.DataFrame(predictions), *frames]


def label_columns(table: Array, prefix: str, names: Sequence[str] | Array | None) -> pd.DataFrame:
    column_count = table.shape[1]
    if column_count == 1:
        return pd.DataFrame(table, columns=[prefix])
    suffixes = names if names is not None and len(names) == column_count else range(column_count)
    return pd.DataFrame(table, columns=[f"{prefix}_{suffix}" for suffix in suffixes])


def _build_feature_table(transformer: SignatureTransformer, dataset: Dataset) -> pd.DataFrame:
    X = dataset.X
    # A channel that a sample never observes must not get its constant from the other samples.
    has_empty_channel = isinstance(X, Paths) and np.isnan(X.fill(value=np.nan).values).any()
    filled = X.fill(value=0.0) if has_empty_channel else X
    fitted = clone(transformer).fit(filled)
    features = pd.DataFrame(fitted.transform(filled), columns=fitted.get_feature_names_out())
    if X.static is not None:
        features.iloc[:, -X.n_static :] = X.static
    leading_columns = _get_id_column(dataset)
    if dataset.y is not None:
        targets = tabulate_targets(X, dataset.y, causal=False).T
        if targets.shape[1] != len(X):
            raise InputError(
                f"The file has {len(X)} samples and {targets.shape[1]} targets. Give one for each."
            )
        names = dataset.columns.targets or ["target"] * len(targets)
        leading_columns |= dict(zip(names, targets, strict=False))
    return pd.concat([pd.DataFrame(leading_columns), features], axis=1)
