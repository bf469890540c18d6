"""The one splitter of the searches, the bands and the commands.

Whatever is dependent stays on one side of a split. Rows on a `Timeline` are split forward in time.
Any others are split by *unit*: a group, or a sample with its copies and replicates.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from sklearn.model_selection import check_cv
lazy import pandas as pd

from pathlearn.data.checks import check_integer
from pathlearn.data.ragged import Ragged
from pathlearn.errors import InputError
from pathlearn.preprocessing.folds import Folds
from pathlearn.preprocessing.rows import Rows
from pathlearn.preprocessing.training_set import compute_low_discrepancy_keys
from pathlearn.runtime.arrays import Array
from pathlearn.selection import defaults
from pathlearn.selection.dependence import DependenceSettings, find_dependence
from pathlearn.selection.time_blocks import TimeBlocks
from pathlearn.selection.timeline import Timeline


class SampleSplit(NamedTuple):
    train: Array
    test: Array
    representatives: Array  # Indices into ``test``: one sample of each unit, in random order.


@dataclass(frozen=True)
class Splitter:
    """With ``stratify``, each side keeps the classes' proportions."""

    causal: bool
    stratify: bool = False
    cv: Any = None
    horizon: int | None = None

    def find_dependence(
        self, samples: Ragged, rows: Rows, groups: Any, min_unit_count: int = 0
    ) -> Timeline | Array:
        """The rows' order in time or, if they have none, a key for each sample's unit."""
        fold_count = self._get_fold_count()
        settings = DependenceSettings(
            causal=self.causal,
            has_classes=self.stratify,
            horizon=None if self.horizon is None else check_integer(self.horizon, "horizon", 0),
            min_path_count=fold_count,
            min_unit_count=max(min_unit_count, defaults.MIN_UNITS_PER_FOLD * fold_count),
        )
        return find_dependence(samples, rows, groups, settings)

    def split_rows(self, samples: Ragged, rows: Rows, groups: Any) -> Folds:
        """The folds of data in memory."""
        check_groups(groups, len(samples))
        classes = rows.y.argmax(axis=1) if self.stratify else None
        if self.cv is None or isinstance(self.cv, Integral):
            folds = self._split_units(samples, rows, groups, classes)
        elif isinstance(self.cv, TimeBlocks):
            if not self.causal:
                raise InputError("cv=TimeBlocks() splits time points, so it needs causal=True.")
            folds = _as_folds(self.cv.split(samples), len(samples.values), rows.point_indices)
            if self.cv.forward:
                steps = rows.point_indices - samples.offsets[rows.sample_indices]
                folds = replace(folds, steps=steps, horizon=self.cv.gap)
        elif self.causal and len(samples) == 1:
            folds = self._apply_cv(len(samples.values), rows.point_indices, classes, None)
        else:
            folds = self._apply_cv(len(samples), rows.sample_indices, classes, groups)
        return folds.keep_usable_splits()

    def split_batch(self, rows: Rows, unit_keys: Array) -> Folds:
        """The folds of one batch of many, from `compute_unit_keys`, so that batches agree."""
        fold_count = self._get_fold_count()
        fold_ids = assign_rotating_folds(unit_keys, fold_count)
        return Folds.from_fold_ids(fold_ids[rows.sample_indices], fold_count)

    @staticmethod
    def hold_out_units(
        unit_keys: Array, labeled_samples: Array, classes: Array | None, fraction: float, seed: Any
    ) -> SampleSplit:
        """Hold out a random ``fraction`` of the units; with ``classes``, of each class."""
        rng = np.random.default_rng(seed)
        shuffled = rng.permutation(labeled_samples)
        keys = unit_keys[shuffled]
        _, first_indices, unit_ids = np.unique(keys, return_index=True, return_inverse=True)
        test_units = rng.permutation(len(first_indices))[: int(fraction * len(first_indices))]
        if classes is not None:
            ordered = np.sort(first_indices)
            labels = pd.Series(classes[shuffled[ordered]])
            by_class = labels.groupby(labels)
            quotas = np.floor(fraction * by_class.transform("size") + 0.5)
            test_units = unit_ids[ordered][by_class.cumcount() < quotas]
        return _split_shuffled(shuffled, unit_ids, first_indices, test_units)

    @staticmethod
    def split_units(
        unit_keys: Array, labeled_samples: Array, classes: Array | None, fold_count: int, seed: Any
    ) -> list[SampleSplit]:
        """Deal the units into folds at random; with ``classes``, one class after another."""
        shuffled = np.random.default_rng(seed).permutation(labeled_samples)
        keys = unit_keys[shuffled]
        _, first_indices, unit_ids = np.unique(keys, return_index=True, return_inverse=True)
        units = first_indices.argsort()
        if classes is not None:
            codes, _ = pd.factorize(classes[shuffled[first_indices[units]]])
            units = units[codes.argsort(kind="stable")]
        return [
            _split_shuffled(shuffled, unit_ids, first_indices, units[fold::fold_count])
            for fold in range(min(fold_count, len(units)))
        ]

    @staticmethod
    def hold_out_batch(unit_keys: Array, fraction: float) -> Array:
        """A mask over one batch of many. Subsamples take low keys, so this takes high ones."""
        return compute_low_discrepancy_keys(unit_keys) >= 1 - fraction

    def _get_fold_count(self) -> int:
        if self.cv is None:
            return defaults.FOLD_COUNT
        if not isinstance(self.cv, Integral):
            raise InputError("Data that come in batches cannot use a splitter. Give cv a number.")
        return check_integer(self.cv, "cv", 2)

    def _split_units(
        self, samples: Ragged, rows: Rows, groups: Any, classes: Array | None
    ) -> Folds:
        fold_count = self._get_fold_count()
        dependence = self.find_dependence(samples, rows, groups)
        if isinstance(dependence, Timeline):
            return dependence.create_folds(fold_count)
        unit_ids = np.unique(dependence[rows.sample_indices], return_inverse=True)[1]
        if classes is None:
            fold_ids = assign_rotating_folds(unit_ids, fold_count)
        else:
            fold_ids = _assign_stratified_folds(unit_ids, classes, fold_count)
        folds = replace(
            Folds.from_fold_ids(fold_ids, fold_count),
            has_exchangeable_units=self.cv is None and not self.causal,
        )
        if unit_ids.max() == 0 or (classes is not None and _are_one_shot(unit_ids, classes)):
            folds = Folds.in_sample(len(rows))
        is_grouped = unit_ids.max() + 1 < rows.count_samples()
        return replace(folds, unit_ids=unit_ids) if is_grouped else folds

    def _apply_cv(self, item_count: int, items: Array, classes: Array | None, groups: Any) -> Folds:
        """The user's splitter, on the samples or points that the rows' ``items`` refer to."""
        labels = np.zeros(item_count, int)
        if classes is not None:
            labels[items] = classes
        return _as_folds(
            check_cv(self.cv).split(labels[:, None], labels, groups), item_count, items
        )


