"""Signatures of PyTorch tensors, and the algebra on them, in differentiable operations."""

from typing import Any

import torch
from torch import Tensor

from pathlearn.data.checks import as_array
from pathlearn.data.paths import Paths
from pathlearn.data.tensor_paths import TensorPaths, as_float_tensor
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.operators import disable_autocast, is_eager
from pathlearn.signatures.checks import check_finite_terms, check_sample_weight
from pathlearn.signatures.operators import CHEN_PRODUCT, POWER_SERIES, SIGNATURE
from pathlearn.signatures.power_series import check_term_count
from pathlearn.signatures.words import count_terms, encode_words

_DTYPES = (torch.float32, torch.float64)
_MIN_SPLIT_LENGTH = 8192  # A shorter path takes less time than the launches that join pieces.
_MIN_PIECE_LENGTH = 2048
_TERMS_TO_FILL_DEVICE = 2**22


def compute_tensor_signature(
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
    is_ready = type(X) is Tensor and X.ndim == 3 and X.dtype in _DTYPES and X.numel() > 0
    if is_ready and not (stream or add_time or basepoint) and lengths is None and words is None:
        return _compute_whole_signatures(X, None, depth, basis, n_jobs)  # Faster for small calls.
    paths = TensorPaths.read(X, "X", "one path", lengths)
    extended = paths.extend(time=add_time, basepoint=basepoint)
    letters = None
    if words is not None:
        letters = encode_words(words, depth, extended.channel_count, ("time",) if add_time else ())
    try:
        if stream or letters:
            (rows,) = SIGNATURE(*extended.pack(), depth, bool(stream), basis, letters, n_jobs)
        else:
            rows = _compute_whole_signatures(*extended.pack(), depth, basis, n_jobs)
    except InputError:
        paths.check_finite("X")
        raise
    if stream and len(extended.batches) > 1:
        return list(rows.split([length - 1 for length in extended.padded_lengths]))
    if stream:
        sample_count, length, _ = extended.batches[0].shape
        rows = rows.reshape(sample_count, length - 1, rows.shape[1])
    return rows[0] if paths.is_single_path else rows


def compute_rows_on_device(paths: Paths, device: str, *options: Any) -> Array | None:
    """`SIGNATURE` of arrays; None if it is not finite, since the CPU then finds the cause."""
    values, lengths = (
        torch.tensor(array, device=device) for array in (paths.values, paths.lengths)
    )
    (rows,) = SIGNATURE(values, lengths, *options)
    return rows.numpy(force=True) if values.isfinite().all() and rows.isfinite().all() else None


def _compute_whole_signatures(
    values: Tensor, lengths: Tensor | None, depth: int, basis: str | None, n_jobs: int | None
) -> Tensor:
    """A GPU's threads run along time, so few long paths are cut into pieces and then joined."""
    piece_count = _count_pieces(values, depth) if values.is_cuda and values.ndim == 3 else 1
    if piece_count == 1:
        return SIGNATURE(values, lengths, depth, False, basis, None, n_jobs)[0]
    return compute_piecewise_signatures(values, piece_count, depth, basis, n_jobs)


def _count_pieces(values: Tensor, depth: int) -> int:
    sample_count, length, channels = values.shape
    piece_count = 1
    while (
        length > _MIN_SPLIT_LENGTH
        and length > _MIN_PIECE_LENGTH * piece_count
        and piece_count * sample_count * count_terms(channels, depth) < _TERMS_TO_FILL_DEVICE
    ):
        piece_count *= 2
    return piece_count


def compute_piecewise_signatures(
    values: Tensor, piece_count: int, depth: int, basis: str | None, n_jobs: int | None
) -> Tensor:
    """For ``values`` (samples, length, channels); ``piece_count`` is a power of two."""
    length, channels = values.shape[1:]
    step_count = -(-(length - 1) // piece_count)
    indices = torch.arange(step_count + 1, device=values.device)
    indices = indices + step_count * torch.arange(piece_count, device=values.device)[:, None]
    pieces = values[:, indices.clamp(max=length - 1)].flatten(0, 1)
    (rows,) = SIGNATURE(pieces, None, depth, False, None, None, n_jobs)
    for _ in range(piece_count.bit_length() - 1):
        (rows,) = CHEN_PRODUCT(rows[::2], rows[1::2], channels, depth, n_jobs)
    return rows if basis is None else POWER_SERIES(rows, channels, depth, basis, True, n_jobs)[0]


def compute_tensor_expectation(
    X: Any, depth: int, add_time: bool, sample_weight: Any, n_jobs: int | None
) -> Tensor:
    paths = TensorPaths.read(X, "X", "refuse")
    (rows,) = SIGNATURE(*paths.extend(time=add_time).pack(), depth, False, None, None, n_jobs)
    if sample_weight is None:
        return rows.mean(dim=0)
    weights = _as_tensor(sample_weight, "sample_weight", rows)
    if weights.shape != rows.shape[:1] or is_eager(weights):
        check_sample_weight(as_array(weights), len(rows))
    with disable_autocast(rows):
        return (weights / weights.sum()).to(rows.dtype) @ rows


def multiply_tensors(
    left: Any, right: Any, channels: int, depth: int, n_jobs: int | None
) -> Tensor:
    prototype = left if isinstance(left, Tensor) else right
    left, right = _as_tensor(left, "left", prototype), _as_tensor(right, "right", prototype)
    for name, terms in (("left", left), ("right", right)):
        check_term_count(tuple(terms.shape), name, channels, depth, None)
    dtype = torch.promote_types(left.dtype, right.dtype)
    left, right = torch.broadcast_tensors(left.to(dtype), right.to(dtype))
    rows = (terms.reshape(-1, terms.shape[-1]) for terms in (left, right))
    return CHEN_PRODUCT(*rows, channels, depth, n_jobs)[0].reshape(left.shape)


def invert_tensor(terms: Tensor, channels: int, depth: int) -> Tensor:
    terms = as_float_tensor(terms, "terms")
    levels = []
    for level, block in enumerate(terms.split([channels**k for k in range(1, depth + 1)], -1), 1):
        codes = torch.arange(block.shape[-1], device=terms.device)
        reversed_codes = sum(
            codes // channels**k % channels * channels ** (level - 1 - k) for k in range(level)
        )
        levels.append(block[..., reversed_codes] * (-1) ** level)
    return torch.cat(levels, dim=-1)


def check_finite_tensor(terms: Tensor, name: str) -> None:
    if is_eager(terms) and not terms.isfinite().all():
        check_finite_terms(as_array(terms), name)


def exponentiate_tensor(
    log: Tensor, channels: int, depth: int, basis: str, n_jobs: int | None
) -> Tensor:
    rows = as_float_tensor(log, "log").reshape(-1, log.shape[-1])
    (result,) = POWER_SERIES(rows, channels, depth, basis, False, n_jobs)
    return result.reshape(*log.shape[:-1], result.shape[1])


def _as_tensor(data: Any, name: str, prototype: Tensor) -> Tensor:
    if isinstance(data, Tensor):
        return as_float_tensor(data, name)
    return as_float_tensor(prototype, name).new_tensor(data)
