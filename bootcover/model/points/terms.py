"""One random term of a model: its covariance and its effects, in any state."""

from collections.abc import Sequence

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.design.arrays import TermRows
from bootcover.families import INFLATED, Family
from bootcover.model.layout.coordinates import Coordinates
from bootcover.model.layout.effects import EffectNumbering
from bootcover.model.points.state import State

_FEWEST_PROPAGATED, _FEWEST_STRETCHED = 5, 15


class ModelTerm:
    """A structure, with its places in a point (`factor` and `angles`) and among the model's effects."""

    def __init__(self, coordinates: Coordinates, effects: EffectNumbering, number: int) -> None:
        self._coordinates, self._number = coordinates, number
        self.structure, self.width = coordinates.structures[number], coordinates.widths[number]
        self.factor = slice(*coordinates.term_thetas[number : number + 2].tolist())
        self.angles = slice(*coordinates.term_angles[number : number + 2].tolist())
        self.sites = effects.sites[number]
        self.row_site: Ints = effects.row_site[number]
        self.n_sites = len(self.sites.cluster)
        self.n_draws = self.n_sites * self.width // len(self.structure.sd_names)  # from each sd
        self.effects: Ints = (effects.site_first[number][:, None] + np.arange(self.width)).ravel()

    def covariance(self, state: State) -> Floats:
        """Of a typical site's effects on the link scale, as (replicates, width, width)."""
        return self._coordinates.covariance(state, self._number)

    def values(self, state: State) -> Floats:
        """Its effects in one state, on the formula's own columns, as (sites, width)."""
        loadings = self._coordinates.term_bases[self._number] @ self._coordinates.factor(
            state.point, self._number
        )
        return state.modes[0, self.effects].reshape(-1, self.width) @ loadings[0].T

    def correlate(self, point: Floats, noise: Floats, transposed: bool = False) -> Floats:
        """At one point: see `Structure.correlate`."""
        return self.structure.correlate(self.sites, point[self.angles], noise, transposed)

    def covariance_of_sums(self, point: Floats, z: Floats, weights: Floats) -> Floats:
        """Of the sums over the rows of each column of `weights` times z'Lambda u, before sigma squared."""
        loadings = self._coordinates.factor(point[None], self._number)[0].T @ z
        sums = [[np.bincount(self.row_site, each * w, self.n_sites) for each in loadings] for w in weights.T]
        white = self.correlate(point, np.array(sums).mT.reshape(len(sums), -1), transposed=True)
        return white @ white.T


def are_alike(one: TermRows, other: TermRows) -> bool:
    arrays = ((each.z, each.cluster, each.step) for each in (one, other))
    return all(map(np.array_equal, *arrays)) and one.structure.matches(other.structure)


def is_one_scalar_effect(terms: Sequence[TermRows]) -> bool:
    """Whether all are the same such term, so that each cluster is an integral along its eta."""
    return all(
        term.z.shape[1] == 1
        and not term.of_zeros
        and term.structure.is_independent
        and are_alike(term, terms[0])
        for term in terms
    )


def has_long_tails(family: Family, terms: Sequence[TermRows]) -> bool:
    """Under zero inflation, a cluster's likelihood levels off as its chance of an extra zero falls.

    Its effects' posterior is then a narrow peak beside a shelf that is as wide as their prior.
    """
    return family.zeros == INFLATED and any(term.of_zeros for term in terms)


def fewest_points(family: Family, terms: Sequence[TermRows]) -> int:
    """Of a quadrature. Fewer could not tell a lump's distribution from the normal."""
    if has_long_tails(family, terms):
        return _FEWEST_STRETCHED
    return 2 if is_one_scalar_effect(terms) else _FEWEST_PROPAGATED
