import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from typer.testing import CliRunner

from pathlearn import (
    ConformalBands,
    Paths,
    SignatureClassifier,
    SignatureRegressor,
    TimeBlocks,
    plot,
    run_backtest,
)
from pathlearn.cli import app
from pathlearn.errors import InputError

HORIZON = 3
SCHEDULE = {"initial_window": 200, "refit_interval": 100}
DATES = np.datetime64("2020-01-01") + np.arange(500)


def generate_autoregression(rng, length):
    """Return an AR(1) series with coefficient 0.9, and its value HORIZON steps later."""
    x = np.zeros(length + HORIZON)
    for index in range(1, len(x)):
        x[index] = 0.9 * x[index - 1] + rng.normal()
    return x[:length], x[HORIZON:]


def build_case(name, x, y):
    """Return the estimator, X and y for the rows (series, 500) of x and y."""
    if name == "windows":
        return Ridge(), sliding_window_view(np.r_[np.zeros(9), x[0]], 10), y[0]
    estimator = SignatureRegressor(1, causal=True)
    if name == "series":
        return estimator, x[0], y[0]
    spans = [slice(None), slice(250, None), slice(None, 300), slice(None, None, 2)]
    values, labels = ([table[i, span] for i, span in enumerate(spans)] for table in (x, y))
    return estimator, Paths(values, [DATES[span] for span in spans], ids=list("abcd")), labels


@pytest.fixture
def panel(rng):
    return np.swapaxes([generate_autoregression(rng, 500) for _ in range(4)], 0, 1)


@pytest.mark.parametrize("horizon", [HORIZON, None])
@pytest.mark.parametrize("name", ["series", "panel", "windows"])
def test_nothing_depends_on_later_inputs_or_on_labels_within_the_horizon(panel, name, horizon):
    (x, y), steps = panel, np.arange(500)
    # The fit at step 300 and the forecast there may use the labels up to step 300 - HORIZON.
    changed = x + 5 * (steps > 300), y + 5 * (steps > 300 - HORIZON)
    expected, actual = (
        run_backtest(*build_case(name, *data), **SCHEDULE, horizon=horizon, level=0.9).forecasts
        for data in (panel, changed)
    )
    is_early = expected["time"] <= (DATES[300] if name == "panel" else 300)
    assert_frame_equal(*(table[is_early].drop(columns="actual") for table in (actual, expected)))
    assert not np.allclose(actual["upper"][~is_early], expected["upper"][~is_early])


def test_forecasts_and_baselines_equal_a_naive_loop(panel):
    _, X, y = build_case("windows", *panel)
    result = run_backtest(Ridge(), X, y, **SCHEDULE, horizon=HORIZON)
    forecasts = result.forecasts.set_index("time")
    for start in (200, 300, 400):
        known, rows = slice(start - HORIZON + 1), np.arange(start, start + 100)
        expected = Ridge().fit(X[known], y[known]).predict(X[rows])
        assert_allclose(forecasts["prediction"][rows], expected)
        assert_allclose(forecasts["mean"][rows], y[known].mean())
        assert_allclose(forecasts["last_value"][rows], y[rows - HORIZON])
    assert result.fit_count == 3
    errors = forecasts["actual"] - forecasts["prediction"]
    assert result.scores["rmse"]["model"] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_forecasts_keep_the_dates_of_a_pandas_series_and_infer_the_horizon(rng):
    x = pd.Series(rng.normal(size=500).cumsum(), DATES)
    result = run_backtest(SignatureRegressor(1, causal=True), x, x.diff(5).shift(-5), **SCHEDULE)
    assert_array_equal(result.forecasts["time"], DATES[200:])
    assert 5 <= result.horizon <= 10


def test_scores_and_coverage_match_the_closed_form(rng):
    x, y = generate_autoregression(rng, 6_000)
    bands = ConformalBands(SignatureRegressor(1, causal=True), 0.8, horizon=HORIZON)
    result = run_backtest(bands, x, y, initial_window=1_000, refit_interval=2_500)
    std = 1 / np.sqrt(1 - 0.9**2)
    optimal_rmse = std * np.sqrt(1 - 0.9 ** (2 * HORIZON))
    expected = [optimal_rmse, std, std * np.sqrt(2 - 2 * 0.9**HORIZON), optimal_rmse]
    assert list(result.scores.index) == ["model", "mean", "last value", "autoregression"]
    assert_allclose(result.scores["rmse"], expected, rtol=0.07)
    assert result.scores["rmse"]["autoregression"] < result.scores["rmse"]["last value"]
    assert result.coverage == pytest.approx(0.8, abs=0.015)
    assert result.mean_width == pytest.approx(2 * 1.2816 * optimal_rmse, rel=0.1)


