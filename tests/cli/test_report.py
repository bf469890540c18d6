"""The scores and the page of `evaluate`, and of `fit` on held-out samples."""

import json
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from typer.testing import CliRunner

import pathlearn as pl
from pathlearn import workflow
from pathlearn.cli import app

HOSTILE_ID = "<script>alert($x$)</script>"


@pytest.fixture(autouse=True)
def enter_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_json_command(command):
    return json.loads(run_command(f"{command} --json"))


def generate_spectra(rng, count):
    frame = pd.DataFrame(
        rng.normal(size=(count, 12)).cumsum(axis=1), columns=900 + 10 * np.arange(12)
    )
    return frame.assign(
        id=[f"s{index}" for index in range(count)],
        fat=frame[1010] + 0.1 * rng.normal(size=count),
        noise=rng.normal(size=count),
    )


def test_each_target_has_scores_and_a_comparator(rng):
    generate_spectra(rng, 120).to_csv("train.csv", index=False)
    test = generate_spectra(rng, 60)
    test.loc[7, ["id", "fat"]] = HOSTILE_ID, 50
    test.loc[9, 950] += 40
    test.to_csv("test.csv", index=False)
    run_command(
        "fit train.csv --id id --target fat --target noise --model signature --depth 2 -o m"
    )
    result = run_json_command("evaluate m test.csv --report report.html")
    run_command("predict m test.csv -o out.csv --interval 0.95")
    out = pd.read_csv("out.csv")
    errors = out["prediction_fat"] - test["fat"]
    expected = {
        "rmse": np.sqrt((errors**2).mean()),
        "r2": metrics.r2_score(test["fat"], out["prediction_fat"]),
        "bias": errors.mean(),
        "sep": errors.std(),
        "rpd": test["fat"].std() / errors.std(),
        "slope": np.polyfit(out["prediction_fat"], test["fat"], 1)[0],
    }
    assert {key: result["targets"]["fat"][key] for key in expected} == pytest.approx(expected)
    assert result["targets"]["noise"]["r2"] < 0.05
    assert result["comparator method"] == "ridge on the curves"
    assert result["comparator"]["mae"] < 0.6 * result["baseline"]["mae"]
    is_covered = [
        test[name].between(out[f"lower_{name}"], out[f"upper_{name}"]) for name in ("fat", "noise")
    ]
    assert result["coverage"]["0.95"] == pytest.approx(np.all(is_covered, axis=0).mean())
    assert (result["worst"][0]["id"], result["worst"][0]["target"]) == (HOSTILE_ID, "fat")
    assert result["strangest"][0]["id"] == "s9"
    html = Path("report.html").read_text()
    assert escape(HOSTILE_ID) in html
    assert "<script" not in html

    model = pl.load("m")
    diagnosis = workflow.diagnose_file_evaluation(model, workflow.evaluate_file(model, "test.csv"))
    assert json.loads(json.dumps(diagnosis.summarize_results())) == result


def test_noise_around_a_mean_curve_has_no_r2(rng):
    ids = [f"s{index}" for index in range(60)]
    for name, values in {
        "in": rng.normal(size=(60, 10)),
        "out": 10 * np.arange(8) + rng.normal(size=(60, 8)),
    }.items():
        pd.DataFrame(values, ids).add_prefix("t").to_csv(f"{name}.csv", index_label="id")
    result = run_json_command("fit in.csv --id id --target-file out.csv -o m --report report.html")
    assert abs(result["held-out model"]["r2"]) < 0.1
    assert abs(result["held-out comparator"]["r2"]) < 0.1


def test_class_scores_equal_scikit_learn(rng):
    frame = pd.DataFrame({"id": np.arange(200).repeat(4), "day": np.tile([0, 3, 4, 9], 200)})
    frame["x"] = np.where(rng.random(800) < 0.2, np.nan, rng.normal(size=800))
    risks = frame.groupby("id")["x"].max().fillna(0) + 0.4 * rng.normal(size=200)
    labels = pd.cut(risks, [-9, 0.5, 1.2, 9], labels=["_low", "$mid$", "high"]).astype(str)
    frame.assign(z=rng.normal(size=800), grade=labels.to_numpy().repeat(4)).to_csv(
        "a.csv", index=False
    )
    run_command("fit a.csv --id id --time day --target grade --model signature --depth 2 -o m")
    result = run_json_command("evaluate m a.csv --report report.html")
    run_command("predict m a.csv -o out.csv")
    out = pd.read_csv("out.csv")
    expected = metrics.classification_report(labels, out["prediction"], output_dict=True)["high"]
    scores = result["classes"]["high"]
    assert_allclose(
        [scores[key] for key in ("precision", "recall", "f1", "count")], list(expected.values())
    )
    assert scores["auc"] == pytest.approx(
        metrics.roc_auc_score(labels == "high", out["probability_high"])
    )
    assert result["model"]["log loss"] == pytest.approx(
        metrics.log_loss(labels, out.filter(like="probability"))
    )
    assert (
        result["confusion"]["high"]["_low"]
        == ((labels == "high") & (out["prediction"] == "_low")).sum()
    )
    assert result["comparator method"] == "boosting on summaries"
    assert result["comparator"]["auc"] > 0.8
    channels = [row for row in result["importance"] if row["kind"] == "channel"]
    assert max(channels, key=lambda row: row["importance"])["name"] == "x"


def test_cross_validation_keeps_replicates_together_and_gives_its_spread(rng):
    frame = generate_spectra(rng, 40).loc[np.arange(40).repeat(3)].drop(columns="fat")
    frame.iloc[:, :12] += 0.3 * rng.normal(size=(120, 12))
    frame.to_csv("a.csv", index=False)
    result = run_json_command(
        "fit a.csv --id id --target noise --model gp --cv 4 -o m --report report.html"
    )
    assert result["held-out folds"] == 4
    assert result["held-out model"]["r2"] < 0.1
    assert 0 < result["held-out std over folds"]["model"]["rmse"] < result["held-out model"]["rmse"]
    assert result["held-out worst"][0]["id"] in set(frame["id"])
    assert "On 120 labelled values" in Path("report.html").read_text()

    run_command("predict m a.csv -o all.csv --interval 0.95")
    run_command("predict m a.csv -o mean.csv --interval 0.95 --average-replicates")
    expected = (
        pd.read_csv("all.csv")
        .groupby("id", sort=False)
        .agg({"prediction": "mean", "lower": "mean", "upper": "mean", "outside": "max"})
    )
    pd.testing.assert_frame_equal(pd.read_csv("mean.csv", index_col="id"), expected)


def test_cross_validation_of_a_series_goes_forward(rng):
    x = rng.normal(size=600).cumsum()
    future_changes = np.r_[x[20:] - x[:-20], np.full(20, np.nan)]
    pd.DataFrame({"t": np.arange(600), "x": x, "y": future_changes}).to_csv("a.csv", index=False)
    result = run_json_command(
        "fit a.csv --time t --target y --causal --horizon 20 --model signature --cv 3 -o m "
        "--report report.html"
    )
    assert result["held-out folds"] == 3
    assert result["held-out model"]["rmse"] == pytest.approx(
        result["held-out baseline"]["rmse"], rel=0.1
    )
    assert result["held-out worst"][0]["time"] >= 140
