"""A module whose settings and sizes come from data, and are restored by ``load_state_dict``."""

import json
from inspect import get_annotations
from typing import Any

import torch
from torch import Tensor, nn

_SCALAR_TYPES = (bool, int, float, str, type(None))


class AdaptiveModule(nn.Module):
    """Its ``state_dict`` also holds its public attributes that are scalars or lists of scalars.

    Loading one resizes its buffers, and creates those that the class annotates.
    """

    def get_extra_state(self) -> Tensor:
        """JSON as a tensor of bytes, since many tools require every entry to be a tensor."""
        settings = {
            name: value
            for name, value in vars(self).items()
            if not name.startswith("_") and name != "training" and _is_setting(value)
        }
        return torch.tensor(list(json.dumps(settings).encode()), dtype=torch.uint8, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        for name, value in json.loads(bytes(state.to(torch.uint8).tolist())).items():
            is_tuple = isinstance(value, list) and isinstance(getattr(self, name, None), tuple)
            setattr(self, name, tuple(value) if is_tuple else value)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        annotated_names = [name for cls in type(self).__mro__ for name in get_annotations(cls)]
        for name in dict.fromkeys([*self._buffers, *annotated_names]):
            saved = state_dict.get(prefix + name)
            if not isinstance(saved, Tensor) or name in self._parameters:
                continue
            current = self._buffers.get(name)
            if current is None or current.shape != saved.shape:
                prototype = saved if current is None else current
                self.register_buffer(name, prototype.new_empty(saved.shape))
        if (settings := state_dict.get(prefix + "_extra_state")) is not None:
            self.set_extra_state(settings)
            self._prepare_submodules(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _prepare_submodules(self, state_dict: dict[str, Any], prefix: str) -> None:
        """Create or resize the submodules that depend on data, before their state is loaded."""


def _is_setting(value: Any) -> bool:
    items = value if isinstance(value, (list, tuple)) else [value]
    return all(isinstance(item, _SCALAR_TYPES) for item in items)
