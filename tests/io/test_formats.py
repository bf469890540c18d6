"""Other programs' formats, collections of files, and small files that would expand."""

import gzip
import shutil
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from pathlearn import read_file
from pathlearn.errors import InputError
from pathlearn.runtime import memory

ROLES = {"id": "id", "time": "t"}
FRAME = pd.DataFrame({"id": np.arange(6).repeat(2), "t": [0, 1] * 6, "x": np.arange(12) + 0.5})


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 2**28)


def test_encoding_is_binding(read_text):
    content = "id,t,x\nZoë,0,1\n"
    assert read_text(content, **ROLES, encoding="cp1252")[0].ids.tolist() == ["ZoÃ«"]
    with pytest.raises(InputError, match=r"cannot be read as text.*encoding="):
        read_text(content.encode("cp1252"), **ROLES, encoding="utf-8")


def test_matlab_variables_are_read(tmp_path, rng):
    values = rng.normal(size=(3, 5))
    labels, positions = np.array(["a", "bb", "a"], object), np.arange(5.0)[::-1]
    savemat(tmp_path / "a.mat", {"spectra": values.T, "kind": labels, "wavelength": positions})
    X, y = read_file(tmp_path / "a.mat", target="kind")
    assert_array_equal(np.asarray(X)[..., 0], values[:, ::-1])
    assert (X.shared_clock().tolist(), y.tolist()) == ([0, 1, 2, 3, 4], ["a", "bb", "a"])


def test_arff_attributes_are_read(read_text):
    attributes = "".join(f"@attribute att{index} numeric\n" for index in (1, 2, 3))
    label = "@attribute target {1,b}\n@data\n"
    X, y = read_text(f"% a, b\n@relation r\n{attributes}{label}4,?,5,1\n1,2,3,b\n", "a.arff")
    assert_array_equal(np.asarray(X)[..., 0], [[4, np.nan, 5], [1, 2, 3]])
    assert y.tolist() == ["1", "b"]
    header = f"@relation r\n@attribute bag relational\n{attributes}@end bag\n{label}"
    X, y = read_text(header + "'1,2,3\\n4,5,6',b\n", "b.arff")
    assert (X[0].tolist(), y.tolist()) == ([[1, 4], [2, 5], [3, 6]], ["b"])


def test_tsf_series_get_their_dates(read_text):
    X, _ = read_text(
        "# Made up\n@relation r\n@attribute series_name string\n@attribute start_timestamp date\n"
        "@frequency quarterly\n@data\nT1:1999-10-01 00-00-00:1,?,3\nT2:2005-01-01 00-00-00:4\n",
        "a.tsf",
    )
    assert_array_equal(X.values[:, 0], [1, np.nan, 3, 4])
    assert_array_equal(X.times, np.array(["1999-10", "2000-01", "2000-04", "2005-01"], "M8[s]"))
    assert X.ids.tolist() == ["T1", "T2"]


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("label_format", ["scan{}.csv", "scan{}", "scans\\scan{}.csv"])
def test_each_file_of_a_collection_is_a_sample(tmp_path, is_zipped, label_format):
    source = tmp_path / "scans"
    source.mkdir()
    for index in (10, 2):
        (source / f"scan{index}.csv").write_text(f"nm;x\n904;{index},5\n900;1\n")
    (source / "README.txt").write_text("Two scans")
    (source / ".DS_Store").write_bytes(b"\0")
    labels = pd.DataFrame({"name": map(label_format.format, (10, 2)), "y": [1, 0]})
    labels.to_csv(tmp_path / "y.csv", index=False)
    source = shutil.make_archive(source, "zip", tmp_path, "scans") if is_zipped else source
    X, y = read_file(source, time="nm", target_file=tmp_path / "y.csv")
    assert (X.ids.tolist(), y.tolist()) == (["scan2.csv", "scan10.csv"], [0, 1])
    assert_array_equal(np.asarray(X)[..., 0], [[1, 2.5], [1, 10.5]])


