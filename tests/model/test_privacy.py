"""A saved or pickled model or prediction holds nothing of rows that were left out, and no unused column."""

import io
import pickle
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bootcover as bc

QUICK = {"n_boot": 39, "seed": 1, "n_jobs": 1}
FORMULA = "y ~ x + f + (1 | g)"
ODD = 0.987654321  # only in rows that are left out, and in columns that are not used
AS = {
    "text": lambda values: values,
    "categories": pd.Categorical,
    "ordered": lambda values: pd.Categorical(values, ordered=True),
    "arrow text": lambda values: pd.array(values, pd.ArrowDtype(pa.string())),
    "arrow dictionary": lambda values: pd.arrays.ArrowExtensionArray(pa.array(values).dictionary_encode()),
}


def table(kind="categories"):
    """Its last five rows are a cluster that must not be seen."""
    rng, row = np.random.default_rng(0), np.arange(45)
    g = [f"client{k}" if k < 8 else "secret client" for k in row // 5]
    f = ["secret level" if k >= 40 else "ab"[k % 2] for k in row]
    columns = {"g": AS[kind](g), "f": AS[kind](f), "x": np.where(row < 40, rng.normal(size=45), ODD)}
    whole = pd.DataFrame(columns).assign(
        year=2020 + row % 5, y=rng.normal(size=45), note="secret note", pay=ODD
    )
    whole.attrs["source"] = "secret path"
    return whole


def contents(model, path):
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    read = [
        pd.read_parquet(io.BytesIO(part)).to_csv().encode() for n, part in parts.items() if "parquet" in n
    ]
    return b"".join([*parts.values(), *read, pickle.dumps(model)])


def assert_private(content):
    assert b"secret" not in content
    assert np.float64(ODD).tobytes() not in content and str(ODD).encode() not in content


@pytest.mark.parametrize("kind", AS)
@pytest.mark.parametrize("how", ["filtered", "sliced", "missing"])
def test_rows_that_were_left_out_leave_no_trace(kind, how, tmp_path):
    whole = table(kind)
    rows = {"filtered": whole[whole.x != ODD], "sliced": whole[:40], "missing": whole.assign(y=whole.y[:40])}[
        how
    ]
    model = bc.fit(FORMULA, rows)
    for by in ("g", None):
        forecast = bc.predict(model, whole[:40].assign(year=2025), by=by, **QUICK)
        before = repr(forecast)
        assert_private(pickle.dumps(forecast))
        assert repr(pickle.loads(pickle.dumps(forecast))) == before
    assert_private(contents(model, tmp_path / "saved"))
    assert bc.load(tmp_path / "saved").params.equals(model.params)


@pytest.mark.parametrize("index", [["note"], ["g"], ["g", "year"]])
def test_an_index_is_a_column_too(index):
    rows = table().set_index(index)[:40]
    model = bc.fit(FORMULA, rows)
    assert model.fitted.index.equals(rows.index)
    assert_private(pickle.dumps(model))
    if "note" not in index:
        forecast = bc.predict(model, rows, method="pivot", **QUICK)
        assert forecast.intervals().index.tolist() == rows.index.tolist()
        assert_private(pickle.dumps(forecast))


def test_a_pickled_model_still_aligns_with_numbered_rows():
    model = bc.fit(FORMULA, table()[3:40])
    assert pickle.loads(pickle.dumps(model)).fitted.index.tolist() == list(range(3, 40))


@pytest.mark.parametrize(
    "others",
    [
        lambda t: {"visit": t.year - 2019, "date": pd.to_datetime(t.year.astype(str))},
        lambda t: {"birth_year": 1950 + t.index % 5, "age": 30 + t.index // 5 + t.index % 5},
        lambda t: {
            "month": 1 + t.index // 2 % 7,
            "diagnosis_date": pd.Timestamp("2020-01-01") + t.index * pd.Timedelta(days=1),
        },
    ],
)
@pytest.mark.parametrize("has_year", [True, False])
def test_columns_that_only_look_like_time_are_not_kept(others, has_year, tmp_path):
    rows = table()[:40].assign(**others(table()[:40]))
    model = bc.fit(FORMULA, rows if has_year else rows.drop(columns="year"))
    model.save(tmp_path / "saved")
    axis = model.design.time.own
    for stored in (bc.load(tmp_path / "saved"), pickle.loads(pickle.dumps(model))):
        assert set(stored.design.rows.table) == {"y", "x", "f", "g", *(axis.columns if axis else ())}
        assert [each.name for each in stored.design.time.axes] == ([axis.name] if axis else [])
    assert axis is None or len(axis.columns) == 1


@pytest.mark.parametrize("terms", ["(1 | g)", "ar1(0 + factor(wave) | g)"])
def test_ordered_periods_keep_the_categories_that_they_are_counted_in(terms, tmp_path):
    wave = pd.Categorical.from_codes(np.tile([0, 1, 3, 4, 5], 8), list("abcdefg"), ordered=True)
    model = bc.fit(f"y ~ {terms}", table()[:40].drop(columns="year").assign(wave=wave))
    model.save(tmp_path / "saved")
    for stored in (bc.load(tmp_path / "saved"), pickle.loads(pickle.dumps(model))):
        assert stored.design.time.own.steps.tolist() == [0, 1, 3, 4, 5]
        assert "next period: g" in repr(bc.predict(stored, pd.DataFrame({"g": ["client1"]}), **QUICK))


@pytest.mark.parametrize("term", ["ordered(size)", 'I(size == "huge")', 'relevel(size, ref = "large")'])
def test_a_factor_with_an_unused_level_is_still_saved(term, tmp_path):
    size = pd.Categorical.from_codes(
        np.arange(40) % 3 + (np.arange(40) % 3 > 0), ["small", "medium", "large", "huge"], ordered=True
    )
    model = bc.fit(f"y ~ {term} + (1 | g)", table()[:40].assign(size=size))
    model.save(tmp_path / "saved")
    assert bc.load(tmp_path / "saved").params.equals(model.params)
