"""The additive family of running extremes, for lookbacks, barriers and worst values."""

from dataclasses import replace
from typing import Annotated

import torch
from torch import Tensor

from pathlearn.data.checks import check_integer
from pathlearn.nn.batch import Batch
from pathlearn.nn.family import AdditiveFamily
from pathlearn.runtime.schema import Shape, register_kind

_LIFT_COUNT = 4


@register_kind("extremes_family")
class Extremes(AdditiveFamily):
    """``h(x) = a . u(t) + sum_k b_k max_{s <= t} (u_i(s) - u_j(s))``, over pairs ``(i, j)``.

    ``u`` holds each channel and its running maximum, minimum and average.

    Parameters
    ----------
    pair_count : int
        The largest number of pairs, each of which is used in both orders. Those within one channel
        come first, and the rest are random.
    """

    same_units = True

    pair_count: int
    differences: Annotated[Tensor, Shape("signals", "pairs")]

    def __init__(self, pair_count: int = 24) -> None:
        super().__init__()
        self.pair_count = check_integer(pair_count, "pair_count")

    def adapt(self, batch: Batch) -> None:
        channel_count = batch.values.shape[2]
        signal_count = _LIFT_COUNT * channel_count
        pairs = torch.triu_indices(signal_count, signal_count, 1)
        spans_channels = pairs[0] % channel_count != pairs[1] % channel_count
        order = (spans_channels + torch.rand(pairs.shape[1])).argsort()
        first, second = pairs[:, order[: self.pair_count]]
        identity = torch.eye(signal_count).to(batch.values)
        self.register_buffer("differences", identity[:, first] - identity[:, second])

    def forward(self, batch: Batch) -> Tensor:
        signals = _lift_channels(batch if batch.causal else replace(batch, causal=True))
        gaps = signals @ self.differences
        return torch.cat([batch.now(signals), batch.maximize(gaps), batch.maximize(-gaps)], dim=-1)


def _lift_channels(batch: Batch) -> Tensor:
    x = batch.values
    elapsed = batch.integrate(torch.ones_like(x[..., :1]))
    has_started = elapsed > 0
    average = torch.where(has_started, batch.integrate(x) / torch.where(has_started, elapsed, 1), x)
    return torch.cat([x, batch.maximize(x), -batch.maximize(-x), average], dim=-1)
