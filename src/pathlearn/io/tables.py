"""The cells of a table, with its columns named but not yet converted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Self

import pandas as pd
import pyarrow as pa

from pathlearn.errors import InputError
from pathlearn.io.cells import STRING_DTYPE
from pathlearn.io.header import Header
from pathlearn.io.names import check_unique_names, find_columns
from pathlearn.io.number_parsing import clean_strings, parse_numeric_columns


@dataclass
class Table:
    """The cells are indexed by line number, or by a data frame's own row labels."""

    cells: pd.DataFrame
    location: str
    delimiter: str = ""  # Empty unless the file is delimited text.
    decimal: str = "."  # As far as the first rows show.
    has_header: bool = True
    is_typed: bool = False  # The source declares its types, so its text is meant as text.
    left_out: dict[str, str] = field(default_factory=dict)  # The reason, by column or line.
    notes: list[str] = field(default_factory=list)  # What the reader had to decide.
    # Columns that the source has in place of any that the user names: file names, or an index.
    default_id: tuple[str, ...] = ()
    default_time: str | None = None

    @classmethod
    def from_header(
        cls, header: Header, cells: pd.DataFrame, location: str, line_indices: Sequence[int]
    ) -> Self:
        left_out = {f"line {line_indices[row] + 1}": "header" for row in header.skipped_rows}
        return cls(cells, location, has_header=header.is_present, left_out=left_out)

    @property
    def column_names(self) -> list[str]:
        return list(self.cells.columns.tolist())

    def find_missing(self, names: Sequence[str]) -> list[str]:
        matches = find_columns(self.column_names, names)
        return [name for name in names if name not in matches]

    def rename_columns(self, names: Sequence[str]) -> None:
        """Give each of ``names`` to the column that it matches."""
        column_names = self.column_names
        if missing := self.find_missing(names):
            remedy = "" if self.has_header else " It has no header, so they are numbered from 0."
            raise InputError(
                f"{self.location} has no column {', '.join(map(repr, missing))}. Its first columns "
                f"are {[name[:40] for name in column_names[:12]]}.{remedy}"
            )
        matches = find_columns(column_names, names)
        if len(set(matches.values())) < len(matches):
            raise InputError(f"Two of {list(names)} name the same column. Assign it one role.")
        if any(column_names[index] != name for name, index in matches.items()):
            for name, index in matches.items():
                column_names[index] = name
            check_unique_names(column_names, self.location)
            self.cells = self.cells.set_axis(pd.Index(column_names, object), axis=1)

    def parse_numbers(self, names: Collection[str], decimal: str | None) -> pd.DataFrame:
        """Return the cells, with those columns of ``names`` that hold numbers as floats."""
        dtypes = dict(zip(self.cells.columns, self.cells.dtypes, strict=True))
        string_columns = [name for name in names if dtypes[name].kind == "U"]
        numeric_columns = parse_numeric_columns(self.cells, string_columns, decimal, self.delimiter)
        if not numeric_columns:
            return self.cells
        converted = pd.DataFrame(numeric_columns, self.cells.index, copy=False)
        return pd.concat([self.cells.drop(columns=list(numeric_columns)), converted], axis=1)

    def get_strings(self, name: str) -> pd.Series:
        """Return trimmed strings, with null for missing values. A typed column is unchanged."""
        column = self.cells[name]
        if column.dtype != STRING_DTYPE:
            return column
        return pd.Series(clean_strings(column), column.index, STRING_DTYPE, name)

    def get_first_text(self, name: str) -> str:
        """The first cell that is not missing, among the first 100; else an empty string."""
        cells = self.cells[name].iloc[:100].dropna().tolist()
        return next(filter(None, (str(cell).strip() for cell in cells)), "")

    def is_empty(self, name: str) -> bool:
        column = self.cells[name]
        if column.dtype != STRING_DTYPE and not self.delimiter:
            return False  # The file declares a type for this column.
        # The first rows usually decide, which avoids a scan of the whole column.
        return _is_all_null(column.iloc[:100]) and _is_all_null(column)


def _is_all_null(column: pd.Series) -> bool:
    values = clean_strings(column) if column.dtype == STRING_DTYPE else pa.array(column)
    return bool(values.null_count == len(values))
