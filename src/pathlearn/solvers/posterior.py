"""Ridge regression as a Gaussian process in weight space."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.devices import compute_eigh, multiply_matrices
from pathlearn.solvers.moments import Moments
from pathlearn.solvers.readout import LinearReadout

_RANK_TOLERANCE = 1e-14


@dataclass(frozen=True)
class Posterior:
    """One set of normal equations, decomposed once for every penalty and output.

    With ``n`` rows of noise variance ``s``, the penalty ``p`` is the prior variance
    ``s / (n p) * scale^2`` on each coefficient. The intercept has a flat prior.
    """

    feature_mean: Array  # (features,)
    output_mean: Array  # (outputs,)
    eigenvalues: Array  # (axes,)
    basis: Array  # (features, axes)
    cross_covariance: Array  # (axes, outputs)

    @classmethod
    def from_moments(cls, moments: Moments, scales: Array) -> Self:
        """From the moments of [features, outputs], and the prior scale of each feature."""
        size = len(scales)
        covariance = moments.scatter[:size] * (scales / moments.weight)[:, None]
        eigenvalues, eigenvectors = compute_eigh(covariance[:, :size] * scales)
        return cls(
            feature_mean=moments.mean[:size],
            output_mean=moments.mean[size:],
            eigenvalues=eigenvalues.clip(0),
            basis=eigenvectors * scales[:, None],
            cross_covariance=eigenvectors.T @ covariance[:, size:],
        )

    @classmethod
    def from_gram(cls, gram: Array, y: Array, weights: Array) -> Self:
        """From the rows' inner products, which then serve as the features."""
        fractions = weights / weights.sum()
        roots = np.sqrt(fractions)[:, None]
        gram_mean, output_mean = fractions @ gram, fractions @ y
        centered = gram - gram_mean - (gram_mean - fractions @ gram_mean)[:, None]
        # Centering leaves rounding errors of the size of the inner products themselves.
        min_eigenvalue = _RANK_TOLERANCE * fractions @ gram.diagonal()
        coordinates, basis = factorize_gram(
            centered * roots * roots.T, min_eigenvalue=min_eigenvalue
        )
        basis *= roots
        basis -= fractions[:, None] * basis.sum(axis=0)
        return cls(
            feature_mean=gram_mean,
            output_mean=output_mean,
            eigenvalues=np.square(coordinates).sum(axis=0),
            basis=basis,
            cross_covariance=coordinates.T @ (roots * (y - output_mean)),
        )

    def compute_axis_coefficients(self, penalties: Array) -> Array:
        """Shape (axes, penalties, outputs), for ``penalties`` (penalties, 1 or outputs)."""
        denominators = self.eigenvalues[:, None, None] + penalties
        return np.asarray(self.cross_covariance[:, None] / denominators)

    def compute_coefficients(self, penalties: Array) -> Array:
        """The same for the features: (features, penalties, outputs)."""
        return np.tensordot(self.basis, self.compute_axis_coefficients(penalties), axes=1)

    def build_readout(self, penalty: Array) -> LinearReadout:
        """The posterior mean, for a ``penalty`` (outputs,)."""
        coefficients = self.compute_coefficients(penalty[None])[:, 0]
        return LinearReadout(coefficients, self.output_mean - self.feature_mean @ coefficients)

    def maximize_marginal_likelihood(
        self, penalties: Array, output_variance: Array, row_count: int, has_intercept: bool
    ) -> tuple[Array, Array]:
        """Each output's most likely penalty among ``penalties``, and its noise variance."""
        shrinkage = 1 / (self.eigenvalues + penalties[:, None])
        residual_variance = np.maximum(
            output_variance - shrinkage @ self.cross_covariance**2, 1e-14 * output_variance + 1e-300
        )
        degrees_of_freedom = max(row_count - int(has_intercept), 1)
        log_determinants = -np.log(penalties[:, None] * shrinkage).sum(axis=1)
        losses = degrees_of_freedom * np.log(residual_variance) + log_determinants[:, None]
        best = losses.argmin(axis=0)
        noise = residual_variance[best, np.arange(len(best))] * row_count / degrees_of_freedom
        return penalties[best], noise

    def project_features(self, features: Array) -> Array:
        """Rows of features on the axes, along which the coefficients are independent."""
        return multiply_matrices(features - self.feature_mean, self.basis)


def factorize_gram(
    gram: Array, rank_tolerance: float = _RANK_TOLERANCE, min_eigenvalue: float = 0.0
) -> tuple[Array, Array]:
    """The rows' coordinates in their own span, and the matrix that maps inner products to those."""
    eigenvalues, eigenvectors = compute_eigh(gram)
    is_kept = eigenvalues > max(rank_tolerance * eigenvalues[-1], min_eigenvalue)
    eigenvectors, norms = eigenvectors[:, is_kept], np.sqrt(eigenvalues[is_kept])
    return eigenvectors * norms, eigenvectors / norms
