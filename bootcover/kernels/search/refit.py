"""The entry point that evaluates or minimises the objective for a table of replicates, eight at a time."""

from bootcover.kernels.data.chunks import copy
from bootcover.kernels.data.layout import Layout, Penalty, Work
from bootcover.kernels.data.lumps import Lumps
from bootcover.kernels.data.transfer import load, load_response, store
from bootcover.kernels.distributions.families import NEGATIVE_BINOMIAL, response_normaliser
from bootcover.kernels.distributions.tally import set_tally
from bootcover.kernels.language.compiler import entry_point, inlined
from bootcover.kernels.language.lanes import WIDTH, Lanes, read_lanes, splat, where, write_lanes
from bootcover.kernels.language.structs import Table
from bootcover.kernels.likelihood.cross_products import set_response_products
from bootcover.kernels.likelihood.objective import evaluate
from bootcover.kernels.likelihood.propagation.sweeps import EXACT, ROUGH, forget_terms
from bootcover.kernels.search.boundary import snap_to_boundary, step_off_boundary
from bootcover.kernels.search.optimiser import CONVERGED, minimise
from bootcover.kernels.search.scoring import step_in_variances

# The tasks. They share one entry point, since each entry point compiles the whole objective for itself.
EVALUATE = 0
SKETCH = 1  # the same, but propagation stops while the gradient is still too rough to be differenced
COLD = 2
RACE = 3  # cold, and the first of eight lanes to converge stops the others
WARM = 4  # from the estimate that the responses were simulated from, with its inverse Hessian
RESTART = 5  # a second search, which keeps the better of its result and the one that the outputs hold

# The columns of a table of outcomes. The log-likelihood is NORMALISER - VALUE, plus the design's constant.
VALUE, NORMALISER, STATUS, VARIANCE, EVALUATIONS, NEAR_BOUNDARY, LAPLACE_ERROR = range(7)
N_OUTCOMES = 7


@inlined
def _normaliser(m: Layout, w: Work) -> Lanes:
    total = splat(0.0)
    if not m.is_profiled:
        for i in range(m.n_rows):
            total += response_normaliser(m, w, i) * (w.row_count[i] if m.n_resampled else splat(1.0))
    return total


@inlined
def _keep_better(
    m: Layout,
    w: Work,
    s: Lumps | None,
    penalty: Penalty,
    value: Lanes,
    status: Lanes,
    points: Table,
    outcomes: Table,
    first: int,
) -> tuple[Lanes, Lanes]:
    """Of the search just ended and the earlier one in the tables. Returns its value and its status."""
    earlier_value, earlier_status = read_lanes(outcomes, first, VALUE), read_lanes(outcomes, first, STATUS)
    was_near = read_lanes(outcomes, first, NEAR_BOUNDARY) > 0.0
    is_better = was_near & (status <= CONVERGED) & ((value < earlier_value) | (earlier_status > CONVERGED))
    for j in range(m.n_parameters):
        w.best[j] = where(is_better, w.best[j], read_lanes(points, first, j))
    value = snap_to_boundary(m, w, s, penalty, where(is_better, value, earlier_value), was_near)
    return value, where(is_better, CONVERGED, earlier_status)


@entry_point
def fit_replicates(
    m: Layout,
    w: Work,
    s: Lumps | None,
    penalty: Penalty,
    task: int,
    y: Table,
    centres: Table,
    starts: Table,
    start_modes: Table,
    inverse_hessians: Table,
    points: Table,
    betas: Table,
    modes: Table,
    outcomes: Table,
    gradients: Table,
    restarts: Table,
) -> None:
    """Fill the tables from `points` on. `outcomes` must start at zero, except in a restart."""
    for first in range(0, len(points), WIDTH):
        load_response(m, w, y, first)
        if m.family == NEGATIVE_BINOMIAL:
            set_tally(m, w)
        if m.has_cross_products:
            set_response_products(m.reflected, w)
        load(w.centre, centres, first)
        load(w.best, starts, first)
        load(w.inverse_hessian[0], inverse_hessians, first)
        load(w.modes, start_modes, first)
        if s is not None:
            forget_terms(m, w, s)
            s.tolerance[0] = ROUGH if task == SKETCH else EXACT
        value, status, evaluations = splat(0.0), splat(CONVERGED), read_lanes(outcomes, first, EVALUATIONS)
        steps_in_variances = task == WARM and m.has_cross_products != 0
        is_search = task > SKETCH
        if not is_search or steps_in_variances:
            copy(w.point, w.best, 0, m.n_parameters)
            value = evaluate(m, w, s, penalty)
            evaluations += 1.0
        if steps_in_variances:
            step_in_variances(m, w)
        if is_search:
            value, status, in_search = minimise(m, w, s, penalty, task == RACE)
            evaluations += in_search
            if task == RESTART:
                value, status = _keep_better(m, w, s, penalty, value, status, points, outcomes, first)
            elif penalty.barrier == 0.0:
                is_near = step_off_boundary(m, w, inverse_hessians, first)
                write_lanes(outcomes, first, NEAR_BOUNDARY, where(is_near, 1.0, 0.0))
                store(restarts, first, w.best)
        store(points, first, w.point)
        store(betas, first, w.beta)
        store(modes, first, w.modes)
        store(gradients, first, w.gradient)
        write_lanes(outcomes, first, VALUE, value)
        if task != RESTART:
            write_lanes(outcomes, first, NORMALISER, _normaliser(m, w))
        write_lanes(outcomes, first, STATUS, status)
        write_lanes(outcomes, first, VARIANCE, w.variance[0])
        write_lanes(outcomes, first, EVALUATIONS, evaluations)
        write_lanes(outcomes, first, LAPLACE_ERROR, w.laplace_error[0])
