"""The compressed files that are read and written, by extension."""

import bz2
import gzip
import lzma
from compression import zstd
from pathlib import PurePath
from typing import Any

from pathlearn.runtime.files import FilePath

COMPRESSION_MODULES: dict[str, Any] = {
    ".gz": gzip,
    ".bz2": bz2,
    ".xz": lzma,
    ".zst": zstd,
    ".zstd": zstd,
}


def get_format_extension(file: FilePath) -> str:
    """In lower case, and without that of the compression."""
    path = PurePath(file)
    is_compressed = path.suffix.lower() in COMPRESSION_MODULES
    return PurePath(path.stem if is_compressed else path).suffix.lower()
