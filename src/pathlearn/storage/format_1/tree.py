"""Read the structure of a format-1 file as plain data. No class that it names is imported."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError
from pathlearn.serialization.arrays import Node, decode_array

type Convert = Callable[[Any], Any]
"""Turns any stored value into today's."""

_COLLECTIONS = {"list": list, "tuple": tuple, "set": set}


@dataclass(eq=False)
class StoredObject:
    """An instance with its attributes in ``state``, or a named tuple with its ``items``."""

    class_path: str
    state: dict[str, Any] = field(default_factory=dict)
    items: list[Any] | None = None

    def __getitem__(self, name: str) -> Any:
        if name not in self.state:
            raise SchemaError(f"the attribute {name!r} of {self.class_path} is missing")
        return self.state[name]

    def __contains__(self, name: str) -> bool:
        return name in self.state


@dataclass(eq=False)
class StoredTensor:
    values: Array
    requires_grad: bool | None


@dataclass(eq=False)
class StoredClass:
    class_path: str


@dataclass(eq=False)
class StoredFunction:
    name: str  # Such as "torch.sin" or "functional.gelu".


class TreeReader:
    def __init__(self, tensors: dict[str, Array]) -> None:
        self._tensors = tensors
        self._values: dict[int, Any] = {}

    def read_value(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "id" in node:
            value = self._values[node["id"]] = self._read_shared_value(node)
            return value
        [(tag, content)] = node.items()
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](map(self.read_value, content))
        if tag == "dict":
            return {self.read_value(key): self.read_value(item) for key, item in content}
        if tag == "scalar":
            return self._read_array(content)[()]
        return float(content) if tag == "float" else self._values[content]

    def _read_shared_value(self, node: Node) -> Any:
        if "array" in node:
            return self._read_array(node["array"])
        if "tensor" in node:
            return StoredTensor(self._read_array(node["tensor"]), node["trained"])
        if "text" in node:
            return node["text"]
        if "type" in node:
            return StoredClass(node["type"])
        if "function" in node:
            return StoredFunction(f"{node['in']}.{node['function']}")
        stored = self._values[node["id"]] = StoredObject(node["class"])  # It may contain itself.
        if "fields" in node:
            stored.items = [self.read_value(item) for item in node["fields"]]
        else:
            stored.state = {name: self.read_value(item) for name, item in node["state"].items()}
        return stored

    def _read_array(self, node: Node) -> Array:
        return decode_array(node, self._tensors, self.read_value)
