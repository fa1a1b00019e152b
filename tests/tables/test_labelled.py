"""The data files of Stata and SPSS. r_files/write.R writes those with times."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from support.labels import labels

import bootcover as bc
from bootcover import BootcoverError
from bootcover.design import build_design
from bootcover.studies import export_datasets
from bootcover.tables.reading import read_table

R_FILES = Path(__file__).with_name("r_files")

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


OFTEN = {1: "never", 2: "seldom", 5: "often", 9: "refused"}
SURVEY = pd.DataFrame({"often": [1, 2, 5, 5, 2, 1, 5, 1.0], "y": [3, 1, 4, 1, 5, 9, 2, 6], "g": [1, 2] * 4})


@pytest.fixture(params=["dta", "sav"])
def survey(request, tmp_path):
    path = tmp_path / f"survey.{request.param}"
    write = getattr(pyreadstat, f"write_{request.param}")
    write(SURVEY, str(path), variable_value_labels={"often": OFTEN, "g": {1: "North", 2: "South"}})
    return path


@pytest.mark.parametrize(
    "formula",
    [
        "often ~ y",
        "y ~ as.numeric(often)",
        "y ~ poly(often, 2)",
        "y ~ offset(log(often))",
        "y ~ I(often > 1) + I(often %in% c(1, 2))",
        "y ~ I(often == 5)",
    ],
)
def test_a_fully_labelled_column_computes_as_its_codes(formula, survey, tmp_path):
    expected, model = bc.fit(formula, SURVEY), bc.fit(formula, survey)
    model.save(tmp_path / "model.bootcover")
    for each in (model, bc.load(tmp_path / "model.bootcover"), pickle.loads(pickle.dumps(model)), expected):
        np.testing.assert_allclose(each.params, expected.params)
        worded = [] if each is expected else [SURVEY.assign(often=SURVEY.often.map(OFTEN))]
        for new in (survey, SURVEY, *worded):
            np.testing.assert_allclose(each.design.new_rows(new).x, expected.design.rows.x)


def test_new_rows_may_have_codes_or_the_labels_of_other_codes(survey, tmp_path):
    built = build_design("y ~ often + I(often == 'never') + (1 | g)", survey, family="poisson")
    assert built.x_names == ("(Intercept)", "oftenseldom", "oftenoften")
    SURVEY.to_csv(tmp_path / "codes.csv", index=False)
    recoded = {"often": {6 - code: text for code, text in OFTEN.items()}, "g": {2: "North", 1: "South"}}
    other = SURVEY.assign(often=6 - SURVEY.often, g=3 - SURVEY.g)
    pyreadstat.write_dta(other, str(tmp_path / "other.dta"), variable_value_labels=recoded)
    for new in (SURVEY, tmp_path / "codes.csv", tmp_path / "other.dta"):
        rows = built.new_rows(new)
        assert (rows.x.tolist(), rows.terms[0].cluster.tolist()) == (built.rows.x.tolist(), [0, 1] * 4)


def test_labels_that_spell_other_numbers_than_their_codes_are_no_plain_number(tmp_path):
    SURVEY.assign(year=pd.Categorical(SURVEY.often.map("{:.0f}0".format))).to_stata(tmp_path / "t.dta")
    with pytest.raises(BootcoverError, match="no one numeric value"):
        bc.fit("y ~ as.numeric(year)", tmp_path / "t.dta")


def test_statas_time_formats():
    table = read_table(R_FILES / "times.dta")
    assert {name: labels(table, name)[::2] for name in table} == {
        "tw": ["2020-12-23", "2021-01-01"],
        "tm": ["2020-12-01", "2021-01-01"],
        "tq": ["2020-10-01", "2021-01-01"],
        "th": ["2020-07-01", "2021-01-01"],
        "ty": ["2020", "2021"],
        "tdDD_NN_CCYY": ["2020-12-31", "2021-01-01"],
        "tcHH_MM": ["2020-12-31 00:30:00", "2020-12-31 00:30:00.001000"],
        "tb": ["5", "6"],
    }
    assert table.iloc[1].isna().all()


def test_spsss_time_formats():
    table = read_table(R_FILES / "times.sav")
    assert {name: labels(table, name) for name in table} == {
        "MOYR8": ["2020-11-01", None],
        "QYR8": ["2020-10-01", None],
        "EDATE10": ["2020-11-17", None],
        "DATETIME20": ["2020-11-17 08:30:00", None],
        "TIME8": ["1 days 03:00:00", None],
        "MONTH3": ["11", None],
    }


def panel(path, counts, shown):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.arange(6).repeat(len(counts)), "when": np.tile(counts, 6).astype(float)})
    table["y"] = rng.normal(size=(6, len(counts))).cumsum(axis=1).ravel()
    pyreadstat.write_dta(table, str(path), variable_format={"when": shown})
    return table


@pytest.mark.parametrize(("shown", "first"), [("%tw", 3165), ("%tm", -5), ("%tqCCYY!qq", 238), ("%-th", 115)])
def test_in_a_formula_statas_periods_are_statas_numbers(shown, first, tmp_path):
    table = panel(tmp_path / "t.dta", first + np.arange(12), shown)
    formula = f"y ~ WHEN + I(WHEN > {first + 3}) + ar1(0 + factor(WHEN) | g)"
    expected, model = bc.fit(formula, table), bc.fit(formula, tmp_path / "t.dta")
    model.save(tmp_path / "model.bootcover")
    dated = pd.DataFrame(read_table(tmp_path / "t.dta").astype({"when": str}).to_dict())
    for each in (model, bc.load(tmp_path / "model.bootcover"), pickle.loads(pickle.dumps(model)), expected):
        np.testing.assert_allclose(each.params, expected.params, rtol=1e-6)
        for new in (table, tmp_path / "t.dta", *([] if each is expected else [dated])):
            rows = each.design.new_rows(new)
            np.testing.assert_array_equal(rows.x, expected.design.rows.x)
            np.testing.assert_array_equal(rows.terms[0].step, expected.design.rows.terms[0].step)
        assert each.design.new_rows(table[["g"]]).x[0, 1] == first + 12


def test_statas_months_have_a_season_and_are_numbers_in_bands_and_exports(tmp_path):
    table = panel(tmp_path / "t.dta", 720 + np.arange(50), "%tm")
    model = bc.fit("y ~ when + (1 | g)", tmp_path / "t.dta")
    assert model.design.time.own.season == 12
    bands = bc.bands(model, "when", method="plugin", n_boot=49, seed=1).table()
    assert (bands.when.iloc[[0, -1]].tolist(), set(bands.when) <= set(table.when)) == ([720, 769], True)
    study = bc.Study(truth=model, methods=["plugin"], n_datasets=2, n_boot=49, seed=1)
    export_datasets(bc.run_study(study, out=tmp_path / "study", n_jobs=1, progress=False), tmp_path / "out")
    written = [pd.read_csv(path) for path in (tmp_path / "out").rglob("*.csv")]
    assert {frozenset(each.when) for each in written if "when" in each} == {frozenset(table.when)}


@pytest.mark.parametrize("counts", [[720, 720.5], [202001, 202002]])
def test_numbers_that_are_no_periods_stay_numbers_under_any_format(counts, tmp_path):
    panel(tmp_path / "t.dta", counts, "%tm")
    assert read_table(tmp_path / "t.dta").when[:2].tolist() == counts
