"""Times in any spelling give the true order and the true steps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pathlearn import Paths, read_file, read_frame
from pathlearn.errors import InputError

MONTHS = np.array(["2023-11", "2023-12", "2024-01"], "M8[D]")


def format_series(header, times):
    return f"{header},x\n" + "".join(f"{time},{index}.5\n" for index, time in enumerate(times))


@pytest.mark.parametrize(
    ("header", "times", "expected"),
    [
        ("t", [202311, 202312, 202401], MONTHS),
        ("t", [2023.11, 2023.12, 2024.01], MONTHS),
        ("date", [45231, 45261, 45292], MONTHS),
        ("t", ["2023-11", "2023-12", "2024-01"], MONTHS),
        ("t", ["2023M11", "2023M12", "2024M01"], MONTHS),
        ("t", ["11/2023", "12/2023", "01/2024"], MONTHS),
        ("t", ["Nov-23", "Dec-23", "Jan-24"], MONTHS),
        ("year,month", ["2023,11", "2023,12", "2024,1"], MONTHS),
        ("Month,Year", ["Nov,2023", "December,2023", "jan,2024"], MONTHS),
        ("t", ["2023Q4", "2024Q1"], ["2023-10-01", "2024-01-01"]),
        ("t", [20233, 20234, 20241], ["2023-07-01", "2023-10-01", "2024-01-01"]),
        ("t", ["Q4 2023", "Q1 2024"], ["2023-10-01", "2024-01-01"]),
        ("t", ["2020-W53", "2021-W01"], ["2020-12-28", "2021-01-04"]),
        ("t", [2024013123, 2024020100], ["2024-01-31T23", "2024-02-01T00"]),
        ("year,month,day,hour", ["2024,2,29,23", "2024,3,1,1"], ["2024-02-29T23", "2024-03-01T01"]),
        ("year,doy", ["2023,365", "2024,1"], ["2023-12-31", "2024-01-01"]),
        (
            "d,c",
            ["2024-03-04,11:30 PM", "2024-03-05,1:00 AM"],
            ["2024-03-04T23:30", "2024-03-05T01:00"],
        ),
        ("t", ["01-Jan-65", "01-Jan-68", "01-Jan-72"], ["1965", "1968", "1972"]),
        ("t", ["31-Dec-99", "01-Jan-00"], ["1999-12-31", "2000-01-01"]),
    ],
)
def test_calendar_times_become_dates(read_text, header, times, expected):
    X, _ = read_text(format_series(header, times), time=header.split(","))
    assert_array_equal(X.times, np.array(expected, "M8[s]"))
    assert_array_equal(X.values[:, 0], np.arange(len(times)) + 0.5)


def test_numbers_that_only_resemble_periods_stay_numbers(read_text):
    for times in ([200011, 200012, 200013], [2023.0, 2023.0833, 2023.1667], [1900, 1902, 1904]):
        assert_array_equal(read_text(format_series("t", times), time="t")[0].times, times)
    X, _ = read_text(format_series("t", [202311, 202312]), time="t", date_format="number")
    assert_array_equal(X.times, [202311, 202312])


def test_year_first_dates_are_not_read_as_one_day_of_many_years(read_text):
    content = format_series("t", ["21-03-04", "21-03-05", "21-03-06"])
    with pytest.raises(InputError, match="%y-%m-%d"):
        read_text(content, time="t")
    assert_array_equal(read_text(content, time="t", date_format="%y-%m-%d")[0].clock(), [0, 1, 2])


@pytest.mark.parametrize("name", ["Date", "Time"])
def test_date_and_time_of_day_are_combined_if_either_is_named(read_text, name):
    times = ["2024-03-04,06:00:00", "2024-03-04,18:00:00", "2024-03-06,00:00:00"]
    assert_allclose(
        read_text(format_series("Date,Time", times), time=name)[0].clock(), [0, 0.5, 1.75]
    )


@pytest.mark.parametrize("step", [1, -1])
def test_times_of_day_run_past_midnight(read_text, step):
    X, _ = read_text(format_series("t", ["23:58", "23:59", "00:00", "00:02"][::step]), time="t")
    assert_allclose(1440 * X.clock("start"), [0, 1, 2, 4])
    assert_array_equal(X.values[:, 0], [0.5, 1.5, 2.5, 3.5][::step])


def test_nanosecond_stamps_keep_their_digits(read_text, tmp_path):
    stamps = 1_700_000_000_123_456_789 + np.array([0, 1, 7])
    frame = pd.DataFrame({"t": stamps, "x": [0.5, 1.5, 2.5]})
    frame.to_parquet(tmp_path / "data.parquet")
    seconds = [f"{stamp // 10**9}.{stamp % 10**9}" for stamp in stamps]
    for X in (
        read_text(frame.to_csv(index=False), time="t")[0],
        read_text(format_series("t", seconds), time="t")[0],
        read_file(tmp_path / "data.parquet", time="t")[0],
        read_frame(frame, time="t")[0],
        Paths(frame["x"], stamps),
    ):
        assert_array_equal(X.clock(), [0, 1, 7])


@pytest.mark.parametrize(("rule", "expected"), [("first", 2), ("last", 4), ("mean", 3)])
@pytest.mark.parametrize("step", [1, -1])
def test_duplicate_times_follow_the_rule(rule, expected, step):
    frame = pd.DataFrame({"t": [0, 1, 1, 1, 2], "x": [1, 2, 4, np.nan, 5]})[::step]
    X, _ = read_frame(frame, time="t", duplicate_times=rule)
    assert_array_equal(X.values[:, 0], [1, expected, 5])


def test_index_gives_the_times_and_the_ids():
    dates = pd.date_range("2024", periods=3)
    frame = pd.DataFrame({"x": [3.0, 2, 1], "y": [30.0, 20, 10]}, dates[::-1])
    X, y = read_frame(frame, target="y")
    assert (X[0].ravel().tolist(), y.tolist()) == ([1, 2, 3], [[10, 20, 30]])
    assert_array_equal(X.times, dates)
    X, _ = read_frame(pd.concat({"b": frame, "a": 2 * frame}))
    assert X.ids.tolist() == ["b", "a"]
    assert_array_equal(X[1][:, 0], [2, 4, 6])
