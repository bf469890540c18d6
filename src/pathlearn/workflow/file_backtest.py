"""Backtest on a file."""

from dataclasses import replace

from pathlearn.errors import InputError
from pathlearn.io.files import ColumnNames
from pathlearn.io.settings import Columns
from pathlearn.runtime.files import FilePath
from pathlearn.workflow.backtest import run_backtest
from pathlearn.workflow.backtest_result import Backtest
from pathlearn.workflow.callbacks import NoteCallback, StageCallback, ignore_note, ignore_stage
from pathlearn.workflow.estimator_choice import EstimatorChoice, EstimatorName
from pathlearn.workflow.file_fitting import read_training_file
from pathlearn.workflow.models import Estimator
from pathlearn.workflow.source import DataSource, as_source
from pathlearn.workflow.targets import Task


def backtest_file(
    source: DataSource | FilePath,
    estimator: EstimatorName | Estimator = "fnn",
    *,
    initial_window: int,
    refit_interval: int,
    horizon: int | None = None,
    level: float | None = None,
    target: ColumnNames = None,
    id: ColumnNames = None,
    time: ColumnNames = None,
    channels: ColumnNames = None,
    static: ColumnNames = None,
    layout: str = "auto",
    causal: bool = False,
    task: Task = "auto",
    depth: int | None = None,
    seed: int = 0,
    on_stage: StageCallback = ignore_stage,
    on_note: NoteCallback = ignore_note,
) -> Backtest:
    """`run_backtest` on a file. The other arguments are as for `fit_file`."""
    source = as_source(source)
    choice = EstimatorChoice.from_arguments(estimator, task, causal, depth, seed, horizon)
    columns = Columns.from_arguments(id, time, target, channels, static, layout, choice.causal)
    if source.is_partitioned(columns):
        raise InputError("A backtest needs the data in one file. Give one, and no scheduler.")
    dataset, unfitted = read_training_file(source, columns, choice, on_note)
    result = run_backtest(
        unfitted,
        dataset.X,
        dataset.y,
        initial_window=initial_window,
        refit_interval=refit_interval,
        level=level,
        progress=on_stage("Backtesting"),
    )
    names = {"id": "/".join(dataset.id_names) or "id", "time": dataset.time_name}
    return replace(
        result, keys=result.keys.rename(columns=names), target_names=dataset.columns.targets
    )
