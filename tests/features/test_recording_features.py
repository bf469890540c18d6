"""The features of recordings, against plain loops and closed forms."""

from itertools import groupby

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import hilbert
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from pathlearn import FilterBankTransformer, Paths, dyadic_signature
from pathlearn.features.gaussian_kernel import RankKernelFeatures
from pathlearn.features.normalized import RankFeatures, StandardizedFeatures
from pathlearn.features.recordings.causal_filters import CausalFilterFeatures
from pathlearn.features.recordings.filter_bank import FilterBankFeatures
from pathlearn.features.recordings.quantiles import IntervalQuantiles
from pathlearn.features.recordings.sampler import RecordingSampler
from pathlearn.features.recordings.shapelets import ShapeletFeatures
from pathlearn.features.recordings.spectra import SpectralFeatures
from pathlearn.features.recordings.windowed_signatures import WindowedSignatures
from pathlearn.predictors.model import create_query
from pathlearn.preprocessing.preprocessor import InputPreprocessor

TIE_TOLERANCE = 1e-4


def sample_view(X, view="values", keeps_rate=False):
    preprocessor, batch = InputPreprocessor.fit(X, False, "auto")
    sampler = RecordingSampler.from_example(batch.inputs, preprocessor.scalers, 0)
    return sampler.fit_view(batch.inputs, view, keeps_rate)


def list_windows(signal, groups, group):
    """The nine values that a group reads at each position, with zeros past the ends."""
    mixed = groups.channel_weights[group].astype(float) @ signal[groups.channels[group]]
    dilation = groups.dilations[group]
    padded = np.pad(mixed, groups.paddings[group])
    padded = np.pad(padded, (0, max(8 * dilation + 1 - len(padded), 0)))
    return np.array([padded[t::dilation][:9] for t in range(len(padded) - 8 * dilation)])


def pool_naively(responses, thresholds):
    """From responses (points, filters) and thresholds (thresholds, filters)."""
    count = len(responses)
    pools = [
        (responses > responses.max(axis=1, keepdims=True) - TIE_TOLERANCE).mean(axis=0),
        (responses < responses.min(axis=1, keepdims=True) + TIE_TOLERANCE).mean(axis=0),
    ]
    for threshold in thresholds:
        is_above = responses > threshold
        runs = [[len(list(run)) for key, run in groupby(column) if key] for column in is_above.T]
        pools += [
            is_above.mean(axis=0),
            np.maximum(responses - threshold, 0).mean(axis=0),
            (count - np.arange(count)) @ is_above / (is_above.sum(axis=0) + 1) / count,
            [max(lengths, default=0) / count for lengths in runs],
            [len(lengths) / count for lengths in runs],
        ]
    return np.ravel(pools)


@pytest.mark.parametrize(
    ("lengths", "channel_count"), [([40] * 3, 1), ([5] * 3, 2), ([30, 4, 70], 11)]
)
def test_filter_bank_equals_plain_loops(lengths, channel_count, rng):
    X = [rng.normal(size=(length, channel_count)) for length in lengths]
    sampler, signals = sample_view(X, keeps_rate=True)
    assert_array_equal(signals.lengths, lengths)
    features = FilterBankFeatures.fit(sampler, signals, rng, 5, 2)
    bank = features.bank
    assert_array_equal(np.sort(bank.taps, axis=1)[0, :, 0], [-1] * 6 + [2] * 3)
    expected = [
        [
            pool_naively(list_windows(signal[:, :length], bank.groups, group) @ taps, thresholds)
            for group, (taps, thresholds) in enumerate(zip(bank.taps, bank.thresholds, strict=True))
        ]
        for signal, length in zip(signals.values, lengths, strict=True)
    ]
    assert_allclose(features.transform_signals(signals), np.reshape(expected, (3, -1)), atol=1e-5)


@pytest.mark.parametrize("decay", [1.0, 0.8])
def test_causal_shares_are_weighted_means_of_the_past(decay, rng):
    X = [rng.normal(size=(length, 1)) for length in (5000, 20, 30)]
    preprocessor, batch = InputPreprocessor.fit(X, True, "auto")
    scaler = preprocessor.scalers[0]
    features = CausalFilterFeatures.fit(scaler, batch.samples, rng, np.full(2, decay), 1, 16)
    table = features.compute_features(create_query(batch, 1)).reshape(5050, 2, 7, 8)
    bank = features.bank
    for x, actual in zip(X, np.split(table, [5000, 5020]), strict=True):
        values = ((x - scaler.center) * scaler.factor)[:, 0]
        for group, signal in enumerate([values, np.diff(values, prepend=values[0])]):
            dilation = bank.groups.dilations[group]
            points = np.arange(len(x))[:, None] - dilation * np.arange(8, -1, -1)
            gain = bank.groups.channel_weights[group, 0] * (features.gains[0] if group else 1)
            responses = gain * signal[points.clip(0)] @ bank.taps[group]
            is_above = responses > bank.thresholds[group, 0]
            for point in (0, 7, len(x) - 1):
                weights = decay ** np.arange(point, -1, -1)
                expected = np.average(is_above[: point + 1], axis=0, weights=weights)
                assert_allclose(actual[point, group, 2], expected, atol=1e-5)


