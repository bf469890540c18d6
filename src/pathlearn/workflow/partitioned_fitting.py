"""Fit a regressor on Parquet data that are read one part at a time."""

from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from pathlearn.data.lazy import Lazy, concatenate_results
from pathlearn.estimators.meta_estimation import fit_clone
from pathlearn.io.dataset import Dataset
from pathlearn.preprocessing.encoder import LabeledData
from pathlearn.preprocessing.label_tables import as_table
from pathlearn.runtime.arrays import Array
from pathlearn.selection.holdout import Holdout
from pathlearn.selection.splitter import Splitter, compute_unit_keys
from pathlearn.storage.metadata import TrainingMetadata, set_metadata
from pathlearn.workflow.callbacks import NoteCallback, StageCallback
from pathlearn.workflow.evaluation import evaluate_estimator, fit_baseline
from pathlearn.workflow.fitting import calibrate_trial
from pathlearn.workflow.models import Estimator
from pathlearn.workflow.scores import Scores

_MAX_TEST_SAMPLE_COUNT = 5_000  # They are collected in memory, and never trained on.


def fit_parts(
    estimator: Estimator,
    datasets: Lazy,
    first_part: Dataset,
    holdout: float,
    seed: int,
    on_stage: StageCallback,
    on_note: NoteCallback,
) -> Estimator:
    """One fit, in which the samples that score and calibrate it have the weight zero."""
    fraction = min(holdout, _MAX_TEST_SAMPLE_COUNT / len(datasets))
    train, split = _collect_samples(datasets, fraction, seed)
    if split is not None:
        on_note(f"{len(split.test.X):,} samples were held out.")
    weights = datasets.parts.map(partial(_compute_weights, fraction=fraction), datasets.edges[:-1])
    data = LabeledData(
        X=datasets.map(attrgetter("X")),
        y=datasets.map(attrgetter("y")),
        sample_weight=Lazy(weights, datasets.sizes),
        groups=None if first_part.groups is None else datasets.map(attrgetter("groups")),
    )
    fitted = fit_clone(estimator, data, progress=on_stage("Fitting"))
    baseline = fit_baseline(fitted, train.X, train.y)
    scores: dict[str, Scores] = {}
    details: dict[str, Any] = {}
    calibration = None
    if split is not None:
        test, names = split.test, first_part.columns.targets
        evaluation = evaluate_estimator(fitted, test.X, test.y, baseline, target_names=names)
        scores, details = evaluation.compute_scores(), evaluation.summarize_details()
        calibration = calibrate_trial(fitted, data, split)
    summary = first_part.summarize() | {"samples": len(datasets)}
    metadata = TrainingMetadata(
        first_part.columns, None, summary, baseline, scores, calibration, details
    )
    set_metadata(fitted, metadata)
    return fitted


def _collect_samples(
    datasets: Lazy, fraction: float, seed: int
) -> tuple[LabeledData, Holdout | None]:
    """A subsample of the training side from all parts, and the held-out samples.

    The subsample gives the baseline and the scale of the intervals, so it must be typical.
    """
    stride = max(1, len(datasets) // _MAX_TEST_SAMPLE_COUNT)
    select_samples = partial(_select_samples, fraction=fraction, stride=stride)
    training_parts, test_parts = (
        [part for part in side if len(part[0])]
        for side in zip(*datasets.parts.map(select_samples, datasets.edges[:-1]), strict=True)
    )
    train = LabeledData(*concatenate_results(training_parts)[:2])
    if not test_parts:
        return train, None
    X, y, unit_keys = concatenate_results(test_parts)
    order = np.random.default_rng(seed).permutation(len(X))
    _, first_indices = np.unique(unit_keys[order], return_index=True)
    representatives = order[np.sort(first_indices)]
    return train, Holdout(train, LabeledData(X, y), len(representatives), representatives)


def _compute_weights(dataset: Dataset, first_index: int, fraction: float) -> Array:
    unit_keys = compute_unit_keys(first_index, len(dataset.X), dataset.groups)
    return np.where(Splitter.hold_out_batch(unit_keys, fraction), 0.0, 1.0)


def _select_samples(
    dataset: Dataset, first_index: int, fraction: float, stride: int
) -> list[tuple[Any, Any, Array]]:
    """Some training samples and the labeled test samples, each with y and their units' keys."""
    X, y = dataset.X, dataset.y
    unit_keys = compute_unit_keys(first_index, len(X), dataset.groups)
    is_test = Splitter.hold_out_batch(unit_keys, fraction)
    is_labeled = np.ones(len(X), bool)
    if not dataset.columns.causal:
        is_labeled = ~pd.isna(as_table(y, causal=False)).all(axis=1)
    training_indices = np.flatnonzero(is_labeled & ~is_test)
    return [
        (X[indices], _safe_indexing(y, indices), unit_keys[indices])
        for indices in (training_indices[::stride], np.flatnonzero(is_labeled & is_test))
    ]
