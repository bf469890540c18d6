"""The public signature and log-signature."""

from functools import partial
from typing import Any

import numpy as np

from pathlearn.data.augment import choose_time_channel_name, extend_paths
from pathlearn.data.checks import is_tensor_input
from pathlearn.data.layout import unflatten_samples
from pathlearn.data.lazy import is_lazy, map_samples
from pathlearn.data.paths import check_finite, read_paths, remove_padding
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import compute_offsets
from pathlearn.runtime.devices import get_device
from pathlearn.runtime.threads import resolve_thread_count
from pathlearn.signatures.cached_plan import get_cached_plan
from pathlearn.signatures.evaluator import SignatureEvaluator
from pathlearn.signatures.power_series import Basis, check_basis, get_log_transform
from pathlearn.signatures.words import check_depth, encode_words
lazy from pathlearn.signatures.tensor_signature import (
    compute_rows_on_device,
    compute_tensor_signature,
)


def signature(
    X: Any,
    depth: int,
    *,
    stream: bool = False,
    add_time: bool = False,
    basepoint: bool = False,
    lengths: Any = None,
    words: Any = None,
    n_jobs: int | None = None,
) -> Any:
    """The iterated integrals of piecewise-linear paths.

    ``S^(i_1..i_k)(x) = integral over s_1 < ... < s_k of dx^(i_1)(s_1) ... dx^(i_k)(s_k)``, for
    ``k = 1..depth``, ordered by level and then by word, with no leading 1.

    Parameters
    ----------
    X : Paths, array (samples, length, channels) or list of arrays (length_i, channels)
        An array (length, channels) or (length,) is one path, and the result then has no axis of
        samples. float32 stays float32; anything else becomes float64. PyTorch tensors give a
        tensor on the same device, which is differentiable once. A Dask array of paths, or `Lazy`
        paths, give a lazy result.
    depth : int
        The highest level. There are ``channels + ... + channels^depth`` terms.
    stream : bool
        Return the signature of every prefix of two or more points.
    add_time : bool
        Prepend time as channel 0.
    basepoint : bool
        Prepend a zero point to each path, so that the terms depend on its initial value.
    lengths : integers (samples,), optional
        The path lengths in a padded array. Padding has no effect and gets no gradient; with
        ``stream``, its rows repeat the last unpadded row.
    words : list of tuples, optional
        Return only these terms, in this order, in time that depends on the number of their
        prefixes. A word has up to ``depth`` channel indices or names; added time is channel 0.
    n_jobs : int, optional
        The number of threads; by default, the number of available cores.

    Returns
    -------
    array (samples, terms)
        With ``stream``, (samples, length - 1, terms), or a list of such blocks for ragged paths.

    Examples
    --------
    >>> signature([[0, 0], [1, 0], [1, 1]], 2).tolist()
    [1.0, 1.0, 0.5, 1.0, 0.0, 0.5]
    >>> signature([[0, 0], [1, 0], [1, 1]], 3, words=[(0, 0, 1), (1,)]).tolist()
    [0.5, 1.0]
    """
    return _compute_signature(X, depth, None, stream, add_time, basepoint, lengths, words, n_jobs)


def log_signature(
    X: Any,
    depth: int,
    *,
    basis: Basis = "brackets",
    stream: bool = False,
    add_time: bool = False,
    basepoint: bool = False,
    lengths: Any = None,
    n_jobs: int | None = None,
) -> Any:
    """``log S = sum_k (-1)^(k + 1) (S - 1)^k / k`` in the tensor algebra, up to ``depth``.

    Parameters
    ----------
    basis : "brackets", "words" or "expanded"
        Its coordinates in the brackets of the Lyndon words, as iisignature gives them; its terms at
        the Lyndon words, which are equivalent and are cheaper; or all its terms.

    The other parameters and the result's axes are as for `signature`.

    Examples
    --------
    >>> log_signature([[0, 0], [1, 0], [1, 1]], 2).tolist()
    [1.0, 1.0, 0.5]
    """
    check_basis(basis)
    return _compute_signature(X, depth, basis, stream, add_time, basepoint, lengths, None, n_jobs)


def _compute_signature(
    X: Any,
    depth: int,
    basis: str | None,
    stream: bool,
    add_time: bool,
    basepoint: bool,
    lengths: Any,
    words: Any,
    n_jobs: int | None,
) -> Any:
    if type(X) is np.ndarray:
        has_defaults = not (stream or add_time or basepoint) and lengths is None and words is None
        if has_defaults and type(depth) is int:
            plan = get_cached_plan(X.shape, X.dtype, depth, basis, resolve_thread_count(n_jobs))
            if plan is not None and (rows := plan.compute_rows(X)) is not None:
                return rows
    options = check_depth(depth), basis, stream, add_time, basepoint, lengths, words, n_jobs
    if is_tensor_input(X):
        return compute_tensor_signature(X, *options)
    if is_lazy(X) and getattr(X, "ndim", 3) == 3:
        if lengths is not None:
            raise InputError("lengths requires X in memory. For ragged lazy data use read_frame.")
        return map_samples(lambda chunk: _compute_signature(chunk, *options), X)
    return _compute_array_signature(X, *options)


def _compute_array_signature(
    X: Any,
    depth: int,
    basis: str | None,
    stream: bool,
    add_time: bool,
    basepoint: bool,
    lengths: Any,
    words: Any,
    n_jobs: int | None,
) -> Any:
    paths, is_single_path = read_paths(X, "X", "one path")
    if lengths is not None:
        paths = remove_padding(paths, lengths, keep_shape=stream)
    extended = paths
    if add_time or basepoint:
        # The time origin matters only with a base point. Otherwise time starts at 0, so that
        # float32 keeps more digits of the increments.
        times = paths.clock("auto" if basepoint else "start") if add_time else None
        extended = extend_paths(paths, times, basepoint=basepoint)
    letters = None
    if words is not None:
        names = paths.channels or ()
        names = (choose_time_channel_name(names), *names) if add_time else names
        letters = encode_words(words, depth, extended.n_channels, names)
    rows = None
    if get_device() != "cpu":
        rows = compute_rows_on_device(extended, get_device(), depth, stream, basis, letters, n_jobs)
    if rows is None:
        evaluator = SignatureEvaluator(
            extended.values, extended.offsets[:-1], extended.lengths, depth, stream,
            get_log_transform(basis), letters, resolve_thread_count(n_jobs),
        )  # fmt: skip
        rows = evaluator.compute_rows(partial(check_finite, paths, "X", gaps=False))
    result = unflatten_samples(rows, compute_offsets(extended.lengths - 1)) if stream else rows
    return result[0] if is_single_path else result
