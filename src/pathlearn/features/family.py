"""An additive family as a feature map, evaluated in padded batches of bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pathlearn.data.inputs import Inputs
from pathlearn.errors import InputError
from pathlearn.features.base import FeatureBlock, FeatureMap, OnlineMemory, Query
from pathlearn.nn.batch import Batch
from pathlearn.nn.family import AdditiveFamily, Projected, Sum
from pathlearn.preprocessing.scaler import Scaler, standardize_inputs
from pathlearn.runtime.arrays import Array, concatenate_ranges
from pathlearn.runtime.schema import check_equal, define_part
from pathlearn.runtime.threads import limit_blas_threads, map_in_threads
from pathlearn.runtime.torch_threads import use_torch_threads
from pathlearn.serialization.modules import check_module_adapted

_VALUES_PER_BATCH = 2**14
_MAX_SAMPLES_PER_BATCH = 1024
_POINTS_PER_WINDOW = 2**12
_CHECKED_POINT_COUNT = 256


@define_part("family_features")
class FamilyFeatures(FeatureMap):
    """The features of an adapted family, on standardized input."""

    family: AdditiveFamily
    scalers: tuple[Scaler, ...]
    feature_count: int
    is_resumable: bool  # It can continue along a path, so long ones may be cut into windows.

    @classmethod
    @torch.no_grad()
    def from_example(
        cls, family: AdditiveFamily, scalers: tuple[Scaler, ...], batch: Batch
    ) -> Self:
        """Probe ``family`` on a standardized batch; refuse a wrong shape, or look-ahead."""
        length = min(batch.values.shape[1], _CHECKED_POINT_COUNT)
        batch = batch.window(0, length, ()) if batch.causal else replace(batch)
        features, name = family(batch), type(family).__name__
        expected_axes = tuple(batch.values.shape[: 2 if batch.causal else 1])
        if tuple(features.shape[:-1]) != expected_axes:
            raise InputError(
                f"The family {name} gave shape {tuple(features.shape)} where "
                f"{(*expected_axes, 'features')} was needed. Build the features with "
                "batch.integrate, batch.now and the like."
            )
        is_resumable = batch.causal
        if batch.causal and length > 1:
            middle = length // 2
            first_half = batch.window(0, middle, ())
            if not _is_close(family(first_half), features[:, :middle]):
                raise InputError(
                    f"The family {name} looks ahead: its features change when later points are "
                    "removed. With causal=True each may use only the points up to its own."
                )
            second_half = batch.window(middle - 1, length, first_half.carried)
            is_resumable = _is_close(family(second_half), features[:, middle - 1 :])
        return cls(family, scalers, features.shape[-1], is_resumable)

    @classmethod
    def from_projection(cls, parts: Sequence[FamilyFeatures], mean: Array, matrix: Array) -> Self:
        """`ProjectedFeatures` as one family, whose terms share their batches and stay trainable."""
        total = Sum(*(part.family for part in parts))
        family = Projected(total, torch.from_numpy(mean), torch.from_numpy(matrix))
        is_resumable = all(part.is_resumable for part in parts)
        return cls(family, parts[0].scalers, matrix.shape[1], is_resumable)

    @property
    def causal(self) -> bool:
        return self.scalers[0].causal

    @property
    def has_common_unit(self) -> bool:
        return self.family.same_units

    @property
    def has_trainable_parameters(self) -> bool:
        return any(parameter.requires_grad for parameter in self.family.parameters())

    @property
    def input_scalers(self) -> Sequence[Scaler]:
        return self.scalers

    def create_batch(self, standardized: Inputs, device: str = "cpu") -> Batch:
        batch = Batch.of(standardized, self.causal, torch.float64)
        return batch if device == "cpu" else batch.to(device)

    def iterate_blocks(self, query: Query) -> Iterator[FeatureBlock]:
        with self._move_family(query.device):
            yield from self._create_streams(query, 1)[0]

    def consume_blocks[Result](
        self, query: Query, consume: Callable[[Iterator[FeatureBlock]], Result]
    ) -> list[Result]:
        if query.device != "cpu":
            return super().consume_blocks(query, consume)
        streams = self._create_streams(query, query.thread_count)
        with use_torch_threads(1), limit_blas_threads(1):
            return map_in_threads(consume, streams, query.thread_count)

    def advance_online(self, inputs: Inputs, memory: OnlineMemory) -> tuple[Array, OnlineMemory]:
        if not self.is_resumable:
            raise InputError(
                "This family cannot run online, as it reads the past directly. Build its features "
                "from batch.integrate, accumulate, maximize, first and with_history."
            )
        batch = self.create_batch(standardize_inputs(inputs, self.scalers))
        batch.past = [torch.from_numpy(array) for array in memory]
        for _, features in self._iterate_windows(batch):
            last_features = features[:, -1]
        # Copies, since a view would keep the whole history alive.
        return last_features, tuple(tensor.numpy().copy() for tensor in batch.carried)

    def check_fields(self) -> None:
        check_module_adapted(self.family)
        if isinstance(self.family, Projected):
            check_equal("feature_count", self.feature_count, self.family.matrix.shape[1])

    def _create_streams(self, query: Query, max_count: int) -> list[Iterator[FeatureBlock]]:
        """Disjoint streams of blocks, of about equal cost."""
        inputs = standardize_inputs(query.inputs, self.scalers)
        offsets = inputs.parts[0].offsets
        first_rows = np.searchsorted(query.point_indices, offsets)
        row_counts = np.diff(first_rows)

        def iterate_groups(groups: list[Array]) -> Iterator[FeatureBlock]:
            for samples in groups:
                rows = concatenate_ranges(first_rows[samples], row_counts[samples])
                batch_indices = np.arange(len(samples)).repeat(row_counts[samples])
                positions = query.point_indices[rows] - offsets[samples][batch_indices]
                batch = self.create_batch(inputs[samples], query.device)
                for start, features in self._iterate_windows(batch):
                    if not self.causal:
                        yield rows, features
                        continue
                    # A later window begins with the last point of the one before.
                    first = start + 1 if start else 0
                    mask = (positions >= first) & (positions < start + features.shape[1])
                    yield (
                        rows[mask],
                        _take_rows(features, batch_indices[mask], positions[mask] - start),
                    )

        groups = list(_group_by_size(inputs, np.flatnonzero(row_counts)))
        stream_count = max(1, min(max_count, len(groups)))
        return [iterate_groups(groups[index::stream_count]) for index in range(stream_count)]

    def _iterate_windows(self, batch: Batch) -> Iterator[tuple[int, Array]]:
        """Yield each window's first point and features. ``batch.carried`` ends as the last's."""
        length = batch.values.shape[1]
        size = _POINTS_PER_WINDOW if self.is_resumable else length
        for start in range(0, max(length - 1, 1), size):
            window = batch.window(start, start + size + 1, batch.carried or batch.past)
            with torch.no_grad(), use_torch_threads(1):
                features = self.family(window)
            batch.carried = window.carried
            yield start, features.numpy(force=True)

    @contextmanager
    def _move_family(self, device: str) -> Iterator[None]:
        """A fitted family lives on the CPU."""
        if device == "cpu":
            yield
            return
        self.family.to(device)
        try:
            yield
        finally:
            self.family.cpu()


def _group_by_size(inputs: Inputs, samples: Array) -> Iterator[Array]:
    """Batches of samples of similar sizes, so that little of each is padding."""
    sizes = inputs.sizes
    order = samples[np.argsort(-sizes[samples], kind="stable")]
    start = 0
    while start < len(order):
        count = max(1, min(_VALUES_PER_BATCH // sizes[order[start]], _MAX_SAMPLES_PER_BATCH))
        yield order[start : start + count]
        start += count


def _take_rows(features: Array, samples: Array, positions: Array) -> Array:
    """Rows of ``features`` (samples, length, features), without a copy if they are all of them."""
    if len(samples) == features.shape[0] * features.shape[1]:
        return features.reshape(len(samples), -1)
    return np.asarray(features[samples, positions])


def _is_close(actual: Tensor, expected: Tensor) -> bool:
    return torch.allclose(actual, expected, rtol=1e-6, atol=1e-8, equal_nan=True)
