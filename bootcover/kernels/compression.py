"""A Gaussian response, reduced to the layout's rows. model/compression.py works out the rotation."""

from bootcover.kernels.compiler import entry_point, inlined
from bootcover.kernels.lanes import WIDTH, Lanes, read_lanes, splat, sqrt, write_lanes
from bootcover.kernels.layout import Layout, Work
from bootcover.kernels.structs import Table
from bootcover.kernels.transfer import store


@inlined
def _load_centred(m: Layout, w: Work, y: Table, first: int) -> Lanes:
    """Take out the offset and the mean, which could swamp the residuals' digits. Returns the mean."""
    total = splat(0.0)
    for i in range(m.n_observations):
        w.observations[i] = read_lanes(y, first, m.source[i])
        total += w.observations[i] - m.source_offset[i]
    mean = total / m.n_observations
    for i in range(m.n_observations):
        centred = w.observations[i] - mean * m.source_constant[i] - m.source_offset[i]
        w.observations[i] = centred * m.source_scale[i]
    return mean


@inlined
def _take_projection(m: Layout, w: Work, start: int, end: int) -> Lanes:
    """The observations' length along a direction, which is then taken out of them."""
    direction, source, values = m.projection_value, m.projection_source, w.observations
    even = odd = splat(0.0)  # two sums, so that neither waits for its last term
    for entry in range(start, end - 1, 2):
        even += direction[entry] * values[source[entry]]
        odd += direction[entry + 1] * values[source[entry + 1]]
    if (end - start) & 1:
        even += direction[end - 1] * values[source[end - 1]]
    length = even + odd
    for entry in range(start, end):
        values[source[entry]] -= direction[entry] * length
    return length


@inlined
def _remaining_length(m: Layout, w: Work, start: int, end: int) -> Lanes:
    squares = splat(0.0)
    for entry in range(start, end):
        value = w.observations[m.projection_source[entry]]
        squares += value * value
    return sqrt(squares)


@entry_point
def compress_responses(m: Layout, w: Work, y: Table, rows: Table, means: Table) -> None:
    """Fill the last two tables."""
    for first in range(0, len(y), WIDTH):
        write_lanes(means, first, 0, _load_centred(m, w, y, first))
        for index in range(m.n_projections):
            start, end = m.projection_start[index], m.projection_start[index + 1]
            if index < m.n_projections - m.n_remainders:
                w.y[m.projection_row[index]] = _take_projection(m, w, start, end)
            else:
                w.y[m.projection_row[index]] = _remaining_length(m, w, start, end)
        store(rows, first, w.y if m.n_projections else w.observations)
