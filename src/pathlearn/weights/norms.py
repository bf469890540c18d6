"""Hölder and p-variation norms."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
lazy from scipy.spatial import KDTree

from pathlearn.data.fields import Fields
from pathlearn.data.layout import accumulate_per_sample, unflatten_samples
from pathlearn.data.lazy import is_lazy, map_samples
from pathlearn.data.measures import Measures, Weighted
from pathlearn.data.paths import Paths, as_paths
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array, as_read_only, concatenate_ranges, split_by_cost
from pathlearn.runtime.memory import require_memory
from pathlearn.runtime.threads import map_in_threads, resolve_thread_count
from pathlearn.signatures.algebra import invert_terms
from pathlearn.signatures.pieces import SignaturePlan
from pathlearn.signatures.words import count_terms
from pathlearn.weights.seminorms import compute_prefix_seminorms, rescale_paths

_POINTS_PER_TASK = 2**14
_MAX_P = 100
_MAX_ROUGH_DEPTH = 8
_MAX_ROUGH_TERMS = 10_000


def holder_norm(
    X: Any, alpha: float, *, rough: bool = False, stream: bool = False, n_jobs: int | None = None
) -> Any:
    """``|x(0)| + sup over s < t of |x(t) - x(s)| / (t - s)^alpha``, exactly.

    Parameters
    ----------
    X : Paths, array (samples, length, channels) or list of arrays (length_i, channels)
        An array (length,) is one path, and the result then has no axis of samples. Without
        times, each path lies on [0, 1]; dates are counted in days. ``|.|`` is Euclidean. For
        `Fields`, ``t - s`` is the distance between positions, and ``x(0)`` the first value.
    alpha : float in (0, 1]
    rough : bool
        Replace ``|x(t) - x(s)|`` by ``max over k <= 1 / alpha of |S^k_(s,t)|^(1/k)``, over sample
        points. That also controls areas, which signature models need with two or more channels.
    stream : bool
        Return the norm of the prefix that ends at each point, the first included.
    n_jobs : int, optional
        The number of threads; by default, the number of available cores.

    Returns
    -------
    array (samples,)
        With ``stream``, (samples, length), or a list of arrays for ragged paths.
    """
    return compute_path_norms(X, check_alpha(alpha), None, rough, stream, n_jobs)


def p_variation(
    X: Any, p: float, *, rough: bool = False, stream: bool = False, n_jobs: int | None = None
) -> Any:
    """``|x(0)| + (sup over partitions of sum |x(t_(i+1)) - x(t_i)|^p)^(1/p)``, exactly.

    ``p`` lies in [1, 100], and a ``rough`` norm takes the levels up to ``p``. The other parameters
    and the result are as for `holder_norm`.
    """
    return compute_path_norms(X, None, check_p(p), rough, stream, n_jobs)


def compute_measure_norms(data: Measures, point_weight: Callable[[Array], Array] | None) -> Array:
    """``integral point_weight d|mu|``; the default is ``1 + |w|^2``."""
    points = data.values.astype(np.float64)
    weights = 1 + np.square(points).sum(axis=1) if point_weight is None else point_weight(points)
    if np.shape(weights) != (len(points),) or not np.min(weights) > 0:
        raise InputError("point_weight must map points (n, dim) to n positive numbers.")
    sums: Array = np.add.reduceat(np.abs(data.masses) * weights, data.offsets[:-1])
    return sums


def compute_lp_norms(X: Any, p: float, stream: bool, transform: Any) -> Any:
    """``transform`` of the L^p norm under a sample's masses. Each point of a path has mass 1."""
    if is_lazy(X):
        return map_samples(lambda part: compute_lp_norms(part, p, stream, transform), X)
    data, is_single = (
        (X, False) if isinstance(X, Weighted) else as_paths(X, "X", "samples", gaps=False)
    )
    powers = np.square(data.values, dtype=np.float64).sum(axis=1) ** (p / 2)
    terms = powers * getattr(data, "masses", 1)
    if stream:
        sums = accumulate_per_sample(np.add, terms, data.offsets)
        result = unflatten_samples(transform(sums ** (1 / p)), data.offsets)
    else:
        result = transform(np.add.reduceat(terms, data.offsets[:-1]) ** (1 / p))
    return result[0] if is_single else result


def check_alpha(alpha: object) -> float:
    if not isinstance(alpha, Real) or not 0 < float(alpha) <= 1:
        raise InputError(f"alpha must lie in (0, 1], not {alpha!r}. For Brownian paths, use 0.4.")
    return float(alpha)


def check_p(p: object) -> float:
    if not isinstance(p, Real) or not 1 <= float(p) <= _MAX_P:
        raise InputError(f"p must lie in [1, {_MAX_P}], not {p!r}. For Brownian paths, use 2.1.")
    return float(p)


