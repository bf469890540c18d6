"""The commands on the layouts that laboratories and archives use."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from pathlearn.cli import app

FIT = "fit --model signature --depth 2 -o a.model --json"


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def spectra(generate_walks):
    values = generate_walks(60, 8)[..., 0]
    frame = pd.DataFrame(values, columns=[str(900 + 10 * index) for index in range(8)])
    return frame.assign(id=[f"S{index}" for index in range(60)], y=values[:, -1] - values[:, 0])


def run_command(line, exit_code=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == exit_code, result.stderr
    return result


def predict_file(file):
    run_command(f"predict a.model {file} -o out.csv")
    return pd.read_csv("out.csv")


def test_transposed_and_relabeled_spectra_give_the_same_predictions(spectra):
    curves = spectra.drop(columns="y").set_index("id")
    curves.T.rename_axis("nm").to_csv("columns.csv")
    curves.add_suffix(" nm").to_csv("units.csv")
    spectra[["id", "y"]][::-1].to_csv("y.csv", index=False)
    run_command(f"{FIT} columns.csv --target-file y.csv --id id --target y")
    for file in ("columns.csv", "units.csv"):
        assert_allclose(predict_file(file)["prediction"], spectra["y"], atol=1e-4)
    scores = json.loads(run_command("evaluate a.model units.csv --target-file y.csv --json").stdout)
    assert scores["model"]["r2"] == pytest.approx(1)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("index", [0, -1])
def test_target_column_is_never_an_input(spectra, header, index):
    curves = spectra.drop(columns=["id", "y"])
    curves.to_csv("all.csv", index=False, header=header)
    curves.drop(columns=curves.columns[index]).to_csv("inputs.csv", index=False, header=header)
    run_command(f"{FIT} all.csv --target={index}")
    assert_allclose(predict_file("all.csv"), predict_file("inputs.csv"))


def test_samples_without_a_target_are_counted(spectra):
    spectra.assign(y=spectra["y"].mask(spectra.index < 7, "n.d.")).to_csv("a.csv", index=False)
    assert "missing for 7 of 60" in run_command(f"{FIT} a.csv --id id --target y").stderr
    assert_allclose(predict_file("a.csv")["prediction"], spectra["y"], atol=0.05)


def test_replicates_are_held_out_together(spectra, rng):
    frame = pd.concat([spectra.assign(y=rng.normal(size=60))] * 3, ignore_index=True)
    frame.iloc[:, :8] += 0.01 * rng.normal(size=(180, 8))
    frame.to_csv("a.csv", index=False)
    result = json.loads(
        run_command("fit a.csv --id id --target y --model gp -o a.model --json").stdout
    )
    assert result["training data"]["samples"] == 180
    assert result["held-out model"]["r2"] < 0.3


def test_each_class_target_gets_its_own_columns(spectra):
    labels = {"up": np.where(spectra["y"] > 0, "yes", "no"), "high": 1 * (spectra["900"] > 0)}
    spectra.drop(columns="y").assign(**labels).to_csv("a.csv", index=False)
    run_command(f"{FIT} a.csv --id id --target up --target high")
    output = predict_file("a.csv")
    for name, expected in labels.items():
        assert np.mean(output[f"prediction_{name}"] == expected) > 0.8
    assert_allclose(output["probability_up_no"] + output["probability_up_yes"], 1)
    assert (
        json.loads(run_command("evaluate a.model a.csv --json").stdout)["model"]["accuracy"] > 0.7
    )


def test_classes_match_across_formats_and_cases(spectra):
    is_up = spectra["y"] > 0
    for trained, tested in [((0, 1), ("0", "1")), (("Low", "High"), ("low", "HIGH"))]:
        spectra.assign(y=np.take(trained, is_up)).to_parquet("a.parquet")
        spectra.assign(y=np.take(tested, is_up)).to_csv("a.csv", index=False)
        run_command(f"{FIT} a.parquet --id id --target y")
        scores = json.loads(run_command("evaluate a.model a.csv --json").stdout)
        assert scores["model"]["accuracy"] > 0.85
        assert scores["baseline"]["accuracy"] >= 0.5


def test_ids_in_two_columns_and_the_rule_for_duplicates():
    keys = {"plant": list("aaabb"), "machine": [1, 1, 1, 1, 2], "t": [0, 1, 1, 0, 0]}
    pd.DataFrame(keys).assign(x=[0, 2, 4, 0, 0]).to_csv("a.csv", index=False)
    command = "features a.csv --id plant --id machine --time t --depth 1 --no-add-time -o out.csv"
    assert "--duplicate-times mean" in run_command(command, exit_code=1).stderr
    run_command(f"{command} --duplicate-times mean")
    assert pd.read_csv("out.csv").to_numpy().tolist() == [["a", 1, 3], ["b", 1, 0], ["b", 2, 0]]


def test_sorted_parquet_directory_has_a_typical_baseline(spectra, tmp_path):
    pytest.importorskip("dask")
    frame = pd.concat([spectra] * 5).drop(columns="id").sort_values("y")
    (tmp_path / "parts").mkdir()
    for index in range(3):
        frame[100 * index : 100 * index + 100].to_parquet(f"parts/{index}.parquet", index=False)
    result = json.loads(run_command(f"{FIT} parts --target y").stdout)
    assert result["held-out baseline"]["r2"] > -0.1
