"""A sheet of an .xlsx workbook as named columns of text: what a person would see in each cell."""

import warnings
import zipfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from bootcover.limits import require_memory
from bootcover.tables.cells import NOT_CALCULATED, text_columns
from bootcover.tables.headers import HEAD_ROWS, Row, choose_table, count_named, find_header
from bootcover.tables.labels import label

_Texts = dict[tuple[int, int], str]  # by row and column


def read_workbook(path: Path, wanted: Sequence[str], sheet: str | int | None) -> pa.Table:
    """An error cell is its text, such as #DIV/0!."""
    with zipfile.ZipFile(path) as archive:
        require_memory(20 * sum(part.file_size for part in archive.infolist()), f"Reading {path.name}")
    written, results = _load(path, results=False), cache(lambda: _load(path, results=True))
    sheets = {each.title: _rows(_texts(each, results), path) for each in written.worksheets}
    scores = {
        name: max((count_named(row, wanted) for row in rows[:HEAD_ROWS]), default=-1)
        for name, rows in sheets.items()
    }
    rows = sheets[choose_table(path, scores, sheet, "sheet")]
    at = find_header(rows[:HEAD_ROWS], wanted, path)
    return text_columns(rows[at], rows[at + 1 :])


def _load(path: Path, *, results: bool) -> Any:
    import openpyxl

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles, which we skip
        return openpyxl.load_workbook(path, data_only=results, keep_links=False)


def _texts(sheet: Any, results: Callable[[], Any]) -> _Texts:
    texts = {}
    # The public iterators would make every cell up to the last formatted one, which may be millions.
    for place, written in sheet._cells.items():
        is_formula = written.data_type == "f"
        cell = results()[sheet.title].cell(*place) if is_formula else written
        if is_formula and cell.value is None and cell.data_type == "n":  # a result of "" has another type
            texts[place] = NOT_CALCULATED
        elif text := _text(cell.value):
            texts[place] = text
    used = {row for row, _ in texts}
    for area in sheet.merged_cells.ranges:  # an id that is merged over its cluster's rows holds in each
        if text := texts.get((area.min_row, area.min_col), ""):
            rows = used.intersection(range(area.min_row, area.max_row + 1))
            texts |= {(row, area.min_col): text for row in rows}
    return texts


def _text(value: object) -> str:
    if isinstance(value, float) and not value.is_integer():
        return repr(value)
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else label(value)


def _rows(texts: _Texts, path: Path) -> list[Row]:
    rows, columns = sorted({row for row, _ in texts}), sorted({column for _, column in texts})
    require_memory(16 * len(rows) * len(columns), f"Reading {path.name}")
    return [[texts.get((row, column), "") for column in columns] for row in rows]
