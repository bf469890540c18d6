"""Figures. Each function draws on the axes that it is given, or on new ones, and returns them."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from matplotlib.axes import Axes
lazy import pandas as pd
lazy from matplotlib import pyplot  # It selects a GUI backend, which given axes do not need.

from pathlearn.data.paths import Paths, as_paths
from pathlearn.data.timestamps import get_timestamp_kind
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array
from pathlearn.weights import errors
lazy from pathlearn.estimators.network import FNNRegressor
lazy from pathlearn.estimators.network_mixin import NetworkMixin
lazy from pathlearn.preprocessing.curve_target import CurveTarget
lazy from pathlearn.workflow.backtest_result import Backtest

__all__ = [
    "backtest",
    "bands",
    "convergence",
    "densities",
    "error_profile",
    "importance",
    "learning_curve",
    "path_fits",
    "paths",
    "predicted_against_true",
    "readouts",
]

_MAX_BAR_COUNT = 15


def paths(X: Any, channel: int | tuple[int, int] = 0, ax: Axes | None = None, **style: Any) -> Axes:
    """A ``channel`` of each path against time, or a pair of channels in the plane.

    ``style`` goes to Matplotlib's ``plot``.
    """
    ax = _resolve_axes(ax)
    samples = _read_paths(X)
    for times, x in zip(samples.split(get_axis_times(samples)), samples, strict=True):
        coordinates = x.T[list(channel)] if isinstance(channel, tuple) else (times, x[:, channel])
        ax.plot(*coordinates, **style)
        style.pop("label", None)
    return ax


def path_fits(
    X: Any, y: Any, fits: Mapping[str, Any], sample: int = 0, ax: Axes | None = None
) -> Axes:
    """One path of ``X`` with its causal target ``y``, and each named prediction in ``fits``."""
    ax = _resolve_axes(ax)
    path = _read_paths(X)[[sample]]
    times = get_axis_times(path)
    ax.plot(times, path.values, color="0.7", linewidth=1)[0].set_label("path")
    ax.plot(times, y[sample], color="black", linewidth=2, label="target")
    for name, y_pred in fits.items():
        ax.plot(times, y_pred[sample], linewidth=1.3, label=name)
    ax.set_xlabel("time")
    ax.legend()
    return ax


def learning_curve(model: NetworkMixin, ax: Axes | None = None) -> Axes:
    """The training and validation losses of a fitted network, along its run of Adam."""
    if not len(model.history_):
        raise InputError('This model was solved in closed form. Fit it with solver="adam".')
    ax = _resolve_axes(ax)
    steps, training_losses, validation_losses = model.history_.T
    ax.semilogy(steps, training_losses, label="training")
    ax.semilogy(steps, validation_losses, label="validation")
    ax.set(xlabel="step", ylabel="loss, on the standardised target")
    ax.legend()
    return ax


def predicted_against_true(
    y: Any,
    fits: Mapping[str, Any],
    ax: Axes | None = None,
    *,
    interval: tuple[Any, Any] | None = None,
) -> Axes:
    """Each named prediction in ``fits`` against ``y``, with the diagonal and any (low, high)."""
    ax = _resolve_axes(ax)
    if interval is not None:
        ax.vlines(y, *interval, alpha=0.4, label="interval")
    for name, y_pred in fits.items():
        ax.scatter(y, y_pred, s=14, label=name)
    mean = float(np.nanmean(y))
    ax.axline((mean, mean), slope=1, color="0.6", linewidth=1, zorder=0)
    ax.set(xlabel="true", ylabel="predicted")
    ax.legend()
    return ax


def importance(
    table: pd.DataFrame, intervals: bool = False, target: Any = None, ax: Axes | None = None
) -> Axes:
    """The largest channels and covariates of ``compute_importance``, or its ``intervals`` in order.

    ``target`` is one of the table's, by default the first.
    """
    ax = _resolve_axes(ax)
    target = table["target"].iloc[0] if target is None else target
    rows = table[(table["target"] == target) & ((table["kind"] == "interval") == intervals)]
    if rows.empty:
        raise InputError(f"The table has no such rows for target={target!r}. Choose others.")
    if intervals:
        widths = rows["stop"] - rows["start"]
        centers = rows["start"] + widths / 2
        ax.bar(
            centers, rows["importance"], widths.replace(0, widths.max() or 0.8), yerr=rows["std"]
        )
        ax.set(xlabel="time", ylabel="increase in error")
        return ax
    rows = rows.nlargest(_MAX_BAR_COUNT, "importance")[::-1]
    ax.barh(
        range(len(rows)), rows["importance"], xerr=rows["std"], tick_label=rows["name"].str[:40]
    )
    ax.set(xlabel="increase in error")
    return ax


def bands(
    X: Any, y: Any, fit: Any, low: Any, high: Any, sample: int = 0, ax: Axes | None = None
) -> Axes:
    """One path's causal target ``y``, with its prediction ``fit`` and the band around it."""
    ax = _resolve_axes(ax)
    times = get_axis_times(_read_paths(X)[[sample]])
    ax.fill_between(times, low[sample], high[sample], alpha=0.25, linewidth=0, label="band")
    return path_fits(X, y, {"prediction": fit}, sample, ax)


