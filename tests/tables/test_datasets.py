"""The data files of R (see r_files/write.R), Stata and SPSS."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from bootcover import BootcoverError
from bootcover.design import build_design
from bootcover.tables.columns import Columns
from bootcover.tables.reading import read_table

R_FILES = Path(__file__).with_name("r_files")


def labels(table, name):
    factor = Columns(table, indexed=False).labelled(name)
    return [[*factor.labels, None][code] for code in factor.codes]


@pytest.mark.parametrize("name", ["plots.rds", "survey.RData"])
def test_r_columns_keep_their_types_and_missing_values(name):
    table = read_table(R_FILES / name, columns=["X"])
    assert {name: labels(table, name) for name in table} == {
        "id": ["007", "7", "Zoë", None],
        "n": ["1", None, "3", "4"],
        "X": ["1.5", None, "-2.25", "0"],
        "ok": ["TRUE", None, "FALSE", "TRUE"],
        "soil": ["sand", "clay", None, "loam"],
        "state": ["sick", "healthy", "sick", "sick"],
        "day": ["2020-01-13", None, "1969-12-31", "2020-03-01"],
        "time": ["2020-01-01", "2020-07-01", None, "2020-07-02"],
        "g": ["1", "1", "2", "2"],
    }
    built = build_design("state ~ soil + (1 | g)", R_FILES / name, family="binomial")
    assert (built.y.tolist(), built.x_names) == ([0, 1, 0], ("(Intercept)", "soilloam", "soilclay"))


def test_choosing_among_rs_objects():
    assert list(read_table(R_FILES / "survey.RData", sheet="sites")) == ["site"]
    with pytest.raises(BootcoverError, match="several data frames"):
        read_table(R_FILES / "survey.RData")
    with pytest.raises(BootcoverError, match="no data frame"):
        read_table(R_FILES / "note.rds")


CODES = pd.DataFrame(
    {
        "state": [0, 1, 1, 0, 1, 1],
        "scale": [1, 2, 3, 5, np.nan, 4],
        "village": [1, 1, 2, 2, 3, 3],
        "day": pd.date_range("2020-01-30", periods=6),
        "name": ["a", "", "b", "c", "d", "e"],
    }
)
LABELS = {
    "state": {0: "sick", 1: "healthy"},
    "scale": {1: "never", 5: "always"},
    "village": {1: "Newton", 2: "Newton"},
}
WRITERS = {
    "t.dta": lambda path: CODES.to_stata(
        path, write_index=False, value_labels=LABELS, convert_dates={"day": "td"}
    ),
    "t.sav": lambda path: pyreadstat.write_sav(
        CODES.fillna(99), str(path), variable_value_labels=LABELS, missing_ranges={"scale": [99]}
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_value_labels_make_a_factor_only_where_every_value_has_one(name, tmp_path):
    WRITERS[name](tmp_path / name)
    built = build_design("state ~ scale + day + (1 | village)", tmp_path / name, family="binomial")
    assert built.y.tolist() == [0, 1, 1, 0, 1]
    assert built.rows.x[:, 1:].tolist() == [[1, 18291], [2, 18292], [3, 18293], [5, 18294], [4, 18296]]
    assert built.terms[0].levels.tolist() == ["Newton (1)", "Newton (2)", "3"]
    assert labels(read_table(tmp_path / name), "name")[:2] == ["a", None]
