"""Labels beside the predictions of a model, its baseline and its comparator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pathlearn.runtime.arrays import Array
from pathlearn.workflow.scores import (
    Scores,
    score_calibration,
    score_classes,
    score_numbers,
    score_one_class,
    score_probabilities,
)


class Predictions(NamedTuple):
    values: Array  # (entries, targets)
    probabilities: pd.DataFrame | None  # A column for each class.

    @classmethod
    def concatenate(cls, parts: Sequence[Predictions]) -> Self:
        tables = [part.probabilities for part in parts if part.probabilities is not None]
        probabilities = pd.concat(tables, ignore_index=True).fillna(0) if tables else None
        return cls(np.vstack([part.values for part in parts]), probabilities)


@dataclass(frozen=True)
class Evaluation:
    """Labels beside predictions. An entry is a sample, or a point of a causal path or a curve.

    Attributes
    ----------
    y_true, y_pred : array (entries, targets)
        Labels may be missing; those entries are not scored.
    y_baseline : array (1, targets) or (entries, targets)
        The training mean, the mean curve or the most frequent class.
    target_names : tuple of str
    has_curves : bool
        Whether the targets are curves, whose r² is against the mean curve.
    probabilities : data frame (entries, classes) or None
    comparator_name : str or None
        The standard method that was fitted beside the model, if any.
    """

    y_true: Array
    model: Predictions
    y_baseline: Array
    target_names: tuple[str, ...]
    has_curves: bool
    comparator: Predictions | None = None
    comparator_name: str | None = None

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        comparators = [part.comparator for part in parts if part.comparator is not None]
        return replace(
            parts[0],
            y_true=np.vstack([part.y_true for part in parts]),
            model=Predictions.concatenate([part.model for part in parts]),
            y_baseline=np.vstack([part.get_predictions()["baseline"].values for part in parts]),
            comparator=Predictions.concatenate(comparators) if comparators else None,
        )

    @property
    def y_pred(self) -> Array:
        return self.model.values

    @property
    def probabilities(self) -> pd.DataFrame | None:
        return self.model.probabilities

    @property
    def is_classification(self) -> bool:
        return self.probabilities is not None

    @property
    def is_labeled(self) -> Array:
        """A mask of the entries that have a label."""
        return np.asarray((~pd.isna(self.y_true)).any(axis=1))

    @property
    def labeled_count(self) -> int:
        return int(self.is_labeled.sum())

    def get_predictions(self) -> dict[str, Predictions]:
        """Of the "model", the "baseline" and any "comparator"."""
        baseline = Predictions(np.broadcast_to(self.y_baseline, self.y_true.shape), None)
        others = {} if self.comparator is None else {"comparator": self.comparator}
        return {"model": self.model, "baseline": baseline, **others}

    def compute_scores(self) -> dict[str, Scores]:
        """The scores of the "model", the "baseline" and any "comparator", over all targets.

        Each has "rmse", "mae" and "r2" (None for a constant target), or "accuracy" and "balanced
        accuracy" and, except for the baseline, "auc" and "log loss".
        """
        return {
            name: self._score_predictions(part) for name, part in self.get_predictions().items()
        }

    def compute_target_scores(self) -> dict[str, Scores]:
        """For each numeric target: also "bias", "slope", "sep", "rpd" and the others' RMSE."""
        result: dict[str, Scores] = {}
        for column, name in enumerate(self.target_names):
            rows = ~np.isnan(self.y_true[:, column])
            if not rows.any():
                continue
            y_true = self.y_true[rows, column, None]
            tables = {
                key: part.values[rows, column, None] for key, part in self.get_predictions().items()
            }
            y_pred, reference = tables.pop("model"), tables["baseline"] if self.has_curves else None
            scores = score_numbers(y_true, y_pred, reference)
            if reference is not None:  # The mean curve's own shape is no achievement.
                scores |= score_calibration((y_true - reference)[:, 0], (y_pred - reference)[:, 0])
            else:
                scores |= score_calibration(y_true[:, 0], y_pred[:, 0])
            others = {
                f"{key} rmse": score_numbers(y_true, table)["rmse"] for key, table in tables.items()
            }
            result[name] = scores | others
        return result

    def compute_class_scores(self) -> dict[str, Scores]:
        """For each class: "count", "precision", "recall", "f1", "auc" and "average precision"."""
        assert self.probabilities is not None
        rows = self.is_labeled
        y_true, y_pred = self.y_true[rows, 0], self.y_pred[rows, 0]
        return {
            str(label): score_one_class(y_true == label, y_pred == label, column.to_numpy()[rows])
            for label, column in self.probabilities.items()
        }

    def compute_confusion(self) -> pd.DataFrame:
        """Counts, with a row for each true class and a column for each predicted one."""
        rows = self.is_labeled
        counts = pd.crosstab(self.y_true[rows, 0].astype(str), self.y_pred[rows, 0].astype(str))
        names = counts.index.union(counts.columns).rename(None)
        return counts.reindex(index=names, columns=names, fill_value=0)

    def summarize_results(self) -> dict[str, Any]:
        """The count under "labelled", `compute_scores` and `summarize_details`."""
        return {"labelled": self.labeled_count} | self.compute_scores() | self.summarize_details()

    def summarize_details(self) -> dict[str, Any]:
        """The scores of the "targets", or of the "classes" with their "confusion"."""
        details: dict[str, Any] = {}
        if self.comparator is not None:
            details["comparator method"] = self.comparator_name
        if not self.is_classification:
            return details | {"targets": self.compute_target_scores()}
        confusion = self.compute_confusion().to_dict("index")
        return details | {"classes": self.compute_class_scores(), "confusion": confusion}

    def _score_predictions(self, predictions: Predictions) -> Scores:
        if not self.is_classification:
            reference = self.y_baseline if self.has_curves else None
            return score_numbers(self.y_true, predictions.values, reference)
        scores, rows = score_classes(self.y_true, predictions.values), self.is_labeled
        if predictions.probabilities is None:
            return scores
        return scores | score_probabilities(self.y_true[rows, 0], predictions.probabilities[rows])
