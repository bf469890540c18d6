"""Read Parquet files as cells: only the columns that are needed, within the memory limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
lazy import pyarrow.dataset

from pathlearn.errors import InputError
from pathlearn.io.cells import MAX_TEXT_LENGTH
from pathlearn.io.input_file import InputFile, check_file_size, convert_read_errors
from pathlearn.io.names import fill_empty_names, find_columns
from pathlearn.io.settings import Columns

_BYTES_PER_NUMBER = 4  # Before the factor of `check_file_size`.
_ROWS_PER_PART = 2_000_000
_ROWS_PER_BATCH = 256  # Of text that has no dictionary, and so shows its size only when decoded.


@dataclass(frozen=True)
class ParquetPart:
    """Some row groups of one file, with the keys in its path, such as year=2024."""

    file: InputFile
    row_groups: Sequence[int] | None = None
    keys: tuple[tuple[str, Any], ...] = ()
    expected_names: tuple[str, ...] = ()  # The columns of the first part.

    @classmethod
    def split_files(cls, files: list[InputFile], directory: Path) -> list[Self]:
        schemas, row_counts = zip(*map(_read_metadata, files), strict=True)
        parts = []
        for file, keys, counts in zip(files, _read_keys(files, directory), row_counts, strict=True):
            part_ids = (np.cumsum(counts) - counts) // _ROWS_PER_PART
            parts += [
                cls(file, np.flatnonzero(part_ids == part_id).tolist(), keys, schemas[0])
                for part_id in np.unique(part_ids)
            ]
        return parts

    def read_frame(self, columns: Columns) -> pd.DataFrame:
        source = self.file.path if self.file.is_plain else pa.py_buffer(self.file.read_bytes())
        with convert_read_errors(self.file, "Parquet"):
            reader = pyarrow.parquet.ParquetFile(source)
        with reader:
            fields, named = self._select_fields(reader.schema_arrow, columns)
            row_groups = self.row_groups or list(range(reader.num_row_groups))
            table = _read_fields(source, reader.metadata, row_groups, fields, named, self.file)
        with convert_read_errors(self.file, "Parquet"):
            frame: pd.DataFrame = table.to_pandas(date_as_object=False)
        return frame.assign(**{name: value for name, value in self.keys if name not in frame})

    def _select_fields(self, schema: Any, columns: Columns) -> tuple[list[Any], set[str]]:
        """The fields to read, and the names of those that have a role."""
        names = fill_empty_names(schema.names)
        named = {schema.names[index] for index in find_columns(names, columns.names).values()}
        index_names = (schema.pandas_metadata or {}).get("index_columns", [])
        missing = [name for name in self.expected_names if name not in schema.names]
        if missing and (not columns.channels or find_columns(missing, columns.names)):
            raise InputError(
                f"{self.file} lacks the column {missing[0]!r}. Save it again with the same columns "
                "as the other files, or remove it."
            )
        fields = []
        for field in schema:
            if pa.types.is_nested(field.type) and field.name in named:
                raise InputError(
                    f"Column {field.name!r} contains nested values, of type {field.type}. Store "
                    "one number or string in each cell."
                )
            is_needed = field.name in named or field.name in index_names or not columns.channels
            if is_needed and not pa.types.is_nested(field.type):
                fields.append(field)
        return fields or list(schema)[:1], named


def _read_metadata(file: InputFile) -> tuple[tuple[str, ...], list[int]]:
    """The column names, and the number of rows in each row group."""
    with convert_read_errors(file, "Parquet", "Save it again, or remove it."):
        metadata = pyarrow.parquet.read_metadata(file.path)
        names = metadata.schema.to_arrow_schema().names
    row_counts = [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
    return tuple(name for name in names if not name.startswith("__")), row_counts


def _read_keys(files: list[InputFile], directory: Path) -> list[tuple[tuple[str, Any], ...]]:
    """The columns that Hive's layout holds in the names of directories."""
    if not any("=" in str(file.path.parent.relative_to(directory)) for file in files):
        return [()] * len(files)
    with convert_read_errors(directory, "Parquet"):
        dataset = pyarrow.dataset.dataset(
            [str(file.path) for file in files],
            partitioning="hive",
            partition_base_dir=str(directory),
        )
        return [
            tuple(pyarrow.dataset.get_partition_keys(fragment.partition_expression).items())
            for fragment in dataset.get_fragments()
        ]


def _read_fields(
    source: Any,
    metadata: Any,
    row_groups: Sequence[int],
    fields: list[Any],
    named: set[str],
    file: InputFile,
) -> Any:
    """Text is decoded as a dictionary or in batches, so that its size is known in time."""
    groups = [metadata.row_group(index) for index in row_groups]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    names = [field.name for field in fields]
    text_names = {c.path_in_schema for c in chunks if c.physical_type == "BYTE_ARRAY"} & set(names)
    delta_names = text_names & {
        c.path_in_schema for c in chunks if any("DELTA" in encoding for encoding in c.encodings)
    }
    row_size = sum(
        field.type.byte_width if pa.types.is_fixed_size_binary(field.type) else _BYTES_PER_NUMBER
        for field in fields
    )
    byte_count = row_size * sum(group.num_rows for group in groups)
    byte_count += sum(c.total_uncompressed_size for c in chunks if c.path_in_schema in text_names)
    check_file_size(byte_count, file)

    def expand_text(column: Any, name: str) -> Any:
        nonlocal byte_count
        pieces = []
        for chunk in column:
            is_encoded = pa.types.is_dictionary(chunk.type)
            values = chunk.dictionary if is_encoded else chunk
            if name not in named and values.type in (pa.string(), pa.large_string()):
                values = pc.utf8_slice_codeunits(values, 0, MAX_TEXT_LENGTH)
            lengths = pc.binary_length(values)
            byte_count += (
                pc.sum(lengths.take(chunk.indices) if is_encoded else lengths).as_py() or 0
            )
            check_file_size(byte_count, file)
            values = values.cast(pa.large_string() if values.type == pa.string() else values.type)
            pieces.append(values.take(chunk.indices) if is_encoded else values)
        return pa.chunked_array(pieces, None if pieces else pa.large_string())

    with (
        convert_read_errors(file, "Parquet"),
        pyarrow.parquet.ParquetFile(
            source, metadata=metadata, read_dictionary=sorted(text_names - delta_names)
        ) as reader,
    ):
        table = reader.read_row_groups(row_groups, [n for n in names if n not in delta_names])
        arrays = {}
        for name in names:
            if name in delta_names:
                batches = reader.iter_batches(_ROWS_PER_BATCH, row_groups, [name])
                arrays[name] = expand_text((batch.column(0) for batch in batches), name)
            elif name in text_names and pa.types.is_dictionary(table[name].type):
                arrays[name] = expand_text(table[name].chunks, name)
            else:
                arrays[name] = table[name]
        return pa.table(arrays, metadata=reader.schema_arrow.metadata)
