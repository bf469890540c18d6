"""The settings of a Gaussian process, and the kernels that they leave to choose from."""

from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np

from pathlearn.data.checks import check_choice, check_integer
from pathlearn.data.paths import Paths
from pathlearn.data.resampling import compute_slopes
from pathlearn.features.kernel import KernelInput
from pathlearn.features.kernel_sum import KernelComponent, KernelSum, Lift
from pathlearn.kernels.arguments import read_bandwidth, read_level_weights
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults


@dataclass(frozen=True)
class KernelSettings:
    """The estimator's arguments of the same names."""

    depth: int | None
    lift: str
    bandwidth: Any
    level_weights: Any
    normalize: bool | str
    optimize: str | None
    add_time: bool
    basepoint: bool
    scale: bool
    max_length: int | str | None
    solver: str
    n_inducing: int | None
    tol: float

    def __post_init__(self) -> None:
        check_choice(self.lift, "lift", ("auto", "linear", "rbf"))
        check_choice(self.normalize, "normalize", ("auto", True, False))
        check_choice(self.optimize, "optimize", ("likelihood", "loo", None))
        check_choice(self.solver, "solver", ("auto", "exact", "inducing"))

    @property
    def uses_default_sum(self) -> bool:
        """Whether the user has left the kernel open."""
        is_open = self.bandwidth is None and self.level_weights is None and self.depth is not None
        return self.lift == "auto" and is_open

    def create_kernel_input(self, scaler: Scaler) -> KernelInput:
        max_length = None
        if self.max_length == "auto":
            max_length = defaults.KERNEL_PATH_LENGTH if self.uses_default_sum else None
        elif self.max_length is not None:
            max_length = check_integer(self.max_length, "max_length", 2)
        return KernelInput(scaler if self.scale else None, max_length)

    def build_search_space(self, paths: Paths) -> list[list[KernelComponent]]:
        """The sets of components to choose among, for prepared ``paths``."""
        has_level_weights = self.level_weights is not None
        weights = read_level_weights(None if has_level_weights else self.depth, self.level_weights)
        depth = None if weights is None else len(weights) - 1
        if self.uses_default_sum and depth is not None:
            return [self._build_default_sum(paths, depth)]
        lift: Literal["linear", "rbf"] = "linear" if self.lift == "linear" else "rbf"
        fixed_weights = weights if has_level_weights or not self.optimize else None
        return [
            [
                KernelComponent(
                    lift=lift,
                    scales=self._compute_bandwidth_scales(paths, bandwidth),
                    depth=depth,
                    basepoint=bool(self.basepoint),
                    normalize=self.normalize != "auto" and bool(self.normalize),
                    level_weights=fixed_weights,
                    tol=float(self.tol),
                )
            ]
            for bandwidth in self._list_bandwidths(paths, depth)
        ]

    def build_prior_kernel(self, paths: Paths) -> KernelSum:
        """With nothing learned, every kernel of the first candidate has weight 1."""
        components = tuple(self.build_search_space(paths)[0])
        return KernelSum(components, tuple(np.ones(part.kernel_count) for part in components))

    def _list_bandwidths(self, paths: Paths, depth: int | None) -> list[Any]:
        if self.bandwidth is not None:
            return [read_bandwidth(self.bandwidth, paths.n_channels + int(self.add_time))]
        # Learned level weights already rescale a truncated linear kernel.
        if not self.optimize or (depth is not None and self.lift == "linear"):
            return [1.0]
        point_size = np.sqrt(paths.values.var(axis=0).sum()) or 1.0
        return [factor * point_size for factor in defaults.KERNEL_BANDWIDTHS]

    def _compute_bandwidth_scales(self, paths: Paths, bandwidth: Any) -> Array:
        channel_count = paths.n_channels
        inverses = 1 / np.broadcast_to(bandwidth, channel_count + int(self.add_time))
        time_scale, value_scales = inverses[0] if self.add_time else 0, inverses[-channel_count:]
        static_scales = np.full(paths.n_static, value_scales.mean())
        return np.concatenate([[time_scale], value_scales, np.zeros(channel_count), static_scales])

    def _build_default_sum(self, paths: Paths, depth: int) -> list[KernelComponent]:
        slope_std = compute_slopes(paths).std(axis=0)
        slope_std = np.where(slope_std > 1e-9, slope_std, np.inf)
        clock = paths.clock()
        durations = clock[paths.offsets[1:] - 1] - clock[paths.offsets[:-1]]
        # The normalized kernel of two tiny paths would be only rounding error.
        has_sizable_paths = self.add_time and durations.min() > defaults.MIN_FLOAT32_DURATION
        components = []
        for lift, time_weight, value_weight, slope_weight in defaults.KERNEL_COMPONENTS:
            scales = np.concatenate(
                [
                    np.full(paths.n_channels, value_weight),
                    slope_weight / slope_std,
                    np.full(paths.n_static, value_weight),
                ]
            ) / np.sqrt(paths.n_channels + paths.n_static)
            components.append(
                KernelComponent(
                    lift=cast(Lift, lift),
                    scales=np.append(time_weight if self.add_time else 0, scales),
                    depth=max(depth - 1, 1)
                    if lift == "integral"
                    else depth,  # It is worth a level.
                    basepoint=bool(self.basepoint),
                    normalize=None if self.normalize == "auto" else bool(self.normalize),
                    uses_float32=bool(self.optimize and self.scale and has_sizable_paths),
                )
            )
        return components
