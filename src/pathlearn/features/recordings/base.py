"""What the feature maps of whole recordings share: sampling, blocks and threads."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pathlearn.features.base import FeatureBlock, FeatureMap, Query
from pathlearn.features.recordings.sampler import RecordingSampler, Signals
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.threads import limit_blas_threads, map_in_threads

# A block's signals and features stay in the CPU's cache.
_VALUES_PER_BLOCK = 2**16
_FEATURES_PER_BLOCK = 2**20
_MIN_VALUES_PER_THREAD = 2**11


@dataclass(frozen=True, eq=False)
class RecordingFeatures(FeatureMap):
    """One row of float32 features for each path. A subclass defines `transform_signals`."""

    sampler: RecordingSampler

    @abstractmethod
    def transform_signals(self, signals: Signals) -> Array:
        """Shape (samples, features)."""

    @property
    def input_scalers(self) -> Sequence[Scaler]:
        return self.sampler.scalers

    def iterate_blocks(self, query: Query) -> Iterator[FeatureBlock]:
        return self._iterate_rows(query, slice(0, len(query)))

    def consume_blocks[Result](
        self, query: Query, consume: Callable[[Iterator[FeatureBlock]], Result]
    ) -> list[Result]:
        value_count = len(query) * self.sampler.length * self.sampler.channel_count
        count = max(min(query.thread_count, len(query), value_count // _MIN_VALUES_PER_THREAD), 1)
        bounds = np.linspace(0, len(query), count + 1).astype(int).tolist()
        streams = [self._iterate_rows(query, slice(*pair)) for pair in pairwise(bounds)]
        with limit_blas_threads(1):
            return map_in_threads(consume, streams, count)

    def _iterate_rows(self, query: Query, rows: slice) -> Iterator[FeatureBlock]:
        paths, sample_indices = self.sampler.get_paths(query.inputs), query.sample_indices
        path_size = self.sampler.length * self.sampler.channel_count
        size = max(
            min(_VALUES_PER_BLOCK // path_size, _FEATURES_PER_BLOCK // self.feature_count), 1
        )
        for start in range(rows.start, rows.stop, size):
            block = slice(start, min(start + size, rows.stop))
            signals = self.sampler.sample_signals(paths[sample_indices[block]])
            yield block, self.transform_signals(signals)
