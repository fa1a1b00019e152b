"""What the two baselines share: a GLM with no random effects, and Wald draws of each unit's total from it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.sparse import csr_array, issparse

from bootcover.arrays import Floats, Matrix
from bootcover.design.arrays import Rows
from bootcover.errors import FitError, NotApplicableError
from bootcover.families import Extras
from bootcover.intervals.shifting import LinkShifter
from bootcover.intervals.studentising import link_and_shares
from bootcover.intervals.task import Sampler, Task
from bootcover.kernels.extras import NEAREST
from bootcover.model.fitted import Model
from bootcover.resampling.blocks import Block

_MAX_STEPS = 200
_LONGEST_STEP = 3.0  # in any row's eta
_TOLERANCE = 1e-7
_SEPARATED = 1e-7  # a pivot of the information below this: a coefficient is heading for infinity
_TYPICAL_ERROR = 0.2  # of a unit's link; it only spaces the knots of a table


@dataclass(frozen=True)
class Glm:
    coef: Floats
    root: Floats  # the lower Cholesky factor of the information, at a dispersion of one
    scores: Floats  # each row's slope in its eta, likewise
    pearson: float
    freedom: int
    excess: float  # the negative binomial's 1 / shape
    pearson_slope: float  # minus the slope of `pearson` in `excess`

    def excess_for(self, pearson: Any) -> Any:
        """What would bring Pearson's statistic to this value: a Newton step on its reciprocal."""
        step = (self.pearson / pearson - 1) * self.pearson / max(self.pearson_slope, 1e-300)
        return np.maximum(self.excess + step, NEAREST)


def fit_glm(model: Model, x: Matrix, y: Floats, trials: Floats) -> Glm:
    """Maximum likelihood. A negative binomial's shape makes Pearson's statistic equal its degrees of freedom.

    Rows keep the relative dispersions that they have in the mixed model. In a family that is no GLM they
    keep all their extra parameters, and this is quasi-likelihood.
    """
    freedom = int(np.count_nonzero(trials)) - x.shape[1]
    if freedom < 1 and _has_free_scale(model):
        raise NotApplicableError("This GLM has a coefficient per row, so its dispersion cannot be estimated.")
    with suppress(np.linalg.LinAlgError):
        glm = _maximise(model, x, y, trials, freedom)
        if not model.family.has_zeros or np.diag(glm.root).min(initial=1) ** 2 > _SEPARATED:
            return glm
    raise FitError(
        "The GLM has no finite estimate. Look for a level or a range of a covariate in which no row has "
        "events, or every trial is a success."
    )


def _maximise(model: Model, x: Matrix, y: Floats, trials: Floats, freedom: int) -> Glm:
    family, rows, extras = model.family, model.design.rows, model.extras(model.design.rows)
    is_exact, unit, excess = family.is_profiled or family.link == "identity", family.eta_unit, 1.0
    start = (y + y.sum() / trials.sum()) / (trials + 1)
    y = family.working(y)
    eta = y.copy() if is_exact else family.link_function(np.maximum(start, 1e-3 * np.abs(start).mean()))

    def linearised(eta: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        own = _with_excess(model, rows, excess) if _has_excess(model) else extras
        mean, slope, variance = family.working_moments(eta, trials, own)
        variance = np.maximum(variance, 1e-15 * trials * family.is_discrete + 1e-300)
        return mean, slope, variance, slope / variance

    for iteration in range(_MAX_STEPS):
        mean, slope, variance, tilt = linearised(eta)
        weight = expected = slope * tilt
        if family.extras and not is_exact:  # Fisher scoring can oscillate for ever, so use the observed
            bend = (linearised(eta + 1e-5 * unit)[3] - tilt) / (1e-5 * unit)
            weight = np.maximum(expected - (y - mean) * bend, expected / (10 if family.is_concave else 1))
        scores, squares = (y - mean) * tilt, (y - mean) ** 2 / variance
        coef = cho_solve(
            (_root(x, weight), True), x.T @ (weight * (eta - rows.offset) + scores), check_finite=False
        )
        step, by_excess = x @ coef + rows.offset - eta, 0.0
        if _has_excess(model):
            by_excess = np.sum(squares * mean**2 / (_with_excess(model, rows, 1.0).dispersion * variance))
        glm = Glm(coef, np.empty(0), scores, squares.sum(), freedom, excess, by_excess)
        if _has_excess(model):
            excess = glm.excess_for(freedom)
        longest = np.abs(step).max() / unit
        if iteration if is_exact else longest + abs(excess - glm.excess) < _TOLERANCE:
            return replace(glm, root=_root(x, expected))
        eta += step if is_exact else step / max(1, longest / (_LONGEST_STEP if unit == 1 else 0.3))
    raise np.linalg.LinAlgError


def _has_excess(model: Model) -> bool:
    """Whether the dispersion adds to a count's variance, and is not a factor on the whole."""
    return model.family.is_glm and model.family.is_discrete and bool(model.family.dispersion)


def _with_excess(model: Model, rows: Rows, excess: Any) -> Extras:
    """The mixed model's shapes on these rows, rescaled so that the average fitted row's is 1 / excess."""
    block, state = model.problem.index.extra_blocks["dispersion"], model.state
    relative = block.links(state.point, state.sigma, rows) - block.level(state.point, state.sigma)
    return Extras(np.exp(relative[0]) / excess)


def _root(x: Matrix, weight: Floats) -> Matrix:
    return np.linalg.cholesky(cross_products(x, weight))


def cross_products(x: Matrix, weight: Floats) -> Floats:
    products = x.T @ (x * weight[:, None])
    return products.toarray() if issparse(products) else products


def _has_free_scale(model: Model) -> bool:
    return model.family.is_glm and bool(model.family.dispersion) and not model.design.known_variance


def wald_sampler(task: Task, glm: Glm, x: Matrix) -> Sampler:
    """Draw the dispersion, then each unit's link by the delta method, then the outcome. `x` is theirs."""
    model, units, family = task.model, task.units, task.model.family
    eta = (x @ glm.coef + units.rows.offset)[None]
    psi, shares = link_and_shares(units, eta)
    slopes = csr_array((shares.ravel(), (task.unit, np.arange(shares.size)))) @ x
    own, spread = units.extras(model.state), family.dispersion
    pattern = LinkShifter(units, eta, np.full_like(psi, _TYPICAL_ERROR * family.eta_unit))

    def draw(block: Block, rng: np.random.Generator) -> Floats:
        dispersion: Any = np.ones((block.count, 1))
        extras = own
        if _has_excess(model):
            extras = _with_excess(
                model, units.rows, glm.excess_for(rng.chisquare(glm.freedom, dispersion.shape))
            )
        elif spread and _has_free_scale(model):
            dispersion = glm.pearson / rng.chisquare(glm.freedom, dispersion.shape)
            if own.dispersion is not None:
                extras = Extras(own.dispersion * dispersion ** (0.5 / spread.departure))
        errors = solve_triangular(glm.root.T, rng.standard_normal((len(glm.coef), block.count)))
        return pattern.outcomes(psi + np.sqrt(dispersion) * (slopes @ errors).T, extras, rng)

    return Sampler(draw)
