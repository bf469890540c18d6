"""Invalid files and options raise InputError, not the exception of a library."""

import zipfile
from io import BytesIO

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart

from pathlearn import read_file, read_frame, read_ts
from pathlearn.errors import InputError, InputTypeError
from pathlearn.io.output import write_tables

ROLES = {"id": "id", "time": "t", "target": "y"}
FRAME = pd.DataFrame({"id": list("aabb"), "t": [0, 1, 0, 1], "x": [1.0, 2, 3, 4], "y": 1.0})
PARQUET = FRAME.to_parquet()
WORKSHEET_MEMBER = "xl/worksheets/sheet1.xml"


def serialize_frame(extension):
    stream = BytesIO()
    if extension == "npz":
        np.savez_compressed(stream, X=np.arange(12.0).reshape(3, 4), y=np.ones(3))
    elif extension == "xlsx":
        FRAME.to_excel(stream, index=False)
    else:
        FRAME.to_parquet(stream)
    return stream.getvalue()


def write_modified_archive(file, member_name, modify):
    """Write a valid file with one member modified, or omitted if ``modify`` returns None."""
    with (
        zipfile.ZipFile(BytesIO(serialize_frame(file.suffix[1:]))) as source,
        zipfile.ZipFile(file, "w") as destination,
    ):
        for name in source.namelist():
            content = modify(source.read(name)) if name == member_name else source.read(name)
            if content is not None:
                destination.writestr(name, content)


@pytest.mark.parametrize("extension", ["npz", "xlsx", "parquet"])
def test_truncated_or_corrupt_file_is_rejected(tmp_path, extension):
    content = serialize_frame(extension)
    file = tmp_path / f"data.{extension}"
    start = content.index(b"xl/workbook.xml") + 20 if extension == "xlsx" else 60
    overwritten = content[:start] + b"\xff" * 40 + content[start + 40 :]
    for invalid_content in (b"", b"id,t,x,y\n", content[:-30], overwritten):
        file.write_bytes(invalid_content)
        with pytest.raises(
            InputError, match=rf"(?i)data.{extension} cannot be read as {extension}"
        ):
            read_file(file, **ROLES)


@pytest.mark.parametrize("extension", ["csv", "ts", "npz", "xlsx", "parquet"])
def test_missing_file_raises_file_not_found_error(tmp_path, extension):
    file = tmp_path / f"data.{extension}"
    with pytest.raises(FileNotFoundError, match="No such file"):
        read_file(file)


@pytest.mark.parametrize(
    ("name", "member_name", "modify", "message"),
    [
        ("data.xlsx", "[Content_Types].xml", lambda _: None, "cannot be read as xlsx"),
        ("data.xlsx", WORKSHEET_MEMBER, lambda content: content[:-200], "cannot be read as xlsx"),
        ("data.xlsx", WORKSHEET_MEMBER, lambda _: None, "has no worksheet"),
        ("data.npz", "X.npy", lambda content: content[:-8], "cannot be read as npz"),
        ("data.npz", "X.npy", lambda _: b"text", "is not an array"),
    ],
)
def test_invalid_archive_member_is_rejected(tmp_path, name, member_name, modify, message):
    write_modified_archive(tmp_path / name, member_name, modify)
    with pytest.raises(InputError, match=f"{name} {message}"):
        read_file(tmp_path / name, **ROLES)


def test_bug_in_cell_formatting_is_not_reported_as_invalid_input(tmp_path, monkeypatch):
    FRAME.to_excel(tmp_path / "data.xlsx", index=False)
    monkeypatch.setattr("pathlearn.io.formats.workbook._format_cell", lambda value: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        read_file(tmp_path / "data.xlsx", **ROLES)


def test_chart_sheet_is_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.create_chartsheet("Chart").add_chart(BarChart())
    workbook.save(tmp_path / "data.xlsx")
    with pytest.raises(InputError, match=r"no worksheet 'Chart'.*\['Sheet'\]"):
        read_file(tmp_path / "data.xlsx", sheet="Chart")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"z": np.ones(2)}, r"cannot be stacked: float64 \(3,\), float64 \(2,\)"),
        ({"z": np.zeros(3, "datetime64[D]")}, "cannot be stacked"),
        ({"times": 1.0}, "'times' in .* is not an array"),
        ({"X": np.array([[1], [1, 2]], object)}, "instead of using object arrays"),
    ],
)
def test_invalid_npz_array_is_rejected(tmp_path, arrays, message):
    defaults = {"X": np.ones((3, 4)), "y": np.ones(3), "z": np.ones(3)}
    np.savez(tmp_path / "data.npz", **defaults | arrays)
    with pytest.raises(InputError, match=message):
        read_file(tmp_path / "data.npz", target=["y", "z"])


