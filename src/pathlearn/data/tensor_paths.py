"""Paths given as PyTorch tensors, and their augmentations, in differentiable operations."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pathlearn.data.layout import MatrixLayout, check_array_shape, check_item_shape, read_lengths
from pathlearn.data.paths import Paths, as_paths
from pathlearn.errors import InputError
from pathlearn.runtime.operators import Operator, is_eager, promote_half

_MAX_PADDING_RATIO = 8  # Up to this, padding costs less than a tensor for each path.


class TensorPaths(NamedTuple):
    """``batches`` are (samples, length, channels): one in all, or one for each ragged path.

    With ``lengths`` (samples,) there is one batch, padded by repeating each path's last point.
    """

    batches: list[Tensor]
    lengths: Tensor | None = None
    is_single_path: bool = False

    @classmethod
    def read(cls, data: Any, name: str, matrix_layout: MatrixLayout, lengths: Any = None) -> Self:
        """From a tensor or a list that starts with one."""
        if isinstance(data, Tensor):
            is_single_path = check_array_shape(tuple(data.shape), name, matrix_layout)
            batch = as_float_tensor(data, name)
            if is_single_path:
                batch = batch.reshape(1, len(batch), -1)
            batches = [batch]
        else:
            is_single_path, batches = False, _read_list(data, name)
        if lengths is None:
            return cls(batches, None, is_single_path)
        if len(batches) > 1:
            raise InputError(f"lengths is for a padded array, but {name} is a ragged list.")
        batch = batches[0]
        lengths = check_lengths(lengths, batch)
        indices = _clip_indices(batch, lengths)
        return cls([batch.take_along_dim(indices[..., None], dim=1)], lengths, is_single_path)

    @classmethod
    def from_paths(cls, paths: Paths, like: Tensor) -> Self:
        """The values of ``paths``, with the dtype and the device of ``like``."""
        values = like.new_tensor(paths.values)
        if paths.shape[1] is not None:
            return cls([values.reshape(len(paths), -1, paths.n_channels)])
        if len(paths) * paths.lengths.max() > _MAX_PADDING_RATIO * len(values):
            return cls([path[None] for path in values.split(paths.lengths.tolist())])
        indices = paths.offsets[:-1, None] + np.arange(paths.lengths.max())
        batch = values[torch.from_numpy(np.minimum(indices, paths.offsets[1:, None] - 1))]
        return cls([batch], torch.from_numpy(paths.lengths).to(like.device))

    @property
    def sample_count(self) -> int:
        return sum([batch.shape[0] for batch in self.batches])

    @property
    def channel_count(self) -> int:
        return self.batches[0].shape[2]

    @property
    def point_count(self) -> int:
        return sum([batch.shape[0] * batch.shape[1] for batch in self.batches])

    @property
    def padded_lengths(self) -> list[int]:
        return [batch.shape[1] for batch in self.batches for _ in range(batch.shape[0])]

    def map_batches(self, function: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(list(map(function, self.batches)), self.lengths, self.is_single_path)

    def extend(self, *, time: bool, lead_lag: bool = False, basepoint: bool = False) -> Self:
        """Apply these options of `augment`. Time runs from 0 to 1 on each path."""

        def extend_batch(batch: Tensor) -> Tensor:
            lagging = [_compute_clock(batch, self.lengths), batch] if time else [batch]
            if lead_lag:
                lagging = [part.repeat_interleave(2, dim=1)[:, :-1] for part in lagging]
                lagging.insert(int(time), batch.repeat_interleave(2, dim=1)[:, 1:])
            extended = torch.cat(lagging, dim=2) if len(lagging) > 1 else batch
            return pad(extended, (0, 0, 1, 0)) if basepoint else extended

        if not (time or lead_lag or basepoint):
            return self
        lengths = self.lengths
        if lengths is not None:
            lengths = (2 * lengths - 1 if lead_lag else lengths) + int(basepoint)
        return type(self)(list(map(extend_batch, self.batches)), lengths, self.is_single_path)

    def concatenate_points(self) -> Tensor:
        """Shape (points, channels), with any padding."""
        if len(self.batches) == 1:
            return self.batches[0].flatten(0, 1)
        return torch.cat([batch[0] for batch in self.batches])

    def pack(self) -> tuple[Tensor, Tensor | None]:
        """The ``values`` and ``lengths`` that operators take; see `locate_paths`."""
        if len(self.batches) == 1:
            return self.batches[0], self.lengths
        return self.concatenate_points(), torch.tensor(self.padded_lengths)

    def check_finite(self, name: str) -> None:
        """Report a non-finite value at its index before augmentation, which operators lack."""
        if is_eager(self.batches[0]) and not self.concatenate_points().isfinite().all():
            paths = [path for batch in self.batches for path in batch.numpy(force=True)]
            as_paths(paths, name, "refuse", gaps=False)


def count_packed_paths(values: Tensor, lengths: Tensor | None) -> int:
    return (values if lengths is None else lengths).shape[0]


def locate_tensor_paths(values: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
    """`locate_paths` on the device of ``values``, without waiting for it."""
    if lengths is not None:
        lengths = lengths.to(values.device, non_blocking=True).contiguous()
    if values.ndim == 2 and lengths is not None:
        return lengths.cumsum(0) - lengths, lengths
    sample_count, length = values.shape[:2]
    starts = torch.arange(0, sample_count * length, length, device=values.device)
    return starts, torch.full_like(starts, length) if lengths is None else lengths


def as_float_tensor(tensor: Tensor, name: str) -> Tensor:
    """Half precision becomes float32, and integers become float64."""
    if tensor.dtype in (torch.float32, torch.float64):
        return tensor
    if tensor.is_complex():
        raise InputError(f"{name} is complex. Pass its real and imaginary parts as two channels.")
    return promote_half(tensor) if tensor.is_floating_point() else tensor.double()


def check_lengths(lengths: Any, batch: Tensor) -> Tensor:
    """The ``lengths`` (samples,) of a padded ``batch``, as int64 on its device."""
    lengths = torch.as_tensor(lengths)
    if lengths.shape != batch.shape[:1] or lengths.is_floating_point():
        read_lengths([], *batch.shape[:2])  # Raises the error that arrays get.
    return _CHECK_LENGTHS(lengths, batch.shape[1])[0].to(batch.device, non_blocking=lengths.is_cpu)


def augment_tensors(
    X: Any, time: bool, basepoint: bool, lead_lag: bool, cumsum: bool, counts: bool
) -> Tensor | list[Tensor]:
    """`augment` for a tensor or a list of them."""
    paths = TensorPaths.read(X, "X", "refuse")
    if cumsum:
        paths = paths.map_batches(_accumulate_values)
    if counts:
        paths = paths.map_batches(_append_counts)
    paths = paths.extend(time=time, lead_lag=lead_lag, basepoint=basepoint)
    if len(paths.batches) == 1:
        return paths.batches[0]
    return [batch[0] for batch in paths.batches]


def _read_list(items: Any, name: str) -> list[Tensor]:
    paths: list[Tensor] = []
    for sample, item in enumerate(items):
        path = as_float_tensor(torch.as_tensor(item), f"{name}[{sample}]")
        check_item_shape(tuple(path.shape), name, sample, paths[0].shape[1] if paths else None)
        paths.append(path.reshape(len(path), -1))
    if all(len(path) == len(paths[0]) for path in paths):
        return [torch.stack(paths)]
    return [path[None] for path in paths]


def _clip_indices(batch: Tensor, lengths: Tensor) -> Tensor:
    """The index (samples, length) of each point, which stops at a path's last."""
    return torch.minimum(torch.arange(batch.shape[1], device=batch.device), lengths[:, None] - 1)


