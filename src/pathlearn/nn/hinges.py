"""Piecewise-linear functions of a signal, and their integrals."""

import math

import numpy as np
import torch
from torch import Tensor

from pathlearn.runtime.arrays import Array, as_read_only
from pathlearn.runtime.jit import compile_cached
from pathlearn.runtime.lanes import compute_hinge, load_vector, store_vector

_VECTOR_WIDTH = 4  # Elements per SIMD load and store.


def compute_hinges(signals: Tensor, knots: Tensor) -> Tensor:
    """``max(signal - knot, 0)``, shape (..., signals * knots).

    ``signals`` has shape (..., signals) and ``knots`` has shape (signals, knots).
    """
    return (signals[..., None] - knots).relu_().flatten(-2)


def sum_hinges(signals: Tensor, knots: Tensor, weights: Tensor, constant: bool) -> Tensor:
    """Weighted sums of `compute_hinges` over the length, shape (samples, n, signals * knots).

    ``signals`` has shape (samples, length, signals) and ``weights`` (samples or 1, length, n).
    ``constant`` means that PyTorch neither differentiates nor traces ``signals``. A fused kernel
    then avoids storing the hinges, which is several times as fast.
    """
    requires_grad = signals.requires_grad or knots.requires_grad or weights.requires_grad
    if not constant or requires_grad or not signals.is_cpu or signals.dtype != torch.float64:
        return weights.mT @ compute_hinges(signals, knots)
    signal_count, knot_count = knots.shape
    padded_knots = np.zeros((signal_count, math.ceil(knot_count / _VECTOR_WIDTH) * _VECTOR_WIDTH))
    padded_knots[:, :knot_count] = knots.numpy()
    sums = _sum_hinges_fused(
        as_read_only(signals.numpy()), padded_knots, as_read_only(weights.numpy())
    )
    return torch.from_numpy(sums[..., :knot_count].reshape(*sums.shape[:2], -1))


def compute_ramp_integrals(hinge_integrals: Tensor, knots: Tensor) -> Tensor:
    """Convert integrals of `compute_hinges` to integrals of ramps between consecutive knots.

    A ramp rises from 0 to 1, so its integral is the smoothed time spent above that level. The
    last knot of each signal keeps its hinge.
    """
    integrals = hinge_integrals.unflatten(-1, knots.shape)
    spacings = knots.diff(dim=1)
    # Coincident knots, as on a constant signal, give a zero feature.
    slopes = torch.where(spacings > 1e-6, -1 / spacings, 0)
    return torch.cat([integrals.diff(dim=-1) * slopes, integrals[..., -1:]], dim=-1).flatten(-2)


def compute_quantiles(points: Tensor, probabilities: Tensor) -> Tensor:
    """Nearest-rank quantiles (signals, knots) of ``points`` (points, signals).

    ``probabilities`` has shape (knots,) or (signals, knots).
    """
    ranks = (probabilities * (len(points) - 1)).round().long().to(points.device)
    # NumPy sorts several times as fast as PyTorch does.
    sorted_values = np.sort(points.T.contiguous().cpu().double().numpy(force=True))
    return torch.from_numpy(sorted_values).to(points).gather(1, ranks.expand(points.shape[1], -1))


@compile_cached
def _sum_hinges_fused(signals: Array, knots: Array, weights: Array) -> Array:
    """Shape (samples, n, signals, knots). The knot count must be a multiple of the vector width."""
    sample_count, length, signal_count = signals.shape
    knot_count = knots.shape[1]
    column_count = weights.shape[2]
    sums = np.zeros((sample_count, column_count, signal_count, knot_count))
    for sample in range(sample_count):
        for column in range(column_count):
            offset = (sample * column_count + column) * knots.size
            for point in range(length):
                weight = weights[sample % len(weights), point, column]
                if weight == 0:
                    continue
                for knot in range(0, knot_count, _VECTOR_WIDTH):
                    for signal in range(signal_count):
                        index = signal * knot_count + knot
                        knot_vector = load_vector(knots, index, _VECTOR_WIDTH)
                        hinges = compute_hinge(signals[sample, point, signal], knot_vector)
                        partial_sums = load_vector(sums, offset + index, _VECTOR_WIDTH)
                        store_vector(sums, offset + index, partial_sums + hinges * weight)
    return sums
