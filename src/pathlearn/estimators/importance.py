"""Permutation importance of a whole fitted model, for channels, covariates and time intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from pathlearn.data.categories import group_columns
from pathlearn.data.inputs import Inputs
from pathlearn.data.paths import Paths
from pathlearn.data.ragged import Ragged
from pathlearn.errors import InputError
from pathlearn.features.base import Query
from pathlearn.predictors.model import FittedModel
from pathlearn.preprocessing.curve_target import CurveTarget
from pathlearn.preprocessing.inputs import InputBatch, get_static
from pathlearn.preprocessing.rows import Rows
from pathlearn.preprocessing.training_set import compute_low_discrepancy_keys
from pathlearn.runtime.arrays import Array, concatenate_ranges
from pathlearn.selection.calibration_split import select_samples

_MAX_SAMPLE_COUNT = 1_000
_MIN_SAMPLE_COUNT = 50
_MAX_VALUE_COUNT = 2_000_000
_MIN_POINTS_PER_INTERVAL = 3


class _Part(NamedTuple):
    """Some columns of one input or, for an interval, the points that ``mask`` selects."""

    kind: str
    name: str
    input_index: int
    columns: list[int]
    start: float = np.nan
    stop: float = np.nan
    mask: Array | None = None


def compute_permutation_importance(
    model: FittedModel[Any],
    X: Any,
    y: Any,
    interval_count: int,
    repeat_count: int,
    rng: np.random.Generator,
    thread_count: int,
) -> pd.DataFrame:
    target_names = getattr(y, "columns", None)
    preprocessor = model.preprocessor
    matched, y = _subsample(preprocessor.reader.match_input(X), y)
    clocked = preprocessor.reader.assign_clock(matched)
    if len(clocked.inputs) < 2 and not clocked.causal:
        raise InputError("Importance exchanges values between samples. Give at least two.")
    rows = model.target.encode_rows(y, preprocessor.transform_clocked(clocked, warn=True), None)

    def compute_losses(parts: Sequence[Ragged]) -> Array:
        batch = preprocessor.transform_clocked(replace(clocked, inputs=Inputs(*parts)), warn=False)
        outputs = model.predict_outputs(Query(batch.inputs, rows.point_indices, thread_count))
        return _compute_losses(model, rows, outputs)

    positions = [
        _find_positions(model, index, matched, clocked)
        for index in range(len(clocked.inputs.parts))
    ]
    parts = list(_list_parts(model, clocked.inputs, positions, interval_count))
    reference = compute_losses(clocked.inputs.parts)
    increases = np.empty((repeat_count, len(parts), len(reference)))
    for repeat in increases:
        order = rng.permutation(len(clocked.inputs))
        donors = np.roll(order, 1)[order.argsort()]
        donor_points = [
            _find_donor_points(samples, sample_positions, donors, rng)
            for samples, sample_positions in zip(clocked.inputs.parts, positions, strict=True)
        ]
        for index, part in enumerate(parts):
            inputs = list(clocked.inputs.parts)
            number = part.input_index
            inputs[number] = _exchange_part(inputs[number], part, donors, donor_points[number])
            repeat[index] = compute_losses(inputs) - reference
    if target_names is None or len(target_names) != len(reference):
        target_names = range(len(reference))
    table = pd.DataFrame(parts)[["kind", "name", "start", "stop"]]
    table = table.merge(pd.DataFrame({"target": list(target_names)}), how="cross")
    return table.assign(
        importance=increases.mean(axis=0).ravel(), std=increases.std(axis=0).ravel()
    )


def _subsample(matched: InputBatch, y: Any) -> tuple[InputBatch, Any]:
    count = len(matched.inputs)
    limit = np.clip(
        _MAX_VALUE_COUNT // matched.inputs.sizes.mean(), _MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT
    )
    if count <= limit:
        return matched, y
    samples = np.flatnonzero(compute_low_discrepancy_keys(np.arange(count)) < limit / count)
    return replace(matched, inputs=matched.inputs[samples]), select_samples(y, samples, count)


def _compute_losses(model: FittedModel[Any], rows: Rows, outputs: Array) -> Array:
    if model.target.has_logit_outputs:
        return np.array([-(log_softmax(outputs, axis=1) * rows.y).sum(axis=1).mean()])
    squares = pd.DataFrame((outputs - rows.y) ** 2).mean().to_numpy()
    return np.sqrt([np.nanmean(squares)] if isinstance(model.target, CurveTarget) else squares)


def _find_positions(
    model: FittedModel[Any], index: int, matched: InputBatch, clocked: InputBatch
) -> Array:
    """Each point's time or, if the user gave none, its index in its sample."""
    samples, given = clocked.inputs.parts[index], matched.inputs.parts[index]
    if not (isinstance(samples, Paths) and isinstance(given, Paths)) or given.times is None:
        return concatenate_ranges(0, samples.lengths)
    rules = model.preprocessor.rules
    return (rules[index].clock.shift_paths(samples) if rules else samples).clock()


