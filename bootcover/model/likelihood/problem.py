"""One design's likelihood: the kernels, called with tables of replicates."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import gammaln

from bootcover.arrays import Floats, Ints, Matrix, dense
from bootcover.design import Design
from bootcover.design.arrays import Rows, TermRows
from bootcover.families import Extras, Family
from bootcover.kernels.data.layout import Layout, Penalty
from bootcover.kernels.effects.posterior import condition_replicates
from bootcover.kernels.search import refit
from bootcover.kernels.search.optimiser import NOT_FINITE
from bootcover.model.holding.constraint import find_constraint
from bootcover.model.holding.objective import HeldObjective
from bootcover.model.holding.search import run_held
from bootcover.model.layout.building import build_layout
from bootcover.model.layout.confounding import NoiseRatio
from bootcover.model.layout.coordinates import Coordinates
from bootcover.model.layout.effects import EffectNumbering
from bootcover.model.layout.joint import FLAT_SD, JointNumbering
from bootcover.model.layout.levels import split_columns
from bootcover.model.layout.lumps import Cliques
from bootcover.model.layout.rules import cluster_rule, lump_rule
from bootcover.model.layout.splitting import FEWEST_PROBES, probe_fields
from bootcover.model.layout.spreads import uneven_spreads
from bootcover.model.likelihood.fits import Fits
from bootcover.model.likelihood.information import Information
from bootcover.model.likelihood.minimisation import Inputs, run_task
from bootcover.model.likelihood.reduced import ReducedResponses, Responses
from bootcover.model.likelihood.workspace import Workspace, table
from bootcover.model.points.state import State
from bootcover.model.points.terms import ModelTerm, has_long_tails, is_one_scalar_effect
from bootcover.orthonormal import projection_coefficients

_penalty = partial(Penalty, barrier=0, pull=0, ridge=0, tempered=False, finds_error=False)
_NO_PENALTY, _ONLY_TEMPERED, _FINDING_ERROR = _penalty(), _penalty(tempered=True), _penalty(finds_error=True)
# The boundary-avoiding penalty; docs/pivot.md gives the reasons for these constants.
_PENALTY = _penalty(barrier=1, pull=1 / 4, ridge=1 / 4**2, tempered=True)
_GAUSSIAN_PENALTY = _penalty(barrier=1, pull=1e-3, tempered=True)


class Problem:
    """A design and a family, laid out for the kernels.

    Other folders read a `State` through `terms`, `extras`, `coef_matrix` and `is_singular`, and find their
    way in a point by `index`. `coordinates`, `effects` and `layout` are for this folder alone.
    """

    def __init__(
        self,
        design: Design,
        family: Family,
        reml: bool,
        quadrature: int,
        resampled: Ints | None = None,
        beside: Sequence[TermRows] = (),
    ) -> None:
        self.rows, self.family = design.rows, family
        self.is_profiled, self.reml = family.is_profiled, reml
        self.coordinates = Coordinates(design, family)
        self.n_levels = self.coordinates.column_basis.n_levels
        self.effects = EffectNumbering(design, self.coordinates, may_iterate=not self.n_levels)
        self.n_probes = FEWEST_PROBES if self.effects.split else 0  # of the iterative solver
        self.index = self.coordinates.index
        self.terms = [ModelTerm(self.coordinates, self.effects, k) for k in range(len(design.terms))]
        self._constraint = find_constraint(design, self)
        known_scale = design.known_variance or bool(self._constraint and self._constraint.sets_sigma)
        x = self.coordinates.x(self.rows) / family.eta_unit
        constant = projection_coefficients(x, np.ones(len(self.rows)))
        constant += projection_coefficients(x, 1 - x @ constant)  # or a large mean multiplies its rounding
        if resampled is not None:  # levels would link the clusters, which are counted apart
            self.n_levels, x = 0, dense(x)
        self.x = x
        self.n_searched_levels = 0 if self.is_profiled else self.n_levels  # at the start of a point
        self._columns = split_columns(x, self.n_levels)
        self._lay_out = partial(
            build_layout, design, self.coordinates, self._columns, constant, self.effects, reml, known_scale
        )
        self._resampled, self._joint_workspaces = resampled, dict[float, Workspace]()
        self._integrate(quadrature, beside, None)
        self.n_kernel_rows = self.objective_workspace.layout.n_rows  # few, if the data are compressed
        self.n_effects, self.n_fixed = self.effects.count, self.rows.x.shape[1]
        self.residual_df = len(self.rows) - self.n_fixed * reml
        # Sigma is then estimated, on `residual_df`, though it is no part of the point.
        self.profiles_sigma = self.is_profiled and not known_scale
        self.noise_ratio = NoiseRatio(
            self.coordinates, self.layout.term_is_confounded, design.knows_dispersion
        )
        self._constant = self._row_constant(slice(None))
        self._constant += reml * self.coordinates.column_basis.log_determinant
        if reml and (numbering := self.objective_workspace.joint_numbering):
            self._constant += self.n_levels * np.log(numbering.level_sd)
        self.is_tempered = False

    @property
    def takes_quadrature(self) -> bool:
        """A profiled likelihood is exact."""
        return bool(self.rows.terms) and not self.is_profiled

    def _integrate(self, quadrature: int, beside: Sequence[TermRows], like: "Problem | None") -> None:
        """Lay the design out for this many points, unless a problem that it is `like` has done so."""
        self.quadrature: int = quadrature if self.takes_quadrature else 1
        self.beside, terms = tuple(beside), (*self.rows.terms, *beside)
        self.is_propagated: bool = self.quadrature > 1 and not is_one_scalar_effect(terms)
        lumps = None
        if like and (like.is_propagated, like.beside) == (self.is_propagated, self.beside):
            layout, lumps = like.layout, like.workspace.lumps
        elif self.is_propagated:
            cliques = Cliques(terms, self.effects)
            layout = self._lay_out(resampled=self._resampled, linked=cliques.links)
            lumps = cliques.fields(layout)
        else:
            layout = self._lay_out(resampled=self._resampled)
        if lumps:
            lumps = lumps | lump_rule(self.quadrature, self.family.link, has_long_tails(self.family, terms))
        elif layout.n_nodes != 1 or self.quadrature > 1:
            layout = layout.replaced(**cluster_rule(self.quadrature))
        if self.n_probes > FEWEST_PROBES:  # a new layout has the fewest
            layout = layout.replaced(**probe_fields(layout.soft, self.n_probes))
        self.layout: Layout = layout
        self.workspace: Workspace = Workspace(layout, lumps=lumps)
        self.objective_workspace = self.joint() if self.is_profiled else self.workspace

    def with_quadrature(self, quadrature: int, beside: Sequence[TermRows] = ()) -> "Problem":
        """A state means the same there. Its errors are as in a model that also has the terms `beside`."""
        if (quadrature, tuple(beside), False) == (self.quadrature, self.beside, self.is_tempered):
            return self
        other = copy(self)
        other.is_tempered = False
        other._integrate(quadrature, beside, self)
        return other

    def with_probes(self, count: int, differ: bool = False) -> "Problem":
        """The same with this many, which may `differ` from lane to lane."""
        other = copy(self)
        other.n_probes = count
        other.layout = self.layout.replaced(**probe_fields(self.layout.soft, count, differ))
        other.workspace = other.objective_workspace = self.workspace.with_layout(other.layout)
        return other

    def raised(self, amount: float) -> "Problem":
        """The same with this added to every log-likelihood."""
        other = copy(self)
        other._constant = self._constant + amount
        return other

    def tempered(self) -> "Problem | None":
        """The same with only positive weights in its Laplace term, if that is another likelihood.

        Where the effects' posterior has two modes, the observed Hessian at one of them can be as near to
        singular as the search likes. The usual approximation then has no maximum.
        """
        if self.is_tempered or self.family.is_concave or self.is_propagated:
            return None
        other = copy(self)
        other.is_tempered = True
        return other

    def fallback(self, penalised: bool) -> "Problem | None":
        """A cruder likelihood, for a replicate whose effects' posterior is too irregular for this one."""
        if self.is_propagated:
            laplace = self.with_quadrature(1)
            return laplace.tempered() or laplace
        return None if penalised else self.tempered()  # a penalised fit is tempered already

    def observed(self, y: Floats) -> Floats:
        """The outcomes of the rows, in these replicates. A resample's `y` holds something else."""
        return y

    def fixed_columns(self, rows: Rows) -> Matrix:
        """The columns that a state's `beta` multiplies: see `ColumnBasis`. They are sparse with levels."""
        return self.coordinates.x(rows)

    def mean_columns(self, rows: Rows) -> Matrix:
        """`fixed_columns`, and then the smooths' own with no penalty: for a GLM to set beside this model."""
        x = self.fixed_columns(rows)
        curves = [own.z * self.family.eta_unit for own in rows.terms if own.structure.is_curve]
        return np.hstack([dense(x), *curves]) if curves else x

    @property
    def coef_matrix(self) -> Floats:
        """Times a state's `beta`, it gives the coefficients of the formula's own columns."""
        return self.coordinates.fixed_basis

    def extras(self, state: State, rows: Rows, noise: bool = True, refits: State | None = None) -> Extras:
        """The family's extra parameters on these rows: see `Coordinates.extras`."""
        return self.coordinates.extras(state, rows, noise, refits)

    def is_singular(self, state: State) -> Any:
        """For each replicate: whether a variance is zero, or a correlation is one."""
        pinned = self._constraint.pinned if self._constraint else False
        return self.coordinates.is_at_edge(np.where(pinned, 1.0, state.point)).any(axis=1)

    def holding(self, points: Floats) -> Floats:
        """Nearby points at which any held parameters have their values."""
        return self._constraint.project(points) if self._constraint else points

    @property
    def is_constrained(self) -> np.ndarray:
        """For each place in a point: whether a held parameter depends on it."""
        return np.isin(np.arange(self.index.size), self._constraint.places if self._constraint else [])

    def free_directions(self, points: Floats) -> Floats:
        """A basis of the moves of a point and log sigma that keep held values: (points, moves, size + 1)."""
        size = self.index.size
        moves = np.tile(np.eye(size + 1), (len(points), 1, 1))
        if self._constraint:
            normals, moves[:, :size, size] = self._constraint.geometry(points)
            others = np.setdiff1d(np.arange(size + 1), own := self._constraint.places)
            along = np.linalg.qr(normals[..., own].mT, mode="complete").Q.mT[:, normals.shape[1] :]
            moves = np.hstack([along @ moves[:, own], moves[:, others]])
        return moves if self.profiles_sigma else moves[:, :-1]

    def restored(self, state: State) -> State:
        """Likewise for a state, whose sigma stays as it is."""
        return self._constraint.restored(state) if self._constraint else state

    def state_at(self, points: Floats) -> State:
        """Of a model that is not profiled, without its effects."""
        count, points = len(points), self.holding(points)
        return State(points, points[:, self.index.coefficients], np.ones((count, 1)), np.empty((count, 0)))

    def modes_near(self, state: State, points: Floats) -> Floats:
        """A guess at the modes at each point, from those of one state: the same effects on the link scale."""
        ratios = np.ones((len(points), self.index.size + 1))
        np.divide(state.point, points, out=ratios[:, :-1], where=points != 0)
        return state.modes * ratios.take(self._sd_of_effect, axis=1)

    @cached_property
    def _sd_of_effect(self) -> Ints:
        """The place in a point of each effect's sd, or -1 where its term has several."""
        places = np.full(self.n_effects, -1)
        for term in self.terms:
            if len(term.structure.sd_names) == 1:
                places[term.effects] = term.factor.start
        return places

    def null_coefficients(self, y: Floats) -> Floats:
        """A point's coefficients where eta is the constant that fits the total of the one response `y`."""
        return (self.centres(y[None])[0] * self.layout.constant)[self.index.coefficients]

    @cached_property
    def term_columns(self) -> list[Floats]:
        """Each term's z as its Lambda takes it, as (width, rows)."""
        return np.split(self.coordinates.z(self.rows), self.coordinates.first_slot[1:])[:-1]

    @cached_property
    def spreads(self) -> list[Floats]:
        """For each term: see `uneven_spreads`."""
        return [
            uneven_spreads(z if term.structure.factor == "full" else z[:, :1], term.cluster)
            for z, term in zip(self.term_columns, self.rows.terms, strict=True)
        ]

    @cached_property
    def longest_row(self) -> float:
        """The largest Euclidean length of a row of `x`."""
        return float(np.sqrt((self.x**2).sum(axis=1).max()))

    def call(self, kernel: Callable[..., None], *arguments: Any) -> None:
        """Run an entry point on the layout."""
        self.workspace.call(kernel, *arguments)

    def joint(self, ridge: float = 0.0) -> Workspace:
        """The layout with the levels among the effects, under this ridge; with none, the usual one."""
        if not self.n_levels:
            return self.workspace
        if ridge not in self._joint_workspaces:
            largest_sd = self.rows.precision.min() ** -0.5 if self.is_profiled else 1.0
            level_sd = ridge**-0.5 if ridge else FLAT_SD * largest_sd
            numbering = JointNumbering(self.effects, self._columns.level, self.n_levels, level_sd)
            self._joint_workspaces[ridge] = Workspace(self._lay_out(joint=numbering), numbering)
        return self._joint_workspaces[ridge]

    def information(self, state: State, y: Floats, ridge: float = 0.0, of_zeros: bool = False) -> Information:
        """Of the mean's coefficients or the zeros', plus `ridge`, at each state. Its modes may be a guess."""
        y = table(y)
        modes = np.zeros((1, self.n_effects)) if self.is_profiled else self.condition(state, y).modes
        parts, count = (state.point, state.beta, state.sigma, modes), max(len(state), len(y))
        state = State(*(np.broadcast_to(part, (count, part.shape[1])) for part in parts))
        # A profiled model's information has no response in it, so one layout's will do for both.
        joint = self.workspace if of_zeros else self.joint(ridge)
        return Information(self.workspace, joint, ridge, self.centred(y)[0], state, of_zeros)

    def penalty(self, penalised: bool) -> Penalty:
        if not penalised:
            return _ONLY_TEMPERED if self.is_tempered else _NO_PENALTY
        is_unbounded = self.is_profiled or self.family.link == "identity"  # an sd has no natural size
        return _GAUSSIAN_PENALTY if is_unbounded else _PENALTY

    def centres(self, y: Floats) -> Floats:
        """The constant eta that fits each response's total, in its unit, as (replicates, 1).

        It is finite with no events.
        """
        rows, family = self.rows, self.family
        if self.is_profiled or family.link == "identity":
            total = family.transform(y).sum(axis=1, keepdims=True) - rows.offset.sum()
            return total / len(rows) / family.eta_unit
        total = y.sum(axis=1, keepdims=True)
        if family.has_trials:
            return family.link_function((total + 0.5) / (rows.trials.sum() + 1)) - rows.offset.mean()
        total = total + 0.5 if family.is_discrete else np.where(total > 0, total, 0.5 * family.unit)
        if family.link == "log":
            return np.log(total / np.exp(rows.offset).sum())
        return (family.link_function(total / len(rows)) - rows.offset.mean()) / family.eta_unit

    def reduced(self, y: Floats) -> Responses:
        """A small copy of `y`, which `maximise`, `evaluate` and `condition` take in its place."""
        if self.is_profiled and not self.n_levels:  # with levels there are two layouts to serve
            return ReducedResponses.of(y, self.family, self.workspace)
        if self.family.is_discrete and (largest := y.max()) < 2**32:
            return y.astype(np.min_scalar_type(int(largest)))
        return y.copy()

    def centred(
        self, y: Responses, penalised: bool = False, workspace: Workspace | None = None
    ) -> tuple[Floats, Floats, Any]:
        """The response as this workspace's kernels take it, its centres, and what centring took from beta."""
        if not isinstance(y, ReducedResponses):
            if not self.is_profiled:
                y = table(y)
                return y, self.centres(y) if penalised else np.zeros((1, 1)), 0.0
            y = ReducedResponses.of(y, self.family, workspace or self.workspace)
        return y.rows, y.means, y.means * self.layout.constant

    def _row_constant(self, rows: Any) -> float:
        trials, precision = self.rows.trials[rows], self.rows.precision[rows]
        of_weights = 0.5 * np.log(precision).sum() if self.is_profiled else 0.0
        return gammaln(trials[trials > 1] + 1).sum() + of_weights

    def _constants(self, y: Responses) -> Floats:
        """What the kernels leave out of each response's log-likelihood."""
        if isinstance(y, ReducedResponses):
            return self._constant + y.log_jacobians
        return self._constant + self.family.log_jacobian(np.atleast_2d(y), self.rows.exposure)

    def _run(
        self, task: int, y: Responses, penalised: bool, starts: Floats, near: Floats, inverse_hessians: Floats
    ) -> tuple[Fits, Floats]:
        """The fits, and the gradients if the task is to evaluate."""
        response, centres, removed = self.centred(y, penalised, self.objective_workspace)
        inputs = Inputs(response, centres, table(starts), table(near), table(inverse_hessians))
        workspace, penalty = self.objective_workspace, self.penalty(penalised)
        if self._constraint:
            found = run_held(HeldObjective(self._constraint, workspace, penalty), task, inputs)
        else:
            found = run_task(workspace, penalty, task, inputs)
        beta, modes, outcomes = found.betas, found.modes, found.outcomes
        if numbering := self.objective_workspace.joint_numbering:
            beta, modes = numbering.split(beta, modes)
        state = State(found.points, beta + removed, np.sqrt(outcomes[:, refit.VARIANCE, None]), modes)
        loglik = self._constants(y) - (outcomes[:, refit.VALUE] - outcomes[:, refit.NORMALISER])
        failure = np.where(np.isfinite(loglik), outcomes[:, refit.STATUS], NOT_FINITE).astype(np.int64)
        evaluations, unbounded = outcomes[:, refit.EVALUATIONS], np.zeros(len(failure), np.int64)
        return Fits(
            state, loglik, failure, evaluations, unbounded, np.zeros(len(failure), bool)
        ), found.gradients

    def maximise(
        self,
        y: Responses,
        starts: Floats,
        inverse_hessians: Floats,
        penalised: bool,
        near: Floats | None = None,
        search: int = refit.COLD,
    ) -> Fits:
        """Fit each response from its start; either may be one row that serves for all.

        `near` is a guess at the modes, and `search` is the kernels' COLD, RACE or WARM.
        The inverse Hessians may leave out the levels, for which the search has no use.
        """
        near = np.zeros(self.n_effects) if near is None else near
        first = inverse_hessians.shape[1] - (self.index.size - self.n_searched_levels)
        flattened = inverse_hessians[:, first:, first:].reshape(len(inverse_hessians), -1)
        return self._run(search, y, penalised, starts, near, flattened)[0]

    def evaluate(
        self, points: Floats, y: Responses, penalised: bool = False, near: Floats | None = None
    ) -> tuple[Fits, Floats]:
        """The likelihood at each point, and the gradient of minus it. `near` is a guess at the modes."""
        if near is None:
            near = np.zeros(self.n_effects)
            near = near if self.is_profiled else self.evaluate(points, y, penalised, near)[0].state.modes
        return self._run(refit.EVALUATE, y, penalised, points, near, np.empty((1, 0)))

    def sketch(self, points: Floats, y: Responses, near: Floats) -> tuple[Fits, Floats]:
        """`evaluate`, but under propagation the gradient is good only to a thousandth of a standard error."""
        return self._run(refit.SKETCH, y, False, points, near, np.empty((1, 0)))

    def laplace_errors(self, points: Floats, y: Floats, near: Floats) -> tuple[Floats, Floats]:
        """At each point: about what the Laplace approximation leaves out, and `evaluate`'s gradient."""
        inputs = Inputs(table(y), np.zeros((1, 1)), table(points), table(near), np.empty((1, 0)))
        found = run_task(self.workspace, _FINDING_ERROR, refit.EVALUATE, inputs)
        return found.outcomes[:, refit.LAPLACE_ERROR], found.gradients

    def condition(
        self, state: State, y: Floats, noise: Floats | None = None, information: bool = False
    ) -> "Conditioned":
        """The effects given `y`, under each replicate's state. `noise` is (replicates, draws, effects)."""
        if information and self.n_levels:
            found = self.condition(state, y, noise)
            inverse = self.information(replace(state, modes=found.modes), y).inverse()
            return replace(found, information=np.linalg.inv(inverse).astype(float))
        return self.condition_on_levels(state, y, noise, information)

    def condition_on_levels(
        self, state: State, y: Floats, noise: Floats | None = None, information: bool = False
    ) -> "Conditioned":
        """As `condition`, but the information is that of the dense coefficients alone."""
        m, (y, _, removed) = self.layout, self.centred(y)
        count = max(len(state), len(y), 0 if noise is None else len(noise))
        draws = 0 if noise is None else noise.shape[1]
        noise = np.empty((1, 0)) if noise is None else table(noise.reshape(len(noise), -1))
        size, n_densities = (m.n_fixed if information else 0), (draws if draws > 1 else 0)
        widths = (m.n_effects, size**2, draws * m.n_effects, n_densities * m.n_components)
        modes, lower, effects, log_posteriors = (np.empty((count, width)) for width in widths)
        modes[:] = 0
        if state.modes.size and not self.is_profiled:
            np.copyto(modes, state.modes, where=np.isfinite(state.modes))
        inputs = (y, table(state.point), table(state.beta - removed), noise)
        self.call(condition_replicates, *inputs, modes, lower, effects, log_posteriors)
        matrices = lower.reshape(count, size, size)
        if information:  # the kernel fills the lower triangles
            matrices = np.where(np.tri(m.n_fixed, dtype=bool), matrices, matrices.mT)
        return Conditioned(
            modes,
            matrices,
            effects.reshape(count, draws, m.n_effects),
            log_posteriors.reshape(count, n_densities, m.n_components),
        )


@dataclass(frozen=True)
class Conditioned:
    modes: Floats
    information: Floats  # of beta, before a profiled model's sigma^2
    effects: Floats  # (replicates, draws, effects): the approximate posterior mean plus H^-1/2 noise
    log_posteriors: Floats  # (replicates, draws, components): at those, when there are several draws
