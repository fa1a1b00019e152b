"""Finding the period column of the fitted rows, from the columns' names and values."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from bootcover.arrays import Ints
from bootcover.design.clusters import FittedTerm
from bootcover.design.time_labels import as_dates
from bootcover.design.timeline import Timeline, read_timeline
from bootcover.design.year_parts import with_years
from bootcover.errors import BootcoverError
from bootcover.formula.syntax import column_names
from bootcover.grouping import distinct_rows
from bootcover.tables.columns import Columns
from bootcover.tables.labels import MISSING, NUMBER, label


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CALENDAR_WORDS = _words(
    "year yr fy fyear cyear quarter qtr month week period wave semester yearmonth yearmon yrmo yearqtr "
    "yearquarter yearweek yyyy yyyymm ym yq"
)
_DATE_WORDS = _words("date day time")  # may as well be one row's timestamp or duration
_HINT_WORDS = _words(
    "years quarters months weeks days periods t wk mo season visit occasion round session cycle hour"
)
_QUALIFIERS = _words(
    "accident academic accounting business cal calendar census claim crop data end ending epi financial "
    "fiscal id idx index iso loss no nr num number obs observation of policy ref reference report reporting "
    "sale sales sample sampling school study survey tax underwriting uw"
)
_ATTRIBUTES = _words("birth born dob built cohort founded model vintage")  # not when a row was observed
_GLUED = re.compile(rf"\b({'|'.join(sorted(_QUALIFIERS))})(year|quarter|month|week|period)\b")
_YEARS = _words("year yr fy fyear cyear yyyy")
_IN_A_YEAR = {"quarter": 4, "qtr": 4, "month": 12, "week": 52}
_LEAST_REPEATED = 0.1  # the share of clusters that must be seen in two periods


def find_timelines(
    columns: Columns, terms: Sequence[FittedTerm], clusters: Sequence[Ints], measures: Collection[str]
) -> list[Timeline]:
    """The times of the AR(1) terms, or else each evident column. `measures` are responses and exposures."""
    if serial := serial_timelines(columns, terms):
        return list(serial.values())
    groupings = [(each.term.columns, cluster) for each, cluster in zip(terms, clusters, strict=True)]
    found: dict[str, list[Timeline]] = {"calendar": [], "date": [], "hint": []}
    for name in columns.table.columns:
        if isinstance(name, str) and name not in measures and (evidence := _evidence(columns, name)):
            with suppress(BootcoverError):  # the column cannot be read as times
                others = [cluster for names, cluster in groupings if name not in names]
                if _is_shared(_order(columns, name), evidence, others if terms else None):
                    found[evidence].append(read_timeline(columns, name))
    evident = found["calendar"] + found["date"] or found["hint"]
    return [_joined_with_years(columns, each) for each in evident]


def lone_periods(columns: Columns, measures: Collection[str]) -> list[Timeline]:
    """Calendar columns with one value. Such data are a cross-section, until new rows move beyond it."""
    found = []
    for name in columns.table.columns:
        if isinstance(name, str) and name not in measures and _evidence(columns, name) == "calendar":
            with suppress(BootcoverError):
                if columns.table[name].nunique() == 1:
                    found.append(read_timeline(columns, name))
    return found


def named_timeline(columns: Columns, terms: Sequence[FittedTerm], name: str) -> Timeline:
    return serial_timelines(columns, terms).get(name) or _joined_with_years(
        columns, read_timeline(columns, name)
    )


def _joined_with_years(columns: Columns, timeline: Timeline) -> Timeline:
    """Months, quarters or weeks with the column of years, so that January follows December."""
    words = _name_words(timeline.column) - _QUALIFIERS
    length = _IN_A_YEAR.get(words.pop()) if len(words) == 1 else None
    names = [name for name in columns.table.columns if _names_years(str(name))]
    if length and len(names) == 1:
        with suppress(BootcoverError):
            return with_years(timeline, read_timeline(columns, names[0]), length)
    return timeline


def _names_years(name: str) -> bool:
    words = _name_words(name) - _QUALIFIERS
    return bool(words) and words <= _YEARS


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


def _evidence(columns: Columns, name: str) -> str | None:
    """How strongly a column suggests periods: "calendar" (its name), "date", "hint" or not at all."""
    words = _name_words(name)
    if words & _ATTRIBUTES:
        return None
    if words - _QUALIFIERS and words <= _CALENDAR_WORDS | _DATE_WORDS | _QUALIFIERS:
        return "date" if "day" in words or not words & _CALENDAR_WORDS else "calendar"
    if _holds_dates(columns, name):
        return "date"
    return "hint" if words & (_CALENDAR_WORDS | _DATE_WORDS | _HINT_WORDS) else None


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
        # If most labels are distinct, clusters cannot share them, and reading them as dates is slow.
        return text.codes if len(text.labels) > 0.75 * len(columns) else read_timeline(columns, name).period
    return pd.factorize(columns.numbers(name), sort=True)[0]


def _is_shared(period: Ints, evidence: str, groupings: list[Ints] | None) -> bool:
    dated = period != MISSING
    if dated.mean() < 0.5:
        return False
    if groupings is None:  # with no clusters to go by, a calendar name and repeated values suffice
        return evidence == "calendar" and 1 < len(np.unique(period[dated])) <= dated.sum() / 2
    return any(_share_periods(period[dated], cluster[dated], evidence) for cluster in groupings)


def _share_periods(period: Ints, cluster: Ints, evidence: str) -> bool:
    """Whether the data are a panel: clusters are seen in several periods, and in the same ones."""
    first_rows = distinct_rows(cluster, period)[1]
    one_row_each = len(first_rows) == len(period)
    cluster, period = cluster[first_rows], period[first_rows]  # a cell each, by cluster and then by period
    starts = np.flatnonzero(np.diff(cluster, prepend=-1))
    first, last = period[starts], period[np.append(starts[1:], len(period)) - 1]
    if np.mean(last > first) < _LEAST_REPEATED:
        return False
    seen = np.bincount(period)
    together = seen >= 2
    if evidence != "calendar":
        # Among many events some share a day by chance. A period has most of the clusters then present.
        joining, leaving = (np.bincount(ends, minlength=len(seen) + 1) for ends in (first, last + 1))
        together &= 2 * seen > np.cumsum(joining - leaving)[:-1]
    return bool(together[period].mean() >= 0.5) and (one_row_each or evidence != "hint")
