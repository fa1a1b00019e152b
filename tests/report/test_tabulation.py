"""A paper's table has each number in the row of its factors and the column of its method."""

import re
import shutil
import subprocess

import numpy as np
import openpyxl
import pytest
from support.made_up_studies import MadeUpResult

import bootcover as bc

GRID = {"design.clusters.site": [20, 5], "truth.sd": [0.25, 1], "truth.effects": ["normal", "t"]}
needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX"
)


def made_up(n_methods, grid=GRID):
    return MadeUpResult(grid).with_coverage(
        **{f"m{k}": lambda n, *rest, k=k: 0.95 - k / n / 2 for k in range(n_methods)}
    )


def test_width_stands_beside_coverage_with_a_column_for_each_factor():
    result = made_up(2)
    table = bc.tabulate(result)
    assert table.headings == [
        "clusters (site)",
        "sd",
        "effects",
        "m0: Coverage",
        "m0: Width",
        "m1: Coverage",
        "m1: Width",
    ]
    assert list(table.text.iloc[:, 0]) == ["5"] * 4 + ["20"] * 4
    lines = table.latex().splitlines()
    for scenario, (n, sd, effects) in result.factors.iterrows():
        cells = [
            f"{100 * row.coverage:.1f} ({100 * row.coverage_se:.1f}) & {row.mean_width:.1f} (0.1)"
            for row in result.table[result.table.scenario == scenario].itertuples()
        ]
        assert rf"{n} & {sd:g} & {effects} & {' & '.join(cells)} \\" in lines


def test_methods_that_a_page_has_no_room_for_go_down_it():
    assert "Method" in bc.tabulate(made_up(6)).headings
    assert "m5: Width" in bc.tabulate(made_up(6), methods_across=True).headings


def test_errors_that_leave_the_cells_go_to_the_caption():
    result = made_up(2)
    table = bc.tabulate(result, "coverage", errors=False, method=["m1", "m0"])
    assert table.headings[-2:] == ["m1", "m0"]
    assert all(re.fullmatch(r"\d+\.\d", cell) for cell in table.text["m0"])
    assert f"at most {100 * result.table.coverage_se.max():.1f} (coverage)" in table.caption


@pytest.mark.parametrize(
    ("width", "error", "cell"),
    [
        (1234.5, 20, "1,234 (20)"),
        (0.012345, 0.0003, "0.0123 (0.0003)"),
        (3.0, 1e-9, "3.000 (<0.001)"),
        (2.5e-12, 1e-13, "2.50e-12 (1e-13)"),
        (np.inf, np.nan, "inf"),
    ],
)
def test_a_number_is_rounded_to_its_error_on_any_scale(width, error, cell):
    result = made_up(1)
    result.table = result.table.assign(mean_width=width, mean_width_se=error)
    assert set(bc.tabulate(result, "mean_width").text["Width"]) == {cell}


def test_a_label_is_no_formula_in_a_spreadsheet_and_no_markup_in_a_notebook(tmp_path):
    table = bc.tabulate(made_up(2), labels={"m0": "=1+1", "t": "<b>"})
    table.save(tmp_path / "table.xlsx")
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "table.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells if cell.value == "=1+1"} == {"s"}
    assert "<b>" not in table._repr_html_()
    with pytest.raises(bc.BootcoverError, match="table format"):
        table.save(tmp_path / "table.docx")


def test_measures_of_different_kinds_share_no_table():
    with pytest.raises(bc.BootcoverError, match="one kind"):
        bc.tabulate(made_up(1), ["coverage", "bias"])


@needs_latex
def test_tables_of_any_length_fit_a_page_and_keep_labels_as_text(tmp_path):
    labels = {"m0": r"\input{x} & 5%", "t": "[σ] $#~^_", "sd": "*é|"}
    long = GRID | {"design.rows": range(1, 9)}
    for name, result in {"across": made_up(3), "down": made_up(6), "long": made_up(3, long)}.items():
        bc.tabulate(result, labels=labels).save(tmp_path / f"{name}.tex")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage[a4paper,margin=25mm]{geometry}\usepackage{array,booktabs,longtable}"
        r"\begin{document}\input{across}\input{down}\clearpage\input{long}\end{document}"
    )
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper"], cwd=tmp_path, check=True
    )
    assert "Overfull" not in (tmp_path / "paper.log").read_text(errors="replace")
    assert "input{x} & 5%" in subprocess.check_output(["pdftotext", tmp_path / "paper.pdf", "-"], text=True)


def test_renaming_a_method_leaves_a_factors_value_of_that_name():
    result = MadeUpResult(GRID).with_coverage(normal=lambda *point: 0.9, pivot=lambda *point: 0.95)
    table = bc.tabulate(result, "coverage", labels={"normal": "Delta method", "t": "Student"})
    assert table.headings[-2:] == ["Delta method", "pivot"]
    assert set(table.text["effects"]) == {"normal", "Student"}


def test_a_factors_value_is_found_however_its_number_is_written():
    tables = [str(bc.tabulate(made_up(1), where={"sd": value})) for value in (1, "1.0", "1e0")]
    assert len(set(tables)) == 1 and "sd = 1." in tables[0]
