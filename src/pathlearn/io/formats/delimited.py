"""Split a delimited text file (CSV, TSV, or cells between spaces) into cells."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from pathlearn.errors import InputError
from pathlearn.io.cells import convert_arrow_table, drop_empty_rows
from pathlearn.io.formats.dialect import LINE_PATTERN, read_preview, replace_spaces
from pathlearn.io.formats.quotes import repair_stray_quotes
from pathlearn.io.header import read_header
from pathlearn.io.input_file import InputFile
from pathlearn.io.names import find_columns
from pathlearn.io.number_parsing import NULL_STRINGS, detect_decimal_mark, detect_float_columns
from pathlearn.io.settings import Columns, ParseOptions
from pathlearn.io.tables import Table
from pathlearn.io.times import EXACT_STAMP_PATTERN

_MAX_TRAILING_NEWLINE_BYTES = 2**15
_ARROW_NULL_VALUES = sorted(
    {variant for text in NULL_STRINGS for variant in (text.lower(), text.upper(), text.title())}
)


def read_delimited(
    file: InputFile, columns: Columns, options: ParseOptions, parse_floats: bool = True
) -> Table:
    """With ``parse_floats``, numeric columns may already be floats, unless their text matters."""
    data = file.read_utf8(options.encoding)
    delimiter, rows, first_lines = read_preview(data, columns.names, file)
    if delimiter == " ":
        data, delimiter = replace_spaces(data), "\t"
    header = read_header(rows, columns, options.header, file)
    names, rows = header.column_names, rows[header.first_data_row :]
    rows = [row for row in rows if len(row) == len(names)]
    parser = _RowParser(data, delimiter, first_lines[header.first_data_row], names, file)
    table = Table.from_header(header, pd.DataFrame(), str(file), first_lines)
    table.delimiter = delimiter
    table.decimal = options.decimal or detect_decimal_mark(rows, delimiter)
    if parse_floats:
        text_indices = _find_text_columns(names, rows, columns, options)
        candidates = [index for index in range(len(names)) if index not in text_indices]
        preview = [[row[index] for index in candidates] for row in rows]
        decimal_mark, float_indices = detect_float_columns(preview, options.decimal, delimiter)
        if float_indices:
            with suppress(pa.ArrowInvalid):  # A cell after the preview may not be a float.
                cells = parser.read_cells({candidates[i] for i in float_indices}, decimal_mark)
                # As floats, an empty row is indistinguishable from a row of missing values.
                if drop_empty_rows(cells) is cells:
                    return replace(table, cells=cells)
    try:
        return replace(table, cells=drop_empty_rows(parser.read_cells()))
    except pa.ArrowInvalid as error:
        raise InputError(f"{file} has no rows that can be parsed ({error}).") from None


def _find_text_columns(
    names: list[str], rows: list[list[str]], columns: Columns, options: ParseOptions
) -> set[int]:
    """The columns that would lose their spelling or their digits as floats."""
    indices = find_columns(names, columns.names)
    text_names = [*columns.id_names, columns.groups, *columns.levels]
    if columns.classes:
        text_names += columns.targets
    for name in columns.time_names:
        first_cell = rows[0][indices[name]].strip() if rows and name in indices else ""
        # Causal predictions are written with their times.
        if columns.causal or options.date_format or EXACT_STAMP_PATTERN.fullmatch(first_cell):
            text_names.append(name)
    return {indices[name] for name in text_names if name in indices}


@dataclass(frozen=True)
class _RowParser:
    """Parses the lines after the header."""

    data: bytes
    delimiter: str
    skipped_line_count: int
    column_names: list[str]
    file: InputFile

    def read_cells(
        self, float_indices: Collection[int] = (), decimal_mark: str = "."
    ) -> pd.DataFrame:
        body, parser = self._find_body(), self
        has_quotes = self.data.find(b'"', body.start) >= 0
        table: Any = None
        invalid_rows: list[Any] = []
        try:
            table, invalid_rows = self._parse_rows(float_indices, decimal_mark, has_quotes, True)
        except pa.ArrowInvalid:
            if (
                float_indices or not has_quotes
            ):  # Otherwise a stray quotation mark may be the cause.
                raise
        if has_quotes and (table is None or _has_line_breaks(table)):
            data = self.data[: body.start] + repair_stray_quotes(self.data[body], self.delimiter)
            parser, table = replace(self, data=data), None
        if table is None or invalid_rows:  # Arrow numbers lines only when it is single-threaded.
            table, invalid_rows = parser._parse_rows(float_indices, decimal_mark, has_quotes, False)
        if table is None:
            row = invalid_rows[-1]
            raise InputError(
                f"Line {self.skipped_line_count + row.number} of {self.file} has "
                f"{row.actual_columns} cells, and the header has {len(self.column_names)}: "
                f"{row.text[:60]!r}. Complete or delete that line, and quote cells that contain "
                "the delimiter."
            )
        first_line = self.skipped_line_count + 1
        line_numbers: Any = range(first_line, first_line + len(table) + len(invalid_rows))
        if invalid_rows:
            line_numbers = np.delete(pd.Index(line_numbers), [r.number - 1 for r in invalid_rows])
        return convert_arrow_table(table, self.column_names, line_numbers)

    def _find_body(self) -> slice:
        lines = list(islice(LINE_PATTERN.finditer(self.data), self.skipped_line_count))
        tail = self.data[-_MAX_TRAILING_NEWLINE_BYTES:]
        stop = len(self.data) - len(tail) + len(tail.rstrip(b"\r\n"))
        return slice(lines[-1].end() if lines else 0, stop)

    def _parse_rows(
        self, float_indices: Collection[int], decimal_mark: str, has_quotes: bool, use_threads: bool
    ) -> tuple[Any, list[Any]]:
        """Return the Arrow table, and the rows whose cell count differs from the header's.

        The table is None unless all such rows are blank or comments.
        """
        invalid_rows = []

        def is_ignorable(row: Any) -> bool:
            return not row.text.strip(f" \t{self.delimiter}") or row.text.startswith("# ")

        def handle_invalid_row(row: Any) -> str:
            invalid_rows.append(row)
            return "skip" if is_ignorable(row) else "error"

        column_types = {
            str(index): pa.float64() if index in float_indices else pa.large_string()
            for index in range(len(self.column_names))
        }
        body = self._find_body()
        if body.stop <= body.start:
            return pa.schema(column_types).empty_table(), []
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(self.data)[body],
                pyarrow.csv.ReadOptions(
                    use_threads=use_threads, block_size=2**23, column_names=list(column_types)
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=has_quotes,
                    ignore_empty_lines=False,
                    invalid_row_handler=handle_invalid_row,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=column_types,
                    null_values=_ARROW_NULL_VALUES,
                    decimal_point=decimal_mark,
                ),
            )
        except pa.ArrowInvalid:
            if all(map(is_ignorable, invalid_rows)):
                raise
            table = None
        return table, invalid_rows


def _has_line_breaks(table: Any) -> bool:
    """In any cell, as after a quotation mark that was never closed."""
    buffers = [
        chunk.buffers()[2]
        for column in table.columns
        if column.type == pa.large_string()
        for chunk in column.chunks
    ]
    texts = (buffer.to_pybytes() for buffer in buffers if buffer is not None)
    return any(b"\n" in text or b"\r" in text for text in texts)
