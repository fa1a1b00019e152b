"""A paper's figures, tables and sample sizes from the command line are those from Python."""

import pandas as pd
import pytest

import bootcover as bc
from bootcover.cli import run


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    study = bc.Study(
        seed=1,
        n_datasets=8,
        targets=[{"parameter": "(Intercept)"}],
        methods=["wald", "profile"],
        design={"rows": 3},
        truth={"formula": "y ~ 1 + (1 | site)", "coef": 0, "sigma": 1},
        grid={"design.clusters.site": [5, 40], "truth.sd": [0.5, 1]},
    )
    return bc.run_study(study, out=tmp_path_factory.mktemp("study"), n_jobs=1)


def test_plot(result, tmp_path):
    options = "mean_width --x clusters --where sd=1 --method wald --label wald=a=b --inches 3.4 --limits 0 3"
    assert run(["plot", str(result.folder), *options.split(), "--out", str(tmp_path / "figure.png")]) == 0
    same = {"where": {"sd": 1}, "method": "wald", "labels": {"wald": "a=b"}, "inches": 3.4, "limits": (0, 3)}
    assert (tmp_path / "figure.png").read_bytes() == bc.plot(result, "mean_width", x="site", **same).to_bytes(
        "png"
    )


def test_tabulate(result, tmp_path, capsys):
    options = [
        "tabulate",
        str(result.folder),
        "coverage",
        "--versus",
        "wald",
        "--level",
        "0.95",
        "--no-errors",
    ]
    table = bc.tabulate(result, "coverage", versus="wald", errors=False)
    assert run(options) == 0
    assert capsys.readouterr().out == f"{table}\n"
    assert run([*options, "--out", str(tmp_path / "table.tex")]) == 0
    assert (tmp_path / "table.tex").read_text() == table.latex()


def test_sample_size(result, tmp_path):
    assert run(["sample-size", str(result.folder), "--width", "0.9", "--out", str(tmp_path / "n.csv")]) == 0
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "n.csv"), result.sample_size(width=0.9), check_dtype=False
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("tabulate {0} --out {0}/coverage.csv", "also an input"),
        ("tabulate {0} --where sd", "FACTOR=VALUE"),
        ("plot {0} --out {0}/figure.docx", "figure format"),
        ("plot {0} --loop rows --out {0}/figure.pdf", "no factor 'rows'"),
        ("sample-size {0} --power 0.8", "no test"),
    ],
)
def test_a_mistake_is_named(result, capsys, words, message):
    assert run([word.format(result.folder) for word in words.split()]) == 2
    assert message in capsys.readouterr().err
