"""Callbacks that are told the fraction of a fit that is done."""

from collections.abc import Callable

type Progress = Callable[[float], None]


def ignore_progress(fraction: float) -> None:
    pass


def restrict_progress(progress: Progress, start: float, length: float) -> Progress:
    """The callback for a stage that takes the fraction ``length`` of the work, from ``start``."""
    return lambda fraction: progress(min(start + length * fraction, 1.0))


class ProgressStages:
    """Divides a callback among stages that are planned one at a time."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._reserved_fraction = 0.0

    def reserve_stage(self, fraction: float) -> Progress:
        """The callback for the next stage, which is about ``fraction`` of the work."""
        progress = restrict_progress(self._progress, self._reserved_fraction, fraction)
        self._reserved_fraction += fraction
        return progress
