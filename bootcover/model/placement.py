"""Rows placed among the effects: the fitted ones, and new ones numbered after them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.design.arrays import Rows, TermRows
from bootcover.grouping import distinct_rows
from bootcover.model.layout.coordinates import Coordinates
from bootcover.model.problem import Problem
from bootcover.model.state import State


@dataclass(frozen=True)
class Chain:
    """How effects `first` onward are drawn, each given an earlier one and perhaps a fitted later one.

    Only AR(1) effects have such neighbours; -1 is none.
    """

    first: int
    before: Ints
    gap_before: Ints
    after: Ints
    gap_after: Ints
    angle: Ints

    @cached_property
    def is_serial(self) -> bool:
        return bool(np.any(self.before >= 0) or np.any(self.after >= 0))

    @cached_property
    def _generations(self) -> list[Ints]:
        """Groups of effects that depend only on earlier groups. A chain's own effects are in time order."""
        depth = np.zeros(len(self.before), np.int64)
        for index in np.flatnonzero(self.before >= self.first):
            depth[index] = depth[self.before[index] - self.first] + 1
        return np.split(np.argsort(depth, kind="stable"), np.cumsum(np.bincount(depth))[:-1])

    @cached_property
    def _kinds(self) -> tuple[Ints, Ints]:
        """Effects of one kind lie alike between their neighbours. Each one's kind, and one of each kind."""
        return distinct_rows(self.angle, self.gap_before, self.gap_after, self.before >= 0, self.after >= 0)

    def bridges(self, coordinates: Coordinates, point: Floats) -> Floats:
        """The regression weights on the two neighbours, and the residual sd, as (replicates, effects, 3)."""
        kind, example = self._kinds
        rho = coordinates.rho(point, self.angle[example])
        left = rho ** self.gap_before[example] * (self.before[example] >= 0)
        right = rho ** self.gap_after[example] * (self.after[example] >= 0)
        free_left, free_right, free = 1 - left**2, 1 - right**2, 1 - (left * right) ** 2
        sd = np.sqrt(free_left * free_right / free)
        return np.stack([left * free_right / free, right * free_left / free, sd], axis=-1)[:, kind]

    def extend(self, coordinates: Coordinates, point: Floats, known: Floats, noise: Floats) -> Floats:
        """`known` effects followed by these, made from independent `noise`."""
        if not noise.shape[1]:
            return known
        count = max(len(known), len(noise), len(point) if self.is_serial else 1)
        effects = np.empty((count, self.first + len(self.before)))
        effects[:, : self.first], effects[:, self.first :] = known, noise
        if self.is_serial:
            bridges = self.bridges(coordinates, point)
            for group in self._generations:
                left, right, sd = bridges[:, group].transpose(2, 0, 1)
                expected = left * effects[:, self.before[group]] + right * effects[:, self.after[group]]
                effects[:, self.first + group] = expected + sd * noise[:, group]
        return effects


def prior_chain(problem: Problem) -> Chain:
    effects = problem.effects
    none = np.full(effects.count, -1)
    return Chain(0, effects.previous, effects.gap, none, 0 * none, effects.angle)


def _place_serial(problem: Problem, term: int, rows: TermRows, first: int) -> tuple[Ints, list[Ints]]:
    """Each row's effect, and the fields of a `Chain` for the new ones, by merging fitted and wanted times."""
    effects, n_fitted = problem.effects, len(problem.effects.site_first[term])
    cluster = np.concatenate([effects.site_cluster[term], rows.cluster])
    step = np.concatenate([effects.site_step[term], rows.step])
    site, example = distinct_rows(cluster, step)
    cluster, step, is_new = cluster[example], step[example], example >= n_fitted
    new, fitted = np.flatnonzero(is_new), np.flatnonzero(~is_new)
    number = np.empty(len(example), np.int64)
    number[fitted], number[new] = effects.site_first[term], first + np.arange(len(new))
    links = []
    next_fitted = fitted[np.minimum(np.searchsorted(fitted, new), n_fitted - 1)]
    for neighbour, side in ((new - 1, -1), (next_fitted, 1)):
        gap = side * (step[neighbour] - step[new])
        linked = (cluster[neighbour] == cluster[new]) & (gap > 0)
        links += [np.where(linked, number[neighbour], -1), gap * linked]
    return number[site[n_fitted:]], [*links, np.full(len(new), problem.coordinates.term_angle[term])]


def _place_independent(problem: Problem, term: int, rows: TermRows, first: int) -> tuple[Ints, list[Ints]]:
    fitted, width = problem.effects.site_first[term], problem.coordinates.widths[term]
    is_new = rows.cluster >= len(fitted)
    clusters, site = np.unique(rows.cluster[is_new], return_inverse=True)
    effect = fitted[np.where(is_new, 0, rows.cluster)]
    effect[is_new] = first + width * site
    none = np.full(width * len(clusters), -1)
    return effect, [none, 0 * none, none, 0 * none, none]


