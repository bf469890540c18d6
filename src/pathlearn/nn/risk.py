"""A network that is a convex risk measure for all values of its parameters."""

from typing import Annotated

import torch
from torch import Tensor, nn

from pathlearn.data.checks import check_integer
from pathlearn.runtime.schema import Shape, register_kind


@register_kind("risk_measure")
class RiskMeasure(nn.Module):
    """``rho(X) = s * log sum_n exp((E_(Q_n)[-X] - alpha_n) / s)``, for outcomes (..., scenarios).

    This is a smoothed dual representation with learned probability measures ``Q_n``, penalties
    ``alpha_n`` and smoothing ``s``. It is convex, non-increasing in each outcome, and
    cash-invariant: ``rho(X + m) = rho(X) - m``. The output has shape (..., 1).

    Parameters
    ----------
    probabilities : tensor (scenarios,)
        Each ``Q_n`` is absolutely continuous with respect to them.
    width : int
        The number of measures.
    """

    log_probabilities: Annotated[Tensor, Shape("scenarios")]
    log_densities: Annotated[nn.Parameter, Shape("width", "scenarios")]
    penalties: Annotated[nn.Parameter, Shape("width")]
    log_smoothing: Annotated[nn.Parameter, Shape()]

    def __init__(self, probabilities: Tensor, width: int = 128) -> None:
        super().__init__()
        self.register_buffer("log_probabilities", probabilities.log())
        shape = (check_integer(width, "width"), len(probabilities))
        self.log_densities = nn.Parameter(torch.randn(shape).to(probabilities))
        self.penalties = nn.Parameter(probabilities.new_zeros(width))
        self.log_smoothing = nn.Parameter(probabilities.new_full((), -2.0))

    @property
    def measures(self) -> Tensor:
        """The ``Q_n``, shape (width, scenarios)."""
        return torch.softmax(self.log_densities + self.log_probabilities, dim=1)

    def forward(self, outcomes: Tensor) -> Tensor:
        smoothing = self.log_smoothing.exp()
        scores = -(outcomes @ self.measures.T) - self.penalties
        return smoothing * torch.logsumexp(scores / smoothing, dim=-1, keepdim=True)
