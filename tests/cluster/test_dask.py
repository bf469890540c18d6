import json
import os
import re
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from typer.testing import CliRunner

import pathlearn
from pathlearn import (
    FNNRegressor,
    SignatureGPRegressor,
    SignatureRegressor,
    SignatureTransformer,
    Weight,
    datasets,
    read_file,
    read_frame,
    rmse,
    signature,
    signature_kernel,
)
from pathlearn.cli import app


@pytest.fixture(scope="module")
def client():
    options = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        # Without a dashboard the scheduler still binds port 8787, so concurrent runs would fail.
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def compute_running_maximum(X):
    return np.maximum.accumulate(X[..., 0], axis=1)


def test_functions_of_dask_arrays_return_dask_arrays(client, generate_walks):
    X = generate_walks(23, 9, 2)
    X_lazy = da.from_array(X, (7, 4, 1))
    transformer = SignatureTransformer()
    functions = [
        lambda X: signature(X, 3, stream=True),
        lambda X: pathlearn.log_signature(X, 3),
        lambda X: pathlearn.holder_norm(X, 0.4),
        lambda X: pathlearn.p_variation(X, 2.1, stream=True),
        Weight(),
        transformer.fit_transform,
        lambda X: signature_kernel(X, depth=3),
        lambda X: signature_kernel(X[:9], X, depth=2, normalize=True),
        lambda X: signature_kernel(X, depth=2, diagonal=True),
    ]
    for function in functions:
        result = function(X_lazy)
        assert isinstance(result, da.Array)
        assert_allclose(result.compute(), function(X), atol=1e-12)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("chunks", [(1_000,), (1, 340, 2, 657)])
def test_distributed_signature_fit_equals_in_memory_fit(
    client, generate_walks, rng, causal, chunks
):
    X = generate_walks(1_000, 12)
    X_volatile = 4 * generate_walks(50, 12)
    weights = rng.random(1_000)
    y = compute_running_maximum(X)
    if not causal:
        y = y[:, -1]
    X[rng.random(X.shape) < 0.05] = np.nan
    X_lazy = da.from_array(X, (chunks, 5, 1))
    model = SignatureRegressor(causal=causal, weight=Weight())
    expected = model.fit(X, y, weights).predict(X_volatile, return_std=True)
    model.fit(X_lazy, da.from_array(y, 77), weights)
    actual = model.predict(da.from_array(X_volatile, 20), return_std=True)
    assert_allclose(da.compute(*actual), expected, rtol=1e-6, atol=1e-8)
    assert model.score(X_lazy, y) == pytest.approx(model.score(X, y))


def test_distributed_gaussian_process_fit_equals_in_memory_fit(client, generate_walks):
    X = generate_walks(700, 6)
    y = compute_running_maximum(X)[:, -1]
    model = SignatureGPRegressor(2, lift="rbf", solver="inducing", n_inducing=30)
    expected = model.fit(X, y).predict(X[:50], return_std=True)
    actual = model.fit(da.from_array(X, 150), y).predict(X[:50], return_std=True)
    assert_allclose(actual, expected, rtol=1e-6)


@pytest.fixture
def table(generate_walks, rng):
    X = generate_walks(rng.integers(5, 60, 900))
    return pd.DataFrame(
        {
            "id": np.repeat([f"p{index}" for index in range(900)], list(map(len, X))),
            "t": np.concatenate([np.arange(len(x)) for x in X]),
            "x": np.concatenate(X)[:, 0],
            "maximum": np.concatenate([np.maximum.accumulate(x[:, 0]) for x in X]),
        }
    )


@pytest.mark.parametrize("sort_column", ["id", "t"])
def test_paths_can_span_partitions(client, table, sort_column):
    if sort_column == "t":
        table = table.sort_values("t", kind="stable", ignore_index=True)
    columns = {"id": "id", "time": "t", "target": "maximum"}
    X_lazy, y_lazy = read_frame(dd.from_pandas(table, 7), **columns)
    X, y = read_frame(table, **columns)
    assert len(X_lazy.sizes) > 1
    assert_array_equal(X_lazy.compute().ids, X.ids)
    assert_allclose(signature(X_lazy, 2).compute(), signature(X, 2))
    model = SignatureRegressor(3, causal=True)
    expected = np.concatenate(model.fit(X, y).predict(X))
    actual = np.concatenate(model.fit(X_lazy, y_lazy).predict(X_lazy).compute())
    assert_allclose(actual, expected, rtol=1e-6, atol=1e-8)


def test_commands_accept_a_parquet_directory_and_a_scheduler(client, table, tmp_path):
    data_directory = tmp_path / "data"
    model_file = tmp_path / "model"
    output_file = tmp_path / "out.parquet"
    dd.from_pandas(table, 5).to_parquet(data_directory, write_index=False)
    column_options = ["--id", "ID", "--time", "t", "--target", "maximum"]
    model_options = ["--causal", "--model", "signature", "--depth", 3]

    def run_command(*arguments):
        command = [*map(str, arguments), "--scheduler", client.scheduler.address]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    run_command("fit", data_directory, *column_options, *model_options, "-o", model_file)
    run_command("predict", model_file, data_directory, "-o", output_file, "--interval", 0.9)
    scores = json.loads(run_command("evaluate", model_file, data_directory, "--json"))
    output = pd.read_parquet(output_file)
    assert list(output) == ["ID", "t", "prediction", "lower", "upper", "outside"]
    assert rmse(table["maximum"], output["prediction"]) == pytest.approx(scores["model"]["rmse"])
    assert scores["model"]["r2"] > 0.9
    is_covered = table["maximum"].between(output["lower"], output["upper"])
    assert 0.85 < is_covered.groupby(table["id"]).all().mean() < 0.95
    assert len(read_file(data_directory, id="id", time="t")[0]) == 900


