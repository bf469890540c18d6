"""The additive family of random convolutions, which detect local patterns at any time."""

import math
from functools import reduce
from typing import Annotated

import torch
from torch import Tensor

from pathlearn.data.checks import check_integer
from pathlearn.errors import InputError
from pathlearn.nn.batch import Batch
from pathlearn.nn.family import AdditiveFamily
from pathlearn.nn.hinges import (
    compute_hinges,
    compute_quantiles,
    compute_ramp_integrals,
    sum_hinges,
)
from pathlearn.runtime.schema import Shape, register_kind

_TAP_COUNT = 9
_KNOT_COUNT = 4
_MAX_DILATION_COUNT = 8
_MAX_QUANTILE_POINTS = 2048
_BLOCK_SIZE = 2**17  # Filter responses per block, so that a block fits in the CPU cache.


@register_kind("local_family")
class Local(AdditiveFamily):
    """``h(x) = integral g((w * x)(s)) ds``, for short random dilated filters ``w``; ``g`` learned.

    A whole path is first resampled at the training data's median step, and the integral is divided
    by its duration. On a stopped path the filters are causal, and apply without resampling.

    Parameters
    ----------
    filters : int
        The total number of filters, divided among the dilations. Each gives four features.
    """

    same_units = True

    filters: int
    dilations: list[int]
    step: Annotated[Tensor, Shape()]
    weights: Annotated[Tensor, Shape("dilation_count", "taps", "filter_count")]
    levels: Annotated[Tensor, Shape("dilation_count", "filter_count", "knots")]

    def __init__(self, filters: int = 512) -> None:
        super().__init__()
        self.filters = check_integer(filters, "filters")
        self.dilations = []

    def adapt(self, batch: Batch) -> None:
        steps = batch.clock.diff(dim=1)
        step_counts = (steps > 0).sum(dim=1).clamp(min=1)
        median_step = (steps.sum(dim=1) / step_counts).median()
        self.register_buffer("step", torch.where(median_step > 0, median_step, 1))
        dilation_limit = 32 if batch.causal else 512
        max_dilation = max(1.0, min(step_counts.median().item() / (_TAP_COUNT - 1), dilation_limit))
        dilations = (max_dilation ** torch.linspace(0, 1, _MAX_DILATION_COUNT)).long()
        self.dilations = sorted(set(dilations.tolist()))
        filter_count = math.ceil(self.filters / len(self.dilations))  # For each dilation.
        filters = _draw_filters(len(self.dilations), filter_count, batch.values.shape[2])
        self.register_buffer("weights", filters.to(batch.values))

        if not batch.causal:
            batch = _resample_batch(batch, self.step)
        knots = []
        for dilation, weights in zip(self.dilations, self.weights, strict=True):
            windows = batch.real_points(_extract_windows(batch, dilation).detach())
            responses = windows[torch.randperm(len(windows))[:_MAX_QUANTILE_POINTS]] @ weights
            # Stratified sampling: one probability in each of _KNOT_COUNT equal intervals.
            jitter = torch.rand(filter_count, _KNOT_COUNT)
            probabilities = (torch.arange(_KNOT_COUNT) + jitter) / _KNOT_COUNT
            knots.append(compute_quantiles(responses, 0.02 + 0.96 * probabilities))
        self.register_buffer("levels", torch.stack(knots))

    def forward(self, batch: Batch) -> Tensor:
        if not batch.causal:
            batch = _resample_batch(batch, self.step)
        knots = self.levels
        integrate_hinges = _integrate_causal_paths if batch.causal else _integrate_whole_paths
        filter_groups = zip(self.dilations, self.weights, knots, strict=True)
        integrals = torch.cat([integrate_hinges(batch, *group) for group in filter_groups], dim=-1)
        ramps = compute_ramp_integrals(integrals, knots.flatten(0, 1)).unflatten(-1, knots.shape)
        # The hinge at the last knot is unbounded; asinh stops one outlier from dominating.
        scale = (knots[..., -1] - knots[..., 0]) / _KNOT_COUNT + 1e-3
        exceedances = (ramps[..., -1] / scale).asinh() / _KNOT_COUNT
        return torch.cat([ramps[..., :-1].flatten(-2), exceedances], dim=-1).flatten(-2)


