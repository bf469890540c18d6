"""The report's sections on single samples, and on the parts of the input that matter."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pathlearn.data.paths import Paths
from pathlearn.data.ragged import Ragged
from pathlearn.io.formatting import format_value
from pathlearn.report import plot
from pathlearn.report.panel import MAX_PLOTTED_TARGET_COUNT, Panel, create_figure
from pathlearn.runtime.arrays import Array
from pathlearn.workflow.diagnosis import Diagnosis

_MAX_CHANNEL_COUNT = 6


def generate_sample_panels(diagnosis: Diagnosis, time_name: str) -> Iterator[Panel]:
    caption = "By their largest error, relative to each target's spread."
    if diagnosis.evaluation.is_classification:
        caption = "By how improbable the model found the true class."
    yield Panel(
        "The worst samples", caption, table=diagnosis.list_worst_samples().dropna(axis=1, how="all")
    )
    if len(strangest := diagnosis.list_strangest_samples()):
        share = (diagnosis.entries["outside"] > 1).mean()
        caption = f"Above 1, an input is unlike the training inputs. {share:.1%} of them are."
        yield Panel("The strangest samples", caption, table=strangest)
    if diagnosis.importance is not None:
        yield from _generate_importance_panels(diagnosis, diagnosis.importance, time_name)
    yield _build_samples_panel(diagnosis, time_name)
    yield _build_error_by_norm_panel(diagnosis)


def _generate_importance_panels(
    diagnosis: Diagnosis, table: pd.DataFrame, time_name: str
) -> Iterator[Panel]:
    targets = table["target"].unique()[:MAX_PLOTTED_TARGET_COUNT]
    error_name = "log loss" if diagnosis.evaluation.is_classification else "RMSE"
    label = f"increase in {error_name}"
    caption = f"How much the {error_name} grows when that part of the input is exchanged."
    if (
        isinstance(diagnosis.samples, Paths)
        and getattr(diagnosis.samples.times, "dtype", np.dtype(float)).kind in "mM"
    ):
        time_name = f"{time_name}, in days"
    for shows_intervals, heading in ((False, "Channels and covariates"), (True, "Intervals")):
        if table.loc[(table["kind"] == "interval") == shows_intervals, "name"].nunique() < 2:
            continue
        figure, axes = create_figure(len(targets))
        for ax, target in zip(axes, targets, strict=True):
            plot.importance(table, shows_intervals, target, ax)
            ax.set_title(str(target)[:40], size=10)
            ax.set(
                **{"xlabel": time_name, "ylabel": label} if shows_intervals else {"xlabel": label}
            )
        yield Panel(f"Importance: {heading.lower()}", caption, figure)


def _build_samples_panel(diagnosis: Diagnosis, time_name: str) -> Panel:
    entries, evaluation = diagnosis.entries, diagnosis.evaluation
    labeled_samples = entries.loc[evaluation.is_labeled, "sample"].unique()
    sample_indices = np.unique(labeled_samples[[0, (len(labeled_samples) - 1) // 2, -1]])
    figure, axes = create_figure(len(sample_indices), 3.4)
    for ax, index in zip(axes, sample_indices, strict=True):
        rows = np.flatnonzero(entries["sample"] == index)
        title = str(entries["id"].iloc[rows[0]])[:30]
        if "time" in entries:
            _draw_target_curve(ax, diagnosis, rows)
        else:
            _draw_input(ax, diagnosis.samples[[index]])
            title += _format_prediction(diagnosis, rows[0])
        ax.set_title(title, size=9)
        ax.set_xlabel(time_name if isinstance(diagnosis.samples, Paths) else "")
        ax.tick_params(axis="x", labelrotation=30, labelsize=8)
    caption = f"The first, a middle and the last sample, with {evaluation.target_names[0]}."
    return Panel("Samples", caption, figure)


def _draw_input(ax: Axes, sample: Ragged) -> None:
    if not isinstance(sample, Paths):
        if sample.n_channels > 1:
            ax.scatter(sample.values[:, 0], sample.values[:, 1], s=6)
        else:
            ax.hist(sample.values[:, 0])
        return
    times = np.arange(len(sample.values)) if sample.times is None else plot.get_axis_times(sample)
    for channel, values in enumerate(sample.values.T[:_MAX_CHANNEL_COUNT]):
        is_observed = ~np.isnan(values)
        label = f" {sample.channels[channel]}"[:20] if sample.channels else None
        ax.plot(
            times[is_observed],
            values[is_observed],
            ".-" if len(values) < 60 else "-",
            lw=1,
            label=label,
        )
    if sample.channels:
        ax.legend(fontsize=7)


def _format_prediction(diagnosis: Diagnosis, row: int) -> str:
    """The label, the prediction and the widest interval."""
    y_true, y_pred = diagnosis.evaluation.y_true[row, 0], diagnosis.evaluation.y_pred[row, 0]
    text = f"\ntrue {format_value(y_true)[:20]}\npredicted {format_value(y_pred)[:20]}"
    if diagnosis.intervals:
        level = max(diagnosis.intervals)
        lower, upper = diagnosis.intervals[level]
        text += f"\n{level:.0%}: {lower[row, 0]:.4g} to {upper[row, 0]:.4g}"
    return text


def _draw_target_curve(ax: Axes, diagnosis: Diagnosis, rows: Array) -> None:
    evaluation = diagnosis.evaluation
    first, last = rows[evaluation.is_labeled[rows]][[0, -1]]
    span = slice(first, last + 1)
    times = diagnosis.entries["time"].to_numpy()[span]
    times = times / np.timedelta64(1, "D") if times.dtype.kind == "m" else times
    y_true, y_pred = evaluation.y_true[span, 0], evaluation.y_pred[span, 0]
    is_labeled = ~pd.isna(y_true)
    if evaluation.is_classification:
        y_true, y_pred = y_true.astype(str), y_pred.astype(str)
    if diagnosis.intervals:
        level = max(diagnosis.intervals)
        lower, upper = (ends[span, 0] for ends in diagnosis.intervals[level])
        ax.fill_between(times, lower, upper, alpha=0.25, lw=0, label=f"{level:.0%} band")
    ax.plot(times, y_pred, label="prediction", lw=1.2)
    ax.plot(times[is_labeled], y_true[is_labeled], color="black", label="true", lw=1)
    ax.legend(fontsize=8)


def _build_error_by_norm_panel(diagnosis: Diagnosis) -> Panel:
    evaluation = diagnosis.evaluation
    is_labeled = ~pd.isna(evaluation.y_true)
    y_true = evaluation.y_true[is_labeled]
    norms = diagnosis.entries["norm"].to_numpy()[np.nonzero(is_labeled)[0]]
    bins = np.array_split(norms.argsort(kind="stable"), int(np.clip(len(norms) // 10, 1, 8)))
    bin_centers = [norms[indices].mean() for indices in bins]
    figure, [ax] = create_figure()
    for name, predictions in evaluation.get_predictions().items():
        y_pred = predictions.values[is_labeled]
        losses = y_true != y_pred if evaluation.is_classification else (y_true - y_pred) ** 2
        mean_losses = np.array([losses[indices].mean() for indices in bins])
        errors = mean_losses if evaluation.is_classification else np.sqrt(mean_losses)
        ax.plot(bin_centers, errors, "o-", label=name)
    ylabel = "error rate" if evaluation.is_classification else "RMSE"
    ax.set(xlabel="norm of the standardised input", ylabel=ylabel, ylim=0)
    ax.legend()
    caption = "Groups of equal counts, from the calmest inputs to the wildest."
    return Panel("Error by size of input", caption, figure)
