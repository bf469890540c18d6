"""Arrays as JSON nodes that refer to the file's tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError

type Node = dict[str, Any]

_MIN_SPARSE_SIZE = 256
_MAX_SPARSE_DENSITY = 0.9


def encode_array(
    array: Array, tensors: dict[str, Array], encode_item: Callable[[Any], Any]
) -> Node:
    """Numbers are added to ``tensors``. Text and objects stay in the node."""
    node: Node = {"dtype": array.dtype.str, "shape": array.shape}
    if array.dtype.kind in "OU":
        return node | {"items": [encode_item(item) for item in array.ravel().tolist()]}

    def add_tensor(tensor: Array) -> str:
        key = str(len(tensors))
        tensors[key] = tensor
        return key

    # The order in memory is kept, since rounding depends on it. safetensors needs C order.
    node["axes"] = np.argsort(-np.abs(array.strides), kind="stable").tolist()
    values = np.array(array.transpose(node["axes"]), order="C", copy=None, ndmin=1)
    if array.dtype.kind in "mM":
        values = values.view(np.int64)
    if array.dtype == np.float64 and array.size >= _MIN_SPARSE_SIZE:
        # Merged networks are block matrices, and their random layers were drawn in float32.
        is_nonzero = values != 0
        if is_nonzero.mean() < _MAX_SPARSE_DENSITY:
            node["mask"] = add_tensor(np.packbits(is_nonzero))
            values = values[is_nonzero]
        with np.errstate(over="ignore"):
            narrowed = values.astype(np.float32)
        if np.array_equal(narrowed, values):
            values = narrowed
    return node | {"key": add_tensor(values)}


def decode_array(node: Node, tensors: dict[str, Array], decode_item: Callable[[Any], Any]) -> Array:
    shape, dtype = node["shape"], np.dtype(node["dtype"])
    if "items" in node:
        items = [decode_item(item) for item in node["items"]]
        values = np.fromiter(items, object) if dtype.kind == "O" else np.array(items, str)
        return np.asarray(values.reshape(shape))
    if dtype.kind not in "biufcmMS":
        raise SchemaError(f"an array has the dtype {dtype}")
    values = tensors[node["key"]]
    values = values.view(dtype).copy() if dtype.kind in "mM" else values.astype(dtype)
    if "mask" in node:
        is_nonzero = np.unpackbits(tensors[node["mask"]]).astype(bool)[: np.prod(shape)]
        nonzero_values, values = values, np.zeros(len(is_nonzero), dtype)
        values[is_nonzero] = nonzero_values
    if values.size != np.prod(shape):
        raise SchemaError(f"an array of shape {tuple(shape)} has {values.size} values")
    axes = node["axes"]
    return np.asarray(values.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes)))
