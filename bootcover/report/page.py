"""A study's report: one self-contained page, with its figures and tables beside it as files."""

import base64
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from bootcover.errors import BootcoverError
from bootcover.files import PathLike, csv_text, write_atomically
from bootcover.report import markup
from bootcover.report.study_plots import KINDS
from bootcover.report.tables import study_tables
from bootcover.studies import StudyResult, load_result

_SCENARIOS_PER_FIGURE = 50
_ROWS_ON_PAGE = 3000
_DPI = 160
_SUFFIXES = (".png", ".pdf", ".csv", ".md", ".tex")


def write_report(study: StudyResult | PathLike, *, out: PathLike | None = None) -> Path:
    """Write `report.html`, `figures/` and `tables/` into `out`, by default the study's folder.

    `study` is a result or its folder. Returns the page's path.
    """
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

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bootcover.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    files["report.html"] = templates.get_template("page.html").render(
        result=result,
        scenarios=result.scenarios.to_dict("records"),
        notes=[note for note in result.coverage.notes if note not in result.missing],
        sections=[section for section in sections if section["figures"]],
        tables=tables,
        most_rows=_ROWS_ON_PAGE,
    )
    folder = Path(result.folder if out is None else out)
    _remove_earlier_files(folder)
    for name, content in files.items():
        _make_folder((folder / name).parent)
        write_atomically(folder / name, content)
    return folder / "report.html"


def _remove_earlier_files(folder: Path) -> None:
    """Remove the files that an earlier page names: the new report may not replace them all."""
    page = folder / "report.html"
    named = set(re.findall(rb'data-files="(.+?)"', page.read_bytes())) if page.is_file() else set()
    for path in [*folder.glob("figures/*"), *folder.glob("tables/*")]:
        if path.suffix in _SUFFIXES and os.fsencode(f"{path.parent.name}/{path.stem}") in named:
            path.unlink(missing_ok=True)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BootcoverError(f"Cannot make the folder {str(folder)!r}: {error.strerror}.") from error


def _section(result: StudyResult, name: str, files: dict[str, str | bytes]) -> dict[str, Any]:
    """Draw one kind of figure, adding its files to `files`."""
    kind = KINDS[name]
    parts = list(_figure_rows(kind.rows(result), kind.split))
    figures = []
    for number, rows in enumerate(parts, 1):
        stem = f"figures/{name}" + (f"-{number}" if len(parts) > 1 else "")
        figure = kind.draw(rows)
        figure.freeze_layout()
        files[f"{stem}.png"] = picture = figure.to_bytes("png", _DPI)
        files[f"{stem}.pdf"] = figure.to_bytes("pdf")
        figures.append(
            {
                "stem": stem,
                "heading": figure.get_suptitle(),
                "png": base64.b64encode(picture).decode(),
                "pixels": round(105 * figure.get_figwidth()),
            }
        )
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