def test_shapelets_equal_plain_distances(rng):
    sampler, signals = sample_view(rng.normal(size=(4, 37, 2)))
    features = ShapeletFeatures.fit(sampler, signals, rng, 6)
    table = features.transform_signals(signals).reshape(4, 6, 3, 8)
    for signal, actual in zip(signals.values, table, strict=True):
        for group, (distance, position, matches) in enumerate(actual):
            windows = list_windows(signal, features.groups, group)
            if features.is_standardized[group]:
                windows = windows - windows.mean(axis=1, keepdims=True)
                windows /= windows.std(axis=1, keepdims=True) + 1e-3
            squares = cdist(windows, features.shapelets[group].T, "sqeuclidean")
            assert_allclose(distance**2, squares.min(axis=0) + TIE_TOLERANCE, atol=1e-4)
            assert_allclose(position, squares.argmin(axis=0) / len(windows), atol=1e-6)
            assert_allclose(matches, (squares < features.thresholds[group]).mean(axis=0), atol=1e-6)
    # Each shapelet is a window of some path.
    assert_allclose(table[:, :, 0].min(axis=0), TIE_TOLERANCE**0.5, atol=3e-3)


def test_views_have_their_formulas_and_unit_power(rng):
    X = rng.normal(size=(5, 64, 1)).cumsum(axis=1)
    x = X[:, :, 0] - X.mean()
    views = {
        "values": x,
        "differences": np.diff(x, prepend=x[:, :1]),
        "sums": x.cumsum(axis=1),
        "envelope": np.abs(hilbert(x)),
        "standardized": (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True),
    }
    for view, expected in views.items():
        actual = sample_view(X, view)[1].values[:, 0]
        assert_allclose(actual, expected / np.sqrt(np.mean(expected**2)), atol=1e-5)


def test_constant_rate_gives_points_in_proportion_to_duration():
    times = [np.linspace(0, duration, 21) for duration in (1, 2, 4, 1e9, 2)]
    signals = sample_view(Paths([np.sin(t)[:, None] for t in times], times), keeps_rate=True)[1]
    assert_array_equal(signals.lengths, [11, 21, 41, 81, 21])


def test_first_quantiles_are_order_statistics(rng):
    sampler, signals = sample_view(rng.normal(size=(3, 29, 1)))
    table = IntervalQuantiles.fit(sampler, signals, rng, 3, 1000).transform_signals(signals)
    ordered = np.sort(signals.values[:, 0])
    expected = ordered[:, ::4] - np.outer(ordered[:, 14], [0, 1] * 4)
    assert_allclose(table[:, :8], expected, atol=1e-6)


def test_spectral_features_begin_with_the_autocorrelation(rng):
    sampler, signals = sample_view(rng.normal(size=(3, 50, 1)).cumsum(axis=1))
    table = SpectralFeatures.fit(sampler, signals, rng, 5, 1000).transform_signals(signals)
    x = signals.values[:, 0] - signals.values.mean(axis=2)
    for lag in (1, 2, 3):
        expected = (x[:, lag:] * x[:, :-lag]).sum(axis=1) / (x**2).sum(axis=1)
        assert_allclose(table[:, lag - 1], expected, atol=1e-5)


def test_summaries_of_many_channels_stay_within_their_limit(rng):
    sampler, signals = sample_view(rng.normal(size=(3, 40, 30)))
    features = WindowedSignatures.fit(sampler, signals, rng, 4, 200)
    paths = signals.values[:, features.channels].mT.astype(float)
    expected = dyadic_signature(paths, 2, features.level_count, basis="words", add_time=True)
    assert features.feature_count <= 200
    assert_allclose(features.transform_signals(signals)[:, :-1], expected[:, 0], atol=1e-5)


def test_normalized_features_and_their_kernel(rng):
    table = rng.lognormal(size=(9, 4)).astype(np.float32)
    weights = rng.uniform(size=9)
    mean = np.average(table, axis=0, weights=weights)
    std = np.sqrt(np.average((table - mean) ** 2, axis=0, weights=weights))
    standardized = StandardizedFeatures.fit(None, table, weights, 1.5).transform_rows(table)
    assert_allclose(standardized, ((table - mean) / std).clip(-1.5, 1.5), atol=1e-5)
    rank_features = RankFeatures.fit(None, table)
    ranks = rank_features.transform_rows(table)
    assert_allclose(ranks, (rankdata(table, axis=0) - 1) / 8, atol=1e-3)
    squares = cdist(ranks, ranks, "sqeuclidean")
    kernel = RankKernelFeatures.fit(rank_features, ranks, 2.0)
    assert_allclose(kernel.transform_rows(ranks), np.exp(-2 * squares / squares.mean()), atol=0.01)


def test_transformer_names_its_columns_and_ignores_resolution(rng):
    frequencies = rng.uniform(2, 6, size=(12, 1))
    coarse, fine = (np.sin(frequencies * np.linspace(0, 6, count)) for count in (100, 298))
    static = rng.normal(size=12)
    transformer = FilterBankTransformer(3, threshold_count=2, random_state=0)
    table = transformer.fit_transform(Paths(coarse[..., None], static=static, static_names=["age"]))
    names = transformer.get_feature_names_out()
    assert table.shape == (12, 24 * 3 * 12 + 1) == (12, len(set(names)))
    assert list(names[[0, 17, 96, -1]]) == [
        "values/0/largest",
        "values/1/share0",
        "values/8/largest",
        "age",
    ]
    fine_table = transformer.transform(Paths(fine[..., None], static=static, static_names=["age"]))
    assert np.abs(fine_table - table).mean() < 0.1 * np.abs(table - table.mean(axis=0)).mean()
