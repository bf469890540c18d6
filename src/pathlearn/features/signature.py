"""The features of a linear signature model, on input in the user's units."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations_with_replacement
from math import prod
from typing import Any

import numpy as np

from pathlearn.data.inputs import Inputs
from pathlearn.data.paths import Paths
from pathlearn.features.base import FeatureBlock, HomogeneousFeatureMap, Query, RowIndex
from pathlearn.features.signature_lift import SignatureLift
from pathlearn.features.signature_terms import SignatureTerms
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import define_part
from pathlearn.signatures.functional import SignatureFunctional
from pathlearn.signatures.labels import Channels

_SPACE, _ELAPSED_TIME, _START_TIME = range(3)


@define_part("signature_features")
class SignatureFeatures(HomogeneousFeatureMap):
    """`SignatureTerms` of the lifted paths. Its factors scale space, elapsed and start time."""

    lift: SignatureLift
    depth: int

    @property
    def terms(self) -> SignatureTerms:
        return self.lift.create_terms(self.depth)

    @property
    def feature_count(self) -> int:  # type: ignore[override]
        return self.terms.feature_count

    @property
    def input_scalers(self) -> Sequence[Scaler]:
        return (self.lift.scaler,)

    def iterate_blocks(self, query: Query) -> Iterator[FeatureBlock]:
        return self.terms.iterate_blocks(self._lift_query(query))

    def iterate_device_blocks(self, query: Query) -> Iterator[tuple[RowIndex, Any]]:
        return self.terms.iterate_device_blocks(self._lift_query(query))

    def consume_blocks[Result](
        self, query: Query, consume: Callable[[Iterator[FeatureBlock]], Result]
    ) -> list[Result]:
        return self.terms.consume_blocks(self._lift_query(query), consume)

    def complete_factors(self, query: Query, space_factors: Array, time_factors: Array) -> Array:
        start_factors = np.ones(len(query))
        if bounds := self.lift.start_time_range:
            starts = self.lift.compute_variables(query.paths)[query.sample_indices, 0]
            np.divide(starts.clip(*bounds), starts, out=start_factors, where=starts != 0)
        return np.column_stack([space_factors, time_factors, start_factors])

    def compute_degrees(self) -> Array:
        """Read off the features of straight lines, as the logarithms of their ratios."""
        letter_groups = np.full(self.lift.channel_count, _SPACE)
        variable_groups = np.full(self.lift.variable_count, _SPACE)
        if self.lift.add_time:
            letter_groups[0] = _ELAPSED_TIME
        if self.lift.start_time_range:
            variable_groups[0] = _START_TIME
        # The first line is the reference, and each other one doubles one group.
        doubled_group = np.array([[-1], [_SPACE], [_ELAPSED_TIME], [_START_TIME]])
        end_points = np.where(letter_groups == doubled_group, 2.0, 1.0)
        variables = np.where(variable_groups == doubled_group, 2.0, 1.0)
        offsets = np.arange(0, 9, 2)
        lines = Paths.from_flat(np.kron(end_points, [[0], [1]]), offsets, static=variables)
        blocks = self.terms.iterate_blocks(Query(Inputs(lines), offsets[1:] - 1))
        features = np.vstack([block for _, block in blocks])
        return np.asarray(np.log2(features[1:] / features[0]).round(), int)

    def build_functional(
        self, coefficients: Array, intercept: float, variables: Array, channels: Channels
    ) -> SignatureFunctional:
        """``intercept + features @ coefficients`` at fixed ``variables``, in the user's units."""
        lift = self.lift
        levels = [np.zeros(lift.channel_count**level) for level in range(self.depth + 1)]
        offset = 0
        for total_degree in range(1, self.depth + 1):
            for degree in range(total_degree + 1):
                words = levels[total_degree - degree]
                for monomial in combinations_with_replacement(variables, degree):
                    words += prod(monomial) * coefficients[offset : offset + len(words)]
                    offset += len(words)
        if lift.scale:
            letter_factors = lift.scaler.factor
            if lift.add_time:
                letter_factors = np.append(1 / lift.scaler.duration, letter_factors)
            word_factors: Array = np.ones(1)
            for words in levels[1:]:
                word_factors = np.kron(word_factors, letter_factors)
                words *= word_factors
        return SignatureFunctional.from_terms(
            np.concatenate(levels[1:]),
            channels,
            self.depth,
            intercept + levels[0][0],
            add_time=lift.add_time,
        )

    def express_channel(self, channel: int) -> tuple[Array, float]:
        """The coefficients and the intercept of a channel's latest value, from a training start."""
        lift, coefficients = self.lift, np.zeros(self.feature_count)
        unit = 1 / lift.scaler.factor[channel] if lift.scale else 1.0
        coefficients[int(lift.add_time) + channel] = unit
        if lift.shift_invariant_channels[channel]:
            return coefficients, float(lift.scaler.start_value_range[0, channel])
        earlier_count = (
            bool(lift.start_time_range) + (~lift.shift_invariant_channels[:channel]).sum()
        )
        coefficients[lift.channel_count + earlier_count] = unit
        return coefficients, float(lift.scaler.center[channel]) if lift.scale else 0.0

    def check_fields(self) -> None:
        self.terms.check_fields()

    def _lift_query(self, query: Query) -> Query:
        return query.replace_paths(self.lift.lift_paths(query.paths))
