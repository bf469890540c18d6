"""The report's sections on classes."""

from collections.abc import Iterator

import numpy as np
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from pathlearn.report.panel import Panel, create_figure, tabulate_scores
from pathlearn.runtime.arrays import Array
from pathlearn.workflow.comparison import Evaluation
from pathlearn.workflow.diagnosis import Diagnosis
from pathlearn.workflow.scores import has_both_outcomes

_MAX_CONFUSION_CLASS_COUNT = 30
_MAX_CURVE_COUNT = 10
_LABELS_PER_CALIBRATION_BIN = 20
_MAX_CALIBRATION_BIN_COUNT = 10


def generate_class_panels(_: Diagnosis, evaluation: Evaluation) -> Iterator[Panel]:
    table = tabulate_scores(evaluation.compute_class_scores(), "class")
    yield Panel("Each class", "Each against all the others.", table=table)
    yield _build_confusion_panel(evaluation)
    if rankings := _select_rankings(evaluation):
        yield _build_ranking_panel(rankings)
        yield _build_calibration_panel(rankings)


def _build_confusion_panel(evaluation: Evaluation) -> Panel:
    table = evaluation.compute_confusion().iloc[
        :_MAX_CONFUSION_CLASS_COUNT, :_MAX_CONFUSION_CLASS_COUNT
    ]
    counts, names = table.to_numpy(), table.index.str[:24]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure, [ax] = create_figure(row_height=5)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        color = "white" if shares[row, column] > 0.5 else "black"
        ax.text(column, row, count or "", ha="center", va="center", color=color, size=8)
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right")
    ax.set_yticks(range(len(names)), names)
    ax.set(xlabel="predicted", ylabel="true")
    return Panel("Confusion matrix", "Counts, shaded by their share of the true class.", figure)


def _select_rankings(evaluation: Evaluation) -> dict[str, tuple[Array, Array]]:
    """For the commonest classes, or the rarer of two: which entries are in it, and how probably."""
    assert evaluation.probabilities is not None
    labels, table = (
        evaluation.y_true[evaluation.is_labeled, 0],
        evaluation.probabilities[evaluation.is_labeled],
    )
    masks = {label: labels == label for label in table.columns}
    classes = sorted(
        (c for c in masks if has_both_outcomes(masks[c])), key=lambda c: -masks[c].sum()
    )
    classes = classes[-1:] if len(masks) == 2 else classes[:_MAX_CURVE_COUNT]
    # Matplotlib hides a legend entry that starts with an underscore.
    return {
        f" {label}"[:24]: (masks[label], table[label].to_numpy().clip(0, 1)) for label in classes
    }


def _build_ranking_panel(rankings: dict[str, tuple[Array, Array]]) -> Panel:
    figure, [roc_ax, precision_ax] = create_figure(2)
    for name, (is_true, probabilities) in rankings.items():
        roc_ax.plot(*roc_curve(is_true, probabilities)[:2], label=name)
        precisions, recalls, _ = precision_recall_curve(
            is_true, probabilities, drop_intermediate=True
        )
        precision_ax.step(recalls, precisions, where="post")
    roc_ax.plot([0, 1], [0, 1], color="0.6", linewidth=1)
    roc_ax.set(xlabel="false positive rate", ylabel="true positive rate")
    roc_ax.legend(loc="lower right")
    precision_ax.set(xlabel="recall", ylabel="precision", ylim=(0, 1.03))
    return Panel(
        "ROC and precision-recall curves", "At every threshold of the probability.", figure
    )


def _build_calibration_panel(rankings: dict[str, tuple[Array, Array]]) -> Panel:
    figure, [ax] = create_figure()
    for name, (is_true, probabilities) in rankings.items():
        bin_count = int(
            np.clip(len(is_true) // _LABELS_PER_CALIBRATION_BIN, 2, _MAX_CALIBRATION_BIN_COUNT)
        )
        shares, means = calibration_curve(
            is_true, probabilities, n_bins=bin_count, strategy="uniform"
        )
        ax.plot(means, shares, "o-", label=name)
    ax.plot([0, 1], [0, 1], color="0.6", linewidth=1)
    ax.set(xlabel="predicted probability", ylabel="observed frequency")
    ax.legend(loc="upper left")
    return Panel(
        "Calibration", "Probabilities that mean what they say lie on the diagonal.", figure
    )
