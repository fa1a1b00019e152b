"""R's data files, against what R itself makes of them: see r_files/write.R."""

import gzip
import json
import pickle
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.labels import labels

import bootcover as bc
from bootcover import BootcoverError
from bootcover.design import build_design
from bootcover.formula.expressions import Scope
from bootcover.formula.syntax import parse
from bootcover.tables.columns import Columns
from bootcover.tables.reading import read_table

R_FILES = Path(__file__).with_name("r_files")
CLASSES, FACTORS = (json.loads((R_FILES / name).read_bytes()) for name in ("classes.json", "factors.json"))


def evaluate(expression, table):
    scope = Scope(Columns(table, indexed=False), {}, fitting=True)
    return np.asarray(scope.value(parse(expression)), float)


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


@pytest.mark.parametrize("form", ["", "-text", "-version-2", "-native"])
def test_each_class_has_rs_labels_and_rs_numbers(form):
    table = read_table(R_FILES / f"classes{form}.rds")
    for name, expected in CLASSES["labels"].items():
        rows = 3 if (form, name) == ("-text", "long") else 4  # in text, R writes a negative one as NaN
        assert labels(table, name)[:rows] == expected[:rows], name
    for name, numbers in CLASSES["numbers"].items():
        np.testing.assert_allclose(evaluate(name, table), np.array(numbers, float), rtol=1e-14, err_msg=name)
    assert (table.weeks[0], table.minutes[0]) == (pd.Timedelta(days=24.5), pd.Timedelta(minutes=3))


def test_a_duration_steps_in_its_own_unit():
    table = pd.concat([read_table(R_FILES / "classes.rds")] * 2).assign(g=[1] * 4 + [2] * 4)
    built = build_design("sequence ~ weeks + ar1(0 + factor(weeks) | g)", table, family="poisson")
    rows = built.new_rows(pd.DataFrame({"g": [1], "weeks": [5.5]}))
    assert built.rows.terms[0].step[:3].tolist() == [2, 0, 1]
    assert (rows.x[0, 1], rows.terms[0].step[0]) == (5.5, 4)


def test_zstandard(tmp_path):
    with pa.output_stream(tmp_path / "t.rds", compression="zstd") as stream:
        stream.write((R_FILES / "classes-native.rds").read_bytes())
    assert labels(read_table(tmp_path / "t.rds"), "long") == CLASSES["labels"]["long"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("weeks > 2", [1, 0, 1]),
        ("day + weeks", [24.5, 8.5, 16.5]),
        ("weeks - clock", [24.375, 10.5 - 1 / 24, 17.5 - 2 / 24]),
        ("(day - as.Date('1969-12-10')) > weeks", [0, 1, 1]),
        ("month >= 2020", [1, 0, 0]),
        ("month >= '2019-12-01'", [1, 0, 1]),
        ("month %in% c('2019-11-01', '2020-01-01')", [1, 1, 0]),
        ("as.Date(quarter)", [18262, 18078, 18170]),
    ],
)
def test_times_in_different_units_meet_in_days(expression, expected):
    table = read_table(R_FILES / "classes.rds").drop(index=1)
    np.testing.assert_allclose(evaluate(expression, table), expected)


@pytest.mark.parametrize("formula", ["sorted ~ {}", "{} ~ 1", "sorted ~ (1 | {})", "sorted ~ log({})"])
@pytest.mark.parametrize(
    ("name", "what"),
    [
        ("metres", "class 'units'"),
        ("fiscal", "class 'fiscal_date'"),
        ("basis", "class 'matrix' with 2 columns"),
        ("nested", "type 'list'"),
        ("bytes", "type 'raw'"),
        ("complex", "type 'complex'"),
    ],
)
def test_an_unknown_class_is_refused_by_name_where_it_is_used(name, what, formula):
    with pytest.raises(BootcoverError, match=f"Column '{name}' has the R {what}"):
        bc.fit(formula.format(name), R_FILES / "classes.rds")


@pytest.mark.parametrize("formula", FACTORS)
def test_factors_give_rs_response_and_model_matrix(formula, tmp_path):
    expected = FACTORS[formula]
    with (
        pytest.warns(UserWarning, match="'summed' are dropped")
        if "summed + gap" in formula
        else nullcontext()
    ):
        model = bc.fit(formula, R_FILES / "factors.rds", family="binomial")
    model.save(tmp_path / "model.bootcover")
    as_text = model.design.rows.table.astype(dict.fromkeys(["summed", "named", "own", "based"], str))
    for each in (model, bc.load(tmp_path / "model.bootcover"), pickle.loads(pickle.dumps(model))):
        assert (list(each.coef.index), each.y.tolist()) == (expected["names"], expected["y"])
        np.testing.assert_allclose(each.design.rows.x, expected["x"])
        np.testing.assert_allclose(each.design.new_rows(as_text[:1]).x, expected["x"][:1])


def test_contrasts_that_we_lack_are_named():
    with pytest.raises(BootcoverError, match=r"'contr.sdif'.*C\(unknown, treatment\)"):
        bc.fit("x ~ unknown", R_FILES / "factors.rds")
    assert len(bc.fit("x ~ C(unknown, treatment)", R_FILES / "factors.rds").coef) == 4


def test_a_workspace_may_hold_models_functions_and_many_objects():
    pd.testing.assert_frame_equal(
        read_table(R_FILES / "workspace.RData"), read_table(R_FILES / "factors.rds")[["g", "x"]]
    )


def test_text_that_has_no_declared_encoding_asks_for_one(tmp_path):
    content = gzip.decompress((R_FILES / "plots.rds").read_bytes())
    marked, bare = b"\0\0\x80\t\0\0\0\4Zo\xc3\xab", b"\0\0\0\t\0\0\0\3Zo\xeb"
    (tmp_path / "t.rds").write_bytes(content.replace(marked, bare))
    with pytest.raises(BootcoverError, match="--encoding"):
        read_table(tmp_path / "t.rds")
    assert read_table(tmp_path / "t.rds", encoding="cp1252").id[2] == "Zoë"


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(0, 4000), st.integers(0, 255))
def test_a_damaged_file_gives_a_table_or_a_message(tmp_path_factory, place, byte):
    content, path = (R_FILES / "classes-native.rds").read_bytes(), tmp_path_factory.getbasetemp() / "t.rds"
    path.write_bytes(content[:place])
    with pytest.raises(BootcoverError, match="cut short"):
        read_table(path)
    path.write_bytes(content[:place] + bytes([byte]) + content[place + 1 :])
    with suppress(BootcoverError):
        assert len(read_table(path)) == 4
