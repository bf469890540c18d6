import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score, mean_absolute_error, r2_score

from pathlearn import (
    ConformalBands,
    FNNRegressor,
    Paths,
    SignatureClassifier,
    SignatureRegressor,
    load,
    save,
    signature,
    workflow,
)
from pathlearn.errors import InputError, InputTypeError

NOISE_STD = 0.1


@pytest.fixture
def make_data(generate_walks, rng):
    """Return a function that gives paths (samples, 6, 1) and their noisy end values."""

    def generate_samples(sample_count):
        X = generate_walks(sample_count, 6)
        return X, X[:, -1, 0] + NOISE_STD * rng.normal(size=sample_count)

    return generate_samples


def build_long_table(X, y):
    sample_count, length, _ = X.shape
    return pd.DataFrame(
        {
            "id": np.arange(sample_count).repeat(length),
            "t": np.tile(np.arange(length), sample_count),
            "x": X.ravel(),
            "y": y.repeat(length),
        }
    )


def test_fit_model_scores_held_out_samples_and_returns_a_fit_on_all(make_data):
    X, y = make_data(500)
    estimator = SignatureRegressor(1)
    model = workflow.fit_model(estimator, X, y)
    assert_allclose(model.predict(X), SignatureRegressor(1).fit(X, y).predict(X))
    description = workflow.describe_model(model)
    assert description["training data"]["samples"] == 500
    assert description["held-out model"]["rmse"] == pytest.approx(NOISE_STD, rel=0.25)
    assert description["held-out baseline"]["rmse"] == pytest.approx(y.std(), rel=0.25)
    assert workflow.describe_model(estimator) == {"model": "SignatureRegressor"}


def test_held_out_score_does_not_reward_memorizing_groups(generate_walks, rng):
    X = generate_walks(20, 6).repeat(5, axis=0) + 1e-6 * rng.normal(size=(100, 6, 1))
    y = rng.normal(size=20).repeat(5)
    estimator = SignatureRegressor(4, penalty=1e-9)
    leaky, grouped, recognized = (
        workflow.describe_model(workflow.fit_model(estimator, X, y, groups=groups))
        for groups in (np.arange(100), np.arange(20).repeat(5), None)
    )
    assert leaky["held-out model"]["r2"] > 0.9
    assert grouped["held-out model"]["r2"] < 0.5
    assert recognized["held-out model"]["r2"] < 0.5


def test_intervals_have_their_nominal_coverage_after_saving(make_data, tmp_path):
    save(workflow.fit_model(SignatureRegressor(1), *make_data(2_000)), tmp_path / "model")
    X, y = make_data(4_000)
    lower, upper = workflow.predict_interval(load(tmp_path / "model"), X, 0.8)
    assert np.mean((lower < y) & (y < upper)) == pytest.approx(0.8, abs=0.07)


def test_interval_without_calibration_is_the_posterior_interval(make_data):
    X, y = make_data(50)
    model = workflow.fit_model(SignatureRegressor(1), X, y, holdout=0)
    assert "held-out model" not in workflow.describe_model(model)
    mean, std = model.predict(X, return_std=True)
    assert_allclose(workflow.predict_interval(model, X, 0.9), norm.interval(0.9, mean, std))


def test_interval_of_conformal_bands_leaves_their_level_unchanged(make_data):
    X, y = make_data(100)
    bands = ConformalBands(SignatureRegressor(1), 0.9).fit(X, y)
    actual = workflow.predict_interval(bands, X, 0.5)
    assert bands.level == 0.9
    assert_allclose(actual, bands.calibrate(0.5).predict_interval(X))


def test_regression_scores_match_scikit_learn_and_use_the_training_mean(make_data):
    X_train, y_train = make_data(50)
    X, y = make_data(30)
    model = workflow.fit_model(SignatureRegressor(1), X_train, y_train)
    scores = workflow.evaluate_model(model, X, y).compute_scores()
    assert scores["model"]["r2"] == pytest.approx(r2_score(y, model.predict(X)))
    assert scores["model"]["mae"] == pytest.approx(mean_absolute_error(y, model.predict(X)))
    assert scores["baseline"]["mae"] == pytest.approx(np.abs(y - y_train.mean()).mean())


def test_classification_scores_match_scikit_learn(make_data):
    X, values = make_data(100)
    y = np.where(values > 0.5, "high", "low")
    model = workflow.fit_model(SignatureClassifier(1), X, y)
    scores = workflow.evaluate_model(model, X, y).compute_scores()
    expected = balanced_accuracy_score(y, model.predict(X))
    assert scores["model"]["balanced accuracy"] == pytest.approx(expected)
    assert scores["baseline"]["accuracy"] == pytest.approx(np.mean(y == "low"))
    with pytest.raises(InputError, match="probabilities"):
        workflow.predict_interval(model, X)


def test_single_series_without_a_sample_axis_is_scored_on_its_end(rng):
    x = rng.normal(size=300)
    y = 2 * x + NOISE_STD * rng.normal(size=300)
    model = workflow.fit_model(SignatureRegressor(1, causal=True), x, y)
    assert workflow.describe_model(model)["held-out model"]["r2"] > 0.9
    assert workflow.evaluate_model(model, x, y).labeled_count == 300
    lower, upper = workflow.predict_interval(model, x)
    assert lower.shape == upper.shape == y.shape


