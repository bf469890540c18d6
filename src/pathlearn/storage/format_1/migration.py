"""Turn a format-1 archive into a format-2 one, which is then checked and loaded like any other."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pathlearn.estimators.fitted_bands import FittedBands
from pathlearn.estimators.state import EstimatorRecord, filter_requests
from pathlearn.runtime.schema import KINDS_BY_CLASS, Kind, SchemaError
from pathlearn.serialization.archive import Archive
from pathlearn.serialization.decoder import find_kind
from pathlearn.serialization.encoder import Encoder
from pathlearn.serialization.objects import (
    UntrustedClassError,
    build_object,
    create_blank,
    get_class_path,
    is_module_class,
)
from pathlearn.serialization.records import SamplesRecord
from pathlearn.serialization.splitters import SPLITTERS, SplitterRecord
from pathlearn.storage.format_1.class_table import FITTED_ATTRIBUTES, KIND_NAMES, RENAMED_FIELDS
from pathlearn.storage.format_1.gaussian_process import convert_gaussian_process
from pathlearn.storage.format_1.intervals import convert_calibration, find_calibrated_level
from pathlearn.storage.format_1.linear import convert_linear_model
from pathlearn.storage.format_1.shared_parts import convert_preprocessor
from pathlearn.storage.format_1.tree import (
    StoredClass,
    StoredFunction,
    StoredObject,
    StoredTensor,
    TreeReader,
)
from pathlearn.storage.kinds import KIND_MODULES
lazy from pathlearn.serialization.modules import LAYERS, LayerRecord, SymbolRecord, TensorRecord
lazy from pathlearn.storage.format_1.network import convert_network_model, convert_online_state
lazy from pathlearn.storage.metadata import TrainingMetadata

_TORCH_MODULES = "torch.nn.modules."
_SKLEARN_SPLITTERS = "sklearn.model_selection._split:"


def migrate_archive(archive: Archive, trusted: Iterable[type]) -> Archive:
    stored = TreeReader(archive.tensors).read_value(archive.structure)
    encoder = Encoder()
    structure = encoder.encode_value(_Converter(trusted).convert_value(stored))
    return Archive(2, structure, encoder.tensors)


def _is_listed_layer(class_path: str) -> bool:
    return class_path.startswith(_TORCH_MODULES) and class_path.partition(":")[2] in LAYERS


class _Converter:
    def __init__(self, trusted: Iterable[type]) -> None:
        self._trusted = {get_class_path(cls): cls for cls in trusted}
        self._converted: dict[StoredObject | StoredTensor, Any] = {}

    def convert_value(self, value: Any) -> Any:
        match value:
            case list() | tuple() | set():
                return type(value)(map(self.convert_value, value))
            case dict():
                return {self.convert_value(k): self.convert_value(v) for k, v in value.items()}
            case np.ndarray() if value.dtype == object:
                items = map(self.convert_value, value.flat)
                return np.fromiter(items, object, value.size).reshape(value.shape)
            case StoredFunction(name):
                return SymbolRecord(name).build(object)
            case StoredClass(class_path):
                return self._convert_class(class_path)
            case StoredTensor(values, requires_grad) if value not in self._converted:
                self._converted[value] = TensorRecord(values, requires_grad).build(object)
            case StoredObject() if value not in self._converted:
                self._converted[value] = self._convert_object(value)
        return self._converted[value] if isinstance(value, (StoredObject, StoredTensor)) else value

    def _convert_class(self, class_path: str) -> Any:
        if class_path in self._trusted:
            return self._trusted[class_path]
        if _is_listed_layer(class_path):
            return SymbolRecord(class_path.partition(":")[2]).build(object)
        raise UntrustedClassError(class_path)

    def _convert_object(self, stored: StoredObject) -> Any:
        class_path, class_name = stored.class_path, stored.class_path.partition(":")[2]
        if class_path in KIND_NAMES:
            return self._convert_kind(stored, find_kind(KIND_NAMES[class_path], KIND_MODULES))
        if class_path in self._trusted:
            return self._convert_user_object(stored, self._trusted[class_path])
        if _is_listed_layer(class_path):
            return LayerRecord(class_name, self.convert_value(stored.state)).build(object)
        if class_path.startswith(_SKLEARN_SPLITTERS) and class_name in SPLITTERS:
            return self._convert_splitter(stored, SPLITTERS[class_name])
        raise UntrustedClassError(class_path)

    def _convert_kind(self, stored: StoredObject, kind: Kind) -> Any:
        if kind.record_type is EstimatorRecord:
            return self._convert_estimator(stored, kind.cls, kind.name)
        if kind.record_type is SplitterRecord:
            return self._convert_splitter(stored, kind.cls)
        if kind.record_type is SamplesRecord:
            return build_object(kind, vars(SamplesRecord.from_state(stored.state)))
        if kind.name == "online_state":
            return convert_online_state(stored, self.convert_value)
        state = dict(stored.state)
        if is_module_class(kind.cls):
            for table in ("_parameters", "_buffers", "_modules"):
                state |= state.pop(table)
            # The others were a cache, and PyTorch's own bookkeeping.
            state = {name: value for name, value in state.items() if not name.startswith("_")}
            if kind.name == "memory_family":  # These could be any sequence.
                for name in ("levels", "log_above"):
                    state[name] = np.asarray(state[name]).tolist()
            if kind.name == "signature_layer":
                state["words"] = None
        if kind.name == "columns":  # Later fields keep their defaults.
            state = vars(kind.cls()) | state
        if kind.name == "signature_functional":
            state["_levels"] = {key: tuple(level.items) for key, level in state["_levels"].items()}
        renamed = RENAMED_FIELDS.get(kind.name, {})
        return build_object(
            kind, {renamed.get(k, k): self.convert_value(v) for k, v in state.items()}
        )

    def _convert_splitter(self, stored: StoredObject, cls: type) -> Any:
        state = {name: value for name, value in stored.state.items() if name != "cv"}  # A class.
        return SplitterRecord.from_state(cls, self.convert_value(state)).build(cls)

    def _convert_user_object(self, stored: StoredObject, cls: type) -> Any:
        if stored.items is not None:
            return tuple.__new__(cls, self.convert_value(stored.items))
        for base in cls.__mro__:
            if (kind := KINDS_BY_CLASS.get(base)) and kind.record_type is EstimatorRecord:
                return self._convert_estimator(stored, cls, kind.name)
        value = self._converted[stored] = create_blank(cls)  # Its state may refer to it.
        vars(value).update(self.convert_value(stored.state))
        return value

    def _convert_estimator(self, stored: StoredObject, cls: Any, kind_name: str) -> Any:
        names = [name for name in cls._get_param_names() if name in stored]
        parameters = cls(**{name: self.convert_value(stored[name]) for name in names}).get_params(
            deep=False
        )
        attributes = {
            name: self.convert_value(value)
            for name, value in stored.state.items()
            if name not in parameters and name not in FITTED_ATTRIBUTES
        }
        if "origin_" in stored:
            attributes["metadata_"] = self._convert_metadata(stored["origin_"])
        requests = {}
        if "_metadata_request" in stored:
            requests = {
                method: request["_requests"]
                for method, request in stored["_metadata_request"].state.items()
                if isinstance(request, StoredObject) and "_requests" in request
            }
        is_fitted = "forms_" in stored or "paths_" in stored
        state = self._convert_state(stored, kind_name) if is_fitted else None
        return EstimatorRecord(parameters, state, filter_requests(requests), attributes).build(cls)

    def _convert_state(self, stored: StoredObject, kind_name: str) -> Any:
        convert = self.convert_value
        match kind_name:
            case "signature_regressor" | "signature_classifier":
                return convert_linear_model(stored, convert)
            case "gaussian_process_regressor" | "gaussian_process_classifier":
                return convert_gaussian_process(stored, convert)
            case "network_regressor" | "network_classifier":
                return convert_network_model(stored, convert)
            case "conformal_bands":
                calibration = convert_calibration(stored, convert)
                return FittedBands(
                    convert(stored["estimator_"]), calibration, find_calibrated_level(stored)
                )
            case "signature_transformer":
                return convert_preprocessor(stored)
            case "signature_kernel":
                return convert(stored["paths_"])
        raise SchemaError(f"format 1 had no {kind_name}")

    def _convert_metadata(self, origin: StoredObject) -> TrainingMetadata:
        convert = self.convert_value
        return TrainingMetadata(
            columns=convert(origin["columns"]),
            date_format=origin["date_format"],
            data_summary=convert(origin["data"]),
            baseline=convert(origin["baseline"]),
            held_out_scores=convert(origin["held_out"]),
            calibration=origin["bands"] and convert_calibration(origin["bands"], convert),
        )
