"""The clusters and the periods that a diagnostic looks at, and how they are named in its tables."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bootcover.arrays import Ints
from bootcover.design import Design
from bootcover.errors import BootcoverError
from bootcover.tables.columns import Columns
from bootcover.tables.dates import parse_dates
from bootcover.tables.labels import NUMBER, group_rows, label
from bootcover.tables.names import listed_names

Names = str | Sequence[str] | None

_DIGITS = re.compile(r"[0-9]+")
_YEAR_FIRST = re.compile(r"\D*[0-9]{4}\D")
_NAMED = 5


def column_names(design: Design, names: Names, option: str) -> list[str]:
    """The columns of the fitted data that an option names, as the data spell them."""
    return list(dict.fromkeys(map(design.column, listed_names(names, option))))


def cluster_columns(design: Design, by: Names) -> list[str]:
    """`by`, or else the formula's first grouping factor that is not nested in another."""
    if by is not None:
        return column_names(design, by, "by")
    for index, term in enumerate(design.terms):
        if not term.is_shared and not parents(design, index):
            return list(term.columns)
    raise BootcoverError("The model's one AR(1) chain has no clusters to compare. Name columns with by=.")


def parents(design: Design, inner: int) -> list[int]:
    """The random terms whose larger clusters hold those of term `inner`."""
    others = range(len(design.terms))
    return [
        outer for outer in others if design.nested_in(inner, outer) and not design.nested_in(outer, inner)
    ]


def time_column(design: Design, time: str) -> tuple[str, Ints]:
    """The column's name, and each fitted row's period, counted from the earliest."""
    if not isinstance(time, str):
        raise BootcoverError(f"time must be the name of one column, not {time!r}.")
    name = design.column(time)
    period, labels = group_rows(design.rows.table, [name])
    columns, texts = Columns(labels, indexed=False), [label(value) for value in labels[name]]
    if columns.kind(name) != "text" or columns.is_ordered(name) or _sort_as_times(texts):
        return name, period
    dates = parse_dates(name, texts)
    if dates is None:
        raise BootcoverError(
            f"The times in {name!r}, such as {texts[0][:40]!r}, have no order. Use numbers or dates, "
            "or an ordered categorical."
        )
    return name, pd.factorize(dates, sort=True)[0].astype(np.int64)[period]


def _sort_as_times(texts: list[str]) -> bool:
    """True of numbers, "week 3" and "2020Q1", whose natural order is that of time; not of "Q1 2020"."""
    if all(map(NUMBER.fullmatch, texts)):
        return True
    alike = len({_DIGITS.sub("0", text) for text in texts}) == 1
    return alike and (len(_DIGITS.findall(texts[0])) == 1 or all(map(_YEAR_FIRST.match, texts)))


def with_ids(ids: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """The user's columns, then ours. One of theirs that has the name of one of ours gains "data."."""
    renamed = ids.rename(columns={name: f"data.{name}" for name in ids if name in table})
    return pd.concat([renamed.reset_index(drop=True), table.reset_index(drop=True)], axis=1)


def id_texts(ids: pd.DataFrame) -> list[str]:
    return [" ".join(map(label, row)) or "all" for row in ids.to_numpy(object)]


def first_few(names: Iterable[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")
