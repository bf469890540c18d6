"""The demo's figures."""

from dataclasses import dataclass, field
from pathlib import Path

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pathlearn.data.paths import Paths
from pathlearn.datasets.paper import PUBLISHED_RMSE, PaperExperiment
from pathlearn.report import plot
from pathlearn.runtime.arrays import Array
from pathlearn.workflow.models import Estimator, is_network

_PLOTTED_SAMPLE_COUNT = 3


@dataclass
class TargetResult:
    """The models of one target by name, and their results on the test paths."""

    target: str
    models: dict[str, Estimator]
    fit_seconds: dict[str, float] = field(default_factory=dict)
    predictions: dict[str, Array] = field(default_factory=dict)
    rmse_by_sample_count: dict[int, float] = field(default_factory=dict)  # Of the signature model.


def save_paper_figures(
    experiment: PaperExperiment, results: list[TargetResult], directory: Path
) -> list[Path]:
    """Sample paths with their targets and predictions, and learning curves."""
    return [
        _save_figure(_draw_predictions(experiment, results), directory / "fits.png"),
        _save_figure(_draw_learning_curves(results), directory / "learning-curves.png"),
    ]


def save_tecator_figure(spectra: Paths, y_true: Array, y_pred: Array, directory: Path) -> Path:
    """The test spectra, and predicted against true fat content."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    spectra_ax, scatter_ax = figure.subplots(1, 2)
    spectra_ax.set_prop_cycle(color=colormaps["viridis"](y_true / y_true.max()))
    plot.paths(spectra, ax=spectra_ax, linewidth=1)
    spectra_ax.set(
        xlabel="wavelength (nm)", ylabel="absorbance", title="Test spectra (lighter: more fat)"
    )
    plot.predicted_against_true(y_true, {"FNNRegressor()": y_pred}, scatter_ax).set_title("Fat (%)")
    return _save_figure(figure, directory / "tecator.png")


def _draw_predictions(experiment: PaperExperiment, results: list[TargetResult]) -> Figure:
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    grid = figure.subplots(len(results), _PLOTTED_SAMPLE_COUNT)
    for result, axes in zip(results, grid, strict=True):
        _, y_test = experiment.targets[result.target]
        for sample_index, ax in enumerate(axes):
            plot.path_fits(experiment.test, y_test, result.predictions, sample_index, ax)
            ax.get_legend().remove()
        axes[0].set_ylabel(result.target)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def _draw_learning_curves(results: list[TargetResult]) -> Figure:
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    for result, axes in zip(results, figure.subplots(len(results), 3), strict=True):
        networks = {name: model for name, model in result.models.items() if is_network(model)}
        for ax, (name, model) in zip(axes, networks.items(), strict=False):
            if len(model.history_):
                plot.learning_curve(model, ax).set_title(f"{result.target}: {name}")
        _draw_rmse_by_sample_count(axes[-1], result)
    return figure


def _draw_rmse_by_sample_count(ax: Axes, result: TargetResult) -> None:
    sample_counts = list(result.rmse_by_sample_count)
    ax.semilogx(sample_counts, list(result.rmse_by_sample_count.values()), "o-", label="test")
    ticks = sample_counts[1::2]
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.minorticks_off()
    ax.axhline(PUBLISHED_RMSE[result.target]["signature"], color="0.5", ls="--", label="paper")
    ax.set(xlabel="training paths", ylabel="RMSE", title=f"{result.target}: signature")
    ax.legend()


def _save_figure(figure: Figure, file: Path) -> Path:
    figure.savefig(file, dpi=100)
    return file
