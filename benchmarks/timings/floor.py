"""How far the inner loop is from the cost of its exp and log calls alone."""

from functools import partial

import numba
import numpy as np

import bootcover as bc
from bootcover.kernels.lanes import WIDTH, splat, write_lanes
from bootcover.kernels.special import exp, log
from timings.measure import print_table, seconds
from timings.workloads import STANDARD, Bench

_CALLS = 10**6
# Per row and evaluation, at the least: one exp to step to the modes, one there, and the density's logs.
_LOGS = {"poisson": 0, "binomial": 1, "negative_binomial": 4}


@numba.njit(error_model="numpy")
def _repeat(out: np.ndarray, use_log: bool) -> None:
    total = splat(0.0)
    for call in range(_CALLS):
        x = splat(1.0 + call / _CALLS)
        total += log(x) if use_log else exp(x)
    write_lanes(out, 0, 0, total)


def against_exp_and_log(bench: Bench) -> None:
    out, rows = np.empty((WIDTH, 1)), []
    _repeat(out, True)
    one_exp, one_log = (1e9 * seconds(partial(_repeat, out, k)) / _CALLS / WIDTH for k in (False, True))
    for name, workload, model in bench.each(STANDARD):
        if workload.family in _LOGS and workload.quadrature == 1:
            responses = bc.simulate(model, 64, seed=1)
            evaluations = float(model.estimate.refit(responses).evaluations.mean())
            spent = 1e9 * seconds(partial(model.estimate.refit, responses)) / responses.size / evaluations
            floor = 2 * one_exp + _LOGS[workload.family] * one_log
            times = {"ns": spent, "exp and log alone": floor, "ratio": spent / floor}
            rows.append({"workload": name, "evaluations per refit": evaluations} | times)
    print_table(f"Per row and evaluation. One exp takes {one_exp:.2f} ns and one log {one_log:.2f}.", rows)
