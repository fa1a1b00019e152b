"""Which row is a table's header, and which of a file's tables is meant."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import median_high

from bootcover.errors import BootcoverError, did_you_mean
from bootcover.tables.names import name_key

HEAD_ROWS = 100  # the header is among these

Row = list[str]

_EMPTY = "{} is empty. It needs a header row and data."
_NUMBER_OR_DATE = re.compile(r"[-+−]?[.,]?\d.*|NA|NaN|nan")


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def count_named(row: Iterable[object], wanted: Sequence[str]) -> int:
    return len({name_key(cell) for cell in row} & {name_key(name) for name in wanted})


def find_header(rows: list[Row], wanted: Sequence[str], path: Path) -> int:
    """The first row that names the most wanted columns and is about as full as the rest: titles are not."""
    filled = {at: sum(bool(cell.strip()) for cell in row) for at, row in enumerate(rows) if not is_blank(row)}
    if not filled:
        raise BootcoverError(_EMPTY.format(path))
    least = max(min(2, max(filled.values())), median_high(filled.values()) - 1)
    first = next(at for at in filled if filled[at] >= least)
    above = [at for at in filled if at < first]
    if above and _heads_unnamed_columns(rows[above[-1]], rows[first:]):
        filled[above[-1]] = least
    return max(filled, key=lambda at: (count_named(rows[at], wanted), filled[at] >= least))


def _heads_unnamed_columns(row: Row, below: list[Row]) -> bool:
    """Whether a row with gaps is the header. A title has a header beneath it, not data."""
    is_value = _NUMBER_OR_DATE.fullmatch
    row, following, *body = ([cell.strip() for cell in each] for each in (row, *below))
    if len(row) != len(following) or any(map(is_value, row)):
        return False
    for place, cell in enumerate(following):
        beneath = [other[place] for other in body if place < len(other) and other[place]]
        if cell and not is_value(cell) and beneath and all(map(is_value, beneath)):
            return False
    return not row[0] or any(name and is_value(cell) for name, cell in zip(row, following, strict=True))


def choose_table(path: Path, scores: Mapping[str, int], sheet: str | int | None, kind: str) -> str:
    """The one that `sheet` names, or else the one with the highest score. An empty one scores below zero."""
    if sheet is not None:
        name = list(scores)[sheet] if isinstance(sheet, int) and 0 <= sheet < len(scores) else sheet
        if name not in scores:
            raise BootcoverError(f"{path} has no {kind} {sheet!r}.{did_you_mean(sheet, scores)}")
        scores = {str(name): scores[str(name)]}
    if (highest := max(scores.values(), default=-1)) < 0:
        raise BootcoverError(_EMPTY.format(path))
    best = [name for name in scores if scores[name] == highest]
    if len(best) > 1:
        raise BootcoverError(
            f"{path} has several {kind}s that could be meant ({', '.join(map(repr, best))}). "
            "Name one: sheet= in read_table, or --sheet."
        )
    return best[0]
