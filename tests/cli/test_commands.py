import json
import re
import subprocess
import sys
from io import StringIO
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from pathlearn import SignatureRegressor, load, read_frame, save, signature
from pathlearn.cli import app
from pathlearn.errors import InputError

COLUMN_OPTIONS = "--id id --time t --static k"


def make_table(generate_walks, rng):
    """Return a long table of 120 paths with y = x(T) + k + noise of standard deviation 0.1."""
    x = generate_walks(120, 6)[..., 0]
    ids = ["007", "7", *map(str, range(8, 124)), "<b>$_$", "=1+1"]
    frame = pd.DataFrame({"id": np.repeat(ids, 6), "t": np.tile(range(6), 120), "<i>x": x.ravel()})
    frame["k"] = rng.normal(size=120).repeat(6)
    frame["y"] = (x[:, -1] + 0.1 * rng.normal(size=120)).repeat(6) + frame["k"]
    return frame


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch, generate_walks, rng):
    """The training table, also written to long.csv in a temporary working directory."""
    monkeypatch.chdir(tmp_path)
    frame = make_table(generate_walks, rng)
    frame.to_csv("long.csv", index=False)
    return frame


def compute_coverage(output, y_true):
    return np.mean((output["lower"] < y_true) & (y_true < output["upper"]))


def run_command(command, exit_code=0):
    """Assert the exit code, and return stdout if it is 0 and stderr otherwise."""
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == exit_code, result.stderr
    return result.stdout if exit_code == 0 else result.stderr


def run_json_command(command):
    return json.loads(run_command(f"{command} --json"))


def run_predict(arguments):
    output = run_command(f"predict {arguments}")
    return pd.read_csv(StringIO(output), dtype={"id": str, "prediction": object})


@pytest.mark.parametrize("model", ["fnn", "signature", "gp"])
def test_regression_through_fit_info_predict_and_evaluate(table, generate_walks, rng, model):
    summary = run_json_command(f"fit long.csv {COLUMN_OPTIONS} --target y --model {model} -o m")
    assert summary["held-out model"]["rmse"] < summary["held-out baseline"]["rmse"] / 3
    assert run_json_command("info m")["target"] == ["y"]

    table[["<i>x", "k", "t", "id"]].rename(columns=str.upper).to_csv("new.csv", index=False)
    output = run_predict("m new.csv --interval 0.9")
    y_pred = output["prediction"].astype(float)
    y_true = table["y"].to_numpy()[::6]
    assert output["id"][[0, 1, 119]].tolist() == ["007", "7", "'=1+1"]
    assert compute_coverage(output, y_true) > 0.8
    oracle_width = 2 * 1.645 * 0.1  # The central 90% of the noise in y.
    assert oracle_width / 2 < (output["upper"] - output["lower"]).mean() < 2 * oracle_width

    # With about 25 calibration samples, the coverage at level 0.9 can be 1 by chance. At level
    # 0.5 it has a standard deviation of 0.1, so it can be bounded on both sides.
    test_table = make_table(generate_walks, rng)
    test_table.to_csv("test.csv", index=False)
    test_output = run_predict("m test.csv --interval 0.5")
    coverage = compute_coverage(test_output, test_table["y"].to_numpy()[::6])
    assert coverage == pytest.approx(0.5, abs=0.25)

    scores = run_json_command("evaluate m long.csv --report report.html")
    assert scores["model"]["mae"] == pytest.approx(np.abs(y_pred - y_true).mean())
    html = Path("report.html").read_text()
    assert html.count("<img") == 7
    assert "<i>" not in html
    assert "&lt;i&gt;x" in html
    if model == "signature":
        X, y = read_frame(table, id="id", time="t", static="k", target="y")
        assert_allclose(y_pred, SignatureRegressor().fit(X, y).predict(X))


