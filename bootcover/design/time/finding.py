"""The columns that could be the fitted rows' periods: those whose values the clusters share."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bootcover.arrays import Ints
from bootcover.design.time.clocks import Clock, read_clock, within
from bootcover.design.time.names import CALENDAR, COUNTER, DATE, FISCAL, HINT, PARTS, evidence_of, unit_of
from bootcover.design.time.periods import Axis
from bootcover.design.time.scales import DATED, Scale, read_times
from bootcover.errors import BootcoverError
from bootcover.grouping import distinct_rows
from bootcover.tables.columns import Columns
from bootcover.tables.labels import label

_FISCAL_QUESTION = (
    "The column {0!r} may not turn with the first {1!r}. If it does, give time=[{0!r}, {1!r}]. If not, make "
    "{1!r} an ordered categorical in the year's order and give that list, or give time= a column of dates."
)


@dataclass(frozen=True, eq=False)
class Search:
    columns: Columns
    groupings: dict[tuple[str, ...], Ints]  # each row's cluster, by the grouping's columns
    names: list[str]  # the columns that may be time
    serial: dict[str, Clock]  # of AR(1) terms, which may put labels in order

    def named(self, names: list[str]) -> list[Axis]:
        """Each of these columns within those before it, a year being first."""
        clocks = [self.serial.get(name) or read_clock(name, read_times(self.columns, name)) for name in names]
        axes: list[Axis] = []
        for part in sorted(clocks, key=lambda clock: clock.unit != "year"):
            if not (clock := within(axes[-1].clock, part, self.columns) if axes else part):
                raise BootcoverError(f"{part.scale.name!r} does not count afresh in each {axes[-1].name!r}.")
            axes.append(Axis.along(clock, self.columns))
        return [replace(axis, is_series=self._sharing(axis)[1]) for axis in axes]

    def found(self) -> Iterator[Axis]:
        """A column is judged first by its name and a few values, so that most cost next to nothing."""
        for name in self.names:
            evidence, values = evidence_of(name), self.columns.table[name]
            if evidence in (COUNTER, HINT) and DATED.fullmatch(label([*values.iloc[:100].dropna(), ""][0])):
                evidence = HINT if values.dtype.kind in "iuf" else DATE
            if (evidence > COUNTER or self._counts(name, True)) and 0 < values.nunique() <= 0.75 * len(
                values
            ):
                with suppress(BootcoverError):  # its cells are of a kind that cannot be read
                    yield from self._with_parts(*self._clock(name), evidence)

    def _counts(self, name: str, among: np.ndarray | bool) -> bool:
        """Whether it could number these rows of the first cluster."""
        values = self.columns.table[name]
        is_free = (
            evidence_of(name) == COUNTER and values.dtype.kind in "iuf" and (name,) not in self.groupings
        )
        cells = (values[(cluster == cluster[0]) & among] for cluster in self.groupings.values())
        return is_free and any(cell.is_unique and not (cell % 1).any() for cell in cells)

    def _clock(self, name: str) -> tuple[Clock, str]:
        """Labels that cannot be read are periods in no known order, with a question."""
        times = read_times(self.columns, name)
        try:
            return read_clock(name, times), ""
        except BootcoverError as error:
            return Clock(Scale(name, "category", times.without_unused().labels), ""), str(error)

    def _with_parts(self, clock: Clock, doubt: str, evidence: int) -> Iterator[Axis]:
        axis = Axis.along(clock, self.columns)
        (sharing, is_series), last = self._sharing(axis), axis.steps[-1]
        needed = {CALENDAR: 1, DATE: 2, HINT: 3 - is_series}.get(evidence, 3)
        is_shared = sharing >= needed and (evidence > COUNTER or (is_series and len(axis.steps) > last))
        if not is_shared and (last or (evidence < CALENDAR and clock.unit != "year")):  # one year may go on
            return
        # Many rows to a period within one year may be the days of a survey; and "pre" is only a word.
        is_long = evidence >= DATE and last >= (365 / axis.spacing if clock.unit == "date" else axis.season)
        is_sure = is_shared and evidence > COUNTER and (is_series or is_long)
        is_sure &= not doubt or any(map(str.isdigit, axis.labels[0]))
        yield replace(axis, evidence=evidence, is_sure=is_sure, is_series=is_series, doubt=doubt)
        for name in self.names if clock.unit in PARTS and not is_series else ():
            if (is_named := unit_of(name) in PARTS[clock.unit]) or self._counts(
                name, axis.period == axis.period[0]
            ):
                part, question = self._clock(name)
                if name not in clock.columns and (joined := within(clock, part, self.columns)):
                    if joined.start or FISCAL.search(clock.scale.name):
                        question = _FISCAL_QUESTION.format(clock.scale.name, name)
                    yield from self._with_parts(joined, doubt or question, evidence if is_named else COUNTER)

    def _sharing(self, axis: Axis) -> tuple[int, bool]:
        if not self.groupings:  # with no clusters to go by, repeated values must do
            return int(1 < len(axis.steps) <= axis.dated.sum() / 2), False
        others = [g for names, g in self.groupings.items() if not {*names} & {*axis.columns}]
        found = [_sharing(axis.period[axis.dated], g[axis.dated]) for g in others if axis.dated.mean() >= 0.5]
        return max(found, default=(0, False))


def _sharing(period: Ints, cluster: Ints) -> tuple[int, bool]:
    """How many of three tests the periods pass in turn; and whether a cluster has one row in each."""
    cells = distinct_rows(cluster, period)[1]
    is_series, cluster, period = len(cells) == len(period), cluster[cells], period[cells]
    starts = np.flatnonzero(np.diff(cluster, prepend=-1))
    first, last, seen = period[starts], period[np.append(starts[1:], len(period)) - 1], np.bincount(period)
    joining, leaving = (np.bincount(ends, minlength=len(seen) + 1) for ends in (first, last + 1))
    have_two = np.mean(last > first) >= 0.1 and np.mean(seen[period] >= 2) >= 0.5
    have_most_present = np.mean((2 * seen > np.cumsum(joining - leaving)[:-1])[period]) >= 0.5
    last_has_most = 2 * seen[-1] > len(starts)
    return int(np.cumprod([have_two, have_most_present, last_has_most]).sum()), is_series
