"""Padded tensors, and the reductions over time from which additive families are built."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from pathlearn.data.fields import Fields
from pathlearn.data.inputs import Inputs
from pathlearn.data.measures import Weighted
from pathlearn.data.paths import Paths
from pathlearn.data.ragged import Ragged
from pathlearn.errors import InputTypeError
from pathlearn.runtime.arrays import Array

_IGNORE_INDEX = -100  # The default ignore_index of cross_entropy.


@dataclass
class Batch:
    """Samples padded to one length by repeating their last point, with zero duration or mass.

    The methods return one row per sample or, when ``causal``, one per point, which depends on no
    later point. A family that accesses history only through them can also run online: each call
    appends its final state to ``carried``, and resumes from the matching entry of ``past``.

    Attributes
    ----------
    values : tensor (samples, length, channels)
    times : tensor (samples or 1, length), for paths
    masses : tensor (samples, length), for all other inputs
    positions : tensor (samples or 1, length, dim), for fields
    static : tensor (samples, covariates) or None
    others : the batches of the remaining inputs
    constant : bool
        The tensors came from NumPy, so nothing is differentiated through them or traced.
    """

    values: Tensor
    times: Tensor | None = None
    masses: Tensor | None = None
    positions: Tensor | None = None
    static: Tensor | None = None
    causal: bool = False
    others: Sequence[Batch] = ()
    past: Sequence[Tensor] = ()
    constant: bool = False
    carried: list[Tensor] = field(default_factory=list, init=False)

    @classmethod
    def of(
        cls, data: Ragged | Inputs, causal: bool = False, dtype: torch.dtype | None = None
    ) -> Batch:
        """Pad `Paths`, `Measures`, `Fields`, `Scenarios` or `Inputs`."""
        if isinstance(data, Inputs):
            first, *others = (cls.of(part, causal, dtype) for part in data.parts)
            return replace(first, others=others)
        indices = np.arange(data.lengths.max())
        flat_indices = np.minimum(data.offsets[:-1, None] + indices, data.offsets[1:, None] - 1)

        def as_tensor(array: Array) -> Tensor:
            return torch.as_tensor(array, dtype=dtype or torch.get_default_dtype())

        def as_broadcastable_tensor(array: Array) -> Tensor:
            """Keep only one row if all samples have the same."""
            return as_tensor(array[:1] if (array == array[0]).all() else array)

        batch = cls(as_tensor(data.values.take(flat_indices, axis=0)), causal=causal, constant=True)
        if data.static is not None:
            batch.static = as_tensor(data.static.copy())
        if isinstance(data, Paths):
            batch.times = as_broadcastable_tensor(data.clock()[flat_indices])
        if isinstance(data, Weighted):
            mask = indices < data.lengths[:, None]
            batch.masses = as_tensor(data.masses[flat_indices] * mask)
        if isinstance(data, Fields):
            batch.positions = as_broadcastable_tensor(data.positions[flat_indices])
        return batch

    def to(self, device: torch.device | str) -> Batch:
        """A copy of the batch on ``device``."""
        tensors = {
            name: value.to(device)
            for name, value in vars(self).items()
            if isinstance(value, Tensor)
        }
        others = [other.to(device) for other in self.others]
        return replace(self, **tensors, others=others)  # type: ignore[arg-type]

    def window(self, start: int, stop: int, past: Sequence[Tensor]) -> Batch:
        """The points ``start:stop`` of causal paths.

        ``past`` is the ``carried`` state of the window whose last point was ``start``.
        """
        if not self.causal:
            return replace(self)
        times = self.clock[:, start:stop, 0]
        return replace(self, values=self.values[:, start:stop], times=times, past=past)

    @property
    def clock(self) -> Tensor:
        """The times, shape (samples or 1, length, 1)."""
        if self.times is None:
            raise InputTypeError(
                "This family requires paths, but X has no times. Use family='auto'."
            )
        return self.times[..., None]

    @property
    def quadrature(self) -> Tensor:
        """Each point's weight in an integral over its whole sample: (samples or 1, length, 1)."""
        if self.masses is not None:
            return self.masses[..., None]
        half_steps = self.clock.diff(dim=1) / 2
        return assemble_point_weights(half_steps, half_steps)

    def real_points(self, x: Tensor) -> Tensor:
        """The rows of ``x`` (samples, length, features) that are not padding."""
        if self.masses is not None:
            mask = self.masses != 0
        else:
            mask = self.clock[..., 0].diff(dim=1, prepend=self.clock[:, :1, 0] - 1) > 0
        return x[mask.expand(x.shape[:2])] if mask.any() else x.flatten(0, 1)

    def now(self, x: Tensor) -> Tensor:
        """The current value of ``x`` (samples or 1, length, features)."""
        x = x.expand(len(self.values), -1, -1)
        return x if self.causal else x[:, -1]

    def first(self, x: Tensor) -> Tensor:
        """The value of ``x`` (samples or 1, length, features) at the path's start."""
        start = self._get_initial_state(x[:, :1])
        self.carried.append(start)
        return self.now(start.expand_as(x))

    def integrate(self, g: Tensor) -> Tensor:
        """Integrate ``g`` (samples, length, features): by the trapezoidal rule, or over masses."""
        if self.causal and self.masses is None:
            return self.accumulate((g[:, 1:] + g[:, :-1]) * (self.clock.diff(dim=1) / 2))
        return (self.quadrature.mT @ g)[:, 0]

    def accumulate(self, terms: Tensor, decay: Tensor | None = None) -> Tensor:
        """Sum ``terms`` (samples, length - 1, features), one for each step.

        Each step first multiplies the running sum by its ``decay``, unless that is None.
        """
        if decay is None and not self.causal:
            return terms.sum(dim=1)
        start = self._get_initial_state(terms.new_zeros(len(terms), 1, terms.shape[2]))
        terms = torch.cat([start, terms], dim=1)
        if decay is None:
            sums = terms.cumsum(dim=1)
        else:
            sums = _solve_linear_recurrence(pad(decay, (0, 0, 1, 0)), terms)
        self.carried.append(sums[:, -1:])
        return self.now(sums)

    def maximize(self, x: Tensor) -> Tensor:
        """The maximum so far of ``x`` (samples, length, features).

        A value is remembered only if the clock moves on from it, so that a derivative can try
        several values at one time.
        """
        if not self.causal:
            return x.amax(dim=1)
        lowest = torch.full_like(x[:, :1], torch.finfo(x.dtype).min)
        remembered = torch.where(self.clock.diff(dim=1) > 0, x[:, :-1], lowest)
        remembered = torch.cat([self._get_initial_state(lowest), remembered], dim=1)
        # cummax is several times faster along a contiguous axis.
        past_maxima = remembered.mT.contiguous().cummax(dim=-1).values.mT
        self.carried.append(past_maxima[:, -1:])
        return torch.maximum(past_maxima, x)

    def with_history(self, x: Tensor, points: int) -> Tensor:
        """Prepend the previous ``points`` values to ``x`` (samples, length, features).

        At the start of a path they are copies of its first value.
        """
        history = self._get_initial_state(x[:, :1].expand(-1, points, -1))
        extended = torch.cat([history, x], dim=1)
        self.carried.append(extended[:, -points - 1 : -1])
        return extended

    def _get_initial_state(self, default: Tensor) -> Tensor:
        """The entry of ``past`` for the current call, or ``default`` at the start of a path."""
        return self.past[len(self.carried)] if self.past else default