def _draw_filters(dilation_count: int, filter_count: int, channel_count: int) -> Tensor:
    """Random filters (dilations, channels * taps, filters), with zero mean and unit norm.

    Each is nonzero on at most 8 channels.
    """
    shape = (dilation_count, filter_count)
    taps = torch.randn(*shape, 1, _TAP_COUNT)
    taps = taps + 0.5 * torch.randn(*shape, channel_count, _TAP_COUNT)
    # Half of the filters are random walks, which are smooth; the others are white noise.
    taps = torch.where(torch.rand(*shape, 1, 1) < 0.5, taps.cumsum(dim=-1), taps)
    taps = taps - taps.mean(dim=-1, keepdim=True)
    active_counts = ((min(channel_count, 8) + 1) ** torch.rand(*shape, 1)).long()
    channel_mask = torch.rand(*shape, channel_count).argsort(dim=-1) < active_counts
    signs = torch.randn(*shape, channel_count).sign()
    filters = (taps * (channel_mask * signs)[..., None]).flatten(2)
    return torch.nn.functional.normalize(filters, dim=2).mT


def _resample_batch(batch: Batch, step: Tensor) -> Batch:
    """Interpolate each path on a uniform grid of about ``step``, with equal masses of sum 1."""
    x = batch.values
    times = batch.clock[..., 0].contiguous()
    durations = times[:, -1:] - times[:, :1]
    # Adding 0.47 instead of 0.5 keeps common ratios, such as 1/2, away from a rounding tie.
    step_counts = (durations / step + 0.47).floor().clamp(min=1)
    if step_counts.max() > max(2**16, 64 * x.shape[1]):
        raise InputError(
            f"A path of X spans {step_counts.max():,.0f} median steps of the training data, but "
            f"has only {x.shape[1]} points. Check the units of its times."
        )
    grid_indices = torch.arange(int(step_counts.max()) + 1).to(x)
    grid = times[:, :1] + durations * (grid_indices / step_counts).clamp(max=1)
    right = torch.searchsorted(times, grid).clamp(max=x.shape[1] - 1)
    left = (right - 1).clamp(min=0)
    left_times, right_times = times.gather(1, left), times.gather(1, right)
    widths = torch.where(right_times > left_times, right_times - left_times, 1)
    fractions = (grid - left_times) / widths
    sample_indices = torch.arange(len(x), device=x.device)[:, None]
    values = torch.lerp(x[sample_indices, left], x[sample_indices, right], fractions[..., None])
    masses = (grid_indices <= step_counts) / (step_counts + 1)
    return Batch(values, masses=masses.expand(len(x), -1), constant=batch.constant)


def _extract_windows(batch: Batch, dilation: int) -> Tensor:
    """The filter's input at each point: (samples, length, channels * taps)."""
    x = batch.values
    padding = dilation * (_TAP_COUNT - 1)
    if batch.causal:
        x = batch.with_history(x, padding)
    else:
        indices = torch.arange(-padding // 2, x.shape[1] + padding // 2, device=x.device)
        x = x[:, indices.clamp(0, x.shape[1] - 1)]
    return x.unfold(1, padding + 1, 1)[..., ::dilation].flatten(2)


def _integrate_causal_paths(batch: Batch, dilation: int, filters: Tensor, knots: Tensor) -> Tensor:
    """Cumulative integrals of the responses' hinges: (samples, length, filters * knots)."""
    return batch.integrate(compute_hinges(_extract_windows(batch, dilation) @ filters, knots))


def _integrate_whole_paths(batch: Batch, dilation: int, filters: Tensor, knots: Tensor) -> Tensor:
    """Integrals of the responses' hinges, computed in blocks: (samples, filters * knots)."""
    windows = _extract_windows(batch, dilation)
    weights = batch.quadrature
    sample_count, length = windows.shape[:2]
    points_per_block = max(1, _BLOCK_SIZE // len(knots))
    samples_per_block = max(1, points_per_block // length)
    integrals = []
    for first_sample in range(0, sample_count, samples_per_block):
        samples = slice(first_sample, first_sample + samples_per_block)
        blocks = (
            (samples, slice(first_point, first_point + points_per_block))
            for first_point in range(0, length, points_per_block)
        )
        partial_sums = (
            sum_hinges(windows[block] @ filters, knots, weights[block], batch.constant)
            for block in blocks
        )
        integrals.append(reduce(torch.add, partial_sums))
    return torch.cat(integrals)[:, 0]
