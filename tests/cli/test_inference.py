"""The commands confint and compare give what Python gives, and draw it."""

import io

import numpy as np
import pandas as pd
import pytest

import bootcover as bc
from bootcover.cli import run

FORMULA = "claims ~ telematics + offset(log(exposure)) + (1 | fleet)"
MODEL = ["fleets.csv", "--formula", FORMULA, "--family", "poisson"]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bc.example("fleets").to_csv("fleets.csv", index=False)
    return bc.fit(FORMULA, "fleets.csv", family="poisson")


def test_confint_prints_each_level_from_one_seed(model, capsys):
    options = "--method bca --n-boot 99 --level 0.8 --level 0.9 --parameters icc --parameters telematics"
    assert run(["confint", *MODEL, *options.split()]) == 0
    printed = capsys.readouterr()
    seed, table = int(printed.err.split("Seed ")[1].strip(".\n")), pd.read_csv(io.StringIO(printed.out))
    for level, part in table.groupby("level"):
        expected = model.confint(level, "bca", parameters=["icc", "telematics"], n_boot=99, seed=seed)
        np.testing.assert_allclose(part[["lower", "upper"]], expected[["lower", "upper"]])


def test_confint_writes_and_draws_the_default(model, tmp_path):
    assert run(["confint", *MODEL, "--out", "limits.csv", "--plot", "limits.svg"]) == 0
    table = model.confint()
    pd.testing.assert_frame_equal(pd.read_csv("limits.csv", index_col="parameter")[list(table)], table)
    assert (tmp_path / "limits.svg").stat().st_size
    for ax, ends in zip(bc.plot(table).axes, table[["lower", "upper"]].to_numpy(), strict=True):
        np.testing.assert_allclose(ax.lines[0].get_xdata(), ends)


def test_compare_takes_an_option_once_or_for_each_model(model, capsys):
    more = ["--zero-inflation", "", "--zero-inflation", "~ 1", "--n-boot", "39", "--seed", "1"]
    assert run(["compare", *MODEL, *more, "--out", "tests.csv", "--plot", "tests.png"]) == 0
    inflated = bc.fit(FORMULA, "fleets.csv", family="poisson", zero_inflation="~ 1")
    expected = bc.compare(model, inflated, n_boot=39, seed=1)
    assert capsys.readouterr().out == f"{expected}\n"
    np.testing.assert_allclose(pd.read_csv("tests.csv")["p_bootstrap"], expected.table["p_bootstrap"])
    np.testing.assert_allclose(
        bc.plot(expected).axes[1].lines[0].get_xdata(), np.sort(expected.null_statistics[1])
    )

    assert run(["compare", *MODEL, *more, "--family", "nbinom2", "--family", "nbinom1"]) == 2
    assert "2 times for 3 models" in capsys.readouterr().err
