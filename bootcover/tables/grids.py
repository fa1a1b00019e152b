"""Delimited files and workbooks as a header and columns of text cells."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bootcover.errors import BootcoverError
from bootcover.limits import require_memory
from bootcover.tables.dates import is_date
from bootcover.tables.headers import HEAD_ROWS, choose_table, count_named, find_header
from bootcover.tables.workbooks import read_sheets

COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_SEPARATORS = "\t;,| "
_PADDING = re.compile(r'("[^"]*")|^[ \t]+|[ \t]+$|([ \t])[ \t]*', re.MULTILINE)


@dataclass(frozen=True)
class Grid:
    header: list[str]
    columns: list[pa.Array]
    usual_mark: str | None  # files with semicolons come with either decimal mark


def read_delimited(path: Path, wanted: Sequence[str], encoding: str | None) -> Grid:
    stream = io.StringIO(_decode(path, encoding), newline=None)
    lines = list(itertools.islice(stream, HEAD_ROWS))
    heads = {separator: _split(lines, separator) for separator in _SEPARATORS}
    separator = max(
        heads, key=lambda option: _plausibility([row for row, _ in heads[option]], wanted, option)
    )
    rows = [row for row, _ in heads[separator]]
    if not rows:
        raise BootcoverError(f"{path} is empty. It needs a header row and data.")
    at = find_header(rows, wanted)
    header, skipped = heads[separator][at]
    widths = Counter(len(row) for row in rows[at + 1 :])
    width = len(header) if len(header) in widths or not widths else widths.most_common(1)[0][0]
    body = "".join(lines[skipped:]) + stream.read()
    tidy = _unpadded(body, lines[skipped - 1], width) if separator == " " else body
    columns = _parse_body(path, tidy, separator, width, skipped)
    indent = None if tidy == body else len(lines[skipped - 1]) - len(lines[skipped - 1].lstrip())
    if width == len(header) + 1 and separator != "," and _are_row_names(columns, indent):
        header = ["", *header]  # R's write.table gives its row names no header cell
    if any(cell.strip() for cell in header[width:]) or any(map(_has_text, columns[len(header) :])):
        raise BootcoverError(
            f"The header of {path} has {len(header)} cells and its rows have {width}. "
            f"Name every column, and put quotes around cells that hold {separator!r}."
        )
    return _grid(header, columns, None if separator == ";" else ".")


def read_workbook(path: Path, wanted: Sequence[str], sheet: str | int | None) -> Grid:
    sheets = read_sheets(path)
    scores = {
        name: max((count_named(row, wanted) for row in rows[:HEAD_ROWS]), default=-1)
        for name, rows in sheets.items()
    }
    rows = sheets[choose_table(path, scores, sheet, "sheet")]
    at = find_header(rows[:HEAD_ROWS], wanted)
    columns = [
        pa.array([row[place] for row in rows[at + 1 :]], pa.string()) for place in range(len(rows[at]))
    ]
    return _grid(rows[at], columns, ".")


def _content(path: Path) -> bytearray:
    """In pieces, since a small compressed file may hold more than memory does."""
    content = bytearray()
    with COMPRESSIONS.get(path.suffix.lower(), open)(path, "rb") as stream:
        try:
            while piece := stream.read(2**24):
                content += piece
                require_memory(5 * len(content), f"Reading {path.name}")
        except (EOFError, zlib.error, lzma.LZMAError) as error:
            raise BootcoverError(f"{path} is damaged or cut short ({error}).") from None
    return content


def _decode(path: Path, encoding: str | None) -> str:
    mend = "Give its encoding, such as 'cp1252' or 'utf-16': encoding= in read_table, or --encoding."
    try:
        text = _content(path).decode(encoding or "utf-8")
    except UnicodeError as error:
        raise BootcoverError(f"{path} is not {encoding or 'UTF-8'} text ({error}). {mend}") from None
    except (LookupError, TypeError):
        raise BootcoverError(f"Unknown encoding {encoding!r} for {path}. {mend}") from None
    if "\0" in text:
        raise BootcoverError(f"{path} is not {encoding or 'UTF-8'} text (it holds zero bytes). {mend}")
    return text.removeprefix("\ufeff")


def _split(lines: list[str], separator: str) -> list[tuple[list[str], int]]:
    """The rows that are not blank, each with the number of its last line."""
    lines = [line.strip() + "\n" for line in lines] if separator == " " else lines
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")
    try:
        return [(row, reader.line_num) for row in reader if any(map(str.strip, row))]
    except csv.Error:
        return []


def _plausibility(rows: list[list[str]], wanted: Sequence[str], separator: str) -> tuple[int, float]:
    """A separator is right if it brings out the wanted names, or failing that, rows of one width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    even_rows = max(widths.values(), default=0)
    named = max((count_named(row, wanted) for row in rows), default=0)
    # Titles and labels hold spaces, and among them a column's name now and then.
    return (max(named - 1, 0), even_rows / 2) if separator == " " else (named, even_rows)


def _unpadded(body: str, header: str, width: int) -> str:
    """Aligned columns with one space between them. Where one space parts the cells, two are an empty cell."""
    lines = re.sub(r'"[^"]*"', "x", body).splitlines()
    if not header.startswith(" ") and all(line.count(" ") == width - 1 for line in lines if line.strip()):
        return body
    return _PADDING.sub(lambda match: match[1] or (" " if match[2] else ""), body)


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


def _are_row_names(columns: list[pa.Array], indent: int | None) -> bool:
    """In aligned text the header stands clear of them; else the extra cell comes from a space in a value."""
    if not _has_text(columns[-1]):
        return False
    first = columns[0]
    is_clear = indent is None or indent > pc.max(pc.utf8_length(first)).as_py()
    is_clear &= not is_date(f"{first[0]} {columns[1][0]}")  # a day and its time
    return is_clear and len(pc.unique(first)) == len(first)


def _grid(header: list[str], columns: list[pa.Array], usual_mark: str | None) -> Grid:
    """Trim the cells, and leave out blank rows and columns with no name."""
    named = [
        (" ".join(name.split()), cells) for name, cells in zip(header, columns, strict=False) if name.strip()
    ]
    trimmed = [pc.utf8_trim_whitespace(cells) for _, cells in named]
    filled = pc.not_equal(pc.binary_join_element_wise(*trimmed, ""), "")
    return Grid([name for name, _ in named], [cells.filter(filled) for cells in trimmed], usual_mark)