def backtest(result: Backtest, series: int = 0, target: int = 0, ax: Axes | None = None) -> Axes:
    """One series' labels, forecasts and intervals from `run_backtest`, with the scores of all."""
    ax = _resolve_axes(ax)
    series_indices = np.unique(result.series_indices)
    rows = np.flatnonzero(result.series_indices == series_indices[series])
    rows = rows[result.keys.iloc[rows, -1].argsort()]
    times, y_true = result.keys.iloc[rows, -1].to_numpy(), result.y_true[rows, target]
    y_pred = result.predictions["model"][rows, target]
    is_labeled, style = ~pd.isna(y_true), "-"
    if result.is_classification:
        y_true, y_pred, style = y_true.astype(str), y_pred.astype(str), "."
    if result.interval is not None:
        lower, upper = (ends[rows, target] for ends in result.interval)
        label = f"{result.level:.0%} interval, covering {result.coverage:.1%}"
        ax.fill_between(times, lower, upper, alpha=0.25, linewidth=0, label=label)
    ax.plot(times[is_labeled], y_true[is_labeled], style, color="black", lw=0.8, label="actual")
    ax.plot(times, y_pred, style, lw=1.2, markersize=3, label="forecast")
    scores = result.scores.iloc[:, 0]
    entries = ", ".join(f"{name} {score:.3g}" for name, score in scores.items())
    ax.set_title(f"{scores.name}: {entries}", size=10)
    ax.set_xlabel(result.keys.columns[-1], parse_math=False)
    ax.legend()
    return ax


def error_profile(y: Any, fits: Mapping[str, Any], log_psi: Any, ax: Axes | None = None) -> Axes:
    """The RMSE of each named prediction by the size of its input; see `pathlearn.error_profile`."""
    ax = _resolve_axes(ax)
    for name, y_pred in fits.items():
        profile = errors.error_profile(y, y_pred, log_psi)
        ax.plot(profile.log_psi, profile.rmse, "o-", label=name)
    ax.set(xlabel="log psi of the input", ylabel="RMSE")
    ax.legend()
    return ax


class Approximation(Protocol):
    """The result of `approximate`."""

    rounds_: list[dict[str, float]]


def convergence(model: Approximation, ax: Axes | None = None) -> Axes:
    """The weighted sup error against the model's size, for the result of `approximate`."""
    ax = _resolve_axes(ax)
    sizes = [entry["size"] for entry in model.rounds_]
    sup_errors = [entry["error"] for entry in model.rounds_]
    ax.loglog(sizes, sup_errors, "o-")
    ax.set_xticks(sizes, list(map(str, sizes)))
    ax.set_xticks([], minor=True)
    ax.set(xlabel="size of the model", ylabel="weighted sup error")
    return ax


def densities(
    model: NetworkMixin,
    family: str | None = None,
    neurons: int = 6,
    channel: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The functions that a fitted network's strongest neurons integrate ``channel`` against.

    ``family`` is a key of ``model.densities()``, by default the first. On a 2-D field the one
    strongest density is drawn as a contour plot.
    """
    by_family = model.densities()
    name = family or next(iter(by_family), "integral")
    if name not in by_family:
        raise InputError(
            f"The model has densities for {list(by_family)}, not for {name!r}. Choose one of "
            'them, or fit with family="integral".'
        )
    ax = _resolve_axes(ax)
    positions, values = by_family[name]
    neuron_indices = _select_strongest_neurons(model, neurons)
    if name.startswith("integral") and positions.shape[1] > 1:
        if positions.shape[1] > 2:
            raise InputError("Only 2-D fields can be plotted. Use model.densities().")
        contours = ax.tricontourf(
            positions[:, 0],
            positions[:, 1],
            values[neuron_indices[0], :, channel],
            20,
            cmap="RdBu_r",
        )
        ax.figure.colorbar(contours, ax=ax)
        return ax
    x = positions[:, channel if name.startswith("occupation") else 0]
    ax.plot(x, values[neuron_indices, :, channel].T)
    x_labels = {"integral": "time", "occupation": "level", "memory": "lag"}
    ax.set(xlabel=x_labels[name.split()[0]], ylabel="density")
    return ax


def readouts(
    model: FNNRegressor, neurons: int = 6, channel: int = 0, ax: Axes | None = None
) -> Axes:
    """The curves that the strongest neurons of a fitted curve-valued network add up."""
    if not isinstance(model.predictor_.target, CurveTarget):
        raise InputError("This model's outputs are not curves. Use model.readouts() for numbers.")
    ax = _resolve_axes(ax)
    curves = model.readouts()
    neuron_indices = _select_strongest_neurons(model, neurons)
    ax.plot(curves.shared_clock(), np.asarray(curves)[neuron_indices, :, channel].T)
    ax.set(xlabel="time", ylabel="readout")
    return ax


def get_axis_times(paths: Paths) -> Any:
    """Dates as they are, and all other timestamps as numbers."""
    return paths.times if get_timestamp_kind(paths.times) == "dates" else paths.clock()


def _read_paths(X: Any) -> Paths:
    return as_paths(X, "X", "samples", gaps=True)[0]


def _select_strongest_neurons(model: NetworkMixin, count: int) -> Array:
    strengths = model.strengths()
    return np.argsort(-strengths)[: min(count, max(1, np.count_nonzero(strengths)))]


def _resolve_axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    return pyplot.subplots(layout="constrained")[1]
