"""Fits with some samples held out, and what they say of the final model."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from pathlearn.estimators.comparator import Comparator, create_comparator
from pathlearn.estimators.meta_estimation import fit_clone
from pathlearn.preprocessing.encoder import LabeledData
from pathlearn.runtime.arrays import Array
from pathlearn.selection.holdout import Holdout
from pathlearn.workflow.comparison import Evaluation
from pathlearn.workflow.diagnosis import Diagnosis, diagnose_estimator
from pathlearn.workflow.evaluation import evaluate_estimator, fit_baseline
from pathlearn.workflow.models import Estimator
from pathlearn.workflow.scores import Scores


@dataclass(frozen=True)
class Trial:
    """An estimator that was fitted on the training side of ``split``, and its test results."""

    estimator: Estimator
    split: Holdout
    evaluation: Evaluation

    @classmethod
    def from_estimator(
        cls, estimator: Estimator, split: Holdout, target_names: Sequence[str]
    ) -> Self:
        baseline = fit_baseline(estimator, split.train.X, split.train.y)
        comparator = fit_comparator(estimator, split.train)
        test = split.test
        evaluation = evaluate_estimator(
            estimator, test.X, test.y, baseline, comparator, target_names
        )
        return cls(estimator, split, evaluation)


def fit_comparator(estimator: Estimator, data: LabeledData) -> Comparator | None:
    """For the task of the fitted ``estimator``, which has already warned about ``data``."""
    comparator = create_comparator(estimator)
    with warnings.catch_warnings(action="ignore"):
        return comparator and fit_clone(comparator, data)


def summarize_trials(trials: Sequence[Trial]) -> tuple[dict[str, Scores], dict[str, Any]]:
    """The scores and the details of all held-out predictions, with the spread over any folds."""
    evaluation = Evaluation.concatenate([trial.evaluation for trial in trials])
    details = evaluation.summarize_details()
    if len(trials) > 1:
        fold_scores = [trial.evaluation.compute_scores() for trial in trials]
        details["folds"] = len(trials)
        details["std over folds"] = {
            name: _compute_spread([scores[name] for scores in fold_scores])
            for name in fold_scores[0]
        }
    return evaluation.compute_scores(), details


def diagnose_trials(trials: Sequence[Trial], sample_indices: Array | None) -> Diagnosis:
    """``sample_indices`` are those of the split data in the user's, and replace missing ids."""
    parts = []
    for trial in trials:
        test, indices = trial.split.test, trial.split.test_indices
        part = diagnose_estimator(trial.estimator, None, test.X, test.y, trial.evaluation, True)
        if part.samples.ids is None and indices is not None:
            ids = indices if sample_indices is None else sample_indices[indices]
            part = replace(part, entries=part.entries.assign(id=ids[part.entries["sample"]]))
        # These errors calibrate the intervals, so they cannot also test them.
        parts.append(replace(part, intervals={}))
    return Diagnosis.concatenate(parts)


def _compute_spread(scores: Sequence[Scores]) -> Scores:
    spreads = pd.DataFrame(scores, dtype=float).std()
    return {metric: None if pd.isna(value) else float(value) for metric, value in spreads.items()}
