"""Load the cells of one file, or of a collection with a file for each sample."""

import os
from dataclasses import replace
from pathlib import PurePath

import pandas as pd

from pathlearn.errors import InputError
from pathlearn.io.cells import STRING_DTYPE, drop_empty_rows
from pathlearn.io.formats.delimited import read_delimited
from pathlearn.io.formats.parquet import ParquetPart
from pathlearn.io.input_file import InputFile, check_file_size
from pathlearn.io.listing import Listing, is_parquet
from pathlearn.io.names import find_columns
from pathlearn.io.settings import Columns, ParseOptions
from pathlearn.io.tables import Table
from pathlearn.io.typed_frames import convert_frame
lazy from pathlearn.io.formats.workbook import read_workbook

_FILE_COLUMN = "file"
_UNSUPPORTED_FORMATS = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "xlsx"),
    **dict.fromkeys(
        (".json", ".jsonl", ".h5", ".hdf5", ".feather", ".pkl", ".rds"), "Parquet or CSV"
    ),
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar"), "zip"),
    ".npy": "npz, with numpy.savez(file, X=...)",
}


def load_table(
    file: InputFile, columns: Columns, options: ParseOptions, parse_floats: bool = True
) -> Table:
    if file.extension in _UNSUPPORTED_FORMATS:
        raise InputError(
            f"{file} has the unsupported format {file.extension}. Save it as "
            f"{_UNSUPPORTED_FORMATS[file.extension]}."
        )
    if is_parquet(file):
        return convert_parquet_frame(ParquetPart(file).read_frame(columns), columns, str(file))
    if file.extension in (".xlsx", ".xlsm"):
        return read_workbook(file, columns, options)
    return read_delimited(file, columns, options, parse_floats)


def convert_parquet_frame(frame: pd.DataFrame, columns: Columns, location: str) -> Table:
    table = convert_frame(frame, columns, location)
    table.cells = drop_empty_rows(table.cells.set_axis(pd.RangeIndex(1, len(frame) + 1)))
    return table


def load_collection(
    listing: Listing, location: str, columns: Columns, options: ParseOptions
) -> Table:
    """All files' rows. Unless the files have the id column, their names are the ids."""
    tables, byte_count = [], 0
    for file in listing.files:
        # As text, since a later file may show what the decimal mark is.
        tables.append(load_table(file, columns, options, parse_floats=False))
        byte_count += (
            file.path.stat().st_size if file.is_plain else tables[-1].cells.memory_usage().sum()
        )
        check_file_size(byte_count, location)
    first_table, names = tables[0], tables[0].column_names
    for table in tables:
        matches = find_columns(table.column_names, names)
        if len(matches) < len(names) or len(table.column_names) > len(names):
            raise InputError(
                f"{table.location} has the columns {table.column_names[:8]}, and "
                f"{first_table.location} has {names[:8]}. Give all files the same columns, or move "
                "that one elsewhere."
            )
        if not len(table.cells):
            raise InputError(f"{table.location} has a header but no rows. Delete it.")
        table.rename_columns(names)
    root = os.path.commonpath([file.name.parent for file in listing.files])
    file_names = [
        PurePath(os.path.relpath(file.name, root or ".")).as_posix() for file in listing.files
    ]
    cells = pd.concat([table.cells for table in tables], keys=file_names, names=["file", "line"])
    table = replace(first_table, cells=cells, location=location)
    table.left_out = dict.fromkeys(map(str, listing.left_out), "other format")
    if columns.id is None or table.find_missing(columns.id_names):
        name = _FILE_COLUMN if _FILE_COLUMN not in names else f"{_FILE_COLUMN} name"
        cells[name] = pd.array(cells.index.get_level_values(0), STRING_DTYPE)
        table.default_id = (name,)
    return table
