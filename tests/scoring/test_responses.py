"""`score` finds a prediction's response among other columns."""

import numpy as np
import pandas as pd
import pytest
from support.cases import make_case

import bootcover as bc

TABLE = make_case("logit", "intercept").table.assign(
    share=lambda t: t["y"] / t["trials"],
    fate=lambda t: np.where(t["y"] > 1, "lived", "died"),
    more=lambda t: t["y"] + 1,
)
QUICK = {"method": "plugin", "n_boot": 39, "seed": 1}


@pytest.mark.parametrize(
    ("response", "options", "values"),
    [
        ("y", {"family": "poisson"}, TABLE["y"]),
        ("cbind(y, trials - y)", {"family": "binomial"}, TABLE["y"]),
        ("share", {"family": "binomial", "weights": "trials"}, TABLE["y"]),
        ("fate", {"family": "binomial"}, TABLE["fate"] == "lived"),
        ("sqrt(more)", {}, np.sqrt(TABLE["more"])),
    ],
)
def test_the_response_is_read_as_the_fit_read_it(response, options, values, tmp_path):
    model = bc.fit(f"{response} ~ x + (1 | g)", TABLE, **options)
    totals, rows = (bc.predict(model, TABLE, by=by, **QUICK) for by in ("g", None))
    TABLE[::-1].to_csv(tmp_path / "rows.csv", index=False)
    for observed in (TABLE[::-1], tmp_path / "rows.csv", None):
        found = bc.score(totals, observed).intervals["observed"]
        np.testing.assert_allclose(found, values.groupby(TABLE["g"]).sum())
    np.testing.assert_allclose(bc.score(rows, TABLE).intervals["observed"], values)
    assert bc.score(totals.aggregate(), TABLE).intervals["observed"].item() == pytest.approx(values.sum())


def test_a_finite_populations_rows_may_be_the_unfitted_members_or_all():
    sample, rest = TABLE[::2], TABLE[1::2]
    model, counts = bc.fit("y ~ (1 | h)", sample, family="poisson"), rest["h"].value_counts().reset_index()
    totals = bc.predict(model, counts, by="h", frequency="count", add_observed=True, **QUICK)
    for rows in (rest, TABLE):
        np.testing.assert_array_equal(
            bc.score(totals, rows).intervals["observed"], TABLE.groupby("h")["y"].sum()
        )
    with pytest.raises(bc.BootcoverError, match="one for each member"):
        bc.score(totals, rest[1:])
    with pytest.raises(bc.BootcoverError, match="do not hold"):
        bc.score(totals)


def test_rows_that_cannot_be_placed_or_read_are_refused():
    totals = bc.predict(bc.fit("y ~ (1 | g)", TABLE, family="poisson"), by="g", **QUICK)
    assert (
        "paired in order" in bc.score(totals, TABLE.groupby("g")[["y"]].sum().reset_index(drop=True)).notes[0]
    )
    with pytest.raises(bc.BootcoverError, match="no column 'g'"):
        bc.score(totals, TABLE.drop(columns="g"))
    with pytest.raises(bc.BootcoverError, match="row 3"):
        bc.score(totals, TABLE.assign(y=TABLE["y"].mask(pd.RangeIndex(len(TABLE)) == 2)))
