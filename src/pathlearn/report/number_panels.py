"""The report's sections on numeric targets."""

from collections.abc import Iterator

import numpy as np

from pathlearn.report import plot
from pathlearn.report.panel import MAX_PLOTTED_TARGET_COUNT, Panel, create_figure, tabulate_scores
from pathlearn.runtime.arrays import Array
from pathlearn.workflow.comparison import Evaluation
from pathlearn.workflow.diagnosis import Diagnosis

_MAX_POINT_COUNT = 5_000


def generate_number_panels(diagnosis: Diagnosis, evaluation: Evaluation) -> Iterator[Panel]:
    caption = (
        "Bias is the mean of predicted minus measured, and SEP its standard deviation. Slope is "
        "that of measured on predicted. RPD is the measured values' standard deviation over SEP."
    )
    yield Panel(
        "Each target", caption, table=tabulate_scores(evaluation.compute_target_scores(), "target")
    )
    points = _select_points(evaluation)
    yield _build_scatter_panel(points)
    yield _build_residual_panel(points)
    yield _build_coverage_panel(diagnosis)


def _select_points(evaluation: Evaluation) -> dict[str, tuple[Array, Array]]:
    """Some labels and predictions of each target that has any."""
    points = {}
    for column, name in enumerate(evaluation.target_names[:MAX_PLOTTED_TARGET_COUNT]):
        rows = np.flatnonzero(~np.isnan(evaluation.y_true[:, column]))
        rows = rows[:: len(rows) // _MAX_POINT_COUNT + 1]
        if len(rows):
            points[name[:40]] = evaluation.y_true[rows, column], evaluation.y_pred[rows, column]
    return points


def _build_scatter_panel(points: dict[str, tuple[Array, Array]]) -> Panel:
    figure, axes = create_figure(max(len(points), 1))
    for ax, (name, (y_true, y_pred)) in zip(axes, points.items(), strict=False):
        plot.predicted_against_true(y_true, {"model": y_pred}, ax)
        ax.set(xlabel=f"measured {name}", ylabel=f"predicted {name}")
    return Panel("Predicted against measured", "A perfect model lies on the diagonal.", figure)


def _build_residual_panel(points: dict[str, tuple[Array, Array]]) -> Panel:
    figure, axes = create_figure(max(len(points), 1), 3.0)
    for ax, (name, (y_true, y_pred)) in zip(axes, points.items(), strict=False):
        ax.scatter(y_pred, y_pred - y_true, s=14)
        ax.axhline(0, color="0.6", linewidth=1, zorder=0)
        ax.set(xlabel=f"predicted {name}", ylabel="predicted minus measured")
    return Panel("Residuals", "A trend or a fan shows where the model is weaker.", figure)


def _build_coverage_panel(diagnosis: Diagnosis) -> Panel:
    heading, coverage = "Interval coverage", diagnosis.compute_coverage()
    if not coverage:
        caption = "Coverage needs a model with intervals, and data that did not calibrate them."
        return Panel(heading, caption)
    figure, [ax] = create_figure()
    ax.plot([0.45, 1], [0.45, 1], color="0.6", linewidth=1)
    ax.plot(list(coverage), list(coverage.values()), "o-")
    ax.set(xlabel="stated level", ylabel="share covered")
    unit = "samples, each as a whole" if diagnosis.covers_whole_samples else "labelled values"
    level = max(coverage)
    return Panel(
        heading, f"The {level:.0%} intervals cover {coverage[level]:.1%} of the {unit}.", figure
    )
