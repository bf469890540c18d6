"""The targets of a Gaussian process share one Gram matrix, so they need the same samples."""

from dataclasses import replace

import numpy as np

from pathlearn.errors import InputError, warn_user
from pathlearn.preprocessing.training_set import Chunk, StreamedTrainingSet, TrainingSet


def select_complete_rows(training_set: TrainingSet) -> TrainingSet:
    """The rows that have every target."""
    if training_set.label_counts.row_counts.min() == training_set.row_count:
        return training_set
    complete_set = training_set.map_chunks(_select_complete_rows)
    row_count = complete_set.count_rows()
    remedy = "To use every label, fit one process for each target."
    if row_count < 2:
        raise InputError(f"Only {row_count} sample(s) have a label for every target. {remedy}")
    warn_user(
        f"{training_set.row_count - row_count:,} samples lack some target, and are left out. "
        f"{remedy}"
    )
    if isinstance(complete_set, StreamedTrainingSet):
        return replace(complete_set, row_count=row_count)
    return complete_set


def _select_complete_rows(chunk: Chunk) -> Chunk:
    return chunk.select_rows(~np.isnan(chunk.rows.y).any(axis=1))
