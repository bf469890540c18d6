"""The maximum mean discrepancy between two sets of paths."""

from typing import Any, NamedTuple

import numpy as np

from pathlearn.data.checks import as_array, check_integer, is_tensor_input
from pathlearn.data.lazy import as_lazy, is_lazy
from pathlearn.errors import InputError
from pathlearn.kernels.arguments import check_tol
from pathlearn.kernels.inputs import read_pairs, read_path_sets
from pathlearn.kernels.pairs import compute_planned_kernel
from pathlearn.runtime.arrays import Array

_TEST_DEPTH = 4
_BANDWIDTH_FACTOR = 0.35  # A wider kernel sees drift better, and a narrower one roughness.
_PERMUTATIONS_PER_BATCH = 256


class MMDTest(NamedTuple):
    statistic: float
    p_value: float


class Grams:
    """The Gram matrices within and between two sets of paths, under one plan."""

    def __init__(
        self,
        X: Any,
        Y: Any,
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
    ) -> None:
        if diagonal or by_level:
            raise InputError("The MMD requires full Gram matrices. Omit diagonal and by_level.")
        X, Y, tol = _load_paths(X), _load_paths(Y), check_tol(tol)
        pairs, self._weights = read_pairs(
            X, Y, (x_lengths, y_lengths), depth, level_weights, bandwidth, add_time, False, n_jobs
        )
        self._pairs = pairs.plan_untruncated(tol, normalize) if self._weights is None else pairs
        self._normalize = normalize

    def compute_between(self) -> Any:
        return compute_planned_kernel(self._pairs, self._weights, self._normalize)

    def compute_within(self, name: str) -> Any:
        """Of "X" or "Y"."""
        pairs = self._pairs.select_side(name == "Y", paired=False)
        gram = compute_planned_kernel(pairs, self._weights, self._normalize)
        if gram.shape[0] < 2:
            raise InputError(f"{name} has only 1 sample. Pass at least 2.")
        return gram

    def compute_score(self) -> Any:
        """The unbiased estimate of ``E k(x, x') - 2 E k(x, y)``."""
        return _average_off_diagonal(self.compute_within("X")) - 2 * self.compute_between().mean()


def mmd(X: Any, Y: Any, **kernel: Any) -> Any:
    """The unbiased estimate of ``E k(x, x') + E k(y, y') - 2 E k(x, y)``, the squared MMD.

    It can be negative. ``X``, ``Y`` and the keywords are those of `signature_kernel`. The result is
    a float, or for tensors a differentiable scalar tensor.
    """
    grams = Grams(X, Y, **kernel)
    value = grams.compute_score() + _average_off_diagonal(grams.compute_within("Y"))
    return value if is_tensor_input(value) else float(value)


def mmd_test(
    X: Any, Y: Any, *, permutations: int = 999, random_state: Any = None, **kernel: Any
) -> MMDTest:
    """`mmd`, and the p-value of the hypothesis that ``X`` and ``Y`` have the same distribution.

    The test is exact for independent paths. Its smallest p-value is ``1 / (permutations + 1)``.

    So that it sees time and does not depend on units, its defaults differ from those of
    `signature_kernel`: ``add_time=True``, ``normalize=True``, ``depth=4``, and a ``bandwidth`` in
    proportion to each channel's spread in ``X`` and ``Y`` together.
    """
    permutation_count = check_integer(permutations, "permutations")
    rng = np.random.default_rng(random_state)
    X, Y = _load_paths(X), _load_paths(Y)
    grams = Grams(X, Y, **_complete_test_options(X, Y, kernel))
    xx, yy = (as_array(grams.compute_within(name)) for name in "XY")
    xy = as_array(grams.compute_between())
    gram = np.block([[xx, xy], [xy.T, yy]]).astype(np.float64, copy=False)
    np.fill_diagonal(gram, 0)
    x_mask = (np.arange(len(gram)) < len(xx)).astype(np.float64)
    observed = _compute_statistics(gram, x_mask[None])[0]
    threshold = observed - 1e-12 * np.abs(gram).mean()  # Ties count despite rounding errors.
    exceedance_count = 0
    for start in range(0, permutation_count, _PERMUTATIONS_PER_BATCH):
        masks = np.tile(x_mask, (min(_PERMUTATIONS_PER_BATCH, permutation_count - start), 1))
        statistics = _compute_statistics(gram, rng.permuted(masks, axis=1))
        exceedance_count += int(np.count_nonzero(statistics >= threshold))
    return MMDTest(float(observed), (exceedance_count + 1) / (permutation_count + 1))


def _load_paths(data: Any) -> Any:
    """The Gram matrices, which are in memory, outgrow the paths."""
    return as_lazy(data).compute() if is_lazy(data) else data


def _average_off_diagonal(gram: Any) -> Any:
    count = gram.shape[0]
    return (gram.sum() - gram.diagonal().sum()) / (count * (count - 1))


def _complete_test_options(X: Any, Y: Any, kernel: dict[str, Any]) -> dict[str, Any]:
    """The bandwidth is a function of the pooled sample, so permutations leave it unchanged."""
    options = {"add_time": True, "normalize": True, **kernel}
    if "level_weights" not in options:
        options.setdefault("depth", _TEST_DEPTH)
    if "bandwidth" not in options:
        lengths = options.get("x_lengths"), options.get("y_lengths")
        sets = read_path_sets(as_array(X), as_array(Y), lengths, options["add_time"], False)
        points = np.concatenate([paths.values for paths in sets if paths is not None])
        # Unlike the standard deviation, a few extreme paths do not dominate this.
        spreads = np.abs(points - np.median(points, axis=0)).mean(axis=0)
        is_constant = spreads <= 1e-14 * np.abs(points).max(axis=0)
        spreads[is_constant] = 1 + np.abs(points[0, is_constant])
        options["bandwidth"] = _BANDWIDTH_FACTOR * np.sqrt(len(spreads)) * spreads
    return options


def _compute_statistics(gram: Array, x_masks: Array) -> Array:
    """The squared MMD for each row of ``x_masks`` (permutations, samples)."""
    x_count = x_masks[0].sum()
    y_count = len(gram) - x_count
    x_row_sums = x_masks @ gram
    xx_sums = np.einsum("ij,ij->i", x_row_sums, x_masks)
    xy_sums = x_row_sums.sum(axis=1) - xx_sums
    yy_sums = gram.sum() - xx_sums - 2 * xy_sums
    statistics: Array = (
        xx_sums / (x_count * (x_count - 1))
        + yy_sums / (y_count * (y_count - 1))
        - 2 * xy_sums / (x_count * y_count)
    )
    return statistics
