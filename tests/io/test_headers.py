"""Headers that are absent, have several lines, or hold positions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pathlearn import read_frame
from pathlearn.errors import InputError


def format_rows(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("delimiter", [",", "\t", "  "])
@pytest.mark.parametrize("is_increasing", [False, True])
def test_file_without_a_header_keeps_every_row(read_text, rng, delimiter, is_increasing):
    values = rng.normal(size=(6, 7)).round(4)
    values = np.abs(values).cumsum(axis=1) if is_increasing else values
    X, y = read_text(format_rows(values, delimiter))
    assert_array_equal(np.asarray(X)[..., 0], values)
    assert y is None


def test_label_before_each_curve_is_the_target(read_text, rng):
    values, labels = rng.normal(size=(12, 9)).round(4), np.arange(12) % 3
    content = format_rows(np.c_[labels, values], "\t")
    with pytest.warns(UserWarning, match="first column is read as the target"):
        detected = read_text(content)
    for X, y in (
        detected,
        read_text(content, target=0),
        read_text(content, header=False, target=0),
    ):
        assert_array_equal(np.asarray(X)[..., 0], values)
        assert_array_equal(y, labels)
    assert_array_equal(read_text(content, target=-1)[1], values[:, -1])


def test_first_row_with_gaps_is_not_a_title(read_text):
    X, _ = read_text("0.5,,,0.25,0.1\n0.2,0.7,0.1,0.9,0.3\n0.8,0.1,0.4,0.2,0.6\n")
    assert_array_equal(X[0][:, 0], [0.5, np.nan, np.nan, 0.25, 0.1])


def test_positions_are_a_header_and_an_ambiguous_row_is_refused(read_text):
    assert_array_equal(read_text("9,6,3\n0.1,0.3,0.2\n0.5,0.2,0.4\n")[0].shared_clock(), [3, 6, 9])
    content = "1,2,3\n2,4,6\n3,6,9\n"
    with pytest.raises(InputError, match=r"header=True.*header=False"):
        read_text(content)
    assert [len(read_text(content, header=flag)[0]) for flag in (True, False)] == [2, 3]


def test_columns_of_a_long_table_without_a_header_are_given_by_index(read_text):
    X, y = read_text("a,2024-01-02,5.5,1\na,2024-01-01,4.5,1\n", id=0, time=1, target=3)
    assert (X[0].ravel().tolist(), y.tolist()) == ([4.5, 5.5], [1])


@pytest.mark.parametrize(
    ("headers", "positions"),
    [
        ("NIR.980.nm|NIR.990.nm|NIR.1000.nm", [980, 990, 1000]),
        ("X980.5|X990.5|X1000", [980.5, 990.5, 1000]),
        ("4000.5 cm-1|4002 cm-1|4004 cm-1", [4000.5, 4002, 4004]),
        ("4000 1/cm|4002 1/cm|4004 1/cm", [4000, 4002, 4004]),
        ("log(1/R) 998|log(1/R) 1000|log(1/R) 1002", [998, 1000, 1002]),
        ("1,100|1,102|1,104", [1100, 1102, 1104]),
        ("1 100 nm|1 102 nm|1'104 nm", [1100, 1102, 1104]),
        ("998|1.000|1.002", [998, 1000, 1002]),
        ("1.100|1.102|1.104", [1.1, 1.102, 1.104]),
        ("1,100.5|1,101|1,101.5", [1100.5, 1101, 1101.5]),
        ("t-3|t-2|t-1", [-3, -2, -1]),
        ("t-1|t0|t+1", [-1, 0, 1]),
        ("A-1|A-2|A-3", [1, 2, 3]),
        ("x_-1.5|x_0|x_1e1", [-1.5, 0, 10]),
        ("2024-01-30|2024-01-31|2024-02-02", [0, 1, 3]),
        ("00:00|06:00|18:00", [0, 0.25, 0.75]),
    ],
)
def test_position_is_the_number_that_varies(read_text, headers, positions):
    X, y = read_text(f"y|{headers}\n7|0.5|0.25|0.75\n8|1|2|3\n", target="y")
    assert_allclose(X.shared_clock(), positions)
    assert_array_equal(X[0][:, 0], [0.5, 0.25, 0.75])
    assert_array_equal(y, [7, 8])


def test_decimal_commas_make_a_point_in_a_header_a_thousands_mark(read_text):
    X, _ = read_text("y;1.100;1.102;1.104\n7;0,5;0,25;0,75\n", target="y")
    assert_array_equal(X.shared_clock(), [1100, 1102, 1104])


def test_short_group_of_numbered_columns_is_left_out(read_text):
    content = "PC1,PC2,PC3,10,20,30,40,50,60\n9,9,9,1,2,3,4,5,6\n"
    with pytest.warns(UserWarning, match="PC1.*PC3"):
        assert_array_equal(read_text(content)[0][0][:, 0], [1, 2, 3, 4, 5, 6])


@pytest.mark.parametrize(
    ("tickers", "channels"),
    [(["A"], ("Close", "Open")), (["A", "B"], ("Close A", "Close B", "Open A", "Open B"))],
)
def test_two_level_columns_are_flattened(read_text, rng, tickers, channels):
    columns = pd.MultiIndex.from_product([["Close", "Open"], tickers], names=["Price", "Ticker"])
    dates = pd.date_range("2024-01-01", periods=5, name="Date")
    frame = pd.DataFrame(rng.normal(size=(5, len(columns))), dates, columns)
    for X, _ in (read_frame(frame), read_text(frame.to_csv(), time="Date")):
        assert X.channels == channels
        assert_allclose(X[0], frame)
        assert_array_equal(X.times, dates)
    assert_array_equal(read_frame(frame, target=("Close", "A"))[1], [frame["Close", "A"]])


def test_logger_rows_above_and_below_the_header_are_skipped(read_text):
    content = (
        '"TOA5","station","model","serial","os"\n"stamp","volts","temp"\n"TS","V","degC"\n'
        '"","Avg","Smp"\n"2022-05-01 01:00:00",12.5,20\n"2022-05-01 02:00:00",12.25,21\n'
    )
    assert_array_equal(read_text(content, time="stamp")[0][0], [[12.5, 20], [12.25, 21]])


@pytest.mark.parametrize("stray_rows", [[4], [0, 1], [4, 150], [199]])
@pytest.mark.parametrize("ordinary_note", ["ok", '"a, b"', '5" pipe'])
def test_stray_quote_drops_no_row(read_text, stray_rows, ordinary_note):
    notes = ['"big' if row in stray_rows else ordinary_note for row in range(200)]
    content = "id,t,x,note\n" + format_rows(
        [row // 2, row % 2, row, notes[row]] for row in range(200)
    )
    X, _ = read_text(content, id="id", time="t", channels="x")
    assert_array_equal(X.values[:, 0], np.arange(200))


def test_quoted_line_break_stays_in_its_cell(read_text):
    X, y = read_text('t,x,y\n0,1,"two\nlines"\n1,2,"two\nlines"\n', time="t", target="y")
    assert (X.values[:, 0].tolist(), y.tolist()) == ([1, 2], [["two lines"] * 2])


@pytest.mark.parametrize("names", ["Abs,Abs,Abs", "Absorbance,,"])
def test_positions_may_be_on_a_second_header_line(read_text, names):
    X, y = read_text(f"y,{names}\n,900,902,904\n7,0.5,0.25,0.75\n8,1,2,3\n", target="y")
    assert (X.shared_clock().tolist(), y.tolist()) == ([900, 902, 904], [7, 8])


def test_short_first_row_of_numbers_is_not_a_title(read_text):
    with pytest.raises(InputError, match=r"Line 2 .* has 5 cells"):
        read_text("0.5,0.2,0.9\n0.1,0.7,0.3,0.4,0.8\n0.3,0.1,0.2,0.5,0.4\n")
