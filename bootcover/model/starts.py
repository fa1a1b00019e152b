"""Where a cold search starts the coefficients and the extra parameters."""

import numpy as np

from bootcover.arrays import Floats
from bootcover.families import HURDLE, Extras
from bootcover.model.problem import Problem

_EXTRA_ZEROS = np.array([0.5, 0.2, 0.8, 0.05])  # as shares of the zeros seen


def set_starts(problem: Problem, y: Floats, starts: Floats, variances: Floats) -> None:
    """Fill those blocks of each row of `starts`, and guess the extras' `variances`. `y` is one response."""
    c, family, rows, y = problem.coordinates, problem.family, problem.rows, np.ravel(y)
    if problem.is_profiled:
        return
    x, zeros = c.x(rows), (np.sum(y == 0) + 0.5) / (len(y) + 1)
    if family.link == "identity":
        beta = x.T @ (y - rows.offset) / (len(y) * family.eta_unit**2)
    else:
        centre = problem.centres(y[None])[0] - np.log1p(-zeros) * (
            family.zeros == HURDLE and family.link == "log"
        )
        beta = centre * problem.layout.constant
    starts[:, c.betas] = beta
    used = y > 0 if family.has_zeros and family.zeros and not family.is_discrete else slice(None)
    location = family.inverse_link(rows.offset + x @ beta)
    values: Extras = family.starts(y[used] / family.unit, location[used] / family.unit)
    values = values._replace(zero=zeros * (1 if family.zeros == HURDLE else _EXTRA_ZEROS))
    for slot, block in c.blocks.items():
        starts[:, block.span.start] = block.coordinate(
            block.extra.link(np.resize(getattr(values, slot), len(starts)))
        )
        if slot != "dispersion":  # a row says less about these
            variances[:, block.span] *= 1 if block.has_boundary else 4
