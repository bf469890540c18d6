"""The settings of a linear signature model, and the ridge problems that they define."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pathlearn.errors import InputError
from pathlearn.features.signature_lift import SignatureLift
from pathlearn.features.signature_terms import SignatureTerms
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.memory import require_memory
from pathlearn.selection import defaults
from pathlearn.selection.extrapolation_trial import ModeChoice
from pathlearn.solvers.margin import Margin
from pathlearn.solvers.moments import Moments
from pathlearn.solvers.ridge_validation import RidgeSettings

_MAX_SYSTEM_SIZE = 12_000
_MAX_TERM_COUNT = 2_000_000
_MAX_WIDE_TABLE_SIZE = 500_000_000
_CONSTANT_TOLERANCE = 1e-11  # A term that varies less, relative to its level, is only rounding.


@dataclass(frozen=True)
class LinearSettings:
    """The checked arguments of the estimator; None leaves one to the search."""

    depth: int | None
    penalties: Array
    level_weights: Array | None  # From level 1.
    noise: float | None
    add_time: bool
    basepoint: bool
    scale: bool
    thin: bool
    minimize_sup: bool
    extrapolation: ModeChoice
    margin: Margin | None = None

    @property
    def has_open_penalty(self) -> bool:
        """Whether the user has left it to the search, which may then also choose the constant."""
        is_process = self.noise is not None and self.level_weights is not None
        return self.penalties is defaults.LINEAR_PENALTIES and not is_process

    def list_depths(self, lift: SignatureLift, row_count: float) -> list[int]:
        if self.depth is not None:
            return [self.depth]
        max_term_count = defaults.MAX_SEARCH_SYSTEM_SIZE
        if row_count <= defaults.MAX_SEARCH_SYSTEM_SIZE:
            max_term_count = defaults.MAX_SEARCH_TERM_COUNT
        return [
            depth
            for depth in range(1, defaults.MAX_SEARCH_DEPTH + 1)
            if depth == 1 or lift.create_terms(depth).feature_count <= max_term_count
        ]

    def get_penalties(self, row_count: int) -> Array:
        """Level weights and the noise together define a Gaussian process, and so its penalty."""
        if self.noise is None or self.level_weights is None:
            return self.penalties
        return np.array([self.noise / row_count])

    def create_ridge_settings(self, terms: SignatureTerms, penalties: Array) -> RidgeSettings:
        compute_scales = partial(_compute_scales, terms.get_levels(), self.level_weights)
        return RidgeSettings(penalties, compute_scales=compute_scales, margin=self.margin)


def check_system_size(
    terms: SignatureTerms, row_count: int, partition_count: int, thread_count: int
) -> None:
    """Refuse a fit whose linear system is too large, before any of it is computed."""
    term_count = min(terms.feature_count, 10**30)
    system_size = min(term_count, row_count)
    description = f"depth={terms.depth} ({term_count:,} terms on {row_count:,} rows)"
    remedy = "Lower depth, or use fewer channels and static covariates."
    matrix_count = partition_count * (thread_count + 1) + 6
    require_memory(8 * (system_size**2 * matrix_count + 32 * term_count), description, remedy)
    if term_count > _MAX_TERM_COUNT:
        raise InputError(f"{description} is past the limit of {_MAX_TERM_COUNT:,} terms. {remedy}")
    is_too_wide = term_count > row_count and term_count * row_count > _MAX_WIDE_TABLE_SIZE
    if system_size > _MAX_SYSTEM_SIZE or is_too_wide:
        raise InputError(
            f"{description} is past the limits: rows or terms must be under {_MAX_SYSTEM_SIZE:,} "
            f"and, with more terms than rows, their product under {_MAX_WIDE_TABLE_SIZE:,}. "
            f"{remedy}"
        )


def _compute_scales(levels: Array, level_weights: Array | None, moments: Moments) -> Array:
    """Standardize the terms, and give each level a total variance of 1.

    Otherwise the top level, which has most of the terms, would escape the penalty.
    """
    std, mean = np.sqrt(moments.variance[: len(levels)]), moments.mean[: len(levels)]
    if not np.isfinite(std).all():
        raise InputError(f"Depth {levels[-1] + 1} overflows. Lower depth, or use scale=True.")
    if level_weights is not None:
        return np.sqrt(level_weights[levels])
    level_magnitudes = np.zeros(levels[-1] + 1)
    np.maximum.at(level_magnitudes, levels, std + np.abs(mean))
    varies = std > _CONSTANT_TOLERANCE * level_magnitudes[levels]
    varying_counts = np.bincount(levels, varies)[levels]
    return 1 / np.where(varies, std * np.sqrt(varying_counts), np.inf)
