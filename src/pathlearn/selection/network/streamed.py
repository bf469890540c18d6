"""Choose a network on a subsample, then train it on all parts, whose features workers compute."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pathlearn.features.base import FeatureMap, Query
from pathlearn.preprocessing.encoder import DataEncoder
from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import Rows
from pathlearn.preprocessing.training_set import Chunk, StreamedTrainingSet
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.cluster import Parts
from pathlearn.runtime.torch_threads import prepare_training
from pathlearn.selection import defaults
from pathlearn.selection.network.checkpoint import Checkpoint
from pathlearn.selection.network.in_memory import fit_network
from pathlearn.selection.network.refinement import NetworkFit
from pathlearn.selection.network.settings import NetworkSettings
from pathlearn.selection.progress import Progress, ignore_progress, restrict_progress

type FeatureTable = tuple[Array, Rows]


def fit_streamed_network(
    training_set: StreamedTrainingSet,
    encoder: DataEncoder,
    settings: NetworkSettings,
    progress: Progress,
) -> tuple[NetworkFit, Chunk]:
    """The fit, and the subsample that it was chosen on."""
    points_per_sample = training_set.point_count / training_set.sample_count
    subsample = training_set.collect(
        min(
            defaults.STREAMED_SELECTION_SAMPLE_COUNT,
            defaults.STREAMED_SELECTION_POINT_COUNT / points_per_sample,
        )
    )
    checkpoint = Checkpoint(settings, training_set, subsample)
    if state := checkpoint.read_state():
        fit, completed_count = state.fit, state.completed_part_count
    else:
        fit = fit_network(subsample, encoder, settings, None, restrict_progress(progress, 0, 0.5))
        if fit.summary.interrupted:
            return fit, subsample
        completed_count = 0
        checkpoint.write_state(fit, completed_count)
    if len(subsample.inputs) == training_set.sample_count:
        return fit, subsample
    # The last fold of every part is never trained on, and that of the subsample validates.
    feature_map, part_count = fit.parts.features, len(training_set.parts)
    held_out = subsample.select_rows(subsample.folds.find_test_rows()[-1])
    held_out = held_out.thin_rows(-(-len(held_out.rows) // defaults.STREAMED_VALIDATION_ROW_COUNT))
    [validation] = _compute_tables(feature_map, held_out)
    for tables, next_count in _iterate_rounds(training_set, feature_map, completed_count):
        if tables:
            rate_factor = 1 + defaults.STREAMED_FINAL_RATE_FRACTION - completed_count / part_count
            fit = _train_round(
                fit, [*tables, validation], rate_factor, training_set, encoder, settings
            )
        if fit.summary.interrupted:
            break
        completed_count = next_count
        checkpoint.write_state(fit, completed_count)
        progress((1 + completed_count / part_count) / 2)
    return fit, subsample


def _iterate_rounds(
    training_set: StreamedTrainingSet, feature_map: FeatureMap, first_part: int
) -> Iterator[tuple[list[FeatureTable], int]]:
    """Yield a round's features, and the number of parts that are then done."""
    stride = training_set.row_count // (defaults.THINNED_ROWS_PER_PATH * training_set.sample_count)
    training_rows = training_set.map_chunks(partial(_select_training_rows, stride=stride))
    parts = training_rows.summarize_parts(partial(_compute_tables, feature_map))
    if first_part == len(parts):
        return
    tables: list[FeatureTable] = []
    for count, part_tables in enumerate(Parts(parts.items[first_part:]), first_part + 1):
        tables += part_tables or []
        value_count = sum(features.size for features, _ in tables)
        if value_count >= defaults.STREAMED_VALUES_PER_ROUND or count == len(parts):
            yield tables, count
            tables = []


def _train_round(
    fit: NetworkFit,
    tables: list[FeatureTable],
    rate_factor: float,
    training_set: StreamedTrainingSet,
    encoder: DataEncoder,
    settings: NetworkSettings,
) -> NetworkFit:
    """The last table validates."""
    rows = Rows.concatenate([rows for _, rows in tables])
    is_held_out = np.arange(len(rows)) >= len(rows) - len(tables[-1][1])
    folds = Folds.from_fold_ids(is_held_out.astype(int), 2).keep_last_split()
    plan = defaults.STREAMED_PLAN
    plan = plan._replace(
        step_count=max(
            plan.step_count, defaults.STREAMED_PASS_COUNT * len(rows) // plan.batch_size
        ),
        learning_rate=plan.learning_rate * rate_factor,
    )
    schedule = settings.create_context(
        training_set.row_count, training_set.thread_count
    ).create_schedule(plan, ignore_progress)
    features = np.vstack([features for features, _ in tables])
    with prepare_training():
        return fit.train_readout(features, fit.create_task(rows, folds, encoder.target), schedule)


def _select_training_rows(chunk: Chunk, stride: int) -> Chunk:
    chunk = chunk.thin_rows(stride)
    return chunk.select_rows(chunk.folds.get_training_mask(-1))


def _compute_tables(feature_map: FeatureMap, chunk: Chunk) -> list[FeatureTable]:
    return [(feature_map.compute_features(Query.from_chunk(chunk), np.float32), chunk.rows)]
