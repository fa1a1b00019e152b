import shlex

import numpy as np
import pandas as pd
import pytest
from diagnostics.experiments import FORMULA, fit, panel

import bootcover as bc
from bootcover.cli import run

MODEL = f"data.csv --family poisson --formula '{FORMULA}' --n-boot 99 --seed 1"


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    panel(0, row_sd=0.6).assign(half=lambda d: d["g"] % 2).to_csv("data.csv", index=False)
    return fit("data.csv")


def lines(ax, label):
    return [line for line in ax.lines if line.get_label() == label]


def test_validate_prints_and_writes_what_python_gives(model, capsys, tmp_path):
    options = "--holdout periods --time t --last 2 --method pivot --method plugin --breakdown half"
    files = "--out c.csv --intervals i.csv --failures f.csv --plot v.png"
    assert run(shlex.split(f"validate {MODEL} {options} {files}")) == 0
    expected = bc.validate(
        model,
        holdout="periods",
        time="t",
        last=2,
        method=["pivot", "plugin"],
        breakdown="half",
        n_boot=99,
        seed=1,
    )
    printed = capsys.readouterr().out
    assert str(expected) in printed and "half" in printed
    np.testing.assert_allclose(pd.read_csv("c.csv")["coverage"], expected.table["coverage"])
    np.testing.assert_allclose(pd.read_csv("i.csv")["upper"], expected.intervals["upper"])
    assert pd.read_csv("f.csv").empty and (tmp_path / "v.png").read_bytes().startswith(b"\x89PNG")


def test_check_prints_and_writes_what_python_gives(model, capsys, tmp_path):
    files = "--out c.csv --credibility w.csv --standard-errors s.csv --plot c.pdf --kind clustering"
    assert run(shlex.split(f"check {MODEL} --time t {files}")) == 0
    expected = bc.check(model, time="t", n_boot=99, seed=1)
    assert capsys.readouterr().out == f"{expected}\n"
    np.testing.assert_allclose(pd.read_csv("c.csv")["tail_probability"], expected.table["tail_probability"])
    np.testing.assert_allclose(pd.read_csv("w.csv")["credibility"], expected.credibility["credibility"])
    np.testing.assert_allclose(pd.read_csv("s.csv")["se_gee"], expected.standard_errors["se_gee"])
    assert (tmp_path / "c.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    "line", ["validate --folds some", "validate --holdout none --grand g.csv", "check --by nothing"]
)
def test_a_mistake_is_one_line_and_status_2(model, capsys, line):
    assert run(shlex.split(f"{line} {MODEL}")) == 2
    printed = capsys.readouterr()
    assert not printed.out and printed.err.count("\n") == 1


def test_the_validation_plot_marks_every_miss_on_a_shared_scale(model):
    result = bc.validate(model, holdout="rows", folds=2, method=["pivot", "naive"], n_boot=99, seed=1)
    axes = bc.plot(result).axes
    for ax, (method, rows) in zip(axes, result.intervals.groupby("method", sort=False), strict=True):
        misses = rows[~rows["covered"]]
        drawn = lines(ax, "observed outside")[0].get_ydata()
        assert sorted(drawn) == pytest.approx(sorted(misses["observed"] / misses["size"]))
        assert ax.get_title() == f"{method}: {rows['covered'].sum()} of 60 covered"
        assert ax.get_ylim()[1] >= (result.intervals["upper"] / result.intervals["size"]).max()
    assert "held-out rows" in bc.plot(result, "coverage").get_suptitle()


def test_the_check_plot_shows_the_pit_and_each_statistic(model):
    result = bc.check(model, n_boot=99, seed=1)
    _, pit, *axes = bc.plot(result).axes
    assert list(pit.lines[-1].get_ydata()) == sorted(result.totals["pit"])
    assert [ax.lines[0].get_xdata()[0] for ax in axes] == result.table["observed"].tolist()
    assert [bool(lines(ax, "flagged")) for ax in axes] == result.table["flagged"].tolist()
    with pytest.raises(bc.BootcoverError, match="Unknown kind"):
        bc.plot(result, "zip")


def test_several_models_are_compared_in_files_and_plots(model, capsys):
    more = "--family negative_binomial --method plugin --last 2"
    files = "--out c.csv --grand g.csv --grand-intervals i.csv --comparison s.csv --plot s.png --kind scores"
    assert run(shlex.split(f"validate {MODEL} {more} {files}")) == 0
    models = model, fit("data.csv", "negative_binomial")
    expected = bc.validate(*models, method="plugin", last=2, n_boot=99, seed=1)
    assert capsys.readouterr().out == f"{expected}\n"
    assert (
        pd.read_csv("c.csv")["model"].tolist()
        == pd.read_csv("g.csv")["model"].tolist()
        == ["model 1", "model 2"]
    )
    np.testing.assert_allclose(pd.read_csv("i.csv")["upper"], expected.grand.intervals["upper"])
    np.testing.assert_allclose(pd.read_csv("s.csv")["interval_score"], expected.comparison["interval_score"])
    bars = [bar.get_width() for ax in bc.plot(expected, "scores").axes for bar in ax.containers[0]]
    assert bars == expected.comparison["relative_score"].tolist()
    for kind, count in (("intervals", 60), ("grand", 2)):
        titles = [ax.get_title() for ax in bc.plot(expected, kind).axes]
        assert [title[:16] for title in titles] == ["model 1, plugin:", "model 2, plugin:"]
        assert all(title.endswith(f"of {count} covered") for title in titles)
    assert len(bc.plot(expected, "coverage").axes) == 2


def test_the_time_can_be_named_or_denied(model, capsys):
    fitting = f"fit data.csv --formula '{FORMULA}'"
    for options, line in (
        ("", "Time: t, 8"),
        ("--time n", "Time: n, 1 period"),
        ("--no-time", "Groups: g, 30\n\n"),
    ):
        assert run(shlex.split(f"{fitting} {options}")) == 0
        assert line in capsys.readouterr().out
    assert run(shlex.split(f"{fitting} --time t --no-time")) == 2
