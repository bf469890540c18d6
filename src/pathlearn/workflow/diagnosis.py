"""All that a report shows of a model on labeled data, as plain data."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pathlearn.data.paths import Paths
from pathlearn.data.ragged import Ragged
from pathlearn.errors import InputError
from pathlearn.predictors.intervals import InputNorm
from pathlearn.preprocessing.inputs import read_input
from pathlearn.preprocessing.label_tables import get_predict_options
from pathlearn.preprocessing.pairing import pair_labels
from pathlearn.runtime.arrays import Array, compute_offsets, concatenate_ranges
from pathlearn.selection.interval_calibration import AnyCalibration
from pathlearn.weights.weight import Weight
from pathlearn.workflow.comparison import Evaluation
from pathlearn.workflow.evaluation import FileEvaluation, evaluate_model
from pathlearn.workflow.intervals import compute_interval
from pathlearn.workflow.models import Estimator, Model, compute_outside_ratios, unwrap_model
from pathlearn.workflow.scores import compute_label_losses
from pathlearn.workflow.targets import tabulate_targets

_INTERVAL_LEVELS = (0.5, 0.8, 0.9, 0.95)
_LISTED_SAMPLE_COUNT = 10


@dataclass(frozen=True)
class Diagnosis:
    """The result of `diagnose_model`.

    Attributes
    ----------
    evaluation : Evaluation
    samples : Paths, or the first of the other inputs
    entries : data frame
        For each entry of ``evaluation``: its "sample" index and "id", the "time" of a point, the
        "norm" of its standardized input, and "outside", which is NaN if the model has none.
    intervals : dict
        For each level that the model supports, the lower and upper ends (entries, targets).
    importance : data frame or None
        From the model's ``compute_importance``.
    """

    evaluation: Evaluation
    samples: Ragged
    entries: pd.DataFrame
    intervals: dict[float, tuple[Array, Array]]
    covers_whole_samples: bool
    importance: pd.DataFrame | None

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """For the folds of a cross-validation, which have no intervals."""
        offsets = compute_offsets(np.array([len(part.samples) for part in parts]))
        entries = [
            part.entries.assign(sample=part.entries["sample"] + offset)
            for part, offset in zip(parts, offsets, strict=False)
        ]
        tables = [part.importance for part in parts if part.importance is not None]
        return replace(
            parts[0],
            evaluation=Evaluation.concatenate([part.evaluation for part in parts]),
            samples=type(parts[0].samples).concatenate([part.samples for part in parts]),
            entries=pd.concat(entries, ignore_index=True),
            importance=_average_importance(tables) if tables else None,
        )

    def compute_coverage(self) -> dict[float, float]:
        """At each level, the fraction of whole samples, or of a series' points, that is covered."""
        y_true = self.evaluation.y_true
        units = self.entries["sample"] if self.covers_whole_samples else self.entries.index
        rows = self.evaluation.is_labeled
        coverage = {}
        for level, (lower, upper) in self.intervals.items():
            is_covered = pd.Series(~((y_true < lower) | (y_true > upper)).any(axis=1))
            coverage[level] = float(is_covered[rows].groupby(np.asarray(units)[rows]).all().mean())
        return coverage

    def list_worst_samples(self, count: int = _LISTED_SAMPLE_COUNT) -> pd.DataFrame:
        """By their worst label: its log loss, or its error over its target's standard deviation."""
        evaluation = self.evaluation
        y_true, rows = evaluation.y_true, np.arange(len(self.entries))
        if evaluation.probabilities is None:
            spreads = pd.DataFrame(y_true).std(ddof=0).replace(0, 1).to_numpy()
            losses = np.nan_to_num(np.abs(y_true - evaluation.y_pred) / spreads, nan=-1)
        else:
            losses = compute_label_losses(y_true[:, 0], evaluation.probabilities)[:, None]
        columns = losses.argmax(axis=1)
        table = self.entries.assign(
            true=y_true[rows, columns], predicted=evaluation.y_pred[rows, columns]
        )
        if y_true.shape[1] > 1:
            table.insert(2, "target", np.array(evaluation.target_names)[columns])
        return _list_top_samples(
            table, np.where(evaluation.is_labeled, losses.max(axis=1), np.nan), count
        )

    def list_strangest_samples(self, count: int = _LISTED_SAMPLE_COUNT) -> pd.DataFrame:
        """By "outside": above 1, the input is unlike the training inputs."""
        return _list_top_samples(self.entries, self.entries["outside"].to_numpy(), count)

    def summarize_results(self) -> dict[str, Any]:
        """What ``pathlearn evaluate --json`` prints."""
        return self.evaluation.summarize_results() | self.summarize_findings()

    def summarize_findings(self) -> dict[str, Any]:
        """The "coverage", the "worst" and "strangest" samples and the "importance"."""
        result: dict[str, Any] = {}
        if self.intervals:
            result["coverage"] = {
                str(level): share for level, share in self.compute_coverage().items()
            }
        tables = {
            "worst": self.list_worst_samples(),
            "strangest": self.list_strangest_samples(),
            "importance": self.importance,
        }
        return result | {
            name: _list_records(table) for name, table in tables.items() if table is not None
        }


