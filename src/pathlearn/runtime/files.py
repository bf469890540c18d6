"""Atomic file writes: a crash or a full disk leaves the previous contents intact."""

import errno
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import BinaryIO

type FilePath = str | os.PathLike[str]


class Terminated(SystemExit):
    """The process got a signal to end. As an exception, it lets cleanup run first."""


@contextmanager
def raise_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `Terminated`, unless the program handles them itself."""

    def raise_terminated(signal_number: int, _: object) -> None:
        raise Terminated(128 + signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [
        number
        for name, number in signal.Signals.__members__.items()
        if name in ("SIGTERM", "SIGHUP")
        and is_main_thread
        and signal.getsignal(number) == signal.SIG_DFL
    ]
    for number in numbers:
        signal.signal(number, raise_terminated)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def check_not_protected(file: FilePath) -> None:
    """A rename would replace a file that its owner has made read-only."""
    if not Path(file).exists():
        return
    is_writable = os.access(file, os.W_OK, effective_ids=os.access in os.supports_effective_ids)
    if not (is_writable and Path(file).stat().st_mode & 0o222):
        reason = "is write-protected. Make it writable, or name another file"
        raise PermissionError(errno.EACCES, reason, str(file))


@contextmanager
def open_atomic_writer(file: FilePath) -> Iterator[BinaryIO]:
    """Open a stream whose contents replace ``file`` only if the block exits without an error."""
    if Path(file).exists() and not Path(file).is_file():  # A device or a pipe cannot be replaced.
        with Path(file).open("wb") as stream:
            yield stream
        return
    check_not_protected(file)
    target = Path(file).resolve()
    temporary_file = target.with_name(f".{target.name[:100]}.{token_hex(4)}.tmp")
    try:
        with raise_on_termination(), temporary_file.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, temporary_file)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary_file.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from None
    finally:
        temporary_file.unlink(missing_ok=True)