def compute_path_norms(
    X: Any,
    alpha: float | None,
    p: float | None,
    rough: bool,
    stream: bool,
    n_jobs: int | None,
    transform: Any = np.asarray,
) -> Any:
    """``transform(|x(0)| + the seminorms whose exponents are not None)``; see `holder_norm`."""
    if is_lazy(X):
        return map_samples(
            lambda part: compute_path_norms(part, alpha, p, rough, stream, n_jobs, transform), X
        )
    if isinstance(X, Fields) and (p is not None or rough or stream):
        raise InputError(
            "Fields have no time order, so only the Hölder norm applies. Omit p, rough and stream."
        )
    data, is_single = (
        (X, False) if isinstance(X, Fields) else as_paths(X, "X", "refuse", gaps=False)
    )
    initial_norms = np.hypot.reduce(
        np.abs(data.values[data.offsets[:-1]], dtype=np.float64), axis=1
    )
    prefix_norms = initial_norms.repeat(data.lengths)
    thread_count = resolve_thread_count(n_jobs)
    if alpha is not None:
        depth = int(1 / alpha + 1e-9) if rough else 1
        prefix_norms += _compute_seminorms(data, True, alpha, depth, thread_count)
    if p is not None:
        depth = int(p) if rough else 1
        prefix_norms += _compute_seminorms(data, False, p, depth, thread_count)
    if stream:
        result = unflatten_samples(transform(prefix_norms), data.offsets)
    else:
        result = transform(prefix_norms[data.offsets[1:] - 1])
    return result[0] if is_single else result


def _compute_seminorms(
    data: Paths | Fields, is_holder: bool, exponent: float, depth: int, thread_count: int
) -> Array:
    """The seminorm of the prefix that ends at each point, shape (points,)."""
    channel_count = data.n_channels
    if channel_count == 1:
        depth = 1  # For a scalar path, level 1 attains the maximum over the levels.
    if depth > 1:
        _check_rough_limits(data, depth)
    if isinstance(data, Fields):
        data = _sort_points_spatially(data)
    if isinstance(data, Paths) and is_holder:
        times = as_read_only(data.clock())
    else:  # A float64 placeholder, which does not affect the result.
        times = as_read_only(data.values[:, 0].astype(np.float64))

    def compute_batch(batch: slice) -> Array:
        offsets = data.offsets[batch.start : batch.stop + 1]
        points = slice(offsets[0], offsets[-1])
        offsets = offsets - offsets[0]
        values, scales = rescale_paths(
            as_read_only(data.values[points].astype(np.float64, copy=False)), offsets
        )
        positions = data.positions[points] if isinstance(data, Fields) else None
        level_scratch = np.empty(depth + 1) if depth > 1 else None
        if depth > 1:
            values = _compute_prefixes_and_inverses(values, offsets, depth)
        seminorms: Array = scales * compute_prefix_seminorms(
            values,
            times[points],
            positions,
            offsets,
            is_holder,
            exponent,
            level_scratch,
            channel_count,
        )
        return seminorms

    batches = split_by_cost(data.lengths, _POINTS_PER_TASK)
    return np.concatenate(map_in_threads(compute_batch, batches, thread_count))


def _check_rough_limits(data: Paths | Fields, depth: int) -> None:
    remedy = "Increase alpha, decrease p, or omit rough=True."
    if depth > _MAX_ROUGH_DEPTH or count_terms(data.n_channels, depth) > _MAX_ROUGH_TERMS:
        raise InputError(
            f"A rough norm of {depth} levels on {data.n_channels} channels exceeds the limits of "
            f"{_MAX_ROUGH_DEPTH} levels and {_MAX_ROUGH_TERMS:,} terms. {remedy}"
        )
    byte_count = 40 * count_terms(data.n_channels, depth) * int(data.lengths.max())
    require_memory(byte_count, "The rough norm", remedy)


def _compute_prefixes_and_inverses(values: Array, offsets: Array, depth: int) -> Array:
    """For each point, the prefix signature followed by its inverse: (points, 2 * terms)."""
    starts = offsets[:-1]
    step_counts = np.diff(offsets) - 1
    prefixes = SignaturePlan(values, starts, step_counts, depth, 1).compute_prefix_signatures()
    rows = np.zeros((len(values), 2 * prefixes.shape[1]))
    rows[concatenate_ranges(starts + 1, step_counts)] = np.hstack(
        [prefixes, invert_terms(prefixes, values.shape[1], depth)]
    )
    return rows


def _sort_points_spatially(fields: Fields) -> Fields:
    """Reorder each sample's points in k-d tree order, so that blocks have small bounds."""
    sample_positions = fields.split(fields.positions)
    order = np.concatenate(
        [KDTree(positions, leafsize=4).indices for positions in sample_positions]
    )
    return fields.take_points(order + fields.offsets[:-1].repeat(fields.lengths), fields.lengths)
