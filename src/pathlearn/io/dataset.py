"""The result of reading a file or a data frame, and the line that says how it was read."""

import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pathlearn.errors import warn_user
from pathlearn.io.formatting import format_value
from pathlearn.io.settings import Columns
from pathlearn.runtime.arrays import Array

_LOGGER = logging.getLogger("pathlearn")
# The user may have meant these as data. The others are plainly none, or follow from the arguments.
_SURPRISING_REASONS = (
    "text",
    "dates",
    "counts the rows",
    "summary row",
    "other positions",
    "no name",
)


@dataclass
class Dataset:
    """The inputs and targets of a file, and how they were read."""

    X: Any
    y: Any
    columns: Columns  # With the detected settings filled in.
    groups: Array | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # The reason, by column, line or file.
    notes: list[str] = field(default_factory=list)
    is_transposed: bool = False
    declares_classes: bool | None = None  # If the format says whether the target is a class.
    id_names: tuple[str, ...] = ()  # The columns that ``X.ids`` come from.
    # For a causal table: the unparsed id and time of each row, and its index in ``X.values``.
    keys: pd.DataFrame | None = None
    points: Array | slice = field(default_factory=lambda: slice(None))

    @property
    def time_name(self) -> str:
        """For the column of ``X.times`` in an output."""
        return " ".join(self.columns.time_names) or "time"

    def summarize(self) -> dict[str, Any]:
        """The layout, sizes and columns, without the entries that are zero or empty."""
        X, layout = self.X, self.columns.layout.replace("auto", "arrays")
        summary = {
            "layout": "transposed" if self.is_transposed else layout,
            "samples": len(X),
            "channels": list(X.channels or ()) or X.n_channels,
            "lengths": sorted({int(X.lengths.min()), int(X.lengths.max())}),
            "gaps": int(np.isnan(X.values).sum()),
            "static": list(X.static_names or ()) or X.n_static,
            "left out": [f"{name} ({reason})" for name, reason in self.left_out.items()],
        }
        return {name: value for name, value in summary.items() if value}

    def describe(self, location: str) -> str:
        """One line."""
        summary = self.summarize()
        summary["lengths"] = " to ".join(map(str, summary["lengths"]))
        entries = [f"{name} {format_value(value)}" for name, value in summary.items()]
        if self.columns.headerless_width is not None:
            entries.insert(0, "no header")
        return f"Read {location}: {'; '.join([*entries, *self.notes])}"

    def report(self, location: str) -> None:
        """Log the line of `describe`, and warn of what the user may not expect."""
        if _LOGGER.isEnabledFor(logging.INFO):
            _LOGGER.info(self.describe(location))
        surprises = [
            f"{name} ({reason})"
            for name, reason in self.left_out.items()
            if reason in _SURPRISING_REASONS
        ]
        if surprises:
            warn_user(
                f"Left out of {location}: {format_value(surprises)}. To choose the columns, list "
                "them in channels= or static=."
            )
        for note in self.notes:
            warn_user(f"In {location}, {note}.")
