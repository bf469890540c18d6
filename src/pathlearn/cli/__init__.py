"""The command line. Numerical imports are lazy, so that help is instant."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from pathlearn import __version__
from pathlearn.cli.messages import open_progress_bars, print_note, print_result, report_user_errors
from pathlearn.cli.options import (
    COLUMNS_PANEL,
    CausalFlag,
    ChannelColumns,
    DataFile,
    Device,
    Horizon,
    IdColumn,
    JsonFlag,
    Layout,
    ModelDepth,
    ModelFile,
    ModelName,
    OutputTable,
    SourceOptions,
    StaticColumns,
    TargetColumns,
    TargetFile,
    TaskName,
    TimeColumn,
    add_source_options,
)
from pathlearn.cli.output_checks import (
    check_distinct_outputs,
    check_document_file,
    check_figure_file,
    check_table_file,
    create_figure_directory,
)
lazy from pathlearn import workflow
lazy from pathlearn.cli.demo import run_demo
lazy from pathlearn.io.output import write_tables
lazy from pathlearn.report.backtest_figure import write_backtest_figure
lazy from pathlearn.report.page import write_report
lazy from pathlearn.runtime.devices import use_device
lazy from pathlearn.storage.model_file import load, save
lazy from pathlearn.workflow.models import load_model

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"pathlearn {__version__}")
        raise typer.Exit


@app.callback()
def handle_global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Learn maps whose input is a function."""


