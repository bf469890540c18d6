"""Write a table in the format that its extension names."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from io import BytesIO
from numbers import Integral
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
lazy from openpyxl import Workbook
lazy from openpyxl.cell import WriteOnlyCell
lazy from openpyxl.utils.exceptions import IllegalCharacterError

from pathlearn.errors import InputError
from pathlearn.io.compression import COMPRESSION_MODULES
from pathlearn.io.output_formats import get_output_format
from pathlearn.runtime.files import FilePath, open_atomic_writer

_MAX_WORKSHEET_ROWS = 1_048_575  # Excludes the header.
_MAX_WORKSHEET_COLUMNS = 16_384
_MAX_WORKSHEET_INTEGER = 10**15  # A spreadsheet keeps 15 digits, so longer ids are text.
_FORMULA_PATTERN = r"(?:\s*[=+\-@]|[\t\r])"
_NUMBER_PATTERN = r"\s*[-+]?[\d.,]+(?:[eE][-+]?\d+)?\s*"
_ILLEGAL_XML_PATTERN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_tables(frames: Iterable[pd.DataFrame], file: FilePath) -> None:
    """Write ``frames`` as one table, in the format of the file extension. "-" is CSV on stdout."""
    output_format = get_output_format(file)
    compression = COMPRESSION_MODULES.get(Path(file).suffix.lower())
    with (
        nullcontext(sys.stdout.buffer) if str(file) == "-" else open_atomic_writer(file) as output,
        compression.open(output, "wb") if compression else nullcontext(output) as stream,
    ):
        if output_format == "parquet":
            _write_parquet(iter(frames), stream, file)
        elif output_format == "xlsx":
            _write_workbook(pd.concat(frames), stream, file)
        elif output_format in ("json", "jsonl"):
            _write_json(frames, stream, file, as_lines=output_format == "jsonl")
        else:
            _write_delimited(frames, stream, file, "\t" if output_format == "tsv" else ",")
        stream.flush()


def _write_json(
    frames: Iterable[pd.DataFrame], stream: BinaryIO, file: FilePath, as_lines: bool
) -> None:
    """An object for each row. Floats keep all their digits, which ``to_json`` would round."""
    separator = b"" if as_lines else b"["
    for frame in frames:
        _check_unique_columns(frame, file)
        for record in frame.astype(object).where(frame.notna(), None).to_dict("records"):
            stream.write(separator + json.dumps(record, default=str).encode())
            separator = b"\n" if as_lines else b",\n"
    stream.write(b"\n" if as_lines else b"[]\n" if separator == b"[" else b"]\n")


def _write_parquet(frames: Iterator[pd.DataFrame], stream: BinaryIO, file: FilePath) -> None:
    first_table = _convert_to_arrow(next(frames), None, file).replace_schema_metadata()
    with pyarrow.parquet.ParquetWriter(stream, first_table.schema) as writer:
        writer.write_table(first_table)
        for frame in frames:
            writer.write_table(_convert_to_arrow(frame, first_table.schema, file))


def _check_unique_columns(frame: pd.DataFrame, file: FilePath) -> None:
    if not frame.columns.is_unique:
        duplicate = frame.columns[frame.columns.duplicated()][0]
        raise InputError(
            f"{file} would have several columns named {duplicate!r}. Rename that column in the "
            "input, or write CSV."
        )


def _convert_to_arrow(frame: pd.DataFrame, schema: Any, file: FilePath) -> Any:
    _check_unique_columns(frame, file)
    try:
        with _convert_unicode_errors(file):
            return pa.Table.from_pandas(frame, schema, preserve_index=False)
    except (
        pa.ArrowInvalid,
        pa.ArrowTypeError,
        pa.ArrowNotImplementedError,
        OverflowError,
    ) as error:
        raise InputError(
            f"{file} cannot be written as Parquet ({'; '.join(map(str, error.args))}). Use one "
            "type in each input column, or write CSV."
        ) from None


def _write_delimited(
    frames: Iterable[pd.DataFrame], stream: BinaryIO, file: FilePath, delimiter: str
) -> None:
    for frame_index, frame in enumerate(frames):
        with _convert_unicode_errors(file):
            escaped = pd.DataFrame(
                {index: _escape_formulas(frame.iloc[:, index]) for index in range(frame.shape[1])}
            )
            escaped.columns = _escape_formulas(pd.Series(frame.columns, dtype=object))
            escaped.to_csv(
                stream, header=frame_index == 0, index=False, sep=delimiter, lineterminator="\n"
            )


@contextmanager
def _convert_unicode_errors(file: FilePath) -> Iterator[None]:
    try:
        yield
    except (UnicodeDecodeError, UnicodeEncodeError) as error:
        raise InputError(
            f"{file} cannot be written: {error.object[:40]!r} is not valid Unicode text. Correct "
            "that value in the input."
        ) from None


def _escape_formulas(column: pd.Series) -> pd.Series:
    """Prefix an apostrophe to strings that a spreadsheet would evaluate as formulas."""
    if column.dtype.kind in "biufmM":
        return column
    strings = column.astype("string")
    is_formula = strings.str.match(_FORMULA_PATTERN) & ~strings.str.fullmatch(_NUMBER_PATTERN)
    return strings.mask(is_formula.fillna(False), "'" + strings)


def _write_workbook(frame: pd.DataFrame, stream: BinaryIO, file: FilePath) -> None:
    if len(frame) > _MAX_WORKSHEET_ROWS or frame.shape[1] > _MAX_WORKSHEET_COLUMNS:
        raise InputError(
            f"{file} cannot be written: a table of shape {frame.shape} does not fit in a "
            "worksheet. Write CSV or Parquet."
        )
    # openpyxl's streaming writer prints tracebacks from its finalizers after a failed write.
    workbook, content = Workbook(write_only=True), BytesIO()
    try:
        with closing(workbook.create_sheet()) as worksheet:
            for row in (frame.columns, *frame.itertuples(index=False)):
                worksheet.append([_create_cell(worksheet, value, file) for value in row])
        workbook.save(content)
    except OSError:
        with suppress(OSError, ValueError):
            worksheet._writer.close()
        raise
    stream.write(content.getbuffer())


def _create_cell(worksheet: Any, value: Any, file: FilePath) -> Any:
    if isinstance(value, Integral) and abs(int(value)) >= _MAX_WORKSHEET_INTEGER:
        value = str(value)
    if isinstance(value, str):
        cell = WriteOnlyCell(worksheet, _ILLEGAL_XML_PATTERN.sub("\ufffd", value))
        cell.data_type = "s"  # Otherwise a leading "=" makes it a formula.
        return cell
    if pd.isna(value) is True:  # The result for a list is an array.
        return None
    if isinstance(value, (int, float)):
        return value
    if getattr(value, "tzinfo", None):  # Worksheets do not support time zones.
        return value.isoformat()
    try:
        return WriteOnlyCell(worksheet, value)
    except ValueError, IllegalCharacterError:
        raise InputError(
            f"{file} cannot be written: a worksheet cannot store {value!r:.40}. Convert that "
            "input column to strings, or write Parquet."
        ) from None
