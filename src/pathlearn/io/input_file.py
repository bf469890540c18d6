"""The first stage of reading: a file's bytes, decompressed within the memory limit."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path, PurePath
from typing import IO, Self

from bs4 import UnicodeDammit

from pathlearn.errors import InputError, UserError
from pathlearn.io.compression import COMPRESSION_MODULES, get_format_extension
from pathlearn.runtime.files import FilePath
from pathlearn.runtime.memory import require_memory

_MEMORY_PER_FILE_BYTE = 6
_BLOCK_SIZE = 2**24


@dataclass(frozen=True)
class InputFile:
    """A file on disk, or a member of a ZIP archive."""

    path: Path
    archive: zipfile.ZipFile | None = None
    member: str = ""

    @classmethod
    def from_path(cls, path: FilePath) -> Self:
        Path(path).stat()  # Libraries report a missing file without an errno.
        return cls(Path(path))

    def __str__(self) -> str:
        return str(self.path / self.member)

    @property
    def name(self) -> PurePath:
        return PurePath(self.member or self.path)

    @property
    def extension(self) -> str:
        """That of the format, such as ".csv" for "a.CSV.gz"."""
        return get_format_extension(self.name)

    @property
    def is_plain(self) -> bool:
        """Whether a library can open ``path`` itself."""
        return self.archive is None and self.name.suffix.lower() not in COMPRESSION_MODULES

    def read_bytes(self) -> bytes:
        if self.is_plain:
            check_file_size(self.path.stat().st_size, self)
            return self.path.read_bytes()
        # A stated size can be wrong, so the bytes are counted as they come.
        buffer, compression = BytesIO(), self.name.suffix.lower()
        with convert_read_errors(self, "a compressed file"), self._open_stored() as stored:
            module = COMPRESSION_MODULES.get(compression)
            stream = module.open(stored) if module else stored
            while block := stream.read(_BLOCK_SIZE):
                check_file_size(buffer.tell() + len(block), self)
                buffer.write(block)
        return buffer.getvalue()

    def read_utf8(self, encoding: str | None = None) -> bytes:
        """Transcode from ``encoding`` or, by default, from UTF-8, UTF-16 or Windows-1252."""
        data = self.read_bytes()
        remedy = 'Set encoding= to the encoding of the file, such as "utf-8" or "cp1252".'
        with convert_read_errors(self, "text", remedy):
            if encoding is not None or not data:
                return data.decode(encoding or "utf-8").removeprefix("\ufeff").encode()
            decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
            if decoded.original_encoding == "utf-8":
                return decoded.markup
            return (decoded.unicode_markup or "").encode()

    def open_zip_content(self, format_name: str) -> BytesIO:
        """The bytes of a format that is a ZIP archive, whose members must fit in memory."""
        stream = BytesIO(self.read_bytes())
        with convert_read_errors(self, format_name), zipfile.ZipFile(stream) as archive:
            members = archive.infolist()
        # zipfile never returns more of a member than its stated size.
        check_file_size(sum(member.file_size for member in members), self)
        stream.seek(0)
        return stream

    def _open_stored(self) -> IO[bytes]:
        return self.archive.open(self.member) if self.archive else self.path.open("rb")


@contextmanager
def convert_read_errors(
    file: InputFile | FilePath,
    format_name: str,
    remedy: str = "Check that the format matches the extension, or save the file again.",
) -> Iterator[None]:
    """Convert the exceptions of a library that decodes ``file`` to `InputError`.

    Decoders raise almost any exception type on corrupt data. The block must therefore contain
    only library calls, or a bug in pathlearn would be reported as invalid input.
    """
    try:
        yield
    except FileNotFoundError, PermissionError, ImportError, MemoryError, UserError:
        raise
    except Exception as error:
        cause = error
        while isinstance(cause.__cause__, Exception):  # openpyxl wraps the actual error.
            cause = cause.__cause__
        first_line = str(cause).partition("\n")[0]
        raise InputError(
            f"{file} cannot be read as {format_name} ({type(cause).__name__}: {first_line}). "
            f"{remedy}"
        ) from error


def check_file_size(byte_count: float, file: InputFile | FilePath) -> None:
    if byte_count < _BLOCK_SIZE:  # It is called for each row of a workbook.
        return
    require_memory(
        _MEMORY_PER_FILE_BYTE * byte_count,
        f"Reading {file}",
        "Name the columns to use in channels=, or convert it to a directory of Parquet files, "
        "which is read in partitions.",
    )
