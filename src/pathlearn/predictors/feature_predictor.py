"""A readout of a feature map: the form of every network, linear model and Gaussian process."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.features.base import (
    FeatureBlock,
    FeatureMap,
    HomogeneousFeatureMap,
    OnlineMemory,
    Query,
    RowIndex,
)
from pathlearn.predictors.base import Predictor
from pathlearn.predictors.feature_bounds import FeatureBounds
from pathlearn.predictors.rescaling import (
    OutputsByMode,
    Rescaling,
    compute_boundary_weight,
    predict_on_scaled_copies,
    rescale_features,
)
from pathlearn.predictors.uncertainty import Uncertainty
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError, check_equal, define_part
from pathlearn.solvers.readout import LinearReadout, Readout

type BlockFunction = Callable[[RowIndex, Array], Array]


@define_part("feature_predictor")
class FeaturePredictor(Predictor):
    feature_map: FeatureMap
    readout: Readout
    uncertainty: Uncertainty | None = None
    bounds: FeatureBounds | None = None

    @property
    def output_count(self) -> int:  # type: ignore[override]
        return self.readout.output_count

    @property
    def input_scalers(self) -> Sequence[Scaler]:
        return self.feature_map.input_scalers

    def predict(self, query: Query) -> Array:
        return self.feature_map.map_blocks(query, self._compute_outputs, self.output_count)

    def predict_rescaled(self, query: Query, rescaling: Rescaling) -> OutputsByMode:
        if feature_map := self._get_homogeneous_features():
            return _map_rescaled_blocks(
                feature_map, query, rescaling, self._compute_outputs, self.output_count
            )
        return predict_on_scaled_copies(self.predict, self.predict(query), query, rescaling)

    def predict_distribution(
        self, query: Query, rescaling: Rescaling
    ) -> tuple[OutputsByMode, OutputsByMode]:
        """The mean, and the posterior variance of the fitted function, in one pass."""
        uncertainty, count = self.uncertainty, self.output_count
        assert uncertainty is not None
        prior_variance = self.feature_map.compute_prior_variance(query)

        def compute_moments(rows: RowIndex, features: Array) -> Array:
            residuals = np.zeros(len(features))
            if prior_variance is not None:
                residuals = (prior_variance[rows] - np.square(features).sum(axis=1)).clip(0)
            variance = uncertainty.compute_variance(features, residuals)
            return np.hstack([self.readout.compute_outputs(features), variance])

        if feature_map := self._get_homogeneous_features():
            tables = _map_rescaled_blocks(feature_map, query, rescaling, compute_moments, 2 * count)
            means = {mode: table[:, :count] for mode, table in tables.items()}
            return means, {mode: table[:, count:] for mode, table in tables.items()}
        mean, variance = np.hsplit(
            self.feature_map.map_blocks(query, compute_moments, 2 * count), 2
        )
        variances: OutputsByMode = {
            mode: variance * compute_boundary_weight(mode, rescaling.space_factors[:, None]) ** 2
            for mode in rescaling.modes
        }
        return predict_on_scaled_copies(self.predict, mean, query, rescaling), variances

    def advance_online(self, inputs: Inputs, memory: OnlineMemory) -> tuple[Array, OnlineMemory]:
        features, memory = self.feature_map.advance_online(inputs, memory)
        return self._compute_outputs(slice(None), features), memory

    def check_fields(self) -> None:
        feature_count = self.feature_map.feature_count
        check_equal("the readout's number of features", self.readout.feature_count, feature_count)
        if self.bounds is not None:
            sizes = len(self.bounds.low), len(self.bounds.is_clipped)
            check_equal("the bounds' sizes", sizes, (feature_count, self.output_count))
        if self.uncertainty is None:
            return
        check_equal("the number of noises", len(self.uncertainty.noise_variance), self.output_count)
        for posterior in self.uncertainty.posteriors:
            used_count = posterior.span.feature_count if posterior.span else len(posterior.basis)
            if used_count > feature_count:
                raise SchemaError(f"a posterior has {used_count} features, of {feature_count}")

    def _compute_outputs(self, rows: RowIndex, features: Array) -> Array:
        if self.bounds is None:
            return self.readout.compute_outputs(features)
        return self.bounds.compute_outputs(self.readout, features)

    def _get_homogeneous_features(self) -> HomogeneousFeatureMap | None:
        """The feature map, if rescaling its features rescales the prediction exactly."""
        is_linear = isinstance(self.readout, LinearReadout)
        if is_linear and isinstance(self.feature_map, HomogeneousFeatureMap):
            return self.feature_map
        return None


def _map_rescaled_blocks(
    feature_map: HomogeneousFeatureMap,
    query: Query,
    rescaling: Rescaling,
    function: BlockFunction,
    column_count: int,
) -> OutputsByMode:
    """`FeatureMap.map_blocks` for each mode, with the features computed only once."""
    results = {mode: np.empty((len(query), column_count)) for mode in rescaling.modes}
    factors = feature_map.complete_factors(query, rescaling.space_factors, rescaling.time_factors)
    is_outside = (factors != 1).any(axis=1)
    degrees = feature_map.compute_degrees() if is_outside.any() else np.empty((0, 0), int)
    row_indices = np.arange(len(query))

    def fill_rows(blocks: Iterator[FeatureBlock]) -> None:
        for rows, features in blocks:
            with np.errstate(over="ignore", invalid="ignore"):  # Outside, it may not be used.
                plain_values = function(rows, features)
            mask = is_outside[rows]
            outside_rows = row_indices[rows][mask]
            for mode, result in results.items():
                result[rows] = plain_values
                if len(outside_rows) and mode != "none":
                    rescaled = rescale_features(
                        features[mask], factors[outside_rows], degrees, mode
                    )
                    result[outside_rows] = function(outside_rows, rescaled)

    feature_map.consume_blocks(query, fill_rows)
    return results
