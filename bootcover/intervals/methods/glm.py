"""What the two baselines share: a GLM with no random effects, and Wald draws of each unit's total from it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.sparse import csr_array, issparse

from bootcover.arrays import Floats
from bootcover.errors import FitError, NotApplicableError
from bootcover.intervals.shifting import Pattern
from bootcover.intervals.studentising import link_and_shares
from bootcover.intervals.task import Sampler, Task
from bootcover.kernels.modes import MAX_SHAPE
from bootcover.model.fitted import Model
from bootcover.resampling.blocks import Block

Matrix = Any  # a dense array or a sparse one

_MAX_STEPS = 200
_LONGEST_STEP = 3.0  # in any row's eta
_TOLERANCE = 1e-7
_SEPARATED = 1e-7  # a pivot of the information below this: a coefficient is heading for infinity
_TYPICAL_ERROR = 0.2  # of a unit's link; it only spaces the knots of a table


@dataclass(frozen=True)
class Glm:
    coef: Floats
    root: Floats  # the lower Cholesky factor of the information, at a dispersion of one
    pearson: float
    freedom: int
    excess: float  # the negative binomial's 1 / shape
    pearson_slope: float  # minus the slope of `pearson` in `excess`

    def excess_for(self, pearson: Any) -> Any:
        """What would bring Pearson's statistic to this value: a Newton step on its reciprocal."""
        step = (self.pearson / pearson - 1) * self.pearson / max(self.pearson_slope, 1e-300)
        return np.maximum(self.excess + step, 1 / MAX_SHAPE)


def fit_glm(model: Model, x: Matrix, y: Floats, trials: Floats) -> Glm:
    """Maximum likelihood. A negative binomial's shape makes Pearson's statistic equal its degrees of freedom.

    A Gaussian model's rows keep the relative variances that they have in the mixed model.
    """
    freedom = int(np.count_nonzero(trials)) - x.shape[1]
    if freedom < 1 and _has_free_scale(model):
        raise NotApplicableError("This GLM has a coefficient per row, so its dispersion cannot be estimated.")
    with suppress(np.linalg.LinAlgError):
        glm = _maximise(model, x, y, trials, freedom)
        if not model.family.is_discrete or np.diag(glm.root).min(initial=1) ** 2 > _SEPARATED:
            return glm
    raise FitError(
        "The GLM has no finite estimate. Look for a level or a range of a covariate in which no row has "
        "events, or every trial is a success."
    )


def _maximise(model: Model, x: Matrix, y: Floats, trials: Floats, freedom: int) -> Glm:
    family, rows, gaussian = model.family, model.design.rows, model.problem.is_gaussian
    eta, excess = family.link_function((y + y.sum() / trials.sum()) / (trials + 1)), 1.0
    for iteration in range(_MAX_STEPS):
        mean = family.inverse_link(eta)
        variance = family.variance(mean, 1, model.row_scale(rows) if gaussian else 1 / excess)
        variance = np.maximum(variance, 1e-15 * family.is_discrete)
        slope, residual = family.mean_slope(eta, mean), y - trials * mean
        expected = trials * slope**2 / variance
        # With a shape, Fisher scoring can oscillate for ever, so step by the observed information.
        weight = expected * (1 + excess * residual * mean / variance) if family.has_shape else expected
        working = weight * (eta - rows.offset) + residual * slope / variance
        coef = cho_solve((_root(x, weight), True), x.T @ working, check_finite=False)
        squares, step = residual**2 / variance, x @ coef + rows.offset - eta
        glm = Glm(coef, np.empty(0), squares.sum(), freedom, excess, np.sum(squares * mean**2 / variance))
        if family.name == "negative_binomial":
            excess = glm.excess_for(freedom)
        longest = np.abs(step).max()
        if iteration if gaussian else longest + abs(excess - glm.excess) < _TOLERANCE:
            return replace(glm, root=_root(x, expected))
        eta += step if gaussian else step / max(1, longest / _LONGEST_STEP)
    raise np.linalg.LinAlgError


def _root(x: Matrix, weight: Floats) -> Matrix:
    return np.linalg.cholesky(cross_products(x, weight))


def cross_products(x: Matrix, weight: Floats) -> Floats:
    products = x.T @ (x * weight[:, None])
    return products.toarray() if issparse(products) else products


def _has_free_scale(model: Model) -> bool:
    return model.family.has_shape or (model.problem.is_gaussian and not model.design.known_variance)


def wald_sampler(task: Task, glm: Glm, x: Matrix) -> Sampler:
    """Draw the dispersion, then each unit's link by the delta method, then the outcome. `x` is theirs."""
    model, units, family = task.model, task.units, task.model.family
    eta = (x @ glm.coef + units.rows.offset)[None]
    psi, shares = link_and_shares(units, eta)
    slopes = csr_array((shares.ravel(), (task.unit, np.arange(shares.size)))) @ x
    row_sd = units.scale(model.state)
    pattern = Pattern(units, eta, np.full_like(psi, _TYPICAL_ERROR))

    def draw(block: Block, rng: np.random.Generator) -> Floats:
        dispersion: Any = np.ones((block.count, 1))
        scale = row_sd
        if family.name == "negative_binomial":
            scale = 1 / glm.excess_for(rng.chisquare(glm.freedom, dispersion.shape))
        elif _has_free_scale(model):
            dispersion = glm.pearson / rng.chisquare(glm.freedom, dispersion.shape)
            if row_sd is not None:
                scale = 1 / dispersion if family.name == "gamma" else row_sd * np.sqrt(dispersion)
        errors = solve_triangular(glm.root.T, rng.standard_normal((len(glm.coef), block.count)))
        return pattern.outcomes(psi + np.sqrt(dispersion) * (slopes @ errors).T, scale, rng)

    return Sampler(draw)
