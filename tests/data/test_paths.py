import pickle

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import train_test_split

from pathlearn import Paths
from pathlearn.errors import InputError


def test_indexing_keeps_times_and_metadata_aligned(generate_walks):
    X = generate_walks([3, 5, 2, 4], channels=2)
    times = [10 * index + np.arange(len(x)) for index, x in enumerate(X)]
    static = pd.DataFrame({"age": [0, 1, 2, 3]})
    paths = Paths(X, times, static, channels=["a", "b"], ids=list("wxyz"))
    unpickled = pickle.loads(pickle.dumps(paths))
    train, _, indices, _ = train_test_split(unpickled, range(4), random_state=0)
    assert_array_equal(train.static[:, 0], indices)
    assert_array_equal(train.times, np.concatenate([times[index] for index in indices]))
    assert list(train.ids) == ["wxyz"[index] for index in indices]
    assert train.channels == ("a", "b")
    assert train.static_names == ("age",)
    for actual, index in zip(train, indices, strict=True):
        assert_array_equal(actual, X[index])
    assert_array_equal(paths[-1], X[-1])
    assert paths[paths.lengths > 3].shape == (2, None, 2)
    assert "length=2..5" in repr(paths)


def test_input_array_stays_unmodified_and_writeable():
    X = np.array([[[0.0], [nan], [2]]])
    assert_array_equal(Paths(X).fill(), [[[0], [1], [2]]])
    assert np.isnan(X[0, 1, 0])
    assert X.flags.writeable


def test_data_frame_columns_are_matched_by_name():
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    paths = Paths([frame, frame[["b", "a"]]])
    assert_array_equal(paths, [[[1, 3], [2, 4]], [[1, 3], [2, 4]]])
    assert paths.channels == ("a", "b")


def test_default_clock_spans_the_unit_interval():
    assert_allclose(Paths([[1, 1, 1], [1], [1, 1]]).clock(), [0, 0.5, 1, 0, 0, 1])
    assert_allclose(Paths(np.ones((2, 3, 1))).clock(), [0, 0.5, 1, 0, 0.5, 1])


def test_numeric_clock_is_absolute_by_default():
    paths = Paths([1, 1], [850, 852])
    assert_array_equal(paths.clock(), [850, 852])
    assert_array_equal(paths.clock("start"), [0, 2])


def test_clock_converts_dates_and_durations_to_days():
    dates = pd.to_datetime(["1970-01-03 00:00", "1970-01-04 12:00"])
    for times in (
        dates,
        dates.as_unit("ns"),
        dates.tz_localize("UTC"),
        list(dates.to_pydatetime()),
    ):
        assert_array_equal(Paths([1, 1], times).clock(), [0, 1.5])
        assert_array_equal(Paths([1, 1], times).clock("absolute"), [2, 3.5])
    assert_array_equal(Paths([1, 1], dates - dates[0]).clock(), [0, 1.5])


def test_fill_uses_only_observations_of_the_same_path():
    paths = Paths([[nan, 1, nan, 4, nan], [nan, nan], [nan, 7]], [[0, 1, 2, 4, 5], [0, 1], [0, 1]])
    assert_allclose(paths.fill(value=-1).values[:, 0], [1, 1, 2, 4, 4, -1, -1, 7, 7])
    assert_allclose(paths.fill("forward", -1).values[:, 0], [-1, 1, 1, 4, 4, -1, -1, -1, 7])
    with pytest.raises(InputError, match=r"sample 1.*value="):
        paths.fill()


def test_masked_values_are_treated_as_missing():
    assert_array_equal(Paths(np.ma.masked_equal([1, -9999, 3], -9999)).fill()[0][:, 0], [1, 2, 3])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"times": [[0, 1, 2], [0, 2, 1]]}, "times decrease in sample 1.*at point 2.*Sort"),
        ({"times": [0, 1, 1]}, "times repeat in sample 0"),
        ({"times": [0, nan, 1]}, "sample 0 has the timestamp nan at point 1"),
        ({"times": [0, 1]}, "2 timestamps for sample 0"),
        ({"times": [[0, 1, 2], [0, 1]]}, "2 timestamps for sample 1"),
        ({"times": [[0, 1, 2]]}, "1 sequences for 2 paths"),
        ({"times": ["1/2/24", "2/2/24", "3/2/24"]}, "to_datetime"),
        ({"static": [1, 2, 3]}, "static has shape"),
        ({"static": [1, np.inf]}, "static is infinite in sample 1"),
        ({"static": ["m", "f"]}, "static must hold numbers.*Encode"),
        ({"channels": ["a", "b"]}, "channels must be 1 distinct"),
        ({"ids": [1]}, r"ids has shape \(1,\)"),
        ({"values": np.zeros((2, 3))}, r"values\[:, :, None\].*values\[None\]"),
    ],
)
def test_invalid_arguments_raise_input_error(arguments, message):
    with pytest.raises(InputError, match=message):
        Paths(**{"values": np.zeros((2, 3, 1)), **arguments})


@pytest.mark.parametrize(
    "key", [np.s_[..., 0], np.s_[:, -1], np.s_[1, 2:4], np.s_[1:, :3, 1], np.s_[:, -1, 0]]
)
def test_multi_axis_indexing_matches_numpy(generate_walks, key):
    X = generate_walks(3, 6, 2)
    assert_array_equal(Paths(X)[key], X[key])


def test_time_slice_preserves_times_and_covariates(generate_walks):
    X = generate_walks(3, 6, 2)
    sliced = Paths(X, np.arange(6) ** 2, [7, 8, 9])[1:, 1::2]
    assert_array_equal(sliced, X[1:, 1::2])
    assert_array_equal(sliced.shared_clock(), [1, 9, 25])
    assert_array_equal(sliced.static, [[8], [9]])


def test_time_slice_is_relative_to_each_ragged_path(generate_walks):
    X = generate_walks([6, 3], channels=2)
    assert_array_equal(Paths(X)[:, -2:], [X[0][4:6], X[1][1:3]])


@pytest.mark.parametrize("key", [np.s_[:, 4:], np.s_[:, ::-1]])
def test_empty_or_reversed_time_slice_raises_index_error(generate_walks, key):
    paths = Paths(generate_walks([6, 3]))
    with pytest.raises(IndexError, match="positive step and select at least one point"):
        paths[key]