def test_duplicate_curve_id_is_rejected(tmp_path):
    file = tmp_path / "data.npz"
    np.savez(file, X=np.ones((3, 4)), ids=[1, 1, 2])
    with pytest.raises(InputError, match="several curves for the id '1'"):
        read_file(file, target_file=file)


def test_ts_file_without_observations_is_rejected(tmp_path):
    (tmp_path / "data.ts").write_text("@timestamps true\n@data\n()\n")
    with pytest.raises(InputError, match=r"Line 3 .* has no observation"):
        read_ts(tmp_path / "data.ts")


@pytest.mark.parametrize("date_format", ["%Q", "%d/%d/%Y", "%", 5])
def test_invalid_date_format_is_rejected(date_format):
    with pytest.raises(InputError, match=r"date_format=.* is invalid"):
        read_frame(FRAME.assign(t="13/01/2024"), **ROLES, date_format=date_format)


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"encoding": "utf-9"}, InputError, "unknown encoding: utf-9"),
        ({"encoding": "hex"}, InputError, "'hex' is not a text encoding"),
        ({"encoding": 8}, InputError, "must be str.*encoding="),
        ({"encoding": "unicode_escape"}, InputError, "cannot be read as text"),
        ({"decimal": ";"}, InputError, "decimal must be"),
        ({"header": 2}, InputTypeError, "header must be True, False or None"),
        ({"duplicate_times": "max"}, InputError, "duplicate_times must be"),
    ],
)
def test_invalid_option_is_rejected(tmp_path, options, error_type, message):
    FRAME.assign(id=r"\ud800").to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(error_type, match=message):
        read_file(tmp_path / "data.csv", **ROLES | options)


@pytest.mark.parametrize("is_directory", [False, True])
@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.assign(id=[[1, 2]] * 4), "'id' contains nested values"),
        (FRAME.assign(y=[[1, 2]] * 4), "'y' contains nested values"),
    ],
)
def test_unsupported_parquet_schema_is_rejected(tmp_path, frame, message, is_directory):
    if is_directory:
        pytest.importorskip("dask.dataframe")
    frame.to_parquet(tmp_path / "data.parquet")
    with pytest.raises(InputError, match=message):
        read_file(tmp_path if is_directory else tmp_path / "data.parquet", **ROLES)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({}, "has no data file"),
        ({"0.csv": b"id,t,x,y\n"}, "0.csv has a header but no rows"),
        ({"0.parquet": b"text", "1.parquet": PARQUET}, "0.parquet"),
        ({"0.parquet": PARQUET, "1.parquet": PARQUET[:100]}, "1.parquet cannot be read"),
        (
            {"0.parquet": PARQUET, "1.parquet": FRAME.drop(columns="x").to_parquet()},
            "1.parquet lacks the column 'x'.*same columns",
        ),
    ],
)
def test_invalid_parquet_directory_is_rejected(tmp_path, contents, message):
    pytest.importorskip("dask.dataframe")
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_file(tmp_path, **ROLES)


def create_frame(*values):
    return pd.DataFrame({"id": pd.Series(values, dtype=object)})


@pytest.mark.parametrize(
    ("name", "frames", "message"),
    [
        ("out.parquet", [pd.DataFrame([[1, 2]], columns=["a", "a"])], "several columns named 'a'"),
        ("out.parquet", [create_frame(1, "a")], "column id"),
        ("out.parquet", [create_frame(1), create_frame("a")], "column id"),
        ("out.parquet", [create_frame("\ud800")], "not valid Unicode"),
        ("out.csv", [create_frame(b"\xff")], "not valid Unicode"),
        ("out.xlsx", [create_frame(b"\x01")], "cannot store"),
        ("out.xlsx", [create_frame(pd.Period("2024-01"))], "cannot store Period"),
        ("out.xlsx", [create_frame([1, 2])], "cannot store"),
    ],
)
def test_unwritable_table_is_rejected_and_leaves_no_file(tmp_path, name, frames, message):
    with pytest.raises(InputError, match=f"{name} .*{message}"):
        write_tables(frames, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_illegal_xml_characters_are_replaced_in_xlsx(tmp_path):
    write_tables([create_frame("a\x01\uffff\ud800")], tmp_path / "out.xlsx")
    assert pd.read_excel(tmp_path / "out.xlsx")["id"].tolist() == ["a\ufffd\ufffd\ufffd"]


def test_xlsx_preserves_dates_and_missing_values(tmp_path):
    expected = pd.DataFrame({"t": pd.to_datetime(["2024-01-13", None]), "x": [np.nan, 1.5]})
    write_tables([expected], tmp_path / "out.xlsx")
    pd.testing.assert_frame_equal(pd.read_excel(tmp_path / "out.xlsx"), expected)
