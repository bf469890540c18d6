"""The posterior variance of a linear readout, and the noise around it."""

from typing import Annotated, Self

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.data.paths import Paths
from pathlearn.features.base import FeatureMap, Query
from pathlearn.predictors.training_range import TIME_BIN_COUNT
from pathlearn.preprocessing.scaler import standardize_columns
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError, Shape, check_equal, define_part
from pathlearn.solvers.posterior import Posterior


@define_part("row_span")
class RowSpan:
    """Coordinates in the span of the training rows, whose features are computed again, not kept."""

    feature_map: FeatureMap
    paths: Paths
    point_indices: Annotated[Array, Shape("rows", dtype_kinds="i")]
    mean: Annotated[Array, Shape("feature_count")]
    scales: Annotated[Array, Shape("feature_count")]
    matrix: Annotated[Array, Shape("rows", "coordinates")]

    @property
    def feature_count(self) -> int:
        return self.feature_map.feature_count

    def project_features(self, features: Array) -> tuple[Array, Array]:
        """The coordinates, and the squared norm (rows,) of what lies outside the span."""
        features = standardize_columns(features[:, : self.feature_count], self.mean, self.scales)
        products = np.empty((len(features), len(self.point_indices)))
        query = Query(Inputs(self.paths), self.point_indices)
        for rows, block in self.feature_map.iterate_blocks(query):
            products[:, rows] = features @ standardize_columns(block, self.mean, self.scales).T
        coordinates = products @ self.matrix
        residuals = np.square(features).sum(axis=1) - np.square(coordinates).sum(axis=1)
        return coordinates, residuals.clip(0)

    def check_fields(self) -> None:
        bounded = np.concatenate([[-1], self.point_indices, [len(self.paths.values)]])
        if not (np.diff(bounded) > 0).all():
            raise SchemaError("point_indices must increase, and lie within paths")


@define_part("posterior_variance")
class PosteriorVariance:
    """For the outputs that share normal equations, on the leading features or their `RowSpan`.

    With ``z = (features - feature_mean) @ basis``, and ``r`` the squared norm of what the features
    leave out of the input, the variance of the fitted function is ``variance_scale *
    (intercept_variance + sum z^2 / (eigenvalues + penalty) + residual_weight * r / penalty)``.
    """

    outputs: Annotated[Array, Shape("output_count", dtype_kinds="i")]
    feature_mean: Annotated[Array, Shape("features")]
    eigenvalues: Annotated[Array, Shape("axes")]
    basis: Annotated[Array, Shape("features", "axes")]
    penalty: Annotated[Array, Shape("output_count")]
    variance_scale: Annotated[Array, Shape("output_count")]
    residual_weight: Annotated[Array, Shape("output_count")]
    intercept_variance: float
    span: RowSpan | None

    @classmethod
    def from_posterior(
        cls,
        posterior: Posterior,
        outputs: Array,
        penalty: Array,
        variance_scale: Array,
        *,
        residual_weight: Array | float = 1.0,
        has_intercept: bool = True,
        span: RowSpan | None = None,
    ) -> Self:
        return cls(
            outputs=outputs,
            feature_mean=posterior.feature_mean,
            eigenvalues=posterior.eigenvalues,
            basis=posterior.basis,
            penalty=penalty,
            variance_scale=variance_scale,
            residual_weight=np.full(len(outputs), residual_weight),
            intercept_variance=float(has_intercept),
            span=span,
        )

    def compute_variance(self, features: Array, residuals: Array) -> Array:
        """Shape (rows, outputs), given ``r`` (rows,) of the feature map."""
        if self.span is not None:
            features, residuals = self.span.project_features(features)
        inverse_precisions = 1 / (self.eigenvalues[:, None] + self.penalty)
        leverage = self._project_on_axes(features) ** 2 @ inverse_precisions
        leverage += residuals[:, None] * self.residual_weight / self.penalty
        return np.asarray(self.variance_scale * (self.intercept_variance + leverage))

    def compute_covariance(self, features: Array, residual_gram: Array) -> Array:
        """Shape (rows, rows, outputs), for features without a span."""
        coordinates = self._project_on_axes(features)
        covariance = np.empty((*residual_gram.shape, len(self.outputs)))
        for index, penalty in enumerate(self.penalty):
            root = coordinates / np.sqrt(self.eigenvalues + penalty)
            leverage = root @ root.T + residual_gram * (self.residual_weight[index] / penalty)
            covariance[..., index] = self.variance_scale[index] * (
                self.intercept_variance + leverage
            )
        return covariance

    def check_fields(self) -> None:
        if self.span is not None:
            check_equal(
                "the length of feature_mean", len(self.feature_mean), self.span.matrix.shape[1]
            )

    def _project_on_axes(self, features: Array) -> Array:
        return np.asarray((features[:, : len(self.feature_mean)] - self.feature_mean) @ self.basis)


@define_part("uncertainty")
class Uncertainty:
    posteriors: tuple[PosteriorVariance, ...]
    noise_variance: Annotated[Array, Shape("outputs")]
    # A factor on the noise variance in each bin of elapsed time.
    noise_profile: Annotated[Array, Shape(TIME_BIN_COUNT, "outputs")]

    def compute_variance(self, features: Array, residuals: Array) -> Array:
        """Of the fitted function, shape (rows, outputs)."""
        variance = np.empty((len(features), len(self.noise_variance)))
        for posterior in self.posteriors:
            variance[:, posterior.outputs] = posterior.compute_variance(features, residuals)
        return variance

    def check_fields(self) -> None:
        outputs = sorted(int(i) for posterior in self.posteriors for i in posterior.outputs)
        check_equal("the posteriors' outputs", outputs, list(range(len(self.noise_variance))))
