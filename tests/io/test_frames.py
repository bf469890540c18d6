import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pathlearn import read_frame
from pathlearn.errors import InputError


@pytest.fixture
def long_frame():
    return pd.DataFrame(
        {
            "id": ["7", "007", "7", "007", "7"],
            "t": [2, 1, 0, 0, 1],
            "x": [12.0, 21, 10, 20, 11],
            "age": [30, 40, 30, np.nan, 30],
            "y": [1.0, 2, 1, 2, 1],
        }
    )


def read_with_roles(frame, **arguments):
    return read_frame(
        frame, **{"id": "id", "time": "t", "target": "y", "static": "age", **arguments}
    )


def test_rows_are_sorted_within_each_id(long_frame):
    original = long_frame.copy()
    for frame in (long_frame, long_frame.set_index(["id", "t"])):
        paths, y = read_with_roles(frame)
        assert list(paths.ids) == ["7", "007"]
        assert_array_equal(paths.values[:, 0], [10, 11, 12, 20, 21])
        assert_array_equal(paths.static, [[30], [40]])
        assert_array_equal(y, [1, 2])
        assert paths.channels == ("x",)
    pd.testing.assert_frame_equal(long_frame, original)


def test_causal_target_has_a_value_at_each_point(long_frame):
    _, y = read_with_roles(long_frame.assign(y=long_frame["x"] * 2))
    assert [list(targets) for targets in y] == [[20, 22, 24], [40, 42]]
    assert [
        targets.shape for targets in read_with_roles(long_frame, causal=True, target=["y"])[1]
    ] == [(3, 1), (2, 1)]


def test_class_labels_remain_strings(long_frame):
    assert list(read_with_roles(long_frame.assign(y=["a", "B", "a", "B", None]))[1]) == ["a", "B"]


def test_rows_with_equal_times_are_merged_unless_they_conflict():
    frame = pd.DataFrame({"t": [0, 0, 1], "a": [1, np.nan, 3], "b": [np.nan, 2, 4]})
    assert_array_equal(read_frame(frame, time="t")[0][0], [[1, 2], [3, 4]])
    with pytest.raises(
        InputError, match=r"'a' has the conflicting values \[1, 5\] in row 0 and row 1"
    ):
        read_frame(frame.assign(a=[1, 5, 3]), time="t")


def test_date_strings_are_parsed_unless_ambiguous():
    frame = pd.DataFrame({"day": ["2024-02-03", "2024-02-01"], "x": [2, 1], "y": [np.nan, 5]})
    paths, y = read_frame(frame, time="day", target="y")
    assert_array_equal(paths.clock(), [0, 2])
    assert_array_equal(y, [[5, np.nan]])
    ambiguous = frame.assign(day=["03/02/2024", "01/02/2024"])
    with pytest.raises(InputError, match="date_format"):
        read_frame(ambiguous, time="day")
    assert_array_equal(read_frame(ambiguous, time="day", date_format="%d/%m/%Y")[0].clock(), [0, 2])


def test_numbered_columns_are_sorted_and_grouped_by_stem():
    frame = pd.DataFrame(
        {"fat": [1, 2], "water": [9, 9], "a10": [3, 6], "a1": [1, 4], "a2": [2, 5]}
    )
    paths, y = read_frame(frame, target="fat")
    assert_array_equal(np.asarray(paths)[..., 0], [[1, 2, 3], [4, 5, 6]])
    assert_array_equal(paths.shared_clock(), [1, 2, 10])
    assert_array_equal(y, [1, 2])
    two_channel_frame = frame.assign(b1=0, b2=0, b10=0)
    assert read_frame(two_channel_frame, target="fat")[0].channels == ("a", "b")
    with pytest.raises(InputError, match="different positions"):
        read_frame(two_channel_frame.assign(b11=0))


@pytest.mark.parametrize(
    ("overrides", "arguments", "message"),
    [
        ({}, {"time": "when"}, "no column 'when'"),
        ({}, {"channels": ["x", "y"]}, "'y' is specified twice"),
        ({"x": [1, 2, "3x", 4, 5]}, {}, "'x' contains '3x' in row 2"),
        ({"t": [0, np.nan, 1, 2, 3]}, {}, "'t' is empty in row 1"),
        ({"age": [1, 2, 3, 4, 5]}, {}, "id 7.*constant along a path"),
        ({"y": [1, 2, 3, 4, 5]}, {"causal": False}, "causal=True"),
    ],
)
def test_invalid_columns_are_rejected(long_frame, overrides, arguments, message):
    with pytest.raises(InputError, match=message):
        read_with_roles(long_frame.assign(**overrides), **arguments)


def test_result_does_not_share_memory_with_the_frame():
    frame = pd.DataFrame({"t": [0.0, 1], "x": [2.0, 3], "y": [4.0, 5]})
    X, y = read_frame(frame, time="t", target="y")
    frame.iloc[0] = -9.0
    assert (X.times[0], X.values[0, 0], y[0, 0]) == (0, 2, 4)
