import datetime
import json
import os
import subprocess
import sys
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import sklearn
import torch
from numpy.testing import assert_array_equal
from sklearn.model_selection import RepeatedKFold

import pathlearn as pl
from pathlearn import FNNRegressor, SignatureRegressor, load, nn, save
from pathlearn.errors import InputError
from pathlearn.serialization.archive import compute_checksum, read_archive

FORMAT_1_FILE = Path(__file__).parent / "fixtures/format-1/signature-weighted.model"


class Waves(nn.AdditiveFamily):
    def forward(self, batch):
        return batch.integrate(batch.values.sin())


def write_structure(file, structure, tensors=None, version=2):
    """Write a file with a valid checksum, as someone who edits a model would."""
    metadata = {"format": str(version), "structure": json.dumps(structure)}
    metadata["sha256"] = compute_checksum(metadata, tensors or {})
    safetensors.numpy.save_file(tensors or {}, file, metadata)


def find_kind_nodes(node):
    """Return the first node of each kind."""
    nodes = {}
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    for child in children:
        nodes = find_kind_nodes(child) | nodes
    if isinstance(node, dict) and "kind" in node:
        nodes[node["kind"]] = node
    return nodes


@pytest.fixture(params=["linear", "sample_space", "gaussian_process", "network", "bands"])
def archive(request, generate_walks, tmp_path):
    X = pl.Paths(generate_walks(24, 5, 2), static=np.arange(24.0))
    estimator = {
        "linear": SignatureRegressor(1),
        "sample_space": SignatureRegressor(3),
        "gaussian_process": pl.SignatureGPRegressor(2, lift="rbf"),
        "network": FNNRegressor("occupation", 3, solver="random", random_state=0),
        "bands": pl.ConformalBands(SignatureRegressor(1), 0.5),
    }[request.param]
    save(estimator.fit(X, X[:, -1, :]), tmp_path / "original")
    return read_archive(tmp_path / "original")


def test_missing_and_unknown_fields_are_named(archive, tmp_path):
    file = tmp_path / "model"
    for kind, node in find_kind_nodes(archive.structure).items():
        fields = node["fields"]
        node["fields"] = fields | {"extra": 1}
        write_structure(file, archive.structure, archive.tensors)
        with pytest.raises(InputError, match=f"{kind}, the field 'extra' is unknown"):
            load(file)
        # Removing a node that others refer to would be reported as a broken reference instead.
        for name in [name for name in fields if '"id"' not in json.dumps(fields[name])]:
            node["fields"] = {key: value for key, value in fields.items() if key != name}
            write_structure(file, archive.structure, archive.tensors)
            with pytest.raises(InputError, match=f"'{name}'.* is missing"):
                load(file)
        node["fields"] = fields


def test_every_misshapen_array_is_refused(archive, tmp_path):
    """Only arrays whose length nothing else depends on can lose their last row unnoticed."""
    file, accepted = tmp_path / "model", set()
    for kind, node in find_kind_nodes(archive.structure).items():
        for name, field in node["fields"].items():
            array = isinstance(field, dict) and field.get("array")
            if not array or not array["shape"] or not np.prod(array["shape"]):
                continue
            shape = [array["shape"][0] - 1, *array["shape"][1:]]
            axes = list(range(len(shape)))
            field["array"] = {"dtype": array["dtype"], "shape": shape, "axes": axes, "key": "new"}
            tensors = archive.tensors | {"new": np.zeros(shape, array["dtype"])}
            write_structure(file, archive.structure, tensors)
            try:
                model = load(file)
                if isinstance(model, pl.ConformalBands):  # Only a prediction shows its columns.
                    model.predict_interval(pl.Paths(np.ones((1, 5, 2)), static=[1.0]))
                accepted.add(f"{kind}.{name}")
            except InputError:
                pass
            field["array"] = array
    assert accepted <= {"interval_calibration.scores", "interval_calibration.pointwise_scores"}


def test_wrong_shapes_and_types_are_described(generate_walks, tmp_path):
    file = tmp_path / "model"
    save(SignatureRegressor(1).fit(generate_walks(9, 3), np.arange(9.0)), file)
    _, original, tensors = read_archive(file)
    for kind, name, change, message in [
        ("linear_readout", "intercept", {"shape": [1, 1], "axes": [0, 1]}, r"shape \(1, 1\)"),
        ("linear_readout", "intercept", {"dtype": "<i8"}, "'intercept' has the dtype int64"),
        ("signature_features", "depth", "3", "'depth' has an invalid value, of type str"),
        ("signature_features", "depth", 2, "number of features is 3, expected 10"),
        ("signature_features", "depth", 10**6, "out of range"),
        ("extrapolation", "modes", {"tuple": ["cubic"]}, "'modes' has an invalid value"),
    ]:
        structure = deepcopy(original)
        fields = find_kind_nodes(structure)[kind]["fields"]
        if "array" in (fields[name] if isinstance(fields[name], dict) else ()):
            fields[name]["array"] |= change
        else:
            fields[name] = change
        write_structure(file, structure, tensors)
        with pytest.raises(InputError, match=message):
            load(file)


def create_kind_node(kind, **fields):
    return {"id": 0, "kind": kind, "fields": fields}


