"""Recognize exact copies and repeated measurements of one sample."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pathlearn.data.ragged import Ragged
from pathlearn.preprocessing.inputs import get_static
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults

_MAX_COMPARED_VALUE_COUNT = 256
_PROBE_COUNT = 48
_SAMPLES_PER_BLOCK = 512


def find_copies(samples: Ragged) -> Array:
    """For each sample, the index of the first one with the same values and covariates."""
    first_by_hash: dict[int, int] = {}
    return np.array(
        [
            first_by_hash.setdefault(hash(values.tobytes() + static.tobytes()), index)
            for index, (values, static) in enumerate(zip(samples, get_static(samples), strict=True))
        ]
    )


def find_replicates(samples: Ragged, labels: Array | None) -> Array:
    """A key for each sample, which it shares with its copies and replicates.

    Replicates are far closer to each other than to any other sample. Or they share numeric
    ``labels`` (samples, targets) that few others have, and are neighbors in value or in order.
    """
    copies = find_copies(samples)
    distinct = np.unique(copies)
    links = [np.column_stack([np.arange(len(samples)), copies])]
    if len(distinct) > 2 * defaults.MAX_REPLICATE_COUNT:
        label_ids = _identify_rare_labels(labels, distinct)
        links.append(distinct[_link_neighbors(_compute_vectors(samples, distinct), label_ids)])
        links.append(distinct[_link_runs(label_ids)])
    pairs = np.concatenate(links)
    if (pairs[:, 0] == pairs[:, 1]).all():
        return copies
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(samples), len(samples)))
    return np.asarray(connected_components(graph, directed=False)[1])


def _identify_rare_labels(labels: Array | None, samples: Array) -> Array:
    """The rank of each sample's label, or NaN if too many share it, since NaN equals nothing."""
    if labels is None:
        return np.full(len(samples), np.nan)
    weighted_sums = (labels[samples] * np.sqrt(np.arange(1, labels.shape[1] + 1))).sum(axis=1)
    _, ranks, counts = np.unique(weighted_sums, return_inverse=True, return_counts=True)
    is_rare = (counts[ranks] <= defaults.MAX_REPLICATE_COUNT) & ~np.isnan(weighted_sums)
    return np.where(is_rare, ranks, np.nan)


def _link_runs(label_ids: Array) -> Array:
    """Pairs of consecutive samples with one label, unless that is chance, or a sort by label."""
    changes = np.diff(label_ids)
    firsts = np.flatnonzero(changes == 0)
    is_sorted = not ((changes > 0).any() and (changes < 0).any())
    if is_sorted or len(firsts) < defaults.MIN_LABELED_REPLICATE_FRACTION * len(label_ids):
        firsts = firsts[:0]
    return np.column_stack([firsts, firsts + 1])


def _compute_vectors(samples: Ragged, indices: Array) -> Array:
    """The standardized values at evenly spread points, and the covariates."""
    lengths = samples.lengths[indices]
    point_count = min(lengths.max(), max(2, _MAX_COMPARED_VALUE_COUNT // samples.n_channels))
    positions = np.outer(lengths - 1, np.linspace(0, 1, point_count)).round().astype(int)
    blocks = []
    for block in (
        samples.values[samples.offsets[indices, None] + positions],
        get_static(samples)[indices, None],
    ):
        block = np.nan_to_num(block).astype(np.float64)
        block -= block.mean(axis=0)
        block /= np.maximum(np.abs(block).max(axis=(0, 1)), 1e-300)
        block /= np.maximum(np.sqrt(np.square(block).sum(axis=1).mean(axis=0)), 1e-300)
        blocks.append(block.reshape(len(indices), -1))
    return np.hstack(blocks)


def _link_neighbors(vectors: Array, label_ids: Array) -> Array:
    """Pairs of replicates. A few probes first show whether there are more than by chance."""
    indices = np.arange(len(vectors))
    probes = np.unique(np.linspace(0, len(vectors) - 1, _PROBE_COUNT).astype(int))
    neighbors, is_close, has_same_label = _compare_neighbors(vectors, label_ids, probes)
    use_distances = is_close[:, 0].mean() >= defaults.MIN_CLOSE_REPLICATE_FRACTION
    use_labels = has_same_label[:, 0].mean() >= defaults.MIN_LABELED_REPLICATE_FRACTION
    spacing = np.median(np.linalg.norm(vectors[probes] - vectors[neighbors[:, 0]], axis=1))
    pairs = _link_near_copies(vectors, label_ids, spacing / defaults.REPLICATE_DISTANCE_RATIO)
    if use_distances or use_labels:
        for block in np.array_split(indices, -(-len(indices) // _SAMPLES_PER_BLOCK)):
            neighbors, is_close, has_same_label = _compare_neighbors(vectors, label_ids, block)
            rows, columns = np.nonzero((is_close & use_distances) | (has_same_label & use_labels))
            pairs.append(np.column_stack([block[rows], neighbors[rows, columns]]))
    return np.concatenate(pairs)


def _link_near_copies(vectors: Array, label_ids: Array, max_distance: float) -> list[Array]:
    """Pairs with one label and nearly one value, however few there are."""
    order, pairs = label_ids.argsort(), []
    for lag in range(1, defaults.MAX_REPLICATE_COUNT):
        candidates = np.column_stack([order[:-lag], order[lag:]])
        candidates = candidates[label_ids[candidates[:, 0]] == label_ids[candidates[:, 1]]]
        distances = np.linalg.norm(vectors[candidates[:, 0]] - vectors[candidates[:, 1]], axis=1)
        pairs.append(candidates[distances < max_distance])
    return pairs


def _compare_neighbors(
    vectors: Array, label_ids: Array, samples: Array
) -> tuple[Array, Array, Array]:
    """The nearest neighbors, and masks of those before a gap in distance or a change of label."""
    count = defaults.MAX_REPLICATE_COUNT
    squares = np.einsum("ij,ij->i", vectors, vectors)
    distances = squares[samples, None] + squares - 2 * vectors[samples] @ vectors.T
    distances[np.arange(len(samples)), samples] = np.inf
    neighbors = np.argpartition(distances, count, axis=1)[:, :count]
    order = np.take_along_axis(distances, neighbors, axis=1).argsort(axis=1)
    neighbors = np.take_along_axis(neighbors, order, axis=1)
    distances = np.take_along_axis(distances, neighbors, axis=1).clip(1e-12)
    is_gap = distances[:, 1:] > defaults.REPLICATE_DISTANCE_RATIO**2 * distances[:, :-1]
    is_close = np.logical_or.accumulate(is_gap[:, ::-1], axis=1)[:, ::-1]
    has_same_label = label_ids[neighbors[:, :-1]] == label_ids[samples, None]
    return neighbors, is_close, np.logical_and.accumulate(has_same_label, axis=1)
