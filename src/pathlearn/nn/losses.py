"""Signature-kernel losses for generative models of paths."""

from typing import Any

import torch
from torch import Tensor, nn

from pathlearn.errors import InputError
from pathlearn.kernels.arguments import check_tol
from pathlearn.kernels.mmd import Grams, mmd


class KernelLoss(nn.Module):
    """Time is added by default, or the kernel of one channel would see only the two ends."""

    def __init__(
        self,
        depth: int | None = None,
        *,
        level_weights: Any = None,
        bandwidth: Any = None,
        normalize: bool = False,
        tol: float | None = None,
        add_time: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__()
        self.depth = depth
        self.normalize = normalize
        self.tol = check_tol(tol)
        self.add_time = add_time
        self.n_jobs = n_jobs
        self.level_weights = _as_setting(level_weights)
        self.bandwidth = _as_setting(bandwidth)

    def _get_options(self, x_lengths: Tensor | None, y_lengths: Tensor | None) -> dict[str, Any]:
        names = "depth", "level_weights", "bandwidth", "normalize", "tol", "add_time", "n_jobs"
        options = {name: getattr(self, name) for name in names}
        return {**options, "x_lengths": x_lengths, "y_lengths": y_lengths}

    def extra_repr(self) -> str:
        return f"depth={self.depth}, normalize={self.normalize}, add_time={self.add_time}"


class MMDLoss(KernelLoss):
    """The unbiased estimate of ``E k(x, x') + E k(y, y') - 2 E k(x, y)``, the squared MMD.

    The arguments are as for `pathlearn.signature_kernel`, but ``add_time`` is true by default. A
    ``bandwidth`` or ``level_weights`` that is a ``torch.nn.Parameter`` gets a gradient.
    """

    def forward(
        self,
        generated: Any,
        observed: Any,
        *,
        generated_lengths: Tensor | None = None,
        observed_lengths: Tensor | None = None,
    ) -> Tensor:
        """Two tensors (samples, length, channels), or lists of ragged paths, to a scalar."""
        options = self._get_options(generated_lengths, observed_lengths)
        return torch.as_tensor(mmd(generated, observed, **options))


class KernelScore(KernelLoss):
    """The unbiased estimate of ``E k(x, x') - 2 k(x, y)``, averaged over the observed paths ``y``.

    This proper scoring rule is `MMDLoss` without the term that no generated path ``x`` affects, so
    it costs less and one observed path is enough. The arguments are as for `MMDLoss`.
    """

    def forward(
        self,
        generated: Any,
        observed: Any,
        *,
        generated_lengths: Tensor | None = None,
        observed_lengths: Tensor | None = None,
    ) -> Tensor:
        """Two tensors (samples, length, channels), or lists of ragged paths, to a scalar.

        For a conditional model, ``generated`` is (samples, draws, length, channels), and its draws
        for each sample are scored against that sample of ``observed`` alone.
        """
        if not (isinstance(generated, Tensor) and generated.ndim == 4):
            options = self._get_options(generated_lengths, observed_lengths)
            return torch.as_tensor(Grams(generated, observed, **options).compute_score())
        if len(generated) != len(observed):
            raise InputError(
                f"generated has draws for {len(generated)} samples, but observed has "
                f"{len(observed)}. Pass one observed path for each."
            )
        scores = [
            self.forward(
                generated[index],
                observed[index][None],
                generated_lengths=None if generated_lengths is None else generated_lengths[index],
                observed_lengths=None
                if observed_lengths is None
                else observed_lengths[index, None],
            )
            for index in range(len(generated))
        ]
        return torch.stack(scores).mean()


def _as_setting(value: Any) -> Any:
    """A plain tensor becomes a buffer, so that it is saved and moved with the module."""
    is_constant_tensor = type(value) is Tensor and not value.requires_grad
    return nn.Buffer(value) if is_constant_tensor else value
