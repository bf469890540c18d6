"""Scores of predicted numbers and classes. None stands for one that is undefined."""

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from pathlearn.predictors.prediction_sets import compute_log_losses
from pathlearn.runtime.arrays import Array

type Scores = dict[str, float | None]


def score_numbers(y_true: Array, y_pred: Array, y_reference: Array | None = None) -> Scores:
    """For tables (entries, targets). r² is against ``y_reference``, or each target's mean."""
    errors = pd.DataFrame(y_true - y_pred)
    if y_reference is None:
        variances = pd.DataFrame(y_true).var(ddof=0)
    else:
        variances = pd.DataFrame((y_true - y_reference) ** 2).mean()
    unexplained_fractions = (errors**2).mean() / variances.replace(0, np.nan)
    has_variance = unexplained_fractions.notna().any()
    return {
        "rmse": float(np.sqrt(np.nanmean(errors**2))),
        "mae": float(np.nanmean(errors.abs())),
        "r2": float(1 - unexplained_fractions.mean()) if has_variance else None,
    }


def score_calibration(y_true: Array, y_pred: Array) -> Scores:
    """For one target's labeled entries, with the errors ``e = y_pred - y_true``.

    "bias" is the mean of ``e``, "sep" its standard deviation, "rpd" is ``std(y_true) / sep``, and
    "slope" is that of the least-squares line of ``y_true`` on ``y_pred``, as in ISO 12099.
    """
    errors = y_pred - y_true
    if len(errors) < 2:
        return {"bias": float(errors.mean()), "slope": None, "sep": None, "rpd": None}
    covariance, sep = np.cov(y_pred, y_true), float(errors.std(ddof=1))
    return {
        "bias": float(errors.mean()),
        "slope": float(covariance[0, 1] / covariance[0, 0]) if np.ptp(y_pred) else None,
        "sep": sep,
        "rpd": float(y_true.std(ddof=1) / sep) if sep else None,
    }


def score_classes(y_true: Array, y_pred: Array) -> Scores:
    is_labeled = ~pd.isna(y_true)
    is_correct = pd.Series(y_true[is_labeled] == y_pred[is_labeled])
    recalls = is_correct.groupby(y_true[is_labeled], sort=False).mean()
    return {"accuracy": float(is_correct.mean()), "balanced accuracy": float(recalls.mean())}


def score_probabilities(labels: Array, probabilities: pd.DataFrame) -> Scores:
    """For labeled entries. "auc" is the mean over the classes, each against the rest."""
    is_true = labels[:, None] == probabilities.columns.to_numpy(object)
    table = probabilities.to_numpy()
    aucs = [
        roc_auc_score(mask, column)
        for mask, column in zip(is_true.T, table.T, strict=True)
        if has_both_outcomes(mask)
    ]
    return {
        "auc": float(np.mean(aucs)) if aucs else None,
        "log loss": float(compute_label_losses(labels, probabilities).mean()),
    }


def compute_label_losses(labels: Array, probabilities: pd.DataFrame) -> Array:
    """The log loss of each entry."""
    is_true = labels[:, None] == probabilities.columns.to_numpy(object)
    return compute_log_losses((probabilities.to_numpy() * is_true).sum(axis=1))


def score_one_class(is_true: Array, is_predicted: Array, probabilities: Array) -> Scores:
    hit_count, true_count, predicted_count = (
        int(mask.sum()) for mask in (is_true & is_predicted, is_true, is_predicted)
    )
    is_ranked = has_both_outcomes(is_true)
    return {
        "count": true_count,
        "precision": hit_count / predicted_count if predicted_count else None,
        "recall": hit_count / true_count if true_count else None,
        "f1": 2 * hit_count / (true_count + predicted_count) if true_count else None,
        "auc": float(roc_auc_score(is_true, probabilities)) if is_ranked else None,
        "average precision": float(average_precision_score(is_true, probabilities))
        if is_ranked
        else None,
    }


def has_both_outcomes(mask: Array) -> bool:
    return bool(mask.any() and not mask.all())
