"""Fit the standard method for an input, tuned on the same splits as any model."""

import numpy as np

from pathlearn.features.base import Query
from pathlearn.features.recordings.sampler import RecordingSampler
from pathlearn.predictors.base import Ensemble
from pathlearn.predictors.comparator import ComparatorSummary
from pathlearn.predictors.model import FittedModel
from pathlearn.selection import defaults
from pathlearn.selection.curves.search import fit_plain_ridge
from pathlearn.selection.example import select_example
from pathlearn.selection.probability_calibration import calibrate_logits
from pathlearn.selection.records.search import RecordSearch, is_record_like
from pathlearn.selection.tasks import create_task
from pathlearn.selection.training_data import TrainingData


def fit_comparator_model(data: TrainingData) -> FittedModel[ComparatorSummary]:
    encoder, chunk = data.encoder, data.training_set.collect()
    chunk = chunk.thin_rows(-(-len(chunk.rows) // defaults.COMPARATOR_ROW_COUNT))
    scalers, target = encoder.preprocessor.scalers, encoder.target
    center, scale = target.compute_scaling(chunk.rows)
    task = create_task(chunk.rows, chunk.folds.keep_usable_splits(), target, center, scale)
    query, example = Query.from_chunk(chunk), select_example(chunk.inputs)
    sampler = RecordingSampler.from_example(example, scalers, 0)
    paths = sampler.get_paths(example)
    has_many_targets = (
        not task.is_classification and len(center) > defaults.MAX_RECORDING_TARGET_COUNT
    )
    if scalers[0].causal or (is_record_like(paths) and not has_many_targets):
        search = RecordSearch(paths, scalers[0], task.folds.is_forward, np.random.default_rng(0))
        result, method = search.fit_trees(query, task), "boosting on summaries"
    else:
        result, method = fit_plain_ridge(sampler, query, task), "ridge on the curves"
    if task.is_classification:
        factor, center = calibrate_logits(result.held_out_outputs, task.held_out_rows)
        scale = factor * scale
    ensemble = Ensemble.from_predictor(result.predictor, scale, center)
    return FittedModel(encoder, ensemble, None, ComparatorSummary(method))
