import numpy as np
import pandas as pd
import polars
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pathlearn import Measures, Paths, read_file, read_frame, read_ts, signature
from pathlearn.errors import InputError

LONG_CSV = """id,day,price,y
007,2024-01-12,1200.5,1
007,2024-01-13,,1
007,2024-02-01,1.25,1
7,2024-01-12,3,2.5
Zoë,2024-01-13,-4,0
"""
ROLES = {"id": "id", "time": "day", "target": "y"}
GERMAN_CSV = LONG_CSV.replace(",", ";").replace(".", ",")


def replace_dates(*replacements):
    text = LONG_CSV
    for iso_date, replacement in zip(
        ("2024-01-12", "2024-01-13", "2024-02-01"), replacements, strict=True
    ):
        text = text.replace(iso_date, replacement)
    return text


def read_content(directory, content, name="data.csv", **options):
    file = directory / name
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_ts(file) if file.suffix == ".ts" else read_file(file, **options)


def assert_matches_long_csv(X, y):
    order = np.argsort(X.ids.astype(str))
    assert X.ids[order].tolist() == ["007", "7", "Zoë"]
    assert_array_equal(X[order].values[:, 0], [1200.5, np.nan, 1.25, 3, -4])
    assert_array_equal(X[order].clock("absolute") - 19734, [0, 1, 20, 0, 1])
    assert_array_equal(y[order], [1, 2.5, 0])


@pytest.mark.parametrize(
    "content",
    [
        LONG_CSV,
        GERMAN_CSV,
        GERMAN_CSV.replace("1200,5", "1.200,5"),
        "sep=;\n" + GERMAN_CSV,
        LONG_CSV.replace("1200.5", '"1,200.5"'),
        LONG_CSV.replace(",", "\t"),
        LONG_CSV.replace(",", " , "),
        LONG_CSV.encode("utf-8-sig"),
        LONG_CSV.encode("utf-16"),
        LONG_CSV.replace("\n", "\r\n").encode("cp1252"),
        LONG_CSV.replace("\n", "\r").rstrip(),
        "Prices, by day\n\n" + LONG_CSV.replace("\n7,", "\n\n,,,\n  \n7,") + "\n\n",
        LONG_CSV.replace("id,day,price,y", " ID,Day ,price,Y"),
        LONG_CSV.replace("\n", ",\n"),
        LONG_CSV.replace(",,", ",NA,"),
        LONG_CSV.replace(",,", ",#N/A,"),
        LONG_CSV.replace(",,", ",#DIV/0!,"),
        LONG_CSV.replace(",,", ",n.d.,"),
        LONG_CSV.replace(",,", ",NA,").replace(",", "   "),
        "# " + LONG_CSV,
        LONG_CSV.replace("y\n", "y\n,,EUR,kg\n", 1),
        LONG_CSV.replace("y\n", "y\n,,-,-\n", 1),
        LONG_CSV.replace("price", '"price\n(EUR)"'),
        LONG_CSV.replace("007,2024-01-13", "007\u00a0,2024-01-13"),
        "id,day,price,y\n"
        + "".join(f"{n},{line}\n" for n, line in enumerate(LONG_CSV.splitlines()[1:])),
        "\n".join([LONG_CSV.splitlines()[0], *LONG_CSV.splitlines()[:0:-1]]),
        replace_dates("12/01/2024", "13/01/2024", "01/02/2024"),
        replace_dates("1/12/24 0:00", "1/13/24 0:00", "2/1/24 0:00"),
        replace_dates("12.01.2024", "13.01.2024", "1.2.2024"),
        replace_dates("12-Jan-24", "13-Jan-24", "1-Feb-24"),
        replace_dates("20240112", "20240113", "20240201"),
    ],
)
def test_csv_dialects_give_the_same_paths(tmp_path, content):
    assert_matches_long_csv(*read_content(tmp_path, content, **ROLES))


