"""The callbacks through which a workflow reports to its caller."""

from collections.abc import Callable

from pathlearn.selection.progress import Progress, ignore_progress

type NoteCallback = Callable[[str], None]
# Takes the description of a stage that begins, and returns the callback for its progress.
type StageCallback = Callable[[str], Progress]


def ignore_note(text: str) -> None:
    pass


def ignore_stage(description: str) -> Progress:
    return ignore_progress
