"""Whether a model beats the constant by more than the noise of validation explains."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from pathlearn.runtime.arrays import Array


@dataclass(frozen=True)
class Margin:
    """A one-sided test at ``confidence``, for each output or for all of them together."""

    confidence: Array | float  # One, or one for each output.
    pool_outputs: bool = False

    def find_clear_gains(self, gains: Array, changes: Array) -> Array:
        """A mask over the outputs, from sums (blocks, outputs) over independent held-out blocks.

        With the model ``f`` and the constant ``c``, ``gains`` sums ``(y - c)^2 - (y - f)^2`` and
        ``changes`` sums ``(f - c)^2``. Only their difference, ``2 (f - c) (y - f)``, is noise: a
        signal that is stronger in some blocks than in others is no less certain for that.
        """
        shape, block_count = gains.shape[1:], len(gains)
        confidence = self.confidence
        if self.pool_outputs:
            gains, changes, confidence = gains.sum(axis=1), changes.sum(axis=1), np.max(confidence)
        noise = gains - changes
        if block_count > 1:
            standard_error = np.sqrt(block_count) * noise.std(axis=0, ddof=1)
        else:
            standard_error = np.abs(noise[0])
        threshold = stdtrit(max(block_count - 1, 1), confidence) * standard_error
        return np.broadcast_to(gains.sum(axis=0) > threshold, shape)
