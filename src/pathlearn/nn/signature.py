"""The signature as a layer."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from pathlearn.data.tensor_paths import as_float_tensor
from pathlearn.errors import InputError
from pathlearn.runtime.schema import register_kind
from pathlearn.signatures.labels import signature_size
from pathlearn.signatures.power_series import Basis
from pathlearn.signatures.signature import log_signature, signature


@register_kind("signature_layer")
class Signature(nn.Module):
    """Maps paths to their signatures, or to log-signatures in ``basis``; it has no parameters.

    The other arguments are as for `pathlearn.signature`.
    """

    depth: int
    basis: Basis | None
    stream: bool
    add_time: bool
    basepoint: bool
    words: list[list[int]] | None
    n_jobs: int | None

    def __init__(
        self,
        depth: int,
        *,
        basis: Basis | None = None,
        stream: bool = False,
        add_time: bool = False,
        basepoint: bool = False,
        words: Sequence[Sequence[int]] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__()
        self.depth = depth
        self.basis = basis
        self.stream = stream
        self.add_time = add_time
        self.basepoint = basepoint
        self.words = None if words is None else [list(map(int, word)) for word in words]
        self.n_jobs = n_jobs
        if words is not None and basis is not None:
            raise InputError("words selects terms of the signature, not of its log. Omit basis.")
        self.size(1)  # Validates depth and basis.

    def size(self, channels: int) -> int:
        """The number of outputs for paths of ``channels``, not counting time."""
        channel_count = channels + 1 if self.add_time else channels
        term_count = signature_size(channel_count, self.depth, basis=self.basis)
        return term_count if self.words is None else len(self.words)

    def forward(
        self, values: Tensor, times: Tensor | None = None, *, lengths: Tensor | None = None
    ) -> Tensor:
        """(samples, length, channels) to (samples, terms), or (samples, steps, terms) if a stream.

        ``times`` (length,) or (samples, length) are the timestamps for ``add_time``. Points beyond
        ``lengths`` (samples,) are padding.
        """
        if isinstance(values, Tensor) and values.ndim != 3:
            raise InputError(
                f"values has shape {tuple(values.shape)}. Pass (samples, length, channels): "
                "values[..., None] for scalar paths, or values[None] for one path."
            )
        if times is not None and not self.add_time:
            raise InputError("times has no effect with add_time=False. Set add_time=True.")
        if times is not None:
            if not self.basepoint:
                times = times - times[..., :1]
            values = as_float_tensor(values, "values")
            time_channel = times.expand(values.shape[:-1])[..., None].to(values)
            values = torch.cat([time_channel, values], dim=-1)
        transform: Callable[..., Tensor] = partial(signature, words=self.words)
        if self.basis is not None:
            transform = partial(log_signature, basis=self.basis)
        return transform(
            values,
            self.depth,
            stream=self.stream,
            add_time=self.add_time and times is None,
            basepoint=self.basepoint,
            lengths=lengths,
            n_jobs=self.n_jobs,
        )

    def extra_repr(self) -> str:
        return f"depth={self.depth}, basis={self.basis}, stream={self.stream}"
