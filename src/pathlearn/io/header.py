"""Find the header among the first rows of a table: its line, any further lines, or none at all."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pathlearn.data.headers import is_monotonic
from pathlearn.errors import InputError
from pathlearn.io.header_levels import merge_levels
from pathlearn.io.names import check_unique_names, fill_empty_names, is_column_index, normalize_name
from pathlearn.io.row_types import Row, is_header_row, is_subheader, parse_number
from pathlearn.io.settings import Columns

MAX_COLUMNS = 100_000
MAX_PREVIEW_LINES = 100
_MAX_SUBHEADER_COUNT = 4


class Header(NamedTuple):
    column_names: list[str]
    first_data_row: int
    is_present: bool
    skipped_rows: Sequence[int] = ()  # Under the names, such as a row of units.


def find_header(rows: list[Row], names: Sequence[str]) -> int | None:
    """Return the index of the first row that contains all of ``names``.

    If ``names`` is empty, it is the first row with at most one non-empty cell fewer than any other.
    """
    required_keys = {normalize_name(name) for name in names if not is_column_index(name)}
    if len(required_keys) > 1:
        matches = (len(row) > 1 and required_keys <= set(map(normalize_name, row)) for row in rows)
        return next((index for index, is_match in enumerate(matches) if is_match), None)
    cell_counts = [len(row) - list(map(str.strip, row)).count("") for row in rows]
    max_count = max(cell_counts, default=0)
    min_count = min(max_count, 2)
    if not required_keys:
        min_count = max(min_count, max_count - 1, 1)
    for index, row in enumerate(rows):
        if cell_counts[index] >= min_count and required_keys.issubset(map(normalize_name, row)):
            return index
    return None


def read_header(rows: list[Row], columns: Columns, header: bool | None, file: Any) -> Header:
    """``header`` says whether there is one, or is None."""
    names = [name for name in columns.names if not is_column_index(name)]
    index = _find_likeliest_row(rows, names, file)
    if len(rows[index]) > MAX_COLUMNS:
        raise InputError(f"{file} exceeds the limit of {MAX_COLUMNS:,} columns. Use a long table.")
    has_name = bool(names and _count_names(rows[index], names))
    if header is None and columns.headerless_width is not None and not has_name:
        header = False
    # A row with several empty cells is first taken for a title.
    while not (header or has_name) and _continues_upward(rows, index):
        if header is None and is_header_row(rows[index], rows[index + 1 :]):
            break
        index -= 1
    if header is None:
        header = has_name or is_header_row(rows[index], rows[index + 1 :])
    if header is None and not any(map(is_column_index, columns.names)):
        raise InputError(
            f"The first row of {file}, {', '.join(rows[index][:4])}, ..., could be positions or "
            "data. Pass header=True if it is a header line, and header=False if the file has no "
            "header."
        )
    if not header:
        return Header(_number_columns(len(rows[index]), columns), index, is_present=False)

    stop = index + 1
    while stop - index <= _MAX_SUBHEADER_COUNT and is_subheader(rows, stop, names):
        stop += 1
    levels = rows[index:stop]
    if index and len(rows[index - 1]) == len(rows[index]) and _has_duplicates(rows[index]):
        levels = rows[index - 1 : stop]
    column_names = merge_levels(levels, names) if len(levels) > 1 else levels[0]
    column_names = fill_empty_names(_align_with_data(column_names, rows[stop:]))
    check_unique_names(column_names, file)
    skipped_rows = [row for row in range(index + 1, stop) if any(map(str.strip, rows[row]))]
    return Header(column_names, stop, True, skipped_rows)


def _find_likeliest_row(rows: list[Row], names: list[str], file: Any) -> int:
    index = find_header(rows, names)
    if index == 0:
        return index
    last_index = find_header(rows, ())
    if last_index is None:
        raise InputError(f"{file} is empty. Provide a table with a header line.")
    if index is not None:
        return last_index if _labels_columns(rows, last_index, index, names) else index
    # Some names may be on other lines of the header, in another file, or misspelled.
    return max(range(last_index, -1, -1), key=lambda index: _count_names(rows[index], names))


def _labels_columns(rows: list[Row], first_index: int, index: int, names: list[str]) -> bool:
    """Whether row ``index`` has the targets of a transposed table, among rows of positions."""
    if index <= first_index or len(rows[index]) != len(rows[first_index]):
        return False
    numbers = [parse_number(row[0]) for row in rows[first_index + 1 :] if row]
    positions = [number for number in numbers if number is not None]
    is_only_label = not _count_names(rows[index][1:], names)
    return is_only_label and len(positions) > 2 and is_monotonic(positions)


def _count_names(row: Row, names: list[str]) -> int:
    return len(set(map(normalize_name, names)).intersection(map(normalize_name, row)))


def _continues_upward(rows: list[Row], index: int) -> bool:
    cells = [cell for cell in rows[index - 1] if cell.strip()] if index else []
    if cells and all(parse_number(cell) is not None for cell in cells):
        return len(cells) > 1 or len(rows[index - 1]) == len(rows[index])  # Else it is a count.
    return len(cells) > 1 and len(rows[index - 1]) == len(rows[index])


def _has_duplicates(row: Row) -> bool:
    cells = [cell for cell in map(str.strip, row) if cell]
    return len(set(cells)) < len(cells)


def _number_columns(width: int, columns: Columns) -> list[str]:
    """From 0. A file may lack the target columns that the training file had."""
    training_width = columns.headerless_width
    if training_width is not None and width == training_width - len(columns.excluded):
        names = [name for name in map(str, range(training_width)) if name not in columns.excluded]
        if len(names) == width:
            return names
    return list(map(str, range(width)))


def _align_with_data(header: Row, rows: list[Row]) -> Row:
    """R writes no name above its row names, and some programs end each row with a delimiter."""
    rows = [row for row in rows if any(row)]
    if not rows or any(len(row) != len(header) + 1 for row in rows):
        return header
    if not any(row[-1].strip() for row in rows):
        return [*header, ""]
    has_row_names = len({row[0] for row in rows}) == len(rows) > 1
    return ["", *header] if has_row_names else header
