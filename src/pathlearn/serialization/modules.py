"""PyTorch's objects in a model file: tensors, a fixed list of layers, and pathlearn's modules."""

from dataclasses import dataclass
from inspect import get_annotations
from typing import Any, Self

import torch
from torch import Tensor, nn

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.schema import KINDS_BY_CLASS, Kind, SchemaError, check_equal, declare_kind
from pathlearn.serialization.validation import check_names, check_shapes, check_types

_LAYER_NAMES = """
    CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid LogSoftmax Mish
    PReLU RReLU ReLU ReLU6 SELU SiLU Sigmoid Softmax Softmin Softplus Softshrink Softsign Tanh
    Tanhshrink Threshold Identity Linear Bilinear Embedding Flatten Unflatten
    Sequential ModuleList ModuleDict ParameterList ParameterDict
    Dropout Dropout1d Dropout2d Dropout3d AlphaDropout FeatureAlphaDropout
    BatchNorm1d BatchNorm2d BatchNorm3d InstanceNorm1d InstanceNorm2d InstanceNorm3d GroupNorm
    LayerNorm RMSNorm LocalResponseNorm
    Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d Upsample
    AvgPool1d AvgPool2d AvgPool3d MaxPool1d MaxPool2d MaxPool3d LPPool1d LPPool2d
    AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveMaxPool1d AdaptiveMaxPool2d
    ConstantPad1d ZeroPad1d CircularPad1d ReflectionPad1d ReplicationPad1d
    ConstantPad2d ZeroPad2d CircularPad2d ReflectionPad2d ReplicationPad2d
    RNNCell GRUCell LSTMCell MultiheadAttention TransformerEncoder TransformerEncoderLayer
"""
_FUNCTION_NAMES = "abs cos elu erf exp gelu leaky_relu mish relu sigmoid silu sin softplus tanh"

LAYERS: dict[str, type] = {name: getattr(nn, name) for name in _LAYER_NAMES.split()}
LAYERS["NonDynamicallyQuantizableLinear"] = nn.modules.linear.NonDynamicallyQuantizableLinear
FUNCTIONS = {
    f"{prefix}.{name}": getattr(namespace, name)
    for prefix, namespace in (("torch", torch), ("functional", nn.functional))
    for name in _FUNCTION_NAMES.split()
    if hasattr(namespace, name)
}
_MODULE_STATE = ("training", "_parameters", "_buffers", "_modules", "_non_persistent_buffers_set")


@dataclass(frozen=True)
class TensorRecord:
    values: Array
    requires_grad: bool | None  # None for a tensor that is not a parameter.

    @classmethod
    def from_object(cls, tensor: Tensor) -> Self:
        is_parameter = isinstance(tensor, nn.Parameter)
        return cls(tensor.numpy(force=True), tensor.requires_grad if is_parameter else None)

    def build(self, cls: type) -> Tensor:
        tensor = torch.from_numpy(self.values).clone()  # PyTorch's alignment affects rounding.
        return tensor if self.requires_grad is None else nn.Parameter(tensor, self.requires_grad)


@dataclass(frozen=True)
class SymbolRecord:
    """One of `FUNCTIONS`, or a class of `LAYERS`, as a value."""

    name: str

    @classmethod
    def from_object(cls, value: Any) -> Self:
        return cls(next(name for name, symbol in (FUNCTIONS | LAYERS).items() if symbol is value))

    def build(self, cls: type) -> Any:
        if self.name not in FUNCTIONS and self.name not in LAYERS:
            raise SchemaError(f"{self.name!r} is not a listed PyTorch function or layer")
        return (FUNCTIONS | LAYERS)[self.name]


