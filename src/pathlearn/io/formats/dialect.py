"""Detect the delimiter of a text file from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from io import StringIO
from itertools import islice
from typing import NamedTuple

from pathlearn.errors import InputError
from pathlearn.io.formats.quotes import repair_stray_quotes
from pathlearn.io.header import MAX_PREVIEW_LINES, find_header
from pathlearn.io.input_file import InputFile
from pathlearn.io.row_types import Row

LINE_PATTERN = re.compile(rb"[^\r\n]*(?:\r\n?|\n|$)")
_DELIMITERS = "\t;,|"  # In order of precedence. Runs of spaces come last.
_SPACES_PATTERN = re.compile(rb'("[^"\r\n]*")|[ \t]+')
# The preview ends once it reaches both minimums, or either maximum.
_MIN_PREVIEW_LINES = 8
_MIN_PREVIEW_BYTES = 2**15
_MAX_PREVIEW_BYTES = 2**23


class Preview(NamedTuple):
    """The first rows of a file."""

    delimiter: str  # A space stands for any run of spaces and tabs.
    rows: list[Row]
    first_lines: list[int]  # The index of each row's first line, and of the line after the last.


class _DelimiterScore(NamedTuple):
    """Compared lexicographically. A regular row has as many cells as the header."""

    has_header: bool
    is_mostly_regular: bool
    has_several_columns: bool
    regular_fraction: float


def read_preview(data: bytes, names: Sequence[str], file: InputFile) -> Preview:
    """With the delimiter that has the best score."""
    end = 0
    matches = islice(LINE_PATTERN.finditer(data, 0, _MAX_PREVIEW_BYTES), MAX_PREVIEW_LINES)
    for line_count, match in enumerate(matches, 1):
        end = match.end()
        if line_count >= _MIN_PREVIEW_LINES and end > _MIN_PREVIEW_BYTES:
            break
    head = data[:end]
    if b"\0" in head:
        raise InputError(
            f"{file} is not a text file. Give it the extension of its format, such as .parquet, "
            ".xlsx, .npz, .mat or .gz, or set encoding=."
        )
    # One absent delimiter remains a candidate. It gives a single column, which may have decimal
    # commas.
    absent = [delimiter for delimiter in _DELIMITERS if delimiter.encode() not in head]
    previews = [_split_rows(head, mark) for mark in _DELIMITERS if mark not in absent[1:]]
    scores = [_score_rows(preview.rows, names) for preview in previews]
    if b" " in head and max(scores) < (True, True, True, 1):
        spaced = _split_rows(replace_spaces(head), "\t")._replace(delimiter=" ")
        score = _score_rows(spaced.rows, names)
        if score.is_mostly_regular and score[:2] > max(scores)[:2]:
            return spaced
    return previews[scores.index(max(scores))]


def replace_spaces(data: bytes) -> bytes:
    """Replace each run of spaces between cells with one tab."""
    if b'"' in data:
        data = _SPACES_PATTERN.sub(lambda match: match[1] or b"\t", data)
        return b"\n".join(line.strip(b"\t") for line in data.splitlines())
    return b"\n".join(b"\t".join(line.split()) for line in data.splitlines())


def _split_rows(head: bytes, delimiter: str) -> Preview:
    # NumPy writes its header as a comment.
    head = re.sub(rb"(?m)^#[ \t]+(?=[^\W\d])", b"", head) if head.startswith(b"#") else head
    if b'"' in head:
        text = repair_stray_quotes(head, delimiter).decode(errors="ignore")
        reader = csv.reader(StringIO(text, newline=""), delimiter=delimiter)
        rows, first_lines = [], [0]
        with suppress(csv.Error):  # A cell is too long, so the preview ends before it.
            for row in reader:
                rows.append(row)
                first_lines.append(reader.line_num)
        return Preview(delimiter, rows, first_lines)
    lines = [line.decode(errors="ignore") for line in head.splitlines()]
    rows = [line.split(delimiter) if line else [] for line in lines]
    return Preview(delimiter, rows, list(range(len(rows) + 1)))


def _score_rows(rows: list[Row], names: Sequence[str]) -> _DelimiterScore:
    header_index = find_header(rows, names)
    width_counts = Counter(len(row) for row in rows[header_index or 0 :] if any(row))
    width = max(width_counts, key=width_counts.__getitem__, default=0)
    if header_index is not None:
        header_width = len(rows[header_index])
        has_row_names = 1 < header_width == width - 1 and width_counts[header_width] == 1
        if has_row_names:
            width_counts[width] += width_counts.pop(header_width)
        else:
            width = header_width
    regular_fraction = width_counts[width] / max(width_counts.total(), 1)
    return _DelimiterScore(
        has_header=header_index is not None,
        is_mostly_regular=width > 1 and regular_fraction > 0.5,
        has_several_columns=width > 1,
        regular_fraction=round(regular_fraction, 1),
    )