def _split_shuffled(
    shuffled: Array, unit_ids: Array, first_indices: Array, test_units: Array
) -> SampleSplit:
    is_test = np.isin(unit_ids, test_units)
    representatives = (is_test.cumsum() - 1)[first_indices[test_units]]
    return SampleSplit(np.sort(shuffled[~is_test]), shuffled[is_test], representatives)


def check_groups(groups: Any, sample_count: int) -> None:
    if groups is not None and np.shape(groups) != (sample_count,):
        raise InputError(
            f"groups has shape {np.shape(groups)} for {sample_count} samples. Give each one label."
        )


def compute_unit_keys(first_index: int, sample_count: int, groups: Any) -> Array:
    """An integer for each sample that needs no other batch: its index, or its group's hash."""
    check_groups(groups, sample_count)
    if groups is None:
        return first_index + np.arange(sample_count)
    names, name_indices = np.unique(groups, return_inverse=True)
    return np.array([crc32(str(name).encode()) for name in names])[name_indices]


def assign_rotating_folds(unit_keys: Array, fold_count: int) -> Array:
    """A fold from each key alone: every run of ``fold_count`` keys has each fold once."""
    rotations = (compute_low_discrepancy_keys(unit_keys // fold_count) * fold_count).astype(int)
    return np.asarray((unit_keys + rotations) % fold_count)


def _are_one_shot(unit_ids: Array, classes: Array) -> bool:
    """Whether most rows are in the only unit of their class, and so cannot be held out."""
    lowest, highest = np.full(classes.max() + 1, unit_ids.max()), np.zeros(classes.max() + 1, int)
    np.minimum.at(lowest, classes, unit_ids)
    np.maximum.at(highest, classes, unit_ids)
    return bool((lowest == highest)[classes].mean() > 0.5)


def _assign_stratified_folds(unit_ids: Array, classes: Array, fold_count: int) -> Array:
    """Assign the rows' units to folds round-robin, in the order of each unit's rarest class."""
    unit_count = unit_ids.max() + 1
    class_ranks = np.bincount(classes).argsort().argsort()
    rarest_ranks = np.full(unit_count, len(class_ranks))
    np.minimum.at(rarest_ranks, unit_ids, class_ranks[classes])
    order = np.lexsort((compute_low_discrepancy_keys(np.arange(unit_count)), rarest_ranks))
    return np.asarray((order.argsort() % fold_count)[unit_ids])


def _as_folds(splits: Iterable[tuple[Any, Any]], item_count: int, items: Array) -> Folds:
    splits = list(splits)
    membership = np.zeros((item_count, 2, len(splits)), bool)
    for index, (train, test) in enumerate(splits):
        membership[train, 0, index] = True
        membership[test, 1, index] = True
    patterns, partition_ids = np.unique(membership, axis=0, return_inverse=True)
    return Folds(partition_ids.reshape(-1)[items], patterns[:, 0].T, patterns[:, 1].T)
