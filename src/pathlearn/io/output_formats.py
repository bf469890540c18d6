"""The format that an output's extension names."""

from pathlearn.errors import InputError
from pathlearn.io.compression import get_format_extension
from pathlearn.runtime.files import FilePath

TABLE_FORMATS = {
    **dict.fromkeys(("", ".csv", ".txt", ".dat", ".out"), "csv"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".json": "json",
    ".xlsx": "xlsx",
}


def get_output_format(file: FilePath) -> str:
    extension = get_format_extension(file)
    if extension not in TABLE_FORMATS:
        raise InputError(
            f"{file} cannot be written in the format {extension}. End its name in .csv, .tsv, "
            ".parquet, .xlsx, .json or .jsonl, and then in .gz or .zst to compress it."
        )
    return TABLE_FORMATS[extension]
