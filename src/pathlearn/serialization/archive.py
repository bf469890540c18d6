"""The file: safetensors, with the structure, a format version and a checksum as metadata."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.numpy
from safetensors import SafetensorError, safe_open

from pathlearn import __version__
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.files import FilePath, open_atomic_writer
from pathlearn.runtime.memory import require_memory
from pathlearn.runtime.schema import SchemaError
from pathlearn.serialization.encoder import Encoder
from pathlearn.serialization.objects import UntrustedClassError

FORMAT = 2

# What interpreting an arbitrary tree of JSON can raise.
_MALFORMED_TREE_ERRORS = (AttributeError, LookupError, RecursionError, TypeError, ValueError)


class Archive(NamedTuple):
    format: int
    structure: Any
    tensors: dict[str, Array]


def write_archive(value: Any, file: FilePath) -> None:
    encoder = Encoder()
    structure = json.dumps(encoder.encode_value(value), allow_nan=False, separators=(",", ":"))
    metadata = {"format": str(FORMAT), "pathlearn": __version__, "structure": structure}
    metadata["sha256"] = compute_checksum(metadata, encoder.tensors)
    with open_atomic_writer(file) as stream:
        stream.write(safetensors.numpy.save(encoder.tensors, metadata))


def read_archive(file: FilePath) -> Archive:
    require_memory(2 * Path(file).stat().st_size, f"Loading {file}", "Is it a model file?")
    with report_damage(file), safe_open(file, "numpy") as reader:
        metadata = reader.metadata() or {}
        if not metadata.get("format", "").isdigit() or "structure" not in metadata:
            raise SchemaError("it has no format version")
        version = int(metadata["format"])
        if version <= FORMAT:
            tensors = {key: reader.get_tensor(key) for key in reader.offset_keys()}
            if metadata.pop("sha256", None) != compute_checksum(metadata, tensors):
                raise SchemaError("its checksum does not match")
            return Archive(version, json.loads(metadata["structure"]), tensors)
    raise InputError(
        f"{file} has format {version}, from the newer pathlearn {metadata.get('pathlearn')}, and "
        f"this one reads up to {FORMAT}. Upgrade it."
    )


@contextmanager
def report_damage(file: FilePath) -> Iterator[None]:
    """Turn any failure to interpret the file's content into one error for the user."""
    try:
        yield
    except UntrustedClassError as error:
        raise InputError(
            f"{file} uses the class {error}, which is not pathlearn's. If it is yours, import it "
            "and pass it in load(file, trusted=[...])."
        ) from None
    except (SchemaError, SafetensorError, *_MALFORMED_TREE_ERRORS) as error:
        cause = repr(error) if isinstance(error, LookupError) else str(error).rstrip(".")
        raise InputError(
            f"{file} is damaged or not a pathlearn model: {cause}. Copy it again, or fit again."
        ) from error


def compute_checksum(metadata: dict[str, str], tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for key in sorted(tensors):
        digest.update(f"{key}:{tensors[key].dtype.str}:{tensors[key].shape}".encode())
        digest.update(tensors[key].data)
    return digest.hexdigest()
