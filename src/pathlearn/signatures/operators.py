"""The PyTorch operators on paths and on signatures.

Paths are the ``values`` and ``lengths`` of `TensorPaths.pack`, and terms are (rows, terms).
"""

from typing import Any

import numpy as np
from torch import Tensor

from pathlearn.data.layout import locate_paths
from pathlearn.data.paths import Paths, check_finite
from pathlearn.data.tensor_paths import count_packed_paths
from pathlearn.runtime.arrays import Array, compute_offsets
from pathlearn.runtime.gpu.dispatch import select_backend
from pathlearn.runtime.operators import Operator, run_on_arrays
from pathlearn.runtime.threads import resolve_thread_count
from pathlearn.signatures.cached_plan import CachedPlan, get_cached_plan
from pathlearn.signatures.evaluator import SignatureEvaluator
from pathlearn.signatures.gpu import paths as gpu_paths
from pathlearn.signatures.gpu import programs as gpu_programs
from pathlearn.signatures.gradient import backpropagate_prefixes
from pathlearn.signatures.pieces import SignaturePlan
from pathlearn.signatures.power_series import count_log_terms, get_log_transform
from pathlearn.signatures.products import backpropagate_rows, multiply_rows
from pathlearn.signatures.series import apply_series, get_series_program
from pathlearn.signatures.words import END_OF_WORD, count_terms


def _find_cached_plan(
    values: Array,
    lengths: Array | None,
    depth: int,
    stream: bool,
    basis: str | None,
    letters: list[int] | None,
    n_jobs: int | None,
) -> CachedPlan | None:
    if lengths is not None or stream or letters is not None:
        return None
    return get_cached_plan(values.shape, values.dtype, depth, basis, resolve_thread_count(n_jobs))


def _create_evaluator(
    values: Array,
    lengths: Array | None,
    depth: int,
    stream: bool,
    basis: str | None,
    letters: list[int] | None,
    n_jobs: int | None,
) -> SignatureEvaluator:
    is_padded_stream = stream and values.ndim == 3  # The padding then has rows too.
    starts, lengths = locate_paths(values.shape, None if is_padded_stream else lengths)
    return SignatureEvaluator(
        values.reshape(-1, values.shape[-1]), starts, lengths, depth, stream,
        get_log_transform(basis), letters, resolve_thread_count(n_jobs),
    )  # fmt: skip


def _compute_signatures(values: Array, lengths: Array | None, *options: Any) -> list[Array]:
    plan = _find_cached_plan(values, lengths, *options)
    if plan is not None and (rows := plan.compute_rows(values)) is not None:
        return [rows]

    def check_input() -> None:
        points = values.reshape(-1, values.shape[-1])
        offsets = np.append(locate_paths(values.shape, lengths)[0], len(points))
        check_finite(Paths.from_flat(points, offsets), "X", gaps=False)

    return [_create_evaluator(values, lengths, *options).compute_rows(check_input)]


def _allocate_signatures(
    values: Tensor,
    lengths: Tensor | None,
    depth: int,
    stream: bool,
    basis: str | None,
    letters: list[int] | None,
    _: int | None,
) -> list[Tensor]:
    channels, row_count = int(values.shape[-1]), count_packed_paths(values, lengths)
    if stream:
        row_count = values.numel() // channels - row_count
    term_count = count_log_terms(channels, depth, basis or "expanded")
    return [values.new_empty(row_count, letters.count(END_OF_WORD) if letters else term_count)]


def _backpropagate_signatures(
    gradient: Array, rows: Array, values: Array, *args: Any
) -> list[Array]:
    basis = args[3]
    if basis is None and (plan := _find_cached_plan(values, *args)) is not None:
        return [plan.backpropagate(values, rows, gradient)]
    return [_create_evaluator(values, *args).backpropagate(rows, gradient).reshape(values.shape)]


SIGNATURE = Operator(
    "signature",
    "Tensor values, Tensor? lengths, int depth, bool stream, str? basis, int[]? letters, "
    "int? n_jobs",
    select_backend(run_on_arrays(_compute_signatures), gpu_paths.compute_signatures),
    _allocate_signatures,
    is_rowwise=True,
)
SIGNATURE.register_gradient(
    select_backend(run_on_arrays(_backpropagate_signatures), gpu_paths.backpropagate_signatures),
    saves_output=True,
)


def _plan_prefixes(values: Array, lengths: Array, depth: int, n_jobs: int | None) -> SignaturePlan:
    starts = compute_offsets(lengths)[:-1]
    return SignaturePlan(values, starts, lengths - 1, depth, resolve_thread_count(n_jobs))


def _compute_prefixes(values: Array, lengths: Array, points: Array, *options: Any) -> list[Array]:
    return [_plan_prefixes(values, lengths, *options).compute_point_prefixes(points)]


def _allocate_prefixes(
    values: Tensor, _: Tensor, points: Tensor, depth: int, *__: Any
) -> list[Tensor]:
    return [values.new_empty(points.shape[0], count_terms(values.shape[1], depth))]


def _backpropagate_prefixes(
    gradient: Array, rows: Array, values: Array, lengths: Array, points: Array, *options: Any
) -> list[Array]:
    plan = _plan_prefixes(values, lengths, *options)
    return [backpropagate_prefixes(plan, rows, gradient, plan.index_points(points))]


# The signatures up to the distinct flat indices ``points`` of concatenated paths.
PREFIX_SIGNATURE = Operator(
    "prefix_signature",
    "Tensor values, Tensor lengths, Tensor points, int depth, int? n_jobs",
    select_backend(run_on_arrays(_compute_prefixes), gpu_paths.compute_prefixes),
    _allocate_prefixes,
)
PREFIX_SIGNATURE.register_gradient(
    select_backend(run_on_arrays(_backpropagate_prefixes), gpu_paths.backpropagate_prefixes),
    saves_output=True,
)


def _multiply_signatures(left: Array, right: Array, *options: Any) -> list[Array]:
    return [multiply_rows(left, right, *options)]


def _backpropagate_products(gradient: Array, _: None, *args: Any) -> tuple[Array, Array]:
    return backpropagate_rows(gradient, *args)


CHEN_PRODUCT = Operator(
    "chen_product",
    "Tensor left, Tensor right, int channels, int depth, int? n_jobs",
    select_backend(run_on_arrays(_multiply_signatures), gpu_programs.multiply_signatures),
    lambda left, *_: [left.new_empty(left.shape)],
    is_rowwise=True,
)
CHEN_PRODUCT.register_gradient(
    select_backend(run_on_arrays(_backpropagate_products), gpu_programs.backpropagate_products),
    saves_output=False,
)


def _allocate_series(
    rows: Tensor, channels: int, depth: int, basis: str, is_logarithm: bool, _: int | None
) -> list[Tensor]:
    term_count = count_log_terms(channels, depth, basis if is_logarithm else "expanded")
    return [rows.new_empty(rows.shape[0], term_count)]


def _backpropagate_series(gradient: Array, _: None, rows: Array, *options: Any) -> list[Array]:
    *program_options, n_jobs = options
    return [get_series_program(*program_options)(rows, resolve_thread_count(n_jobs), gradient)]


POWER_SERIES = Operator(
    "power_series",
    "Tensor rows, int channels, int depth, str basis, bool is_logarithm, int? n_jobs",
    select_backend(run_on_arrays(lambda *args: [apply_series(*args)]), gpu_programs.apply_series),
    _allocate_series,
    is_rowwise=True,
)
POWER_SERIES.register_gradient(
    select_backend(run_on_arrays(_backpropagate_series), gpu_programs.backpropagate_series),
    saves_output=False,
)