class Placement:
    """Rows, with the effects that each one uses. `integrated` marks the terms that are averaged over."""

    def __init__(self, problem: Problem, rows: Rows, integrated: Sequence[bool] | None = None) -> None:
        c = problem.coordinates
        self.problem, self.rows, self.x, self.z = problem, rows, c.x(rows), c.z(rows)
        self.integrated = list(integrated or [False] * len(c.widths))
        self.effect = np.full(self.z.shape, -1)  # (slots, rows)
        self.n_effects, chains = problem.effects.count, [[np.empty(0, np.int64)] * 5]
        for term, term_rows in enumerate(rows.terms):
            if not self.integrated[term]:
                place = _place_serial if c.is_serial[term] else _place_independent
                effect, chain = place(problem, term, term_rows, self.n_effects)
                self.effect[c.first_slot[term] : c.first_slot[term + 1]] = (
                    effect + np.arange(c.widths[term])[:, None]
                )
                self.n_effects += len(chain[0])
                chains.append(chain)
        self.chain = Chain(
            problem.effects.count, *(np.concatenate(field) for field in zip(*chains, strict=True))
        )
        self.n_new = self.n_effects - problem.effects.count
        self._has_offset = rows.offset.any()
        self._is_constant = np.all(self.z == self.z[:, :1], axis=1)

    def extend(self, state: State, fitted: Floats, rng: np.random.Generator | None = None) -> Floats:
        """Fitted effects followed by the new ones: drawn, or without `rng` at their conditional means."""
        count = max(len(state), len(fitted))
        noise = np.zeros((count, self.n_new)) if rng is None else state.sigma * self.noise(count, rng)
        return self.extend_with(state, fitted, noise)

    def extend_with(self, state: State, fitted: Floats, noise: Floats) -> Floats:
        """Fitted effects followed by the new ones that this (replicates, `n_new`) noise gives."""
        return self.chain.extend(self.problem.coordinates, state.point, fitted, noise)

    def new_effects(self, term: int) -> tuple[Ints, Ints]:
        """Each new site of a term: its first effect's column in `noise`, and a row that has it."""
        effect = self.effect[self.problem.coordinates.first_slot[term]]
        new, row = np.unique(effect - self.chain.first, return_index=True)
        return new[new >= 0], row[new >= 0]

    def noise(self, count: int, rng: np.random.Generator) -> Floats:
        """The innovations of the new effects: uncorrelated, with a variance of one."""
        return rng.standard_normal((count, self.n_new))

    def predictor(self, state: State, effects: Floats) -> Floats:
        """eta, as (replicates, rows), from all the effects."""
        eta = state.beta @ self.x.T
        if self._has_offset:
            eta += self.rows.offset
        # With no effects to add, nothing else would give each replicate a row.
        if not len(self.z) and len(eta) == 1:
            return np.repeat(eta, len(effects), axis=0)
        return self.add_effects(eta, state, effects)

    def add_effects(self, eta: Floats, state: State, effects: Floats) -> Floats:
        """eta + Z Lambda effects; `eta` may be overwritten."""
        c = self.problem.coordinates
        for index, (slot, column) in enumerate(zip(c.theta_row, c.theta_column, strict=True)):
            if self.effect[column, 0] >= 0:
                theta = state.point[:, c.index.factors.start + index, None]
                if effects.shape[1] > len(self.rows):
                    term = theta * effects.take(self.effect[column], axis=1) * self.z[slot]
                elif self._is_constant[slot]:
                    term = (theta * self.z[slot, 0] * effects).take(self.effect[column], axis=1)
                else:
                    term = (theta * effects).take(self.effect[column], axis=1) * self.z[slot]
                eta = np.add(eta, term, out=term if len(term) >= len(eta) else eta)
        return eta

    def prior_variance(self, state: State, terms: Sequence[bool]) -> Floats:
        """What the chosen terms add to the variance of each row's eta, before any data."""
        c, variance = self.problem.coordinates, np.zeros((len(state), 1))
        for term in np.flatnonzero(terms).tolist():
            z = self.z[c.first_slot[term] : c.first_slot[term + 1]]
            variance = variance + ((c.root(state.point, term).transpose(0, 2, 1) @ z) ** 2).sum(axis=1)
        return variance * state.sigma**2

    def prior_variance_slopes(self, state: State, terms: Sequence[bool]) -> Iterator[tuple[int, Floats]]:
        """Each place in a point that moves `prior_variance`, with its slope there, as (replicates, rows)."""
        c = self.problem.coordinates
        for term in np.flatnonzero(terms).tolist():
            z = self.z[c.first_slot[term] : c.first_slot[term + 1]]
            loadings = c.root(state.point, term).mT @ z * state.sigma[:, :, None] ** 2
            entries = zip(*np.triu_indices(len(z)), strict=True)
            for place, (column, row) in enumerate(entries, c.term_thetas[term]):
                yield place, 2 * z[row] * loadings[:, column]
