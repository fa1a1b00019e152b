"""A delimited text file as named columns of text. The csv module splits the lines."""

import bz2
import csv
import gzip
import io
import lzma
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from bootcover.errors import BootcoverError
from bootcover.limits import require_memory
from bootcover.tables.cells import text_columns
from bootcover.tables.dates import is_date
from bootcover.tables.headers import HEAD_ROWS, Row, count_named, find_header, is_blank

COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_CELL_LIMIT = threading.Lock()


@contextmanager
def _long_cells() -> Iterator[None]:
    """By default a long cell, such as a map's polygon, is an error. The limit is the whole process's."""
    with _CELL_LIMIT:
        before = csv.field_size_limit(2**31 - 1)
        try:
            yield
        finally:
            csv.field_size_limit(before)


@_long_cells()
def read_delimited(path: Path, wanted: Sequence[str], encoding: str | None) -> tuple[pa.Table, str]:
    """The columns, and the separator."""
    lines = io.TextIOWrapper(unpacked(path, COMPRESSIONS.get(path.suffix.lower(), open)), encoding or "utf-8")
    head = [line.removeprefix("\ufeff") for line in islice(lines, HEAD_ROWS)]
    separator = max("\t;,| ", key=lambda option: _suitability(option, head, wanted))
    keeps_spaces = separator == " " and _is_single_spaced(head)
    rows = list(_split(head, separator, keeps_spaces))
    at = find_header(rows, wanted, path)
    header, body = rows[at], [row for row in rows[at + 1 :] if not is_blank(row)]
    widths = Counter(map(len, body))
    width = len(header) if len(header) in widths or not body else widths.most_common(1)[0][0]
    if width == len(header) + 1 and _has_row_names(body, separator, head[at:]):
        header = ["", *header]
    reader = _split(chain(head, lines, ["\n"]), separator, keeps_spaces)
    names = [*header, *[""] * (width - len(header))]
    table = text_columns(names[:width], _even_rows(reader, at + 1, width, path))
    has_surplus = any(cells.null_count < len(cells) for cells in table.columns[len(header) :])
    if has_surplus or not is_blank(header[width:]):
        raise BootcoverError(
            f"The header of {path} has {len(header)} cells and its rows have {width}. "
            f"Name every column, and put quotes around cells that hold {separator!r}."
        )
    return table, separator


def unpacked(path: Path, opener: Callable[..., Any]) -> io.BytesIO:
    """In pieces, since a small compressed file may hold more than memory does."""
    content = io.BytesIO()
    with opener(path, "rb") as stream:
        while content.write(stream.read(2**24)):
            require_memory(5 * content.tell(), f"Reading {path.name}")
    content.seek(0)
    return content


def _split(lines: Iterable[str], separator: str, keeps_spaces: bool = False) -> Any:
    if separator == " " and not keeps_spaces:
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=not keeps_spaces)


def _suitability(separator: str, head: list[str], wanted: Sequence[str]) -> tuple[int, float]:
    """The right separator brings out the wanted names, or failing that, rows of one width."""
    rows = list(_split(head, separator))
    named = max((count_named(row, wanted) for row in rows), default=0)
    even = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
    # Titles and labels hold spaces, and among them a column's name now and then.
    return (max(named - 1, 0), even / 2) if separator == " " else (named, even)


def _is_single_spaced(head: list[str]) -> bool:
    """Whether two spaces are an empty cell, and not the padding of aligned columns."""
    header, *body = (row for row in _split(head, " ", keeps_spaces=True) if row)
    return all(header) and all(len(row) == len(header) for row in body)


def _has_row_names(body: list[Row], separator: str, lines: list[str]) -> bool:
    """R's write.table and printed tables give row names no header cell. A stray separator adds a cell too."""
    names = [row[0] for row in body]
    if separator == "," or is_blank([row[-1] for row in body]) or is_date(" ".join(body[0][:2])):
        return False
    is_aligned = separator == " " and "  " in lines[1]
    is_under_header = is_aligned and not lines[0].startswith(" " * (max(map(len, names)) + 1))
    return len(set(names)) == len(names) and not is_under_header


def _even_rows(reader: Any, skip: int, width: int, path: Path) -> Iterator[Row]:
    """The rows below the header. The reader's last line is empty, so only an open quote takes it in."""
    row: Row = []
    for row in islice(reader, skip, None):
        if len(row) == width:
            yield row
        elif not is_blank(row):
            separator = reader.dialect.delimiter
            text = separator.join(row).removesuffix("\n")
            line = reader.line_num - text.count("\n")
            raise BootcoverError(
                f"Line {line} of {path} has {len(row)} cells where the others have {width}: "
                f"{text[:60]!r}. Put quotes around a cell that holds {separator!r}, and close every quote."
            )
    if row:
        raise BootcoverError(f"{path} has a quote that is never closed, at {row[-1][:40]!r}. Close it.")
