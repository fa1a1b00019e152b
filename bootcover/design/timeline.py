"""One column of periods: where its fitted times lie, and where any other time falls among them."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bootcover.arrays import Floats, Ints
from bootcover.design.time_labels import (
    TimeScale,
    choose_scale,
    grid_tolerance,
    label_after,
    read_times,
    values_on_scale,
)
from bootcover.errors import BootcoverError
from bootcover.tables.columns import ColumnKind, Columns
from bootcover.tables.labels import MISSING, natural_order

_DIGITS = re.compile(r"[0-9]+")
_YEAR_FIRST = re.compile(r"\D*[0-9]{4}\D")


@dataclass(frozen=True, eq=False)
class Timeline:
    """A position counts from the first fitted time, in the usual spacing between fitted periods."""

    column: str
    kind: ColumnKind
    scale: TimeScale
    categories: list[str]  # for the category scale, in order, unused ones included
    labels: list[str]  # of the fitted periods, in order
    values: Floats  # of the fitted periods, on the scale
    spacing: float
    period: Ints  # each fitted row's place in `labels`; MISSING where it has no time

    @property
    def columns(self) -> tuple[str, ...]:
        """All that `positions` reads."""
        return (self.column,)

    @property
    def times(self) -> Floats:
        """The position of each fitted period."""
        return self.to_positions(self.values)

    def positions(self, table: pd.DataFrame) -> Floats:
        """A missing time is the next period, and unreadable labels follow the last period in order."""
        following = self.times[-1] + 1
        if self.column not in table.columns:
            return np.full(len(table), following)
        times = read_times(Columns(table, indexed=False), self.column).without_unused()
        try:
            places = self.to_positions(
                values_on_scale(self.column, times.labels, self.scale, self.categories)
            )
        except BootcoverError:  # ambiguous dates
            places = np.full(len(times.labels), np.nan)
        fitted = pd.Index(self.labels).get_indexer(pd.Index(times.labels))
        places = np.where(fitted >= 0, self.times[fitted], places)
        unread = [text for text, place in zip(times.labels, places, strict=True) if not np.isfinite(place)]
        order = pd.Index(unread if times.declared or not unread else natural_order(unread))
        places[~np.isfinite(places)] = following + order.get_indexer(pd.Index(unread))
        return np.append(places, following)[times.codes]

    def next_values(self) -> dict[str, Any]:
        """The period after the last, as its column would hold it. There is none after the last category."""
        text = label_after(self.column, self.labels, self.spacing, self.scale, self.categories)
        if text is None or self.kind == "truth":
            return {}
        if self.kind == "number":
            return {self.column: int(text) if text.lstrip("-").isdecimal() else float(text)}
        return {self.column: pd.Timestamp(text) if self.kind == "date" else text}

    def to_positions(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            exact = (values - self.values[0]) / self.spacing
            whole = np.round(exact)
            return np.where(np.abs(exact - whole) <= grid_tolerance(self.spacing), whole, exact)


def read_timeline(columns: Columns, name: str, categories: list[str] | None = None) -> Timeline:
    """`categories` gives the labels an order that the column itself lacks."""
    declared = read_times(columns, name)
    if categories:
        declared = replace(declared.ordered_as(categories), declared=True)
    times = declared.without_unused()
    if not times.labels:
        raise BootcoverError(f"The time column {name!r} is empty.")
    scale, categories = choose_scale(name, times), declared.labels
    if scale is None and _sort_as_times(times.labels):
        scale, categories = "category", natural_order(times.labels)
    if scale is None:
        raise BootcoverError(
            f"The times in {name!r}, such as {times.labels[0][:40]!r}, have no order. Use numbers or dates, "
            "or an ordered categorical."
        )
    categories = categories if scale == "category" else []
    values = values_on_scale(name, times.labels, scale, categories)
    values, first, place = np.unique(values, return_index=True, return_inverse=True)
    if not np.isfinite(np.ptp(values)):
        raise BootcoverError(f"The times in {name!r} must be finite.")
    labels = [times.labels[index] for index in first]
    period = np.append(place, MISSING)[times.codes]
    kind = columns.kind(name)
    return Timeline(name, kind, scale, categories, labels, values, usual_spacing(values), period)


def _sort_as_times(texts: list[str]) -> bool:
    """True of "2020 term 1", whose natural order is that of time; not of "term 1 2020"."""
    alike = len({_DIGITS.sub("0", text) for text in texts}) == 1
    return alike and (len(_DIGITS.findall(texts[0])) == 1 or all(map(_YEAR_FIRST.match, texts)))


def usual_spacing(times: Floats) -> float:
    """The shortest gap, if it is common and the others are periods left out; or else the median gap."""
    gaps = np.sort(np.diff(times))
    if not len(gaps):
        return 1.0
    median, is_common = gaps[(len(gaps) - 1) // 2], np.mean(gaps < 1.1 * gaps[0]) >= 0.25
    candidates = (gaps[0], median) if is_common else (median,)
    for gap in candidates:
        # Over the whole range, months that are written as 2020.083 are a twelfth apart.
        step = np.ptp(times) / np.round(gaps / gap).sum() if (gaps % 1).any() else gap
        counts = (times - times[0]) / step
        if np.abs(counts - np.round(counts)).max() <= grid_tolerance(step):
            return float(step)
    return float(median)
