"""The public signature kernel."""

from functools import partial
from typing import Any

from pathlearn.data.lazy import is_lazy
from pathlearn.errors import InputError
from pathlearn.kernels.arguments import check_tol, read_level_weights
from pathlearn.kernels.inputs import read_pairs
from pathlearn.kernels.lazy import compute_lazy_gram
from pathlearn.kernels.pairs import compute_kernel


def signature_kernel(
    X: Any,
    Y: Any = None,
    *,
    depth: int | None = None,
    level_weights: Any = None,
    bandwidth: Any = None,
    normalize: bool = False,
    tol: float | None = None,
    add_time: bool = False,
    diagonal: bool = False,
    by_level: bool = False,
    x_lengths: Any = None,
    y_lengths: Any = None,
    n_jobs: int | None = None,
) -> Any:
    """``k(x, y) = sum_k a_k^2 <S^k(x), S^k(y)>``, from level 0.

    Parameters
    ----------
    X, Y : Paths, array (samples, length, channels) or list of arrays (length_i, channels)
        Without ``Y`` the matrix is that of ``X`` with itself, at half the cost. Dask arrays or
        `Lazy` paths give a Dask array. Arrays give float64. If ``X``, ``Y``, ``bandwidth`` or
        ``level_weights`` is a PyTorch tensor, the result is a tensor of the paths' dtype, which is
        differentiable once in all four.
    depth : int, optional
        The highest level. Without it or ``level_weights``, all levels have weight 1.
    level_weights : array (depth + 1,), optional
        The ``a_k^2``.
    bandwidth : float or array (channels,), optional
        First lift the points by ``exp(-|x - y|^2 / (2 bandwidth^2))``, and join them by straight
        lines. An added time channel comes first.
    normalize : bool
        Divide by ``sqrt(k(x, x) k(y, y))``. The untruncated kernel can be normalized even where
        ``k`` overflows.
    tol : float, optional
        The untruncated kernel's maximum error, relative to ``sqrt(k(x, x) k(y, y))``: by default
        1e-6, and 1e-5 for float32 tensors. Those are solved in float64 where their rounding error
        would exceed it. A path for which float64 is not enough raises ``ValueError``.
    add_time : bool
        Prepend time as channel 0.
    diagonal : bool
        Return only ``k(X[i], Y[i])``.
    by_level : bool
        Return each level's term separately, along a first axis of length ``depth + 1``.
    x_lengths, y_lengths : integers (samples,), optional
        The path lengths in a padded ``X`` or ``Y``. Padding has no effect and gets no gradient.
    n_jobs : int, optional
        The number of threads; by default, the number of available cores.

    Returns
    -------
    array (len(X), len(Y)), or (len(X),) for ``diagonal``

    Examples
    --------
    >>> signature_kernel([0, 1], [0, 1]).round(6).tolist()
    [[2.279585]]
    """
    tol = check_tol(tol)
    if by_level and depth is None and level_weights is None:
        raise InputError("by_level=True requires a truncated kernel. Set depth.")
    if is_lazy(X) or is_lazy(Y):
        if by_level:
            raise InputError(
                "by_level=True requires X and Y in memory. Select one level with level_weights."
            )
        if x_lengths is not None or y_lengths is not None:
            raise InputError("x_lengths and y_lengths require X and Y in memory.")
        compute_block = partial(
            signature_kernel,
            level_weights=read_level_weights(depth, level_weights),
            bandwidth=bandwidth,
            normalize=normalize,
            tol=tol,
            add_time=add_time,
            diagonal=diagonal,
            n_jobs=n_jobs,
        )
        return compute_lazy_gram(compute_block, X, Y, diagonal)
    pairs, weights = read_pairs(
        X, Y, (x_lengths, y_lengths), depth, level_weights, bandwidth, add_time, diagonal, n_jobs
    )
    return compute_kernel(pairs, weights, tol, normalize, by_level)