@pytest.mark.parametrize(
    ("version", "structure", "message"),
    [
        (99, None, "newer pathlearn"),
        (1, {"id": 0, "class": "subprocess:Popen", "state": {}}, "not pathlearn's"),
        (1, {"id": 0, "class": "pathlearn.compute.cluster:_Call", "state": {}}, "not pathlearn's"),
        (1, {"id": 0, "type": "pathlearn.compute.cluster:Parts"}, "not pathlearn's"),
        (1, {"id": 0, "type": "torch.nn.modules.module:Module"}, "not pathlearn's"),
        (1, {"id": 0, "function": "load", "in": "torch"}, "not a listed"),
        (1, {"scalar": {"dtype": "|O", "shape": [99999999999], "items": []}}, "damaged"),
        (2, {"id": 0, "user_class": "subprocess:Popen", "state": {}}, "not pathlearn's"),
        (2, {"id": 0, "user_class": "pathlearn.data.paths:Paths", "state": {}}, "not pathlearn's"),
        (2, create_kind_node("pathlearn.compute.cluster:Parts"), "kind .* is unknown"),
        (2, create_kind_node("torch_symbol", name="torch.load"), "not a listed"),
        (
            2,
            create_kind_node("torch_layer", name="DataParallel", state={"dict": []}),
            "not a listed",
        ),
        (
            2,
            create_kind_node("torch_layer", name="ReLU", state={"dict": [["forward", 1]]}),
            "'forward'",
        ),
        (
            2,
            create_kind_node("torch_layer", name="ReLU", state={"dict": [["_forward_hooks", 1]]}),
            "hooks",
        ),
        (2, create_kind_node("sklearn.KFold", arguments={"dict": [["cv", 1]]}), "'cv' is unknown"),
    ],
)
def test_files_that_name_other_classes_are_refused(tmp_path, version, structure, message):
    write_structure(tmp_path / "model", structure, version=version)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "model")


def test_attributes_cannot_replace_methods(tmp_path):
    save(SignatureRegressor(), tmp_path / "model")
    structure = read_archive(tmp_path / "model").structure
    structure["fields"]["attributes"] = {"dict": [["predict", 1]]}
    write_structure(tmp_path / "model", structure)
    with pytest.raises(InputError, match="'predict' is reserved"):
        load(tmp_path / "model")


def test_user_classes_must_be_trusted_and_functions_are_refused(tmp_path, generate_walks):
    X, file = generate_walks(20, 5), tmp_path / "model"
    model = FNNRegressor(Waves(), solver="random").fit(X, X[:, 0, 0])
    save(model, file)
    with pytest.raises(ValueError, match=r"Waves.*trusted"):
        load(file)
    for function in (lambda x: x.sin(), torch.sinh, np.sin, partial(max, 0), write_structure):
        with pytest.raises(TypeError, match="is code"):
            save(FNNRegressor(activation=function), file)
    assert_array_equal(load(file, trusted=[Waves]).predict(X), model.predict(X))


def test_metadata_requests_and_splitters_are_kept(tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = SignatureRegressor(cv=RepeatedKFold(n_splits=3, n_repeats=2, random_state=1))
        model.set_fit_request(sample_weight="w", groups=True).set_score_request(sample_weight=False)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert str(loaded.get_metadata_routing()) == str(model.get_metadata_routing())
    assert_array_equal(*([test for _, test in m.cv.split(range(9))] for m in (loaded, model)))


@pytest.mark.parametrize(
    "labels",
    [
        pd.date_range("2024-03-30", periods=2, tz="Europe/Zurich"),
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.to_timedelta([1, 2], unit="ns"),
        [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
    ],
    ids=["timestamp", "period", "duration", "date"],
)
def test_online_state_keeps_its_last_time_label(labels, generate_walks, tmp_path):
    X = generate_walks(8, 6)
    state = FNNRegressor("integral", 2, causal=True, solver="random").fit(X, X[..., 0]).start(X[:1])
    state.step(labels[0], 1.0)
    save(state, tmp_path / "state")
    loaded = load(tmp_path / "state")
    with pytest.raises(ValueError, match="not later"):
        loaded.step(labels[0], 2.0)
    assert loaded.step(labels[1], 2.0) == state.step(labels[1], 2.0)


def test_network_file_grows_with_the_rows_and_not_with_the_candidates(generate_walks, tmp_path):
    X = generate_walks(60, 20)
    model = FNNRegressor("local", solver="random", random_state=0).fit(X, X.max(axis=(1, 2)))
    save(model, tmp_path / "model")
    basis_size = 2_048 * 60 * 4  # One float32 vector of filter features for each row.
    assert (tmp_path / "model").stat().st_size < 2 * basis_size


def test_linear_model_loads_and_predicts_without_torch():
    code = (
        f"import sys, pathlearn; pathlearn.load({str(FORMAT_1_FILE)!r}).predictor_;"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_damaged_files_are_refused(tmp_path):
    original = FORMAT_1_FILE.read_bytes()
    header = json.dumps({"0": {"dtype": "F64", "shape": [10**12], "data_offsets": [0, 8 * 10**12]}})
    for content, message in [
        (original[:-9], "damaged"),
        (original[:-1] + bytes([original[-1] ^ 1]), "checksum"),
        (original.replace(b"depth_", b"depth-"), "checksum"),
        (len(header).to_bytes(8, "little") + header.encode(), "damaged"),
        (b"id,x\n", "not a pathlearn model"),
    ]:
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(InputError, match=message):
            load(tmp_path / "model")


def test_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    save(SignatureRegressor(3), tmp_path / "model")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        save(SignatureRegressor(5), tmp_path / "model")
    assert load(tmp_path / "model").depth == 3
    assert [file.name for file in tmp_path.iterdir()] == ["model"]