@app.command("fit")
@add_source_options
def run_fit_command(
    data: DataFile,
    *,
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    target: TargetColumns = None,
    model: ModelName = "fnn",
    id: IdColumn = None,
    time: TimeColumn = None,
    static: StaticColumns = None,
    channels: ChannelColumns = None,
    groups: Annotated[
        str | None,
        Option(help="Samples that are held out together.", rich_help_panel=COLUMNS_PANEL),
    ] = None,
    layout: Layout = "auto",
    causal: CausalFlag = False,
    horizon: Horizon = None,
    task: TaskName = "auto",
    target_file: TargetFile = None,
    depth: ModelDepth = None,
    holdout: Annotated[
        float,
        Option(
            min=0,
            max=0.9,
            help="The fraction that scores and calibrates, before a final fit on all.",
        ),
    ] = 0.2,
    cv: Annotated[
        int | None, Option(min=2, help="Score on this many folds, with their spread.")
    ] = None,
    report: Annotated[
        Path | None, Option(help="Also write an HTML page on the held-out predictions.")
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    device: Device = "cpu",
    source_options: SourceOptions,
    json: JsonFlag = False,
) -> None:
    """Fit a model on a file, score it on held-out samples, and save it."""
    with report_user_errors(), use_device(device):
        check_document_file(output, ".model", data, target_file)
        if report:
            check_document_file(report, ".html", data, target_file)
            check_distinct_outputs(report, output)
        diagnoses: list[workflow.Diagnosis] = []
        with open_progress_bars() as add_bar:
            fitted = workflow.fit_file(
                workflow.DataSource(data, target_file, **source_options),
                model,
                target=target,
                id=id,
                time=time,
                channels=channels,
                static=static,
                groups=groups,
                layout=layout,
                causal=causal,
                task=task,
                depth=depth,
                horizon=horizon,
                holdout=holdout,
                cv=cv,
                on_diagnosis=diagnoses.append if report else None,
                seed=seed,
                on_stage=add_bar,
                on_note=print_note,
            )
        save(fitted, output)
        result = workflow.describe_model(fitted)
        if report:
            write_report(
                report, f"{output.name} on held-out samples of {data.name}", fitted, diagnoses[0]
            )
        if report and json:
            findings = diagnoses[0].summarize_findings()
            result |= {f"held-out {name}": value for name, value in findings.items()}
        print_result(result | {"saved": str(output)}, json)


@app.command("predict")
@add_source_options
def run_predict_command(
    model: ModelFile,
    data: DataFile,
    *,
    output: OutputTable = Path("-"),
    interval: Annotated[
        float | None, Option(help="Add intervals, or sets of classes, at a level such as 0.95.")
    ] = None,
    average_replicates: Annotated[
        bool, Option("--average-replicates", help="Write one row for each id.")
    ] = False,
    target: Annotated[
        list[str] | None,
        Option(
            help="Labels so far, to which intervals on a series adapt; repeatable.",
            rich_help_panel=COLUMNS_PANEL,
        ),
    ] = None,
    id: IdColumn = None,
    time: TimeColumn = None,
    device: Device = "cpu",
    source_options: SourceOptions,
) -> None:
    """Write a model's predictions, with the ids and times of the file."""
    with report_user_errors(), use_device(device):
        check_table_file(output, model, data, allow_stdout=True)
        source = workflow.DataSource(data, **source_options)
        tables = workflow.generate_prediction_tables(
            load_model(model),
            source,
            interval=interval,
            average_replicates=average_replicates,
            target=target,
            id=id,
            time=time,
            on_note=print_note,
        )
        write_tables(tables, output)


@app.command("evaluate")
@add_source_options
def run_evaluate_command(
    model: ModelFile,
    data: DataFile,
    *,
    report: Annotated[Path | None, Option(help="Also write an HTML page.")] = None,
    target: TargetColumns = None,
    target_file: TargetFile = None,
    id: IdColumn = None,
    time: TimeColumn = None,
    device: Device = "cpu",
    source_options: SourceOptions,
    json: JsonFlag = False,
) -> None:
    """Score a model on a labeled file, beside the trivial baseline and a standard method."""
    with report_user_errors(), use_device(device):
        if report:
            check_document_file(report, ".html", model, data, target_file)
        fitted = load_model(model)
        source = workflow.DataSource(data, target_file, **source_options)
        result = workflow.evaluate_file(
            fitted, source, id=id, time=time, target=target, on_note=print_note
        )
        summary = result.overall.summarize_results()
        if report or json:
            diagnosis = workflow.diagnose_file_evaluation(fitted, result, importance=bool(report))
            if report:
                write_report(
                    report, f"{model.name} on {data.name}", fitted, diagnosis, result.overall
                )
            if json:
                summary |= diagnosis.summarize_findings()
        print_result(summary, json)


@app.command("backtest")
@add_source_options
def run_backtest_command(
    data: DataFile,
    *,
    initial_window: Annotated[int, Option(min=2, help="Steps before the first forecast.")],
    refit_interval: Annotated[int, Option(min=1, help="Steps between fits.")],
    horizon: Horizon = None,
    interval: Annotated[float | None, Option(help="Add intervals at a level such as 0.9.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the forecasts as a table.")
    ] = None,
    plot: Annotated[Path | None, Option(help="Draw the forecasts: PNG, SVG or PDF.")] = None,
    target: TargetColumns = None,
    model: ModelName = "fnn",
    id: IdColumn = None,
    time: TimeColumn = None,
    static: StaticColumns = None,
    channels: ChannelColumns = None,
    layout: Layout = "auto",
    causal: CausalFlag = False,
    task: TaskName = "auto",
    target_file: TargetFile = None,
    depth: ModelDepth = None,
    seed: Annotated[int, Option(min=0)] = 0,
    device: Device = "cpu",
    source_options: SourceOptions,
    json: JsonFlag = False,
) -> None:
    """Refit on a schedule, forecast from the past, and score beside simple forecasts."""
    with report_user_errors(), use_device(device):
        if output:
            check_table_file(output, data, target_file)
        if plot:
            check_figure_file(plot, data, output)
        with open_progress_bars() as add_bar:
            result = workflow.backtest_file(
                workflow.DataSource(data, target_file, **source_options),
                model,
                initial_window=initial_window,
                refit_interval=refit_interval,
                horizon=horizon,
                level=interval,
                target=target,
                id=id,
                time=time,
                channels=channels,
                static=static,
                layout=layout,
                causal=causal,
                task=task,
                depth=depth,
                seed=seed,
                on_stage=add_bar,
                on_note=print_note,
            )
        if output:
            write_tables([result.forecasts], output)
        if plot:
            write_backtest_figure(result, plot)
        print_result(result.summarize_results(), json)


@app.command("features")
@add_source_options
def run_features_command(
    data: DataFile,
    *,
    output: OutputTable = Path("-"),
    depth: Annotated[int, Option(help="The highest level.")] = 4,
    log: Annotated[bool, Option("--log", help="Compute log-signatures.")] = False,
    add_time: Annotated[bool, Option(help="Make time a channel.")] = True,
    basepoint: Annotated[bool, Option(help="Start each path at zero.")] = False,
    target: Annotated[
        list[str] | None,
        Option(help="Copied to the output; repeatable.", rich_help_panel=COLUMNS_PANEL),
    ] = None,
    id: IdColumn = None,
    time: TimeColumn = None,
    static: StaticColumns = None,
    channels: ChannelColumns = None,
    layout: Layout = "auto",
    target_file: TargetFile = None,
    device: Device = "cpu",
    source_options: SourceOptions,
) -> None:
    """Write the signature of each sample, in the file's own units."""
    with report_user_errors(), use_device(device):
        check_table_file(output, data, target_file, allow_stdout=True)
        tables = workflow.generate_feature_tables(
            workflow.DataSource(data, target_file, **source_options),
            depth,
            log=log,
            add_time=add_time,
            basepoint=basepoint,
            target=target,
            id=id,
            time=time,
            channels=channels,
            static=static,
            layout=layout,
            on_note=print_note,
        )
        write_tables(tables, output)


@app.command("info")
def run_info_command(model: ModelFile, json: JsonFlag = False) -> None:
    """Describe a model file."""
    with report_user_errors():
        print_result(workflow.describe_model(load(model)), json)


@app.command("demo")
def run_demo_command(
    quick: Annotated[bool, Option("--quick", help="Use a small sample.")] = False,
    output: Annotated[Path, Option("--output", "-o", help="The directory for the figures.")] = Path(
        "pathlearn-demo"
    ),
    seed: Annotated[int, Option(min=0, help="Seeds the paths and the networks.")] = 0,
    device: Device = "cpu",
) -> None:
    """Run the paper's experiment, then fit the Tecator spectra."""
    with report_user_errors(), use_device(device):
        create_figure_directory(output)
        run_demo(quick, output, seed)
