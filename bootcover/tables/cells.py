"""Columns of text cells as numbers, truth values, dates or text. Ambiguous values are refused."""

from collections.abc import Collection, Iterable
from decimal import Decimal
from functools import reduce
from itertools import chain, islice

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bootcover.errors import BootcoverError
from bootcover.tables.dates import is_date, parse_dates
from bootcover.tables.kinds import plain_column
from bootcover.tables.labels import TRUTH

NOT_CALCULATED = "#formula never calculated"

_BATCH_CELLS = 10_000  # as Python strings, a whole file's cells would take ten times its size
_MISSING = pa.array(["NA", "NaN", "nan", "<NA>"])
_ERROR_CELL = rf"^#(?:N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!|ERROR!)$|^{NOT_CALCULATED}$"
_OTHER_MARK = {".": ",", ",": "."}
_THOUSANDS = {mark: f"[{other} '’\u00a0\u202f\u2009]" for mark, other in _OTHER_MARK.items()}
_NUMBER = {
    mark: rf"^[-+−]?(?:(?:(?:\d+|[1-9]\d?\d?(?:{thousands}\d\d\d)+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    r"(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"
    for mark, thousands in _THOUSANDS.items()
}


def text_columns(header: list[str], rows: Iterable[list[str]]) -> pa.Table:
    """The cells without the spaces around them, and null where empty."""
    texts, batches = chain.from_iterable(rows), []
    while batch := list(islice(texts, _BATCH_CELLS)):
        trimmed = pc.utf8_trim_whitespace(pa.array(batch, pa.large_string()))
        batches.append(pc.if_else(pc.equal(trimmed, ""), None, trimmed))
    cells = pa.chunked_array(batches, pa.large_string()).combine_chunks()
    columns = [cells[place :: len(header)] for place in range(len(header))]
    return pa.table(columns, names=[" ".join(name.split()) for name in header])


def type_columns(
    table: pa.Table,
    needed: Collection[str],
    ids: Collection[str],
    decimal: str | None,
    usual_mark: str | None,
    dayfirst: bool | None,
) -> pd.DataFrame:
    """The named columns, without blank rows. An ambiguous one stays text, unless it is `needed`.

    `usual_mark` is the decimal mark to assume when no cell shows which the file uses.
    """
    names = table.column_names
    table = table.select([names.index(name) for name in dict.fromkeys(names) if name])
    table = table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    marks = {}
    for name, cells in columns.items():
        if name in needed or name in ids:
            _refuse_error_cells(name, cells)
        if name not in ids:
            columns[name] = cells = pc.if_else(pc.is_in(cells, _MISSING), None, cells)
            marks[name] = [mark for mark in ".," if _all(cells, _NUMBER[mark])]
    file_mark = next((mark for mark in ".," if [mark] in marks.values()), usual_mark)
    typed = {}
    for name, cells in columns.items():
        try:
            if name in ids:
                typed[name] = cells.to_pandas()
            elif marks[name] and not _are_codes(cells, name in needed):
                typed[name] = _numbers(name, cells, marks[name], decimal, file_mark)
            else:
                typed[name] = _truths_dates_or_text(name, cells, dayfirst)
        except BootcoverError:
            if name in needed:
                raise
            typed[name] = cells.to_pandas()
    return pd.DataFrame(typed)


def _all(cells: pa.Array, pattern: str) -> bool:
    """The first few cells usually settle it."""
    matches = (pc.match_substring_regex(part, pattern) for part in (cells[:10], cells))
    return all(pc.all(each, min_count=0).as_py() for each in matches)


def _first(cells: pa.Array, pattern: str) -> str | None:
    row = pc.index(pc.match_substring_regex(cells, pattern), True).as_py()
    return None if row < 0 else cells[row].as_py()


def _refuse_error_cells(name: str, cells: pa.Array) -> None:
    """In a column of labels or ids, one would pass for a level."""
    if error := _first(cells.filter(pc.starts_with(cells, "#")), _ERROR_CELL):
        raise BootcoverError(
            f"Column {name!r} has the spreadsheet error {error!r} in row {cells.index(error).as_py() + 1}. "
            "Correct it; a missing value is an empty cell."
        )


def _are_codes(cells: pa.Array, needed: bool) -> bool:
    """Whether numbers would lose something: 007 beside 7, or any padding in a column of unknown use."""
    if not needed:
        return bool(_first(cells, r"^(?:0\d|\d{19,}$)"))
    is_padded = bool(_first(cells, r"^0\d+$"))
    return is_padded and len(pc.unique(pc.utf8_ltrim(cells, "0"))) < len(pc.unique(cells))


def _numbers(
    name: str, cells: pa.Array, possible: list[str], decimal: str | None, file_mark: str | None
) -> pd.Series:
    """`possible` has the decimal marks under which every cell is a number."""
    if decimal and decimal not in possible:
        marked = _first(cells, "[.,]")
        raise BootcoverError(f"Column {name!r} holds {marked!r}, but --decimal or decimal= is {decimal!r}.")
    mark = decimal or (possible[0] if len(possible) == 1 else file_mark)
    # A mark separates thousands only if the user says so, or a cell such as 1,234.5 shows it.
    other_marks = _OTHER_MARK[mark] if mark else ".,"
    doubtful = None if decimal else _first(cells, f"[{other_marks}]")
    if doubtful and not _first(cells, "[.,].*[.,]"):
        raise BootcoverError(
            f"Column {name!r} holds {doubtful!r}, which is ambiguous: its mark may be a decimal mark or a "
            "thousands separator. Give the decimal mark: decimal='.' or ',' in read_table, or --decimal."
        )
    if mark == "," or not _all(cells, r"^[-0-9.eE]*$"):
        cells = pc.replace_substring_regex(cells, rf"^\+|{_THOUSANDS[mark or '.']}", "")
        cells = pc.replace_substring(pc.replace_substring(cells, "−", "-"), ",", ".")
    if not _all(cells, r"^-?\d+$"):
        return cells.cast(pa.float64()).to_pandas()
    if _first(cells, r"\d{16}"):  # as floats, which a missing value would make them, these could merge
        whole = [None if text is None else Decimal(text) for text in cells.to_pylist()]
        return plain_column(pd.Series(whole, dtype=object))
    return cells.cast(pa.int64()).to_pandas()


def _truths_dates_or_text(name: str, cells: pa.Array, dayfirst: bool | None) -> pd.Series:
    distinct, column = pc.unique(cells).drop_null(), cells.to_pandas()
    if _all(distinct, f"(?i)^(?:{'|'.join(TRUTH)})$"):
        truth = {word: TRUTH[word.lower()] for word in distinct.to_pylist()}
        # A tidy yes/no column keeps its words, which name its coefficient.
        if len(set(truth.values())) < len(truth) or _first(distinct, "(?i)true|false"):
            return column.map(truth).astype("boolean" if cells.null_count else bool)
    elif (
        is_date(distinct[0].as_py())
        and (dates := parse_dates(name, distinct.to_pylist(), dayfirst)) is not None
    ):
        places = pc.index_in(cells, distinct).fill_null(-1).to_numpy()
        return pd.Series(dates.take(places, allow_fill=True, fill_value=pd.NaT))
    return column
