"""Anderson's acceleration of the sweeps (1965, Journal of the ACM 12, 547).

Under long tails the likelihood is nearly flat in q, and plain steps creep or spiral. So the terms move to
that mixture of the last few sweeps' targets whose steps, mixed alike, are smallest.
"""

from bootcover.kernels.data.lumps import PAST_SWEEPS, Lumps
from bootcover.kernels.language.compiler import inlined, kernel
from bootcover.kernels.language.deferred import deferred
from bootcover.kernels.language.lanes import Lanes, Mask, at_most, splat, sqrt, where
from bootcover.kernels.language.structs import LaneMatrix

_RIDGE = 0.01  # times the steps' size, so that no past sweep's weight is above five
_LONGEST_LEAP = 0.2  # in sds, or as a share of a precision: the sweeps are linear only nearby


@kernel
def solve_equations(h: LaneMatrix, last: int) -> None:
    """Positive definite, in the upper triangle. Column `last` has the right side, and gets the solution."""
    for j in range(last):
        for below in range(j + 1, last):
            multiple = h[j, below] / h[j, j]
            for other in range(below, last + 1):
                h[below, other] -= multiple * h[j, other]
    for j in range(last - 1, -1, -1):
        for other in range(j + 1, last):
            h[j, last] -= h[j, other] * h[other, last]
        h[j, last] /= h[j, j]


@inlined
def _weigh_past(s: Lumps, first: int, end: int, count: int, size: Lanes) -> None:
    """Leaves each past sweep's weight in the last column of `equations`."""
    h = s.equations
    for j in range(count):
        for other in range(j, count + 1):
            total = splat(0.0)
            for term in range(first, end):
                step, past = s.steps[term], s.past_steps[other, term - first] if other < count else splat(0.0)
                total += (s.past_steps[j, term - first] - step) * (past - step) * s.step_weights[term]
            h[j, other] = total
        h[j, j] += _RIDGE * size + 1e-6 * h[j, j] + 1e-300
    solve_equations(h, count)


@inlined
def _leap(s: Lumps, term: int, own: int, count: int, rate: Lanes) -> Lanes:
    """From the plain step's end to the mixture."""
    here, step = s.terms[term], s.steps[term]
    leap = (1.0 - rate) * step
    for j in range(count):
        leap += s.equations[j, count] * (s.past_terms[j, own] - here + s.past_steps[j, own] - step)
    return leap


@deferred
def mix_sweeps(s: Lumps, first: int, end: int, sweep: int, size: Lanes, rate: Lanes, back: Mask) -> None:
    """Move these terms; but in the lanes that go `back`, halfway to where they last were."""
    count, place, length = min(sweep, PAST_SWEEPS), sweep % PAST_SWEEPS, splat(0.0)
    _weigh_past(s, first, end, count, size)
    for term in range(first, end):
        leap = _leap(s, term, term - first, count, rate)
        length += leap * leap * s.step_weights[term]
    share = at_most(_LONGEST_LEAP / sqrt(length), 1.0)
    for term in range(first, end):
        here, step, own = s.terms[term], s.steps[term], term - first
        mixed = here + rate * step + share * _leap(s, term, own, count, rate)
        last = s.past_terms[(sweep - 1) % PAST_SWEEPS, own] if sweep else splat(0.0)
        s.terms[term] = where(back, 0.5 * (here + last), mixed)
        s.past_terms[place, own], s.past_steps[place, own] = where(back, last, here), step
