"""One random term of a model: its covariance and its effects, in any state."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.design.arrays import TermRows
from bootcover.grouping import distinct_rows
from bootcover.model.layout.coordinates import Coordinates
from bootcover.model.layout.effects import EffectNumbering
from bootcover.model.state import State


class ModelTerm:
    """A *site* has one vector of `width` effects. It is a cluster, or for AR(1) a cluster at one time.

    In a point, `factor` is the slice that holds the term's Cholesky factor, column by column, and `angle`
    is the place of the arc cosine of an AR(1) term's autocorrelation.
    """

    def __init__(self, coordinates: Coordinates, effects: EffectNumbering, number: int) -> None:
        self._coordinates, self._effects, self._number = coordinates, effects, number
        self.width = coordinates.widths[number]
        self.is_serial = bool(coordinates.is_serial[number])
        self.factor = slice(*coordinates.term_thetas[number : number + 2].tolist())
        self.angle = int(coordinates.term_angle[number])  # -1 unless it is serial
        self.site_cluster: Ints = effects.site_cluster[number]
        self.site_step: Ints | None = effects.site_step[number]
        self.row_site: Ints = effects.row_site[number]
        self.n_sites = len(self.site_cluster)

    def cholesky(self, state: State) -> Floats:
        """Its block of Lambda, on orthonormal columns, as (replicates, width, width)."""
        return self._coordinates.root(state.point, self._number)

    def covariance(self, state: State) -> Floats:
        """Of a site's effects on the link scale, as (replicates, width, width)."""
        return self._coordinates.covariance(state, self._number)

    def autocorrelation(self, state: State) -> Floats:
        """Of an AR(1) term over one step, as (replicates, 1)."""
        return self._coordinates.rho(state.point, [self.angle])

    def first_effects(self, effects: Floats) -> Floats:
        """Each site's first effect, picked from all the model's, as (replicates, sites)."""
        return effects[:, self._effects.site_first[self._number]]

    def innovations(self, state: State, effects: Floats) -> Floats:
        """Of an AR(1) term, each scaled to the effects' own variance, as (replicates, steps taken)."""
        later, earlier, gaps, gap = self._steps_taken
        decay = self.autocorrelation(state) ** gaps
        scale = 1 / np.sqrt(1 - decay**2)
        return scale[:, gap] * effects[:, later] - (scale * decay)[:, gap] * effects[:, earlier]

    def changes(self, effects: Floats) -> Floats:
        """Likewise, the innovations that a random walk would have."""
        later, earlier, gaps, gap = self._steps_taken
        return (effects[:, later] - effects[:, earlier]) / np.sqrt(gaps)[gap]

    @cached_property
    def _steps_taken(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The effects after and before each step; the distinct gaps, and which of them each step has."""
        sites = self._effects.site_first[self._number]
        later = sites[self._effects.previous[sites] >= 0]
        gap, example = distinct_rows(self._effects.gap[later])
        return later, self._effects.previous[later], self._effects.gap[later[example]], gap


def are_alike(one: TermRows, other: TermRows) -> bool:
    return all(map(np.array_equal, vars(one).values(), vars(other).values()))


def is_one_scalar_effect(terms: Sequence[TermRows]) -> bool:
    """Whether all are the same such term, so that each cluster is an integral in one dimension."""
    return all(term.z.shape[1] == 1 and term.step is None and are_alike(term, terms[0]) for term in terms)