def test_curve_baseline_is_the_mean_training_curve(generate_walks):
    X = generate_walks(30, 6)
    y = Paths(X.cumsum(axis=1), np.arange(6))
    model = workflow.fit_model(FNNRegressor("integral", 4, max_steps=5, random_state=0), X, y)
    y_baseline = workflow.evaluate_model(model, X[:1], y[:1]).y_baseline
    assert_allclose(y_baseline, X.cumsum(axis=1).mean(axis=0))


def test_file_workflow_reports_through_callbacks_and_prints_nothing(make_data, tmp_path, capfd):
    X, y = make_data(60)
    file = tmp_path / "long.csv"
    build_long_table(X, y).to_csv(file, index=False, sep=";", decimal=",")
    notes = []
    fractions_by_stage = {}
    model = workflow.fit_file(
        workflow.DataSource(file, decimal=","),
        SignatureRegressor(2),
        id="id",
        time="t",
        target="y",
        on_stage=lambda description: fractions_by_stage.setdefault(description, []).append,
        on_note=notes.append,
    )
    assert notes == [f"Read {file}: layout long; samples 60; channels x; lengths 6"]
    assert [fractions[-1] for fractions in fractions_by_stage.values()] == [1] * 6

    paths = Paths(X, np.arange(6))
    [predictions] = workflow.generate_prediction_tables(model, file, interval=0.8)
    assert list(predictions) == ["id", "prediction", "lower", "upper", "outside"]
    assert_allclose(predictions["prediction"], SignatureRegressor(2).fit(paths, y).predict(paths))
    [features] = workflow.generate_feature_tables(file, 2, id="id", time="t", target="y")
    assert_allclose(features.filter(like="S("), signature(paths, 2, add_time=True), atol=1e-12)
    assert capfd.readouterr() == ("", "")


def test_partitioned_data_are_evaluated_over_all_parts(make_data, tmp_path):
    X, y = make_data(4_000)  # A part has at least 10,000 rows.
    table = build_long_table(X, y)
    for index, part in table.groupby(table["id"] // 2_000):
        part.to_parquet(tmp_path / f"{index}.parquet")
    model = workflow.fit_file(tmp_path, "signature", id="id", time="t", target="y", depth=1)
    held_out_rmse = workflow.describe_model(model)["held-out model"]["rmse"]
    assert held_out_rmse == pytest.approx(NOISE_STD, rel=0.15)
    result = workflow.evaluate_file(model, tmp_path)
    assert_allclose(result.overall.y_true[:, 0], y)
    assert result.first_part.labeled_count == len(result.X) < 4_000


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ({"estimator": "forest"}, "estimator"),
        ({"task": "ranking"}, "task"),
        ({"holdout": 1}, "holdout="),
        ({"target": None}, "target=.*target_file="),
        ({"depth": 2}, "depth=.*estimator="),
        ({"estimator": SignatureRegressor(), "depth": 2}, "given by name"),
        ({"estimator": "gp", "causal": True}, 'estimator="signature"'),
    ],
)
def test_fit_file_errors_name_python_arguments(make_data, tmp_path, arguments, pattern):
    build_long_table(*make_data(10)).to_csv(tmp_path / "long.csv", index=False)
    column_arguments = {"id": "id", "time": "t", "target": "y"}
    with pytest.raises(InputError, match=pattern):
        workflow.fit_file(tmp_path / "long.csv", **column_arguments | arguments)


def test_unsupported_models_and_targets_are_rejected(make_data):
    X, y = make_data(20)
    with pytest.raises(InputTypeError, match="Ridge"):
        workflow.fit_model(Ridge(), X, y)
    with pytest.raises(InputTypeError, match="fitted"):
        workflow.evaluate_model(SignatureRegressor(), X, y)
    model = SignatureRegressor(1).fit(X, y)
    with pytest.raises(InputError, match="not numeric"):
        workflow.evaluate_model(model, X, ["a"] * 20)
    with pytest.raises(InputError, match="curves"):
        workflow.evaluate_model(model, X, Paths(X))


def test_posterior_interval_is_unbounded_for_an_empty_channel(make_data):
    X, y = make_data(50)
    model = SignatureRegressor(1).fit(X, y)
    X[0] = np.nan
    lower, upper = workflow.predict_interval(model, X)
    assert np.isinf(upper - lower).tolist() == [True] + [False] * 49


@pytest.mark.filterwarnings("ignore:.*-9999")
def test_sentinel_labels_are_not_scored(make_data):
    X, y = make_data(200)
    y[::25] = -9999
    model = workflow.fit_model(SignatureRegressor(), X, y)
    evaluation = workflow.evaluate_model(model, X, y)
    scores = evaluation.compute_scores()
    assert evaluation.labeled_count == 192
    assert scores["model"]["rmse"] == pytest.approx(NOISE_STD, rel=0.2)
    assert scores["baseline"]["rmse"] == pytest.approx(y[y != -9999].std())