def test_xlsx_parquet_and_polars_match_csv(tmp_path):
    (tmp_path / "data.csv").write_bytes(LONG_CSV.encode())
    frame = pd.read_csv(tmp_path / "data.csv", dtype={"id": str}, parse_dates=["day"])
    with pd.ExcelWriter(tmp_path / "data.xlsx") as writer:
        pd.DataFrame({"notes": ["none"]}).to_excel(writer, sheet_name="About")
        frame.to_excel(writer, sheet_name="Data", startrow=2, startcol=1, index=False)
    frame.to_parquet(tmp_path / "data.parquet")
    for name in ("data.xlsx", "data.parquet"):
        assert_matches_long_csv(*read_file(tmp_path / name, **ROLES))
    assert_matches_long_csv(*read_frame(polars.from_pandas(frame), **ROLES))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            replace_dates("02/01/2024", "03/01/2024", "01/02/2024"),
            "day or the month first.*date_format=",
        ),
        (replace_dates("12/01/2024", "13/01/2024", "soon"), "'soon' in line 4"),
        ("Title\n\n" + LONG_CSV.replace(",3,", ",3x,"), "'price' contains '3x' in line 7"),
        (GERMAN_CSV.replace(";3;", ";<0,5;"), "'<0,5' in line 5, which is a limit"),
        ("id,day,price,y\na,1,$5,1\na,2,$6,1\n", "line 2: numbers with a unit"),
        (LONG_CSV.replace(",3,", ",inf,"), "infinite in line 5"),
        (LONG_CSV + "8,2024-01-12,1,2,3\n", "Line 7 .* 5 cells"),
        (LONG_CSV + "8,2024-01-1", "Line 7 .* 2 cells"),
        (LONG_CSV + "7,2024-01-12,4,2.5\n", "conflicting.*line 5 and line 7.*duplicate_times="),
        (LONG_CSV.replace("Zoë", ""), "'id' is empty in line 6"),
        ("id;day;price;y\na;1;1,234;1\na;2;2,500;1\n", "decimals or thousands"),
        (LONG_CSV.replace("day", "when"), "no column 'day'"),
        ("id,day,price,y\n", "a header but no rows"),
        ("", "is empty"),
    ],
)
def test_ambiguous_or_malformed_csv_is_rejected(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, content, **ROLES)


def test_parse_options_resolve_ambiguity(tmp_path):
    content = "id;day;price;y\nЯ;02/01/2024;1,234;1\nЯ;01/02/2024;2,500;1\n".encode("cp1251")
    X, _ = read_content(
        tmp_path, content, **ROLES, decimal=",", date_format="%d/%m/%Y", encoding="cp1251"
    )
    assert X.ids[0] == "Я"
    assert_array_equal(X.values[:, 0], [1.234, 2.5])
    assert X.clock()[1] == 30


def test_date_column_without_a_role_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"contains dates. Pass time='day'"):
        read_content(tmp_path, LONG_CSV, id="id", target="y")


def test_numbered_columns_are_read_as_a_wide_table(tmp_path):
    X, y = read_content(
        tmp_path, "set;fat;water;t0,5;T1;t2\nC;1;9;1,5;2;3\nT;2;8;4;;6\n", target="fat"
    )
    assert_array_equal(np.asarray(X)[..., 0], [[1.5, 2, 3], [4, np.nan, 6]])
    assert_array_equal(X.shared_clock(), [0.5, 1, 2])
    assert_array_equal(y, [1, 2])


def test_wide_row_without_values_or_target_is_rejected(tmp_path):
    with pytest.raises(InputError, match="neither a value nor a target in line 2"):
        read_content(tmp_path, "fat,a1,a2,a3\n-,-,-,-\n1,2,3,4\n", target="fat")


def test_points_layout_returns_measures(tmp_path):
    X, y = read_content(
        tmp_path, "k,a,b,y\nu,1,2,5\nv,3,4,6\nu,5,6,5\n", id="k", target="y", layout="points"
    )
    assert type(X) is Measures
    assert_array_equal(X.lengths, [2, 1])
    assert_array_equal(y, [5, 6])


def test_npz_array_is_read_as_paths(tmp_path, rng):
    values = rng.normal(size=(3, 4, 2))
    np.savez(tmp_path / "data.npz", X=values, y=[1, 2, 3])
    assert_array_equal(read_file(tmp_path / "data.npz")[0], values)


