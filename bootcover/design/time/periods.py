"""The periods of the fitted rows, and of the rows to be predicted."""

from dataclasses import dataclass

import numpy as np

from bootcover.arrays import Floats
from bootcover.design.arrays import Rows
from bootcover.design.frozen import Design
from bootcover.design.time_choice import choose_timeline, undecided
from bootcover.design.time_labels import label_after
from bootcover.design.timeline import Timeline
from bootcover.tables.columns import Mask
from bootcover.tables.labels import MISSING


@dataclass(frozen=True, eq=False)
class Periods:
    """Steps count from the first fitted period in the usual spacing: whole numbers where they lie on a grid.

    Methods read `name`, `fitted`, `dated`, `new`, `are_new`, `season`, `of` and `label`.
    """

    timeline: Timeline
    new: Floats  # the step of each row to be predicted
    season: float = 1.0  # steps in a cycle, which may be fractional; 1 for none

    @property
    def name(self) -> str:
        """The time's column, or columns."""
        return self.timeline.column

    def label(self, step: float) -> str:
        """Any step, fitted or not, as the data would write it."""
        line = self.timeline
        if step in line.times:
            return line.labels[np.searchsorted(line.times, step)]
        ahead = step - line.times[-1]
        text = None
        if len(line.columns) == 1:
            text = label_after(line.column, line.labels, ahead * line.spacing, line.scale, line.categories)
        return text or f"{line.labels[-1]} {ahead:+g}"

    @property
    def dated(self) -> Mask:
        """Which fitted rows have a time."""
        return self.timeline.period != MISSING

    @property
    def fitted(self) -> Floats:
        """Each fitted row's time. A missing one is the middle period, where it has least influence."""
        times = self.timeline.times
        return times[np.where(self.dated, self.timeline.period, (len(times) - 1) // 2)]

    @property
    def are_new(self) -> bool:
        """Whether some row to be predicted is in a period that was not fitted."""
        return not np.isin(self.new, self.timeline.times).all()

    def of(self, rows: Rows) -> Floats:
        """The times of any other rows. Those without one are in the next period."""
        return self.timeline.positions(rows.table)


def periods_of(design: Design, rows: Rows) -> Periods | None:
    """None if the model has no periods. An error if `rows` leave the period column ambiguous."""
    if not design.timelines:
        present = [each for each in design.lone_periods if each.column in rows.table.columns]
        placed = (Periods(each, each.positions(rows.table)) for each in present)
        return next((periods for periods in placed if periods.are_new), None)
    timeline = choose_timeline(design.timelines, rows.table)
    if timeline is None:
        raise undecided(design.timelines, "and the new rows do not show which")
    return Periods(timeline, timeline.positions(rows.table), design.options["season"] or 1.0)
