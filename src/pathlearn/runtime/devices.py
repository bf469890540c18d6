"""The device on which an estimator computes, as a context that lower layers read.

On "cpu", arrays are NumPy's. On any other device they are PyTorch tensors; "cpu:0" is the CPU by
way of PyTorch, which tests use. Fitted models hold only NumPy arrays.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, cast

import numpy as np
lazy import torch
lazy from scipy.spatial.distance import cdist

from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array

_MIN_EIGH_SIZE = 256  # A GPU takes longer than a CPU to decompose a smaller matrix.
_MIN_PRODUCT_COST = 2**26  # Multiply-adds; fewer take less time than the transfers.
_current_device = ContextVar("pathlearn_device", default="cpu")


def check_device(name: Any) -> str:
    if name == "cpu":
        return "cpu"
    try:
        torch.empty(0, dtype=torch.float64, device=name)
        return str(torch.device(name))
    except (AssertionError, RuntimeError, TypeError, NotImplementedError) as error:
        raise InputError(
            f"device={name!r} cannot be used ({str(error).splitlines()[0]}). It must support "
            'float64. Use device="cpu", or install a build of PyTorch for your GPU.'
        ) from None


@contextmanager
def use_device(name: Any, *, is_optional: bool = False) -> Iterator[None]:
    """With ``is_optional``, a device that this machine lacks is ignored.

    "cpu" keeps the current device, so that a command's choice reaches estimators with the default.
    """
    try:
        device = check_device(name)
    except InputError:
        if not is_optional:
            raise
        device = "cpu"
    device = get_device() if device == "cpu" else device
    token = _current_device.set(device)
    try:
        yield
    finally:
        _current_device.reset(token)


def prefer_own_device[Method: Callable[..., Any]](method: Method) -> Method:
    """Run a fitted estimator's method on its ``device``, if this machine has that."""

    @wraps(method)
    def run(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if estimator.device == "cpu":
            return method(estimator, *args, **kwargs)
        with use_device(estimator.device, is_optional=True):
            return method(estimator, *args, **kwargs)

    return cast(Method, run)


def get_device() -> str:
    return _current_device.get()


def get_namespace() -> Any:
    """The module, NumPy or PyTorch, for the current device's arrays."""
    return np if get_device() == "cpu" else torch


def to_device(array: Any) -> Any:
    """An array or tensor on the current device. Floats become float64 there."""
    if get_device() == "cpu":
        return array
    if isinstance(array, np.ndarray):  # PyTorch takes no read-only array or negative stride.
        array = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    tensor = array.to(get_device())
    return tensor.double() if tensor.is_floating_point() else tensor


def to_host(array: Any) -> Array:
    return np.asarray(array.numpy(force=True) if hasattr(array, "numpy") else array)


def compute_eigh(matrix: Array) -> tuple[Array, Array]:
    """``np.linalg.eigh``, on the current device."""
    if get_device() == "cpu" or len(matrix) < _MIN_EIGH_SIZE:
        return tuple(np.linalg.eigh(matrix))  # type: ignore[return-value]
    eigenvalues, eigenvectors = torch.linalg.eigh(to_device(matrix))
    return to_host(eigenvalues).astype(matrix.dtype), to_host(eigenvectors).astype(
        matrix.dtype, copy=False
    )


def multiply_matrices(left: Array, right: Array) -> Array:
    """``left @ right``, on the current device."""
    if get_device() == "cpu" or left.size * right.shape[1] < _MIN_PRODUCT_COST:
        return left @ right
    factors = (
        to_device(side.T).T if side.flags.f_contiguous else to_device(side)
        for side in (left, right)
    )
    return to_host(torch.matmul(*factors)).astype(np.result_type(left, right), copy=False)


def compute_squared_distances(left: Any, right: Any) -> Any:
    """Between the rows of two arrays of the current device."""
    if get_device() == "cpu":
        return cdist(left, right, "sqeuclidean")
    return torch.cdist(left, right, compute_mode="donot_use_mm_for_euclid_dist").square_()
