"""The tilts of grids, kept among a clique's terms as their differences from the Laplace approximation's."""

from bootcover.kernels.data.layout import Work
from bootcover.kernels.data.lumps import (
    PER_TILT,
    Clique,
    Lumps,
    lead_row,
)
from bootcover.kernels.language.compiler import inlined, kernel
from bootcover.kernels.language.lanes import Lanes, Mask, splat, sqrt, where
from bootcover.kernels.likelihood.propagation.cliques import Sums, set_step
from bootcover.kernels.likelihood.propagation.grid_tilting import tilt_grid
from bootcover.kernels.likelihood.propagation.quadratics import (
    Frame,
    Move,
    Quadratic,
    moved,
    off_grid,
    on_grid,
    plus,
    read,
)


@inlined
def lump_move(w: Work, s: Lumps, k: Clique, i: int) -> Move:
    """From lump i's mode to its mean."""
    return w.eta_step[lead_row(s, k, i)], w.zeros.eta_step[lead_row(s, k, i)]


@inlined
def make_frame(sd: Lanes, zero_sd: Lanes, correlation: Lanes) -> Frame:
    return sd, zero_sd * correlation, zero_sd * sqrt(1.0 - correlation * correlation)


@inlined
def laplace_tilt(w: Work, s: Lumps, k: Clique, i: int, frame: Frame) -> Quadratic:
    z, row = s.zeros, lead_row(s, k, i)
    terms = s.mode_score[row], s.mode_weight[row], z.mode_score[row], s.mode_cross[row], z.mode_weight[row]
    return on_grid(moved(terms, lump_move(w, s, k, i)), frame)


@kernel
def step_tilt(
    s: Lumps,
    k: Clique,
    grid: int,
    first: int,
    laplace: Quadratic,
    frame: Frame,
    move: Move,
    skipped: Mask,
    sums: Sums,
) -> tuple[Lanes, Quadratic, Sums]:
    """Settle the tilt from term `first` on, and set its steps. Returns `tilt_grid`'s first and last."""
    start = plus(laplace, splat(1.0), on_grid(moved(read(s.terms, first), move), frame))
    value, change, step, ahead = tilt_grid(s, grid, start, k.n_lumps == 1 or grid == k.n_lumps, skipped)
    back = -move[0], -move[1]
    change, step = moved(off_grid(change, frame), back), moved(off_grid(step, frame), back)
    sd, zero_sd = frame[0], sqrt(frame[1] * frame[1] + frame[2] * frame[2])
    units = sd, sd * sd, zero_sd, sd * zero_sd, zero_sd * zero_sd
    for j in range(PER_TILT):
        s.terms[first + j] += where(skipped, 0.0, change[j])
        sums = set_step(s, first + j, step[j], units[j], skipped, sums)
    return value, ahead, sums