def test_network_trains_on_partitions_and_resumes_from_a_checkpoint(client, tmp_path, monkeypatch):
    # Use a selection subsample of 60 paths, and one training round per partition.
    monkeypatch.setattr("pathlearn.selection.defaults.STREAMED_SELECTION_SAMPLE_COUNT", 60)
    monkeypatch.setattr("pathlearn.selection.defaults.STREAMED_VALUES_PER_ROUND", 1)
    X = datasets.brownian(3_000, 10, chunks=1_000, random_state=0)
    y = datasets.running_maximum(X)
    X_test = datasets.brownian(500, 10, random_state=1)
    y_test = datasets.running_maximum(X_test)
    checkpoint_file = tmp_path / "checkpoint"
    model = FNNRegressor(
        "integral", 16, causal=True, max_steps=300, checkpoint=checkpoint_file, random_state=0
    )

    def raise_memory_error(fraction):
        if fraction > 0.6:
            raise MemoryError

    with pytest.raises(MemoryError):
        model.fit(X, y, progress=raise_memory_error)
    progress_fractions = []
    model.fit(X, y, progress=progress_fractions.append)
    assert progress_fractions == pytest.approx([5 / 6, 1, 1])
    reference_model = clone(model).set_params(checkpoint=None)
    assert_allclose(model.predict(X_test), reference_model.fit(X, y).predict(X_test))

    # Without training rounds, the reference model is fitted on the selection subsample only.
    monkeypatch.setattr("pathlearn.selection.network.streamed._iterate_rounds", lambda *_: ())
    assert model.score(X_test, y_test) > reference_model.fit(X, y).score(X_test, y_test)
    with pytest.raises(ValueError, match=rf"{re.escape(str(checkpoint_file))}.*checkpoint"):
        model.set_params(width=8).fit(X, y)


def test_simulated_partitions_are_independent_and_reproducible(client):
    X = datasets.geometric_brownian(25, 4, chunks=10, random_state=0)
    assert X.sizes == [10, 10, 5]
    assert_array_equal(X.compute().values, X.compute().values)
    assert len(np.unique(np.asarray(X.compute())[:, 1])) == 25


def test_memory_mapped_input_equals_in_memory_input(generate_walks, tmp_path, monkeypatch):
    monkeypatch.setattr("pathlearn.data.lazy._MEMMAP_PART_SIZE", 500)
    X = generate_walks(300, 8)
    y = compute_running_maximum(X)
    np.save(tmp_path / "X.npy", X)
    X_mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = SignatureRegressor(3, causal=True)
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(X_mapped, y).predict(X_mapped), expected, rtol=1e-6, atol=1e-8)
    assert_allclose(signature(X_mapped, 2), signature(X, 2))


def test_fit_recovers_from_a_killed_worker(client, tmp_path):
    X = datasets.brownian(4_000, 10, chunks=500, random_state=0)
    y = datasets.running_maximum(X)
    model = SignatureRegressor(4, causal=True)
    expected = model.fit(X, y).coef_
    worker_pids = set(client.run(os.getpid).values())
    read_log = tmp_path / "reads"
    kill_marker = tmp_path / "killed"

    def kill_worker_once(partition):
        """Kill the current worker on the 12th partition read, which is during the fit."""
        with read_log.open("a") as file:
            file.write(".")
        if read_log.stat().st_size >= 12 and not kill_marker.exists():
            kill_marker.touch()
            assert os.getpid() in worker_pids
            os.kill(os.getpid(), signal.SIGKILL)
        return partition

    assert_allclose(model.fit(X.map(kill_worker_once), y).coef_, expected, rtol=1e-9, atol=1e-12)
    assert kill_marker.exists()


def test_filter_bank_fits_and_transforms_in_parts(client, rng):
    frequencies = rng.uniform(0.3, 1.2, 500)
    X = np.sin(np.outer(frequencies, np.arange(40)) + rng.uniform(0, 7, (500, 1)))[..., None]
    X_lazy, y_lazy = da.from_array(X[:400], (100, 40, 1)), da.from_array(frequencies[:400], 100)
    transformer = pathlearn.FilterBankTransformer(2, random_state=0).fit(X_lazy)
    assert_array_equal(transformer.transform(X_lazy).compute(), transformer.transform(X[:400]))
    model = FNNRegressor("filter_bank", solver="random", random_state=0).fit(X_lazy, y_lazy)
    assert model.score(X[400:], frequencies[400:]) > 0.95
    assert_allclose(model.predict(X_lazy).compute(), model.predict(X[:400]), atol=1e-9)
