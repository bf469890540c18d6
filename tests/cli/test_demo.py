import re

import numpy as np
import pytest
from typer.testing import CliRunner

from pathlearn import SignatureRegressor, Weight, __version__, datasets
from pathlearn.cli import app


def compute_errors(residuals, psi):
    """Return the RMSE and the weighted RMSE of residuals (samples, time), given psi (samples,)."""
    return np.sqrt([np.mean(residuals**2), np.mean((residuals / psi[:, None]) ** 2)])


def parse_errors(stdout, target):
    """Return the RMSE and the weighted RMSE of each model in the table rows of target."""
    rows = re.findall(rf"{target} +. (\w+, \w+) +. (0\.\d{{4}}) +. (0\.\d{{4}})", stdout)
    return {name: np.array(errors, dtype=float) for name, *errors in rows}


def test_quick_demo_prints_errors_and_saves_figures(tmp_path):
    result = CliRunner().invoke(app, ["demo", "--quick", "-o", str(tmp_path / "new")])
    assert result.exit_code == 0, result.output

    X_train, X_test, targets = datasets.paper_experiment(1_000, random_state=0)
    psi = Weight()(X_test)
    for target in ("running maximum", "floored average"):
        y_train, y_test = targets[target]
        printed_errors = parse_errors(result.stdout, target)
        assert len(printed_errors) == 3
        baseline_errors = compute_errors(y_test - y_train.mean(axis=0), psi)
        for name, errors in printed_errors.items():
            is_exact = (name, target) == ("network, auto", "running maximum")
            assert (errors == 0).all() if is_exact else (errors > 0).all(), name
            assert (errors < baseline_errors / 4).all(), name
        model = SignatureRegressor(4, causal=True, weight=Weight()).fit(X_train, y_train)
        expected = compute_errors(y_test - model.predict(X_test), psi)
        assert printed_errors["signature, 4"] == pytest.approx(expected, abs=1e-4)

    [tecator_rmse] = re.findall(r"FNNRegressor\(\) +. (\d+\.\d+)", result.stdout)
    _, fat = datasets.load_tecator("test")
    assert 0 < float(tecator_rmse) < fat.std() / 10
    assert "Thodberg" in result.stdout

    figure_files = sorted((tmp_path / "new").iterdir())
    assert [file.name for file in figure_files] == [
        "fits.png",
        "learning-curves.png",
        "tecator.png",
    ]
    assert all(file.read_bytes().startswith(b"\x89PNG") for file in figure_files)


def test_output_directory_that_is_a_file_is_rejected(tmp_path):
    (tmp_path / "file").touch()
    result = CliRunner().invoke(app, ["demo", "-o", str(tmp_path / "file")])
    assert result.exit_code == 1
    assert "--output" in result.stderr


def test_version_option_prints_the_package_version():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"pathlearn {__version__}\n"
