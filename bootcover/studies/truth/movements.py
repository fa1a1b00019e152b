"""How a truth moves over time beyond its formula: shocks, a common level that wanders, and drift."""

from dataclasses import dataclass

import numpy as np

from bootcover.arrays import Ints
from bootcover.design import Design
from bootcover.design.arrays import RandomTerm, Rows, TermRows
from bootcover.errors import BootcoverError, require_choice
from bootcover.limits import MAX_TIME_STEPS
from bootcover.studies.spec.models import Drift, EffectDistribution, Path, TruthSpec
from bootcover.studies.truth.effects import TrueTerm


@dataclass(frozen=True, eq=False)
class Movement:
    """A path over the periods, on the link scale."""

    term: TrueTerm
    owner: int | None  # the formula's term whose clusters each have a path; None if all rows share one


class Movements:
    def __init__(self, spec: TruthSpec, design: Design) -> None:
        self.each: list[Movement] = []
        shocks = Path(sd=spec.shocks, corr=0) if spec.shocks else None
        paths = [path for path in (shocks, spec.common_drift, spec.drift) if path and (path.sd or path.step)]
        if not paths:
            return
        if (axis := design.time.own) is None:
            raise BootcoverError("Shocks and drift need periods. Give design.periods, or truth.time.")
        if not axis.dated.all():
            raise BootcoverError(f"Shocks and drift need a time in each row of {axis.name!r}.")
        self._axis = axis
        n_steps = int(self._steps(design.rows).max()) + 1
        self.each = [Movement(_term(path, n_steps), _owner(path, design)) for path in paths]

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
        if not rows.axis or rows.axis.name != self._axis.name:
            raise BootcoverError(f"Shocks and drift need a time in each row of {self._axis.name!r}.")
        times = rows.step
        if (times % 1).any() or np.abs(times).max() > MAX_TIME_STEPS:
            raise BootcoverError(
                f"Shocks and drift need evenly spaced times in {self._axis.name!r}, within "
                f"{MAX_TIME_STEPS:,} periods of the first."
            )
        return times.astype(np.int64)


def follows_time(design: Design, term: RandomTerm) -> bool:
    """Whether the term's effects belong to periods, and not to clusters that last."""
    return term.is_shared or any(x.is_sure and x.columns[-1] in term.columns for x in design.time.axes)


def _term(path: Path, n_steps: int) -> TrueTerm:
    if path.step is not None:
        return TrueTerm(EffectDistribution(), np.zeros((1, 1)), 1.0, n_steps, path.step)
    assert path.sd is not None and path.corr is not None
    return TrueTerm.stationary(EffectDistribution(), path.sd, path.corr, n_steps)


def _owner(path: Path, design: Design) -> int | None:
    if not isinstance(path, Drift):
        return None
    groups = [term.group for term in design.terms]
    if path.per is not None:
        require_choice("truth.drift.per", path.per, groups)
        return groups.index(path.per)
    for place, term in enumerate(design.terms):
        if not follows_time(design, term):
            return place
    raise BootcoverError("truth.drift needs clusters that last over the periods: add (1 | cluster).")
