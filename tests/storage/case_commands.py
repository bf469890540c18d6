"""Saved-model cases whose file the command line writes and reads."""

import io
import json
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from case_data import TRAINING_SEED, compute_curves
from case_definitions import Case
from case_outputs import collect_attributes
from sklearn.base import is_classifier
from typer.testing import CliRunner

import pathlearn as pl
from pathlearn.cli import app


def run_command(*arguments):
    result = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
    if result.exit_code:
        raise RuntimeError(f"{arguments} exited with {result.exit_code}: {result.stderr}")
    return result.stdout


def write_wide_table(X, compute_targets):
    table = pd.DataFrame(X[..., 0], columns=[850 + 2 * index for index in range(X.shape[1])])
    table.insert(0, "sample", [f"s{index}" for index in range(len(X))])
    if compute_targets is compute_curves:
        curves = pd.DataFrame(X[..., 0].cumsum(axis=1), columns=[f"t{i}" for i in range(4)])
        curves.insert(0, "sample", table["sample"])
        curves.to_csv("curves.csv", index=False)
    else:
        table["target"] = compute_targets(X)
    table.to_csv("data.csv", index=False)


def build_long_table(X, y):
    table = pd.DataFrame(X.values, columns=X.channels)
    table["sample"] = np.arange(len(X)).repeat(X.lengths)
    table["date"] = X.times
    table["strike"] = X.static[:, 0].repeat(X.lengths)
    table["target"] = np.concatenate(y) if isinstance(y, list) else y.repeat(X.lengths)
    return table


def write_long_table(X, compute_targets):
    table = build_long_table(X, compute_targets(X))
    table.to_csv("data.csv", index=False, date_format="%d/%m/%Y")


def write_parquet_directory(X, compute_targets):
    Path("data").mkdir(exist_ok=True)
    table = build_long_table(X, compute_targets(X))
    for index, partition in table.groupby(table["sample"] // 20):
        partition.to_parquet(f"data/part-{index}.parquet", index=False)


def define_command_case(options, data, compute_targets, write_data=write_wide_table):
    data_path = "data" if write_data is write_parquet_directory else "data.csv"
    curve_options = ["--target-file", "curves.csv"] if compute_targets is compute_curves else []

    def write_model(file):
        file = Path(file).resolve()
        with TemporaryDirectory() as directory, chdir(directory):
            write_data(data.generate_inputs(TRAINING_SEED), compute_targets)
            run_command("fit", data_path, "-o", str(file), *options.split(), *curve_options)

    def build_model():
        with TemporaryDirectory() as directory:
            file = Path(directory) / "fitted.model"
            write_model(file)
            return pl.load(file)

    def evaluate_commands(model):
        outputs = collect_attributes(model)
        queries = data.generate_queries()
        with TemporaryDirectory() as directory, chdir(directory):
            pl.save(model, "saved.model")
            outputs["info"] = json.loads(run_command("info", "saved.model", "--json"))
            for name in ("inside", "scaled", "shifted"):
                write_data(queries[name], compute_targets)
                report = run_command("evaluate", "saved.model", data_path, "--json", *curve_options)
                outputs[name] = {"evaluate": json.loads(report)}
                for key, interval_options in select_interval_options(model).items():
                    text = run_command("predict", "saved.model", data_path, *interval_options)
                    # Format 1's command had no such column. The estimator cases record its values.
                    table = pd.read_csv(io.StringIO(text))
                    outputs[name][key] = table.drop(columns="outside", errors="ignore")
        return outputs

    return Case(build_model, evaluate_commands, write_model)


def select_interval_options(model):
    """Level 0.999 needs more held-out samples than any case has, so it uses the posterior."""
    if is_classifier(model):
        return {"predict": []}
    options = {"predict_80": ["--interval", "0.8"]}
    if not isinstance(model, pl.FNNRegressor):
        options["predict_999"] = ["--interval", "0.999"]
    return options
