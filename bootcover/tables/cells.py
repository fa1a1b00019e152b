"""Columns of text cells as numbers, truth values, dates or text. What could be read two ways is refused."""

from collections.abc import Collection

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bootcover.errors import BootcoverError
from bootcover.tables.dates import is_date, parse_dates
from bootcover.tables.labels import TRUTH

NOT_CALCULATED = "#formula never calculated"

_MISSING = pa.array(["", "NA", "NaN", "nan", "<NA>"])
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = "[ '’\u00a0\u202f\u2009]"
_ERROR_CELL = rf"^#(?:N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!|ERROR!)$|^{NOT_CALCULATED}$"


def _number_pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{_OTHER_MARK[mark]}]|{_SPACERS})\d{{3}})+"
    digits = rf"(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    return rf"^[-+−]?(?:{digits}|(?i:inf|infinity))$"


def _matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern)


def _first(cells: pa.Array, pattern: str) -> str | None:
    found = cells.filter(_matches(cells, pattern))
    return found[0].as_py() if len(found) else None


def _blank_to_null(cells: pa.Array, missing: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(cells, missing), None, cells)


def _possible_marks(cells: pa.Array) -> list[str]:
    """The decimal marks under which every cell is a number."""
    return [mark for mark in ".," if pc.all(_matches(cells, _number_pattern(mark)), min_count=0).as_py()]


def type_columns(
    columns: dict[str, pa.Array],
    *,
    needed: Collection[str],
    text: Collection[str],
    decimal: str | None,
    dayfirst: bool | None,
    usual_mark: str | None,
) -> dict[str, pd.Series]:
    """Type each column. One that is not `needed` stays text where it is in doubt, and so raises nothing.

    `usual_mark` is the decimal mark to assume for this kind of file when no cell shows which it uses.
    """
    values = {
        name: _blank_to_null(cells, _MISSING[:1] if name in text else _MISSING)
        for name, cells in columns.items()
    }
    for name in (name for name in values if name in needed or name in text):
        _refuse_error_cells(name, values[name])
    marks = {name: _possible_marks(cells) for name, cells in values.items() if name not in text}
    shown = {possible[0] for possible in marks.values() if len(possible) == 1}
    file_mark = "." if "." in shown else "," if shown else usual_mark
    typed = {}
    for name, cells in values.items():
        try:
            if name in text:
                typed[name] = cells.to_pandas()
            elif marks[name] and not _has_padded_codes(cells, name in needed):
                typed[name] = _numbers(cells, _choose_mark(name, cells, marks[name], decimal, file_mark))
            else:
                typed[name] = _truths_dates_or_text(name, cells, dayfirst)
        except BootcoverError:
            if name in needed:
                raise
            typed[name] = cells.to_pandas()
    return typed


def _refuse_error_cells(name: str, cells: pa.Array) -> None:
    """In a column of labels or ids, one would pass for a level."""
    if (error := _first(cells, _ERROR_CELL)) is not None:
        raise BootcoverError(
            f"Column {name!r} has the spreadsheet error {error!r} in row {cells.index(error).as_py() + 1}. "
            "Correct it; a missing value is an empty cell."
        )


def _has_padded_codes(cells: pa.Array, needed: bool) -> bool:
    """Whether numbers would lose something: 007 beside 7, or any padding in a column of unknown use."""
    if not needed:
        return _first(cells, r"^0\d|^\d{19,}$") is not None
    if _first(cells, r"^0\d+$") is None:
        return False
    return len(pc.unique(pc.utf8_ltrim(cells, "0"))) < len(pc.unique(cells))


def _choose_mark(
    name: str, cells: pa.Array, possible: list[str], decimal: str | None, file_mark: str | None
) -> str:
    if decimal in possible:
        return decimal
    marked = _first(cells, "[.,]")
    if marked is None:
        return "."
    if decimal is not None:
        raise BootcoverError(
            f"Column {name!r} holds {marked!r}, but decimal={decimal!r} (--decimal) was given."
        )
    if len(possible) == 1:
        # Thousands are taken on trust only where a cell such as 1,234.5 shows them.
        other = _OTHER_MARK[possible[0]]
        marked = _first(cells, f"[{other}]")
        if marked is None or _first(cells, f"[{other}].*[.,]"):
            return possible[0]
    elif file_mark and _first(cells, f"[{_OTHER_MARK[file_mark]}]") is None:
        return file_mark
    raise BootcoverError(
        f"Column {name!r} holds {marked!r}, which is ambiguous: its mark may be a decimal mark or a "
        "thousands separator. Give the decimal mark: decimal='.' or decimal=',' in read_table, or --decimal."
    )


def _numbers(cells: pa.Array, mark: str) -> pd.Series:
    if _first(cells, rf"[^-0-9eE{'.' * (mark == '.')}]") is not None:
        cells = pc.replace_substring_regex(cells, rf"^\+|[{_OTHER_MARK[mark]}]|{_SPACERS}", "")
        cells = pc.replace_substring(pc.replace_substring(cells, "−", "-"), ",", ".")
    whole = pc.all(_matches(cells, r"^-?\d{1,18}$")).as_py()
    return cells.cast(pa.int64() if whole else pa.float64()).to_pandas()


def _truths_dates_or_text(name: str, cells: pa.Array, dayfirst: bool | None) -> pd.Series:
    distinct = pc.unique(cells).drop_null()
    column = cells.to_pandas()
    if not len(distinct):
        return column
    if pc.all(pc.is_in(pc.utf8_lower(distinct), pa.array(list(TRUTH)))).as_py():
        truth = {word: TRUTH[word.lower()] for word in distinct.to_pylist()}
        # A tidy yes/no column keeps its words, which name its coefficient.
        if len(set(truth.values())) < len(truth) or any(word.lower() in ("true", "false") for word in truth):
            return column.map(truth).astype("boolean" if cells.null_count else bool)
    if (
        is_date(distinct[0].as_py())
        and (dates := parse_dates(name, distinct.to_pylist(), dayfirst)) is not None
    ):
        places = pc.index_in(cells, distinct).fill_null(-1).to_numpy()
        return pd.Series(dates.take(places, allow_fill=True, fill_value=pd.NaT))
    return column
