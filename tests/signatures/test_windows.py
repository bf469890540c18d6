import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pathlearn import (
    OnlineSignature,
    Paths,
    augment,
    dyadic_signature,
    expanding_signature,
    log_signature,
    signature,
    sliding_signature,
)


@pytest.mark.parametrize(("window", "step"), [(2, 1), (7, 3), (60, 1), (200, 7)])
def test_sliding_signature_matches_signature_of_each_window(generate_walks, window, step):
    X = generate_walks([500, 1, 61, 230], channels=2)
    for x, rows in zip(X, sliding_signature(X, 3, window, step=step), strict=True):
        starts = range(0, len(x) - window + 1, step)
        expected = [signature(x[start : start + window], 3) for start in starts]
        assert_allclose(rows, np.reshape(expected, (-1, 14)), atol=1e-12)


def test_sliding_signature_is_accurate_after_large_increment(generate_walks):
    assert_allclose(sliding_signature([0, 1e5, 1e5 + 1], 4, 2)[-1], [1, 1 / 2, 1 / 6, 1 / 24])
    x = np.vstack([[0, 0], 1e5 + generate_walks(1, 999, 2)[0]])
    assert_allclose(sliding_signature(x, 4, 300)[1], signature(x[1:301], 4), atol=1e-14)


def test_duration_selects_points_by_time(generate_walks, rng):
    days = np.cumsum(rng.choice([1, 2, 300], 400, p=[0.6, 0.39, 0.01]))
    x = generate_walks(1, 400, 2)[0]
    dates = np.datetime64("2020-01-01") + days
    rows = sliding_signature(Paths([x], dates), 2, duration=pd.Timedelta(days=200), add_time=True)
    augmented = np.column_stack([days, x])
    expected = [signature(augmented[(days >= day - 200) & (days <= day)], 2) for day in days[1:]]
    assert_allclose(rows[0], expected, atol=1e-9)


def test_expanding_signature_matches_strided_stream(generate_walks):
    X = generate_walks(3, 20, 2).astype(np.float32)
    rows = expanding_signature(X, 3, step=4, basis="brackets", add_time=True)
    assert rows.dtype == np.float32
    assert_allclose(rows, log_signature(X, 3, stream=True, add_time=True)[:, 3::4], atol=1e-5)


def test_dyadic_signature_splits_paths_by_time(generate_walks, rng):
    X = generate_walks([1, 2, 12, 30], channels=2)
    times = [3 + np.sort(rng.random(len(x))) for x in X]
    for x, t, rows in zip(X, times, dyadic_signature(Paths(X, times), 3, 3), strict=True):
        intervals = [
            interval
            for interval_count in (1, 2, 4)
            for interval in pairwise(np.linspace(t[0], t[-1], interval_count + 1))
        ]
        for row, (start, end) in zip(rows, intervals, strict=True):
            clipped_times = np.clip(t, start, end)
            subpath = np.transpose([np.interp(clipped_times, t, channel) for channel in x.T])
            assert_allclose(row, signature(subpath, 3), atol=1e-12)


@pytest.mark.parametrize("window", [None, 2, 9])
def test_online_signature_matches_batch_signature(generate_walks, rng, window):
    x = generate_walks(1, 80, 2)[0]
    online = OnlineSignature(3, window)
    point_count = 0
    while point_count < 70:
        batch_size = rng.choice([1, 1, 1, 3, 10])
        batch = x[point_count : point_count + batch_size]
        actual = online.update(batch[0] if batch_size == 1 else batch)
        point_count += batch_size
        start = 0 if window is None else max(0, point_count - window)
        assert_allclose(actual, signature(x[start:point_count], 3), atol=1e-12)
        with pytest.raises(ValueError, match="NaN"):
            online.update([0, np.nan])
        online = pickle.loads(pickle.dumps(online))
    assert online.n_points == point_count
    with pytest.raises(ValueError, match="3 channels, but earlier points had 2"):
        online.update([1, 2, 3])


def test_augment_matches_closed_forms(generate_walks):
    paths = Paths([[1, np.nan, 2], [5.0]], static=[7, 8], channels=["r"])
    augmented = augment(paths, cumsum=True, counts=True, time=True, basepoint=True)
    assert augmented.channels == ("time", "r", "r_count")
    assert_array_equal(augmented[0], [[0, 0, 0], [0, 1, 1], [0.5, np.nan, 1], [1, 3, 2]])
    assert_array_equal(augmented[1], [[0, 0, 0], [0, 5, 1]])
    assert_array_equal(augmented.static, [[7], [8]])
    X = generate_walks([9, 1, 4])
    areas = log_signature(augment(X, lead_lag=True), 2)[:, 2]
    assert_allclose(areas, [np.square(np.diff(x[:, 0])).sum() / 2 for x in X])


@pytest.mark.parametrize("channels", [1, 3, 4, 9])
@pytest.mark.parametrize("lead_lag", [False, True])
def test_augment_matches_reference_loop(generate_walks, channels, lead_lag):
    X = generate_walks([1, 2, 7, 1], channels=channels)
    augmented = augment(X, time=True, basepoint=True, lead_lag=lead_lag)
    for x, actual in zip(X, augmented, strict=True):
        t = np.linspace(0, 1, len(x))
        half_steps = range(0, 2 * len(x) - 1, 1 if lead_lag else 2)
        rows = [[t[k // 2], *x[(k + 1) // 2], *(x[k // 2] if lead_lag else ())] for k in half_steps]
        assert_allclose(actual, [np.zeros(len(rows[0])), *rows])