def test_fdatagrid_and_channels_first_layouts_match_paths(rng):
    class FDataGrid:
        data_matrix = rng.normal(size=(3, 4, 2))
        grid_points = (np.array([1.0, 2, 4, 8]),)

    paths = Paths(FDataGrid.data_matrix, [1, 2, 4, 8])
    assert_allclose(signature(FDataGrid(), 2, add_time=True), signature(paths, 2, add_time=True))
    assert_array_equal(Paths.from_channels_first(FDataGrid.data_matrix.swapaxes(1, 2)), paths)
    assert_array_equal(Paths.from_channels_first([path.T for path in paths]), paths)


def test_ts_file_with_numeric_timestamps_and_targets(tmp_path):
    X, y = read_content(
        tmp_path,
        "@timestamps true\n@targetlabel true\n@data\n(0,-1.5),(1,2),(2,3.0e-2):0.5",
        "a.ts",
    )
    assert_array_equal(X.times, [0, 1, 2])
    assert_array_equal(X.values[:, 0], [-1.5, 2, 0.03])
    assert_array_equal(y, [0.5])


def test_ts_channels_are_aligned_by_date(tmp_path):
    header = "% a comment\n@CLASSLABEL True Up down\n@Dimension 2\n@TimeStamps TRUE\n@DATA\n"
    record = "(2004-08-10 18:00:00,1),(2004-08-11 18:00:00,?):(2004-08-11 06:00:00,5):Up\n"
    X, y = read_content(tmp_path, header + record, "b.ts")
    assert_array_equal(X.clock(), [0, 0.5, 1])
    assert y.tolist() == ["Up"]
    assert_array_equal(X[0], [[1, np.nan], [np.nan, 5], [np.nan, np.nan]])


def test_short_ts_channels_are_padded_with_nan(tmp_path):
    X, y = read_content(tmp_path, "@classLabel false\n@data\n1,2,?:4,5\n7:8\n", "c.ts")
    assert y is None
    assert_array_equal(X.values, [[1, 4], [2, 5], [np.nan, np.nan], [7, 8]])


@pytest.mark.parametrize(
    ("records", "message"),
    [("1,2:a\n1,x:b", "Line 4 .*'x'"), ("1,2:a\n1,2", "Line 4"), ("1:2:a\n1:b", "1 channels")],
)
def test_malformed_ts_record_is_rejected(tmp_path, records, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, "@classLabel true a b\n@data\n" + records, "d.ts")


def test_float_fast_path_matches_string_parsing(tmp_path, rng, monkeypatch):
    """The fast path inspects only the first lines, so irregular cells occur in and after them."""
    cells = ["7", "1.5", "1,5", "1.234", "1,234", "1.200,5", " 2 ", "", "NA", "Null", "1e3", "x"]

    def get_result_or_error(content):
        try:
            X, _ = read_content(tmp_path, content, layout="long")
        except (UserWarning, ValueError) as error:
            return str(error)
        return repr((X.channels, X.values.tolist()))

    for _ in range(300):
        delimiter = rng.choice(list(";\t,"))
        table = rng.choice(cells[:5], 2)[None].repeat(104, 0).astype(object)
        for row in rng.choice([0, 1, 102, 103], 2):
            table[row, rng.integers(2)] = rng.choice(cells)
        content = pd.DataFrame(table, columns=["a", "b"]).to_csv(sep=delimiter, index=False)
        fast_result = get_result_or_error(content)
        with monkeypatch.context() as patch:
            patch.setattr(
                "pathlearn.io.formats.delimited.detect_float_columns", lambda *_: (".", [])
            )
            assert fast_result == get_result_or_error(content), content


def test_row_of_missing_values_is_kept_and_empty_row_is_dropped(tmp_path):
    X, _ = read_content(tmp_path, "a,b\n1,2\nNA,NA\n,\n3,4\n\n")
    assert_array_equal(X[0], [[1, 2], [np.nan, np.nan], [3, 4]])