def test_bad_cell_in_a_collection_is_reported_with_its_file(tmp_path):
    (tmp_path / "a.csv").write_text("t,x\n0,1\n1,2\n")
    (tmp_path / "b.csv").write_text("t,x\n0,1\n1,2x\n")
    with pytest.raises(InputError, match=r"'2x' in line 3 of b\.csv"):
        read_file(tmp_path, time="t")


def test_parquet_directory_has_every_part_and_no_temporary_one(tmp_path):
    pytest.importorskip("dask")
    (tmp_path / "_temporary").mkdir()
    for name, rows in {
        "0.parquet": FRAME[:4],
        "part-1": FRAME[4:],
        "_temporary/2.parquet": FRAME,
    }.items():
        rows.assign(id=rows["id"] + 100 * name.startswith("_")).to_parquet(tmp_path / name)
    (tmp_path / "_SUCCESS").touch()
    assert_array_equal(read_file(tmp_path, **ROLES)[0].compute().values[:, 0], FRAME["x"])


def test_hive_keys_and_levels_of_all_parts_are_read(tmp_path):
    pytest.importorskip("dask")
    ids = np.arange(3).repeat(12_000)
    frame = pd.DataFrame({"id": ids, "x": 0.5, "site": np.array(list("pqr"))[ids]})
    frame.to_parquet(tmp_path, partition_cols=["id"], index=False)
    X = read_file(tmp_path, id="id", static="site")[0]
    assert len(X.sizes) == 3
    assert_array_equal(X.compute().static, np.eye(3))


def write_workbook(file, **cells):
    workbook = openpyxl.Workbook()
    for row in [FRAME.columns.tolist(), *FRAME.to_numpy().tolist()]:
        workbook.active.append(row)
    for address, value in cells.items():
        workbook.active[address] = value
    workbook.save(file)
    return file


@pytest.mark.parametrize(
    ("cells", "message"),
    [({"C5": "=C4+1"}, "C5 .* never calculated"), ({"A3": 1.2345678901234567e18}, "15 digits")],
)
def test_workbook_cell_that_lost_its_value_is_refused(tmp_path, cells, message):
    with pytest.raises(InputError, match=message):
        read_file(write_workbook(tmp_path / "a.xlsx", **cells), **ROLES)


@pytest.mark.parametrize("address", ["XFD1048576", "XFD1", "XFD3"])
def test_distant_cell_of_a_workbook_takes_no_memory(tmp_path, address):
    file = write_workbook(tmp_path / "a.xlsx", **{address: "note"})
    tracemalloc.start()
    try:
        X, _ = read_file(file, **ROLES, channels="x")
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert_allclose(X.values[:, 0], FRAME["x"])


@pytest.mark.parametrize(
    "encoding", [{}, {"use_dictionary": False, "column_encoding": {"note": "DELTA_BYTE_ARRAY"}}]
)
def test_long_repeated_string_of_a_parquet_file_is_not_expanded(tmp_path, small_memory, encoding):
    rows = np.arange(4_000)
    table = pa.table(
        {"id": rows // 10, "t": rows % 10, "x": rows / 2, "note": ["a" * 20_000] * 4_000}
    )
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet", compression="zstd", **encoding)
    with pytest.warns(UserWarning, match="note"):
        assert len(read_file(tmp_path / "a.parquet", **ROLES)[0]) == 400
    with pytest.raises(InputError, match="would need"):
        read_file(tmp_path / "a.parquet", **ROLES, target="note")


def test_compressed_file_past_the_limit_is_refused(tmp_path, small_memory):
    content = b"t,x\n" + b"0,1\n" * 15_000_000
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(content, 1))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.csv", content)
    for name in ("a.csv.gz", "a.zip"):
        with pytest.raises(InputError, match="would need"):
            read_file(tmp_path / name)


def test_memory_limit_is_that_of_the_container(tmp_path, monkeypatch):
    (tmp_path / "pod/job").mkdir(parents=True)
    (tmp_path / "pod/job/memory.max").write_text("max\n")
    (tmp_path / "pod/memory.max").write_text("1000\n")
    (tmp_path / "cgroup").write_text("0::/pod/job\n")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP_FILE", tmp_path / "cgroup")
    assert memory.get_memory_limit.__wrapped__() == 1000
