"""A weighted sum of signature kernels, on prepared paths."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np

from pathlearn.data.augment import extend_paths
from pathlearn.data.paths import Paths
from pathlearn.data.resampling import compute_slopes
from pathlearn.kernels.inputs import create_pairs
from pathlearn.kernels.lifted import append_masses
from pathlearn.kernels.pairs import Pairs, compute_kernel
from pathlearn.kernels.static_kernel import INTEGRAL, LINEAR, RBF
from pathlearn.preprocessing.inputs import get_static
from pathlearn.runtime.arrays import Array, subtract_first_rows
from pathlearn.runtime.devices import compute_squared_distances, get_namespace, to_device, to_host
from pathlearn.runtime.schema import Shape, check_equal, define_part

type Lift = Literal["linear", "rbf", "integral", "ends"]

_LIFT_CODES = {"linear": LINEAR, "rbf": RBF, "integral": INTEGRAL}
_MAX_BLOCK_SIZE = 4096
_ENDPOINT_BANDWIDTHS = (1.0, 3.0)


@define_part("kernel_component")
class KernelComponent:
    """One representation of the paths, which gives several kernels: its levels, raw or normalized.

    ``lift`` is "linear" or "rbf" as in `signature_kernel`; "integral", for the signature of the
    integral over time of the lifted points; or "ends", for plain kernels of the first and last
    points. The channels are [time, values, slopes, covariates], each times its entry of ``scales``.
    """

    lift: Lift
    scales: Annotated[Array, Shape("channels")]
    depth: int | None
    basepoint: bool
    normalize: bool | None  # None gives the raw levels, and then the normalized ones.
    # If given, the levels are summed with these, from level 0.
    level_weights: Annotated[Array, Shape("levels")] | None = None
    tol: float = 1e-6
    uses_float32: bool = False  # Twice as fast, and enough unless the targets are nearly exact.

    @property
    def kernel_count(self) -> int:
        if self.lift == "ends":
            return 1 + len(_ENDPOINT_BANDWIDTHS)
        if self.depth is None:
            return 1
        level_count = self.depth if self.level_weights is None else 1
        return 2 * level_count if self.normalize is None else level_count

    def compute_grams(
        self, x: Paths, y: Paths | None, thread_count: int, diagonal: bool = False
    ) -> Array:
        """Shape (kernels, len(x), len(y)), or with ``diagonal`` (kernels, len(x))."""
        return to_host(self.compute_device_grams(x, y, thread_count, diagonal))

    def compute_device_grams(
        self, x: Paths, y: Paths | None, thread_count: int, diagonal: bool
    ) -> Any:
        """`compute_grams`, as a float64 array of the current device."""
        xp = get_namespace()
        x = self._select_channels(x)
        y = None if y is None else self._select_channels(y)
        if self.lift == "ends":
            return _compute_endpoint_grams(x, x if y is None else y, diagonal)
        dtype = np.float32 if self.uses_float32 and self.depth is not None else np.float64
        pairs = create_pairs(x, y, _LIFT_CODES[self.lift], thread_count, diagonal, dtype)
        if self.depth is None:
            return compute_kernel(pairs, None, self.tol, bool(self.normalize))[None]
        raw = self._compute_levels(pairs, self.depth)
        if self.normalize is False:
            return raw
        if diagonal:
            normalized = xp.sign(raw).clip(0, None)
        else:
            if y is None:
                left = right = xp.einsum("kii->ki", raw)
            else:
                left, right = (
                    self._compute_levels(pairs.select_side(use_y, paired=True), self.depth)
                    for use_y in (False, True)
                )
            normalized = raw * _invert_norms(left)[:, :, None]
            normalized *= _invert_norms(right)[:, None]
        xp.clip(normalized, -1, 1, out=normalized)  # Rounding can dominate the norm of a tiny path.
        return normalized if self.normalize else xp.concatenate([raw, normalized])

    def describe_channels(self, channel_count: int) -> str:
        groups = np.split(self.scales, [1, 1 + channel_count, 1 + 2 * channel_count])[:3]
        names = [
            name
            for name, scales in zip(("time", "values", "slopes"), groups, strict=True)
            if scales.any()
        ]
        return f"{self.lift}: {', '.join(names)}"

    def _compute_levels(self, pairs: Pairs, depth: int) -> Any:
        if self.level_weights is None:
            return to_device(pairs.compute_levels(depth))
        total = to_device(pairs.compute_levels(depth, to_device(self.level_weights[1:])))
        return float(self.level_weights[0]) + total[None]

    def _select_channels(self, paths: Paths) -> Paths:
        channel_count, clock, static = paths.n_channels, paths.clock(), get_static(paths)
        values = paths.values
        if not self.basepoint:
            values = subtract_first_rows(values, paths.offsets)
        uses_slopes = self.scales[1 + channel_count : 1 + 2 * channel_count].any()
        slopes = compute_slopes(paths) if uses_slopes else values
        table = np.hstack([clock[:, None], values, slopes, static.repeat(paths.lengths, axis=0)])
        columns = np.flatnonzero(self.scales) if self.scales.any() else [0]
        result = Paths.from_flat(
            table[:, columns] * self.scales[columns], paths.offsets, times=clock
        )
        if self.lift == "linear" and (self.basepoint or static.size):
            return extend_paths(result, basepoint=True)
        return append_masses(result) if self.lift == "integral" else result


@define_part("kernel_sum")
class KernelSum:
    """``constant`` plus a weighted sum of the components' kernels."""

    components: tuple[KernelComponent, ...]
    weights: tuple[Array, ...]
    constant: float = 0.0

    @property
    def uses_float32(self) -> bool:
        return any(component.uses_float32 for component in self.components)

    def compute_gram(
        self, x: Paths, y: Paths | None, thread_count: int, diagonal: bool = False
    ) -> Array:
        """Shape (len(x), len(y)), or with ``diagonal`` (len(x),)."""
        # Blocks of the untruncated kernel would differ in order, and not be positive definite.
        is_whole = diagonal or any(component.depth is None for component in self.components)
        if is_whole or len(x) * len(x if y is None else y) <= _MAX_BLOCK_SIZE**2:
            return to_host(self.compute_device_gram(x, y, thread_count, diagonal))
        # Each component has several matrices, so large ones are summed block by block.
        other = x if y is None else y
        gram = np.empty((len(x), len(other)))
        for row in range(0, len(x), _MAX_BLOCK_SIZE):
            for column in range(row if y is None else 0, len(other), _MAX_BLOCK_SIZE):
                rows, columns = (slice(start, start + _MAX_BLOCK_SIZE) for start in (row, column))
                partners = None if y is None and row == column else other[columns]
                gram[rows, columns] = self.compute_gram(x[rows], partners, thread_count)
                if y is None:
                    gram[columns, rows] = gram[rows, columns].T
        return gram

    def compute_device_gram(
        self, x: Paths, y: Paths | None, thread_count: int, diagonal: bool = False
    ) -> Any:
        shape = (len(x),) if diagonal else (len(x), len(x if y is None else y))
        gram = to_device(np.full(shape, self.constant))
        for component, weights in zip(self.components, self.weights, strict=True):
            grams = component.compute_device_grams(x, y, thread_count, diagonal)
            gram += get_namespace().einsum("k,k...->...", to_device(weights), grams)
        return gram

    def compute_variance_fractions(self, paths: Paths, thread_count: int) -> Array:
        """Each component's fraction of the prior variance over ``paths``."""
        variances = np.empty(len(self.components))
        for index, component in enumerate(self.components):
            term = replace(self, components=(component,), weights=(self.weights[index],))
            gram = term.compute_gram(paths, None, thread_count)
            variances[index] = max(gram.diagonal().mean() - gram.mean(), 0)
        return np.asarray(variances / (variances.sum() or 1))

    def check_fields(self) -> None:
        expected = [(component.kernel_count,) for component in self.components]
        check_equal("the shapes of weights", [array.shape for array in self.weights], expected)


def _invert_norms(squared_norms: Any) -> Any:
    return get_namespace().where(squared_norms > 1e-24, squared_norms, np.inf) ** -0.5


def _compute_endpoint_grams(x: Paths, y: Paths, diagonal: bool) -> Any:
    xp = get_namespace()
    left, right = (
        to_device(
            np.hstack([paths.values[paths.offsets[:-1]], paths.values[paths.offsets[1:] - 1]])
        )
        for paths in (x, y)
    )
    if diagonal:
        products = xp.square(left).sum(axis=1)
        squared_distances = xp.zeros_like(products)
    else:
        products, squared_distances = left @ right.T, compute_squared_distances(left, right)
    rbf_grams = [xp.exp(-squared_distances / (2 * width**2)) for width in _ENDPOINT_BANDWIDTHS]
    return xp.stack([products, *rbf_grams])
