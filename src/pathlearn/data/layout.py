"""Convert between the accepted input layouts and one flat array with sample offsets."""

from itertools import pairwise
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from pathlearn.data.checks import as_array, as_floats, get_column_names, match_names
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array, compute_offsets, find_segment_indices

type MatrixLayout = Literal["refuse", "one path", "samples"]
"""How to interpret a 2-D array: as an error, ``(time, channels)`` or ``(samples, time)``."""


class FlatSamples(NamedTuple):
    values: Array  # (points, channels)
    offsets: Array  # (samples + 1,)
    channels: tuple[str, ...] | None
    single: bool  # The input had no sample axis.


class ConcatenatedArrays(NamedTuple):
    values: Array
    lengths: Array


def flatten_samples(data: Any, name: str, matrix_layout: MatrixLayout) -> FlatSamples:
    """Concatenate an array or a list of paths into shape ``(points, channels)``."""
    if _is_list_of_paths(data, name, matrix_layout):
        return _flatten_list(data, name)
    array = as_floats(data, name)
    is_single = check_array_shape(array.shape, name, matrix_layout)
    sample_count, length = (1, len(array)) if is_single else array.shape[:2]
    offsets = np.arange(0, sample_count * length + 1, length, dtype=np.int64)
    channel_names = get_column_names(data) if is_single else None
    return FlatSamples(array.reshape(sample_count * length, -1), offsets, channel_names, is_single)


def check_array_shape(shape: tuple[int, ...], name: str, matrix_layout: MatrixLayout) -> bool:
    """Validate the shape of an array of paths, and return whether it has no sample axis."""
    if not 1 <= len(shape) <= 3:
        raise InputError(
            f"{name} has shape {shape}. Pass (samples, time, channels), or a list of "
            "(time, channels) arrays."
        )
    if 0 in shape:
        axis_name = "sample" if shape[0] == 0 else "feature"
        # scikit-learn's estimator checks match this wording.
        raise InputError(
            f"{name} is empty: it has 0 {axis_name}(s) (shape={shape}) while a minimum of 1 "
            "is required. Pass at least one path of one point."
        )
    if len(shape) == 2 and matrix_layout == "refuse":
        raise InputError(
            f"{name} has shape {shape}, which could be several scalar paths or one path "
            f"with several channels. Pass {name}[:, :, None] for {shape[0]} paths of "
            f"{shape[1]} points, or {name}[None] for one path of {shape[0]} points."
        )
    return len(shape) == 1 or (len(shape) == 2 and matrix_layout == "one path")


def check_item_shape(
    shape: tuple[int, ...], name: str, sample: int, expected_channel_count: int | None
) -> None:
    """Validate the shape of one path in a list."""
    if len(shape) not in (1, 2) or 0 in shape:
        raise InputError(
            f"{name}: sample {sample} has shape {shape}. Each path must be "
            "(time, channels) and not empty; drop or reshape this one."
        )
    channel_count = shape[1] if len(shape) == 2 else 1
    if expected_channel_count is not None and channel_count != expected_channel_count:
        raise InputError(
            f"{name}: sample {sample} has {channel_count} channels and sample 0 has "
            f"{expected_channel_count}. Paths are (time, channels): transpose them if time is the "
            "last axis, and fill an unobserved channel with NaN."
        )


def read_lengths(lengths: Any, sample_count: int, padded_length: int) -> Array:
    """The validated lengths (samples,) of the paths in a padded array."""
    array = np.asarray(as_array(lengths))
    is_integer_vector = array.shape == (sample_count,) and array.dtype.kind in "iu"
    if not is_integer_vector or array.min() < 1 or array.max() > padded_length:
        raise InputError(
            f"lengths must be {sample_count} integers from 1 to {padded_length}, the padded "
            "length, and the paths an array (samples, length, channels)."
        )
    return array


def locate_paths(shape: tuple[int, ...], lengths: Array | None) -> tuple[Array, Array]:
    """The flat index of each path's first point, and its length.

    ``shape`` is (samples, length, channels), with ``lengths`` if it is padded, or (points,
    channels) for concatenated paths.
    """
    if len(shape) == 2:
        assert lengths is not None
        return compute_offsets(lengths)[:-1], lengths
    starts = np.arange(0, shape[0] * shape[1], shape[1])
    return starts, np.full(shape[0], shape[1]) if lengths is None else lengths


