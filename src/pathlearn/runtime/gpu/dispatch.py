"""Choose an operator's back end from its tensors' device."""

import os
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from pathlearn.errors import InputError


def uses_triton(tensor: Tensor) -> bool:
    """For CUDA tensors where Triton is installed, or for all with ``PATHLEARN_BACKEND=triton``."""
    choice = os.environ.get("PATHLEARN_BACKEND")
    if not choice:
        return tensor.is_cuda and _has_triton()
    if choice != "triton":
        raise InputError(f'PATHLEARN_BACKEND is {choice!r}. Set it to "triton", or unset it.')
    if not _has_triton() or not (tensor.is_cuda or os.environ.get("TRITON_INTERPRET") == "1"):
        raise InputError(
            f"PATHLEARN_BACKEND=triton needs the triton package and, for tensors on "
            f"{tensor.device}, TRITON_INTERPRET=1. Provide them, or unset it."
        )
    return True


def select_backend(
    run_on_cpu: Callable[..., list[Tensor]], run_with_triton: Callable[..., list[Tensor]]
) -> Callable[..., list[Tensor]]:
    """An operator's implementation, for the device of its first argument."""

    def run(*args: Any) -> list[Tensor]:
        return (run_with_triton if uses_triton(args[0]) else run_on_cpu)(*args)

    return run


def allocate_tensor(
    like: Tensor, shape: tuple[int, ...], description: str, remedy: str, *, zeroed: bool = False
) -> Tensor:
    """A tensor with the dtype and device of ``like``, or an error that gives its size."""
    size = like.itemsize * torch.Size(shape).numel() if max(shape) < 2**40 else float("inf")
    try:
        if size < 2**62:
            return like.new_zeros(shape) if zeroed else like.new_empty(shape)
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and "allocate" not in str(error):
            raise
    raise torch.OutOfMemoryError(
        f"{description} of shape {shape} would need {size / 2**30:,.1f} GiB, which {like.device} "
        f"does not have free. {remedy}"
    )


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None
