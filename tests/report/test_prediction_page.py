"""The page of a prediction, its validation and its checks."""

import re

import pytest

import bootcover as bc

FLEETS = bc.example("fleets").replace({"fleet": {"F01": "<b>&$x$"}})
FORMULA = "claims ~ telematics + offset(log(exposure)) + (1 | fleet)"
QUICK = {"n_boot": 39, "seed": 7}


@pytest.fixture(scope="module")
def totals():
    return bc.predict(bc.fit(FORMULA, FLEETS, family="poisson"), by="fleet", **QUICK)


def test_one_file_holds_it_all(totals, tmp_path):
    validation, check = bc.validate(totals.model, last=1, **QUICK), bc.check(totals.model, **QUICK)
    page = bc.write_report(totals, validation, check, out=tmp_path / "new" / "fleets.html", level=0.9)
    text = page.read_text()
    assert list(page.parent.iterdir()) == [page]
    assert re.findall(r'src="(.{10})', text) == ["data:image"] * 3
    for part in (
        FORMULA,
        "poisson",
        "robust",
        "90% prediction",
        bc.__version__,
        "Predictive checks",
        "held-out",
    ):
        assert part in text
    assert f"interval is {totals.aggregate().intervals(0.9)['lower'].item():,.0f} to" in text
    assert "<b>" not in text
    assert "has not been tried" not in text
    for row in totals.intervals(0.9).itertuples():
        assert f"<td>{row.lower:.0f}</td><td>{row.upper:.0f}</td>" in text


def test_a_page_without_a_validation_says_so(totals, tmp_path):
    assert "has not been tried" in bc.write_report(totals.aggregate(), out=tmp_path).read_text()


def test_a_method_with_no_grand_total_still_has_a_page(totals, tmp_path):
    new = bc.predict(totals.model, FLEETS[:30], by="fleet", target="new", method="conformal")
    assert "grand total" not in bc.write_report(new, out=tmp_path).read_text()


def test_another_models_results_are_refused(totals, tmp_path):
    other = bc.fit("claims ~ (1 | fleet)", FLEETS, family="poisson")
    for given, message in [
        ({"check": bc.check(other, **QUICK)}, "another model"),
        ({"validation": bc.validate(other, method="plugin", **QUICK)}, "another model"),
        ({"validation": other}, "must be a Validation"),
        ({"out": None}, "needs `out`"),
    ]:
        with pytest.raises(bc.BootcoverError, match=message):
            bc.write_report(totals, **{"out": tmp_path} | given)
    assert not list(tmp_path.iterdir())