def test_stacked_windows_of_a_panel_are_aligned_by_date(panel):
    x, y = panel[:, :2]
    windows = np.vstack([sliding_window_view(series, 10) for series in x])
    X = Paths(windows[..., None], np.tile(sliding_window_view(DATES, 10), (2, 1)))
    result = run_backtest(DummyRegressor(), X, y[:, 9:].ravel(), **SCHEDULE, horizon=HORIZON)
    first_forecasts = result.forecasts.query("time == @DATES[209]")
    assert_allclose(first_forecasts["prediction"], [y[:, 9 : 210 - HORIZON].mean()] * 2)
    assert_allclose(first_forecasts["last_value"], y[:, 209 - HORIZON])


def test_classifier_is_scored_by_accuracy_and_drawn(panel):
    x, y = panel[:, 0]
    classes = np.where(y > 0, "up", "down").astype(object)
    classes[-HORIZON:] = np.nan
    result = run_backtest(SignatureClassifier(1, causal=True), x, classes, **SCHEDULE, horizon=3)
    assert_array_equal(result.forecasts["last_value"], classes[200 - HORIZON : -HORIZON])
    is_correct = result.forecasts["prediction"][:-HORIZON] == classes[200:-HORIZON]
    assert result.scores["accuracy"]["model"] == pytest.approx(is_correct.mean())
    assert result.scores["accuracy"]["model"] > result.scores["accuracy"]["mean"]
    assert plot.backtest(result, ax=Figure().subplots()).get_title().startswith("accuracy: model")


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ({"initial_window": 500}, "no label to forecast in 500 steps"),
        ({"refit_interval": 0}, "refit_interval"),
        ({"horizon": 300}, "No label is known by step 200"),
        ({"level": 0.999}, "needs 999 labels"),
        ({"level": 2}, "between 0 and 1"),
        ({"y": np.zeros(499)}, "each of the 500 points"),
    ],
)
def test_invalid_arguments_are_named(panel, arguments, pattern):
    estimator, x, y = build_case("series", *panel)
    with pytest.raises(InputError, match=pattern):
        run_backtest(estimator, x, **{"y": y} | SCHEDULE | arguments)


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, lambda X: Paths(X[..., None])])
def test_time_blocks_split_a_table_of_windows_by_row(panel, convert):
    _, X, y = build_case("windows", *panel)
    model, splitter = SignatureRegressor(1), TimeBlocks(3, gap=HORIZON, forward=True)
    scores = cross_val_score(model, convert(X), y, cv=splitter)
    last_fit = model.fit(X[: 375 - HORIZON], y[: 375 - HORIZON])
    assert scores[-1] == pytest.approx(last_fit.score(X[375:], y[375:]))
    search = GridSearchCV(model, {"depth": [1]}, cv=splitter).fit(convert(X), y)
    assert search.best_score_ == pytest.approx(scores.mean())


def test_time_blocks_on_causal_series_point_to_run_backtest(panel):
    (x, y), model = panel, SignatureRegressor(1, causal=True)
    for X, labels in [(x[0], y[0]), (x[:1], y[:1]), (Paths(x[:1, :, None]), y[:1]), (x, y)]:
        with pytest.raises(InputError, match="run_backtest"):
            cross_val_score(model, X, labels, cv=TimeBlocks(2))
        with pytest.raises(InputError, match="run_backtest"):
            GridSearchCV(model, {"depth": [1]}, cv=TimeBlocks(2)).fit(X, labels)


def test_command_equals_run_backtest(panel, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    estimator, X, y = build_case("panel", *panel)
    columns = {"name": X.ids.repeat(X.lengths), "$day": X.times, "x": X.values[:, 0]}
    pd.DataFrame(columns | {"y": np.concatenate(y)}).to_csv("panel.csv", index=False)
    command = (
        "backtest panel.csv --id name --time $day --target y --causal --model signature --depth 1 "
        "--initial-window 200 --refit-interval 100 --horizon 3 --interval 0.9"
    )
    result = CliRunner().invoke(app, f"{command} -o out.csv --plot out.png --json".split())
    expected = run_backtest(estimator, X, y, **SCHEDULE, horizon=HORIZON, level=0.9)
    summary = json.loads(result.stdout)
    assert summary["model"]["rmse"] == pytest.approx(expected.scores["rmse"]["model"])
    assert summary["intervals"]["coverage"] == pytest.approx(expected.coverage)
    table = pd.read_csv("out.csv")
    assert list(table)[:4] == ["name", "$day", "actual", "prediction"]
    assert_allclose(table["upper"], expected.forecasts["upper"])
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    refused = CliRunner().invoke(app, f"{command} --initial-window 900".split())
    assert "Error: --initial-window 900 leaves no label" in refused.stderr
