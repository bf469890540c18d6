"""Fit the feature map of a Gaussian process: its kernel, and the paths that span its features."""

from dataclasses import dataclass

import numpy as np

from pathlearn.data.checks import check_integer
from pathlearn.data.paths import Paths
from pathlearn.data.resampling import downsample_paths
from pathlearn.errors import InputError
from pathlearn.features.base import Query
from pathlearn.features.kernel import KernelFeatures, KernelInput
from pathlearn.features.kernel_sum import KernelSum
from pathlearn.predictors.gaussian_process import KernelSolver
from pathlearn.preprocessing.training_set import Chunk, TrainingSet, compute_low_discrepancy_keys
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.devices import get_device
from pathlearn.runtime.memory import require_memory
from pathlearn.runtime.threads import limit_blas_threads
from pathlearn.selection import defaults
from pathlearn.selection.kernel.dependent_rows import select_independent_rows
from pathlearn.selection.kernel.kernel_search import select_kernel
from pathlearn.selection.kernel.kernel_weights import Likelihood
from pathlearn.selection.kernel.settings import KernelSettings
from pathlearn.selection.progress import Progress
from pathlearn.selection.training_data import TrainingData
from pathlearn.solvers.design_matrix import MappedDesign, TableDesign
from pathlearn.solvers.moments import PartitionMoments
from pathlearn.solvers.posterior import factorize_gram

_MAX_EXACT_SAMPLE_COUNT = 12_000
_MAX_DEVICE_SAMPLE_COUNT = 32_000
_EXACT_BYTES_PER_PAIR = 56  # The host holds up to seven float64 matrices.
_INDUCING_RANK_TOLERANCES = {False: 1e-10, True: 1e-7}  # By whether the kernel is float32.


@dataclass(frozen=True)
class Projection:
    feature_map: KernelFeatures
    moments: PartitionMoments
    features: Array | None  # Of all training rows, if the solver is exact.
    noise: Array  # As learned with the kernel, for standardized outputs.
    was_selected_on_all_rows: bool

    @property
    def solver(self) -> KernelSolver:
        return "inducing" if self.features is None else "exact"


def fit_projection(
    data: TrainingData,
    settings: KernelSettings,
    output_scaling: tuple[Array, Array],
    noise: float | None,
    has_intercept: bool,
    progress: Progress,
) -> Projection:
    """``output_scaling`` is the center and scale of the outputs, to which ``noise`` refers."""
    encoder, training_set = data
    row_count, thread_count = training_set.row_count, training_set.thread_count
    kernel_input = settings.create_kernel_input(encoder.preprocessor.scalers[0])
    is_small = row_count <= defaults.KERNEL_FULL_SELECTION_COUNT
    chunk = collect_rows(
        training_set, np.inf if is_small else defaults.KERNEL_SELECTION_SAMPLE_COUNT
    )
    if settings.optimize:
        chunk = select_independent_rows(chunk)
    paths = kernel_input.prepare_paths(Query.from_chunk(chunk))
    mean_length = paths.lengths.mean()
    solver = _choose_solver(settings.solver, row_count, mean_length)
    center, scale = output_scaling
    y, weights = (chunk.rows.y - center) / scale, chunk.rows.weights / chunk.rows.weights.mean()
    share_noise = encoder.target.has_homogeneous_outputs
    likelihood = Likelihood(y, weights, settings.optimize, noise, has_intercept, share_noise)
    has_all_rows = len(chunk.rows) == row_count
    is_gram_complete = is_small and solver == "exact"
    max_count = None if is_gram_complete else defaults.MAX_COMPONENT_COUNTS[solver]
    kernel, learned_noise, gram, _ = select_kernel(
        paths, likelihood, settings, max_count, thread_count
    )
    progress(0.3)
    if solver == "inducing":
        feature_map = _select_inducing_paths(
            training_set, kernel_input, kernel, settings, mean_length
        )
        moments = MappedDesign(feature_map, training_set, row_count).compute_moments()
        return Projection(feature_map, moments, None, learned_noise, has_all_rows)
    if not has_all_rows:
        chunk = training_set.collect()
        paths = kernel_input.prepare_paths(Query.from_chunk(chunk))
        gram = kernel.compute_gram(paths, None, thread_count)
    with limit_blas_threads(thread_count):
        features, matrix = factorize_gram(gram)
        moments = TableDesign(features, chunk.rows, chunk.folds, thread_count).compute_moments()
    feature_map = KernelFeatures(kernel_input, kernel, _detach_paths(paths), matrix)
    return Projection(feature_map, moments, features, learned_noise, has_all_rows)


def collect_rows(training_set: TrainingSet, row_count: float) -> Chunk:
    """A subsample with about ``row_count`` labeled samples."""
    return training_set.collect(row_count * (training_set.sample_count / training_set.row_count))


def _choose_solver(choice: str, row_count: int, mean_length: float) -> KernelSolver:
    max_count = _MAX_EXACT_SAMPLE_COUNT if get_device() == "cpu" else _MAX_DEVICE_SAMPLE_COUNT
    if choice == "exact" and row_count > max_count:
        raise InputError(
            f'solver="exact" takes up to {max_count:,} samples on device="{get_device()}", not '
            f'{row_count:,}. Use "inducing".'
        )
    if choice == "exact":
        description = f'solver="exact" on {row_count:,} samples'
        require_memory(_EXACT_BYTES_PER_PAIR * row_count**2, description, 'Use "inducing".')
    is_affordable = row_count <= defaults.KERNEL_FULL_SELECTION_COUNT or (
        row_count <= defaults.MAX_AUTO_EXACT_SAMPLE_COUNT
        and (row_count * mean_length) ** 2 / 2 <= defaults.MAX_KERNEL_WORK
    )
    return "exact" if choice == "exact" or (choice == "auto" and is_affordable) else "inducing"


def _select_inducing_paths(
    training_set: TrainingSet,
    kernel_input: KernelInput,
    kernel: KernelSum,
    settings: KernelSettings,
    mean_length: float,
) -> KernelFeatures:
    row_count = training_set.row_count
    if settings.n_inducing is not None:
        count = check_integer(settings.n_inducing, "n_inducing")
    elif row_count <= defaults.LARGE_KERNEL_SAMPLE_COUNT:
        count = defaults.INDUCING_PATH_COUNT
    else:
        count = defaults.LARGE_SET_INDUCING_PATH_COUNT
    require_memory(200 * count**2, f"n_inducing={count}", "Lower it.")
    # A subsample's size is approximate, so take a larger one and trim it.
    chunk = training_set.collect(1.1 * count * (training_set.sample_count / row_count) + 2)
    paths = kernel_input.prepare_paths(Query.from_chunk(chunk))
    paths = paths[np.sort(compute_low_discrepancy_keys(np.arange(len(paths))).argsort()[:count])]
    affordable_length = int(defaults.MAX_KERNEL_WORK / (row_count * count * mean_length))
    paths = downsample_paths(paths, max(defaults.MIN_INDUCING_PATH_LENGTH, affordable_length))
    gram = kernel.compute_gram(paths, None, training_set.thread_count)
    _, matrix = factorize_gram(gram, _INDUCING_RANK_TOLERANCES[kernel.uses_float32])
    return KernelFeatures(kernel_input, kernel, _detach_paths(paths), matrix)


def _detach_paths(paths: Paths) -> Paths:
    """A copy for the model to keep, with no ids and no hold on the user's arrays."""
    return paths.replace(values=paths.values.copy(), times=paths.clock().copy(), ids=None)
