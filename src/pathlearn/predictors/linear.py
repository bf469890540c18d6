"""What a linear signature model keeps of its training."""

from typing import Annotated, Any

import numpy as np

from pathlearn.features.signature import SignatureFeatures
from pathlearn.predictors.model import FittedModel, TrainingSummary
from pathlearn.predictors.size_histogram import SizeHistogram
from pathlearn.preprocessing.training_set import Chunk
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import SchemaError, Shape, check_equal, define_part
from pathlearn.solvers.moments import PartitionMoments
from pathlearn.solvers.readout import LinearReadout


@define_part("output_group")
class OutputGroup:
    """Outputs that are labeled at the same rows, of which every ``stride``-th is used."""

    outputs: Annotated[Array, Shape("outputs", dtype_kinds="i")]
    stride: int
    row_count: int  # After thinning.

    def select_rows(self, chunk: Chunk) -> Chunk:
        """The rows, and the columns of ``y``, on which these outputs are fitted."""
        labeled = chunk.select_rows(~np.isnan(chunk.rows.y[:, self.outputs[0]]))
        return labeled.thin_rows(self.stride).select_outputs(self.outputs)


@define_part("incremental_state")
class IncrementalState:
    """All that ``partial_fit`` needs of the batches so far."""

    depths: tuple[int, ...]  # To choose from.
    groups: tuple[OutputGroup, ...]
    moments: tuple[PartitionMoments, ...]  # For each group, at the last depth.
    sample_count: int
    histogram: SizeHistogram


@define_part("linear_summary")
class LinearSummary(TrainingSummary):
    penalty: Annotated[Array, Shape("outputs")]
    validation_error: Annotated[Array, Shape("outputs")]  # The mean squared error.
    incremental_state: IncrementalState | None

    def check_model(self, model: FittedModel[Any]) -> None:
        lift = model.get_feature_map(SignatureFeatures).lift
        member, state = model.first_member, self.incremental_state
        if not (isinstance(member.readout, LinearReadout) and member.uncertainty):
            raise SchemaError("a linear model needs a linear readout and its uncertainty")
        check_equal("the number of penalties", len(self.penalty), model.target.output_count)
        if state is None:
            return
        check_equal("the number of moments", len(state.moments), len(state.groups))
        feature_count = lift.create_terms(max(state.depths, default=0)).feature_count
        for group, by_partition in zip(state.groups, state.moments, strict=True):
            for moments in by_partition.values():
                expected = feature_count + len(group.outputs)
                check_equal("the moments' number of columns", len(moments.mean), expected)
