"""Save a streamed fit's progress, and resume it."""

import hashlib
from pathlib import Path

import torch

from pathlearn.errors import InputError
from pathlearn.preprocessing.training_set import Chunk, StreamedTrainingSet
from pathlearn.runtime.schema import define_part
from pathlearn.selection.network.refinement import NetworkFit
from pathlearn.selection.network.settings import NetworkSettings
from pathlearn.serialization.archive import FORMAT, read_archive, report_damage, write_archive
from pathlearn.serialization.decoder import Decoder


@define_part("checkpoint")
class CheckpointState:
    fit_digest: str
    completed_part_count: int
    fit: NetworkFit


class Checkpoint:
    """Does nothing for settings without ``checkpoint``."""

    def __init__(
        self, settings: NetworkSettings, training_set: StreamedTrainingSet, subsample: Chunk
    ) -> None:
        self._file = settings.checkpoint
        self._trusted_classes = _find_classes(
            [settings.family, settings.activation, settings.readout]
        )
        digest = hashlib.sha256(
            repr((settings, training_set.row_count, len(training_set.parts))).encode()
        )
        paths, rows = subsample.paths, subsample.rows
        for array in (
            paths.values,
            paths.clock(),
            rows.y,
            rows.weights,
            subsample.folds.partition_ids,
        ):
            digest.update(array.tobytes())
        self._fit_digest = digest.hexdigest()

    def read_state(self) -> CheckpointState | None:
        if self._file is None or not Path(self._file).exists():
            return None
        archive, state = read_archive(self._file), None
        if archive.format == FORMAT:
            with report_damage(self._file):
                state = Decoder(archive.tensors, self._trusted_classes).decode_value(
                    archive.structure
                )
        if not isinstance(state, CheckpointState) or state.fit_digest != self._fit_digest:
            raise InputError(
                f"{self._file} is not a checkpoint of this fit: the data, the settings or the "
                "version of pathlearn differ. Delete it, or name another checkpoint."
            )
        return state

    def write_state(self, fit: NetworkFit, completed_part_count: int) -> None:
        if self._file is not None:
            write_archive(CheckpointState(self._fit_digest, completed_part_count, fit), self._file)


def _find_classes(value: object) -> list[type]:
    """The classes in the user's own arguments, which a checkpoint may hold."""
    if isinstance(value, (list, tuple)):
        return [cls for item in value for cls in _find_classes(item)]
    if isinstance(value, torch.nn.Module):
        return [type(module) for module in value.modules()]
    return [value] if isinstance(value, type) else []
