"""The sheets of an .xlsx workbook as rows of text, showing what a person would see in each cell."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

from bootcover.errors import BootcoverError
from bootcover.limits import require_memory
from bootcover.tables.cells import NOT_CALCULATED
from bootcover.tables.labels import label

_Cells = dict[tuple[int, int], str]  # by row and column


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The rows and columns of each sheet that are not blank. An error cell is its text, such as #DIV/0!."""
    try:
        with zipfile.ZipFile(path) as archive:
            require_memory(20 * sum(part.file_size for part in archive.infolist()), f"Reading {path.name}")
        written, results = _load(path, results=False), None
        sheets = {}
        for sheet in written.worksheets:
            cells = _stored_cells(sheet)
            if formulas := [place for place, cell in cells.items() if cell.data_type == "f"]:
                results = results or _load(path, results=True)
                cells |= {place: _result(results[sheet.title].cell(*place)) for place in formulas}
            texts = {place: text for place, cell in cells.items() if (text := _text(cell.value))}
            sheets[sheet.title] = _rows(_with_merged(texts, sheet), path)
    except (BootcoverError, OSError):
        raise
    except Exception as error:  # a damaged workbook can fail anywhere in the zip, XML or cell layers
        raise BootcoverError(f"{path} is not a readable .xlsx workbook ({type(error).__name__}).") from None
    return sheets


def _load(path: Path, *, results: bool) -> Any:
    import openpyxl

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles, which we skip
        return openpyxl.load_workbook(path, data_only=results, keep_links=False)


def _stored_cells(sheet: Any) -> dict[tuple[int, int], Any]:
    """openpyxl's iterators would make every cell up to the last formatted one, which may be millions."""
    return dict(sheet._cells)


def _result(cell: Any) -> Any:
    """A formula's cell with its stored result. One that gave an empty text has a type that says so."""
    if cell.value is None and cell.data_type == "n":
        cell.value = NOT_CALCULATED
    return cell


def _text(value: object) -> str:
    if isinstance(value, float) and not value.is_integer():
        return repr(value)
    return "" if value is None else value.strip() if isinstance(value, str) else label(value)


def _with_merged(texts: _Cells, sheet: Any) -> _Cells:
    """A cell merged over several rows, such as a cluster's id, holds in each of them that has data."""
    used = {row for row, _ in texts}
    for area in sheet.merged_cells.ranges:
        if text := texts.get((area.min_row, area.min_col)):
            texts |= {
                (row, area.min_col): text for row in range(area.min_row, area.max_row + 1) if row in used
            }
    return texts


def _rows(texts: _Cells, path: Path) -> list[list[str]]:
    rows, columns = sorted({row for row, _ in texts}), sorted({column for _, column in texts})
    require_memory(16 * len(rows) * len(columns), f"Reading {path.name}")
    return [[texts.get((row, column), "") for column in columns] for row in rows]
