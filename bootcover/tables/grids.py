"""Delimited files and workbooks as a header and columns of text cells."""

import csv
import io
import itertools
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bootcover.errors import BootcoverError, did_you_mean
from bootcover.limits import require_memory
from bootcover.tables.labels import label
from bootcover.tables.names import name_key

_SEPARATORS = "\t;,| "
_HEAD_ROWS = 100  # the header is among these


@dataclass(frozen=True)
class Grid:
    header: list[str]
    columns: list[pa.Array]
    usual_mark: str | None  # files with semicolons come with either decimal mark


def read_delimited(path: Path, wanted: Sequence[str], encoding: str | None) -> Grid:
    require_memory(6 * path.stat().st_size, f"Reading {path.name}")
    stream = io.StringIO(_decode(path, encoding), newline=None)
    lines = list(itertools.islice(stream, _HEAD_ROWS))
    heads = {separator: _split(lines, separator) for separator in _SEPARATORS}
    separator = max(
        heads, key=lambda option: _plausibility([row for row, _ in heads[option]], wanted, option)
    )
    rows = [row for row, _ in heads[separator]]
    if not rows:
        raise BootcoverError(f"{path} is empty. It needs a header row and data.")
    at = _find_header(rows, wanted)
    header, skipped = heads[separator][at]
    widths = Counter(len(row) for row in rows[at + 1 :])
    width = len(header) if len(header) in widths or not widths else widths.most_common(1)[0][0]
    body = "".join(lines[skipped:]) + stream.read()
    columns = _parse_body(path, body, separator, width, skipped)
    if width == len(header) + 1 and separator != "," and _are_row_names(columns[0], columns[-1]):
        header = ["", *header]  # R's write.table gives its row names no header cell
    if any(cell.strip() for cell in header[width:]) or any(map(_has_text, columns[len(header) :])):
        raise BootcoverError(
            f"The header of {path} has {len(header)} cells and its rows have {width}. "
            f"Name every column, and put quotes around cells that hold {separator!r}."
        )
    return _grid(header, columns, None if separator == ";" else ".")


def read_workbook(path: Path, wanted: Sequence[str], sheet: str | int | None) -> Grid:
    sheets = _sheets(path)
    if sheet is not None:
        name = list(sheets)[sheet] if isinstance(sheet, int) and 0 <= sheet < len(sheets) else sheet
        if name not in sheets:
            raise BootcoverError(f"{path} has no sheet {sheet!r}.{did_you_mean(sheet, sheets)}")
        sheets = {str(name): sheets[str(name)]}
    scores = {
        name: max(_named(row, wanted) for row in rows[:_HEAD_ROWS]) for name, rows in sheets.items() if rows
    }
    if not scores:
        raise BootcoverError(f"{path} is empty. It needs a header row and data.")
    best = [name for name in scores if scores[name] == max(scores.values())]
    if len(best) > 1:
        raise BootcoverError(
            f"{path} has several sheets that could be meant ({', '.join(map(repr, best))}). "
            "Name one: sheet= in read_table, or --sheet."
        )
    rows = sheets[best[0]]
    at = _find_header(rows[:_HEAD_ROWS], wanted)
    columns = [
        pa.array([row[place] for row in rows[at + 1 :]], pa.string()) for place in range(len(rows[at]))
    ]
    return _grid(rows[at], columns, ".")


def _sheets(path: Path) -> dict[str, list[list[str]]]:
    """The rows of each sheet that are not blank, as text."""
    try:
        with zipfile.ZipFile(path) as archive:
            require_memory(4 * sum(part.file_size for part in archive.infolist()), f"Reading {path.name}")
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles, which we skip
            frames = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except (BootcoverError, OSError):
        raise
    except Exception as error:  # a damaged workbook can fail anywhere in the zip, XML or cell layers
        raise BootcoverError(f"{path} is not a readable .xlsx workbook ({type(error).__name__}).") from None
    texts = {
        name: ([_cell_text(cell) for cell in row] for row in frame.to_numpy())
        for name, frame in frames.items()
    }
    return {name: [row for row in rows if any(row)] for name, rows in texts.items()}


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else repr(cell)
    return cell.strip() if isinstance(cell, str) else label(cell)


