"""An output has the format of its extension, and a failed write leaves the old file alone."""

import os
import signal
from compression import zstd

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pathlearn import read_file
from pathlearn.errors import InputError
from pathlearn.io.output import write_tables

FRAME = pd.DataFrame({"id": ["a", "b"], "x": [1 / 3, None]})


@pytest.mark.parametrize(
    ("name", "read_table"),
    [
        ("a.csv.gz", pd.read_csv),
        ("a.tsv.bz2", pd.read_table),
        ("a.csv.zst", lambda file: pd.read_csv(zstd.ZstdFile(file))),
        ("a.json", pd.read_json),
        ("a.jsonl", lambda file: pd.read_json(file, lines=True)),
    ],
)
def test_output_has_the_format_of_its_extension(tmp_path, name, read_table):
    write_tables([FRAME[:1], FRAME[1:]], tmp_path / name)
    assert_frame_equal(read_table(tmp_path / name), FRAME, rtol=1e-15)


def test_zstd_output_is_read_back(tmp_path):
    write_tables([FRAME], tmp_path / "a.csv.zst")
    assert read_file(tmp_path / "a.csv.zst", id="id")[0].ids.tolist() == ["a", "b"]


@pytest.mark.parametrize("name", ["a.xls", "a.zip", "a.npz", "a.html.gz"])
def test_other_formats_are_refused(tmp_path, name):
    with pytest.raises(InputError, match="cannot be written in the format"):
        write_tables([FRAME], tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_workbook_keeps_long_ids(tmp_path):
    ids = [2**60, 2**60 + 1]
    write_tables([pd.DataFrame({"id": ids})], tmp_path / "a.xlsx")
    assert pd.read_excel(tmp_path / "a.xlsx", dtype=str)["id"].tolist() == list(map(str, ids))


def test_write_protected_file_is_not_replaced(tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("old")
    file.chmod(0o444)
    with pytest.raises(PermissionError, match="write-protected"):
        write_tables([FRAME], file)
    assert file.read_text() == "old"


def test_terminated_write_leaves_only_the_old_file(tmp_path):
    def generate_frames():
        yield FRAME
        assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        os.kill(os.getpid(), signal.SIGTERM)
        yield FRAME

    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(SystemExit, match="143"):
        write_tables(generate_frames(), tmp_path / "a.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
