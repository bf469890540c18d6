"""Draw the paths on which `approximate` evaluates a functional: at all scales, and near errors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from pathlearn.data.paths import Paths, as_paths
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array, subtract_first_rows
from pathlearn.selection import defaults
from pathlearn.weights.weight import Weight

_MAX_PSI = 1e200


class EvaluatedPaths(NamedTuple):
    paths: Paths
    values: Array
    psi: Array

    @classmethod
    def concatenate(cls, batches: Sequence[EvaluatedPaths]) -> Self:
        paths, values, psi = zip(*batches, strict=True)
        return cls(Paths.concatenate(paths), np.concatenate(values), np.concatenate(psi))

    def compute_errors(self, predict: Callable[[Paths], Array]) -> Array:
        """The largest absolute error on each path, over its psi."""
        errors = np.abs(self.values - predict(self.paths)).reshape(len(self.paths), -1)
        return np.asarray(errors.max(axis=1) / self.psi)


class AdaptiveSampler:
    """Rescales the user's typical paths, and counts the evaluations of ``functional``."""

    def __init__(
        self,
        functional: Callable[[Paths], Any],
        sampler: Callable[[int, np.random.Generator], Any],
        weight: Weight,
        rng: np.random.Generator,
    ) -> None:
        self._functional = functional
        self._sampler = sampler
        self._weight = weight
        self._rng = rng
        self._max_scale = 1.0
        self.evaluation_count = 0

    def find_max_scale(self, tol: float) -> None:
        """Grow the paths until ``|f| / psi`` is far below ``tol``, and stays there."""
        probes, log_ratios = self._sample_paths(defaults.APPROXIMATION_PROBE_COUNT), []
        log_threshold = np.log(defaults.APPROXIMATION_NEGLIGIBLE_FRACTION * tol)
        for doubling in range(defaults.APPROXIMATION_MAX_DOUBLINGS + 1):
            paths = _scale_increments(probes, np.full(len(probes), 2.0**doubling))
            with np.errstate(all="ignore"):
                values = np.abs(self._call_functional(paths)).reshape(len(paths), -1).max(axis=1)
                log_ratios.append((np.log(values) - self._weight.log(paths)).max())
            if doubling == 0 and not np.isfinite(values).all():
                raise InputError("f is not finite on the sampler's own paths. Correct it.")
            if not log_ratios[-1] < np.inf:
                break
            if doubling > 1 and max(log_ratios[-2:]) < log_threshold:
                self._max_scale = 2.0 ** (doubling - 1)
                return
        raise InputError(
            f"f outgrows the weight: on paths {2**doubling} times the sampler's, log(|f| / psi) is "
            f"{log_ratios[-1]:.3g}, so no fit has a small weighted error. Raise the weight's gamma "
            "or beta, or use weight.scaled_to(X)."
        )

    def draw_paths(self, count: int) -> EvaluatedPaths:
        bounds = np.log(defaults.APPROXIMATION_MIN_SCALE), np.log(self._max_scale)
        scales = np.exp(self._rng.uniform(*bounds, count))
        return self._evaluate_paths(_scale_increments(self._sample_paths(count), scales))

    def draw_neighbors(self, paths: Paths, errors: Array, count: int) -> EvaluatedPaths:
        """Neighbors of the worst paths: rescaled, and rotated a little toward a fresh one."""
        worst = paths[
            np.argsort(-errors)[np.arange(count) // defaults.APPROXIMATION_NEIGHBOR_COUNT]
        ]
        fresh = self._sample_paths(count)
        if np.array_equal(fresh.offsets, worst.offsets):
            worst = _rotate_toward(worst, fresh, defaults.APPROXIMATION_ROTATION)
        scales = np.exp(self._rng.normal(0, defaults.APPROXIMATION_SCALE_STD, count))
        return self._evaluate_paths(_scale_increments(worst, scales))

    def _sample_paths(self, count: int) -> Paths:
        paths, _ = as_paths(
            self._sampler(count, self._rng), "The sampler's result", "refuse", gaps=False
        )
        if len(paths) != count:
            raise InputError(f"sampler({count}, rng) gave {len(paths)} paths. It must give n.")
        return paths

    def _call_functional(self, paths: Paths) -> Array:
        values = np.asarray(self._functional(paths), np.float64)
        self.evaluation_count += len(paths)
        if values.ndim not in (1, 2) or len(values) != len(paths):
            raise InputError(
                f"f gave shape {values.shape} for {len(paths)} paths. Give one row for each."
            )
        return values

    def _evaluate_paths(self, paths: Paths) -> EvaluatedPaths:
        values = self._call_functional(paths)
        if not np.isfinite(values).all():
            raise InputError(
                f"f is not finite on some paths up to {self._max_scale:g} times the sampler's. "
                "Correct it."
            )
        return EvaluatedPaths(paths, values, np.minimum(self._weight(paths), _MAX_PSI))


def _scale_increments(paths: Paths, scales: Array) -> Paths:
    growth = (scales - 1).repeat(paths.lengths)[:, None]
    return paths.replace(
        values=paths.values + growth * subtract_first_rows(paths.values, paths.offsets)
    )


def _rotate_toward(paths: Paths, others: Paths, sine: float) -> Paths:
    increments, other_increments = (
        subtract_first_rows(p.values, p.offsets) for p in (paths, others)
    )
    norms, other_norms = (
        np.sqrt(np.add.reduceat(np.square(table).sum(axis=1), paths.offsets[:-1]))
        for table in (increments, other_increments)
    )
    factors = (sine * norms / np.maximum(other_norms, 1e-300)).repeat(paths.lengths)
    change = increments * (np.sqrt(1 - sine**2) - 1) + factors[:, None] * other_increments
    return paths.replace(values=paths.values + change)
