"""The picture of a backtest, as a file."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from pathlearn.report import plot
from pathlearn.runtime.files import open_atomic_writer
from pathlearn.workflow.backtest_result import Backtest


def write_backtest_figure(result: Backtest, file: Path) -> None:
    """In the format of the file's extension."""
    with matplotlib.rc_context({"text.parse_math": False}):  # A $ in a name is not a formula.
        figure = Figure((10, 4.5), layout="constrained")
        plot.backtest(result, ax=figure.subplots())
        with open_atomic_writer(file) as stream:
            figure.savefig(stream, format=file.suffix[1:].lower(), dpi=130)
