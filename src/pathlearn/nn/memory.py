"""The additive family of exponentially decaying kernels, for long series."""

import math
from collections.abc import Sequence
from typing import Annotated

import torch
from torch import Tensor

from pathlearn.errors import InputError
from pathlearn.nn.batch import Batch
from pathlearn.nn.family import AdditiveFamily
from pathlearn.runtime.schema import Shape, register_kind


@register_kind("memory_family")
class Memory(AdditiveFamily):
    """``h(x) = integral_0^t k(t - s) u(s) ds``, with ``k`` a learned sum of exponentials.

    ``u`` runs over the increments of the path and their squares and, for the channels in
    ``levels``, over the deviation from the training mean and its square. Mean squares enter by
    their square root, so that every feature grows only linearly with the path. The features are
    invariant to a shift in time.

    Parameters
    ----------
    shortest, longest : float
        The range of the exponentials' time scales, in median steps. They are a factor of about
        two apart, and end at a quarter of the longest path if that is less.
    levels : bool or sequence of int
        The channels whose level is used in addition to their increments.
    changes : bool
        Use the increments. Set it to False for a series of returns.
    log_above : sequence of floats, optional
        For each channel, a bound ``a`` to transform it to ``log(x - a)``, as suits prices, or NaN
        for no transform.
    skip_pauses : bool
        Clip each step to the median step, so that the state does not decay over a weekend.
    """

    shortest: float
    longest: float
    levels: bool | Sequence[int]
    changes: bool
    log_above: Sequence[float] | None
    skip_pauses: bool
    level_channels: list[int]
    rates: Annotated[Tensor, Shape("time_scales")]
    step: Annotated[Tensor, Shape()]
    mean_squares: Annotated[Tensor, Shape("channel_count")]
    means: Annotated[Tensor, Shape("channel_count")]
    floors: Annotated[Tensor, Shape("channel_count")]
    bends: Annotated[Tensor, Shape("channel_count")]

    def __init__(
        self,
        shortest: float = 1,
        longest: float = 256,
        levels: bool | Sequence[int] = True,
        changes: bool = True,
        log_above: Sequence[float] | None = None,
        skip_pauses: bool = False,
    ) -> None:
        super().__init__()
        if not 0 < shortest <= longest:
            raise InputError(
                f"Memory requires 0 < shortest <= longest; got shortest={shortest} and "
                f"longest={longest}."
            )
        if not (levels or changes):
            raise InputError("Memory has no features without levels or changes. Enable either.")
        self.shortest = shortest
        self.longest = longest
        self.skip_pauses = skip_pauses
        self.levels = levels if isinstance(levels, bool) else [int(index) for index in levels]
        self.changes = changes
        self.log_above = None if log_above is None else [float(value) for value in log_above]
        self.level_channels = []

    def adapt(self, batch: Batch) -> None:
        x = batch.values.detach()
        channel_count = x.shape[2]
        if isinstance(self.levels, bool):
            self.level_channels = list(range(channel_count)) if self.levels else []
        else:
            self.level_channels = list(self.levels)

        steps = batch.clock.diff(dim=1)
        median_step = steps[steps > 0].median() if (steps > 0).any() else x.new_ones(())
        max_duration_in_steps = float(steps.sum(dim=1).max() / median_step)
        scale_ratio = max(min(max_duration_in_steps / 4, self.longest) / self.shortest, 1)
        scale_count = min(round(math.log2(scale_ratio)) + 1, max(3, 48 // channel_count))
        exponents = torch.linspace(0, 1, scale_count).to(x)
        time_scales = median_step * self.shortest * scale_ratio**exponents
        self.register_buffer("step", median_step)
        self.register_buffer("rates", 1 / time_scales)

        log_above = [math.nan] * channel_count if self.log_above is None else self.log_above
        self.register_buffer("floors", x.new_tensor(log_above))
        self.register_buffer("bends", (x.flatten(0, 1).amin(dim=0) - self.floors) / 100)
        if (self.bends <= 0).any():
            raise InputError("log_above must be less than every value of its channel. Lower it.")

        x = self._apply_log_transform(x)
        self.register_buffer("means", batch.real_points(x).mean(dim=0))
        quadratic_variation = x.diff(dim=1).square().sum(dim=(0, 1))
        total_duration = steps.expand(len(x), -1, -1).sum()
        self.register_buffer("mean_squares", quadratic_variation / (total_duration + median_step))

    def forward(self, batch: Batch) -> Tensor:
        x = self._apply_log_transform(batch.values)
        steps = batch.clock.diff(dim=1)
        if self.skip_pauses:
            steps = steps.clamp(max=self.step)
        exponents = steps * self.rates
        decay = torch.exp(-exponents)
        # An increment is uniform over its step, so it is weighted by the step's mean decay.
        is_degenerate = exponents.abs() < 1e-12
        mean_decay = -torch.expm1(-exponents) / torch.where(is_degenerate, 1, exponents)
        mean_decay = torch.where(is_degenerate, 1, mean_decay)

        def accumulate_with_decay(u: Tensor) -> Tensor:
            """Exponentially weighted sums of ``u`` over the steps: (..., signals, scales)."""
            terms = u[..., None] * mean_decay[:, :, None]
            sums = batch.accumulate(terms.flatten(2), decay.repeat(1, 1, u.shape[2]))
            return torch.unflatten(sums, -1, terms.shape[2:])

        total_weight = accumulate_with_decay(steps) + self.step

        def compute_moving_average(u: Tensor) -> Tensor:
            # The current value enters directly, so that the vertical derivative is nonzero.
            past_sums = accumulate_with_decay(u[:, :-1] * steps)
            return (past_sums + batch.now(u)[..., None] * self.step) / total_weight

        features = []
        if self.changes:
            increments = x.diff(dim=1)
            # A prior worth one median step keeps the mean square defined at the path's start.
            squares = accumulate_with_decay(increments.square())
            squares = squares + self.mean_squares[:, None] * self.step
            features.append(accumulate_with_decay(increments))
            features.append(_compute_safe_sqrt(squares / total_weight * self.step))
        if self.level_channels:
            deviations = (x - self.means)[..., self.level_channels]
            squared_deviations = deviations.square()
            mean = compute_moving_average(deviations)
            mean_square = compute_moving_average(squared_deviations)
            features += [batch.now(deviations)[..., None], mean, _compute_safe_sqrt(mean_square)]
        return torch.cat([feature.flatten(-2) for feature in features], dim=-1)

    def kernels(self, weights: Tensor, points: int) -> tuple[Tensor, Tensor]:
        """Evaluate ``k`` for each row of ``weights``, at ``points`` lags.

        Return the lags (points, 1) and the kernels (neurons, points, channels). They apply to the
        increments or, without ``changes``, to the levels of the channels in ``levels``.
        """
        lags = torch.linspace(0, 1, points).to(weights)[:, None] ** 2 / self.rates.min()
        channel_count, scale_count = len(self.mean_squares), len(self.rates)
        if self.changes:
            coefficients = weights[:, : channel_count * scale_count].unflatten(
                1, (channel_count, -1)
            )
        else:
            level_count = len(self.level_channels)
            mean_weights = weights[:, level_count : level_count * (1 + scale_count)]
            mean_weights = mean_weights.unflatten(1, (level_count, -1))
            coefficients = weights.new_zeros(len(weights), channel_count, scale_count)
            coefficients[:, self.level_channels] = mean_weights / (1 / self.rates + self.step)
        return lags, torch.exp(-lags * self.rates) @ coefficients.mT

    def _apply_log_transform(self, x: Tensor) -> Tensor:
        """``log(x - floors)``, except in the channels where ``floors`` is NaN."""
        if self.log_above is None:
            return x
        shifted = x - self.floors.nan_to_num()
        threshold = self.bends.nan_to_num(1.0)
        # Below the threshold, far outside the training range, log is extended by its tangent.
        logs = torch.maximum(shifted, threshold).log() + (shifted / threshold - 1).clamp(max=0)
        return torch.where(self.floors.isnan(), x, logs)


def _compute_safe_sqrt(mean_square: Tensor) -> Tensor:
    """A square root with a finite gradient at zero."""
    return mean_square.clamp(min=1e-30).sqrt()
