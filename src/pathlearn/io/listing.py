"""List the data files of a directory or a ZIP archive."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import NamedTuple

from pathlearn.errors import InputError
from pathlearn.io.input_file import InputFile, check_file_size, convert_read_errors
from pathlearn.runtime.files import FilePath

PARQUET_EXTENSIONS = (".parquet", ".pq", ".parq")
_PARQUET_MAGIC = b"PAR1"
_NON_DATA_EXTENSIONS = (".md", ".pdf", ".png", ".jpg", ".json", ".log", ".html", ".model", ".crc")


class Listing(NamedTuple):
    files: list[InputFile]  # All of one format.
    left_out: list[InputFile]


def is_collection(path: FilePath) -> bool:
    return Path(path).is_dir() or Path(path).suffix.lower() == ".zip"


def is_parquet(file: InputFile) -> bool:
    """Spark and Hive may write parts with no extension."""
    if file.extension in PARQUET_EXTENSIONS:
        return True
    if not (file.is_plain and file.path.is_file()):
        return False
    with file.path.open("rb") as stream:
        return stream.read(len(_PARQUET_MAGIC) + 1) == _PARQUET_MAGIC + b"\x15"


@contextmanager
def open_collection(path: FilePath, excluded: FilePath | None = None) -> Iterator[Listing]:
    """The files of a directory or an archive, other than hidden ones and ``excluded``."""
    path = InputFile.from_path(path).path
    if path.is_dir():
        yield list_directory(path, excluded)
        return
    with convert_read_errors(path, "zip"):
        archive = zipfile.ZipFile(path)
    with archive:
        members = [
            member
            for member in archive.infolist()
            if not (member.is_dir() or _is_hidden(PurePath(member.filename)))
        ]
        check_file_size(sum(member.file_size for member in members), path)
        yield _select_format([InputFile(path, archive, m.filename) for m in members], path)


def list_directory(directory: Path, excluded: FilePath | None = None) -> Listing:
    files = [
        InputFile(path)
        for path in directory.rglob("*")
        if path.is_file()
        and not _is_hidden(path.relative_to(directory))
        and not (excluded and path.samefile(excluded))
    ]
    return _select_format(files, directory)


def _is_hidden(path: PurePath) -> bool:
    """Also Spark's _temporary and _SUCCESS, __MACOSX and Office's lock files, but no _key=value."""
    return any(part.startswith((".", "_", "~$")) and "=" not in part for part in path.parts)


def _select_format(files: list[InputFile], location: Path) -> Listing:
    """Parquet if there is any, and otherwise the most common extension."""
    files = sorted(files, key=_get_natural_key)
    candidates = [
        file
        for file in files
        if file.extension not in _NON_DATA_EXTENSIONS
        and not file.name.name.lower().startswith(("readme", "license"))
    ]
    if not candidates:
        raise InputError(
            f"{location} has no data file. Provide one file for each sample, or Parquet files that "
            "have the same columns."
        )
    formats = [".parquet" if is_parquet(file) else file.extension for file in candidates]
    selected = ".parquet" if ".parquet" in formats else Counter(formats).most_common(1)[0][0]
    kept = [file for file, name in zip(candidates, formats, strict=True) if name == selected]
    kept_names = {file.name for file in kept}
    return Listing(kept, [file for file in files if file.name not in kept_names])


def _get_natural_key(file: InputFile) -> list[str | int]:
    """So that part 2 comes before part 10."""
    parts = re.split(r"(\d+)", str(file.name), flags=re.ASCII)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
