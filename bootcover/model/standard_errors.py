"""Standard errors of functions of the parameters, in every replicate, by the delta method."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bootcover.arrays import Floats
from bootcover.model.curvature import positive_inverse
from bootcover.model.hessians import find_hessians
from bootcover.model.problem import Problem
from bootcover.model.state import State

Values = Callable[[State], Floats]  # as (replicates, values)

_STEP = 1e-5


def standard_errors(problem: Problem, state: State, y: Floats, values: Values) -> Floats:
    """As (replicates, values), for fits of the responses `y`."""
    centre = values(state)

    def spread(moved: list[State], covariance: Floats) -> Floats:
        slopes = np.array([(values(each) - centre) / _STEP for each in moved])
        slopes = slopes.reshape(len(moved), *centre.shape).transpose(1, 0, 2)
        return (covariance @ slopes * slopes).sum(axis=1)

    steps = _STEP * np.eye(state.point.shape[1])
    variance = spread(
        [problem.evaluate(state.point + step, y, near=state.modes)[0].state for step in steps],
        positive_inverse(find_hessians(problem, state, y, penalised=False), state.point, 1e-6),
    )
    if problem.is_profiled:  # beta and sigma are profiled out, so add their errors at a fixed point
        steps = _STEP * np.eye(state.beta.shape[1])
        variance += spread(
            [replace(state, beta=state.beta + state.sigma * step) for step in steps],
            np.linalg.inv(problem.condition(state, y, information=True).information).astype(float),
        )
        if not problem.layout.known_scale:
            of_log_sigma = np.full((1, 1, 1), 0.5 / problem.layout.residual_df)
            variance += spread([replace(state, sigma=state.sigma * (1 + _STEP))], of_log_sigma)
    return np.sqrt(variance)
