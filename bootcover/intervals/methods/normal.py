"""The estimate, plus or minus t times its prediction standard error, on the scale of the response."""

from functools import partial

import numpy as np
from scipy.special import stdtrit

from bootcover.arrays import Floats
from bootcover.errors import FitError
from bootcover.intervals.studentising import predict_links
from bootcover.intervals.task import Endpoints, Task
from bootcover.model.coordinates import State
from bootcover.model.search import positive_inverse

_STEP = 1e-4


def normal(task: Task) -> Endpoints:
    variance, freedom = _variance_and_freedom(task)
    if not np.isfinite(variance + freedom).all():
        raise FitError(
            'The method "normal" finds no standard error, because a coefficient is heading for infinity. '
            "Use the default method."
        )
    return partial(_endpoints, task, np.sqrt(variance), freedom)


def _endpoints(task: Task, error: Floats, freedom: Floats, level: float) -> tuple[Floats, Floats]:
    family, margin = task.model.family, stdtrit(freedom, (1 + level) / 2) * error
    lowest = -np.inf if family.name == "gaussian" else 0.0
    highest = task.units.trials if family.name == "binomial" else np.inf
    ends = np.clip([task.estimate - margin, task.estimate + margin], lowest, highest)
    lower, upper = np.rint(ends) if family.is_discrete and task.targets.quantity == "total" else ends
    return lower, upper


def _variance_and_freedom(task: Task) -> tuple[Floats, Floats]:
    """Each unit's prediction variance V, and Satterthwaite's degrees of freedom, 2 / var(log V)."""
    model, units, family, problem = task.model, task.units, task.model.family, task.model.problem
    own = predict_links(units, model.state, model.y, penalised=False)
    mean = task.estimate / np.maximum(units.trials, 1)
    psi = family.link_function(mean)
    slope = units.trials * family.mean_slope(psi, mean)
    row_means = family.inverse_link(own.eta + units.spread(psi - units.link_of(family.inverse_link(own.eta))))

    def variance_at(state: State) -> Floats:
        variance = (slope * predict_links(units, state, model.y, penalised=False).error) ** 2
        if task.targets.quantity == "total":
            variance = variance + units.sum(family.variance(row_means, units.rows.trials, units.scale(state)))
        return np.maximum(variance, 1e-300)

    first, point = problem.coordinates.first_theta, model.state.point
    steps = np.diag(_STEP * np.maximum(np.abs(point[0]), 0.05))[first:]
    moved = problem.evaluate(point + np.vstack([steps, -steps]), model.y)[0].state
    above, below = np.split(np.log(variance_at(moved)), 2)
    slopes = (above - below) / (2 * steps.sum(axis=1, keepdims=True))
    covariance = positive_inverse(model.estimate.hessian, point, 1e-6)[0, first:, first:]
    spread = (slopes * (covariance @ slopes)).sum(axis=0)
    if problem.is_gaussian and not model.design.known_variance:  # sigma is profiled out of the Hessian
        spread += 2 / problem.layout.residual_df
    return variance_at(model.state)[0], 2 / np.clip(spread, 1e-12, 2)
