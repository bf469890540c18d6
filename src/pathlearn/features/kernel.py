"""Kernel coordinates: the features on which a Gaussian process is ridge regression."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.data.resampling import downsample_paths
from pathlearn.features.base import FeatureBlock, FeatureMap, Query, RowIndex
from pathlearn.features.kernel_sum import KernelSum
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array, split_by_cost
from pathlearn.runtime.devices import get_device, to_device, to_host
from pathlearn.runtime.schema import Shape, check_equal, define_part
from pathlearn.runtime.threads import limit_blas_threads

_PAIRS_PER_BLOCK = 2**19
_PAIRS_PER_DEVICE_BLOCK = 2**23


@define_part("kernel_input")
class KernelInput:
    """Prepares paths for the kernel: removes units, and averages long paths down."""

    scaler: Scaler | None
    max_length: int | None

    def prepare_paths(self, query: Query) -> Paths:
        """One path for each row of ``query``."""
        paths = query.paths
        if len(query) < len(paths):
            paths = paths[query.sample_indices]
        if self.scaler is not None:
            paths = self.scaler.standardize(paths)
        return paths if self.max_length is None else downsample_paths(paths, self.max_length)


@define_part("kernel_features")
class KernelFeatures(FeatureMap):
    """Coordinates in the span of some paths' kernels. With all training paths it loses nothing."""

    kernel_input: KernelInput
    kernel: KernelSum
    basis_paths: Paths  # Already prepared.
    matrix: Annotated[Array, Shape("basis_size", "coordinates")]

    @property
    def basis_size(self) -> int:
        return len(self.basis_paths)

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        return int(self.matrix.shape[1])

    @property
    def input_scalers(self) -> Sequence[Scaler]:
        return () if self.kernel_input.scaler is None else (self.kernel_input.scaler,)

    def iterate_blocks(self, query: Query) -> Iterator[FeatureBlock]:
        return ((rows, to_host(block)) for rows, block in self.iterate_device_blocks(query))

    def iterate_device_blocks(self, query: Query) -> Iterator[tuple[RowIndex, Any]]:
        paths, matrix = self.kernel_input.prepare_paths(query), to_device(self.matrix)
        block_size = _PAIRS_PER_BLOCK if get_device() == "cpu" else _PAIRS_PER_DEVICE_BLOCK
        for rows in split_by_cost(np.full(len(paths), self.basis_size), block_size):
            gram = self.kernel.compute_device_gram(
                paths[rows], self.basis_paths, query.thread_count
            )
            yield rows, gram @ matrix

    def consume_blocks[Result](
        self, query: Query, consume: Callable[[Iterator[FeatureBlock]], Result]
    ) -> list[Result]:
        with limit_blas_threads(1):  # Its waiting threads would spin beside the kernel's.
            return super().consume_blocks(query, consume)

    def compute_prior_variance(self, query: Query) -> Array:
        paths = self.kernel_input.prepare_paths(query)
        return self.kernel.compute_gram(paths, None, query.thread_count, diagonal=True)

    def compute_gram(self, query: Query, other: Query | None = None) -> Array:
        """The kernel itself, between the rows of two queries."""
        x = self.kernel_input.prepare_paths(query)
        y = None if other is None else self.kernel_input.prepare_paths(other)
        return self.kernel.compute_gram(x, y, query.thread_count)

    def check_fields(self) -> None:
        expected = 1 + 2 * self.basis_paths.n_channels + self.basis_paths.n_static
        for component in self.kernel.components:
            check_equal("the length of a component's scales", len(component.scales), expected)
