"""Every kind of state survives a model file, of this format or of a released one."""

import json
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from model_cases import CASES, TRUSTED_CLASSES
from numpy.testing import assert_allclose, assert_array_equal

from pathlearn import load, save
from pathlearn.runtime.schema import KINDS_BY_NAME
from pathlearn.serialization.modules import get_module_field_types
from pathlearn.serialization.validation import get_field_types
from pathlearn.storage.kinds import KIND_MODULES

DIRECTORY = Path(__file__).parent


@pytest.mark.parametrize("file", sorted(DIRECTORY.glob("fixtures/*/*.model")), ids=lambda f: f.stem)
def test_released_file_gives_its_recorded_outputs(file):
    actual = CASES[file.stem].compute_outputs(load(file, trusted=TRUSTED_CLASSES))
    with np.load(file.with_suffix(".npz")) as recorded:
        for name, expected in recorded.items():
            if file.stem == "command-curves" and name.endswith(".r2"):
                continue  # It was recorded against one mean, not the mean curve.
            if expected.dtype.kind == "f":
                assert_allclose(actual[name], expected, 1e-5, 1e-7, err_msg=name, strict=True)
            else:
                assert_array_equal(actual[name], expected, err_msg=name)


@pytest.mark.parametrize("name", CASES)
def test_outputs_are_identical_after_saving_and_loading(name, tmp_path):
    model = CASES[name].build()
    save(model, tmp_path / "model")
    actual = CASES[name].compute_outputs(load(tmp_path / "model", trusted=TRUSTED_CLASSES))
    for key, expected in CASES[name].compute_outputs(model).items():
        assert_array_equal(actual[key], expected, err_msg=key)


def test_kinds_and_fields_are_those_of_the_recorded_format():
    """Renaming a field changes the format. Once that is released, it needs a migration."""
    for module in KIND_MODULES:
        import_module(module)
    actual = {}
    for name, kind in KINDS_BY_NAME.items():
        record_type = kind.record_type or kind.cls
        get_types = get_field_types if is_dataclass(record_type) else get_module_field_types
        if record_type.__module__.startswith("pathlearn."):  # Other tests declare their own.
            actual[name] = " ".join(get_types(record_type))
    assert actual == json.loads((DIRECTORY / "format-2.json").read_text())
