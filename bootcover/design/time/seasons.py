"""The length of the cycle: as given, or as the calendar implies it."""

from contextlib import suppress
from dataclasses import replace
from numbers import Real

import numpy as np

from bootcover.design.time.choice import ASK, Time, refines
from bootcover.design.time.clocks import read_clock
from bootcover.design.time.names import IN_A_YEAR, unit_of
from bootcover.design.time.periods import Axis
from bootcover.design.time.scales import read_times
from bootcover.errors import BootcoverError
from bootcover.grouping import distinct_rows
from bootcover.tables.columns import Columns


def checked_season(season: object, time: object) -> float | None:
    length = float(season) if isinstance(season, Real) and not isinstance(season, bool) else 0.0
    if season is not None and length != 1 and not 2 <= length < np.inf:
        raise BootcoverError(f"season must be the periods in a cycle, 2 or more, or 1; not {season!r}.")
    if time is False and length > 1:
        raise BootcoverError("season needs periods, and time is False. Leave out one of them.")
    return (int(length) if length.is_integer() else length) or None


def with_season(axes: list[Axis], season: float | None, columns: Columns) -> Time:
    """The season belongs to the model's own periods, under each of their names."""
    if not (time := Time.among(axes)).axes:
        return Time([], None, f"season={season} needs periods. {ASK}" if (season or 1) > 1 else "")
    main = time.own or time.axes[0]
    season = season or (main.season if main.clock.unit else _season_beside(main, columns))
    if season == main.season:
        return time
    return Time.among([replace(x, season=season) if len(x.steps) == len(main.steps) else x for x in axes])


def _season_beside(axis: Axis, columns: Columns) -> float:
    """That of a month, quarter or week which turns as a plain counter runs."""
    first = distinct_rows(axis.period)[1]
    for name in (name for name in columns.table.columns if unit_of(str(name)) in IN_A_YEAR):
        with suppress(BootcoverError):
            part = Axis.along(read_clock(name, read_times(columns, name)), columns)
            in_step = np.diff((part.fitted - axis.fitted)[first]) == 0
            if refines(axis, part) and 2 * in_step.sum() >= len(first):
                return part.season
    return axis.season
