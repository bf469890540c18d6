"""The base class of the sample containers: flat storage, metadata and indexing."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, ClassVar, Self, overload

import numpy as np

from pathlearn.data.checks import as_array, as_floats, get_column_names
from pathlearn.data.layout import locate_point
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array, as_read_only, compute_offsets, concatenate_ranges


class Ragged:
    """Samples of any lengths, concatenated without padding: memory is linear in the point count."""

    values: Array
    offsets: Array
    static: Array | None = None
    channels: tuple[str, ...] | None = None
    static_names: tuple[str, ...] | None = None
    ids: Array | None = None
    _POINT_ATTRIBUTES: ClassVar[tuple[str, ...]] = ("values",)  # Arrays with one row per point.

    def _set_metadata(
        self,
        static: Any,
        channels: Sequence[str] | None = None,
        static_names: Sequence[str] | None = None,
        ids: Any = None,
    ) -> None:
        if static is not None:
            self.static = _check_static(static, len(self))
            self.static_names = get_column_names(static)
        if channels is not None:
            self.channels = _check_names(channels, self.n_channels, "channels")
        if static_names is not None:
            self.static_names = _check_names(static_names, self.n_static, "static_names")
        if ids is not None:
            self.ids = np.asarray(as_array(ids))
            if self.ids.shape != (len(self),):
                raise InputError(f"ids has shape {self.ids.shape}. Pass one id for each sample.")

    @classmethod
    def from_flat(cls, values: Array, offsets: Array, **parts: Any) -> Self:
        """Wrap arrays that already have the attributes' shapes and dtypes, without validation."""
        samples = object.__new__(cls)
        vars(samples).update(parts, values=as_read_only(values), offsets=offsets)
        return samples

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Concatenate the samples of batches with the same attributes, without validation."""
        first = batches[0]
        lengths = np.concatenate([batch.lengths for batch in batches])
        attributes = {
            name: np.concatenate([getattr(batch, name) for batch in batches])
            for name in (*cls._POINT_ATTRIBUTES, "static", "ids")
            if getattr(first, name) is not None
        }
        return first.replace(offsets=compute_offsets(lengths), **attributes)

    def replace(self, **parts: Any) -> Self:
        """A shallow copy with the attributes in ``parts`` replaced, without validation."""
        return self.from_flat(**{**vars(self), **parts})

    def with_static(self, static: Any) -> Self:
        """The same samples with the covariates ``static``: (samples,) or (samples, covariates)."""
        samples = self.replace()
        samples._set_metadata(static)
        return samples

    @property
    def lengths(self) -> Array:
        """The number of points in each sample."""
        lengths: Array = self.offsets[1:] - self.offsets[:-1]
        return lengths

    @property
    def n_channels(self) -> int:
        return int(self.values.shape[1])

    @property
    def n_static(self) -> int:
        return 0 if self.static is None else int(self.static.shape[1])

    @property
    def shape(self) -> tuple[int, int | None, int]:
        """``(samples, length, channels)``; the length is None when the samples are ragged."""
        lengths = self.lengths
        has_common_length = len(lengths) > 0 and (lengths == lengths[0]).all()
        return len(self), int(lengths[0]) if has_common_length else None, self.n_channels

    def describe_first(self, flagged: Array) -> str:
        """Format the location of the first true entry of a mask over ``values``, for an error."""
        point, channel = divmod(int(flagged.argmax()), self.n_channels)
        sample, position = locate_point(self.offsets, point)
        id_suffix = "" if self.ids is None else f" (id {self.ids[sample]})"
        channel_label = repr(self.channels[channel]) if self.channels else channel
        return f"in sample {sample}{id_suffix}, channel {channel_label}, at point {position}"

    def split(self, rows: Array) -> list[Array]:
        """Split ``rows``, which has one entry per point, into one array per sample."""
        return [rows[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def take_points(self, points: Array | slice, lengths: Array) -> Self:
        """Select the flat indices ``points``; ``lengths`` are the resulting sample lengths."""
        attributes = {
            name: array[points] if isinstance(points, slice) else array.take(points, axis=0)
            for name in self._POINT_ATTRIBUTES
            if (array := getattr(self, name)) is not None
        }
        return self.replace(offsets=compute_offsets(lengths), **attributes)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Array]:
        return iter(self.split(self.values))

    @overload
    def __getitem__(self, key: int) -> Array: ...
    @overload
    def __getitem__(self, key: slice | Array | list[int]) -> Self: ...
    @overload
    def __getitem__(self, key: tuple[Any, ...]) -> Any: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            if len(key) != 2 or key[1] is not Ellipsis:  # scikit-learn indexes with [rows, ...].
                return self._index_axes(key)
            key = key[0]
        starts, stops = self.offsets[:-1][key], self.offsets[1:][key]
        if starts.ndim == 0:
            return self.values[starts:stops]
        is_contiguous = isinstance(key, slice) and key.step in (None, 1) and len(starts) > 0
        points = (
            slice(starts[0], stops[-1])
            if is_contiguous
            else concatenate_ranges(starts, stops - starts)
        )
        return self.take_points(points, stops - starts).replace(
            static=None if self.static is None else self.static[key],
            ids=None if self.ids is None else self.ids[key],
        )

    def _index_axes(self, key: tuple[Any, ...]) -> Any:
        if isinstance(key[0], Integral):
            return self[int(key[0])][key[1:]]
        return np.asarray(self)[key]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        sample_count, length, channel_count = self.shape
        if length is None:
            raise InputError(
                "The samples differ in length, so they cannot be converted to an array. Use list()."
            )
        values = self.values.reshape(sample_count, length, channel_count)
        return np.array(values, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        sample_count, length, channel_count = self.shape
        length_label = str(length)
        if sample_count and not length:
            length_label = f"{self.lengths.min()}..{self.lengths.max()}"
        return (
            f"{type(self).__name__}(samples={sample_count}, length={length_label}, channels="
            f"{self.channels or channel_count}{self._format_extra_repr()}, "
            f"static={self.static_names or self.n_static})"
        )

    def _format_extra_repr(self) -> str:
        return ""


def _check_static(static: Any, sample_count: int) -> Array:
    """``static`` as a float64 array (samples, covariates)."""
    array = as_floats(static, "static").astype(np.float64)
    if array.ndim not in (1, 2) or len(array) != sample_count:
        raise InputError(
            f"static has shape {array.shape} for {sample_count} samples. Pass one row for each: "
            f"({sample_count},) or ({sample_count}, covariates)."
        )
    infinite_rows = np.nonzero(np.isinf(array))[0]
    if len(infinite_rows):
        raise InputError(
            f"static is infinite in sample {infinite_rows[0]}. Use NaN for a missing value."
        )
    return array.reshape(sample_count, -1)


def _check_names(names: Sequence[str], expected_count: int, argument_name: str) -> tuple[str, ...]:
    """``names`` as a tuple of ``expected_count`` distinct strings."""
    names = (names,) if isinstance(names, str) else tuple(map(str, names))
    if len(names) != expected_count or len(set(names)) != expected_count:
        raise InputError(
            f"{argument_name} must be {expected_count} distinct names, not {list(names)}."
        )
    return names
