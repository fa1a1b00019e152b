"""Every parameter's standard error in every replicate, by the delta method."""

from dataclasses import replace

import numpy as np

from bootcover.arrays import Floats
from bootcover.model.coordinates import State
from bootcover.model.curvature import positive_inverse
from bootcover.model.fitted import Model
from bootcover.model.parameters import parameter_table

_STEP = 1e-5


def standard_errors(model: Model, state: State, y: Floats) -> Floats:
    """As (replicates, parameters), for fits of the responses `y`."""
    problem, coordinates = model.problem, model.problem.coordinates

    def slope(moved: State) -> Floats:
        return (parameter_table(model.design, coordinates, moved)[1] - values) / _STEP

    values = parameter_table(model.design, coordinates, state)[1]
    covariance = positive_inverse(problem.hessians(state, y, penalised=False), state.point, 1e-6)
    steps = _STEP * np.eye(coordinates.n_parameters)
    slopes = np.array(
        [slope(problem.evaluate(state.point + step, y, near=state.modes)[0].state) for step in steps]
    ).reshape(len(steps), *values.shape)
    variance = np.einsum("jrk,rjl,lrk->rk", slopes, covariance, slopes)
    if problem.is_profiled:  # beta and sigma are profiled out, so add their errors at a fixed point
        basis = coordinates.fixed_basis
        inner = np.linalg.inv(problem.condition(state, y, information=True).information)
        variance[:, : len(basis)] += state.sigma**2 * np.einsum("jk,rkl,jl->rj", basis, inner, basis)
        if not model.design.known_variance:
            by_log_sigma = slope(replace(state, sigma=state.sigma * (1 + _STEP)))
            variance += by_log_sigma**2 / (2 * problem.layout.residual_df)
    return np.sqrt(variance)