def _compute_clock(batch: Tensor, lengths: Tensor | None) -> Tensor:
    sample_count, length = batch.shape[:2]
    times: Any
    if lengths is None:
        times = torch.arange(length, dtype=batch.dtype, device=batch.device) / torch.sym_max(
            length - 1, 1
        )
    else:
        times = _clip_indices(batch, lengths).to(batch.dtype) / (lengths[:, None] - 1).clamp(min=1)
    clock: Tensor = times.expand(sample_count, length)[..., None]
    return clock


def _accumulate_values(batch: Tensor) -> Tensor:
    is_missing = batch.isnan()
    return torch.where(is_missing, batch, torch.where(is_missing, 0, batch).cumsum(dim=1))


def _append_counts(batch: Tensor) -> Tensor:
    return torch.cat([batch, (~batch.isnan()).cumsum(dim=1, dtype=batch.dtype)], dim=2)


def _check_length_values(lengths: Tensor, padded_length: int) -> list[Tensor]:
    if lengths.is_cuda:  # Reading them would wait for the device.
        is_valid = ((lengths >= 1) & (lengths <= padded_length)).all()
        torch._assert_async(is_valid, "lengths must be from 1 to the padded length.")
    else:
        read_lengths(lengths, len(lengths), padded_length)
    return [lengths.to(torch.int64, copy=True)]


# An operator, so that the check also runs in a compiled, exported or vmapped function.
_CHECK_LENGTHS = Operator(
    "check_lengths",
    "Tensor lengths, SymInt padded_length",
    _check_length_values,
    lambda lengths, _: [lengths.new_empty(lengths.shape, dtype=torch.int64)],
    is_rowwise=True,
)
