"""A study's report: one self-contained page, with its figures and tables beside it as files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from bootcover.diagnostics import Check, Validation
from bootcover.errors import BootcoverError
from bootcover.files import PathLike, csv_text, write_atomically
from bootcover.intervals.prediction import Prediction
from bootcover.report import markup, pages
from bootcover.report.prediction_page import write_prediction_report
from bootcover.report.study_plots import KINDS
from bootcover.report.tables import study_tables
from bootcover.studies import StudyResult, load_result

_SCENARIOS_PER_FIGURE = 50
_SUFFIXES = (".png", ".pdf", ".csv", ".md", ".tex")


def write_report(
    study: StudyResult | PathLike | Prediction,
    validation: Validation | None = None,
    check: Check | None = None,
    *,
    out: PathLike | None = None,
    level: float = 0.95,
) -> Path:
    """Write one page on a study, or on a prediction with its `validation` and `check`. Returns its path.

    A study is a result or its folder. It gets `report.html`, `figures/` and `tables/` in `out`, by default
    its own folder. For a prediction, `out` is an .html file or a folder, and `level` is the intervals'.
    """
    if isinstance(study, Prediction):
        if out is None:
            raise BootcoverError("A prediction's report needs `out`: an .html file, or a folder.")
        return write_prediction_report(study, validation, check, level, out)
    if validation is not None or check is not None or not isinstance(study, StudyResult | str | os.PathLike):
        raise BootcoverError(
            "write_report takes a study alone, or a prediction, its validation and its check."
        )
    result = study if isinstance(study, StudyResult) else load_result(study)
    if out is None and result.is_temporary:
        raise BootcoverError("The study's folder is temporary, and the report would go with it. Give `out`.")
    files: dict[str, str | bytes] = {}
    sections = [_section(result, name, files) for name in KINDS]
    tables = study_tables(result)
    for table in tables:
        files[f"tables/{table.name}.csv"] = csv_text(table.numbers)
        files[f"tables/{table.name}.md"] = markup.markdown(table)
        files[f"tables/{table.name}.tex"] = markup.latex(table)
    if tables:
        files["tables/all.tex"] = markup.latex_document(tables)

    files["report.html"] = pages.render(
        "page.html",
        result=result,
        scenarios=result.scenarios.to_dict("records"),
        notes=[note for note in result.coverage.notes if note not in result.missing],
        sections=[section for section in sections if section["figures"]],
        tables=tables,
    )
    folder = Path(result.folder if out is None else out)
    _remove_earlier_files(folder)
    for name, content in files.items():
        pages.make_folder((folder / name).parent)
        write_atomically(folder / name, content)
    return folder / "report.html"


def _remove_earlier_files(folder: Path) -> None:
    """Remove the files that an earlier page names: the new report may not replace them all."""
    page = folder / "report.html"
    named = set(re.findall(rb'data-files="(.+?)"', page.read_bytes())) if page.is_file() else set()
    for path in [*folder.glob("figures/*"), *folder.glob("tables/*")]:
        if path.suffix in _SUFFIXES and os.fsencode(f"{path.parent.name}/{path.stem}") in named:
            path.unlink(missing_ok=True)


def _section(result: StudyResult, name: str, files: dict[str, str | bytes]) -> dict[str, Any]:
    """Draw one kind of figure, adding its files to `files`."""
    kind = KINDS[name]
    parts = list(_figure_rows(kind.rows(result), kind.split))
    figures = []
    for number, rows in enumerate(parts, 1):
        stem = f"figures/{name}" + (f"-{number}" if len(parts) > 1 else "")
        figure = kind.draw(rows)
        figure.freeze_layout()
        files[f"{stem}.png"] = picture = figure.to_bytes("png", pages.DPI)
        files[f"{stem}.pdf"] = figure.to_bytes("pdf")
        figures.append({"stem": stem, **pages.embedded(figure, picture)})
    return {"name": name, "title": kind.title, "caption": kind.caption, "figures": figures}


def _figure_rows(rows: pd.DataFrame, split: bool) -> Iterator[pd.DataFrame]:
    """The rows of each figure: one for each level, and with several scenarios or targets, for each target."""
    if rows.empty:
        return
    keys = [pd.factorize(rows["scenario"])[0] // _SCENARIOS_PER_FIGURE]
    if split:
        crowded = rows["scenario"].nunique() > 1 or rows["target"].nunique() > 3
        keys[:0] = [pd.factorize(rows[key])[0] for key in (["level", "target"] if crowded else ["level"])]
    for _, part in rows.groupby(pd.MultiIndex.from_arrays(keys)):
        yield part
