"""Simulating responses from a model, and refitting it to them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bootcover.arrays import Floats
from bootcover.errors import BootcoverError, require_choice
from bootcover.limits import require_memory
from bootcover.model.coordinates import State
from bootcover.model.fitted import Model, require_model
from bootcover.model.problem import Fits
from bootcover.model.simulation import SCHEMES
from bootcover.model.standard_errors import standard_errors
from bootcover.resampling.blocks import Block, Tally, require_count, split_replicates
from bootcover.resampling.replicates import Replicates
from bootcover.resampling.streams import Stream, resolve_seed
from bootcover.resampling.workers import map_threads, resolve_jobs

Statistic = Callable[[Model], Any]
Responses = Callable[[slice], Floats]


def simulate(model: Model, n: int, *, scheme: str = "redraw", seed: int | None = None) -> Floats:
    """`n` responses as an (n, rows) array: the same ones that `bootstrap` refits for this seed.

    `scheme` is "redraw" (new normal effects), "condition" (effects held at their modes) or "empirical"
    (effects resampled from the rescaled modes).
    """
    require_model(model)
    require_count("n", n)
    require_choice("scheme", scheme, SCHEMES)
    require_memory(8 * n * len(model.y), f"{n:,} simulated responses")
    responses, seed = np.empty((n, len(model.y))), resolve_seed(seed)
    for block in split_replicates(n, len(model.y)):
        responses[block] = _simulated(model, scheme, seed, block)
    return responses


def refit(model: Model, responses: Any, *, n_jobs: int | None = None) -> Replicates:
    """Refit the model to each row of an (n, rows) array; successes, for a binomial model."""
    require_model(model)
    try:
        responses = np.array(responses, float, ndmin=2)  # a copy: studentised intervals read it later
    except (TypeError, ValueError):
        raise BootcoverError("The responses must be an array of numbers, a row per replicate.") from None
    if responses.ndim != 2 or responses.shape[1] != len(model.y) or not len(responses):
        raise BootcoverError(f"The responses must have shape (n, {len(model.y)}), not {responses.shape}.")
    return _refit_all(model, len(responses), partial(_checked, model, responses), None, None, n_jobs)


def bootstrap(
    model: Model,
    n_boot: int = 1999,
    *,
    scheme: str = "redraw",
    statistic: Statistic | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
) -> Replicates:
    """Simulate and refit `n_boot` times.

    `statistic` takes each refit, as a `Model`, and returns a number or several (an array, Series or dict).
    """
    require_model(model)
    require_count("n_boot", n_boot)
    require_choice("scheme", scheme, SCHEMES)
    if statistic is not None and not callable(statistic):
        raise BootcoverError("statistic must be a function of a fitted model.")
    require_memory(64 * n_boot * (len(model.params) + 2), f"{n_boot:,} refits")
    seed = resolve_seed(seed)
    return _refit_all(model, n_boot, partial(_simulated, model, scheme, seed), statistic, seed, n_jobs)


def _simulated(model: Model, scheme: str, seed: int, block: slice) -> Floats:
    return Block(model, block, Stream(seed)).simulate(scheme)[1]


def _checked(model: Model, responses: Floats, block: slice) -> Floats:
    y = responses[block]
    valid = model.family.supports(y, model.design.rows.trials)
    if not valid.all():
        replicate, row = np.argwhere(~valid)[0]
        raise BootcoverError(
            f"responses[{block.start + replicate}, {row}] is {y[replicate, row]:g}, "
            f"but must be {model.family.rule}."
        )
    return y


def _as_series(value: Any) -> pd.Series:
    try:
        if isinstance(value, pd.Series | dict):
            return pd.Series(value, dtype=float)
        values = np.asarray(value, float).ravel()
    except (TypeError, ValueError):
        raise BootcoverError(f"The statistic must return numbers, not {type(value).__name__}.") from None
    return pd.Series(
        values, [f"statistic[{k}]" for k in range(len(values))] if np.ndim(value) else ["statistic"]
    )


def _refit_all(
    model: Model,
    count: int,
    responses: Responses,
    statistic: Statistic | None,
    seed: int | None,
    n_jobs: int | None,
) -> Replicates:
    observed = None if statistic is None else _as_series(statistic(model))
    blocks, parts, values = split_replicates(count, len(model.y)), [], []

    def run(block: slice) -> tuple[Floats, Fits]:
        y = responses(block)
        return y, model.estimate.refit(y)

    for y, fits in map_threads(run, blocks, n_jobs=resolve_jobs(n_jobs), progress="Refitting"):
        for k in range(
            len(y) if statistic else 0
        ):  # in this thread: the user's function need not be thread-safe
            refitted = Model(model.fitter, y[k], fits.state[[k]], float(fits.loglik[k]))
            values.append(
                pd.Series(dtype=float)
                if fits.failure[k] or not statistic
                else _as_series(statistic(refitted))
            )
        parts.append(replace(fits, state=replace(fits.state, modes=np.empty((len(y), 0)))))
    fits = Fits.joined(parts)
    if seed is not None:  # the caller's own responses may be anything, and each has its status
        Tally.of(model, fits).require_few_failures()
    errors = partial(_standard_errors, model, fits.state, responses, blocks)
    table = None if observed is None else pd.DataFrame(values, range(count)).reindex(columns=observed.index)
    return Replicates(model, seed, fits, errors, table, observed)


def _standard_errors(model: Model, state: State, responses: Responses, blocks: list[slice]) -> Floats:
    def run(block: slice) -> Floats:
        y = responses(block)
        return standard_errors(model, model.problem.evaluate(state.point[block], y)[0].state, y)

    return np.vstack([run(block) for block in blocks])