def diagnose_model(model: Model, X: Any, y: Any, *, importance: bool = True) -> Diagnosis:
    """`evaluate_model`, with interval coverage, the worst and strangest samples, and importance.

    ``importance`` takes about a hundred predictions of up to 1,000 samples.
    """
    estimator, metadata = unwrap_model(model)
    y = pair_labels(X, y)
    evaluation = evaluate_model(model, X, y)
    return diagnose_estimator(estimator, metadata.calibration, X, y, evaluation, importance)


def diagnose_file_evaluation(
    model: Model, result: FileEvaluation, *, importance: bool = True
) -> Diagnosis:
    """`diagnose_model` for a result of `evaluate_file`: of the first part, if there are several."""
    estimator, metadata = unwrap_model(model)
    return diagnose_estimator(
        estimator, metadata.calibration, result.X, result.y, result.first_part, importance
    )


def diagnose_estimator(
    estimator: Estimator,
    calibration: AnyCalibration | None,
    X: Any,
    y: Any,
    evaluation: Evaluation,
    has_importance: bool,
) -> Diagnosis:
    batch = read_input(X, estimator.causal)
    samples = batch.samples
    intervals = {}
    for level in () if evaluation.is_classification else _INTERVAL_LEVELS:
        with suppress(InputError):  # The model does not support this level.
            options = get_predict_options(y, estimator.causal)
            lower, upper = compute_interval(estimator, calibration, X, level, **options)
            intervals[level] = (
                tabulate_targets(X, lower, estimator.causal),
                tabulate_targets(X, upper, estimator.causal),
            )
    table = None
    if has_importance and (len(samples) > 1 or estimator.causal):
        # These classes are spelled as the model's.
        labels = batch.shape_rows(evaluation.y_true[:, 0]) if evaluation.is_classification else y
        table = estimator.compute_importance(X, labels)
        if table["target"].nunique() == len(evaluation.target_names):
            table["target"] = np.resize(evaluation.target_names, len(table))
    covers_whole_samples = calibration is not None and not calibration.is_series
    entries = _tabulate_entries(estimator, X, samples, y)
    return Diagnosis(evaluation, samples, entries, intervals, covers_whole_samples, table)


def _tabulate_entries(estimator: Estimator, X: Any, samples: Ragged, y: Any) -> pd.DataFrame:
    target_paths = samples if estimator.causal else y
    has_points = isinstance(target_paths, Paths)
    lengths = target_paths.lengths if has_points else np.ones(len(samples), int)
    indices = np.arange(len(samples)).repeat(lengths)
    entries = pd.DataFrame(
        {"sample": indices, "id": indices if samples.ids is None else samples.ids[indices]}
    )
    if isinstance(target_paths, Paths):
        entries["time"] = (
            concatenate_ranges(0, lengths) if target_paths.times is None else target_paths.times
        )
    preprocessor = estimator.predictor_.preprocessor
    input_norm = InputNorm(preprocessor, Weight(), is_series=False)
    entries["norm"] = input_norm.compute_entry_norms(
        preprocessor.transform(X), compute_offsets(lengths)
    )
    ratios = compute_outside_ratios(estimator, X)
    entries["outside"] = np.nan
    if ratios is not None:
        entries["outside"] = ratios if estimator.causal else ratios[indices]
    return entries


def _list_top_samples(entries: pd.DataFrame, keys: Array, count: int) -> pd.DataFrame:
    """Each sample appears once, with its entry of the largest key. A NaN key is left out."""
    order = pd.Series(keys).dropna().sort_values(ascending=False, kind="stable").index
    table = entries.iloc[order].drop_duplicates("sample").head(count)
    return table.drop(columns=["sample", "norm"]).reset_index(drop=True)


def _average_importance(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Folds may have slightly different intervals, which pair by their order."""
    if len(tables) == 1 or any(not table["kind"].equals(tables[0]["kind"]) for table in tables):
        return tables[0]
    values = np.array([table["importance"] for table in tables])
    return tables[0].assign(importance=values.mean(axis=0), std=values.std(axis=0))


def _list_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = (
        table.astype(object).where(table.notna(), None).to_dict("records")
    )
    return records
