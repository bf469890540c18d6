"""A section of the report, and the figures that go in one."""

from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pathlearn.workflow.scores import Scores

MAX_PLOTTED_TARGET_COUNT = 12
_MAX_FIGURE_WIDTH = 9.5  # Inches.
_MAX_COLUMN_COUNT = 3


class Panel(NamedTuple):
    heading: str
    caption: str
    figure: Figure | None = None
    table: pd.DataFrame | None = None


def create_figure(count: int = 1, row_height: float = 3.6) -> tuple[Figure, list[Axes]]:
    """A grid with ``count`` axes."""
    column_count = 2 if count == 4 else min(count, _MAX_COLUMN_COUNT)
    row_count = -(-count // column_count)
    width = min(4.2 * column_count + 1.8, _MAX_FIGURE_WIDTH)
    figure = Figure((width, row_height * row_count), layout="constrained")
    return figure, [
        figure.add_subplot(row_count, column_count, index + 1) for index in range(count)
    ]


def tabulate_scores(scores: dict[str, Scores], key_name: str) -> pd.DataFrame:
    return pd.DataFrame.from_dict(scores, orient="index").rename_axis(key_name).reset_index()
