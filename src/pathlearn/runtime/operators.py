"""Register a function as a PyTorch operator, so that autograd, compilers and transforms see it.

An operator returns a list of tensors, of which only the first may be differentiable. It has first
derivatives in reverse mode. Any other derivative raises an error, and is never a silent zero.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pathlearn.runtime.tracing import exclude_from_tracing

type Implementation = Callable[..., list[Tensor]]

_LIBRARY = torch.library.Library("pathlearn", "DEF")
_HALF_DTYPES = (torch.float16, torch.bfloat16)
_NO_DERIVATIVE_MESSAGE = (
    "Signatures and kernels have first derivatives only, in reverse mode. Use backward, grad, vjp "
    "or jacrev, and for a second derivative finite differences of the gradient."
)


class Operator:
    """``torch.ops.pathlearn.<name>``, whose ``parameters`` are in PyTorch's schema syntax.

    ``allocate`` takes the arguments of ``compute``, and returns empty tensors like its results.
    ``is_rowwise`` means that the first axes of all tensors run over independent samples.
    """

    def __init__(
        self,
        name: str,
        parameters: str,
        compute: Implementation,
        allocate: Implementation,
        *,
        is_rowwise: bool = False,
    ) -> None:
        self._name = name
        self._parameters = parameters
        self._is_rowwise = is_rowwise
        self.compute = exclude_from_tracing(compute)
        self.backward: Operator | None = None
        self.saves_output = False
        self.tensor_indices = [
            index for index, text in enumerate(parameters.split(", ")) if text.startswith("Tensor")
        ]
        _LIBRARY.define(f"{name}({parameters}) -> Tensor[]")
        self.overload = getattr(torch.ops.pathlearn, name).default
        _LIBRARY.impl(name, self.compute, "CompositeExplicitAutograd")
        _LIBRARY.impl(name, self._apply, "Autograd")
        torch.library.register_fake(self.overload, allocate, lib=_LIBRARY)
        torch.library.register_vmap(
            self.overload, partial(self.map_batch, self.overload), lib=_LIBRARY
        )

    def register_gradient(self, backpropagate: Implementation, *, saves_output: bool) -> None:
        """``backpropagate(gradient, output, *args)`` returns a gradient for each float tensor.

        ``output`` is the first result, or None unless ``saves_output``.
        """
        self.saves_output = saves_output
        self.backward = Operator(
            f"{self._name}_backward",
            f"Tensor gradient, Tensor? output, {self._parameters}",
            backpropagate,
            _allocate_gradients,
            is_rowwise=self._is_rowwise,
        )

    def __call__(self, *args: Any) -> Sequence[Tensor]:
        if torch.compiler.is_compiling():
            return list(self.overload(*args))
        if torch._C._are_functorch_transforms_active():
            return list(_TransformedFunction.apply(self, *args))
        return self._apply(*args)

    def _apply(self, *args: Any) -> list[Tensor]:
        return list(_EagerFunction.apply(self, *args))

    def map_batch(
        self, call: Callable[..., Any], info: Any, batch_axes: tuple[Any, ...], *args: Any
    ) -> tuple[list[Tensor], list[int]]:
        """The rule for ``vmap``: one call on all rows if they are independent, or else a loop."""
        size = info.batch_size
        batched = list(map(partial(_move_batch_axis, size), args, batch_axes, strict=True))
        if self._is_rowwise:
            merged = [arg.flatten(0, 1) if isinstance(arg, Tensor) else arg for arg in batched]
            results = [result.unflatten(0, (size, -1)) for result in call(*merged)]
        else:
            calls = [
                call(*(arg[index] if isinstance(arg, Tensor) else arg for arg in batched))
                for index in range(size)
            ]
            results = [torch.stack(parts) for parts in zip(*calls, strict=True)]
        return results, [0] * len(results)


class _EagerFunction(torch.autograd.Function):
    """Without ``setup_context``, which `torch.func` needs but which adds 30 microseconds."""

    @staticmethod
    def forward(ctx: Any, operator: Operator, *args: Any) -> tuple[Tensor, ...]:
        results = _call_kernel(operator, *args)
        _save_call(ctx, (operator, *args), results)
        return results

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
        backward = ctx.operator.backward
        if backward is None:
            raise NotImplementedError(_NO_DERIVATIVE_MESSAGE)
        args = ctx.options.copy()
        output, *tensors = ctx.saved_tensors
        for index, tensor in zip(ctx.tensor_indices, tensors, strict=True):
            args[index] = tensor
        # With gradients enabled, the operator's own node makes a second derivative raise.
        is_final = not torch.is_grad_enabled() and _has_plain_values(gradient)
        gradients = iter((backward.compute if is_final else backward)(gradient, output, *args))
        results: list[Tensor | None] = [None] * (len(args) + 1)
        for index in ctx.tensor_indices:
            if args[index].is_floating_point():
                results[index + 1] = next(gradients)
        return tuple(results)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> None:
        raise NotImplementedError(_NO_DERIVATIVE_MESSAGE)


def _call_kernel(operator: Operator, *args: Any) -> tuple[Tensor, ...]:
    if _has_plain_values(args[0]):  # The dispatcher would add a third to a small call.
        return tuple(operator.compute(*args))
    with torch._C._AutoDispatchBelowAutograd():
        return tuple(operator.overload(*args))


def _has_plain_values(tensor: Tensor) -> bool:
    return is_eager(tensor) and not torch._C._len_torch_dispatch_stack()


def _save_call(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    operator, *options = inputs
    ctx.operator = operator
    if operator.backward is not None:
        indices = [index for index in operator.tensor_indices if options[index] is not None]
        tensors = [options[index] for index in indices]
        for index in indices:
            options[index] = None
        ctx.options, ctx.tensor_indices = options, indices
        ctx.save_for_backward(output[0] if operator.saves_output else None, *tensors)


class _TransformedFunction(_EagerFunction):
    forward = staticmethod(_call_kernel)  # type: ignore[assignment]
    setup_context = staticmethod(_save_call)

    @staticmethod
    def vmap(info: Any, batch_axes: tuple[Any, ...], operator: Operator, *args: Any) -> Any:
        results, result_axes = operator.map_batch(operator, info, batch_axes[1:], *args)
        return tuple(results), tuple(result_axes)


def _is_float_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _allocate_gradients(gradient: Tensor, output: Tensor | None, *args: Any) -> list[Tensor]:
    return [arg.new_empty(arg.shape) for arg in args if _is_float_tensor(arg)]


def _move_batch_axis(size: int, value: Any, axis: int | None) -> Any:
    if not isinstance(value, Tensor):
        return value
    return value.expand(size, *value.shape) if axis is None else value.movedim(axis, 0)


def run_on_arrays(function: Callable[..., Sequence[Any]]) -> Implementation:
    """Adapt a function of NumPy arrays. Its results go to the device of the first argument."""

    def run(*args: Any) -> list[Tensor]:
        is_cpu = args[0].is_cpu
        force = torch.is_grad_enabled() or not is_cpu  # It is slower even where it does nothing.
        arrays = [arg.numpy(force=force) if isinstance(arg, Tensor) else arg for arg in args]
        results = list(map(torch.from_numpy, function(*arrays)))
        return results if is_cpu else [result.to(args[0].device) for result in results]

    return run


def is_eager(tensor: Tensor) -> bool:
    """Whether ``tensor`` has values that Python may read or keep: nothing traces or wraps it."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or type(tensor) not in (Tensor, torch.nn.Parameter)
        or tensor.is_meta
    )


def promote_half(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in _HALF_DTYPES else tensor


def disable_autocast(tensor: Tensor) -> AbstractContextManager[Any]:
    return torch.autocast("cpu" if tensor.is_meta else tensor.device.type, enabled=False)
