"""Columns of text cells as numbers, truth values, dates or text. What could be read two ways is refused."""

import re
from collections.abc import Collection

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bootcover.errors import BootcoverError
from bootcover.tables.labels import TRUTH

_MISSING = pa.array(["", "NA", "NaN", "nan", "<NA>"])
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = "[ '’\u00a0\u202f\u2009]"
_TIME = r"(?:[ T]\d{1,2}:\d\d.*)?"
_YEAR_FIRST = re.compile(rf"\d{{4}}([-/.])\d\d?\1\d\d?{_TIME}")
_YEAR_MONTH = re.compile(r"\d{4}-(?:0[1-9]|1[0-2])")  # a label in a file, and a date where one is needed
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(?:\d{{4}}|\d\d){_TIME}")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_MONTH_NAMED = re.compile(
    rf"(?:\d\d?[- ]{_MONTH}[- ](?:\d{{4}}|\d\d)|{_MONTH}[- ](?:\d\d?,? )?\d{{4}}){_TIME}", re.IGNORECASE
)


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
        _is_date(distinct[0].as_py())
        and (dates := parse_dates(name, distinct.to_pylist(), dayfirst)) is not None
    ):
        places = pc.index_in(cells, distinct).fill_null(-1).to_numpy()
        return pd.Series(dates.take(places, allow_fill=True, fill_value=pd.NaT))
    return column


def _is_date(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in (_YEAR_FIRST, _YEAR_LAST, _MONTH_NAMED))


def parse_dates(name: str, texts: list[str], dayfirst: bool | None = None) -> pd.DatetimeIndex | None:
    """The dates that the texts spell, or None if any is no date."""
    if not all(_is_date(text) or _YEAR_MONTH.fullmatch(text) for text in texts):
        return None
    year_last = [match for match in map(_YEAR_LAST.fullmatch, texts) if match]
    orders = [
        first
        for first in ((True, False) if dayfirst is None else (dayfirst,))
        if all(int(match[3 if first else 1]) <= 12 for match in year_last)
    ]
    unclear = next((match[0] for match in year_last if int(match[1]) != int(match[3])), None)
    if not orders:
        raise BootcoverError(
            f"The dates in column {name!r} do not all have the day and the month in the "
            f"{'same order' if dayfirst is None else 'order that dayfirst gives'}. Write them as 2020-04-03."
        )
    if len(orders) == 2 and unclear:
        raise BootcoverError(
            f"Column {name!r} holds the ambiguous date {unclear!r}. Say whether the day comes first: "
            "dayfirst=True or False in read_table, or --dayfirst; or write dates as 2020-04-03."
        )
    if orders[0]:
        texts = [
            f"{match[3]}{match[2]}{match[1]}{text[match.end(3) :]}"
            if (match := _YEAR_LAST.fullmatch(text))
            else text
            for text in texts
        ]
    try:
        return pd.to_datetime(texts, format="mixed", utc=True).tz_localize(None)
    except (ValueError, OverflowError):
        return None
