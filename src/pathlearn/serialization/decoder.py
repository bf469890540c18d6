"""From JSON nodes and tensors to objects."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any

import pathlearn.serialization.records
import pathlearn.serialization.splitters  # noqa: F401  (Both declare kinds.)
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import KINDS_BY_NAME, Kind, SchemaError
from pathlearn.serialization.arrays import Node, decode_array
from pathlearn.serialization.objects import (
    UntrustedClassError,
    build_object,
    create_blank,
    get_class_path,
)

_COLLECTIONS = {"list": list, "tuple": tuple, "set": set}


class Decoder:
    """The reverse of `Encoder`. Beside the declared kinds, it builds only ``trusted`` classes."""

    def __init__(
        self, tensors: dict[str, Array], trusted: Iterable[type], kind_modules: Sequence[str] = ()
    ) -> None:
        self._tensors = tensors
        self._trusted = {get_class_path(cls): cls for cls in trusted}
        self._kind_modules = kind_modules
        self._objects: dict[int, Any] = {}

    def decode_value(self, node: Any) -> Any:
        if isinstance(node, list):
            raise SchemaError("a list has no tag")
        if not isinstance(node, dict):
            return node
        if "id" in node:
            value = self._objects[node["id"]] = self._decode_object(node)
            return value
        [(tag, content)] = node.items()
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](map(self.decode_value, content))
        if tag == "dict":
            return {self.decode_value(key): self.decode_value(item) for key, item in content}
        if tag == "scalar":
            return self._decode_array(content)[()]
        return float(content) if tag == "float" else self._objects[content]

    def _decode_object(self, node: Node) -> Any:
        if "array" in node:
            return self._decode_array(node["array"])
        if "user_class" in node:
            return self._decode_user_object(node)
        kind = find_kind(node["kind"], self._kind_modules)
        fields = self._decode_fields(node["fields"])
        try:
            return build_object(kind, fields)
        except SchemaError as error:
            raise SchemaError(f"in its {kind.name}, {error}") from None

    def _decode_user_object(self, node: Node) -> Any:
        cls = self._get_trusted_class(node["user_class"])
        if "items" in node:
            return tuple.__new__(cls, map(self.decode_value, node["items"]))
        if "state" not in node:
            return cls
        value = self._objects[node["id"]] = create_blank(cls)  # Its state may refer to it.
        vars(value).update(self._decode_fields(node["state"]))
        return value

    def _decode_array(self, node: Node) -> Array:
        return decode_array(node, self._tensors, self.decode_value)

    def _decode_fields(self, nodes: Node) -> dict[str, Any]:
        return {name: self.decode_value(node) for name, node in nodes.items()}

    def _get_trusted_class(self, class_path: str) -> Any:
        if class_path not in self._trusted:
            raise UntrustedClassError(class_path)
        return self._trusted[class_path]


def find_kind(name: str, kind_modules: Sequence[str]) -> Kind:
    """Import ``kind_modules`` in turn, until one has declared the kind."""
    for module in kind_modules:
        if name not in KINDS_BY_NAME:
            import_module(module)
    if name not in KINDS_BY_NAME:
        raise SchemaError(f"the kind {name!r} is unknown")
    return KINDS_BY_NAME[name]
