"""Labels of times, such as 2020, 2020Q1 or week 3, as values on a scale of days, months or numbers."""

import datetime
import re
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from bootcover.arrays import Floats
from bootcover.errors import BootcoverError
from bootcover.tables.columns import Columns, days
from bootcover.tables.dates import MONTH_NAME, SHORT_MONTH, parse_dates
from bootcover.tables.labels import NUMBER, Factor, factorize, label

TimeScale = Literal["number", "day", "month", "category"]

OFF_GRID = 0.02  # of a step: lets months be written 2020.083, 2020.167

_MONTHS_IN = {"q": 3, "h": 6, "m": 1}
_PART_OF_YEAR = re.compile(r"(?P<year>\d{4})[-_ /]?(?P<part>Q[1-4]|H[12]|M\d\d?)", re.IGNORECASE)
_PART_FIRST = re.compile(r"(?P<part>Q[1-4]|H[12])[-_ /]?(?P<year>\d{4})", re.IGNORECASE)
_MONTH_FIRST = re.compile(r"(0?[1-9]|1[0-2])[-/]((?:19|20)\d\d)")
_ISO_WEEK = re.compile(r"([12]\d{3})[- ]?W(0?[1-9]|[1-4]\d|5[0-3])", re.IGNORECASE)
_SPAN = re.compile(r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d")  # pandas' label for a week
# Dates without separators: as numbers, 202012 and 202101 would be 89 apart.
_PACKED_DATE = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?")
_NUMBERED = re.compile(r"([^\W\d]+[ _.-]?)([0-9]{1,9})")  # week 3, t12
_SEASON = re.compile(r"(\d{4})([-/–])(\d\d|\d{4})")  # 2019/20
_MONTH_NAME = re.compile(MONTH_NAME, re.IGNORECASE)


def read_times(columns: Columns, name: str) -> Factor:
    """A column of times as a factor, which is `declared` only if its categories are ordered."""
    if columns.kind(name) == "truth" or columns.is_duration(name):
        return factorize(columns.numbers(name))
    return replace(columns.labelled(name), declared=columns.is_ordered(name))


def grid_tolerance(step: float) -> float:
    """How far from a whole number of steps a time may be."""
    return 1e-9 if step % 1 == 0 else OFF_GRID


def choose_scale(name: str, times: Factor) -> TimeScale | None:
    """None where the labels have no order."""
    labels = times.labels
    if _are_seasons(labels) or (all(map(NUMBER.fullmatch, labels)) and not _are_packed(labels)):
        return "number"
    if (dates := as_dates(name, labels)) is not None:
        if all(map(SHORT_MONTH.fullmatch, labels)):
            _require_years(name, labels, dates)
        monthly = dates.is_month_end.all() or len(set(dates.day)) == 1
        return "month" if monthly and len(set(_months(dates))) == len(set(dates)) else "day"
    if all(map(NUMBER.fullmatch, labels)) or _numbers_after_word(labels) is not None:
        return "number"
    if times.declared:
        return "category"
    return "number" if all(map(_MONTH_NAME.fullmatch, labels)) else None


def _require_years(name: str, labels: list[str], dates: pd.DatetimeIndex) -> None:
    """The 19 of Sep-19 is a year if it cannot be a day, or if the months then follow one another."""
    gaps, could_be_days = np.diff(np.unique(_months(dates))), np.isin(dates.year % 100, range(1, 32)).all()
    if could_be_days and len(gaps) and (gaps.min() >= 12 or np.mean(gaps == gaps.min()) < 0.6):
        raise BootcoverError(
            f"The times in {name!r} are ambiguous: the number in {labels[0]!r} could be a year or a day. "
            "Write months as 2019-09, and days as 2024-09-19."
        )


def values_on_scale(name: str, labels: list[str], scale: TimeScale, categories: list[str]) -> Floats:
    """Each label's value; NaN for one that does not belong on the scale."""
    if scale == "category":
        place = {text: index for index, text in enumerate(categories)}
        return np.array([place.get(text, np.nan) for text in labels], dtype=float)
    if scale == "number":
        return np.array([_number(text) for text in _numbers_after_word(labels) or labels])
    dates = as_dates(name, labels)
    if dates is None:
        return np.full(len(labels), np.nan)
    return _months(dates) if scale == "month" else days(dates)


def label_after(
    name: str, labels: list[str], step: float, scale: TimeScale, categories: list[str]
) -> str | None:
    """The time `step` after the last of the sorted `labels`, spelled like it. None if it has no label."""
    last = labels[-1]
    position = values_on_scale(name, [last], scale, categories)[0] + step
    if scale == "category":
        return categories[int(position)] if position < len(categories) else None
    if scale != "number":
        try:
            return _spelled_like(last, _date_after(as_dates(name, labels), step, scale))
        except (ValueError, OverflowError):  # nothing follows 9999-12-31, which stands for "no end"
            return None
    if season := _SEASON.fullmatch(last):
        start, end = f"{position:.0f}", f"{position + 1:.0f}"
        return start + season[2] + end[-len(season[3]) :]
    if numbered := _NUMBERED.fullmatch(last):
        return f"{numbered[1]}{position:0{len(numbered[2])}.0f}"
    if _MONTH_NAME.fullmatch(last):
        return pd.Timestamp(2000, int(position), 1).month_name() if position <= 12 else None
    return label(position)


def as_dates(name: str, labels: list[str]) -> pd.DatetimeIndex | None:
    """The first day of each label's period, or None if any is not a date."""
    return parse_dates(name, list(map(_date_text, labels)))


def _date_after(dates: pd.DatetimeIndex | None, step: float, scale: TimeScale) -> pd.Timestamp:
    assert dates is not None
    if scale == "day":
        return dates[-1] + pd.Timedelta(days=step).round("ms")
    later = dates[-1] + pd.DateOffset(months=int(step))
    return later + pd.offsets.MonthEnd(0) if dates.is_month_end.all() else later


def _date_text(text: str) -> str:
    if match := _PART_OF_YEAR.fullmatch(text) or _PART_FIRST.fullmatch(text):
        length, number = _MONTHS_IN[match["part"][0].lower()], int(match["part"][1:])
        return f"{match['year']}-{length * (number - 1) + 1:02}"
    if match := _MONTH_FIRST.fullmatch(text):
        return f"{match[2]}-{int(match[1]):02}"
    if match := _ISO_WEEK.fullmatch(text):
        first = datetime.date.fromisocalendar(int(match[1]), 1, 1)
        return str(first + datetime.timedelta(weeks=int(match[2]) - 1))
    if match := _PACKED_DATE.fullmatch(text) or _SPAN.fullmatch(text):
        return "-".join(filter(None, match.groups()))
    return text


def _spelled_like(model: str, date: pd.Timestamp) -> str:
    if match := _PART_OF_YEAR.fullmatch(model) or _PART_FIRST.fullmatch(model):
        letter = match["part"][0]
        return f"{date.year}{letter}{(date.month - 1) // _MONTHS_IN[letter.lower()] + 1}"
    if _MONTH_FIRST.fullmatch(model):
        return date.strftime(f"%m{model[-5]}%Y")
    if SHORT_MONTH.fullmatch(model):
        return date.strftime(re.sub(r"\d\d", "%y", re.sub(r"[A-Za-z]+", "%b", model)))
    if _ISO_WEEK.fullmatch(model):
        return date.strftime("%G-W%V")
    if _PACKED_DATE.fullmatch(model):
        return date.strftime("%Y%m%d")[: len(model)]
    return date.strftime("%Y-%m") if _SEASON.fullmatch(model) else label(date)


def _are_packed(labels: list[str]) -> bool:
    return all(map(_PACKED_DATE.fullmatch, labels))


def _are_seasons(labels: list[str]) -> bool:
    matches = map(_SEASON.fullmatch, labels)
    return all(match and str(int(match[1]) + 1).endswith(match[3]) for match in matches)


def _number(text: str) -> float:
    if NUMBER.fullmatch(text):
        return float(text)
    if _are_seasons([text]):
        return float(text[:4])
    return float(pd.Timestamp(f"{text} 2000").month) if _MONTH_NAME.fullmatch(text) else np.nan


def _numbers_after_word(labels: list[str]) -> list[str] | None:
    matches = [match for match in map(_NUMBERED.fullmatch, labels) if match]
    same_word = len(matches) == len(labels) and len({match[1] for match in matches}) == 1
    return [match[2] for match in matches] if same_word else None


def _months(dates: pd.DatetimeIndex) -> Floats:
    return np.asarray(12 * dates.year + dates.month, dtype=float)
