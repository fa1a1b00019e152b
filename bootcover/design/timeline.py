"""One column of periods: where its fitted times lie, and where any other time falls among them."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bootcover.arrays import Floats, Ints
from bootcover.design.clocks import Clock, choose_clock, label_after, positions
from bootcover.design.times import OFF_GRID
from bootcover.errors import BootcoverError
from bootcover.tables.columns import ColumnKind, Columns
from bootcover.tables.labels import MISSING, Factor, factorize, natural_order

_DIGITS = re.compile(r"[0-9]+")
_YEAR_FIRST = re.compile(r"\D*[0-9]{4}\D")


@dataclass(frozen=True, eq=False)
class Timeline:
    """A position counts from the first fitted time, in the usual spacing between fitted periods."""

    column: str
    kind: ColumnKind
    clock: Clock
    categories: list[str]  # for the category clock, in order, unused ones included
    labels: list[str]  # of the fitted periods, in order
    readings: Floats  # of the fitted periods, on the clock
    spacing: float
    period: Ints  # each fitted row's place in `labels`; MISSING where it has no time

    @property
    def columns(self) -> tuple[str, ...]:
        """All that `positions` reads."""
        return (self.column,)

    @property
    def times(self) -> Floats:
        """The position of each fitted period."""
        return self.counted(self.readings)

    def positions(self, table: pd.DataFrame) -> Floats:
        """Of any rows. One with no time is in the next period; labels off the clock follow in their order."""
        following = self.times[-1] + 1
        if self.column not in table.columns:
            return np.full(len(table), following)
        times = _labelled(Columns(table, indexed=False), self.column).without_unused()
        try:
            places = self.counted(positions(self.column, times.labels, self.clock, self.categories))
        except BootcoverError:  # dates that could be read two ways
            places = np.full(len(times.labels), np.nan)
        fitted = pd.Index(self.labels).get_indexer(pd.Index(times.labels))
        places = np.where(fitted >= 0, self.times[fitted], places)
        unread = [text for text, place in zip(times.labels, places, strict=True) if not np.isfinite(place)]
        order = pd.Index(unread if times.declared else natural_order(unread) if unread else [])
        places[~np.isfinite(places)] = following + order.get_indexer(pd.Index(unread))
        return np.append(places, following)[times.codes]

    def next_values(self) -> dict[str, Any]:
        """The period after the last, as its column would hold it. There is none after the last category."""
        text = label_after(self.column, self.labels, self.spacing, self.clock, self.categories)
        if text is None or self.kind == "truth":
            return {}
        if self.kind == "number":
            return {self.column: int(text) if text.lstrip("-").isdecimal() else float(text)}
        return {self.column: pd.Timestamp(text) if self.kind == "date" else text}

    def counted(self, readings: Floats) -> Floats:
        with np.errstate(all="ignore"):
            exact = (readings - self.readings[0]) / self.spacing
            return np.where(np.abs(exact - np.round(exact)) <= _slack(self.spacing), np.round(exact), exact)


def read_timeline(columns: Columns, name: str, categories: list[str] | None = None) -> Timeline:
    """`categories` gives the labels an order that the column itself lacks."""
    declared = _labelled(columns, name)
    if categories:
        declared = replace(declared.ordered_as(categories), declared=True)
    times = declared.without_unused()
    if not times.labels:
        raise BootcoverError(f"The time column {name!r} is empty.")
    clock, categories = choose_clock(name, times), declared.labels
    if clock is None and _sort_as_times(times.labels):
        clock, categories = "category", natural_order(times.labels)
    if clock is None:
        raise BootcoverError(
            f"The times in {name!r}, such as {times.labels[0][:40]!r}, have no order. Use numbers or dates, "
            "or an ordered categorical."
        )
    categories = categories if clock == "category" else []
    readings = positions(name, times.labels, clock, categories)
    readings, first, place = np.unique(readings, return_index=True, return_inverse=True)
    if not np.isfinite(np.ptp(readings)):
        raise BootcoverError(f"The times in {name!r} must be finite.")
    labels = [times.labels[index] for index in first]
    period = np.append(place, MISSING)[times.codes]
    kind = columns.kind(name)
    return Timeline(name, kind, clock, categories, labels, readings, usual_spacing(readings), period)


def _labelled(columns: Columns, name: str) -> Factor:
    if columns.kind(name) == "truth" or columns.is_duration(name):
        return factorize(columns.numbers(name))
    # Unordered categories are in whatever order the program that made them chose.
    return replace(columns.labelled(name), declared=columns.is_ordered(name))


def _sort_as_times(texts: list[str]) -> bool:
    """True of "2020 term 1", whose natural order is that of time; not of "term 1 2020"."""
    alike = len({_DIGITS.sub("0", text) for text in texts}) == 1
    return alike and (len(_DIGITS.findall(texts[0])) == 1 or all(map(_YEAR_FIRST.match, texts)))


def _slack(spacing: float) -> float:
    return 1e-9 if spacing % 1 == 0 else OFF_GRID


def usual_spacing(times: Floats) -> float:
    """The shortest gap, if it is common and the others are periods left out; or else the median gap."""
    gaps = np.sort(np.diff(times))
    if not len(gaps):
        return 1.0
    median, is_common = gaps[(len(gaps) - 1) // 2], np.mean(gaps < 1.1 * gaps[0]) >= 0.25
    for gap in (gaps[0], median) if is_common else (median,):
        # Over the whole range, months that are written as 2020.083 are a twelfth apart.
        step = np.ptp(times) / np.round(gaps / gap).sum() if (gaps % 1).any() else gap
        counts = (times - times[0]) / step
        if np.abs(counts - np.round(counts)).max() <= _slack(step):
            return float(step)
    return float(median)