def _list_parts(
    model: FittedModel[Any], inputs: Inputs, positions: list[Array], interval_count: int
) -> Iterator[_Part]:
    for index, samples in enumerate(inputs.parts):
        schema = model.preprocessor.reader.schemas[index]
        prefix = f"input {index}: " if len(inputs.parts) > 1 else ""
        groups = {
            "channel": (schema.channel_names, samples.n_channels),
            "covariate": (schema.static_names, samples.n_static),
        }
        for kind, (names, count) in groups.items():
            names = names or tuple(f"{kind} {column}" for column in range(count))
            for name, columns in group_columns(names).items():
                yield _Part(kind, prefix + name, index, columns)
        if not isinstance(samples, Paths) or len(samples) < 2:
            continue
        count = int(
            np.clip(np.median(samples.lengths) // _MIN_POINTS_PER_INTERVAL, 1, interval_count)
        )
        edges = np.quantile(positions[index], np.arange(1, count) / count, method="higher")
        bins = np.searchsorted(edges, positions[index], side="right")
        for mask in (bins == number for number in np.unique(bins)):
            start, stop = positions[index][mask].min(), positions[index][mask].max()
            yield _Part(
                "interval", f"{prefix}{start:.6g} to {stop:.6g}", index, [], start, stop, mask
            )


def _find_donor_points(
    samples: Ragged, positions: Array, donors: Array, rng: np.random.Generator
) -> Array:
    """For each point, the donor's latest one so far. One series instead gives from another time."""
    if len(samples) == 1:
        return np.roll(np.arange(len(positions)), int(rng.uniform(0.25, 0.75) * len(positions)))
    distinct, ranks = np.unique(positions, return_inverse=True)
    keys = np.arange(len(samples)).repeat(samples.lengths) * len(distinct) + ranks
    point_donors = donors.repeat(samples.lengths)
    points = keys.searchsorted(point_donors * len(distinct) + ranks, side="right") - 1
    return np.asarray(np.maximum(points, samples.offsets[point_donors]))


def _exchange_part(samples: Ragged, part: _Part, donors: Array, donor_points: Array) -> Ragged:
    if part.kind == "covariate":
        static = get_static(samples).copy()
        static[:, part.columns] = static[donors][:, part.columns]
        return samples.replace(static=static)
    values = samples.values.copy()
    if part.mask is None:
        values[:, part.columns] = values[:, part.columns][donor_points]
    else:
        points = np.flatnonzero(part.mask)
        values[points] = values[donor_points[points]] + _compute_bridges(
            samples, points, donor_points
        )
    return samples.replace(values=values)


def _compute_bridges(samples: Ragged, points: Array, donor_points: Array) -> Array:
    """Lines that join the donors' pieces to the paths. A jump would look important anywhere."""
    owners = samples.offsets.searchsorted(points, side="right") - 1
    before = points[owners.searchsorted(owners, side="left")] - 1
    after = points[owners.searchsorted(owners, side="right") - 1] + 1

    def compute_gaps(anchors: Array) -> Array:
        inside = anchors.clip(samples.offsets[owners], samples.offsets[owners + 1] - 1)
        gaps = samples.values[inside] - samples.values[donor_points[inside]]
        return np.where((inside == anchors)[:, None], gaps, np.nan)

    left, right = compute_gaps(before), compute_gaps(after)
    left, right = np.where(np.isnan(left), right, left), np.where(np.isnan(right), left, right)
    bridges = np.nan_to_num(left + (right - left) * ((points - before) / (after - before))[:, None])
    is_indicator = (np.isnan(samples.values) | (samples.values == 0) | (samples.values == 1)).all(
        axis=0
    )
    return np.where(is_indicator, 0, bridges)
