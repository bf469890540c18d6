"""Log-signatures on dyadic windows, which see the order of moves across channels."""

import numpy as np

from pathlearn.features.recordings.summaries import ChannelSummaries
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import define_part
from pathlearn.signatures.windows import dyadic_signature

_MAX_CHANNELS_FOR_DEPTH_3 = 4


@define_part("windowed_signature_features")
class WindowedSignatures(ChannelSummaries):
    """With time as a channel, to depth 3 for few channels and otherwise to depth 2."""

    def summarize_channels(self, values: Array) -> Array:
        depth = 3 if values.shape[1] <= _MAX_CHANNELS_FOR_DEPTH_3 else 2
        paths = np.ascontiguousarray(values.mT, np.float64)
        terms = dyadic_signature(
            paths, depth, self.level_count, basis="words", add_time=True, n_jobs=1
        )
        return np.asarray(terms).clip(-np.finfo(np.float32).max, np.finfo(np.float32).max)
