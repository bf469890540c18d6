"""Save and load models."""

from collections.abc import Iterable
from typing import Any

from pathlearn.errors import InputTypeError
from pathlearn.runtime.files import FilePath
from pathlearn.serialization.archive import read_archive, report_damage, write_archive
from pathlearn.serialization.decoder import Decoder
from pathlearn.storage.kinds import KIND_MODULES
lazy from pathlearn.storage.format_1.migration import migrate_archive


def save(model: object, file: FilePath) -> None:
    """Write an estimator, `ConformalBands`, an online state or a functional to one file.

    The write is atomic: if it fails, an earlier file of that name stays whole.
    """
    if not type(model).__module__.startswith("pathlearn."):
        raise InputTypeError(
            f"save takes a pathlearn object first, then the file; got {type(model).__name__}."
        )
    write_archive(model, file)


def load(file: FilePath, *, trusted: Iterable[type] = ()) -> Any:
    """Read what `save` wrote, in this release or an earlier one. No code from the file is run.

    Parameters
    ----------
    trusted : classes, optional
        Your own classes that the model uses, such as an additive family.
    """
    archive, trusted = read_archive(file), list(trusted)
    with report_damage(file):
        if archive.format == 1:
            archive = migrate_archive(archive, trusted)
        return Decoder(archive.tensors, trusted, KIND_MODULES).decode_value(archive.structure)
