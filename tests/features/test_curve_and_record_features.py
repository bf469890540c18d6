"""Derivatives of curves and summaries of records, against SciPy and naive loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import savgol_filter

from pathlearn import Paths
from pathlearn.features import record_summaries
from pathlearn.features.record_summaries import RecordSummaries
from pathlearn.features.recordings.curve_derivatives import CurveDerivatives
from pathlearn.features.recordings.sampler import RecordingSampler
from pathlearn.predictors.model import create_query
from pathlearn.preprocessing.preprocessor import InputPreprocessor


def compute_derivatives(X, *settings):
    preprocessor, batch = InputPreprocessor.fit(X, False, "auto")
    sampler = RecordingSampler.from_example(batch.inputs, preprocessor.scalers, 0)
    features = CurveDerivatives(sampler, *settings).compute_features(create_query(batch, 1))
    return features, preprocessor.scalers[0].factor[0]


@pytest.mark.parametrize(("order", "factor"), [(1, 4), (2, 8)])
def test_derivatives_equal_savitzky_golay(order, factor, rng):
    X = rng.normal(size=(5, 40))
    features, _ = compute_derivatives(X, order, 9, 2, True)
    standardized = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    expected = factor * savgol_filter(standardized, 9, 2, deriv=order)[:, 4:-4:2]
    assert_allclose(features, expected, atol=1e-5)


def test_derivatives_on_an_uneven_grid_use_its_positions(rng):
    positions, slopes = np.linspace(1, 2, 41) ** 2, rng.normal(size=4)
    features, factor = compute_derivatives(
        Paths(np.outer(slopes, positions)[..., None], positions), 1, 5, 1, False
    )
    half_window = 2 * np.ptp(positions) / 40
    assert_allclose(features / factor / half_window, np.tile(slopes[:, None], 37), rtol=0.3)
    assert_allclose(features.mean(axis=1) / factor / half_window, slopes, rtol=0.01)


def summarize_naively(values, times, time_scale):
    is_observed = ~np.isnan(values)
    if not is_observed.any():
        return [0, 0, times[-1] - times[0], *[0] * 8]
    x, ages = values[is_observed], times[-1] - times[is_observed]
    weights = np.exp(-ages / time_scale)
    mean = np.average(x, weights=weights)
    std = np.sqrt(np.average((x - mean) ** 2, weights=weights))
    recent = [x[-1], x[-1] - x[-2:][0], ages[-1]]
    return [*recent, weights.sum(), mean, std, x[-1] - mean, x[0], x.min(), x.max(), x[-1] - x[0]]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("block_size", [60, 10_000])
def test_summaries_equal_a_naive_loop(causal, block_size, rng, monkeypatch):
    monkeypatch.setattr(record_summaries, "_FEATURES_PER_BLOCK", block_size)
    values = [
        np.where(rng.random((n, 2)) < [0, 0.6], np.nan, rng.normal(size=(n, 2)))
        for n in (7, 1, 9, 4, 12)
    ]
    times = [np.cumsum(rng.uniform(0.5, 2, len(path))) - 0.5 for path in values]
    preprocessor, batch = InputPreprocessor.fit(Paths(values, times), causal, "absolute")
    scaler = preprocessor.scalers[0]
    actual = RecordSummaries(scaler, np.array([0.3]), True).compute_features(create_query(batch, 1))
    expected = [
        np.concatenate(
            [
                summarize_naively(channel, t[:stop] / scaler.duration, 0.3)
                for channel in ((x[:stop] - scaler.center) * scaler.factor).T
            ]
        )
        for x, t in zip(values, times, strict=True)
        for stop in range(1 if causal else len(x), len(x) + 1)
    ]
    assert_allclose(actual, expected, atol=1e-10)