@dataclass(frozen=True)
class LayerRecord:
    name: str
    state: dict[str, Any]

    @classmethod
    def from_object(cls, layer: nn.Module) -> Self:
        return cls(type(layer).__name__, get_module_state(layer))

    def build(self, cls: type) -> nn.Module:
        if self.name not in LAYERS:
            raise SchemaError(f"{self.name!r} is not a listed PyTorch layer")
        layer = create_blank_module(LAYERS[self.name])
        for name in self.state:  # Hooks and methods must stay PyTorch's own.
            is_method = callable(getattr(type(layer), name, None))
            if name not in _MODULE_STATE and (name in vars(layer) or is_method):
                raise SchemaError(f"the layer {self.name} cannot have the attribute {name!r}")
        vars(layer).update(self.state)
        for name in getattr(layer, "__constants__", ()):
            if not hasattr(layer, name):
                raise SchemaError(f"the attribute {name!r} of the layer {self.name} is missing")
        if isinstance(layer, nn.Linear):
            expected = (layer.out_features, layer.in_features)
            check_equal("the shape of a Linear's weight", tuple(layer.weight.shape), expected)
            if layer.bias is not None:
                check_equal("the shape of a Linear's bias", tuple(layer.bias.shape), expected[:1])
        return layer


_TENSOR_KIND = declare_kind("tensor", TensorRecord)
_SYMBOL_KIND = declare_kind("torch_symbol", SymbolRecord)
_LAYER_KIND = declare_kind("torch_layer", LayerRecord)


def find_torch_kind(value: Any) -> Kind | None:
    if isinstance(value, Tensor):
        return _TENSOR_KIND
    if type(value) in LAYERS.values():
        return _LAYER_KIND
    is_symbol = any(value is symbol for symbol in (*FUNCTIONS.values(), *LAYERS.values()))
    return _SYMBOL_KIND if is_symbol else None


def create_blank_module(cls: type) -> nn.Module:
    module: nn.Module = object.__new__(cls)
    nn.Module.__init__(module)
    return module


def get_module_state(module: nn.Module) -> dict[str, Any]:
    """Its attributes, less the empty tables of hooks, which change between versions."""
    blank = vars(nn.Module())
    return {
        name: value
        for name, value in vars(module).items()
        if name not in blank or name in _MODULE_STATE or value
    }


def get_module_fields(module: nn.Module) -> dict[str, Any]:
    """The annotated attributes of one of pathlearn's modules, in the order of its state_dict."""
    types = get_module_field_types(type(module))
    names = [*module._parameters, *module._buffers, *module._modules, *types]
    fields = {
        name: getattr(module, name) for name in names if name in types and hasattr(module, name)
    }
    check_shapes(check_types(fields, types), module)
    return fields


def build_module(cls: type, fields: dict[str, Any]) -> nn.Module:
    """Tensors and submodules may be absent, since a family has them only once it is adapted."""
    types = get_module_field_types(cls)
    required = [name for name, hint in types.items() if not _is_set_by_adapt(hint)]
    check_names(fields, required, optional=types)
    shaped_values = check_types(fields, types)
    module = create_blank_module(cls)
    for name, value in fields.items():
        if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
            module.register_buffer(name, value)
        else:
            setattr(module, name, value)
    check_shapes(shaped_values, module)
    return module


def check_module_adapted(module: nn.Module) -> None:
    """Refuse a part of a fitted model that lacks any tensor or submodule."""
    for part in module.modules():
        if type(part) in KINDS_BY_CLASS:
            for name in get_module_field_types(type(part)):
                if not hasattr(part, name):
                    raise SchemaError(f"the field {name!r} of {type(part).__name__} is missing")


def get_module_field_types(cls: type) -> dict[str, Any]:
    types: dict[str, Any] = {"training": bool}
    for base in reversed(cls.__mro__[: cls.__mro__.index(nn.Module)]):
        hints = get_annotations(base, eval_str=True)
        types |= {name: hint for name, hint in hints.items() if not name.startswith("_")}
    return types


def _is_set_by_adapt(hint: Any) -> bool:
    cls = getattr(hint, "__origin__", hint)  # Without its Annotated shape.
    return isinstance(cls, type) and issubclass(cls, (Tensor, nn.Module))