def assemble_point_weights(left: Tensor, right: Tensor) -> Tensor:
    """Sum the steps' ``left`` and ``right`` endpoint weights (samples, length - 1, n) by point."""
    return pad(left, (0, 0, 0, 1)) + pad(right, (0, 0, 1, 0))


def _solve_linear_recurrence(decay: Tensor, terms: Tensor) -> Tensor:
    """``s[k] = decay[k] * s[k - 1] + terms[k]``, by a scan of linear work and logarithmic depth."""
    length = terms.shape[1]
    if length == 1:
        return terms
    even, odd = slice(0, length - 1, 2), slice(1, None, 2)
    sums = terms.clone()
    odd_sums = _solve_linear_recurrence(
        decay[:, odd] * decay[:, even], terms[:, odd] + decay[:, odd] * terms[:, even]
    )
    sums[:, odd] = odd_sums
    sums[:, 2::2] += decay[:, 2::2] * odd_sums[:, : (length - 1) // 2]
    return sums


def collate(items: Sequence[Any]) -> tuple[Tensor, ...]:
    """Pad ragged samples for a ``DataLoader``: ``values, lengths, *rest = collate(items)``.

    Each item is a path (length_i, channels), or a tuple that starts with one. The tuples' other
    entries, such as times or targets, are stacked, and padded with NaN where their lengths differ.
    """
    rows = [item if isinstance(item, (tuple, list)) else (item,) for item in items]
    columns = [[_as_tensor(entry) for entry in column] for column in zip(*rows, strict=True)]
    paths = [path.to(torch.get_default_dtype()).reshape(len(path), -1) for path in columns[0]]
    lengths = torch.tensor([len(path) for path in paths])
    return pad_sequence(paths, batch_first=True), lengths, *map(_stack_column, columns[1:])


def _as_tensor(entry: Any) -> Tensor:
    tensor = entry if isinstance(entry, Tensor) else torch.tensor(entry)
    return tensor.to(torch.get_default_dtype()) if tensor.is_floating_point() else tensor


def _stack_column(column: list[Tensor]) -> Tensor:
    if column[0].ndim == 0:
        return torch.stack(column)
    padding_value = torch.nan if column[0].is_floating_point() else _IGNORE_INDEX
    return pad_sequence(column, batch_first=True, padding_value=padding_value)
