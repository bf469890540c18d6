"""The forecasts of a backtest, with their scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pathlearn.runtime.arrays import Array
from pathlearn.workflow.scores import Scores, score_classes, score_numbers
from pathlearn.workflow.tables import label_columns


@dataclass(frozen=True, repr=False)
class Backtest:
    """The result of `run_backtest`. A row is a point or a window after the initial window.

    Attributes
    ----------
    keys : data frame (rows, 1 or 2)
        The id of each row's series or window, if it has one, and its time.
    series_indices : array (rows,)
    y_true : array (rows, targets)
        Rows without a label have forecasts, and are not scored.
    predictions : dict of arrays (rows, targets)
        Those of the "model", the "mean", the "last value" and the "autoregression". For classes,
        the baselines forecast each class's indicator, and the largest wins.
    interval : (lower, upper), each (rows, targets), or None
    level : float or None
    horizon : int
        As given, or as inferred.
    fit_count : int
    """

    keys: pd.DataFrame
    series_indices: Array
    y_true: Array
    predictions: dict[str, Array]
    interval: tuple[Array, Array] | None
    level: float | None
    horizon: int
    fit_count: int
    is_classification: bool
    target_names: tuple[str, ...] = ()

    @property
    def forecasts(self) -> pd.DataFrame:
        """The keys, ``actual``, ``prediction``, any ``lower`` and ``upper``, and the baselines."""
        tables = {"actual": self.y_true, "prediction": self.predictions["model"]}
        if self.interval is not None:
            tables |= {"lower": self.interval[0], "upper": self.interval[1]}
        for name, table in self.predictions.items():
            if name != "model":
                tables[name.replace(" ", "_")] = table
        frames = [label_columns(table, name, self.target_names) for name, table in tables.items()]
        return pd.concat([self.keys, *frames], axis=1)

    @property
    def scores(self) -> pd.DataFrame:
        """A row for the model and for each baseline, with the scores of `evaluate_model`."""
        return pd.DataFrame.from_dict(self._compute_scores(), orient="index")

    @property
    def coverage(self) -> float | None:
        """The fraction of the labeled rows whose intervals hold all their targets."""
        if self.interval is None:
            return None
        is_missed = ((self.y_true < self.interval[0]) | (self.y_true > self.interval[1])).any(
            axis=1
        )
        return float(1 - is_missed[self._find_labeled_rows()].mean())

    @property
    def mean_width(self) -> float | None:
        """Of the intervals, over all rows and targets."""
        return None if self.interval is None else float(np.subtract(*self.interval[::-1]).mean())

    def summarize_results(self) -> dict[str, Any]:
        """What ``pathlearn backtest`` prints."""
        summary: dict[str, Any] = {
            "forecasts": len(self.y_true),
            "labelled": int(self._find_labeled_rows().sum()),
            "fits": self.fit_count,
            "horizon": self.horizon,
            **self._compute_scores(),
        }
        if self.interval is not None:
            summary["intervals"] = {
                "level": self.level,
                "coverage": self.coverage,
                "mean width": self.mean_width,
            }
        return summary

    def _compute_scores(self) -> dict[str, Scores]:
        score = score_classes if self.is_classification else score_numbers
        return {name: score(self.y_true, y_pred) for name, y_pred in self.predictions.items()}

    def _find_labeled_rows(self) -> Array:
        return np.asarray(~pd.isna(self.y_true).all(axis=1))

    def __repr__(self) -> str:
        text = f"Backtest of {len(self.y_true)} forecasts, horizon {self.horizon}\n{self.scores}"
        if self.interval is not None:
            text += f"\ncoverage {self.coverage:.3f} at level {self.level}"
        return text
