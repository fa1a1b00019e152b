"""Which column is the periods, where several could be, such as year and month."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bootcover.design.timeline import Timeline
from bootcover.errors import BootcoverError
from bootcover.tables.labels import MISSING


def next_period(timelines: Sequence[Timeline], table: pd.DataFrame) -> dict[str, Any]:
    """The time columns' values for rows that have none of them, if the period column is unambiguous."""
    has_times = any(name in table.columns for each in timelines for name in each.columns)
    if has_times or not sole_timeline(timelines):
        return {}
    return {name: value for each in timelines for name, value in each.next_values().items()}


def undecided(timelines: Sequence[Timeline], reason: str) -> BootcoverError:
    names = [each.column for each in timelines]
    return BootcoverError(
        f"The periods could be {' or '.join(map(repr, names))}, {reason}. Give fit time= (--time) with "
        "the one that you mean, or time=False (--no-time) if there are no periods."
    )


def describe_time(timelines: Sequence[Timeline]) -> str:
    if (timeline := sole_timeline(timelines)) is None:
        return f"{' or '.join(each.column for each in timelines)}, whichever the new rows move beyond"
    first, count, undated = timeline.labels[0], len(timeline.labels), np.sum(timeline.period == MISSING)
    span = f"{count:,} periods from {first} to {timeline.labels[-1]}" if count > 1 else f"1 period, {first}"
    return f"{timeline.column}, {span}" + (f" ({undated:,} rows have none)" if undated else "")


def choose_timeline(timelines: Sequence[Timeline], table: pd.DataFrame) -> Timeline | None:
    """The column in which new rows are later than the fitted ones. None if the choice is ambiguous."""
    if len(timelines) == 1:
        return timelines[0]
    present = [each for each in timelines if each.column in table.columns]
    places = {each: each.positions(table) for each in present}
    if moved := [each for each in present if places[each].max() > each.times[-1]]:
        return finest(moved)
    if sole := sole_timeline(timelines):
        return next(iter(present), sole)
    if finest(timelines) in present:
        return finest(timelines)
    if len(present) < len(timelines):
        return None
    fitted = pd.MultiIndex.from_arrays([each.times[each.period] for each in present])
    is_fitted = pd.MultiIndex.from_arrays(list(places.values())).isin(fitted).all()
    return leading(timelines) if is_fitted else None


def finest(timelines: Sequence[Timeline]) -> Timeline | None:
    """The first column that determines all the others, as dates determine years."""
    return next((each for each in timelines if all(_follows(other, each) for other in timelines)), None)


def sole_timeline(timelines: Sequence[Timeline]) -> Timeline | None:
    """The first column, if all give the same periods under other labels."""
    same = all(_follows(timelines[0], each) and _follows(each, timelines[0]) for each in timelines[1:])
    return timelines[0] if timelines and same else None


def leading(timelines: Sequence[Timeline]) -> Timeline:
    """For rows in fitted periods, where the choice matters little: the finest column, or else the years."""
    return finest(timelines) or max(timelines, key=lambda each: each.values[-1])


def _follows(coarse: Timeline, fine: Timeline) -> bool:
    """Whether `coarse` has one value in each period of `fine`, and never goes back."""
    dated = (coarse.period != MISSING) & (fine.period != MISSING)
    value = np.full(len(fine.labels), MISSING)
    value[fine.period[dated]] = coarse.period[dated]
    is_fixed = (value[fine.period[dated]] == coarse.period[dated]).all()
    return bool(is_fixed and (np.diff(value[value != MISSING]) >= 0).all())
