"""Which row is a table's header, and which of a file's tables is meant."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from bootcover.errors import BootcoverError, did_you_mean
from bootcover.tables.names import name_key

HEAD_ROWS = 100  # the header is among these

_FIGURE = re.compile(r"[-+−]?[.,]?\d.*|NA|NaN|nan")  # a number or a date, in any style


def count_named(row: Sequence[object], wanted: Sequence[str]) -> int:
    return len({name_key(cell) for cell in row} & {name_key(name) for name in wanted})


def find_header(rows: list[list[str]], wanted: Sequence[str]) -> int:
    """The first row that names the most wanted columns and is about as full as any: titles are not."""
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [sum(map(bool, row)) for row in rows]
    full = max(min(2, max(filled)), sorted(filled)[len(filled) // 2] - 1)
    fits = [count >= full for count in filled]
    if (first := fits.index(True)) and _is_sparse_header(rows[first - 1], rows[first:]):
        fits[first - 1] = True
    return max(range(len(rows)), key=lambda at: (count_named(rows[at], wanted), fits[at]))


def _is_sparse_header(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row with unnamed columns heads those below it. A title has a header beneath it, not data."""
    following, *body = below
    if len(row) != len(following) or any(map(_FIGURE.fullmatch, row)):
        return False
    for place, cell in enumerate(following):
        beneath = [other[place] for other in body if place < len(other) and other[place]]
        if cell and not _FIGURE.fullmatch(cell) and beneath and all(map(_FIGURE.fullmatch, beneath)):
            return False
    names_a_figure = any(name and _FIGURE.fullmatch(cell) for name, cell in zip(row, following, strict=True))
    return names_a_figure or not row[0]


def choose_table(path: Path, scores: Mapping[str, int], sheet: str | int | None, kind: str) -> str:
    """The one that `sheet` names, or else the one with the highest score. An empty one scores below zero."""
    if sheet is not None:
        name = list(scores)[sheet] if isinstance(sheet, int) and 0 <= sheet < len(scores) else sheet
        if name not in scores:
            raise BootcoverError(f"{path} has no {kind} {sheet!r}.{did_you_mean(sheet, scores)}")
        scores = {str(name): scores[str(name)]}
    if (highest := max(scores.values(), default=-1)) < 0:
        raise BootcoverError(f"{path} is empty. It needs a header row and data.")
    best = [name for name in scores if scores[name] == highest]
    if len(best) > 1:
        raise BootcoverError(
            f"{path} has several {kind}s that could be meant ({', '.join(map(repr, best))}). "
            "Name one: sheet= in read_table, or --sheet."
        )
    return best[0]
