"""Which rows train and which test, in each validation split."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array


@dataclass(frozen=True)
class Folds:
    """Rows that every split treats alike form a partition, so sums by partition serve all."""

    partition_ids: Array  # (rows,)
    train_mask: Array  # (splits, partitions)
    test_mask: Array
    # For splits that go forward in time: each row's step, and how many steps labels look ahead.
    steps: Array | None = None
    horizon: int = 0
    unit_ids: Array | None = None  # Of each row, if some samples are kept together.
    # Any unit may be held out alone instead, and without ``unit_ids`` each row is one.
    has_exchangeable_units: bool = False

    @classmethod
    def from_fold_ids(cls, fold_ids: Array, fold_count: int) -> Self:
        """Each fold is held out once."""
        test_mask = np.eye(fold_count, dtype=bool)
        return cls(fold_ids, ~test_mask, test_mask)

    @classmethod
    def without_splits(cls, row_count: int) -> Self:
        no_splits = np.ones((0, 1), bool)
        return cls(np.zeros(row_count, int), no_splits, no_splits)

    @classmethod
    def in_sample(cls, row_count: int) -> Self:
        """One split that both trains and tests on every row."""
        all_rows = np.ones((1, 1), bool)
        return cls(np.zeros(row_count, int), all_rows, all_rows)

    @property
    def is_in_sample(self) -> bool:
        return bool((self.train_mask & self.test_mask).any())

    @property
    def is_forward(self) -> bool:
        return self.steps is not None

    @property
    def split_count(self) -> int:
        return len(self.train_mask)

    @property
    def partition_count(self) -> int:
        return int(self.train_mask.shape[1])

    def select_rows(self, key: Array | slice) -> Folds:
        """The folds of some rows, with the same splits."""
        steps = None if self.steps is None else self.steps[key]
        unit_ids = None if self.unit_ids is None else self.unit_ids[key]
        return replace(self, partition_ids=self.partition_ids[key], steps=steps, unit_ids=unit_ids)

    def find_usable_splits(self) -> Array:
        """A mask of the splits that have rows on both sides."""
        has_rows = self._find_populated_partitions()
        has_training_rows = (self.train_mask & has_rows).any(axis=1)
        return np.asarray(has_training_rows & (self.test_mask & has_rows).any(axis=1))

    def keep_usable_splits(self) -> Folds:
        is_usable = self.find_usable_splits()
        if not is_usable.any():
            raise InputError(
                "Validation needs labeled data on both sides of a split, and 1 sample, one group "
                "or a series within one horizon cannot give that. Add labels, or change groups, "
                "horizon or cv."
            )
        has_rows = self._find_populated_partitions()
        return replace(
            self,
            train_mask=self.train_mask[is_usable] & has_rows,
            test_mask=self.test_mask[is_usable] & has_rows,
        )

    def keep_last_split(self) -> Folds:
        """For blocks of time, that is the split that tests on the latest block."""
        return replace(
            self,
            train_mask=self.train_mask[-1:],
            test_mask=self.test_mask[-1:],
            has_exchangeable_units=False,
        )

    def merge_splits(self) -> Folds:
        """One split. Forward in time it tests on the later blocks together, else on the last."""
        if not self.is_forward:
            return self.keep_last_split()
        middle = self.split_count // 2
        test_mask = self.test_mask[middle:].any(axis=0, keepdims=True)
        return replace(self, train_mask=self.train_mask[middle, None], test_mask=test_mask)

    def merge_partitions(self) -> Folds:
        """The same splits with the fewest partitions, each of which costs a matrix of moments."""
        roles, new_ids = np.unique(
            np.vstack([self.train_mask, self.test_mask]), axis=1, return_inverse=True
        )
        train_mask, test_mask = np.split(roles, 2)
        return replace(
            self,
            partition_ids=new_ids.ravel()[self.partition_ids],
            train_mask=train_mask,
            test_mask=test_mask,
        )

    def append_full_split(self) -> Folds:
        """One more split, which trains on all rows and tests on none."""
        all_partitions = np.ones(self.partition_count, bool)
        return replace(
            self,
            train_mask=np.vstack([self.train_mask, all_partitions]),
            test_mask=np.vstack([self.test_mask, ~all_partitions]),
        )

    def get_training_mask(self, split: int) -> Array:
        """Shape (rows,)."""
        return np.asarray(self.train_mask[split][self.partition_ids])

    def find_test_rows(self) -> list[Array]:
        """The indices of the held-out rows, for each split."""
        return [np.flatnonzero(mask[self.partition_ids]) for mask in self.test_mask]

    def _find_populated_partitions(self) -> Array:
        return np.bincount(self.partition_ids, minlength=self.partition_count) > 0
