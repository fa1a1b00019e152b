"""Labels in any script, compiled by each engine that is installed."""

import shutil
import subprocess
import unicodedata

import pandas as pd
import pytest

from bootcover.report.latex_text import COMMANDS, latex_text
from bootcover.report.markup import Table, latex_document

LABELS = [
    *(
        "Москва и Київ",
        "Қазақ Ѣ",
        "北京",
        "東京のデータ",
        "서울",
        "Αθήνα",
        "σ = 0.5",
        "ירושלים עיר",
        "مدينة القاهرة",
    ),
    *(
        "दिल्ली",
        "กรุงเทพ",
        "Hà Nội",
        "Iași «Dąbrowa» Þór",
        "ℝ ⊈ 🙂 ＼＄％",
        "e\u0301\u0327 \u0301\u200d\x85\ue000",
    ),
]
PAPER = (
    r"\documentclass{article}\usepackage{array,booktabs,longtable}PREAMBLE"
    r"\begin{document}\listoftables\input{labels}\input{labels}\end{document}"
)


def table(labels):
    text = pd.DataFrame({"地域": labels, "Доля": "95.0"})
    return Table("labels", "Охват [北京]", text, text, 1, ["метод"])


def compiled(engine, folder, document, labels, runs=1):
    if not (shutil.which(engine) and shutil.which("pdftotext")):
        pytest.skip(f"needs {engine}")
    table(labels).save(folder / "labels.tex")
    (folder / "paper.tex").write_text(document)
    for _ in range(runs):
        subprocess.run([engine, "-halt-on-error", "-interaction=batchmode", "paper"], cwd=folder, check=True)
    log = (folder / "paper.log").read_text(errors="replace")
    assert "Missing character" not in log
    return subprocess.check_output(["pdftotext", folder / "paper.pdf", "-"], encoding="utf-8"), log


def test_pdflatex_sets_every_command_and_spells_out_other_scripts(tmp_path):
    document = PAPER.replace("PREAMBLE", "")
    text, log = compiled("pdflatex", tmp_path, document, [*LABELS, *sorted(COMMANDS)], runs=2)
    assert all(word in text for word in ("Moskva", "BeiJing", "Athina", "Okhvat"))
    assert "A label is in Latin letters (BeiJing)" in log


@pytest.mark.parametrize("engine", ["pdflatex", "xelatex", "lualatex"])
def test_the_reports_document_shows_each_label_in_one_spelling_or_the_other(engine, tmp_path):
    text, log = compiled(engine, tmp_path, latex_document([table(LABELS)]), LABELS)
    for own, latin in {"Москва": "Moskva", "北京": "BeiJing", "Αθήνα": "Athina", "서울": "SeoUl"}.items():
        is_spelled_out = f"Latin letters ({latin}" in log
        assert (latin if is_spelled_out else own) in unicodedata.normalize("NFKC", text)


def test_a_documents_own_definition_stands(tmp_path):
    document = PAPER.replace("PREAMBLE", r"\newcommand\nonlatin[3]{(#1)}")
    assert "(Hebrew)" in compiled("pdflatex", tmp_path, document, LABELS)[0]


def test_a_table_in_latin_letters_has_no_macro():
    assert latex_text("σ ≤ é") == r"\ensuremath{\sigma} \ensuremath{\leq} \'e"
    text = pd.DataFrame({"σ": ["é"]})
    assert Table("t", "Plain", text, text, 1).latex().startswith(r"\begin{table}")
