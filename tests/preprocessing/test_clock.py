"""Time counts from each path's start when the paths lie on separate stretches of the clock."""

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pathlearn import (
    FNNRegressor,
    Paths,
    SignatureClassifier,
    SignatureRegressor,
    SignatureTransformer,
    read_frame,
)

UNIT_TIMES = np.linspace(0, 1, 20)


def preprocess(X_train, X, time_origin="auto"):
    transformer = SignatureTransformer(time_origin=time_origin).fit(X_train)
    return transformer.get_preprocessor().transform(X).samples


@pytest.mark.parametrize(
    ("origin", "second"),
    [(1.7e9, 1), (1.7e12, 1e3), (1.7e18, 1e9), (45_000, 1 / 86_400), (0, 1)],
    ids=["seconds", "milliseconds", "nanoseconds", "serial days", "uptime"],
)
def test_time_of_recording_does_not_leak_the_label(rng, origin, second):
    def generate_recordings(labels, first_second):
        values = rng.normal(size=(60, 20)) + 3 * labels[:, None] * UNIT_TIMES
        seconds = first_second + 600 * np.arange(60)[:, None] + np.arange(20)
        return Paths(values[..., None], origin + second * seconds)

    y_train, y_test = np.arange(60) // 30, np.arange(60) % 2
    model = SignatureClassifier(2).fit(generate_recordings(y_train, 0), y_train)
    assert model.score(generate_recordings(y_test, 86_400), y_test) > 0.9


@pytest.mark.parametrize(
    ("starts", "is_separate"),
    [
        ([0, 1], True),
        (np.arange(30) * 0.2, True),
        (1.7e9 + np.linspace(0, 0.5, 30), True),
        (np.linspace(0, 1, 30), False),
        (np.full(30, 850), False),
    ],
)
def test_only_separate_stretches_lose_their_origin(generate_walks, starts, is_separate):
    X = Paths(generate_walks(len(starts)), np.add.outer(starts, UNIT_TIMES))
    assert_array_equal(preprocess(X, X).times, X.clock("start" if is_separate else "absolute"))
    assert_array_equal(preprocess(X, X, "absolute").times, X.times)


def test_options_that_start_in_mid_life_keep_their_origin(generate_walks, rng):
    times = [UNIT_TIMES[first:] for first in rng.integers(0, 19, 200)]
    X = Paths(generate_walks(list(map(len, times))), times)
    model = SignatureRegressor(2, causal=True).fit(X, [1 - t for t in times])
    assert_allclose(
        model.predict(Paths(np.zeros(5), UNIT_TIMES[15:]))[0], 1 - UNIT_TIMES[15:], atol=1e-3
    )


@pytest.mark.parametrize("shift", [1, 100, 1.7e9])
@pytest.mark.parametrize(
    "model",
    [SignatureRegressor(3, causal=True), FNNRegressor(causal=True, solver="random")],
    ids=["linear", "network"],
)
def test_causal_path_after_the_training_clock_restarts(generate_walks, model, shift):
    values = generate_walks(60)
    model.fit(Paths(values, UNIT_TIMES), values[..., 0] * UNIT_TIMES)
    expected = model.predict(Paths(values[:2], UNIT_TIMES))
    mixed_times = [UNIT_TIMES + shift, UNIT_TIMES]
    assert_allclose(model.predict(Paths(values[:2], mixed_times)), expected, atol=1e-4)
    if isinstance(model, FNNRegressor):
        state = model.start(Paths(values[:1, :1], mixed_times[0][:1]))
        stepped = list(map(state.step, mixed_times[0][1:], values[0, 1:], strict=True))
        assert_allclose(stepped, expected[0, 1:], atol=1e-4)


def test_streamed_fit_decides_on_all_parts(generate_walks):
    """The paths of each part share their stretch of the clock."""
    values = generate_walks(40)
    y = values[:, :, 0].mean(axis=1)
    times = 1000.0 * (np.arange(40) // 10)[:, None] + np.arange(20)
    columns = {"id": np.arange(40).repeat(20), "t": times.ravel(), "x": values.ravel()}
    frame = dd.from_dict({**columns, "y": y.repeat(20)}, npartitions=4)
    model = SignatureRegressor(2).fit(*read_frame(frame, id="id", time="t", target="y"))
    expected = SignatureRegressor(2).fit(Paths(values, np.arange(20)), y).predict(values)
    assert_allclose(model.predict(Paths(values, times + 1e6)), expected, atol=1e-4)


def test_partial_fit_restarts_later_batches(generate_walks):
    model = SignatureRegressor(2)
    for day in range(5):
        values = generate_walks(20)
        X = Paths(values, 10 * day + UNIT_TIMES)
        model.partial_fit(X, np.trapezoid(values[..., 0], UNIT_TIMES))
    assert (
        model.score(Paths(values, 500 + UNIT_TIMES), np.trapezoid(values[..., 0], UNIT_TIMES))
        > 0.999
    )
