"""The notes that come with a prediction."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bootcover.arrays import Floats
from bootcover.design import Design
from bootcover.design.arrays import Rows
from bootcover.design.time.names import DATE
from bootcover.errors import BootcoverError
from bootcover.intervals.run import Run
from bootcover.intervals.targets import Targets
from bootcover.intervals.task import Forecast
from bootcover.intervals.working_units import new_terms
from bootcover.resampling.quantiles import quantiles
from bootcover.working.explanation import describe_widening, explain

_COMPARED_REPLICATES = 199  # of the pivot, to say how much wider a working model's intervals are


def input_notes(design: Design, targets: Targets) -> Iterator[str]:
    """How many clusters are existing and new, the rows' periods, and which rows the fit left out."""
    for term, rows, integrated in zip(design.terms, targets.rows.terms, targets.integrated, strict=True):
        is_new = np.unique(rows.cluster) >= len(term.levels)
        counts = "averaged over" if integrated else f"{np.sum(~is_new)} existing, {is_new.sum()} new"
        yield f"{term.group}: {counts}."
    yield from _period_notes(design, targets.rows)
    if design.n_dropped:
        yield f"{design.n_dropped} rows with {design.why_dropped} were left out of the fit."


def _period_notes(design: Design, rows: Rows) -> Iterator[str]:
    if not rows.axis or not (periods := rows.periods):
        unused = [axis.name for axis in design.time.axes if axis.evidence >= DATE]
        if unused and not rows.time_doubt:
            yield f"No periods are used, since the rows do not lie past the fitted {unused[0]}."
        return
    ends, last = np.unique([rows.step.min(), rows.step.max()]), periods.steps[-1]
    span, ahead = " to ".join(map(periods.label, ends)), " to ".join(f"{step - last:.4g}" for step in ends)
    if rows.assumed:
        which = "the next period" if len(ends) == 1 and ends[0] == last + 1 else "the next such periods"
        yield f"The rows have no {' or '.join(rows.assumed)}, so they are in {which}: {span}."
    elif ends[0] > last:
        yield f"Forecast for {periods.name} {span}: {ahead} period(s) after {periods.labels[-1]}."
    else:
        where = (
            f"the fitted periods end at {periods.labels[-1]}"
            if periods.are_new
            else "among the fitted periods"
        )
        yield f"For {periods.name} {span}{';' if periods.are_new else ','} {where}."


def skewness_note(estimates: Floats, draws: Floats | None) -> str | None:
    if draws is None or not np.any(estimates > 10 * np.maximum(quantiles(draws, [0.975])[0], 1)):
        return None
    return "Some estimates lie far above their intervals: a rare huge effect dominates the mean."


def working_notes(run: Run, targets: Targets, forecast: Forecast) -> list[str]:
    """What `robust` added to the model, and what that did to the intervals."""
    if (working := forecast.working) is None:
        return []
    sentences = explain(working, new_terms(targets))
    if working.choice and (ratio := _widening(run, targets, forecast)):
        sentences.append(describe_widening(ratio))
    return sentences


def _widening(run: Run, targets: Targets, forecast: Forecast) -> float | None:
    """The median ratio of the 95% intervals' widths to those from the formula alone."""
    try:
        of_formula = replace(run, method="pivot", n_boot=_COMPARED_REPLICATES)(targets)
        own, other = (np.diff(each.endpoints(0.95), axis=0)[0] for each in (forecast, of_formula))
    except BootcoverError:
        return None
    return float(np.median(own[other > 0] / other[other > 0])) if other.any() else None
