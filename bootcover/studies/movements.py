"""How a truth moves over time beyond its formula: shocks, a common level that wanders, and drift."""

from dataclasses import dataclass

import numpy as np

from bootcover.arrays import Ints
from bootcover.design import Design
from bootcover.design.arrays import Rows, TermRows
from bootcover.design.times import fit_grid
from bootcover.errors import BootcoverError, require_choice
from bootcover.formula.expressions import Scope
from bootcover.formula.syntax import name_node
from bootcover.studies.effects import TrueTerm
from bootcover.studies.schema import Drift, Effects, Path, TruthSpec
from bootcover.tables.columns import Columns


@dataclass(frozen=True, eq=False)
class Movement:
    """A path over the periods, on the link scale."""

    term: TrueTerm
    owner: int | None  # the formula's term whose clusters each have a path; None if all rows share one


class Movements:
    def __init__(self, spec: TruthSpec, design: Design, time: str | None) -> None:
        self.each: list[Movement] = []
        shocks = Path(sd=spec.shocks, corr=0) if spec.shocks else None
        paths = [path for path in (shocks, spec.common_drift, spec.drift) if path and (path.sd or path.step)]
        if not paths:
            return
        if time is None:
            raise BootcoverError("Shocks and drift need periods. Give design.periods, or truth.time.")
        self._time = design.column(time)
        self._grid, steps, _ = fit_grid(name_node(self._time), self._scope(design.rows))
        self._n_steps = int(steps.max()) + 1
        self.each = [Movement(_term(path, self._n_steps), _owner(path, design, self._time)) for path in paths]

    def on(self, rows: Rows) -> tuple[TermRows, ...]:
        """Each row's place on each path."""
        if not self.each:
            return ()
        ones, shared, steps = np.ones((len(rows), 1)), np.zeros(len(rows), np.int64), self._steps(rows)
        return tuple(
            TermRows(ones, shared if path.owner is None else rows.terms[path.owner].cluster, steps)
            for path in self.each
        )

    def _steps(self, rows: Rows) -> Ints:
        if self._time not in rows.table:
            return np.full(len(rows), self._n_steps)
        return self._grid.steps(self._scope(rows))

    def _scope(self, rows: Rows) -> Scope:
        columns = Columns(rows.table, indexed=False)
        columns.require_complete([self._time])
        return Scope(columns, {}, fitting=True)


def _term(path: Path, n_steps: int) -> TrueTerm:
    if path.step is not None:
        return TrueTerm(Effects(), np.zeros((1, 1)), 1.0, n_steps, path.step)
    assert path.sd is not None and path.corr is not None
    return TrueTerm.stationary(Effects(), path.sd, path.corr, n_steps)


def _owner(path: Path, design: Design, time: str) -> int | None:
    if not isinstance(path, Drift):
        return None
    groups = [term.group for term in design.terms]
    if path.per is not None:
        require_choice("truth.drift.per", path.per, groups)
        return groups.index(path.per)
    for place, term in enumerate(design.terms):
        if time not in term.columns:
            return place
    raise BootcoverError("truth.drift needs clusters that last over the periods: add (1 | cluster).")
