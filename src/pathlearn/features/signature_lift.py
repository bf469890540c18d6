"""From a model's input to the paths whose signature is taken."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from pathlearn.data.augment import extend_paths
from pathlearn.data.paths import Paths
from pathlearn.features.signature_terms import SignatureTerms
from pathlearn.preprocessing.inputs import get_static
from pathlearn.preprocessing.scaler import Scaler
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.merging import Extent
from pathlearn.runtime.schema import define_part


@define_part("signature_lift")
class SignatureLift:
    """Removes units, adds time, and puts the monomials' variables in ``static``.

    Those are the start time, the first point and the covariates, where they varied in training.
    """

    scaler: Scaler
    scale: bool
    add_time: bool
    basepoint: bool

    def lift_paths(self, paths: Paths) -> Paths:
        variables = self.compute_variables(paths)
        paths = self.scaler.standardize(paths) if self.scale else paths
        lifted = extend_paths(paths, paths.clock() if self.add_time else None)
        return lifted.replace(static=variables)

    def compute_variables(self, paths: Paths) -> Array:
        """Shape (samples, variables)."""
        return np.asarray(self._compute_all_variables(paths)[:, self._variable_mask])

    def add_batch(self, paths: Paths) -> tuple[Self, Array]:
        """The lift for these later paths too, and the value that each of its variables had so far.

        That value is NaN for a variable that varied already.
        """
        lift = replace(self, scaler=self.scaler.add_batch(paths))
        constants = np.where(self._variable_mask, np.nan, self._variable_range.low)
        return lift, constants[lift._variable_mask]

    def create_terms(self, depth: int) -> SignatureTerms:
        return SignatureTerms(self.channel_count, self.variable_count, depth)

    @property
    def channel_count(self) -> int:
        return len(self.scaler.factor) + int(self.add_time)

    @cached_property
    def variable_count(self) -> int:
        return int(self._variable_mask.sum())

    @property
    def start_time_range(self) -> tuple[float, float] | None:
        """If the first variable is the start time, its range in training."""
        if not (self.add_time and self.basepoint and self._variable_mask[0]):
            return None
        return self._variable_range.low[0], self._variable_range.high[0]

    @property
    def shift_invariant_channels(self) -> Array:
        """A mask of the input channels whose starting value no feature sees."""
        if not self.basepoint:
            return np.ones(len(self.scaler.factor), bool)
        return ~self._variable_mask[int(self.add_time) : self.channel_count]

    def _compute_all_variables(self, paths: Paths) -> Array:
        starts = paths.take_points(paths.offsets[:-1], np.ones(len(paths), int))
        starts = self.scaler.standardize(starts) if self.scale else starts
        columns = []
        if self.basepoint and self.add_time:
            columns.append(starts.clock()[:, None])
        if self.basepoint:
            columns.append(starts.values)
        return np.hstack([*columns, get_static(starts)])

    @cached_property
    def _variable_range(self) -> Extent:
        scaler = self.scaler
        corners = Paths.from_flat(
            scaler.start_value_range,
            np.arange(3),
            times=scaler.start_time_range,
            static=scaler.static_range,
        )
        return Extent.from_rows(self._compute_all_variables(corners))

    @cached_property
    def _variable_mask(self) -> Array:
        return np.asarray(self._variable_range.high > self._variable_range.low)
