"""Read a worksheet as cells of strings, and only the columns that have a header or early data."""

import re
import zipfile
from collections.abc import Iterator
from datetime import date, time, timedelta
from io import BytesIO
from itertools import islice
from typing import Any

import openpyxl
import pyarrow as pa

from pathlearn.errors import InputError
from pathlearn.io.cells import MAX_TEXT_LENGTH, convert_arrow_table, drop_empty_rows
from pathlearn.io.header import MAX_PREVIEW_LINES, find_header, read_header
from pathlearn.io.input_file import InputFile, check_file_size, convert_read_errors
from pathlearn.io.names import UNNAMED_PREFIX, find_columns
from pathlearn.io.row_types import Row
from pathlearn.io.settings import Columns, ParseOptions
from pathlearn.io.tables import Table

_MAX_ROW_COUNT = 1_048_576
_MAX_EXACT_NUMBER = 1e15  # A spreadsheet keeps 15 digits.
_BYTES_PER_CELL = 8
# A formula with no stored result. An empty string as its result has the type "str".
_UNCALCULATED_PATTERN = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v\s*/>|<v></v>)?</c>'
)


def read_workbook(file: InputFile, columns: Columns, options: ParseOptions) -> Table:
    """Read ``options.sheet`` or, if it is None, the only worksheet that has the columns."""
    stream = file.open_zip_content("xlsx")
    worksheet, preview = _select_worksheet(
        _load_worksheets(stream, file, options.sheet), columns, file
    )
    header = read_header(preview, columns, options.header, file)
    names, start = header.column_names, header.first_data_row
    named = find_columns(names, columns.names)
    indices = [
        index
        for index, name in enumerate(names)
        if not name.startswith(UNNAMED_PREFIX) or any(row[index] for row in preview)
    ]
    used_indices = named.values() if columns.channels else indices
    _check_formulas(stream, worksheet, set(used_indices), file)
    id_indices = [named[name] for name in columns.id_names if name in named]
    text_limits = [None if i in named.values() else MAX_TEXT_LENGTH for i in indices]
    rows, line_numbers, byte_count = [], [], 0
    for line_number, values in _iterate_rows(worksheet, file, start, len(names)):
        for index in id_indices:
            _check_exact_id(values[index], names[index], line_number)
        row = [
            _format_cell(values[i])[:limit] for i, limit in zip(indices, text_limits, strict=True)
        ]
        byte_count += sum(map(len, row)) + _BYTES_PER_CELL * len(row)
        check_file_size(byte_count, file)
        rows.append(row)
        line_numbers.append(line_number)
    cell_columns = zip(*rows, strict=True) if rows else [()] * len(indices)
    names = [names[index] for index in indices]
    arrow_table = pa.table([pa.array(cells, pa.large_string()) for cells in cell_columns], names)
    cells = drop_empty_rows(convert_arrow_table(arrow_table, names, line_numbers))
    return Table.from_header(header, cells, str(file), range(len(preview)))


def _load_worksheets(stream: BytesIO, file: InputFile, sheet: str | None) -> list[Any]:
    """Return the worksheet named ``sheet``, or all worksheets. Chart sheets are excluded."""
    with convert_read_errors(file, "xlsx"):
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    worksheets = list(workbook.worksheets)
    if not worksheets:
        raise InputError(f"{file} has no worksheet. Save it again with a sheet of data.")
    if sheet is None:
        return worksheets
    titles = [worksheet.title for worksheet in worksheets]
    if sheet not in titles:
        raise InputError(f"{file} has no worksheet {sheet!r}. Set sheet= to one of {titles}.")
    return [workbook[sheet]]


def _select_worksheet(
    worksheets: list[Any], columns: Columns, file: InputFile
) -> tuple[Any, list[Row]]:
    """The worksheet, and its first rows."""
    previews = [_read_preview(worksheet, file) for worksheet in worksheets]
    matches = [
        index for index, rows in enumerate(previews) if find_header(rows, columns.names) is not None
    ]
    if len(matches) > 1 and not columns.names:  # A sheet of notes has one column.
        matches = [index for index in matches if len(previews[index][0]) > 1] or matches
    if len(matches) > 1:
        titles = [worksheets[index].title for index in matches]
        raise InputError(
            f"The sheets {titles} of {file} each contain a table. Select one with sheet=."
        )
    sizes = [sum(bool(cell) for row in rows for cell in row) for rows in previews]
    index = matches[0] if matches else sizes.index(max(sizes))
    return worksheets[index], previews[index]


def _read_preview(worksheet: Any, file: InputFile) -> list[Row]:
    """Rows of equal width, which ends at the last cell that is not empty."""
    worksheet.reset_dimensions()  # Many programs store incorrect dimensions.
    with convert_read_errors(file, "xlsx"):  # The XML is parsed during iteration.
        values = list(islice(worksheet.values, MAX_PREVIEW_LINES))
    rows = [[_format_cell(value)[:MAX_TEXT_LENGTH] for value in row] for row in values]
    while rows and not any(rows[-1]):
        rows.pop()
    width = max((index + 1 for row in rows for index, cell in enumerate(row) if cell), default=0)
    return [[*row, *[""] * width][:width] for row in rows]


def _iterate_rows(
    worksheet: Any, file: InputFile, start: int, width: int
) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """The rows that are not empty, from index ``start``, with their line numbers."""
    rows = worksheet.iter_rows(start + 1, max_col=width, values_only=True)
    previous_empty_row = None
    with convert_read_errors(file, "xlsx"):
        for line_number, values in enumerate(islice(rows, _MAX_ROW_COUNT), start + 1):
            # openpyxl yields one object for all rows that the file omits.
            if values is previous_empty_row or values.count(None) == len(values):
                previous_empty_row = values
            else:
                yield line_number, values


def _check_formulas(stream: BytesIO, worksheet: Any, indices: set[int], file: InputFile) -> None:
    """openpyxl gives None for a formula that was never calculated, as for an empty cell."""
    with convert_read_errors(file, "xlsx"), zipfile.ZipFile(stream) as archive:
        content = archive.read(worksheet._worksheet_path)
    for match in _UNCALCULATED_PATTERN.finditer(content) if b"<f" in content else ():
        address = match[1].decode()
        if openpyxl.utils.coordinate_to_tuple(address)[1] - 1 in indices:
            raise InputError(
                f"Cell {address} of {file} is a formula that was never calculated, so it has no "
                "value. Open the workbook in a spreadsheet program and save it, or list the "
                "columns to use in channels=."
            )


def _check_exact_id(value: Any, name: str, line_number: int) -> None:
    if isinstance(value, float) and abs(value) >= _MAX_EXACT_NUMBER:
        raise InputError(
            f"Column {name!r} has the number {value} in line {line_number}, and a workbook keeps "
            "only 15 digits, so different ids may have become equal. Store the ids as text."
        )


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, (date, time)):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(value, float) and repr(value)[-4:-3] == ".":
        return f"{value!r}0"  # With three decimals, the point could be a thousands separator.
    return str(value)
