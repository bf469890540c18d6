"""The demo: the paper's experiment, and real spectra."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from pathlearn import FNNRegressor, SignatureRegressor, Weight, datasets, rmse
from pathlearn.cli.messages import open_progress_bars
from pathlearn.datasets.paper import PUBLISHED_RMSE, PaperExperiment
from pathlearn.datasets.tecator import PUBLISHED_FAT_RMSE
from pathlearn.report.demo_figures import TargetResult, save_paper_figures, save_tecator_figure
from pathlearn.selection.progress import Progress
from pathlearn.workflow.callbacks import StageCallback
from pathlearn.workflow.models import Estimator


def run_demo(quick: bool, output_directory: Path, seed: int) -> None:
    """Print results to standard output and progress to standard error, and save the figures."""
    files = _run_paper_experiment(quick, output_directory, seed)
    files.append(_run_tecator_experiment(output_directory, seed))
    print("Pictures:", *files, sep="\n  ")


def _run_paper_experiment(quick: bool, output_directory: Path, seed: int) -> list[Path]:
    experiment = datasets.paper_experiment(1_000 if quick else 50_000, random_state=seed)
    with open_progress_bars() as add_bar:
        results = [
            _fit_target(experiment, target, quick, seed, add_bar) for target in experiment.targets
        ]
    Console().print(_build_paper_table(experiment, results))
    return save_paper_figures(experiment, results, output_directory)


def _run_tecator_experiment(output_directory: Path, seed: int) -> Path:
    X_train, y_train = datasets.load_tecator("train")
    X_test, y_test = datasets.load_tecator("test")
    model = FNNRegressor(random_state=seed)
    with open_progress_bars() as add_bar:
        seconds = _time_fit(model, X_train, y_train, add_bar("Tecator"))
    y_pred = model.predict(X_test)
    table = Table("Model", "Test RMSE", "Fit", title="Tecator: fat (%) from 43 test spectra")
    table.add_row(
        "FNNRegressor()", f"{rmse(y_test, y_pred):.2f}", f"{seconds:.1f} s", end_section=True
    )
    for name, error in PUBLISHED_FAT_RMSE.items():
        table.add_row(name, f"{error:.2f}")
    Console().print(table)
    return save_tecator_figure(X_test, y_test, y_pred, output_directory)


def _fit_target(
    experiment: PaperExperiment, target: str, quick: bool, seed: int, add_bar: StageCallback
) -> TargetResult:
    X_train, X_test = experiment.train, experiment.test
    y_train, y_test = experiment.targets[target]
    network_options: dict[str, Any] = {"causal": True, "weight": Weight(), "random_state": seed}
    if quick:
        network_options["max_steps"] = 400
    models: dict[str, Estimator] = {
        "network, 40": FNNRegressor("integral", 40, **network_options),
        "network, auto": FNNRegressor(**network_options),
        "signature": SignatureRegressor(4 if quick else 7, causal=True, weight=Weight()),
    }
    result = TargetResult(target, models)
    for name, model in models.items():
        result.fit_seconds[name] = _time_fit(model, X_train, y_train, add_bar(f"{target}: {name}"))
        result.predictions[name] = model.predict(X_test)

    subset_model = SignatureRegressor(**models["signature"].get_params())
    sample_counts = np.geomspace(len(X_train) / 32, len(X_train) / 2, 5).astype(int).tolist()
    progress = add_bar(f"{target}: learning curve")
    for fit_count, sample_count in enumerate(sample_counts, 1):
        subset_model.fit(X_train[:sample_count], y_train[:sample_count])
        result.rmse_by_sample_count[sample_count] = rmse(y_test, subset_model.predict(X_test))
        progress(fit_count / len(sample_counts))
    result.rmse_by_sample_count[len(X_train)] = rmse(y_test, result.predictions["signature"])
    return result


def _time_fit(model: Estimator, X: Any, y: Any, progress: Progress) -> float:
    """Fit ``model``, and return the elapsed seconds."""
    start = time.perf_counter()
    model.fit(X, y, progress=progress)
    return time.perf_counter() - start


def _build_paper_table(experiment: PaperExperiment, results: list[TargetResult]) -> Table:
    table = Table(
        "Target",
        "Model",
        "RMSE",
        "Weighted",
        "Paper's RMSE",
        "Fit",
        title=f"Test error, with {len(experiment.train):,} training paths",
        caption="Weighted: each error over its path's psi. The paper used 40,000 paths, 40 neurons "
        "or depth 7, and 4,000 epochs; its RMSE is derived from its plots.",
    )
    psi = Weight()(experiment.test)
    for result in results:
        _, y_test = experiment.targets[result.target]
        for name, y_pred in result.predictions.items():
            model = result.models[name]
            is_linear = isinstance(model, SignatureRegressor)
            published_rmse = PUBLISHED_RMSE[result.target]["signature" if is_linear else "network"]
            table.add_row(
                result.target,
                f"{name}, {model.depth}" if is_linear else name,
                f"{rmse(y_test, y_pred):.4f}",
                f"{rmse(y_test, y_pred, psi):.4f}",
                f"{published_rmse:.3f}",
                f"{result.fit_seconds[name]:.1f} s",
            )
        table.add_section()
    return table