@pytest.mark.parametrize("model", ["fnn", "signature", "gp"])
def test_class_labels_are_preserved_as_strings(table, model):
    frame = table.assign(y=np.where(table["y"] > 0, "01", "2"), g=table.index // 12)
    frame.to_csv("classes.csv", index=False)
    run_command(f"fit classes.csv {COLUMN_OPTIONS} --target y --groups g --model {model} -o m")
    output = run_predict("m classes.csv")
    assert set(output["prediction"]) == {"01", "2"}
    assert_allclose(output["probability_01"] + output["probability_2"], 1)
    scores = run_json_command("evaluate m classes.csv --report report.html")
    assert scores["model"]["accuracy"] > 0.85


@pytest.mark.parametrize(
    ("id_option", "id_columns"), [("--id id", ["id"]), ("", [])], ids=["paths", "single series"]
)
def test_causal_predictions_preserve_row_order(table, id_option, id_columns):
    frame = table.assign(t=range(720), y=2 * table["<i>x"])[[*id_columns, "t", "<i>x", "y"]]
    shuffled = frame.sample(frac=1, random_state=0)
    shuffled.to_csv("causal.csv", index=False)
    run_command(f"fit causal.csv {id_option} --time t --target y --causal --model signature -o m")
    run_command("predict m causal.csv -o out.parquet --interval 0.9")
    output = pd.read_parquet("out.parquet")
    assert output["t"].astype(int).tolist() == shuffled["t"].tolist()
    assert_allclose(output["prediction"], shuffled["y"], atol=0.01)
    assert "r2 1" in run_command("evaluate m causal.csv --report report.html")


def test_target_curves_are_matched_by_id(table):
    inputs = table.pivot(index="id", columns="t", values="<i>x")
    curves = inputs.cumsum(axis=1)
    inputs.to_csv("in.csv")
    curves[::-1].to_csv("curves.csv")
    run_command("fit in.csv --id id --target-file curves.csv -o m")
    output = run_predict("m in.csv --interval 0.9")
    assert_allclose(output["prediction"].astype(float), curves.to_numpy().ravel(), atol=0.05)
    run_command("evaluate m in.csv --target-file curves.csv --report report.html")


def test_points_layout_learns_the_mean_of_a_point_cloud(table):
    frame = table.assign(y=table.groupby("id")["<i>x"].transform("mean"))
    frame.drop(columns="t").to_csv("points.csv")
    run_command("fit points.csv --id id --layout points --target y -o m")
    assert run_json_command("evaluate m points.csv --report report.html")["model"]["r2"] > 0.99


def test_features_writes_signatures_and_text_ids_to_a_workbook(table):
    run_command(f"features long.csv {COLUMN_OPTIONS} --target y --depth 2 -o out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert (sheet["A2"].value, sheet["A2"].data_type) == ("007", "s")
    assert (sheet["A121"].value, sheet["A121"].data_type) == ("=1+1", "s")
    X = read_frame(table, id="id", time="t", channels="<i>x")[0]
    assert_allclose(pd.read_excel("out.xlsx").filter(like="S("), signature(X, 2, add_time=True))


@pytest.mark.parametrize(
    ("command", "pattern"),
    [
        ("fit long.csv --target y -o long.csv", r"overwrite.*long\.csv"),
        ("fit long.csv --target y -o no/directory", "no/directory.*writ"),
        ("fit none.csv --target y -o m", "No such file"),
        ("fit long.csv -o m", "--target"),
        ("fit long.csv --target z -o m", "column 'z'"),
        ("fit long.csv --id id --time t --target <i>x -o m", "--causal"),
        (f"fit long.csv {COLUMN_OPTIONS} --target y --causal --model gp -o m", "gp.*--causal"),
        (f"features long.csv {COLUMN_OPTIONS} --depth 60", "--depth 60"),
        (f"fit long.csv {COLUMN_OPTIONS} --target y --depth 2 -o m", "--depth. .* --model\\.$"),
        ("fit long.csv --id id --layout points --target y --model gp -o m", "need --model fnn"),
        ("info long.csv", "not a pathlearn model"),
    ],
)
def test_invalid_input_prints_an_error_and_writes_no_file(command, pattern):
    original_bytes = Path("long.csv").read_bytes()
    assert re.search(f"Error: .*{pattern}", run_command(command, exit_code=1))
    assert Path("long.csv").read_bytes() == original_bytes
    assert not Path("m").exists()


def test_model_saved_from_python_requires_column_options_for_a_long_table(table):
    X, y = read_frame(table, id="id", time="t", channels="<i>x", target="y")
    save(SignatureRegressor(2).fit(X, y), "m")
    table.assign(id=table.index // 6).to_csv("long.csv", index=False)
    assert "--id or --time" in run_command("predict m long.csv", exit_code=1)


def test_model_saved_from_python_accepts_column_options(table):
    X, y = read_frame(table, id="id", time="t", static="k", target="y")
    model = SignatureRegressor(2).fit(X, y)
    save(model, "python.model")
    output = run_predict("python.model long.csv --id id --time t")
    assert_allclose(output["prediction"].astype(float), model.predict(X))
    scores = run_json_command("evaluate python.model long.csv --id id --time t --target y")
    assert scores["model"]["r2"] == pytest.approx(model.score(X, y))


@pytest.mark.parametrize("error_class", [TypeError, ValueError, ImportError])
@pytest.mark.parametrize(
    "command",
    [
        f"fit long.csv {COLUMN_OPTIONS} --target y -o out",
        "predict m long.csv",
        "evaluate m long.csv",
        f"features long.csv {COLUMN_OPTIONS}",
    ],
    ids=lambda command: command.split()[0],
)
def test_internal_error_propagates_with_its_traceback(monkeypatch, command, error_class):
    run_command(f"fit long.csv {COLUMN_OPTIONS} --target y --model signature --depth 1 -o m")

    def raise_error(*_):
        raise error_class("internal bug")

    monkeypatch.setattr("pathlearn.io.dataset.Dataset.summarize", raise_error)
    with pytest.raises(error_class, match="internal bug"):
        run_command(command)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (InputError("Pass date_format=."), "Error: Pass --date-format.\n"),
        (OSError(5, "I/O error", "long.csv"), "Error: long.csv: I/O error.\n"),
        (MemoryError(), "Error: Out of memory. Use less data, or a directory of Parquet files.\n"),
    ],
)
def test_user_error_is_printed_as_one_line(monkeypatch, error, expected):
    def raise_error(*_):
        raise error

    monkeypatch.setattr("pathlearn.io.dataset.Dataset.summarize", raise_error)
    assert run_command(f"features long.csv {COLUMN_OPTIONS}", exit_code=1) == expected


def test_notes_name_options_and_preserve_file_names(table):
    table.assign(y=(table["y"] > 0).astype(int)).to_csv("id=1.csv", index=False)
    command = f"fit id=1.csv {COLUMN_OPTIONS} --target y --model signature --depth 1 -o m"
    stderr = CliRunner().invoke(app, command.split()).stderr
    assert "Read id=1.csv: layout long; samples 120" in stderr
    assert "pass --task regression." in stderr


def test_commands_on_linear_models_and_gaussian_processes_do_not_import_torch():
    commands = []
    for model in ("signature", "gp"):
        commands += [
            f"fit long.csv {COLUMN_OPTIONS} --target y --model {model} --depth 2 -o m",
            "info m",
            "predict m long.csv --interval 0.9 -o out.csv",
            "evaluate m long.csv --report report.html",
        ]
    code = (
        "import sys; from pathlearn.cli import app\n"
        f"for command in {commands}: assert not app(command.split(), standalone_mode=False)\n"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("\nFalse\n")


def test_classifier_writes_prediction_sets(generate_walks, rng):
    x = generate_walks(1_600, 4)[..., 0]
    frame = pd.DataFrame(x).add_prefix("a")
    frame["y"] = np.where(x[:, -1] + 0.7 * rng.normal(size=1_600) > 0, "high", "low")
    frame[:800].to_csv("train.csv", index=False)
    frame[800:].to_csv("test.csv", index=False)
    run_command("fit train.csv --target y --model signature --depth 1 -o m")
    output = run_predict("m test.csv --interval 0.9")
    is_held = np.where(frame["y"][800:] == "high", output["in_set_high"], output["in_set_low"])
    assert is_held.mean() == pytest.approx(0.9, abs=0.05)


def test_predict_writes_outside_and_counts_the_flagged_rows(table):
    run_command(f"fit long.csv {COLUMN_OPTIONS} --target y --model signature -o m")
    table.loc[:17, "<i>x"] *= 50
    table.to_csv("new.csv", index=False)
    result = CliRunner().invoke(app, ["predict", "m", "new.csv"])
    is_flagged = pd.read_csv(StringIO(result.stdout))["outside"] > 1
    assert is_flagged[:3].all()
    assert is_flagged[3:].mean() < 0.1
    assert f"Flagged {is_flagged.sum()} of 120 rows" in result.stderr


def test_intervals_cover_samples_with_an_empty_channel(table):
    table["z"] = table["<i>x"].to_numpy()[::-1]
    table["y"] -= table["k"]
    table.to_csv("long.csv", index=False)
    table.assign(**{"<i>x": np.nan}).to_csv("empty.csv", index=False)
    run_command(f"fit long.csv {COLUMN_OPTIONS} --target y --model signature -o m")
    for level in (0.8, 0.98):  # The second is the posterior's.
        output = run_predict(f"m empty.csv --interval {level}")
        assert level - 0.06 < compute_coverage(output, table["y"].to_numpy()[::6]) < level + 0.15


def test_horizon_is_stored_and_intervals_adapt_to_the_target_column(rng):
    x = rng.normal(size=3_000)
    y = x + rng.normal(size=3_000) * np.repeat([0.2, 1], [600, 2_400])
    frame = pd.DataFrame({"t": range(3_000), "x": x, "y": y})
    frame[:600].to_csv("train.csv", index=False)
    frame.to_csv("all.csv", index=False)
    run_command("fit train.csv --time t --target y --causal --horizon 4 --model signature -o m")
    assert load("m").horizon == 4
    fixed, adapted = (run_predict(f"m all.csv --interval 0.9 {end}") for end in ("", "--target y"))
    assert compute_coverage(fixed[600:], y[600:]) < 0.5
    assert compute_coverage(adapted[600:], y[600:]) == pytest.approx(0.9, abs=0.02)
