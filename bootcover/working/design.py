"""A design with parts added to it. The response and the fixed effects stay as they were."""

import re
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bootcover.arrays import Floats, Ints
from bootcover.design import Design
from bootcover.design.arrays import ABSENT, RandomTerm, Rows, TermRows
from bootcover.families import INFLATED, get_family
from bootcover.working.panel import Panel


@dataclass(frozen=True, eq=False)
class ClusterScales:
    """Of each fitted cluster's drift and noise, with a geometric mean of one."""

    clusters: Floats
    new_drift: float = 1.0  # the scale of a new cluster's drift
    new_shift: float = 0.0  # of a new cluster's eta

    @property
    def new_noise(self) -> float:
        return float(np.sqrt(np.mean(self.clusters**2)))


class RowScales(NamedTuple):
    drift: Floats
    noise: Floats
    shift: Floats


@dataclass(frozen=True, eq=False)
class Parts:
    """What is added to the formula."""

    shared: bool = False  # a level that wanders from period to period, the same for every cluster
    drifts: tuple[int, ...] = ()  # the terms whose clusters each gain an AR(1) effect
    overdispersion: bool = False
    zeros: bool = False
    scales: ClusterScales | None = None

    def __bool__(self) -> bool:
        return (
            self.shared or bool(self.drifts) or self.overdispersion or self.zeros or self.scales is not None
        )


@dataclass(frozen=True, eq=False, repr=False)
class WorkingDesign(Design):
    """Its terms are the formula's, then the drifts, then the shared level."""

    panel: Panel
    parts: Parts

    @property
    def shared_term(self) -> int | None:
        shared = [k for k, term in enumerate(self.terms) if term.is_shared]
        return shared[-1] if shared else None

    @property
    def drifts(self) -> dict[int, int]:
        return _drifts(self.panel, self.parts)

    @property
    def drift_term(self) -> int | None:
        """The AR(1) term of the panel's clusters, whether it was added or in the formula."""
        return next((place for place, k in self.drifts.items() if k == self.panel.clusters), None)

    @property
    def fitted_scales(self) -> Floats:
        return self.row_scales(self.panel.design.rows).noise

    def is_within(self, term: int, grouping: int) -> bool:
        """Whether a term's effects each belong to one cluster of a term of the formula."""
        return term != self.shared_term and self.panel.design.nested_in(self.drifts.get(term, term), grouping)

    def new_rows(self, *arguments: Any, **options: Any) -> Rows:
        return self.enlarged(self.panel.design.new_rows(*arguments, **options))

    def row_scales(self, rows: Rows, averaged: bool = False) -> RowScales:
        """For rows of the formula's own design. Clusters that are `averaged` over are as new ones."""
        scales, grouping = self.parts.scales, self.panel.clusters
        if scales is None or grouping is None:
            return RowScales(np.ones(len(rows)), np.ones(len(rows)), np.zeros(len(rows)))
        cluster = rows.terms[grouping].cluster
        is_new = (cluster == ABSENT) | (cluster >= len(scales.clusters)) | averaged
        own = scales.clusters[np.where(is_new, 0, cluster)]
        drift, noise = (np.where(is_new, new, own) for new in (scales.new_drift, scales.new_noise))
        return RowScales(drift, noise, scales.new_shift * is_new)

    def enlarged(self, rows: Rows, averaged: bool = False) -> Rows:
        """Rows of the formula's own design, with the added terms."""
        steps, ones = self.panel.steps_of(rows), np.ones((len(rows), 1))
        terms = [*rows.terms, *(TermRows(ones, rows.terms[k].cluster, steps) for k in self.parts.drifts)]
        for place, k in self.drifts.items():
            terms[place] = replace(terms[place], cluster=self.panel.chains(k, rows.terms[k].cluster, steps))
        if self.parts.shared:
            terms.append(TermRows(ones, self._shared_chains(rows, steps), steps))
        scales = self.row_scales(rows, averaged)
        if (drift := self.drift_term) is not None:
            terms[drift] = replace(terms[drift], z=scales.drift[:, None])
        precision, offset = rows.precision / scales.noise**2, rows.offset + scales.shift
        return replace(rows, terms=tuple(terms), precision=precision, offset=offset)

    def _shared_chains(self, rows: Rows, steps: Ints) -> Ints:
        """Where the user renews the formula's effect of a fitted period, its shared level is new too."""
        renewed = np.zeros(len(rows), bool)
        for k in self.panel.period_terms:
            renewed |= rows.terms[k].cluster >= len(self.terms[k].levels)
        return (renewed & np.isin(steps, self.panel.steps)).astype(np.int64)

    def integrated(self, chosen: tuple[bool, ...]) -> tuple[bool, ...]:
        """An added term is averaged over along with the formula's term for the same clusters or periods."""
        shared = [any(chosen[k] for k in self.panel.period_terms)] * self.parts.shared
        return (*chosen, *(chosen[k] for k in self.parts.drifts), *shared)


def _drifts(panel: Panel, parts: Parts) -> dict[int, int]:
    """Each AR(1) term within clusters, added or not, and the formula's term for those clusters."""
    own = {k: k for k in panel.groupings if panel.design.terms[k].ar1}
    return own | dict(enumerate(parts.drifts, len(panel.design.terms)))


def enlarge(panel: Panel, parts: Parts, y: Floats) -> WorkingDesign:
    typed = panel.design
    family = get_family(typed.family)
    name = family.overdispersed if parts.overdispersion else family.name
    assert name is not None
    spec = typed._spec
    response = replace(spec.response, family=get_family(name, None, INFLATED if parts.zeros else typed.zeros))
    added = [typed.terms[k] for k in parts.drifts]
    if parts.shared:
        added.append(RandomTerm("1", (), (), pd.Index(["1"])))
    terms = [*typed.terms, *(_serial_term(panel, term) for term in added)]
    for place in _drifts(panel, parts):
        terms[place] = replace(terms[place], levels=pd.Index(np.tile(terms[place].levels, panel.n_stretches)))
    changes = {
        "formula": " + ".join([typed.formula.strip(), *map(_as_text, terms[len(typed.terms) :])]),
        "options": typed.options | ({INFLATED: "~ 1"} if parts.zeros else {}),
        "y": y,
        "terms": tuple(terms),
        "_spec": replace(spec, response=response),
    }
    values: dict[str, Any] = {field.name: getattr(typed, field.name) for field in fields(Design)} | changes
    design = WorkingDesign(**values, panel=panel, parts=parts)
    return replace(design, rows=design.enlarged(typed.rows))


def _serial_term(panel: Panel, grouping: RandomTerm) -> RandomTerm:
    assert panel.periods is not None
    timeline = panel.periods
    steps = np.rint(timeline.steps * panel.steps_per_period).astype(np.int64)
    times = pd.Series(list(timeline.labels), steps)
    name = f"factor({_quoted(timeline.name)})"
    return replace(grouping, names=(name,), ar1=True, times=times[~times.index.duplicated()])


def _as_text(term: RandomTerm) -> str:
    return f"ar1(0 + {term.names[0]} | {':'.join(map(_quoted, term.columns)) or '1'})"


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d_][\w.]*", name) else f"`{name}`"
