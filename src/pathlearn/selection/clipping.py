"""Clip the features of a model on a series, whose future is no rescaled copy of its past."""

from dataclasses import replace

import numpy as np

from pathlearn.features.base import Query
from pathlearn.predictors.base import Ensemble
from pathlearn.predictors.feature_bounds import FeatureBounds
from pathlearn.predictors.feature_predictor import FeaturePredictor
from pathlearn.preprocessing.rows import compute_label_moments
from pathlearn.preprocessing.training_set import Chunk
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults


def clip_features(ensemble: Ensemble, chunk: Chunk, is_optional: bool) -> Ensemble:
    """The ensemble with its features bounded by their range on ``chunk``.

    If ``is_optional``, an output that clearly follows its features to their extremes gets none.
    """
    chunk = chunk.thin_rows(len(chunk.rows) // defaults.CLIPPING_ROW_COUNT)
    members = [member for member in ensemble.members if isinstance(member, FeaturePredictor)]
    tables = [member.feature_map.compute_features(Query.from_chunk(chunk)) for member in members]
    is_clipped = np.ones(ensemble.output_count, bool)
    if is_optional:
        plain, inner = [], []
        for member, table in zip(members, tables, strict=True):
            low, high = np.quantile(table, defaults.CLIPPING_TRIAL_QUANTILES, axis=0)
            plain.append(member.readout.compute_outputs(table))
            inner.append(member.readout.compute_outputs(table.clip(low, high)))
        outputs = ensemble.combine_outputs(plain)
        # Clipped features no longer cancel, so a bounded target may show only in clipped outputs.
        inner_outputs = outputs.clip(
            *np.quantile(outputs, defaults.CLIPPING_TRIAL_QUANTILES, axis=0)
        )
        is_clipped = _accept_clipping(chunk, outputs, ensemble.combine_outputs(inner))
        is_clipped |= _accept_clipping(chunk, outputs, inner_outputs)
    if not is_clipped.any():
        return ensemble
    bounded = tuple(
        replace(member, bounds=FeatureBounds(table.min(axis=0), table.max(axis=0), is_clipped))
        for member, table in zip(members, tables, strict=True)
    )
    return replace(ensemble, members=bounded)


def _accept_clipping(chunk: Chunk, plain: Array, inner: Array) -> Array:
    """Compare the errors on the rows that narrower bounds change most."""
    y, weights = chunk.rows.y[:, : plain.shape[1]], chunk.rows.weights
    changes = np.abs(plain - inner)
    is_outer = changes >= np.quantile(changes, 1 - defaults.CLIPPING_OUTER_FRACTION, axis=0)
    mean, variance = compute_label_moments(y, weights)
    inner_error, plain_error, mean_error = (
        weights @ (is_outer * np.nan_to_num(y - outputs) ** 2) for outputs in (inner, plain, mean)
    )
    tolerance = defaults.TOLERATED_CLIPPING_VARIANCE * mean_error
    is_harmless = inner_error <= defaults.APPROXIMATE_TRIAL_MARGIN * plain_error + tolerance
    _, error_variance = compute_label_moments(y - plain, weights)
    return np.asarray(is_harmless | (error_variance > defaults.MAX_UNCLIPPED_ERROR * variance))
