"""The weight function psi."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, Self

import numpy as np

from pathlearn.data.checks import check_choice
from pathlearn.data.inputs import Inputs
from pathlearn.data.measures import Measures, Scenarios, Weighted
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array
from pathlearn.weights.norms import (
    check_alpha,
    check_p,
    compute_lp_norms,
    compute_measure_norms,
    compute_path_norms,
)

_MEDIAN_LOG_PSI = 0.1  # About the median of log psi on standard Brownian paths, by default.


@dataclass(frozen=True)
class Weight:
    """``psi(x) = exp(beta * ||x||^gamma)``: errors are measured relative to it.

    The defaults are the paper's, and suit paths of about the scale of standard Brownian motion on
    [0, 1]. The norm is in the data's units and includes ``|x(0)|``; for paths of another scale,
    use `scaled_to`.

    `Measures` always have the norm ``integral point_weight d|mu|``, `Scenarios` the L^p norm, and
    `Inputs` the sum of their parts' norms.

    Parameters
    ----------
    norm : "holder", "p_variation" or "lp"
        "lp" is the L^p norm of `Fields`, and on vectors (samples, dim) by default the Euclidean.
    alpha : float in (0, 1]
        The Hölder exponent.
    p : float, optional
        The exponent of the variation, or of L^p, where the default is 2. Given with
        ``norm="holder"``, both seminorms are added.
    beta, gamma : positive floats
    rough : bool
        Use the rough-path norm; see `holder_norm`.
    point_weight : callable, optional
        For measures, maps points (n, dim) to positive numbers (n,); by default ``1 + |w|^2``.

    Examples
    --------
    >>> float(Weight(alpha=1, beta=0.5, gamma=2).log([1.0, 3.0]))
    4.5
    """

    norm: Literal["holder", "p_variation", "lp"] = "holder"
    alpha: float = 0.4
    p: float | None = None
    beta: float = 0.01
    gamma: float = 3.0
    rough: bool = False
    point_weight: Callable[[Array], Array] | None = None

    def __post_init__(self) -> None:
        check_choice(self.norm, "norm", ("holder", "p_variation", "lp"))
        self._check_exponents()
        for name, value in (("beta", self.beta), ("gamma", self.gamma)):
            if not isinstance(value, Real) or not 0 < value < np.inf:
                raise InputError(f"{name} must be a positive number, not {value!r}.")

    def __call__(self, X: Any, *, stream: bool = False, n_jobs: int | None = None) -> Any:
        """psi of each path, shape (samples,), or with ``stream`` of each prefix.

        The arguments are as for `holder_norm`. Where psi overflows it is infinite: use `log`.
        """
        return self._evaluate_norms(X, stream, n_jobs, self._compute_psi)

    def log(self, X: Any, *, stream: bool = False, n_jobs: int | None = None) -> Any:
        """``beta * ||x||^gamma``, which stays finite where psi overflows."""
        return self._evaluate_norms(X, stream, n_jobs, self._compute_log_psi)

    def size(self, X: Any, *, stream: bool = False, n_jobs: int | None = None) -> Any:
        """The norm ``||x||`` itself."""
        return self._evaluate_norms(X, stream, n_jobs, np.asarray)

    def scaled_to(self, X: Any) -> Self:
        """This weight with ``beta`` set so that the median sample of ``X`` has ``log psi = 0.1``.

        Standard Brownian paths have about that median under the default weight. The resulting psi
        does not depend on the units of ``X``.
        """
        norms = np.atleast_1d(self.size(X))
        if not norms.any():
            raise InputError(
                "Every sample of X has norm 0, which defines no scale. Set beta directly."
            )
        median_norm = np.median(norms[norms > 0])
        return replace(self, beta=float(_MEDIAN_LOG_PSI / median_norm**self.gamma))

    def _evaluate_norms(self, X: Any, stream: bool, n_jobs: int | None, transform: Any) -> Any:
        if stream and isinstance(X, (Inputs, Weighted)):
            raise InputError(f"stream=True requires paths, but X is {type(X).__name__}. Omit it.")
        if isinstance(X, Inputs):
            return transform(sum(self.size(part, n_jobs=n_jobs) for part in X.parts))
        if isinstance(X, Measures):
            return transform(compute_measure_norms(X, self.point_weight))
        if isinstance(X, Scenarios) or self.norm == "lp":
            return compute_lp_norms(X, self.p or 2, stream, transform)
        alpha, p = self._check_exponents()
        return compute_path_norms(X, alpha, p, self.rough, stream, n_jobs, transform)

    def _compute_psi(self, norms: Array) -> Array:
        with np.errstate(over="ignore"):
            psi: Array = np.exp(self._compute_log_psi(norms))
        return psi

    def _compute_log_psi(self, norms: Array) -> Array:
        return self.beta * norms**self.gamma

    def _check_exponents(self) -> tuple[float | None, float | None]:
        """The validated ``(alpha, p)``, with None for a seminorm that is not used."""
        if self.norm == "p_variation":
            return None, check_p(self.p)
        return check_alpha(self.alpha), None if self.p is None else check_p(self.p)
