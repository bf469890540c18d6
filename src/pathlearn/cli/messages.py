"""Results go to standard output; progress, warnings and errors to standard error."""

import json
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import typer
lazy from rich import progress as rich_progress
lazy from rich.console import Console

from pathlearn.errors import UserError
from pathlearn.runtime.files import Terminated
lazy from pathlearn.io.formatting import format_value
lazy from pathlearn.selection.progress import Progress
lazy from pathlearn.workflow.callbacks import StageCallback

_ARGUMENT_PATTERN = re.compile(
    r"\b(id|time|target|target_file|static|channels|groups|layout|decimal|date_format|encoding|"
    r"sheet|depth|interval|holdout|cv|horizon|initial_window|refit_interval|"
    r"task|estimator)=(?=(\S?))"
)
_QUOTED_CHOICE_PATTERN = re.compile(r'\b(task|estimator|duplicate_times|layout)="(\w+)"')
_FLAGS = {"causal=True": "--causal", "header=True": "--header", "header=False": "--no-header"}
_RENAMED_ARGUMENTS = {"channels": "channel", "estimator": "model"}


def print_note(text: str) -> None:
    # Not `_rewrite_arguments`: a note has file names, which can contain "id=".
    typer.echo(_rewrite_choices(text), err=True)


def print_result(result: Mapping[str, object], as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(result, default=str))
        return
    for name, value in result.items():
        if (
            isinstance(value, Mapping)
            and value
            and all(isinstance(row, Mapping) for row in value.values())
        ):
            typer.echo(f"{name}:")
            for key, row in value.items():
                typer.echo(f"  {key}: {format_value(row)}")
        else:
            typer.echo(f"{name}: {format_value(value)}")


@contextmanager
def report_user_errors() -> Iterator[None]:
    """Print an error that the user can correct as one line, and exit with status 1.

    Any other exception is a bug, and keeps its traceback.
    """
    with warnings.catch_warnings():
        warnings.showwarning = _print_warning
        try:
            yield
            return
        except BrokenPipeError:  # A reader such as `head` has closed the pipe.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return
        except OSError as error:
            text = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        except Terminated:
            typer.echo("Error: terminated by a signal. The output was not replaced.", err=True)
            raise
        except MemoryError:
            text = "Out of memory. Use less data, or a directory of Parquet files."
        except UserError as error:
            text = _rewrite_arguments(str(error))
    typer.echo(f"Error: {text}", err=True)
    raise typer.Exit(1)


@contextmanager
def open_progress_bars() -> Iterator[StageCallback]:
    """Yield a callback that adds a bar for each stage. The display starts with the first."""
    bars = rich_progress.Progress(
        *rich_progress.Progress.get_default_columns()[:-1],
        rich_progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        refresh_per_second=4,
        redirect_stdout=False,
    )
    with ExitStack() as stack:

        def add_bar(description: str) -> Progress:
            if not bars.tasks:
                stack.enter_context(bars)
            task_id = bars.add_task(description, total=1)
            return lambda fraction: bars.update(task_id, completed=fraction)

        yield add_bar


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    typer.echo(f"Warning: {_rewrite_arguments(str(message))}", err=True)


def _format_option(argument: str) -> str:
    return "--" + _RENAMED_ARGUMENTS.get(argument, argument).replace("_", "-")


def _rewrite_choices(text: str) -> str:
    """For example, ``estimator="gp"`` becomes ``--model gp``."""
    return _QUOTED_CHOICE_PATTERN.sub(lambda match: f"{_format_option(match[1])} {match[2]}", text)


def _rewrite_arguments(text: str) -> str:
    """Replace the Python arguments that a message names with the options for them."""

    def rewrite_match(match: re.Match[str]) -> str:
        has_value = match[2] not in ("", ".", ",")
        return _format_option(match[1]) + (" " if has_value else "")

    text = _rewrite_choices(text)
    for argument, flag in _FLAGS.items():
        text = text.replace(argument, flag)
    return _ARGUMENT_PATTERN.sub(rewrite_match, text)
