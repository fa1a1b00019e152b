"""How a model's clusters lie in time, and so which terms can be added to it."""

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.design import Design
from bootcover.design.arrays import Rows
from bootcover.design.time.periods import Periods
from bootcover.grouping import distinct_rows
from bootcover.orthonormal import residuals

_FINE_STEPS = 8  # to a period, where the times are uneven
_MOST_DRIFTS = 3
_PERSISTENT = 1.2  # periods in which the average cluster is seen
# A chain of drift that crosses the shared level costs its length cubed, so a long one is cut into stretches.
_LONGEST_CHAIN, _STRETCH = 40, 24


def _stretch_starts(steps: Ints) -> Ints:
    """The steps that begin each stretch but the first. They count back from the end, so the last is whole."""
    if len(steps) <= _LONGEST_CHAIN:
        return steps[:0]
    return steps[np.arange(len(steps) - _STRETCH, 0, -_STRETCH)[::-1]]


class Panel:
    """Terms are known by their place in the design. Without `periods`, all rows are in one period."""

    def __init__(self, design: Design, periods: Periods | None) -> None:
        self.design, self.periods = design, periods
        times = np.zeros(len(design.rows)) if periods is None else periods.fitted
        self.steps_per_period = _FINE_STEPS if (times % 1).any() else 1
        self.steps: Ints = np.rint(times * self.steps_per_period).astype(np.int64)
        fitted = np.unique(self.steps)
        self.n_periods = len(fitted)
        self._cuts = _stretch_starts(fitted)
        self.n_stretches = len(self._cuts) + 1

        terms = dict(enumerate(zip(design.terms, design.rows.terms, strict=True)))
        n_cells = {k: len(distinct_rows(own.cluster, self.steps)[1]) for k, (_, own) in terms.items()}
        self.period_terms = [k for k in terms if periods is not None and n_cells[k] == self.n_periods]
        self.has_row_effect = any(len(term.levels) == len(design.rows) for term in design.terms)
        sizes = {k: len(term.levels) for k, (term, _) in terms.items() if k not in self.period_terms}
        lasting = [
            k
            for k, size in sizes.items()
            if size < len(design.rows) and (self.n_periods == 1 or n_cells[k] >= _PERSISTENT * size)
        ]
        # One term for each grouping, finest first. An AR(1) term stands for its grouping.
        self.groupings: list[int] = []
        for k in sorted(lasting, key=lambda k: (-sizes[k], not design.terms[k].ar1)):
            if not any(sizes[k] == sizes[j] and design.nested_in(j, k) for j in self.groupings):
                self.groupings.append(k)

    @property
    def clusters(self) -> int | None:
        """The term whose clusters may each have their own volatility."""
        return next(iter(self.groupings), None)

    @property
    def can_drift(self) -> tuple[int, ...]:
        if self.periods is None:
            return ()
        return tuple(k for k in self.groupings[:_MOST_DRIFTS] if not self.design.terms[k].ar1)

    def can_share(self, is_forecast: bool) -> bool:
        """Whether the formula leaves room for a level that the clusters share in each period.

        Fixed effects may fit every period's level, but they cannot foresee a new period's.
        """
        if self.periods is None or any(self.design.terms[k].is_shared for k in self.period_terms):
            return False
        x = self.design.rows.x
        if is_forecast or self.n_periods > x.shape[1]:
            return True
        level = np.cos(self.steps * 2.0 + 1)  # any other function of the period would do
        return bool(np.abs(residuals(x, level)).max() > 1e-6)

    def chains(self, term: int, cluster: Ints, steps: Ints) -> Ints:
        """Each row's chain of drift: its cluster, numbered apart in each stretch of a long history."""
        count = len(self.design.terms[term].levels)
        stretch = len(self._cuts) - np.searchsorted(self._cuts, steps, side="right")  # the last is zero
        stretch[cluster < 0] = 0
        stretch[cluster >= count] = len(self._cuts)  # new clusters come after all the fitted chains
        return cluster + count * stretch

    def steps_of(self, rows: Rows) -> Ints:
        """A time beyond the fitted ones, however slightly, is a step of its own."""
        if rows is self.design.rows:
            return self.steps
        if self.periods is None:
            return np.zeros(len(rows), np.int64)
        times: Floats = (
            rows.step if rows.axis and rows.axis.name == self.periods.name else self.periods.fitted
        )
        steps = np.rint(times * self.steps_per_period).astype(np.int64)
        return np.where(times > self.periods.fitted.max(), np.maximum(steps, self.steps.max() + 1), steps)