def _is_list_of_paths(data: Any, name: str, matrix_layout: MatrixLayout) -> bool:
    if type(data) is np.ndarray and data.ndim != 1:
        return False
    is_object_vector = getattr(data, "dtype", None) == object and data.ndim == 1  # noqa: E721
    if not (isinstance(data, (list, tuple)) or is_object_vector) or len(data) == 0:
        return False
    first_item = next(iter(data))
    if not hasattr(first_item, "__len__") or isinstance(first_item, str):
        return False
    if np.ndim(first_item) != 1:
        return True
    if matrix_layout != "one path" and (is_object_vector or hasattr(first_item, "shape")):
        return True
    is_ragged = any(np.shape(item) != np.shape(first_item) for item in data)
    if matrix_layout != "one path":
        return is_ragged
    if is_ragged:
        # With equal lengths the list would be one path, so its meaning would depend on the data.
        raise InputError(
            f"{name} is a list of 1-D items of different lengths. If they are scalar paths, pass "
            f"Paths({name}); if they are the points of one path, give each the same channels."
        )
    return False


def concatenate_plain_arrays(items: Any) -> ConcatenatedArrays | None:
    """The fast path for non-empty 1-D or 2-D ``ndarray`` items of one dtype and trailing shape.

    Return None for any other ``items``, which the caller must then validate one by one.
    """
    if set(map(type, items)) != {np.ndarray} or len(set(map(attrgetter("dtype"), items))) > 1:
        return None
    try:
        values = np.concatenate(list(items))
    except ValueError:
        return None
    lengths = np.fromiter(map(len, items), np.int64, len(items))
    if values.ndim > 2 or values.size == 0 or not lengths.all():
        return None
    return ConcatenatedArrays(values, lengths)


def _flatten_list(items: Any, name: str) -> FlatSamples:
    concatenated = concatenate_plain_arrays(items)
    if concatenated is not None:
        values = as_floats(concatenated.values, name)
        offsets = compute_offsets(concatenated.lengths)
        return FlatSamples(values.reshape(len(values), -1), offsets, None, single=False)
    channel_names = get_column_names(next(iter(items)))
    arrays: list[Array] = []
    for sample, item in enumerate(items):
        array = as_floats(item, f"{name}[{sample}]")
        check_item_shape(array.shape, name, sample, arrays[0].shape[1] if arrays else None)
        array = array.reshape(len(array), -1)
        if channel_names and (column_names := get_column_names(item)):
            order = match_names(column_names, channel_names, f"columns of {name}[{sample}]")
            array = array[:, order]
        arrays.append(array)
    offsets = compute_offsets(np.fromiter(map(len, arrays), np.int64, len(arrays)))
    return FlatSamples(np.concatenate(arrays), offsets, channel_names, single=False)


def unflatten_samples(rows: Array, offsets: Array) -> Array | list[Array]:
    """Split ``rows`` at ``offsets``: a stacked array if all lengths are equal, else a list."""
    lengths = offsets[1:] - offsets[:-1]
    if len(lengths) and (lengths == lengths[0]).all():
        return rows.reshape(len(lengths), lengths[0], *rows.shape[1:])
    return [rows[start:stop] for start, stop in pairwise(offsets.tolist())]


def accumulate_per_sample(operation: np.ufunc, rows: Array, offsets: Array) -> Array:
    """Apply ``operation.accumulate`` to each sample of ``rows`` separately.

    One global cumulative sum would lose precision in the samples that follow a large one.
    """
    samples = unflatten_samples(rows, offsets)
    if isinstance(samples, list):
        return np.concatenate(list(map(operation.accumulate, samples)))
    return operation.accumulate(samples, axis=1).reshape(rows.shape)


def locate_point(offsets: Array, point: int | np.integer[Any]) -> tuple[int, int]:
    """Convert the flat index ``point`` to ``(sample index, index within that sample)``."""
    sample = int(find_segment_indices(offsets, point))
    return sample, int(point - offsets[sample])
