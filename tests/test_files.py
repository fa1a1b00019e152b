import csv
import io
import os
from datetime import datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bootcover import BootcoverError
from bootcover.files import write_atomically
from bootcover.tables.writing import csv_text, guard_label, restore_label, write_table


@pytest.mark.parametrize("dtype", [object, "string", "category", "string[pyarrow]"])
def test_labels_that_a_spreadsheet_would_evaluate_are_guarded(dtype):
    labels = ["=1+1", "@SUM(A1)", "-x", " +y", "a\r=b", "-7", "007", "plain"]
    frame = pd.DataFrame({"=id": pd.Series(labels, dtype=dtype), "value": -1.5})
    before = frame.copy()
    header, *rows = csv.reader(io.StringIO(csv_text(frame), newline=""))
    assert header == ["'=id", "value"]
    assert [row[0] for row in rows] == ["'=1+1", "'@SUM(A1)", "'-x", "' +y", "a\r=b", "-7", "007", "plain"]
    assert {row[1] for row in rows} == {"-1.5"}
    pd.testing.assert_frame_equal(frame, before)


@settings(derandomize=True, max_examples=300)
@given(st.text("'=+-@ \t1.a", max_size=5))
def test_guarding_can_be_undone(label):
    assert restore_label(guard_label(label)) == label


def test_a_workbook_holds_labels_as_text(tmp_path):
    write_table(pd.DataFrame({"id": ["=1+1", "007", "#N/A"], "n": [1, 2, 3]}), tmp_path / "t.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=1+1", "s"), ("007", "s"), ("#N/A", "s")]


@pytest.mark.parametrize(
    ("name", "read"),
    [("t.csv", pd.read_csv), ("t.tsv", pd.read_table), ("t.parquet", pd.read_parquet)],
)
def test_the_name_chooses_the_format(tmp_path, name, read):
    frame = pd.DataFrame({"site": ["é", "b,c"], "total": [0.1, 2.5]})
    write_table(frame, tmp_path / name)
    pd.testing.assert_frame_equal(read(tmp_path / name), frame)


def test_an_input_is_never_overwritten_even_through_a_link(tmp_path):
    source = tmp_path / "data.csv"
    source.write_text("mine")
    (tmp_path / "link.csv").symlink_to(source)
    with pytest.raises(BootcoverError, match="also an input"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "link.csv", inputs=[None, source])
    assert source.read_text() == "mine"


def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "t.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(BootcoverError, match="No space left"):
        write_atomically(tmp_path / "t.csv", "new")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("t.csv", "old")]


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_atomically(tmp_path / "pipe", "text")
    assert os.read(reader, 10) == b"text"
    os.close(reader)


@pytest.mark.parametrize(("name", "cause"), [("missing/t.csv", "no folder"), (".", "is a folder")])
def test_impossible_destinations_are_named(tmp_path, name, cause):
    with pytest.raises(BootcoverError, match=cause):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / name)


@pytest.mark.parametrize("dtype", [None, object, "category"])
def test_a_workbook_keeps_local_dates_and_long_ids(tmp_path, dtype):
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(["2020-01-01", "2020-07-01"]).tz_localize("Europe/Berlin"),
            "old": pd.to_datetime(["1850-01-01", "1900-06-01"]),
            "id": [12345678901234567, 12345678901234568],
            "float id": [2.0**55, 2.0**55 + 8],
        }
    )
    write_table((frame.astype(dtype) if dtype else frame).assign(total=[0.1, None]), tmp_path / "t.xlsx")
    assert list(openpyxl.load_workbook(tmp_path / "t.xlsx").active.values)[1:] == [
        (datetime(2020, 1, 1), "1850-01-01", "12345678901234567", "36028797018963968", 0.1),
        (datetime(2020, 7, 1), datetime(1900, 6, 1), "12345678901234568", "36028797018963976", None),
    ]
