"""Choose the kernel on a subsample of prepared paths."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pathlearn.data.paths import Paths
from pathlearn.errors import InputError
from pathlearn.features.kernel_sum import KernelComponent, KernelSum
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.threads import limit_blas_threads
from pathlearn.selection import defaults
from pathlearn.selection.kernel.kernel_weights import Likelihood, learn_kernel_weights
from pathlearn.selection.kernel.settings import KernelSettings

_JITTERS = {False: 1e-10, True: 2e-5}  # Relative to the diagonal, by whether it is float32.


class KernelCandidate(NamedTuple):
    kernel: KernelSum
    noise: Array  # For standardized outputs.
    gram: Array  # Of the subsample.
    loss: float


def select_kernel(
    paths: Paths,
    likelihood: Likelihood,
    settings: KernelSettings,
    max_component_count: int | None,
    thread_count: int,
) -> KernelCandidate:
    """The best set of components with its weights learned."""
    if not settings.optimize:
        kernel = settings.build_prior_kernel(paths)
        gram = kernel.compute_gram(paths, None, thread_count)
        return KernelCandidate(
            kernel, np.full(likelihood.y.shape[1], likelihood.noise or 0.0), gram, 0.0
        )

    def learn_sum(components: list[KernelComponent]) -> KernelCandidate:
        grams = [component.compute_grams(paths, None, thread_count) for component in components]
        with limit_blas_threads(1):  # At this size, threads cost more than they save.
            return _learn_sum(components, grams, likelihood, max_component_count)

    search_space = settings.build_search_space(paths)
    candidates: list[KernelCandidate] = []
    for components in search_space:
        try:
            candidates.append(learn_sum(components))
        except InputError:  # Paths too large for one bandwidth may suit another.
            if candidates or components is not search_space[-1]:
                continue
            raise
    best = min(candidates, key=lambda candidate: candidate.loss)
    min_noise = defaults.MIN_FLOAT32_NOISE * best.gram.diagonal().mean() * likelihood.weights.max()
    if best.kernel.uses_float32 and best.noise.min() < min_noise:
        return learn_sum([replace(part, uses_float32=False) for part in best.kernel.components])
    return best


def _learn_sum(
    components: list[KernelComponent],
    grams: list[Array],
    likelihood: Likelihood,
    max_component_count: int | None,
) -> KernelCandidate:
    """Learn the weights, drop the weakest components, and repeat until none is dropped."""
    # Without a free intercept, a constant kernel is learned too.
    constant_grams = np.ones((0 if likelihood.has_intercept else 1, *grams[0].shape[1:]))
    stack = np.concatenate([*grams, constant_grams])
    mean_squares = np.einsum("kii->k", stack) / stack.shape[1]
    variances = mean_squares - stack.mean(axis=(1, 2)) if likelihood.has_intercept else mean_squares
    varies = variances > np.maximum(1e-9 * mean_squares, 1e-18)
    normalizers = 1 / np.where(varies, variances, np.inf)
    stack *= normalizers[:, None, None]
    weights, noise, loss = learn_kernel_weights(
        stack, likelihood, _JITTERS[components[0].uses_float32]
    )
    boundaries = np.cumsum([len(gram) for gram in grams])
    explained = np.array(
        [part.sum() for part in np.split(np.where(varies, weights, 0), boundaries)[:-1]]
    )
    # Each component costs time at every prediction, but the kernels of the ends are free.
    explained[[component.lift == "ends" for component in components]] = np.inf
    kept = np.sort(np.argsort(-explained, kind="stable")[:max_component_count])
    kept = kept[
        explained[kept] >= min(defaults.MIN_COMPONENT_VARIANCE * noise.min(), explained.max())
    ]
    if len(kept) < len(components):
        return _learn_sum(
            [components[i] for i in kept], [grams[i] for i in kept], likelihood, max_component_count
        )
    *component_weights, constant = np.split(weights * normalizers, boundaries)
    kernel = KernelSum(tuple(components), tuple(component_weights), float(constant.sum()))
    return KernelCandidate(kernel, noise, np.tensordot(weights, stack, 1), loss)
