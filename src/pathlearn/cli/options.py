"""The arguments and options that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

COLUMNS_PANEL = "Columns"
_PARSING_PANEL = "If the file is ambiguous"

DataFile = Annotated[
    Path, Argument(help="A table, npz, MATLAB, ARFF, ts or tsf file; or a directory or zip.")
]
ModelFile = Annotated[Path, Argument(help="A file from fit, or from pathlearn.save.")]
TargetFile = Annotated[Path | None, Option(help="A second file with the targets, joined by id.")]
OutputTable = Annotated[
    Path, Option("--output", "-o", help="CSV, TSV, Parquet, xlsx or JSON; - is standard output.")
]
Device = Annotated[str, Option(help="A PyTorch device to compute on, such as cuda.")]
JsonFlag = Annotated[bool, Option("--json", help="Print the result as JSON.")]
IdColumn = Annotated[
    list[str] | None, Option(help="Identifies samples; repeatable.", rich_help_panel=COLUMNS_PANEL)
]
TimeColumn = Annotated[
    list[str] | None, Option(help="Numbers or dates; repeatable.", rich_help_panel=COLUMNS_PANEL)
]
TargetColumns = Annotated[
    list[str] | None, Option(help="What to predict; repeatable.", rich_help_panel=COLUMNS_PANEL)
]
StaticColumns = Annotated[
    list[str] | None,
    Option(help="A covariate of a whole sample; repeatable.", rich_help_panel=COLUMNS_PANEL),
]
ChannelColumns = Annotated[
    list[str] | None,
    Option("--channel", help="Repeatable; by default all the rest.", rich_help_panel=COLUMNS_PANEL),
]
Layout = Annotated[
    Literal["auto", "long", "tidy", "wide", "transposed", "points"],
    Option(
        help="A row is an observation, one value, a curve, a position, or a point of a cloud.",
        rich_help_panel=COLUMNS_PANEL,
    ),
]
ModelName = Annotated[
    Literal["fnn", "signature", "gp"],
    Option(help="A network, a linear function of the signature, or a Gaussian process."),
]
ModelDepth = Annotated[int | None, Option(help="Of the signature or the kernel.")]
CausalFlag = Annotated[bool, Option("--causal", help="Predict at each time, from the past.")]
Horizon = Annotated[
    int | None, Option(min=0, help="How many points a label looks ahead; by default inferred.")
]
TaskName = Annotated[
    Literal["auto", "regression", "classification"],
    Option(help="auto takes text, or a few integers, as classes."),
]

type SourceOptions = dict[str, Any]


def _create_parsing_option(value_type: Any, help: str, *names: str) -> Any:
    return Annotated[value_type | None, Option(*names, help=help, rich_help_panel=_PARSING_PANEL)]


# Each is a keyword argument of `DataSource`.
_SOURCE_OPTIONS = {
    "scheduler": Annotated[
        str | None, Option(help="The address of a Dask scheduler, for Parquet data.")
    ],
    "duplicate_times": _create_parsing_option(
        Literal["first", "last", "mean"], "What to keep of rows with the same id and time."
    ),
    "header": _create_parsing_option(
        bool, "Whether a line names the columns.", "--header/--no-header"
    ),
    "decimal": _create_parsing_option(str, '"." or ",".'),
    "date_format": _create_parsing_option(str, "Such as %d/%m/%Y."),
    "encoding": _create_parsing_option(str, "Such as cp1251."),
    "sheet": _create_parsing_option(str, "Of a workbook."),
}


def add_source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Expand the keyword-only parameter ``source_options`` into one option for each entry."""

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        source_options = {name: arguments.pop(name) for name in _SOURCE_OPTIONS}
        command(**arguments, source_options=source_options)

    source_parameters = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _SOURCE_OPTIONS.items()
    ]
    parameters: list[Parameter] = []
    for name, parameter in signature(command).parameters.items():
        parameters += source_parameters if name == "source_options" else [parameter]
    vars(run_command)["__signature__"] = signature(command).replace(parameters=parameters)
    return run_command
