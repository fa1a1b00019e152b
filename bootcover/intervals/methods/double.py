"""The studentised pivot, recalibrated by an inner bootstrap (prepivoting) in place of the default's caution.

Each outer pivot is ranked among the pivots of data simulated from its own refit. If t* were exactly pivotal
those ranks would be uniform. Each is turned back into a pivot through the outer pivots' own quantiles.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.intervals.methods import INNER_REPLICATES, shared_stream
from bootcover.intervals.shifting import LinkShifter
from bootcover.intervals.studentising import predict_links
from bootcover.intervals.task import Forecast, Sampler, Task
from bootcover.intervals.units import Units
from bootcover.limits import require_memory
from bootcover.model.state import State
from bootcover.resampling.blocks import Block, Refits, Tally, split_replicates
from bootcover.resampling.streams import Stream


class _Inner(NamedTuple):
    """One inner replicate for each outer one, less those whose refit failed."""

    outer: Ints
    refits: Refits


# Shared by all of a run's targets, and gone with the block.
_INNER: WeakKeyDictionary[Block, list[_Inner]] = WeakKeyDictionary()


def double(task: Task) -> Sampler:
    units, parent = task.units, task.model.penalised_estimate.state
    n_units, tallies = task.targets.n_units, []
    require_memory(48 * task.n_boot * n_units, f"The double bootstrap of {n_units:,} units")

    def draw(block: Block, rng: np.random.Generator) -> Floats:
        outer = block.refits("redraw", penalised=True)
        own = _pivots(units, parent, outer, rng)
        below, places = rng.random(own.shape), np.ones((len(own), 1))
        for index, refits in _inner_refits(block, shared_stream(task)):
            tallies.append(refits.tally)
            if len(index):
                below[index] += _pivots(units, outer.state[index], refits, rng) < own[index]
                places[index] += 1
        return np.hstack([own, below / places, outer.state.sigma, outer.state.point])

    def finish(rows: Floats) -> Forecast:
        tally = sum(tallies, Tally())
        tally.require_few_failures()
        own, ranks, sigma, point = np.split(rows, [n_units, 2 * n_units, 2 * n_units + 1], axis=1)
        order = np.clip(np.rint(ranks * (len(rows) + 1)), 1, len(rows)).astype(np.int64) - 1
        calibrated = np.take_along_axis(np.sort(own, axis=0), order, axis=0)
        draws = _totals(task, calibrated, State(point, point[:, :0], sigma, point[:, :0]))
        return Forecast(draws, tally=tally)

    return Sampler(draw, finish=finish)


def _pivots(units: Units, parent: State, refits: Refits, rng: np.random.Generator) -> Floats:
    """t* = (psi* - psi_hat*) / s*, new effects and all, for replicates simulated from `parent`."""
    effects = units.placement.extend(parent, refits.effects, rng)
    if any(units.targets.integrated):
        truth = units.link_of(units.locations(parent, effects))
    else:
        truth = units.link_of_eta(units.placement.predictor(parent, effects))
    predicted = predict_links(units, refits.state, refits.y, penalised=True)
    return (truth - predicted.psi) / np.maximum(predicted.error, 1e-300)


def _inner_refits(block: Block, stream: Stream) -> list[_Inner]:
    if block not in _INNER:
        model, rng = block.model, stream.child(block.first).rng()
        simulator, outer = model.fitter.simulator, block.refits("redraw", penalised=True)
        n_bytes = INNER_REPLICATES * (outer.y.nbytes + 2 * outer.effects.nbytes)
        require_memory(n_bytes, "The double bootstrap's inner replicates")
        found = []
        for _ in range(INNER_REPLICATES):
            effects = simulator.effects(outer.state, "redraw", len(outer.state), rng)
            y = simulator.responses(outer.state, effects, rng)
            fits = model.penalised_estimate.refit(y)
            kept = np.flatnonzero(fits.failure == 0)
            found.append(
                _Inner(kept, Refits(effects[kept], y[kept], fits.state[kept], Tally.of(model, fits)))
            )
        _INNER[block] = found
    return _INNER[block]


def _totals(task: Task, calibrated: Floats, refitted: State) -> Floats:
    units, parent = task.units, task.model.penalised_estimate.state
    own = predict_links(units, parent, task.model.y, penalised=True)
    totals, pattern = np.empty_like(calibrated), LinkShifter(units, own.eta, own.error)
    for block in split_replicates(len(totals), len(units.rows)):
        reflected = units.extras(parent, refitted[block])
        totals[block] = pattern.outcomes(own.psi + own.error * calibrated[block], reflected, task.rng)
    if any(units.targets.integrated) and not units.needs_only_totals:
        # A hurdle's mean bends, so that its average is not its value at the average location.
        effects = units.placement.extend(parent, parent.modes)
        at_average = units.outcomes(units.locations(parent, effects), units.extras(parent), task.rng)
        totals *= units.expected_totals(units.means(parent, effects)) / np.maximum(at_average, 1e-300)
    return totals
