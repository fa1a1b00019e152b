"""Which columns of the fitted rows are evidently periods."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from bootcover.arrays import Ints
from bootcover.design.clocks import as_dates
from bootcover.design.clusters import FittedTerm
from bootcover.design.cycles import unwind
from bootcover.design.timeline import Timeline, read_timeline
from bootcover.errors import BootcoverError
from bootcover.formula.syntax import column_names
from bootcover.grouping import distinct_rows
from bootcover.tables.columns import Columns
from bootcover.tables.labels import MISSING, NUMBER, label


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CALENDAR = _words(
    "year yr fy fyear cyear quarter qtr month week period wave semester yearmonth yearmon yrmo yearqtr "
    "yearquarter yearweek yyyy yyyymm ym yq"
)
_CLOCK = _words("date day time")  # as often the moment or the length of one row
_HINTS = _words(
    "years quarters months weeks days periods t wk mo season visit occasion round session cycle hour"
)
_QUALIFIERS = _words(
    "accident academic accounting business cal calendar census claim crop data end ending epi financial "
    "fiscal id idx index iso loss no nr num number obs observation of policy ref reference report reporting "
    "sale sales sample sampling school study survey tax underwriting uw"
)
_ATTRIBUTES = _words("birth born dob built cohort founded model vintage")  # of a row's subject, not its time
_GLUED = re.compile(rf"\b({'|'.join(sorted(_QUALIFIERS))})(year|quarter|month|week|period)\b")
_YEARS = _words("year yr fy fyear cyear yyyy")
_IN_A_YEAR = {"quarter": 4, "qtr": 4, "month": 12, "week": 52}
_FEWEST_MOVING = 0.1  # the share of clusters that must be seen in two periods


def find_timelines(
    columns: Columns, terms: Sequence[FittedTerm], clusters: Sequence[Ints], measures: Collection[str]
) -> list[Timeline]:
    """The times of the AR(1) terms, or else each evident column. `measures` are responses and exposures."""
    if serial := serial_timelines(columns, terms):
        return list(serial.values())
    groupings = [(each.term.columns, cluster) for each, cluster in zip(terms, clusters, strict=True)]
    found: dict[str, list[Timeline]] = {"calendar": [], "clock": [], "hint": []}
    for name in columns.table.columns:
        if isinstance(name, str) and name not in measures and (sign := _sign(columns, name)):
            with suppress(BootcoverError):  # a column that cannot be read as times is not evident
                others = [cluster for names, cluster in groupings if name not in names]
                if _is_shared(_order(columns, name), sign, others if terms else None):
                    found[sign].append(read_timeline(columns, name))
    evident = found["calendar"] + found["clock"] or found["hint"]
    return [_through_years(columns, each) for each in evident]


def lone_periods(columns: Columns, measures: Collection[str]) -> list[Timeline]:
    """Calendar columns with one value. Such data are a cross-section, until new rows move beyond it."""
    found = []
    for name in columns.table.columns:
        if isinstance(name, str) and name not in measures and _sign(columns, name) == "calendar":
            with suppress(BootcoverError):
                found += [read_timeline(columns, name)] if columns.table[name].nunique() == 1 else []
    return found


def named_timeline(columns: Columns, terms: Sequence[FittedTerm], name: str) -> Timeline:
    return serial_timelines(columns, terms).get(name) or _through_years(columns, read_timeline(columns, name))


def _through_years(columns: Columns, timeline: Timeline) -> Timeline:
    """January of the next year follows December."""
    words = _name_words(timeline.column) - _QUALIFIERS
    length = _IN_A_YEAR.get(words.pop()) if len(words) == 1 else None
    names = [name for name in columns.table.columns if set() < _name_words(str(name)) - _QUALIFIERS <= _YEARS]
    if length and len(names) == 1:
        with suppress(BootcoverError):
            return unwind(timeline, read_timeline(columns, names[0]), length)
    return timeline


def serial_timelines(columns: Columns, terms: Sequence[FittedTerm]) -> dict[str, Timeline]:
    """For each AR(1) term whose time is one column."""
    timelines = {}
    for grid in (term.grid for term in terms if term.grid):
        if len(names := column_names([grid.node])) == 1 and names[0] in columns:
            with suppress(BootcoverError):  # the term computes its times from labels that have no order
                timelines[names[0]] = read_timeline(columns, names[0], grid.categories)
    return timelines


def _name_words(name: str) -> set[str]:
    return set(_GLUED.sub(r"\1 \2", " ".join(_WORD.findall(name)).lower()).split())


def _sign(columns: Columns, name: str) -> str | None:
    """How strongly a column's name, or its holding dates, says that it is the periods."""
    words = _name_words(name)
    if words & _ATTRIBUTES:
        return None
    if words - _QUALIFIERS and words <= _CALENDAR | _CLOCK | _QUALIFIERS:
        return "clock" if "day" in words or not words & _CALENDAR else "calendar"
    if _holds_dates(columns, name):
        return "clock"
    return "hint" if words & (_CALENDAR | _CLOCK | _HINTS) else None


def _holds_dates(columns: Columns, name: str) -> bool:
    """Judged by the first value, so that other columns cost nothing."""
    series = columns.table[name]
    if series.dtype.kind in "biufcm":
        return False
    first = label(next((value for value in series.iloc[:100] if pd.isna(value) is False), ""))
    if NUMBER.fullmatch(first) or not re.search(r"\d\d", first):
        return False
    try:
        return as_dates(name, [first]) is not None
    except BootcoverError:  # a date, whose day and month the other values may tell apart
        return True


def _order(columns: Columns, name: str) -> Ints:
    """Each row's rank in time. Numbers and dates need no labels, of which there may be one for each row."""
    if columns.kind(name) == "text":
        text = columns.labelled(name)
        # Mostly distinct texts are unshared in any order, and slow to read as dates.
        return text.codes if len(text.labels) > 0.75 * len(columns) else read_timeline(columns, name).period
    return pd.factorize(columns.numbers(name), sort=True)[0]


def _is_shared(period: Ints, sign: str, groupings: list[Ints] | None) -> bool:
    dated = period != MISSING
    if dated.mean() < 0.5:
        return False
    if groupings is None:  # with no clusters to go by, a calendar name and values that repeat must do
        return sign == "calendar" and 1 < len(np.unique(period[dated])) <= dated.sum() / 2
    return any(_share_periods(period[dated], cluster[dated], sign) for cluster in groupings)


def _share_periods(period: Ints, cluster: Ints, sign: str) -> bool:
    """Whether clusters move through the periods, and do so together."""
    example = distinct_rows(cluster, period)[1]
    one_row_each = len(example) == len(period)
    cluster, period = cluster[example], period[example]  # a cell each, by cluster and then by period
    starts = np.flatnonzero(np.diff(cluster, prepend=-1))
    first, last = period[starts], period[np.append(starts[1:], len(period)) - 1]
    if np.mean(last > first) < _FEWEST_MOVING:
        return False
    seen = np.bincount(period)
    together = seen >= 2
    if sign != "calendar":
        # Among many events some share a day by chance. A period has most of the clusters then present.
        joining, leaving = (np.bincount(ends, minlength=len(seen) + 1) for ends in (first, last + 1))
        together &= 2 * seen > np.cumsum(joining - leaving)[:-1]
    return bool(together[period].mean() >= 0.5) and (one_row_each or sign != "hint")