def _decode(path: Path, encoding: str | None) -> str:
    mend = "Give its encoding, such as 'cp1252' or 'utf-16': encoding= in read_table, or --encoding."
    try:
        text = path.read_bytes().decode(encoding or "utf-8")
    except UnicodeError as error:
        raise BootcoverError(f"{path} is not {encoding or 'UTF-8'} text ({error}). {mend}") from None
    except (LookupError, TypeError):
        raise BootcoverError(f"Unknown encoding {encoding!r} for {path}. {mend}") from None
    if "\0" in text:
        raise BootcoverError(f"{path} is not {encoding or 'UTF-8'} text (it holds zero bytes). {mend}")
    return text.removeprefix("\ufeff")


def _split(lines: list[str], separator: str) -> list[tuple[list[str], int]]:
    """The rows that are not blank, each with the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")
    try:
        return [(row, reader.line_num) for row in reader if any(map(str.strip, row))]
    except csv.Error:
        return []


def _named(row: list[str], wanted: Sequence[str]) -> int:
    return len({name_key(cell) for cell in row} & {name_key(name) for name in wanted})


def _plausibility(rows: list[list[str]], wanted: Sequence[str], separator: str) -> tuple[int, float]:
    """A separator is right if it brings out the wanted names, or failing that, rows of one width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    even_rows = max(widths.values(), default=0)
    named = max((_named(row, wanted) for row in rows), default=0)
    # Titles and labels hold spaces, and among them a column's name now and then.
    return (max(named - 1, 0), even_rows / 2) if separator == " " else (named, even_rows)


def _find_header(rows: list[list[str]], wanted: Sequence[str]) -> int:
    """The first row that names the most wanted columns and is about as full as any: titles are not."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    full = max(min(2, max(filled)), sorted(filled)[len(filled) // 2] - 1)
    return max(range(len(rows)), key=lambda at: (_named(rows[at], wanted), filled[at] >= full))


def _parse_body(path: Path, body: str, separator: str, width: int, skipped: int) -> list[pa.Array]:
    ragged = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(separator, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(place) for place in range(width)]
    content = (body + "\n").encode(errors="replace")
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_if_blank
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise BootcoverError(f"{path} cannot be read as a table. Look for an unclosed quote.") from None
        text = ragged[0].text.partition("\n")[0]
        line = skipped + 1 + f"\n{body}\n".partition(f"\n{text}\n")[0].count("\n")
        raise BootcoverError(
            f"Line {line} of {path} has {ragged[0].actual_columns} cells where the others have {width}: "
            f"{text[:60]!r}. Mend or remove it; a cell that holds {separator!r} needs quotes."
        ) from None
    columns = [column.combine_chunks() for column in table.columns]
    if len(table) and columns[-1][-1].as_py().endswith("\n") and content.count(b'"') % 2:
        raise BootcoverError(f"Row {len(table)} of {path} opens a quote that is never closed. Close it.")
    # After a space, as in `1, "a"`, the parser leaves a cell's quotes on.
    return [
        pc.replace_substring_regex(cells, r'^ +"(.*)" *$', r"\1") if b' "' in content else cells
        for cells in columns
    ]


def _has_text(cells: pa.Array) -> bool:
    return bool(pc.any(pc.not_equal(pc.utf8_trim_whitespace(cells), "")).as_py())


def _are_row_names(first: pa.Array, last: pa.Array) -> bool:
    return len(pc.unique(first)) == len(first) and _has_text(last)


def _grid(header: list[str], columns: list[pa.Array], usual_mark: str | None) -> Grid:
    """Trim the cells, and leave out blank rows and columns with no name."""
    named = [
        (" ".join(name.split()), cells) for name, cells in zip(header, columns, strict=False) if name.strip()
    ]
    trimmed = [pc.utf8_trim_whitespace(cells) for _, cells in named]
    filled = pc.not_equal(pc.binary_join_element_wise(*trimmed, ""), "")
    return Grid([name for name, _ in named], [cells.filter(filled) for cells in trimmed], usual_mark)
